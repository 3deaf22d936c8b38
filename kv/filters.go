package kv

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/block"
	"github.com/cockroachdb/pebble/v2/sstable/block/blockkind"

	"github.com/cairndb/cairn/codec"
)

// Pebble opens an iterator on every level to find that a row is missing, which is most of the cost of
// writing a new key. So the tables' Bloom filters are kept at hand too, for as long as they all fit in
// half of the block cache's share.

// filterSet is the filters of all the tables that there were at some time after a checkpoint committed.
// Compactions add no row, so it holds until the next one commits.
type filterSet struct {
	committed uint32
	runs      [][]*tableFilter // each in order, with no overlap
}

type tableFilter struct {
	smallest, largest []byte
	bits              []byte // nil if the table has no rows but range deletes
}

type filters struct {
	set  atomic.Pointer[filterSet]
	wake chan struct{}
}

// mayHold reports whether the tables may have a row with this key, and whether that is more than a guess.
func (s *Store) mayHold(key []byte) (may, informed bool) {
	set := s.filters.set.Load()
	if set == nil || set.committed != s.committed.Load() {
		return true, false
	}
	for _, run := range set.runs {
		i, _ := slices.BinarySearchFunc(run, key, func(f *tableFilter, key []byte) int { return bytes.Compare(f.largest, key) })
		if i < len(run) && bytes.Compare(run[i].smallest, key) <= 0 && run[i].bits != nil &&
			bloom.FilterPolicy(0).MayContain(pebble.TableFilter, run[i].bits, key) {
			return true, true
		}
	}
	return false, true
}

var errFiltersTooBig = errors.New("the filters do not fit")

// keepFilters makes a new set after each checkpoint.
func (s *Store) keepFilters() {
	if s.stage != nil {
		return // It may be given tables outside any checkpoint.
	}
	known := map[uint64]*tableFilter{}
	var tooManyBytes uint64 // of tables, when their filters did not fit
	for retries := 0; ; {
		var err error
		if tooManyBytes == 0 || s.db.Metrics().DiskSpaceUsage() < tooManyBytes/2 {
			tooManyBytes, err = 0, s.loadFilters(known)
		}
		var again <-chan time.Time
		switch {
		case errors.Is(err, errFiltersTooBig):
			tooManyBytes = s.db.Metrics().DiskSpaceUsage()
			s.filters.set.Store(nil)
			clear(known)
			s.setFilterBytes(0)
		case err != nil && retries < 3: // A compaction may have removed a table meanwhile.
			again = time.After(10 * time.Millisecond)
		}
		select {
		case <-s.stop:
			return
		case <-again:
			retries++
		case <-s.filters.wake:
			retries = 0
		}
	}
}

func (s *Store) loadFilters(known map[uint64]*tableFilter) error {
	set := &filterSet{committed: s.committed.Load()}
	levels, err := s.db.SSTables()
	if err != nil {
		return err
	}
	tables := slices.Concat(levels...)
	slices.SortFunc(tables, func(a, b pebble.SSTableInfo) int { return bytes.Compare(a.Smallest.UserKey, b.Smallest.UserKey) })
	live, size, pacer := map[uint64]bool{}, int64(0), pacer{store: s}
	for _, table := range tables {
		number := uint64(table.FileNum)
		if known[number] == nil {
			pacer.pace()
			bits, err := s.readFilter(uint64(table.BackingSSTNum))
			if err != nil {
				return err
			}
			known[number] = &tableFilter{table.Smallest.UserKey, table.Largest.UserKey, bits}
		}
		f := known[number]
		if live[number], size = true, size+int64(len(f.bits)); size > s.shares(s.budget.total.Load()).cache/2 {
			return errFiltersTooBig
		}
		i := slices.IndexFunc(set.runs, func(run []*tableFilter) bool { return bytes.Compare(run[len(run)-1].largest, f.smallest) < 0 })
		if i < 0 {
			i, set.runs = len(set.runs), append(set.runs, nil)
		}
		set.runs[i] = append(set.runs[i], f)
	}
	maps.DeleteFunc(known, func(number uint64, _ *tableFilter) bool { return !live[number] })
	s.filters.set.Store(set)
	s.setFilterBytes(size)
	return nil
}

func (s *Store) readFilter(table uint64) (bits []byte, err error) {
	select {
	case <-s.stop:
		return nil, errStopped
	default:
	}
	file, err := s.opts.FS.Open(s.opts.FS.PathJoin(s.path(tablesDir), fmt.Sprintf("%06d.sst", table)))
	if err != nil {
		return nil, err
	}
	readable, err := sstable.NewSimpleReadable(file)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	ctx := context.Background()
	reader, err := sstable.NewReader(ctx, readable, s.tables.MakeReaderOptions())
	if err != nil {
		return nil, errors.Join(err, readable.Close())
	}
	defer func() { err = errors.Join(err, reader.Close()) }()
	layout, err := reader.Layout()
	switch {
	case err != nil:
		return nil, err
	case len(layout.Filter) == 0 && len(layout.Data) == 0:
		return nil, nil
	case len(layout.Filter) == 0:
		return nil, errors.New("a table has no filter")
	}
	data, err := reader.BlockReader().Read(ctx, block.NoReadEnv, nil, layout.Filter[0].Handle, blockkind.Filter, func(*block.Metadata, []byte) error { return nil })
	if err != nil {
		return nil, err
	}
	defer data.Release()
	return bytes.Clone(data.BlockData()), nil
}

// lookUp is disk.get on the store's tables, for a row that is not known to memory.
func (s *Store) lookUp(section, key []byte, visit func(value []byte)) bool {
	buf := rowKeys.Get().(*[]byte)
	defer rowKeys.Put(buf)
	*buf = append(append((*buf)[:0], section...), codec.StoredKey(key)...)
	may, informed := s.mayHold(*buf)
	if !informed || !may {
		return may && disk{s.db}.get(section, key, visit)
	}
	// Get is the quicker way to a row that is there.
	raw, closer, err := s.db.Get(*buf)
	if errors.Is(err, pebble.ErrNotFound) {
		return false
	}
	must(err)
	defer func() { must(closer.Close()) }()
	_, value := disk{s.db}.decode(section, (*buf)[len(section):], raw)
	visit(value)
	return true
}
