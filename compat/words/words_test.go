package words

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
)

var lines = map[string]string{
	" \t":                  `[]`,
	"a  b\tc":              `["a" "b" "c"]`,
	`"" ''`:                `["" ""]`,
	`pre"a b" x`:           `["prea b" "x"]`,
	`"\x41\xzz\n\q\"\\"`:   `["Axzz\nq\"\\"]`,
	`'a\'b\n"'`:            `["a'b\\n\""]`,
	"a\vb a\x00b \xff\\n":  `["a\vb" "a\x00b" "\xff\\n"]`,
	`"open`:                "unbalanced quotes",
	`"ends in backslash\`:  "unbalanced quotes",
	`"closed"but-followed`: "unbalanced quotes",
	`it's`:                 "unbalanced quotes",
}

func TestSplit(t *testing.T) {
	for line, want := range lines {
		fields, err := Split(nil, []byte(line))
		got := fmt.Sprintf("%q", fields)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q: got %s, want %s", line, got, want)
		}
	}
}

// FuzzSplit checks that words survive being quoted and split again.
func FuzzSplit(f *testing.F) {
	for line := range lines {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		fields, _ := Split(nil, []byte(line))
		var quoted []byte
		for _, field := range fields {
			quoted = append(quoted, ` "`...)
			for _, c := range field {
				quoted = fmt.Appendf(quoted, `\x%02x`, c)
			}
			quoted = append(quoted, '"')
		}
		if again, err := Split(nil, quoted); err != nil || !slices.EqualFunc(fields, again, bytes.Equal) {
			t.Errorf("%q became %q, error %v", fields, again, err)
		}
	})
}
