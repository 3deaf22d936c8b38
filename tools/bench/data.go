//go:build linux

package main

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
	"strconv"
)

// idDigits is the length of the decimal id that opens every value.
const idDigits = 10

const golden = 0x9e3779b97f4a7c15

// random is a SplitMix64 generator. Every run draws the same sequence.
type random uint64

func (r *random) next() uint64 {
	*r += golden
	x := uint64(*r)
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// below returns a number in [0, n).
func (r *random) below(n int) int {
	hi, _ := bits.Mul64(r.next(), uint64(n))
	return int(hi)
}

func appendID(dst []byte, id int) []byte {
	dst = slices.Grow(dst, idDigits)[:len(dst)+idDigits]
	for i, rest := len(dst)-1, uint64(id); i >= len(dst)-idDigits; i, rest = i-1, rest/10 {
		dst[i] = '0' + byte(rest%10)
	}
	return dst
}

func parseID(b []byte) (id int, ok bool) {
	id, err := strconv.Atoi(string(b))
	return id, err == nil && id >= 0
}

// appendValue appends the size bytes that belong to id: the id, random bytes up
// to the middle, and that half once more. So values sort by id, compress about
// two to one, and can be checked without keeping a copy.
func appendValue(dst []byte, id, size int) []byte {
	start, half := len(dst), max((size+1)/2, idDigits)
	dst = appendID(slices.Grow(dst, size+8), id)
	for r := random(id); len(dst) < start+half; {
		dst = binary.LittleEndian.AppendUint64(dst, r.next())
	}
	return append(dst[:start+half], dst[start:start+size-half]...)
}

// valueChecker recognizes the values of one size, or those of varied sizes around it.
type valueChecker struct {
	size    int
	varied  bool
	scratch []byte
}

// sizeOf is the size of a value. Of varied ones most are short, and a few are three times the mean.
func (v *valueChecker) sizeOf(id int) int {
	if !v.varied {
		return v.size
	}
	r := random(^id)
	u := r.below(1 << 10)
	return idDigits + 3*(v.size-idDigits)*u*u>>20
}

// identify returns the id that b is the value of.
func (v *valueChecker) identify(b []byte) (id int, ok bool) {
	if len(b) < idDigits {
		return 0, false
	}
	if id, ok = parseID(b[:idDigits]); !ok {
		return 0, false
	}
	v.scratch = appendValue(v.scratch[:0], id, v.sizeOf(id))
	return id, bytes.Equal(b, v.scratch)
}

// shuffle returns the i-th number of a permutation of [0, n), chosen by seed.
// It repeats a permutation of the next power of two until it lands in range.
func shuffle(i, n int, seed uint64) int {
	width := bits.Len(uint(n))
	mask := uint64(1)<<width - 1
	for x := uint64(i); ; {
		for range 3 {
			x = (x*golden + seed) & mask
			x ^= x >> (width/2 + 1)
		}
		if x < uint64(n) {
			return int(x)
		}
	}
}
