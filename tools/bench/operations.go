//go:build linux

package main

import (
	"slices"
)

// fixtures models the inputs of the scale suite, by key, for n elements each.
// The second set and sorted set share half of their members with the first.
var fixtures = map[string]func(n int) (kind, []element){
	"set1":  func(n int) (kind, []element) { return setKind, span(0, n, scoreOne) },
	"set2":  func(n int) (kind, []element) { return setKind, span(n/2, n/2+n, scoreOne) },
	"zset1": func(n int) (kind, []element) { return zsetKind, span(0, n, scoreByID) },
	"zset2": func(n int) (kind, []element) {
		elements := span(n/2, n/2+n, func(id int) int { return shuffle(id-n/2, n, 7) })
		slices.SortFunc(elements, byScore)
		return zsetKind, elements
	},
	"lex":  func(n int) (kind, []element) { return zsetKind, span(0, n, scoreOne) },
	"hash": func(n int) (kind, []element) { return hashKind, span(0, n, scoreOne) },
	// The list is shuffled, and every tenth element is the value with id n.
	"list": func(n int) (kind, []element) {
		elements := make([]element, n)
		for i := range elements {
			elements[i].id = shuffle(i, n, 7)
			if i%10 == 0 {
				elements[i].id = n
			}
		}
		return listKind, elements
	},
	"tiny": func(n int) (kind, []element) { return setKind, span(n-5, n+5, scoreOne) },
}

// operation is a command on whole collections.
type operation struct {
	name   string
	inputs []string // keys of fixtures
	// plan builds the command on c and works out its effect on the models, off the clock.
	plan func(c *conn, in []*collection) effect
}

// effect is what an operation must do.
type effect struct {
	reply   func() error // sends the command and checks the reply
	changed *collection  // read back afterwards, if not nil
}

// resultKey is where operations store their results.
const resultKey = "result"

// The operations that change their input come last, and hand it on changed.
var operations = []operation{
	readWhole("smembers", "set1"),
	readWhole("hgetall", "hash"),
	readWhole("lrange", "list"),
	readWhole("zrange", "zset1"),
	returning("hvals", "HVALS hash", setKind, first, "hash"),

	returning("sunion", "SUNION set1 set2", setKind, union(1, 1), "set1", "set2"),
	returning("sinter", "SINTER set1 set2", setKind, intersection(1, 1), "set1", "set2"),
	returning("sdiff", "SDIFF set1 set2", setKind, difference, "set1", "set2"),
	counting("sintercard", "SINTERCARD 2 set1 set2", intersection(1, 1), "set1", "set2"),
	storing("sunionstore", "SUNIONSTORE result set1 set2", setKind, union(1, 1), "set1", "set2"),
	storing("sinterstore", "SINTERSTORE result set1 set2", setKind, intersection(1, 1), "set1", "set2"),
	storing("sdiffstore", "SDIFFSTORE result set1 set2", setKind, difference, "set1", "set2"),

	returning("zunion", "ZUNION 2 zset1 zset2 WEIGHTS 2 3 WITHSCORES", zsetKind, union(2, 3), "zset1", "zset2"),
	returning("zinter", "ZINTER 2 zset1 zset2 WEIGHTS 2 3 WITHSCORES", zsetKind, intersection(2, 3), "zset1", "zset2"),
	returning("zdiff", "ZDIFF 2 zset2 zset1 WITHSCORES", zsetKind, difference, "zset2", "zset1"),
	counting("zintercard", "ZINTERCARD 2 zset1 zset2", intersection(1, 1), "zset1", "zset2"),
	storing("zunionstore-mixed", "ZUNIONSTORE result 2 zset2 set1 WEIGHTS 2 3", zsetKind, union(2, 3), "zset2", "set1"),
	storing("zinterstore-mixed", "ZINTERSTORE result 2 zset2 set1 WEIGHTS 2 3", zsetKind, intersection(2, 3), "zset2", "set1"),
	storing("zdiffstore-mixed", "ZDIFFSTORE result 2 zset2 set1", zsetKind, difference, "zset2", "set1"),
	storing("zrangestore", "ZRANGESTORE result zset1 0 -1", zsetKind, first, "zset1"),

	returning("sinter-tiny", "SINTER set1 tiny", setKind, intersection(1, 1), "set1", "tiny"),
	returning("zinter-tiny", "ZINTER 2 zset1 tiny WITHSCORES", zsetKind, intersection(1, 1), "zset1", "tiny"),

	returning("sort", "SORT set1 ALPHA", listKind, first, "set1"),
	storing("sort-store", "SORT list ALPHA STORE result", listKind, first, "list"),

	{"linsert", []string{"list"}, linsert},
	{"lrem", []string{"list"}, lrem},
	{"ltrim", []string{"list"}, ltrim},
	removingMiddle("zremrangebyrank", "zset1", func(c *conn, from, to int, _ []element) {
		c.words("ZREMRANGEBYRANK zset1").number(from).number(to - 1)
	}),
	removingMiddle("zremrangebyscore", "zset2", func(c *conn, from, to int, all []element) {
		c.words("ZREMRANGEBYSCORE zset2").number(all[from].score).number(all[to-1].score)
	}),
	removingMiddle("zremrangebylex", "lex", func(c *conn, from, to int, all []element) {
		c.words("ZREMRANGEBYLEX lex").name("[", all[from].id).name("(", all[to].id)
	}),
}

// formula computes a result's elements, in any order, in a new slice.
type formula func(in []*collection) []element

func first(in []*collection) []element { return slices.Clone(in[0].elements) }

func scoresOf(col *collection, weight int) map[int]int {
	scores := make(map[int]int, len(col.elements))
	for _, e := range col.elements {
		scores[e.id] = e.score * weight
	}
	return scores
}

func union(weight1, weight2 int) formula {
	return func(in []*collection) (out []element) {
		scores := scoresOf(in[0], weight1)
		for _, e := range in[1].elements {
			scores[e.id] += e.score * weight2
		}
		for id, score := range scores {
			out = append(out, element{id, score})
		}
		return out
	}
}

func intersection(weight1, weight2 int) formula {
	return func(in []*collection) (out []element) {
		scores := scoresOf(in[1], weight2)
		for _, e := range in[0].elements {
			if score, ok := scores[e.id]; ok {
				out = append(out, element{e.id, e.score*weight1 + score})
			}
		}
		return out
	}
}

func difference(in []*collection) []element {
	scores := scoresOf(in[1], 1)
	return slices.DeleteFunc(first(in), func(e element) bool {
		_, ok := scores[e.id]
		return ok
	})
}

// result is the formula's outcome, in the order of a collection of that kind.
// The only lists are SORT's, whose alphabetical order is that of the ids.
func (f formula) result(k kind, in []*collection) *collection {
	order := byID
	if k.layout.scored {
		order = byScore
	}
	elements := f(in)
	slices.SortFunc(elements, order)
	return &collection{resultKey, k, elements}
}

// answered is the effect of a command with a short reply.
func answered(c *conn, w want, changed *collection) effect {
	return effect{func() error { return c.call(w) }, changed}
}

func readWhole(name, input string) operation {
	return operation{name, []string{input}, func(c *conn, in []*collection) effect {
		return effect{reply: func() error { return c.verify(in[0]) }}
	}}
}

func returning(name, command string, k kind, f formula, inputs ...string) operation {
	return operation{name, inputs, func(c *conn, in []*collection) effect {
		result := f.result(k, in)
		return effect{reply: func() error { return c.words(command).callElements(k.layout, result.elements) }}
	}}
}

func counting(name, command string, f formula, inputs ...string) operation {
	return operation{name, inputs, func(c *conn, in []*collection) effect {
		return answered(c.words(command), integer(len(f(in))), nil)
	}}
}

func storing(name, command string, k kind, f formula, inputs ...string) operation {
	return operation{name, inputs, func(c *conn, in []*collection) effect {
		result := f.result(k, in)
		return answered(c.words(command), integer(len(result.elements)), result)
	}}
}

// removingMiddle removes the middle half of a sorted set, ranks [from, to).
func removingMiddle(name, input string, command func(c *conn, from, to int, all []element)) operation {
	return operation{name, []string{input}, func(c *conn, in []*collection) effect {
		z := in[0]
		from, to := len(z.elements)/4, len(z.elements)*3/4
		command(c, from, to, z.elements)
		z.elements = slices.Delete(z.elements, from, to)
		return answered(c, integer(to-from), z)
	}}
}

// linsert inserts about nine tenths of the way along.
func linsert(c *conn, in []*collection) effect {
	list := in[0]
	at := len(list.elements)*9/100*10 + 1 // Not a multiple of ten, so the pivot is unique.
	added := element{id: len(list.elements) + 1}
	c.words("LINSERT list BEFORE").value(list.elements[at].id).value(added.id)
	list.elements = slices.Insert(list.elements, at, added)
	return answered(c, integer(len(list.elements)), list)
}

// lrem removes every tenth element.
func lrem(c *conn, in []*collection) effect {
	list := in[0]
	before, repeated := len(list.elements), list.elements[0]
	list.elements = slices.DeleteFunc(list.elements, func(e element) bool { return e == repeated })
	return answered(c.words("LREM list 0").value(repeated.id), integer(before-len(list.elements)), list)
}

// ltrim keeps the middle half.
func ltrim(c *conn, in []*collection) effect {
	list := in[0]
	from, to := len(list.elements)/4, len(list.elements)*3/4
	list.elements = list.elements[from:to]
	return answered(c.words("LTRIM list").number(from).number(to-1), status, list)
}
