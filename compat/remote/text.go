package remote

import (
	"fmt"
	"strconv"
	"strings"
)

// String prints v as redis-cli does, with two exceptions that keep the text
// exact: a null array is "(nil array)", and a verbatim string is quoted.
func (v Value) String() string { return strings.Join(v.lines(), "\n") }

func (v Value) lines() []string {
	if !v.IsAggregate() {
		return []string{v.scalar()}
	}
	name, mark, step := "array", ')', 1
	switch v.Kind {
	case Map:
		name, mark, step = "hash", '#', 2
	case Set:
		name, mark = "set", '~'
	case Push:
		name = "push"
	}
	if len(v.Items) == 0 {
		return []string{"(empty " + name + ")"}
	}
	width := len(strconv.Itoa(len(v.Items) / step))
	var out []string
	for i := 0; i+step <= len(v.Items); i += step {
		item := v.Items[i].lines()
		if v.Kind == Map {
			if value := v.Items[i+1].lines(); len(value) == 1 {
				item[len(item)-1] += " => " + value[0]
			} else {
				item[len(item)-1] += " =>"
				item = append(item, value...)
			}
		}
		out = append(out, fmt.Sprintf("%*d%c %s", width, i/step+1, mark, item[0]))
		for _, line := range item[1:] {
			out = append(out, strings.Repeat(" ", width+2)+line)
		}
	}
	return out
}

func (v Value) scalar() string {
	switch v.Kind {
	case Error:
		return "(error) " + v.Text
	case Int:
		return "(integer) " + v.Text
	case Double:
		return "(double) " + v.Text
	case BigNumber:
		return "(big number) " + v.Text
	case Bool:
		return "(" + strconv.FormatBool(v.Text == "t") + ")"
	case Bulk:
		return Quote(v.Text)
	case Verbatim:
		return "(verbatim) " + Quote(v.Text)
	case Null, NullBulk:
		return "(nil)"
	case NullArray:
		return "(nil array)"
	}
	return v.Text
}

// The bytes that have a short escape, and the letter that follows the backslash.
const (
	escapedBytes  = "\\\"\n\r\t\a\b"
	escapeLetters = `\"nrtab`
)

// Quote puts s in double quotes, escaped as redis-cli prints and reads it.
func Quote(s string) string {
	out := []byte{'"'}
	for _, c := range []byte(s) {
		if i := strings.IndexByte(escapedBytes, c); i >= 0 {
			out = append(out, '\\', escapeLetters[i])
		} else if c < ' ' || c > '~' {
			out = fmt.Appendf(out, `\x%02x`, c)
		} else {
			out = append(out, c)
		}
	}
	return string(append(out, '"'))
}
