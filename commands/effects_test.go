package commands_test

import (
	"bufio"
	"bytes"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairndb/cairn/commands"
	"github.com/cairndb/cairn/compat/resptest"
	"github.com/cairndb/cairn/kv"
)

// openAtOneSecond opens a store whose clock stands at 1000 ms.
func openAtOneSecond(t *testing.T, fs vfs.FS) *kv.Store {
	t.Helper()
	store, err := kv.Open(kv.Options{Dir: "data", FS: fs, MemoryBytes: kv.MinMemoryBytes, Clock: func() int64 { return 1000 }})
	if err != nil {
		t.Fatal(err)
	}
	return store
}

// scriptRunner returns a function that runs commands, separated by semicolons,
// none of which may fail. It allocates nothing itself.
func scriptRunner(t *testing.T, session *commands.Session, script string) func() {
	var list []commands.Args
	for command := range strings.SplitSeq(script, ";") {
		if command != "" {
			list = append(list, bytes.Fields([]byte(command)))
		}
	}
	return func() {
		for _, args := range list {
			session.Do(args)
			if reply := session.Take(); reply[0] == '-' {
				t.Errorf("%s: %s", args, reply)
			}
		}
	}
}

func recoveredSession(t *testing.T, store *kv.Store) *commands.Session {
	t.Helper()
	server := commands.NewServer(store, nil)
	if err := server.Recover(); err != nil {
		t.Fatal(err)
	}
	return server.NewSession(nil)
}

// journalOf returns what a script leaves in the journal, in the script's own form.
func journalOf(t *testing.T, script string) string {
	t.Helper()
	fs := vfs.NewMem()
	store := openAtOneSecond(t, fs)
	scriptRunner(t, recoveredSession(t, store), script)()
	store.Settle()
	store.Abandon()

	store = openAtOneSecond(t, fs)
	defer store.Abandon()
	var wire []byte
	if err := store.Recover(func(piece []byte) error { wire = append(wire, piece...); return nil }); err != nil {
		t.Fatal(err)
	}
	var lines []string
	for r := bufio.NewReader(bytes.NewReader(wire)); ; {
		command, err := resptest.Read(r)
		if err != nil {
			return strings.Join(lines, "; ")
		}
		var words []string
		for _, word := range command.Items {
			words = append(words, word.Text)
		}
		if !slices.Contains([]string{"SELECT", "MULTI", "EXEC"}, words[0]) {
			lines = append(lines, strings.Join(words, " "))
		}
	}
}

// The journal holds effects that do not depend on the time, on chance or on the
// platform, as commands that Redis 6.2 and Valkey know.
func TestJournalForms(t *testing.T) {
	const setup = "SET s 1; RPUSH l a b; SADD one m; ZADD z 1 a 2 b"
	for _, c := range [][2]string{
		{"SET k v EX 2 NX GET", "SET k v PXAT 3000"},
		{"SETEX k 2 v; PSETEX k 5 v", "SET k v PXAT 3000; SET k v PXAT 1005"},
		{"SET s 2 IFEQ 1 KEEPTTL; GETSET s 3", "SET s 2 KEEPTTL; SET s 3"},
		{"SET s 2 PXAT 1000", "DEL s"},
		{"MSETEX 2 a 1 b 2 NX PX 5", "SET a 1 PXAT 1005; SET b 2 PXAT 1005"},
		{"GETEX s EX 1; GETEX s PERSIST; GETEX s PXAT 1", "PEXPIREAT s 2000; PERSIST s; DEL s"},
		{"GETDEL s; DELEX l", "DEL s; DEL l"},
		{"EXPIRE s 5 NX; EXPIREAT s 3 LT; PEXPIRE s 0", "PEXPIREAT s 6000; PEXPIREAT s 3000; DEL s"},
		{"INCRBYFLOAT s 0.5; HINCRBYFLOAT h f 1e1", "SET s 1.5 KEEPTTL; HSET h f 10"},
		{"INCREX s; INCREX s BYFLOAT 0.5 EX 1", "SET s 2 KEEPTTL; SET s 2.5 PXAT 2000"},
		{"SPOP one", "SREM one m"},
		{"SPOP one 5", "DEL one"},
		{"LMPOP 2 none l RIGHT; ZMPOP 2 none z MIN COUNT 2", "RPOP l 1; ZPOPMIN z 2"},
		{"BLPOP none l 0; BRPOP l 0; BZPOPMIN none z 0; BZPOPMAX z 0", "LPOP l; RPOP l; ZPOPMIN z; ZPOPMAX z"},
		{"BLMOVE l m LEFT RIGHT 0; BRPOPLPUSH l m 0; BLMPOP 0 1 m LEFT", "LMOVE l m LEFT RIGHT; RPOPLPUSH l m; LPOP m 1"},
		{"MULTI; GET s; SETEX k 2 v; BLPOP none 0; INCR s; EXEC", "SET k v PXAT 3000; INCR s"},
		{"EVAL redis.set_repl(0)redis.call('GET','s')redis.call('SETEX','k',2,'v')redis.call('INCR','s') 0", "SET k v PXAT 3000; INCR s"},
		{"ZUNIONSTORE d 2 z z AGGREGATE COUNT", "DEL d; ZADD d 2 a 2 b"},
		// None of these changes anything.
		{"SET s 2 NX; SET none 1 PXAT 1; GETEX s; GETEX s PERSIST; EXPIRE s 1 XX; INCREX s UBOUND 1; DELEX s IFNE 1; " +
			"LPOP l 0; LTRIM l 0 -1; LREM l 0 x; SADD one m; SPOP one 0; SREM one x; ZADD z 1 a; ZREM z x; HDEL none f; " +
			"SUNION one; SINTERSTORE none one none; RENAME s s; DEL none", ""},
	} {
		want := strings.TrimSuffix(setup+"; "+c[1], "; ")
		if got := journalOf(t, setup+"; "+c[0]); got != want {
			t.Errorf("%s\njournals %s\nwant     %s", c[0], got, want)
		}
	}
}

func TestHotCommandsDoNotAllocate(t *testing.T) {
	if testing.Short() {
		t.Skip("the short run is the race detector's, under which pools drop their contents")
	}
	for _, size := range []int{5, 2000} { // The small layout and the large one.
		store := openAtOneSecond(t, vfs.NewMem())
		session := recoveredSession(t, store)
		for i := range size {
			member := strconv.Itoa(i)
			scriptRunner(t, session, strings.ReplaceAll("HSET h f# #; SADD set m#; RPUSH l #; ZADD z # m#; ZADD names 0 m#", "#", member))()
		}
		for _, script := range []string{
			"SET s value", "GET s", "MSET s a t b", "MGET s t", "GETRANGE s 0 1",
			"SET s value EX 100", "GETSET s v", "EXPIRE s 100", "INCRBYFLOAT x 0.1", "INCREX n EX 100", "HINCRBYFLOAT h f3 0.5",
			"SADD pool a b; SPOP pool",
			"MULTI; INCR n; HSET h f1 value; EXEC", "LPUSH l a; BRPOP l 0",
			"INCR n", "TTL s", "EXISTS s", "TYPE s",
			"HSET h f1 value", "HGET h f1", "HMGET h f1 f2", "HINCRBY h f2 1",
			"SADD set new; SREM set new", "SISMEMBER set m1", "SRANDMEMBER set",
			"LPUSH l a; RPOP l", "LINDEX l 3", "LRANGE l 0 3", "LMOVE l l LEFT RIGHT",
			"ZADD z 1.5 m1; ZADD z 2.5 m1", "ZINCRBY z 0.25 m2", "ZSCORE z m1", "ZRANK z m1", "ZRANGE z 0 3 WITHSCORES",
			"ZRANGEBYSCORE z 1 (9 LIMIT 0 2", "ZCOUNT z 1 3", "ZRANGEBYLEX names [m1 + LIMIT 0 2", "ZADD z -1 first; ZPOPMIN z",
		} {
			if allocs := testing.AllocsPerRun(200, scriptRunner(t, session, script)); allocs > 0 {
				t.Errorf("%s allocates %v times with %d elements", script, allocs, size)
			}
		}
		store.Abandon()
	}
}
