package kv

import (
	"encoding/binary"
	"slices"
	"unsafe"

	"github.com/cairndb/cairn/codec"
)

// entry is a key in the hot tier. It heads a single allocation that goes on with the name and the
// value, and that holds no pointer for the collector to follow. An entry of KindNone records that
// the key does not exist.
//
// An entry that changed stays in memory until its epoch's checkpoint has committed. While that
// checkpoint is under way it belongs to the checkpoint, and a writer works on a copy.
type entry struct {
	deadline int64
	space    uint32
	epoch    uint32 // of the last change; 0 if it is as it was read
	size     uint32 // of the allocation
	nameLen  uint32
	dirtyAt  uint32 // its place in the stripe's list of the epoch
	shape    uint32 // the value's length, above 8 bits of codec.Form
}

const entryHeader = int(unsafe.Sizeof(entry{}))

// missing stands for a key that does not exist and has no entry. It is never changed.
var missing = newEntry(0, nil, 0)

// newEntry returns an entry of KindNone with room for a value of at least room bytes.
func newEntry(space uint32, name []byte, room int) *entry {
	buf := slices.Grow([]byte(nil), entryHeader+len(name)+room)
	buf = buf[:cap(buf)]
	copy(buf[entryHeader:], name)
	e := (*entry)(unsafe.Pointer(&buf[0]))
	e.space, e.size, e.nameLen = space, uint32(len(buf)), uint32(len(name))
	return e
}

// decodeEntry builds an entry from a key's row.
func decodeEntry(space uint32, name, row []byte) *entry {
	form, deadline, payload, err := codec.DecodeKeyValue(row)
	must(err)
	e := newEntry(space, name, len(payload))
	e.deadline = deadline
	e.setShape(form, len(payload))
	copy(e.value(), payload)
	return e
}

// clone copies e into an allocation with room for a value of room bytes, and cuts the value to that.
func (e *entry) clone(space uint32, name []byte, room int) *entry {
	c := newEntry(space, name, room)
	c.deadline, c.epoch, c.dirtyAt = e.deadline, e.epoch, e.dirtyAt
	c.setShape(e.form(), min(room, e.valueLen()))
	copy(c.value(), e.value())
	return c
}

func (e *entry) tail() []byte { return unsafe.Slice((*byte)(unsafe.Pointer(e)), e.size)[entryHeader:] }

func (e *entry) name() []byte { return e.tail()[:e.nameLen:e.nameLen] }

func (e *entry) value() []byte {
	end := int(e.nameLen) + e.valueLen()
	return e.tail()[e.nameLen:end:end]
}

func (e *entry) valueLen() int { return int(e.shape >> 8) }

func (e *entry) room() int { return int(e.size-e.nameLen) - entryHeader }

func (e *entry) form() codec.Form { return codec.Form(e.shape) }

func (e *entry) kind() Kind { return Kind(e.form() & codec.KindMask) }

func (e *entry) is(flag codec.Form) bool { return e.form()&flag != 0 }

func (e *entry) setShape(form codec.Form, valueLen int) { e.shape = uint32(valueLen)<<8 | uint32(form) }

const fieldDueSize = 8

// payload is the value without a hash's trailing time.
func (e *entry) payload() []byte {
	value := e.value()
	if e.is(codec.FieldDeadlines) {
		return value[:len(value)-fieldDueSize]
	}
	return value
}

// fieldDue is a time no later than the first deadline of a hash's fields, or 0 if none has one.
func (e *entry) fieldDue() int64 {
	if !e.is(codec.FieldDeadlines) {
		return 0
	}
	return int64(binary.BigEndian.Uint64(e.value()[e.valueLen()-fieldDueSize:]))
}

// due is when the key next needs the sweeper, or 0 for never.
func (e *entry) due() int64 { return sooner(e.deadline, e.fieldDue()) }

// sooner returns the earlier of two times, of which 0 means never.
func sooner(a, b int64) int64 {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

// hasParts reports whether the key's row may continue in further rows.
func (e *entry) hasParts() bool {
	const maxHeader = 9
	return codec.HasParts(codec.SlotSize+int(e.nameLen), maxHeader+e.valueLen())
}
