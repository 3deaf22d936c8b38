package journal

import (
	"bufio"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairndb/cairn/codec"
)

// Salvage is what Repair has made of a damaged journal.
type Salvage struct {
	End    int64 // the offset at which the stream now ends
	KeptMs int64 // when the last frame that is kept was written, or 0 if none is
	// The stream is known to have gone on for LostBytes, and until LostMs, which is 0 if that is not known.
	LostBytes, LostMs int64
}

// Damaged returns the error that Recover would, for a lack of the stream from offset on.
func (j *Journal) Damaged(offset int64) (*DamageError, error) {
	_, _, err := j.scan(offset, func([]byte, int64) error { return nil })
	if damage, ok := errors.AsType[*DamageError](err); ok {
		return damage, nil
	}
	return nil, err
}

// Repair cuts the stream at the first damage past offset, since later commands may depend on those that
// are lost. It first links all segments into the folder aside. If it is cut short, it can be run again.
func (j *Journal) Repair(offset int64, aside string) (Salvage, error) {
	fs, draft := j.opts.FS, j.opts.FS.PathJoin(j.opts.Dir, "repair.new")
	starts, err := Segments(fs, j.opts.Dir)
	if err = errors.Join(err, fs.MkdirAll(aside, 0o700)); err != nil {
		return Salvage{}, err
	}
	for _, start := range starts {
		path := j.segmentPath(start)
		if err := vfs.LinkOrCopy(fs, path, fs.PathJoin(aside, fs.PathBase(path))); err != nil {
			return Salvage{}, err
		}
	}
	if err := errors.Join(SyncDir(fs, aside), SyncDir(fs, fs.PathDir(aside))); err != nil {
		return Salvage{}, err
	}

	out, err := fs.Create(draft, vfs.WriteCategoryUnspecified)
	if err != nil {
		return Salvage{}, err
	}
	salvage, first, err := j.salvage(starts, offset, out)
	if err = errors.Join(err, out.Sync(), out.Close()); err != nil {
		return salvage, errors.Join(err, fs.Remove(draft))
	}
	if err := errors.Join(fs.Rename(draft, j.segmentPath(first)), SyncDir(fs, j.opts.Dir)); err != nil {
		return salvage, err
	}
	for _, start := range slices.Backward(starts) {
		if start != first {
			err = errors.Join(err, fs.Remove(j.segmentPath(start)))
		}
	}
	return salvage, errors.Join(err, SyncDir(fs, j.opts.Dir))
}

// salvage copies the unbroken run of frames that goes on from offset, and returns where the first starts.
func (j *Journal) salvage(starts []int64, offset int64, out io.Writer) (s Salvage, first int64, err error) {
	s.End, first = offset, offset
	last, buffered := offset, bufio.NewWriter(out)
	for i, start := range starts {
		limit := int64(math.MaxInt64) // What lies past the next segment's start is a tail that was torn.
		if last = max(last, start); i+1 < len(starts) {
			limit = starts[i+1]
		}
		err := j.eachFrame(start, func(frame codec.Frame, whole *io.SectionReader, sound bool) (err error) {
			switch end := frame.Offset + frame.Length; {
			case end <= s.End || frame.Offset >= limit:
			case sound && frame.Offset <= s.End:
				first, s.End, s.KeptMs = min(first, frame.Offset), end, frame.TimeMs
				_, err = io.Copy(buffered, whole)
			default:
				last, s.LostMs = max(last, end), frame.TimeMs
			}
			return err
		})
		if err != nil {
			return s, first, err
		}
	}
	s.LostBytes = max(last-s.End, 0)
	return s, first, buffered.Flush()
}

// eachFrame visits every sound header in a segment, whatever lies between them, and says whether its body is sound.
func (j *Journal) eachFrame(start int64, visit func(frame codec.Frame, whole *io.SectionReader, sound bool) error) (err error) {
	file, err := j.opts.FS.Open(j.segmentPath(start))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	in := bufio.NewReaderSize(file, readBufferSize)
	for at := int64(0); ; {
		header, err := in.Peek(codec.FrameHeaderSize)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		frame, ok := codec.DecodeFrame(header, j.opts.Salt)
		if !ok {
			_, _ = in.Discard(1) // It is in the buffer.
			at++
			continue
		}
		_, _ = in.Discard(codec.FrameHeaderSize)
		var crc checksummer
		n, err := io.CopyN(&crc, in, frame.Length)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if err := visit(frame, io.NewSectionReader(file, at, codec.FrameHeaderSize+n), n == frame.Length && uint32(crc) == frame.BodyCRC); err != nil {
			return err
		}
		at += codec.FrameHeaderSize + n
	}
}

type checksummer uint32

func (c *checksummer) Write(p []byte) (int, error) {
	*c = checksummer(codec.Checksum(uint32(*c), p))
	return len(p), nil
}
