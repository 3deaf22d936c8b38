package rdb

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// ErrNotFunction is the cause for a payload of functions that holds something else.
var ErrNotFunction = errors.New("a record is not a function")

// openPayload checks the footer. Its errors are ErrVersion and ErrChecksum.
func openPayload(payload []byte) (*Reader, error) {
	body := len(payload) - footerSize
	if body < 0 {
		return nil, ErrChecksum
	}
	version := Version(binary.LittleEndian.Uint16(payload[body:]))
	if version > Redis88 && version != Valkey {
		return nil, fmt.Errorf("%w %d", ErrVersion, version)
	}
	// As in a file, zero stands for no checksum.
	if crc := binary.LittleEndian.Uint64(payload[body+2:]); crc != 0 && crc != updateCRC(0, payload[:body+2]) {
		return nil, ErrChecksum
	}
	return &Reader{MaxElement: defaultMaxElement, in: input{buf: payload[:body]}, version: version}, nil
}

// OpenPayload checks what DUMP gave, and returns a reader that is ready for ReadValue. A bad footer is
// ErrVersion or ErrChecksum. Like Redis, the reader ignores what follows the value.
func OpenPayload(payload []byte) (r *Reader, err error) {
	if r, err = openPayload(payload); err != nil {
		return nil, err
	}
	defer r.catch(&err)
	encoding := r.in.byte()
	if encoding == opKeyMeta && r.version != Valkey {
		r.skipKeyMeta()
		encoding = r.in.byte()
	}
	r.checkEncoding(encoding)
	r.startValue(encoding)
	return r, nil
}

// ReadFunctions returns the libraries in what FUNCTION DUMP gave. Together they may have maxBytes.
func ReadFunctions(payload []byte, maxBytes int64) (sources [][]byte, err error) {
	r, err := openPayload(payload)
	if err != nil {
		return nil, err
	}
	defer r.catch(&err)
	for r.MaxElement = maxBytes; r.in.pos < len(r.in.buf); {
		switch r.in.byte() {
		case opFunction:
			var source []byte
			sources = append(sources, r.whole(&source))
			r.MaxElement -= int64(len(source))
		case opFunctionDraft:
			check(ErrDraftFunction)
		default:
			check(ErrNotFunction)
		}
	}
	return sources, nil
}

// Relabel returns a sound payload as version 11, which more servers accept, if that version has its encoding.
func Relabel(payload []byte) ([]byte, bool) {
	body := len(payload) - footerSize
	switch {
	case payload[0] > encStream72:
		return nil, false
	case Version(binary.LittleEndian.Uint16(payload[body:])) <= Redis72 && binary.LittleEndian.Uint64(payload[body+2:]) != 0:
		return payload, true
	}
	older := binary.LittleEndian.AppendUint16(append(make([]byte, 0, len(payload)), payload[:body]...), uint16(Redis72))
	return binary.LittleEndian.AppendUint64(older, updateCRC(0, older)), true
}

// NewPayloadWriter starts a payload: one value with no Key, or any number of functions.
func NewPayloadWriter(out io.Writer, version Version) *Writer {
	return &Writer{out: out, version: version, payload: true}
}
