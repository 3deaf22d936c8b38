package kv

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairndb/cairn/codec"
)

func numbered(i int) []byte { return fmt.Appendf(nil, "member-%06d-%060d", i, i) }

func (h *harness) fillZSet(name string, n int) {
	for from := 0; from < n; from += 100 {
		h.run(Write, func(tx *Tx) {
			for i := from; i < min(n, from+100); i++ {
				ZSet{keyNamed(tx, name)}.Put(numbered(i), float64(i))
			}
		}, name)
	}
}

// slowClient is a sink that is always full, and that does something else on each drain.
type slowClient struct{ meanwhile func() error }

func (slowClient) Abort() {}

func (c slowClient) Backlog() int { return 1 << 30 }
func (c slowClient) Drain() error { return c.meanwhile() }

func TestAStreamedReplyIsOneMomentAndHoldsNoLock(t *testing.T) {
	const n = 3000
	h := newHarness(t, Options{})
	h.fillZSet("z", n/2)
	h.chill()
	h.fillZSet("z", n)
	drains := 0
	reader := h.store.NewTx(slowClient{func() error {
		drains++
		h.run(Write, func(tx *Tx) {
			if z := (ZSet{keyNamed(tx, "z")}); drains < 6 {
				z.Put(numbered(n-drains), -1)
				z.RemoveRange(z.Len()/2, z.Len()/2+300)
			} else {
				z.Delete()
			}
		}, "z")
		if drains%2 == 0 {
			h.chill()
		}
		return nil
	}})
	seen := 0
	h.must(runOn(reader, Read, func(tx *Tx) {
		for member, score := range (ZSet{keyNamed(tx, "z")}).Range(0, n, false) {
			if !bytes.Equal(member, numbered(seen)) || score != float64(seen) {
				t.Fatalf("element %d is %s at %v", seen, member, score)
			}
			seen++
		}
	}, "z"))
	if seen != n || drains < 6 {
		t.Errorf("saw %d elements in %d drains", seen, drains)
	}
	h.must(h.store.Check())
}

func TestAClientThatLeavesEndsItsReply(t *testing.T) {
	h := newHarness(t, Options{TinyLayout: true})
	h.fillZSet("z", 100)
	gone := errors.New("gone")
	err := runOn(h.store.NewTx(slowClient{func() error { return gone }}), Write, func(tx *Tx) {
		ZSet{keyNamed(tx, "z")}.Pop(Head, 60, func([]byte, float64) {})
	}, "z")
	if !errors.Is(err, gone) {
		t.Errorf("got %v", err)
	}
	h.wantLen("z", 40)
}

func TestPoppingEverythingStreamsWhatWasThere(t *testing.T) {
	h := newHarness(t, Options{TinyLayout: true})
	h.fillZSet("z", 50)
	seen := 0
	h.run(Write, func(tx *Tx) {
		ZSet{keyNamed(tx, "z")}.Pop(Head, 50, func(member []byte, score float64) {
			if !bytes.Equal(member, numbered(seen)) || score != float64(seen) {
				t.Errorf("element %d is %s at %v", seen, member, score)
			}
			seen++
		})
	}, "z")
	h.wantLen("z", 50-seen)
	h.wantLen("z", 0)
}

func (h *harness) wantLen(name string, want int) {
	h.t.Helper()
	h.run(Read, func(tx *Tx) {
		if got := (ZSet{keyNamed(tx, name)}).Len(); got != want {
			h.t.Errorf("%s has %d members, want %d", name, got, want)
		}
	}, name)
	h.must(h.store.Check())
}

// imageDuring runs a long command in a tier so small that it must wait for checkpoints, and returns
// what a power cut leaves after the first of them for which caught is true.
func (h *harness) imageDuring(caught func(*codec.Manifest) bool, body func(tx *Tx), names ...string) (image *vfs.MemFS) {
	s := h.store
	h.chill()
	s.SetMemory(64 << 10)
	s.saver.mu.Lock() // This goroutine takes the saver's place.
	defer s.saver.mu.Unlock()
	done := make(chan error)
	go func() { done <- runOn(h.tx, Write, body, names...) }()
	for {
		select {
		case err := <-done:
			h.must(err)
			if image == nil {
				h.t.Fatal("no checkpoint fell within the command")
			}
			return image
		default:
		}
		s.saver.unsaved = s.cut()
		h.must(s.save())
		if m, err := readManifest(s.db); err == nil && image == nil && caught(m) {
			image = h.fs.CrashClone(vfs.CrashCloneCfg{})
		}
		s.saver.progress.fire()
	}
}

func TestACrashDuringABigBuildLeavesNoTrace(t *testing.T) {
	h := newHarness(t, Options{TinyLayout: true})
	h.fillZSet("z", 1500)
	image := h.imageDuring(func(m *codec.Manifest) bool { return len(m.Unpublished) > 0 },
		func(tx *Tx) { keyNamed(tx, "z").CopyTo(keyNamed(tx, "copy")) }, "z", "copy")
	h.wantLen("copy", 1500)
	h.reopenFrom(image)
	h.wantLen("copy", 0)
}

func TestRecoveryFinishesALongRemoval(t *testing.T) {
	h := newHarness(t, Options{TinyLayout: true})
	h.fillZSet("z", 1500)
	image := h.imageDuring(func(m *codec.Manifest) bool { return len(m.Trims) > 0 },
		func(tx *Tx) { ZSet{keyNamed(tx, "z")}.RemoveRange(10, 1490) }, "z")
	h.wantLen("z", 20)
	h.reopenFrom(image)
	h.wantLen("z", 20)
}

// Writers move tokens between sorted sets and copy them, in a tier far smaller than the data.
func TestConcurrentCommandsUnderMemoryPressure(t *testing.T) {
	const sets, tokens = 4, 4000
	h := newHarness(t, Options{MemoryBytes: 1 << 20})
	h.fillZSet("0", tokens)
	var writers sync.WaitGroup
	for w := range uint64(6) {
		writers.Go(func() {
			rng, tx := rand.New(rand.NewPCG(w, 0)), h.store.NewTx(nil)
			for step := range 1500 {
				from, to, own := fmt.Sprint(rng.IntN(sets)), fmt.Sprint(rng.IntN(sets)), fmt.Sprint("own", w, step%200)
				err := runOn(tx, Write, func(tx *Tx) {
					src, dst := ZSet{keyNamed(tx, from)}, ZSet{keyNamed(tx, to)}
					switch {
					case step%300 == 0:
						src.CopyTo(keyNamed(tx, own))
					case src.Len() > 0:
						member, score := src.At(rng.IntN(src.Len()))
						member = slices.Clone(member)
						dst.Load(member, score)
						src.Remove(member)
						dst.Put(member, score)
						keyNamed(tx, own).SetString(bytes.Repeat(member, 10), NoDeadline)
					}
				}, from, to, own)
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	if stats := h.store.Stats(); stats.HotBytes > 4*stats.HotLimitBytes || stats.DiskReads == 0 {
		t.Errorf("the tier did not spill: %+v", stats)
	}
	h.restart()
	total := 0
	for i := range sets {
		h.run(Read, func(tx *Tx) { total += ZSet{keyNamed(tx, fmt.Sprint(i))}.Len() }, fmt.Sprint(i))
	}
	if total != tokens {
		t.Errorf("%d of %d tokens are left", total, tokens)
	}
	h.must(h.store.Check())
}

func TestMassFieldExpiryStaysWithinTheTier(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs many times the tier in fields")
	}
	const n = 60_000
	h := newHarness(t, Options{MemoryBytes: 2 << 20})
	for from := 0; from < n; from += 100 {
		h.run(Write, func(tx *Tx) {
			for i := from; i < from+100; i++ {
				Hash{keyNamed(tx, "h")}.Put(numbered(i), nil, tx.Now()+1)
			}
		}, "h")
	}
	h.chill()
	h.nowMs.Add(2)
	before := h.store.Stats().Checkpoints
	h.run(Read, func(tx *Tx) {
		if keyNamed(tx, "h").Exists() {
			t.Error("the hash outlived its fields")
		}
	}, "h")
	if during := h.store.Stats().Checkpoints - before; during < 3 {
		t.Errorf("only %d checkpoints made room for the deletions", during)
	}
}

// While one key is renamed back and forth, there is always exactly one.
func TestSizeAndRandomKeyNeverSeeHalfACommand(t *testing.T) {
	h := newHarness(t, Options{})
	h.set("a", "v", NoDeadline)
	var renamer sync.WaitGroup
	var done atomic.Bool
	renamer.Go(func() {
		defer done.Store(true)
		tx, from, to := h.store.NewTx(nil), "a", "b"
		for range 20_000 {
			if err := runOn(tx, Write, func(tx *Tx) { keyNamed(tx, from).MoveTo(keyNamed(tx, to)) }, from, to); err != nil {
				t.Error(err)
			}
			from, to = to, from
		}
	})
	defer renamer.Wait()
	for !done.Load() {
		h.run(Read, func(tx *Tx) {
			_, found := tx.RandomKey()
			if keys, _ := h.store.Size(0); keys != 1 || !found {
				t.Fatalf("there are %d keys, and RandomKey found one: %v", keys, found)
			}
		})
	}
}

func TestAViewLocksItsKeysBeforeItsSnapshot(t *testing.T) {
	h := newHarness(t, Options{TinyLayout: true})
	h.set("k", "old", NoDeadline)
	h.run(Read, func(tx *Tx) {
		r := keyNamed(tx, "k").r
		if tx.newView(r); r.obj == nil {
			t.Error("the evictor could drop changes that the snapshot lacks")
		}
	}, "k")
}
