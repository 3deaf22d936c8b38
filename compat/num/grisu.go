package num

import (
	"math"
	"math/bits"
)

// Redis prints doubles with Grisu2 (Loitsch, "Printing Floating-Point Numbers
// Quickly and Accurately with Integers", 2010). About one result in a thousand
// differs from strconv's shortest form, so this file follows the same
// algorithm with the same parameters.
const (
	firstScale, scaleStep, scaleCount = -348, 8, 87
	// A scaled number keeps between this many and 60 bits behind the binary point.
	minFractionBits = 32
	maxFractionBits = 60
)

// scales holds 10^(firstScale + i*scaleStep), rounded to 64 bits.
var scales = func() (table [scaleCount]LongDouble) {
	for i := range table {
		power := firstScale + i*scaleStep
		table[i] = quotient(bigPow10(max(power, 0)), bigPow10(max(-power, 0)), 0)
	}
	return table
}()

// pow10 holds the powers of ten that fit in 64 bits.
var pow10 = func() (table [headDigits + 1]uint64) {
	table[0] = 1
	for i := 1; i < len(table); i++ {
		table[i] = table[i-1] * 10
	}
	return table
}()

// topHalf returns a * b / 2^64, with ties rounded up.
func topHalf(a, b uint64) uint64 {
	hi, lo := bits.Mul64(a, b)
	return hi + lo>>63
}

// grisu returns a decimal, digits * 10^power, that reads back as f, which must
// be positive and finite.
func grisu(f float64) (digits uint64, power int) {
	const hiddenBit = 1 << 52
	mantissa, exponent := math.Float64bits(f)%hiddenBit, -1074
	if biased := int(math.Float64bits(f) / hiddenBit); biased > 0 {
		mantissa, exponent = mantissa+hiddenBit, biased-1075
	}
	shift := bits.LeadingZeros64(mantissa)
	mantissa, exponent = mantissa<<shift, exponent-shift
	gapAbove := uint64(1) << (shift - 1) // Half the distance to the next double.
	gapBelow := gapAbove
	if mantissa == 1<<63 && shift == 11 {
		gapBelow /= 2
	}

	i := (int(float64(-exponent-scaleCount)*(math.Ln2/math.Ln10)) - firstScale) / scaleStep
	fractionBits := func() int { return -(exponent + scales[i].exponent + 64) }
	for fractionBits() > maxFractionBits {
		i++
	}
	for fractionBits() < minFractionBits {
		i--
	}
	point, scale := fractionBits(), scales[i].mantissa
	upper := topHalf(scale, mantissa+gapAbove) - 1
	width := upper - (topHalf(scale, mantissa-gapBelow) + 1)
	excess := upper - topHalf(scale, mantissa)
	power = -(firstScale + i*scaleStep)

	// Take digits of upper until what is left of it fits in the interval.
	one := uint64(1) << point
	whole, rest := upper>>point, upper&(one-1)
	if rest <= width {
		unit := uint64(1)
		for whole%(unit*10)<<point+rest <= width {
			unit *= 10
			power++
		}
		return whole/unit - stepsDown(whole%unit<<point+rest, unit<<point, excess, width), power
	}
	for digits = whole; ; {
		rest, width, excess = rest*10, width*10, excess*10
		digits, rest = digits*10+rest>>point, rest&(one-1)
		power--
		if rest < width {
			return digits - stepsDown(rest, one, excess, width), power
		}
	}
}

// stepsDown says by how many units to lower a candidate that lies rest below
// the interval's top, to bring it nearest to the true value, excess below it.
func stepsDown(rest, unit, excess, width uint64) (steps uint64) {
	for rest < excess && width-rest >= unit && (rest+unit < excess || excess-rest > rest+unit-excess) {
		rest += unit
		steps++
	}
	return steps
}
