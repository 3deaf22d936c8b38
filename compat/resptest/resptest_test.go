package resptest

import (
	"bufio"
	"slices"
	"strings"
	"testing"
)

func reader(wire string) *bufio.Reader { return bufio.NewReaderSize(strings.NewReader(wire), 16) }

var printed = map[string]string{
	"+OK\r\n":                            "OK",
	"-ERR a line past the buffer\r\n":    "(error) ERR a line past the buffer",
	"$4\r\na\r\n\xff\r\n":                `"a\r\n\xff"`,
	"$-1\r\n":                            "(nil)",
	"*-1\r\n":                            "(nil array)",
	"~0\r\n":                             "(empty set)",
	"=5\r\ntxt:a\r\n":                    `(verbatim) "txt:a"`,
	"*2\r\n:1\r\n*2\r\n,1.5\r\n#t\r\n":   "1) (integer) 1\n2) 1) (double) 1.5\n   2) (true)",
	"%1\r\n$1\r\nk\r\n_\r\n":             `1# "k" => (nil)`,
	"%1\r\n+k\r\n*2\r\n:1\r\n-ERR x\r\n": "1# k =>\n   1) (integer) 1\n   2) (error) ERR x",
}

func TestReadAndPrint(t *testing.T) {
	for wire, want := range printed {
		if v, err := Read(reader(wire)); err != nil || v.String() != want {
			t.Errorf("%q: got %q, %v; want %q", wire, v, err, want)
		}
		if v, err := Read(reader(wire[:len(wire)-1])); err == nil {
			t.Errorf("%q cut short was read as %q", wire, v)
		}
	}
}

func FuzzRead(f *testing.F) {
	for wire := range printed {
		f.Add(wire)
	}
	f.Fuzz(func(t *testing.T, wire string) {
		v, err := Read(reader(wire))
		if err != nil {
			return
		}
		if w, err := Read(reader(wire + "+next\r\n")); err != nil || w.String() != v.String() {
			t.Errorf("read as %s alone, but as %s, %v before another reply", v, w, err)
		}
	})
}

func TestSplit(t *testing.T) {
	got, err := Split(` SET "a b\x00\n\"" 'it\'s \n' "" `)
	if want := []string{"SET", "a b\x00\n\"", `it's \n`, ""}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	if got, err := Split(`SET "a`); err == nil {
		t.Errorf("an open quote was read as %q", got)
	}
}

func FuzzSplit(f *testing.F) {
	f.Add("plain", "a \"b\" 'c' \\ \xff\n")
	f.Fuzz(func(t *testing.T, a, b string) {
		_, _ = Split(a) // Must not panic.
		want := []string{a, b}
		if got, err := Split(Join(want)); err != nil || !slices.Equal(got, want) {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	})
}
