package rdb

import "strconv"

// A stream's node is a listpack. Ids in it are differences from the node's first.
//
//	live | deleted | n | n names | 0 | entries
//	entry:  flags | ms | seq | n values | items before this one            with the node's names
//	        flags | ms | seq | n | n names and values | items before this one

// streamBuffers is what reading a stream reuses.
type streamBuffers struct {
	node          StreamNode
	entry         StreamEntry
	nameDigits    []byte
	fieldDigits   []byte
	length        int64    // of the live entries so far
	first, latest StreamID // of those
}

func (r *Reader) readStream(encoding byte, v Visitor) {
	in := &r.in
	r.stream.length, r.stream.first, r.stream.latest = 0, StreamID{}, StreamID{}
	for range in.length() {
		r.readNode(v)
	}
	c := StreamCounters{Length: in.count(), LastID: in.id(), FirstID: r.stream.first}
	if c.Added = c.Length; encoding >= encStream70 {
		in.id() // The first id, which the entries have told.
		c.MaxDeleted, c.Added = in.id(), in.count()
	}
	require(c.Length == r.stream.length, "a stream does not have its stated number of entries")
	require(!c.LastID.less(r.stream.latest), "a stream has an entry after its last id")
	require(c.Added >= c.Length, "a stream has more entries than were ever added")
	check(v.Counters(c))
	for range in.length() {
		r.readGroup(encoding, c, v)
	}
	if encoding >= encStream86 {
		r.readReceipts(v)
	}
}

func (r *Reader) readNode(v Visitor) {
	b := &r.stream
	node, entry := &b.node, &b.entry
	raw := r.borrow(&r.first)
	require(len(raw) == streamIDSize, "a stream's node has a bad id")
	node.First = decodeID(raw)

	s := r.openSequence(listpack)
	live, deleted, names := s.mustInt(), s.mustInt(), s.mustInt()
	require(live >= 0 && deleted >= 0 && live+deleted >= 0, "a stream's node has a bad count")
	node.Entries, node.Bytes, node.Names, b.nameDigits = live+deleted, r.text.size, node.Names[:0], b.nameDigits[:0]
	start := s.offset()
	for range names {
		node.Names = s.appendText(node.Names, &b.nameDigits, start)
	}
	require(names >= 0 && s.mustInt() == 0, "a stream's node has a bad list of fields")

	entry.Node = node
	for range node.Entries {
		if gone := r.readEntry(s); gone {
			deleted--
			continue
		}
		require(b.length == 0 || b.latest.less(entry.ID), "a stream's entries are out of order")
		if b.length == 0 {
			b.first = entry.ID
		}
		b.length, b.latest = b.length+1, entry.ID
		check(v.Entry(entry))
		entry.Node = nil
	}
	require(deleted == 0 && !s.next(), "a stream's node does not have its stated number of entries")
}

func (r *Reader) readEntry(s *sequence) (deleted bool) {
	b := &r.stream
	entry, seen, start := &b.entry, s.seen, s.offset()
	flags := s.mustInt()
	entry.ID = StreamID{b.node.First.Ms + uint64(s.mustInt()), b.node.First.Seq + uint64(s.mustInt())}
	entry.Fields, b.fieldDigits = entry.Fields[:0], b.fieldDigits[:0]
	if flags&entrySameNames != 0 {
		for _, name := range b.node.Names {
			entry.Fields = s.appendText(append(entry.Fields, name), &b.fieldDigits, start)
		}
	} else {
		for range s.mustInt() {
			entry.Fields = s.appendText(entry.Fields, &b.fieldDigits, start)
			entry.Fields = s.appendText(entry.Fields, &b.fieldDigits, start)
		}
	}
	items := s.seen - seen
	require(len(entry.Fields) > 0 && s.mustInt() == items, "a stream's entry does not have its stated number of fields")
	return flags&entryDeleted != 0
}

// appendText appends the next item to those since the offset start, which together count as one element.
func (s *sequence) appendText(texts [][]byte, digits *[]byte, start int64) [][]byte {
	const sliceBytes = 24
	it := s.must()
	s.r.checkElement(s.offset() - start + sliceBytes*int64(len(texts)))
	if !it.integer {
		return append(texts, it.bytes)
	}
	at := len(*digits)
	*digits = strconv.AppendInt(*digits, it.number, 10)
	return append(texts, (*digits)[at:])
}

func (r *Reader) readGroup(encoding byte, c StreamCounters, v Visitor) {
	in := &r.in
	g := StreamGroup{Name: r.whole(&r.first), LastID: in.id()}
	if encoding >= encStream70 {
		g.EntriesRead = int64(in.length())
		require(g.EntriesRead >= -1, "a group has a bad count of entries read")
	} else {
		g.EntriesRead = c.guessEntriesRead(g.LastID)
	}
	check(v.Group(g))

	unclaimed := r.ascendingIDs(func(id StreamID) error {
		// XCLAIM takes a count that is negative, and keeps it as it is.
		return v.Pending(StreamPending{id, in.int64(), int64(in.length())})
	})
	for range in.length() {
		consumer := StreamConsumer{Name: r.whole(&r.first), SeenMs: in.int64()}
		if consumer.ActiveMs = consumer.SeenMs; encoding >= encStream72 {
			consumer.ActiveMs = in.int64()
		}
		check(v.Consumer(consumer))
		unclaimed -= r.ascendingIDs(v.Owned)
	}
	if encoding >= encStream88 {
		for range in.length() {
			check(v.Released(in.rawID()))
			unclaimed--
		}
	}
	require(unclaimed == 0, "a group's pending entries are not those of its consumers")
}

// ascendingIDs reads a count and as many ids, each followed by whatever visit reads.
func (r *Reader) ascendingIDs(visit func(StreamID) error) int64 {
	var before StreamID
	count := r.in.count()
	for i := range count {
		id := r.in.rawID()
		require(i == 0 || before.less(id), "a group's pending entries are out of order")
		check(visit(id))
		before = id
	}
	return count
}

// guessEntriesRead counts the entries up to an id in a stream that has no record of deletions, if the id is at an end.
func (c StreamCounters) guessEntriesRead(id StreamID) int64 {
	switch {
	case c.Length == 0 || id.less(c.FirstID):
		return 0
	case id == c.LastID:
		return c.Length
	case id == c.FirstID:
		return 1
	}
	return -1
}

func (r *Reader) readReceipts(v Visitor) {
	in := &r.in
	check(v.Idempotence(in.count(), in.count()))
	for range in.length() {
		producer := r.whole(&r.first)
		for range in.length() {
			check(v.Receipt(producer, r.whole(&r.second), in.id()))
		}
	}
	check(v.ReceiptCounts(in.count(), in.count()))
}
