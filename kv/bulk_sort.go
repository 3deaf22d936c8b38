package kv

import (
	"slices"
	"sync"
	"unsafe"

	"github.com/cairndb/cairn/codec"
)

// recordBuffer is records that wait to be sorted, or to be written as a table.
type recordBuffer struct {
	data    []byte
	order   []sortItem // where they start, if they are to be sorted
	touched byte       // keeps the reads that only warm the cache from being compiled away
}

// each visits the records in the order of their keys, and those with equal keys as they were added.
func (b *recordBuffer) each(visit func(record []byte) error) error {
	sortByKey(b.order, 0, func(at int) []byte {
		key, _, _ := codec.Record(b.data, at)
		return key
	})
	for items := range slices.Chunk(b.order, 32) {
		// Touching the records first lets their cache misses overlap.
		const cacheLine = 64
		var touched byte
		for _, item := range items {
			touched += b.data[item.index] + b.data[min(item.index+cacheLine, len(b.data)-1)]
		}
		b.touched = touched
		for _, item := range items {
			_, _, end := codec.Record(b.data, item.index)
			if err := visit(b.data[item.index:end]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *recordBuffer) empty() { b.data, b.order = b.data[:0], b.order[:0] }

// bufferPool bounds memory, and so the work that is under way: whoever needs a buffer waits for one.
type bufferPool struct {
	job             *bulkJob
	free            chan *recordBuffer
	bytes, maxCount int // of one buffer
}

func newBufferPool(job *bulkJob, buffers, bytesEach int) *bufferPool {
	p := &bufferPool{job: job, free: make(chan *recordBuffer, buffers)}
	p.bytes, p.maxCount = max(bytesEach/4*3, runBlockBytes), bytesEach/4/int(unsafe.Sizeof(sortItem{}))
	for range buffers {
		p.free <- &recordBuffer{}
	}
	return p
}

func (p *bufferPool) take() (*recordBuffer, error) {
	select {
	case b := <-p.free:
		return b, p.job.err()
	case <-p.job.ctx.Done():
		return nil, p.job.err()
	}
}

func (p *bufferPool) put(b *recordBuffer) {
	b.empty()
	p.free <- b
}

// fits makes room for a record in b, unless it is full. A small job never allocates a whole buffer.
func (p *bufferPool) fits(b *recordBuffer, size int) bool {
	if b == nil || len(b.order) == p.maxCount || len(b.data)+size > p.bytes {
		return false
	}
	if len(b.data)+size > cap(b.data) {
		if len(b.data)+size <= runBlockBytes {
			b.data = make([]byte, 0, runBlockBytes)
		} else {
			b.data, b.order = append(make([]byte, 0, p.bytes), b.data...), append(make([]sortItem, 0, p.maxCount), b.order...)
		}
	}
	return true
}

// sorter puts any number of records in the order of their keys. Full buffers are sorted and written
// in the background. It is empty again after drain.
type sorter struct {
	pool    *bufferPool
	fanIn   int
	spilled *runList
	spills  int // how many of the runs are its own
	filling *recordBuffer
	row     []byte
}

// runList is the runs of one or more sorters. Any of those drains them all.
type runList struct {
	writing sync.WaitGroup
	bytes   int64
	mu      sync.Mutex
	runs    []sortedRun
}

func newSorter(pool *bufferPool, fanIn int) sorter {
	return sorter{pool: pool, fanIn: fanIn, spilled: &runList{}}
}

// add takes a record of up to runBlockBytes, whose key is given in two pieces.
func (s *sorter) add(prefix, key, value []byte) (err error) {
	size := codec.RecordSize(len(prefix)+len(key), len(value))
	for !s.pool.fits(s.filling, size) {
		s.spill()
		if s.filling, err = s.pool.take(); err != nil {
			return err
		}
	}
	b := s.filling
	b.order = append(b.order, sortItem{index: len(b.data)})
	b.data = append(append(append(codec.AppendRecordHeader(b.data, len(prefix)+len(key), len(value)), prefix...), key...), value...)
	return nil
}

// addRow adds a row as the tables hold it, with its further parts. Its value is head and then tail.
// The note comes before the stored value.
func (s *sorter) addRow(section, key, note, head, tail []byte) error {
	stored := codec.StoredKey(key)
	s.row = codec.AppendJoinedRowValue(append(s.row[:0], note...), key, head, tail)
	err := s.add(section, stored, s.row)
	if !codec.HasParts(len(key), len(head)+len(tail)) {
		return err
	}
	parts := codec.PartPrefix(section, stored)
	for part := 1; err == nil; part++ {
		if s.row = codec.AppendJoinedPart(s.row[:0], key, head, tail, part); len(s.row) == 0 {
			break
		}
		err = s.add(nil, codec.PartKey(parts, part), s.row)
	}
	return err
}

// fileBytes keeps what a merge has read, but not yet removed, to about an eighth of its input.
func (s *sorter) fileBytes(runs int) int { return min(max(runs*s.pool.bytes/8, 256<<10), 64<<20) }

func (s *sorter) spill() {
	b, list := s.filling, s.spilled
	if s.filling = nil; b == nil {
		return
	}
	s.spills++
	list.bytes += int64(len(b.data))
	s.pool.job.start(&list.writing, func() error {
		defer s.pool.put(b)
		run, err := s.pool.job.writeRun(s.fileBytes(1), b.each)
		list.mu.Lock()
		defer list.mu.Unlock()
		list.runs = append(list.runs, run)
		return err
	})
}

// size is the bytes of the records that drain would visit.
func (s *sorter) size() int64 {
	if s.filling == nil {
		return s.spilled.bytes
	}
	return s.spilled.bytes + int64(len(s.filling.data))
}

// drain visits all records in order. Meanwhile it holds at most one of the pool's buffers.
func (s *sorter) drain(visit func(record []byte) error) error {
	job, list := s.pool.job, s.spilled
	switch {
	case s.size() == 0:
		return nil
	case list.bytes == 0:
		defer s.filling.empty()
		return s.filling.each(visit)
	}
	s.spill()
	list.writing.Wait()
	runs := list.runs
	if list.runs, list.bytes = nil, 0; job.err() != nil {
		return job.err()
	}
	for len(runs) > s.fanIn {
		n := min(s.fanIn, len(runs)-s.fanIn+1)
		merged, err := job.writeRun(s.fileBytes(n), func(add func([]byte) error) error { return job.merge(runs[:n], add) })
		if err != nil {
			return err
		}
		runs = append(runs[n:], merged)
	}
	return job.merge(runs, visit)
}
