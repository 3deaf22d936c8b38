package commands

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/compat/resptest"
	"github.com/cairndb/cairn/kv"
)

func openCoreServer(t testing.TB, fs vfs.FS, args ...string) *Server {
	t.Helper()
	registry, err := settings.Load(args...)
	if err != nil {
		t.Fatal(err)
	}
	store, err := kv.Open(kv.Options{Dir: "data", FS: fs})
	if err != nil {
		t.Fatal(err)
	}
	return NewServer(store, registry)
}

func newCoreServer(t testing.TB, args ...string) *Server {
	t.Helper()
	srv := openCoreServer(t, vfs.NewMem(), args...)
	t.Cleanup(srv.store.Abandon)
	if err := srv.Recover(); err != nil {
		t.Fatal(err)
	}
	return srv
}

// fakeLink is a client at any address, with no socket.
type fakeLink struct {
	remote  string
	sent    []byte
	longest int // of the pieces sent
	failure error
	closed  bool
}

func (l *fakeLink) Send(replies []byte) error {
	l.sent, l.longest = append(l.sent, replies...), max(l.longest, len(replies))
	return l.failure
}
func (l *fakeLink) Close()                        { l.closed = true }
func (l *fakeLink) Socket() net.Conn              { return nil }
func (l *fakeLink) Wake()                         {}
func (l *fakeLink) HungUp() bool                  { return false }
func (l *fakeLink) Addrs() (remote, local string) { return l.remote, "127.0.0.1:6379" }

const (
	loopbackClient = "127.0.0.1:50000"
	distantClient  = "192.0.2.1:50000"
)

type coreClient struct {
	*Session
	t    testing.TB
	link *fakeLink
}

func newCoreClient(t testing.TB, srv *Server, link *fakeLink) coreClient {
	if link == nil {
		link = &fakeLink{remote: loopbackClient}
	}
	return coreClient{srv.NewSession(link), t, link}
}

func toArgs(words ...string) (args Args) {
	for _, word := range words {
		args = append(args, []byte(word))
	}
	return args
}

func (c coreClient) do(words ...string) resptest.Value {
	c.t.Helper()
	c.link.sent = nil
	c.Do(toArgs(words...))
	reader := bufio.NewReader(bytes.NewReader(append(c.link.sent, c.Take()...)))
	reply, err := resptest.Read(reader)
	if err != nil || reader.Buffered() > 0 {
		c.t.Fatalf("%.40q did not get exactly one reply: %v", words, err)
	}
	return reply
}

// expect checks that the reply's texts, joined by spaces, match a regular expression.
func (c coreClient) expect(line, pattern string) {
	c.t.Helper()
	words, err := resptest.Split(line)
	if err != nil {
		c.t.Fatal(err)
	}
	if got := strings.Join(c.do(words...).Leaves(), " "); !regexp.MustCompile("^(?s:" + pattern + ")$").MatchString(got) {
		c.t.Errorf("%s:\n got %q\nwant %q", line, got, pattern)
	}
}

func TestPassword(t *testing.T) {
	srv := newCoreServer(t, "--requirepass", "secret")
	c := newCoreClient(t, srv, nil)
	for _, command := range commandTable.all {
		words := strings.Split(command.fullName, "|")
		for !command.accepts(len(words)) {
			words = append(words, "0")
		}
		if command.Flags&(NoAuth|debugOnly) == 0 && (command.subcommands == nil || len(words) == 1) {
			c.expect(strings.Join(words, " "), "(EXECABORT .*)?"+string(errNoAuth))
		}
	}
	c.expect("HELLO 3", "NOAUTH HELLO must be called .*")
	c.expect("AUTH secre", "WRONGPASS .*")
	c.expect("AUTH other secret", "WRONGPASS .*")
	if !c.Limits().Guest {
		t.Error("a client without the password has the full limits")
	}
	c.expect("AUTH secret", "OK")
	c.expect("AUTH wrong", "WRONGPASS .*")
	c.expect("PING", "PONG")
	c.expect("RESET", "RESET")
	c.expect("PING", "NOAUTH .*")
	c.expect("HELLO 3 AUTH default secret SETNAME me", "server redis version 8.8.0 proto 3 id 1 mode standalone role master modules")
	c.expect("CLIENT GETNAME", "me")

	// A new password spares the clients that are in already.
	c.expect(`CONFIG SET requirepass ""`, "OK")
	early := newCoreClient(t, srv, nil)
	c.expect("CONFIG SET requirepass other", "OK")
	early.expect("PING", "PONG")
	newCoreClient(t, srv, nil).expect("PING", "NOAUTH .*")
}

func TestAdmission(t *testing.T) {
	for _, c := range []struct {
		args, remote string
		want         error
	}{
		{"", loopbackClient, nil},
		{"", "[::1]:1", nil},
		{"", "[::ffff:127.0.0.2]:1", nil},
		{"", distantClient, errProtectedMode},
		{"", "[fe80::1%eth0]:1", errProtectedMode},
		{"--protected-mode no", distantClient, nil},
		{"--requirepass x", distantClient, nil},
	} {
		if _, err := newCoreServer(t, strings.Fields(c.args)...).Connect(&fakeLink{remote: c.remote}); err != c.want {
			t.Errorf("%q, client %s: got %v", c.args, c.remote, err)
		}
	}
}

func TestDebugAccess(t *testing.T) {
	const closed = "ERR DEBUG command not allowed.*"
	for access, want := range map[string][2]string{"no": {closed, closed}, "local": {"OK", closed}, "yes": {"OK", "OK"}} {
		srv := newCoreServer(t, "--enable-debug-command", access)
		newCoreClient(t, srv, nil).expect("DEBUG SLEEP 0", want[0])
		newCoreClient(t, srv, &fakeLink{remote: distantClient}).expect("DEBUG SLEEP 0", want[1])
	}
	newCoreClient(t, newCoreServer(t), nil).expect("DEBUG HELP", closed)
}

type fakeSweeper struct{ active bool }

func (s *fakeSweeper) SetActive(active bool) { s.active = active }

func TestDebug(t *testing.T) {
	srv, sweeper := newCoreServer(t, "--enable-debug-command", "yes"), &fakeSweeper{active: true}
	srv.Sweeper = sweeper
	c := newCoreClient(t, srv, nil)
	if c.expect("DEBUG SET-ACTIVE-EXPIRE 0", "OK"); sweeper.active {
		t.Error("the sweeper still runs")
	}
	c.expect("SET k v", "OK")
	c.expect("DEBUG CHECKPOINT", "OK")
	c.expect("INFO storage", `.*dirty_bytes:0\r.*`)
	c.expect("DEBUG EVICT", "OK")
	reads := srv.store.Stats().DiskReads
	if c.expect("GET k", "v"); srv.store.Stats().DiskReads == reads {
		t.Error("an evicted key was not read from disk")
	}
	c.expect("DEBUG OBJECT k", "Value refcount:1 encoding:embstr packed:true bytes:34")
	c.expect("DEBUG OBJECT none", "ERR no such key")
	c.expect("HSET h f v", "1")
	c.expect("DEBUG LISTPACK h", "Layout written to the log")
	c.expect("SETBIT long 1000000 1", "0")
	c.expect("DEBUG LISTPACK long", "ERR Not a listpack encoded object.")
	c.expect("DEBUG SLEEP", `ERR unknown subcommand or wrong number of arguments for 'SLEEP'. Try DEBUG HELP.`)
	c.expect("DEBUG HELP", "DEBUG <subcommand>.*EVICT.*")
}

func TestClientListAndKill(t *testing.T) {
	srv := newCoreServer(t)
	me, other := newCoreClient(t, srv, nil), newCoreClient(t, srv, &fakeLink{remote: distantClient})
	other.expect("HELLO 3 SETNAME worker", "server.*")
	other.expect("CLIENT SETINFO LIB-NAME lib", "OK")
	other.expect("SELECT 3", "OK")
	me.expect("CLIENT LIST", `id=1 addr=127.0.0.1:50000 .* cmd=client\|list .*\n`+
		`id=2 addr=192.0.2.1:50000 laddr=127.0.0.1:6379 name=worker .* db=3 .* cmd=select user=default redir=-1 resp=3 lib-name=lib lib-ver= .* tot-cmds=3\n`)
	me.expect("CLIENT LIST ID 2 9", `id=2 [^\n]*\n`)
	me.expect("CLIENT KILL TYPE normal", "1")
	if !other.link.closed || me.Closing() {
		t.Errorf("the other closed: %v; the caller closing: %v", other.link.closed, me.Closing())
	}
	me.expect("INFO clients", `.*connected_clients:1\r.*`)
	if me.expect("CLIENT KILL "+loopbackClient, "OK"); !me.Closing() {
		t.Error("a client could not kill itself")
	}
}

func TestInfo(t *testing.T) {
	srv := newCoreServer(t)
	a, b := newCoreClient(t, srv, nil), newCoreClient(t, srv, nil)
	for i := range 3000 {
		a.do("SET", "k", strconv.Itoa(i))
	}
	b.expect("SET other v EX 100", "OK")
	b.expect("SET k", "ERR wrong number .*")
	b.expect("SET k v NOSUCH", "ERR syntax error")
	b.expect("LLEN k", "WRONGTYPE .*")
	b.expect("INFO Errorstats commandstats", `# Commandstats\r
cmdstat_llen:calls=1,usec=\d+,usec_per_call=[\d.]+,rejected_calls=0,failed_calls=1\r
cmdstat_set:calls=3002,usec=[1-9]\d*,usec_per_call=[\d.]+,rejected_calls=1,failed_calls=1\r
\r
# Errorstats\r
errorstat_ERR:count=2\r
errorstat_WRONGTYPE:count=1\r
`)
	b.expect("INFO", `# Server\r\nredis_version:8.8.0\r\ncairn_version:.*total_commands_processed:3004\r.*total_error_replies:3\r.*db0:keys=2,expires=1,avg_ttl=\d+,subexpiry=0\r\n`)
	b.expect("CONFIG SET maxmemory 48mb", "OK")
	b.expect("INFO memory", `.*maxmemory:50331648\r\nmaxmemory_human:48.00M\r.*`)
	if got := srv.store.Stats().MemoryBytes; got != 48<<20 {
		t.Errorf("the store's budget is %d", got)
	}
	b.expect("CONFIG RESETSTAT", "OK")
	b.expect("INFO commandstats errorstats", `# Commandstats\r\ncmdstat_config\|resetstat:[^\n]*\n\r\n# Errorstats\r\n`)
}

func TestCommandDescribesTheWholeTable(t *testing.T) {
	c := newCoreClient(t, newCoreServer(t), nil)
	for _, protocol := range []string{"2", "3"} {
		c.do("HELLO", protocol)
		count := int(c.do("COMMAND", "COUNT").Int())
		if infos, docs := c.do("COMMAND").Items, c.do("COMMAND", "DOCS").Items; len(infos) != count || len(docs) != 2*count {
			t.Errorf("%d commands, %d infos, %d docs", count, len(infos), len(docs)/2)
		}
	}
	c.expect("COMMAND DOCS ZADD", "zadd summary .* group sorted-set arguments")
	c.expect("CONFIG HELP", "CONFIG <subcommand> .* GET <pattern> .* HELP +Print this help.")
}

func TestBigRepliesStream(t *testing.T) {
	c := newCoreClient(t, newCoreServer(t), nil)
	long := strings.Repeat("0123456789", 1<<20)
	c.do("SET", "k", long)
	for _, command := range [][]string{{"GET", "k"}, {"ECHO", long}} {
		c.link.longest = 0
		if c.do(command...).Text != long || c.link.longest == 0 || c.link.longest > 2<<20 {
			t.Errorf("%s: a wrong reply, or one in pieces of %d bytes", command[0], c.link.longest)
		}

		broken := newCoreClient(t, c.server, &fakeLink{failure: errors.New("broken pipe")})
		broken.Do(toArgs(command...))
		if rest := broken.Take(); !broken.Closing() || len(rest) > 0 {
			t.Errorf("%s: after part of a reply failed, closing is %v and %.40q follows", command[0], broken.Closing(), rest)
		}
	}
}

func TestHTTPRequestClosesTheConnection(t *testing.T) {
	srv := newCoreServer(t)
	for _, line := range []string{"POST / HTTP/1.1", "Host: localhost"} {
		s := srv.NewSession(nil)
		if s.Do(toArgs(strings.Fields(line)...)); !s.Closing() || s.Buffered() > 0 {
			t.Errorf("%q left the connection open", line)
		}
	}
}

func TestReplayIgnoresPasswordAndLimits(t *testing.T) {
	fs := vfs.NewMem()
	srv := openCoreServer(t, fs)
	if err := srv.Recover(); err != nil {
		t.Fatal(err)
	}
	c := newCoreClient(t, srv, nil)
	c.expect("SELECT 2", "OK")
	c.expect("SETRANGE k 2000000 x", "2000001")
	srv.store.Abandon()

	srv = openCoreServer(t, fs, "--requirepass", "x", "--proto-max-bulk-len", "1mb")
	defer srv.store.Abandon()
	if err := srv.Recover(); err != nil {
		t.Fatal(err)
	}
	c = newCoreClient(t, srv, nil)
	c.expect("AUTH x", "OK")
	c.expect("SELECT 2", "OK")
	c.expect("STRLEN k", "2000001")
}

func TestReplayStopsAtAnUnknownCommand(t *testing.T) {
	fs := vfs.NewMem()
	srv := openCoreServer(t, fs)
	if err := srv.Recover(); err != nil {
		t.Fatal(err)
	}
	tx, key := srv.store.NewTx(nil), []byte("k")
	tx.Declare(key)
	if err := tx.Run(kv.Write, toArgs("FUTURESET", "k"), func() error {
		tx.Key(key).SetString(key, kv.NoDeadline)
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	srv.store.Settle()
	srv.store.Abandon()

	srv = openCoreServer(t, fs)
	defer srv.store.Abandon()
	if err := srv.Recover(); !strings.Contains(fmt.Sprint(err), `replaying "FUTURESET": unknown command`) {
		t.Errorf("got %v", err)
	}
}

func TestDispatchAllocatesNothing(t *testing.T) {
	c := newCoreClient(t, newCoreServer(t), nil)
	for _, line := range []string{"PING", "echo hi", "Set k v", "GET k", "INCR n", "EXISTS k n", "client ID"} {
		args := toArgs(strings.Fields(line)...)
		if allocs := testing.AllocsPerRun(1000, func() { c.Do(args); c.Take() }); allocs > 0 {
			t.Errorf("%s: %v allocations", line, allocs)
		}
	}
}
