package commands_test

import (
	"bufio"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cairndb/cairn/commands/cairntest"
	"github.com/cairndb/cairn/compat/rdb"
	"github.com/cairndb/cairn/compat/resptest"
)

// fakeTarget is a server for MIGRATE. It hangs up where answer gives nothing.
type fakeTarget struct {
	port        string
	connections atomic.Int64
}

func newFakeTarget(t *testing.T, answer func(args []string) string) *fakeTarget {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	target := &fakeTarget{}
	_, target.port, _ = net.SplitHostPort(listener.Addr().String())
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			target.connections.Add(1)
			go serveFake(conn, answer)
		}
	}()
	return target
}

func serveFake(conn net.Conn, answer func(args []string) string) {
	defer func() { _ = conn.Close() }()
	in := bufio.NewReader(conn)
	for command, err := resptest.Read(in); err == nil; command, err = resptest.Read(in) {
		reply := answer(command.Leaves())
		if reply == "" {
			return
		}
		_, _ = conn.Write([]byte(reply)) // The next read fails too.
	}
}

func migrateTo(port string, rest ...string) []string {
	return append([]string{"MIGRATE", "127.0.0.1", port, "", "0", "60000"}, rest...)
}

func TestMigrateMovesEveryValue(t *testing.T) {
	from, to := cairntest.New(t, cairntest.Options{TinyLayout: !testing.Short()}), cairntest.New(t, cairntest.Options{})
	var mu sync.Mutex
	session := to.NewSession()
	target := newFakeTarget(t, func(args []string) string {
		mu.Lock()
		defer mu.Unlock()
		session.Do(toArgs(args))
		return string(session.Take())
	})
	keys := append([]string{"KEYS", "missing"}, populate(t, from, rdb.Redis88)...)
	want := resptest.MustReadContents(t, from)

	succeed(t, from, migrateTo(target.port, append([]string{"COPY"}, keys...)...)...)
	if reply, _ := from.Do(migrateTo(target.port, keys...)...); reply.Text != "ERR Target instance replied with error: BUSYKEY Target key name already exists." {
		t.Errorf("without REPLACE: %s", reply)
	}
	resptest.SameContents(t, from, to)
	succeed(t, from, migrateTo(target.port, append([]string{"REPLACE"}, keys...)...)...)
	if n := target.connections.Load(); n != 1 || !strings.Contains(succeed(t, from, "INFO", "stats").Text, "migrate_cached_sockets:1") {
		t.Errorf("it made %d connections, or kept none", n)
	}
	if err := from.Crash(); err != nil {
		t.Fatal(err)
	}
	if left := succeed(t, from, "DBSIZE").Int(); left != 0 {
		t.Errorf("%d keys are left", left)
	}
	if err := resptest.MustReadContents(t, to).Diff(want); err != nil {
		t.Error(err)
	}
}

func TestMigrateDeletesOnlyWhatTheTargetHasStored(t *testing.T) {
	const refused, cut = "ERR Target instance replied with error: ERR no", "IOERR error or timeout reading to target instance"
	for _, c := range []struct{ at, answer, reply, left string }{
		{"AUTH secret", "-ERR no\r\n", refused, "a b c"},
		{"SELECT 0", "-ERR no\r\n", refused, "a b c"},
		{"SELECT 0", "", cut, "a b c"},
		{"RESTORE b", "-ERR no\r\n", refused, "b"},
		{"RESTORE c", "", cut, "c"},
		{"RESTORE b", "+QUEUED\r\n", cut, "b c"},
	} {
		server := cairntest.New(t, cairntest.Options{})
		succeed(t, server, "MSET", "a", "1", "b", "2", "c", "3")
		target := newFakeTarget(t, func(args []string) string {
			if strings.Join(args[:2], " ") == c.at {
				return c.answer
			}
			return "+OK\r\n"
		})
		reply, _ := server.Do(migrateTo(target.port, "AUTH", "secret", "KEYS", "a", "b", "c")...)
		if err := server.Crash(); err != nil {
			t.Fatal(err)
		}
		if left := succeed(t, server, "KEYS", "*").Sorted(1).Leaves(); reply.Text != c.reply || !slices.Equal(left, strings.Fields(c.left)) {
			t.Errorf("%q at %s: got %s, and %s are left", c.answer, c.at, reply, left)
		}
	}
}

func TestMigrateHoldsUpOnlyItsOwnKeys(t *testing.T) {
	server := cairntest.New(t, cairntest.Options{})
	succeed(t, server, "RPUSH", "k", "old")
	arrived, release := make(chan struct{}), make(chan struct{})
	target := newFakeTarget(t, func(args []string) string {
		if args[0] == "RESTORE" {
			close(arrived)
			<-release
		}
		return "+OK\r\n"
	})
	var clients sync.WaitGroup
	start := func(args ...string) {
		session := server.NewSession()
		clients.Go(func() { session.Do(toArgs(args)) })
	}
	start(migrateTo(target.port, "KEYS", "k")...)
	<-arrived
	start("RPUSH", "k", "new")
	for _, name := range strings.Split("abcdefghijlmnopqrstuvwxyz", "") {
		succeed(t, server, "SET", name, "v")
	}
	if err := server.Store().Checkpoint(); err != nil {
		t.Error(err)
	}
	close(release)
	clients.Wait()
	if got := succeed(t, server, "LRANGE", "k", "0", "-1").Leaves(); !slices.Equal(got, []string{"new"}) {
		t.Errorf("the key has %q", got)
	}
}

func TestMigrateReplacesAKeptConnectionThatHasEnded(t *testing.T) {
	server := cairntest.New(t, cairntest.Options{})
	succeed(t, server, "SET", "k", "v")
	var requests atomic.Int64
	target := newFakeTarget(t, func([]string) string {
		if requests.Add(1) == 3 {
			return ""
		}
		return "+OK\r\n"
	})
	succeed(t, server, migrateTo(target.port, "COPY", "KEYS", "k")...)
	succeed(t, server, migrateTo(target.port, "KEYS", "k")...)
	if n := target.connections.Load(); n != 2 {
		t.Errorf("it made %d connections", n)
	}
}
