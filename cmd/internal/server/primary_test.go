package server

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"

	"github.com/cairndb/cairn/compat/remote"
	"github.com/cairndb/cairn/compat/resptest"
)

// mockReplica speaks the protocol by hand, so that a test decides what it acknowledges.
type mockReplica struct {
	testServer
	client *resptest.Client
	id     string
	offset int
}

// psync returns the first line of the answer.
func (r *mockReplica) psync(id string, offset int, options ...string) string {
	r.Helper()
	r.client = r.connect()
	r.do(r.client, append([]string{"REPLCONF", "listening-port", "7", "capa", "psync2"}, options...)...)
	r.send(r.client, resptest.AppendCommand(nil, "PSYNC", id, strconv.Itoa(offset+1)))
	for {
		line, err := r.client.Reader.ReadString('\n')
		if r.check(err); line != "\n" {
			return strings.TrimSpace(line)
		}
	}
}

// fullSync returns the RDB.
func (r *mockReplica) fullSync(options ...string) string {
	r.Helper()
	_, err := fmt.Sscanf(r.psync("?", -2, options...), "+FULLRESYNC %s %d", &r.id, &r.offset)
	r.check(err)
	payload, _, err := remote.ReadPayload(r.client.Reader)
	r.check(err)
	rdb, err := io.ReadAll(payload)
	r.check(err)
	r.acknowledge()
	return string(rdb)
}

func (r *mockReplica) acknowledge(more ...string) {
	r.send(r.client, resptest.AppendCommand(nil, append([]string{"REPLCONF", "ACK", strconv.Itoa(r.offset)}, more...)...))
}

func (r *mockReplica) expect(commands ...string) {
	r.Helper()
	for _, want := range commands {
		command, err := remote.Read(r.client.Reader)
		r.check(err)
		r.offset += len(resptest.AppendCommand(nil, command.Leaves()...))
		if got := strings.Join(command.Leaves(), " "); got != want {
			r.Fatalf("the replica got %q, want %q", got, want)
		}
	}
}

func servePrimary(t *testing.T, args ...string) testServer {
	return serve(t, append([]string{"--repl-ping-replica-period", "3600", "--shutdown-timeout", "0"}, args...)...)
}

func TestAReplicaGetsTheDatasetAndThenEveryWrite(t *testing.T) {
	for _, options := range [][]string{{"capa", "eof"}, nil} {
		s := servePrimary(t)
		c, r := s.connect(), mockReplica{testServer: s}
		s.do(c, "SET", "early", "in-the-rdb")
		if rdb := r.fullSync(options...); !strings.HasPrefix(rdb, "REDIS0011") || !strings.Contains(rdb, "in-the-rdb") {
			t.Fatalf("%v: the RDB is %q", options, rdb)
		}
		for _, command := range []string{"SELECT 2", "MULTI", "INCR n", "PUBLISH news x", "EXEC", "GET n", "PUBLISH news y"} {
			s.do(c, strings.Fields(command)...)
		}
		r.expect("SELECT 2", "MULTI", "INCR n", "PUBLISH news x", "EXEC", "PUBLISH news y")

		s.do(c, "CLIENT", "KILL", "TYPE", "slave")
		s.do(c, "INCR", "n")
		if answer := r.psync(r.id, r.offset); answer != "+CONTINUE "+r.id {
			t.Fatalf("PSYNC answered %q", answer)
		}
		r.expect("INCR n")
		if answer := r.psync(r.id, r.offset+1); !strings.HasPrefix(answer, "+FULLRESYNC") {
			t.Errorf("PSYNC past the end answered %q", answer)
		}
	}
}

func TestWaitCountsTheReplicasThatHaveTheWrite(t *testing.T) {
	s := servePrimary(t)
	c, r := s.connect(), mockReplica{testServer: s}
	r.fullSync("capa", "eof")
	s.do(c, "SET", "k", "v")
	if got := s.do(c, "WAIT", "1", "20"); got != "0" {
		t.Fatalf("before an ACK, WAIT is %s", got)
	}
	r.expect("SET k v", "REPLCONF GETACK *")
	r.acknowledge()
	if got := s.do(c, "WAIT", "1", "0"); got != "1" {
		t.Fatalf("after an ACK, WAIT is %s", got)
	}
	for _, want := range []string{"1 0", "1 1"} {
		timeout := map[string]string{"1 0": "20", "1 1": "0"}[want]
		reply, err := c.Do("WAITAOF", "1", "1", timeout)
		if got := strings.Join(reply.Leaves(), " "); err != nil || got != want {
			t.Fatalf("WAITAOF is %s, %v; want %s", got, err, want)
		}
		r.acknowledge("FACK", strconv.Itoa(r.offset))
	}
}

func TestWaitCoversAMessage(t *testing.T) {
	s := servePrimary(t)
	c, r := s.connect(), mockReplica{testServer: s}
	r.fullSync("capa", "eof")
	s.await(c, "1", "WAIT", "1", "20")
	s.do(c, "PUBLISH", "news", "x")
	if got := s.do(c, "WAIT", "1", "20"); got != "0" {
		t.Errorf("before an ACK, WAIT is %s", got)
	}
}

func TestACairnOfAnotherFormatGetsRedissRDB(t *testing.T) {
	s := servePrimary(t)
	r := mockReplica{testServer: s}
	s.do(s.connect(), "HSETEX", "h", "EX", "1000", "FIELDS", "1", "f", "v")
	for want, capability := range map[string]string{"REDIS": "cairn-tables-0", "VALKEY": "eof"} {
		if rdb := r.fullSync("capa", capability, "version", "9.1.0"); !strings.HasPrefix(rdb, want) {
			t.Errorf("with %s the RDB starts %.9q", capability, rdb)
		}
	}
}

func TestAPauseLetsAcknowledgementsPass(t *testing.T) {
	s := servePrimary(t)
	c, r := s.connect(), mockReplica{testServer: s}
	r.fullSync("capa", "eof")
	s.do(c, "SET", "k", "v")
	s.send(c, resptest.AppendCommand(nil, "WAIT", "1", "0"))
	r.expect("SET k v", "REPLCONF GETACK *")
	s.do(s.connect(), "CLIENT", "PAUSE", "3600000", "ALL")
	r.acknowledge()
	if reply, err := resptest.Read(c.Reader); err != nil || reply.Text != "1" {
		t.Errorf("WAIT got %v, error %v", reply, err)
	}
}

func TestWritesNeedEnoughReplicas(t *testing.T) {
	s := servePrimary(t, "--min-replicas-to-write", "1")
	c, r := s.connect(), mockReplica{testServer: s}
	for _, command := range [][]string{{"SET", "k", "v"}, {"EVAL", "return redis.call('set', 'k', 'v')", "0"}} {
		if got := s.do(c, command...); !strings.HasPrefix(got, "NOREPLICAS") {
			t.Errorf("with no replica, %s answers %q", command[0], got)
		}
	}
	r.fullSync()
	s.await(c, "OK", "SET", "k", "v")
	s.check(r.client.Close())
	s.await(c, "NOREPLICAS", "SET", "k", "v")
}
