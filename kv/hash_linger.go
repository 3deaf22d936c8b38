package kv

import (
	"bytes"
	"slices"
)

// Opening a hash removes all of its lapsed fields, which is the sweeper's work done early. Tests that
// stop the sweeper in order to watch lazy expiry need commands to leave that work undone too.

// Lapse is what opening a hash does about its lapsed fields.
type Lapse uint8

// The kinds of Lapse.
const (
	RemoveAll   Lapse = iota
	RemoveNamed       // those that are among the command's arguments; the others count as present
	RemoveNone        // they count as present
	HideAll           // for a command that only reads
)

// SetLapseRule has rule choose for each command outside a Batch. Nil stands for RemoveAll.
func (s *Store) SetLapseRule(rule func(command [][]byte) Lapse) { s.lapseRule.Store(&rule) }

// settleLapsedFields is for a hash that is due, in a transaction that may remove fields.
func (h Hash) settleLapsedFields() {
	tx, lapse := h.r.tx, RemoveAll
	if rule := tx.store.lapseRule.Load(); rule != nil && *rule != nil && !tx.batching && len(tx.command) > 1 {
		lapse = (*rule)(tx.command)
	}
	switch lapse {
	case RemoveAll:
		h.expireFields()
	case RemoveNamed:
		h.expireNamed(tx.command[2:])
	case HideAll:
		h.hideLapsedFields()
	case RemoveNone:
	}
}

func (h Hash) expireNamed(names [][]byte) {
	r, tx := h.r, h.r.tx
	tx.pinned++
	fields := slices.DeleteFunc(slices.Clone(names), func(name []byte) bool {
		stored, ok := h.field(name)
		return !ok || !h.lapsed(stored)
	})
	slices.SortFunc(fields, bytes.Compare)
	if fields = slices.CompactFunc(fields, bytes.Equal); len(fields) > 0 {
		r.lapse(append([][]byte{[]byte("HDEL"), r.name}, fields...), fields, func() { h.Delete(fields...) })
		tx.store.expiredFields.Add(int64(len(fields)))
	}
	tx.pinned--
}
