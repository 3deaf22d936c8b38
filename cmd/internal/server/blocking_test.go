package server

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

// post sends commands, separated by semicolons, in one write. It returns how many there are.
func (s testServer) post(client *resptest.Client, script string) int {
	s.Helper()
	s.send(client, []byte(strings.ReplaceAll(script, ";", "\r\n")+"\r\n"))
	return 1 + strings.Count(script, ";")
}

// next returns the next reply's parts, with spaces between them.
func (s testServer) next(client *resptest.Client) string {
	s.Helper()
	reply, err := resptest.Read(client.Reader)
	s.check(err)
	if reply.IsNull() {
		return "null"
	}
	return strings.Join(reply.Leaves(), " ")
}

func (s testServer) wantNext(client *resptest.Client, want string) {
	s.Helper()
	if got := s.next(client); got != want {
		s.Errorf("got %q, want %q", got, want)
	}
}

// play sends a script, and checks the reply to its last command.
func (s testServer) play(client *resptest.Client, script, want string) {
	s.Helper()
	for range s.post(client, script) - 1 {
		s.next(client)
	}
	s.wantNext(client, want)
}

func (s testServer) awaitBlocked(admin *resptest.Client, clients int) {
	s.Helper()
	s.await(admin, fmt.Sprintf("blocked_clients:%d\r", clients), "INFO", "clients")
}

// block returns a client for each command, once they have blocked in that order.
func (s testServer) block(admin *resptest.Client, commands ...string) (clients []*resptest.Client) {
	s.Helper()
	for i, command := range commands {
		clients = append(clients, s.connect())
		s.post(clients[i], command)
		s.awaitBlocked(admin, i+1)
	}
	return clients
}

func TestWhatWakesABlockedClient(t *testing.T) {
	s := serve(t)
	admin := s.connect()
	for _, c := range [][3]string{
		{"BLPOP a k k 0", "RPUSH k x", "k x"},
		{"BRPOP k 100", "RPUSH a x; RENAME a k", "k x"},
		{"BLPOP k 0", "RPUSH a x; COPY a k", "k x"},
		{"BLPOP k 0", "SELECT 1; RPUSH k x; MOVE k 0", "k x"},
		{"BLPOP k 0", "SELECT 1; RPUSH k x; SWAPDB 0 1", "k x"},
		{"BLPOP k 0", "SADD a 1; SORT a STORE k", "k 1"},
		{"BLPOP k 0", "MULTI; RPUSH k x; LPUSH k y; EXEC", "k y"},
		{"BLPOP k 0", "MULTI; RPUSH k x; DEL k; EXEC; SET k v; FLUSHALL; RPUSH k y", "k y"},
		{"BLPOP k 0", `EVAL "redis.call('blpop', 'k', 0) redis.call('lpush', 'k', 'x', 'y')" 0`, "k y"},
		{"BLMPOP 0 2 a k RIGHT COUNT 2", "RPUSH k x y z", "k z y"},
		{"BLMOVE k k LEFT RIGHT 0", "RPUSH k x y", "x"},
		{"BRPOPLPUSH k a 0", "SET a v; RPUSH k x", "WRONGTYPE Operation against a key holding the wrong kind of value"},
		{"BZPOPMAX k 0", "ZADD a 1 x 2 y; ZUNIONSTORE k 1 a", "k y 2"},
		{"BZMPOP 0 1 k MIN", "RPUSH k x; DEL k; ZADD k 1 x", "k x 1"},
	} {
		client := s.block(admin, c[0])[0]
		s.play(admin, c[1]+"; SELECT 0; FLUSHALL", "OK")
		s.wantNext(client, c[2])
	}
	s.await(admin, "total_blocking_keys:0\r", "INFO", "clients")
}

func TestBlockedClientsAreServedInOrderAndAtOnce(t *testing.T) {
	s := serve(t)
	admin := s.connect()
	clients := s.block(admin, "BZPOPMIN a 0", "BLPOP a 0", "BLMOVE a b LEFT LEFT 0", "BLPOP c a 0", "BLPOP b 0", "BLPOP a 0")
	s.await(admin, "total_blocking_keys:3\r", "INFO", "clients")
	s.play(admin, "RPUSH a 1 2 3; EXISTS a b", "0")
	for i, want := range []string{"a 1", "2", "a 3", "b 2"} {
		s.wantNext(clients[i+1], want)
	}
	s.awaitBlocked(admin, 2)
}

func TestCommandsAroundABlockedOne(t *testing.T) {
	s := serve(t)
	admin := s.connect()
	client := s.block(admin, "ECHO before; BLPOP k 0; ECHO after")[0]
	s.wantNext(client, "before")
	long := strings.Repeat("x", 200<<10)
	s.send(client, resptest.AppendCommand(nil, "ECHO", long))
	s.post(client, "BLPOP k 0.01; PING")
	s.play(admin, "RPUSH k x", "1")
	for _, want := range []string{"k x", "after", long, "null", "PONG"} {
		s.wantNext(client, want)
	}
}

func TestEndingAWait(t *testing.T) {
	s := serve(t)
	admin, client := s.connect(), s.connect()
	id := s.do(client, "CLIENT", "ID")
	for how, want := range map[string]string{"TIMEOUT": "null", "ERROR": "UNBLOCKED client unblocked via CLIENT UNBLOCK"} {
		s.post(client, "BLPOP k 0")
		s.awaitBlocked(admin, 1)
		s.play(admin, "MULTI; RPUSH k x; CLIENT UNBLOCK "+id+" "+how+"; CLIENT UNBLOCK "+id+"; EXEC", "1 1 0")
		s.wantNext(client, want)
		s.play(admin, "DEL k", "1")
	}
	s.post(client, "BLPOP k 0")
	s.awaitBlocked(admin, 1)
	s.play(admin, "CLIENT KILL ID "+id+"; RPUSH k x; DEL k", "1")

	client = s.block(admin, "BLPOP k 0")[0]
	s.stop()
	if got := s.untilClosed(client); got != "" {
		t.Errorf("a client that was blocked at shutdown got %q", got)
	}
}

func TestAClientThatLeavesTakesNothing(t *testing.T) {
	s := serve(t)
	admin := s.connect()
	for range 30 {
		s.check(s.block(admin, "BLPOP k 0; SET late 1")[0].Close())
		s.play(admin, "RPUSH k x; DEL k late", "1")
	}
}

func TestNewcomersDoNotOvertakeBlockedClients(t *testing.T) {
	s := serve(t)
	admin, client := s.connect(), s.connect()
	var thieves sync.WaitGroup
	for _, theft := range [][][]string{{{"LPOP", "k"}}, {{"MULTI"}, {"LPOP", "k"}, {"EXEC"}}, {{"FLUSHDB"}}} {
		thief := s.connect()
		thieves.Go(func() {
			for err := error(nil); err == nil; {
				_, err = thief.Pipeline(theft)
			}
		})
	}
	for i := range 200 {
		s.post(client, "BLPOP k 10")
		s.awaitBlocked(admin, 1)
		s.play(admin, fmt.Sprint("RPUSH k ", i), "1")
		if got := s.next(client); got != fmt.Sprint("k ", i) {
			t.Errorf("item %d: got %q", i, got)
			break
		}
	}
	s.stop()
	thieves.Wait()
}

// Consumers whose waits keep timing out race with producers, through two queues.
func TestEveryItemIsTakenOnce(t *testing.T) {
	const producers, itemsEach = 3, 500
	s := serve(t)
	var workers sync.WaitGroup
	taken := make(chan string, 2*producers*itemsEach)
	for _, command := range []string{"BLMOVE a b LEFT RIGHT 0", "BRPOPLPUSH a b 0.001", "BLPOP b 0", "BRPOP b a 0.001", "BLPOP a b 0"} {
		client, args := s.connect(), strings.Fields(command)
		workers.Go(func() {
			for reply, err := client.Do(args...); err == nil; reply, err = client.Do(args...) {
				if len(reply.Items) == 2 {
					taken <- reply.Items[1].Text
				}
			}
		})
	}
	for p := range producers {
		client := s.connect()
		workers.Go(func() {
			for i := range itemsEach {
				_, _ = client.Do("RPUSH", "a", strconv.Itoa(p*itemsEach+i)) // A failure shows as a missing item.
			}
		})
	}
	go func() {
		workers.Wait()
		close(taken)
	}()
	seen := map[string]bool{}
	for item := range taken {
		if seen[item] {
			t.Errorf("item %s was taken twice", item)
		}
		if seen[item] = true; len(seen) == producers*itemsEach {
			s.stop()
		}
	}
	if len(seen) != producers*itemsEach {
		t.Errorf("only %d items were taken", len(seen))
	}
}

func TestAPauseHoldsBackBlockedClients(t *testing.T) {
	s := serve(t)
	admin := s.connect()
	clients := s.block(admin, "BLPOP k 0", "BLPOP other 0")
	s.play(admin, "MULTI; RPUSH k x; CLIENT PAUSE 100000 WRITE; EXEC; LLEN k", "1")
	s.play(admin, "CLIENT UNPAUSE; LLEN k", "0")
	s.wantNext(clients[0], "k x")
	s.awaitBlocked(admin, 1)
}
