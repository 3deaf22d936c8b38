// Package acl holds Redis's access control lists: users, the language of their
// rules, the file that they are saved in, and the log of refusals. It knows
// nothing of connections, and learns the commands from a [Catalog].
//
// Invariant: [Rules] never change once a [User] has them. A change makes new
// ones and swaps them in, so a check takes one atomic load and no lock, and sees
// all of a change or none of it.
package acl

import (
	_ "embed" // For redisCommands.
	"slices"
	"strings"
)

// redisCommands is Redis's COMMAND LIST, sorted and in lower case.
//
//go:embed redis-commands.txt
var redisCommands string

// Categories are Redis's, in the order of ACL CAT.
var Categories = []string{
	"keyspace", "read", "write", "set", "sortedset", "list", "hash", "string", "array", "bitmap", "hyperloglog", "geo", "stream",
	"pubsub", "admin", "fast", "slow", "blocking", "dangerous", "connection", "transaction", "scripting",
}

// The modules that Redis 8 ships with add these categories, and commands whose names start with these words and a dot.
var (
	moduleCategories = []string{"search", "json", "timeseries", "bloom", "cuckoo", "cms", "topk", "tdigest"}
	modulePrefixes   = []string{"ft", "_ft", "search", "json", "ts", "timeseries", "bf", "cf", "cms", "topk", "tdigest"}
)

// Command describes a command or a subcommand.
type Command struct {
	Name       string // in lower case; "config|get" for a subcommand
	Categories []string
}

// Catalog is the commands that rules can name. Those of Redis that the server
// lacks are among them, and a rule about one has no effect.
type Catalog struct {
	commands []Command
	byName   map[string]*entry
}

type entry struct {
	ids       []int // the command's, then the others that a rule about it covers; none if the server lacks it
	container bool
}

// NewCatalog takes the server's commands, each ahead of its subcommands. A command's id is its position.
func NewCatalog(commands []Command) *Catalog {
	c := &Catalog{commands: commands, byName: map[string]*entry{}}
	add := func(name string, ids ...int) {
		if c.byName[name] == nil {
			c.byName[name] = &entry{ids: ids}
		}
		if parent, _, isSub := strings.Cut(name, "|"); isSub {
			c.byName[parent].container = true
			c.byName[parent].ids = append(c.byName[parent].ids, ids...)
		}
	}
	for id, command := range commands {
		add(command.Name, id)
	}
	for name := range strings.FieldsSeq(redisCommands) {
		add(name)
	}
	// Rules that were written for Redis do not know SHIP, which reveals as much as these do.
	if ship := c.byName["ship"]; ship != nil {
		for _, name := range []string{"sync", "psync"} {
			c.byName[name].ids = append(c.byName[name].ids, ship.ids...)
		}
	}
	return c
}

// Knows reports whether the server or Redis has a top-level command with this name in lower case.
func (c *Catalog) Knows(name string) bool { return !strings.Contains(name, "|") && c.find(name) != nil }

// find returns nil for a name that neither the server nor Redis has.
func (c *Catalog) find(name string) *entry {
	if prefix, rest, _ := strings.Cut(name, "."); rest != "" && !hasBlank(rest) && slices.Contains(modulePrefixes, prefix) {
		return &entry{container: true}
	}
	return c.byName[name]
}

// InCategory returns the names of a category's commands, and whether there is such a category.
func (c *Catalog) InCategory(category string) (names []string, known bool) {
	category = lower(category)
	for _, command := range c.commands {
		if slices.Contains(command.Categories, category) {
			names = append(names, command.Name)
		}
	}
	return names, slices.Contains(Categories, category) || slices.Contains(moduleCategories, category)
}

// lower changes only ASCII letters, as Redis does.
func lower(text string) string {
	lowered := []byte(text)
	for i, c := range lowered {
		lowered[i] = lowerByte(c)
	}
	return string(lowered)
}

func lowerByte(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}

// hasBlank reports whether text could not be saved as one word.
func hasBlank(text string) bool { return strings.ContainsAny(text, " \t\n\v\f\r\x00") }
