package rdb

import (
	"encoding/binary"
	"math/bits"
)

// LZF is a series of tokens. The top three bits of the first byte pick the form.
//
//	000nnnnn bytes…             n+1 literal bytes
//	nnnddddd dddddddd           n+2 bytes again, from d+1 back
//	111ddddd nnnnnnnn dddddddd  n+9 bytes again, from d+1 back
const (
	lzfWindow     = 1 << 13
	lzfMaxLiteral = 32
	lzfMaxMatch   = 255 + 9
)

// lzfExpand decodes src into dst[at:], until a token is cut short or has no room. It returns the new position in each.
func lzfExpand(dst []byte, at int, src []byte) (_, used int) {
	for used < len(src) {
		first := int(src[used])
		if first < lzfMaxLiteral {
			n := first + 1
			if used+1+n > len(src) || at+n > len(dst) {
				break
			}
			copy(dst[at:at+n], src[used+1:])
			at, used = at+n, used+1+n
			continue
		}
		n, next := first>>5+2, used+2
		if n == 9 && next < len(src) {
			n, next = n+int(src[used+1]), next+1
		} else if n == 9 || next > len(src) {
			break
		}
		if at+n > len(dst) {
			break
		}
		from := at - (first&31<<8 | int(src[next-1])) - 1
		require(from >= 0, "a compressed string refers to bytes before its start")
		for end := at + n; at < end; {
			at += copy(dst[at:end], dst[from:at])
		}
		used = next
	}
	return at, used
}

// lzfTable holds where four bytes were last seen. What an earlier string left in it is only a bad guess,
// but it is ruled out by base, so that a string always packs the same way.
type lzfTable struct {
	seen [1 << 13]int64
	base int64
}

// pack appends the LZF form of src.
func (t *lzfTable) pack(dst, src []byte) []byte {
	base := t.base + 1
	t.base += int64(len(src))
	literal := 0
	for at := 0; at+4 <= len(src); {
		word := binary.LittleEndian.Uint32(src[at:])
		slot := &t.seen[word*2654435761>>(32-13)]
		from := int(*slot - base)
		*slot = base + int64(at)
		if from < 0 || at-from > lzfWindow || binary.LittleEndian.Uint32(src[from:]) != word {
			at += 1 + min((at-literal)>>4, 32) // What has not compressed so far is skimmed.
			continue
		}
		n := matchLength(src[from:], src[at:min(at+lzfMaxMatch, len(src))])
		dst = appendLiterals(dst, src[literal:at])
		if back := at - from - 1; n < 9 {
			dst = append(dst, byte((n-2)<<5|back>>8), byte(back))
		} else {
			dst = append(dst, byte(7<<5|back>>8), byte(n-9), byte(back))
		}
		at += n
		literal = at
	}
	return appendLiterals(dst, src[literal:])
}

// matchLength is how many of b's first bytes a, which is no shorter, starts with.
func matchLength(a, b []byte) (n int) {
	for ; n+8 <= len(b); n += 8 {
		if differing := binary.LittleEndian.Uint64(a[n:]) ^ binary.LittleEndian.Uint64(b[n:]); differing != 0 {
			return n + bits.TrailingZeros64(differing)/8
		}
	}
	for n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

func appendLiterals(dst, src []byte) []byte {
	for len(src) > 0 {
		n := min(len(src), lzfMaxLiteral)
		dst, src = append(append(dst, byte(n-1)), src[:n]...), src[n:]
	}
	return dst
}
