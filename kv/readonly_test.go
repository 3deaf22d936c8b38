package kv

import (
	"errors"
	"fmt"
	"maps"
	"testing"
)

func TestReplicaHidesLapsedFields(t *testing.T) {
	for _, c := range []struct{ fields, liveEvery int }{{9, 3}, {9, 100}, {1500, 2}, {1500, 400}, {1500, 2000}} {
		h := newHarness(t, Options{})
		soon, live := h.nowMs.Load()+10, map[string]bool{}
		h.run(Write, func(tx *Tx) {
			for i := 1; i <= c.fields; i++ {
				field, deadline := fmt.Sprint("f", i), soon+int64(i%7)
				if i%c.liveEvery == 0 {
					live[field], deadline = true, int64(i/c.liveEvery%2)*(soon+1000)
				}
				Hash{keyNamed(tx, "h")}.Put([]byte(field), []byte("v"), deadline)
			}
		}, "h")
		h.chill()
		h.store.replica.Store(true)
		h.nowMs.Add(100)
		offset := h.store.journal.Appended()

		h.run(Write|Optional, func(tx *Tx) {
			hash := Hash{keyNamed(tx, "h")}
			if hash.Len() != len(live) || hash.Exists() != (len(live) > 0) {
				t.Errorf("%+v: the length is %d", c, hash.Len())
			}
			seen := map[string]map[string]bool{"All": {}, "At": {}, "Scan": {}, "Get": {}}
			for field := range hash.All() {
				seen["All"][string(field)] = true
			}
			for rank := range hash.Len() {
				field, _ := hash.At(rank)
				seen["At"][string(field)] = true
			}
			hash.Scan(0, 2*c.fields, func(field, _ []byte) { seen["Scan"][string(field)] = true })
			for i := range c.fields + 1 {
				if _, ok := hash.Get(fmt.Append(nil, "f", i)); ok {
					seen["Get"][fmt.Sprint("f", i)] = true
				}
			}
			for method, fields := range seen {
				if !maps.Equal(fields, live) {
					t.Errorf("%+v: %s shows %d fields, not the %d that are live", c, method, len(fields), len(live))
				}
			}
		}, "h")
		if err := runOn(h.tx, Write, func(*Tx) { t.Error("a write ran") }, "h"); !errors.Is(err, ErrReadOnly) {
			t.Errorf("a write gave %v", err)
		}
		if due, _, _ := h.store.Due(10); len(due) > 0 || h.store.journal.Appended() != offset {
			t.Errorf("%+v: %d keys are due, and the journal grew by %d", c, len(due), h.store.journal.Appended()-offset)
		}
		h.must(runOn(h.store.NewReplayTx(), Read, func(tx *Tx) {
			if n := (Hash{keyNamed(tx, "h")}).Len(); n != c.fields {
				t.Errorf("%+v: the primary's commands would find %d fields", c, n)
			}
		}, "h"))
		h.store.replica.Store(false)
	}
}
