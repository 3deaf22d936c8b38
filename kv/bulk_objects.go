package kv

import (
	"bytes"
	"slices"
	"sync"

	"github.com/cairndb/cairn/codec"
)

// objectLane takes the rows of a Builder's objects. Their ids ascend, so a buffer of whole objects of
// one keyspace covers a range of rows that nothing else falls in. Such a buffer becomes tables at once,
// beside the reading and with no temporary file. The others join the main sorter, whose runs it shares.
type objectLane struct {
	sorter
	main   *sorter
	tables *tableBuilder

	first  codec.ObjectName // in the buffer
	joined bool             // the buffer's range follows the last one that became tables
	fences [][]byte         // where such ranges start. No table of the main sorter may span one
	busy   sync.WaitGroup
}

// begin precedes an object's rows.
func (l *objectLane) begin(name codec.ObjectName) (err error) {
	if l.filling != nil && name.Space == l.first.Space && l.spills == 0 && !l.holds(2) {
		return nil
	}
	if err := l.handOver(); err != nil {
		return err
	}
	l.joined = l.joined && name.Space == l.first.Space
	l.first = name
	return nil
}

// holds reports whether the buffer is full to one part in so many. Only the start of a big one
// counts, which stays in the processor's cache and leaves room for a big object.
func (l *objectLane) holds(parts int) bool {
	const counted = 8 << 20
	return len(l.filling.data) >= min(l.pool.bytes, counted)/parts || len(l.filling.order) >= l.pool.maxCount/parts
}

// handOver empties the lane.
func (l *objectLane) handOver() error {
	b, whole, joined := l.filling, l.spills == 0, l.joined
	switch l.joined = false; {
	case b == nil:
	case !whole:
		l.spill()
		l.spills = 0
	case !l.holds(8): // It is not worth a table of its own.
		l.filling = nil
		defer l.pool.put(b)
		return b.each(func(record []byte) error {
			key, value, _ := codec.Record(record, 0)
			return l.main.add(nil, key, value)
		})
	default:
		if l.busy.Wait(); !joined {
			l.fences = append(l.fences, codec.ObjectPrefix(nil, l.first.Space, l.first.Object))
			if err := l.cut(); err != nil {
				return err
			}
		}
		l.filling, l.joined = nil, true
		l.pool.job.start(&l.busy, func() error {
			defer l.pool.put(b)
			if err := l.pool.job.err(); err != nil {
				return err
			}
			return b.each(l.tables.add)
		})
	}
	return nil
}

// cut ends the lane's last table.
func (l *objectLane) cut() error {
	if l.busy.Wait(); l.pool.job.err() != nil {
		return l.pool.job.err()
	}
	return l.tables.cut()
}

// finish leaves the table builder to the main sorter, and returns the fences in order.
func (l *objectLane) finish() (fences [][]byte, err error) {
	if err = l.handOver(); err == nil {
		err = l.cut()
	}
	slices.SortFunc(l.fences, bytes.Compare)
	return l.fences, err
}
