package kv

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"

	"github.com/cairndb/cairn/codec"
)

// Builder fills an empty store that nothing else is using, without the hot tier or the journal.
// Keys come in any order, each as Begin, its contents and End. Values get the form and the order
// that they would get from commands. Bytes handed in are copied.
//
// Rows go through an external sorter. Finish merges them, indexes the trees on the way, and writes
// tables on all cores. The rows of most objects take a short cut: see objectLane. Memory depends on
// the size of neither the data nor a key, but for one element.
//
// After an error, only Close may be called, and the store must be discarded.
type Builder struct {
	job     *bulkJob
	layout  *layout
	rows    sorter
	objects objectLane
	tables  tableBuilder
	pending sorter // of a stream's last group
	counts  []codec.Keyspace
	slots   map[int]*slotCounts // by database

	// The key that is being built.
	key      NewKey
	space    uint32
	note     []byte // its Place, and for an object its kind and name
	large    bool
	object   uint64
	sections [2][]byte // of its trees' elements
	pack     packBuilder
	pages    pageBuilder
	length   int // of a string
	fieldDue int64
	stream   StreamBuilder

	section, keyBuf, head, value []byte
}

// NewKey describes a key for a Builder.
type NewKey struct {
	DB       int
	Name     []byte // it must hold until End
	Kind     Kind
	Deadline int64
	// Verbatim keeps a small set or hash in the order given, where commands would sort it by number or by deadline.
	Verbatim bool
	// Place says where the key comes from, for a DuplicateError.
	Place int64
}

// DuplicateError reports a key that a Builder was given twice, or a key in which something was.
type DuplicateError struct {
	Name   []byte // at most codec.MaxKey of it
	Place  int64
	Within Kind // KindNone if it is the key that is repeated
}

// Cause says what is repeated.
func (e *DuplicateError) Cause() string {
	switch e.Within {
	case KindNone:
		return "the key appears twice"
	case KindHash:
		return "a field appears twice"
	case KindStream:
		return "a group, a consumer, a pending entry or a receipt appears twice"
	default:
		return "a member appears twice"
	}
}

func (e *DuplicateError) Error() string { return fmt.Sprintf("key %.100q: %s", e.Name, e.Cause()) }

// MinBuilderBytes is the least memory that a Builder works in.
const MinBuilderBytes = 4 << 20

// NewBuilder starts to fill s, with about so much live memory. Close must follow.
func (s *Store) NewBuilder(ctx context.Context, memoryBytes int64) (*Builder, error) {
	for _, space := range s.keyspaces() {
		if space.keys.Load() > 0 {
			return nil, errors.New("only an empty store can be filled in bulk")
		}
	}
	job := &bulkJob{store: s, dir: s.path("cairn-sorting")}
	if err := s.opts.FS.MkdirAll(job.dir, 0o700); err != nil {
		return nil, err
	}
	job.ctx, job.fail = context.WithCancelCause(ctx)

	// Half of the memory is for the buffers and a quarter for a merge. Bigger buffers sort no faster.
	// Up to three are held by sorters, and the others keep the workers busy.
	const held, minBuffer, maxBuffer, maxFanIn = 3, 2 << 20, 24 << 20, 512
	memory := int(max(memoryBytes, MinBuilderBytes))
	buffers := held + max(min(runtime.GOMAXPROCS(0), runtime.NumCPU(), memory/2/minBuffer-held), 2)
	pool, fanIn := newBufferPool(job, buffers, min(memory/2/buffers, maxBuffer)), min(memory/4/runBlockBytes, maxFanIn)
	minor := func() sorter { return newSorter(newBufferPool(job, 1, min(memory/32, maxBuffer)), max(fanIn/8, 2)) }

	b := &Builder{job: job, layout: &s.layout, rows: newSorter(pool, fanIn), pending: minor(), counts: make([]codec.Keyspace, s.Databases())}
	b.slots = map[int]*slotCounts{}
	b.objects = objectLane{sorter: b.rows, main: &b.rows, tables: &b.tables}
	b.tables = tableBuilder{job: job, pool: pool, nodes: minor(), open: make(chan struct{}, buffers-1)}
	b.pages.runCutter = b.newCutter(&b.objects.sorter, b.layout.pageRows, b.layout.pageBytes)
	// Full runs would all be split, and so read, by the first writes that reach them.
	b.tables.tree = b.newCutter(&b.tables.nodes, b.layout.runRows*3/4, b.layout.runBytes*3/4)
	if s.opts.TinyLayout {
		pool.maxCount, b.pending.pool.maxCount, b.tables.nodes.pool.maxCount = 500, 20, 20
		b.rows.fanIn, b.pending.fanIn, b.tables.nodes.fanIn = 3, 2, 2
	}
	return b, nil
}

func (b *Builder) newCutter(out *sorter, maxCount, maxSize int64) runCutter {
	return runCutter{index: indexBuilder{out: out, maxLinks: b.layout.nodeLinks}, maxCount: maxCount, maxSize: maxSize}
}

// Close stops what is under way, and removes the temporary files.
func (b *Builder) Close() error {
	b.job.fail(errors.New("the builder is closed"))
	b.job.workers.Wait()
	return b.job.store.opts.FS.RemoveAll(b.job.dir)
}

// coverDatabases follows Store.NeedDatabases.
func (b *Builder) coverDatabases() {
	b.counts = append(b.counts, make([]codec.Keyspace, b.job.store.Databases()-len(b.counts))...)
}

func (b *Builder) slotsOf(db int) *slotCounts {
	if b.slots[db] == nil {
		b.slots[db] = &slotCounts{}
	}
	return b.slots[db]
}

// Begin starts a key in one of the store's databases. Only the methods for its Kind may follow.
func (b *Builder) Begin(key NewKey) error {
	b.coverDatabases()
	b.key, b.space = key, b.job.store.keyspaces()[key.DB].id
	b.note = binary.AppendUvarint(b.note[:0], uint64(key.Place))
	b.large, b.length, b.fieldDue, b.value = false, 0, 0, b.value[:0]
	b.pack.begin(key.Kind == KindSet && !key.Verbatim)
	if key.Kind != KindStream {
		return nil
	}
	b.stream.begin(b)
	return b.makeLarge()
}

func (b *Builder) paged() bool {
	return b.key.Kind == KindString || b.key.Kind == KindList || b.key.Kind == KindStream
}

// makeLarge gives the key an object.
func (b *Builder) makeLarge() error {
	b.large, b.object = true, b.job.store.nextObject.Add(1)-1
	if err := b.objects.begin(codec.ObjectName{Space: b.space, Object: b.object}); err != nil {
		return err
	}
	for i := range b.sections {
		b.sections[i] = codec.ElementSection(b.sections[i][:0], b.space, b.object, uint8(i))
	}
	b.pages.index.section = codec.NodesOf(b.pages.index.section[:0], b.sections[mainTree])
	b.pages.begin()
	// This note sorts just before the object's rows, and says whose they are.
	note := append(append(b.note, byte(b.key.Kind)), clip(b.key.Name)...)
	b.note = note[:len(b.note)]
	return b.objects.add(codec.ObjectPrefix(b.section[:0], b.space, b.object), nil, note)
}

func (b *Builder) duplicate() error {
	return &DuplicateError{Name: bytes.Clone(clip(b.key.Name)), Place: b.key.Place, Within: b.key.Kind}
}

// End completes the key, and reports whether it exists: a collection with no elements does not.
func (b *Builder) End() (exists bool, err error) {
	form := codec.Form(b.key.Kind)
	switch {
	case b.large:
		form |= codec.Large
		if err := b.endObject(); err != nil {
			return false, err
		}
	case b.key.Kind == KindString:
	case b.pack.len() == 0:
		return false, nil
	default:
		if b.pack.integers {
			form |= codec.Integers
		}
		b.sortPack()
		b.value = b.pack.appendTo(b.value[:0])
	}
	if b.fieldDue != 0 {
		form |= codec.FieldDeadlines
		b.value = binary.BigEndian.AppendUint64(b.value, uint64(b.fieldDue))
	}

	b.counts[b.key.DB].Keys++
	b.counts[b.key.DB].Subexpiring += one(b.fieldDue != 0)
	b.counts[b.key.DB].Expiring += one(b.key.Deadline != NoDeadline)
	b.counts[b.key.DB].DeadlineSeconds += deadlineSeconds(b.key.Deadline)
	if due := sooner(b.key.Deadline, b.fieldDue); due != 0 {
		b.section, b.keyBuf = codec.ExpirySection(b.section[:0], b.space), codec.AppendTimed(b.keyBuf[:0], due, b.key.Name)
		if err := b.rows.addRow(b.section, b.keyBuf, nil, nil, nil); err != nil {
			return false, err
		}
	}
	b.section, b.head = codec.KeySection(b.section[:0], b.space), codec.AppendKeyValue(b.head[:0], form, b.key.Deadline, nil)
	key := b.key.Name
	if s := b.job.store; s.order == codec.BySlot {
		b.keyBuf = s.order.AppendRowKey(b.keyBuf[:0], key)
		key = b.keyBuf
		b.slotsOf(b.key.DB).add(codec.SlotOfRow(key), 1)
	}
	return true, b.rows.addRow(b.section, key, b.note, b.head, b.value)
}

// endObject completes a large value, and leaves its payload in b.value.
func (b *Builder) endObject() error {
	handle := codec.Handle{Object: b.object}
	if b.key.Kind == KindString {
		handle.Length, handle.ChunkSize = b.length, b.layout.chunkBytes
		if err := b.endString(); err != nil {
			return err
		}
	}
	if b.paged() {
		if err := b.pages.finish(); err != nil {
			return err
		}
	}
	if b.value = codec.AppendHandle(b.value[:0], handle); b.key.Kind != KindStream {
		return nil
	}
	b.value = codec.AppendStreamHeader(binary.BigEndian.AppendUint64(b.value, b.stream.serial), &b.stream.Header)
	return b.stream.endGroup()
}

// Finish writes the tables, and takes a checkpoint. The functions are as for Tx.SetFunctions.
// Now and then it tells progress how many of the rows' bytes are done.
func (b *Builder) Finish(functions []byte, progress func(done, total int64)) error {
	fences, err := b.objects.finish()
	if err != nil {
		return err
	}
	const reportBytes = 1 << 20
	s, done, reported, total := b.job.store, int64(0), int64(0), b.rows.size()
	progress(0, total)
	err = b.rows.drain(func(record []byte) error {
		if done += int64(len(record)); done-reported >= reportBytes {
			progress(done, total)
			reported = done
		}
		for key, _, _ := codec.Record(record, 0); len(fences) > 0 && bytes.Compare(fences[0], key) < 0; fences = fences[1:] {
			if err := b.tables.cut(); err != nil {
				return err
			}
		}
		return b.tables.add(record)
	})
	if err == nil {
		err = b.tables.finish()
	}
	if err != nil {
		return err
	}
	progress(total, total)

	b.coverDatabases()
	for db, space := range s.keyspaces() {
		if count := b.counts[db]; count.Keys > 0 {
			space.restore(count)
			space.slots.keys.Store(b.slotsOf(db).keys.Load())
		}
	}
	s.functions.Store(&functions)
	return s.Checkpoint()
}
