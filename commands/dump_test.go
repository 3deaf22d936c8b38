package commands_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairndb/cairn/commands"
	"github.com/cairndb/cairn/commands/cairntest"
	"github.com/cairndb/cairn/commands/dataset"
	"github.com/cairndb/cairn/compat/rdb"
	"github.com/cairndb/cairn/compat/resptest"
	"github.com/cairndb/cairn/kv"
)

// succeed runs a command that must not fail.
func succeed(t testing.TB, server resptest.Doer, args ...string) resptest.Value {
	t.Helper()
	reply, err := server.Do(args...)
	if err != nil || reply.Kind == resptest.Error {
		t.Fatalf("%.200s: %s, %v", resptest.Join(args), reply, err)
	}
	return reply
}

// everyValue makes values of each type and encoding, by the RDB version that they need.
// A key's name starts with that version.
var everyValue = map[rdb.Version]string{
	rdb.Redis72: `SET 11-empty ""; SET 11-int -70000; SET 11-long-int 9223372036854775807; SET 11-timed 007 PXAT 4000000000000
		SET 11-text "{text}"; SETRANGE 11-sparse 300000 end; PFADD 11-sketch a b c
		RPUSH 11-list a 1 -1 "" 5000 -5000 100000 10000000 5000000000; RPUSH 11-long-list {many} {noise} {full}
		SADD 11-ints 3 1 70000 -5; SADD 11-set z 3 1; SREM 11-set z; SADD 11-wide-set a {noise}; SADD 11-long-set {many}
		ZADD 11-zset 1.5 a -inf b inf c 3 d 1e300 e; ZADD 11-long-zset {many}
		HSET 11-hash z 1 a "" 5 x; HSET 11-wide-hash f {noise}; HSET 11-long-hash {many}
		XGROUP CREATE 11-no-entries g $ MKSTREAM; XADD 11-full-item 1-1 f {full} f {noise}
		{entries 11-stream}; XGROUP CREATE 11-stream g 0; XGROUP CREATE 11-stream late 100-0; XGROUP CREATECONSUMER 11-stream g idle
		XREADGROUP GROUP g bob COUNT 3 STREAMS 11-stream >; XREADGROUP GROUP g amy COUNT 140 STREAMS 11-stream >
		XCLAIM 11-stream g amy 0 1-1 TIME 1234 RETRYCOUNT 9; XDEL 11-stream 2-1 101-1; XSETID 11-stream 999-5`,
	rdb.Redis74: `HSET 12-hash a 1 b 2 c 3 d 4; HPEXPIREAT 12-hash 4000000000000 FIELDS 2 b c; HPEXPIREAT 12-hash 3900000000000 FIELDS 1 d
		HSET 12-long-hash {many}; HPEXPIREAT 12-long-hash 4000000000000 FIELDS 2 0 2; HPEXPIREAT 12-long-hash 5000000000000 FIELDS 1 4`,
	rdb.Redis86: `XADD 13-receipts IDMP p one * f v; XADD 13-receipts IDMP p one * f v; XADD 13-receipts IDMP p two * f v
		XADD 13-receipts IDMPAUTO q * f v g 12 f v; XADD 13-configured 1-1 f v; XCFGSET 13-configured IDMP-MAXSIZE 7`,
	rdb.Redis88: `{entries 14-released}; XGROUP CREATE 14-released g 0; XREADGROUP GROUP g bob COUNT 9 STREAMS 14-released >
		XNACK 14-released g FAIL IDS 2 5-1 2-1; XNACK 14-released g FATAL IDS 1 3-1`,
}

// populate writes the values that a version holds, and returns their keys.
func populate(t testing.TB, server resptest.Doer, version rdb.Version) []string {
	noise := make([]byte, 5000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	var many []string
	for i := range 1100 {
		many = append(many, strconv.Itoa(i))
	}
	words := map[string][]string{
		"{text}": {strings.Repeat("some text ", 50)}, "{noise}": {string(noise)}, "{many}": many,
		"{full}": {strings.Repeat("x", 16378)}, // Servers have disagreed on how a listpack holds this length.
	}
	for needed, script := range everyValue {
		if !version.Holds(needed) {
			continue
		}
		for line := range strings.FieldsFuncSeq(script, func(c rune) bool { return c == ';' || c == '\n' }) {
			var args []string
			for _, word := range strings.Fields(line) {
				word = strings.Trim(word, `"`)
				if expanded := words[word]; expanded != nil {
					args = append(args, expanded...)
				} else {
					args = append(args, word)
				}
			}
			if args[0] != "{entries" {
				succeed(t, server, args...)
				continue
			}
			for i := 1; i <= 250; i++ {
				succeed(t, server, "XADD", strings.TrimSuffix(args[1], "}"), fmt.Sprintf("%d-1", i), "f"+strconv.Itoa(i/7), strconv.Itoa(i))
			}
		}
	}
	return succeed(t, server, "KEYS", "*").Sorted(1).Leaves()
}

// carry copies keys with DUMP and RESTORE.
func carry(t testing.TB, from, to resptest.Doer, keys []string) {
	t.Helper()
	for _, key := range keys {
		deadline := max(succeed(t, from, "PEXPIRETIME", key).Int(), 0)
		succeed(t, to, "RESTORE", key, strconv.FormatInt(deadline, 10), succeed(t, from, "DUMP", key).Text, "ABSTTL", "REPLACE")
	}
}

// sameReplies compares what the contents alone do not settle.
func sameReplies(t testing.TB, got, want resptest.Doer, commands ...string) {
	t.Helper()
	for _, command := range commands {
		if a, b := succeed(t, got, strings.Fields(command)...), succeed(t, want, strings.Fields(command)...); !withoutIdleTimes(a).Equal(withoutIdleTimes(b)) {
			t.Errorf("%s\ngot  %s\nwant %s", command, a, b)
		}
	}
}

// withoutIdleTimes blanks the idle times of released entries, which count from 1970.
func withoutIdleTimes(v resptest.Value) resptest.Value {
	if v.Kind == resptest.Int && v.Int() > 1e12 && v.Int() < 1e13 {
		v.Text = "0"
	}
	for i, item := range v.Items {
		v.Items[i] = withoutIdleTimes(item)
	}
	return v
}

// These show the order of small values, a stream's nodes, and which messages it remembers.
var (
	orderProbes  = []string{"SMEMBERS 11-set", "SMEMBERS 11-ints", "HKEYS 11-hash", "HKEYS 12-hash"}
	streamProbes = []string{
		"XTRIM 11-stream MAXLEN ~ 20", "XADD 13-receipts IDMP p two * f v", "XADD 13-receipts IDMPAUTO q * g 12 f v f v",
		"XREADGROUP GROUP g next COUNT 3 CLAIM 999999999 STREAMS 14-released >",
	}
)

func payloadVersion(payload string) rdb.Version {
	return rdb.Version(binary.LittleEndian.Uint16([]byte(payload[len(payload)-10:])))
}

func TestEveryValueSurvivesDumpRestoreAndACrash(t *testing.T) {
	for _, tiny := range []bool{false, true} {
		if tiny && testing.Short() {
			continue
		}
		from, to := cairntest.New(t, cairntest.Options{TinyLayout: tiny}), cairntest.New(t, cairntest.Options{TinyLayout: tiny})
		keys := populate(t, from, rdb.Redis88)
		if err := from.Evict(); err != nil {
			t.Fatal(err)
		}
		for _, key := range keys {
			if got := payloadVersion(succeed(t, from, "DUMP", key).Text); !strings.HasPrefix(key, strconv.Itoa(int(got))) {
				t.Errorf("%s has version %d", key, got)
			}
		}
		carry(t, from, to, keys)
		resptest.SameContents(t, to, from)
		if err := to.Crash(); err != nil {
			t.Fatal(err)
		}
		resptest.SameContents(t, to, from)
		if sameReplies(t, to, from, streamProbes...); !tiny {
			sameReplies(t, to, from, orderProbes...)
		}
	}
}

func TestABigDumpIsEncodedTwiceAlike(t *testing.T) {
	server := cairntest.New(t, cairntest.Options{})
	random, element := rand.NewChaCha8([32]byte{}), make([]byte, 20000)
	for range 120 {
		_, _ = random.Read(element[:len(element)/2])
		succeed(t, server, "RPUSH", "big", string(element))
	}
	payload := succeed(t, server, "DUMP", "big").Text
	if len(payload) < 1<<20 {
		t.Fatalf("the payload has only %d bytes", len(payload))
	}
	succeed(t, server, "RESTORE", "copy", "0", payload)
	if !succeed(t, server, "LRANGE", "copy", "0", "-1").Equal(succeed(t, server, "LRANGE", "big", "0", "-1")) {
		t.Error("the copy differs")
	}
}

func payloadOf(version rdb.Version, write func(w *rdb.Writer)) string {
	var out strings.Builder
	w := rdb.NewPayloadWriter(&out, version)
	write(w)
	_ = w.Close()
	return out.String()
}

func TestRestoreIsJournaledInItsOldestForm(t *testing.T) {
	text := func(w *rdb.Writer) { w.String([]byte("v")) }
	stream := func(w *rdb.Writer) {
		w.BeginStream(0)
		w.Counters(rdb.StreamCounters{}, 0)
		w.Idempotence(100, 100, 0)
		w.ReceiptCounts(0, 0)
	}
	hash := func(w *rdb.Writer) {
		w.BeginHash(1, 5000, true)
		w.Field([]byte("f"), []byte("v"), 5000)
		w.End()
	}
	function := func(w *rdb.Writer) { w.Function([]byte("#!lua name=a\nredis.register_function('f',function() end)")) }
	fs := vfs.NewMem()
	store := openAtOneSecond(t, fs)
	session := recoveredSession(t, store)
	var want []byte
	for _, c := range [][2][]string{
		{{"RESTORE", "k", "5", payloadOf(14, text), "FREQ", "3"}, {"RESTORE", "k", "1005", payloadOf(11, text), "FREQ", "3", "ABSTTL"}},
		{{"RESTORE-ASKING", "k", "0", payloadOf(14, stream), "REPLACE"}, {"RESTORE", "k", "0", payloadOf(11, stream), "REPLACE"}},
		{{"RESTORE", "h", "0", payloadOf(80, hash)}, {"RESTORE", "h", "0", payloadOf(12, hash)}},
		{{"RESTORE", "k", "9", payloadOf(11, text), "ABSTTL", "REPLACE"}, {"DEL", "k"}},
		{{"RESTORE", "k", "9", payloadOf(11, text), "ABSTTL"}, nil},
		{{"FUNCTION", "RESTORE", payloadOf(14, function)}, {"FUNCTION", "RESTORE", payloadOf(11, function)}},
	} {
		if session.Do(toArgs(c[0])); string(session.Take()) != "+OK\r\n" {
			t.Fatalf("%q failed", c[0])
		}
		if c[1] != nil {
			want = resptest.AppendCommand(want, c[1]...)
		}
	}
	store.Settle()
	store.Abandon()
	store = openAtOneSecond(t, fs)
	defer store.Abandon()
	var got []byte
	if err := store.Recover(func(piece []byte) error { got = append(got, piece...); return nil }); err != nil || !bytes.HasSuffix(got, want) {
		t.Errorf("got  %q, %v\nwant %q", got, err, want)
	}
}

func toArgs(words []string) (args commands.Args) {
	for _, word := range words {
		args = append(args, []byte(word))
	}
	return args
}

// writeRDB writes a server's data as a file.
func writeRDB(t testing.TB, server *cairntest.Server, opts dataset.WriteOptions) ([]byte, dataset.Written, error) {
	sn, err := server.Store().Snapshot(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer sn.Close()
	var out bytes.Buffer
	written, err := dataset.Write(t.Context(), &out, sn, opts)
	return out.Bytes(), written, err
}

func TestAFileHasTheOldestVersionThatHoldsItsKeys(t *testing.T) {
	server := cairntest.New(t, cairntest.Options{})
	keys := populate(t, server, rdb.Redis88)
	for _, command := range []string{"SELECT 1", "HSET once f v", "HEXPIRE once 9 FIELDS 1 f", "HPERSIST once FIELDS 1 f", "SET lapsed v PX 1"} {
		succeed(t, server, strings.Fields(command)...)
	}
	server.Advance(2 * time.Millisecond)
	old := int64(slices.IndexFunc(keys, func(key string) bool { return key > "12" }))
	only := func(patterns ...string) dataset.Filter { return dataset.Filter{Patterns: patterns} }
	for _, c := range []struct {
		opts    dataset.WriteOptions
		version rdb.Version
		keys    int64
	}{
		{dataset.WriteOptions{}, 14, int64(len(keys)) + 1},
		{dataset.WriteOptions{Filter: only("11-*")}, 11, old},
		{dataset.WriteOptions{Filter: only("11-*"), Version: 13}, 13, old},
		{dataset.WriteOptions{Filter: only("11-*", "12-hash")}, 12, old + 1},
		{dataset.WriteOptions{Filter: only("12-*"), Version: 80}, 80, 2},
		{dataset.WriteOptions{Filter: only("*receipts")}, 13, 1},
		{dataset.WriteOptions{Filter: dataset.Filter{DBs: []int{1}}}, 11, 1},
		{dataset.WriteOptions{Filter: dataset.Filter{DBs: []int{1}}, KeepLapsed: true, Version: 14}, 14, 2},
	} {
		file, got, err := writeRDB(t, server, c.opts)
		want := dataset.Written{Version: c.version, Keys: c.keys, Total: c.keys, Bytes: int64(len(file))}
		if err != nil || got != want || !bytes.HasSuffix(file[:9], []byte(strconv.Itoa(int(c.version)))) {
			t.Errorf("%+v: got %+v, %v, want %+v", c.opts, got, err, want)
		}
	}

	file, _, err := writeRDB(t, server, dataset.WriteOptions{Version: 11})
	const want = `RDB version 11 cannot hold key "12-hash" of database 0, which has fields that expire: that needs version 12 (Redis 7.4 or later)`
	if len(file) > 0 || err == nil || err.Error() != want {
		t.Errorf("wrote %d bytes, and then %v", len(file), err)
	}
}

// FuzzRestore checks that whatever RESTORE accepts is sound: it passes Check, and can be read and dumped again.
func FuzzRestore(f *testing.F) {
	seeds := cairntest.New(f, cairntest.Options{})
	for _, command := range []string{
		"SET a b", "RPUSH l a 1", "SADD s z 1", "SADD i 1 2", "ZADD z 1 a 2 b", "HSET h a 1 b 2", "HSETEX e EX 99 FIELDS 2 a 1 b 2",
		"XADD x 1-1 a b", "XADD x IDMP p m * c d", "XGROUP CREATE x g 0", "XREADGROUP GROUP g c STREAMS x >", "XNACK x g FAIL IDS 1 1-1",
	} {
		succeed(f, seeds, strings.Fields(command)...)
	}
	for _, key := range succeed(f, seeds, "KEYS", "*").Leaves() {
		payload := succeed(f, seeds, "DUMP", key).Text
		f.Add(payload[:len(payload)-10])
	}
	server := cairntest.New(f, cairntest.Options{})
	f.Fuzz(func(t *testing.T, value string) {
		succeed(t, server, "FLUSHALL")
		reply, err := server.Do("RESTORE", "k", "0", value+"\x0e\x00\x00\x00\x00\x00\x00\x00\x00\x00")
		if err != nil {
			t.Fatal(err)
		}
		// A hash whose fields have all lapsed is gone.
		if reply.Kind == resptest.Error || succeed(t, server, "EXISTS", "k").Int() == 0 {
			return
		}
		want := resptest.MustReadContents(t, server)
		carry(t, server, server, []string{"k"})
		if err := resptest.MustReadContents(t, server).Diff(want); err != nil {
			t.Error(err)
		}
		if err := server.Check(); err != nil {
			t.Error(err)
		}
	})
}

// Each store hashes members in its own way, so the rows cannot just be carried over.
func TestASnapshotsKeysCanBeCopiedToAnotherStore(t *testing.T) {
	from, to := cairntest.New(t, cairntest.Options{}), cairntest.New(t, cairntest.Options{})
	populate(t, from, rdb.Redis88)
	sn, err := from.Store().Snapshot(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer sn.Close()
	tx := to.Store().NewReplayTx()
	err = sn.Each(0, nil, func(name []byte, key kv.Key) error {
		tx.Declare(name)
		return tx.Run(kv.Write, nil, func() error { key.CopyTo(tx.Key(name)); return nil })
	})
	if err != nil {
		t.Fatal(err)
	}
	resptest.SameContents(t, to, from)
	sameReplies(t, to, from, "HGET 12-long-hash 1000", "SISMEMBER 11-long-set 1000", "ZSCORE 11-long-zset 1001")
}
