package hll

import (
	"encoding/binary"
	"math"
)

// histogram counts the registers that hold each value.
type histogram [64]int32

// tally is a histogram in four parts, so that an increment seldom has to wait
// for the one before it.
type tally [4]histogram

// add counts the eight registers in w's bytes.
func (t *tally) add(w uint64) {
	t[0][w&63]++
	t[1][w>>8&63]++
	t[2][w>>16&63]++
	t[3][w>>24&63]++
	t[0][w>>32&63]++
	t[1][w>>40&63]++
	t[2][w>>48&63]++
	t[3][w>>56&63]++
}

func (t *tally) estimate() uint64 {
	for value := range t[0] {
		t[0][value] += t[1][value] + t[2][value] + t[3][value]
	}
	return t[0].estimate()
}

// Estimate returns the approximate number of distinct elements added to s. It
// ignores the cached estimate.
func (s Sketch) Estimate() (uint64, error) {
	if s.Dense() {
		var t tally
		for i := 0; i < registerCount; i += 8 {
			t.add(s.eight(i))
		}
		return t.estimate(), nil
	}
	var h histogram
	total := 0
	for at := HeaderBytes; at < len(s) && total <= registerCount; {
		value, length, size := s.run(at)
		h[value] += int32(length)
		total += length
		at += size
	}
	if total != registerCount {
		return 0, ErrCorrupt
	}
	return h.estimate(), nil
}

// Estimate returns the approximate number of distinct elements in the union.
func (u *Union) Estimate() uint64 {
	var t tally
	for i := 0; i < registerCount; i += 8 {
		if w := binary.LittleEndian.Uint64(u.registers[i:]); w != 0 {
			t.add(w)
		} else {
			t[0][0] += 8
		}
	}
	return t.estimate()
}

// estimate is the improved estimator of Otmar Ertl's "New cardinality
// estimation algorithms for HyperLogLog sketches". Here and below, float64(...)
// around a product stops the compiler from fusing it with a sum, which would
// round differently on some processors.
func (h *histogram) estimate() uint64 {
	const m, alpha = registerCount, 0.5 / math.Ln2
	z := float64(m * tau((m-float64(h[maxRank]))/m))
	for rank := maxRank - 1; rank >= 1; rank-- {
		z = float64((z + float64(h[rank])) * 0.5)
	}
	z += float64(m * sigma(float64(h[0])/m))
	if e := math.Round(alpha * m * m / z); e < 1<<63 {
		return uint64(e)
	}
	return 1 << 63 // Only forged registers get here. This is Redis's answer on x86.
}

func sigma(x float64) float64 {
	if x == 1 {
		return math.Inf(1)
	}
	for y, z := 1.0, x; ; y += y {
		x *= x
		next := z + float64(x*y)
		if next == z {
			return z
		}
		z = next
	}
}

func tau(x float64) float64 {
	if x == 0 || x == 1 {
		return 0
	}
	for y, z := 0.5, 1-x; ; y *= 0.5 {
		x = math.Sqrt(x)
		next := z - float64((1-x)*(1-x)*y)
		if next == z {
			return z / 3
		}
		z = next
	}
}
