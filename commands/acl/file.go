package acl

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/cairndb/cairn/compat/conf"
)

// Define returns the users that "user" lines describe. Its error names every
// bad line, and repeats nothing that could be a password.
func (p Parser) Define(lines []conf.Directive) (Roster, error) {
	roster := Roster{}
	var problems []error
	for _, line := range lines {
		if err := p.define(roster, line); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", line.Origin, err))
			text := line.Name + strings.Join(line.Args, "")
			if at := strings.IndexFunc(text, func(c rune) bool { return c != ' ' && !unicode.IsPrint(c) }); at >= 0 {
				problems = append(problems, fmt.Errorf("%s: the line holds the invisible character %U; type it again", line.Origin, []rune(text[at:])[0]))
			}
		}
	}
	if problems != nil {
		return nil, errors.Join(problems...)
	}
	return roster, nil
}

func (p Parser) define(roster Roster, line conf.Directive) error {
	if line.Name != "user" || len(line.Args) == 0 {
		return errors.New("the line should start with user keyword followed by the username")
	}
	name, words := line.Args[0], line.Args[1:]
	if err := checkName(name); err != nil {
		return err
	}
	if _, taken := roster[name]; taken {
		return cause("Duplicate user '" + name + "' found")
	}
	rules, err := p.Apply(nil, words...)
	roster[name] = rules
	bad, ok := errors.AsType[*RuleError](err)
	switch {
	case !ok:
		return nil
	case errors.Is(bad.cause, errUnknownName):
		return cause("Error in applying operation '" + withoutPasswords(bad.text) + "': " + bad.cause.Error())
	case errors.Is(bad.cause, errBadHash) && bad.text[0] == '#':
		return fmt.Errorf("rule %d of the user: %w; a comment must be on a line of its own", bad.index+1, bad.cause)
	}
	// The word may be half of a password that has a space in it.
	return fmt.Errorf("rule %d of the user: %w", bad.index+1, bad.cause)
}

// ParseFile returns the users of an ACL file. The name is for error messages.
// As in Redis, and unlike in redis.conf, quotes have no meaning outside a selector.
func (p Parser) ParseFile(name string, data []byte) (Roster, error) {
	texts, err := conf.Lines(name, data)
	if err != nil {
		return nil, err
	}
	var lines []conf.Directive
	for i, text := range texts {
		words := strings.FieldsFunc(text, func(c rune) bool { return c <= unicode.MaxASCII && unicode.IsSpace(c) })
		if len(words) > 0 && words[0][0] != '#' {
			lines = append(lines, conf.Directive{Name: lower(words[0]), Args: words[1:], Origin: name + ":" + strconv.Itoa(i+1)})
		}
	}
	return p.Define(lines)
}

// Lines describes each user as ACL LIST does and an ACL file holds them.
func (r Roster) Lines() (lines []string) {
	for _, name := range r.Names() {
		lines = append(lines, "user "+name+" "+strings.Join(r[name].Words(), " "))
	}
	return lines
}
