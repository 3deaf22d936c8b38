package commands

import (
	"bytes"
	"container/heap"
	"encoding/binary"
	"math"
	"slices"
	"sync"

	"github.com/cairndb/cairn/compat/partsort"
	"github.com/cairndb/cairn/kv"
)

const (
	// sorterBytes bounds what a sorter holds in memory while it collects, and again while it merges.
	sorterBytes = 2 << 20
	// sorterBlockBytes is about how much of a run is written or read at a time.
	sorterBlockBytes = 8 << 10
	// sortEntryBytes is the size of a sortEntry.
	sortEntryBytes = 16
)

type sortOrder int

const (
	descending sortOrder = -1
	asAdded    sortOrder = 0
	ascending  sortOrder = 1
)

// sortRecord is ordered by its score, then by the first keyLen bytes of its body.
type sortRecord struct {
	score  float64
	body   []byte
	keyLen int
}

// sorter collects any number of records in bounded memory, and gives them back
// in order. Equal records keep the order in which they came.
//
// What outgrows memory is sorted into runs, which are merged at the end. Runs
// are stored as blocks of whole records, one in each element of a scratch list:
//
//	score (8 bytes) | keyLen (uvarint) | len(body) (uvarint) | body
type sorter struct {
	tx         *kv.Tx
	order      sortOrder
	wanted     int // no record past this rank will be asked for
	limitBytes int
	count      int

	records []byte // in memory, encoded as in a block
	entries []sortEntry

	blocks       kv.List
	runs         []sortRun
	block        []byte // being filled
	largestBlock int
}

// sortEntry is a record in memory: its score, and its offset in sorter.records.
type sortEntry struct {
	score float64
	at    int
}

// sortRun is a half-open range of sorter.blocks.
type sortRun struct{ from, to int }

var sorterPool = sync.Pool{New: func() any { return new(sorter) }}

// newSorter returns an empty sorter, of which at most the first wanted records
// will be read. Release it afterwards.
func newSorter(tx *kv.Tx, order sortOrder, wanted int) *sorter {
	s := sorterPool.Get().(*sorter)
	s.tx, s.order, s.wanted, s.limitBytes = tx, order, wanted, sorterBytes
	return s
}

func (s *sorter) release() {
	const maxKeptBytes = 256 << 10
	if cap(s.records)+cap(s.entries)*sortEntryBytes <= maxKeptBytes {
		*s = sorter{records: s.records[:0], entries: s.entries[:0]}
		sorterPool.Put(s)
	}
}

// add copies a record whose body is head followed by tail.
func (s *sorter) add(score float64, keyLen int, head, tail []byte) {
	if len(s.records)+len(s.entries)*sortEntryBytes > s.limitBytes {
		s.spill()
	}
	s.entries = append(s.entries, sortEntry{score, len(s.records)})
	s.records = appendSortRecord(s.records, score, keyLen, head, tail)
	s.count++
}

func appendSortRecord(dst []byte, score float64, keyLen int, head, tail []byte) []byte {
	dst = binary.LittleEndian.AppendUint64(dst, math.Float64bits(score))
	dst = binary.AppendUvarint(dst, uint64(keyLen))
	dst = binary.AppendUvarint(dst, uint64(len(head)+len(tail)))
	return append(append(dst, head...), tail...)
}

func cutSortRecord(src []byte) (r sortRecord, rest []byte) {
	keyLen, n := binary.Uvarint(src[8:])
	size, m := binary.Uvarint(src[8+n:])
	rest = src[8+n+m:]
	return sortRecord{math.Float64frombits(binary.LittleEndian.Uint64(src)), rest[:size], int(keyLen)}, rest[size:]
}

func (s *sorter) record(e sortEntry) sortRecord {
	r, _ := cutSortRecord(s.records[e.at:])
	return r
}

func (o sortOrder) compare(a, b sortRecord) int {
	switch {
	case a.score < b.score:
		return -int(o)
	case a.score > b.score:
		return int(o)
	}
	return int(o) * bytes.Compare(a.body[:a.keyLen], b.body[:b.keyLen])
}

func (s *sorter) compare(a, b sortEntry) int {
	switch {
	case a.score < b.score:
		return -int(s.order)
	case a.score > b.score:
		return int(s.order)
	}
	return s.order.compare(s.record(a), s.record(b))
}

func (s *sorter) sortEntries() {
	if s.order == asAdded {
		return
	}
	slices.SortFunc(s.entries, func(a, b sortEntry) int {
		if order := s.compare(a, b); order != 0 {
			return order
		}
		return a.at - b.at
	})
}

// spill moves the records in memory to a new run.
func (s *sorter) spill() {
	if s.runs == nil {
		s.blocks = kv.List{Key: s.tx.Scratch()}
	}
	s.sortEntries()
	from := s.blocks.Len()
	for _, e := range s.entries[:min(len(s.entries), s.wanted)] {
		s.write(s.record(e))
	}
	if run := s.endRun(from); s.order == asAdded {
		s.runs = append(s.runs[:0], sortRun{0, run.to})
	} else {
		s.runs = append(s.runs, run)
	}
	s.records, s.entries = s.records[:0], s.entries[:0]
}

func (s *sorter) write(r sortRecord) {
	if s.block = appendSortRecord(s.block, r.score, r.keyLen, r.body, nil); len(s.block) >= sorterBlockBytes {
		s.endBlock()
	}
}

func (s *sorter) endBlock() {
	s.blocks.Push(kv.Tail, s.block)
	s.largestBlock = max(s.largestBlock, len(s.block))
	s.block = s.block[:0]
}

func (s *sorter) endRun(from int) sortRun {
	if len(s.block) > 0 {
		s.endBlock()
	}
	return sortRun{from, s.blocks.Len()}
}

// each visits the records of ranks from up to to. It may be called once.
//
// With partial, records that fit in memory are sorted only as far as that needs,
// and equal ones come in the order that Redis's partial sort leaves them in.
func (s *sorter) each(from, to int, partial bool, visit func(sortRecord)) {
	if s.runs == nil {
		if partial && s.order != asAdded && to-from < s.count {
			partsort.Window(s.entries, from, to, s.compare)
		} else {
			s.sortEntries()
		}
		for _, e := range s.entries[from:to] {
			visit(s.record(e))
		}
		return
	}
	s.spill()
	s.records, s.entries = nil, nil
	// A merge holds one block of each of its runs. No more of them are merged ahead than that calls for.
	for width := max(2, s.limitBytes/max(s.largestBlock, 1)); len(s.runs) > width; {
		var merged []sortRun
		rest := s.runs
		for len(rest) > 1 && len(merged)+len(rest) > width {
			n, start := min(width, len(rest), len(merged)+len(rest)-width+1), s.blocks.Len()
			s.merge(rest[:n], 0, to, s.write)
			merged, rest = append(merged, s.endRun(start)), rest[n:]
		}
		s.runs = append(merged, rest...)
	}
	s.merge(s.runs, from, to, visit)
}

// merge visits the records of those ranks among the given runs.
func (s *sorter) merge(runs []sortRun, from, to int, visit func(sortRecord)) {
	readers := runHeap{order: s.order}
	for i, run := range runs {
		if r := (&runReader{sortRun: run, place: i}); r.advance(s.blocks) {
			readers.all = append(readers.all, r)
		}
	}
	heap.Init(&readers)
	for rank := 0; rank < to && readers.Len() > 0; rank++ {
		r := readers.all[0]
		if rank >= from {
			visit(r.current)
		}
		if r.advance(s.blocks) {
			heap.Fix(&readers, 0)
		} else {
			heap.Pop(&readers)
		}
	}
}

// runReader walks one run. Its range is the blocks that it has yet to load.
type runReader struct {
	sortRun
	place         int // among the runs that are merged
	current       sortRecord
	block, unread []byte
}

func (r *runReader) advance(blocks kv.List) bool {
	if len(r.unread) == 0 {
		if r.from == r.to {
			return false
		}
		r.block = append(r.block[:0], blocks.At(r.from)...)
		r.unread = r.block
		r.from++
	}
	r.current, r.unread = cutSortRecord(r.unread)
	return true
}

// runHeap keeps the reader with the next record on top. The earlier run wins a tie.
type runHeap struct {
	order sortOrder
	all   []*runReader
}

func (h *runHeap) Len() int      { return len(h.all) }
func (h *runHeap) Swap(i, j int) { h.all[i], h.all[j] = h.all[j], h.all[i] }
func (h *runHeap) Push(r any)    { h.all = append(h.all, r.(*runReader)) }

func (h *runHeap) Less(i, j int) bool {
	order := h.order.compare(h.all[i].current, h.all[j].current)
	return order < 0 || order == 0 && h.all[i].place < h.all[j].place
}

func (h *runHeap) Pop() any {
	last := h.all[len(h.all)-1]
	h.all = h.all[:len(h.all)-1]
	return last
}
