package kv

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/block"
	"github.com/cockroachdb/pebble/v2/sstable/block/blockkind"
	"github.com/cockroachdb/pebble/v2/sstable/colblk"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/zeebo/xxh3"

	"github.com/cairndb/cairn/codec"
)

// table is what the catalog has of one of Pebble's tables.
type table struct {
	smallest, largest []byte
	hasRows           bool
	filter            []byte       // nil if it has none of ours
	deleted           []codec.Span // in order
	deletedBytes      int64
	indexBytes        int64     // guarded by the cataloguer's lock while it is among the live ones
	retryAt           time.Time // if set, when to try again to read it

	mu    sync.RWMutex
	index *tableIndex // nil once closed
}

// tableIndex leads from a key to the one block that can hold it.
type tableIndex struct {
	file       vfs.File
	checksum   block.ChecksumType
	schema     *colblk.KeySchema
	separators colblk.PrefixBytes // each is no less than the last key of its block
	offsets    []uint32           // of each block, and of the end of the last
	// damaged leaves the table to Pebble. Its check of a bad block is slow, and once for each read is enough.
	damaged atomic.Bool
	report  func(error)
	open    *atomic.Int64 // counts its file
}

func (t *table) filterBytes() int64 { return int64(len(t.filter)) + t.deletedBytes }

// close leaves the table with just its filter.
func (t *table) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.index != nil {
		_ = t.index.file.Close() // It was only read.
		t.index.open.Add(-1)
		t.index, t.indexBytes = nil, 0
	}
}

// probe is a row to look for, and the memory for reading it.
type probe struct {
	key           []byte
	digest        digest
	tables        []*table // that span the key
	stored, plain []byte
	decoder       colblk.DataBlockDecoder
	seeker        colblk.KeySeekerMetadata
	schema        *colblk.KeySchema
}

var probes = sync.Pool{New: func() any { return new(probe) }}

func (p *probe) aim(section, key []byte) {
	p.key = append(append(p.key[:0], section...), key...)
	p.digest.set(xxh3.Hash(p.key))
}

func (p *probe) recycle() {
	clear(p.tables)
	p.tables = p.tables[:0]
	probes.Put(p)
}

// get returns the table's latest word on a row: its stored value, or nil if it was deleted.
// Pebble is left to meet any failure again, and to fail the command.
func (t *table) get(p *probe, wait bool) (_ verdict, raw []byte) {
	i, atStart := slices.BinarySearchFunc(t.deleted, p.key, func(s codec.Span, key []byte) int { return bytes.Compare(s.Start, key) })
	if atStart || i > 0 && bytes.Compare(p.key, t.deleted[i-1].End) < 0 {
		return rowUnknown, nil
	}
	if !t.hasRows || !p.digest.mayBeIn(t.filter) {
		return rowAbsent, nil
	}
	if v := t.readBlock(p, wait); v != rowFound {
		return v, nil
	}
	return p.find()
}

// find looks in the block that has been read. Pebble's iterator would allocate, so it asks the columns.
func (p *probe) find() (_ verdict, raw []byte) {
	const trailers, values, external = 0, 2, 3 // the columns after the key's
	// The seeker's pointers are hidden in bytes. The collector sees them only as they are overwritten, when
	// the last block may have been freed.
	clear(p.seeker[:])
	p.schema.InitKeySeekerMetadata(&p.seeker, &p.decoder)
	row, found := p.schema.KeySeeker(&p.seeker).SeekGE(p.key, -1, 0) // That is the key's newest version.
	if !found {
		return rowAbsent, nil
	}
	columns, first := p.decoder.BlockDecoder(), len(p.schema.ColumnTypes)
	switch pebble.InternalKeyTrailer(columns.Uints(first + trailers).At(row)).Kind() {
	case pebble.InternalKeyKindSet, pebble.InternalKeyKindSetWithDelete:
		stored := columns.RawBytes(first + values)
		if raw = stored.At(row); len(raw) > 0 && !columns.Bitmap(first+external).At(row) {
			return rowFound, raw
		}
	case pebble.InternalKeyKindDelete:
		return rowFound, nil
	}
	return rowUnknown, nil
}

// readBlock gives the probe the block that its key would be in.
func (t *table) readBlock(p *probe, wait bool) verdict {
	if !t.mu.TryRLock() {
		return rowUnknown
	}
	defer t.mu.RUnlock()
	x := t.index
	if x == nil || x.damaged.Load() {
		return rowUnknown
	}
	i, _ := x.separators.Search(p.key)
	if i == len(x.offsets)-1 {
		return rowAbsent
	}
	at, size := int64(x.offsets[i]), int(x.offsets[i+1]-x.offsets[i])
	p.stored = slices.Grow(p.stored[:0], size)[:size]
	if !wait {
		if v := readCached(x.file, p.stored, at); v != rowFound {
			return v
		}
	} else if _, err := x.file.ReadAt(p.stored, at); err != nil {
		return rowUnknown
	}
	data, err := p.unpack(x.checksum)
	if err != nil {
		x.damaged.Store(true)
		x.report(err)
		return rowUnknown
	}
	p.schema = x.schema
	p.decoder.Init(p.schema, data)
	return rowFound
}

// unpack checks and decompresses the block that has been read.
func (p *probe) unpack(checksum block.ChecksumType) ([]byte, error) {
	data := p.stored[:len(p.stored)-block.TrailerLen]
	if err := block.ValidateChecksum(checksum, p.stored, block.Handle{Length: uint64(len(data))}); err != nil {
		return nil, err
	}
	compression := block.CompressionIndicator(p.stored[len(data)])
	if compression == block.NoCompressionIndicator {
		return data, nil
	}
	size, err := block.DecompressedLen(compression, data)
	if err != nil {
		return nil, err
	}
	p.plain = slices.Grow(p.plain[:0], size)[:size]
	return p.plain, block.DecompressInto(compression, data, p.plain)
}

// loadTable returns just the bounds of a table that it cannot read, so that only its rows are left to Pebble.
func (s *Store) loadTable(info pebble.SSTableInfo) *table {
	bare := &table{smallest: info.Smallest.UserKey, largest: info.Largest.UserKey, hasRows: true}
	if info.Virtual {
		return bare // Its file has rows that it does not.
	}
	path := s.opts.FS.PathJoin(s.path(tablesDir), fmt.Sprintf("%06d.sst", uint64(info.BackingSSTNum)))
	var err error
	t := s.cataloguer.early.take(path)
	if t == nil {
		t = new(table)
		err = s.readTable(t, path)
	}
	if err == nil {
		t.smallest, t.largest = bare.smallest, bare.largest
		return t
	}
	if s.reportTable(path, err); !pebble.IsCorruptionError(err) {
		bare.retryAt = time.Now().Add(time.Minute)
	}
	return bare
}

// reportTable logs a failed read. Pebble may not meet it for long, if it has the block in its cache.
func (s *Store) reportTable(path string, err error) {
	switch _, gone := s.opts.FS.Stat(path); {
	case errors.Is(gone, fs.ErrNotExist): // A compaction has just removed it.
	case pebble.IsCorruptionError(err):
		s.tables.EventListener.DataCorruption(pebble.DataCorruptionInfo{Path: path, Details: err})
	default:
		s.opts.Logger.Warn("a table could not be read", "path", path, "error", err.Error())
	}
}

func (s *Store) readTable(t *table, path string) error {
	file, err := s.tables.FS.Open(path, vfs.SequentialReadsOption)
	if err != nil {
		return err
	}
	readable, err := sstable.NewSimpleReadable(file)
	if err != nil {
		return errors.Join(err, file.Close())
	}
	reader, err := sstable.NewReader(context.Background(), readable, s.tables.MakeReaderOptions())
	if err != nil {
		return errors.Join(err, readable.Close())
	}
	defer func() { _ = reader.Close() }() // It was only read.
	layout, err := reader.Layout()
	if err != nil {
		return err
	}
	t.hasRows = len(layout.Data) > 0
	if err := cmp.Or(t.loadFilter(reader, layout), t.loadDeletions(reader)); err != nil {
		return err
	}
	if !t.hasRows || !layout.Format.BlockColumnar() {
		return nil
	}
	x := &tableIndex{checksum: reader.BlockReader().ChecksumType(), schema: s.tables.KeySchemas[s.tables.KeySchema]}
	x.report = func(err error) { s.reportTable(path, err) }
	size, err := x.load(reader, layout)
	if err == nil && size > 0 {
		if x.file, err = s.opts.FS.Open(path, vfs.RandomReadsOption); err == nil {
			t.index, t.indexBytes, x.open = x, size, &s.cataloguer.open
			x.open.Add(1)
		}
	}
	return err
}

// visitBlock shows one of a table's blocks, checked and decompressed.
func visitBlock(reader *sstable.Reader, handle block.Handle, kind block.Kind, visit func(data []byte) error) error {
	held, err := reader.BlockReader().Read(context.Background(), block.NoReadEnv, nil, handle, kind, func(*block.Metadata, []byte) error { return nil })
	if err != nil {
		return err
	}
	defer held.Release()
	return visit(held.BlockData())
}

func (t *table) loadFilter(reader *sstable.Reader, layout *sstable.Layout) error {
	handle, ok := layout.FilterByName("fullfilter." + filterName)
	if !ok {
		return nil
	}
	return visitBlock(reader, handle, blockkind.Filter, func(data []byte) error {
		t.filter = bytes.Clone(data)
		return nil
	})
}

func (t *table) loadDeletions(reader *sstable.Reader) error {
	iter, err := reader.NewRawRangeDelIter(context.Background(), sstable.NoFragmentTransforms, sstable.NoReadEnv)
	if iter == nil || err != nil {
		return err
	}
	defer iter.Close()
	span, err := iter.First()
	for ; span != nil; span, err = iter.Next() {
		t.deleted = append(t.deleted, codec.Span{Start: bytes.Clone(span.Start), End: bytes.Clone(span.End)})
		t.deletedBytes += int64(spanBytes/2 + len(span.Start) + len(span.End))
	}
	return err
}

var builders = sync.Pool{New: func() any { return new(colblk.PrefixBytesBuilder) }}

// load returns the size of the index, or 0 if the table's blocks do not lie end to end within 4 GB.
func (x *tableIndex) load(reader *sstable.Reader, layout *sstable.Layout) (size int64, err error) {
	end := uint64(0)
	x.offsets = make([]uint32, 1, len(layout.Data)+1)
	for _, data := range layout.Data {
		if data.Offset != end || end+data.Length+block.TrailerLen > math.MaxUint32 {
			return 0, nil
		}
		end += data.Length + block.TrailerLen
		x.offsets = append(x.offsets, uint32(end))
	}

	const bundle = 16
	builder := builders.Get().(*colblk.PrefixBytesBuilder)
	defer builders.Put(builder)
	var iter colblk.IndexIter
	var last []byte
	builder.Init(bundle)
	for _, handle := range layout.Index {
		err := visitBlock(reader, handle, blockkind.Index, func(data []byte) error {
			if err := iter.Init(pebble.DefaultComparer, data, block.NoTransforms); err != nil {
				return err
			}
			for ok := iter.First(); ok; ok = iter.Next() {
				builder.Put(iter.Separator(), commonPrefix(last, iter.Separator()))
				last = append(last[:0], iter.Separator()...)
			}
			return nil
		})
		if err != nil {
			return 0, err
		}
	}
	rows := builder.Rows()
	packed := make([]byte, builder.Size(rows, 0)+8) // The column's readers point just past its end.
	builder.Finish(0, rows, 0, packed)
	x.separators, _ = colblk.DecodePrefixBytes(packed, 0, rows)
	return int64(len(packed) + 4*len(x.offsets)), nil
}
