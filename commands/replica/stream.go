package replica

import (
	"bytes"
	"fmt"
	"io"
)

const (
	bufferBytes = 2 * readBytes
	// maxLengthDigits keeps a length far from overflowing.
	maxLengthDigits = 12
	// maxKeptArgs bounds the lists that are kept for the next transaction.
	maxKeptArgs = 1024
)

// Transaction is one command, or a MULTI and all that follows up to its EXEC.
type Transaction struct {
	Raw      []byte // as the primary sent it
	Commands []Command
}

// Command is part of a Transaction.
type Command struct {
	Args  [][]byte
	Start int // in Raw
}

// MalformedError reports bytes that are no command, and quotes them.
type MalformedError string

func (e MalformedError) Error() string {
	return fmt.Sprintf("the primary sent %q, which is not part of a command", string(e))
}

// Stream cuts what a primary sends into transactions. Unlike a client's parser it keeps each one's
// bytes together and takes only RESP's strict form, because they go into the journal as they are.
//
// Call Next until it returns nil, and then Fill.
type Stream struct {
	source io.Reader
	buf    []byte
	start  int // of the transaction in hand
	pos    int // up to where that has been parsed
	need   int // how long buf must be for the awaited argument, if that is known

	current  Transaction
	args     [][]byte // of all its commands
	first    int      // the first of args that belongs to the command in hand
	position int      // where that starts in Raw
	missing  int      // how many arguments it lacks
}

// NewStream reads from source.
func NewStream(source io.Reader) *Stream {
	return &Stream{source: source, buf: make([]byte, 0, bufferBytes)}
}

// Fill waits for more bytes, and returns how many came.
func (s *Stream) Fill() (int, error) {
	if s.start == len(s.buf) || cap(s.buf) == len(s.buf) {
		s.makeRoom()
	}
	n, err := s.source.Read(s.buf[len(s.buf):cap(s.buf)])
	if s.buf = s.buf[:len(s.buf)+n]; n > 0 {
		return n, nil
	}
	return 0, err
}

// makeRoom moves the transaction in hand to the front of a buffer, where it is parsed anew. Buffers
// grow by a factor, so that takes linear time, and only with the bytes that have really come.
func (s *Stream) makeRoom() {
	live, size := s.buf[s.start:], bufferBytes
	if len(live) > bufferBytes/2 {
		size = readBytes + min(max(s.need-s.start, len(live)+len(live)/2), 4*len(live))
	}
	if s.restart(); size != cap(s.buf) {
		clear(s.args[:cap(s.args)]) // They would keep the old buffer alive.
		s.buf = make([]byte, 0, size)
	}
	s.buf, s.start, s.pos, s.need = append(s.buf[:0], live...), 0, 0, 0
}

func (s *Stream) restart() {
	if cap(s.args) > maxKeptArgs {
		s.args, s.current.Commands = nil, nil
	}
	s.args, s.missing, s.current = s.args[:0], 0, Transaction{Commands: s.current.Commands[:0]}
}

// Next returns the next transaction, or nil if it has not all come. It is valid until the next call
// of Next or Fill.
func (s *Stream) Next() (*Transaction, error) {
	t := &s.current
	if t.Raw != nil {
		s.restart()
	}
	for {
		if whole, err := s.parseCommand(); !whole {
			return nil, err
		}
		args := s.args[s.first:len(s.args):len(s.args)]
		if t.Commands = append(t.Commands, Command{args, s.position}); len(t.Commands) == 1 && !isAlone(args, "multi") || isAlone(args, "exec") {
			t.Raw, s.start = s.buf[s.start:s.pos], s.pos
			return t, nil
		}
	}
}

func isAlone(args [][]byte, name string) bool {
	return len(args) == 1 && bytes.EqualFold(args[0], []byte(name))
}

func (s *Stream) parseCommand() (whole bool, err error) {
	if s.missing == 0 {
		n, next, err := s.header('*')
		if next == 0 {
			return false, err
		} else if n == 0 {
			return false, s.malformed(s.pos)
		}
		s.first, s.position, s.missing, s.pos = len(s.args), s.pos-s.start, n, next
	}
	for ; s.missing > 0; s.missing-- {
		n, next, err := s.header('$')
		if next == 0 {
			return false, err
		}
		end := next + n
		if s.need = end + 2; s.need > len(s.buf) {
			return false, nil
		} else if s.buf[end] != '\r' || s.buf[end+1] != '\n' {
			return false, s.malformed(end)
		}
		s.args, s.pos = append(s.args, s.buf[next:end:end]), s.need
	}
	return true, nil
}

// header parses a line such as "$12\r\n", and returns where it ends, or 0 if it has not all come.
func (s *Stream) header(kind byte) (n, next int, err error) {
	line := s.buf[s.pos:]
	digits := 0
	for ; 1+digits < len(line) && line[1+digits]-'0' <= 9 && digits < maxLengthDigits; digits++ {
		n = 10*n + int(line[1+digits]-'0')
	}
	switch {
	case len(line) > 0 && line[0] != kind:
	case len(line) < digits+3:
		return 0, 0, nil
	case line[digits+1] == '\r' && line[digits+2] == '\n' && (digits == 1 || digits > 1 && line[1] != '0'):
		return n, s.pos + digits + 3, nil
	}
	return 0, 0, s.malformed(s.pos)
}

func (s *Stream) malformed(at int) error {
	const shownBytes = 20
	return MalformedError(s.buf[at:min(len(s.buf), at+shownBytes)])
}
