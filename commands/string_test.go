package commands_test

import (
	"strings"
	"testing"

	"github.com/cairndb/cairn/commands/cairntest"
)

// A long value is read after the command has changed its key, and must still be
// the old one. Such replies are too long for a test file.
func TestLongStringReplies(t *testing.T) {
	long := strings.Repeat("0123456", 50_000)
	server := cairntest.New(t, cairntest.Options{})
	do := func(args ...string) string {
		t.Helper()
		reply, err := server.Do(args...)
		if err != nil {
			t.Fatal(err)
		}
		return reply.Text
	}
	for _, c := range []struct{ command, length, ttl string }{
		{"GET k", "350000", "-1"},
		{"GETRANGE k 0 -1", "350000", "-1"},
		{"GETDEL k", "0", "-2"},
		{"GETEX k EX 100", "350000", "100"},
		{"GETEX k PXAT 1", "0", "-2"},
		{"GETSET k new", "3", "-1"},
		{"SET k new GET EX 100", "3", "100"},
		{"SET k new GET IFEQ short", "350000", "-1"},
	} {
		do("SET", "k", long)
		if err := server.Evict(); err != nil {
			t.Fatal(err)
		}
		if got := do(strings.Fields(c.command)...); got != long {
			t.Errorf("%s answered %.20q, of %d bytes", c.command, got, len(got))
		}
		if err := server.Crash(); err != nil {
			t.Fatal(err)
		}
		if length, ttl := do("STRLEN", "k"), do("TTL", "k"); length != c.length || ttl != c.ttl {
			t.Errorf("after %s, STRLEN is %s and TTL %s, want %s and %s", c.command, length, ttl, c.length, c.ttl)
		}
	}
}
