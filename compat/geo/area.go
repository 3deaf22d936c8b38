package geo

import "math"

// Area is a circle or a box around a point.
type Area struct {
	centre    Point
	cosCentre float64
	box       bool
	// In meters, from the centre: to the corner or rim, and to the sides.
	radius, halfWidth, halfHeight float64
}

// Circle returns the area within radius of centre. One unit is that many meters.
func Circle(centre Point, radius, unit float64) Area {
	radius *= unit
	return Area{
		centre: centre, cosCentre: cos(radians(centre.Latitude)),
		radius: radius, halfWidth: radius, halfHeight: radius,
	}
}

// Box returns the area of that width and height. One unit is that many meters.
func Box(centre Point, width, height, unit float64) Area {
	w, h := width/2, height/2
	a := Circle(centre, math.Sqrt(float64(w*w)+float64(h*h)), unit)
	a.box, a.halfWidth, a.halfHeight = true, w*unit, h*unit
	return a
}

// Contains reports whether p is in the area and, if so, its distance from the
// centre in meters.
func (a *Area) Contains(p Point) (distance float64, ok bool) {
	if !a.box {
		// The cheap test has a margin, so that rounding cannot make it decide.
		if northSouth(a.centre, p) > a.radius+1 {
			return 0, false
		}
		distance = haversine(a.centre, p, a.cosCentre)
		return distance, distance <= a.radius
	}
	if northSouth(a.centre, p) > a.halfHeight || Distance(p, Point{a.centre.Longitude, p.Latitude}) > a.halfWidth {
		return 0, false
	}
	return haversine(a.centre, p, a.cosCentre), true
}

// Range is the scores from Min up to, but without, Max.
type Range struct{ Min, Max float64 }

// MaxRanges is the most ranges that an area covers.
const MaxRanges = 9

// searchOrder lists the steps east and north to the cells that a search reads.
// An unsorted reply comes in this order.
var searchOrder = [MaxRanges][2]int{{0, 0}, {0, 1}, {0, -1}, {1, 0}, {-1, 0}, {1, 1}, {-1, 1}, {1, -1}, {-1, -1}}

// AppendRanges appends the score ranges that a search of the area must read:
// the centre's cell and those of its neighbours that the area reaches.
func (a *Area) AppendRanges(dst []Range) []Range {
	low, high := a.bounds()
	home := a.centre.cell(a.gridBits(), maxLatitude)
	_, far := home.neighbour(1, 1).corners()
	near, _ := home.neighbour(-1, -1).corners()
	if home.bits > 1 && (far.Latitude < high.Latitude || near.Latitude > low.Latitude ||
		far.Longitude < high.Longitude || near.Longitude > low.Longitude) {
		home = a.centre.cell(home.bits-1, maxLatitude)
	}
	near, far = home.corners()
	var previous cell
	for i, step := range searchOrder {
		east, north := step[0], step[1]
		if home.bits > 1 && (north < 0 && near.Latitude < low.Latitude || north > 0 && far.Latitude > high.Latitude ||
			east < 0 && near.Longitude < low.Longitude || east > 0 && far.Longitude > high.Longitude) {
			continue
		}
		// On the coarsest grid, opposite neighbours are the same cell.
		c := home.neighbour(east, north)
		if c == previous {
			continue
		}
		if i > 0 {
			previous = c
		}
		hash, shift := c.hash(), 2*(scoreBits-c.bits)
		dst = append(dst, Range{float64(hash << shift), float64((hash + 1) << shift)})
	}
	return dst
}

// bounds returns the south-western and north-eastern corners of a box that
// holds the area. The area is widest on the side nearer the pole.
func (a *Area) bounds() (low, high Point) {
	rise := a.halfHeight / earthRadiusMeters / radiansPerDegree
	poleward := math.Abs(a.centre.Latitude) + rise
	reach := a.halfWidth / earthRadiusMeters / math.Cos(radians(poleward)) / radiansPerDegree
	return Point{a.centre.Longitude - reach, a.centre.Latitude - rise}, Point{a.centre.Longitude + reach, a.centre.Latitude + rise}
}

// gridBits picks a grid whose cells are about as big as the area.
func (a *Area) gridBits() int {
	const halfEquatorMeters = 20037726.37
	if a.radius == 0 {
		return scoreBits
	}
	bits := -1
	for r := a.radius; r < halfEquatorMeters; r *= 2 {
		bits++
	}
	// Cells narrow towards the poles.
	switch latitude := math.Abs(a.centre.Latitude); {
	case latitude > 80:
		bits -= 2
	case latitude > 66:
		bits--
	}
	return min(max(bits, 1), scoreBits)
}
