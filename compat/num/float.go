package num

import (
	"bytes"
	"math"
	"strconv"
)

// maxFloatDigits is more digits than can decide how a double rounds.
const maxFloatDigits = 780

// ParseFloat reads a score or a weight: a decimal or hexadecimal number, or an
// infinity. It refuses NaN, spaces, and numbers that a double cannot hold.
func ParseFloat(text []byte) (float64, bool) {
	var l literal
	if !l.scan(text) {
		return 0, false
	}
	return l.float()
}

// ParseLooseFloat reads the bound of a score range. Unlike ParseFloat it skips
// leading white space, stops at a NUL, takes empty text for zero, and rounds a
// number that is out of range to zero or infinity.
func ParseLooseFloat(text []byte) (float64, bool) {
	text = untilNUL(text)
	var l literal
	if !l.scan(bytes.TrimLeft(text, whiteSpace)) {
		return 0, len(text) == 0
	}
	f, _ := l.float()
	return f, true
}

// float rounds l to a double, and reports whether Redis holds it to be in range.
func (l *literal) float() (f float64, inRange bool) {
	f, inRange = l.magnitude()
	if l.negative {
		f = -f
	}
	return f, inRange
}

func (l *literal) magnitude() (f float64, inRange bool) {
	if l.infinite {
		return math.Inf(1), true
	}
	var buf [64]byte
	text, marker := append(buf[:0], "0x0"...), byte('p')
	if !l.hex {
		digits, power, exact := l.head()
		switch {
		case digits == 0:
			return 0, true
		case digits < 1<<53 && 0 <= power && power <= 22: // Both operands are exact.
			return float64(digits) * math.Pow10(int(power)), true
		case digits < 1<<53 && -22 <= power && power < 0:
			return float64(digits) / math.Pow10(int(-power)), true
		}
		// Redis quirk: its own parser takes these, and never reports a range
		// error. So 2e308 is infinity, while 1e309 is refused.
		inRange = exact && -342 <= power && power <= 308
		text, marker = buf[:0], 'e'
	}
	start := len(text)
	text, exponent := l.appendDigits(text, maxFloatDigits)
	if len(text) == start {
		return 0, true
	}
	text = strconv.AppendInt(append(text, marker), exponent, 10)
	f, _ = strconv.ParseFloat(string(text), 64) // It can only overflow, to infinity.
	return f, inRange || f != 0 && !math.IsInf(f, 0)
}

// MaxFloatLen is the most bytes that AppendFloat appends.
const MaxFloatLen = 32

// AppendFloat appends f as Redis prints a double. The text reads back as f.
func AppendFloat(dst []byte, f float64) []byte {
	if math.IsNaN(f) {
		return append(dst, "nan"...)
	}
	if math.Signbit(f) {
		dst, f = append(dst, '-'), -f
	}
	switch {
	case f <= 1<<62 && float64(int64(f)) == f:
		return strconv.AppendInt(dst, int64(f), 10)
	case f > math.MaxFloat64:
		return append(dst, "inf"...)
	}
	var buf [20]byte
	significand, power := grisu(f)
	digits := strconv.AppendUint(buf[:0], significand, 10)
	point := len(digits) + power // How many digits stand before the decimal point.
	switch {
	case 0 <= power && power <= 7:
		return append(append(dst, digits...), "0000000"[:power]...)
	case power < 0 && (power > -7 || -3 <= point-1 && point-1 <= 3):
		if point <= 0 {
			return append(append(dst, "0.00000"[:2-point]...), digits...)
		}
		return append(append(append(dst, digits[:point]...), '.'), digits[point:]...)
	}
	dst = append(dst, digits[0])
	if len(digits) > 1 {
		dst = append(append(dst, '.'), digits[1:]...)
	}
	dst = append(dst, 'e')
	if point > 0 {
		dst = append(dst, '+')
	}
	return strconv.AppendInt(dst, int64(point-1), 10)
}

// AppendFloat17 appends f with 17 significant digits, as C's "%.17g" does.
// ZSCAN prints the scores of a large sorted set this way.
func AppendFloat17(dst []byte, f float64) []byte {
	if math.IsInf(f, 0) {
		return AppendFloat(dst, f)
	}
	return strconv.AppendFloat(dst, f, 'g', 17, 64)
}
