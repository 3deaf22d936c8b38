package kv

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/cairndb/cairn/codec"
	"github.com/cairndb/cairn/compat/num"
)

func (c *checker) value(e *entry) {
	kind := e.kind()
	c.expect(kind <= KindStream, "there is no type %d", int64(kind))
	c.expect((!e.is(codec.FieldDeadlines) || kind == KindHash) && (e.is(codec.Large) || kind != KindStream), "the value's form does not go with its type")
	switch {
	case e.is(codec.Large):
		c.object(e)
	case kind != KindString:
		c.packed(e)
	}
}

func (c *checker) packed(e *entry) {
	p := pack(e.payload())
	count, err := codec.CountRecords(p[min(packHeader, len(p)):])
	c.expect(err == nil && count > 0 && count == p.len(), "a packed value has %d elements, but counts %d", int64(count), int64(p.len()))
	if e.kind() == KindList {
		return
	}
	if c.seen == nil {
		c.seen = map[string]struct{}{}
	}
	clear(c.seen)
	var previous []byte
	p.walk(0, count, false, func(key, value []byte) bool {
		first := len(c.seen) == 0
		switch {
		case e.kind() == KindHash:
			c.fieldDeadline(e, value)
		case e.kind() == KindZSet:
			order := codec.AppendOrderKey(nil, c.score(value), key)
			c.expect(bytes.Compare(previous, order) < 0, "a packed sorted set is out of order")
			previous = order
		case e.is(codec.Integers):
			_, integer := num.ParseInt(key)
			c.expect(integer && (first || integerLess(previous, key)), "a set of integers is out of order, or holds something else")
			previous = key
		}
		c.seen[string(key)] = struct{}{}
		return true
	})
	c.expect(len(c.seen) == count, "a packed value holds a member twice")
}

func (c *checker) score(value []byte) float64 {
	c.expect(len(value) == codec.ScoreSize && !math.IsNaN(codec.Score(value)), "a score is not a number")
	return codec.Score(value)
}

func (c *checker) fieldDeadline(e *entry, value []byte) int64 {
	deadline, _ := codec.SplitFieldValue(value)
	c.expect(len(value) > 0, "a field has no value")
	c.expect(deadline == NoDeadline || e.fieldDue() != 0 && e.fieldDue() <= deadline, "a field lapses before its hash is due")
	return deadline
}

func (c *checker) object(e *entry) {
	h := codec.DecodeHandle(e.payload()[:handleLen(e)])
	c.expect(h.Object < c.tx.store.nextObject.Load(), "object %d has an id that is still free", int64(h.Object))
	o := newObject(c.tx.store, codec.ObjectName{Space: e.space, Object: h.Object}, e.kind())
	o.view, o.tx = c.view, c.tx
	c.view.objects = append(c.view.objects[:0], o) // So that the view forgets what lookups read.
	before := c.owned
	switch e.kind() {
	case KindStream:
		c.stream(e, o)
	case KindString:
		c.chunks(h, o)
	default:
		c.collection(e, o)
	}
	if c.owned > before {
		c.objects.add(codec.ObjectPrefix(nil, e.space, h.Object), nil)
	}
}

// handleLen is how much of a large value's payload names its object.
func handleLen(e *entry) int {
	if e.kind() == KindString {
		return codec.MaxHandleSize
	}
	return 8
}

func (c *checker) chunks(h codec.Handle, o *object) {
	c.expect(h.ChunkSize > 0 && h.Length >= 0, "a long string has no size")
	c.tree(o.tree(mainTree), func(key, chunk []byte) {
		c.expect(len(key) == 4 && len(chunk) == h.ChunkSize, "a string's chunk is not of %d bytes", int64(h.ChunkSize))
		c.expect(int(binary.BigEndian.Uint32(key))*h.ChunkSize < h.Length, "a string has a chunk past its end")
	})
}

func (c *checker) collection(e *entry, o *object) {
	members := o.tree(mainTree)
	c.expect(members.count > 0, "a collection is empty")
	var wanted, ordered tally
	c.tree(members, func(key, value []byte) {
		if e.kind() == KindList {
			return
		}
		member := key[codec.MemberHashSize:]
		c.scratch = codec.AppendMemberKey(c.scratch[:0], c.tx.store.memberSeed, member)
		c.expect(bytes.Equal(c.scratch, key), "a member is not where its hash puts it")
		switch e.kind() {
		case KindZSet:
			score := c.score(value)
			c.scratch = codec.AppendOrderKey(c.scratch[:0], score, member)
			wanted.add(c.scratch, codec.OrderValue(score))
		case KindHash:
			if deadline := c.fieldDeadline(e, value); deadline != NoDeadline {
				c.scratch = codec.AppendTimed(c.scratch[:0], deadline, member)
				wanted.add(c.scratch, nil)
			}
		default:
		}
	})
	c.tree(o.tree(orderTree), ordered.add)
	c.expect(ordered == wanted, "the order by score or deadline, with %d rows, does not match its %d members", ordered.count, wanted.count)
}

func (c *checker) tree(t *tree, visit func(key, value []byte)) {
	var previous []byte
	c.node(t, t.root, nil, nil, func(key, value []byte) {
		c.expect(!t.keyed() || previous == nil || bytes.Compare(previous, key) < 0, "rows are out of order")
		previous = append(previous[:0], key...)
		visit(key, value)
	})
}

// node checks what lies under an index node, whose keys must be in [low, high). A nil high is no bound.
func (c *checker) node(t *tree, n *node, low, high []byte, visit func(key, value []byte)) {
	c.ownNode(t, n.id)
	for i, l := range n.links {
		from, to := low, high
		if i > 0 {
			from = n.key(i)
		}
		if i+1 < len(n.links) {
			to = n.key(i + 1)
		}
		if n.level > 1 {
			child := t.readChild(n, i)
			c.expect(child.sum() == l.Link, "an index node is at odds with its link")
			c.node(t, child, from, to, visit)
			continue
		}
		if t.paged() {
			c.ownNode(t, l.ID)
		}
		run := t.run(n, i, &rows{})
		c.expect(int64(run.bytesOf(0, run.len())) == l.Size, "a run is not of the %d bytes that its link says", l.Size)
		for j := range run.len() {
			key, value := run.row(j)
			inRange := bytes.Compare(from, key) <= 0 && (to == nil || bytes.Compare(key, to) < 0)
			c.expect(inRange || !t.keyed(), "a row lies outside its run")
			if !t.paged() {
				c.own(key, value)
			}
			visit(key, value)
		}
	}
}

func (c *checker) ownNode(t *tree, id uint64) {
	c.expect(id < t.nextID, "node %d has an id that is still free", int64(id))
	key := nodeKey(id)
	c.disk.get(t.nodeSection(nil), key, func(value []byte) { c.own(key, value) })
}
