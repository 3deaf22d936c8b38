package main

import (
	"strings"
	"unsafe"

	"github.com/cairndb/cairn/commands/settings"
)

// hideSecrets overwrites the passwords in the process's own arguments, which ps shows to every user, as Redis does by
// changing its title. It returns the arguments as they were. They must be os.Args, whose bytes are the system's.
func hideSecrets(args []string) []string {
	kept := make([]string, len(args))
	for i, arg := range args {
		kept[i] = strings.Clone(arg)
	}
	for i, from := range secretStarts(kept) {
		shown := unsafe.Slice(unsafe.StringData(args[i]), len(args[i]))
		for at := from; at < len(shown); at++ {
			shown[at] = '*'
		}
	}
	return kept
}

// secretStarts returns, for each argument that holds a secret, the position from which it does.
func secretStarts(args []string) map[int]int {
	starts := map[int]int{}
	var isValue, mayBeValue bool // of a secret option
	for i, arg := range args {
		if isValue || mayBeValue && !strings.HasPrefix(arg, "--") {
			starts[i], isValue = 0, false
			continue
		}
		end := strings.IndexAny(arg+"=", "= \t")
		name := strings.TrimLeft(arg[:end], "-")
		isFlag := name == "password" || name == "pass" || name == "a"
		isSecret := len(name) < end && (isFlag || settings.IsSecret(name))
		// A directive may take several values, and a flag only one.
		isValue, mayBeValue = isSecret && end == len(arg), isSecret && !isFlag
		if isSecret && end < len(arg) {
			starts[i] = end + 1
		}
	}
	return starts
}
