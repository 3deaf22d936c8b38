package server

import (
	"bytes"
	"io"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cairndb/cairn/compat/resptest"
)

func (s testServer) expectReply(client *resptest.Client, want string) {
	s.Helper()
	reply, err := resptest.Read(client.Reader)
	if s.check(err); reply.Text != want {
		s.Fatalf("got %d bytes, %.40q; want %d, %.40q", len(reply.Text), reply.Text, len(want), want)
	}
}

// numbered returns about so many bytes, in which no part can stand for another.
func numbered(size int) string {
	var text []byte
	for i := 0; len(text) < size; i++ {
		text = strconv.AppendInt(append(text, ' '), int64(i), 10)
	}
	return string(text)
}

func TestNormalOutputLimits(t *testing.T) {
	onEachTransport(t, "", func(s testServer) {
		admin, big := s.connect(), numbered(1<<20)
		s.do(admin, "SET", "big", big)
		ask := func(limit string, count int) *resptest.Client {
			s.do(admin, "CONFIG", "SET", "client-output-buffer-limit", "normal "+limit)
			client := s.connect()
			s.send(client, append(bytes.Repeat([]byte("GET big\r\n"), count), "INCR done\r\nQUIT\r\n"...))
			return client
		}
		// Below the limit the replies are all made, and all arrive.
		client := ask("64mb 0 0", 12)
		s.await(admin, "1", "GET", "done")
		for range 12 {
			s.expectReply(client, big)
		}
		for i, limit := range []string{"1mb 0 0", "0 1mb 0"} {
			ask(limit, 100)
			s.await(admin, "client_output_buffer_limit_disconnections:"+strconv.Itoa(i+1), "INFO", "stats")
		}
		s.play(admin, "GET done", "1")
	})
}

func TestTimeouts(t *testing.T) {
	t.Parallel()
	s := serve(t, "--client-stall-timeout", "1")
	admin, idle, subscriber, blocked := s.connect(), s.connect(), s.connect(), s.connect()
	s.do(subscriber, "SUBSCRIBE", "news")
	s.post(blocked, "BLMOVE list other LEFT LEFT 0")
	s.stall()
	s.await(admin, "connected_clients:4\r", "INFO", "clients")

	s.await(admin, "blocked_clients:1\r", "INFO", "clients")
	s.do(admin, "CONFIG", "SET", "timeout", "1")
	s.untilClosed(idle)
	admin = s.connect()
	s.play(admin, "PUBLISH news x", "1")
	s.do(admin, "RPUSH", "list", "y")
	s.expectReply(blocked, "y")
}

func TestSlowReadersHoldLittleAndLoseNothing(t *testing.T) {
	onEachTransport(t, "", func(s testServer) {
		const count = 12
		admin, big := s.connect(), numbered(6<<20)
		s.do(admin, "SET", "big", big)
		before, readers := liveHeapBytes(), make([]*resptest.Client, count)
		for i := range readers {
			readers[i] = s.connect()
			s.post(readers[i], "GET big")
		}
		for strings.Count(s.do(admin, "CLIENT", "LIST"), " omem=0 ") > 1 {
			time.Sleep(time.Millisecond)
		}
		if each := (liveHeapBytes() - before) / count; each > 1<<20 {
			s.Errorf("a slow reader holds %d bytes", each)
		}
		for _, reader := range readers[:2] {
			s.expectReply(reader, big)
		}
	})
}

func TestSlowSendersHoldLittleAndHoldUpNothing(t *testing.T) {
	onEachTransport(t, "--maxmemory-clients 4mb", func(s testServer) {
		const count = 16
		admin, big := s.connect(), numbered(1<<20)
		request := append(resptest.AppendCommand(nil, "MSET", "a", big[:50_000], "b", big), "ECHO next\r\n"...)
		before, senders := liveHeapBytes(), make([]*resptest.Client, count)
		for i := range senders {
			senders[i] = s.connect()
			s.send(senders[i], request[:len(request)-100])
		}
		if got := s.do(admin, "ECHO", big); got != big {
			s.Errorf("a prompt client got %.40q", got)
		}
		if grown := liveHeapBytes() - before; grown > 8<<20 {
			s.Errorf("the heap grew by %d bytes", grown)
		}
		for _, sender := range senders {
			s.send(sender, request[len(request)-100:])
			s.expectReply(sender, "OK")
			s.expectReply(sender, "next")
			if s.do(admin, "GETDEL", "a") != big[:50_000] || s.do(admin, "GETDEL", "b") != big {
				s.Fatal("a value came back changed")
			}
		}
	})
}

func TestClientEviction(t *testing.T) {
	s := serve(t, "--maxmemory-clients", "2mb")
	admin, spared, hoarder, subscriber, piece := s.connect(), s.connect(), s.connect(), s.connect(), strings.Repeat("x", 100_000)
	s.play(spared, "CLIENT NO-EVICT ON", "OK")
	for _, client := range []*resptest.Client{spared, hoarder} {
		s.do(client, "MULTI")
		for range 12 {
			_, _ = client.Do("SET", "k", piece) // The hoarder may be closed by now.
		}
	}
	s.untilClosed(hoarder)
	s.play(spared, "DISCARD", "OK")

	s.do(subscriber, "SUBSCRIBE", "news")
	s.do(admin, "CONFIG", "SET", "client-output-buffer-limit", "pubsub 0 0 0")
	for sent := 0; sent < 200 && s.do(admin, "PUBLISH", "news", piece) == "1"; {
		sent++
	}
	s.await(admin, "evicted_clients:2\r", "INFO", "stats")

	if _, err := s.connect().Do("SET", "k", strings.Repeat(piece, 30)); err == nil {
		t.Error("one command may be past the limit")
	}
}

func TestManyLongRepliesTakeTurns(t *testing.T) {
	s := serve(t)
	big, readers := numbered(700<<10), make([]*resptest.Client, 40)
	s.do(s.connect(), "SET", "big", big)
	for i := range readers {
		readers[i] = s.connect()
	}
	for _, reader := range readers {
		s.post(reader, "GET big; PING")
	}
	for _, reader := range readers {
		s.expectReply(reader, big)
		s.expectReply(reader, "PONG")
	}
}

func TestPlainRoundTripAllocatesNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("the race detector empties pools")
	}
	s := serve(t)
	client, request, reply := s.connect(), resptest.AppendCommand(nil, "GET", "k"), make([]byte, len("$1\r\nv\r\n"))
	s.do(client, "SET", "k", "v")
	var err error
	allocs := testing.AllocsPerRun(2000, func() {
		if _, err = client.Conn.Write(request); err == nil {
			_, err = io.ReadFull(client.Conn, reply)
		}
	})
	if s.check(err); allocs > 0 {
		t.Errorf("%v allocations", allocs)
	}
}
