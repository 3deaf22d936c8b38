package conf

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func TestEdit(t *testing.T) {
	changes := []Change{
		{Names: []string{"new", "old"}, Lines: [][]string{{"1"}, {"a b", ""}}},
		{Names: []string{"gone"}},
		{Names: []string{"last"}, Lines: [][]string{{"2"}}, AtEnd: true},
	}
	const want = "# it's old\r\nnew 1\r\nnew \"a b\" \"\"\r\n\r\n  Kept  'x'\r\n" + appendedHeading + "\r\nlast 2\r\n"
	text := []byte("# it's old\r\n OLD 0\r\nlast 1\r\n\r\ngone 1\r\nnew 0\r\n  Kept  'x'")
	for range 2 {
		var err error
		if text, err = Edit("f", text, changes); err != nil || string(text) != want {
			t.Fatalf("got %q, error %v", text, err)
		}
	}
}

func FuzzEdit(f *testing.F) {
	f.Add("# c\nx 1\n", "a\"b\\", "\x00\xff\r\n'#")
	f.Fuzz(func(t *testing.T, text, first, second string) {
		if _, err := Parse("f", []byte(text)); err != nil || strings.Contains(text, "\ufeff") {
			return
		}
		edited, _ := Edit("f", []byte(text), []Change{{Names: []string{"x"}, Lines: [][]string{{first, second}}, AtEnd: true}})
		directives, err := Parse("f", edited)
		if err != nil || !slices.Equal(directives[len(directives)-1].Args, []string{first, second}) {
			t.Errorf("%q gives %v, error %v", edited, directives, err)
		}
	})
}

func TestIncludesFollowDirAndStdinFollowsTheFile(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.Mkdir("data", 0o700); err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{"main.conf": "dir data\ninclude *.conf", "data/a.conf": "a 1", "data/.#a.conf": "'"} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	directives, _, err := Load([]string{"main.conf", "--save", "--c", "3", "-"}, strings.NewReader("b 2"))
	const want = `main.conf:1 dir["data"]; data/a.conf:1 a["1"]; standard input:1 b["2"]; command line save[]; command line c["3"]`
	if got := describe(directives, err); got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
}
