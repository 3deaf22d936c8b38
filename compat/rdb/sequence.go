package rdb

import (
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"

	"github.com/cairndb/cairn/compat/num"
)

// layout is one of the ways in which Redis packs a series of items into a string.
type layout uint8

const (
	listpack layout = iota
	ziplist
	zipmap
	intset
)

const (
	endMark      = 0xFF
	unknownCount = math.MaxUint16
)

// item is a string or an integer. Its bytes hold for as long as its sequence is read.
type item struct {
	bytes   []byte
	number  int64
	integer bool
}

// text returns the item as a string, for which an integer needs a buffer.
func (it *item) text(buf *[num.MaxIntLen]byte) []byte {
	if it.integer {
		return strconv.AppendInt(buf[:0], it.number, 10)
	}
	return it.bytes
}

// sequence reads the items of a string, a piece of it at a time.
type sequence struct {
	r      *Reader
	layout layout
	rest   []byte
	item   item

	count, seen int64 // count is -1 if the header does not say
	// A ziplist's header says where its last item starts, and each item how long the one before it is.
	tail, lastAt, lastSize int64
	width                  int // of an intset's integers
}

func (r *Reader) openSequence(l layout) *sequence {
	size := r.openText()
	r.first = r.appendPiece(r.first[:0])
	s := &r.sequence
	*s = sequence{r: r, layout: l, rest: r.first}
	switch l {
	case listpack:
		require(s.uint(4) == size, "a listpack does not have its stated length")
		s.setCount(s.uint(2), unknownCount)
	case ziplist:
		require(s.uint(4) == size, "a ziplist does not have its stated length")
		s.tail = s.uint(4)
		s.setCount(s.uint(2), unknownCount)
		s.lastAt = s.offset()
	case zipmap:
		s.setCount(2*s.uint(1), 2*254)
	case intset:
		width := s.uint(4)
		s.width, s.count = int(width), s.uint(4)
		require((width == 2 || width == 4 || width == 8) && size == 8+width*s.count, "an intset does not have its stated length")
	}
	return s
}

func (s *sequence) setCount(n, unknown int64) {
	if s.count = n; n >= unknown {
		s.count = -1
	}
}

func (s *sequence) offset() int64 { return s.r.text.size - s.r.text.left - int64(len(s.rest)) }

func (s *sequence) take(n int) []byte {
	if n > len(s.rest) {
		s.fill(n)
	}
	taken := s.rest[:n:n]
	s.rest = s.rest[n:]
	return taken
}

// fill moves on to a new buffer, so that earlier items stay as they are.
func (s *sequence) fill(n int) {
	r := s.r
	require(int64(n-len(s.rest)) <= r.text.left, "an item runs past the end of its listpack or ziplist")
	r.checkElement(int64(n))
	for len(s.rest) < n {
		s.rest = r.appendPiece(r.grown(s.rest))
	}
}

// uint reads n bytes, little-endian.
func (s *sequence) uint(n int) (value int64) {
	for i, b := range s.take(n) {
		value |= int64(b) << (8 * i)
	}
	return value
}

func (s *sequence) setInt(n int64) { s.item = item{number: n, integer: true} }

func (s *sequence) takeInt(n int) {
	shift := 64 - 8*n
	s.setInt(s.uint(n) << shift >> shift)
}

// next moves to the next item, and reports whether there is one.
func (s *sequence) next() bool {
	if s.layout == intset {
		return s.nextOfIntset()
	}
	first := s.take(1)[0]
	switch {
	case first == endMark:
		require(len(s.rest) == 0 && s.r.text.left == 0, "a listpack or ziplist goes on after its end")
		require(s.count < 0 || s.count == s.seen, "a listpack or ziplist does not have its stated number of items")
		require(s.tail == s.lastAt, "a ziplist's last item is not where it is said to be")
		return false
	case s.layout == listpack:
		s.nextOfListpack(first)
	case s.layout == ziplist:
		s.nextOfZiplist(first)
	default:
		s.nextOfZipmap(first)
	}
	s.seen++
	return true
}

// must moves to an item that has to be there.
func (s *sequence) must() *item {
	require(s.next(), "a listpack or ziplist ends within an element")
	return &s.item
}

func (s *sequence) mustInt() int64 {
	if it := s.must(); it.integer {
		return it.number
	}
	n, ok := num.ParseInt(s.item.bytes)
	require(ok, "a listpack has a string in place of a number")
	return n
}

func (s *sequence) nextOfIntset() bool {
	if s.seen == s.count {
		return false
	}
	before := s.item.number
	s.takeInt(s.width)
	require(s.seen == 0 || before < s.item.number, "an intset is out of order")
	s.seen++
	return true
}

func (s *sequence) nextOfListpack(first byte) {
	size := 1
	switch {
	case first < 0x80:
		s.setInt(int64(first))
	case first < 0xC0:
		s.item = item{bytes: s.take(int(first & 0x3F))}
		size += len(s.item.bytes)
	case first < 0xE0:
		s.setInt((int64(first)<<8 | s.uint(1)) << (64 - 13) >> (64 - 13))
		size++
	case first < 0xF0:
		s.item = item{bytes: s.take(int(first&0x0F)<<8 | int(s.uint(1)))}
		size += 1 + len(s.item.bytes)
	case first == 0xF0:
		s.item = item{bytes: s.take(int(s.uint(4)))}
		size += 4 + len(s.item.bytes)
	default:
		require(first <= 0xF4, "a listpack has an item of an unknown form")
		width := [...]int{2, 3, 4, 8}[first-0xF1]
		s.takeInt(width)
		size += width
	}

	// Then comes the size again, in groups of seven bits, for walking backwards.
	const problem = "a listpack's item does not have its stated length"
	got := s.take(1)[0]
	if size < 0x80 {
		require(int(got) == size, problem)
		return
	}
	shift := (bits.Len(uint(size)) - 1) / 7 * 7
	if got == 0 { // Redis up to 8.6 gives a size whose groups are all full one more.
		got = s.take(1)[0] ^ 0x80
	}
	require(int(got) == size>>shift, problem)
	for shift -= 7; shift >= 0; shift -= 7 {
		require(s.take(1)[0] == byte(size>>shift)|0x80, problem)
	}
}

// shortOrLong finishes a length that is one byte, or 254 and four more.
func (s *sequence) shortOrLong(first byte) int64 {
	if first == 254 {
		return s.uint(4)
	}
	return int64(first)
}

func (s *sequence) nextOfZiplist(first byte) {
	s.lastAt = s.offset() - 1
	require(s.shortOrLong(first) == s.lastSize, "a ziplist's item does not have its stated length")
	switch form := s.take(1)[0]; {
	case form < 0x40:
		s.item = item{bytes: s.take(int(form))}
	case form < 0x80:
		s.item = item{bytes: s.take(int(form&0x3F)<<8 | int(s.uint(1)))}
	case form < 0xC0:
		s.item = item{bytes: s.take(int(binary.BigEndian.Uint32(s.take(4))))}
	case form == 0xFE:
		s.takeInt(1)
	case form == 0xC0:
		s.takeInt(2)
	case form == 0xF0:
		s.takeInt(3)
	case form == 0xD0:
		s.takeInt(4)
	case form == 0xE0:
		s.takeInt(8)
	default:
		require(form > 0xF0 && form < 0xFE, "a ziplist has an item of an unknown form")
		s.setInt(int64(form - 0xF1))
	}
	s.lastSize = s.offset() - s.lastAt
}

func (s *sequence) nextOfZipmap(first byte) {
	size, padding := s.shortOrLong(first), int64(0)
	if isValue := s.seen%2 == 1; isValue {
		padding = s.uint(1)
	}
	s.item = item{bytes: s.take(int(size))}
	s.take(int(padding))
}
