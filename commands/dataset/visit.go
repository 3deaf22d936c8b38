package dataset

import (
	"github.com/cairndb/cairn/compat/rdb"
	"github.com/cairndb/cairn/kv"
)

// Visit gives a key's contents to a visitor, until that fails. A string's pieces may have any length. Of a stream it
// leaves out the groups, which are read through kv.Group, and the entries' nodes.
func Visit(k kv.Key, v rdb.Visitor) (err error) {
	ok := func(result error) bool {
		err = result
		return err == nil
	}
	switch k.Kind() {
	case kv.KindString:
		s, offset := kv.String{Key: k}, 0
		size := s.Len()
		if size == 0 {
			return v.Piece(nil, 0, 0)
		}
		s.Chunks(0, size)(func(piece []byte) bool {
			offset += len(piece)
			return ok(v.Piece(piece, int64(offset-len(piece)), int64(size)))
		})
	case kv.KindList:
		l := kv.List{Key: k}
		l.Range(0, l.Len(), false)(func(element []byte) bool { return ok(v.Element(element)) })
	case kv.KindSet:
		kv.Set{Key: k}.All()(func(member []byte) bool { return ok(v.Element(member)) })
	case kv.KindZSet:
		// Redis's skiplist takes a new lowest score fastest.
		z := kv.ZSet{Key: k}
		z.Range(0, z.Len(), !k.Packed())(func(member []byte, score float64) bool { return ok(v.Scored(member, score)) })
	case kv.KindHash:
		kv.Hash{Key: k}.EachField(func(field, value []byte, deadline int64) bool { return ok(v.Field(field, value, deadline)) })
	case kv.KindStream:
		return visitStream(kv.Stream{Key: k}, v)
	}
	return err
}

func visitStream(s kv.Stream, v rdb.StreamVisitor) error {
	var entry rdb.StreamEntry
	for e := range s.Range(0, s.Len(), false) {
		entry.ID, entry.Fields = rdb.StreamID(e.ID), appendFields(entry.Fields[:0], e)
		if err := v.Entry(&entry); err != nil {
			return err
		}
	}
	if err := v.Counters(countersOf(s)); err != nil {
		return err
	}
	h := s.Header()
	if err := v.Idempotence(h.ReceiptSeconds, h.ReceiptLimit); err != nil {
		return err
	}
	for producer, receipts := range s.Producers {
		for _, r := range receipts {
			if err := v.Receipt(producer, r.Name, rdb.StreamID(r.ID)); err != nil {
				return err
			}
		}
	}
	return v.ReceiptCounts(h.ReceiptsAdded, h.Duplicates)
}

func appendFields(fields [][]byte, e kv.StreamEntry) [][]byte {
	for name, value := range e.Fields() {
		fields = append(fields, name, value)
	}
	return fields
}

func countersOf(s kv.Stream) rdb.StreamCounters {
	h := s.Header()
	c := rdb.StreamCounters{Length: int64(s.Len()), Added: h.Added, LastID: rdb.StreamID(h.LastID), MaxDeleted: rdb.StreamID(h.MaxDeleted)}
	if c.Length > 0 {
		c.FirstID = rdb.StreamID(s.At(0).ID)
	}
	return c
}
