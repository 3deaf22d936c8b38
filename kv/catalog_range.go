package kv

import (
	"bytes"
	"math/rand/v2"
	"slices"

	"github.com/cairndb/cairn/codec"
)

// prefetch has the device start on the blocks that a scan of [start, end) will need, up to about limit bytes
// of each table. The scan would wait for one block after another, on every level. It is only a hint.
func (s *Store) prefetch(start, end []byte, limit int64) {
	c := s.cataloguer.current.Load()
	if c == nil {
		return
	}
	for _, run := range c.runs {
		first, _ := slices.BinarySearchFunc(run, start, byLargest)
		for _, t := range run[first:min(first+2, len(run))] {
			if bytes.Compare(t.smallest, end) < 0 {
				t.withBlocks(start, end, func(x *tableIndex, first, end int) {
					_ = x.file.Prefetch(int64(x.offsets[first]), min(int64(x.offsets[end]-x.offsets[first]), limit)) // The scan meets any failure again.
				})
			}
		}
	}
}

func byLargest(t *table, key []byte) int { return bytes.Compare(t.largest, key) }

// withBlocks shows the blocks, if any, that can hold the keys from start to end. It reports whether the table has its index.
func (t *table) withBlocks(start, end []byte, use func(x *tableIndex, first, end int)) bool {
	if !t.mu.TryRLock() {
		return false
	}
	defer t.mu.RUnlock()
	x := t.index
	if x == nil {
		return false
	}
	first, _ := x.separators.Search(start)
	last, _ := x.separators.Search(end)
	if blocks := len(x.offsets) - 1; first < blocks {
		use(x, first, min(last+1, blocks))
	}
	return true
}

// randomBlock returns the bounds, within a section, of one of the blocks that hold its rows. A nil bound is open.
// It fails unless the catalog has the indexes of all the tables there.
func (s *Store) randomBlock(section []byte) (from, to []byte, ok bool) {
	c, span, seen := s.cataloguer.current.Load(), codec.PrefixSpan(section), 0
	if c == nil {
		return nil, nil, false
	}
	within := func(key []byte) []byte {
		if key, ok := bytes.CutPrefix(key, section); ok {
			return key
		}
		return nil
	}
	for _, run := range c.runs {
		first, _ := slices.BinarySearchFunc(run, span.Start, byLargest)
		for _, t := range run[first:] {
			if bytes.Compare(t.smallest, span.End) >= 0 {
				break
			}
			indexed := t.withBlocks(span.Start, span.End, func(x *tableIndex, first, end int) {
				if seen += end - first; rand.IntN(seen) < end-first {
					i := first + rand.IntN(end-first)
					if from, to = within(t.smallest), within(x.separators.At(i)); i > 0 {
						from = within(x.separators.At(i - 1))
					}
				}
			})
			if !indexed && t.hasRows {
				return nil, nil, false
			}
		}
	}
	return from, to, seen > 0
}
