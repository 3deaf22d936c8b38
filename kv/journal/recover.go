package journal

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/cairndb/cairn/codec"
)

const readBufferSize = 256 << 10

// DamageError reports that bytes of the journal which had reached the disk are unreadable or gone.
type DamageError struct {
	Path   string
	Offset int64
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("the journal is damaged or incomplete at offset %d, in %s", e.Offset, e.Path)
}

// Replayed moves the stream's end during Recover, once the command that ends at offset has run.
func (j *Journal) Replayed(offset int64, selected int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.selected = selected
	j.written.Store(offset)
	j.synced.Store(offset)
	j.appended.Store(offset)
}

// SetPowered tells Recover and Damaged that no power cut came since the journal was last recovered.
// Then any gap before a sound frame is damage.
func (j *Journal) SetPowered(powered bool) { j.powered = powered }

// ReplayTime is when the command that Recover is handing out was written.
func (j *Journal) ReplayTime() int64 { return j.replayMs }

// Recover hands each command from offset on to apply, with the offset of its end, and then readies
// the journal for appending. It drops a tail that was torn before it reached the disk.
func (j *Journal) Recover(offset int64, selected int, apply func(command []byte, end int64) error) error {
	j.Replayed(offset, selected)
	r, starts, err := j.scan(offset, apply)
	if err != nil {
		return err
	}
	return j.resume(starts, r.at, r.selectedAfter(selected))
}

// scan is the part of Recover that changes no file.
func (j *Journal) scan(offset int64, apply func(command []byte, end int64) error) (r replay, starts []int64, err error) {
	if starts, err = Segments(j.opts.FS, j.opts.Dir); err != nil {
		return r, nil, err
	}
	first, exact := slices.BinarySearch(starts, offset)
	if !exact {
		first--
	}
	if first < 0 && (offset > 0 || len(starts) > 0) {
		return r, nil, &DamageError{Path: j.opts.Dir, Offset: offset}
	}

	r = replay{journal: j, from: offset, apply: apply}
	last := max(first, 0)
	for ; last < len(starts); last++ {
		limit := int64(-1)
		if last+1 < len(starts) {
			limit = starts[last+1]
		}
		if err := r.segment(starts[last], limit); err != nil {
			return r, nil, err
		}
		if r.at != limit {
			return r, starts, r.checkTail(starts[last:])
		}
	}
	return r, starts, nil
}

// resume starts a fresh segment at end, after removing any that would continue a torn tail.
func (j *Journal) resume(starts []int64, end int64, selected int) error {
	for len(starts) > 0 && starts[len(starts)-1] > end {
		if err := j.opts.FS.Remove(j.segmentPath(starts[len(starts)-1])); err != nil {
			return err
		}
		starts = starts[:len(starts)-1]
	}
	if err := SyncDir(j.opts.FS, j.opts.Dir); err != nil {
		return err
	}
	j.Replayed(end, selected)
	j.writeMu.Lock()
	defer j.writeMu.Unlock()
	j.starts = slices.DeleteFunc(starts, func(start int64) bool { return start == end })
	if err := j.startSegment(end); err != nil {
		return err
	}
	j.durable = end
	return errors.Join(j.file.Sync(), SyncDir(j.opts.FS, j.opts.Dir))
}

// replay is the state of one pass over the segments.
type replay struct {
	journal    *Journal
	from       int64
	apply      func(command []byte, end int64) error
	at         int64 // the stream's offset after the last sound frame
	fileAt     int64 // and where that frame ends in its file
	body       []byte
	lastSelect []byte
}

// segment applies one file's frames, until the stream reaches limit or a frame is not sound.
func (r *replay) segment(start, limit int64) (err error) {
	opts := &r.journal.opts
	file, err := opts.FS.OpenReadWrite(r.journal.segmentPath(start), "")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	// After a kill the file may be in the page cache only, and a checkpoint is about to rely on it.
	if err := errors.Join(file.Sync(), SyncDir(opts.FS, opts.Dir)); err != nil {
		return err
	}
	info, err := file.Stat()
	if err != nil {
		return err
	}
	in := bufio.NewReaderSize(file, readBufferSize)
	var header [codec.FrameHeaderSize]byte
	for r.at, r.fileAt = start, 0; r.at != limit; {
		left := info.Size() - r.fileAt - codec.FrameHeaderSize
		if left < 0 {
			return nil
		}
		if _, err := io.ReadFull(in, header[:]); err != nil {
			return err
		}
		frame, ok := codec.DecodeFrame(header[:], opts.Salt)
		if !ok || frame.Offset != r.at || frame.Length > left {
			return nil
		}
		if sound, err := r.frame(in, frame); !sound || err != nil {
			return err
		}
		r.at += frame.Length
		r.fileAt += codec.FrameHeaderSize + frame.Length
	}
	return nil
}

// frame applies the commands of a frame's body that lie past the checkpoint.
func (r *replay) frame(in *bufio.Reader, frame codec.Frame) (sound bool, err error) {
	end := frame.Offset + frame.Length
	if end <= r.from {
		_, err := in.Discard(int(frame.Length))
		return true, err
	}
	r.body = slices.Grow(r.body[:0], int(frame.Length))[:frame.Length]
	if _, err := io.ReadFull(in, r.body); err != nil {
		return false, err
	}
	if codec.Checksum(0, r.body) != frame.BodyCRC {
		return false, nil
	}
	r.journal.replayMs = frame.TimeMs
	for rest := r.body[max(r.from-frame.Offset, 0):]; len(rest) > 0; {
		n := commandLength(rest)
		if n == 0 {
			return false, &DamageError{Path: r.journal.opts.Dir, Offset: end - int64(len(rest))}
		}
		if bytes.HasPrefix(rest, selectPrefix) {
			r.lastSelect = append(r.lastSelect[:0], rest[len(selectPrefix):n]...)
		}
		if err := r.apply(rest[:n], end-int64(len(rest)-n)); err != nil {
			return false, err
		}
		rest = rest[n:]
	}
	return true, nil
}

var selectPrefix = []byte("*2\r\n$6\r\nSELECT\r\n")

// selectedAfter is the database that is selected at the end of the stream.
func (r *replay) selectedAfter(initial int) int {
	if r.lastSelect == nil {
		return initial
	}
	_, at := lengthLine(r.lastSelect, 0, '$')
	db, _ := strconv.Atoi(string(r.lastSelect[at : len(r.lastSelect)-2]))
	return db
}

// checkTail decides whether the stream may end at r.at. It may not if the checkpoint, or any frame
// in what is left of these segments, shows that later bytes had been synced, or if the gap before such a
// frame is not one that a power cut leaves.
func (r *replay) checkTail(starts []int64) error {
	damage := &DamageError{Path: r.journal.segmentPath(starts[0]), Offset: r.at}
	if r.at < r.from {
		return damage
	}
	skip := r.fileAt
	for _, start := range starts {
		found, err := r.findWitness(start, skip, start == starts[0])
		if err != nil {
			return err
		}
		if found {
			return damage
		}
		skip = 0
	}
	return nil
}

// A power cut loses whole sectors, or the part of one that was added last. They read as zeros.
const sectorBytes, leastZeros = 512, 16

// findWitness looks for a frame that proves damage. If solid is set, so does one with no lost sector before it.
func (r *replay) findWitness(start, fileAt int64, solid bool) (found bool, err error) {
	file, err := r.journal.opts.FS.Open(r.journal.segmentPath(start))
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	window := make([]byte, readBufferSize+codec.FrameHeaderSize)
	for from, zeros := fileAt, int64(0); ; fileAt += readBufferSize {
		n, err := file.ReadAt(window, fileAt)
		for i := range min(n, readBufferSize) {
			if frame, ok := codec.DecodeFrame(window[i:n], r.journal.opts.Salt); ok && (frame.Synced > r.at || (solid || r.journal.powered) && frame.Offset > r.at) {
				return true, nil
			}
			if zeros++; window[i] != 0 {
				zeros = 0
			} else if end := fileAt + int64(i) + 1; end%sectorBytes == 0 && zeros >= min(leastZeros, end-from) {
				solid = false
			}
		}
		if errors.Is(err, io.EOF) {
			return false, nil
		}
		if err != nil {
			return false, err
		}
	}
}

// commandLength is the length of the RESP command that data starts with, or 0 if there is none.
func commandLength(data []byte) int {
	args, at := lengthLine(data, 0, '*')
	for ; args > 0 && at > 0; args-- {
		var size int
		if size, at = lengthLine(data, at, '$'); at == 0 || size+2 > len(data)-at {
			return 0
		}
		at += size + 2
	}
	return at
}

// lengthLine reads a line such as "$12\r\n" at data[at:], and returns where it ends: 0 if it is not one.
func lengthLine(data []byte, at int, mark byte) (n, end int) {
	if at >= len(data) || data[at] != mark {
		return 0, 0
	}
	for at++; at < len(data) && data[at]-'0' < 10 && n <= len(data); at++ {
		n = 10*n + int(data[at]-'0')
	}
	if at+2 > len(data) || data[at] != '\r' {
		return 0, 0
	}
	return n, at + 2
}
