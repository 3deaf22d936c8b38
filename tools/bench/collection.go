//go:build linux

package main

import (
	"cmp"
	"fmt"
)

// kind is a type of collection: how to add to one, and how to read one whole.
type kind struct {
	add, read, readArgs string
	layout              layout
}

// layout is how elements appear in a reply.
type layout struct {
	ordered bool
	scored  bool // each is followed by its score
	named   bool // each follows its field name
}

// length is how long an array those elements make.
func (l layout) length(elements []element) int {
	if l.scored || l.named {
		return 2 * len(elements)
	}
	return len(elements)
}

var (
	setKind  = kind{add: "SADD", read: "SMEMBERS"}
	hashKind = kind{add: "HSET", read: "HGETALL", layout: layout{named: true}}
	listKind = kind{add: "RPUSH", read: "LRANGE", readArgs: "0 -1", layout: layout{ordered: true}}
	zsetKind = kind{add: "ZADD", read: "ZRANGE", readArgs: "0 -1 WITHSCORES", layout: layout{ordered: true, scored: true}}
)

// element stands for the value with that id. In a set its score is 1, as Redis counts it.
type element struct{ id, score int }

// collection is the model of a key. A list's and a sorted set's elements are
// in their order, and the others' in order of id.
type collection struct {
	key      string
	kind     kind
	elements []element
}

// span returns the elements with ids [from, to).
func span(from, to int, score func(id int) int) []element {
	elements := make([]element, 0, to-from)
	for id := from; id < to; id++ {
		elements = append(elements, element{id, score(id)})
	}
	return elements
}

func scoreByID(id int) int { return id }
func scoreOne(int) int     { return 1 }

func byID(a, b element) int    { return cmp.Compare(a.id, b.id) }
func byScore(a, b element) int { return cmp.Or(cmp.Compare(a.score, b.score), byID(a, b)) }

// create writes the collection to its key: in random order, unless it is a list.
func (s *server) create(col *collection) error {
	const perCommand = 32
	n, conns := len(col.elements), 4
	if col.kind == listKind {
		conns = 1
	}
	p, err := s.pool(conns, 8)
	if err != nil {
		return err
	}
	defer p.close()
	done, err := p.run((n+perCommand-1)/perCommand, func(c *conn, i int) {
		from, to := i*perCommand, min((i+1)*perCommand, n)
		c.word(col.kind.add).word(col.key)
		if col.kind == listKind {
			for _, e := range col.elements[from:to] {
				c.value(e.id)
			}
			c.expect(integer(to))
			return
		}
		for j := from; j < to; j++ {
			e := col.elements[shuffle(j, n, 1)]
			if col.kind.layout.scored {
				c.number(e.score)
			} else if col.kind.layout.named {
				c.name("", e.id)
			}
			c.value(e.id)
		}
		c.expect(integer(to - from))
	})
	if err == nil {
		s.log.Printf("%s: loaded %s, %d elements, in %.1f s", s.name, col.key, n, done.elapsed.Seconds())
	}
	return err
}

// verify reads a whole key and compares it with its model.
func (c *conn) verify(col *collection) error {
	c.word(col.kind.read).word(col.key)
	if col.kind.readArgs != "" {
		c.words(col.kind.readArgs)
	}
	return c.callElements(col.kind.layout, col.elements)
}

// callElements ends the command, sends it, and checks every byte of its reply
// against wanted, which is in order of id unless the layout is ordered.
func (c *conn) callElements(l layout, wanted []element) error {
	return c.stream(func(n int) error { return c.checkElements(l, wanted, n) })
}

// checkElements reads the rest of an array of n.
func (r *replyReader) checkElements(l layout, wanted []element, n int) error {
	if n != l.length(wanted) {
		return fmt.Errorf("got an array of %d, want %d", n, l.length(wanted))
	}
	if !l.ordered {
		return r.checkUnordered(l, wanted)
	}
	for i, e := range wanted {
		err := r.check(valueOf(e.id))
		if err == nil && l.scored {
			err = r.check(numeral(e.score))
		}
		if err != nil {
			return fmt.Errorf("element %d: %w", i, err)
		}
	}
	return nil
}

func (r *replyReader) checkUnordered(l layout, wanted []element) error {
	if len(wanted) == 0 {
		return nil
	}
	due := make([]bool, wanted[len(wanted)-1].id+1)
	for _, e := range wanted {
		due[e.id] = true
	}
	for range wanted {
		t, err := r.token()
		if err != nil {
			return err
		}
		id, ok := r.values.identify(t.text)
		if l.named {
			id, ok = parseID(t.text)
		}
		if !ok || id >= len(due) || !due[id] {
			return fmt.Errorf("got %v, which is damaged, repeated or does not belong", t)
		}
		due[id] = false
		if l.named {
			if err := r.check(valueOf(id)); err != nil {
				return err
			}
		}
	}
	return nil
}
