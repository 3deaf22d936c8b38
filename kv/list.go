package kv

import (
	"bytes"
	"iter"
	"slices"

	"github.com/cairndb/cairn/codec"
)

// End is one end of a list or sorted set.
type End uint8

// The ends. A sorted set's head is its minimum.
const (
	Head End = iota
	Tail
)

// List is a key as a list. A large one is a tree of pages with no keys, found by rank alone.
type List struct{ Key }

// Len is the number of elements.
func (l List) Len() int { return l.r.length(mainTree) }

// At returns element i.
func (l List) At(i int) []byte {
	_, value := l.r.rowAt(mainTree, i)
	return value
}

// Set replaces element i.
func (l List) Set(i int, value []byte) { l.put(i, 1, value) }

// Insert makes value element i.
func (l List) Insert(i int, value []byte) { l.put(i, 0, value) }

// put writes value at rank i, in place of one element or none.
func (l List) put(i, replaced int, value []byte) {
	r := l.r
	r.writing(len(value))
	if !r.large() {
		p := r.pack()
		at := p.offset(i)
		next := p.skip(at, replaced)
		if r.packFits(p.len()+1-replaced, r.tx.store.layout.packNarrow, next-at, 0, len(value)) {
			r.packPut(codec.Form(KindList), at, next, nil, value)
			return
		}
		r.unpack(KindList, func(_, value []byte) { r.tree(mainTree).push(nil, value) })
	}
	var p path
	t := r.tree(mainTree)
	t.seekRank(&p, i)
	if replaced > 0 {
		t.set(&p, value)
	} else {
		t.insert(&p, nil, value)
	}
}

// edge is the rank at which a new element joins an end.
func (l List) edge(end End) int {
	if end == Head {
		return 0
	}
	return l.Len()
}

// Push adds values at an end, one after another.
func (l List) Push(end End, values ...[]byte) {
	for _, value := range values {
		l.Insert(l.edge(end), value)
	}
}

// Range yields the elements [from, to), or the same ones backwards.
func (l List) Range(from, to int, reverse bool) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		l.r.walk(mainTree, from, to, reverse, func(_, value []byte) bool { return yield(value) })
	}
}

// Pop removes n elements from an end and visits them, outermost first. It must be the command's
// last use of the store, since a big one commits the command and then streams.
func (l List) Pop(end End, n int, visit func(value []byte)) {
	l.r.take(mainTree, end, n, l.cut, func(_, value []byte) bool {
		visit(value)
		return true
	})
}

// cut removes the elements [from, to).
func (l List) cut(from, to int) {
	switch r := l.r; {
	case from == to:
	case to-from == l.Len():
		r.clear()
	case r.large():
		r.tree(mainTree).removeRange(from, to)
	default:
		r.packCutRanks(from, to)
	}
}

// Keep removes all but the elements [from, to).
func (l List) Keep(from, to int) {
	length := l.Len()
	if from >= to {
		l.cut(0, length)
		return
	}
	if l.r.large() && from > 0 && to < length {
		l.r.tree(mainTree).loadRange(0, from)
	}
	l.cut(to, length)
	l.cut(0, from)
}

// Shift moves the element at one end of l, which must not be empty, to an end of dst, and returns it.
func (l List) Shift(from End, dst List, to End) []byte {
	tx := l.r.tx
	outer := func() int { return max(l.edge(from)-1, 0) }
	tx.valueBuf = append(tx.valueBuf[:0], l.At(outer())...)
	// The push comes first, so that a list that is rotated never goes missing and loses its deadline.
	dst.Push(to, tx.valueBuf)
	i := outer()
	l.cut(i, i+1)
	return tx.valueBuf
}

// Remove removes elements that equal value, and returns how many: the first count of them, the last
// -count, or all for 0.
func (l List) Remove(value []byte, count int) int {
	r, length := l.r, l.Len()
	layout := &r.tx.store.layout
	rank, step := 0, 1
	if count < 0 {
		rank, step, count = length-1, -1, -count // The least int stays negative, and so is no limit.
	}

	// Changed pages stay in memory until the command ends. If they could be many, build a new list.
	var ranks []int
	found, scanned, low, high, inPlace := 0, 0, length, 0, true
	for element := range l.Range(0, length, step < 0) {
		scanned += len(element) + rowOverhead
		if bytes.Equal(element, value) {
			found, low, high = found+1, min(low, rank), max(high, rank)
			inPlace = inPlace && min(scanned, found*(int(layout.pageBytes)+len(value))) <= 16*layout.streamBytes
			if inPlace {
				ranks = append(ranks, rank)
			}
			if found == count {
				break
			}
		}
		rank += step
	}
	if inPlace {
		l.removeRanks(ranks)
		return found
	}

	kept := List{r.tx.scratchIn(r.db)}
	rank = 0
	for element := range l.Range(0, length, false) {
		if rank < low || rank > high || !bytes.Equal(element, value) {
			kept.Push(Tail, element)
		}
		rank++
	}
	if kept.Exists() {
		kept.SetDeadline(l.Deadline())
	}
	kept.MoveTo(l.Key)
	return found
}

func (l List) removeRanks(ranks []int) {
	slices.Sort(ranks)
	if l.r.large() {
		for _, rank := range ranks {
			l.r.tree(mainTree).loadRange(rank, rank+1)
		}
	}
	for _, rank := range slices.Backward(ranks) {
		l.cut(rank, rank+1)
	}
}
