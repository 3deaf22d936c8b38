package kv

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/block"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairndb/cairn/codec"
)

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until", what)
		}
	}
}

// peekKey is the catalog's verdict on a key of the first database.
func (h *harness) peekKey(name string) verdict {
	return h.store.peek(codec.KeySection(nil, h.store.keyspaces()[0].id), []byte(name), true, func([]byte) {})
}

func readString(tx *Tx, name string) (value string, err error) {
	err = runOn(tx, Read, func(tx *Tx) { value = string(String{keyNamed(tx, name)}.Bytes()) }, name)
	return value, err
}

func TestTheCatalogFollowsTheBudget(t *testing.T) {
	h := newHarness(t, Options{})
	for i := range 1000 {
		putString(t, h.tx, fmt.Sprint("key", i), "v")
	}
	h.chill()
	for _, step := range []struct {
		budget        int64
		hit, miss     verdict
		whatIsAwaited string
	}{
		{256 << 20, rowFound, rowAbsent, "there is a catalog"},
		{5 << 10, rowUnknown, rowUnknown, "it is given up"},
		{256 << 20, rowFound, rowAbsent, "it is back"},
	} {
		h.store.SetMemory(step.budget)
		eventually(t, step.whatIsAwaited, func() bool { return h.peekKey("key7") == step.hit && h.peekKey("key7~") == step.miss })
	}
}

func TestTablesWithPebblesOwnFilterAreRead(t *testing.T) {
	h := newHarness(t, Options{})
	h.store.stopWorkers()
	h.store.tables.Levels[0].FilterPolicy = bloom.FilterPolicy(16)
	h.store.startWorkers()
	for i := range 300 {
		putString(t, h.tx, fmt.Sprint("key", i), fmt.Sprint(i))
	}
	h.restart()
	h.store.renewCatalog(h.store.committed.Load())
	for i := range 300 {
		name := fmt.Sprint("key", i)
		if got, err := readString(h.tx, name); got != fmt.Sprint(i) || h.peekKey(name) != rowFound || h.peekKey(name+"~") != rowAbsent {
			t.Fatalf("%s is %q, %v", name, got, err)
		}
	}
}

// sharedLog is a log that a test may read while the store writes to it.
type sharedLog struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *sharedLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *sharedLog) has(text string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Contains(l.text.String(), text)
}

// damageNewestTable flips a bit in one block of the table that has the newest rows, and has the catalog forget it.
func (h *harness) damageNewestTable(pick func(*sstable.Layout) block.Handle) {
	levels, err := h.store.db.SSTables()
	h.must(err)
	newest := levels[0][len(levels[0])-1]
	path, options := h.fs.PathJoin(h.store.path(tablesDir), fmt.Sprintf("%06d.sst", uint64(newest.BackingSSTNum))), h.store.tables.MakeReaderOptions()
	file, err := h.fs.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	h.must(err)
	data := make([]byte, newest.Size)
	_, err = file.ReadAt(data, 0)
	h.must(err)
	reader, err := sstable.NewMemReader(data, options)
	h.must(err)
	layout, err := reader.Layout()
	h.must(err)
	at := pick(layout).Offset + 1
	_, err = file.WriteAt([]byte{data[at] ^ 1}, int64(at))
	h.must(errors.Join(err, file.Close(), reader.Close()))
	h.store.dropCatalog()
}

func TestADamagedTableIsLoggedAndHidesNoOther(t *testing.T) {
	for kind, pick := range map[string]func(*sstable.Layout) block.Handle{
		"rows":   func(l *sstable.Layout) block.Handle { return l.Data[0].Handle },
		"index":  func(l *sstable.Layout) block.Handle { return l.Index[0] },
		"filter": func(l *sstable.Layout) block.Handle { return l.Filter[0].Handle },
	} {
		t.Run(kind, func(t *testing.T) {
			var log sharedLog
			h := newHarness(t, Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
			for _, name := range []string{"a", "m", "z"} {
				putString(t, h.tx, name, "old")
			}
			h.chill()
			putString(t, h.tx, "m", "new")
			h.chill()
			h.damageNewestTable(pick)
			h.store.renewCatalog(h.store.committed.Load())
			if v := h.peekKey("z"); v != rowFound {
				t.Errorf("a row of another table is %d", v)
			}
			if got, err := readString(h.tx, "m"); !pebble.IsCorruptionError(err) && got != "new" {
				t.Errorf("got %q, %v", got, err)
			}
			if !log.has("a table is damaged") || h.store.health.damagedTables() != 1 {
				t.Error("it was not logged and counted")
			}
		})
	}
}
