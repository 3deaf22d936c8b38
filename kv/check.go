package kv

import (
	"bytes"
	"fmt"
	"math"

	"github.com/cockroachdb/pebble/v2"

	"github.com/cairndb/cairn/codec"
)

// Check takes a checkpoint and verifies the rows on disk: the counts of keys, the expiry index, every
// large value's index, and that no row is left without an owner. No command may be running.
func (s *Store) Check() error {
	if err := s.Checkpoint(); err != nil {
		return err
	}
	tx := s.NewReplayTx()
	defer tx.reset()
	c := checker{tx: tx, view: tx.newView()}
	c.disk = disk{c.view.snapshot}
	return attempt(func() {
		c.disk.get(codec.ManifestSection(nil), nil, func(value []byte) { c.own(nil, value) })
		for _, space := range s.keyspaces() {
			c.keyspace(space)
		}
		total := c.countRows()
		c.expect(total == c.owned, "there are %d rows, but %d are accounted for", total, c.owned)
	})
}

type checker struct {
	tx    *Tx
	view  *view
	disk  disk
	key   []byte
	owned int64 // rows, parts included
}

func (c *checker) expect(ok bool, format string, numbers ...int64) {
	if ok {
		return
	}
	args := make([]any, len(numbers))
	for i, n := range numbers {
		args[i] = n
	}
	must(damaged(fmt.Sprintf(format, args...) + fmt.Sprintf(" (last key: %.100q)", c.key)))
}

func (c *checker) own(key, value []byte) {
	c.owned += int64(max(1, (max(len(key)-codec.MaxKey, 0)+len(value)+codec.PartSize-1)/codec.PartSize))
}

func (c *checker) countRows() (n int64) {
	iter, err := c.disk.NewIter(&pebble.IterOptions{})
	must(err)
	defer closeIter(iter)
	for ok := iter.First(); ok; ok = iter.Next() {
		n++
	}
	return n
}

func (c *checker) keyspace(space *keyspace) {
	var keys, expiring, subexpiring int64
	c.disk.scan(codec.KeySection(nil, space.id), nil, nil, func(name, row []byte) bool {
		c.key = append(c.key[:0], name...)
		c.own(name, row)
		e := decodeEntry(space.id, name, row)
		keys++
		subexpiring += one(e.is(codec.FieldDeadlines))
		if e.deadline != 0 {
			expiring++
		}
		if e.due() != 0 {
			key := codec.AppendTimed(nil, e.due(), name)
			found := c.disk.get(codec.ExpirySection(nil, space.id), key, func(value []byte) { c.own(key, value) })
			c.expect(found, "the expiry index lacks a key")
		}
		switch {
		case e.is(codec.Large):
			c.object(e)
		case e.kind() != KindString:
			p := pack(e.payload())
			count, err := codec.CountRecords(p[min(packHeader, len(p)):])
			c.expect(err == nil && count > 0 && count == p.len(), "a packed value has %d elements, not %d", int64(count), int64(p.len()))
		}
		return true
	})
	c.expect(keys == space.keys.Load(), "a database has %d keys, not %d", keys, space.keys.Load())
	c.expect(expiring == space.expiring.Load(), "%d keys have a deadline, not %d", expiring, space.expiring.Load())
	counted := space.subexpiring.Load()
	c.expect(subexpiring == counted || counted < math.MinInt32, "%d hashes have fields with deadlines, not %d", subexpiring, counted)
}

func (c *checker) object(e *entry) {
	o := newObject(c.tx.store, codec.ObjectName{Space: e.space, Object: codec.DecodeHandle(e.payload()).Object}, e.kind())
	o.view, o.tx = c.view, c.tx
	if e.kind() == KindStream {
		c.stream(e, o)
		return
	}
	members, order := o.tree(mainTree), o.tree(orderTree)
	c.expect(members.count > 0 || e.kind() == KindString, "a collection is empty")

	ordered := int64(0)
	c.tree(members, func(key, value []byte) {
		var orderKey []byte
		switch e.kind() {
		case KindZSet:
			orderKey = codec.AppendOrderKey(nil, codec.Score(value), key[codec.MemberHashSize:])
		case KindHash:
			if deadline, _ := codec.SplitFieldValue(value); deadline != NoDeadline {
				c.expect(e.fieldDue() != 0 && e.fieldDue() <= deadline, "a field lapses before its hash is due")
				orderKey = codec.AppendTimed(nil, deadline, key[codec.MemberHashSize:])
			}
		default:
		}
		if orderKey != nil {
			ordered++
			c.expect(c.disk.get(order.elementSection(nil), orderKey, func([]byte) {}), "a member is missing from the order")
		}
	})
	c.tree(order, func(_, _ []byte) {})
	c.expect(order.count == ordered, "the order has %d rows for %d members", order.count, ordered)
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
