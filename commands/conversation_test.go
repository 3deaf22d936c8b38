package commands

import (
	"bufio"
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

// playConversations plays the files of testdata/conversations, which README.md there describes.
func playConversations(t *testing.T, start func(t *testing.T) (connect func(byte) resptest.Party)) {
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
			resptest.Converse(t, string(text), start(t))
		})
	}
}

type sessionParty struct {
	*Session
	wire   *bytes.Buffer
	reader *bufio.Reader
}

func (p sessionParty) send(words []string) { p.Do(toArgs(words...)) }

func (p sessionParty) Send(words []string) error {
	p.send(words)
	return nil
}

func (p sessionParty) Receive() (resptest.Value, error) {
	p.wire.Write(p.Take())
	return resptest.Read(p.reader)
}

func newSessionParty(srv *Server) sessionParty {
	wire := new(bytes.Buffer)
	return sessionParty{srv.NewSession(nil), wire, bufio.NewReader(wire)}
}

func TestConversations(t *testing.T) {
	playConversations(t, func(t *testing.T) func(byte) resptest.Party {
		srv := newCoreServer(t, "--enable-debug-command", "yes")
		return func(byte) resptest.Party { return newSessionParty(srv) }
	})
}
