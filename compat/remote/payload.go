package remote

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"strconv"
)

const markBytes = 40

// ReceivePayload waits for the RDB that answers SYNC or follows +FULLRESYNC. The reader ends where
// that does, in either framing, and must be read to its end before the connection is used again.
// The size is 0 if the server does not say. A refusal is a [ReplyError].
func (c *Conn) ReceivePayload() (payload io.Reader, size int64, err error) {
	return ReadPayload(c.Reader)
}

// ReadPayload is [Conn.ReceivePayload] for bytes that have left the connection already.
func ReadPayload(in *bufio.Reader) (payload io.Reader, size int64, err error) {
	var line []byte
	for len(line) == 0 { // Empty lines keep the connection alive meanwhile.
		if line, err = in.ReadSlice('\n'); err != nil {
			return nil, 0, fmt.Errorf("waiting for the dataset: %w", err)
		}
		line = bytes.TrimRight(line, "\r\n")
	}
	if line[0] == '-' {
		return nil, 0, ReplyError(line[1:])
	}
	if mark, ok := bytes.CutPrefix(line, []byte("$EOF:")); ok && len(mark) == markBytes {
		return &markedReader{in: in, mark: bytes.Clone(mark)}, 0, nil
	}
	if size, err = strconv.ParseInt(string(line[1:]), 10, 64); line[0] != '$' || err != nil || size < 0 {
		return nil, 0, fmt.Errorf("the server sent %.60q in place of a dataset", line)
	}
	return io.LimitReader(in, size), size, nil
}

// markedReader reads up to a mark, which it consumes.
type markedReader struct {
	in    *bufio.Reader
	mark  []byte
	ended bool
}

func (r *markedReader) Read(p []byte) (int, error) {
	if r.ended {
		return 0, io.EOF
	}
	if _, err := r.in.Peek(markBytes); err == io.EOF {
		return 0, io.ErrUnexpectedEOF
	} else if err != nil {
		return 0, err
	}
	window, _ := r.in.Peek(min(r.in.Buffered(), len(p)+markBytes))
	before := bytes.Index(window, r.mark)
	switch {
	case before == 0:
		r.ended = true
		_, _ = r.in.Discard(markBytes) // It is buffered.
		return 0, io.EOF
	case before < 0:
		before = len(window) - markBytes + 1
	}
	return r.in.Read(p[:min(len(p), before)])
}
