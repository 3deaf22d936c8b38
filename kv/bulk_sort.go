package kv

import (
	"slices"
	"sync"
	"unsafe"

	"github.com/cairndb/cairn/codec"
)

// recordBuffer is records that wait to be sorted, or to be written as a table.
type recordBuffer struct {
	data  []byte
	count int
	order []sortItem
}

// each visits the records in the order of their keys, and those with equal keys as they were added.
func (b *recordBuffer) each(visit func(record []byte) error) error {
	b.order = slices.Grow(b.order[:0], b.count)[:b.count]
	for i, at := 0, 0; i < b.count; i++ {
		b.order[i].index = at
		_, _, at = codec.Record(b.data, at)
	}
	sortByKey(b.order, 0, func(at int) []byte {
		key, _, _ := codec.Record(b.data, at)
		return key
	})
	for _, item := range b.order {
		_, _, end := codec.Record(b.data, item.index)
		if err := visit(b.data[item.index:end]); err != nil {
			return err
		}
	}
	return nil
}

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
	b.data, b.count = b.data[:0], 0
	p.free <- b
}

// fits makes room for a record in b, unless it is full. A small job never allocates a whole buffer.
func (p *bufferPool) fits(b *recordBuffer, size int) bool {
	if b == nil || b.count == p.maxCount || len(b.data)+size > p.bytes {
		return false
	}
	if len(b.data)+size > cap(b.data) {
		room := p.bytes
		if len(b.data)+size <= runBlockBytes {
			room = runBlockBytes
		}
		b.data = append(make([]byte, 0, room), b.data...)
	}
	return true
}

// sorter puts any number of records in the order of their keys. Full buffers are sorted and written
// in the background. It is empty again after drain.
type sorter struct {
	pool    *bufferPool
	fanIn   int
	filling *recordBuffer
	bytes   int64 // added so far
	row     []byte

	spilling sync.WaitGroup
	mu       sync.Mutex
	runs     []sortedRun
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
	b.data = append(append(append(codec.AppendRecordHeader(b.data, len(prefix)+len(key), len(value)), prefix...), key...), value...)
	b.count++
	s.bytes += int64(size)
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
	b := s.filling
	if s.filling = nil; b == nil {
		return
	}
	s.pool.job.start(&s.spilling, func() error {
		defer s.pool.put(b)
		run, err := s.pool.job.writeRun(s.fileBytes(1), b.each)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.runs = append(s.runs, run)
		return err
	})
}

// drain visits all records in order. Meanwhile it holds at most one of the pool's buffers.
func (s *sorter) drain(visit func(record []byte) error) error {
	job, b := s.pool.job, s.filling
	inMemory := b != nil && s.bytes == int64(len(b.data))
	if s.bytes == 0 {
		return nil
	}
	if s.bytes = 0; inMemory {
		err := b.each(visit)
		b.data, b.count = b.data[:0], 0
		return err
	}
	s.spill()
	s.spilling.Wait()
	runs := s.runs
	if s.runs = nil; job.err() != nil {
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
