package expire

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairndb/cairn/kv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestSweepFindsDeadlinesInMemoryAndOnDisk(t *testing.T) {
	const each = maxBatchKeys + 100
	var now atomic.Int64
	now.Store(1000)
	store, err := kv.Open(kv.Options{Dir: "data", FS: vfs.NewMem(), Clock: now.Load})
	must(t, err)
	defer func() { must(t, store.Close()) }()
	must(t, store.Recover(nil))
	tx := store.NewTx(nil)
	write := func(name string, change func(kv.Key)) {
		tx.Declare([]byte(name))
		must(t, tx.Run(kv.Write, [][]byte{[]byte("TEST")}, func() error {
			change(tx.Key([]byte(name)))
			return nil
		}))
	}
	fill := func(prefix string, deadline int64) {
		for i := range each {
			write(fmt.Sprint(prefix, i), func(k kv.Key) { k.SetString(nil, deadline) })
		}
	}
	chill := func() {
		must(t, store.Checkpoint())
		store.Evict()
	}
	sweepAt := func(ms, want int64) {
		t.Helper()
		now.Store(ms)
		must(t, Sweep(store))
		if keys, _ := store.Size(0); keys != want {
			t.Errorf("at %d there are %d keys, want %d", ms, keys, want)
		}
	}

	fill("cold", 2000)
	write("kept", func(k kv.Key) { k.SetString(nil, 2000) })
	write("hash", func(k kv.Key) { kv.Hash{Key: k}.Put(nil, nil, 4000) })
	chill()
	write("kept", func(k kv.Key) { k.SetDeadline(kv.NoDeadline) })
	fill("hot", 2000)
	sweepAt(2000, 2*each+2)
	sweepAt(2001, 2)

	// These reach the index behind the point up to which it has been swept.
	fill("late", 3000)
	chill()
	sweepAt(3001, 2)
	sweepAt(4001, 1)
	must(t, store.Check())
}
