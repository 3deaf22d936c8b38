package rdb

import (
	"encoding/binary"
	"slices"
	"strconv"

	"github.com/cairndb/cairn/compat/num"
)

// text is the string that is being read.
type text struct {
	size, left int64 // in plain bytes: all, and those not yet handed out
	digits     []byte
	digitsBuf  [num.MaxIntLen]byte

	compressed bool
	unread     int64  // compressed bytes that are still in the input
	packed     []byte // those that have been read but not expanded
	window     []byte // expanded bytes, of which the first given have been handed out
	given      int
}

const badLZF = "a compressed string does not have its stated length"

// openText reads the start of a string, and returns its size.
func (r *Reader) openText() int64 {
	in, t := &r.in, &r.text
	t.digits, t.compressed = nil, false
	switch first := in.byte(); first {
	case stringInt8:
		t.setNumber(int64(int8(in.byte())))
	case stringInt16:
		t.setNumber(int64(int16(binary.LittleEndian.Uint16(in.take(2)))))
	case stringInt32:
		t.setNumber(int64(int32(binary.LittleEndian.Uint32(in.take(4)))))
	case stringLZF:
		t.compressed, t.unread, t.size = true, in.count(), in.count()
		t.packed, t.window, t.given = t.packed[:0], t.window[:0], 0
		require(t.size > 0 && t.unread/2 <= t.size && t.size/lzfMaxMatch <= t.unread, badLZF)
	default:
		t.size = toCount(in.lengthFrom(first))
	}
	t.left = t.size
	return t.size
}

func (t *text) setNumber(n int64) {
	t.digits = strconv.AppendInt(t.digitsBuf[:0], n, 10)
	t.size = int64(len(t.digits))
}

// appendPiece appends the next piece of the open string.
func (r *Reader) appendPiece(dst []byte) []byte {
	t := &r.text
	n := int(min(t.left, PieceSize))
	t.left -= int64(n)
	switch {
	case t.digits != nil:
		return append(dst, t.digits...)
	case !t.compressed:
		return r.in.appendBytes(dst, n)
	case t.size > PieceSize:
		r.expand(n)
		t.given += n
		return append(dst, t.window[t.given-n:t.given]...)
	}
	t.packed = r.in.appendBytes(t.packed, int(t.unread))
	dst = slices.Grow(dst, n)
	end, used := lzfExpand(dst[len(dst):len(dst)+n], 0, t.packed)
	require(end == n && used == len(t.packed), badLZF)
	return dst[:len(dst)+n]
}

// expand makes the window hold n bytes that have not been handed out.
func (r *Reader) expand(n int) {
	t := &r.text
	stale := max(t.given-lzfWindow, 0)
	t.window, t.given = slices.Delete(t.window, 0, stale), t.given-stale
	room := t.given + n + int(min(t.left, lzfMaxMatch))
	t.window = slices.Grow(t.window, max(room-len(t.window), 0))
	for len(t.window) < t.given+n {
		more := int(min(t.unread, int64(lzfWindow-len(t.packed))))
		t.packed, t.unread = r.in.appendBytes(t.packed, more), t.unread-int64(more)
		end, used := lzfExpand(t.window[:room], len(t.window), t.packed)
		require(used > 0, badLZF)
		t.window, t.packed = t.window[:end], slices.Delete(t.packed, 0, used)
	}
	require(t.left > 0 || t.unread == 0 && len(t.packed) == 0 && len(t.window) == t.given+n, badLZF)
}

// whole reads a string into a buffer, which grows only as the bytes arrive.
func (r *Reader) whole(buf *[]byte) []byte {
	r.checkElement(r.openText())
	*buf = r.appendPiece((*buf)[:0])
	for r.text.left > 0 {
		*buf = r.appendPiece(r.grown(*buf))
	}
	return *buf
}

// grown doubles a buffer that has no room for the next piece, but not past the end of the string.
// It goes to that end early, so that the last copy of a huge element is a small part of it.
func (r *Reader) grown(buf []byte) []byte {
	if int64(cap(buf)-len(buf)) >= min(r.text.left, PieceSize) {
		return buf
	}
	const trusted = 16 // times the bytes that have arrived
	more := int64(max(len(buf), PieceSize))
	if r.text.left <= max(more, trusted*int64(len(buf))) {
		more = r.text.left
	}
	return append(make([]byte, 0, int64(len(buf))+more), buf...)
}

// borrow is whole for bytes that are needed only until the next read, which it seldom has to copy.
func (r *Reader) borrow(buf *[]byte) []byte {
	in := &r.in
	if rest := in.buf[in.pos:]; len(rest) > 2 && rest[0] < length32 {
		start, n := 1, int(rest[0])
		if n >= 0x40 {
			start, n = 2, n&0x3F<<8|int(rest[1])
		}
		if start+n <= len(rest) {
			in.pos += start + n
			return rest[start : start+n : start+n]
		}
	}
	return r.whole(buf)
}

func (r *Reader) checkElement(size int64) {
	if size > r.MaxElement {
		failf("an element of %d bytes is over the limit of %d", size, r.MaxElement)
	}
}

// pieces reads a string of any size.
func (r *Reader) pieces(v Visitor) {
	size := r.openText()
	for more := true; more; more = r.text.left > 0 {
		offset := size - r.text.left
		r.second = r.appendPiece(r.second[:0])
		check(v.Piece(r.second, offset, size))
	}
}
