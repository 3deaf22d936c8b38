package commands

import (
	"encoding/binary"
	"math"

	"github.com/cairndb/cairn/compat/geo"
	"github.com/cairndb/cairn/compat/num"
	"github.com/cairndb/cairn/kv"
)

var (
	_ = register(Spec{Name: "geosearch", Arity: -7, Keys: keyAt(1), Flags: ReadOnly, ACL: aclGeo,
		Summary: "Find the members inside a circle or a box.", Differences: geoSearchDifferences, Run: geosearch})
	_ = register(Spec{Name: "geosearchstore", Arity: -8, Keys: keyRange(1, 2, 1), Flags: Write | DenyOOM, ACL: aclGeo,
		Summary: "Store the members inside a circle or a box.", Differences: geoStoreDifferences, Run: geosearchstore})
	_ = register(Spec{Name: "georadius", Arity: -6, Keys: keys(keyAt(1), keyFunc(georadiusStoreKey)), Flags: Write | DenyOOM, ACL: aclGeo,
		Summary: "Find or store the members near a position.", Differences: geoStoreDifferences, ModeFor: georadiusMode, Run: georadius})
	_ = register(Spec{Name: "georadius_ro", Arity: -6, Keys: keyAt(1), Flags: ReadOnly, ACL: aclGeo,
		Summary: "Find the members near a position.", Differences: geoSearchDifferences, Run: georadiusRO})
	_ = register(Spec{Name: "georadiusbymember", Arity: -5, Keys: keys(keyAt(1), keyFunc(georadiusStoreKey)), Flags: Write | DenyOOM, ACL: aclGeo,
		Summary: "Find or store the members near a member.", Differences: geoStoreDifferences, ModeFor: georadiusMode, Run: georadiusbymember})
	_ = register(Spec{Name: "georadiusbymember_ro", Arity: -5, Keys: keyAt(1), Flags: ReadOnly, ACL: aclGeo,
		Summary: "Find the members near a member.", Differences: geoSearchDifferences, Run: georadiusbymemberRO})
)

const (
	geoSearchDifferences = "With COUNT and more than 2 MB of matches, members at the same distance may come in another order."
	geoStoreDifferences  = geoSearchDifferences +
		" The last digit of a STOREDIST score can differ, rarely: Redis's depends on how its C library rounds."

	errGeoMember = Error("ERR could not decode requested zset member")
)

// georadiusStore returns the position of the key after the last STORE or STOREDIST, or 0.
func georadiusStore(args Args) (store int) {
	for i := 5; i+1 < len(args); i++ {
		if args.Is(i, "store") || args.Is(i, "storedist") {
			i++
			store = i
		}
	}
	return store
}

func georadiusStoreKey(args Args, positions []int) []int {
	return appendStoreKey(positions, georadiusStore(args))
}

func georadiusMode(args Args) kv.Mode { return storeMode(georadiusStore(args)) }

// geoSyntax says which options a search command takes.
type geoSyntax uint8

const (
	radiusSyntax      geoSyntax = iota // the area is in fixed arguments
	radiusStoreSyntax                  // and STORE or STOREDIST may name a key
	searchSyntax                       // the area is in options
	searchStoreSyntax                  // and the first key is the destination
)

// geoQuery is a search of one sorted set.
type geoQuery struct {
	source kv.ZSet
	syntax geoSyntax

	centre                        geo.Point
	fromMember, fromPoint         bool
	byRadius, byBox               bool
	radius, width, height         float64
	unit                          float64 // in meters
	withDist, withHash, withCoord bool

	order     sortOrder
	count     int64 // 0 for all
	anyMatch  bool  // stop at the first count matches
	store     int   // the position of the key, or 0
	storeDist bool
}

func geosearch(tx *kv.Tx, args Args, out *Reply) error {
	source, err := tx.ZSet(args[1])
	if err != nil {
		return err
	}
	q := geoQuery{source: source, syntax: searchSyntax}
	return q.run(tx, args, 2, out)
}

func geosearchstore(tx *kv.Tx, args Args, out *Reply) error {
	source, err := tx.ZSet(args[2])
	if err != nil {
		return err
	}
	q := geoQuery{source: source, syntax: searchStoreSyntax, store: 1}
	return q.run(tx, args, 3, out)
}

func georadius(tx *kv.Tx, args Args, out *Reply) error {
	return searchAroundPoint(tx, args, out, radiusStoreSyntax)
}

func georadiusRO(tx *kv.Tx, args Args, out *Reply) error {
	return searchAroundPoint(tx, args, out, radiusSyntax)
}

func georadiusbymember(tx *kv.Tx, args Args, out *Reply) error {
	return searchAroundMember(tx, args, out, radiusStoreSyntax)
}

func georadiusbymemberRO(tx *kv.Tx, args Args, out *Reply) error {
	return searchAroundMember(tx, args, out, radiusSyntax)
}

func searchAroundPoint(tx *kv.Tx, args Args, out *Reply, syntax geoSyntax) (err error) {
	q := geoQuery{syntax: syntax}
	if q.source, err = tx.ZSet(args[1]); err != nil {
		return err
	}
	if q.centre, err = parsePoint(args, 2); err != nil {
		return err
	}
	if err = q.parseRadius(args, 4); err != nil {
		return err
	}
	return q.run(tx, args, 6, out)
}

func searchAroundMember(tx *kv.Tx, args Args, out *Reply, syntax geoSyntax) (err error) {
	q := geoQuery{syntax: syntax}
	if q.source, err = tx.ZSet(args[1]); err != nil {
		return err
	}
	if q.source.Exists() { // Otherwise Redis does not look at the radius.
		if err = q.centreOn(args[2]); err != nil {
			return err
		}
		if err = q.parseRadius(args, 3); err != nil {
			return err
		}
	}
	return q.run(tx, args, 5, out)
}

func (q *geoQuery) centreOn(member []byte) error {
	score, ok := q.source.Score(member)
	if !ok && q.source.Exists() {
		return errGeoMember
	}
	q.centre, q.fromMember = geo.FromScore(score), true
	return nil
}

// parseRadius reads a radius at position i, and its unit.
func (q *geoQuery) parseRadius(args Args, i int) (err error) {
	switch q.radius, q.byRadius = num.ParseFloat(args[i]); {
	case !q.byRadius:
		return Error("ERR need numeric radius")
	case q.radius < 0:
		return Error("ERR radius cannot be negative")
	}
	q.unit, err = parseGeoUnit(args, i+1)
	return err
}

// parseBox reads a width at position i, a height, and their unit.
func (q *geoQuery) parseBox(args Args, i int) (err error) {
	if q.width, q.byBox = num.ParseFloat(args[i]); !q.byBox {
		return Error("ERR need numeric width")
	}
	if q.height, q.byBox = num.ParseFloat(args[i+1]); !q.byBox {
		return Error("ERR need numeric height")
	}
	if q.width < 0 || q.height < 0 {
		return Error("ERR height or width cannot be negative")
	}
	q.unit, err = parseGeoUnit(args, i+2)
	return err
}

// parseOption reads the option at position i, and returns how many arguments follow its name.
func (q *geoQuery) parseOption(args Args, i int) (n int, err error) {
	left, search := len(args)-i-1, q.syntax >= searchSyntax
	switch {
	case args.Is(i, "withdist"):
		q.withDist = true
	case args.Is(i, "withhash"):
		q.withHash = true
	case args.Is(i, "withcoord"):
		q.withCoord = true
	case args.Is(i, "any"):
		q.anyMatch = true
	case args.Is(i, "asc"):
		q.order = ascending
	case args.Is(i, "desc"):
		q.order = descending
	case args.Is(i, "count") && left >= 1:
		if q.count, err = args.Int(i + 1); err == nil && q.count <= 0 {
			err = Error("ERR COUNT must be > 0")
		}
		return 1, err
	case q.syntax == radiusStoreSyntax && (args.Is(i, "store") || args.Is(i, "storedist")) && left >= 1:
		q.store, q.storeDist = i+1, args.Is(i, "storedist")
		return 1, nil
	case q.syntax == searchStoreSyntax && args.Is(i, "storedist"):
		q.storeDist = true
	case search && args.Is(i, "frommember") && left >= 1 && !q.fromPoint:
		return 1, q.centreOn(args[i+1])
	case search && args.Is(i, "fromlonlat") && left >= 2 && !q.fromMember:
		q.fromPoint = true
		q.centre, err = parsePoint(args, i+1)
		return 2, err
	case search && args.Is(i, "byradius") && left >= 2 && !q.byBox:
		return 2, q.parseRadius(args, i+1)
	case search && args.Is(i, "bybox") && left >= 3 && !q.byRadius:
		return 3, q.parseBox(args, i+1)
	default:
		return 0, errSyntax
	}
	return 0, nil
}

// extras returns how many items accompany each member in the reply.
func (q *geoQuery) extras() int { return countTrue(q.withDist, q.withHash, q.withCoord) }

func countTrue(flags ...bool) (n int) {
	for _, flag := range flags {
		if flag {
			n++
		}
	}
	return n
}

func (q *geoQuery) parseOptions(args Args, first int) error {
	for i := first; i < len(args); i++ {
		n, err := q.parseOption(args, i)
		if err != nil {
			return err
		}
		i += n
	}
	const incompatible = " is not compatible with WITHDIST, WITHHASH and WITHCOORD options"
	switch search := q.syntax >= searchSyntax; {
	case q.store != 0 && q.extras() > 0 && search:
		return Error("ERR GEOSEARCHSTORE" + incompatible)
	case q.store != 0 && q.extras() > 0:
		return Error("ERR STORE option in GEORADIUS" + incompatible)
	case search && !q.fromMember && !q.fromPoint:
		return Error("ERR exactly one of FROMMEMBER or FROMLONLAT can be specified for " + string(args[0]))
	case search && !q.byRadius && !q.byBox:
		return Error("ERR exactly one of BYRADIUS and BYBOX can be specified for " + string(args[0]))
	case q.anyMatch && q.count == 0:
		return Error("ERR the ANY argument requires COUNT argument")
	}
	return nil
}

// run reads the options from position first on, and searches.
func (q *geoQuery) run(tx *kv.Tx, args Args, first int, out *Reply) error {
	if err := q.parseOptions(args, first); err != nil {
		return err
	}
	wanted := math.MaxInt
	if q.count > 0 {
		wanted = int(q.count)
		if q.order == asAdded && !q.anyMatch {
			q.order = ascending
		}
	}
	matches := newSorter(tx, q.order, wanted)
	defer matches.release()
	if q.source.Exists() {
		q.collect(matches)
	}
	n := min(matches.count, wanted)
	if q.store == 0 {
		out.Array(n)
		matches.each(0, n, true, func(r sortRecord) { q.write(out, r) })
		return nil
	}
	dst, result := tx.Key(args[q.store]), kv.ZSet{Key: tx.Scratch()}
	matches.each(0, n, true, func(r sortRecord) {
		member, score, distance := q.match(r)
		if q.storeDist {
			score = distance
		}
		result.Put(member, score)
	})
	storeZSet(result, dst, out)
	return nil
}

// collect adds a record for each member in the area. Its score is the distance
// in meters, and its body the member's own score followed by the member.
func (q *geoQuery) collect(matches *sorter) {
	area := geo.Circle(q.centre, q.radius, q.unit)
	if q.byBox {
		area = geo.Box(q.centre, q.width, q.height, q.unit)
	}
	for _, cell := range area.AppendRanges(make([]geo.Range, 0, geo.MaxRanges)) {
		for member, score := range q.source.Range(q.source.CountBelow(cell.Min, false), q.source.Len(), false) {
			if score >= cell.Max {
				break
			}
			distance, ok := area.Contains(geo.FromScore(score))
			if !ok {
				continue
			}
			matches.add(distance, 0, binary.LittleEndian.AppendUint64(make([]byte, 0, 8), math.Float64bits(score)), member)
			if q.anyMatch && int64(matches.count) == q.count {
				return
			}
		}
	}
}

// match decodes a record that collect added. The distance is in the query's unit.
func (q *geoQuery) match(r sortRecord) (member []byte, score, distance float64) {
	return r.body[8:], math.Float64frombits(binary.LittleEndian.Uint64(r.body)), r.score / q.unit
}

func (q *geoQuery) write(out *Reply, r sortRecord) {
	member, score, distance := q.match(r)
	if extras := q.extras(); extras > 0 {
		out.Array(1 + extras)
	}
	out.Bulk(member)
	if q.withDist {
		writeDistance(out, distance)
	}
	if q.withHash {
		out.Int(int64(score))
	}
	if q.withCoord {
		writePoint(out, geo.FromScore(score))
	}
}
