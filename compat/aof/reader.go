package aof

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/cairndb/cairn/compat/num"
)

// stepBytes is how much of an argument is read at a time, so that memory
// follows the bytes that are there, whatever length is claimed.
const stepBytes = 1 << 20

// errCut is the end of the input inside a command.
var errCut = errors.New("the file ends inside a command")

// reader reads the parts of commands, and keeps their bytes.
type reader struct {
	in     *bufio.Reader
	offset int64
	raw    []byte // what was read since the last reset or spill
	spans  []int  // where each argument starts and ends in raw
	args   [][]byte

	// Once raw is longer than limit it goes to overflow, and the command has spilled.
	limit    int
	overflow io.Writer
	spilled  bool
}

func (r *reader) reset() { r.raw, r.spans, r.spilled = r.raw[:0], r.spans[:0], false }

// next reads a command after any annotations, and returns where it starts. It
// returns no arguments for one that has spilled, and io.EOF at a clean end.
func (r *reader) next() (args [][]byte, start int64, err error) {
	r.reset()
	if err := r.skipAnnotations(); err != nil {
		return nil, r.offset, err
	}
	start = r.offset
	count, err := r.header('*', 1, math.MaxInt32)
	for ; count > 0 && err == nil; count-- {
		err = r.argument()
	}
	switch {
	case err != nil:
		return nil, start, err
	case r.spilled:
		return nil, start, r.spill()
	}
	return r.arguments(), start, nil
}

// arguments returns those that were read since the last reset.
func (r *reader) arguments() [][]byte {
	r.args = r.args[:0]
	for i := 0; i < len(r.spans); i += 2 {
		r.args = append(r.args, r.raw[r.spans[i]:r.spans[i+1]:r.spans[i+1]])
	}
	return r.args
}

func (r *reader) skipAnnotations() error {
	for {
		first, err := r.in.Peek(1)
		if err != nil || first[0] != '#' {
			return err
		}
		for err = bufio.ErrBufferFull; err == bufio.ErrBufferFull; {
			var line []byte
			line, err = r.in.ReadSlice('\n')
			r.offset += int64(len(line))
		}
		if err != nil {
			return err
		}
	}
}

// header reads a line with a count of arguments or of bytes.
func (r *reader) header(mark byte, least, most int64) (int64, error) {
	line, err := r.in.ReadSlice('\n')
	switch {
	case err != nil && err != io.EOF && err != bufio.ErrBufferFull:
		return 0, err
	case len(line) > 0 && line[0] == 0:
		return 0, r.malformed("found zero bytes, as a power cut can leave, where '%c' should be", mark)
	case len(line) > 0 && line[0] != mark:
		return 0, r.malformed("found %.20q where '%c' should be", line, mark)
	case err == io.EOF && len(bytes.Trim(line, "*$0123456789\r")) == 0:
		r.offset += int64(len(line))
		return 0, errCut
	}
	digits, ended := bytes.CutSuffix(line[1:], []byte("\r\n"))
	n, ok := num.ParseInt(digits)
	switch {
	case !ended && err == nil && line[len(line)-2] != '\r':
		return 0, r.malformed("the line %.20q ends without a carriage return, as if the file had been converted as text", line)
	case !ended || !ok || n < least || n > most:
		return 0, r.malformed("the length %.20q is not valid", line)
	}
	r.raw = append(r.raw, line...)
	r.offset += int64(len(line))
	return n, nil
}

func (r *reader) length() (int64, error) { return r.header('$', 0, math.MaxInt64) }

func (r *reader) argument() error {
	n, err := r.length()
	if err != nil {
		return err
	}
	start := len(r.raw)
	for more := true; more; more = n > 0 {
		step := min(n, stepBytes)
		n -= step
		err := r.take(int(step))
		if err == nil && len(r.raw) > r.limit {
			err = r.spill()
		}
		if err != nil {
			return err
		}
	}
	if !r.spilled {
		r.spans = append(r.spans, start, len(r.raw))
	}
	if err := r.take(2); err != nil {
		return err
	}
	if end := r.raw[len(r.raw)-2:]; string(end) != "\r\n" {
		r.offset -= 2
		return r.malformed("found %q where an argument should end", end)
	}
	return nil
}

func (r *reader) take(n int) error {
	start := len(r.raw)
	r.raw = slices.Grow(r.raw, n)[:start+n]
	got, err := io.ReadFull(r.in, r.raw[start:])
	r.offset += int64(got)
	if err == io.EOF || err == io.ErrUnexpectedEOF {
		return errCut
	}
	return err
}

func (r *reader) spill() error {
	_, err := r.overflow.Write(r.raw)
	r.raw, r.spilled = r.raw[:0], true
	return err
}

func (r *reader) malformed(format string, args ...any) error {
	return &Error{r.offset, fmt.Errorf(format, args...)}
}
