package dataset

import (
	"github.com/cairndb/cairn/compat/rdb"
	"github.com/cairndb/cairn/kv"
)

var kindOfType = [...]kv.Kind{
	rdb.String: kv.KindString, rdb.List: kv.KindList, rdb.Set: kv.KindSet,
	rdb.ZSet: kv.KindZSet, rdb.Hash: kv.KindHash, rdb.Stream: kv.KindStream,
}

// buildKey reads a key's value into the builder, with the loader as its visitor.
func (l *loader) buildKey(record *rdb.Record) error {
	l.kind = kindOfType[record.Value.Type]
	err := l.builder.Begin(kv.NewKey{
		DB: record.DB, Name: record.Name, Kind: l.kind, Deadline: record.ExpireMs, Verbatim: record.Value.Verbatim, Place: record.Offset,
	})
	if err != nil {
		return err
	}
	if l.kind == kv.KindStream {
		l.streamHeader = streamHeader{}
	}
	lapsedFields := l.loaded.LapsedFields
	if err := l.reader.ReadValue(l); err != nil {
		return err
	}
	if l.kind == kv.KindStream {
		l.builder.Stream().Header = l.StreamHeader
	}
	exists, err := l.builder.End()
	switch {
	case !exists && l.loaded.LapsedFields > lapsedFields:
		l.loaded.Lapsed++
	case !exists:
		l.loaded.Empty++
	default:
		if l.loaded.Keys++; record.ExpireMs != 0 {
			l.loaded.Expiring++
		}
	}
	return err
}

func (l *loader) Piece(piece []byte, _, _ int64) error { return l.tick(l.builder.Append(piece)) }

func (l *loader) Element(element []byte) error {
	if l.kind == kv.KindList {
		return l.tick(l.builder.Push(element))
	}
	return l.tick(l.builder.AddMember(element))
}

func (l *loader) Scored(member []byte, score float64) error {
	return l.tick(l.builder.AddScored(member, score))
}

func (l *loader) Field(field, value []byte, expireMs int64) error {
	if l.lapsed(expireMs) {
		l.loaded.LapsedFields++
		return l.tick(nil)
	}
	return l.tick(l.builder.AddField(field, value, expireMs))
}

func (l *loader) Entry(e *rdb.StreamEntry) error {
	l.noteEntry(e)
	return l.tick(l.builder.Stream().Add(kv.StreamID(e.ID), l.Node.Number, e.Fields))
}

func (l *loader) Group(g rdb.StreamGroup) error {
	return l.tick(l.builder.Stream().AddGroup(g.Name, kv.StreamID(g.LastID), g.EntriesRead))
}

func (l *loader) Pending(p rdb.StreamPending) error {
	return l.tick(l.builder.Stream().AddPending(kv.StreamID(p.ID), deliveryTime(p), p.Deliveries))
}

func (l *loader) Consumer(c rdb.StreamConsumer) error {
	return l.tick(l.builder.Stream().AddConsumer(c.Name, c.SeenMs, c.ActiveMs))
}

func (l *loader) Owned(id rdb.StreamID) error { return l.tick(l.builder.Stream().Own(kv.StreamID(id))) }

func (l *loader) Released(id rdb.StreamID) error {
	return l.tick(l.builder.Stream().Release(kv.StreamID(id)))
}

func (l *loader) Receipt(producer, message []byte, id rdb.StreamID) error {
	return l.tick(l.builder.Stream().AddReceipt(kv.Message{Producer: producer, Name: message}, kv.StreamID(id), id.Ms))
}
