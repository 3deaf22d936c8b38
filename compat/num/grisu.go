package num

import (
	"math"
	"math/big"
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

// A scale is a power of ten, rounded to mantissa * 2^exponent.
type scale struct {
	mantissa uint64
	exponent int
}

// scales holds 10^(firstScale + i*scaleStep).
var scales = func() (table [scaleCount]scale) {
	for i := range table {
		f := powerProduct(big.NewInt(1), firstScale+i*scaleStep, 64)
		table[i].exponent = f.MantExp(f) - 64
		table[i].mantissa, _ = f.SetMantExp(f, 64).Uint64()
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

// powerProduct returns n * 10^power, rounded once to precision bits.
func powerProduct(n *big.Int, power int, precision uint) *big.Float {
	ten := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(max(power, -power))), nil)
	x, y, z := new(big.Float).SetInt(n), new(big.Float).SetInt(ten), new(big.Float).SetPrec(precision)
	if power < 0 {
		return z.Quo(x, y)
	}
	return z.Mul(x, y)
}

func (s scale) times(n uint64) uint64 {
	hi, lo := bits.Mul64(n, s.mantissa)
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
	point, s := fractionBits(), scales[i]
	upper := s.times(mantissa+gapAbove) - 1
	width := upper - (s.times(mantissa-gapBelow) + 1)
	excess := upper - s.times(mantissa)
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
