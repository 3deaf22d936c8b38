package simtest

import (
	"slices"

	"github.com/cairndb/cairn/compat/resptest"
)

// runAll is a script that runs the commands in ARGV, each given as its length
// and its words. As in a transaction, an error does not stop the rest.
const runAll = `
local replies, at = {}, 1
while at <= #ARGV do
  local length = tonumber(ARGV[at])
  replies[#replies + 1] = redis.pcall(unpack(ARGV, at + 1, at + length))
  at = at + length + 1
end
return replies`

// batch is like next, for a MULTI or a script. Half are transfers, and the rest
// hold any commands, FLUSHDB, SWAPDB and SELECT included. While reads may fail,
// all are transfers, in which the model can follow the failure of one leg.
func (w *workload) batch(m model, readsMayFail bool) (c command) {
	var parts []command
	db := w.db
	if readsMayFail || w.IntN(2) == 0 {
		parts, c.legs = w.transfer(m)
	} else {
		for range 2 + w.IntN(5) {
			parts = append(parts, w.next(m))
		}
	}
	scripted := w.IntN(2) == 0
	if scripted {
		c.args = []string{"EVAL", runAll, "0"}
		w.db = db // A script's SELECT ends with it.
	} else {
		c.opening, c.args = [][]string{{"MULTI"}}, []string{"EXEC"}
	}
	for _, part := range parts {
		c.want = append(c.want, part.want...)
		if scripted {
			c.args = slices.Concat(c.args, integer(len(part.args)), part.args)
		} else {
			c.opening = append(c.opening, part.args)
		}
	}
	return c
}

// transfer moves an amount from a field of a hash to a member of a sorted set.
func (w *workload) transfer(m model) (parts []command, legs []key) {
	from, to, name, amount := w.key('h'), w.key('z'), w.member(), 1+w.IntN(100)
	add := func(k key, amount int) []string {
		v := m.get(k)
		v.members[name] += amount
		m.put(k, v)
		return integer(v.members[name])
	}
	return []command{
		call(add(from, -amount), "HINCRBY", from.name, name, itoa(-amount)),
		call(add(to, amount), "ZINCRBY", to.name, itoa(amount), name),
	}, []key{from, to}
}

// undoFailedLegs takes out of the model the legs of a transfer that got a
// storage error, and expects that error in their place. It returns how many.
func (c *command) undoFailedLegs(reply resptest.Value, before, after model) (failed int) {
	for i, k := range c.legs {
		if i < len(reply.Items) && reply.Items[i].Kind == resptest.Error && isInjected(reply.Items[i].Text) {
			after.put(k, before[k])
			c.want[i] = reply.Items[i].Text
			failed++
		}
	}
	return failed
}
