package kv

import "github.com/cairndb/cairn/codec"

// A pending entry has a row under its id, another under its time, and a third under its owner if it has one.

func (g *Group) pendingKey(id StreamID) []byte {
	return g.s.hold(codec.AppendStreamID(g.prefix(codec.GroupPending), id))
}

func (g *Group) ownerKey(p Pending) []byte {
	return g.s.hold(codec.AppendStreamID(g.numberKey(codec.GroupPendingByOwner, p.Owner), p.ID))
}

func (g *Group) timeKey(p Pending) []byte {
	return g.s.hold(codec.AppendPendingTime(g.prefix(codec.GroupPendingByTime), p))
}

// Pending looks a pending entry up.
func (g *Group) Pending(id StreamID) (Pending, bool) {
	if value, ok := g.s.row(g.pendingKey(id)); ok {
		return decoded(codec.DecodePending(id, value)), true
	}
	return Pending{ID: id}, false
}

// LoadAck reads all that Ack needs.
func (g *Group) LoadAck(id StreamID) {
	if p, ok := g.Pending(id); ok {
		g.loadIndexes(p)
	}
}

// LoadPut reads all that Put or Ack needs.
func (g *Group) LoadPut(p Pending) {
	g.LoadAck(p.ID)
	p.Serial = g.s.nextSerial()
	g.loadIndexes(p)
}

func (g *Group) loadIndexes(p Pending) {
	if g.s.r.tree(orderTree).root.level > 1 {
		g.s.loadPath(g.ownerKey(p))
		g.s.loadPath(g.timeKey(p))
	}
}

// Put makes an entry pending, or replaces its record. It becomes the last of its time.
func (g *Group) Put(p Pending) {
	s, t := g.s, g.s.r.tree(orderTree)
	var at path
	var buf [codec.MaxStreamValueSize]byte
	var old Pending
	key := g.pendingKey(p.ID)
	value, exists := t.find(&at, key)
	p.Serial = s.takeSerial()
	if exists {
		old = decoded(codec.DecodePending(p.ID, value))
		t.set(&at, codec.AppendPending(buf[:0], p))
		g.unindex(old, old.Owner != p.Owner)
	} else {
		t.insert(&at, key, codec.AppendPending(buf[:0], p))
	}
	if p.Owner != 0 && p.Owner != old.Owner {
		s.insertRow(g.ownerKey(p), nil)
	}
	s.insertRow(g.timeKey(p), codec.AppendStreamID(buf[:0], p.ID))
	s.r.stream |= streamBookkeeping
}

// Ack removes a pending entry, and reports whether there was one.
func (g *Group) Ack(id StreamID) bool {
	var at path
	t := g.s.r.tree(orderTree)
	value, exists := t.find(&at, g.pendingKey(id))
	if exists {
		old := decoded(codec.DecodePending(id, value))
		t.removeKey(&at, g.pendingKey(id), len(value))
		g.unindex(old, true)
	}
	return exists
}

func (g *Group) unindex(p Pending, disown bool) {
	g.s.removeRow(g.timeKey(p), codec.StreamIDSize)
	if disown && p.Owner != 0 {
		g.s.removeRow(g.ownerKey(p), 0)
	}
}

// Unread reports whether some group has yet to read an id.
func (s Stream) Unread(id StreamID) bool {
	for g := range s.groups {
		if g.LastID.Less(id) {
			return true
		}
	}
	return false
}

// Needed reports whether some group has yet to read or to acknowledge an id.
func (s Stream) Needed(id StreamID) bool {
	for g := range s.groups {
		if _, pending := g.Pending(id); pending || g.LastID.Less(id) {
			return true
		}
	}
	return false
}

// LoadAckAll reads all that AckAll or Needed needs.
func (s Stream) LoadAckAll(id StreamID) {
	for g := range s.groups {
		g.LoadAck(id)
	}
}

// AckAll removes an id from the pending lists of all groups.
func (s Stream) AckAll(id StreamID) {
	for g := range s.groups {
		g.Ack(id)
	}
}

// PendingList is some of a group's pending entries, in order. It holds until the stream next changes.
type PendingList struct {
	g        Group
	from, to int
	byTime   bool
}

func (g *Group) listPrefix(owner uint64) []byte {
	if owner == 0 {
		return g.prefix(codec.GroupPending)
	}
	return g.numberKey(codec.GroupPendingByOwner, owner)
}

// AllPending lists a consumer's pending entries by id, or for owner 0 the whole group's.
func (g *Group) AllPending(owner uint64) PendingList {
	from, to := g.s.rowsUnder(g.listPrefix(owner))
	return PendingList{g: *g, from: from, to: to}
}

// PendingBetween is the part of AllPending from first to last, both included.
func (g *Group) PendingBetween(owner uint64, first, last StreamID) PendingList {
	s := g.s
	from := s.rowsBefore(s.hold(codec.AppendStreamID(g.listPrefix(owner), first)))
	to := s.rowsBefore(s.hold(append(codec.AppendStreamID(g.listPrefix(owner), last), 0)))
	return PendingList{g: *g, from: from, to: max(from, to)}
}

// PendingByTime lists the entries that were handed back, and then the others, longest idle first.
func (g *Group) PendingByTime() PendingList {
	from, to := g.s.rowsUnder(g.prefix(codec.GroupPendingByTime))
	return PendingList{g: *g, from: from, to: to, byTime: true}
}

// UnownedCount is the number of pending entries that were handed back.
func (g *Group) UnownedCount() int {
	return g.s.rowsBefore(g.timeKey(Pending{Owner: 1})) - g.s.rowsBefore(g.prefix(codec.GroupPendingByTime))
}

// Len is the number of entries in the list.
func (l PendingList) Len() int { return l.to - l.from }

// At returns entry i of the list.
func (l PendingList) At(i int) Pending {
	key, value := l.g.s.r.rowAt(orderTree, l.from+i)
	if l.byTime {
		key = value
	}
	id := codec.StreamIDAtEnd(key)
	return decoded(codec.DecodePending(id, l.g.s.indexedRow(l.g.pendingKey(id))))
}
