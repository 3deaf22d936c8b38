package kv

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"sync"
	"unsafe"

	"github.com/cairndb/cairn/codec"
)

// rows is a sequence of key and value pairs in two allocations that hold no pointers.
type rows struct {
	slots   []slot
	data    []byte // records, in the order in which they were added
	garbage int    // bytes of data that no slot points to
	shared  int    // bytes at the start of data that others may be reading
}

type slot struct {
	prefix uint64 // the key's first bytes, which decide most comparisons
	at     uint32
	flags  slotFlags
}

type slotFlags uint32

const (
	slotDirty  slotFlags = 1 << iota // written in the node's epoch
	slotFresh                        // and not on disk before it
	slotHidden                       // known to be absent, whatever the disk says
)

func keyPrefix(key []byte) uint64 {
	if len(key) >= 8 {
		return binary.BigEndian.Uint64(key)
	}
	var padded [8]byte
	copy(padded[:], key)
	return binary.BigEndian.Uint64(padded[:])
}

// rowsOf indexes count well-formed records, and keeps data.
func rowsOf(data []byte, count int) rows {
	r := rows{slots: make([]slot, count), data: data}
	at := 0
	for i := range r.slots {
		key, _, next := codec.Record(data, at)
		r.slots[i], at = slot{prefix: keyPrefix(key), at: uint32(at)}, next
	}
	return r
}

// spareRows are for runs that are read for a moment, and not kept.
var spareRows = sync.Pool{New: func() any { return new(rows) }}

// recycle returns rows to spareRows.
func (r *rows) recycle() {
	const maxKept = 1 << 20
	if r.footprint() <= maxKept {
		spareRows.Put(r)
	}
}

// reset empties the rows, and makes room for new ones.
func (r *rows) reset(count, size int) {
	*r = rows{slots: slices.Grow(r.slots[:0], count), data: slices.Grow(r.data[:0], size)}
}

func (r *rows) len() int { return len(r.slots) }

func (r *rows) row(i int) (key, value []byte) {
	key, value, _ = codec.Record(r.data, int(r.slots[i].at))
	return key, value
}

func (r *rows) key(i int) []byte {
	key, _, _ := codec.Record(r.data, int(r.slots[i].at))
	return key
}

func (r *rows) record(i int) []byte {
	at := int(r.slots[i].at)
	_, _, next := codec.Record(r.data, at)
	return r.data[at:next]
}

// bytesOf is the size of the records [from, to).
func (r *rows) bytesOf(from, to int) int {
	if from == 0 && to == len(r.slots) {
		return len(r.data) - r.garbage
	}
	size := 0
	for i := from; i < to; i++ {
		size += len(r.record(i))
	}
	return size
}

func (r *rows) footprint() int64 { return int64(cap(r.data) + cap(r.slots)*int(unsafe.Sizeof(slot{}))) }

// search finds the first row from lo on whose key is not below key. The rows must be sorted.
func (r *rows) search(lo int, key []byte) (int, bool) {
	prefix := keyPrefix(key)
	lo, hi := r.near(lo, prefix)
	for lo < hi {
		mid := int(uint(lo+hi) >> 1)
		below := r.slots[mid].prefix < prefix
		if r.slots[mid].prefix == prefix {
			order := bytes.Compare(r.key(mid), key)
			if order == 0 {
				return mid, true
			}
			below = order < 0
		}
		if below {
			lo = mid + 1
		} else {
			hi = mid
		}
	}
	return lo, false
}

// near narrows the rows from lo on to a few that include all those with a prefix. Hashes are spread evenly,
// and scores often are, so it guesses the place and strides from there. That misses the cache less than halving.
func (r *rows) near(lo int, prefix uint64) (int, int) {
	const few, firstStride = 16, 3
	slots, hi := r.slots, len(r.slots)
	if hi-lo <= few {
		return lo, hi
	}
	first, last := slots[lo].prefix, slots[hi-1].prefix
	switch {
	case prefix < first:
		return lo, lo
	case prefix > last:
		return hi, hi
	case first == last:
		return lo, hi
	}
	guess := lo + int(float64(prefix-first)/float64(last-first)*float64(hi-1-lo))
	for at, stride := guess, firstStride; at >= lo; at, stride = at-stride, 2*stride {
		if slots[at].prefix < prefix {
			lo = at + 1
		} else if slots[at].prefix > prefix {
			hi = at
		}
	}
	for at, stride := guess+firstStride, 2*firstStride; at < hi; at, stride = at+stride, 2*stride {
		if slots[at].prefix < prefix {
			lo = at + 1
		} else if slots[at].prefix > prefix {
			hi = at
		}
	}
	return lo, hi
}

func (r *rows) sort() {
	slices.SortFunc(r.slots, func(a, b slot) int {
		x, _, _ := codec.Record(r.data, int(a.at))
		y, _, _ := codec.Record(r.data, int(b.at))
		return bytes.Compare(x, y)
	})
}

// store adds a record to data. The key and value may lie in data themselves.
func (r *rows) store(key, value []byte) uint32 {
	if size := codec.RecordSize(len(key), len(value)); size > cap(r.data)-len(r.data) {
		live := len(r.data) - r.garbage
		if uint64(live)+uint64(size) > math.MaxUint32/2 {
			must(errors.New("over 2 GB of sorted-set members have one score and the same first 2 KB"))
		}
		const churnRoom = 1 << 10 // Or a few rows that come and go would be copied at every turn.
		r.compact(size + max(live/2, min(2*r.garbage, churnRoom)))
	}
	at := len(r.data)
	r.data = codec.AppendRecord(r.data, key, value)
	return uint32(at)
}

// compact moves the live records to a new buffer with room for spare more bytes.
func (r *rows) compact(spare int) {
	data := slices.Grow([]byte(nil), len(r.data)-r.garbage+spare)
	if r.garbage == 0 {
		r.data, r.shared = append(data, r.data...), 0
		return
	}
	for i := range r.slots {
		record := r.record(i)
		r.slots[i].at = uint32(len(data))
		data = append(data, record...)
	}
	r.data, r.garbage, r.shared = data, 0, 0
}

func (r *rows) insert(i int, key, value []byte, flags slotFlags) {
	s := slot{prefix: keyPrefix(key), at: r.store(key, value), flags: flags}
	if n := len(r.slots); n == cap(r.slots) {
		r.slots = append(slices.Grow([]slot(nil), n+n/2+1), r.slots...)
	}
	r.slots = r.slots[:len(r.slots)+1]
	copy(r.slots[i+1:], r.slots[i:])
	r.slots[i] = s
}

func (r *rows) add(key, value []byte, flags slotFlags) { r.insert(len(r.slots), key, value, flags) }

// replace rewrites row i, and keeps its flags.
func (r *rows) replace(i int, key, value []byte) {
	at := int(r.slots[i].at)
	oldKey, oldValue, end := codec.Record(r.data, at)
	r.slots[i].prefix = keyPrefix(key)
	// In place if it has the same size, or is the last record and differs only past its header.
	grown := len(value) - len(oldValue)
	if at >= r.shared && len(key) == len(oldKey) && codec.RecordSize(len(key), len(value)) == end-at+grown &&
		(grown == 0 || end == len(r.data) && end+grown <= cap(r.data)) {
		codec.AppendRecord(r.data[:at], key, value)
		r.data = r.data[:len(r.data)+grown]
		return
	}
	stored := r.store(key, value)
	r.slots[i].at = stored
	r.discard(end - at)
}

func (r *rows) remove(from, to int) {
	size := r.bytesOf(from, to)
	r.slots = append(r.slots[:from], r.slots[to:]...)
	r.discard(size)
}

func (r *rows) removeIf(unwanted func(slotFlags) bool) {
	kept := r.slots[:0]
	for i, s := range r.slots {
		if unwanted(s.flags) {
			r.garbage += len(r.record(i))
		} else {
			kept = append(kept, s)
		}
	}
	r.slots = kept
}

// discard counts bytes as garbage, and frees them once they dwarf the rest.
func (r *rows) discard(size int) {
	const negligible = 16 << 10
	r.garbage += size
	if r.garbage > negligible && r.garbage > len(r.data)/4*3 {
		r.compact(0)
	}
}

// part returns the rows [from, to), to be read only.
func (r *rows) part(from, to int) rows {
	return rows{slots: r.slots[from:to], data: r.data, garbage: len(r.data) - r.bytesOf(from, to)}
}

// slice returns a compact copy of the rows [from, to).
func (r *rows) slice(from, to int) rows {
	c := r.part(from, to)
	c.slots = slices.Clone(c.slots)
	c.compact(0)
	return c
}

// addAll appends the rows of other.
func (r *rows) addAll(other *rows) {
	r.compact(other.bytesOf(0, other.len()))
	r.slots = slices.Grow(r.slots, other.len())
	for i, s := range other.slots {
		s.at = uint32(len(r.data))
		r.slots, r.data = append(r.slots, s), append(r.data, other.record(i)...)
	}
}

// appendRecords appends the rows in order, as a page stores them.
func (r *rows) appendRecords(dst []byte) []byte {
	for i := range r.slots {
		dst = append(dst, r.record(i)...)
	}
	return dst
}
