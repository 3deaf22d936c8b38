package server

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/compat/resptest"
)

// hangTimeout turns a deadlock into a failure.
const hangTimeout = 2 * time.Minute

type testServer struct {
	*testing.T
	addr string
	stop func()
	tls  *tls.Config // for its clients, if it is not nil
}

func listenLocally(t *testing.T) net.Listener {
	t.Helper()
	listeners, err := Listen([]string{"127.0.0.1"}, 0)
	if err != nil {
		t.Fatal(err)
	}
	return listeners[0]
}

func serve(t *testing.T, args ...string) testServer { return serveOn(t, listenLocally(t), args...) }

func serveOn(t *testing.T, listener net.Listener, args ...string) testServer {
	t.Helper()
	registry, err := settings.Load(append([]string{"--dir", t.TempDir(), "--maxmemory", "64mb"}, args...)...)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() {
		result <- Run(ctx, Config{Settings: registry, Listeners: []net.Listener{listener}, Log: slog.New(slog.DiscardHandler)})
	}()
	stop := sync.OnceFunc(func() {
		cancel()
		select {
		case err := <-result:
			if err != nil {
				t.Error(err)
			}
		case <-time.After(hangTimeout):
			t.Error("the server does not stop")
		}
	})
	t.Cleanup(stop)
	return testServer{t, listener.Addr().String(), stop, nil}
}

func (s testServer) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s testServer) connect() *resptest.Client {
	s.Helper()
	client, err := resptest.Dial(s.addr)
	s.check(err)
	s.Cleanup(func() { _ = client.Close() })
	s.check(client.Conn.SetDeadline(time.Now().Add(hangTimeout)))
	s.secure(client)
	return client
}

func (s testServer) send(client *resptest.Client, data []byte) {
	s.Helper()
	_, err := client.Conn.Write(data)
	s.check(err)
}

func (s testServer) do(client *resptest.Client, args ...string) string {
	s.Helper()
	reply, err := client.Do(args...)
	s.check(err)
	return reply.Text
}

// await repeats a command until its reply contains want.
func (s testServer) await(client *resptest.Client, want string, args ...string) {
	s.Helper()
	for !strings.Contains(s.do(client, args...), want) {
		time.Sleep(time.Millisecond)
	}
}

// untilClosed returns all that the server sends before it closes the connection.
func (s testServer) untilClosed(client *resptest.Client) string {
	s.Helper()
	data, err := io.ReadAll(client.Reader)
	if !errors.Is(err, syscall.ECONNRESET) {
		s.check(err)
	}
	return string(data)
}

func liveHeapBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // The second one empties the pools.
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestBadInputClosesOnlyItsConnection(t *testing.T) {
	s := serve(t, "--proto-max-bulk-len", "2mb", "--client-query-buffer-limit", "1mb")
	bystander := s.connect()
	for _, c := range [][2]string{
		{"PING\r\n*1\r\n$x\r\nPING\r\n", "+PONG\r\n-ERR Protocol error: invalid bulk length\r\n"},
		{"*1\r\n$2097153\r\n", "-ERR Protocol error: invalid bulk length\r\n"},
		{"*1\r\n\r\n", "-ERR Protocol error: expected '$', got ' '\r\n"},
		{"*1\r\n$2000000\r\n" + strings.Repeat("x", 1<<20+1), ""},
		{"ECHO \"a\\x00\"\nQUIT\nSET k v\n", "$2\r\na\x00\r\n+OK\r\n"},
		{"POST / HTTP/1.1\r\n\r\nSET k v\r\n", ""},
	} {
		client := s.connect()
		s.send(client, []byte(c[0]))
		if got := s.untilClosed(client); got != c[1] {
			t.Errorf("%.40q: got %q, want %q", c[0], got, c[1])
		}
		if got := s.do(bystander, "DBSIZE"); got != "0" {
			t.Errorf("%.40q: DBSIZE is %s", c[0], got)
		}
	}
}

func TestLimitsLiftWithAuth(t *testing.T) {
	s := serve(t, "--requirepass", "secret")
	long := strings.Repeat("x", 20_000)
	if got := s.do(s.connect(), "ECHO", long); got != "ERR Protocol error: unauthenticated bulk length" {
		t.Errorf("before AUTH: %.60s", got)
	}
	replies, err := s.connect().Pipeline([][]string{{"AUTH", "secret"}, {"ECHO", long}})
	if s.check(err); replies[1].Text != long {
		t.Errorf("after AUTH: %.60s", replies[1].Text)
	}

	// Nor can a stranger fill the disk with commands whose replies it never reads.
	stranger, pings := s.connect(), bytes.Repeat([]byte("PING\r\n"), 1<<17)
	for range 200 {
		if _, err = stranger.Conn.Write(pings); err != nil {
			return
		}
	}
	t.Error("the server kept taking a stranger's pipeline")
}

func TestPipelineWrittenBeforeAnyRead(t *testing.T) { onEachTransport(t, "", writeAllThenRead) }

func writeAllThenRead(s testServer) {
	const count = 100_000
	t := s.T
	client, padding := s.connect(), strings.Repeat("x", 600)
	long := strings.Repeat("0123456789", 1<<20)
	s.do(client, "SET", "long", long)

	// The server stalls once inside a streamed reply, and then between small ones.
	before := liveHeapBytes()
	request := resptest.AppendCommand(nil, "GET", "long")
	for i := range count {
		if request = resptest.AppendCommand(request, "ECHO", strconv.Itoa(i)+padding); i%100 == 99 {
			s.send(client, request)
			request = request[:0]
		}
	}
	s.check(client.Conn.(interface{ CloseWrite() error }).CloseWrite())
	if grown := liveHeapBytes() - before; grown > 24<<20 {
		t.Errorf("the heap grew by %d bytes", grown)
	}

	reply, err := resptest.Read(client.Reader)
	if s.check(err); reply.Text != long {
		t.Fatal("the long value came back changed")
	}
	for i := range count {
		reply, err := resptest.Read(client.Reader)
		if s.check(err); reply.Text != strconv.Itoa(i)+padding {
			t.Fatalf("reply %d is %.20q", i, reply.Text)
		}
	}
	if rest := s.untilClosed(client); rest != "" {
		t.Errorf("then came %.40q", rest)
	}
}

// stall connects a client that asks for far more than its socket holds, and reads none of it.
func (s testServer) stall() *resptest.Client {
	client := s.connect()
	s.do(client, "SET", "big", strings.Repeat("x", 4<<20))
	s.send(client, bytes.Repeat([]byte("GET big\r\n"), 100))
	_, err := client.Reader.Peek(1)
	s.check(err)
	return client
}

func TestStalledClientHoldsUpNothing(t *testing.T) {
	s := serve(t, "--enable-debug-command", "yes")
	stalled, other := s.stall(), s.connect()
	for _, line := range []string{"SET big small", "DEBUG CHECKPOINT", "FLUSHALL"} {
		if got := s.do(other, strings.Fields(line)...); got != "OK" {
			t.Errorf("%s: %s", line, got)
		}
	}
	if got := s.do(other, "CLIENT", "KILL", stalled.Conn.LocalAddr().String()); got != "OK" {
		t.Errorf("CLIENT KILL: %s", got)
	}
	s.untilClosed(stalled)

	// Nor does a stalled, half-sent or sleeping one hold up a stop.
	s.stall()
	s.send(s.connect(), []byte("*2\r\n$3\r\nGET\r\n"))
	s.send(s.connect(), []byte("DEBUG SLEEP 9999\r\n"))
	s.do(other, "PING")
	s.stop()
	s.untilClosed(other)
}

func TestCommandsRunAfterTheirClientLeft(t *testing.T) {
	s := serve(t)
	client := s.connect()
	s.send(client, bytes.Repeat([]byte("INCR n\r\n"), 1000))
	s.check(client.Close())
	s.await(s.connect(), "1000", "GET", "n")
}

func TestMaxClients(t *testing.T) {
	s := serve(t, "--maxclients", "2")
	first, second := s.connect(), s.connect()
	s.do(second, "PING")
	if got := s.untilClosed(s.connect()); got != "-ERR max number of clients reached\r\n" {
		t.Errorf("the third client got %q", got)
	}
	s.check(second.Close())
	s.await(first, "connected_clients:1\r", "INFO")
	if got := s.do(s.connect(), "INFO", "stats"); !strings.Contains(got, "rejected_connections:1\r") {
		t.Errorf("the next client got %q", got)
	}
}

func TestIdleConnectionsHoldLittle(t *testing.T) {
	const count = 100
	s := serve(t)
	s.do(s.connect(), "PING")
	before := liveHeapBytes()
	for range count {
		client := s.connect()
		s.do(client, "ECHO", strings.Repeat("x", 200<<10))
		client.Reader = nil
	}
	if each := (liveHeapBytes() - before) / count; each > 16<<10 {
		t.Errorf("an idle connection holds %d bytes", each)
	}
}

// flakyListener fails as it would in a process that is out of files.
type flakyListener struct {
	net.Listener
	failures int
}

func (l *flakyListener) Accept() (net.Conn, error) {
	if l.failures--; l.failures >= 0 {
		return nil, syscall.EMFILE
	}
	return l.Listener.Accept()
}

func TestAcceptOutlivesErrors(t *testing.T) {
	s := serveOn(t, &flakyListener{listenLocally(t), 3})
	if got := s.do(s.connect(), "PING"); got != "PONG" {
		t.Errorf("got %s", got)
	}
}

func TestADroppedReplyEndsWithItsClient(t *testing.T) {
	s := serve(t)
	admin, client := s.connect(), s.connect()
	s.play(client, "SADD k m", "1")
	s.post(client, "CLIENT REPLY OFF; SRANDMEMBER k -9223372036854775807; SET after 1")
	s.check(client.Close())
	s.await(admin, "connected_clients:1\r", "INFO", "clients")
	s.play(admin, "GET after", "1")
}

func TestCommandsRunAfterTheirClientLeftAUnixSocket(t *testing.T) {
	listener, err := net.Listen("unix", filepath.Join(t.TempDir(), "s"))
	if err != nil {
		t.Fatal(err)
	}
	s := serveOn(t, listener)
	dial := func() *resptest.Client {
		socket, err := net.Dial("unix", s.addr)
		s.check(err)
		return &resptest.Client{Conn: socket, Reader: bufio.NewReader(socket)}
	}
	client, admin := dial(), dial()
	s.send(client, []byte("SADD k m\r\nCLIENT REPLY OFF\r\nSRANDMEMBER k -1000000\r\n"+strings.Repeat("INCR n\r\n", 12000)))
	s.check(client.Close())
	s.await(admin, "12000", "GET", "n")
	s.check(admin.Close())
}
