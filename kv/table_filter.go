package kv

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/zeebo/xxh3"
)

// A table's filter is a Bloom filter in lines of eight little-endian words. A key sets one bit in each word
// of one line. Unlike Pebble's own, it hashes a key once for all tables, and is asked without a branch,
// so the lines of many tables come from memory side by side.

// filterName is stored with each filter. A table whose filter has another name is read without it.
const filterName = "cairn.split-bloom"

const (
	lineWords = 8
	lineBytes = 8 * lineWords
)

// digest is a key's place in any filter.
type digest struct {
	hash uint64
	bits [lineWords]uint64
}

func (d *digest) set(hash uint64) {
	const goldenRatio, bitsPerPick = 0x9E3779B97F4A7C15, 6
	d.hash = hash
	picks := hash * goldenRatio
	for i := range d.bits {
		d.bits[i], picks = 1<<(picks>>(64-bitsPerPick)), picks<<bitsPerPick
	}
}

func (d *digest) line(filter []byte) *[lineBytes]byte {
	return (*[lineBytes]byte)(filter[(d.hash>>32)*uint64(len(filter)/lineBytes)>>32*lineBytes:])
}

func (d *digest) mayBeIn(filter []byte) bool {
	if len(filter) < lineBytes {
		return true
	}
	line, lacking := d.line(filter), uint64(0)
	for i := range lineWords {
		lacking |= d.bits[i] &^ binary.LittleEndian.Uint64(line[8*i:])
	}
	return lacking == 0
}

// filterPolicy is the number of bits for each key. Of missing keys, 11 lets 0.7% through, 16 0.1% and 20 0.03%.
type filterPolicy int

// Name implements pebble.FilterPolicy.
func (filterPolicy) Name() string { return filterName }

// MayContain implements pebble.FilterPolicy.
func (filterPolicy) MayContain(_ pebble.FilterType, filter, key []byte) bool {
	var d digest
	d.set(xxh3.Hash(key))
	return d.mayBeIn(filter)
}

// NewWriter implements pebble.FilterPolicy.
func (p filterPolicy) NewWriter(pebble.FilterType) pebble.FilterWriter {
	return &filterWriter{bitsPerKey: int(p), hashes: *hashLists.Get().(*[]uint64)}
}

var hashLists = sync.Pool{New: func() any { return new([]uint64) }}

type filterWriter struct {
	bitsPerKey int
	hashes     []uint64
}

// AddKey implements pebble.FilterWriter.
func (w *filterWriter) AddKey(key []byte) { w.hashes = append(w.hashes, xxh3.Hash(key)) }

// Finish implements pebble.FilterWriter.
func (w *filterWriter) Finish(dst []byte) []byte {
	size := (len(w.hashes)*w.bitsPerKey/(8*lineBytes) + 1) * lineBytes
	dst = slices.Grow(dst, size)[:len(dst)+size]
	filter := dst[len(dst)-size:]
	clear(filter)
	var d digest
	for _, hash := range w.hashes {
		d.set(hash)
		line := d.line(filter)
		for i, bit := range d.bits {
			binary.LittleEndian.PutUint64(line[8*i:], binary.LittleEndian.Uint64(line[8*i:])|bit)
		}
	}
	hashLists.Put(new(w.hashes[:0]))
	w.hashes = nil
	return dst
}
