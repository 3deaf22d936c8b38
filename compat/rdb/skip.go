package rdb

import "encoding/binary"

// moduleName decodes the nine characters in the top 54 bits of a module type's id.
func moduleName(id uint64) string {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
	var name [9]byte
	for i := range name {
		name[i] = alphabet[id>>(58-6*i)&63]
	}
	return string(name[:])
}

func (r *Reader) skipModuleFields() {
	const end, signed, unsigned, float, double, text = 0, 1, 2, 3, 4, 5
	for {
		switch r.in.length() {
		case end:
			return
		case signed, unsigned:
			r.in.length()
		case float:
			r.in.take(4)
		case double:
			r.in.take(8)
		case text:
			r.pieces(Discard{})
		default:
			damaged("a module's data has a field of an unknown kind")
		}
	}
}

func (r *Reader) skipArray() {
	const text, integer, double, shortText = 0, 1, 2, 3
	in := &r.in
	count := in.length()
	if hasCursor := in.length() != 0; hasCursor {
		in.length()
	}
	for range count {
		in.length() // the index
		switch in.length() {
		case text, shortText:
			r.pieces(Discard{})
		case integer, double:
			in.take(8)
		default:
			damaged("an array has an element of an unknown kind")
		}
	}
}

// skipKeyMeta passes over what modules have attached to a key, if they allow that, or over Valkey's note of
// the slots that it was importing.
func (r *Reader) skipKeyMeta() {
	in := &r.in
	if r.version == Valkey {
		r.pieces(Discard{})
		for range in.length() {
			in.skipLengths(2)
		}
		return
	}
	for range in.length() {
		if mayIgnore := binary.LittleEndian.Uint32(in.take(4))&1 != 0; !mayIgnore {
			failf("a key has metadata that only its module can load")
		}
		r.skipModuleFields()
	}
}

// Discard is a Visitor that ignores all. Embed it to implement only some methods.
type Discard struct{}

// Piece does nothing.
func (Discard) Piece([]byte, int64, int64) error { return nil }

// Element does nothing.
func (Discard) Element([]byte) error { return nil }

// Scored does nothing.
func (Discard) Scored([]byte, float64) error { return nil }

// Field does nothing.
func (Discard) Field(_, _ []byte, _ int64) error { return nil }

// Entry does nothing.
func (Discard) Entry(*StreamEntry) error { return nil }

// Counters does nothing.
func (Discard) Counters(StreamCounters) error { return nil }

// Group does nothing.
func (Discard) Group(StreamGroup) error { return nil }

// Pending does nothing.
func (Discard) Pending(StreamPending) error { return nil }

// Consumer does nothing.
func (Discard) Consumer(StreamConsumer) error { return nil }

// Owned does nothing.
func (Discard) Owned(StreamID) error { return nil }

// Released does nothing.
func (Discard) Released(StreamID) error { return nil }

// Idempotence does nothing.
func (Discard) Idempotence(_, _ int64) error { return nil }

// Receipt does nothing.
func (Discard) Receipt(_, _ []byte, _ StreamID) error { return nil }

// ReceiptCounts does nothing.
func (Discard) ReceiptCounts(_, _ int64) error { return nil }
