package dataset

import (
	"bytes"
	"errors"

	"github.com/cairndb/cairn/compat/rdb"
	"github.com/cairndb/cairn/kv"
)

var (
	errRepeatedName = errors.New("damaged data: a stream's group or consumer is repeated")
	errNotPending   = errors.New("damaged data: a group's pending entries are not those of its consumers")
)

// streamReader is the rdb.StreamVisitor that fills a key.
type streamReader struct {
	s      kv.Stream
	header streamHeader
	group  kv.Group
	owner  uint64
}

// save stores the header after a change to it, and creates the stream with the first.
func (v *streamReader) save(err error) error {
	if v.s.Exists() {
		v.s.SetHeader(&v.header.StreamHeader)
	} else {
		v.s.Create(&v.header.StreamHeader)
	}
	return err
}

func (v *streamReader) Entry(e *rdb.StreamEntry) error {
	if v.header.noteEntry(e); !v.s.Exists() {
		v.s.Create(&v.header.StreamHeader)
	}
	v.s.Growing(textBytes(e.Fields))
	v.s.Add(&v.header.StreamHeader, e.Fields)
	return nil
}

func textBytes(texts [][]byte) (total int) {
	for _, text := range texts {
		total += 1 + len(text)
	}
	return total
}

func (v *streamReader) Counters(c rdb.StreamCounters) error { return v.save(v.header.Counters(c)) }

func (v *streamReader) Group(g rdb.StreamGroup) error {
	v.s.Growing(len(g.Name))
	var exists bool
	if v.group, exists = v.s.Group(bytes.Clone(g.Name)); exists {
		return errRepeatedName
	}
	v.group.LastID, v.group.EntriesRead = kv.StreamID(g.LastID), g.EntriesRead
	v.group.Save()
	return nil
}

func (v *streamReader) Pending(p rdb.StreamPending) error {
	v.s.Growing(0)
	v.group.AddPending(kv.StreamID(p.ID), deliveryTime(p), p.Deliveries)
	return nil
}

func (v *streamReader) Consumer(c rdb.StreamConsumer) error {
	v.s.Growing(2 * len(c.Name))
	consumer := v.group.Consumer(c.Name)
	if consumer.Exists {
		return errRepeatedName
	}
	consumer.SeenMs, consumer.ActiveMs = c.SeenMs, c.ActiveMs
	v.group.SaveConsumer(&consumer)
	v.owner = consumer.Number
	return nil
}

func (v *streamReader) Owned(id rdb.StreamID) error { return v.assign(id, v.owner) }

func (v *streamReader) Released(id rdb.StreamID) error { return v.assign(id, 0) }

func (v *streamReader) assign(id rdb.StreamID, owner uint64) error {
	if v.s.Growing(0); !v.group.Assign(kv.StreamID(id), owner) {
		return errNotPending
	}
	return nil
}

func (v *streamReader) Idempotence(seconds, limit int64) error {
	return v.save(v.header.Idempotence(seconds, limit))
}

// Receipt keeps one that ages from the time in its id, as in Redis.
func (v *streamReader) Receipt(producer, message []byte, id rdb.StreamID) error {
	v.s.Growing(3 * (len(producer) + len(message)))
	v.s.KeepReceipt(v.s.PrepareReceipt(kv.Message{Producer: producer, Name: message}, kv.StreamID(id), 0))
	return nil
}

func (v *streamReader) ReceiptCounts(added, duplicates int64) error {
	return v.save(v.header.ReceiptCounts(added, duplicates))
}
