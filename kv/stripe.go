package kv

import (
	"bytes"
	"sync"
	"sync/atomic"
	"unsafe"
)

// stripe is the lock, and the part of the hot tier, for the names that hash to it. A name has the
// same stripe in every database. Using it takes the gate shared and mu, or the gate alone.
type stripe struct {
	mu      sync.Mutex
	cells   []cell // open addressing with linear probing
	count   int
	lookups atomic.Int64
	// reserved holds the hashes of names that a long command has claimed while it does not hold mu.
	reserved []uint64

	dirty  dirtyList // of the current epoch
	frozen dirtyList // of the checkpoint under way
	sketch sketch
}

type cell struct {
	e   *entry
	tag uint32 // the upper half of the name's hash
	use uint32 // the key's stamp, above two bits of uses for the hot tier's clock
}

func (c *cell) stamp() stamp { return stamp(c.use >> 2) }

func (c *cell) setStamp(st stamp) { c.use = uint32(st)<<2 | c.use&maxUsed }

// dirtyList is the entries that changed in one epoch.
type dirtyList struct {
	items []dirtyEntry
	// dues has, for each dueBlock of them, a time no later than any of those next needs the sweeper.
	dues []int64
	// listed is how many of them the ordered listing knows.
	listed int
}

const dueBlock = 64

func (l *dirtyList) noteDue(item int, ms int64) {
	if ms == 0 {
		return
	}
	block := item / dueBlock
	for len(l.dues) <= block {
		l.dues = append(l.dues, 0)
	}
	l.dues[block] = sooner(l.dues[block], ms)
}

// dirtyEntry is a changed entry, with what the disk holds for it before the change.
type dirtyEntry struct {
	e        *entry
	oldDue   int64
	oldBytes uint32
	stored   bool
	hadParts bool
}

const (
	minCells  = 8
	cellBytes = int64(unsafe.Sizeof(cell{}))
	// dirtyBytes covers a dirtyEntry with its list's slack, and its place in a checkpoint's sort.
	dirtyBytes = 2*int64(unsafe.Sizeof(dirtyEntry{})) + 16
)

func tagOf(hash uint64) uint32 { return uint32(hash >> 32) }

// find returns a key's cell, or nil. The cell moves when the stripe gains or loses an entry.
func (s *stripe) find(hash uint64, space uint32, name []byte) *cell {
	tag, mask := tagOf(hash), uint32(len(s.cells)-1)
	for i := tag & mask; ; i = (i + 1) & mask {
		c := &s.cells[i]
		if c.e == nil {
			return nil
		}
		if c.tag == tag && c.e.space == space && bytes.Equal(c.e.name(), name) {
			return c
		}
	}
}

// add inserts an entry for a key that has none, and returns the bytes that this takes.
func (s *stripe) add(hash uint64, e *entry, st stamp) int64 {
	grown := int64(0)
	if s.count++; s.count > len(s.cells)/4*3 {
		grown = s.resize(2 * len(s.cells))
	}
	s.place(cell{e: e, tag: tagOf(hash), use: uint32(st) << 2})
	return grown + int64(e.size)
}

func (s *stripe) place(c cell) {
	mask := uint32(len(s.cells) - 1)
	i := c.tag & mask
	for s.cells[i].e != nil {
		i = (i + 1) & mask
	}
	s.cells[i] = c
}

// resize rebuilds the table with n cells, and returns the change in bytes.
func (s *stripe) resize(n int) int64 {
	old := s.cells
	s.cells = make([]cell, n)
	for _, c := range old {
		if c.e != nil {
			s.place(c)
		}
	}
	return int64(n-len(old)) * cellBytes
}

// removeAt empties a cell, and moves up those that had to pass it.
func (s *stripe) removeAt(hole uint32) {
	mask := uint32(len(s.cells) - 1)
	for i := (hole + 1) & mask; s.cells[i].e != nil; i = (i + 1) & mask {
		if (i-s.cells[i].tag)&mask >= (i-hole)&mask {
			s.cells[hole], hole = s.cells[i], i
		}
	}
	s.cells[hole] = cell{}
	s.count--
}
