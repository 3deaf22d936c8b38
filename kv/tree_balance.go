package kv

import (
	"slices"

	"github.com/cairndb/cairn/codec"
)

// Splits and merges follow a change, when a failed read can no longer be reported. None of them is
// needed for a right answer, so one whose reads fail is left for the next change.

// runLimits is the most rows and bytes that a run should have.
func (t *tree) runLimits() (count, size int64) {
	l := &t.obj.store.layout
	if t.paged() {
		return l.pageRows, l.pageBytes
	}
	return l.runRows, l.runBytes
}

func (t *tree) overfull(count, size int64) bool {
	maxCount, maxSize := t.runLimits()
	return exceeds(count, size, maxCount, maxSize)
}

// exceeds reports a run that is past these limits. A single row may have any size.
func exceeds(count, size, maxCount, maxSize int64) bool {
	return count > maxCount || size > maxSize && count > 1
}

// newNode returns an empty node that is ready to be changed.
func (t *tree) newNode(level uint8) *node {
	n := &node{level: level}
	if level > 0 || t.paged() {
		n.id = t.nextID
		t.nextID++
	}
	t.enlist(n)
	return n
}

func (t *tree) addLink(parent *node, i int, separator []byte, l link) {
	parent.insert(i, separator, nil, 0)
	parent.links = slices.Insert(parent.links, i, l)
	t.shape++
	t.charge(parent)
	t.charge(l.node)
}

func (t *tree) removeLinks(parent *node, from, to int) {
	parent.remove(from, to)
	parent.links = slices.Delete(parent.links, from, to)
	t.shape++
	t.charge(parent)
}

// startRunAtEdge points p at a new run if the row would overfill its run from the outside.
// Queues and sorted loads thus leave full runs behind, and copy nothing.
func (t *tree) startRunAtEdge(p *path, key []byte, size int64) {
	l, leaf := p.link(), p.nodes[0]
	if !t.overfull(l.Count+1, l.Size+size) || !l.whole() {
		return
	}
	at := p.at[1]
	var bound []byte
	switch last := leaf.len() - 1; {
	case p.at[0] > last && t.keyed():
		var ok bool
		if bound, ok = separator(leaf.key(last), key); !ok {
			return
		}
		at++
	case p.at[0] > last:
		at++
	case p.at[0] > 0 || t.keyed():
		return
	}
	var room rows
	if _, maxSize := t.runLimits(); l.Count > 1 && (t.paged() || t.obj.owner.private) {
		// The next page, or the next run of a result, is likely to fill as this one did.
		room.reset(int(l.Count), int(min(l.Size, maxSize)))
	}
	t.startRun(p, at, bound, room)
}

// startRun adds an empty run beside the one that p leads to, as link number at, and points p at it.
func (t *tree) startRun(p *path, at int, bound []byte, room rows) {
	for level := t.root.level; level > 0; level-- {
		t.edit(p.nodes[level])
	}
	fresh := t.newNode(0)
	fresh.rows = room
	t.keep(fresh, p.nodes[0].keepUntil)
	t.addLink(p.nodes[1], at, bound, link{Link: codec.Link{ID: fresh.id}, node: fresh})
	p.nodes[0], p.at[0], p.at[1] = fresh, 0, at
}

// splitPath splits whatever has grown too big along p.
func (t *tree) splitPath(p *path) {
	if l := p.link(); t.overfull(l.Count, l.Size) && t.dueToSplit(l) {
		t.splitRun(p.nodes[1], p.at[1])
	}
	for level := uint8(1); len(p.nodes[level].links) > t.obj.store.layout.nodeLinks; level++ {
		if p.nodes[level] == t.root {
			t.raiseRoot()
			t.splitNode(t.root, 0)
			return
		}
		t.splitNode(p.nodes[level+1], p.at[level+1])
	}
}

// dueToSplit lets a cold run grow to several times the limits, since splitting it means reading it.
// Runs that are in the order of hashes are seldom read whole for any other reason.
func (t *tree) dueToSplit(l *link) bool {
	slack := int64(1)
	if !l.complete() {
		if slack = 4; t.index == mainTree {
			slack = 8
		}
	}
	maxCount, maxSize := t.runLimits()
	return exceeds(l.Count, l.Size, slack*maxCount, slack*maxSize)
}

// splitRun cuts a run into pieces that are within the limits. A cold run stays cold.
func (t *tree) splitRun(parent *node, i int) {
	var run rows
	spare := spareRows.Get().(*rows)
	defer spare.recycle()
	if attempt(func() { run = t.run(parent, i, spare) }) == nil {
		t.halveRun(parent, i, run)
	}
}

// halveRun is given all of the run's rows, and does not change them.
func (t *tree) halveRun(parent *node, i int, run rows) {
	l := &parent.links[i]
	if !t.overfull(l.Count, l.Size) {
		return
	}
	left := l.node
	at, bound, ok := t.splitPoint(&run)
	if !ok {
		if !l.whole() {
			t.install(left, run.slice(0, run.len())) // Or each insert would read it again.
		}
		return
	}
	lower, upper := run.part(0, at), run.part(at, run.len())
	moved := codec.Link{Count: int64(upper.len()), Size: int64(upper.bytesOf(0, upper.len()))}
	if !l.whole() {
		at, _ = left.search(0, bound)
	}
	right := t.newNode(0)
	t.keep(right, left.keepUntil)
	right.rows, left.rows = left.slice(at, left.len()), left.slice(0, at)
	for _, s := range right.slots {
		if s.flags&slotHidden != 0 {
			left.hidden--
			right.hidden++
		}
	}
	l.Count -= moved.Count
	l.Size -= moved.Size
	moved.ID = right.id
	t.charge(left)
	t.addLink(parent, i+1, bound, link{Link: moved, node: right})
	t.halveRun(parent, i+1, upper)
	t.halveRun(parent, i, lower)
}

// splitPoint picks the first row of the right half: the one nearest the middle that a separator can reach.
func (t *tree) splitPoint(run *rows) (at int, bound []byte, ok bool) {
	n := run.len()
	if t.keyed() {
		if _, ok := separator(run.key(0), run.key(n-1)); !ok {
			return 0, nil, false
		}
	}
	middle := 1
	for rest := run.bytesOf(0, n)/2 - len(run.record(0)); middle < n-1 && rest > 0; middle++ {
		rest -= len(run.record(middle))
	}
	if !t.keyed() {
		return middle, nil, true
	}
	for distance := 0; ; distance++ {
		for _, at := range [2]int{middle - distance, middle + distance} {
			if at > 0 && at < n {
				if bound, ok := separator(run.key(at-1), run.key(at)); ok {
					return at, bound, true
				}
			}
		}
	}
}

// splitNode halves an index node.
func (t *tree) splitNode(parent *node, i int) {
	left := parent.links[i].node
	at := len(left.links) / 2
	right := t.newNode(left.level)
	right.rows, right.links = left.slice(at, left.len()), slices.Clone(left.links[at:])
	left.rows, left.links = left.slice(0, at), slices.Clone(left.links[:at])
	parent.links[i].Link = left.sum()
	t.charge(left)
	t.addLink(parent, i+1, right.key(0), link{Link: right.sum(), node: right})
}

// raiseRoot adds a level. The root keeps its id.
func (t *tree) raiseRoot() {
	root := t.root
	child := t.newNode(root.level)
	child.rows, child.links = root.rows, root.links
	root.rows, root.links = rows{}, nil
	root.level++
	t.addLink(root, 0, nil, link{Link: child.sum(), node: child})
}

// mendPath merges what a removal along p has left too small.
func (t *tree) mendPath(p *path) {
	if _, ok := t.mergeAt(p.nodes[1], p.at[1]); ok {
		p.at[0] = 0
		t.mendAround(t.rankOf(p))
	}
}

// mendAround merges the changed nodes that are too small and that touch the gap before a rank.
func (t *tree) mendAround(rank int) {
	root := t.root
	t.mend(root, int64(rank))
	for root.level > 1 && len(root.links) == 1 && root.links[0].node != nil {
		child := root.links[0].node
		root.rows, root.links, root.level = child.rows, child.links, child.level
		t.dropNode(child)
		t.charge(root)
		t.shape++
	}
}

func (t *tree) mend(n *node, rank int64) {
	for i, start := 0, int64(0); i < len(n.links) && start <= rank; {
		if l := n.links[i]; start+l.Count >= rank && l.node != nil && l.node.epoch == n.epoch {
			if n.level > 1 {
				t.mend(l.node, rank-start)
			}
			if first, ok := t.mergeAt(n, i); ok && t.merge(n, first) {
				i, start = 0, 0
				continue
			}
		}
		start += n.links[i].Count
		i++
	}
}

// mergeAt reports whether child i should merge with a neighbour, and which of the two comes first.
func (t *tree) mergeAt(parent *node, i int) (first int, ok bool) {
	links := parent.links
	l := &links[i]
	maxCount, maxSize := t.runLimits()
	switch {
	case len(links) == 1:
		return 0, false
	case parent.level > 1:
		ok = len(l.node.links) < max(2, t.obj.store.layout.nodeLinks/4)
	default:
		ok = l.Count <= max(1, maxCount/8) && l.Size <= maxSize/8
	}
	if !ok {
		return 0, false
	}
	first = i
	if i == len(links)-1 || i > 0 && links[i-1].Count <= links[i+1].Count {
		first--
	}
	a, b := &links[first], &links[first+1]
	fits := a.Count+b.Count <= maxCount*3/4 && a.Size+b.Size <= maxSize*3/4
	return first, parent.level > 1 || l.Count == 0 || fits
}

// merge joins children i and i+1.
func (t *tree) merge(parent *node, i int) bool {
	var left, right *node
	if attempt(func() { left, right = t.wholeChild(parent, i), t.wholeChild(parent, i+1) }) != nil {
		return false
	}
	t.edit(left)
	t.edit(right)
	if left.level > 0 {
		right.replace(0, parent.key(i+1), nil)
		left.links = append(left.links, right.links...)
	} else if !t.paged() {
		t.keep(left, left.epoch)
	}
	if left.len() == 0 {
		left.rows = right.rows
	} else if right.len() > 0 {
		left.addAll(&right.rows)
	}
	parent.links[i].Count += parent.links[i+1].Count
	parent.links[i].Size += parent.links[i+1].Size
	t.removeLinks(parent, i+1, i+2)
	t.dropNode(right)
	t.charge(left)
	switch {
	case len(left.links) > t.obj.store.layout.nodeLinks:
		t.splitNode(parent, i)
	case parent.level == 1 && i == 0:
		t.tighten(parent)
	}
	return true
}

// dropNode deletes a node that is in memory, and whose rows have found another home.
func (t *tree) dropNode(n *node) {
	t.forget(n)
	if n.id != rootID {
		t.deleteNodes([]deadNode{{id: n.id, hasParts: n.hasParts}})
	}
}

// forget takes n out of the accounts and out of the coming checkpoint.
func (t *tree) forget(n *node) {
	n.dropped = true
	t.charge(n)
	n.rows, n.links = rows{}, nil
}
