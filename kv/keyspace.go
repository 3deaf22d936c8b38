package kv

import (
	"errors"
	"math"
	"slices"
	"sync/atomic"

	"github.com/cairndb/cairn/codec"
)

// keyspace is the rows that a database number stands for. Ids are not reused.
type keyspace struct {
	id uint32
	// partial is set once a key may be on disk and not in memory. Until then a miss needs no read.
	partial  atomic.Bool
	_        [56]byte
	keys     atomic.Int64
	expiring atomic.Int64
	// subexpiring counts the hashes that have a time for their fields. It is far below zero if they were never counted.
	subexpiring atomic.Int64
}

// countChange is what a transaction adds to a keyspace's counts. Size shows it only once the transaction
// is whole and in the journal.
type countChange struct {
	space                       *keyspace
	keys, expiring, subexpiring int64
}

func one(yes bool) int64 {
	if yes {
		return 1
	}
	return 0
}

func (tx *Tx) count(change countChange) {
	for i := range tx.counts {
		if c := &tx.counts[i]; c.space == change.space {
			c.keys += change.keys
			c.expiring += change.expiring
			c.subexpiring += change.subexpiring
			return
		}
	}
	tx.counts = append(tx.counts, change)
}

func (tx *Tx) publishCounts() {
	for _, c := range tx.counts {
		c.space.keys.Add(c.keys)
		c.space.expiring.Add(c.expiring)
		if c.subexpiring != 0 {
			c.space.subexpiring.Add(c.subexpiring)
		}
	}
	tx.counts = tx.counts[:0]
}

// keyspaces is indexed by database. It changes only by being replaced, with the gate held alone.
func (s *Store) keyspaces() []*keyspace { return *s.spaces.Load() }

// databaseOf returns the number of the database with this keyspace, or -1 if it has been flushed.
func (s *Store) databaseOf(space uint32) int {
	return slices.IndexFunc(s.keyspaces(), func(k *keyspace) bool { return k.id == space })
}

func (s *Store) newKeyspace() *keyspace {
	s.nextSpace++
	return &keyspace{id: s.nextSpace - 1}
}

func (s *Store) loadKeyspaces(stored []codec.Keyspace) {
	var spaces []*keyspace
	for _, k := range stored {
		space := &keyspace{id: k.ID}
		space.keys.Store(k.Keys)
		space.expiring.Store(k.Expiring)
		if space.subexpiring.Store(max(k.Subexpiring, 0)); k.Subexpiring < 0 && k.Keys > 0 {
			space.subexpiring.Store(math.MinInt64 / 2)
		}
		space.partial.Store(k.Keys > 0)
		spaces = append(spaces, space)
	}
	for len(spaces) < s.opts.Databases {
		spaces = append(spaces, s.newKeyspace())
	}
	s.spaces.Store(&spaces)
}

// Databases is the number of databases.
func (s *Store) Databases() int { return len(s.keyspaces()) }

// NeedDatabases gives a staged store at least n databases. It must not be called inside Run.
func (s *Store) NeedDatabases(n int) {
	if n <= s.Databases() {
		return
	}
	s.gate.lock()
	defer s.gate.unlock()
	spaces := s.keyspaces()
	for len(spaces) < n {
		spaces = append(spaces, s.newKeyspace())
	}
	s.spaces.Store(&spaces)
}

// Subexpiring is the number of a database's hashes that the sweeper is due to visit for their fields.
// It is negative for a database that was filled before they were counted.
func (s *Store) Subexpiring(db int) int64 { return s.keyspaces()[db].subexpiring.Load() }

// Size is the number of keys in a database, and how many of them have a deadline.
func (s *Store) Size(db int) (keys, expiring int64) {
	space := s.keyspaces()[db]
	return space.keys.Load(), space.expiring.Load()
}

// Flush empties a database, in the same time for any size. It needs Write and Alone.
func (tx *Tx) Flush(db int) {
	s := tx.store
	if tx.observer != nil {
		tx.observer.Flushing(tx, db)
	}
	if old := s.keyspaces()[db]; old.keys.Load() > 0 {
		if s.nextSpace == math.MaxUint32 {
			must(errors.New("the store has used up its four billion flushes"))
		}
		spaces := slices.Clone(s.keyspaces())
		spaces[db] = s.newKeyspace()
		s.spaces.Store(&spaces)
		s.deleteKeyspace(old.id)
		tx.use.hold(spanBytes)
	}
	tx.changed = true
}

// Swap exchanges two databases. It needs Write and Alone.
func (tx *Tx) Swap(a, b int) {
	if tx.observer != nil {
		tx.observer.Swapping(tx, a, b)
	}
	spaces := slices.Clone(tx.store.keyspaces())
	spaces[a], spaces[b] = spaces[b], spaces[a]
	tx.store.spaces.Store(&spaces)
	tx.changed = true
}
