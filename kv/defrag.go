package kv

import (
	"time"
	"unsafe"
)

// Go's allocator keeps a span for one size of object until the last of them is gone. So when the sizes
// of entries change, a few old ones can hold on to the collector's whole headroom. Copying them all packs
// them together, since the allocator fills one span at a time.

func (s *Store) runDefrag() {
	for {
		select {
		case <-s.stop:
			return
		case <-s.budget.fragmented:
		}
		began, pacer := time.Now(), pacer{store: s}
		for i := range s.stripes {
			pacer.pace()
			s.withStripe(i, s.moveEntries)
		}
		select {
		case <-s.stop:
			return
		case <-time.After(max(time.Second, 10*time.Since(began))):
		}
	}
}

// moveEntries copies the entries that nothing but their cells points to.
func (s *Store) moveEntries(st *stripe) {
	if len(st.reserved) > 0 || s.long.all {
		return
	}
	committed := s.committed.Load()
	for i := range st.cells {
		if c := &st.cells[i]; c.e != nil && c.e.epoch <= committed {
			moved := make([]byte, c.e.size)
			copy(moved, unsafe.Slice((*byte)(unsafe.Pointer(c.e)), c.e.size))
			c.e = (*entry)(unsafe.Pointer(&moved[0]))
		}
	}
}
