package rdb

import (
	"encoding/binary"
	"math/bits"

	"github.com/cairndb/cairn/compat/num"
)

// listpackBuilder puts a listpack together.
//
//	bytes (4) | items (2) | each item: form, data, the size of those two backwards | 0xFF
type listpackBuilder struct {
	buf   []byte
	items int
}

const listpackHeaderSize = 6

func (b *listpackBuilder) reset() {
	b.buf, b.items = append(b.buf[:0], make([]byte, listpackHeaderSize)...), 0
}

func (b *listpackBuilder) finish() []byte {
	b.buf = append(b.buf, endMark)
	binary.LittleEndian.PutUint32(b.buf, uint32(len(b.buf)))
	binary.LittleEndian.PutUint16(b.buf[4:], uint16(min(b.items, unknownCount)))
	return b.buf
}

func (b *listpackBuilder) text(data []byte) {
	if n, ok := num.ParseInt(data); ok {
		b.int(n)
		return
	}
	start := len(b.buf)
	switch n := len(data); {
	case n < 1<<6:
		b.buf = append(b.buf, 0x80|byte(n))
	case n < 1<<12:
		b.buf = append(b.buf, 0xE0|byte(n>>8), byte(n))
	default:
		b.buf = binary.LittleEndian.AppendUint32(append(b.buf, 0xF0), uint32(n))
	}
	b.buf = append(b.buf, data...)
	b.endItem(start)
}

func (b *listpackBuilder) int(n int64) {
	start := len(b.buf)
	switch width := bits.Len64(uint64(n^n>>63)) + 1; {
	case n >= 0 && width <= 8:
		b.buf = append(b.buf, byte(n))
	case width <= 13:
		b.buf = append(b.buf, 0xC0|byte(n>>8)&0x1F, byte(n))
	case width <= 32:
		size := (width + 7) / 8
		b.buf = binary.LittleEndian.AppendUint32(append(b.buf, 0xF1+byte(size-2)), uint32(n))[:start+1+size]
	default:
		b.buf = binary.LittleEndian.AppendUint64(append(b.buf, 0xF4), uint64(n))
	}
	b.endItem(start)
}

// endItem writes the size as Redis 8.8 and Valkey 9.1 do. Older servers disagree for an item of exactly
// 2^14-1, 2^21-1 or 2^28-1 bytes, and no form suits both.
func (b *listpackBuilder) endItem(start int) {
	size := len(b.buf) - start
	shift := (bits.Len(uint(size)) - 1) / 7 * 7
	b.buf = append(b.buf, byte(size>>shift))
	for shift -= 7; shift >= 0; shift -= 7 {
		b.buf = append(b.buf, byte(size>>shift)|0x80)
	}
	b.items++
}
