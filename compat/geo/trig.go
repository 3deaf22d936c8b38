package geo

import "math"

// STOREDIST shows every digit of a distance, and the last one orders near ties.
// C libraries round sin, cos and asin correctly nearly always; Go's are often
// one unit off. So these work in about 70 bits and round once.

// wide is the unevaluated sum hi + lo, where lo is far smaller.
type wide struct{ hi, lo float64 }

var halfPi = wide{math.Pi / 2, math.Pi/2 - 0x1.921fb54442d18p0}

// sum returns a + b exactly.
func sum(a, b float64) wide {
	s := a + b
	t := s - a
	return wide{s, (a - (s - t)) + (b - t)}
}

// product returns a * b exactly.
func product(a, b float64) wide {
	p := float64(a * b)
	return wide{p, math.FMA(a, b, -p)}
}

func (a wide) plus(b wide) wide {
	s := sum(a.hi, b.hi)
	return sum(s.hi, s.lo+a.lo+b.lo)
}

// scaled returns a * n / d.
func (a wide) scaled(n, d float64) wide {
	p := product(a.hi, n)
	q := p.hi / d
	return sum(q, (math.FMA(-q, d, p.hi)+p.lo+a.lo*n)/d)
}

const knotsPerRadian = 128

// knots holds the sine and cosine of each multiple of 1/knotsPerRadian up to
// π/2, summed from their Taylor series.
var knots = func() (table [202]struct{ sin, cos wide }) {
	for i := range table {
		x, term := float64(i)/knotsPerRadian, wide{hi: 1}
		for n := 1.0; n < 36; n += 2 {
			table[i].cos = table[i].cos.plus(term)
			term = term.scaled(x, n)
			table[i].sin = table[i].sin.plus(term)
			term = term.scaled(-x, n+1)
		}
	}
	return table
}()

// sinWide returns the sine of an angle from 0 to π/2, by the addition formula
// from the nearest knot.
func sinWide(x wide) wide {
	i := int(x.hi*knotsPerRadian + 0.5)
	k := &knots[i]
	r := x.hi - float64(i)/knotsPerRadian
	rr := r * r
	sinRest := x.lo + r*rr*(-1.0/6+rr*(1.0/120-rr*(1.0/5040))) // sin r - r
	cosRest := rr*(-0.5+rr*(1.0/24-rr*(1.0/720))) - r*x.lo     // cos r - 1
	p := product(k.cos.hi, r)
	s := sum(k.sin.hi, p.hi)
	return sum(s.hi, s.lo+p.lo+k.sin.lo+k.cos.lo*r+k.cos.hi*sinRest+k.sin.hi*cosRest)
}

// smallAngle is about 25 km on the ground. Below it, a series' first term is exact
// and the rest are too small for their rounding to matter.
const smallAngle = 0x1p-8

// sin takes an angle from -π to π.
func sin(x float64) float64 {
	if xx := x * x; xx < smallAngle*smallAngle {
		return x + x*xx*(-1.0/6+xx*(1.0/120-xx*(1.0/5040)))
	}
	angle := wide{hi: math.Abs(x)}
	if angle.hi > halfPi.hi {
		angle = sum(2*halfPi.hi-angle.hi, 2*halfPi.lo)
	}
	return math.Copysign(sinWide(angle).hi, x)
}

// cos takes an angle from -π/2 to π/2.
func cos(x float64) float64 {
	angle := sum(halfPi.hi, -math.Abs(x))
	angle.lo += halfPi.lo
	return sinWide(angle).hi
}

// asin takes a value from 0 to 1.
func asin(x float64) float64 {
	if xx := x * x; x < smallAngle {
		return x + x*xx*(1.0/6+xx*(3.0/40+xx*(15.0/336)))
	}
	if x <= 0.75 {
		return asinWide(wide{hi: x}).hi
	}
	if x == 1 {
		return halfPi.hi
	}
	// Near 1 the slope is too steep: asin x = π/2 - 2 asin √((1-x)/2).
	square := (1 - x) / 2
	root := math.Sqrt(square)
	half := asinWide(wide{root, math.FMA(-root, root, square) / (2 * root)})
	return halfPi.plus(wide{-2 * half.hi, -2 * half.lo}).hi
}

// asinWide refines Go's answer with one step of Newton's method.
func asinWide(x wide) wide {
	y := math.Asin(x.hi)
	s := sinWide(wide{hi: y})
	return sum(y, (x.hi-s.hi+x.lo-s.lo)/math.Sqrt(1-x.hi*x.hi))
}
