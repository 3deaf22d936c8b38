package kv

import (
	"bytes"

	"github.com/cairndb/cairn/codec"
	hashslot "github.com/cairndb/cairn/compat/slot"
)

// keyRow returns where a key's row is. The result holds until the next call.
func (tx *Tx) keyRow(space uint32, name []byte) (section, key []byte) {
	if order := tx.store.order; order != codec.ByName {
		if len(name) > codec.MaxKey {
			name = order.RowKey(name) // It is too long to keep.
		} else {
			tx.rowKey = order.AppendRowKey(tx.rowKey[:0], name)
			name = tx.rowKey
		}
	}
	return codec.KeySection(tx.section[:0], space), name
}

// nameRange is the key rows of a keyspace whose stored keys have a prefix, from a stored key on.
type nameRange struct {
	space        uint32
	prefix, from []byte
	// inEachSlot, if set, is the start of the names that are wanted. A walk meets a few others between them.
	inEachSlot []byte
}

// rowRange takes a prefix of row keys.
func rowRange(space uint32, prefix, from []byte) nameRange {
	if prefix = clip(prefix); bytes.Compare(from, prefix) < 0 {
		from = prefix
	}
	return nameRange{space: space, prefix: prefix, from: from}
}

// namesWith returns a range that has all the names with a prefix, and may have others.
func (s *Store) namesWith(space uint32, prefix, from []byte) nameRange {
	if s.order == codec.ByName || hashslot.Tag(prefix) != nil {
		return rowRange(space, s.order.RowKey(prefix), from)
	}
	return nameRange{space: space, from: from, inEachSlot: prefix[:min(len(prefix), codec.MaxKey-codec.SlotSize)]}
}

// skip returns where a walk goes on after a stored key, or nil for the next row.
func (r *nameRange) skip(stored []byte) []byte {
	if len(r.inEachSlot) == 0 {
		return nil
	}
	name, n := codec.BySlot.Name(stored), codec.SlotOfRow(stored)
	if bytes.HasPrefix(name, r.inEachSlot) {
		return nil
	}
	if bytes.Compare(name, r.inEachSlot) > 0 {
		n++
	}
	return append(codec.AppendSlot(nil, n), r.inEachSlot...)
}

// scanNames is scan over a range of key rows.
func (d disk) scanNames(names nameRange, visit func(key, row []byte) bool) {
	d.skipScan(codec.KeySection(nil, names.space), names.prefix, names.from, names.skip, visit)
}
