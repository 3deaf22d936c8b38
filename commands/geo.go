package commands

import (
	"fmt"
	"strings"

	"github.com/cairndb/cairn/compat/geo"
	"github.com/cairndb/cairn/compat/num"
	"github.com/cairndb/cairn/kv"
)

var (
	_ = register(Spec{Name: "geoadd", Arity: -5, Keys: keyAt(1), Flags: Write | DenyOOM, ACL: aclGeo,
		Summary: "Add members to a sorted set, with their positions as scores.", Run: geoadd})
	_ = register(Spec{Name: "geopos", Arity: -2, Keys: keyAt(1), Flags: ReadOnly, ACL: aclGeo,
		Summary: "Return the longitude and latitude of members.", Run: geopos})
	_ = register(Spec{Name: "geohash", Arity: -2, Keys: keyAt(1), Flags: ReadOnly, ACL: aclGeo,
		Summary: "Return the positions of members as standard geohashes.", Run: geohash})
	_ = register(Spec{Name: "geodist", Arity: -4, Keys: keyAt(1), Flags: ReadOnly, ACL: aclGeo,
		Summary: "Return the distance between two members.", Run: geodist})
)

const errGeoUnit = Error("ERR unsupported unit provided. please use M, KM, FT, MI")

// parsePoint reads a longitude at position i and a latitude after it.
func parsePoint(args Args, i int) (geo.Point, error) {
	longitude, ok1 := num.ParseFloat(args[i])
	latitude, ok2 := num.ParseFloat(args[i+1])
	p := geo.Point{Longitude: longitude, Latitude: latitude}
	switch {
	case !ok1 || !ok2:
		return p, errNotFloat
	case !p.Valid():
		pair := strings.NewReplacer("+Inf", "inf", "-Inf", "-inf").Replace(fmt.Sprintf("%f,%f", longitude, latitude))
		return p, Error("ERR invalid longitude,latitude pair " + pair)
	}
	return p, nil
}

// parseGeoUnit returns the meters in the unit at position i.
func parseGeoUnit(args Args, i int) (float64, error) {
	switch {
	case args.Is(i, "m"):
		return 1, nil
	case args.Is(i, "km"):
		return 1000, nil
	case args.Is(i, "ft"):
		return 0.3048, nil
	case args.Is(i, "mi"):
		return 1609.34, nil
	}
	return 0, errGeoUnit
}

func writePoint(out *Reply, p geo.Point) {
	out.Array(2)
	out.Double(p.Longitude)
	out.Double(p.Latitude)
}

func writeDistance(out *Reply, distance float64) {
	out.Bulk(geo.AppendDistance(make([]byte, 0, 32), distance))
}

// geoadd is ZADD, with a score in place of each position.
func geoadd(tx *kv.Tx, args Args, out *Reply) error {
	first, nx, xx := 2, false, false
	for ; args.Is(first, "nx") || args.Is(first, "xx") || args.Is(first, "ch"); first++ {
		nx, xx = nx || args.Is(first, "nx"), xx || args.Is(first, "xx")
	}
	if (len(args)-first)%3 != 0 || nx && xx {
		return errSyntax
	}
	scored := newArgsBuilder().add(args[:first]...)
	defer scored.release()
	for i := first; i < len(args); i += 3 {
		p, err := parsePoint(args, i)
		if err != nil {
			return err
		}
		scored.number(int64(p.Score())).add(args[i+2])
	}
	return zadd(tx, scored.args, out)
}

func geopos(tx *kv.Tx, args Args, out *Reply) error {
	z, err := tx.ZSet(args[1])
	if err != nil {
		return err
	}
	out.Array(len(args) - 2)
	for _, member := range args[2:] {
		if score, ok := z.Score(member); ok {
			writePoint(out, geo.FromScore(score))
		} else {
			out.NullArray()
		}
	}
	return nil
}

func geohash(tx *kv.Tx, args Args, out *Reply) error {
	z, err := tx.ZSet(args[1])
	if err != nil {
		return err
	}
	out.Array(len(args) - 2)
	for _, member := range args[2:] {
		if score, ok := z.Score(member); ok {
			out.Bulk(geo.FromScore(score).AppendHash(make([]byte, 0, 16)))
		} else {
			out.Null()
		}
	}
	return nil
}

func geodist(tx *kv.Tx, args Args, out *Reply) (err error) {
	unit := 1.0
	if len(args) > 5 {
		return errSyntax
	}
	if len(args) == 5 {
		if unit, err = parseGeoUnit(args, 4); err != nil {
			return err
		}
	}
	z, err := tx.ZSet(args[1])
	if err != nil {
		return err
	}
	a, okA := z.Score(args[2])
	b, okB := z.Score(args[3])
	if okA && okB {
		writeDistance(out, geo.Distance(geo.FromScore(a), geo.FromScore(b))/unit)
	} else {
		out.Null()
	}
	return nil
}
