package resp

import (
	"bytes"
	"errors"
	"io"
	"math"
	"sync"

	"github.com/cairndb/cairn/compat/num"
	"github.com/cairndb/cairn/compat/words"
)

const (
	// maxLineBytes bounds an inline command and a length line, as in Redis.
	maxLineBytes = 64 << 10

	// A client that has not authenticated may send only small commands.
	maxGuestArgs      = 10
	maxGuestBulkBytes = 16 << 10

	bufferBytes = 32 << 10
	// smallBufferBytes is enough for a client that sends one short command at a time.
	smallBufferBytes = 4 << 10
	// roomyReads is for how many reads a client gets a full buffer, after one that was big.
	roomyReads = 16
	// minReadBytes is the least room worth a read; with less, Space makes more.
	minReadBytes = 4 << 10
	// growthFactor bounds a buffer by the bytes that have really arrived.
	growthFactor = 4
	// maxKeptArgs bounds the argument list that is kept for the next command.
	maxKeptArgs = 256
	// argOverheadBytes is what an argument costs besides its bytes.
	argOverheadBytes = 24
)

// ProtocolError is malformed input. Its text is the error reply, after which
// the connection must be closed.
type ProtocolError string

func (e ProtocolError) Error() string { return "ERR Protocol error: " + string(e) }

// ErrRequestTooBig reports a command past Limits.RequestBytes. Redis closes
// such a connection with no reply.
var ErrRequestTooBig = errors.New("request is larger than client-query-buffer-limit")

// Limits bounds what a client may send.
type Limits struct {
	BulkBytes    int64 // one argument
	RequestBytes int64 // one command
	Guest        bool  // the client has yet to authenticate
}

var (
	buffers      = sync.Pool{New: func() any { return new([bufferBytes]byte) }}
	smallBuffers = sync.Pool{New: func() any { return new([smallBufferBytes]byte) }}
)

// Parser cuts a byte stream into commands. Read into Space, report the count
// with Fill, then call Next until it returns no command.
//
// It keeps its place inside an incomplete command, so every byte is examined
// once. Arguments point into the buffer that they were read into, and memory
// grows only with the bytes that have arrived, whatever lengths are claimed.
// The zero value is ready to use.
type Parser struct {
	buf      []byte // buf[pos:] has arrived and is not yet parsed
	pos      int
	searched int  // bytes from pos that are known to hold no line end
	roomy    int  // reads left until a small buffer will do
	borrowed bool // buf is another's, and must stay as it is

	args      [][]byte // the current command so far
	local     int      // args[local:] point into buf, the others into earlier buffers
	heldBytes int64    // what args cost
	missing   int      // arguments still to come; 0 between commands
	bulkBytes int      // length of the awaited argument with its CRLF; 0 while its header is awaited
}

// Space returns where to read more input. It invalidates the last command.
func (p *Parser) Space() []byte {
	if p.missing == 0 {
		p.forget()
	}
	room := cap(p.buf) - len(p.buf)
	switch unparsed := len(p.buf) - p.pos; {
	case p.missing == 0 && unparsed == 0:
		switch size := cap(p.buf); {
		case size == bufferBytes:
		case p.roomy > 0:
			p.buf = buffers.Get().(*[bufferBytes]byte)[:]
		case size != smallBufferBytes:
			p.buf = smallBuffers.Get().(*[smallBufferBytes]byte)[:]
		}
		p.buf, p.pos = p.buf[:0], 0
	case room < minReadBytes && (p.bulkBytes == 0 || room < p.bulkBytes-unparsed):
		p.makeRoom()
	}
	return p.buf[len(p.buf):cap(p.buf)]
}

// Fill reports that n bytes were read into the last Space.
func (p *Parser) Fill(n int) {
	p.buf = p.buf[:len(p.buf)+n]
	if len(p.buf) > smallBufferBytes/2 {
		p.roomy = roomyReads
	} else if p.roomy > 0 {
		p.roomy--
	}
}

// Idle reports whether it holds no part of a command.
func (p *Parser) Idle() bool { return p.missing == 0 && p.pos == len(p.buf) }

// Unparsed returns the input that follows the last command.
func (p *Parser) Unparsed() []byte { return p.buf[p.pos:] }

// Release gives up the Parser's buffer, unless it holds part of a command. It
// invalidates the last command.
func (p *Parser) Release() {
	if !p.Idle() {
		return
	}
	switch cap(p.buf) {
	case bufferBytes:
		buffers.Put((*[bufferBytes]byte)(p.buf[:bufferBytes]))
	case smallBufferBytes:
		smallBuffers.Put((*[smallBufferBytes]byte)(p.buf[:smallBufferBytes]))
	}
	p.forget()
	p.buf, p.pos = nil, 0
}

// makeRoom slides the incomplete command to the front of the buffer if it is
// small. Otherwise its finished arguments stay where they are, and only the
// unparsed bytes move, to a new buffer.
func (p *Parser) makeRoom() {
	unparsed := p.buf[p.pos:]
	live := len(unparsed)
	for _, arg := range p.args[p.local:] {
		live += len(arg)
	}
	if cap(p.buf) == bufferBytes && live <= bufferBytes/2 {
		p.buf = p.buf[:0]
		for i := p.local; i < len(p.args); i++ {
			start := len(p.buf)
			p.buf = append(p.buf, p.args[i]...)
			p.args[i] = p.buf[start:len(p.buf):len(p.buf)]
		}
		p.pos = len(p.buf)
		p.buf = append(p.buf, unparsed...)
		return
	}

	size := max(bufferBytes, 2*len(unparsed))
	if p.bulkBytes > bufferBytes {
		// Sizes step up to exactly the argument's, so the last copy is a small one.
		size = p.bulkBytes
		for size > growthFactor*max(bufferBytes, len(unparsed)+minReadBytes) {
			size = (size + growthFactor - 1) / growthFactor
		}
	} else if p.bulkBytes > 0 && cap(p.buf) > smallBufferBytes {
		size = 2 * bufferBytes
	}
	p.buf, p.pos, p.local = append(make([]byte, 0, size), unparsed...), 0, len(p.args)
}

// forget drops the last command, so that it pins no memory.
func (p *Parser) forget() {
	if cap(p.args) > maxKeptArgs {
		p.args = nil
	}
	clear(p.args)
	p.args, p.local, p.heldBytes = p.args[:0], 0, 0
}

// Next returns the next command, or nil if it has not all arrived. The
// arguments are valid until the next call of Next, Space or Release. After an
// error the stream cannot be resumed.
func (p *Parser) Next(limits Limits) ([][]byte, error) {
	for p.missing == 0 {
		if p.pos == len(p.buf) {
			return nil, nil
		}
		p.forget()
		if p.buf[p.pos] != '*' {
			if complete, err := p.inline(); !complete {
				return nil, err
			}
			for _, arg := range p.args {
				p.heldBytes += int64(len(arg)) + argOverheadBytes
			}
			if len(p.args) > 0 && p.heldBytes > limits.RequestBytes {
				return nil, ErrRequestTooBig
			} else if len(p.args) > 0 {
				return p.args, nil
			}
			continue
		}
		_, n, state := p.header()
		switch {
		case state == incomplete:
			return nil, p.checkLine("too big mbulk count string")
		case state == malformed || n > math.MaxInt32:
			return nil, ProtocolError("invalid multibulk length")
		case n > maxGuestArgs && limits.Guest:
			return nil, ProtocolError("unauthenticated multibulk length")
		}
		p.missing = int(max(n, 0))
	}

	for ; p.missing > 0; p.missing-- {
		if p.bulkBytes == 0 {
			kind, n, state := p.header()
			switch {
			case state == incomplete:
				return nil, p.checkLine("too big bulk count string")
			case kind != '$':
				return nil, ProtocolError("expected '$', got '" + string([]byte{kind}) + "'")
			case state == malformed || n < 0 || n > min(limits.BulkBytes, math.MaxInt/2):
				return nil, ProtocolError("invalid bulk length")
			case n > maxGuestBulkBytes && limits.Guest:
				return nil, ProtocolError("unauthenticated bulk length")
			}
			p.bulkBytes = int(n) + 2
		}
		arrived := min(len(p.buf)-p.pos, p.bulkBytes)
		if p.heldBytes+int64(arrived) > limits.RequestBytes {
			return nil, ErrRequestTooBig
		}
		if arrived < p.bulkBytes {
			return nil, nil
		}
		// Like Redis, skip the two bytes after an argument without looking at them.
		end := p.pos + arrived - 2
		p.args = append(p.args, p.buf[p.pos:end:end])
		p.heldBytes += int64(arrived) + argOverheadBytes
		p.pos, p.bulkBytes = end+2, 0
	}
	return p.args, nil
}

type headerState uint8

const (
	wellFormed headerState = iota
	incomplete
	malformed
)

// header consumes a line such as "$12\r\n". Like Redis, it takes any byte after the CR.
func (p *Parser) header() (kind byte, n int64, state headerState) {
	rest := p.buf[p.pos:]
	if len(rest) >= 5 && p.searched == 0 {
		// Nearly every length has one or two digits.
		first, second := int64(rest[1]-'0'), int64(rest[2]-'0')
		if first <= 9 && rest[2] == '\r' && rest[0] != '\r' {
			p.pos += 4
			return rest[0], first, wellFormed
		}
		if first >= 1 && first <= 9 && second <= 9 && rest[3] == '\r' && rest[0] != '\r' {
			p.pos += 5
			return rest[0], first*10 + second, wellFormed
		}
	}
	end := p.find('\r')
	if end < 0 || end+2 > len(rest) {
		return 0, 0, incomplete
	}
	p.pos, p.searched = p.pos+end+2, 0
	if n, ok := num.ParseInt(rest[min(1, end):end]); ok {
		return rest[0], n, wellFormed
	}
	return rest[0], 0, malformed
}

// inline consumes a command that is typed as one line of words.
func (p *Parser) inline() (complete bool, err error) {
	end := p.find('\n')
	if end < 0 {
		return false, p.checkLine("too big inline request")
	}
	line := bytes.TrimSuffix(p.buf[p.pos:p.pos+end], []byte{'\r'})
	p.pos, p.searched = p.pos+end+1, 0
	if p.borrowed && bytes.ContainsAny(line, `"'`) {
		line = bytes.Clone(line) // Split unquotes in place.
	}
	if p.args, err = words.Split(p.args, line); err != nil {
		return false, ProtocolError("unbalanced quotes in request")
	}
	return true, nil
}

// find returns the distance from pos to the end of the line, or -1 if the line
// has not ended within maxLineBytes.
func (p *Parser) find(terminator byte) int {
	window := p.buf[p.pos:min(len(p.buf), p.pos+maxLineBytes+1)]
	i := bytes.IndexByte(window[p.searched:], terminator)
	if i < 0 {
		p.searched = len(window)
		return -1
	}
	p.searched += i
	return p.searched
}

// checkLine refuses an unfinished line that is already too long.
func (p *Parser) checkLine(tooLong ProtocolError) error {
	if p.searched > maxLineBytes {
		return tooLong
	}
	return nil
}

// EachCommand visits the commands of data, which must hold only whole ones. No
// limit on their size applies. The arguments may point into data, which is not changed.
func EachCommand(data []byte, visit func(args [][]byte) error) error {
	p := Parser{buf: data, borrowed: true}
	for {
		args, err := p.Next(Limits{BulkBytes: math.MaxInt64, RequestBytes: math.MaxInt64})
		switch {
		case err != nil:
			return err
		case args != nil:
			if err := visit(args); err != nil {
				return err
			}
		case p.missing > 0 || p.pos < len(data):
			return io.ErrUnexpectedEOF
		default:
			return nil
		}
	}
}
