package dataset

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"github.com/cairndb/cairn/compat/rdb"
	"github.com/cairndb/cairn/kv"
)

// A piece is a DUMP payload of part of a value. Adding a value's pieces to an empty key, in order, gives what
// restoring the whole would. A stream's entries come first, then each group's consumers, its pending entries and
// those that were handed back, and last the receipts.

var errMisfit = errors.New("damaged data: a piece does not go with those before it")

// ReadPiece adds the reader's current value to a key that has the earlier pieces. After an error the key must not be used.
func ReadPiece(r *rdb.Reader, partial kv.Key) error {
	value := r.Record().Value
	if partial.Exists() && partial.Kind().String() != value.Type.String() {
		return errMisfit
	}
	value.Verbatim = false
	v := &pieceReader{valueReader: valueReader{value: value, streamReader: streamReader{s: kv.Stream{Key: partial}}, key: partial}}
	switch partial.Kind() {
	case kv.KindString:
		v.start = int64(kv.String{Key: partial}.Len())
	case kv.KindStream:
		v.header.StreamHeader = v.s.Header()
	}
	return r.ReadValue(v)
}

// pieceReader checks what the RDB reader cannot, which sees one piece at a time.
type pieceReader struct {
	valueReader
	start int64 // of a string's piece
}

func (v *pieceReader) Piece(piece []byte, offset, size int64) error {
	return v.valueReader.Piece(piece, v.start+offset, size)
}

func (v *pieceReader) Entry(e *rdb.StreamEntry) error {
	if v.s.Exists() && !v.header.LastID.Less(kv.StreamID(e.ID)) {
		return errMisfit
	}
	return v.valueReader.Entry(e)
}

func (v *pieceReader) Counters(c rdb.StreamCounters) error {
	if kv.StreamID(c.LastID).Less(v.header.LastID) || c.Added < int64(v.s.Len()) {
		return errMisfit
	}
	return v.valueReader.Counters(c)
}

func (v *pieceReader) Group(g rdb.StreamGroup) error { return orRepeated(v.valueReader.Group(g)) }

func (v *pieceReader) Consumer(c rdb.StreamConsumer) error {
	err := v.valueReader.Consumer(c)
	if err == errRepeatedName {
		v.owner = v.group.Consumer(c.Name).Number
	}
	return orRepeated(err)
}

// orRepeated lets a group or consumer come in several pieces.
func orRepeated(err error) error {
	if err == errRepeatedName {
		return nil
	}
	return err
}

func (v *pieceReader) Pending(p rdb.StreamPending) error {
	if _, repeated := v.group.Pending(kv.StreamID(p.ID)); repeated {
		return errMisfit
	}
	return v.valueReader.Pending(p)
}

// itemBytes is what an item counts for beyond its texts. It bounds the rows that one piece makes.
const itemBytes = 64

// item is an element that waits for its piece, whose header has to count it. Its kind decides which fields it uses.
type item struct {
	texts      [][]byte
	score      float64
	deadline   int64
	id         kv.StreamID
	startsNode bool
	consumer   rdb.StreamConsumer
	pending    kv.Pending
}

// pieceWriter cuts a value into pieces. It is the rdb.Visitor for all but streams.
type pieceWriter struct {
	rdb.Discard
	limit int
	give  func(piece []byte) error
	write func(w *rdb.Writer) // the items
	err   error

	items []item
	texts [][]byte
	data  []byte
	out   bytes.Buffer
}

// WritePieces gives a key's value in pieces of about so many bytes, until give fails. An element is never cut, and
// neither is a stream's node. A piece is valid until give returns.
func WritePieces(k kv.Key, limit int, give func(piece []byte) error) error {
	p := &pieceWriter{limit: limit, give: give}
	switch k.Kind() {
	case kv.KindStream:
		return (&streamCutter{pieceWriter: p, s: kv.Stream{Key: k}}).cut()
	case kv.KindString:
		p.write = func(w *rdb.Writer) {
			w.Compress = true // A sparse string is mostly zeros.
			w.String(p.data)
		}
	default:
		p.write = func(w *rdb.Writer) { p.writeCollection(w, k.Kind()) }
	}
	if Visit(k, p) == nil {
		p.flushRest()
	}
	return p.err
}

func (p *pieceWriter) writeCollection(w *rdb.Writer, kind kv.Kind) {
	switch count := len(p.items); kind {
	case kv.KindList:
		w.BeginList(count)
	case kv.KindSet:
		w.BeginSet(count, false)
	case kv.KindZSet:
		w.BeginZSet(count)
	case kv.KindHash:
		earliest := kv.NoDeadline
		for i := range p.items {
			if ms := p.items[i].deadline; ms != kv.NoDeadline {
				earliest = min(ms, cmp.Or(earliest, ms))
			}
		}
		w.BeginHash(count, earliest, false)
	}
	for i := range p.items {
		switch it := &p.items[i]; kind {
		case kv.KindZSet:
			w.Scored(it.texts[0], it.score)
		case kv.KindHash:
			w.Field(it.texts[0], it.texts[1], it.deadline)
		default:
			w.Element(it.texts[0])
		}
	}
	w.End()
}

func (p *pieceWriter) Piece(piece []byte, _, _ int64) error { return p.add(item{}, piece) }

func (p *pieceWriter) Element(element []byte) error { return p.add(item{}, element) }

func (p *pieceWriter) Scored(member []byte, score float64) error {
	return p.add(item{score: score}, member)
}

func (p *pieceWriter) Field(field, value []byte, expireMs int64) error {
	return p.add(item{deadline: expireMs}, field, value)
}

// hold copies an item's texts, which are borrowed.
func (p *pieceWriter) hold(it item, texts ...[]byte) {
	first := len(p.texts)
	for _, text := range texts {
		p.data = append(p.data, text...)
		p.texts = append(p.texts, p.data[len(p.data)-len(text):])
	}
	it.texts = p.texts[first:]
	p.items = append(p.items, it)
}

func (p *pieceWriter) full() bool { return len(p.data)+itemBytes*len(p.items) >= p.limit }

func (p *pieceWriter) add(it item, texts ...[]byte) error {
	if p.hold(it, texts...); p.full() {
		p.flush()
	}
	return p.err
}

func (p *pieceWriter) flushRest() {
	if len(p.items) > 0 {
		p.flush()
	}
}

func (p *pieceWriter) flush() {
	if p.err == nil {
		p.out.Reset()
		w := rdb.NewPayloadWriter(&p.out, rdb.Redis88)
		p.write(w)
		if p.err = w.Close(); p.err == nil {
			p.err = p.give(p.out.Bytes())
		}
	}
	p.items, p.texts, p.data = p.items[:0], p.texts[:0], p.data[:0]
}

// streamCutter writes each piece of a stream as a stream that has only one kind of item.
type streamCutter struct {
	*pieceWriter
	s        kv.Stream
	header   kv.StreamHeader
	counters rdb.StreamCounters // the stream's own, but with no entries
}

func (c *streamCutter) cut() error {
	c.header, c.counters = c.s.Header(), countersOf(c.s)
	c.counters.Length = 0
	c.cutEntries()
	for i := 0; i < c.s.GroupCount() && c.err == nil; i++ {
		g := c.s.GroupAt(i)
		c.cutConsumers(&g)
		c.cutOwned(&g)
		c.cutReleased(&g)
	}
	c.cutReceipts()
	return c.err
}

// end writes what follows the groups.
func (c *streamCutter) end(w *rdb.Writer, receipts []item) {
	w.Idempotence(c.header.ReceiptSeconds, c.header.ReceiptLimit, len(receipts))
	for i := range receipts {
		w.Producer(receipts[i].texts[0], 1)
		w.Receipt(receipts[i].texts[1], rdb.StreamID(receipts[i].id))
	}
	w.ReceiptCounts(c.header.ReceiptsAdded, c.header.Duplicates)
}

func (c *streamCutter) cutEntries() {
	nodes := 0
	c.write = func(w *rdb.Writer) {
		w.BeginStream(nodes)
		for i := range c.items {
			w.Entry(rdb.StreamID(c.items[i].id), c.items[i].texts, c.items[i].startsNode)
		}
		counters := c.counters
		counters.Length, counters.LastID = int64(len(c.items)), rdb.StreamID(c.items[len(c.items)-1].id)
		w.Counters(counters, 0)
		c.end(w, nil)
		nodes = 0
	}
	eachEntry(c.s, func(id kv.StreamID, fields [][]byte, startsNode bool) bool {
		if startsNode {
			if c.full() {
				fields = slices.Clone(fields) // Giving a piece may pause.
				for i := range fields {
					fields[i] = bytes.Clone(fields[i])
				}
				c.flush()
			}
			nodes++
		}
		c.hold(item{id: id, startsNode: startsNode}, fields...)
		return c.err == nil
	})
	c.flushRest()
}

// beginGroup makes the next pieces hold a group. The rest of each is written by what follows its pending entries.
func (c *streamCutter) beginGroup(g *kv.Group, pending bool, rest func(w *rdb.Writer)) {
	c.write = func(w *rdb.Writer) {
		var listed []item
		if pending {
			listed = slices.SortedFunc(slices.Values(c.items), func(a, b item) int {
				return cmp.Or(cmp.Compare(a.id.Ms, b.id.Ms), cmp.Compare(a.id.Seq, b.id.Seq))
			})
		}
		w.BeginStream(0)
		w.Counters(c.counters, 1)
		w.Group(rdb.StreamGroup{Name: g.Name, LastID: rdb.StreamID(g.LastID), EntriesRead: g.EntriesRead}, len(listed))
		for i := range listed {
			p := &listed[i].pending
			w.Pending(rdb.StreamPending{ID: rdb.StreamID(p.ID), TimeMs: p.TimeMs, Deliveries: p.Deliveries})
		}
		rest(w)
		c.end(w, nil)
	}
}

func (c *streamCutter) cutConsumers(g *kv.Group) {
	c.beginGroup(g, false, func(w *rdb.Writer) {
		w.Consumers(len(c.items))
		for i := range c.items {
			c.items[i].consumer.Name = c.items[i].texts[0]
			w.Consumer(c.items[i].consumer, 0)
		}
		w.Released(0)
	})
	for consumer := range g.Consumers {
		if c.add(item{consumer: rdb.StreamConsumer{SeenMs: consumer.SeenMs, ActiveMs: consumer.ActiveMs}}, consumer.Name) != nil {
			break
		}
	}
	c.flush() // A group may have nothing else.
}

// cutOwned names each entry's consumer anew, which the reader takes as the same one.
func (c *streamCutter) cutOwned(g *kv.Group) {
	c.beginGroup(g, true, func(w *rdb.Writer) {
		w.Consumers(len(c.items))
		for i := range c.items {
			w.Consumer(rdb.StreamConsumer{Name: c.items[i].texts[0]}, 1)
			w.ID(rdb.StreamID(c.items[i].id))
		}
		w.Released(0)
	})
	for i, all := 0, g.AllPending(0); i < all.Len() && c.err == nil; i++ {
		if p := all.At(i); p.Owner != 0 {
			c.err = c.add(item{id: p.ID, pending: p}, g.ConsumerName(p.Owner))
		}
	}
	c.flushRest()
}

func (c *streamCutter) cutReleased(g *kv.Group) {
	c.beginGroup(g, true, func(w *rdb.Writer) {
		w.Consumers(0)
		w.Released(len(c.items))
		for i := range c.items {
			w.ID(rdb.StreamID(c.items[i].id))
		}
	})
	for i, count, byTime := 0, g.UnownedCount(), g.PendingByTime(); i < count && c.err == nil; i++ {
		p, _ := g.Pending(byTime.At(i).ID)
		c.err = c.add(item{id: p.ID, pending: p})
	}
	c.flushRest()
}

func (c *streamCutter) cutReceipts() {
	c.write = func(w *rdb.Writer) {
		w.BeginStream(0)
		w.Counters(c.counters, 0)
		c.end(w, c.items)
	}
	for producer, receipts := range c.s.Producers {
		for _, r := range receipts {
			if c.add(item{id: r.ID}, producer, r.Name) != nil {
				return
			}
		}
	}
	c.flush() // It has the counters, if nothing else.
}
