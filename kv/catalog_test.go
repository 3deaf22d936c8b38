package kv

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/cairndb/cairn/codec"
)

// rowsOnDisk adds the keys of the rows that Pebble shows, and of a missing neighbour of each.
func rowsOnDisk(h *harness, seen map[string]bool) {
	iter, err := h.store.db.NewIter(nil)
	h.must(err)
	for ok := iter.First(); ok; ok = iter.Next() {
		const kind = 4 // is odd for the further parts of long rows
		if key := iter.Key(); len(key) < codec.MaxKey && key[kind]%2 == 0 {
			seen[string(key)], seen[string(key)+"~"] = true, true
		}
	}
	h.must(iter.Close())
}

func TestTheCatalogAgreesWithPebble(t *testing.T) {
	h := newHarness(t, Options{TinyLayout: true})
	random, seen := rand.New(rand.NewPCG(1, 2)), map[string]bool{}
	verdicts := map[verdict]int{}
	for round := range 16 {
		for range 60 {
			name := fmt.Sprint("key", random.IntN(150))
			h.run(Write, func(tx *Tx) {
				key := keyNamed(tx, name)
				if key.Delete(); random.IntN(4) > 0 {
					for field := range random.IntN(6) {
						Hash{key}.Put(fmt.Append(nil, field), []byte(strings.Repeat("v", random.IntN(900))), NoDeadline)
					}
				}
			}, name)
		}
		h.chill()
		switch round % 8 {
		case 2: // Compactions then keep several versions of a row in one table.
			snapshot := h.store.db.NewSnapshot()
			defer func() { h.must(snapshot.Close()) }()
		case 4, 5:
			h.must(h.store.compact(t.Context(), []byte{0}, []byte{0xFF}))
		}
		h.store.renewCatalog(h.store.committed.Load())
		rowsOnDisk(h, seen)
		for row := range seen {
			section, key := []byte(row[:5]), []byte(row[5:])
			var got, want []byte
			exists := disk{h.store.db}.get(section, key, func(value []byte) { want = bytes.Clone(value) })
			v := h.store.peek(section, key, true, func(value []byte) { got = bytes.Clone(value) })
			if verdicts[v]++; v != rowUnknown && (exists != (v == rowFound) || !bytes.Equal(got, want)) {
				t.Fatalf("round %d, row %q: the catalog says %d and %q, Pebble %v and %q", round, row, v, got, exists, want)
			}
		}
	}
	if verdicts[rowFound] == 0 || verdicts[rowAbsent] == 0 {
		t.Errorf("the catalog settled too little: %v", verdicts)
	}
}

func TestTheFiltersSpareMostMisses(t *testing.T) {
	h := newHarness(t, Options{})
	const rounds, each = 6, 300
	name := func(i int) string { return fmt.Sprint("key", i*7919%10007) }
	for i := range rounds * each {
		if putString(t, h.tx, name(i), "v"); i%each == each-1 {
			h.chill()
		}
	}
	h.restart()
	h.store.renewCatalog(h.store.committed.Load())
	// The files have no page cache to ask, so whatever needs a block is unknown.
	falseMatches, section := 0, codec.KeySection(nil, h.store.keyspaces()[0].id)
	for i := range (rounds + 1) * each {
		switch absent := h.store.peek(section, []byte(name(i)), false, nil) == rowAbsent; {
		case absent && i < rounds*each:
			t.Fatalf("the filters hide %s", name(i))
		case !absent && i >= rounds*each:
			falseMatches++
		}
	}
	if falseMatches > each/10 {
		t.Errorf("the filters match %d of %d missing keys", falseMatches, each)
	}
}

func TestTablesWithoutRoomForAnIndexAreLeftToPebble(t *testing.T) {
	h := newFilledHarness(t)
	h.chill()
	h.store.renewCatalog(h.store.committed.Load())
	for _, run := range h.store.cataloguer.current.Load().runs {
		for _, table := range run {
			h.store.cataloguer.mu.Lock()
			table.close()
			h.store.cataloguer.mu.Unlock()
		}
	}
	h.run(Read, func(tx *Tx) {
		if got := (String{keyNamed(tx, "a")}).Bytes(); string(got) != oldData["a"] {
			t.Errorf("got %q", got)
		}
	}, "a")
}
