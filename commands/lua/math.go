package lua

import "math"

var mathFields = map[string]Value{"pi": Number(math.Pi), "huge": Number(math.Inf(1))}

const radiansPerDegree = float64(math.Pi) / 180

var mathFuncs = map[string]GoFunc{
	"abs": unary(math.Abs), "ceil": unary(math.Ceil), "floor": unary(math.Floor), "sqrt": unary(math.Sqrt),
	"sin": unary(math.Sin), "cos": unary(math.Cos), "tan": unary(math.Tan),
	"asin": unary(math.Asin), "acos": unary(math.Acos), "atan": unary(math.Atan), "atan2": dyadic(math.Atan2),
	"sinh": unary(math.Sinh), "cosh": unary(math.Cosh), "tanh": unary(math.Tanh),
	"exp": unary(math.Exp), "log": unary(math.Log), "log10": unary(log10), "pow": dyadic(power),
	"fmod": dyadic(math.Mod), "mod": dyadic(math.Mod),
	"deg":    unary(func(x float64) float64 { return x / radiansPerDegree }),
	"rad":    unary(func(x float64) float64 { return x * radiansPerDegree }),
	"max":    extreme(func(a, b float64) bool { return a > b }),
	"min":    extreme(func(a, b float64) bool { return a < b }),
	"ldexp":  func(l *Thread) int { return push(l, number(math.Ldexp(CheckNumber(l, 1), CheckInt(l, 2)))) },
	"frexp":  mathFrexp,
	"modf":   mathModf,
	"random": mathRandom, "randomseed": mathRandomSeed,
}

func unary(f func(float64) float64) GoFunc {
	return func(l *Thread) int {
		x := CheckNumber(l, 1)
		return push(l, number(cNaN(f(x), x)))
	}
}

func dyadic(f func(a, b float64) float64) GoFunc {
	return func(l *Thread) int {
		x := CheckNumber(l, 1)
		return push(l, number(cNaN(f(x, CheckNumber(l, 2)), x)))
	}
}

func extreme(beats func(a, b float64) bool) GoFunc {
	return func(l *Thread) int {
		best := CheckNumber(l, 1)
		for i := 2; i <= l.GetTop(); i++ {
			if x := CheckNumber(l, i); beats(x, best) {
				best = x
			}
		}
		return push(l, number(best))
	}
}

// log10 is exact for powers of ten, so that scripts can count digits with it.
func log10(x float64) float64 {
	y := math.Log10(x)
	if n := math.Round(y); isFinite(n) && math.Pow10(int(n)) == x {
		return n
	}
	return y
}

func mathFrexp(l *Thread) int {
	fraction, exponent := math.Frexp(CheckNumber(l, 1))
	return push(l, Number(fraction), integer(exponent))
}

func mathModf(l *Thread) int {
	x := CheckNumber(l, 1)
	whole, fraction := math.Modf(x)
	if math.IsInf(x, 0) {
		fraction = math.Copysign(0, x)
	}
	return push(l, number(whole), number(fraction))
}

// rand48 is the state of POSIX's lrand48, which Redis uses so that a seed gives the same numbers
// everywhere.
type rand48 uint64

const initialRandom rand48 = 0x1234ABCD330E

func (r *rand48) next() float64 {
	*r = (*r*0x5DEECE66D + 0xB) & (1<<48 - 1)
	return float64(*r>>17%math.MaxInt32) / math.MaxInt32
}

func mathRandomSeed(l *Thread) int {
	stateOf(l).random = rand48(uint32(CheckInt(l, 1)))<<16 | 0x330E
	return 0
}

func mathRandom(l *Thread) int {
	r, low, top := stateOf(l).random.next(), 1, l.GetTop()
	switch top {
	case 0:
		return push(l, Number(r))
	case 1:
	case 2:
		low = CheckInt(l, 1)
	default:
		return Errorf(l, "wrong number of arguments")
	}
	high := CheckInt(l, top)
	if low > high {
		return argError(l, top, "interval is empty")
	}
	return push(l, number(math.Floor(r*float64(high-low+1))+float64(low)))
}
