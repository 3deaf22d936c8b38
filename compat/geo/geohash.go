// Package geo holds the geometry of Redis's geo commands: the 52-bit geohash
// that serves as a sorted-set score, distances, and the score ranges that a
// search area covers. The numbers and the order of the ranges are Redis's.
//
// Throughout, float64(...) around a product stops the compiler from fusing it
// with a sum, which would round differently on some processors.
package geo

import "math"

const (
	maxLongitude = 180.0
	maxLatitude  = 85.05112878 // the edge of the Web Mercator square
	scoreBits    = 26          // for each axis
)

// Point is a position in degrees.
type Point struct{ Longitude, Latitude float64 }

// Valid reports whether p can be indexed. The poles cannot.
func (p Point) Valid() bool {
	return math.Abs(p.Longitude) <= maxLongitude && math.Abs(p.Latitude) <= maxLatitude
}

// Score returns the sorted-set score of p, which must be valid.
func (p Point) Score() float64 { return float64(p.cell(scoreBits, maxLatitude).hash()) }

// FromScore returns the centre of the cell that score names. ZADD can store any
// score, and every one gives a valid point.
func FromScore(score float64) Point {
	hash := truncate(score)
	low, high := cell{x: gather(hash >> 1), y: gather(hash), bits: scoreBits}.corners()
	return Point{
		Longitude: min((low.Longitude+high.Longitude)/2, maxLongitude),
		Latitude:  min((low.Latitude+high.Latitude)/2, maxLatitude),
	}
}

// truncate converts as C does on x86, where Go leaves values out of range undefined.
func truncate(f float64) uint64 {
	switch {
	case f >= 1<<64:
		return 0
	case f >= 0:
		return uint64(f)
	case f > -(1 << 63):
		return uint64(int64(f))
	}
	return 1 << 63
}

// AppendHash appends p's standard geohash. Like Redis, it writes ten characters
// and then always a zero.
func (p Point) AppendHash(dst []byte) []byte {
	const alphabet = "0123456789bcdefghjkmnpqrstuvwxyz"
	hash := p.cell(scoreBits, 90).hash()
	for shift := 2*scoreBits - 5; shift >= 0; shift -= 5 {
		dst = append(dst, alphabet[hash>>shift&31])
	}
	return append(dst, '0')
}

// cell is one square of a grid with 2^bits columns and rows. As in Redis, a
// point on the eastern or northern edge falls just outside the grid.
type cell struct {
	x, y uint32
	bits int
}

// cell finds p in a grid that reaches from latitude -limit to limit.
func (p Point) cell(bits int, limit float64) cell {
	size := float64(uint32(1) << bits)
	return cell{
		x:    uint32((p.Longitude + maxLongitude) / (2 * maxLongitude) * size),
		y:    uint32((p.Latitude + limit) / (2 * limit) * size),
		bits: bits,
	}
}

func (c cell) hash() uint64 { return spread(c.x)<<1 | spread(c.y) }

// corners returns the south-western and north-eastern corners.
func (c cell) corners() (low, high Point) {
	step := 1 / float64(uint32(1)<<c.bits)
	edge := func(n uint32, limit float64) float64 { return float64(float64(n)*step*(2*limit)) - limit }
	return Point{edge(c.x, maxLongitude), edge(c.y, maxLatitude)}, Point{edge(c.x+1, maxLongitude), edge(c.y+1, maxLatitude)}
}

// neighbour steps east and north, wrapping around in both directions.
func (c cell) neighbour(east, north int) cell {
	last := uint32(1)<<c.bits - 1
	if east != 0 {
		c.x = (c.x + uint32(east)) & last
	}
	if north != 0 {
		c.y = (c.y + uint32(north)) & last
	}
	return c
}

// spread moves bit i to bit 2i.
func spread(n uint32) uint64 {
	w := uint64(n)
	w = (w | w<<16) & 0x0000ffff0000ffff
	w = (w | w<<8) & 0x00ff00ff00ff00ff
	w = (w | w<<4) & 0x0f0f0f0f0f0f0f0f
	w = (w | w<<2) & 0x3333333333333333
	return (w | w<<1) & 0x5555555555555555
}

// gather undoes spread, dropping the odd bits.
func gather(w uint64) uint32 {
	w &= 0x5555555555555555
	w = (w | w>>1) & 0x3333333333333333
	w = (w | w>>2) & 0x0f0f0f0f0f0f0f0f
	w = (w | w>>4) & 0x00ff00ff00ff00ff
	w = (w | w>>8) & 0x0000ffff0000ffff
	return uint32(w | w>>16)
}
