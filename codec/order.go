package codec

import (
	"encoding/binary"

	"github.com/cairndb/cairn/compat/slot"
)

// KeyOrder is how a store orders its keys' rows. It maps a key's name to its row's key within the section.
type KeyOrder uint8

// The orders. Each one's value is the number of bytes that it puts before a name.
const (
	ByName KeyOrder = 0
	BySlot KeyOrder = SlotSize // and then by name, for cluster mode
)

// SlotSize is the length of a stored hash slot.
const SlotSize = 2

// Format is the oldest format version that has the order, which its stores are marked with.
func (o KeyOrder) Format() int {
	if o == BySlot {
		return 2
	}
	return 1
}

// AppendSlot appends what the row keys of a slot start with under BySlot.
func AppendSlot(dst []byte, n slot.Slot) []byte { return binary.BigEndian.AppendUint16(dst, uint16(n)) }

// SlotOfRow returns the slot that a row key starts with under BySlot.
func SlotOfRow(key []byte) slot.Slot { return slot.Slot(binary.BigEndian.Uint16(key)) }

// AppendRowKey appends the row key of a name.
func (o KeyOrder) AppendRowKey(dst, name []byte) []byte {
	if o == BySlot {
		dst = AppendSlot(dst, slot.Of(name))
	}
	return append(dst, name...)
}

// RowKey returns the row key of a name: the name itself, or else a new slice.
func (o KeyOrder) RowKey(name []byte) []byte {
	if o == ByName {
		return name
	}
	return o.AppendRowKey(make([]byte, 0, SlotSize+len(name)), name)
}

// Name is the inverse of RowKey.
func (o KeyOrder) Name(key []byte) []byte { return key[min(int(o), len(key)):] }
