package difftest

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"
)

// style is how an episode spells its members.
type style int

const (
	words    style = iota
	integers       // sets stay intsets
	mixed          // words, integers and oddities
	wide           // around 64 bytes, where Redis stops packing
	long           // some past 2 KB, alike in all but their ends
	styles
)

// keyTypes are the first letters of key names: each type has its own names.
const keyTypes = "shlezpgx"

var (
	strKey  = keyOf('s')
	hashKey = keyOf('h')
	listKey = keyOf('l')
	setKey  = keyOf('e')
	zsetKey = keyOf('z')
	hllKey  = keyOf('p')
	geoKey  = keyOf('g')
)

func (g *gen) keyName(letter byte) string {
	return g.keyPrefix + string(letter) + strconv.Itoa(g.IntN(g.keysEach))
}

// keyOf is usually a name kept for one type, so that commands mostly succeed.
func keyOf(letter byte) part {
	return rarely(25, anyKey, func(g *gen) { g.add(g.keyName(letter)) })
}

func anyKey(g *gen) {
	if g.oneIn(20) {
		g.add(pick(g, "", "\x00", "\xff\xff", "a b\r\n", g.keyPrefix))
	} else {
		g.add(g.keyName(keyTypes[g.IntN(len(keyTypes))]))
	}
}

var oddMembers = []string{"", "-0", "007", "+1", "1.0", "a\x00b", "\xff", "\xff\xff", "a\r\nb", "-9223372036854775808", "9223372036854775808", "(", "[a", "-", "+", "é"}

func (g *gen) memberName() string {
	i := g.IntN(g.universe)
	n := strconv.Itoa(i)
	switch {
	case g.style == integers && i%7 == 6:
		return strconv.Itoa(-i << (i % 41))
	case g.style == integers, g.style == mixed && i%3 == 0:
		return n
	case g.style == mixed && i%3 == 1 && i/3 < len(oddMembers):
		return oddMembers[i/3]
	case g.style == wide:
		return strings.Repeat("w", 60+i%4) + n
	case g.style == long && (i < 8 || i%16 == 0):
		return strings.Repeat("x", []int{2100, 2100, 1023, 2047, 5000}[i%5]) + n
	}
	return "m" + n
}

func member(g *gen) { g.add(g.memberName()) }

var (
	edgeInt = literal("0", "1", "-1", "2147483647", "2147483648", "-2147483649", "4294967296", "4611686018427387904", "-4611686018427387904",
		"9223372036854775807", "9223372036854775806", "-9223372036854775808", "-9223372036854775807", "9223372036854775808",
		"18446744073709551616", "", " 1", "1 ", "+1", "01", "-0", "1.0", "1e2", "0x10", "abc")
	edgeFloat = literal("inf", "-inf", "+inf", "Infinity", "nan", "-0", "0", "0.0", "-0.0", "1e308", "-1e308", "1.7976931348623157e308", "1e309", "1e-320", "1e-400",
		"5e-324", "0.1", ".5", "5.", "1e3", "1E-5", "1e17", "1e21", "1e22", "0x1p3", "9007199254740993", "3.0000000000000004", "123456789012345678",
		"1e4000", "1e5000", "", " 1", "1 ", "1e", "--1", "1_0", "abc")
	junk = either(edgeInt, edgeFloat, member, anyKey, between(-3, 12),
		word("NX XX GT LT CH GET COUNT LIMIT WITHSCORES WITHVALUES REV BYLEX FIELDS MATCH STORE ASC ANY KEEPTTL PERSIST LEFT BIT"))

	integer  = rarely(8, edgeInt, between(-20, 20))
	count    = rarely(12, edgeInt, rarely(8, index, between(0, 5)))
	float    = rarely(6, edgeFloat, either(between(-20, 20), fraction))
	score    = func(g *gen) { g.score()(g) }
	rank     = rarely(15, edgeInt, either(between(-4, 4), index))
	ranks    = rarely(5, seq(literal("0"), literal("-1")), seq(rank, rank))
	database = rarely(12, either(edgeInt, literal("15", "16")), literal("0", "0", "1", "2"))
	value    = either(member, member, integer, float, text)
	// element is a hash's value or a list's item: mostly short enough to be packed.
	element = rarely(150, text, rarely(3, between(-20, 20), member))
	offset  = rarely(15, edgeInt, position(1))
	bit     = rarely(15, edgeInt, position(8))
	span    = rarely(12, edgeInt, either(between(-12, 12), position(1), position(-1), position(8)))
	cursor  = rarely(15, literal("", "x", "-1", "1.5", " 0", "00", "+0", "18446744073709551616"), literal("0"))
	pattern = either(literal("*", "m*", "m1*", "*1", "?1", "*[0-2]", "[^m]*", "m[1-3]?", `\m*`, "[", "m[", `*\`, "", "**1*", "[z-a]*", "x*1", "w*2"), member)
)

func between(low, high int) part { return func(g *gen) { g.addInt(low + g.IntN(high-low+1)) } }
func index(g *gen)               { g.addInt(g.IntN(2*g.universe) - g.universe) }

func fraction(g *gen) {
	g.add(strconv.FormatFloat(g.NormFloat64()*math.Pow10(g.IntN(9)-3), pick[byte](g, 'f', 'g', 'e'), pick(g, -1, 1, 3), 64))
}

func (g *gen) score() part {
	if g.scores == 1 {
		return literal("0")
	}
	return rarely(10, float, between(-g.scores/2, g.scores/2))
}

func scoreBound(g *gen) {
	rarely(4, literal("-inf", "+inf"), rarely(20, edgeFloat, score))(g)
	if g.oneIn(3) {
		g.args[len(g.args)-1] = "(" + g.args[len(g.args)-1]
	}
}

func lexBound(g *gen) {
	switch g.IntN(20) {
	case 0:
		g.add(pick(g, "", "m1", "-a", "+a", "(", "["))
	case 1, 2, 3, 4, 5:
		g.add(pick(g, "-", "+"))
	default:
		g.add(pick(g, "(", "[") + g.memberName())
	}
}

// size is a string's length: short, or in an episode of big values, often next
// to a threshold of the layout.
func (g *gen) size() int {
	if g.bigValues && g.oneIn(3) {
		return pick(g, 8<<10, 16<<10, 16<<10, 32<<10, 64<<10, 128<<10) + pick(g, -2, -1, 0, 1, g.IntN(3000))
	}
	return g.IntN(pick(g, 4, 16, 40, 100))
}

func position(scale int) part {
	return func(g *gen) { g.addInt(g.size()*scale + g.IntN(max(scale, 1))) }
}

func text(g *gen) {
	unit := make([]byte, 1+g.IntN(23))
	alphabet := pick(g, "ab", "abcdefgh", "\x00", "\xff", "\x00\x01\x80\xff\r\n")
	for i := range unit {
		unit[i] = alphabet[g.IntN(len(alphabet))]
	}
	n := g.size()
	g.add(strings.Repeat(string(unit), n/len(unit)+1)[:n])
}

func digest(g *gen) {
	sum := fmt.Sprintf("%016x", xxh3.HashString(g.memberName()))
	g.add(pick(g, sum, sum, sum, strings.ToUpper(sum), sum[1:], sum+"0", "not-hexadecimal!"))
}

func keyPattern(g *gen) {
	g.add(pick(g, "", g.keyPrefix) + pick(g, "*", "*", "s*", "?0", "[hl]*", "[^s]?", "z1", `\e*`, "*1", "", "[a-h", "nothing*"))
}

// Deadlines are long past or far off, so that no reply depends on the instant
// at which a command runs. A relative one is drawn from so wide a range that
// two never fall close, and always lands before firstFixedMs.
const (
	minRelative  = 1_000_000
	maxRelative  = 1_000_000_000
	firstFixedMs = 4_102_444_800_000
)

var (
	badTime = literal("0", "-1", "-100000", "9223372036854775807", "-9223372036854775808", "9223372036854775808", "1.5", "", "soon")
	// lifetime serves as seconds and as milliseconds.
	lifetime  = rarely(8, badTime, between(minRelative, maxRelative))
	atSeconds = rarely(6, either(badTime, literal("1", "70368744177", "70368744178", "281474976711", "9223372036854775", "9223372036854776")),
		between(firstFixedMs/1000, firstFixedMs/1000+4))
	atMillis = rarely(6, either(badTime, literal("1", "70368744177663", "70368744177664", "281474976710655", "281474976710656")),
		func(g *gen) { g.addInt(firstFixedMs + pick(g, 0, 1, 499, 500, 999, 1000, 2000)) })
	expiry    = either(seq(word("EX PX"), lifetime), seq(word("EXAT"), atSeconds), seq(word("PXAT"), atMillis))
	condition = rarely(10, few(word("NX XX GT LT")), maybe(word("NX XX GT LT")))
)

func place(g *gen) {
	if g.oneIn(40) {
		seq(literal("180", "-180", "180.1", "0", "nan", "x"), literal("85.05112878", "-85.05112878", "85.06", "0", "90", ""))(g)
		return
	}
	lon := math.Mod(g.lon+g.reach*(2*g.Float64()-1)+540, 360) - 180
	lat := max(-85, min(85, g.lat+g.reach*(g.Float64()-0.5)))
	g.add(strconv.FormatFloat(lon, 'f', 7, 64), strconv.FormatFloat(lat, 'f', 7, 64))
}

// distances is n lengths on the scale of the episode's places, and their unit.
func distances(n int) part {
	return func(g *gen) {
		unit := g.IntN(4)
		for range n {
			length := g.reach * 150_000 * g.Float64() / []float64{1, 1000, 0.3048, 1609.34}[unit]
			rarely(25, literal("0", "-1", "x", "1e9", "inf", "nan"), literal(strconv.FormatFloat(length, 'g', 6, 64)))(g)
		}
		rarely(40, literal("yd"), word([]string{"M", "KM", "FT", "MI"}[unit]))(g)
	}
}
