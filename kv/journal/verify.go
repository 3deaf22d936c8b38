package journal

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/cairndb/cairn/codec"
)

// Verify reads every segment, also those that only followers need, and reports each that is damaged.
// The tables are a cut at checkpoint. Nothing may be appended meanwhile. It may precede Recover, and
// then passes only the tail that a kill leaves: a last frame that is not all there.
func (j *Journal) Verify(checkpoint int64, progress func(bytes int64) error) error {
	starts, err := Segments(j.opts.FS, j.opts.Dir)
	if err != nil {
		return err
	}
	if len(starts) == 0 && checkpoint > 0 || len(starts) > 0 && starts[0] > checkpoint {
		return &DamageError{Path: j.opts.Dir, Offset: checkpoint}
	}
	var problems []error
	for i, start := range starts {
		limit := int64(-1)
		if i+1 < len(starts) {
			limit = starts[i+1]
		}
		at, end, err := j.verifySegment(start, limit, progress)
		damage := &DamageError{Path: j.segmentPath(start), Offset: at}
		switch {
		case errors.Is(err, fs.ErrNotExist) && limit >= 0 && limit <= checkpoint: // It has just been trimmed.
		case err != nil:
			return err
		case at == limit:
		case limit < 0 && end != unsound && at >= checkpoint:
		case limit >= 0 && end == betweenFrames && limit <= checkpoint: // A power cut may undo some of a trim.
		case at >= checkpoint && !j.powered:
			problems = append(problems, fmt.Errorf("%w; a power cut can do that to the last writes, which the next start then drops", damage))
		default:
			problems = append(problems, damage)
		}
	}
	return errors.Join(problems...)
}

// ending is where the reading of a segment stopped.
type ending int

const (
	betweenFrames ending = iota
	insideFrame
	unsound
)

// verifySegment returns the stream's offset after the last sound frame.
func (j *Journal) verifySegment(at, limit int64, progress func(bytes int64) error) (_ int64, _ ending, err error) {
	file, err := j.opts.FS.Open(j.segmentPath(at))
	if err != nil {
		return at, unsound, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	in := bufio.NewReaderSize(file, readBufferSize)
	for at != limit {
		header, err := in.Peek(codec.FrameHeaderSize)
		if err != nil {
			if err == io.EOF && len(header) == 0 {
				return at, betweenFrames, nil
			}
			return at, insideFrame, unlessEOF(err)
		}
		frame, ok := codec.DecodeFrame(header, j.opts.Salt)
		if !ok || frame.Offset != at {
			return at, unsound, nil
		}
		_, _ = in.Discard(len(header)) // The bytes are buffered.
		crc := uint32(0)
		for left := frame.Length; left > 0; {
			data, err := in.Peek(int(min(left, readBufferSize)))
			if err != nil {
				return at, insideFrame, unlessEOF(err)
			}
			crc, left = codec.Checksum(crc, data), left-int64(len(data))
			_, _ = in.Discard(len(data))
		}
		if crc != frame.BodyCRC {
			return at, unsound, nil
		}
		at += frame.Length
		if err := progress(frame.Length); err != nil {
			return at, betweenFrames, err
		}
	}
	return at, betweenFrames, nil
}

func unlessEOF(err error) error {
	if err == io.EOF {
		return nil
	}
	return err
}
