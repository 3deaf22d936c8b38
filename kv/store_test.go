package kv

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func (h *harness) set(name, value string, deadline int64) {
	h.run(Write, func(tx *Tx) { keyNamed(tx, name).SetString([]byte(value), deadline) }, name)
}

func (h *harness) wantValue(name, want string) {
	h.t.Helper()
	h.run(Read, func(tx *Tx) {
		if got := string(String{keyNamed(tx, name)}.Bytes()); got != want {
			h.t.Errorf("%s is %q, want %q", name, got, want)
		}
	}, name)
}

func TestAChangeStaysInMemoryUntilItsCheckpointCommits(t *testing.T) {
	h := newHarness(t, Options{})
	h.set("deleted", "old", NoDeadline)
	h.set("changed", "old", NoDeadline)
	h.chill()
	h.run(Write, func(tx *Tx) { keyNamed(tx, "deleted").Delete() }, "deleted")
	h.set("changed", "cut", NoDeadline)

	s := h.store
	s.saver.mu.Lock()
	s.saver.unsaved = s.cut()
	s.Evict()
	h.wantValue("deleted", "")
	h.wantValue("changed", "cut")
	h.set("changed", "new", NoDeadline)
	h.must(s.save())
	s.saver.mu.Unlock()
	s.Evict()
	h.wantValue("changed", "new")

	// The tables alone hold the cut.
	h.replay = func(*Tx, []byte) error { return nil }
	h.reopenFrom(h.fs.CrashClone(vfs.CrashCloneCfg{}))
	h.wantValue("deleted", "")
	h.wantValue("changed", "cut")
}

func TestWhatComesAndGoesBetweenCheckpointsLeavesNoRow(t *testing.T) {
	h := newHarness(t, Options{})
	h.fillZSet("z", 2000)
	h.set("s", "v", h.nowMs.Load()+1000)
	h.run(Write, func(tx *Tx) {
		keyNamed(tx, "z").Delete()
		keyNamed(tx, "s").Delete()
	}, "z", "s")
	h.store.saver.mu.Lock()
	h.store.saver.unsaved = h.store.cut()
	spaces, spans := h.store.saver.unsaved.bySpace(h.store.order)
	h.store.saver.mu.Unlock()
	if len(spaces)+len(spans) > 0 {
		t.Errorf("the checkpoint changes %d keyspaces and deletes %d ranges", len(spaces), len(spans))
	}
}

func TestColdOperationsReadFewRows(t *testing.T) {
	const n = 60_000
	h := newHarness(t, Options{})
	h.fillZSet("z", n)
	for name, operation := range map[string]func(z ZSet, other Key){
		"rank":   func(z ZSet, _ Key) { z.Rank(numbered(n / 3)) },
		"at":     func(z ZSet, _ Key) { z.At(n / 2) },
		"count":  func(z ZSet, _ Key) { z.CountBelow(n/5, true) },
		"rename": func(z ZSet, other Key) { z.MoveTo(other); other.MoveTo(z.Key) },
	} {
		h.restart()
		h.run(Write, func(tx *Tx) { operation(ZSet{keyNamed(tx, "z")}, keyNamed(tx, "other")) }, "z", "other")
		if reads := h.store.Stats().DiskReads; reads > 8 {
			t.Errorf("%s took %d reads", name, reads)
		}
	}
}

func TestOpenRefusals(t *testing.T) {
	h := newHarness(t, Options{})
	h.tx.Select(9)
	h.set("k", "v", NoDeadline)
	h.restart()
	if _, err := Open(h.opts); !errors.Is(err, ErrDirLocked) {
		t.Errorf("a second open gave %v", err)
	}

	reopen := func(change func(fs *vfs.MemFS, opts *Options)) error {
		opts, fs := h.opts, h.fs.CrashClone(vfs.CrashCloneCfg{})
		opts.FS = fs
		change(fs, &opts)
		s, err := Open(opts)
		if err != nil {
			return err
		}
		return errors.Join(s.Recover(func([]byte) error { return nil }), s.Close())
	}
	for want, change := range map[string]func(*vfs.MemFS, *Options){
		"database 9 holds keys": func(_ *vfs.MemFS, opts *Options) { opts.Databases = 4 },
		"are gone":              func(fs *vfs.MemFS, _ *Options) { h.must(fs.RemoveAll("data/" + tablesDir)) },
		"journal is damaged":    func(fs *vfs.MemFS, _ *Options) { h.must(fs.RemoveAll("data/" + journalDir)) },
		"format version 99": func(fs *vfs.MemFS, _ *Options) {
			file, err := fs.Create("data/"+formatFile, vfs.WriteCategoryUnspecified)
			h.must(err)
			_, err = fmt.Fprintln(file, 99)
			h.must(errors.Join(err, file.Close()))
		},
	} {
		if err := reopen(change); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	h.must(reopen(func(_ *vfs.MemFS, opts *Options) { opts.Databases = 10 }))
}

func TestRandomKeyReachesAllPartsOfALargeDatabase(t *testing.T) {
	const n = 20_000
	h := newHarness(t, Options{})
	for i := range n {
		h.set(fmt.Sprintf("%c:%d", 'a'+i%4, i), fmt.Sprint(uint64(i)*0x9E3779B97F4A7C15), NoDeadline)
		if i == n*3/4 {
			h.chill()
		}
	}
	picks, groups := map[string]bool{}, make([]int, 4)
	for range 200 {
		h.run(Read, func(tx *Tx) {
			name, _ := tx.RandomKey()
			picks[string(name)] = true
			groups[name[0]-'a']++
		})
	}
	if len(picks) < 180 || slices.Min(groups) < 10 {
		t.Errorf("200 picks gave %d keys, by prefix %v", len(picks), groups)
	}
}

func TestRandomKeyReachesKeysThatWereAppendedAFewAtATime(t *testing.T) {
	const first, each, rounds = 100, 500, 8
	h := newHarness(t, Options{})
	name := func(i int) string { return fmt.Sprintf("%05d", i) }
	for i := range first + each*rounds {
		if h.set(name(i), "", NoDeadline); i%each == first-1 {
			h.set(name(0), name(i), NoDeadline) // So that each checkpoint's table starts at the first key.
			h.chill()
		}
	}
	h.store.renewCatalog(h.store.committed.Load())
	late := 0
	for range 400 {
		h.run(Read, func(tx *Tx) {
			if picked, _ := tx.RandomKey(); string(picked) > name(each*rounds/2) {
				late++
			}
		})
	}
	if late < 15 { // Picks are weighted by blocks, not by keys, so about 50 are expected.
		t.Errorf("%d of 400 picks are in the later half", late)
	}
}
