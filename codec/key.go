package codec

import "encoding/binary"

// Form is the first byte of a key's row: its type in the low bits, and how its payload is laid out.
type Form uint8

// The bits of a Form.
const (
	KindMask       Form = 0x0F
	Large          Form = 0x10 // the payload names an object
	Integers       Form = 0x20 // a packed set of integers in numeric order
	FieldDeadlines Form = 0x40 // a hash whose payload ends in a time
	hasDeadline    Form = 0x80
)

// AppendKeyValue appends the value of a key's row. A deadline of 0 is none.
func AppendKeyValue(dst []byte, form Form, deadline int64, payload []byte) []byte {
	if deadline == 0 {
		return append(append(dst, byte(form)), payload...)
	}
	dst = binary.BigEndian.AppendUint64(append(dst, byte(form|hasDeadline)), uint64(deadline))
	return append(dst, payload...)
}

// DecodeKeyValue is the inverse of AppendKeyValue. The payload aliases value.
func DecodeKeyValue(value []byte) (form Form, deadline int64, payload []byte, err error) {
	d := decoder{rest: value}
	form = Form(d.byte())
	if form&hasDeadline != 0 {
		if b := d.take(8); b != nil {
			deadline = int64(binary.BigEndian.Uint64(b))
		}
	}
	if d.failed || form&KindMask == 0 {
		return 0, 0, nil, ErrMalformed
	}
	return form &^ hasDeadline, deadline, d.rest, nil
}

// Handle is the payload of a Large key.
type Handle struct {
	Object uint64
	// Length and ChunkSize are set for strings only.
	Length    int
	ChunkSize int
}

// MaxHandleSize is the most that AppendHandle appends.
const MaxHandleSize = 20

// AppendHandle appends the payload of a Large key.
func AppendHandle(dst []byte, h Handle) []byte {
	dst = binary.BigEndian.AppendUint64(dst, h.Object)
	if h.ChunkSize == 0 {
		return dst
	}
	dst = binary.BigEndian.AppendUint64(dst, uint64(h.Length))
	return binary.BigEndian.AppendUint32(dst, uint32(h.ChunkSize))
}

// DecodeHandle is the inverse of AppendHandle.
func DecodeHandle(payload []byte) Handle {
	h := Handle{Object: binary.BigEndian.Uint64(payload)}
	if len(payload) == MaxHandleSize {
		h.Length = int(binary.BigEndian.Uint64(payload[8:]))
		h.ChunkSize = int(binary.BigEndian.Uint32(payload[16:]))
	}
	return h
}
