package kv

import (
	"encoding/binary"
	"iter"

	"github.com/cairndb/cairn/codec"
)

// Stream is a key as a stream. It is always large: pages of entries in the main tree, and rows for
// its groups and receipts in the other. It exists from Create on, with or without entries.
//
// Methods that take a rank may pause, and those that take an id or a name never do. What the latter
// have read thus stays in memory, and a command may use it again after its first change.
type Stream struct{ Key }

// The stored types that a stream hands out.
type (
	// StreamID names an entry.
	StreamID = codec.StreamID
	// StreamHeader is a stream's own counters.
	StreamHeader = codec.StreamHeader
	// Pending is an entry that has been delivered but not acknowledged.
	Pending = codec.Pending
)

// StreamChange says what a command did to a stream.
type StreamChange uint8

// The bits of a StreamChange.
const (
	StreamAdded StreamChange = 1 << iota
	StreamTrimmed
	StreamDeleted
	StreamNewConsumer
	streamBookkeeping
)

// Unseen reports a change to a stream's groups or counters alone. Redis tells neither WATCH nor
// tracking clients of those.
func (c Change) Unseen() bool {
	return c.Stream != 0 && c.Stream&(StreamAdded|StreamTrimmed|StreamDeleted) == 0 && c.Before == KindStream
}

// AsStream returns the key as a stream, or ErrWrongType.
func (k Key) AsStream() (Stream, error) { return Stream{k}, k.expect(KindStream) }

// Stream opens a key as a stream.
func (tx *Tx) Stream(name []byte) (Stream, error) { return tx.Key(name).AsStream() }

// decoded unwinds the transaction if stored bytes were malformed.
func decoded[T any](value T, err error) T {
	must(err)
	return value
}

// Create makes a missing key an empty stream.
func (s Stream) Create(h *StreamHeader) {
	s.r.makeLarge(KindStream, codec.Handle{})
	clear(s.r.splice(codec.StreamSerialAt, 0, codec.StreamHeaderAt-codec.StreamSerialAt))
	s.SetHeader(h)
}

// Header returns the stream's counters.
func (s Stream) Header() StreamHeader {
	if !s.Exists() {
		return StreamHeader{}
	}
	return decoded(codec.DecodeStreamHeader(s.r.e.value()[codec.StreamHeaderAt:]))
}

// SetHeader replaces the stream's counters.
func (s Stream) SetHeader(h *StreamHeader) {
	var buf [codec.MaxStreamHeaderSize]byte
	header := codec.AppendStreamHeader(buf[:0], h)
	copy(s.r.splice(codec.StreamHeaderAt, s.r.e.valueLen()-codec.StreamHeaderAt, len(header)), header)
	s.r.stream |= streamBookkeeping
}

// nextSerial is the number that takeSerial will give. Serials name groups and consumers, and break ties in time.
func (s Stream) nextSerial() uint64 {
	return binary.BigEndian.Uint64(s.r.e.value()[codec.StreamSerialAt:]) + 1
}

func (s Stream) takeSerial() uint64 {
	serial := s.nextSerial()
	binary.BigEndian.PutUint64(s.r.splice(codec.StreamSerialAt, 8, 8), serial)
	return serial
}

// StreamEntry is an entry, whose bytes are borrowed.
type StreamEntry struct {
	ID      StreamID
	Node    int64 // see codec.StreamNode
	Len     int   // how many fields it has
	records []byte
}

func streamEntry(key, value []byte) StreamEntry {
	e := StreamEntry{ID: codec.StreamIDAtEnd(key)}
	e.Node, e.Len, e.records = codec.SplitStreamEntry(value)
	return e
}

// Fields yields the entry's fields and their values.
func (e StreamEntry) Fields() iter.Seq2[[]byte, []byte] {
	return func(yield func(field, value []byte) bool) {
		for at, more := 0, true; more && at < len(e.records); {
			var field, value []byte
			field, value, at = codec.Record(e.records, at)
			more = yield(field, value)
		}
	}
}

// Len is the number of entries.
func (s Stream) Len() int { return s.r.length(mainTree) }

func (s Stream) entryKey(id StreamID) []byte { return s.hold(codec.AppendStreamID(s.blank(), id)) }

// CountBefore counts the entries below an id, which need not be in the stream.
func (s Stream) CountBefore(id StreamID, orEqual bool) int {
	if !s.Exists() {
		return 0
	}
	count, found := s.r.tree(mainTree).countBefore(s.entryKey(id))
	if found && orEqual {
		count++
	}
	return count
}

// At returns the entry at a rank.
func (s Stream) At(rank int) StreamEntry { return streamEntry(s.r.rowAt(mainTree, rank)) }

// Range yields the entries of ranks [from, to), or the same ones backwards.
func (s Stream) Range(from, to int, reverse bool) iter.Seq[StreamEntry] {
	return func(yield func(StreamEntry) bool) {
		s.r.walk(mainTree, from, to, reverse, func(key, value []byte) bool { return yield(streamEntry(key, value)) })
	}
}

// Entry looks an entry up.
func (s Stream) Entry(id StreamID) (StreamEntry, bool) {
	var p path
	key := s.entryKey(id)
	if value, ok := s.r.tree(mainTree).find(&p, key); ok {
		return streamEntry(key, value), true
	}
	return StreamEntry{}, false
}

// Has reports whether an entry is in the stream.
func (s Stream) Has(id StreamID) bool {
	_, ok := s.Entry(id)
	return ok
}

// Add appends an entry under h.LastID and h.Node, and saves h. Fields and values alternate.
func (s Stream) Add(h *StreamHeader, fields [][]byte) {
	tx := s.r.tx
	tx.valueBuf = codec.AppendStreamEntry(tx.valueBuf[:0], h.Node.Number, fields)
	s.r.tree(mainTree).push(s.entryKey(h.LastID), tx.valueBuf)
	s.SetHeader(h)
	s.r.stream |= StreamAdded
}

// Remove deletes an entry, and reports whether it was there. Pending lists keep its id.
func (s Stream) Remove(id StreamID) bool {
	if !s.removeEntry(id) {
		return false
	}
	if h := s.Header(); h.MaxDeleted.Less(id) {
		h.MaxDeleted = id
		s.SetHeader(&h)
	}
	s.r.stream |= StreamDeleted
	return true
}

func (s Stream) removeEntry(id StreamID) bool {
	var p path
	t := s.r.tree(mainTree)
	_, ok := t.find(&p, s.entryKey(id))
	if ok {
		t.remove(&p)
	}
	return ok
}
