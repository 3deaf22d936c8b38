// Package ship moves a store's table files and journal over a connection. It has
// both ends, for backups and for a full sync between two Cairns.
//
// A stream is a series of messages, so each end holds one at a time:
//
//	CRC-32C:4 | length:4 | kind:1 | payload
//
// The checksum covers all that follows it. Every stream ends with a result or a
// failure, so one that was cut is never taken for whole.
package ship

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/cairndb/cairn/codec"
)

// The kinds of message, with their payloads.
const (
	kindEntry   = 'L' // JSON: one File of a listing
	kindFile    = 'F' // JSON: the File that the next data belongs to
	kindData    = 'D' // bytes of that file
	kindStatus  = 'S' // JSON: the Status that the next pieces belong to
	kindPiece   = 'J' // offset:8 | time:8 | whole:1 | bytes of the journal
	kindResult  = 'R' // JSON: the answer, which ends the stream
	kindFailure = 'X' // JSON: a failure, which ends the stream
)

const (
	headerBytes = 9
	chunkBytes  = 256 << 10 // of a file or a piece, and what is gathered for one write
	maxPayload  = 1 << 20
)

// ErrGarbled reports bytes that are not what the other end sent.
var ErrGarbled = errors.New("the shipment was damaged on its way")

// encoder gathers messages, and writes them when there are enough or on flush.
type encoder struct {
	w   io.Writer
	buf []byte
}

func (e *encoder) put(kind byte, parts ...[]byte) error {
	start := len(e.buf)
	e.buf = append(e.buf, 0, 0, 0, 0, 0, 0, 0, 0, kind)
	for _, part := range parts {
		e.buf = append(e.buf, part...)
	}
	message := e.buf[start:]
	binary.BigEndian.PutUint32(message[4:], uint32(len(message)-headerBytes))
	binary.BigEndian.PutUint32(message, codec.Checksum(0, message[4:]))
	if len(e.buf) < chunkBytes {
		return nil
	}
	return e.flush()
}

func (e *encoder) flush() error {
	if len(e.buf) == 0 {
		return nil
	}
	_, err := e.w.Write(e.buf)
	e.buf = e.buf[:0]
	return err
}

func putJSON[T any](e *encoder, kind byte, value T) error {
	payload, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return e.put(kind, payload)
}

// failure is an error on its way to the other end.
type failure struct {
	Text           string
	CannotContinue bool
}

// finish ends a stream with its result, or with the error if there is one. It
// returns an error only if the stream could not be written.
func finish[T any](e *encoder, result T, err error) error {
	if err != nil {
		err = putJSON(e, kindFailure, failure{err.Error(), errors.Is(err, ErrCannotContinue)})
	} else {
		err = putJSON(e, kindResult, result)
	}
	if err != nil {
		return err
	}
	return e.flush()
}

// decoder reads messages, and no byte past them.
type decoder struct {
	r   io.Reader
	buf []byte
}

// next returns a payload that is valid until the next call. A failure message is its error.
func (d *decoder) next() (kind byte, payload []byte, err error) {
	var header [headerBytes]byte
	if err := d.fill(header[:]); err != nil {
		return 0, nil, err
	}
	length := int(binary.BigEndian.Uint32(header[4:]))
	if length > maxPayload {
		return 0, nil, ErrGarbled
	}
	d.buf = slices.Grow(d.buf[:0], length)[:length]
	if err := d.fill(d.buf); err != nil {
		return 0, nil, err
	}
	if codec.Checksum(codec.Checksum(0, header[4:]), d.buf) != binary.BigEndian.Uint32(header[:]) {
		return 0, nil, ErrGarbled
	}
	if kind = header[headerBytes-1]; kind != kindFailure {
		return kind, d.buf, nil
	}
	f, err := decodeJSON[failure](d.buf)
	switch {
	case err != nil:
	case f.CannotContinue:
		err = ErrCannotContinue
	default:
		err = fmt.Errorf("the server failed: %s", f.Text)
	}
	return 0, nil, err
}

func (d *decoder) fill(buf []byte) error {
	_, err := io.ReadFull(d.r, buf)
	if err == io.EOF || err == io.ErrUnexpectedEOF {
		return fmt.Errorf("the connection ended in the middle of a shipment: %w", io.ErrUnexpectedEOF)
	}
	return err
}

func decodeJSON[T any](payload []byte) (value T, err error) {
	if err := json.Unmarshal(payload, &value); err != nil {
		return value, fmt.Errorf("%w: %v", ErrGarbled, err)
	}
	return value, nil
}

// readStream hands a stream's messages to visit, and returns its result.
func readStream[T any](d *decoder, visit func(kind byte, payload []byte) error) (result T, err error) {
	for {
		kind, payload, err := d.next()
		switch {
		case err != nil:
		case kind == kindResult:
			return decodeJSON[T](payload)
		case visit == nil:
			err = ErrGarbled
		default:
			err = visit(kind, payload)
		}
		if err != nil {
			return result, err
		}
	}
}
