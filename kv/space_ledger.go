package kv

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cairndb/cairn/codec"
)

// ledger estimates how much of the tables is live, which Pebble cannot say.
//
// It counts the bytes of rows before compression. Each checkpoint books by how much it grows or shrinks
// the data, and a survey of the tables gives the rate of compression. Errors do not pile up: no more
// can be live than the tables hold, and after a compaction of everything only what has died since is dead.
type ledger struct {
	// settling keeps a survey from seeing tables that are not booked yet.
	settling sync.Mutex
	tables   atomic.Int64 // their size on disk
	stale    atomic.Bool  // they have changed since the last survey

	mu      sync.Mutex
	opened  bool // live has its first value: from a survey, or since the store was empty
	live    int64
	died    int64            // ever
	ratio   float64          // of bytes on disk to bytes of rows
	evicted map[uint32]int64 // by the epoch that has yet to book it
}

func (l *ledger) reset(tables int64, empty bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.opened, l.live, l.ratio, l.evicted = empty, 0, 1, map[uint32]int64{}
	l.tables.Store(tables)
	l.stale.Store(true)
}

// liveBytes is about what the tables would take after a checkpoint of the evictions, and a full compaction.
func (l *ledger) liveBytes() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.opened {
		return l.tables.Load()
	}
	live := min(int64(float64(l.live)*l.ratio), l.tables.Load())
	for _, bytes := range l.evicted {
		live -= int64(float64(bytes) * l.ratio)
	}
	return max(live, 0)
}

// deadBytes is about what a full compaction would free now.
func (l *ledger) deadBytes() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return max(l.tables.Load()-int64(float64(l.live)*l.ratio), 0) * one(l.opened)
}

func (l *ledger) state() (opened bool, live, died int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.opened, l.live, l.died
}

func (l *ledger) noteEviction(epoch uint32, bytes int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.evicted[epoch] += bytes
}

// book enters a checkpoint that Pebble has taken.
func (l *ledger) book(epoch uint32, growth int64, w *tableWriter) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.live = max(l.live+growth, 0)
	l.died += max(w.rowBytes-growth, 0)
	delete(l.evicted, epoch)
	l.tables.Add(w.fileBytes)
	l.stale.Store(true)
}

// reconcile takes in a survey. If compactedAt is not negative, all that had died by that count is gone.
func (l *ledger) reconcile(v *survey, compactedAt int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tables.Store(v.bytes)
	if v.ratio > 0 {
		l.ratio = v.ratio
	}
	rows := int64(float64(v.bytes) / l.ratio)
	switch {
	case !l.opened:
		// Too low a guess costs a compaction. Too high a one could cost keys.
		l.opened, l.live = true, max(l.live, int64(float64(v.bottomBytes-v.deletedBytes)/l.ratio))
	case compactedAt >= 0:
		l.live = max(l.live, rows-(l.died-compactedAt))
	}
	if v.complete {
		l.live = min(l.live, max(rows, v.rowBytes))
	}
}

// What a row takes beyond its key and value: Pebble's trailer, the section's prefix and the value's tag.
const (
	trailerBytes    = 8
	keyRowBytes     = trailerBytes + 5 + 1
	elementRowBytes = trailerBytes + 14 + 1 - 2 // less its record's header, which a tree's size includes
)

// storedBytes is what a key's own rows take, but for its slot.
func (e *entry) storedBytes() int64 {
	if e.kind() == KindNone {
		return 0
	}
	size := keyRowBytes + int64(e.nameLen) + 1 + int64(e.valueLen()) + 8*one(e.deadline != 0)
	if e.due() != 0 {
		size += keyRowBytes + 8 + int64(e.nameLen)
	}
	return size
}

func storedTreeBytes(count, size int64, paged bool) int64 {
	return size + count*elementRowBytes*one(!paged)
}

func (t *tree) storedBytes() int64 { return storedTreeBytes(t.count, t.size, t.paged()) }

// growth is by how many bytes of rows a checkpoint changes the live data. It must precede the ingest.
func (s *Store) growth(c *checkpoint, spaces map[uint32]*spaceChanges) (growth int64) {
	for _, changes := range spaces {
		for _, d := range changes.entries {
			growth += d.e.storedBytes() - int64(d.oldBytes) + int64(s.order)*(one(d.e.kind() != KindNone)-one(d.stored))
		}
		for _, o := range changes.objects {
			growth += o.growth
		}
	}
	// What cannot be read stays on the books until a survey finds it gone.
	for _, name := range c.deadObjects {
		if !slices.Contains(c.deadSpaces, name.Space) {
			_ = attempt(func() { growth -= s.storedObjectBytes(name) })
		}
	}
	if len(c.deadSpaces) > 0 {
		var dead, kept uint64
		for _, id := range c.deadSpaces {
			dead += s.spaceBytes(id)
		}
		for _, space := range s.keyspaces() {
			if space.keys.Load() > 0 {
				kept += s.spaceBytes(space.id)
			}
		}
		_, live, _ := s.space.ledger.state()
		growth -= int64(float64(live) * float64(dead) / float64(max(dead+kept, 1)))
	}
	return growth
}

func (s *Store) spaceBytes(id uint32) uint64 {
	span := codec.PrefixSpan(codec.SpacePrefix(nil, id))
	size, _ := s.db.EstimateDiskUsage(span.Start, span.End) // It is 0 after an error.
	return size
}

// storedObjectBytes is what an object's rows took at the last checkpoint.
func (s *Store) storedObjectBytes(name codec.ObjectName) (bytes int64) {
	for index := range uint8(2) {
		read := func(id uint64) (n *node) {
			disk{s.db}.get(codec.NodeSection(nil, name.Space, name.Object, index), nodeKey(id), func(value []byte) { n, _ = decodeNode(value) })
			return n
		}
		root := read(rootID)
		n := root
		for depth := 0; n != nil && n.level > 1 && depth < maxDepth; depth++ {
			n = read(n.links[0].ID)
		}
		if n != nil {
			sum := root.sum()
			bytes += storedTreeBytes(sum.Count, sum.Size, n.links[0].ID != 0) // Only a page has an id.
		}
	}
	return bytes
}
