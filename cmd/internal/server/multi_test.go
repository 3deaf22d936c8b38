package server

import (
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

func TestWatchedIncrementsAreNotLost(t *testing.T) {
	const clients, incrementsEach = 4, 100
	s := serve(t)
	var workers sync.WaitGroup
	for range clients {
		client := s.connect()
		workers.Go(func() {
			for done := 0; done < incrementsEach; {
				read, err := client.Pipeline([][]string{{"WATCH", "a"}, {"MGET", "a", "b"}})
				if err != nil || !read[1].Items[0].Equal(read[1].Items[1]) {
					t.Errorf("saw half of a transaction: %v, %v", read, err)
					return
				}
				next := strconv.FormatInt(read[1].Items[0].Int()+1, 10)
				written, err := client.Pipeline([][]string{{"MULTI"}, {"SET", "a", next}, {"INCR", "b"}, {"EXEC"}})
				if err == nil && !written[3].IsNull() {
					done++
				}
			}
		})
	}
	workers.Wait()
	s.play(s.connect(), "MGET a b", "400 400")
}

func TestWatchNoticesExpiryButNotEviction(t *testing.T) {
	s := serve(t, "--enable-debug-command", "yes")
	client := s.connect()
	s.play(client, "SET k v; WATCH k; DEBUG EVICT; MULTI; GET k; EXEC", "v")
	s.play(client, "MULTI; DEBUG EVICT; EXEC", "ERR Command not allowed inside a transaction")
	s.play(client, "DEBUG SET-ACTIVE-EXPIRE 0; PEXPIRE k 300; WATCH k; DEBUG EVICT; DEBUG SLEEP 0.31; SELECT 1; MULTI; PING; EXEC", "null")

	s.play(client, "WATCH a b", "OK")
	admin := s.connect()
	s.await(admin, "watching_clients:1\r", "INFO", "clients")
	s.check(client.Close())
	s.await(admin, "total_watched_keys:0\r", "INFO", "clients")
}

func TestWaitingCommandsCountAgainstTheQueryBufferLimit(t *testing.T) {
	s := serve(t, "--client-query-buffer-limit", "1mb")
	set := resptest.AppendCommand(nil, "SET", "k", strings.Repeat("x", 100<<10))
	for _, first := range []string{"MULTI", "BLPOP none 0"} {
		client := s.connect()
		s.post(client, first)
		for range 11 {
			_, _ = client.Conn.Write(set) // The server may have hung up by now.
		}
		s.untilClosed(client)
	}
	s.play(s.connect(), "EXISTS k", "0")
}

func TestInlineCommandsInMultiCountAgainstTheQueryBufferLimit(t *testing.T) {
	s := serve(t, "--client-query-buffer-limit", "1mb")
	client, set := s.connect(), "SET k "+strings.Repeat("x", 50<<10)+"\r\n"
	_, _ = client.Conn.Write([]byte("MULTI\r\n" + strings.Repeat(set, 22) + "EXEC\r\nQUIT\r\n")) // The server may hang up first.
	s.untilClosed(client)
	s.play(s.connect(), "EXISTS k", "0")
}
