package commands

import (
	"bytes"
	"slices"

	"github.com/cairndb/cairn/compat/glob"
)

var _ = register(Spec{Name: "command", Arity: -1, Flags: Loading | Stale, ACL: aclConnection,
	Summary: "Describe the commands.", Differences: commandInfoDifferences, Session: commandInfo, Subcommands: []Spec{
		{Name: "count", Arity: 2, Flags: Loading | Stale, ACL: aclConnection,
			Summary: "Count the commands.", Session: commandCount},
		{Name: "info", Arity: -2, Flags: Loading | Stale, ACL: aclConnection, Usage: "[<name> ...]",
			Summary: "Describe the given commands, or all.", Differences: commandInfoDifferences, Session: commandInfo},
		{Name: "list", Arity: -2, Flags: Loading | Stale, ACL: aclConnection, Usage: "[FILTERBY (MODULE|ACLCAT|PATTERN) <value>]",
			Summary: "List the commands' names.", Session: commandList},
		{Name: "getkeys", Arity: -3, Flags: Loading | Stale, ACL: aclConnection, Usage: "<command> [<arg> ...]",
			Summary: "Pick out the keys of a command.", Session: commandGetKeys},
		{Name: "getkeysandflags", Arity: -3, Flags: Loading | Stale, ACL: aclConnection, Usage: "<command> [<arg> ...]",
			Summary: "Pick out the keys of a command, and say what it does to each.", Session: commandGetKeys},
		{Name: "docs", Arity: -2, Flags: Loading | Stale, ACL: aclConnection, Usage: "[<name> ...]",
			Summary:     "Return the documentation of the given commands, or all.",
			Differences: "It gives only a summary and a group, so redis-cli shows no hints for arguments.", Session: commandDocs},
	}})

const commandInfoDifferences = "There are no tips. Keys that a keyword or MSETEX's count introduces have a specification of type `unknown`."

func (n *Names) topLevelCommands() []*command {
	return slices.DeleteFunc(sortedCommands(), func(c *command) bool { return c.isSubcommand() || n.isOff(c) })
}

// namedCommands returns the commands that COMMAND INFO or DOCS asks about,
// with nil for an unknown name.
func (n *Names) namedCommands(args Args) []*command {
	if len(args) <= 2 {
		return n.topLevelCommands()
	}
	var named []*command
	for _, fullName := range args[2:] {
		name, subName, isSub := bytes.Cut(fullName, []byte{'|'})
		c := n.find(name)
		if c != nil && isSub {
			c = c.findSubcommand(subName)
		}
		named = append(named, c)
	}
	return named
}

// bitNames returns the names of the bits that are set.
func bitNames[T Flags | Category](bits T, names []string) (set []string) {
	for i, name := range names {
		if bits&(1<<i) != 0 {
			set = append(set, name)
		}
	}
	return set
}

func commandCount(s *Session, _ Args, out *Reply) error {
	out.Int(int64(len(s.server.names.topLevelCommands())))
	return nil
}

func commandInfo(s *Session, args Args, out *Reply) error {
	writeCommandInfos(out, s.server.names.namedCommands(args))
	return nil
}

func writeCommandInfos(out *Reply, list []*command) {
	out.Array(len(list))
	for _, c := range list {
		if c == nil {
			out.Null()
			continue
		}
		first, last, step, _ := c.Keys.fixedRange()
		out.Array(10)
		out.BulkString(c.fullName)
		out.Int(int64(c.Arity))
		writeStatusSet(out, "", bitNames(c.Flags, flagNames)...)
		out.Int(int64(first))
		out.Int(int64(last))
		out.Int(int64(step))
		writeStatusSet(out, "@", bitNames(c.categories(), categoryNames)...)
		out.Set(0) // tips
		rules := c.shownKeyRules()
		out.Set(len(rules))
		for i, rule := range rules {
			writeKeyRule(out, rule, c.keyFlags(i))
		}
		if c.subcommands == nil {
			out.Set(0)
		} else {
			writeCommandInfos(out, c.subcommands)
		}
	}
}

func writeStatusSet(out *Reply, prefix string, names ...string) {
	out.Set(len(names))
	for _, name := range names {
		out.Status(prefix + name)
	}
}

// shownKeyRules gives the first key a rule of its own if it has flags of its own.
func (c *command) shownKeyRules() KeySpec {
	if len(c.Keys) != 1 || slices.Equal(c.keyFlags(0), c.keyFlags(1)) {
		return c.Keys
	}
	rule := c.Keys[0]
	return keys(keyAt(rule.first), keyRange(rule.first+1, rule.last, rule.step))
}

// writeKeyRule writes a rule as one of Redis's key specifications.
func writeKeyRule(out *Reply, rule keyRule, flags []string) {
	step := func(name, kind string, fields int) {
		out.BulkString(name)
		out.Map(2)
		writeTextField(out, "type", kind)
		out.BulkString("spec")
		out.Map(fields)
	}
	out.Map(3)
	out.BulkString("flags")
	writeStatusSet(out, "", flags...)
	if rule.find != nil {
		step("begin_search", "unknown", 0)
		step("find_keys", "unknown", 0)
		return
	}
	step("begin_search", "index", 1)
	writeIntField(out, "index", int64(rule.first))
	if rule.counted {
		step("find_keys", "keynum", 3)
		writeIntField(out, "keynumidx", 0)
		writeIntField(out, "firstkey", 1)
		writeIntField(out, "keystep", 1)
		return
	}
	last := rule.last
	if last > 0 {
		last -= rule.first
	}
	step("find_keys", "range", 3)
	writeIntField(out, "lastkey", int64(last))
	writeIntField(out, "keystep", int64(rule.step))
	writeIntField(out, "limit", 0)
}

func commandList(s *Session, args Args, out *Reply) error {
	var wanted func(c *command) bool
	switch filtered := len(args) == 5 && args.Is(2, "filterby"); {
	case len(args) == 2:
		wanted = func(*command) bool { return true }
	case filtered && args.Is(3, "module"):
		wanted = func(*command) bool { return false }
	case filtered && args.Is(3, "pattern"):
		wanted = func(c *command) bool { return glob.MatchFold(args[4], []byte(c.fullName)) }
	case filtered && args.Is(3, "aclcat"):
		bit := slices.IndexFunc(categoryNames, func(name string) bool { return args.Is(4, name) })
		wanted = func(c *command) bool { return bit >= 0 && c.categories()&(1<<bit) != 0 }
	default:
		return errSyntax
	}
	list := slices.DeleteFunc(sortedCommands(), func(c *command) bool { return !wanted(c) || s.server.names.isOff(c) })
	out.Array(len(list))
	for _, c := range list {
		out.BulkString(c.fullName)
	}
	return nil
}

func commandGetKeys(s *Session, args Args, out *Reply) error {
	withFlags, args := args.Is(1, "getkeysandflags"), args[2:]
	c, err := s.resolve(args)
	switch {
	case err != nil:
		return Error("ERR Invalid command specified")
	case len(c.Keys) == 0 || c.Flags&PubSub != 0:
		return Error("ERR The command has no key arguments")
	case !c.accepts(len(args)):
		return Error("ERR Invalid number of arguments specified for command")
	}
	positions := c.Keys.appendPositions(nil, args)
	badCount := slices.ContainsFunc(c.Keys, func(rule keyRule) bool {
		return rule.counted && KeySpec{rule}.appendPositions(nil, args) == nil
	})
	if (badCount || len(positions) == 0) && c.Flags&NoMandatoryKeys == 0 {
		return Error("ERR Invalid arguments specified for command")
	}
	out.Array(len(positions))
	for nth, at := range positions {
		if !withFlags {
			out.Bulk(args[at])
			continue
		}
		out.Array(2)
		out.Bulk(args[at])
		writeStatusSet(out, "", c.keyFlagsFor(args, nth)...)
	}
	return nil
}

func commandDocs(s *Session, args Args, out *Reply) error {
	writeCommandDocs(out, slices.DeleteFunc(s.server.names.namedCommands(args), func(c *command) bool { return c == nil }))
	return nil
}

func writeCommandDocs(out *Reply, list []*command) {
	out.Map(len(list))
	for _, c := range list {
		out.BulkString(c.fullName)
		out.Map(3 + min(len(c.subcommands), 1))
		writeTextField(out, "summary", c.Summary)
		writeTextField(out, "group", c.group())
		out.BulkString("arguments") // Without the field, redis-cli's help prints "(null)".
		out.Array(0)
		if c.subcommands != nil {
			out.BulkString("subcommands")
			writeCommandDocs(out, c.subcommands)
		}
	}
}

// group returns the heading under which the command is documented, by Redis's name for it.
func (c *command) group() string {
	if c.Flags&clusterOnly != 0 {
		return "cluster"
	}
	acl := c.ACL
	if len(c.Subcommands) > 0 {
		acl |= c.Subcommands[0].ACL
	}
	switch types := bitNames(acl&^(aclKeyspace|aclRead|aclWrite|aclAdmin|aclDangerous|aclBlocking), categoryNames); {
	case len(types) == 1 && acl&aclSortedSet != 0:
		return "sorted-set"
	case acl == aclTransaction:
		return "transactions"
	case len(types) == 1:
		return types[0]
	case len(types) > 1 || acl&aclKeyspace != 0:
		return "generic"
	}
	return "server"
}
