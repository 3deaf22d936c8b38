package kv

import (
	"bytes"
	"math"

	"github.com/cairndb/cairn/codec"
)

// rowOverhead is about what a changed row costs beyond its bytes, in memory and in a checkpoint.
const rowOverhead = 32

// sharedWithView is the sharedUntil of rows that a view holds.
const sharedWithView = math.MaxUint32

// own makes n's rows safe to change. If others read them, it takes slots of its own and from then
// on only adds to the data.
func (t *tree) own(n *node) {
	if n.sharedUntil == 0 {
		return
	}
	if n.sharedUntil > t.obj.store.committed.Load() {
		n.slots, n.shared = append(make([]slot, 0, cap(n.slots)), n.slots...), len(n.data)
	}
	n.sharedUntil = 0
}

// edit must precede every change to n, and follow that of its parent.
func (t *tree) edit(n *node) {
	if n.epoch != t.obj.store.epoch {
		t.enlist(n)
	}
	t.own(n)
}

// enlist puts n in the coming checkpoint.
func (t *tree) enlist(n *node) {
	o := t.obj
	c := &o.openChanges().trees[t.index]
	c.nodes = append(c.nodes, n)
	before := n.epoch
	n.epoch = o.store.epoch
	if n == t.root {
		t.freshID = t.nextID
	}
	if n.level == 0 && !t.paged() {
		t.own(n)
		t.keep(n, before) // That epoch's rows are about to pass as unchanged.
		n.thin = false
		for i := range n.slots {
			n.slots[i].flags &= slotHidden
		}
		o.changedBy(4 * rowOverhead)
		return
	}
	o.changedBy(n.charged)
	if n.hasParts {
		n.hasParts = false
		o.store.deleteParts(t.nodeSection(nil), nodeKey(n.id))
	}
}

// editPath readies every node of p for a change that adds so many rows and bytes.
func (t *tree) editPath(p *path, count, size int64) {
	t.obj.owner.touch()
	for level := t.root.level; level > 0; level-- {
		n := p.nodes[level]
		t.edit(n)
		l := &n.links[p.at[level]]
		l.Count += count
		l.Size += size
	}
	t.edit(p.nodes[0])
	t.count += count
	t.size += size
}

// insert adds a row that is not there, at the slot that p leads to.
func (t *tree) insert(p *path, key, value []byte) {
	size := int64(codec.RecordSize(len(key), len(value)))
	t.startRunAtEdge(p, key, size)
	t.editPath(p, 1, size)
	leaf, i := p.nodes[0], p.at[0]
	if leaf.hidden > 0 && i < leaf.len() && bytes.Equal(leaf.key(i), key) {
		leaf.replace(i, key, value)
		leaf.slots[i].flags = slotDirty | slotFresh
		leaf.hidden--
	} else {
		leaf.insert(i, key, value, slotDirty|slotFresh)
	}
	if parent := p.nodes[1]; p.at[1] == 0 && !t.paged() && bytes.Compare(key, parent.key(0)) < 0 {
		t.setSeparator(parent, 0, clip(key))
	}
	t.obj.changedBy(size + rowOverhead)
	t.charge(leaf)
	t.splitPath(p)
}

// insertKey is insert after seekKey. It reads nothing, as the caller knows that the row is not there.
func (t *tree) insertKey(p *path, key, value []byte) {
	p.at[0], _ = p.nodes[0].search(0, key)
	t.insert(p, key, value)
}

// push adds a row after all the others.
func (t *tree) push(key, value []byte) {
	var p path
	if t.keyed() {
		t.seekKey(&p, key)
		t.insertKey(&p, key, value)
	} else {
		t.seekRank(&p, int(t.count))
		t.insert(&p, key, value)
	}
}

// pushRun adds a copy of another tree's run after all the rows, as a run of its own.
func (t *tree) pushRun(run *rows) {
	var p path
	if t.seekRank(&p, int(t.count)); t.count > 0 {
		var bound []byte
		if last := p.nodes[0]; t.keyed() {
			bound, _ = separator(last.key(last.len()-1), run.key(0)) // There is one, as they were parted before.
		}
		t.startRun(&p, p.at[1]+1, bound, rows{})
	}
	count, size := int64(run.len()), int64(run.bytesOf(0, run.len()))
	t.editPath(&p, count, size)
	leaf := p.nodes[0]
	leaf.rows = run.slice(0, run.len())
	for i := range leaf.slots {
		leaf.slots[i].flags = slotDirty | slotFresh
	}
	t.obj.changedBy(size + count*rowOverhead)
	t.charge(leaf)
	t.splitPath(&p)
}

// set replaces the value of the row that p leads to.
func (t *tree) set(p *path, value []byte) {
	key, old := p.row()
	size := int64(codec.RecordSize(len(key), len(value)))
	grown := size - int64(codec.RecordSize(len(key), len(old)))
	t.editPath(p, 0, grown)
	leaf := p.nodes[0]
	s := &leaf.slots[p.at[0]]
	if s.flags&slotDirty == 0 && !t.paged() {
		t.deleteParts(key, len(old))
		t.obj.changedBy(size + rowOverhead)
	} else {
		t.obj.changedBy(grown)
	}
	s.flags |= slotDirty
	leaf.replace(p.at[0], key, value)
	if grown != 0 {
		t.charge(leaf)
		t.splitPath(p)
	}
}

// mutable returns the value of a page's row, to be changed in place.
func (t *tree) mutable(p *path) []byte {
	t.editPath(p, 0, 0)
	if leaf := p.nodes[0]; leaf.shared > 0 {
		t.obj.tx.use.retained += leaf.footprint()
		leaf.compact(0)
		t.charge(leaf)
	}
	_, value := p.row()
	return value
}

// remove deletes the row that p leads to.
func (t *tree) remove(p *path) {
	key, value := p.row()
	t.removeKey(p, key, len(value))
}

// removeKey deletes a row after seekKey. It reads nothing, as the caller knows that the row is there.
func (t *tree) removeKey(p *path, key []byte, valueLen int) {
	leaf, known := p.nodes[0], true
	if t.keyed() {
		p.at[0], known = leaf.search(0, key)
	}
	// Hiding the row costs a later range read a little, but leaves the leaf free to shrink.
	if l := p.link(); l.complete() && (t.paged() || leaf.keepUntil == t.obj.store.epoch || t.obj.roomy()) {
		t.removeSlots(p, p.at[0], p.at[0]+1)
		t.mendPath(p)
		return
	}
	t.editPath(p, -1, -int64(codec.RecordSize(len(key), valueLen)))
	if !known {
		leaf.insert(p.at[0], key, nil, 0)
	}
	t.deleteRow(leaf.slots[p.at[0]].flags, key, valueLen)
	if valueLen > shortElement {
		leaf.replace(p.at[0], key, nil)
	}
	leaf.slots[p.at[0]].flags = slotHidden
	leaf.hidden++
	t.charge(leaf)
	if t.crowded(leaf) {
		_ = attempt(func() { t.fill(p.nodes[1], p.at[1]) }) // It only saves memory.
	}
	t.mendPath(p)
}

// removeSlots deletes live rows from a complete leaf, and does not mend the tree.
func (t *tree) removeSlots(p *path, from, to int) {
	leaf := p.nodes[0]
	size := int64(leaf.bytesOf(from, to))
	t.editPath(p, int64(from-to), -size)
	if t.paged() {
		t.obj.changedBy(-size - int64(to-from)*rowOverhead)
	} else {
		t.keep(leaf, leaf.epoch)
		for i := from; i < to; i++ {
			key, value := leaf.row(i)
			t.deleteRow(leaf.slots[i].flags, key, len(value))
		}
	}
	leaf.remove(from, to)
	t.charge(leaf)
	if from == 0 && p.at[1] == 0 {
		t.tighten(p.nodes[1])
	}
}

// tighten raises the lower bound of a level-1 node's first run to that run's first key.
func (t *tree) tighten(n *node) {
	if l := &n.links[0]; !t.paged() && l.Count > 0 && l.whole() {
		t.setSeparator(n, 0, clip(l.node.key(0)))
	}
}

func (t *tree) setSeparator(n *node, i int, key []byte) {
	n.replace(i, key, nil)
	t.charge(n)
}

// deleteRow has the coming checkpoint delete an element's row, unless it never got to disk.
func (t *tree) deleteRow(flags slotFlags, key []byte, valueLen int) {
	if flags&slotDirty != 0 {
		t.obj.changedBy(-int64(codec.RecordSize(len(key), valueLen)) - rowOverhead)
	}
	if flags&slotFresh == 0 {
		t.deleteParts(key, valueLen)
		t.obj.logDelete(&t.obj.changes.trees[t.index].deletedRows, codec.StoredKey(key))
	}
}

func (t *tree) deleteParts(key []byte, valueLen int) {
	if codec.HasParts(len(key), valueLen) {
		t.obj.store.deleteParts(t.elementSection(nil), key)
	}
}
