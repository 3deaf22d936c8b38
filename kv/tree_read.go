package kv

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/cairndb/cairn/codec"
)

func nodeKey(id uint64) []byte { return binary.BigEndian.AppendUint64(nil, id) }

// open loads the root. A tree that has none on disk is empty.
func (t *tree) open() {
	var root *node
	if !t.obj.get(t.nodeSection, nodeKey(rootID), func(value []byte) { root, t.nextID = decodeNode(value) }) {
		t.reset()
		return
	}
	sum := root.sum()
	t.root, t.count, t.size = root, sum.Count, sum.Size
	t.booked = t.storedBytes()
	t.charge(root)
}

// reset makes the tree a root over one empty run.
func (t *tree) reset() {
	const firstID = rootID + 1
	t.root = &node{level: 1, links: []link{{}}}
	t.root.add(nil, nil, 0)
	t.count, t.size, t.nextID = 0, 0, firstID
	if t.paged() {
		t.root.links[0].ID, t.nextID = firstID, firstID+1
	}
	t.charge(t.root)
}

// sum totals the rows under an index node.
func (n *node) sum() codec.Link {
	total := codec.Link{ID: n.id}
	for _, l := range n.links {
		total.Count += l.Count
		total.Size += l.Size
	}
	return total
}

func decodeNode(data []byte) (*node, uint64) {
	level, nextID, records, count, err := codec.DecodeNode(data)
	must(err)
	if level >= maxDepth {
		must(damaged("an index is too deep"))
	}
	n := &node{level: level, links: make([]link, count), hasParts: codec.HasParts(0, len(data))}
	n.slots, n.data = make([]slot, 0, count), make([]byte, 0, len(records)-3*count)
	for i, at := 0, 0; i < count; i++ {
		var key, value []byte
		key, value, at = codec.Record(records, at)
		n.add(key, nil, 0)
		n.links[i].Link, err = codec.DecodeLink(value)
		must(err)
	}
	return n, nextID
}

func (t *tree) encodeNode(n *node) []byte {
	nextID := uint64(0)
	if n == t.root {
		nextID = t.nextID
	}
	return n.appendEncoded(make([]byte, 0, 16+len(n.data)-n.garbage+8*len(n.links)), nextID)
}

func (n *node) appendEncoded(data []byte, nextID uint64) []byte {
	data = codec.AppendNodeHeader(data, n.level, nextID)
	for i, l := range n.links {
		data = codec.AppendLink(data, n.key(i), l.Link)
	}
	return data
}

// readChild reads an index node or a page, and checks it against its link.
func (t *tree) readChild(parent *node, i int) *node {
	l := parent.links[i]
	if parent.level == 1 && l.Count == 0 {
		return &node{id: l.ID}
	}
	var n *node
	var count int64
	t.obj.get(t.nodeSection, nodeKey(l.ID), func(value []byte) {
		if parent.level > 1 {
			n, _ = decodeNode(value)
			count = n.sum().Count
			return
		}
		records, err := codec.CountRecords(value)
		must(err)
		n = &node{rows: rowsOf(bytes.Clone(value), records), hasParts: codec.HasParts(0, len(value))}
		count = int64(records)
	})
	if n == nil || n.level != parent.level-1 || count != l.Count {
		must(damaged("an index node is missing, or at odds with its parent"))
	}
	n.id = l.ID
	return n
}

// readRow puts what the disk knows of one key, present or absent, in slot i of a leaf.
func (t *tree) readRow(leaf *node, i int, key []byte) {
	t.own(leaf)
	leaf.thin = false
	if !t.obj.get(t.elementSection, key, func(value []byte) { leaf.insert(i, key, value, 0) }) {
		leaf.insert(i, key, nil, slotHidden)
		leaf.hidden++
	}
	if t.obj.view == nil {
		t.obj.tx.cold = coldCommands // Even a filter's false match would keep all of the key's clients waiting.
	}
	t.charge(leaf)
}

func (t *tree) prefetchRun(section []byte, parent *node, i int) {
	const blockBytes = 4 << 10
	end := codec.PrefixSpan(section).End
	if i+1 < len(parent.links) {
		end = slices.Concat(section, parent.key(i+1))
	}
	t.obj.store.prefetch(slices.Concat(section, parent.key(i)), end, parent.links[i].Size+blockBytes)
}

// readRun returns all of a run's element rows: those on disk, overlaid with the leaf's.
// It reuses the memory of run.
func (t *tree) readRun(parent *node, i int, run rows) rows {
	l := parent.links[i]
	leaf := l.node
	if leaf == nil {
		leaf = &node{}
	}
	run.reset(int(l.Count), int(l.Size))
	if missing := int(l.Count) - leaf.len() + int(leaf.hidden); missing > 0 {
		shortened := false
		t.obj.tx.spendRead(int(l.Size))
		section := t.elementSection(nil)
		t.prefetchRun(section, parent, i)
		t.obj.source().scan(section, nil, parent.key(i), func(key, value []byte) bool {
			if _, known := leaf.search(0, key); !known {
				run.add(key, value, 0)
				shortened = shortened || len(key) > codec.MaxKey
			}
			return run.len() < missing
		})
		if run.len() < missing {
			must(damaged("a collection has fewer rows than its index counts"))
		}
		if shortened {
			run.sort()
		}
	}
	at := 0
	for j, s := range leaf.slots {
		if s.flags&slotHidden == 0 {
			key, value := leaf.row(j)
			at, _ = run.search(at, key)
			run.insert(at, key, value, s.flags)
		}
	}
	if int64(run.bytesOf(0, run.len())) != l.Size {
		must(damaged("a collection's rows are at odds with its index"))
	}
	return run
}
