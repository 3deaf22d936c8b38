package geo

import (
	"math"
	"strconv"
)

const (
	earthRadiusMeters = 6372797.560856
	radiansPerDegree  = math.Pi / 180
)

func radians(degrees float64) float64 { return float64(degrees * radiansPerDegree) }

// Distance returns the great-circle distance in meters between valid points.
func Distance(a, b Point) float64 { return haversine(a, b, cos(radians(a.Latitude))) }

// haversine is Distance, given the cosine of a's latitude.
func haversine(a, b Point, cosA float64) float64 {
	v := sin((radians(b.Longitude) - radians(a.Longitude)) / 2)
	if v == 0 {
		return northSouth(a, b)
	}
	u := sin((radians(b.Latitude) - radians(a.Latitude)) / 2)
	h := float64(u*u) + float64(cosA*cos(radians(b.Latitude))*v*v)
	return 2 * earthRadiusMeters * asin(min(math.Sqrt(h), 1))
}

// northSouth returns the distance in meters between two points' parallels.
func northSouth(a, b Point) float64 {
	return earthRadiusMeters * math.Abs(radians(b.Latitude)-radians(a.Latitude))
}

// AppendDistance appends a distance as Redis prints it, with four decimals.
func AppendDistance(dst []byte, distance float64) []byte {
	n := int64(math.RoundToEven(distance * 1e4))
	dst = strconv.AppendInt(dst, n/1e4, 10)
	point := len(dst)
	dst = strconv.AppendInt(dst, 1e4+n%1e4, 10)
	dst[point] = '.'
	return dst
}
