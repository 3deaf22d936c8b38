package kv

import (
	"bytes"
	"encoding/binary"

	"github.com/cairndb/cairn/codec"
)

// A field's deadline is stored with its value. A large hash also lists such fields by deadline in
// its order tree. The key's entry ends in a time no later than the first of them, which is all that
// the expiry index and the sweeper know.

// Expiring reports whether any field may have a deadline.
func (h Hash) Expiring() bool { return h.r.e.is(codec.FieldDeadlines) }

// FieldDeadline returns a field's deadline, or NoDeadline, and whether the field exists.
func (h Hash) FieldDeadline(field []byte) (ms int64, exists bool) {
	stored, ok := h.field(field)
	if ok {
		ms, _ = codec.SplitFieldValue(stored)
	}
	return ms, ok
}

// SetFieldDeadline sets or clears the deadline of a field that exists.
func (h Hash) SetFieldDeadline(field []byte, ms int64) {
	value, _ := h.Get(field)
	h.Put(field, value, ms)
}

// deadlineKey is valid until the next call.
func (h Hash) deadlineKey(field []byte, ms int64) []byte {
	tx := h.r.tx
	tx.other = codec.AppendTimed(tx.other[:0], ms, field)
	return tx.other
}

// moveDeadline keeps a large hash's order tree in step with a field's deadline.
func (h Hash) moveDeadline(field []byte, from, to int64) {
	if from == to {
		return
	}
	var p path
	t := h.r.tree(orderTree)
	if from != NoDeadline {
		key := h.deadlineKey(field, from)
		t.seekKey(&p, key)
		t.removeKey(&p, key, 0)
	}
	if to != NoDeadline {
		key := h.deadlineKey(field, to)
		t.seekKey(&p, key)
		t.insertKey(&p, key, nil)
	}
}

// setDue sets the entry's trailing time, or removes it for 0.
func (h Hash) setDue(ms int64) {
	r := h.r
	if ms == r.e.fieldDue() {
		return
	}
	end := len(r.e.payload())
	if ms == 0 {
		r.splice(end, fieldDueSize, 0)
	} else {
		binary.BigEndian.PutUint64(r.splice(end, r.e.valueLen()-end, fieldDueSize), uint64(ms))
	}
	r.setFlag(codec.FieldDeadlines, ms != 0)
	r.noteDue()
}

// expireFields removes the lapsed fields, in batches that are each journaled as an HDEL.
func (h Hash) expireFields() {
	r, tx := h.r, h.r.tx
	tx.pinned++
	for due := r.e.fieldDue(); due != 0 && due < tx.Now(); due = r.e.fieldDue() {
		command, next := h.lapsedFields([][]byte{[]byte("HDEL"), r.name})
		fields := command[2:]
		if len(fields) == 0 {
			command = nil
		}
		r.lapse(command, fields, func() {
			if h.Delete(fields...); h.Exists() {
				h.setDue(next)
			}
		})
		tx.store.expiredFields.Add(int64(len(fields)))
	}
	tx.pinned--
}

// lapsedFields appends a batch of lapsed fields, and returns the first deadline of the others.
func (h Hash) lapsedFields(fields [][]byte) (_ [][]byte, next int64) {
	r, now := h.r, h.r.tx.Now()
	budget := scanBudget{count: 512}
	consider := func(field []byte, deadline int64) bool {
		if deadline == NoDeadline || deadline >= now || budget.spent() {
			next = sooner(next, deadline)
			return !r.large()
		}
		budget.take(len(field))
		fields = append(fields, bytes.Clone(field))
		return true
	}
	r.walk(orderTree, 0, r.length(orderTree), false, func(key, stored []byte) bool {
		if r.large() {
			deadline, field := codec.SplitTimed(key)
			return consider(field, deadline)
		}
		deadline, _ := codec.SplitFieldValue(stored)
		return consider(key, deadline)
	})
	return fields, next
}
