package lua

import (
	"errors"
	"math"
	"strconv"
	"strings"
)

const spaces = " \t\n\v\f\r"

// FormatNumber returns f as Lua prints it, which is C's %.14g.
func FormatNumber(f float64) string {
	var buffer [32]byte
	return string(AppendNumber(buffer[:0], f))
}

// AppendNumber appends FormatNumber(f) to dst.
func AppendNumber(dst []byte, f float64) []byte {
	if i := int64(f); float64(i) == f && i != 0 && -1e14 < i && i < 1e14 {
		return strconv.AppendInt(dst, i, 10)
	}
	return appendFloat(dst, f, 'g', 14)
}

// appendFloat formats f as C's printf does for the verbs e, f and g.
func appendFloat(dst []byte, f float64, verb byte, precision int) []byte {
	if isFinite(f) {
		return strconv.AppendFloat(dst, f, verb, precision, 64)
	}
	if math.Signbit(f) {
		dst = append(dst, '-')
	}
	if math.IsNaN(f) {
		return append(dst, "nan"...)
	}
	return append(dst, "inf"...)
}

func isFinite(f float64) bool { return math.Abs(f) <= math.MaxFloat64 }

// ParseNumber reads a number as Lua does: whatever C's strtod takes, with space around it.
func ParseNumber(text string) (float64, bool) {
	if n, ok := parseDigits(text); ok {
		return n, true
	}
	text = strings.Trim(cString(text), spaces)
	f, n := parseFloatPrefix(text)
	return f, n > 0 && n == len(text)
}

// parseDigits reads a plain integer short enough to be exact.
func parseDigits(text string) (float64, bool) {
	if len(text) == 0 || len(text) > 15 {
		return 0, false
	}
	n := 0
	for i := range len(text) {
		if !isDigit(text[i]) {
			return 0, false
		}
		n = n*10 + int(text[i]-'0')
	}
	return float64(n), true
}

// parseFloatPrefix is C's strtod, without leading space. It returns how many bytes it read.
func parseFloatPrefix(text string) (float64, int) {
	i, sign := 0, 1.0
	if text != "" && (text[0] == '-' || text[0] == '+') {
		if i++; text[0] == '-' {
			sign = -1
		}
	}
	switch rest := text[i:]; {
	case hasPrefixFold(rest, "infinity"):
		return math.Inf(int(sign)), i + 8
	case hasPrefixFold(rest, "inf"):
		return math.Inf(int(sign)), i + 3
	case hasPrefixFold(rest, "nan"):
		return math.Copysign(math.NaN(), sign), i + 3
	}
	digit, exponent, suffix := isDigit, byte('e'), ""
	if hasPrefixFold(text[i:], "0x") && mantissaEnd(text, i+2, isHexDigit) > 0 {
		i, digit, exponent, suffix = i+2, isHexDigit, 'p', "p0"
	}
	if i = mantissaEnd(text, i, digit); i == 0 {
		return 0, 0
	}
	if i < len(text) && text[i]|0x20 == exponent {
		j := i + 1
		if j < len(text) && (text[j] == '-' || text[j] == '+') {
			j++
		}
		if end := skip(text, j, isDigit); end > j {
			i, suffix = end, ""
		}
	}
	f, err := strconv.ParseFloat(text[:i]+suffix, 64)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return 0, 0
	}
	return f, i
}

// mantissaEnd returns the end of the digits and point that start at i, or 0 if there is no digit.
func mantissaEnd(text string, i int, digit func(byte) bool) int {
	end := skip(text, i, digit)
	if end < len(text) && text[end] == '.' {
		end, i = skip(text, end+1, digit), i+1
	}
	if end == i {
		return 0
	}
	return end
}

// ToInt64 truncates f as C does on x86-64, where anything out of range gives the lowest integer.
func ToInt64(f float64) int64 {
	if f >= -(1<<63) && f < 1<<63 {
		return int64(f)
	}
	return math.MinInt64
}

// toUint64 is ToInt64 for C's unsigned types.
func toUint64(f float64) uint64 {
	if f >= 1<<63 {
		return uint64(ToInt64(f-(1<<63))) ^ 1<<63
	}
	return uint64(ToInt64(f))
}

// cString cuts text where C would take it to end.
func cString(text string) string {
	text, _, _ = strings.Cut(text, "\x00")
	return text
}

func skip(text string, i int, class func(byte) bool) int {
	for i < len(text) && class(text[i]) {
		i++
	}
	return i
}

func hasPrefixFold(text, prefix string) bool {
	return len(text) >= len(prefix) && strings.EqualFold(text[:len(prefix)], prefix)
}

func isDigit(c byte) bool    { return c-'0' < 10 }
func isHexDigit(c byte) bool { return isDigit(c) || c|0x20-'a' < 6 }
func isLetter(c byte) bool   { return c|0x20-'a' < 26 }
