package bus

import (
	"bufio"
	"log/slog"
	"net"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cairndb/cairn/compat/remote"
)

const secret = "secret"

func newBus(t *testing.T) *Bus {
	options := func() (Options, error) {
		return Options{Dial: remote.Options{Timeout: time.Minute}, Self: "sender", Secret: secret}, nil
	}
	b := New(options, func() {}, slog.New(slog.DiscardHandler))
	t.Cleanup(b.Close)
	return b
}

// listen serves as a node. It hangs up, in place of answering a batch, if rude says so.
func listen(t *testing.T, id string, rude func() bool) (addr string, texts chan string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	b, texts := newBus(t), make(chan string, 1000)
	serve := func(conn net.Conn) {
		defer func() { _ = conn.Close() }()
		in := bufio.NewReader(conn)
		for command, err := remote.Read(in); err == nil; command, err = remote.Read(in) {
			var args [][]byte
			for _, arg := range command.Leaves() {
				args = append(args, []byte(arg))
			}
			if string(args[1]) == "HELLO" {
				if !Proves(args[3], secret, "sender", id) {
					return
				}
			} else {
				first, _ := strconv.ParseInt(string(args[3]), 10, 64)
				if !b.Receive("sender", string(args[2]), first, args[4:], func(m Message) { texts <- string(m.Text) }) || rude() {
					return
				}
			}
			_, _ = conn.Write([]byte("+OK\r\n")) // The next read fails too.
		}
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go serve(conn)
		}
	}()
	return listener.Addr().String(), texts
}

func TestEachMessageArrivesOnceAndInOrderOverLinksThatBreak(t *testing.T) {
	var batches atomic.Int64
	near, nearTexts := listen(t, "near", func() bool { return batches.Add(1)%2 == 1 })
	far, farTexts := listen(t, "far", func() bool { return false })
	b := newBus(t)
	b.SetPeers([]Peer{{"near", near, true}, {"far", far, false}})
	for i := range 100 {
		text := strconv.Itoa(i)
		if i == 50 {
			text += string(make([]byte, 2*maxBatchBytes))
		}
		b.Publish(Message{Sharded: i%2 == 1, Text: []byte(text)}, 1<<30)
		if got := <-nearTexts; got != text {
			t.Fatalf("message %d came in the shard as %.10q", i, got)
		}
		if i%2 == 0 && <-farTexts != text {
			t.Fatalf("message %d is not the next outside the shard", i)
		}
	}
}

func TestAStuckPeerCostsBoundedMemory(t *testing.T) {
	stuck := make(chan struct{})
	defer close(stuck)
	addr, texts := listen(t, "stuck", func() bool { <-stuck; return true })
	b := newBus(t)
	b.SetPeers([]Peer{{ID: "stuck", Addr: addr}})
	const limit, size = 100_000, 1000
	for range 1000 {
		b.Publish(Message{Text: make([]byte, size)}, limit)
	}
	<-texts
	if links := b.Links(); len(links) != 1 || links[0].QueuedBytes < limit || links[0].QueuedBytes > limit+2*size {
		t.Errorf("the links are %v", links)
	}
}

func TestAProofFitsOnePairOfNodes(t *testing.T) {
	proof := []byte(Proof(secret, "a", "b"))
	if !Proves(proof, secret, "a", "b") || Proves(proof, secret, "a", "c") || Proves(proof, secret, "b", "a") ||
		Proves(proof, "other", "a", "b") || Proves([]byte(Proof("", "a", "b")), "", "a", "b") {
		t.Error("a proof was misjudged")
	}
}
