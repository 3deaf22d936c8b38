package kv

import (
	"bytes"
	"iter"
	"math"
	"math/rand/v2"
	"sync"

	"github.com/cairndb/cairn/codec"
)

// position is how far a SCAN has come. It first has each stripe's changed keys listed, once, and
// then walks the names. A key that exists throughout is thus listed, or on disk, from then on.
type position struct {
	stripe int
	from   []byte // a stored key
}

// cursorTable maps SCAN's cursors to positions. It is bounded, and forgets the oldest first.
// Cursors that have been used are kept apart, so that a busy walk does not push out an idle one's.
type cursorTable struct {
	mu           sync.Mutex
	unused, used recentCursors
}

// recentCursors holds two generations of up to maxCursorBytes each.
type recentCursors struct {
	young, old map[uint64]position
	bytes      int
}

const maxCursorBytes = 1 << 20

func (p position) bytes() int { return 64 + len(p.from) }

func (r *recentCursors) put(cursor uint64, p position) {
	if r.young == nil || r.bytes > maxCursorBytes {
		r.young, r.old, r.bytes = map[uint64]position{}, r.young, 0
	}
	r.young[cursor] = p
	r.bytes += p.bytes()
}

func (r *recentCursors) take(cursor uint64) (position, bool) {
	if p, ok := r.young[cursor]; ok {
		delete(r.young, cursor)
		r.bytes -= p.bytes()
		return p, true
	}
	p, ok := r.old[cursor]
	delete(r.old, cursor)
	return p, ok
}

// find returns a cursor's position, or the start for one that it does not know.
func (t *cursorTable) find(cursor uint64) position {
	t.mu.Lock()
	defer t.mu.Unlock()
	p, ok := t.unused.take(cursor)
	if !ok {
		p, ok = t.used.take(cursor)
	}
	if ok {
		t.used.put(cursor, p)
	}
	return p
}

// issue returns a cursor that JavaScript's numbers can hold.
func (t *cursorTable) issue(p position) uint64 {
	cursor := 1 + rand.Uint64N(1<<53-1)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unused.put(cursor, p)
	return cursor
}

// listPerCall bounds how many changed keys one call adds to the listing.
const listPerCall = 16 << 10

// Scan visits the live keys among about count that start with prefix, and returns the next cursor,
// which is 0 at the end. It needs no declared keys, and must have none.
func (tx *Tx) Scan(cursor uint64, prefix []byte, count int, visit func(name []byte, kind Kind)) uint64 {
	const deadPerLive = 10
	s := tx.store
	stripe, from := 0, []byte(nil)
	if cursor != 0 {
		p := s.cursors.find(cursor)
		stripe, from = p.stripe, p.from
	}
	stripe, now := s.catchUp(stripe, max(count, listPerCall))
	if stripe < len(s.stripes) {
		return s.cursors.issue(position{stripe: stripe})
	}

	space := s.keyspaces()[tx.db].id
	next, budget, dead := uint64(0), scanBudget{count: count}, 0
	now.walkNames(disk{s.db}, s.namesWith(space, prefix, from), func(key, row []byte) bool {
		name, kind := s.order.Name(key), KindNone
		if bytes.HasPrefix(name, prefix) {
			kind = tx.peekKind(space, key, row)
		}
		if budget.spent() && kind != KindNone || dead > max(1024, deadPerLive*min(count, 1<<16)) {
			next = s.cursors.issue(position{stripe: stripe, from: bytes.Clone(codec.StoredKey(key))})
			return false
		}
		if kind == KindNone {
			dead++
			return true
		}
		budget.take(len(name))
		visit(name, kind)
		return true
	})
	return next
}

// Keys returns the live keys that start with prefix and match, as they are at one moment, and their
// number. It needs Alone, and releases that before it reads the disk: it ends the use of the store.
func (tx *Tx) Keys(prefix []byte, match func(name []byte) bool) (int, iter.Seq[[]byte]) {
	s := tx.store
	return tx.listAtOnce(s.namesWith(s.keyspaces()[tx.db].id, prefix, nil), math.MaxInt,
		func(form codec.Form, deadline int64) bool { return tx.liveKind(form, deadline) != KindNone },
		func(name []byte) bool { return bytes.HasPrefix(name, prefix) && match(name) })
}

// listAtOnce is Keys for up to limit of a range's keys. counts says whether a key's head is that of one to list.
func (tx *Tx) listAtOnce(names nameRange, limit int, counts func(form codec.Form, deadline int64) bool, match func(name []byte) bool) (int, iter.Seq[[]byte]) {
	s := tx.store
	_, now := s.catchUp(0, math.MaxInt)
	var live []bool
	for c := now.cursor(names); ; {
		item, ok := c.takeUpTo(nil)
		if !ok {
			break
		}
		live = append(live, counts(tx.peek(names.space, item.key(s.order), nil)))
	}
	snapshot := disk{tx.newView().snapshot}
	tx.finish()

	walk := func(yield func([]byte) bool) {
		rest, left := live, limit
		now.walkNames(snapshot, names, func(key, row []byte) bool {
			name, exists := now.order.Name(key), false
			if row == nil {
				exists, rest = rest[0], rest[1:]
			} else {
				exists = counts(rowHead(row))
			}
			if !exists || !match(name) {
				return true
			}
			left--
			return yield(name) && left > 0
		})
	}

	// The reply starts with the count. Few names are kept from counting them, and many are read again.
	var few rows
	count := 0
	for name := range walk {
		if count++; len(few.data) < s.layout.streamBytes {
			few.add(name, nil, 0)
		}
	}
	return count, func(yield func([]byte) bool) {
		if few.len() == count {
			for i := 0; i < count && yield(few.key(i)); {
				i++
			}
			return
		}
		walk(func(name []byte) bool {
			tx.pause(0)
			return yield(name)
		})
	}
}
