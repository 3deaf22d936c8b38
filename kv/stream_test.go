package kv

import (
	"slices"
	"testing"

	"github.com/cairndb/cairn/codec"
)

func TestRecoveryFinishesAStreamJob(t *testing.T) {
	const entries, delivered = 900, 600
	open := func(tx *Tx) (Stream, *Group, Consumer) {
		s := Stream{keyNamed(tx, "s")}
		g, _ := s.Group([]byte("g"))
		return s, &g, g.Consumer([]byte("c"))
	}
	start := func(s Stream, job Job) {
		s.Prepare(job)
		s.Start(job)
	}
	for name, c := range map[string]struct {
		change func(Stream, *Group, Consumer)
		want   []int // entries, pending entries, and their deliveries
	}{
		"deliver":     {func(s Stream, g *Group, c Consumer) { start(s, g.DeliverJob(c, 300, entries)) }, []int{900, 900, 900}},
		"reread":      {func(s Stream, g *Group, c Consumer) { start(s, g.RereadJob(c, StreamID{Ms: 101}, 450)) }, []int{900, 600, 1050}},
		"disown":      {func(_ Stream, g *Group, c Consumer) { g.DeleteConsumer(c) }, []int{900, 0, 0}},
		"delete refs": {func(s Stream, _ *Group, _ Consumer) { start(s, s.TrimJob(500, DeleteRefs)) }, []int{400, 100, 100}},
		"acked":       {func(s Stream, _ *Group, _ Consumer) { start(s, s.TrimJob(850, AckedOnly)) }, []int{650, 600, 600}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, Options{TinyLayout: true})
			h.run(Write, func(tx *Tx) {
				s := Stream{keyNamed(tx, "s")}
				s.Create(&StreamHeader{})
				for i := range uint64(entries) {
					s.Add(&StreamHeader{LastID: StreamID{Ms: i + 1}}, [][]byte{[]byte("field"), make([]byte, 60)})
				}
				g, _ := s.Group([]byte("g"))
				g.LastID.Ms = entries
				g.Save()
				c := g.Consumer([]byte("c"))
				g.SaveConsumer(&c)
				start(s, g.DeliverJob(c, 0, delivered))
				s.FinishNow()
			}, "s")
			check := func() {
				h.run(Read, func(tx *Tx) {
					s, g, _ := open(tx)
					list := g.AllPending(0)
					got := []int{s.Len(), list.Len(), 0}
					for i := range list.Len() {
						got[2] += int(list.At(i).Deliveries)
					}
					if !slices.Equal(got, c.want) {
						t.Errorf("got %v, want %v", got, c.want)
					}
				}, "s")
				h.must(h.store.Check())
			}
			image := h.imageDuring(func(m *codec.Manifest) bool { return len(m.Trims) > 0 }, func(tx *Tx) {
				c.change(open(tx))
				tx.Conclude(false)
			}, "s")
			check()
			h.reopenFrom(image)
			check()
		})
	}
}
