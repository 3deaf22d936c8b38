package journal

import (
	"errors"
	"io"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairndb/cairn/codec"
)

// Piece is some of the stream, whose checksum was sound.
type Piece struct {
	Offset int64
	TimeMs int64 // when it was written, which is before any client heard of it
	Data   []byte
	Whole  bool // it ends between two transactions
}

// Reader reads the stream from the segments while they are written. What it has yet to read must not be trimmed.
type Reader struct {
	journal *Journal
	at      int64 // of the next piece

	file    vfs.File
	segment int64
	fileAt  int64 // of the byte after window
	parsed  int64 // the stream's offset at the start of window
	frame   codec.Frame
	buf     []byte
	window  []byte // read, and not yet parsed
}

// NewReader returns a reader at offset.
func (j *Journal) NewReader(offset int64) *Reader { return &Reader{journal: j, at: offset} }

// Offset is where the next piece starts.
func (r *Reader) Offset() int64 { return r.at }

// Ready reports whether there is a next piece.
func (r *Reader) Ready() bool { return r.at < r.journal.written.Load() }

// Grown returns a channel that is closed once the reader may be Ready.
func (r *Reader) Grown() <-chan struct{} {
	j := r.journal
	for {
		fresh := make(chan struct{})
		j.grown.CompareAndSwap(nil, &fresh)
		grown := j.grown.Load()
		if r.Ready() {
			j.wakeReaders()
		}
		if grown != nil {
			return *grown
		}
	}
}

func (j *Journal) wakeReaders() {
	if j.grown.Load() != nil {
		if grown := j.grown.Swap(nil); grown != nil {
			close(*grown)
		}
	}
}

// Next returns the next piece, which holds until the next call. The reader must be Ready.
func (r *Reader) Next() (Piece, error) {
	for {
		end := r.frame.Offset + r.frame.Length
		if r.file == nil || r.parsed == end {
			if err := r.nextFrame(); err != nil {
				return Piece{}, err
			}
			continue
		}
		data, err := r.take(int(min(end-r.parsed, readBufferSize)))
		if err != nil {
			return Piece{}, err
		}
		if int64(len(data)) == r.frame.Length && codec.Checksum(0, data) != r.frame.BodyCRC {
			return Piece{}, r.damage()
		}
		if r.parsed += int64(len(data)); r.parsed > r.at {
			piece := Piece{r.at, r.frame.TimeMs, data[len(data)-int(r.parsed-r.at):], r.parsed == end}
			r.at = r.parsed
			return piece, nil
		}
	}
}

func (r *Reader) nextFrame() error {
	if len(r.window) == 0 {
		if start, _ := r.journal.segmentOf(r.at); r.file == nil || start != r.segment {
			r.Close()
			file, err := r.journal.opts.FS.Open(r.journal.segmentPath(start))
			if err != nil {
				return err
			}
			r.file, r.segment, r.fileAt, r.parsed = file, start, 0, start
		}
	}
	header, err := r.take(codec.FrameHeaderSize)
	if err != nil {
		return err
	}
	frame, ok := codec.DecodeFrame(header, r.journal.opts.Salt)
	if !ok || frame.Offset != r.parsed {
		return r.damage()
	}
	if r.frame = frame; frame.Length > readBufferSize {
		return r.checkLongFrame()
	}
	return nil
}

// checkLongFrame reads a frame once, so that no piece of it is handed out if a later one is damaged.
func (r *Reader) checkLongFrame() error {
	r.fileAt, r.window = r.fileAt-int64(len(r.window)), nil
	body, crc := io.NewSectionReader(r.file, r.fileAt, r.frame.Length), uint32(0)
	for {
		n, err := body.Read(r.buf)
		crc = codec.Checksum(crc, r.buf[:n])
		switch {
		case err == nil:
		case !errors.Is(err, io.EOF):
			return err
		case crc != r.frame.BodyCRC:
			return r.damage()
		default:
			return nil
		}
	}
}

// take returns the next n bytes of the file.
func (r *Reader) take(n int) ([]byte, error) {
	if have := len(r.window); have < n {
		if r.buf == nil {
			r.buf = make([]byte, readBufferSize)
		}
		// The file is sure to hold this much more of whole frames. What lies beyond may be half written.
		_, limit := r.journal.segmentOf(r.parsed)
		sure := max(min(limit, r.journal.written.Load())-r.parsed, int64(n))
		copy(r.buf, r.window)
		read, err := r.file.ReadAt(r.buf[have:min(sure, readBufferSize)], r.fileAt)
		r.fileAt, r.window = r.fileAt+int64(read), r.buf[:have+read]
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if len(r.window) < n {
			return nil, r.damage()
		}
	}
	data := r.window[:n:n]
	r.window = r.window[n:]
	return data, nil
}

func (r *Reader) damage() error {
	return &DamageError{Path: r.journal.segmentPath(r.segment), Offset: r.parsed}
}

// Close closes the reader's file.
func (r *Reader) Close() {
	if r.file != nil {
		_ = r.file.Close() // It was only read.
		r.file = nil
	}
}

// segmentOf returns the range of the stream that is, or will be, in the same segment as offset.
func (j *Journal) segmentOf(offset int64) (start, limit int64) {
	j.writeMu.Lock()
	defer j.writeMu.Unlock()
	next, _ := slices.BinarySearch(j.starts, offset+1)
	start, limit = -1, math.MaxInt64
	if next > 0 {
		start = j.starts[next-1]
	}
	if next < len(j.starts) {
		limit = j.starts[next]
	}
	return start, limit
}
