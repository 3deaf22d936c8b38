package kv

import (
	"bytes"
	"hash/maphash"
	"sync"
	"sync/atomic"

	"github.com/tidwall/btree"

	"github.com/cairndb/cairn/codec"
)

// listing orders the names of the keys that have changed since the last committed checkpoint, so that
// walks in row order can merge them with Pebble's. Writers only leave a mark: a walk adds what the
// stripes' dirty lists have gained since the last one.
type listing struct {
	mu              sync.Mutex // after the gate, and before a stripe
	current, frozen *nameTree
	// behind marks the stripes that may have gained some. It changes under their locks.
	behind []atomic.Bool
}

type nameTree = btree.BTreeG[listedName]

type listedName struct {
	space  uint32
	stored []byte
	e      *entry // only its name may be used
}

// key returns its row key.
func (n listedName) key(order codec.KeyOrder) []byte {
	if len(n.stored) <= codec.MaxKey {
		return n.stored
	}
	return order.RowKey(n.e.name())
}

func newNameTree() *nameTree {
	return btree.NewBTreeGOptions(func(a, b listedName) bool {
		return a.space < b.space || a.space == b.space && bytes.Compare(a.stored, b.stored) < 0
	}, btree.Options{NoLocks: true})
}

func (l *listing) startEpoch() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.frozen, l.current = l.current, nil
}

func (l *listing) dropFrozen() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.frozen = nil
}

// listed is the listing at one moment.
type listed struct {
	trees [2]*nameTree
	order codec.KeyOrder
}

// catchUp lists the changed keys of the stripes from the given one on, until it has added about limit.
// It returns the next stripe, and the listing. The caller holds the gate and no stripe.
func (s *Store) catchUp(from, limit int) (next int, now listed) {
	l := &s.listing
	l.mu.Lock()
	defer l.mu.Unlock()
	add := func(tree **nameTree, list *dirtyList) {
		for ; list.listed < len(list.items); list.listed++ {
			if *tree == nil {
				*tree = newNameTree()
			}
			e := list.items[list.listed].e
			(*tree).Set(listedName{space: e.space, stored: codec.StoredKey(s.order.RowKey(e.name())), e: e})
			limit--
		}
	}
	for next = from; next < len(s.stripes) && limit > 0; next++ {
		if !l.behind[next].Load() {
			continue
		}
		st := &s.stripes[next]
		st.mu.Lock()
		l.behind[next].Store(false)
		add(&l.current, &st.dirty)
		add(&l.frozen, &st.frozen)
		st.mu.Unlock()
	}
	now.order = s.order
	for i, tree := range [...]*nameTree{l.current, l.frozen} {
		if tree != nil {
			now.trees[i] = tree.Copy()
		}
	}
	return next, now
}

// listedCursor goes through the union of a listing's two trees.
type listedCursor struct {
	names nameRange
	iters [2]btree.IterG[listedName]
	valid [2]bool
}

func (l listed) cursor(names nameRange) *listedCursor {
	c := &listedCursor{names: names}
	for i, tree := range l.trees {
		if tree != nil {
			c.iters[i] = tree.Iter()
			c.valid[i] = c.iters[i].Seek(listedName{space: names.space, stored: names.from})
		}
	}
	return c
}

// takeUpTo returns the next name, unless there is none or it lies past a stored key. Nil is no bound.
func (c *listedCursor) takeUpTo(bound []byte) (least listedName, ok bool) {
	for i := range c.iters {
		if !c.valid[i] {
			continue
		}
		item := c.iters[i].Item()
		c.valid[i] = item.space == c.names.space && bytes.HasPrefix(item.stored, c.names.prefix)
		if c.valid[i] && (!ok || bytes.Compare(item.stored, least.stored) < 0) {
			least, ok = item, true
		}
	}
	if !ok || bound != nil && bytes.Compare(least.stored, bound) > 0 {
		return least, false
	}
	later := c.names.skip(least.stored)
	for i := range c.iters {
		switch {
		case !c.valid[i]:
		case later != nil:
			c.valid[i] = c.iters[i].Seek(listedName{space: c.names.space, stored: later})
		case bytes.Equal(c.iters[i].Item().stored, least.stored):
			c.valid[i] = c.iters[i].Next()
		}
	}
	return least, true
}

// walkNames visits, in stored order, the row keys of the names that are listed or on disk, until visit returns false.
// The row is nil for a listed name: what the disk has for it may be out of date.
func (l listed) walkNames(d disk, names nameRange, visit func(key, row []byte) bool) {
	c, more := l.cursor(names), true
	drain := func(bound []byte) (met bool) {
		for more {
			item, ok := c.takeUpTo(bound)
			if !ok {
				break
			}
			more, met = visit(item.key(l.order), nil), bytes.Equal(item.stored, bound)
		}
		return met
	}
	d.scanNames(names, func(key, row []byte) bool {
		stored := codec.StoredKey(key)
		if stored == nil {
			stored = []byte{}
		}
		if !drain(stored) && more {
			more = visit(key, row)
		}
		return more
	})
	drain(nil)
}

// liveKind is the type of a key with this form and deadline, or KindNone if it has lapsed.
func (tx *Tx) liveKind(form codec.Form, deadline int64) Kind {
	if deadline != 0 && !tx.replay && deadline < tx.Now() {
		return KindNone
	}
	return Kind(form & codec.KindMask)
}

func rowHead(row []byte) (form codec.Form, deadline int64) {
	form, deadline, _, err := codec.DecodeKeyValue(row)
	must(err)
	return form, deadline
}

// peek returns the form and deadline of a key that walkNames has visited. It leaves the hot tier as it is.
func (tx *Tx) peek(space uint32, key, row []byte) (form codec.Form, deadline int64) {
	s, name := tx.store, tx.store.order.Name(key)
	hash := maphash.Bytes(s.nameSeed, name)
	st := &s.stripes[s.stripeOf(hash)]
	st.mu.Lock()
	c := st.find(hash, space, name)
	if c != nil {
		form, deadline = c.e.form(), c.e.deadline
	}
	st.mu.Unlock()
	switch {
	case c != nil:
	case row != nil:
		form, deadline = rowHead(row)
	default:
		disk{s.db}.get(codec.KeySection(nil, space), key, func(row []byte) { form, deadline = rowHead(row) })
	}
	return form, deadline
}

// peekKind is the type of a key that walkNames has visited, if it is live.
func (tx *Tx) peekKind(space uint32, key, row []byte) Kind {
	return tx.liveKind(tx.peek(space, key, row))
}
