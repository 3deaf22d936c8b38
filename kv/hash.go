package kv

import (
	"iter"

	"github.com/cairndb/cairn/codec"
)

// Hash is a key as a hash. A packed one keeps Redis's order: the fields that have a deadline by that,
// and then the others as they were inserted.
//
// Lapsed fields are removed or hidden when the key is opened, so no method shows one, unless a test has set a Lapse rule.
type Hash struct{ Key }

// Len is the number of fields.
func (h Hash) Len() int { return h.r.length(mainTree) - h.r.hiddenFields }

// Get returns a field's value.
func (h Hash) Get(field []byte) ([]byte, bool) {
	stored, ok := h.field(field)
	if !ok {
		return nil, false
	}
	return fieldValue(stored), true
}

func fieldValue(stored []byte) []byte {
	_, value := codec.SplitFieldValue(stored)
	return value
}

// Set writes pairs of field and value, clears their deadlines, and returns how many fields were new.
func (h Hash) Set(pairs ...[]byte) (added int) {
	if len(pairs) > 2 {
		for i := 0; i < len(pairs); i += 2 {
			h.Load(pairs[i], NoDeadline)
		}
	}
	for i := 0; i < len(pairs); i += 2 {
		if h.Put(pairs[i], pairs[i+1], NoDeadline) {
			added++
		}
	}
	return added
}

// Load reads all that it takes to delete a field, or to write it with this deadline.
// Before changing several fields one by one, Load each.
func (h Hash) Load(field []byte, deadline int64) {
	if !h.r.large() {
		return
	}
	old, _ := h.FieldDeadline(field)
	for _, ms := range [2]int64{old, deadline} {
		if ms > 0 {
			var p path
			h.r.tree(orderTree).seekKey(&p, h.deadlineKey(field, ms))
		}
	}
}

// Put writes one field with a deadline, and reports whether it was new.
func (h Hash) Put(field, value []byte, deadline int64) (added bool) {
	r, tx := h.r, h.r.tx
	r.writing(len(field) + len(value))
	old := NoDeadline
	if h.Expiring() {
		old, _ = h.FieldDeadline(field)
	}
	moves := deadline > 0 || deadline == NoDeadline && old != NoDeadline
	if deadline == KeepDeadline {
		deadline = old
	}
	if deadline != old {
		h.Load(field, deadline)
	}
	tx.valueBuf = codec.AppendFieldValue(tx.valueBuf[:0], deadline, value)

	added, done := h.putPacked(field, tx.valueBuf, moves)
	if !done {
		added = r.putMember(field, tx.valueBuf)
		h.moveDeadline(field, old, deadline)
	}
	if due := r.e.fieldDue(); sooner(due, deadline) != due {
		h.setDue(deadline)
	}
	return added
}

// putPacked writes a field if the hash is packed and can stay so. Otherwise it leaves the hash large.
func (h Hash) putPacked(field, stored []byte, moves bool) (added, done bool) {
	r := h.r
	if r.large() {
		return false, false
	}
	p := r.pack()
	place, found := p.find(field)
	if r.packFits(max(p.len(), place.rank+1), r.tx.store.layout.packWide, place.next-place.at, len(field), len(stored)) {
		if moves {
			place = h.placeByDeadline(place, stored)
		}
		r.packPut(codec.Form(KindHash), place.at, place.next, field, stored)
		return !found, true
	}
	r.unpack(KindHash, func(field, stored []byte) {
		r.putMember(field, stored)
		deadline, _ := codec.SplitFieldValue(stored)
		h.moveDeadline(field, NoDeadline, deadline)
	})
	return false, false
}

// placeByDeadline takes a packed field out, if it is there, and returns where it now belongs.
func (h Hash) placeByDeadline(old packed, stored []byte) packed {
	r := h.r
	if old.at != old.next {
		r.packLift(old)
	}
	deadline, _ := codec.SplitFieldValue(stored)
	at, _ := r.pack().search(func(_, other []byte) bool {
		ms, _ := codec.SplitFieldValue(other)
		return deadline == NoDeadline || ms != NoDeadline && ms < deadline
	})
	return packed{at: at, next: at}
}

// Delete removes fields, and returns how many were there.
func (h Hash) Delete(fields ...[]byte) int {
	return h.r.removeMembers(fields, func(field, stored []byte) ([]byte, int) {
		if deadline, _ := codec.SplitFieldValue(stored); deadline != NoDeadline {
			return h.deadlineKey(field, deadline), 0
		}
		return nil, 0
	})
}

// All yields the fields and their values.
func (h Hash) All() iter.Seq2[[]byte, []byte] {
	return func(yield func(field, value []byte) bool) {
		h.r.walkMembers(func(field, stored []byte) bool { return h.hidden(stored) || yield(field, fieldValue(stored)) })
	}
}

// At returns a different field for each rank. Unless some are hidden, that is in All's order.
func (h Hash) At(rank int) (field, value []byte) {
	key, stored := h.r.rowAt(mainTree, rank)
	for h.hidden(stored) {
		rank = h.standIn(rank, h.r.memberName(key), stored)
		key, stored = h.r.rowAt(mainTree, rank)
	}
	return h.r.memberName(key), fieldValue(stored)
}

// Scan visits about count fields from a cursor on, or all of a Packed hash, and returns the next cursor.
func (h Hash) Scan(cursor uint64, count int, visit func(field, value []byte)) uint64 {
	return h.r.scanMembers(cursor, count, func(field, stored []byte) {
		if !h.hidden(stored) {
			visit(field, fieldValue(stored))
		}
	})
}
