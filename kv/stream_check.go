package kv

import "github.com/cairndb/cairn/codec"

// stream verifies a stream's trees, and that each of its rows belongs to a group or a receipt.
func (c *checker) stream(e *entry, o *object) {
	c.tree(o.tree(mainTree), func(_, value []byte) {
		_, fields, records := codec.SplitStreamEntry(value)
		count, err := codec.CountRecords(records)
		c.expect(err == nil && count == fields, "a stream's entry has %d fields, not %d", int64(count), int64(fields))
	})
	c.tree(o.tree(orderTree), func(_, _ []byte) {})

	s := Stream{Key{&ref{tx: c.tx, e: e, obj: o, private: true}}}
	c.expect(s.Len() == 0 || !s.Header().LastID.Less(s.At(s.Len()-1).ID), "a stream has an entry past its last id")
	from, to := s.rowsUnder(s.tagKey(codec.StreamReceipts))
	owned := 3 * (to - from)
	for g := range s.groups {
		c.view.trim()
		pending, unowned := g.AllPending(0), g.UnownedCount()
		owned += 1 + 2*g.ConsumerCount() + 3*pending.Len() - unowned
		for i := range pending.Len() {
			c.view.trim()
			p := pending.At(i)
			s.indexedRow(g.timeKey(p))
			if p.Owner != 0 {
				s.indexedRow(g.ownerKey(p))
				g.ConsumerName(p.Owner)
			}
		}
	}
	total := o.tree(orderTree).count
	c.expect(total == int64(owned), "a stream has %d rows beside its entries, but %d are accounted for", total, int64(owned))
}
