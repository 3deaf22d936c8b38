package exporter

import (
	"strconv"

	"github.com/cairndb/cairn/commands/dataset"
	"github.com/cairndb/cairn/compat/rdb"
	"github.com/cairndb/cairn/kv"
)

func (w *commandWriter) id(id kv.StreamID) []byte {
	w.text = strconv.AppendUint(append(strconv.AppendUint(w.text[:0], id.Ms, 10), '-'), id.Seq, 10)
	return w.text
}

// stream writes a stream with its groups. Redis's own rewrite loses the pending ids and
// receipts whose entries are gone, since its commands need an entry to refer to. So those come
// first: each refers to a placeholder, and the stream then starts over from 0-0.
func (w *commandWriter) stream(s kv.Stream) error {
	if s.Len() == 0 && s.GroupCount() == 0 {
		w.create()
	}
	if err := w.receipts(s); err != nil {
		return err
	}
	for i := range s.GroupCount() {
		g := s.GroupAt(i)
		w.Words("XGROUP", "CREATE").Bytes(w.name, g.Name).Words("0", "MKSTREAM").End()
		if err := w.orphans(s, &g); err != nil {
			return err
		}
	}
	if err := dataset.Visit(s.Key, w); err != nil {
		return err
	}
	for i := range s.GroupCount() {
		g := s.GroupAt(i)
		if err := w.group(s, &g); err != nil {
			return err
		}
	}
	return nil
}

func (w *commandWriter) placeholder(id kv.StreamID) {
	w.Words("XADD").Bytes(w.name).Words("MAXLEN", "1").Bytes(w.id(id)).Words("x", "y").End()
}

// startOver trims the placeholders, which unlike XDEL leaves no mark on the stream.
func (w *commandWriter) startOver() {
	w.Words("XTRIM").Bytes(w.name).Words("MAXLEN", "0").End()
	w.Words("XSETID").Bytes(w.name).Words("0-0").End()
}

func (w *commandWriter) create() {
	w.placeholder(kv.StreamID{Seq: 1})
	w.startOver()
}

func (w *commandWriter) orphans(s kv.Stream, g *kv.Group) error {
	found, pending := false, g.AllPending(0)
	for i := 0; i < pending.Len() && w.check() == nil; i++ {
		if p := pending.At(i); !s.Has(p.ID) {
			found = true
			w.placeholder(p.ID)
			w.pending(g, p)
		}
	}
	if found {
		w.startOver()
	}
	return w.check()
}

func (w *commandWriter) group(s kv.Stream, g *kv.Group) error {
	w.Words("XGROUP", "SETID").Bytes(w.name, g.Name, w.id(g.LastID)).Words("ENTRIESREAD").Int(max(g.EntriesRead, -1)).End()
	for c := range g.Consumers {
		w.Words("XGROUP", "CREATECONSUMER").Bytes(w.name, g.Name, c.Name).End()
	}
	// In this order, those that were handed back are delivered again as they would have been.
	pending := g.PendingByTime()
	for i := 0; i < pending.Len() && w.check() == nil; i++ {
		if p := pending.At(i); p.Owner == 0 || s.Has(p.ID) {
			w.pending(g, p)
		}
	}
	return w.check()
}

func (w *commandWriter) pending(g *kv.Group, p kv.Pending) {
	if p.Owner == 0 {
		w.needs = rdb.Redis88
		w.Words("XNACK").Bytes(w.name, g.Name).Words("FAIL", "IDS", "1").Bytes(w.id(p.ID))
	} else {
		w.Words("XCLAIM").Bytes(w.name, g.Name).Bytes(g.ConsumerName(p.Owner)).Words("0").Bytes(w.id(p.ID)).Words("JUSTID", "TIME").Int(p.TimeMs)
	}
	w.Words("RETRYCOUNT").Int(p.Deliveries).Words("FORCE").End()
}

// Entry implements rdb.Visitor.
func (w *commandWriter) Entry(e *rdb.StreamEntry) error {
	w.Words("XADD").Bytes(w.name, w.id(kv.StreamID(e.ID))).Bytes(e.Fields...).End()
	return w.check()
}

// Counters implements rdb.Visitor.
func (w *commandWriter) Counters(c rdb.StreamCounters) error {
	w.Words("XSETID").Bytes(w.name, w.id(kv.StreamID(c.LastID))).Words("ENTRIESADDED").Int(c.Added).
		Words("MAXDELETEDID").Bytes(w.id(kv.StreamID(c.MaxDeleted))).End()
	return nil
}

// receipts writes what makes XADD idempotent, before the stream has any entry.
func (w *commandWriter) receipts(s kv.Stream) error {
	h := s.Header()
	if h.ReceiptSeconds != dataset.DefaultReceiptSeconds || h.ReceiptLimit != dataset.DefaultReceiptLimit {
		w.needs = max(w.needs, rdb.Redis86)
		w.create()
		w.Words("XCFGSET").Bytes(w.name).Words("IDMP-DURATION").Int(h.ReceiptSeconds).Words("IDMP-MAXSIZE").Int(h.ReceiptLimit).End()
	}
	if live, _ := s.CountReceipts(); live == 0 {
		return nil
	}
	w.needs = max(w.needs, rdb.Redis86)
	return dataset.Visit(s.Key, receiptWriter{w: w})
}

type receiptWriter struct {
	rdb.Discard
	w *commandWriter
}

// Receipt implements rdb.Visitor.
func (r receiptWriter) Receipt(producer, message []byte, id rdb.StreamID) error {
	w := r.w
	w.placeholder(kv.StreamID(id))
	w.Words("XIDMPRECORD").Bytes(w.name, producer, message, w.id(kv.StreamID(id))).End()
	w.startOver()
	return w.check()
}
