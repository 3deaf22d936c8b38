package commands

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cairndb/cairn/commands/acl"
	"github.com/cairndb/cairn/kv"
)

// command is a registered Spec, with what the dispatcher derives from it.
type command struct {
	Spec
	fullName    string // "config|get" for a subcommand
	id          int    // its position in commandTable.all
	mode        kv.Mode
	onlyKey     int // the position of its key, if it always has just that one
	subcommands []*command
	events      eventRule
	keyAccess   [2]acl.Access                // to its first key and to the others, unless variableKeyFlags knows better
	readsKey    func(args Args, at int) bool // whether that key counts as a hit or a miss; nil: none does
}

// commandSlots is a power of two that keeps the table sparse.
const commandSlots = 2048

// commandTable is filled while the package initialises, and only read afterwards.
var commandTable struct {
	slots [commandSlots]*command // top-level commands, by open addressing
	all   []*command             // subcommands too
}

// register adds a command to the table. Its result only lets a declaration call it.
func register(spec Spec) struct{} {
	if findCommand([]byte(spec.Name)) != nil {
		panic("command registered twice: " + spec.Name)
	}
	parent := newCommand(spec, spec.Name)
	if len(spec.Subcommands) > 0 {
		subs := slices.Clip(spec.Subcommands)
		if !slices.ContainsFunc(subs, func(sub Spec) bool { return sub.Name == "help" }) {
			subs = append(subs, helpSpec(parent))
		}
		for _, sub := range subs {
			parent.subcommands = append(parent.subcommands, newCommand(sub, spec.Name+"|"+sub.Name))
		}
	}
	slot := commandSlot([]byte(spec.Name))
	for commandTable.slots[slot] != nil {
		slot = (slot + 1) % commandSlots
	}
	commandTable.slots[slot] = parent
	return struct{}{}
}

func newCommand(spec Spec, fullName string) *command {
	first, last, _, movable := spec.Keys.fixedRange()
	if movable {
		spec.Flags |= movableKeys
	}
	c := &command{Spec: spec, fullName: fullName, id: len(commandTable.all), mode: spec.Flags.mode()}
	if !movable && first == last && first < max(spec.Arity, -spec.Arity) {
		c.onlyKey = first
	}
	commandTable.all = append(commandTable.all, c)
	return c
}

// commandSlot hashes a name without regard to case.
func commandSlot(name []byte) uint {
	var hash uint
	for _, c := range name {
		hash = hash*31 + uint(c|0x20)
	}
	return hash % commandSlots
}

// findCommand returns the top-level command of that name in any case, or nil.
func findCommand(name []byte) *command {
	for slot := commandSlot(name); ; slot = (slot + 1) % commandSlots {
		if c := commandTable.slots[slot]; c == nil || isWord(name, c.Name) {
			return c
		}
	}
}

func (c *command) findSubcommand(name []byte) *command {
	for _, sub := range c.subcommands {
		if isWord(name, sub.Name) {
			return sub
		}
	}
	return nil
}

// resolveCommand returns the command or subcommand that args call.
func resolveCommand(args Args) (*command, error) {
	c := findCommand(args[0])
	if c == nil {
		return nil, errUnknownCommand(args)
	}
	if c.subcommands == nil || len(args) == 1 {
		return c, nil
	}
	if sub := c.findSubcommand(args[1]); sub != nil {
		return sub, nil
	}
	return nil, Error(fmt.Sprintf("ERR unknown subcommand '%s'. Try %s HELP.",
		excerpt(args[1], maxExcerptBytes), strings.ToUpper(c.Name)))
}

// helpSpec makes the HELP subcommand, which lists parent's subcommands.
func helpSpec(parent *command) Spec {
	return Spec{
		Name: "help", Arity: 2, Flags: Loading | Stale, ACL: parent.Subcommands[0].ACL &^ aclPubSub, Summary: "List the subcommands.",
		Session: func(_ *Session, _ Args, out *Reply) error {
			writeHelp(out, parent.Name, parent.Subcommands)
			return nil
		},
	}
}

func writeHelp(out *Reply, name string, subcommands []Spec) {
	out.Array(3 + 2*len(subcommands))
	out.Status(strings.ToUpper(name) + " <subcommand> [<arg> [value] [opt] ...]. Subcommands are:")
	for _, sub := range subcommands {
		out.Status(strings.TrimSpace(strings.ToUpper(sub.Name) + " " + sub.Usage))
		out.Status("    " + sub.Summary)
	}
	out.Status("HELP")
	out.Status("    Print this help.")
}

// sortedCommands returns every command and subcommand, in order of full name.
func sortedCommands() []*command {
	return slices.SortedFunc(slices.Values(commandTable.all), func(a, b *command) int {
		return strings.Compare(a.fullName, b.fullName)
	})
}

func (c *command) isSubcommand() bool { return c.fullName != c.Name }
