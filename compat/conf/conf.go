// Package conf reads settings as redis-server takes them: from a redis.conf,
// and from "--directive value..." arguments. It knows the syntax only; what a
// directive means is up to the caller.
package conf

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/cairndb/cairn/compat/words"
)

// Directive is one line of a file, or one option of the command line.
type Directive struct {
	Name   string // in lower case
	Args   []string
	Origin string // "redis.conf:12", or CommandLine
	// Included says that an "include" led to it.
	Included bool
}

// CommandLine is the Origin of an option.
const CommandLine = "command line"

// Errorf returns an error that says where the directive is and what is wrong with it.
func (d Directive) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %q: %w", d.Origin, d.Name, fmt.Errorf(format, args...))
}

// Parse reads the text of a redis.conf. The name is for error messages.
func Parse(name string, data []byte) ([]Directive, error) {
	lines, err := Lines(name, data)
	if err != nil {
		return nil, err
	}
	var directives []Directive
	for i, line := range lines {
		origin := name + ":" + strconv.Itoa(i+1)
		if strings.HasPrefix(strings.TrimSpace(line), "#") {
			continue
		}
		fields, err := splitLine(line)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", origin, err)
		}
		if len(fields) > 0 {
			directives = append(directives, Directive{Name: strings.ToLower(fields[0]), Args: fields[1:], Origin: origin})
		}
	}
	return directives, nil
}

func splitLine(line string) ([]string, error) {
	parts, err := words.Split(nil, []byte(line))
	fields := make([]string, len(parts))
	for i, part := range parts {
		fields[i] = string(part)
	}
	return fields, err
}

// Load reads redis-server's arguments: a file if the first one names it, then
// stdin if the first or last one is "-", and then directives, which come later in
// the result so that they win. Each "include" is replaced by the files that it names.
func Load(args []string, stdin io.Reader) (directives []Directive, file string, err error) {
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		file, args = args[0], args[1:]
		if directives, err = readFile(file); err != nil {
			return nil, "", err
		}
	}
	if at := slices.Index(args, "-"); stdin != nil && at >= 0 && (at == 0 || at == len(args)-1) {
		args = slices.Concat(args[:at], args[at+1:])
		piped, err := read("standard input", stdin)
		if err != nil {
			return nil, "", err
		}
		directives = append(directives, piped...)
	}
	options, err := ParseArgs(args)
	if err != nil {
		return nil, "", err
	}
	var all expansion
	if err := all.add(append(directives, options...), 0); err != nil {
		return nil, "", err
	}
	return all.directives, file, nil
}

// ParseArgs reads "--name value..." groups. As in Redis, "--name value" may be
// one argument, and what follows a bare name is its value even if it starts
// with dashes, except after "--save". "--name=value" works too.
func ParseArgs(args []string) ([]Directive, error) {
	const origin = CommandLine
	var directives []Directive
	awaitsValue := false
	for _, arg := range args {
		option, dashed := strings.CutPrefix(arg, "--")
		if awaitsValue || !dashed {
			if len(directives) == 0 {
				return nil, fmt.Errorf("%s: unexpected %q: settings take the form --name value, after the file if there is one", origin, arg)
			}
			last := &directives[len(directives)-1]
			last.Args, awaitsValue = append(last.Args, arg), false
			continue
		}
		d := Directive{Name: option, Origin: origin}
		if end := strings.IndexAny(option, "= \t"); end >= 0 {
			d.Name, d.Args = option[:end], []string{option[end+1:]}
			if option[end] != '=' {
				var err error
				if d.Args, err = splitLine(option[end:]); err != nil {
					return nil, d.Errorf("%w", err)
				}
			}
		}
		d.Name, awaitsValue = strings.ToLower(d.Name), len(d.Args) == 0 && !strings.EqualFold(d.Name, "save")
		directives = append(directives, d)
	}
	return directives, nil
}

func readFile(path string) ([]Directive, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // It was only read.
	return read(path, file)
}

// maxFileBytes spares the memory when a data file is named by mistake.
const maxFileBytes = 64 << 20

func read(name string, from io.Reader) ([]Directive, error) {
	data, err := io.ReadAll(io.LimitReader(from, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s: over %d MB is too long for a file of settings", name, maxFileBytes>>20)
	}
	return Parse(name, data)
}

// maxIncludeDepth ends a cycle of includes.
const maxIncludeDepth = 16

// expansion collects directives with their includes replaced.
type expansion struct {
	directives []Directive
	// Redis enters "dir" as soon as it reads it, so later relative paths start there.
	dir string
}

func (e *expansion) add(directives []Directive, depth int) error {
	for _, d := range directives {
		if d.Name == "dir" && len(d.Args) == 1 {
			e.dir = d.Args[0]
		}
		if d.Name != "include" {
			d.Included = depth > 0
			e.directives = append(e.directives, d)
			continue
		}
		paths, err := e.includedPaths(d, depth)
		if err != nil {
			return d.Errorf("%w", err)
		}
		for _, path := range paths {
			included, err := readFile(path)
			if err != nil {
				return d.Errorf("%w", err)
			}
			if err := e.add(included, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *expansion) includedPaths(d Directive, depth int) ([]string, error) {
	switch {
	case len(d.Args) != 1:
		return nil, errors.New("takes one path")
	case depth == maxIncludeDepth:
		return nil, fmt.Errorf("nested more than %d deep; does a file include itself?", maxIncludeDepth)
	}
	path := d.Args[0]
	if !filepath.IsAbs(path) {
		path = filepath.Join(e.dir, path)
	}
	if !strings.ContainsAny(d.Args[0], "*?[") {
		return []string{path}, nil
	}
	// As in a shell, a wildcard skips hidden files, such as an editor's.
	isHidden := func(path string) bool { return strings.HasPrefix(filepath.Base(path), ".") }
	matches, err := filepath.Glob(path)
	return slices.DeleteFunc(matches, func(match string) bool { return isHidden(match) && !isHidden(path) }), err
}

var unitBytes = map[string]int64{
	"": 1, "b": 1, "k": 1e3, "kb": 1 << 10, "m": 1e6, "mb": 1 << 20, "g": 1e9, "gb": 1 << 30,
}

// ParseBytes reads a size such as 100, 5k (5,000) or 64MB (64 × 2^20).
func ParseBytes(text string) (int64, bool) {
	unit := strings.TrimLeft(text, "0123456789")
	n, err := strconv.ParseInt(text[:len(text)-len(unit)], 10, 64)
	scale, known := unitBytes[strings.ToLower(unit)]
	if err != nil || !known || n > math.MaxInt64/scale {
		return 0, false
	}
	return n * scale, true
}
