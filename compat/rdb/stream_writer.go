package rdb

import (
	"bytes"
	"encoding/binary"
)

// nodeBuilder gathers the entries of a stream's node, whose header has to count them.
type nodeBuilder struct {
	first   StreamID
	entries int64
	names   [][]byte // of the first entry; slices of text
	text    []byte
	body    listpackBuilder
}

// BeginStream starts a stream, which is given in this order:
//
//	Entry* Counters (Group Pending* Consumers (Consumer ID*)* Released ID*)* Idempotence (Producer Receipt*)* ReceiptCounts
//
// A version that lacks released entries or receipts must be given none.
func (w *Writer) BeginStream(nodes int) {
	switch w.version {
	case Redis88:
		w.begin(encStream88)
	case Redis86:
		w.begin(encStream86)
	default:
		w.begin(encStream72)
	}
	w.count(nodes)
}

// Entry writes an entry, whose names and values alternate. The first one starts a node. A node is held until it ends.
func (w *Writer) Entry(id StreamID, fields [][]byte, startsNode bool) {
	n := &w.node
	if startsNode {
		w.endNode()
		n.start(id, fields)
	}
	same := len(fields) == 2*len(n.names)
	for i := 0; same && i < len(n.names); i++ {
		same = bytes.Equal(n.names[i], fields[2*i])
	}
	body, before := &n.body, n.body.items
	if same {
		body.int(entrySameNames)
	} else {
		body.int(0)
	}
	body.int(int64(id.Ms - n.first.Ms))
	body.int(int64(id.Seq - n.first.Seq))
	if !same {
		body.int(int64(len(fields) / 2))
	}
	for i, text := range fields {
		if !same || i%2 == 1 {
			body.text(text)
		}
	}
	body.int(int64(body.items - before))
	n.entries++
}

func (n *nodeBuilder) start(id StreamID, fields [][]byte) {
	n.first, n.names, n.text = id, n.names[:0], n.text[:0]
	n.body.reset()
	for i := 0; i < len(fields); i += 2 {
		at := len(n.text)
		n.text = append(n.text, fields[i]...)
		n.names = append(n.names, n.text[at:])
	}
}

func (w *Writer) endNode() {
	n, pack := &w.node, &w.pack
	if n.entries == 0 {
		return
	}
	pack.reset()
	pack.int(n.entries)
	pack.int(0)
	pack.int(int64(len(n.names)))
	for _, name := range n.names {
		pack.text(name)
	}
	pack.int(0)
	pack.buf, pack.items = append(pack.buf, n.body.buf[listpackHeaderSize:]...), pack.items+n.body.items
	w.count(streamIDSize)
	w.ID(n.first)
	w.text(pack.finish())
	n.entries = 0
}

func (w *Writer) shortID(id StreamID) {
	w.length(id.Ms)
	w.length(id.Seq)
}

// Counters ends the entries.
func (w *Writer) Counters(c StreamCounters, groups int) {
	w.endNode()
	w.length(uint64(c.Length))
	w.shortID(c.LastID)
	w.shortID(c.FirstID)
	w.shortID(c.MaxDeleted)
	w.length(uint64(c.Added))
	w.count(groups)
}

// Group starts a consumer group.
func (w *Writer) Group(g StreamGroup, pending int) {
	w.text(g.Name)
	w.shortID(g.LastID)
	w.length(uint64(g.EntriesRead))
	w.count(pending)
}

// Pending writes a group's next pending entry, in the order of ids.
func (w *Writer) Pending(p StreamPending) {
	w.ID(p.ID)
	w.int64(p.TimeMs)
	w.length(uint64(p.Deliveries))
}

// Consumers says how many consumers the group has.
func (w *Writer) Consumers(count int) { w.count(count) }

// Consumer starts a consumer, which owns some of the pending entries.
func (w *Writer) Consumer(c StreamConsumer, owned int) {
	w.text(c.Name)
	w.int64(c.SeenMs)
	w.int64(c.ActiveMs)
	w.count(owned)
}

// ID names a pending entry that is owned or released.
func (w *Writer) ID(id StreamID) {
	w.buf = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(w.buf, id.Ms), id.Seq)
	w.spill()
}

// Released says how many of the group's pending entries have no owner.
func (w *Writer) Released(count int) {
	if w.encoding >= encStream88 {
		w.count(count)
	}
}

// Idempotence says for how long, how many for each producer, and for how many producers, receipts are kept.
func (w *Writer) Idempotence(seconds, limit int64, producers int) {
	if w.encoding >= encStream86 {
		w.length(uint64(seconds))
		w.length(uint64(limit))
		w.count(producers)
	}
}

// Producer starts the receipts of a producer.
func (w *Writer) Producer(name []byte, receipts int) {
	w.text(name)
	w.count(receipts)
}

// Receipt says which entry the producer's next message became.
func (w *Writer) Receipt(message []byte, id StreamID) {
	w.text(message)
	w.shortID(id)
}

// ReceiptCounts ends the stream.
func (w *Writer) ReceiptCounts(added, duplicates int64) {
	if w.encoding >= encStream86 {
		w.length(uint64(added))
		w.length(uint64(duplicates))
	}
}
