package dataset

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cairndb/cairn/compat/rdb"
	"github.com/cairndb/cairn/kv"
)

const loadNowMs = 1_700_000_000_000

// fileOf writes an RDB file with no checksum, so that a test may splice records in.
func fileOf(write func(w *rdb.Writer)) []byte {
	var file bytes.Buffer
	w := rdb.NewWriter(&file, rdb.Redis88)
	write(w)
	_ = w.Close() // A buffer takes all.
	clear(file.Bytes()[file.Len()-8:])
	return file.Bytes()
}

func stagedStore(t testing.TB) *kv.Store {
	t.Helper()
	folder, err := kv.LockFolder(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	stage, err := folder.NewStage()
	if err != nil {
		t.Fatal(err)
	}
	store, err := stage.Open(kv.Options{Databases: 16, MemoryBytes: 8 << 20, Clock: func() int64 { return loadNowMs }})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		store.Abandon()
		if err := errors.Join(stage.Discard(), folder.Close()); err != nil {
			t.Error(err)
		}
	})
	return store
}

func loadFile(t testing.TB, file []byte, opts LoadOptions) (*kv.Store, Loaded, error) {
	t.Helper()
	store := stagedStore(t)
	loaded, err := Load(t.Context(), store, bufio.NewReader(bytes.NewReader(file)), opts)
	if err == nil {
		if err := store.Check(); err != nil {
			t.Fatal(err)
		}
	}
	return store, loaded, err
}

func keysOf(t *testing.T, store *kv.Store) (names []string) {
	t.Helper()
	sn, err := store.Snapshot(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer sn.Close()
	err = Filter{}.Each(sn, func(db int, name []byte, _ kv.Key) error {
		names = append(names, fmt.Sprint(db, ":", string(name)))
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return names
}

func putString(w *rdb.Writer, name string, expireMs int64) {
	w.Key([]byte(name), expireMs)
	w.String([]byte("value"))
}

func putHash(w *rdb.Writer, name string, expiries ...int64) {
	w.Key([]byte(name), 0)
	w.BeginHash(len(expiries), slices.Min(expiries), false)
	for i, ms := range expiries {
		w.Field(fmt.Append(nil, i), nil, ms)
	}
	w.End()
}

const sampleLibrary = "#!lua name=lib\nredis.register_function('f', function() return 1 end)"

func variedFile() []byte {
	return fileOf(func(w *rdb.Writer) {
		w.Aux("repl-stream-db", "3")
		w.Function([]byte(sampleLibrary))
		w.SelectDB(3, 0, 0)
		putString(w, "a", loadNowMs)
		putString(w, "lapsed", loadNowMs-1)
		w.SelectDB(0, 0, 0)
		putString(w, "a", 0)
		putHash(w, "half", loadNowMs-1, loadNowMs)
		putHash(w, "lapsed", loadNowMs-1)
		w.Key([]byte("empty"), 0)
		w.BeginList(0)
		w.Key([]byte("stream"), 0)
		w.BeginStream(1)
		id := rdb.StreamID{Ms: loadNowMs}
		w.Entry(id, [][]byte{{'f'}, {'v'}}, true)
		w.Counters(rdb.StreamCounters{Length: 1, Added: 1, FirstID: id, LastID: id}, 1)
		w.Group(rdb.StreamGroup{Name: []byte("g"), LastID: id}, 1)
		w.Pending(rdb.StreamPending{ID: id, TimeMs: loadNowMs, Deliveries: 1})
		w.Consumers(1)
		w.Consumer(rdb.StreamConsumer{Name: []byte("c")}, 1)
		w.ID(id)
		w.Released(0)
		w.Idempotence(100, 100, 1)
		w.Producer([]byte("p"), 1)
		w.Receipt([]byte("m"), id)
		w.ReceiptCounts(1, 0)
	})
}

func TestLoadKeepsWhatItsOptionsSay(t *testing.T) {
	file := variedFile()
	for _, c := range []struct {
		opts LoadOptions
		keys string
		want Loaded
	}{
		{LoadOptions{}, "0:a 0:half 0:stream 3:a", Loaded{Keys: 4, Expiring: 1, Lapsed: 2, LapsedFields: 2, Empty: 1}},
		{LoadOptions{KeepLapsed: true}, "0:a 0:half 0:lapsed 0:stream 3:a 3:lapsed", Loaded{Keys: 6, Expiring: 2, Empty: 1}},
		{LoadOptions{Filter: Filter{DBs: []int{3}}}, "3:a", Loaded{Keys: 1, Expiring: 1, Lapsed: 1, Filtered: 5}},
		{LoadOptions{Filter: Filter{Patterns: []string{"?"}}}, "0:a 3:a", Loaded{Keys: 2, Expiring: 1, Filtered: 5}},
	} {
		c.want.Version, c.want.Bytes, c.want.Functions, c.want.Aux = rdb.Redis88, int64(len(file)), 1, map[string]string{"repl-stream-db": "3"}
		store, loaded, err := loadFile(t, file, c.opts)
		if err != nil || !reflect.DeepEqual(loaded, c.want) {
			t.Errorf("got %+v and %v, want %+v", loaded, err, c.want)
		}
		if keys := strings.Join(keysOf(t, store), " "); keys != c.keys {
			t.Errorf("got keys %s, want %s", keys, c.keys)
		}
	}
}

func TestLoadRefusesOrReportsWhatItCannotHold(t *testing.T) {
	const header, emptyArray = len("REDIS0014"), "\x1c\x03arr\x00\x00"
	file := slices.Insert(fileOf(func(w *rdb.Writer) { putString(w, "a", 0) }), header, []byte(emptyArray)...)
	want := Unsupported{Key: []byte("arr"), Type: "array"}
	_, _, err := loadFile(t, file, LoadOptions{})
	if u, ok := errors.AsType[*Unsupported](err); !ok || !reflect.DeepEqual(*u, want) || !strings.Contains(err.Error(), `offset 9, in key "arr"`) {
		t.Errorf("got %v", err)
	}
	var skipped []Unsupported
	_, loaded, err := loadFile(t, file, LoadOptions{Skip: func(u Unsupported) { skipped = append(skipped, u) }})
	if err != nil || loaded.Keys != 1 || loaded.Skipped != 1 || !reflect.DeepEqual(skipped, []Unsupported{want}) {
		t.Errorf("got %+v, %+v and %v", loaded, skipped, err)
	}
}

func TestLoadNamesThePlaceAndTheCause(t *testing.T) {
	repeatedMember := func(count int) func(w *rdb.Writer) {
		return func(w *rdb.Writer) {
			w.Key([]byte("s"), 0)
			w.BeginSet(count+1, false)
			for i := range count + 1 {
				w.Element(fmt.Append(nil, "m", i%count))
			}
		}
	}
	for _, c := range []struct {
		want  string
		write func(w *rdb.Writer)
	}{
		{`offset 18, in key "a": damaged data: the key appears twice`, func(w *rdb.Writer) { putString(w, "a", 0); putString(w, "a", 0) }},
		{`offset 9, in key "s": damaged data: a member appears twice`, repeatedMember(2)},
		{`offset 9, in key "s": damaged data: a member appears twice`, repeatedMember(1000)},
		{`in key "a": the key is in database 16, but databases is 16`, func(w *rdb.Writer) { w.SelectDB(16, 0, 0); putString(w, "a", 0) }},
		{"offset 9: a library of functions does not load: Missing library metadata", func(w *rdb.Writer) { w.Function([]byte("return 1")) }},
		{"Library 'lib' already exists", func(w *rdb.Writer) { w.Function([]byte(sampleLibrary)); w.Function([]byte(sampleLibrary)) }},
		{`in key "l": `, func(w *rdb.Writer) { w.Key([]byte("l"), 0); w.BeginList(50) }},
	} {
		if _, _, err := loadFile(t, fileOf(c.write), LoadOptions{}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

func TestLoadReportsProgressAndLeavesWhatFollows(t *testing.T) {
	file := fileOf(func(w *rdb.Writer) {
		w.Key([]byte("long"), 0)
		w.String(bytes.Repeat([]byte("x"), 3<<20))
	})
	var reports []LoadProgress
	in := bufio.NewReader(io.MultiReader(bytes.NewReader(file), strings.NewReader("rest")))
	_, err := Load(t.Context(), stagedStore(t), in, LoadOptions{MemoryBytes: 1, Progress: func(p LoadProgress) { reports = append(reports, p) }})
	if rest, _ := io.ReadAll(in); err != nil || string(rest) != "rest" {
		t.Fatalf("got %v, and %q is left", err, rest)
	}
	if last := reports[len(reports)-1]; reports[1].ToWrite != 0 || last.Read != int64(len(file)) || last.Written < 3<<20 || last.Written != last.ToWrite {
		t.Errorf("got %+v", reports)
	}

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err = Load(ctx, stagedStore(t), bufio.NewReader(bytes.NewReader(file)), LoadOptions{Progress: func(LoadProgress) { cancel() }})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v after a cancel", err)
	}
}

// FuzzLoad shows that whatever loads is a store that Check accepts.
func FuzzLoad(f *testing.F) {
	f.Add(variedFile())
	f.Fuzz(func(t *testing.T, file []byte) {
		_, _, err := loadFile(t, file, LoadOptions{Skip: func(Unsupported) {}})
		if _, placed := errors.AsType[*rdb.Error](err); err != nil && !placed {
			t.Errorf("an error without a place: %v", err)
		}
	})
}
