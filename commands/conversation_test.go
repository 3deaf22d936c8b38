package commands

import (
	"bufio"
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

// party is one client of a conversation.
type party interface {
	send(words []string)
	// receive returns the next reply or message.
	receive() (resptest.Value, error)
}

// playConversations plays the files of testdata/conversations, which README.md there describes.
func playConversations(t *testing.T, start func(t *testing.T) (connect func() party)) {
	paths, err := filepath.Glob("testdata/conversations/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no conversations: %v", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			playConversation(t, string(text), start(t))
		})
	}
}

func playConversation(t *testing.T, text string, connect func() party) {
	parties := map[byte]party{}
	var ids []string // pairs of a placeholder and a client's id
	for i, line := range strings.Split(text, "\n") {
		if line == "" || line[0] == '#' {
			continue
		}
		p := parties[line[0]]
		if p == nil {
			p = connect()
			p.send([]string{"CLIENT", "ID"})
			id, err := p.receive()
			if err != nil {
				t.Fatal(err)
			}
			parties[line[0]], ids = p, append(ids, "{"+line[:1]+"}", id.Text)
		}
		command, want, answered := strings.Cut(strings.NewReplacer(ids...).Replace(line[1:]), " < ")
		if command != "" {
			words, err := resptest.Split(command)
			if err != nil {
				t.Fatal(err)
			}
			p.send(words)
		}
		if !answered {
			continue
		}
		got, err := p.receive()
		pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(want), "…", "(?s:.*)") + "$"
		if err != nil || !regexp.MustCompile(pattern).MatchString(oneLine(got)) {
			t.Fatalf("line %d: %s\ngot: %s (%v)", i+1, line, oneLine(got), err)
		}
	}
}

// oneLine shows arrays in brackets, after > if they are pushes.
func oneLine(v resptest.Value) string {
	switch {
	case v.IsNull():
		return "nil"
	case !strings.ContainsRune("*%~>", rune(v.Kind)):
		return v.Text
	}
	var items []string
	for _, item := range v.Items {
		items = append(items, oneLine(item))
	}
	if v.Kind == '>' {
		return ">[" + strings.Join(items, " ") + "]"
	}
	return "[" + strings.Join(items, " ") + "]"
}

type sessionParty struct {
	*Session
	wire   *bytes.Buffer
	reader *bufio.Reader
}

func (p sessionParty) send(words []string) { p.Do(toArgs(words...)) }

func (p sessionParty) receive() (resptest.Value, error) {
	p.wire.Write(p.Take())
	return resptest.Read(p.reader)
}

func newSessionParty(srv *Server) sessionParty {
	wire := new(bytes.Buffer)
	return sessionParty{srv.NewSession(nil), wire, bufio.NewReader(wire)}
}

func TestConversations(t *testing.T) {
	playConversations(t, func(t *testing.T) func() party {
		srv := newCoreServer(t, "--enable-debug-command", "yes")
		return func() party { return newSessionParty(srv) }
	})
}
