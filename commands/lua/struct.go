package lua

import (
	"math"
	"strings"
)

var structFuncs = map[string]GoFunc{"pack": structPack, "unpack": structUnpack, "size": structSize}

const (
	maxIntegerSize = 32
	maxAlignment   = 8
)

// layout reads a format of the struct library. Sizes and byte order are those of x86-64.
type layout struct {
	l         *Thread
	format    string
	bigEndian bool
	alignment int
}

func newLayout(l *Thread) layout {
	return layout{l: l, format: cString(CheckString(l, 1)), alignment: 1}
}

// next returns the next option and its size, and the padding that it needs at offset.
func (f *layout) next(offset int) (option byte, size, padding int) {
	option, f.format = f.format[0], f.format[1:]
	switch option {
	case 'b', 'B', 'x':
		size = 1
	case 'h', 'H':
		size = 2
	case 'f':
		size = 4
	case 'l', 'L', 'T', 'd':
		size = 8
	case 'i', 'I':
		if size = f.number(4); size > maxIntegerSize {
			Errorf(f.l, "integral size %d is larger than limit of %d", size, maxIntegerSize)
		}
	case 'c':
		return option, f.number(1), 0
	}
	if unit := min(size, f.alignment); unit > 0 {
		padding = (unit - offset&(unit-1)) & (unit - 1)
	}
	return option, size, padding
}

func (f *layout) number(otherwise int) int {
	end := skip(f.format, 0, isDigit)
	if end == 0 {
		return otherwise
	}
	n, _ := parseFloatPrefix(f.format[:end])
	if n > math.MaxInt32 {
		Errorf(f.l, "integral size overflow")
	}
	f.format = f.format[end:]
	return int(n)
}

// control applies an option that stands for no value.
func (f *layout) control(option byte) {
	switch option {
	case ' ':
	case '<', '>':
		f.bigEndian = option == '>'
	case '!':
		if f.alignment = f.number(maxAlignment); f.alignment == 0 || f.alignment&(f.alignment-1) != 0 {
			Errorf(f.l, "alignment %d is not a power of 2", f.alignment)
		}
	default:
		argError(f.l, 1, "invalid format option '"+string([]byte{option})+"'")
	}
}

// shift returns how far up an integer of that size its byte i lies.
func (f *layout) shift(i, size int) int {
	if f.bigEndian {
		i = size - 1 - i
	}
	return 8 * i
}

func (f *layout) appendBits(b []byte, bits uint64, size int) []byte {
	for i := range size {
		b = append(b, byte(bits>>f.shift(i, size)))
	}
	return b
}

func (f *layout) bits(data string) (bits uint64) {
	for i := range len(data) {
		bits |= uint64(data[i]) << f.shift(i, len(data))
	}
	return bits
}

func structPack(l *Thread) int {
	f, b := newLayout(l), stateOf(l).takeBuffer()
	l.Push(Nil) // The first missing argument is reported as nil.
	for n := 2; f.format != ""; {
		option, size, padding := f.next(len(b))
		b = appendRepeated(b, 0, padding)
		switch option {
		case 'b', 'B', 'h', 'H', 'l', 'L', 'T', 'i', 'I':
			b = f.appendBits(b, toUint64(CheckNumber(l, n)), size)
		case 'f':
			b = f.appendBits(b, uint64(math.Float32bits(float32(CheckNumber(l, n)))), size)
		case 'd':
			b = f.appendBits(b, math.Float64bits(CheckNumber(l, n)), size)
		case 'c', 's':
			text := CheckString(l, n)
			if size == 0 {
				size = len(text)
			} else if size > len(text) {
				return argError(l, n+1, "string too short") // Redis counts one too far.
			}
			checkSize(l, len(b)+size)
			if b = append(b, text[:size]...); option == 's' {
				b = append(b, 0)
			}
		case 'x':
			b = append(b, 0)
			continue
		default:
			f.control(option)
			continue
		}
		n++
	}
	return pushBuffer(l, b)
}

func structUnpack(l *Thread) int {
	f, data, offset, top := newLayout(l), CheckString(l, 2), 0, l.GetTop()
	if l.Get(3) != Nil {
		if offset = int(ToInt64(CheckNumber(l, 3))); offset == 0 {
			return argError(l, 3, "offset must be 1 or greater")
		}
		offset--
	}
	take := func(size int) string {
		if offset < 0 || size < 0 || size > len(data) || offset > len(data)-size {
			argError(l, 2, "data string too short")
		}
		offset += size
		return data[offset-size : offset]
	}
	for f.format != "" {
		option, size, padding := f.next(offset)
		offset += padding
		field := take(size)
		if !hasRoom(l, 2) {
			return Errorf(l, "stack overflow (too many results)")
		}
		switch option {
		case 'b', 'h', 'l', 'i':
			unused := 64 - 8*min(size, 8)
			l.Push(number(float64(int64(f.bits(field)) << unused >> unused)))
		case 'B', 'H', 'L', 'T', 'I':
			l.Push(number(float64(f.bits(field))))
		case 'f':
			l.Push(number(float64(math.Float32frombits(uint32(f.bits(field))))))
		case 'd':
			l.Push(number(math.Float64frombits(f.bits(field))))
		case 'c':
			if size == 0 { // The previous value is the length.
				length, ok := ToNumber(l.Get(-1))
				if !ok || l.GetTop() == top {
					return Errorf(l, "format 'c0' needs a previous size")
				}
				l.Pop(1)
				field = take(int(ToInt64(length)))
			}
			l.Push(String(field))
		case 's':
			length := strings.IndexByte(data[offset:], 0)
			if length < 0 {
				return Errorf(l, "unfinished string in data")
			}
			l.Push(String(take(length + 1)[:length]))
		case 'x':
		default:
			f.control(option)
		}
	}
	l.Push(integer(offset + 1))
	return l.GetTop() - top
}

func structSize(l *Thread) int {
	f, total := newLayout(l), 0
	for f.format != "" {
		option, size, padding := f.next(total)
		switch {
		case option == 's':
			return argError(l, 1, "option 's' has no fixed size")
		case option == 'c' && size == 0:
			return argError(l, 1, "option 'c0' has no fixed size")
		case !isLetter(option) && !isDigit(option):
			f.control(option)
		}
		total += padding + size
	}
	return push(l, integer(total))
}
