package script

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/cairndb/cairn/compat/words"
)

// Flags are what a script declares about itself.
type Flags uint8

const (
	// NoWrites is the promise that the script changes nothing.
	NoWrites Flags = 1
	// AllowStale lets the script start on a replica that does not serve its stale data.
	AllowStale Flags = 1 << 2
	// NoCluster keeps the script from running in cluster mode.
	NoCluster Flags = 1 << 3
	// CrossSlot lets the script use keys of several slots, if the node has them.
	CrossSlot Flags = 1 << 4
	// Declared marks a function, or a script with a shebang. Any other script may write or not.
	Declared Flags = 1 << 7
)

// flagNames are in the order of their bits.
var flagNames = []string{"no-writes", "allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys"}

// Names returns the flags as a script spells them.
func (f Flags) Names() (names []string) {
	for i, name := range flagNames {
		if f&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return names
}

// add sets the flag of that name, and reports whether there is one.
func (f *Flags) add(name string) bool {
	i := slices.Index(flagNames, name)
	if i >= 0 {
		*f |= 1 << i
	}
	return i >= 0
}

func hasShebang(source []byte) bool { return bytes.HasPrefix(source, []byte("#!")) }

// splitShebang returns the words of the first line, or nil if its quotes are
// unbalanced. The code keeps the line's end, so that line numbers stay right.
func splitShebang(source []byte) (fields [][]byte, code []byte, ended bool) {
	end := bytes.IndexByte(source, '\n')
	if end < 0 || bytes.IndexByte(source[:end], 0) >= 0 {
		return nil, nil, false
	}
	fields, err := words.Split(nil, bytes.Clone(source[:end]))
	if err != nil {
		fields = nil
	}
	return fields, source[end:], true
}

// parseScript reads a script's shebang, if it has one.
func parseScript(source []byte) (flags Flags, code []byte, err error) {
	if !hasShebang(source) {
		return 0, source, nil
	}
	fields, code, ended := splitShebang(source)
	switch {
	case !ended:
		return 0, nil, Error("ERR Invalid script shebang")
	case fields == nil:
		return 0, nil, Error("ERR Invalid engine in script shebang")
	case string(fields[0]) != "#!lua":
		return 0, nil, errorf("Unexpected engine in script shebang: %s", fields[0])
	}
	flags = Declared
	for _, field := range fields[1:] {
		list, ok := strings.CutPrefix(string(field), "flags=")
		if !ok {
			return 0, nil, errorf("Unknown lua shebang option: %s", field)
		}
		for name := range strings.SplitSeq(list, ",") {
			if list != "" && !flags.add(name) {
				return 0, nil, errorf("Unexpected flag in script shebang: %s", name)
			}
		}
	}
	return flags, code, nil
}

// FlagsOf returns what source declares, without compiling it.
func FlagsOf(source []byte) Flags {
	flags, _, _ := parseScript(source) // A script with a bad shebang does not run.
	return flags
}

// parseLibrary reads the shebang that a library must have.
func parseLibrary(source []byte) (name string, code []byte, err error) {
	if !hasShebang(source) {
		return "", nil, Error("ERR Missing library metadata")
	}
	fields, code, _ := splitShebang(source)
	if fields == nil {
		return "", nil, Error("ERR Invalid library metadata")
	}
	const option = "name="
	named := false
	for _, field := range fields[1:] {
		switch {
		case len(field) < len(option) || !bytes.EqualFold(field[:len(option)], []byte(option)):
			return "", nil, errorf("Invalid metadata value given: %s", field)
		case named:
			return "", nil, Error("ERR Invalid metadata value, name argument was given multiple times")
		}
		name, named = string(field[len(option):]), true
	}
	switch engine := fields[0][len("#!"):]; {
	case !named:
		return "", nil, Error("ERR Library name was not given")
	case !isName(name):
		return "", nil, errBadName
	case !bytes.EqualFold(engine, []byte(EngineName)):
		return "", nil, errorf("Engine '%s' not found", engine)
	}
	return name, code, nil
}

// Redis speaks of libraries even when the name is a function's.
const errBadName = Error("ERR Library names can only contain letters, numbers, or underscores(_) and must be at least one character long")

func isName(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(c rune) bool {
		return c != '_' && (c < '0' || c > '9') && (c|0x20 < 'a' || c|0x20 > 'z')
	})
}

// Error is a whole error reply, code first.
type Error string

func (e Error) Error() string { return string(e) }

func errorf(format string, args ...any) Error { return Error("ERR " + fmt.Sprintf(format, args...)) }
