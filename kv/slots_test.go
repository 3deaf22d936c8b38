package kv

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairndb/cairn/codec"
	hashslot "github.com/cairndb/cairn/compat/slot"
)

func (h *harness) keysInSlot(n hashslot.Slot, limit int) (names []string) {
	h.run(Read, func(tx *Tx) { tx.KeysInSlot(n, limit, func(name []byte) { names = append(names, string(name)) }) })
	slices.Sort(names)
	return names
}

// TestSlotsAgainstAModel changes keys of all lengths, with and without tags, and lists them in each way.
func TestSlotsAgainstAModel(t *testing.T) {
	starts := []string{"", "a", "ab:", "b:", "{t}", "{t}x", "u{v}", "{}", "{"}
	steps := 1500
	if testing.Short() {
		steps = 400
	}
	for _, seed := range upTo(min(*modelSeeds, steps/400)) {
		rng, h := rand.New(rand.NewPCG(uint64(seed), 2)), newHarness(t, Options{Slotted: true, TinyLayout: seed == 1})
		start := func() string { return starts[rng.IntN(len(starts))] }
		model := map[string]bool{}
		where := func(wanted func(name string) bool) []string {
			return slices.DeleteFunc(slices.Sorted(maps.Keys(model)), func(name string) bool { return !wanted(name) })
		}
		for step := range steps {
			name, other := start()+randomText(rng, 120), start()+randomText(rng, 120)
			switch n := rng.IntN(1000); {
			case n == 0:
				h.run(Write|Alone, func(tx *Tx) { tx.Flush(0) })
				clear(model)
			case n < 600:
				h.run(Write, func(tx *Tx) { keyNamed(tx, name).SetString([]byte(other), int64(n%2)*(tx.Now()+1000)) }, name)
				model[name] = true
			case n < 800 && model[name]:
				h.run(Write, func(tx *Tx) { keyNamed(tx, name).MoveTo(keyNamed(tx, other)) }, name, other)
				delete(model, name)
				model[other] = true
			default:
				h.run(Write, func(tx *Tx) { keyNamed(tx, name).Delete() }, name)
				delete(model, name)
			}
			if disturb(h, rng); step%10 != 0 {
				continue
			}

			n := hashslot.Of([]byte(other))
			want := where(func(name string) bool { return hashslot.Of([]byte(name)) == n })
			h.must(differ(h.keysInSlot(n, len(want)+1), want))
			some := slices.DeleteFunc(h.keysInSlot(n, 3), func(name string) bool { return !slices.Contains(want, name) })
			if count := h.store.CountInSlot(n); count != int64(len(want)) || len(slices.Compact(some)) != min(3, len(want)) {
				t.Fatalf("slot %d has %d keys, but counts %d and lists %d of 3", n, len(want), count, len(some))
			}

			prefix := []byte([]string{start(), other, other[:len(other)/2]}[rng.IntN(3)])
			want = where(func(name string) bool { return strings.HasPrefix(name, string(prefix)) })
			var scanned, listed []string
			for cursor, first := uint64(0), true; first || cursor != 0; first = false {
				h.run(Read, func(tx *Tx) {
					cursor = tx.Scan(cursor, prefix, 20, func(name []byte, _ Kind) { scanned = append(scanned, string(name)) })
				})
			}
			h.run(Alone, func(tx *Tx) {
				_, names := tx.Keys(prefix, func([]byte) bool { return true })
				for name := range names {
					listed = append(listed, string(name))
				}
			})
			h.must(differ(slices.Sorted(slices.Values(scanned)), want))
			h.must(differ(slices.Sorted(slices.Values(listed)), want))
			h.run(Read, func(tx *Tx) {
				if name, ok := tx.RandomKey(); ok != (len(model) > 0) || ok && !model[string(name)] {
					t.Fatalf("the random key is %.40q (%v)", name, ok)
				}
			})
		}

		h.must(h.store.Check())
		snapshot, err := h.store.Snapshot(t.Context())
		h.must(err)
		for _, prefix := range starts {
			var got []string
			h.must(snapshot.Each(0, []byte(prefix), func(name []byte, _ Key) error { got = append(got, string(name)); return nil }))
			slices.Sort(got)
			h.must(differ(got, where(func(name string) bool { return strings.HasPrefix(name, prefix) })))
		}
		snapshot.Close()
	}
}

func TestDrainingASlotDoesNotPassWhatHasGone(t *testing.T) {
	h, n := newHarness(t, Options{Slotted: true}), hashslot.Of([]byte("t"))
	for i := range 1000 {
		name := fmt.Sprint("{t}", i)
		h.run(Write, func(tx *Tx) { keyNamed(tx, name).SetString(nil, tx.Now()+1) }, name)
	}
	h.chill()
	h.nowMs.Add(10) // Lapsed keys are listed for as long as they are counted.
	for left := 1000; left > 10; left -= 10 {
		var names []string
		h.run(Read, func(tx *Tx) {
			if tx.KeysInSlot(n, 10, func(name []byte) { names = append(names, string(name)) }); tx.effort > 25*rowOverhead {
				t.Fatalf("with %d keys left, a listing passes %d", left, tx.effort/rowOverhead)
			}
		})
		h.run(Write, func(*Tx) {}, names...)
		if count := h.store.CountInSlot(n); count != int64(left-10) {
			t.Fatalf("%d keys are left, not %d", count, left-10)
		}
	}
}

func TestSlottedRows(t *testing.T) {
	h := newHarness(t, Options{Slotted: true})
	h.run(Write, func(tx *Tx) { keyNamed(tx, "foo").SetString([]byte("v"), NoDeadline) }, "foo")
	h.chill()
	p := patient{h, 1}
	if got := p.rows(codec.SpacePrefix(nil, 1)); len(got) != 1 || string(got[0]) != "\x00\x00\x00\x01\x02\x2f\x96foo" {
		t.Errorf("the rows are %q", got)
	}
	expectDamage := func(want string) {
		t.Helper()
		if err := h.store.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	h.store.keyspaces()[0].slots.add(7, 1)
	expectDamage("slot 7 of database 0 has 0 keys, but counts 1")
	p.put(p.key("\x00\x07bar"), p.get(p.key("\x2f\x96foo")))
	expectDamage("not stored under its slot, 5061")
}

func TestOnlyAnEmptyStoreChangesMode(t *testing.T) {
	for _, slotted := range []bool{false, true} {
		h := newHarness(t, Options{Slotted: slotted})
		set := func(tx *Tx) { keyNamed(tx, "k").SetString([]byte("v"), NoDeadline) }
		expectRefusal := func() {
			t.Helper()
			h.store.SyncJournal()
			opts := h.opts
			opts.FS, opts.Slotted = h.fs.CrashClone(vfs.CrashCloneCfg{}), !slotted
			s, err := Open(opts)
			if err == nil {
				err = s.Recover(func([]byte) error { return runOn(s.NewReplayTx(), Write, set, "k") })
				s.Abandon()
			}
			if _, ok := errors.AsType[*ModeError](err); !ok || !strings.Contains(err.Error(), "cairn convert --dir data --to "+ModeName(!slotted)) {
				t.Errorf("opening a store with keys in the other mode: %v", err)
			}
		}
		h.run(Write, set, "k")
		expectRefusal() // Only the journal has the key.
		h.chill()
		expectRefusal()

		h.run(Write, func(tx *Tx) { keyNamed(tx, "k").Delete() }, "k")
		h.opts.Slotted = !slotted
		h.restart()
		h.run(Write, set, "k")
		h.opts.Slotted, h.opts.Offline = slotted, true
		h.restart()
		h.must(h.store.Check())
		if marked, err := h.store.Folder().Slotted(); h.store.Slotted() == slotted || marked == slotted || err != nil {
			t.Errorf("the store is slotted: %v, and marked so: %v, %v", h.store.Slotted(), marked, err)
		}
	}
}

func TestAManifestThatShrinksLeavesNoParts(t *testing.T) {
	h := newHarness(t, Options{})
	for _, size := range []int{3 * codec.PartSize, codec.PartSize, 0} {
		h.run(Write|Alone, func(tx *Tx) { tx.SetFunctions(bytes.Repeat([]byte("f"), size)) })
		h.must(h.store.Check())
		h.restart()
	}
}
