package num

import (
	"bytes"
	"cmp"
	"math"
	"math/big"
	"math/bits"
	"strconv"
)

// MaxLongDoubleLen is the length of the longest text that ParseLongDouble accepts.
const MaxLongDoubleLen = 5*1024 - 1

const (
	// The range of a finite LongDouble's exponent.
	minLongExponent, maxLongExponent = -16445, 16320
	// Every LongDouble but zero and infinity lies between these powers of ten.
	minLongPower, maxLongPower = -4951, 4933
	// fractionDigits is how many decimal places Redis prints.
	fractionDigits = 17
)

// LongDouble is a number in the x87's 80-bit format, which Redis on x86-64 uses
// for INCRBYFLOAT. It has no NaN and does not tell -0 from 0, since Redis
// never shows either. The zero value is zero.
type LongDouble struct {
	// The magnitude is mantissa * 2^exponent. The mantissa has its top bit set,
	// unless it is zero or the exponent is the lowest. Above the highest
	// exponent is infinity.
	mantissa uint64
	exponent int
	negative bool
}

// MaxLongDouble returns the largest finite LongDouble.
func MaxLongDouble() LongDouble {
	return LongDouble{mantissa: math.MaxUint64, exponent: maxLongExponent}
}

func longInfinity() LongDouble {
	return LongDouble{mantissa: 1 << 63, exponent: maxLongExponent + 1}
}

// IsInf reports whether x is an infinity.
func (x LongDouble) IsInf() bool { return x.exponent > maxLongExponent }

// Neg returns -x.
func (x LongDouble) Neg() LongDouble {
	x.negative = !x.negative && x.mantissa != 0
	return x
}

// Compare returns -1, 0 or +1 as x is less than, equal to or greater than y.
func (x LongDouble) Compare(y LongDouble) int {
	order := 1
	if x.negative == y.negative {
		order = x.compareMagnitude(y)
	}
	if x.negative {
		return -order
	}
	return order
}

func (x LongDouble) compareMagnitude(y LongDouble) int {
	if x.mantissa == 0 || y.mantissa == 0 || x.exponent == y.exponent {
		return cmp.Compare(x.mantissa, y.mantissa)
	}
	return cmp.Compare(x.exponent, y.exponent)
}

// Add returns x + y, rounded to even. If either is infinite, so is the sum.
func (x LongDouble) Add(y LongDouble) LongDouble {
	if x.compareMagnitude(y) < 0 {
		x, y = y, x
	}
	if y.mantissa == 0 || x.IsInf() {
		return x
	}
	// One spare bit on top takes the carry.
	a, b := wide{hi: x.mantissa}.shiftRight(1), wide{hi: y.mantissa}.shiftRight(1+x.exponent-y.exponent)
	var carry uint64
	if x.negative == y.negative {
		a.lo, carry = bits.Add64(a.lo, b.lo, 0)
		a.hi += b.hi + carry
	} else {
		a.lo, carry = bits.Sub64(a.lo, b.lo, 0)
		a.hi -= b.hi + carry
	}
	sum := a.round(x.exponent - 63)
	if x.negative {
		return sum.Neg()
	}
	return sum
}

// ParseLongDouble reads a decimal or hexadecimal number, or an infinity. It
// refuses NaN, spaces, and numbers that overflow or round to zero.
func ParseLongDouble(text []byte) (LongDouble, bool) {
	var l literal
	if len(text) > MaxLongDoubleLen || !l.scan(text) {
		return LongDouble{}, false
	}
	x, ok := longInfinity(), true
	if !l.infinite {
		if x, ok = l.shortLongDouble(); !ok {
			x, ok = l.anyLongDouble()
		}
	}
	if l.negative {
		x = x.Neg()
	}
	return x, ok
}

// shortLongDouble converts, if it can, with 128-bit arithmetic alone. That
// covers all that AppendLongDouble prints below 10^20.
func (l *literal) shortLongDouble() (LongDouble, bool) {
	power := l.exponent - int64(len(l.fraction))
	if l.hex || len(l.whole)+len(l.fraction) > 2*headDigits || power > headDigits || power < -headDigits {
		return LongDouble{}, false
	}
	var n wide
	for _, part := range [...][]byte{l.whole, l.fraction} {
		for _, c := range part {
			hi, lo := bits.Mul64(n.lo, 10)
			lo, carry := bits.Add64(lo, uint64(c-'0'), 0)
			n = wide{n.hi*10 + hi + carry, lo}
		}
	}
	switch {
	case power == 0 || n == wide{}:
		return n.round(0), true
	case power > 0:
		hi, lo := bits.Mul64(n.lo, pow10[power])
		return wide{hi, lo}.round(0), n.hi == 0
	}
	// With both top bits set and one taken off again, the quotient has 127 or 128 bits.
	n, up := n.normalize()
	down := bits.LeadingZeros64(pow10[-power])
	divisor := pow10[-power] << down
	hi, rest := bits.Div64(n.hi>>1, n.hi<<63|n.lo>>1, divisor)
	lo, rest := bits.Div64(rest, n.lo<<63, divisor)
	return wide{hi, lo | min(rest, 1)}.round(down - up - 63), true
}

// anyLongDouble converts any finite literal, and reports whether it is in
// range. Its numbers stay below 40,000 bits, whatever the exponent says.
func (l *literal) anyLongDouble() (LongDouble, bool) {
	digits, power := l.appendDigits(nil, MaxLongDoubleLen)
	if len(digits) == 0 {
		return LongDouble{}, true
	}
	n, divisor, exponent := new(big.Int), big.NewInt(1), 0
	switch size := power + int64(len(digits)); {
	case l.hex:
		n.SetString(string(digits), 16)
		exponent = int(min(max(power, 4*minLongExponent), 4*maxLongExponent))
	case size < minLongPower || size > maxLongPower:
		return LongDouble{}, false
	case power < 0:
		n.SetString(string(digits), 10)
		divisor = bigPow10(int(-power))
	default:
		n.SetString(string(digits), 10)
		n.Mul(n, bigPow10(int(power)))
	}
	x := quotient(n, divisor, exponent)
	return x, x.mantissa != 0 && !x.IsInf()
}

func bigPow10(power int) *big.Int {
	return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(power)), nil)
}

// quotient rounds n / divisor * 2^exponent. It overwrites n and divisor.
func quotient(n, divisor *big.Int, exponent int) LongDouble {
	shift := 127 - n.BitLen() + divisor.BitLen()
	n.Lsh(n, uint(max(shift, 0)))
	divisor.Lsh(divisor, uint(max(-shift, 0)))
	n, rest := n.QuoRem(n, divisor, new(big.Int))
	lo := new(big.Int).And(n, new(big.Int).SetUint64(math.MaxUint64)).Uint64()
	return wide{n.Rsh(n, 64).Uint64(), lo | uint64(rest.Sign())}.round(exponent - shift)
}

// AppendLongDouble appends x as INCRBYFLOAT prints it: rounded to 17 decimal
// places, with no exponent and no zeros at the end of the fraction.
func AppendLongDouble(dst []byte, x LongDouble) []byte {
	var whole, fraction uint64
	if x.exponent <= 0 {
		whole = x.mantissa >> -x.exponent
		hi, lo := bits.Mul64(x.mantissa-whole<<-x.exponent, pow10[fractionDigits])
		if point := -x.exponent; point > 64 {
			fraction = wide{hi, lo}.shiftRight(point - 64).nearest()
		} else {
			fraction = wide{hi, lo}.shiftLeft(64 - point).nearest()
		}
		if fraction == pow10[fractionDigits] {
			whole, fraction = whole+1, 0
		}
		if whole == 0 && fraction == 0 {
			return append(dst, '0')
		}
	}
	if x.negative {
		dst = append(dst, '-')
	}
	switch {
	case x.IsInf():
		return append(dst, "inf"...)
	case x.exponent > 0:
		n := new(big.Int).SetUint64(x.mantissa)
		return append(dst, n.Lsh(n, uint(x.exponent)).String()...)
	}
	dst = strconv.AppendUint(dst, whole, 10)
	if fraction == 0 {
		return dst
	}
	point := len(dst)
	dst = strconv.AppendUint(dst, pow10[fractionDigits]+fraction, 10) // The leading 1 pads it.
	dst[point] = '.'
	return bytes.TrimRight(dst, "0")
}
