// Package conf reads settings as redis-server takes them: from a redis.conf,
// and from "--directive value..." arguments. It knows the syntax only; what a
// directive means is up to the caller.
package conf

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/cairndb/cairn/compat/words"
)

// Directive is one line of a file, or one option of the command line.
type Directive struct {
	Name   string // in lower case
	Args   []string
	Origin string // "redis.conf:12" or "command line"
}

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
			directives = append(directives, Directive{strings.ToLower(fields[0]), fields[1:], origin})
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

// Load reads redis-server's arguments: a file if the first one names it, and
// then directives, which come later in the result so that they win. Each
// "include" is replaced by the files that it names.
func Load(args []string) (directives []Directive, file string, err error) {
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		file, args = args[0], args[1:]
		if directives, err = readFile(file); err != nil {
			return nil, "", err
		}
	}
	options, err := ParseArgs(args)
	if err != nil {
		return nil, "", err
	}
	directives, err = expandIncludes(append(directives, options...), 0)
	return directives, file, err
}

// ParseArgs reads "--name value..." groups. As in Redis, "--name value" may be
// one argument, and what follows a bare name is its value even if it starts
// with dashes. "--name=value" works too.
func ParseArgs(args []string) ([]Directive, error) {
	const origin = "command line"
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
		d.Name, awaitsValue = strings.ToLower(d.Name), len(d.Args) == 0
		directives = append(directives, d)
	}
	return directives, nil
}

func readFile(path string) ([]Directive, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// maxIncludeDepth ends a cycle of includes.
const maxIncludeDepth = 16

func expandIncludes(directives []Directive, depth int) ([]Directive, error) {
	var expanded []Directive
	for _, d := range directives {
		if d.Name != "include" {
			expanded = append(expanded, d)
			continue
		}
		paths, err := includedPaths(d, depth)
		if err != nil {
			return nil, d.Errorf("%w", err)
		}
		for _, path := range paths {
			included, err := readFile(path)
			if err != nil {
				return nil, d.Errorf("%w", err)
			}
			if included, err = expandIncludes(included, depth+1); err != nil {
				return nil, err
			}
			expanded = append(expanded, included...)
		}
	}
	return expanded, nil
}

func includedPaths(d Directive, depth int) ([]string, error) {
	switch {
	case len(d.Args) != 1:
		return nil, errors.New("takes one path")
	case depth == maxIncludeDepth:
		return nil, fmt.Errorf("nested more than %d deep; does a file include itself?", maxIncludeDepth)
	case strings.ContainsAny(d.Args[0], "*?["):
		return filepath.Glob(d.Args[0])
	}
	return d.Args, nil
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
