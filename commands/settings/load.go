package settings

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cairndb/cairn/compat/conf"
)

// Load returns the settings that redis-server's arguments give: an optional
// file, then "--name value" pairs. Its error lists every bad directive.
func Load(args ...string) (*Registry, error) { return Source{Args: args}.Load() }

// Source is where a start takes its settings from.
type Source struct {
	Args  []string
	Stdin io.Reader // read if an argument asks for it
	Dir   string    // replaces the default of dir
}

// Load is the package's Load.
func (from Source) Load() (*Registry, error) {
	directives, file, err := conf.Load(from.Args, from.Stdin)
	if err != nil {
		return nil, err
	}
	r := New()
	values := r.Values()
	if from.Dir != "" {
		values.Dir = from.Dir
	}
	if file != "" {
		values.File = absolute(file)
	}
	if err := values.applyAll(directives); err != nil {
		return nil, err
	}
	if err := errors.Join(values.loadTLS(), values.settleCluster()); err != nil {
		return nil, err
	}
	return r, nil
}

func (v *Values) applyAll(directives []conf.Directive) error {
	v.given = map[*Setting]bool{}
	var problems []error
	for _, d := range directives {
		s := find(d.Name)
		if s == nil {
			problems = append(problems, errUnknown(d))
			continue
		}
		if err := s.apply(v, d); err != nil {
			problems = append(problems, d.Errorf("%w", err))
		}
		if s.Inert && !v.given[s] {
			v.Ignored = append(v.Ignored, d.Name)
		}
		v.given[s] = true
	}
	return errors.Join(problems...)
}

// errUnknown shows no more of the line than can be a name. The rest, or a word by itself, may be a password.
func errUnknown(d conf.Directive) error {
	if cause, known := refused[d.Name]; known {
		return d.Errorf("%s", cause)
	}
	rest := strings.TrimLeft(d.Name, "abcdefghijklmnopqrstuvwxyz0123456789-_.")
	d.Name = strings.TrimSuffix(d.Name, rest)
	switch {
	case rest != "" && find(d.Name) != nil:
		return d.Errorf("must be followed by a plain space, and then its value")
	case rest != "" || len(d.Args) == 0 && d.Origin != conf.CommandLine:
		return fmt.Errorf("%s: the line is not a directive followed by its value", d.Origin)
	}
	return d.Errorf("this version of Cairn has no such setting")
}

func (s *Setting) apply(v *Values, d conf.Directive) error {
	switch {
	case s.value.addDirective != nil:
		s.value.addDirective(v, d)
		return nil
	case len(d.Args) > 1 && slices.ContainsFunc(d.Args[1:], func(arg string) bool { return strings.HasPrefix(arg, "#") }):
		return errors.New("a comment must be on a line of its own")
	case s.value.addLine != nil:
		return s.value.addLine(v, d.Args, !v.given[s])
	case len(d.Args) == 0 || len(d.Args) > 1 && !s.list:
		return fmt.Errorf("takes one value, but has %d", len(d.Args))
	}
	text := strings.Join(d.Args, " ")
	err := s.value.set(v, text)
	// Several words may be two lines that have run together, with a password among them.
	if err == nil || s.Secret || len(strings.Fields(text)) > 1 {
		return err
	}
	return fmt.Errorf("cannot be %q: %w", text, err)
}

// Path returns where the file that a setting names is. As in Redis, a relative path starts at dir, if that was given.
func (v *Values) Path(name string) string {
	if name == "" || filepath.IsAbs(name) {
		return name
	}
	if v.Given("dir") {
		name = filepath.Join(v.Dir, name)
	}
	return absolute(name)
}
