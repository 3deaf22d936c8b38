package kv

import (
	"bytes"
	"encoding/binary"

	"github.com/cairndb/cairn/codec"
)

// Group is a copy of a consumer group's row, and a handle on its consumers and pending entries.
type Group struct {
	codec.StreamGroup
	Name []byte
	s    Stream
}

func (s Stream) groupKey(name []byte) []byte {
	return s.hold(append(append(s.blank(), codec.StreamGroups), name...))
}

// Group looks a group up. One that is missing can be given its fields and saved.
func (s Stream) Group(name []byte) (Group, bool) {
	g := Group{Name: name, s: s}
	if !s.Exists() {
		return g, false
	}
	value, ok := s.row(s.groupKey(name))
	if ok {
		g.StreamGroup = decoded(codec.DecodeStreamGroup(value))
	}
	return g, ok
}

// GroupCount is the number of groups. Their rows come first.
func (s Stream) GroupCount() int {
	if !s.Exists() {
		return 0
	}
	return s.rowsBefore(s.tagKey(codec.StreamGroups + 1))
}

// GroupAt returns a group by its rank in the order of names.
func (s Stream) GroupAt(rank int) Group {
	key, value := s.r.rowAt(orderTree, rank)
	return Group{decoded(codec.DecodeStreamGroup(value)), bytes.Clone(key[1:]), s}
}

// groups yields the groups without their names, and never pauses.
func (s Stream) groups(yield func(Group) bool) {
	for rank := range s.GroupCount() {
		_, value := s.rowOfRank(rank)
		if !yield(Group{StreamGroup: decoded(codec.DecodeStreamGroup(value)), s: s}) {
			return
		}
	}
}

// Stream is the stream that the group reads.
func (g *Group) Stream() Stream { return g.s }

// Save stores the group's fields, and creates the group if it was missing.
func (g *Group) Save() {
	if g.Number == 0 {
		g.Number = g.s.takeSerial()
	}
	var buf [codec.MaxStreamValueSize]byte
	g.s.putRow(g.s.groupKey(g.Name), codec.AppendStreamGroup(buf[:0], g.StreamGroup))
}

// Destroy deletes the group with its consumers and pending entries.
func (g *Group) Destroy() {
	s := g.s
	s.removeRows(s.rowsUnder(s.hold(codec.AppendGroupPrefix(s.blank(), g.Number))))
	s.takeRow(s.groupKey(g.Name))
}

// prefix starts a key in one part of the group's rows.
func (g *Group) prefix(part byte) []byte {
	return g.s.hold(append(codec.AppendGroupPrefix(g.s.blank(), g.Number), part))
}

// Consumer is a copy of a consumer's row.
type Consumer struct {
	codec.StreamConsumer
	Name   []byte
	Exists bool
}

func (g *Group) consumerKey(name []byte) []byte {
	return g.s.hold(append(g.prefix(codec.GroupConsumers), name...))
}

func (g *Group) numberKey(part byte, consumer uint64) []byte {
	return g.s.hold(binary.AppendUvarint(g.prefix(part), consumer))
}

// Consumer looks a consumer up. One that is missing has the number that it would get if it were saved next.
func (g *Group) Consumer(name []byte) Consumer {
	if value, ok := g.s.row(g.consumerKey(name)); ok {
		return Consumer{decoded(codec.DecodeStreamConsumer(value)), name, true}
	}
	c := Consumer{StreamConsumer: codec.StreamConsumer{Number: g.s.nextSerial(), ActiveMs: -1}, Name: name}
	g.s.loadPath(g.numberKey(codec.GroupConsumerNames, c.Number))
	return c
}

// SaveConsumer stores a consumer, and creates it if it was missing. New times alone do not count as a
// change, so that polling is not journaled.
func (g *Group) SaveConsumer(c *Consumer) {
	s, r := g.s, g.s.r
	if !c.Exists {
		c.Number = s.takeSerial()
		s.insertRow(g.numberKey(codec.GroupConsumerNames, c.Number), c.Name)
		r.stream |= StreamNewConsumer
	}
	var buf [codec.MaxStreamValueSize]byte
	txChanged, changed := r.tx.changed, r.changed
	s.putRow(g.consumerKey(c.Name), codec.AppendStreamConsumer(buf[:0], c.StreamConsumer))
	r.tx.changed, r.changed, c.Exists = txChanged, changed, true
}

// DeleteConsumer deletes a consumer with its pending entries, and counts those. Tx.Conclude must follow.
func (g *Group) DeleteConsumer(c Consumer) int {
	s := g.s
	job := g.job(codec.DisownJob, c, 0, g.AllPending(c.Number).Len())
	name := g.numberKey(codec.GroupConsumerNames, c.Number)
	s.loadPath(name)
	s.Prepare(job)
	s.takeRow(g.consumerKey(c.Name))
	s.removeRow(g.numberKey(codec.GroupConsumerNames, c.Number), len(c.Name))
	s.Start(job)
	return job.to
}

// ConsumerName returns the name of a pending entry's owner, which is empty if it has none.
func (g *Group) ConsumerName(number uint64) []byte {
	if number == 0 {
		return nil
	}
	return g.s.indexedRow(g.numberKey(codec.GroupConsumerNames, number))
}

// ConsumerCount is the number of consumers.
func (g *Group) ConsumerCount() int {
	from, to := g.s.rowsUnder(g.prefix(codec.GroupConsumers))
	return to - from
}

// Consumers yields the consumers in the order of their names. The loop may read the stream, and pause.
func (g *Group) Consumers(yield func(Consumer) bool) {
	skip := len(g.prefix(codec.GroupConsumers))
	from, to := g.s.rowsUnder(g.prefix(codec.GroupConsumers))
	for rank := from; rank < to; rank++ {
		key, value := g.s.r.rowAt(orderTree, rank)
		if !yield(Consumer{decoded(codec.DecodeStreamConsumer(value)), bytes.Clone(key[skip:]), true}) {
			return
		}
	}
}
