package commands

import (
	"slices"
	"strings"

	"github.com/cairndb/cairn/commands/acl"
)

// keyUses says what commands do to their keys, in Redis's words. Where there are two
// uses, the first is of the first key. A command that is not here reads its keys' values
// if it is ReadOnly, and otherwise reads and updates them.
var keyUses = map[string][]string{
	"exists hexists hlen hstrlen llen memory|usage object|encoding object|freq object|idletime object|refcount " +
		"scard sismember strlen touch type watch xlen zcard": {"RO"},
	"append hsetnx linsert lpush lpushx pfadd rpush rpushx sadd xgroup|create xgroup|createconsumer": {"RW insert"},
	"expire expireat geoadd hexpire hexpireat hmset hpersist hpexpire hpexpireat hset hsetex lset persist pexpire pexpireat " +
		"setrange xack xadd xcfgset xclaim xgroup|setid xidmprecord xnack xsetid zadd": {"RW update"},
	"delex hdel lrem ltrim srem xautoclaim xdel xdelex xgroup|delconsumer xgroup|destroy xtrim " +
		"zrem zremrangebylex zremrangebyrank zremrangebyscore": {"RW delete"},
	"blmpop blpop brpop bzmpop bzpopmax bzpopmin getdel hgetdel lmpop lpop migrate rpop spop zmpop zpopmax zpopmin": {"RW access delete"},
	"bitop geosearchstore sdiffstore sinterstore sunionstore zdiffstore zinterstore zrangestore zunionstore":        {"OW update", "RO access"},

	"blmove brpoplpush lmove rpoplpush smove":                       {"RW access delete", "RW insert"},
	"copy georadius georadiusbymember sort":                         {"RO access", "OW update"},
	"mset msetex psetex restore restore-asking restore-piece setex": {"OW update"},
	"msetnx setnx":                     {"OW insert"},
	"del unlink":                       {"RM delete"},
	"rename":                           {"RW access delete", "OW update"},
	"renamenx":                         {"RW access delete", "OW insert"},
	"pfmerge":                          {"RW access insert", "RO access"},
	"pfcount":                          {"RW access"},
	"xackdel":                          {"RW update delete"},
	"xreadgroup":                       {"RO access"},
	"spublish ssubscribe sunsubscribe": {"not_key"},
}

// keyFlags returns the flags of a command's nth key, for any arguments.
func (c *command) keyFlags(nth int) []string {
	uses, listed := entryFor(keyUses, c)
	switch {
	case listed:
		return strings.Fields(uses[min(nth, len(uses)-1)])
	case c.Flags&ReadOnly != 0:
		return []string{"RO", "access"}
	}
	return []string{"RW", "access", "update"}
}

// keyFlagsFor is keyFlags for one call.
func (c *command) keyFlagsFor(args Args, nth int) []string {
	if flags := c.variableKeyFlags(args); flags != nil {
		return flags
	}
	return c.keyFlags(nth)
}

var (
	overwritesKey, removesKey = []string{"OW", "update"}, []string{"RM", "delete"}
	readsValue, updatesValue  = []string{"RO", "access"}, []string{"RW", "update"}
)

// variableKeyFlags returns the flags of a command's one key if its arguments narrow them, or else nil.
func (c *command) variableKeyFlags(args Args) []string {
	switch {
	case c.fullName == "set":
		// As in Redis, a word counts wherever it stands, even as another option's value.
		switch has := func(word string) bool {
			return slices.ContainsFunc(args[3:], func(arg []byte) bool { return Args{arg}.Is(0, word) })
		}; {
		case has("get"):
		case has("ifeq"), has("ifne"), has("ifdeq"), has("ifdne"):
			return updatesValue
		default:
			return overwritesKey
		}
	case c.fullName == "bitfield" && !bitfieldWrites(args):
		return readsValue
	case c.fullName == "delex" && !slices.ContainsFunc([]string{"ifeq", "ifne", "ifdeq", "ifdne"}, func(test string) bool { return args.Is(2, test) }):
		return removesKey
	}
	return nil
}

// accessOf returns the permission that a key with these flags needs.
func accessOf(flags []string) (access acl.Access) {
	for _, flag := range flags {
		switch flag {
		case "access":
			access |= acl.Read
		case "insert", "update", "delete":
			access |= acl.Write
		}
	}
	return access
}
