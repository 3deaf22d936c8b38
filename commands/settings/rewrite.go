package settings

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/cairndb/cairn/compat/conf"
)

// ErrNoFile is Rewrite's error for a server that was started without a file.
var ErrNoFile = errors.New("no file was given at the start")

// Rewrite makes the file that the server started from give the current settings, once
// complete has added to them. It changes only the lines that would give something else.
func (r *Registry) Rewrite(complete func(*Values)) error {
	r.rewriteMu.Lock()
	defer r.rewriteMu.Unlock()
	values := *r.Values()
	if values.File == "" {
		return ErrNoFile
	}
	var directives []conf.Directive
	old, err := os.ReadFile(values.File)
	if err == nil {
		directives, _, err = conf.Load([]string{values.File}, nil)
	} else if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if err != nil {
		return err
	}
	values.ACL.Included = nil
	for _, d := range directives {
		if d.Included && d.Name == "user" && len(d.Args) > 0 {
			values.ACL.Included = append(values.ACL.Included, d.Args[0])
		}
	}
	complete(&values)
	text, err := conf.Edit(values.File, old, values.changesTo(directives))
	if err != nil {
		return err
	}
	return conf.ReplaceFile(values.File, text)
}

// changesTo returns what the directives need in order to give v.
func (v *Values) changesTo(directives []conf.Directive) (changes []conf.Change) {
	saved := New().Values()
	_ = saved.applyAll(directives) // A bad line stays for its author to mend.
	included := map[*Setting]bool{}
	for _, d := range directives {
		if d.Included {
			included[find(d.Name)] = true
		}
	}
	for i := range table {
		s := &table[i]
		lines := s.lines(v)
		if slices.EqualFunc(lines, s.lines(saved), slices.Equal) {
			continue
		}
		empty := [][]string{{""}}
		switch {
		case s.value.addLine != nil && (lines == nil || included[s]):
			lines = append(empty, lines...) // It drops the lines before it.
		case s.Default == "" && !included[s] && slices.EqualFunc(lines, empty, slices.Equal):
			lines = nil
		}
		changes = append(changes, conf.Change{Names: s.Names(), Lines: lines, AtEnd: included[s]})
	}
	return changes
}

// lines returns the words of each line that gives the setting its value in v.
func (s *Setting) lines(v *Values) [][]string {
	switch {
	case s.value.lines != nil:
		return s.value.lines(v)
	case s.Change == FileOnly: // It cannot have changed.
		return nil
	}
	text := s.value.get(v)
	if s.list && text != "" {
		return [][]string{strings.Fields(text)}
	}
	return [][]string{{text}}
}
