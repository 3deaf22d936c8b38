package kv

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// diary is an Observer that writes down what it is told.
type diary struct{ lines []string }

func (d *diary) note(line string) { d.lines = append(d.lines, line) }

func (d *diary) Changed(tx *Tx) {
	for c := range tx.Changes() {
		d.note(fmt.Sprintf("%d %s %v>%v", c.DB, c.Name, c.Before, c.After))
	}
}

func (d *diary) Expired(_ *Tx, db int, name []byte, _ [][]byte, _ bool) {
	d.note(fmt.Sprintf("%d %s expired", db, name))
}
func (d *diary) Flushing(_ *Tx, db int) { d.note(fmt.Sprint(db, " flushing")) }
func (d *diary) Swapping(*Tx, int, int) { d.note("swapping") }
func (d *diary) Journaled(*Tx)          { d.note("journaled") }

func TestABatchReachesTheJournalAsOne(t *testing.T) {
	h, d := newHarness(t, Options{TinyLayout: true}), &diary{}
	h.fillZSet("z", 50)
	h.set("old", "v", h.nowMs.Load()+1)
	h.chill()
	h.nowMs.Add(2)
	h.tx.SetObserver(d)
	before := h.store.journal.Appended()
	h.must(h.tx.Batch(Write|Alone, func() error {
		h.run(Write, func(tx *Tx) { ZSet{keyNamed(tx, "z")}.Pop(Head, 40, func([]byte, float64) {}) }, "z")
		h.wantValue("old", "")
		h.tx.Select(3)
		h.set("k", "v", NoDeadline)
		h.run(Write|Alone, func(tx *Tx) { tx.Flush(3) })
		h.wantValue("k", "")
		if h.store.journal.Appended() != before {
			t.Error("part of the batch is in the journal")
		}
		return nil
	}))
	h.set("k", "v", NoDeadline)
	want := []string{"0 z zset>zset", "0 old expired", "3 k none>string", "3 flushing", "journaled", "3 k none>string", "journaled"}
	if !slices.Equal(d.lines, want) {
		t.Errorf("observed %q", d.lines)
	}

	var replayed []string
	h.replay = func(_ *Tx, command []byte) error {
		lines := strings.Fields(string(command))
		replayed = append(replayed, lines[len(lines)-1])
		return nil
	}
	h.store.SyncJournal()
	h.reopenFrom(h.fs.CrashClone(vfs.CrashCloneCfg{}))
	if want := []string{"0", "TEST", "old", "3", "TEST", "TEST", "TEST"}; !slices.Equal(replayed, want) {
		t.Errorf("replayed %q", replayed)
	}
}

func TestABatchThatReadsColdKeysStaysWithinTheTier(t *testing.T) {
	const n = 5000
	h, value := newHarness(t, Options{MemoryBytes: 1 << 20}), strings.Repeat("v", 1000)
	for i := range n {
		h.set(fmt.Sprint(i), value, NoDeadline)
	}
	h.chill()
	h.must(h.tx.Batch(Read|Alone, func() error {
		for i := range n {
			h.wantValue(fmt.Sprint(i), value)
		}
		return nil
	}))
	if stats := h.store.Stats(); stats.HotBytes > 2*stats.HotLimitBytes {
		t.Errorf("the tier holds %d bytes, and its limit is %d", stats.HotBytes, stats.HotLimitBytes)
	}
}
