package conf

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func describe(directives []Directive, err error) string {
	if err != nil {
		return err.Error()
	}
	var parts []string
	for _, d := range directives {
		parts = append(parts, fmt.Sprintf("%s %s%q", d.Origin, d.Name, d.Args))
	}
	return strings.Join(parts, "; ")
}

var files = map[string]string{
	"# it's a comment\n\n  PORT\t1\nsave \"\"": `f:3 port["1"]; f:4 save[""]`,
	"\ufeff# c\r\nport 1\r\n":                  `f:2 port["1"]`,
	"# c\rport 1\r":                            `f:2 port["1"]`,
	"\xff\xfea\x00 \x001\x00\r\x00\n\x00":      `f:1 a["1"]`,
	"requirepass \"a #\\x41\xe9\"":             `f:1 requirepass["a #A\xe9"]`,
	"port 1\ndir \"open":                       "f:2: unbalanced quotes",
	"a\x00 \x001\x00":                          "f:1: the line holds a NUL byte; save the file as UTF-8 text",
}

func TestParse(t *testing.T) {
	for text, want := range files {
		if got := describe(Parse("f", []byte(text))); got != want {
			t.Errorf("%q:\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestParseArgs(t *testing.T) {
	for args, want := range map[string]string{
		"--Bind|a|-b|--port|1":    `bind["a" "-b"]; port["1"]`,
		"--save||--dir|a b":       `save[""]; dir["a b"]`,
		"--requirepass|--x|--a|1": `requirepass["--x"]; a["1"]`,
		"--port 1|--dir='a b'=c":  `port["1"]; dir["'a b'=c"]`,
		"--save":                  `save[]`,
		"-p|1":                    `command line: unexpected "-p": settings take the form --name value, after the file if there is one`,
	} {
		if got := strings.ReplaceAll(describe(ParseArgs(strings.Split(args, "|"))), "command line ", ""); got != want {
			t.Errorf("%s:\n got %s\nwant %s", args, got, want)
		}
	}
}

func TestLoad(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{
		"main.conf": "a 1\ninclude part*.conf\nb 2", "part1.conf": "c 3", "loop.conf": "include loop.conf", "lost.conf": "\ninclude none.conf",
	} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for file, want := range map[string]string{
		"main.conf": `main.conf:1 a["1"]; part1.conf:1 c["3"]; main.conf:3 b["2"]; command line a["4"]`,
		"loop.conf": `loop.conf:1: "include": nested more than 16 deep; does a file include itself?`,
		"lost.conf": `lost.conf:2: "include": open none.conf: no such file or directory`,
		"none.conf": "open none.conf: no such file or directory",
	} {
		directives, _, err := Load([]string{file, "--a", "4"}, nil)
		if got := describe(directives, err); got != want {
			t.Errorf("%s:\n got %s\nwant %s", file, got, want)
		}
	}
}

func TestParseBytes(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "7b": 7, "5k": 5000, "5KB": 5120, "2m": 2e6, "64Mb": 64 << 20, "1g": 1e9, "3gb": 3 << 30,
		"": -1, "mb": -1, "-1": -1, "1.5gb": -1, "1 gb": -1, "1tb": -1, "9999999999999gb": -1,
	} {
		if got, ok := ParseBytes(text); ok != (want >= 0) || ok && got != want {
			t.Errorf("ParseBytes(%q) = %d, %v", text, got, ok)
		}
	}
}

// FuzzParse checks that whatever is reported says where it comes from.
func FuzzParse(f *testing.F) {
	for text := range files {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got := describe(Parse("f", []byte(text))); got != "" && !strings.HasPrefix(got, "f:") {
			t.Errorf("file: %s", got)
		}
		if got := describe(ParseArgs(strings.Split(text, "\n"))); !strings.HasPrefix(got, "command line") {
			t.Errorf("arguments: %s", got)
		}
		if n, _ := ParseBytes(text); n < 0 {
			t.Errorf("%q is %d bytes", text, n)
		}
	})
}
