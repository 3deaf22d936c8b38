package kv

import (
	"bytes"
	"unsafe"

	"github.com/cairndb/cairn/codec"
)

// tree is an ordered, counted sequence of rows: the one piece behind every large value.
//
// Its index is a deterministic skiplist. The bottom level cuts the rows into
// runs, and each level above cuts the one below. Every link knows how many rows
// lie under it, so a rank costs a read per level. Any part may be on disk only.
//
// A run is stored in one of two ways:
//
//   - As a page: one row, read and written whole. Lists, strings and streams use these.
//   - As a row per element, so that a write to a cold run reads nothing. In memory
//     such a leaf holds the rows that were changed or read, and hides those known
//     to be absent. It is whole when it has as many live rows as its link counts.
//
// Invariants:
//
//  1. A node that changed since the last committed checkpoint is in memory, and so
//     are its ancestors. A leaf may still forget its unchanged rows, provided that
//     it hides every row that it has lost since then.
//  2. Before a leaf takes over keys whose deletion is not yet committed, it is made
//     whole and kept so. So no read ever meets those rows on disk.
//  3. Separators are at most codec.MaxKey long, so rows whose stored order differs
//     from their true order always share a run.
//  4. Searches ignore a node's first separator. On level 1 it is a lower bound of the
//     run's rows. With the count, that lets a read skip the tombstones on both sides.
type tree struct {
	obj    *object
	root   *node // nil until first used
	count  int64
	size   int64
	booked int64 // its storedBytes as of the last checkpoint that was sealed
	nextID uint64
	// freshID is the first id given out in the root's epoch. Those from it on are not on disk.
	freshID uint64
	// shape changes whenever links move, which spoils paths.
	shape uint32
	// lastMiss is the run that a lookup last went to disk for, and missStreak how many did in a row.
	lastMiss   uint64
	missStreak uint8
	index      uint8
}

// node is a leaf, whose rows are elements, or a run of links, whose rows are their separators.
type node struct {
	rows
	links   []link
	id      uint64
	charged int64  // bytes counted against the hot tier
	epoch   uint32 // of the last change
	// sharedUntil is the checkpoint that must commit before the rows may be changed in place.
	sharedUntil uint32
	// keepUntil is the checkpoint that must commit before a changed leaf may forget its unchanged rows.
	keepUntil uint32
	hidden    int32
	hand      int16 // where eviction goes on
	level     uint8
	used      uint8
	lookups   uint8 // of single rows on disk
	hasParts  bool  // as last saved
	dropped   bool
	thin      bool // it is known to have no unchanged rows
}

type link struct {
	codec.Link
	node *node
}

const (
	rootID   = 0
	maxDepth = 20
	maxUsed  = 3
	// A leaf that has gone to disk for this many single rows may be read whole.
	lookupsBeforeFill = 4
)

// path leads from the root to a row. It is indexed by level: at[0] is a slot of the leaf nodes[0].
type path struct {
	nodes [maxDepth]*node
	at    [maxDepth]int
}

func (p *path) link() *link { return &p.nodes[1].links[p.at[1]] }

func (p *path) row() (key, value []byte) { return p.nodes[0].row(p.at[0]) }

func (t *tree) paged() bool {
	return t.obj.kind == KindList || t.obj.kind == KindString || t.obj.kind == KindStream && t.index == mainTree
}

func (t *tree) keyed() bool { return t.obj.kind != KindList }

func (t *tree) elementSection(dst []byte) []byte {
	return codec.ElementSection(dst, t.obj.name.Space, t.obj.name.Object, t.index)
}

func (t *tree) nodeSection(dst []byte) []byte {
	return codec.NodeSection(dst, t.obj.name.Space, t.obj.name.Object, t.index)
}

// charge brings the memory accounts up to date with n.
func (t *tree) charge(n *node) {
	size := int64(unsafe.Sizeof(*n)) + n.footprint() + int64(cap(n.links))*int64(unsafe.Sizeof(link{}))
	if n.dropped {
		size = 0
	}
	delta := size - n.charged
	if delta == 0 {
		return
	}
	n.charged = size
	t.obj.charged += delta
	if t.obj.view != nil {
		return
	}
	use := &t.obj.tx.use
	use.hot += delta
	if n.keepUntil == t.obj.store.epoch {
		use.pinned += delta
	}
}

// child returns the node under a link, from disk if need be. A leaf of element rows may not be whole.
func (t *tree) child(parent *node, i int) *node {
	l := &parent.links[i]
	switch n := l.node; {
	case n != nil:
		if n.used < maxUsed {
			n.used++
		}
		return n
	case parent.level > 1 || t.paged():
		l.node = t.readChild(parent, i)
	default:
		l.node = &node{}
	}
	t.charge(l.node)
	return l.node
}

// seekKey finds the leaf that key belongs in.
func (t *tree) seekKey(p *path, key []byte) {
	n := t.root
	for n.level > 0 {
		i := n.linkFor(key)
		p.nodes[n.level], p.at[n.level] = n, i
		n = t.child(n, i)
	}
	p.nodes[0] = n
}

// linkFor returns the link of an index node that key lies under.
func (n *node) linkFor(key []byte) int {
	i, found := n.search(1, key)
	if !found {
		i--
	}
	return i
}

// seekRun finds the link to the run that holds a rank, or the last run for t.count. It loads no leaf.
func (t *tree) seekRun(p *path, rank int) {
	rest := int64(rank)
	for n, total := t.root, t.count; ; {
		i := 0
		if rest <= total/2 {
			for ; i < len(n.links)-1 && rest >= n.links[i].Count; i++ {
				rest -= n.links[i].Count
			}
		} else {
			for i = len(n.links) - 1; ; i-- {
				if total -= n.links[i].Count; total <= rest {
					break
				}
			}
			rest -= total
		}
		p.nodes[n.level], p.at[n.level] = n, i
		if n.level == 1 {
			p.at[0] = int(rest)
			return
		}
		n, total = t.child(n, i), n.links[i].Count
	}
}

// seekRank finds the row at a rank, in a whole leaf.
func (t *tree) seekRank(p *path, rank int) {
	t.seekRun(p, rank)
	p.nodes[0] = t.wholeChild(p.nodes[1], p.at[1])
}

// rankOf is the rank of the slot that p leads to, in a whole leaf.
func (t *tree) rankOf(p *path) int {
	rank := int64(p.at[0])
	for level := uint8(1); level <= t.root.level; level++ {
		for _, l := range p.nodes[level].links[:p.at[level]] {
			rank += l.Count
		}
	}
	return int(rank)
}

// countBefore counts the rows below key, and says whether key itself is there.
func (t *tree) countBefore(key []byte) (count int, found bool) {
	var p path
	t.seekKey(&p, key)
	t.fill(p.nodes[1], p.at[1])
	p.at[0], found = p.nodes[0].search(0, key)
	return t.rankOf(&p), found
}

// find looks a key up, and leaves p ready for insert, set or remove. Asking again reads no disk.
func (t *tree) find(p *path, key []byte) (value []byte, ok bool) {
	t.seekKey(p, key)
	leaf := p.nodes[0]
	i, known := leaf.search(0, key)
	if !known && !p.link().complete() {
		if t.worthFilling(p) {
			t.fill(p.nodes[1], p.at[1])
		} else {
			t.readRow(leaf, i, key)
		}
		i, known = leaf.search(0, key)
	}
	p.at[0] = i
	if !known || leaf.slots[i].flags&slotHidden != 0 {
		return nil, false
	}
	_, value = leaf.row(i)
	return value, true
}

// worthFilling is asked before a single row is read, and reports whether to read its whole run instead.
// That pays if memory is plentiful, or if lookups are moving through the keys in order, as when
// two sets are intersected.
func (t *tree) worthFilling(p *path) bool {
	leaf := p.nodes[0]
	leaf.lookups++
	if place := p.nodes[1].id<<8 + uint64(p.at[1]); place == t.lastMiss {
		t.missStreak++
	} else {
		t.lastMiss, t.missStreak = place, 1
	}
	return t.crowded(leaf) || t.missStreak >= lookupsBeforeFill || leaf.lookups >= lookupsBeforeFill && t.obj.roomy()
}

// crowded reports a leaf that hides so many keys that it had better be whole.
func (t *tree) crowded(leaf *node) bool { return int64(leaf.hidden) > t.obj.store.layout.runRows }

// complete reports whether all of a run's rows are in memory.
func (l *link) complete() bool {
	return l.node != nil && int64(l.node.len()-int(l.node.hidden)) == l.Count
}

// whole reports whether a leaf's slots are exactly its run's rows.
func (l *link) whole() bool { return l.complete() && l.node.hidden == 0 }

// wholeChild is child, with a leaf made whole.
func (t *tree) wholeChild(parent *node, i int) *node {
	n := t.child(parent, i)
	if n.level == 0 {
		t.fill(parent, i)
	}
	return n
}

// fill makes a leaf that is in memory whole.
func (t *tree) fill(parent *node, i int) {
	switch l := &parent.links[i]; {
	case l.whole():
	case l.complete():
		t.own(l.node)
		l.node.removeIf(func(flags slotFlags) bool { return flags&slotHidden != 0 })
		t.install(l.node, l.node.rows)
	default:
		t.install(l.node, t.readRun(parent, i, rows{}))
	}
}

// install gives a leaf all of its run's rows.
func (t *tree) install(leaf *node, run rows) {
	if leaf.hidden > 0 {
		t.keep(leaf, leaf.epoch)
	}
	leaf.rows, leaf.hidden, leaf.sharedUntil, leaf.thin = run, 0, 0, false
	t.charge(leaf)
}

// keep stops a leaf from forgetting any row until an epoch has been committed.
func (t *tree) keep(leaf *node, epoch uint32) {
	if epoch <= leaf.keepUntil {
		return
	}
	leaf.keepUntil = epoch
	if t.obj.view == nil && epoch == t.obj.store.epoch {
		t.obj.tx.use.pinned += leaf.charged
	}
}

// run returns the rows under a level-1 link. It keeps them in memory, unless it is given spare rows
// to read them into.
func (t *tree) run(parent *node, i int, spare *rows) rows {
	switch {
	case spare == nil || parent.links[i].whole():
		return t.wholeChild(parent, i).rows
	case t.paged():
		return t.readChild(parent, i).rows
	default:
		*spare = t.readRun(parent, i, *spare)
		return *spare
	}
}

// separator returns the shortest key above a and not above b, if a row could be ordered by it.
func separator(a, b []byte) ([]byte, bool) {
	n := commonPrefix(clip(a), clip(b))
	return b[:min(n+1, len(b))], n < codec.MaxKey && bytes.Compare(a, b) < 0
}
