// Package num reads and writes numbers as text, byte for byte as Redis does.
//
// Redis has several grammars, and each has a function here:
//
//	ParseInt         counts, indexes and counters: canonical decimal only
//	ParseCursor      SCAN's cursor: C's strtoull
//	ParseFloat       scores and weights: C's strtod, with no slack around it
//	ParseLooseFloat  the bounds of score ranges: whatever strtod tolerates
//	ParseLongDouble  INCRBYFLOAT and its kin: C's strtold on x86-64
//
// No function keeps its input, and none allocates for ordinary numbers.
package num

import (
	"bytes"
	"math"
	"strconv"
)

// MaxIntLen is the length of the longest text that ParseInt accepts.
const MaxIntLen = len("-9223372036854775808")

// ParseInt reads a 64-bit integer in the one form in which it is printed: no
// plus sign, leading zero, space or "-0".
func ParseInt(text []byte) (int64, bool) {
	digits, negative := text, len(text) > 0 && text[0] == '-'
	if negative {
		digits = text[1:]
	}
	if len(digits) == 0 || len(digits) >= MaxIntLen || digits[0] == '0' && len(text) > 1 {
		return 0, false
	}
	var n uint64 // Nineteen digits cannot overflow it.
	for _, c := range digits {
		if c-'0' > 9 {
			return 0, false
		}
		n = n*10 + uint64(c-'0')
	}
	switch {
	case negative && n <= -math.MinInt64:
		return -int64(n), true
	case n <= math.MaxInt64:
		return int64(n), true
	}
	return 0, false
}

// AddInt returns a + b, and false if the sum does not fit in 64 bits.
func AddInt(a, b int64) (int64, bool) {
	sum := a + b
	return sum, (sum > a) == (b > 0)
}

// ParseCursor reads the cursor of the SCAN family. It skips leading white space,
// stops at a NUL, and allows a sign and leading zeros.
func ParseCursor(text []byte) (uint64, bool) {
	text = untilNUL(text)
	if n, ok := ParseInt(text); ok {
		return uint64(n), n >= 0
	}
	digits, negative := cutSign(bytes.TrimLeft(text, whiteSpace))
	n, err := strconv.ParseUint(string(digits), 10, 64)
	if negative { // Redis quirk: -1 is refused above, but -01 wraps around.
		n = -n
	}
	return n, err == nil
}
