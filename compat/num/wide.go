package num

import (
	"math"
	"math/bits"
)

// A wide is an unsigned 128-bit number on its way to being rounded to 64 bits.
// Its lowest bit is sticky: it is set if anything below it was lost.
type wide struct{ hi, lo uint64 }

func (w wide) shiftLeft(n int) wide {
	if n >= 64 {
		return wide{hi: w.lo << (n - 64)}
	}
	return wide{w.hi<<n | w.lo>>(64-n), w.lo << n}
}

func (w wide) shiftRight(n int) wide {
	shifted := wide{}
	if n >= 64 {
		shifted.lo = w.hi >> (n - 64)
	} else {
		shifted = wide{w.hi >> n, w.lo>>n | w.hi<<(64-n)}
	}
	if shifted.shiftLeft(n) != w {
		shifted.lo |= 1
	}
	return shifted
}

// normalize shifts w until its top bit is set, and says by how much.
func (w wide) normalize() (wide, int) {
	n := bits.LeadingZeros64(w.hi)
	if w.hi == 0 {
		n += bits.LeadingZeros64(w.lo)
	}
	return w.shiftLeft(n), n
}

// nearest returns w / 2^64, with ties to even. It wraps around at 2^64.
func (w wide) nearest() uint64 {
	if w.lo|w.hi&1 > 1<<63 {
		return w.hi + 1
	}
	return w.hi
}

// round returns the LongDouble nearest to w * 2^exponent.
func (w wide) round(exponent int) LongDouble {
	w, shift := w.normalize()
	exponent += 64 - shift
	if exponent < minLongExponent {
		w, exponent = w.shiftRight(minLongExponent-exponent), minLongExponent
	}
	x := LongDouble{mantissa: w.nearest(), exponent: exponent}
	if x.mantissa == 0 {
		if w.hi != math.MaxUint64 {
			return LongDouble{}
		}
		x.mantissa, x.exponent = 1<<63, exponent+1
	}
	if x.IsInf() {
		return longInfinity()
	}
	return x
}
