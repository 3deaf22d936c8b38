package lua

import (
	"bytes"
	"math"
	"strconv"
	"strings"
)

// directive is one conversion of string.format, which follows C's printf.
type directive struct {
	flags     string
	width     int
	precision int // negative if none was given
	verb      byte
}

func stringFormat(l *Thread) int {
	format, b := CheckString(l, 1), stateOf(l).takeBuffer()
	for n := 1; ; {
		text, rest, found := strings.Cut(format, "%")
		if b = append(b, text...); !found {
			return pushBuffer(l, b)
		}
		if format, found = strings.CutPrefix(rest, "%"); found {
			b = append(b, '%')
			continue
		}
		if n++; n > l.GetTop() {
			return argError(l, n, "no value")
		}
		var d directive
		d, format = parseDirective(l, rest)
		b = d.append(l, b, n)
		checkSize(l, len(b))
	}
}

func parseDirective(l *Thread, format string) (d directive, rest string) {
	rest = strings.TrimLeft(format, "-+ #0")
	if d.flags = format[:len(format)-len(rest)]; len(d.flags) > 5 {
		Errorf(l, "invalid format (repeated flags)")
	}
	digits := func() int {
		end := skip(rest, 0, isDigit)
		if end > 2 {
			Errorf(l, "invalid format (width or precision too long)")
		}
		n, _ := parseDigits(rest[:end])
		rest = rest[end:]
		return int(n)
	}
	d.width, d.precision = digits(), -1
	if byteAt(rest, 0) == '.' {
		rest = rest[1:]
		d.precision = digits()
	}
	d.verb = byteAt(rest, 0)
	return d, rest[min(1, len(rest)):]
}

func (d directive) has(flag byte) bool { return strings.IndexByte(d.flags, flag) >= 0 }

// append formats argument n.
func (d directive) append(l *Thread, b []byte, n int) []byte {
	switch d.verb {
	case 'c':
		start := len(b)
		b = d.pad(b, "", []byte{byte(CheckInt(l, n))}, false)
		if i := bytes.IndexByte(b[start:], 0); i >= 0 {
			b = b[:start+i]
		}
		return b
	case 'd', 'i':
		i := ToInt64(CheckNumber(l, n))
		return d.appendInteger(b, d.sign(i < 0), uint64(max(i, -i)), 10)
	case 'u':
		return d.appendInteger(b, "", toUint64(CheckNumber(l, n)), 10)
	case 'o':
		return d.appendInteger(b, "", toUint64(CheckNumber(l, n)), 8)
	case 'x', 'X':
		return d.appendInteger(b, "", toUint64(CheckNumber(l, n)), 16)
	case 'e', 'E', 'f', 'g', 'G':
		return d.appendFloat(b, CheckNumber(l, n))
	case 'q':
		return append(append(append(b, '"'), quoter.Replace(CheckString(l, n))...), '"')
	case 's':
		text := CheckString(l, n)
		if d.precision < 0 && len(text) >= 100 { // Lua keeps long strings from printf.
			return append(b, text...)
		}
		if text = cString(text); d.precision >= 0 {
			text = text[:min(len(text), d.precision)]
		}
		return d.pad(b, "", []byte(text), false)
	}
	Errorf(l, "invalid option '%%%s' to 'format'", cString(string([]byte{d.verb})))
	return nil
}

var quoter = strings.NewReplacer(`"`, `\"`, `\`, `\\`, "\n", "\\\n", "\r", `\r`, "\x00", `\000`)

func (d directive) sign(negative bool) string {
	switch {
	case negative:
		return "-"
	case d.has('+'):
		return "+"
	case d.has(' '):
		return " "
	}
	return ""
}

func (d directive) appendInteger(b []byte, prefix string, magnitude uint64, base int) []byte {
	var space [24]byte
	digits := space[:0]
	if magnitude != 0 || d.precision != 0 {
		digits = strconv.AppendUint(digits, magnitude, base)
	}
	if missing := d.precision - len(digits); missing > 0 {
		digits = append(appendRepeated(nil, '0', missing), digits...)
	}
	if d.has('#') && base == 16 && magnitude != 0 {
		prefix = "0" + string(d.verb)
	} else if d.has('#') && base == 8 && !bytes.HasPrefix(digits, []byte("0")) {
		prefix = "0"
	}
	return d.pad(b, prefix, digits, d.precision < 0)
}

func (d directive) appendFloat(b []byte, f float64) []byte {
	var space [64]byte
	verb, precision, magnitude := d.verb|0x20, d.precision, math.Abs(f)
	if precision < 0 {
		precision = 6
	} else if precision == 0 && verb == 'g' {
		precision = 1
	}
	keepPoint := d.has('#') && isFinite(f)
	if keepPoint && verb == 'g' { // Trailing zeros stay, so the choice of style is ours.
		verb, precision = 'e', precision-1
		_, text, _ := strings.Cut(strconv.FormatFloat(magnitude, 'e', precision, 64), "e")
		if exponent, _ := strconv.Atoi(text); -4 <= exponent && exponent <= precision {
			verb, precision = 'f', precision-exponent
		}
	}
	digits := appendFloat(space[:0], magnitude, verb, precision)
	if keepPoint && precision == 0 {
		if verb == 'e' {
			digits = bytes.Replace(digits, []byte("e"), []byte(".e"), 1)
		} else {
			digits = append(digits, '.')
		}
	}
	return d.pad(b, d.sign(math.Signbit(f)), digits, isFinite(f))
}

// pad appends prefix and body, filled out to the width and in the verb's case.
func (d directive) pad(b []byte, prefix string, body []byte, zerosAllowed bool) []byte {
	if d.verb < 'a' {
		body = bytes.ToUpper(body)
	}
	switch fill := d.width - len(prefix) - len(body); {
	case d.has('-'):
		return appendRepeated(append(append(b, prefix...), body...), ' ', fill)
	case zerosAllowed && d.has('0'):
		return append(appendRepeated(append(b, prefix...), '0', fill), body...)
	default:
		return append(append(appendRepeated(b, ' ', fill), prefix...), body...)
	}
}

func appendRepeated(b []byte, c byte, count int) []byte {
	for range count {
		b = append(b, c)
	}
	return b
}
