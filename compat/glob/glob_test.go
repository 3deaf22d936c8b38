package glob

import (
	"bytes"
	"strings"
	"testing"
)

var cases = []struct {
	pattern, s string
	want       bool
}{
	{"", "", true},
	{"", "a", false},
	{"*", "", true},
	{"**", "", false},
	{"a*", "a", true},
	{"*ab", "aab", true},
	{"a*b*c", "axbxbxc", true},
	{"a*b", "abc", false},
	{"h?llo", "hllo", false},
	{"h[ae]llo", "hello", true},
	{"h[^e]llo", "hello", false},
	{"[z-a]", "m", true},
	{"[]", "]", false},
	{"[^]", "x", true},
	{`[\]]`, "]", true},
	{"[a-]", "^", true},
	{"[ab", "b", true},
	{"[a-\xff]", "b", false},
	{`\*`, "a", false},
	{`\*`, "*", true},
	{`a\`, `a\`, true},
	{"A", "a", false},
	{strings.Repeat("a*", 500) + "b", strings.Repeat("a", 5000), false},
	{strings.Repeat("*?", maxStars), strings.Repeat("a", 5000), true},
	{strings.Repeat("*?", maxStars+1), strings.Repeat("a", 5000), false},
}

func TestMatch(t *testing.T) {
	for _, c := range cases {
		if got := Match([]byte(c.pattern), []byte(c.s)); got != c.want {
			t.Errorf("Match(%.20q, %.20q) = %v", c.pattern, c.s, got)
		}
	}
	if !MatchFold([]byte("M[A-C]x*"), []byte("maXmemory")) {
		t.Error("MatchFold heeds case")
	}
}

func TestPrefix(t *testing.T) {
	for pattern, want := range map[string]string{"user:*": "user:", "*a": "", "a?": "a", "a[b]": "a", `a\*b*`: "a*b", `a\`: `a\`} {
		if got := Prefix([]byte(pattern)); string(got) != want {
			t.Errorf("Prefix(%q) = %q, want %q", pattern, got, want)
		}
	}
}

// exhaustive tries every length for every star.
func exhaustive(pattern, s []byte) bool {
	switch {
	case len(pattern) == 0:
		return len(s) == 0
	case pattern[0] == '*':
		return exhaustive(pattern[1:], s) || len(s) > 0 && exhaustive(pattern, s[1:])
	case len(s) == 0:
		return false
	}
	width, ok := matchByte(pattern, s[0], false)
	return ok && exhaustive(pattern[width:], s[1:])
}

func FuzzMatch(f *testing.F) {
	for _, c := range cases {
		f.Add([]byte(c.pattern), []byte(c.s))
	}
	f.Fuzz(func(t *testing.T, pattern, s []byte) {
		got := Match(pattern, s)
		if got && !bytes.HasPrefix(s, Prefix(pattern)) {
			t.Errorf("%q matches %q but lacks its prefix", s, pattern)
		}
		if len(s) > 0 && len(s) < 12 && len(pattern) < 12 && got != exhaustive(pattern, s) {
			t.Errorf("Match(%q, %q) = %v", pattern, s, got)
		}
	})
}
