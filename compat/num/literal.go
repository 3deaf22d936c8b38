package num

import "bytes"

const (
	// maxExponent caps a written exponent. It is so far beyond the number of
	// digits in any input that a capped number still overflows or underflows.
	maxExponent = 1 << 40
	// headDigits is how many decimal digits always fit in a uint64.
	headDigits = 19
	// whiteSpace is what C skips before a number.
	whiteSpace = " \t\n\v\f\r"
)

// A literal is a number in the grammar of C's strtod, other than NaN. A finite
// one is whole.fraction times 10^exponent, or times 2^exponent in hexadecimal.
type literal struct {
	negative, infinite, hex bool
	whole, fraction         []byte
	exponent                int64
}

// scan reports whether all of text is one literal.
func (l *literal) scan(text []byte) bool {
	text, l.negative = cutSign(text)
	if len(text) > 0 && text[0]|0x20 == 'i' {
		l.infinite = true
		return bytes.EqualFold(text, []byte("inf")) || bytes.EqualFold(text, []byte("infinity"))
	}
	marker := byte('e')
	if len(text) > 2 && text[0] == '0' && text[1]|0x20 == 'x' {
		l.hex, marker, text = true, 'p', text[2:]
	}
	l.whole, text = cutDigits(text, l.hex)
	if len(text) > 0 && text[0] == '.' {
		l.fraction, text = cutDigits(text[1:], l.hex)
	}
	if len(l.whole)+len(l.fraction) == 0 {
		return false
	}
	if len(text) == 0 {
		return true
	}
	if text[0]|0x20 != marker {
		return false
	}
	text, negative := cutSign(text[1:])
	digits, rest := cutDigits(text, false)
	for _, c := range digits {
		l.exponent = min(l.exponent*10+int64(c-'0'), maxExponent)
	}
	if negative {
		l.exponent = -l.exponent
	}
	return len(digits) > 0 && len(rest) == 0
}

// untilNUL returns as much of text as C would see.
func untilNUL(text []byte) []byte {
	text, _, _ = bytes.Cut(text, []byte{0})
	return text
}

func cutSign(text []byte) (rest []byte, negative bool) {
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		return text[1:], text[0] == '-'
	}
	return text, false
}

func cutDigits(text []byte, hex bool) (digits, rest []byte) {
	n := 0
	for n < len(text) && (text[n]-'0' <= 9 || hex && (text[n]|0x20)-'a' < 6) {
		n++
	}
	return text[:n], text[n:]
}

// head returns the first headDigits significant digits of a decimal literal,
// and the power of ten that scales them. exact says that no digit was left out.
func (l *literal) head() (digits uint64, power int64, exact bool) {
	dropped := 0
	for _, part := range [...][]byte{l.whole, l.fraction} {
		for i, c := range part {
			if digits >= 1e18 {
				dropped += len(part) - i
				break
			}
			digits = digits*10 + uint64(c-'0')
		}
	}
	return digits, l.exponent + int64(dropped-len(l.fraction)), dropped == 0
}

// appendDigits appends at most limit significant digits, and returns the
// exponent that scales them as an integer. If it has to leave out a digit that
// is not zero it appends a 1 instead, so that the number rounds as before.
func (l *literal) appendDigits(dst []byte, limit int) ([]byte, int64) {
	whole, fraction := bytes.TrimLeft(l.whole, "0"), l.fraction
	if len(whole) == 0 {
		fraction = bytes.TrimLeft(fraction, "0")
	}
	places, inexact := -len(l.fraction), false
	for _, part := range [...][]byte{whole, fraction} {
		n := min(len(part), limit)
		dst = append(dst, part[:n]...)
		limit -= n
		places += len(part) - n
		inexact = inexact || len(bytes.TrimLeft(part[n:], "0")) > 0
	}
	if inexact {
		dst = append(dst, '1')
		places--
	}
	if l.hex {
		places *= 4
	}
	return dst, l.exponent + int64(places)
}
