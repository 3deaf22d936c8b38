package lua

import (
	"fmt"
	"math"
	"math/bits"
	"strings"
)

var bitFuncs = map[string]GoFunc{
	"tobit":   func(l *Thread) int { return pushBits(l, checkBits(l, 1)) },
	"bnot":    func(l *Thread) int { return pushBits(l, ^checkBits(l, 1)) },
	"bswap":   func(l *Thread) int { return pushBits(l, bits.ReverseBytes32(checkBits(l, 1))) },
	"band":    bitFold(func(a, b uint32) uint32 { return a & b }),
	"bor":     bitFold(func(a, b uint32) uint32 { return a | b }),
	"bxor":    bitFold(func(a, b uint32) uint32 { return a ^ b }),
	"lshift":  bitShift(func(a uint32, n int) uint32 { return a << n }),
	"rshift":  bitShift(func(a uint32, n int) uint32 { return a >> n }),
	"arshift": bitShift(func(a uint32, n int) uint32 { return uint32(int32(a) >> n) }),
	"rol":     bitShift(bits.RotateLeft32),
	"ror":     bitShift(func(a uint32, n int) uint32 { return bits.RotateLeft32(a, -n) }),
	"tohex":   bitToHex,
}

// checkBits rounds argument n to even and keeps its low 32 bits, by the same addition as LuaBitOp.
func checkBits(l *Thread, n int) uint32 {
	return uint32(math.Float64bits(CheckNumber(l, n) + (1<<52 + 1<<51)))
}

func pushBits(l *Thread, b uint32) int { return push(l, integer(int(int32(b)))) }

func bitFold(apply func(a, b uint32) uint32) GoFunc {
	return func(l *Thread) int {
		b := checkBits(l, 1)
		for i := l.GetTop(); i > 1; i-- {
			b = apply(b, checkBits(l, i))
		}
		return pushBits(l, b)
	}
}

func bitShift(apply func(a uint32, n int) uint32) GoFunc {
	return func(l *Thread) int { return pushBits(l, apply(checkBits(l, 1), int(checkBits(l, 2)&31))) }
}

func bitToHex(l *Thread) int {
	text, digits := fmt.Sprintf("%08x", checkBits(l, 1)), 8
	if l.GetTop() >= 2 {
		digits = int(int32(checkBits(l, 2)))
	}
	if digits < 0 {
		text, digits = strings.ToUpper(text), -digits
	}
	return push(l, String(text[8-min(digits, 8):]))
}
