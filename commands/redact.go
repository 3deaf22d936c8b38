package commands

import (
	"slices"

	"github.com/cairndb/cairn/commands/settings"
)

// redacted returns a command as MONITOR and SLOWLOG may show it: without user names and passwords.
func redacted(c *command, args Args) Args {
	secret := secretsOf(c, args)
	if secret == nil {
		return args
	}
	shown := slices.Clone(args)
	for i := 1; i < len(args); i++ {
		if secret(i) {
			shown[i] = []byte("(redacted)")
		}
	}
	return shown
}

// secretsOf returns a test of whether an argument is secret, or nil if none can be.
func secretsOf(c *command, args Args) func(i int) bool {
	follows := func(i int, word string, values int) bool {
		return args.Is(i-1, word) || values == 2 && i > 2 && args.Is(i-2, word)
	}
	switch c.fullName {
	case "auth":
		return func(int) bool { return true }
	case "hello":
		return func(i int) bool { return follows(i, "auth", 2) }
	case "migrate":
		return func(i int) bool { return i > 6 && (follows(i, "auth", 1) || follows(i, "auth2", 2)) }
	case "acl|setuser", "acl|getuser", "acl|deluser":
		return func(i int) bool { return i > 1 }
	case "config|set":
		return func(i int) bool { return settings.IsSecret(string(args[i-1])) }
	case "acl|dryrun":
		return secretsWithin(args, 3)
	case "command|getkeys", "command|getkeysandflags":
		return secretsWithin(args, 2)
	}
	return nil
}

// secretsWithin is secretsOf for a command whose arguments, from a position on, are another.
// If that may have secrets, all of its arguments count as such.
func secretsWithin(args Args, at int) func(i int) bool {
	// Two arguments name any command. They are too few for one that holds a third.
	name := args[min(at, len(args)):min(at+2, len(args))]
	if len(name) > 0 {
		if c, _ := resolveCommand(name); c == nil || secretsOf(c, name) == nil {
			return nil
		}
	}
	return func(i int) bool { return i > at }
}
