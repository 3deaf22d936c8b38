package server

import (
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

// lodged returns a client that has made enough light round trips to be with an event loop.
func (s testServer) lodged() *resptest.Client {
	s.Helper()
	c := s.connect()
	for range 2 * minLightTurns {
		s.do(c, "PING")
	}
	return c
}

func TestALodgedClientCanDoAllThatAnotherCan(t *testing.T) {
	s := serve(t, "--enable-debug-command", "yes")
	other := s.lodged()

	c := s.lodged()
	s.send(c, resptest.AppendCommand(nil, "BLPOP", "queue", "0"))
	s.await(other, "blocked_clients:1", "INFO", "clients")
	s.do(other, "RPUSH", "queue", "job")
	if reply, err := resptest.Read(c.Reader); err != nil || strings.Join(reply.Leaves(), " ") != "queue job" {
		t.Errorf("BLPOP got %v, %v", reply, err)
	}

	c, long := s.lodged(), strings.Repeat("x", 8<<20)
	s.do(c, "SET", "long", long)
	if s.do(s.lodged(), "GET", "long") != long {
		t.Error("a long value came back changed")
	}

	c = s.lodged()
	s.do(c, "SUBSCRIBE", "news")
	s.do(other, "PUBLISH", "news", "hello")
	if reply, err := resptest.Read(c.Reader); err != nil || strings.Join(reply.Leaves(), " ") != "message news hello" {
		t.Errorf("the subscriber got %v, %v", reply, err)
	}

	c = s.lodged()
	s.do(other, "CLIENT", "KILL", "ID", s.do(c, "CLIENT", "ID"))
	if rest := s.untilClosed(c); rest != "" {
		t.Errorf("a killed client got %q", rest)
	}

	c = s.lodged()
	s.stop()
	if rest := s.untilClosed(c); rest != "" {
		t.Errorf("a client of a stopped server got %q", rest)
	}
}

func TestAPausedClientHoldsUpNoOtherInItsLoop(t *testing.T) {
	s := serve(t)
	writer, reader := s.lodged(), s.lodged()
	s.do(reader, "CLIENT", "PAUSE", "600000", "WRITE")
	s.send(writer, resptest.AppendCommand(nil, "SET", "k", "v"))
	s.await(reader, "flags=b", "CLIENT", "LIST")
	s.do(reader, "CLIENT", "UNPAUSE")
	if reply, err := resptest.Read(writer.Reader); err != nil || reply.Text != "OK" {
		t.Errorf("the write got %v, %v", reply, err)
	}
}

func TestClientsThatComeAndGoFromALoopKeepTheirOrder(t *testing.T) {
	s := serve(t, "--enable-debug-command", "yes")
	var clients sync.WaitGroup
	for id := range 8 {
		c, key := s.connect(), strconv.Itoa(id)
		clients.Go(func() {
			for n := 1; n <= 400; n++ {
				commands := [][]string{{"INCR", key}}
				if n%(50+id) == 0 {
					commands = append(commands, []string{"DEBUG", "SLEEP", "0.003"})
				}
				if replies, err := c.Pipeline(commands); err != nil || replies[0].Text != strconv.Itoa(n) {
					t.Errorf("INCR %d got %v, %v", n, replies, err)
					return
				}
			}
		})
	}
	clients.Wait()
}
