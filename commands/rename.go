package commands

import (
	"errors"
	"slices"

	"github.com/cairndb/cairn/commands/settings"
)

// Names is the commands under the names that rename-command has given them. The zero value has the real names.
type Names struct {
	moved []bool // by a command's id: it does not answer to its real name
	added []addedName
}

type addedName struct {
	name    string // in lower case
	command *command
	real    []byte
}

// otherCommands are names that only other versions of Redis, or Valkey, have.
var otherCommands = []string{"clusterscan", "commandlog", "delifeq", "host:", "post", "sflush", "stralgo"}

// ReadNames applies the rename-command directives in order. Its errors never show a new name, which serves as a password.
func ReadNames(values *settings.Values) (Names, error) {
	var names Names
	var problems []error
	for _, d := range values.Clients.Renames {
		if len(d.Args) != 2 {
			problems = append(problems, d.Errorf(`takes a command and its new name, or "" for none`))
		} else if err := names.rename(lowerASCII(d.Args[0]), lowerASCII(d.Args[1])); err != nil {
			problems = append(problems, d.Errorf("%w", err))
		}
	}
	return names, errors.Join(problems...)
}

func lowerASCII(text string) string {
	lower := []byte(text)
	for i, c := range lower {
		if 'A' <= c && c <= 'Z' {
			lower[i] |= 0x20
		}
	}
	return string(lower)
}

func (n *Names) rename(from, to string) error {
	c := n.find([]byte(from))
	switch {
	case c == nil && findCommand([]byte(from)) == nil && (aclCatalog.Knows(from) || slices.Contains(otherCommands, from)):
		return nil // Cairn has nothing to rename.
	case c == nil:
		return errors.New("there is no such command, or an earlier line has renamed it")
	case n.moved == nil:
		n.moved = make([]bool, len(commandTable.all))
	}
	n.moved[c.id] = true
	n.added = slices.DeleteFunc(n.added, func(a addedName) bool { return a.command == c })
	if to == "" {
		return nil
	}
	if n.find([]byte(to)) != nil {
		return errors.New("another command has the new name already")
	}
	n.added = append(n.added, addedName{to, c, slices.Clip([]byte(c.Name))})
	return nil
}

// SetNames has sessions and their scripts call commands by these names. Call it before the first session.
func (srv *Server) SetNames(names Names) { srv.names = names }

// lookUp also returns the command's real name, if it was called by another.
func (n *Names) lookUp(name []byte) (_ *command, realName []byte) {
	if c := findCommand(name); n.moved == nil || c != nil && !n.moved[c.id] {
		return c, nil
	}
	for _, a := range n.added {
		if isWord(name, a.name) {
			return a.command, a.real
		}
	}
	return nil, nil
}

func (n *Names) find(name []byte) *command {
	c, _ := n.lookUp(name)
	return c
}

// isOff reports whether no name calls a top-level command.
func (n *Names) isOff(c *command) bool {
	return n.moved != nil && n.moved[c.id] && !slices.ContainsFunc(n.added, func(a addedName) bool { return a.command == c })
}

// resolve is resolveCommand under the session's names. It puts the real name in args, so that is all that the journal sees.
func (s *Session) resolve(args Args) (*command, error) {
	if s.names != nil {
		c, realName := s.names.lookUp(args[0])
		if c == nil {
			return nil, errUnknownCommand(args)
		} else if realName != nil {
			args[0] = realName
		}
	}
	return resolveCommand(args)
}
