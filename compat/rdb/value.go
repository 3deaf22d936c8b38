package rdb

import (
	"math"

	"github.com/cairndb/cairn/compat/num"
)

func (r *Reader) readValue(v Visitor) {
	r.unread = false
	switch value := r.record.Value; value.Type {
	case String:
		r.pieces(v)
	case List, Set:
		r.readElements(value.encoding, v)
	case ZSet:
		r.readZSet(value.encoding, v)
	case Hash:
		r.readHash(value.encoding, v)
	case Stream:
		r.readStream(value.encoding, v)
	case Array:
		r.skipArray()
	case Module:
		r.skipModuleFields()
	}
	// One huge element does not keep its memory for the rest of the file.
	if cap(r.first)+cap(r.second) > 16*PieceSize {
		r.first, r.second = nil, nil
	}
	r.sequence = sequence{}
}

// layouts gives the layout of each encoding that is made of sequences other than listpacks.
var layouts = [256]layout{
	encHashZipmap: zipmap, encIntset: intset,
	encListZiplist: ziplist, encZSetZiplist: ziplist, encHashZiplist: ziplist, encQuicklistOfZiplists: ziplist,
}

func (r *Reader) readElements(encoding byte, v Visitor) {
	const plainNode, packedNode = 1, 2
	parts := uint64(1)
	switch encoding {
	case encList, encSet, encQuicklist, encQuicklistOfZiplists:
		parts = r.in.length()
	}
	for range parts {
		plain := encoding == encList || encoding == encSet
		if encoding == encQuicklist {
			node := r.in.length()
			plain = node == plainNode
			require(plain || node == packedNode, "a list has a node of an unknown kind")
		}
		if plain {
			check(v.Element(r.borrow(&r.first)))
			continue
		}
		for s := r.openSequence(layouts[encoding]); s.next(); {
			check(v.Element(s.item.text(&r.digits[0])))
		}
	}
}

const badScore = "a score is not a number"

func (r *Reader) readZSet(encoding byte, v Visitor) {
	if encoding == encZSet || encoding == encZSetText {
		for range r.in.length() {
			member := r.whole(&r.first)
			check(v.Scored(member, r.score(encoding)))
		}
		return
	}
	for s := r.openSequence(layouts[encoding]); s.next(); {
		member := s.item.text(&r.digits[0])
		if it := s.must(); it.integer {
			check(v.Scored(member, float64(it.number)))
		} else {
			check(v.Scored(member, parseScore(it.bytes)))
		}
	}
}

func (r *Reader) score(encoding byte) float64 {
	if encoding == encZSet {
		score := math.Float64frombits(uint64(r.in.int64()))
		require(!math.IsNaN(score), badScore)
		return score
	}
	const notANumber, plusInfinity, minusInfinity = 253, 254, 255
	size := r.in.byte()
	require(size != notANumber, badScore)
	switch size {
	case plusInfinity:
		return math.Inf(1)
	case minusInfinity:
		return math.Inf(-1)
	}
	r.second = r.in.appendBytes(r.second[:0], int(size))
	return parseScore(r.second)
}

func parseScore(text []byte) float64 {
	score, ok := num.ParseLooseFloat(text)
	require(ok && !math.IsNaN(score), badScore)
	return score
}

func (r *Reader) readHash(encoding byte, v Visitor) {
	in := &r.in
	var earliest int64
	if encoding == encHashExpiry || encoding == encHashExpiryListpack {
		earliest = in.int64()
	}
	switch {
	case encoding == encHash:
		for range in.length() {
			check(v.Field(r.whole(&r.first), r.borrow(&r.second), 0))
		}
	case encoding == encHashExpiryDraft && r.version == Valkey:
		for range in.length() {
			field, value, ms := r.whole(&r.first), r.whole(&r.second), in.int64()
			if ms == -1 {
				check(v.Field(field, value, 0))
			} else {
				// Valkey takes later times than Redis does, all of them thousands of years away.
				check(v.Field(field, value, min(max(ms, 1), maxSettableExpiryMs)))
			}
		}
	case encoding == encHashExpiryDraft || encoding == encHashExpiry:
		for range in.length() {
			ms := fieldExpiry(in.count())
			if ms != 0 && encoding == encHashExpiry {
				ms = fieldExpiry(ms + fieldExpiry(earliest) - 1)
			}
			check(v.Field(r.whole(&r.first), r.borrow(&r.second), ms))
		}
	default:
		r.readPackedHash(encoding, v)
	}
}

func (r *Reader) readPackedHash(encoding byte, v Visitor) {
	for s := r.openSequence(layouts[encoding]); s.next(); {
		field := s.item.text(&r.digits[0])
		value := s.must().text(&r.digits[1])
		var ms int64
		if encoding >= encHashExpiryListpackDraft {
			ms = fieldExpiry(s.mustInt())
		}
		check(v.Field(field, value, ms))
	}
}

func fieldExpiry(ms int64) int64 {
	require(ms >= 0 && ms <= maxFieldExpiryMs, "a field's expiry is out of range")
	return ms
}
