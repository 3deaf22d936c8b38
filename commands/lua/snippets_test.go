package lua

import (
	_ "embed"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

//go:embed testdata/show.lua
var showScript string

// resultMark starts the line after each snippet in testdata/*.txt. To add a snippet, end it with
// such a line and fill that in from real Redis:
//
//	go test -tags compat ./commands/lua -run TestRedis -rewrite
const resultMark = "--> "

type snippet struct{ source, want string }

// forEachFile runs test on the snippets of each file.
func forEachFile(t *testing.T, test func(t *testing.T, path string, snippets []snippet)) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no snippet files: %v", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			data, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			var snippets []snippet
			for rest := string(data); rest != ""; {
				var s snippet
				s.source, rest, _ = strings.Cut(rest, "\n"+resultMark)
				s.want, rest, _ = strings.Cut(rest, "\n")
				snippets = append(snippets, s)
			}
			test(t, path, snippets)
		})
	}
}

func TestSnippets(t *testing.T) {
	s := New()
	show := compile(t, s, showScript)
	forEachFile(t, func(t *testing.T, _ string, snippets []snippet) {
		for _, snippet := range snippets {
			s.SetGlobal("ARGV", Strings([][]byte{[]byte(snippet.source)}))
			if got, err := s.Call(show); err != nil || got != String(snippet.want) {
				t.Errorf("%s\n got %v (%v)\nwant %s", snippet.source, got, err, snippet.want)
			}
		}
	})
}
