package geo

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"
)

func TestKnownPlaces(t *testing.T) {
	score := Point{13.361389, 38.115556}.Score()
	palermo, catania := FromScore(score), FromScore(Point{15.087269, 37.502669}.Score())
	if score != 3479099956230698 || palermo != (Point{13.361389338970184, 38.1155563954963}) {
		t.Errorf("Palermo has score %f and position %v", score, palermo)
	}
	if got := string(palermo.AppendHash(nil)); got != "sqc8b49rny0" {
		t.Errorf("Palermo has hash %s", got)
	}
	if got := string(AppendDistance(nil, Distance(palermo, catania))); got != "166274.1516" {
		t.Errorf("Catania is %s m away", got)
	}
}

// exactSin sums the Taylor series in 200 bits.
func exactSin(x *big.Float) *big.Float {
	total, term := new(big.Float).SetPrec(200), new(big.Float).SetPrec(200).Set(x)
	for n := 2.0; n < 60; n += 2 {
		total.Add(total, term)
		term.Mul(term, x).Mul(term, x).Quo(term, big.NewFloat(-n*(n+1)))
	}
	return total
}

func TestTrigonometryRoundsCorrectly(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	shifted := func(x, by float64) *big.Float {
		return new(big.Float).SetPrec(200).Add(big.NewFloat(x), big.NewFloat(by))
	}
	for range 500 {
		x := math.Pow(random.Float64(), float64(1+random.IntN(2)*8))
		if want, _ := exactSin(big.NewFloat(x * math.Pi)).Float64(); sin(x*math.Pi) != want {
			t.Errorf("sin(%v) = %v, want %v", x*math.Pi, sin(x*math.Pi), want)
		}
		angle := shifted(halfPi.hi, -x*1.5)
		if want, _ := exactSin(angle.Add(angle, big.NewFloat(halfPi.lo))).Float64(); cos(x*1.5) != want {
			t.Errorf("cos(%v) = %v, want %v", x*1.5, cos(x*1.5), want)
		}
		y := asin(x)
		half := (math.Nextafter(y, 2) - y) / 2
		if exactSin(shifted(y, -half)).Cmp(big.NewFloat(x)) > 0 || exactSin(shifted(y, half)).Cmp(big.NewFloat(x)) < 0 {
			t.Errorf("asin(%v) = %v is not the nearest double", x, y)
		}
	}
}

func TestRangesCoverTheArea(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 20_000 {
		centre := Point{random.Float64()*340 - 170, random.Float64()*140 - 70}
		degrees := math.Pow(10, -4*random.Float64())
		area := Circle(centre, degrees*100, 1000)
		if random.IntN(2) == 0 {
			area = Box(centre, degrees*200, degrees*100, 1000)
		}
		score := Point{centre.Longitude + degrees*random.NormFloat64(), centre.Latitude + degrees*random.NormFloat64()}.Score()
		if _, ok := area.Contains(FromScore(score)); !ok {
			continue
		}
		covered := 0
		for _, r := range area.AppendRanges(nil) {
			if r.Min <= score && score < r.Max {
				covered++
			}
		}
		if covered != 1 {
			t.Fatalf("%v is in %d ranges of %+v", FromScore(score), covered, area)
		}
	}
}

func FuzzArea(f *testing.F) {
	f.Add(3479099956230698.0, 0.0, 1.0, 1.0)
	f.Add(-1.0, math.Inf(1), math.Inf(1), 0.0)
	f.Add(0.0, 1e19, 5e-324, 1e308)
	f.Fuzz(func(t *testing.T, score, other, width, height float64) {
		a, b := FromScore(score), FromScore(other)
		if d := Distance(a, b); !a.Valid() || !(d >= 0 && d <= math.Pi*earthRadiusMeters+1) {
			t.Fatalf("%v to %v is %v m", a, b, d)
		}
		if !(width >= 0 && height >= 0) {
			return
		}
		for _, area := range []Area{Circle(a, width, 1000), Box(a, width, height, 1000)} {
			if _, ok := area.Contains(a); !ok || len(area.AppendRanges(nil)) == 0 {
				t.Fatalf("%+v misses its centre", area)
			}
		}
	})
}
