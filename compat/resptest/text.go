package resptest

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/cairndb/cairn/compat/remote"
)

// Quote puts s in double quotes, escaped as redis-cli prints and reads it.
func Quote(s string) string { return remote.Quote(s) }

// Join writes a command as a line that Split reads back.
func Join(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = Quote(arg)
		if arg != "" && len(words[i]) == len(arg)+2 && !strings.ContainsAny(arg, " '") {
			words[i] = arg
		}
	}
	return strings.Join(words, " ")
}

var (
	wordPattern   = regexp.MustCompile(`^(?:"((?:[^"\\]|\\.)*)"|'((?:\\'|[^'])*)'|([^\s"']+))(?:\s+|$)`)
	escapePattern = regexp.MustCompile(`\\x[0-9a-fA-F]{2}|\\.`)
)

// Split parses a command line as redis-cli does: bare words, "double quotes"
// with backslash escapes, and 'single quotes' without.
func Split(line string) ([]string, error) {
	var args []string
	for line = strings.TrimSpace(line); line != ""; {
		m := wordPattern.FindStringSubmatch(line)
		if m == nil {
			return nil, fmt.Errorf("unbalanced quotes in %s", line)
		}
		args = append(args, escapePattern.ReplaceAllStringFunc(m[1], unescape)+strings.ReplaceAll(m[2], `\'`, "'")+m[3])
		line = line[len(m[0]):]
	}
	return args, nil
}

func unescape(s string) string {
	if i := strings.IndexByte("nrtab", s[1]); i >= 0 {
		return "\n\r\t\a\b"[i : i+1]
	}
	if c, err := strconv.ParseUint(s[2:], 16, 8); err == nil {
		return string([]byte{byte(c)})
	}
	return s[1:]
}
