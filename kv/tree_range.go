package kv

import (
	"cmp"
	"slices"

	"github.com/cairndb/cairn/codec"
)

// removeRange deletes the rows of ranks [from, to). It reads only the runs at the two ends, which
// lose single rows. Those between them go with one range delete, or with the ids of their pages.
func (t *tree) removeRange(from, to int) {
	var first, last path
	t.seekRank(&first, from)
	if end := first.at[0] + to - from; end <= first.nodes[0].len() {
		t.removeSlots(&first, first.at[0], end)
		t.mendPath(&first)
		return
	}
	t.seekRank(&last, to-1)

	t.obj.openChanges() // Sealing the last epoch settles which nodes have parts.
	gaps := gapsBetween(&first, &last)
	var dead []deadNode
	for _, g := range gaps {
		for i := g.from; i < g.to; i++ {
			dead = t.collectDead(dead, g.node, i)
		}
	}

	t.removeSlots(&first, first.at[0], first.nodes[0].len())
	t.removeSlots(&last, 0, last.at[0]+1)
	if slices.ContainsFunc(gaps, func(g gap) bool { return g.from < g.to }) {
		if !t.paged() {
			t.deleteBetween(&first, &last)
		}
		t.deleteNodes(dead)
		t.unlink(gaps)
	}
	t.mendAround(from)
}

// loadRange reads all that removeRange(from, to) needs, for when that has to follow another change.
func (t *tree) loadRange(from, to int) {
	var first, last path
	t.seekRank(&first, from)
	t.seekRank(&last, to-1)
	for _, g := range gapsBetween(&first, &last) {
		for i := g.from; i < g.to; i++ {
			t.loadIndex(g.node, i)
		}
	}
}

func (t *tree) loadIndex(parent *node, i int) {
	if parent.level > 1 {
		n := t.child(parent, i)
		for j := range n.links {
			t.loadIndex(n, j)
		}
	}
}

// gap is the links [from, to) of a node.
type gap struct {
	node     *node
	from, to int
}

// gapsBetween lists the links that lie between two paths, level by level from the bottom.
// It ends with the paths' common ancestors, whose gaps above the lowest are empty.
func gapsBetween(first, last *path) []gap {
	var gaps []gap
	for level := 1; level < maxDepth && first.nodes[level] != nil; level++ {
		a, b := first.nodes[level], last.nodes[level]
		if a == b {
			gaps = append(gaps, gap{a, min(first.at[level]+1, last.at[level]), last.at[level]})
		} else {
			gaps = append(gaps, gap{a, first.at[level] + 1, len(a.links)}, gap{b, 0, last.at[level]})
		}
	}
	return gaps
}

// unlink cuts the gaps out, and brings the counts above them up to date.
func (t *tree) unlink(gaps []gap) {
	for _, g := range gaps {
		for _, l := range g.node.links[g.from:g.to] {
			t.forgetAll(l.node)
		}
		t.removeLinks(g.node, g.from, g.to)
		if g.node.level > 1 {
			for i := max(g.from-1, 0); i <= g.from && i < len(g.node.links); i++ {
				if l := &g.node.links[i]; l.node != nil {
					l.Link = l.node.sum()
				}
			}
		}
	}
	total := t.root.sum()
	t.count, t.size = total.Count, total.Size
}

// forgetAll forgets n and all that is in memory below it.
func (t *tree) forgetAll(n *node) {
	if n == nil {
		return
	}
	for _, l := range n.links {
		t.forgetAll(l.node)
	}
	t.forget(n)
}

// deleteBetween has the coming checkpoint delete the element rows of the runs between two paths.
func (t *tree) deleteBetween(first, last *path) {
	level := 1
	for first.at[level] == len(first.nodes[level].links)-1 {
		level++
	}
	start := first.nodes[level].key(first.at[level] + 1)
	for level = 1; last.at[level] == 0; {
		level++
	}
	t.obj.store.deleteRange(t.elementSection(nil), start, last.nodes[level].key(last.at[level]), true)
}

// deadNode is the row of an index node or page that is to be deleted.
type deadNode struct {
	id       uint64
	hasParts bool
}

// collectDead lists the node rows under a link, reading no more than it takes to learn their ids.
func (t *tree) collectDead(dead []deadNode, parent *node, i int) []deadNode {
	l := parent.links[i]
	n := l.node
	switch {
	case parent.level == 1 && !t.paged():
		return dead
	case n == nil && parent.level == 1:
		return append(dead, deadNode{l.ID, codec.HasParts(0, int(l.Size))})
	case n == nil:
		n = t.readChild(parent, i)
	}
	for j := range n.links {
		dead = t.collectDead(dead, n, j)
	}
	return append(dead, deadNode{l.ID, n.hasParts})
}

// deleteNodes has the coming checkpoint delete node rows. Long stretches of ids take one range delete.
func (t *tree) deleteNodes(dead []deadNode) {
	const minStretch = 16
	dead = slices.DeleteFunc(dead, func(d deadNode) bool { return d.id >= t.freshID })
	slices.SortFunc(dead, func(a, b deadNode) int { return cmp.Compare(a.id, b.id) })
	for len(dead) > 0 {
		n := 1
		for n < len(dead) && dead[n].id == dead[0].id+uint64(n) {
			n++
		}
		if n >= minStretch {
			t.obj.store.deleteRange(t.nodeSection(nil), nodeKey(dead[0].id), nodeKey(dead[0].id+uint64(n)), false)
		}
		for _, d := range dead[:n] {
			if n < minStretch {
				t.obj.logDelete(&t.obj.changes.trees[t.index].deletedNodes, nodeKey(d.id))
			}
			if d.hasParts {
				t.obj.store.deleteParts(t.nodeSection(nil), nodeKey(d.id))
			}
		}
		dead = dead[n:]
	}
}
