package kv

import "github.com/cairndb/cairn/codec"

// Where lapsed fields must stay, as on a replica, they are counted when the hash is opened, and the
// methods that read pass over them.

// hideLapsedFields costs a read per level of a large hash's order tree.
func (h Hash) hideLapsedFields() {
	r, lapsed := h.r, 0
	if r.large() {
		lapsed, _ = r.tree(orderTree).countBefore(h.deadlineKey(nil, r.tx.Now()))
	} else {
		r.pack().walk(0, r.pack().len(), false, func(_, stored []byte) bool {
			lapsed += int(one(h.lapsed(stored)))
			return true
		})
	}
	if lapsed == r.length(mainTree) {
		r.hide()
	} else {
		r.hiddenFields = lapsed
	}
}

func (h Hash) lapsed(stored []byte) bool {
	deadline, _ := codec.SplitFieldValue(stored)
	return deadline != NoDeadline && deadline < h.r.tx.Now()
}

func (h Hash) hidden(stored []byte) bool { return h.r.hiddenFields > 0 && h.lapsed(stored) }

// field returns what is stored with a field that is in sight.
func (h Hash) field(name []byte) (stored []byte, ok bool) {
	stored, ok = h.r.member(name)
	return stored, ok && !h.hidden(stored)
}

// standIn returns the rank to try in place of a hidden field's. The hidden fields, in their own order,
// map to the ranks from Len on. So a chain of stand-ins ends at a field in sight, to which no other leads.
func (h Hash) standIn(rank int, field, stored []byte) int {
	r, before := h.r, 0
	if r.large() {
		deadline, _ := codec.SplitFieldValue(stored)
		before, _ = r.tree(orderTree).countBefore(h.deadlineKey(field, deadline))
	} else {
		r.pack().walk(0, rank, false, func(_, other []byte) bool {
			before += int(one(h.lapsed(other)))
			return true
		})
	}
	return h.Len() + before
}
