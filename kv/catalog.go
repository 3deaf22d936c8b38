package kv

import (
	"bytes"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/cairndb/cairn/codec"
)

// Pebble opens an iterator on every level to find one row, which costs several times as much as reading
// it. So a catalog keeps each table's filter and index at hand, and a row takes one read of one block.
// Whatever the catalog cannot settle is left to Pebble.

// catalog is the tables that there were at some time after a checkpoint's own had been ingested.
// Compactions change no row, so it holds until a later checkpoint commits.
type catalog struct {
	epoch uint32
	runs  [][]*table // the newest first; each in order, with no overlap
}

// cataloguer keeps the catalog up to date.
type cataloguer struct {
	current atomic.Pointer[catalog]
	wake    chan struct{}

	mu     sync.Mutex
	tables map[uint64]*table // by file number
	// tooManyBytes is the size of the tables when their filters last did not fit.
	tooManyBytes uint64
	dead         []*table // yet to be closed

	early earlyTables
	open  atomic.Int64 // files, of live, dead and early tables
}

// verdict is what a look for a row has come to.
type verdict uint8

const (
	rowAbsent  verdict = iota
	rowFound           // and visited
	rowComing          // the device is reading it
	rowUnknown         // only Pebble can tell
)

// peek looks for a row that is not known to memory. Unless it may wait, it takes only what the page cache has.
func (s *Store) peek(section, key []byte, wait bool, visit func(value []byte)) verdict {
	c := s.cataloguer.current.Load()
	if c == nil || c.epoch < s.committed.Load() {
		return rowUnknown
	}
	p := probes.Get().(*probe)
	defer p.recycle()
	p.aim(section, codec.StoredKey(key))
	for _, run := range c.runs {
		i, _ := slices.BinarySearchFunc(run, p.key, byLargest)
		if i < len(run) && bytes.Compare(run[i].smallest, p.key) <= 0 {
			p.tables = append(p.tables, run[i])
		}
	}
	for _, t := range p.tables {
		if t.deleted == nil && !p.digest.mayBeIn(t.filter) {
			continue
		}
		switch v, raw := t.get(p, wait); {
		case v == rowFound && raw == nil:
			return rowAbsent
		case v == rowFound:
			_, value := disk{s.db}.decode(section, p.key[len(section):], raw)
			visit(value)
			return v
		case v != rowAbsent:
			return v
		}
	}
	return rowAbsent
}

// lookUp is disk.get on the store's tables, for a row that is not known to memory.
func (s *Store) lookUp(section, key []byte, visit func(value []byte)) bool {
	if v := s.peek(section, key, true, visit); v != rowUnknown {
		return v == rowFound
	}
	return disk{s.db}.get(section, key, visit)
}

// keepCatalog follows the budget, and the compactions, since the space of a table comes back only once it is closed.
func (s *Store) keepCatalog() {
	if s.stage != nil {
		return // It may be given tables outside any checkpoint.
	}
	for last := s.budget.total.Load(); ; {
		// With more memory it starts over, for what did not fit. Checkpoints do not wait for a first catalog.
		total := s.budget.total.Load()
		if total > last {
			s.dropCatalog()
		}
		last = total
		s.renewCatalog(s.committed.Load())
		s.closeDead()
		select {
		case <-s.stop:
			return
		case <-s.cataloguer.wake:
		}
	}
}

// closeDead takes its time while commands come. The last close of a deleted file frees all of its pages, which
// takes milliseconds, and a compaction leaves a hundred such files at once.
func (s *Store) closeDead() {
	const pause, tooMany = 10 * time.Millisecond, 256
	for k := &s.cataloguer; ; {
		k.mu.Lock()
		left := len(k.dead)
		if left == 0 {
			k.mu.Unlock()
			return
		}
		t := k.dead[left-1]
		k.dead = slices.Delete(k.dead, left-1, left)
		k.mu.Unlock()
		if left < tooMany && k.hasFilesToSpare() && !s.space.quiet() && !s.space.tight() {
			select {
			case <-s.stop:
			case <-time.After(pause):
			}
		}
		t.close()
	}
}

func (k *cataloguer) hasFilesToSpare() bool { return k.open.Load() < int64(maxOpenTables())/4*3 }

// catalogCheckpoint comes between a checkpoint's ingest and its commit, so that reads never lack a catalog.
func (s *Store) catalogCheckpoint(epoch uint32) {
	if s.cataloguer.current.Load() != nil {
		s.renewCatalog(epoch)
	}
}

func (s *Store) dropCatalog() {
	k := &s.cataloguer
	k.mu.Lock()
	defer k.mu.Unlock()
	k.tooManyBytes = 0
	s.publishCatalog(nil, nil)
	for _, t := range k.dead {
		t.close()
	}
	k.dead = nil
}

var errFiltersTooBig = errors.New("the filters do not fit")

// renewCatalog lists the tables, which must have the rows of that epoch. If it cannot, there is no catalog.
func (s *Store) renewCatalog(epoch uint32) {
	k := &s.cataloguer
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.tooManyBytes > 0 && s.db.Metrics().DiskSpaceUsage() >= k.tooManyBytes/2 {
		return
	}
	k.tooManyBytes = 0
	listed, live, err := s.loadTables()
	if err != nil {
		if errors.Is(err, errFiltersTooBig) {
			k.tooManyBytes = s.db.Metrics().DiskSpaceUsage()
		}
		s.publishCatalog(nil, nil)
		return
	}
	c := &catalog{epoch: epoch}
	if old := k.current.Load(); old != nil {
		c.epoch = max(epoch, old.epoch)
	}
	var last *table
	for _, info := range listed {
		t := live[uint64(info.FileNum)]
		if last == nil || bytes.Compare(t.smallest, last.largest) <= 0 {
			c.runs = append(c.runs, nil)
		}
		last, c.runs[len(c.runs)-1] = t, append(c.runs[len(c.runs)-1], t)
	}
	slices.Reverse(c.runs)
	s.publishCatalog(c, live)
}

// loadTables lists the tables from the oldest on, and reads what is not known yet. The filters may take three
// quarters of the catalog's share. Tables keep their indexes while both fit in it.
func (s *Store) loadTables() ([]pebble.SSTableInfo, map[uint64]*table, error) {
	levels, err := s.db.SSTables()
	if err != nil {
		return nil, nil, err
	}
	slices.Reverse(levels) // Level 0 is listed from its oldest table on, too.
	listed := slices.Concat(levels...)
	k, share, pacer := &s.cataloguer, s.shares(s.budget.total.Load()).catalog(), pacer{store: s, pressing: s.checkpointNear}
	live, indexed, mostOpen := map[uint64]*table{}, []*table{}, maxOpenTables()
	var filterBytes, indexBytes int64
	for _, info := range slices.Backward(listed) {
		number := uint64(info.FileNum)
		t := k.tables[number]
		if t == nil || !t.retryAt.IsZero() && time.Now().After(t.retryAt) {
			select {
			case <-s.stop:
				return nil, nil, errStopped
			default:
			}
			pacer.pace()
			t = s.loadTable(info)
			k.tables[number] = t
		}
		if live[number], filterBytes = t, filterBytes+t.filterBytes(); filterBytes > share/4*3 {
			return nil, nil, errFiltersTooBig
		}
		if t.indexBytes > 0 {
			indexed, indexBytes = append(indexed, t), indexBytes+t.indexBytes
		}
		for filterBytes+indexBytes > share || len(indexed) > mostOpen {
			t, indexed = indexed[len(indexed)-1], indexed[:len(indexed)-1]
			indexBytes -= t.indexBytes
			t.close()
		}
	}
	return listed, live, nil
}

// publishCatalog leaves the tables that are not among the live ones to closeDead. It needs the cataloguer's lock.
func (s *Store) publishCatalog(c *catalog, live map[uint64]*table) {
	k, size := &s.cataloguer, int64(0)
	if k.current.Store(c); c == nil {
		k.early.closeAll()
	}
	for number, t := range k.tables {
		if live[number] == nil {
			k.dead = append(k.dead, t)
			delete(k.tables, number)
		} else {
			size += t.filterBytes() + t.indexBytes
		}
	}
	s.setCatalogBytes(size)
}
