package dataset

import (
	"github.com/cairndb/cairn/compat/rdb"
	"github.com/cairndb/cairn/kv"
)

// maxNodeBytes ends a node that the settings let grow without limit, since a node is held in memory.
const maxNodeBytes = 1 << 20

// eachEntry visits a stream's entries, and tells which of them start a node.
func eachEntry(s kv.Stream, visit func(id kv.StreamID, fields [][]byte, startsNode bool) bool) {
	var node int64
	var fields [][]byte
	bytes := maxNodeBytes
	for e := range s.Range(0, s.Len(), false) {
		starts := e.Node != node || bytes >= maxNodeBytes
		if starts {
			node, bytes = e.Node, 0
		}
		fields = appendFields(fields[:0], e)
		bytes += textBytes(fields)
		if !visit(e.ID, fields, starts) {
			return
		}
	}
}

// writeStream reads the entries twice, because the number of nodes comes first.
func (v *valueWriter) writeStream(s kv.Stream) {
	w, nodes := v.w, 0
	eachEntry(s, func(_ kv.StreamID, _ [][]byte, startsNode bool) bool {
		if startsNode {
			nodes++
		}
		return w.Err() == nil
	})
	w.BeginStream(nodes)
	eachEntry(s, func(id kv.StreamID, fields [][]byte, startsNode bool) bool {
		w.Entry(rdb.StreamID(id), fields, startsNode)
		return w.Err() == nil
	})

	groups := s.GroupCount()
	w.Counters(countersOf(s), groups)
	for i := 0; i < groups && w.Err() == nil; i++ {
		g := s.GroupAt(i)
		v.writeGroup(&g)
	}

	h, producers := s.Header(), 0
	for range s.Producers {
		producers++
	}
	w.Idempotence(h.ReceiptSeconds, h.ReceiptLimit, producers)
	for producer, receipts := range s.Producers {
		w.Producer(producer, len(receipts))
		for _, r := range receipts {
			w.Receipt(r.Name, rdb.StreamID(r.ID))
		}
	}
	w.ReceiptCounts(h.ReceiptsAdded, h.Duplicates)
}

func (v *valueWriter) writeGroup(g *kv.Group) {
	w, pending := v.w, g.AllPending(0)
	w.Group(rdb.StreamGroup{Name: g.Name, LastID: rdb.StreamID(g.LastID), EntriesRead: g.EntriesRead}, pending.Len())
	for i := 0; i < pending.Len() && w.Err() == nil; i++ {
		p := pending.At(i)
		w.Pending(rdb.StreamPending{ID: rdb.StreamID(p.ID), TimeMs: p.TimeMs, Deliveries: p.Deliveries})
	}
	w.Consumers(g.ConsumerCount())
	for c := range g.Consumers {
		owned := g.AllPending(c.Number)
		w.Consumer(rdb.StreamConsumer{Name: c.Name, SeenMs: c.SeenMs, ActiveMs: c.ActiveMs}, owned.Len())
		v.writeIDs(owned, owned.Len())
	}
	released := g.UnownedCount()
	w.Released(released)
	v.writeIDs(g.PendingByTime(), released)
}

func (v *valueWriter) writeIDs(list kv.PendingList, count int) {
	for i := 0; i < count && v.w.Err() == nil; i++ {
		v.w.ID(rdb.StreamID(list.At(i).ID))
	}
}
