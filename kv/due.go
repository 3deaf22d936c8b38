package kv

import (
	"bytes"
	"hash/maphash"
	"sync"

	"github.com/cairndb/cairn/codec"
)

// DueKey is a key whose deadline, or that of one of its fields, may have passed.
type DueKey struct {
	DB   int
	Name []byte
}

// dueCursor is how far each keyspace's expiry index has been handed out. The index changes only at
// checkpoints, so without it each look would meet the same rows again, and later their tombstones.
type dueCursor struct {
	mu   sync.Mutex
	next map[uint32][]byte
	// restartedMs is when all of them last started over, which takes up any key that was passed but
	// not expired: after a failed read, a SWAPDB, or a step back of the clock.
	restartedMs int64
	caughtUp    bool
	failures    int // of reading an index, since the last time that none failed
	stripe      int // the last whose changed entries were looked at
}

const dueRestartMs = 60_000

// rewind makes sure that rows which a checkpoint has added are not passed over.
func (c *dueCursor) rewind(first map[uint32]int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for space, ms := range first {
		if key := codec.AppendTimed(nil, ms, nil); ms != 0 && bytes.Compare(key, c.next[space]) < 0 {
			c.next[space] = key
		}
	}
}

func (c *dueCursor) restart() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.next = nil
}

// Due returns up to about limit keys that are due, in memory or on disk, and whether there are more.
// Opening them in a transaction expires what has lapsed. It must not be called inside Run.
func (s *Store) Due(limit int) (due []DueKey, more bool, err error) {
	if s.holdsExpiry() || s.IsReplica() {
		return nil, false, nil
	}
	c, now := &s.dueCursor, s.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	err = s.dueOnDisk(now, limit/2+1, &due)
	for range s.stripes {
		if len(due) >= limit {
			return due, true, err
		}
		c.stripe = (c.stripe + 1) % len(s.stripes)
		s.withStripe(c.stripe, func(st *stripe) {
			due = s.dueInList(st, &st.frozen, now, due)
			due = s.dueInList(st, &st.dirty, now, due)
		})
	}
	return due, !c.caughtUp, err
}

// dueInList finds the changed entries that are due. The expiry index does not know their times yet.
func (s *Store) dueInList(st *stripe, list *dirtyList, now int64, due []DueKey) []DueKey {
	for block, first := range list.dues {
		if first == 0 || first >= now {
			continue
		}
		list.dues[block] = 0
		for i := block * dueBlock; i < min((block+1)*dueBlock, len(list.items)); i++ {
			e := list.items[i].e
			ms := e.due()
			if ms != 0 && ms < now {
				db, c := s.databaseOf(e.space), st.find(maphash.Bytes(s.nameSeed, e.name()), e.space, e.name())
				if db < 0 || c == nil || c.e != e {
					continue
				}
				due = append(due, DueKey{DB: db, Name: e.name()})
			}
			list.noteDue(i, ms)
		}
	}
	return due
}

func (s *Store) dueOnDisk(now int64, limit int, due *[]DueKey) (failure error) {
	c := &s.dueCursor
	if c.next == nil || now < c.restartedMs || now > c.restartedMs+dueRestartMs && c.caughtUp {
		c.next, c.restartedMs = map[uint32][]byte{}, now
	}
	s.filesMu.RLock()
	defer s.filesMu.RUnlock()
	budget := scanBudget{count: limit}
	defer func() { c.caughtUp = !budget.spent() }()
	for db, space := range s.keyspaces() {
		from := c.next[space.id]
		if space.keys.Load() == 0 || bytes.Compare(from, codec.AppendTimed(nil, now, nil)) >= 0 {
			continue
		}
		next, reached := []byte{0xFF}, int64(0)
		if len(from) > 0 {
			reached, _ = codec.SplitTimed(from)
		}
		err := attempt(func() {
			disk{s.db}.scan(codec.ExpirySection(nil, space.id), nil, from, func(key, _ []byte) bool {
				ms, name := codec.SplitTimed(key)
				if ms >= now || budget.spent() {
					next = bytes.Clone(codec.StoredKey(key))
					return false
				}
				budget.take(len(name))
				*due, reached = append(*due, DueKey{DB: db, Name: bytes.Clone(name)}), ms
				return true
			})
		})
		if err != nil {
			// A damaged block must not hide the rest. The steps past it grow, since its end is not known.
			failure, next = err, codec.AppendTimed(nil, min(reached+1<<min(2*c.failures, 42), now), nil)
		}
		c.next[space.id] = next
	}
	if c.failures++; failure == nil {
		c.failures = 0
	}
	return failure
}
