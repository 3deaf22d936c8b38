package kv

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// harness is a store on a crashable file system, with a clock that tests move.
type harness struct {
	t     *testing.T
	fs    *vfs.MemFS
	opts  Options
	store *Store
	tx    *Tx
	nowMs atomic.Int64
	// replay applies a journaled command after a crash.
	replay func(tx *Tx, command []byte) error
}

func newHarness(t *testing.T, opts Options) *harness {
	t.Helper()
	h := &harness{t: t, fs: vfs.NewCrashableMem(), opts: opts}
	h.nowMs.Store(1_700_000_000_000)
	h.replay = func(*Tx, []byte) error { return errors.New("nothing should need replaying") }
	h.open()
	t.Cleanup(func() { h.must(h.store.Close()) })
	return h
}

func (h *harness) must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

func (h *harness) open() {
	h.t.Helper()
	h.opts.Dir, h.opts.FS, h.opts.Clock = "data", h.fs, h.nowMs.Load
	h.opts.Fatal = func(err error) { panic(err) }
	var err error
	h.store, err = Open(h.opts)
	h.must(err)
	tx := h.store.NewReplayTx()
	h.must(h.store.Recover(func(command []byte) error { return h.replay(tx, command) }))
	h.tx = h.store.NewTx(nil)
}

func (h *harness) restart() {
	h.t.Helper()
	h.must(h.store.Close())
	h.open()
}

// reopenFrom abandons the store, and opens an image of its files.
func (h *harness) reopenFrom(image *vfs.MemFS) {
	h.t.Helper()
	h.store.Abandon()
	h.fs = image
	h.open()
}

func (h *harness) chill() {
	h.t.Helper()
	h.must(h.store.Checkpoint())
	h.store.Evict()
}

// run runs body as one command on the named keys.
func (h *harness) run(mode Mode, body func(tx *Tx), names ...string) {
	h.t.Helper()
	h.must(runOn(h.tx, mode, body, names...))
}

func runOn(tx *Tx, mode Mode, body func(tx *Tx), names ...string) error {
	for _, name := range names {
		tx.Declare([]byte(name))
	}
	return tx.Run(mode, [][]byte{[]byte("TEST")}, func() error {
		body(tx)
		return nil
	})
}

func keyNamed(tx *Tx, name string) Key { return tx.Key([]byte(name)) }
