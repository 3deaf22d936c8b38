// Package journal keeps the stream of commands that makes the hot tier durable.
//
// The stream is RESP, as Redis sends it to a replica, and an offset counts its
// bytes. It is cut into checksummed frames, which fill segment files named by
// the offset of their first byte.
//
// Three offsets chase each other: appended (in memory), written (with the
// operating system, so safe from a kill) and synced (safe from a power cut).
// Callers that wait for the same bytes share one write and one sync.
package journal

import (
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/tidwall/redcon"

	"github.com/cairndb/cairn/codec"
)

// maxBuffered is how much may be appended before the appender should write it out.
const maxBuffered = 512 << 10

// Options say where a journal lives.
type Options struct {
	FS           vfs.FS
	Dir          string
	Salt         uint32
	SegmentBytes int64
	Clock        func() int64
	// Fatal is told of a failed write or sync, and must not return: commands
	// have already changed memory, and only recovery makes that whole.
	Fatal func(error)
	// Synced, if set, is told when each sync that has ended began.
	Synced func(began time.Time)
}

// Journal is safe for concurrent use once Recover has returned.
type Journal struct {
	opts         Options
	replayMs     int64
	powered      bool
	segmentLimit atomic.Int64

	mu       sync.Mutex // guards the frame being gathered
	pending  [][]byte   // its pieces before buf, if it has borrowed arguments
	buf      []byte
	selected int
	reselect bool // see Reselect
	appended atomic.Int64

	writeMu   sync.Mutex // guards the files; taken before mu
	spare     []byte
	file      vfs.File
	fileBytes int64
	retired   []vfs.File // full segments that are not yet synced
	starts    []int64    // of all segments, in order
	durable   int64      // the start of a segment whose name is known to be on disk
	written   atomic.Int64
	grown     atomic.Pointer[chan struct{}] // that readers wait on, if any do

	syncMu sync.Mutex // taken before writeMu
	synced atomic.Int64
}

// New returns a journal that is ready for Recover.
func New(opts Options) *Journal {
	j := &Journal{
		opts:  opts,
		buf:   make([]byte, codec.FrameHeaderSize),
		spare: make([]byte, codec.FrameHeaderSize),
	}
	j.LimitSegments(opts.SegmentBytes)
	return j
}

// Appended is the length of the stream.
func (j *Journal) Appended() int64 { return j.appended.Load() }

// Synced is how much of the stream is on disk.
func (j *Journal) Synced() int64 { return j.synced.Load() }

// Position is the length of the stream, and the database that is selected at its end.
func (j *Journal) Position() (offset int64, selected int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.appended.Load(), j.selected
}

// Reselect has the next Append name its database, even if that is selected already.
func (j *Journal) Reselect() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.reselect = true
}

// AnyDB is the database of a command that acts on none.
const AnyDB = -1

// Append adds a transaction's commands, which act on database db, and empties the record.
// If it returns true the caller must Flush soon, and before it reuses any borrowed argument.
func (j *Journal) Append(db int, r *Record) (flush bool) {
	j.mu.Lock()
	size := len(r.buf)
	if (db != j.selected || j.reselect) && db != AnyDB {
		before := len(j.buf)
		j.buf = AppendSelect(j.buf, db)
		j.selected, j.reselect, size = db, false, size+len(j.buf)-before
	}
	if r.extended {
		j.selected = r.lastDB
	}
	if r.commands > 1 {
		j.buf, r.buf = append(j.buf, multi...), append(r.buf, exec...)
		size += len(multi) + len(exec)
	}
	from := 0
	for _, b := range r.borrowed {
		j.pending = append(j.pending, append(j.buf, r.buf[from:b.at]...), b.arg)
		j.buf, from, size = nil, b.at, size+len(b.arg)
	}
	j.buf = append(j.buf, r.buf[from:]...)
	j.appended.Add(int64(size))
	flush = len(j.pending) > 0 || len(j.buf) > maxBuffered
	j.mu.Unlock()
	r.Reset()
	return flush
}

// AppendStream adds whole transactions of another server's stream, after which db is selected.
// If it returns true the caller must Flush soon, and before it reuses the bytes.
func (j *Journal) AppendStream(stream []byte, db int) (flush bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(stream) >= minBorrowed {
		j.pending, j.buf = append(j.pending, j.buf, stream), nil
	} else {
		j.buf = append(j.buf, stream...)
	}
	j.selected = db
	j.appended.Add(int64(len(stream)))
	return len(j.pending) > 0 || len(j.buf) > maxBuffered
}

// AppendSelect appends the command that selects a database.
func AppendSelect(dst []byte, db int) []byte {
	dst = redcon.AppendBulkString(redcon.AppendArray(dst, 2), "SELECT")
	return redcon.AppendBulkString(dst, strconv.Itoa(db))
}

// Flush returns once all that was appended is with the operating system.
func (j *Journal) Flush() {
	want := j.appended.Load()
	if j.written.Load() >= want {
		return
	}
	j.writeMu.Lock()
	defer j.writeMu.Unlock()
	if j.written.Load() < min(want, j.appended.Load()) { // A Reset may have shortened the stream.
		if err := j.writeFrame(); err != nil {
			j.opts.Fatal(fmt.Errorf("writing the journal: %w", err))
		}
	}
}

func (j *Journal) writeFrame() error {
	start := j.written.Load()
	if j.fileBytes >= j.segmentLimit.Load() {
		if err := j.startSegment(start); err != nil {
			return err
		}
	}

	j.mu.Lock()
	var one [1][]byte
	pieces := append(one[:0], j.buf)
	if len(j.pending) > 0 {
		pieces = append(j.pending, j.buf)
	}
	end := j.appended.Load()
	j.pending, j.buf, j.spare = nil, j.spare[:codec.FrameHeaderSize], pieces[0]
	j.mu.Unlock()
	if cap(j.spare) > 4*maxBuffered {
		j.spare = make([]byte, codec.FrameHeaderSize)
	}

	crc := codec.Checksum(0, pieces[0][codec.FrameHeaderSize:])
	for _, piece := range pieces[1:] {
		crc = codec.Checksum(crc, piece)
	}
	codec.PutFrame(pieces[0], j.opts.Salt, codec.Frame{
		BodyCRC: crc, Length: end - start, Offset: start, Synced: j.synced.Load(), TimeMs: j.opts.Clock(),
	})
	for _, piece := range pieces {
		if _, err := j.file.Write(piece); err != nil {
			return err
		}
		j.fileBytes += int64(len(piece))
	}
	j.written.Store(end)
	j.wakeReaders()
	return nil
}

// Sync returns once all that was appended is on disk.
func (j *Journal) Sync() {
	want := j.appended.Load()
	if j.synced.Load() >= want {
		return
	}
	j.syncMu.Lock()
	defer j.syncMu.Unlock()
	if j.synced.Load() >= min(want, j.appended.Load()) {
		return
	}
	j.Flush()
	j.writeMu.Lock()
	end, file, retired := j.written.Load(), j.file, j.retired
	j.retired = nil
	j.writeMu.Unlock()

	if j.opts.Synced != nil {
		defer j.opts.Synced(time.Now())
	}
	var err error
	for _, f := range retired {
		err = errors.Join(err, f.SyncData(), f.Close())
	}
	if len(retired) > 0 {
		err = errors.Join(err, SyncDir(j.opts.FS, j.opts.Dir))
	}
	if err = errors.Join(err, file.SyncData()); err != nil {
		j.opts.Fatal(fmt.Errorf("syncing the journal: %w", err))
	}
	j.synced.Store(end)
}

// Reset closes the files, and makes the journal that of another store, ready for Recover.
// Flush and Sync may be called meanwhile, if there is nothing for them to do.
func (j *Journal) Reset(dir string, salt uint32, offset int64, selected int) error {
	j.syncMu.Lock()
	defer j.syncMu.Unlock()
	j.writeMu.Lock()
	defer j.writeMu.Unlock()
	j.opts.Dir, j.opts.Salt, j.starts = dir, salt, nil
	j.Replayed(offset, selected)
	return j.Close()
}

// Restart removes all of the journal, and starts an empty one at offset.
func (j *Journal) Restart(salt uint32, offset int64, selected int) error {
	j.Flush()
	if err := j.Reset(j.opts.Dir, salt, offset, selected); err != nil {
		return err
	}
	starts, err := Segments(j.opts.FS, j.opts.Dir)
	for _, start := range starts {
		err = errors.Join(err, j.opts.FS.Remove(j.segmentPath(start)))
	}
	if err != nil {
		return err
	}
	return j.resume(nil, offset, selected)
}

// Close closes the files, and neither writes nor syncs.
func (j *Journal) Close() error {
	var err error
	for _, f := range append(j.retired, j.file) {
		if f != nil {
			err = errors.Join(err, f.Close())
		}
	}
	j.retired, j.file = nil, nil
	return err
}
