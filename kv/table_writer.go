package kv

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairndb/cairn/codec"
)

// tableWriter writes sections of rows, in the order of their prefixes, to tables that do not overlap.
// A range delete does not cover the rows that are ingested with it. After an error it does nothing.
type tableWriter struct {
	store *Store
	spans []codec.Span // still to write, disjoint and in order
	// deletions, if set, are stored keys that the next section deletes unless it writes them.
	deletions *rows
	fences    [][]byte // keys at which a table must end, in order
	whole     bool     // write one table, whatever its size

	rowBytes, fileBytes int64 // written so far
	pacer               pacer
	steps               int

	table   *sstable.Writer
	spanEnd []byte // of the last span written
	paths   []string
	err     error

	order      []sortItem
	key, value []byte
}

func newTableWriter(s *Store, spans []codec.Span) *tableWriter {
	slices.SortFunc(spans, func(a, b codec.Span) int { return bytes.Compare(a.Start, b.Start) })
	w := &tableWriter{store: s, pacer: pacer{store: s, pressing: s.checkpointNear}}
	for _, span := range spans {
		switch last := len(w.spans) - 1; {
		case last < 0 || bytes.Compare(span.Start, w.spans[last].End) > 0:
			w.spans = append(w.spans, span)
		case bytes.Compare(span.End, w.spans[last].End) > 0:
			w.spans[last].End = span.End
		}
	}
	return w
}

// section writes n rows, given in any order. A row whose value is not live is deleted.
func (w *tableWriter) section(prefix []byte, n int, key func(i int) []byte, value func(i int) (_ []byte, live bool)) {
	deletions := w.deletions
	w.deletions = nil
	total := n
	if deletions != nil {
		total += deletions.len()
	}
	shortened := map[int][]byte{}
	stored := func(i int) []byte {
		if w.steps++; w.steps%128 == 0 {
			w.pacer.pace()
		}
		if i >= n {
			return deletions.key(i - n)
		}
		k := key(i)
		if len(k) <= codec.MaxKey {
			return k
		}
		if shortened[i] == nil {
			shortened[i] = codec.StoredKey(k)
		}
		return shortened[i]
	}
	w.order = slices.Grow(w.order[:0], total)[:total]
	for i := range w.order {
		w.order[i].index = i
	}
	sortByKey(w.order, 0, stored)

	var long []int
	var previous []byte
	for at, item := range w.order {
		i, k := item.index, stored(item.index)
		if at > 0 && i >= n && bytes.Equal(k, previous) {
			continue
		}
		previous = k
		w.key = append(append(w.key[:0], prefix...), k...)
		var v []byte
		live := i < n
		if live {
			v, live = value(i)
		}
		if !live {
			w.put(w.key, nil)
			continue
		}
		w.value = codec.AppendRowValue(w.value[:0], key(i), v)
		w.put(w.key, w.value)
		if codec.HasParts(len(key(i)), len(v)) {
			long = append(long, i)
		}
	}

	for _, i := range long {
		v, _ := value(i)
		parts := codec.PartPrefix(prefix, stored(i))
		for part := 1; ; part++ {
			if w.value = codec.AppendPart(w.value[:0], key(i), v, part); len(w.value) == 0 {
				break
			}
			w.put(codec.PartKey(parts, part), w.value)
		}
	}
}

// put writes a row, or deletes it if value is nil.
func (w *tableWriter) put(key, value []byte) {
	w.putSpans(key)
	w.tableFor(key)
	w.rowBytes += int64(trailerBytes + len(key) + len(value))
	switch {
	case w.err != nil:
	case value == nil:
		w.err = w.table.Delete(key)
	default:
		w.err = w.table.Set(key, value)
	}
}

// putSpans writes the spans that start no later than key, or all of them for nil.
func (w *tableWriter) putSpans(key []byte) {
	for ; w.err == nil && len(w.spans) > 0 && (key == nil || bytes.Compare(w.spans[0].Start, key) <= 0); w.spans = w.spans[1:] {
		if w.tableFor(w.spans[0].Start); w.err == nil {
			w.err, w.spanEnd = w.table.DeleteRange(w.spans[0].Start, w.spans[0].End), w.spans[0].End
		}
	}
}

// tableFor readies the table in which a row or span with this key goes.
func (w *tableWriter) tableFor(key []byte) {
	// Tables end between spans, which therefore never need cutting.
	if w.table != nil && w.err == nil && !w.whole && bytes.Compare(w.spanEnd, key) <= 0 {
		end := int64(w.table.Raw().EstimatedSize()) >= w.store.tables.TargetFileSizes[0]
		for ; len(w.fences) > 0 && bytes.Compare(w.fences[0], key) <= 0; w.fences = w.fences[1:] {
			end = true
		}
		if end {
			w.closeTable()
		}
	}
	if w.table == nil && w.err == nil {
		w.openTable()
	}
}

const checkpointPrefix = "checkpoint-"

func (w *tableWriter) openTable() {
	s := w.store
	path := s.opts.FS.PathJoin(s.path(tablesDir), fmt.Sprintf("%s%d.new", checkpointPrefix, len(w.paths)))
	var file vfs.File
	if file, w.err = s.opts.FS.Create(path, vfs.WriteCategoryUnspecified); w.err == nil {
		w.paths = append(w.paths, path)
		// One big sync at the end would hold up the journal's.
		file = vfs.NewSyncingFile(file, vfs.SyncingFileOptions{BytesPerSync: s.tables.BytesPerSync})
		w.table = s.newTable(file, 0)
	}
}

// newTable starts a table for a level. Closing it syncs and closes the file.
func (s *Store) newTable(file vfs.File, level int) *sstable.Writer {
	return sstable.NewWriter(tableFile{file, bufio.NewWriterSize(file, 128<<10)}, s.tables.MakeWriterOptions(level, s.db.TableFormat()))
}

// tableFile is an objstorage.Writable. Pebble's own makes a system call for each block.
type tableFile struct {
	file   vfs.File
	buffer *bufio.Writer
}

func (f tableFile) Write(p []byte) error {
	_, err := f.buffer.Write(p)
	return err
}

func (f tableFile) Finish() error {
	err := f.buffer.Flush()
	if err == nil {
		err = f.file.Sync()
	}
	return cmp.Or(err, f.file.Close())
}

func (f tableFile) Abort() { _ = f.file.Close() }

// closeTable also syncs it.
func (w *tableWriter) closeTable() {
	if w.table != nil {
		w.err = cmp.Or(w.err, w.table.Close())
		if meta, err := w.table.Metadata(); err == nil {
			w.fileBytes += int64(meta.Size)
		}
		w.table = nil
	}
}

func (w *tableWriter) finish() error {
	w.putSpans(nil)
	w.closeTable()
	return w.err
}

// discard removes the tables after a failure.
func (w *tableWriter) discard() (err error) {
	for _, path := range w.paths {
		if e := w.store.opts.FS.Remove(path); !errors.Is(e, fs.ErrNotExist) {
			err = errors.Join(err, e)
		}
	}
	return err
}

// removeDrafts removes the tables of a checkpoint that a crash cut short.
func (s *Store) removeDrafts() error {
	names, err := s.opts.FS.List(s.path(tablesDir))
	for _, name := range names {
		if strings.HasPrefix(name, checkpointPrefix) {
			err = errors.Join(err, s.opts.FS.Remove(s.opts.FS.PathJoin(s.path(tablesDir), name)))
		}
	}
	return err
}
