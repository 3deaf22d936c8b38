package rdb

import (
	"bufio"
	"encoding/binary"
	"io"
	"math"
)

// input reads in place from a bufio.Reader's buffer, and waits for no byte that it does not need.
type input struct {
	source *bufio.Reader // nil if buf is all there is
	buf    []byte
	pos    int
	base   int64  // the offset of buf
	crc    uint64 // of what came before buf
}

// settle consumes from the source what has been read.
func (in *input) settle() {
	in.crc = updateCRC(in.crc, in.buf[:in.pos])
	_, err := in.source.Discard(in.pos)
	check(err)
	in.base, in.buf, in.pos = in.base+int64(in.pos), nil, 0
}

// fill makes n bytes available. Every bufio.Reader has room for 16.
func (in *input) fill(n int) {
	err := io.EOF
	if in.source != nil {
		in.settle()
		_, err = in.source.Peek(n)
		in.buf, _ = in.source.Peek(in.source.Buffered())
	}
	if err == io.EOF {
		in.pos, err = len(in.buf), io.ErrUnexpectedEOF
	}
	check(err)
}

// take borrows up to 16 bytes, until the next read.
func (in *input) take(n int) []byte {
	if len(in.buf)-in.pos < n {
		in.fill(n)
	}
	in.pos += n
	return in.buf[in.pos-n : in.pos]
}

func (in *input) byte() byte {
	if in.pos == len(in.buf) {
		in.fill(1)
	}
	in.pos++
	return in.buf[in.pos-1]
}

func (in *input) appendBytes(dst []byte, n int) []byte {
	for n > 0 {
		if in.pos == len(in.buf) {
			in.fill(1)
		}
		part := min(n, len(in.buf)-in.pos)
		dst = append(dst, in.buf[in.pos:in.pos+part]...)
		in.pos, n = in.pos+part, n-part
	}
	return dst
}

func (in *input) int64() int64 { return int64(binary.LittleEndian.Uint64(in.take(8))) }

func (in *input) length() uint64 { return in.lengthFrom(in.byte()) }

func (in *input) lengthFrom(first byte) uint64 {
	switch {
	case first < 0x40:
		return uint64(first)
	case first < length32:
		return uint64(first&0x3F)<<8 | uint64(in.byte())
	case first == length32:
		return uint64(binary.BigEndian.Uint32(in.take(4)))
	}
	require(first == length64, "a length has an unknown form")
	return binary.BigEndian.Uint64(in.take(8))
}

// count reads a length that fits an int64.
func (in *input) count() int64 { return toCount(in.length()) }

func toCount(n uint64) int64 {
	require(n <= math.MaxInt64, "a count is out of range")
	return int64(n)
}

func (in *input) skipLengths(n int) {
	for range n {
		in.length()
	}
}

func (in *input) id() StreamID { return StreamID{in.length(), in.length()} }

func (in *input) rawID() StreamID { return decodeID(in.take(streamIDSize)) }

func decodeID(raw []byte) StreamID {
	return StreamID{binary.BigEndian.Uint64(raw), binary.BigEndian.Uint64(raw[8:])}
}
