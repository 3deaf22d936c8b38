package kv

import (
	"bytes"
	"errors"

	"github.com/cairndb/cairn/codec"
)

// StreamBuilder takes the contents of the stream that a Builder has begun.
type StreamBuilder struct {
	// Header is saved at End.
	Header StreamHeader

	b      *Builder
	serial uint64
	group  Group // the last one. Its stream is no key, and serves to spell the keys of rows
	owner  uint64
	buf    []byte
}

// Stream is where a stream's contents go.
func (b *Builder) Stream() *StreamBuilder { return &b.stream }

func (s *StreamBuilder) begin(b *Builder) {
	if s.b == nil {
		s.b, s.group.s = b, Stream{Key{&ref{tx: &Tx{}}}}
	}
	s.Header, s.serial = StreamHeader{}, 0
}

func (s *StreamBuilder) takeSerial() uint64 {
	s.serial++
	return s.serial
}

// Add appends an entry, whose id must be above the others. Fields and values alternate.
func (s *StreamBuilder) Add(id StreamID, node int64, fields [][]byte) error {
	s.buf = codec.AppendStreamEntry(s.buf[:0], node, fields)
	return s.b.pages.push(s.group.s.entryKey(id), s.buf)
}

// AddGroup adds a group, to which the consumers and pending entries that follow belong.
func (s *StreamBuilder) AddGroup(name []byte, lastID StreamID, entriesRead int64) error {
	if err := s.endGroup(); err != nil {
		return err
	}
	s.group.StreamGroup = codec.StreamGroup{Number: s.takeSerial(), LastID: lastID, EntriesRead: entriesRead}
	s.buf = codec.AppendStreamGroup(s.buf[:0], s.group.StreamGroup)
	return s.b.addOrderRow(s.group.s.groupKey(name), s.buf)
}

// AddConsumer adds a consumer to the last group.
func (s *StreamBuilder) AddConsumer(name []byte, seenMs, activeMs int64) error {
	s.owner = s.takeSerial()
	if err := s.b.addOrderRow(s.group.numberKey(codec.GroupConsumerNames, s.owner), name); err != nil {
		return err
	}
	s.buf = codec.AppendStreamConsumer(s.buf[:0], codec.StreamConsumer{Number: s.owner, SeenMs: seenMs, ActiveMs: activeMs})
	return s.b.addOrderRow(s.group.consumerKey(name), s.buf)
}

// A pending entry is given in two halves, which the sorter brings together.
var deliveryHalf, ownerHalf = []byte{0}, []byte{1}

func (s *StreamBuilder) addHalf(half []byte, p Pending) error {
	s.buf = codec.AppendPending(s.buf[:0], p)
	return s.b.pending.add(s.group.s.entryKey(p.ID), half, s.buf)
}

// AddPending makes an entry pending in the last group. Own or Release must name it, once.
func (s *StreamBuilder) AddPending(id StreamID, timeMs, deliveries int64) error {
	return s.addHalf(deliveryHalf, Pending{ID: id, TimeMs: timeMs, Deliveries: deliveries, Serial: s.takeSerial()})
}

// Own gives a pending entry to the last consumer.
func (s *StreamBuilder) Own(id StreamID) error {
	return s.addHalf(ownerHalf, Pending{ID: id, Owner: s.owner})
}

// Release marks a pending entry as handed back, after those that are already.
func (s *StreamBuilder) Release(id StreamID) error {
	return s.addHalf(ownerHalf, Pending{ID: id, Serial: s.takeSerial()})
}

var errPendingMismatch = errors.New("a group's pending entries are not those of its consumers")

func (s *StreamBuilder) endGroup() error {
	var p Pending
	waiting := false
	err := s.b.pending.drain(func(record []byte) error {
		key, value, _ := codec.Record(record, 0)
		half, err := codec.DecodePending(codec.StreamIDAtEnd(key[:codec.StreamIDSize]), value)
		switch {
		case err != nil:
			return err
		case bytes.HasSuffix(key, ownerHalf) != waiting || waiting && half.ID != p.ID:
			return errPendingMismatch
		case !waiting:
			p, waiting = half, true
			return nil
		}
		if p.Owner, waiting = half.Owner, false; p.Owner == 0 {
			p.TimeMs, p.Serial = 0, half.Serial
		}
		return s.putPending(p)
	})
	if err == nil && waiting {
		return errPendingMismatch
	}
	return err
}

func (s *StreamBuilder) putPending(p Pending) error {
	if p.Owner != 0 {
		if err := s.b.addOrderRow(s.group.ownerKey(p), nil); err != nil {
			return err
		}
	}
	s.buf = codec.AppendPending(s.buf[:0], p)
	if err := s.b.addOrderRow(s.group.pendingKey(p.ID), s.buf); err != nil {
		return err
	}
	s.buf = codec.AppendStreamID(s.buf[:0], p.ID)
	return s.b.addOrderRow(s.group.timeKey(p), s.buf)
}

// AddReceipt notes which entry a message became, after its producer's other receipts. It ages from timeMs.
func (s *StreamBuilder) AddReceipt(m Message, id StreamID, timeMs uint64) error {
	keys, r := s.group.s, codec.Receipt{ID: id, TimeMs: timeMs, Serial: s.takeSerial()}
	s.buf = codec.AppendReceipt(s.buf[:0], r)
	if err := s.b.addOrderRow(keys.receiptKey(m), s.buf); err != nil {
		return err
	}
	s.buf = append(s.buf[:0], keys.receiptKey(m)...)
	if err := s.b.addOrderRow(keys.queueKey(m, r), m.Name); err != nil {
		return err
	}
	return s.b.addOrderRow(keys.receiptTimeKey(r), s.buf)
}
