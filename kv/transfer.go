package kv

import (
	"bytes"
	"math"

	"github.com/cairndb/cairn/codec"
)

// These methods move a whole value into or out of a key, with all that no command shows.

// Growing precedes a write of so many bytes to a scratch stream, so that it can reach the disk as it grows.
func (s Stream) Growing(bytes int) { s.r.writing(bytes) }

// Append adds a member after the others, even if all are integers, and reports whether it was new.
func (s Set) Append(member []byte) bool {
	r := s.r
	r.writing(len(member))
	if s.Exists() {
		return s.add(member)
	}
	s.add(member)
	r.setFlag(codec.Integers, false)
	return true
}

// Append is Put, but a field goes after those with the same deadline, and none is replaced.
func (h Hash) Append(field, value []byte, deadline int64) bool {
	r := h.r
	if _, exists := r.member(field); exists {
		return false
	}
	if h.Put(field, value, deadline); deadline == NoDeadline || r.large() {
		return true
	}
	place, _ := r.pack().find(field)
	end, _ := r.pack().search(func(_, other []byte) bool {
		ms, _ := codec.SplitFieldValue(other)
		return ms != NoDeadline && ms <= deadline
	})
	ties := r.splice(place.at, end-place.at, end-place.at)
	record := append(r.tx.other[:0], ties[:place.next-place.at]...)
	copy(ties[copy(ties, ties[len(record):]):], record)
	r.tx.other = record
	return true
}

// EachField is All with each field's deadline.
func (h Hash) EachField(visit func(field, value []byte, deadline int64) bool) {
	h.r.walkMembers(func(field, stored []byte) bool {
		deadline, value := codec.SplitFieldValue(stored)
		return h.hidden(stored) || visit(field, value, deadline)
	})
}

// FirstFieldDeadline returns the earliest deadline of a field, or NoDeadline.
func (h Hash) FirstFieldDeadline() int64 {
	r := h.r
	if !h.Expiring() || r.hiddenFields == r.length(orderTree) {
		return NoDeadline
	}
	key, stored := r.rowAt(orderTree, r.hiddenFields)
	if r.large() {
		deadline, _ := codec.SplitTimed(key)
		return deadline
	}
	deadline, _ := codec.SplitFieldValue(stored)
	return deadline
}

// unassigned owns a pending entry between AddPending and Assign, when it has only the row under its id.
const unassigned = math.MaxUint64

// AddPending makes an entry pending, which it was not. Assign must name it before anything else reads the group.
func (g *Group) AddPending(id StreamID, timeMs, deliveries int64) {
	var buf [codec.MaxStreamValueSize]byte
	p := Pending{Owner: unassigned, TimeMs: timeMs, Deliveries: deliveries, Serial: g.s.takeSerial()}
	g.s.insertRow(g.pendingKey(id), codec.AppendPending(buf[:0], p))
}

// Assign gives an entry from AddPending to a consumer, or hands it back for owner 0. It reports whether there was
// such an entry, still unassigned.
func (g *Group) Assign(id StreamID, owner uint64) bool {
	s := g.s
	p, _ := g.Pending(id)
	if p.Owner != unassigned {
		return false
	}
	if p.Owner = owner; owner == 0 {
		p.TimeMs, p.Serial = 0, s.takeSerial()
	} else {
		s.insertRow(g.ownerKey(p), nil)
	}
	var buf [codec.MaxStreamValueSize]byte
	s.putRow(g.pendingKey(id), codec.AppendPending(buf[:0], p))
	s.insertRow(g.timeKey(p), codec.AppendStreamID(buf[:0], id))
	return true
}

// Receipt is a message, and the entry that it became.
type Receipt struct {
	Name []byte
	ID   StreamID
}

// Producers yields each producer that has receipts which have not lapsed, with those, oldest first.
func (s Stream) Producers(yield func(producer []byte, receipts []Receipt) bool) {
	oldestLive := s.oldestLiveMs()
	for from, end := s.rowsUnder(s.tagKey(codec.StreamReceiptQueues)); from < end; {
		key, _ := s.r.rowAt(orderTree, from)
		producer := splitMessage(key).Producer
		var live []Receipt
		for _, to := s.rowsUnder(s.queuePrefix(producer)); from < to; from++ {
			_, name := s.r.rowAt(orderTree, from)
			name = bytes.Clone(name)
			if r, _ := s.receipt(Message{producer, name}); r.TimeMs >= oldestLive {
				live = append(live, Receipt{name, r.ID})
			}
		}
		if len(live) > 0 && !yield(producer, live) {
			return
		}
	}
}

// Commit journals the command's changes, which must be its last, so that Wait lets go of the locks again.
func (tx *Tx) Commit() { tx.commit() }

// Wait runs something slow that does not use the store, with the command's keys reserved but not locked. Checkpoints
// and other keys go on meanwhile. In a Batch, or after a change, the locks stay held.
func (tx *Tx) Wait(slow func()) {
	if tx.changed || tx.batching || !tx.locked {
		slow()
		return
	}
	if !tx.reserved {
		tx.reserve()
	}
	tx.unlock()
	defer tx.relock()
	slow()
}
