package resp

import (
	"bytes"
	"math"
	"strconv"

	"github.com/cairndb/cairn/compat/num"
)

// Need returns about how much memory the incomplete command takes once Space has made room, or 0 if it is small.
func (p *Parser) Need() int64 {
	if p.missing == 0 {
		return 0
	}
	need := p.heldBytes + int64(min(p.bulkBytes, growthFactor*max(bufferBytes, len(p.buf)-p.pos+minReadBytes)))
	if need <= bufferBytes {
		return 0
	}
	return need
}

// Size returns about how much memory the Parser holds.
func (p *Parser) Size() int64 { return max(p.heldBytes, int64(cap(p.buf))) }

// Unread empties a Parser whose Need is not 0. The bytes that it passes to emit, and
// then the rest of the stream, make up the incomplete command again.
func (p *Parser) Unread(emit func([]byte)) {
	var batch []byte
	header := func(kind byte, n int) {
		batch = append(strconv.AppendInt(append(batch, kind), int64(n), 10), '\r', '\n')
	}
	add := func(data []byte) {
		if len(batch)+len(data) <= bufferBytes {
			batch = append(batch, data...)
			return
		}
		emit(batch)
		emit(data)
		batch = batch[:0]
	}
	header('*', len(p.args)+p.missing)
	for _, arg := range p.args {
		header('$', len(arg))
		add(arg)
		batch = append(batch, '\r', '\n')
	}
	if p.bulkBytes > 0 {
		header('$', p.bulkBytes-2)
	}
	add(p.buf[p.pos:])
	emit(batch)
	*p = Parser{roomy: roomyReads}
}

// Skimmer finds the end of one command in RESP without keeping it.
type Skimmer struct {
	Limits Limits

	done    bool
	bytes   int64
	missing int64  // arguments whose header is still to come
	skip    int64  // bytes of the current argument, with its CRLF
	line    []byte // the header so far
}

// Done reports whether a Parser has enough to return the command, or to refuse it.
func (s *Skimmer) Done() bool { return s.done }

// Bytes returns what a Parser would count for the command so far.
func (s *Skimmer) Bytes() int64 { return s.bytes }

// Skim takes the stream's next bytes.
func (s *Skimmer) Skim(data []byte) {
	for len(data) > 0 && !s.done {
		if s.skip > 0 {
			n := min(s.skip, int64(len(data)))
			data, s.skip, s.bytes = data[n:], s.skip-n, s.bytes+n
			if s.skip == 0 {
				s.bytes += argOverheadBytes
				s.done = s.missing == 0
			}
			continue
		}
		// Like the Parser, it takes any byte after the CR.
		if text, ended := bytes.CutSuffix(s.line, []byte{'\r'}); ended {
			s.done, s.line = !s.header(text), s.line[:0]
		} else {
			s.line = append(s.line, data[0])
			s.done = len(s.line) > maxLineBytes+1
		}
		data = data[1:]
	}
}

// header reports whether more must follow the line.
func (s *Skimmer) header(line []byte) bool {
	n, ok := num.ParseInt(line[min(1, len(line)):])
	switch {
	case !ok:
		return false
	case s.missing == 0:
		s.missing = n
		return line[0] == '*' && n > 0 && n <= math.MaxInt32
	}
	s.missing, s.skip = s.missing-1, n+2
	return line[0] == '$' && n >= 0 && n <= min(s.Limits.BulkBytes, math.MaxInt/2)
}
