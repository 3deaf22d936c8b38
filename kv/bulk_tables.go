package kv

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/cairndb/cairn/codec"
)

const (
	bottomLevel = 6
	// A table's filter is one block, which has to stay far smaller than a shard of the smallest cache.
	maxTableRows  = 256 << 10
	maxTableBytes = 16 << 20 // before compression
)

// tableBuilder takes a Builder's rows in order. It indexes the trees of elements, and has tables
// written in the background.
type tableBuilder struct {
	job  *bulkJob
	pool *bufferPool

	previous []byte // the last row's key
	owner    []byte // the note on the object that the rows belong to
	elements []byte // the section of the tree that is being indexed, or empty
	tree     runCutter
	nodes    sorter // of that tree

	// The table that is being filled. Its writer takes batches as they come, so it may outgrow a buffer.
	batch       *recordBuffer
	batches     chan *recordBuffer
	rows, bytes int

	open    chan struct{} // bounds the tables that are being written or synced
	writing sync.WaitGroup
	paths   []string
}

func (t *tableBuilder) add(record []byte) error {
	key, value, _ := codec.Record(record, 0)
	kind, section, stored := codec.SplitRowKey(key)
	inTree := kind == codec.ElementRow && bytes.Equal(section, t.elements)
	// The further parts of long elements come between those and the index.
	if len(t.elements) > 0 && !inTree && (kind != codec.OtherRow || !bytes.HasPrefix(section, t.elements[:len(t.elements)-1])) {
		if err := t.endTree(); err != nil {
			return err
		}
	}
	switch kind {
	case codec.ObjectRow:
		t.owner = append(t.owner[:0], value...)
		return nil
	case codec.KeyRow:
		return t.addKey(key, stored, value)
	case codec.ElementRow:
		if !inTree {
			t.elements = append(t.elements, section...)
			t.tree.index.section = codec.NodesOf(t.tree.index.section[:0], section)
			t.tree.begin()
		}
		if err := t.addElement(key, stored, value); err != nil {
			return err
		}
	default:
	}
	return t.putRecord(record)
}

// addKey takes the note of its place off a key's row.
func (t *tableBuilder) addKey(key, stored, value []byte) error {
	place, n := binary.Uvarint(value)
	if bytes.Equal(key, t.previous) {
		first, _ := binary.Uvarint(t.owner)
		return &DuplicateError{Name: bytes.Clone(t.job.store.order.Name(clip(stored))), Place: int64(max(place, first))}
	}
	t.previous, t.owner = append(t.previous[:0], key...), append(t.owner[:0], value[:n]...)
	b, err := t.room(codec.RecordSize(len(key), len(value)-n))
	if err == nil {
		b.data = codec.AppendRecord(b.data, key, value[n:])
	}
	return err
}

func (t *tableBuilder) addElement(key, stored, value []byte) error {
	if bytes.Equal(key, t.previous) {
		place, n := binary.Uvarint(t.owner)
		return &DuplicateError{Name: bytes.Clone(t.owner[n+1:]), Place: int64(place), Within: Kind(t.owner[n])}
	}
	size := codec.RecordSize(codec.RowLengths(stored, value))
	if t.tree.full(size) {
		if bound, ok := separator(t.previous[len(t.elements):], stored); ok {
			if err := t.tree.endRun(bound); err != nil {
				return err
			}
		}
	}
	t.tree.count(size)
	t.previous = append(t.previous[:0], key...)
	return nil
}

func (t *tableBuilder) endTree() error {
	if len(t.elements) == 0 {
		return nil
	}
	t.elements = t.elements[:0]
	if err := t.tree.finish(); err != nil {
		return err
	}
	return t.nodes.drain(t.putRecord)
}

func (t *tableBuilder) putRecord(record []byte) error {
	b, err := t.room(len(record))
	if err == nil {
		b.data = append(b.data, record...)
	}
	return err
}

// room returns the batch that the next record must be appended to.
func (t *tableBuilder) room(size int) (_ *recordBuffer, err error) {
	if t.rows == maxTableRows || t.bytes >= maxTableBytes {
		t.endTable()
	}
	for !t.pool.fits(t.batch, size) {
		t.flush()
		if t.batch, err = t.pool.take(); err != nil {
			return nil, err
		}
	}
	t.rows, t.bytes = t.rows+1, t.bytes+size
	return t.batch, nil
}

// flush hands the batch to the table's writer.
func (t *tableBuilder) flush() {
	if t.batch == nil {
		return
	}
	if t.batches == nil {
		path, batches := t.job.path(fmt.Sprintf("%d.new", len(t.paths))), make(chan *recordBuffer, cap(t.pool.free))
		t.paths, t.batches = append(t.paths, path), batches
		t.open <- struct{}{}
		t.job.start(&t.writing, func() error {
			defer func() { <-t.open }()
			return t.write(path, batches)
		})
	}
	t.batches <- t.batch
	t.batch = nil
}

func (t *tableBuilder) endTable() {
	if t.flush(); t.batches != nil {
		close(t.batches)
	}
	t.batches, t.rows, t.bytes = nil, 0, 0
}

// cut ends the table, after which rows may start anywhere.
func (t *tableBuilder) cut() error {
	err := t.endTree()
	t.endTable()
	return err
}

func (t *tableBuilder) write(path string, batches <-chan *recordBuffer) error {
	file, err := t.job.create(path)
	if err != nil {
		return err
	}
	table := t.job.store.newTable(file, bottomLevel)
	for more := true; more && err == nil; {
		var batch *recordBuffer
		select {
		case batch, more = <-batches:
		case <-t.job.ctx.Done():
			err = t.job.err()
		}
		if batch == nil {
			break
		}
		for at := 0; at < len(batch.data) && err == nil; {
			var key, value []byte
			key, value, at = codec.Record(batch.data, at)
			err = table.Set(key, value)
		}
		t.pool.put(batch)
	}
	return cmp.Or(err, table.Close())
}

// finish hands the tables to Pebble. They overlap nothing, so they go to its bottom level.
func (t *tableBuilder) finish() error {
	if err := t.cut(); err != nil {
		return err
	}
	t.writing.Wait()
	const tablesAtOnce = 256
	for paths := range slices.Chunk(t.paths, tablesAtOnce) {
		if err := t.job.err(); err != nil {
			return err
		}
		if err := t.job.store.db.Ingest(t.job.ctx, paths); err != nil {
			return errors.Join(t.job.err(), err)
		}
	}
	return t.job.err()
}
