package difftest

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// gen builds commands for one episode.
type gen struct {
	*rand.Rand
	args  []string
	count int // how many times the last counted part repeated

	keyPrefix string
	keysEach  int     // names per type
	universe  int     // distinct members
	style     style   // of members
	scores    int     // distinct whole scores; 1 makes lexical ranges meaningful
	bigValues bool    // strings past the chunk thresholds
	reach     float64 // how far places spread, in degrees
	lon, lat  float64 // around where
}

// part appends some arguments to the command being built.
type part func(*gen)

func (g *gen) add(args ...string) { g.args = append(g.args, args...) }
func (g *gen) addInt(n int)       { g.add(strconv.Itoa(n)) }
func (g *gen) oneIn(n int) bool   { return g.IntN(n) == 0 }

func pick[T any](g *gen, choices ...T) T { return choices[g.IntN(len(choices))] }

// word is one of the space-separated keywords, now and then in lower case.
func word(choices string) part {
	words := strings.Fields(choices)
	return func(g *gen) {
		w := pick(g, words...)
		if g.oneIn(8) {
			w = strings.ToLower(w)
		}
		g.add(w)
	}
}

func literal(choices ...string) part { return func(g *gen) { g.add(pick(g, choices...)) } }

func seq(parts ...part) part {
	return func(g *gen) {
		for _, p := range parts {
			p(g)
		}
	}
}

func either(parts ...part) part { return func(g *gen) { pick(g, parts...)(g) } }

// rarely is rare one time in n, and usual otherwise.
func rarely(n int, rare, usual part) part {
	return func(g *gen) {
		if g.oneIn(n) {
			rare(g)
		} else {
			usual(g)
		}
	}
}

func maybe(parts ...part) part { return either(seq(), seq(parts...)) }

// options is some of the parts in any order, and rarely one of them twice.
func options(parts ...part) part {
	return func(g *gen) {
		for _, i := range g.Perm(len(parts)) {
			if g.IntN(5) < 2 {
				parts[i](g)
			}
		}
		if g.oneIn(15) {
			pick(g, parts...)(g)
		}
	}
}

func repeat(times func(*gen) int, parts ...part) part {
	return func(g *gen) {
		n := times(g)
		for range n {
			seq(parts...)(g)
		}
		g.count = n
	}
}

// few repeats the parts up to four times.
func few(parts ...part) part {
	return repeat(func(g *gen) int { return pick(g, 1, 1, 2, 2, 3, 4) }, parts...)
}

// many is mostly few, but now and then enough to cross a layout threshold.
func many(parts ...part) part {
	return rarely(6, repeat(func(g *gen) int { return 1 + g.IntN(min(g.universe, 700)) }, parts...), few(parts...))
}

// counted puts the number of repeats before them, rarely a wrong one.
func counted(repeats part) part {
	return func(g *gen) {
		at := len(g.args)
		repeats(g)
		n := g.count
		if g.oneIn(30) {
			n = pick(g, 0, -1, n-1, n+1)
		}
		g.args = slices.Insert(g.args, at, strconv.Itoa(n))
	}
}

// each repeats p as often as the part before it repeated.
func each(p part) part { return repeat(func(g *gen) int { return g.count }, p) }

// mutate damages a well-formed command.
func (g *gen) mutate() {
	at := 1 + g.IntN(len(g.args))
	head, tail := g.args[:at:at], g.args[at:]
	g.args = head
	switch g.IntN(5) {
	case 0: // Cut short.
	case 1:
		g.add(tail[min(1, len(tail)):]...)
	case 2:
		junk(g)
		g.add(tail...)
	case 3:
		junk(g)
		g.add(tail[min(1, len(tail)):]...)
	case 4:
		g.Shuffle(len(tail), func(i, j int) { tail[i], tail[j] = tail[j], tail[i] })
		g.add(tail...)
	}
}
