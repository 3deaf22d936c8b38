// Package hll reads and writes Redis's HyperLogLog strings. The same additions
// give the same bytes and the same estimates as in Redis.
//
// A sketch is a header and 16,384 registers:
//
//	"HYLL" | form (0 dense, 1 sparse) | 3 unused | cached estimate (8 bytes, little-endian)
//
// The estimate's top bit marks it stale. The dense form packs each register in
// six bits, least significant first. The sparse form is a series of runs:
//
//	00llllll           l+1 zero registers
//	01llllll llllllll  l+1 zero registers
//	1vvvvvll           l+1 registers of value v+1
//
// Clients can write any bytes to a string, so nothing here trusts the runs.
package hll

import (
	"encoding/binary"
	"errors"
	"math/bits"
)

const (
	indexBits     = 14
	registerCount = 1 << indexBits
	maxRank       = 64 - indexBits + 1

	formAt  = 4
	cacheAt = 8
	stale   = 0x80 // in the header's last byte

	formDense  = 0
	formSparse = 1

	// HeaderBytes is the length of a sketch's header.
	HeaderBytes = 16
	// DenseBytes is the length of every dense sketch.
	DenseBytes = HeaderBytes + registerCount*6/8
	// MaxBytes is the length of the longest sketch that is not corrupt.
	MaxBytes = HeaderBytes + 2*registerCount
	// DefaultSparseBytes is the length past which Redis makes a sketch dense,
	// unless hll-sparse-max-bytes says otherwise.
	DefaultSparseBytes = 3000
)

// The ways in which a string can fail to be a sketch.
var (
	ErrNotSketch = errors.New("not a HyperLogLog string")
	ErrCorrupt   = errors.New("the runs of a sparse HyperLogLog do not add up")
)

// Sketch is a HyperLogLog string whose header is sound.
type Sketch []byte

// Empty builds a sketch of no elements in buf's memory.
func Empty(buf []byte) Sketch {
	s := append(buf[:0], "HYLL\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"...)
	return appendRun(s, 0, registerCount)
}

// Open checks value's header and returns value itself, not a copy.
func Open(value []byte) (Sketch, error) {
	if len(value) < HeaderBytes || string(value[:formAt]) != "HYLL" || value[formAt] > formSparse ||
		value[formAt] == formDense && len(value) != DenseBytes {
		return nil, ErrNotSketch
	}
	return value, nil
}

// Dense reports whether s has the dense form.
func (s Sketch) Dense() bool { return s[formAt] == formDense }

// Cached returns the estimate in the header, unless it is stale.
func (s Sketch) Cached() (estimate uint64, ok bool) {
	return binary.LittleEndian.Uint64(s[cacheAt:]), s[HeaderBytes-1]&stale == 0
}

// Header returns s's header with estimate as its cached estimate.
func (s Sketch) Header(estimate uint64) [HeaderBytes]byte {
	header := [HeaderBytes]byte(s)
	binary.LittleEndian.PutUint64(header[cacheAt:], estimate)
	return header
}

// Invalidate marks the cached estimate stale.
func (s Sketch) Invalidate() { s[HeaderBytes-1] |= stale }

// Covers reports whether s is dense and adding element would not change it. It
// lets a caller skip copying a sketch that it may only read.
func (s Sketch) Covers(element []byte) bool {
	if !s.Dense() {
		return false
	}
	index, rank := locate(element)
	return s.register(index) >= rank
}

// Add adds element in place, as append would, and reports whether a register
// changed. A sparse sketch that would grow past sparseBytes becomes dense.
// After an error the sketch is as it was.
func (s Sketch) Add(element []byte, sparseBytes int) (Sketch, bool, error) {
	index, rank := locate(element)
	s, changed, err := s.raise(index, rank, sparseBytes)
	if changed {
		s.Invalidate()
	}
	return s, changed, err
}

// raise lifts one register to rank, if it is lower.
func (s Sketch) raise(index int, rank uint8, sparseBytes int) (Sketch, bool, error) {
	if !s.Dense() {
		return s.raiseSparse(index, rank, sparseBytes)
	}
	if s.register(index) >= rank {
		return s, false, nil
	}
	at, shift := HeaderBytes+index*6/8, index*6%8
	s[at] = s[at]&^(63<<shift) | rank<<shift
	if shift > 2 {
		s[at+1] = s[at+1]&^(63>>(8-shift)) | rank>>(8-shift)
	}
	return s, true, nil
}

// register reads one register of a dense sketch.
func (s Sketch) register(index int) uint8 {
	at, shift := HeaderBytes+index*6/8, index*6%8
	value := s[at] >> shift
	if shift > 2 {
		value |= s[at+1] << (8 - shift)
	}
	return value & 63
}

// locate returns the register that element falls in, and the value it offers.
func locate(element []byte) (index int, rank uint8) {
	hash := murmur64A(element, 0xadc83b19)
	return int(hash % registerCount), uint8(bits.TrailingZeros64(hash>>indexBits|1<<(maxRank-1)) + 1)
}

// murmur64A is Austin Appleby's MurmurHash64A.
func murmur64A(data []byte, seed uint64) uint64 {
	const m, r = 0xc6a4a7935bd1e995, 47
	h := seed ^ uint64(len(data))*m
	for ; len(data) >= 8; data = data[8:] {
		k := binary.LittleEndian.Uint64(data) * m
		h = (h ^ (k^k>>r)*m) * m
	}
	if len(data) > 0 {
		for i, b := range data {
			h ^= uint64(b) << (8 * i)
		}
		h *= m
	}
	h = (h ^ h>>r) * m
	return h ^ h>>r
}
