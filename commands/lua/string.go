package lua

import (
	"encoding/binary"
	"slices"
	"strings"

	glua "github.com/yuin/gopher-lua"
)

var stringFuncs = map[string]GoFunc{
	"byte": stringByte, "char": stringChar, "format": stringFormat,
	"dump":   stringDump,
	"find":   func(l *Thread) int { return stringSearch(l, true) },
	"match":  func(l *Thread) int { return stringSearch(l, false) },
	"gmatch": stringMatches, "gfind": stringMatches, "gsub": stringReplace,
	"len":   func(l *Thread) int { return push(l, integer(len(CheckString(l, 1)))) },
	"lower": flipCase('A'), "upper": flipCase('a'),
	"rep": stringRepeat, "reverse": stringReverse, "sub": stringSub,
}

// stringDump returns a function's compiled form, which is not Lua 5.1's own bytecode.
// As in Redis, nothing can load it.
func stringDump(l *Thread) int {
	fn := checkFunction(l, 1)
	if fn.IsG {
		return Errorf(l, "unable to dump given function")
	}
	return push(l, String(appendCompiled([]byte("\x1bLua"), fn.Proto)))
}

func appendCompiled(dst []byte, p *glua.FunctionProto) []byte {
	dst = append(dst, p.NumUpvalues, p.NumParameters, p.IsVarArg)
	for _, n := range []int{len(p.Code), len(p.Constants), len(p.FunctionPrototypes)} {
		dst = binary.AppendUvarint(dst, uint64(n))
	}
	for _, instruction := range p.Code {
		dst = binary.LittleEndian.AppendUint32(dst, instruction)
	}
	for _, constant := range p.Constants {
		var text string // The others are helpers of the compiler, and have no lasting form.
		if constant.Type() == glua.LTString || constant.Type() == glua.LTNumber {
			text = constant.String()
		}
		dst = append(binary.AppendUvarint(append(dst, byte(constant.Type())), uint64(len(text))), text...)
	}
	for _, inner := range p.FunctionPrototypes {
		dst = appendCompiled(dst, inner)
	}
	return dst
}

// checkPosition returns argument n as a position in a string, where -1 is the last byte.
func checkPosition(l *Thread, n, length int) int {
	position := int(ToInt64(CheckNumber(l, n)))
	if position < 0 {
		position += length + 1
	}
	return max(position, 0)
}

func optPosition(l *Thread, n, length, otherwise int) int {
	if l.Get(n) == Nil {
		return otherwise
	}
	return checkPosition(l, n, length)
}

func substring(text string, first, last int) string {
	if first, last = max(first, 1), min(last, len(text)); first <= last {
		return text[first-1 : last]
	}
	return ""
}

func stringSub(l *Thread) int {
	text := CheckString(l, 1)
	return push(l, String(substring(text, checkPosition(l, 2, len(text)), optPosition(l, 3, len(text), len(text)))))
}

func stringByte(l *Thread) int {
	text := CheckString(l, 1)
	first := optPosition(l, 2, len(text), 1)
	text = substring(text, first, optPosition(l, 3, len(text), first))
	if !hasRoom(l, len(text)) {
		return Errorf(l, "stack overflow (string slice too long)")
	}
	for i := range len(text) {
		l.Push(integer(int(text[i])))
	}
	return len(text)
}

func stringChar(l *Thread) int {
	b := stateOf(l).takeBuffer()
	for n := 1; n <= l.GetTop(); n++ {
		c := CheckInt(l, n)
		if c < 0 || c > 255 {
			return argError(l, n, "invalid value")
		}
		b = append(b, byte(c))
	}
	return pushBuffer(l, b)
}

// flipCase returns a function that changes the case of the ASCII alphabet that starts at a.
func flipCase(a byte) GoFunc {
	return func(l *Thread) int {
		b := append(stateOf(l).takeBuffer(), CheckString(l, 1)...)
		for i, c := range b {
			if c-a < 26 {
				b[i] ^= 0x20
			}
		}
		return pushBuffer(l, b)
	}
}

func stringRepeat(l *Thread) int {
	text, count := CheckString(l, 1), max(CheckInt(l, 2), 0)
	checkSize(l, len(text)*count)
	return push(l, String(strings.Repeat(text, count)))
}

func stringReverse(l *Thread) int {
	b := append(stateOf(l).takeBuffer(), CheckString(l, 1)...)
	slices.Reverse(b)
	return pushBuffer(l, b)
}

// stringSearch is string.find if positions are wanted, and otherwise string.match.
func stringSearch(l *Thread, positions bool) int {
	text, pattern := CheckString(l, 1), CheckString(l, 2)
	start := min(max(optPosition(l, 3, len(text), 1)-1, 0), len(text))
	if positions && (glua.LVAsBool(l.Get(4)) || !strings.ContainsAny(cString(pattern), "^$*+?.([%-")) {
		if i := strings.Index(text[start:], pattern); i >= 0 {
			return push(l, integer(start+i+1), integer(start+i+len(pattern)))
		}
		return push(l, Nil)
	}
	pattern, anchored := strings.CutPrefix(pattern, "^")
	m := newMatcher(l, text, pattern)
	for ; start <= len(text); start++ {
		if end := m.matchAt(start); end >= 0 && positions {
			return push(l, integer(start+1), integer(end)) + m.pushCaptures(m.count, start, end)
		} else if end >= 0 {
			return m.pushCaptures(max(m.count, 1), start, end)
		}
		if anchored {
			break
		}
	}
	return push(l, Nil)
}

func stringMatches(l *Thread) int {
	text, pattern, next := CheckString(l, 1), CheckString(l, 2), 0
	return push(l, goFunction(func(l *Thread) int {
		m := newMatcher(l, text, pattern)
		for start := next; start <= len(text); start++ {
			if end := m.matchAt(start); end >= 0 {
				next = max(end, start+1)
				return m.pushCaptures(max(m.count, 1), start, end)
			}
		}
		return 0
	}))
}

func stringReplace(l *Thread) int {
	text := CheckString(l, 1)
	pattern, anchored := strings.CutPrefix(CheckString(l, 2), "^")
	limit, with := optInt(l, 4, len(text)+1), l.Get(3)
	switch v := with.(type) {
	case Number:
		with = String(FormatNumber(float64(v)))
	case String, *Table, *Function:
	default:
		return argError(l, 3, "string/function/table expected")
	}
	m := newMatcher(l, text, pattern)
	b, position, count := m.state.takeBuffer(), 0, 0
	for count < limit {
		end := m.matchAt(position)
		if end >= 0 {
			count++
			b = m.appendReplacement(b, with, position, end)
			checkSize(l, len(b))
		}
		if end > position {
			position = end
		} else if position < len(text) {
			b = append(b, text[position])
			position++
		} else {
			break
		}
		if anchored {
			break
		}
	}
	return pushBuffer(l, append(b, text[position:]...)) + push(l, integer(count))
}

func (m *matcher) appendReplacement(b []byte, with Value, start, end int) []byte {
	var v Value
	switch with := with.(type) {
	case String:
		return m.appendExpansion(b, string(with), start, end)
	case *Table:
		v = m.l.GetTable(with, m.capture(0, start, end))
	default:
		m.l.Push(with)
		m.l.Call(m.pushCaptures(max(m.count, 1), start, end), 1)
		v = m.l.Get(-1)
		m.l.Pop(1)
	}
	if glua.LVIsFalse(v) {
		return append(b, m.text[start:end]...)
	}
	b, ok := appendText(m.l, b, v)
	if !ok {
		Errorf(m.l, "invalid replacement value (a %s)", v.Type())
	}
	return b
}

func (m *matcher) appendExpansion(b []byte, template string, start, end int) []byte {
	for i := 0; i < len(template); i++ {
		if template[i] != '%' {
			b = append(b, template[i])
			continue
		}
		i++
		switch c := byteAt(template, i); {
		case c == '0':
			checkSize(m.l, len(b)+end-start)
			b = append(b, m.text[start:end]...)
		case isDigit(c):
			b, _ = appendText(m.l, b, m.capture(int(c-'1'), start, end))
		default:
			b = append(b, c)
		}
	}
	return b
}

// byteAt returns text[i], or C's terminator past the end.
func byteAt(text string, i int) byte {
	if i < len(text) {
		return text[i]
	}
	return 0
}
