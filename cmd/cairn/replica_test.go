package main

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/cairndb/cairn/compat/openssl/certtest"
	"github.com/cairndb/cairn/compat/resptest"
)

// infoText returns a field of INFO, or "" if there is none.
func infoText(t *testing.T, client *resptest.Client, name string) string {
	t.Helper()
	_, rest, _ := strings.Cut(do(t, client, "INFO").Text, "\n"+name+":")
	text, _, _ := strings.Cut(rest, "\r")
	return text
}

// says fails the test unless the reply to a command, whose words are split at spaces, holds want.
func says(t *testing.T, client *resptest.Client, command, want string) {
	t.Helper()
	reply, err := client.Do(strings.Split(command, " ")...)
	if got := strings.Join(reply.Leaves(), " "); err != nil || !strings.Contains(got, want) || want == "" && got != "" {
		t.Errorf("%q: got %q, want %q; error %v", command, got, want, err)
	}
}

func caughtUp(t *testing.T, replica, primary *resptest.Client) {
	t.Helper()
	eventually(t, "the replica to catch up", func() bool {
		return infoText(t, replica, "master_link_status") == "up" && infoText(t, replica, "master_replid") == infoText(t, primary, "master_replid") &&
			infoField(t, replica, "slave_repl_offset") == infoField(t, primary, "master_repl_offset")
	})
}

func portOf(p *resptest.Process) string { return strconv.Itoa(p.Port) }

func TestReplicaServesClients(t *testing.T) {
	onEachSubject(t, func(t *testing.T, s subject) {
		first, second := s.start(t, t.TempDir(), "--enable-debug-command", "local"), s.start(t, t.TempDir(), "--notify-keyspace-events", "E$")
		primary, replica, other := first.Connect(t), second.Connect(t), second.Connect(t)
		if !s.isCairn() {
			says(t, primary, "CONFIG SET repl-diskless-sync-delay 0", "OK")
		}
		says(t, primary, "CONFIG SET requirepass secret", "OK")
		says(t, primary, "PFADD sketch a b", "1")
		says(t, replica, "SET mine 1", "OK")
		if _, err := other.Conn.Write([]byte("BLPOP list 0\r\n")); err != nil {
			t.Fatal(err)
		}
		eventually(t, "BLPOP to block", func() bool { return infoField(t, replica, "blocked_clients") == 1 })

		says(t, replica, "REPLICAOF 127.0.0.1 "+portOf(first), "OK")
		says(t, replica, "REPLICAOF 127.0.0.1 "+portOf(first), "Already connected")
		if reply, _ := resptest.Read(other.Reader); !strings.HasPrefix(reply.Text, "UNBLOCKED") {
			t.Errorf("BLPOP got %v", reply)
		}
		says(t, replica, "GET mine", "1")
		says(t, replica, "CONFIG SET replica-serve-stale-data no", "OK")
		says(t, replica, "GET mine", "MASTERDOWN")
		says(t, replica, "EVAL return(1) 0", "MASTERDOWN")
		says(t, replica, "EVAL #!lua\tflags=no-writes,allow-stale\nreturn(redis.call('get','k')) 0", "on a stale replica")
		says(t, replica, "CONFIG SET masterauth secret", "OK")
		caughtUp(t, replica, primary)

		says(t, replica, "GET mine", "")
		says(t, replica, "ROLE", "slave 127.0.0.1 "+portOf(first)+" connected")
		says(t, replica, "HELLO", "role replica")
		says(t, replica, "CLIENT LIST TYPE master", "flags=M")
		says(t, replica, "PFCOUNT sketch", "2")
		says(t, replica, "PUBLISH news local", "0")
		says(t, replica, "SORT list", "READONLY")
		says(t, replica, "FUNCTION FLUSH", "READONLY")
		says(t, replica, "EVAL return(redis.call('set','k',1)) 0", "READONLY You can't write")
		says(t, replica, "EVAL #!lua\nreturn(1) 0", "READONLY You can't write")
		says(t, replica, "EVAL return(redis.call('exists','sketch')) 0", "1")
		says(t, replica, "MULTI", "OK")
		says(t, replica, "DEL sketch", "READONLY")
		says(t, replica, "EXEC", "EXECABORT")

		listener, reader := second.Connect(t), second.Connect(t)
		says(t, listener, "PSUBSCRIBE *", "psubscribe")
		says(t, replica, "WATCH k", "OK")
		if _, err := reader.Conn.Write([]byte("XREAD BLOCK 0 STREAMS log 0\r\n")); err != nil {
			t.Fatal(err)
		}
		for _, command := range []string{"SET k v", "PUBLISH news passed-on", "XADD log 1-1 f v"} {
			do(t, primary, strings.Fields(command)...)
		}
		for _, c := range []struct {
			client *resptest.Client
			want   string
		}{{listener, "__keyevent@0__:set k"}, {listener, "news passed-on"}, {reader, "log 1-1 f v"}} {
			if reply, err := resptest.Read(c.client.Reader); !strings.HasSuffix(strings.Join(reply.Leaves(), " "), c.want) {
				t.Errorf("got %v, want %s; error %v", reply, c.want, err)
			}
		}
		says(t, replica, "MULTI", "OK")
		says(t, replica, "PING", "QUEUED")
		says(t, replica, "EXEC", "")

		says(t, primary, "DEBUG SET-ACTIVE-EXPIRE 0", "OK")
		says(t, primary, "PEXPIRE k 100", "1")
		says(t, primary, "HSET h stays 1 goes 2", "2")
		says(t, primary, "HPEXPIRE h 100 FIELDS 1 goes", "1")
		caughtUp(t, replica, primary)
		eventually(t, "the field to lapse", func() bool { return do(t, replica, "HGET", "h", "goes").IsNull() })
		says(t, replica, "GET k", "")
		says(t, replica, "DBSIZE", "4")
		says(t, primary, "GET k", "")

		says(t, replica, "CLIENT KILL TYPE master", "1")
		eventually(t, "a partial resync", func() bool { return infoField(t, primary, "sync_partial_ok") == 1 })
		caughtUp(t, replica, primary)
		says(t, replica, "DBSIZE", "3")
		says(t, primary, "ROLE", "127.0.0.1 "+portOf(second))
	})
}

func TestRolesChangeWithoutFullSyncs(t *testing.T) {
	conf, dir := filepath.Join(t.TempDir(), "redis.conf"), t.TempDir()
	a := startCairn(t, t.TempDir())
	if err := os.WriteFile(conf, fmt.Appendf(nil, "dir %q\nmaxmemory 64mb\nslaveof 127.0.0.1 %d\n", dir, a.Port), 0o600); err != nil {
		t.Fatal(err)
	}
	b := startFromFile(t, 0, conf)
	c := startCairn(t, t.TempDir(), "--replicaof", "127.0.0.1", portOf(a))
	onA, onB, onC := a.Connect(t), b.Connect(t), c.Connect(t)
	says(t, onA, "SELECT 3", "OK")
	says(t, onA, "INCR n", "1")
	caughtUp(t, onB, onA)
	caughtUp(t, onC, onA)

	says(t, onA, "INCR n", "2")
	says(t, onA, "WAIT 2 0", "2")
	b.Kill()
	says(t, onA, "INCR n", "3")
	b = startFromFile(t, b.Port, conf)
	onB = b.Connect(t)
	caughtUp(t, onB, onA)

	says(t, onA, "FAILOVER TO 127.0.0.1 1", "is not a replica")
	says(t, onA, "FAILOVER TO 127.0.0.1 "+portOf(b), "OK")
	says(t, onA, "INCR n", "READONLY")
	says(t, onB, "SELECT 3", "OK")
	says(t, onB, "INCR n", "4")
	caughtUp(t, onA, onB)
	caughtUp(t, onC, onB)
	says(t, onA, "INFO replication", "master_failover_state:no-failover")

	// These are Sentinel's words.
	for _, step := range []struct {
		client *resptest.Client
		to     string
	}{{onC, "NO ONE"}, {onB, "127.0.0.1 " + portOf(c)}} {
		says(t, step.client, "MULTI", "OK")
		for _, command := range []string{"SLAVEOF " + step.to, "CONFIG REWRITE", "CLIENT KILL TYPE normal", "CLIENT KILL TYPE pubsub"} {
			says(t, step.client, command, "QUEUED")
		}
		says(t, step.client, "EXEC", "OK")
	}
	if text, err := os.ReadFile(conf); strings.Count(string(text), "of 127.0.0.1") != 1 || !strings.Contains(string(text), "of 127.0.0.1 "+portOf(c)) {
		t.Errorf("the file is now:\n%s%v", text, err)
	}
	says(t, onC, "SELECT 3", "OK")
	says(t, onC, "INCR n", "5")
	caughtUp(t, onA, onC)
	says(t, onA, "GET n", "5")
	if full := infoField(t, onA, "sync_full") + infoField(t, onB, "sync_full") + infoField(t, onC, "sync_full"); full != 2 {
		t.Errorf("there were %d full syncs, and only the first two were needed", full)
	}
}

// startFromFile serves on a port, or on a free one for 0.
func startFromFile(t *testing.T, port int, conf string) *resptest.Process {
	t.Helper()
	p, err := resptest.StartOn(port, os.Args[0], "serve", conf)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Kill)
	return p
}

func TestFailoverHoldsWritesUntilItIsGivenUp(t *testing.T) {
	server := startCairn(t, t.TempDir())
	admin, writer, silent := server.Connect(t), server.Connect(t), server.Connect(t)
	says(t, admin, "FAILOVER", "requires connected replicas")
	says(t, silent, "PSYNC ? -1", "FULLRESYNC")
	eventually(t, "the replica to show", func() bool { return infoField(t, admin, "connected_slaves") == 1 })
	says(t, admin, "SET k 1", "OK")
	says(t, admin, "FAILOVER TIMEOUT 20", "OK")
	says(t, writer, "INCR k", "2")
	eventually(t, "the timeout", func() bool { return infoText(t, admin, "master_failover_state") == "no-failover" })

	says(t, admin, "FAILOVER", "OK")
	if _, err := writer.Conn.Write([]byte("INCR k\r\n")); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the write to wait", func() bool { return infoField(t, admin, "blocked_clients") == 1 })
	says(t, admin, "CLIENT UNPAUSE", "OK")
	says(t, admin, "REPLICAOF NO ONE", "not allowed while failing over")
	says(t, admin, "GET k", "2")
	says(t, admin, "FAILOVER ABORT", "OK")
	if reply, err := resptest.Read(writer.Reader); reply.Text != "3" {
		t.Errorf("the write got %v, error %v", reply, err)
	}
}

// scriptedPrimary answers each PSYNC with the next of the answers, and passes on what was asked.
func scriptedPrimary(t *testing.T, answers ...string) (port string, asked <-chan string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	requests := make(chan string, len(answers))
	go func() {
		for _, answer := range answers {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			in := bufio.NewReader(conn)
			for request, err := resptest.Read(in); err == nil; request, err = resptest.Read(in) {
				switch words := request.Leaves(); {
				case words[0] == "PSYNC":
					requests <- strings.Join(words[1:], " ")
					_, _ = conn.Write([]byte(answer))
				case len(words) == 1 || words[1] != "ACK":
					_, _ = conn.Write([]byte("+OK\r\n"))
				}
			}
			_ = conn.Close()
		}
	}()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), requests
}

func wireOf(commands string) (wire string) {
	for command := range strings.SplitSeq(commands, ";") {
		wire += string(resptest.AppendCommand(nil, strings.Fields(command)...))
	}
	return wire
}

const (
	scriptedID = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
	rdbEnd     = "\xff\x00\x00\x00\x00\x00\x00\x00\x00"
)

func fullSyncOf(rdb string) string {
	return fmt.Sprintf("\n+FULLRESYNC %s 100\r\n\n$%d\r\n%s", scriptedID, len(rdb), rdb)
}

// Redis or Valkey passes on each of these forms, though Redis 8.8 would not take it as it stands from a client.
func TestReplicaTakesOtherServersForms(t *testing.T) {
	stream := wireOf("XADD x MAXLEN = 1 LIMIT 9 1-1 f v;XGROUP CREATE x g 0 ENTRIESREAD 7;MSETEX 1 k v EX 10 PXAT 9000000000000;"+
		"HSETEX h EX 10 PXAT 9000000000000 FIELDS 1 f v;HPEXPIREAT h 900000000000000 XX GT FIELDS 1 f") +
		string(resptest.AppendCommand(nil, "RPUSH", "l", " 2", "", "1")) + wireOf("SORT l STORE l")
	port, _ := scriptedPrimary(t, fullSyncOf("REDIS0011\xfa\x0erepl-stream-db\x015"+rdbEnd)+stream)
	dir := t.TempDir()
	for range 2 { // The second start replays them.
		server := startCairn(t, dir, "--replicaof", "127.0.0.1", port)
		client := server.Connect(t)
		eventually(t, "the stream's end", func() bool {
			return infoField(t, client, "slave_repl_offset") == 100+len(stream) || infoField(t, client, "master_link_stopped") == 1
		})
		says(t, client, "SELECT 5", "OK")
		says(t, client, "XINFO GROUPS x", "entries-read 1")
		says(t, client, "LRANGE l 1 2", "1  2")
		says(t, client, "PEXPIRETIME k", "9000000000000")
		says(t, client, "HPEXPIRETIME h FIELDS 1 f", "900000000000000")
		server.Kill()
	}
}

func TestReplicaStopsAtWhatItCannotApply(t *testing.T) {
	good := wireOf("SET k 1 PXAT 1;multi;INCR k;PERSIST k;exec;PING;SCRIPT LOAD x;REPLCONF GETACK *")
	start, resume := fullSyncOf("REDIS0011"+rdbEnd)+good, fmt.Sprint(scriptedID, " ", 101+len(good))
	for _, c := range []struct {
		answer, cause, value string
		resumes              bool
	}{
		{start + wireOf("MULTI;INCR k;JSON.SET doc . 1;EXEC"), `["JSON.SET" "doc"]: unknown command`, "2", true},
		{start + wireOf("LPUSH k 1;INCR k"), "WRONGTYPE", "2", true},
		{start + wireOf("SHUTDOWN"), "no place in a replication stream", "2", true},
		{start + "INCR k\r\n", "not part of a command", "2", true},
		{start + wireOf("MULTI;INCR k;SELECT 16;INCR k;EXEC"), "DB index is out of range", "3", false},
		{fullSyncOf("REDIS0014\xfe\x00\x1c\x04grid\x00\x00" + rdbEnd), "grid", "old", false},
	} {
		port, asked := scriptedPrimary(t, c.answer, "-ERR not now\r\n", "-ERR not now\r\n")
		dir := t.TempDir()
		server := startCairn(t, dir)
		client := server.Connect(t)
		says(t, client, "SET k old", "OK")
		says(t, client, "REPLICAOF 127.0.0.1 "+port, "OK")
		<-asked
		eventually(t, "the link to stop", func() bool { return infoText(t, client, "master_link_stopped") == "1" })
		says(t, client, "INFO replication", "master_link_status:down")
		says(t, client, "INFO replication", c.cause)
		says(t, client, "GET k", c.value)
		says(t, client, "REPLICAOF 127.0.0.1 "+port, "OK")
		if request := <-asked; request != "? -1" {
			t.Errorf("%s: REPLICAOF asked for %s", c.cause, request)
		}
		if server.Kill(); !strings.Contains(server.Output(), "replication has stopped") {
			t.Errorf("%s: the log is:\n%s", c.cause, server.Output())
		}

		port, asked = scriptedPrimary(t, "")
		server = startCairn(t, dir, "--replicaof", "127.0.0.1", port)
		says(t, server.Connect(t), "GET k", c.value)
		if request := <-asked; (request == resume) != c.resumes || !c.resumes && strings.HasPrefix(request, scriptedID) {
			t.Errorf("%s: after a restart it asked for %s", c.cause, request)
		}
		server.Kill()
	}
}

func TestReplicaLogsInOverTLS(t *testing.T) {
	onEachSubject(t, func(t *testing.T, s subject) {
		certificates, port := certtest.NewAuthority(t).ServerArgs(t), vacantPort()
		primary := s.start(t, t.TempDir(), append([]string{"--tls-port", port, "--repl-diskless-sync-delay", "0"}, certificates...)...).Connect(t)
		says(t, primary, "ACL SETUSER follower on >secret +psync +replconf", "OK")
		says(t, primary, "SET k v", "OK")
		replica := startCairn(t, t.TempDir(), append([]string{"--replicaof", "127.0.0.1", port, "--tls-replication", "yes",
			"--masteruser", "follower", "--masterauth", "wrong", "--replica-announce-ip", "replica.test", "--replica-announce-port", "7"}, certificates...)...).Connect(t)
		eventually(t, "the refusal", func() bool { return strings.Contains(infoText(t, replica, "master_link_error"), "WRONGPASS") })
		says(t, replica, "CONFIG SET masterauth secret", "OK")
		caughtUp(t, replica, primary)
		says(t, primary, "APPEND k w", "2")
		says(t, primary, "WAIT 1 0", "1")
		says(t, replica, "GET k", "vw")
		says(t, primary, "ROLE", "replica.test 7")
	})
}

func vacantPort() string { return strconv.Itoa(resptest.FreePort()) }

// TestCutOverAndBack follows docs/migrating.md.
func TestCutOverAndBack(t *testing.T) {
	onEachSubject(t, func(t *testing.T, s subject) {
		from := s.start(t, t.TempDir(), "--repl-diskless-sync-delay", "0")
		to := startCairn(t, t.TempDir(), "--replicaof", "127.0.0.1", portOf(from))
		primary, replica := from.Connect(t), to.Connect(t)
		for i, target := range []*resptest.Process{to, from, to} {
			caughtUp(t, replica, primary)
			says(t, primary, "INCR n", strconv.Itoa(i+1))
			eventually(t, "the replica to be online", func() bool { return strings.Contains(infoText(t, primary, "slave0"), "online") })
			says(t, primary, "FAILOVER TO 127.0.0.1 "+portOf(target), "OK")
			eventually(t, "the switch", func() bool { return infoText(t, replica, "role") == "master" })
			primary, replica = replica, primary
		}
		caughtUp(t, replica, primary)
		says(t, replica, "GET n", "3")
		if full := infoField(t, primary, "sync_full") + infoField(t, replica, "sync_full"); full != 1 {
			t.Errorf("there were %d full syncs", full)
		}
	})
}
