package kv

import (
	"bytes"
	"slices"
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
				t.prefetch(start, end, limit)
			}
		}
	}
}

func byLargest(t *table, key []byte) int { return bytes.Compare(t.largest, key) }

func (t *table) prefetch(start, end []byte, limit int64) {
	if !t.mu.TryRLock() {
		return
	}
	defer t.mu.RUnlock()
	if x := t.index; x != nil {
		first, _ := x.separators.Search(start)
		last, _ := x.separators.Search(end)
		from, to := int64(x.offsets[first]), int64(x.offsets[min(last+1, len(x.offsets)-1)])
		if from < to {
			_ = x.file.Prefetch(from, min(to-from, limit)) // The scan meets any failure again.
		}
	}
}
