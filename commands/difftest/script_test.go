//go:build compat

package difftest

import "slices"

// relays are scripts that run their arguments as a command, and return its reply.
var relays = []string{
	"return redis.call(unpack(ARGV))",
	"return {redis.pcall(unpack(ARGV))}",
	"#!lua flags=no-writes\nreturn redis.call(unpack(ARGV))",
	// A map comes back in the order of Lua's hash table, so maps are left out.
	`local function plain(v)
		if type(v) ~= 'table' then return v end
		if v.map then return 'map' end
		for i, item in ipairs(v) do v[i] = plain(item) end
		return v
	end
	redis.setresp(3)
	return plain(redis.call(unpack(ARGV)))`,
}

// evaluate sends a command from a script, unless its reply needs a judge.
func (d *duel) evaluate(args []string) {
	switch {
	case judges[args[0]] != nil, args[0] == "MULTI":
		d.step(step{send, args})
	case !d.ready(args):
	case d.zerosDiffer:
		d.step(step{send, args})
	default:
		// The choice depends only on the step, so that dropping others does not change it.
		relay := relays[(len(args)+len(args[len(args)-1]))%len(relays)]
		call := slices.Concat([]string{"EVAL", relay, "0"}, args)
		exact(d, call, d.ask(call...))
	}
}
