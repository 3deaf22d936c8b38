package kv

import (
	"encoding/binary"

	"github.com/cairndb/cairn/codec"
)

// indexBuilder makes a tree's index from its runs, which come in order. It holds a node for each level.
type indexBuilder struct {
	out      *sorter
	section  []byte // of the nodes
	maxLinks int
	levels   [maxDepth]node
	top      uint8 // 0 until there is a run
	nextID   uint64
	encoded  []byte
}

// begin starts a tree, once its section has been set.
func (x *indexBuilder) begin() { x.top, x.nextID = 0, rootID+1 }

func (x *indexBuilder) newID() uint64 {
	x.nextID++
	return x.nextID - 1
}

func (x *indexBuilder) putNode(id uint64, head, tail []byte) error {
	var key [8]byte
	return x.out.addRow(x.section, binary.BigEndian.AppendUint64(key[:0], id), nil, head, tail)
}

// link adds a child to a level. Half a node is always kept back, so that the last is not left tiny.
func (x *indexBuilder) link(level uint8, separator []byte, l codec.Link) error {
	n := &x.levels[level]
	if level > x.top {
		n.reset(0, 0)
		x.top, n.level, n.links = level, level, n.links[:0]
	}
	n.add(separator, nil, 0)
	if n.links = append(n.links, link{Link: l}); len(n.links) < x.maxLinks*3/2 {
		return nil
	}
	return x.cut(level, x.maxLinks)
}

// cut makes a node of a level's first links.
func (x *indexBuilder) cut(level uint8, count int) error {
	n := &x.levels[level]
	full := node{rows: n.rows, links: n.links[:count], level: level, id: x.newID()}
	x.encoded = full.appendEncoded(x.encoded[:0], 0)
	if err := x.putNode(full.id, nil, x.encoded); err != nil {
		return err
	}
	err := x.link(level+1, full.key(0), full.sum())
	n.remove(0, count)
	n.links = append(n.links[:0], n.links[count:]...)
	return err
}

// finish writes what is left. A tree with no runs has no rows at all.
func (x *indexBuilder) finish() error {
	for level := uint8(1); level <= x.top; level++ {
		n := &x.levels[level]
		if len(n.links) > x.maxLinks {
			if err := x.cut(level, len(n.links)/2); err != nil {
				return err
			}
		}
		if level == x.top {
			x.encoded = n.appendEncoded(x.encoded[:0], x.nextID)
			return x.putNode(rootID, nil, x.encoded)
		}
		if err := x.cut(level, len(n.links)); err != nil {
			return err
		}
	}
	return nil
}

// runCutter cuts a tree's rows, which come in order, into runs.
type runCutter struct {
	index             indexBuilder
	maxCount, maxSize int64
	run               codec.Link
	bound             []byte // the run's separator
}

func (c *runCutter) begin() {
	c.index.begin()
	c.run, c.bound = codec.Link{}, c.bound[:0]
}

// full reports whether a row of this size had better start a new run.
func (c *runCutter) full(size int) bool {
	return exceeds(c.run.Count+1, c.run.Size+int64(size), c.maxCount, c.maxSize)
}

func (c *runCutter) count(size int) {
	c.run.Count++
	c.run.Size += int64(size)
}

// endRun links the run, and starts the next at bound.
func (c *runCutter) endRun(bound []byte) (err error) {
	if c.run.Count > 0 {
		err = c.index.link(1, c.bound, c.run)
	}
	c.run, c.bound = codec.Link{}, append(c.bound[:0], bound...)
	return err
}

func (c *runCutter) finish() error {
	if err := c.endRun(nil); err != nil {
		return err
	}
	return c.index.finish()
}

// pageBuilder makes a tree of pages.
type pageBuilder struct {
	runCutter
	page    []byte
	long    []byte // the value that ends the page, if it is too long to copy
	lastKey []byte
}

// push adds a row after the others. A list's keys are empty.
func (p *pageBuilder) push(key, value []byte) error {
	size := codec.RecordSize(len(key), len(value))
	if p.full(size) || p.run.Count == 0 && p.index.top > 0 {
		bound, _ := separator(p.lastKey, key)
		if err := p.endPage(bound); err != nil {
			return err
		}
	}
	p.count(size)
	p.lastKey = append(p.lastKey[:0], key...)
	p.page = append(codec.AppendRecordHeader(p.page, len(key), len(value)), key...)
	if int64(size) > p.maxSize {
		p.long = value
		return p.endPage(nil)
	}
	p.page = append(p.page, value...)
	return nil
}

func (p *pageBuilder) endPage(bound []byte) error {
	if p.run.Count > 0 {
		p.run.ID = p.index.newID()
		if err := p.index.putNode(p.run.ID, p.page, p.long); err != nil {
			return err
		}
	}
	p.page, p.long = p.page[:0], nil
	return p.endRun(bound)
}

func (p *pageBuilder) finish() error {
	if err := p.endPage(nil); err != nil {
		return err
	}
	return p.index.finish()
}
