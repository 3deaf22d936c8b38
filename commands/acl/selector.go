package acl

import (
	"maps"
	"slices"
	"strings"
)

// Access is what a command does with a key's value. With neither bit it only learns about the key.
type Access uint8

// The kinds of Access.
const (
	Read Access = 1 << iota
	Write
)

type keyPattern struct {
	glob   []byte
	access Access
}

// Selector is one set of commands, with the keys and channels that they may use.
type Selector struct {
	allKeys, allChannels bool
	keys                 []keyPattern
	channels             [][]byte

	startsWithAll bool     // commandRules follow +@all, not -@all
	commandRules  []string // without those that a later one overrides
	allowed       []bool   // by command id
	firstArgs     map[int][]string
}

func newSelector(p Parser) Selector {
	return Selector{allChannels: p.AllChannels, allowed: make([]bool, len(p.Catalog.commands)), firstArgs: map[int][]string{}}
}

func (s Selector) clone() Selector {
	s.keys, s.channels, s.commandRules = slices.Clone(s.keys), slices.Clone(s.channels), slices.Clone(s.commandRules)
	s.allowed, s.firstArgs = slices.Clone(s.allowed), maps.Clone(s.firstArgs)
	return s
}

func (s *Selector) apply(catalog *Catalog, rule string) error {
	switch word := lower(rule); {
	case word == "allkeys", word == "~*", word == "resetkeys":
		s.allKeys, s.keys = word != "resetkeys", nil
	case word == "allchannels", word == "&*", word == "resetchannels":
		s.allChannels, s.channels = word != "resetchannels", nil
	case word == "allcommands", word == "+@all":
		s.resetCommands(true)
	case word == "nocommands", word == "-@all":
		s.resetCommands(false)
	case word == "":
		return errSyntax
	case word[0] == '~', word[0] == '%':
		return s.addKeys(rule)
	case word[0] == '&':
		return s.addChannels(rule[1:])
	case word[0] == '+', word[0] == '-':
		return s.addCommands(catalog, word)
	default:
		return errSyntax
	}
	return nil
}

func (s *Selector) addKeys(rule string) error {
	if s.allKeys {
		return errAfterAllKeys
	}
	marks, glob, _ := strings.Cut(rule, "~")
	access := map[string]Access{"": Read | Write, "%r": Read, "%w": Write, "%rw": Read | Write, "%wr": Read | Write}[lower(marks)]
	if access == 0 || hasBlank(glob) {
		return errSyntax
	}
	if at := slices.IndexFunc(s.keys, func(p keyPattern) bool { return string(p.glob) == glob }); at >= 0 {
		s.keys[at].access |= access
	} else {
		s.keys = append(s.keys, keyPattern{[]byte(glob), access})
	}
	return nil
}

func (s *Selector) addChannels(glob string) error {
	switch {
	case s.allChannels:
		return errAfterAllChannels
	case hasBlank(glob):
		return errSyntax
	case !s.mayUseChannel([]byte(glob), true):
		s.channels = append(s.channels, []byte(glob))
	}
	return nil
}

func (s *Selector) resetCommands(allow bool) {
	s.startsWithAll, s.commandRules = allow, nil
	clear(s.firstArgs)
	for id := range s.allowed {
		s.allowed[id] = allow
	}
}

// addCommands applies a rule, in lower case, that starts with + or -.
func (s *Selector) addCommands(catalog *Catalog, rule string) error {
	allow, subject := rule[0] == '+', rule[1:]
	names := []string{subject}
	if category, ok := strings.CutPrefix(subject, "@"); ok {
		if names, ok = catalog.InCategory(category); !ok {
			return errUnknownName
		}
	} else if catalog.find(subject) == nil {
		if err := s.addFirstArg(catalog, allow, subject); err != nil {
			return err
		}
		names = nil
	}
	for _, name := range names {
		for _, id := range catalog.find(name).ids {
			s.allowed[id] = allow
			delete(s.firstArgs, id)
		}
	}
	s.commandRules = append(slices.DeleteFunc(s.commandRules, func(old string) bool {
		rest, related := strings.CutPrefix(old[1:], subject)
		return related && (rest == "" || rest[0] == '|')
	}), rule)
	return nil
}

// addFirstArg applies a rule such as +select|0, whose subject is no command or subcommand.
func (s *Selector) addFirstArg(catalog *Catalog, allow bool, subject string) error {
	bar := strings.LastIndexByte(subject, '|')
	if bar < 0 || !allow {
		return errUnknownName
	}
	name, arg := subject[:bar], subject[bar+1:]
	switch command := catalog.find(name); {
	case command == nil:
		return errUnknownName
	case strings.Contains(name, "|"):
		return errSubcommandArg
	case arg == "" || hasBlank(arg):
		return errSyntax
	case command.container:
		return errUnknownName
	case len(command.ids) > 0 && !slices.Contains(s.firstArgs[command.ids[0]], arg):
		s.firstArgs[command.ids[0]] = append(slices.Clip(s.firstArgs[command.ids[0]]), arg)
	}
	return nil
}

// KeyRules returns the rules that give the selector's keys.
func (s *Selector) KeyRules() (rules []string) {
	if s.allKeys {
		return []string{"~*"}
	}
	for i, p := range s.keys {
		rule := [...]string{Read: "%R~", Write: "%W~", Read | Write: "~"}[p.access] + string(p.glob)
		if rule == "~*" && i < len(s.keys)-1 {
			rule = "%RW~*" // No pattern may follow the short form.
		}
		rules = append(rules, rule)
	}
	return rules
}

// ChannelRules returns the rules that give the selector's channels.
func (s *Selector) ChannelRules() (rules []string) {
	if s.allChannels {
		return []string{"&*"}
	}
	for _, glob := range s.channels {
		rules = append(rules, "&"+string(glob))
	}
	return rules
}

// CommandRules returns the rules that give the selector's commands.
func (s *Selector) CommandRules() []string {
	if s.startsWithAll {
		return append([]string{"+@all"}, s.commandRules...)
	}
	return append([]string{"-@all"}, s.commandRules...)
}

func (s *Selector) words() []string {
	words := s.KeyRules()
	if !s.allChannels {
		words = append(words, "resetchannels")
	}
	return slices.Concat(words, s.ChannelRules(), s.CommandRules())
}
