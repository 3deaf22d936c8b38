package kv

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/cairndb/cairn/codec"
)

func TestTheFiltersHideNoRowAndSpareMostMisses(t *testing.T) {
	h := newHarness(t, Options{})
	const rounds, each = 6, 300
	name := func(i int) string { return fmt.Sprint("key", i*7919%10007) }
	mayHold := func(i int) bool {
		for {
			key := append(codec.KeySection(nil, h.store.keyspaces()[0].id), name(i)...)
			if may, informed := h.store.mayHold(key); informed {
				return may
			}
			runtime.Gosched()
		}
	}
	for round := range rounds {
		for i := range each {
			putString(t, h.tx, name(round*each+i), "v")
		}
		if h.chill(); round == 3 {
			h.restart()
		}
		falseMatches := 0
		for i := range (round + 2) * each {
			if stored := i < (round+1)*each; stored && !mayHold(i) {
				t.Fatalf("after round %d the filters hide %s", round, name(i))
			} else if !stored && mayHold(i) {
				falseMatches++
			}
		}
		if falseMatches > each/10 {
			t.Errorf("after round %d the filters match %d of %d missing keys", round, falseMatches, each)
		}
	}
}
