package kv

import (
	"bytes"
	"encoding/binary"

	"github.com/cairndb/cairn/codec"
)

// pack is a small collection inside its key's entry: a count, then records. A missing key's is empty.
type pack []byte

const packHeader = 2

func (r *ref) pack() pack { return r.e.payload() }

func (p pack) len() int {
	if len(p) == 0 {
		return 0
	}
	return int(binary.BigEndian.Uint16(p))
}

// skip returns the offset n records after at.
func (p pack) skip(at, n int) int {
	for range n {
		_, _, at = codec.Record(p, at)
	}
	return at
}

// offset returns where the record of a rank starts.
func (p pack) offset(rank int) int {
	if rank == p.len() {
		return max(len(p), packHeader)
	}
	return p.skip(packHeader, rank)
}

// packed is the place of a record in a pack. For a key that is not there, it is the empty end.
type packed struct {
	value    []byte
	at, next int
	rank     int
}

func (p pack) find(key []byte) (packed, bool) {
	at, rank := packHeader, 0
	for ; at < len(p); rank++ {
		keyLen, valueLen := int(p[at]), int(p[at+1])
		if keyLen|valueLen < 0x80 {
			// Most records differ in their length or last byte, which are cheap to look at.
			if keyLen != len(key) || keyLen > 0 && p[at+1+keyLen] != key[keyLen-1] {
				at += 2 + keyLen + valueLen
				continue
			}
		}
		k, value, next := codec.Record(p, at)
		if bytes.Equal(k, key) {
			return packed{value, at, next, rank}, true
		}
		at = next
	}
	return packed{at: at, next: at, rank: rank}, false
}

// search returns the offset and rank of the first record that is not before.
func (p pack) search(before func(key, value []byte) bool) (at, rank int) {
	for at = packHeader; at < len(p); rank++ {
		key, value, next := codec.Record(p, at)
		if !before(key, value) {
			break
		}
		at = next
	}
	return at, rank
}

func (p pack) walk(from, to int, reverse bool, visit func(key, value []byte) bool) {
	at := p.offset(from)
	if !reverse {
		for more := true; more && from < to; from++ {
			var key, value []byte
			key, value, at = codec.Record(p, at)
			more = visit(key, value)
		}
		return
	}
	offsets := make([]int32, 0, 128)
	for ; from < to; from, at = from+1, p.skip(at, 1) {
		offsets = append(offsets, int32(at))
	}
	for i := len(offsets) - 1; i >= 0; i-- {
		if key, value, _ := codec.Record(p, int(offsets[i])); !visit(key, value) {
			return
		}
	}
}

// packFits reports whether a pack may hold count records, one of them with these lengths, after it
// has lost cut bytes. A value may exceed shortElement by a field's deadline.
func (r *ref) packFits(count, limit, cut, keyLen, valueLen int) bool {
	return r.tx.store.layout.packs(r.e.valueLen()-cut, count, limit, keyLen, valueLen)
}

// packs is packFits for a pack of size bytes.
func (l *layout) packs(size, count, limit, keyLen, valueLen int) bool {
	size += codec.RecordSize(keyLen, valueLen)
	short := keyLen <= shortElement && valueLen <= shortElement+binary.MaxVarintLen64
	return count <= limit && (size <= l.packBytes || short)
}

// packPut writes a record over the one at [at, next), or inserts it if that is empty.
// It creates the key, with the given form, if it is missing.
func (r *ref) packPut(form codec.Form, at, next int, key, value []byte) {
	size := codec.RecordSize(len(key), len(value))
	if r.e.kind() == KindNone {
		e := r.edit(packHeader + size)
		r.assign(form, NoDeadline, packHeader)
		clear(e.value())
	}
	codec.AppendRecord(r.splice(at, next-at, size)[:0], key, value)
	if at == next {
		r.setPackLen(r.pack().len() + 1)
	}
}

// packCut removes the count records at [at, next), and the key with the last of them.
func (r *ref) packCut(at, next, count int) {
	left := r.pack().len() - count
	if left == 0 {
		r.clear()
		return
	}
	r.splice(at, next-at, 0)
	r.setPackLen(left)
}

// packLift removes a record that is about to be put back elsewhere. The key stays, even if empty.
func (r *ref) packLift(place packed) {
	r.splice(place.at, place.next-place.at, 0)
	r.setPackLen(r.pack().len() - 1)
}

// packCutRanks removes the records of ranks [from, to).
func (r *ref) packCutRanks(from, to int) {
	p := r.pack()
	at := p.offset(from)
	r.packCut(at, p.skip(at, to-from), to-from)
}

func (r *ref) setPackLen(n int) { binary.BigEndian.PutUint16(r.e.value(), uint16(n)) }

// unpack turns a packed or missing key into a large one, and hands each old record to add.
func (r *ref) unpack(kind Kind, add func(key, value []byte)) {
	old := pack(bytes.Clone(r.pack()))
	r.makeLarge(kind, codec.Handle{})
	old.walk(0, old.len(), false, func(key, value []byte) bool {
		add(key, value)
		return true
	})
}
