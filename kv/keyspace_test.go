package kv

import (
	"sync"
	"testing"
	"time"

	"github.com/cairndb/cairn/codec"
)

func TestAverageTTLOutlastsARestart(t *testing.T) {
	h := newHarness(t, Options{})
	for name, ms := range map[string]int64{"a": 10_000, "b": 21_000} {
		h.run(Write, func(tx *Tx) { tx.Key([]byte(name)).SetString([]byte("v"), tx.Now()+ms) }, name)
	}
	h.restart()
	h.nowMs.Add(500)
	if got := h.store.AverageTTLMs(0); got != 15_000 {
		t.Errorf("got %d ms", got)
	}

	space := h.store.keyspaces()[0]
	counts := space.describe()
	defer space.restore(counts)
	space.restore(codec.Keyspace{Keys: 2, Expiring: 2, DeadlineSeconds: -1})
	space.deadlines.Add(counts.DeadlineSeconds)
	if got := h.store.AverageTTLMs(0); got != 0 {
		t.Errorf("a sum that was never taken gives %d ms", got)
	}
}

func TestDelaysAreReported(t *testing.T) {
	h := newHarness(t, Options{})
	var events sync.Map
	h.store.WatchDelays(func(event string, _ time.Duration) { events.Store(event, true) })
	h.run(Write, func(tx *Tx) { tx.Key([]byte("k")).SetString([]byte("v"), NoDeadline) }, "k")
	h.restart()
	for _, event := range []string{"checkpoint-cut", "journal-sync"} {
		if _, seen := events.Load(event); !seen {
			t.Errorf("no %s", event)
		}
	}
}
