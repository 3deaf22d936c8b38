package kv

import (
	"errors"
	"math"
	"slices"
	"sync"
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
	// deadlines is the sum of the keys' deadlineSeconds, and likewise far below zero if that was never taken.
	// deadlinesMu keeps it in step with expiring.
	deadlines   atomic.Int64
	deadlinesMu sync.Mutex
	slots       slotCounts // in a slotted store
}

// uncounted starts a count that an older manifest lacks.
const uncounted = math.MinInt64 / 2

// deadlineSeconds is a deadline's part in their sum. One past the year 2242 counts as then, so that the sum fits.
func deadlineSeconds(deadlineMs int64) int64 { return min(max(deadlineMs/1000, 0), 1<<33) }

// describe returns the counts for a manifest. Nothing may be changing them.
func (k *keyspace) describe() codec.Keyspace {
	return codec.Keyspace{ID: k.id, Keys: k.keys.Load(), Expiring: k.expiring.Load(), Subexpiring: k.subexpiring.Load(), DeadlineSeconds: k.deadlines.Load()}
}

// restore takes the counts of the rows on disk.
func (k *keyspace) restore(stored codec.Keyspace) {
	known := func(count, among int64) int64 {
		if count < 0 && among > 0 {
			return uncounted
		}
		return max(count, 0)
	}
	k.keys.Store(stored.Keys)
	k.expiring.Store(stored.Expiring)
	k.subexpiring.Store(known(stored.Subexpiring, stored.Keys))
	k.deadlines.Store(known(stored.DeadlineSeconds, stored.Expiring))
	k.partial.Store(stored.Keys > 0)
}

// countChange is what a transaction adds to a keyspace's counts. Size shows it only once the transaction
// is whole and in the journal.
type countChange struct {
	space                                  *keyspace
	keys, expiring, subexpiring, deadlines int64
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
			c.deadlines += change.deadlines
			return
		}
	}
	tx.counts = append(tx.counts, change)
}

func (tx *Tx) publishCounts() {
	for _, c := range tx.counts {
		if c.keys != 0 {
			c.space.keys.Add(c.keys)
		}
		if c.expiring|c.deadlines != 0 {
			c.space.deadlinesMu.Lock()
			c.space.expiring.Add(c.expiring)
			c.space.deadlines.Add(c.deadlines)
			c.space.deadlinesMu.Unlock()
		}
		if c.subexpiring != 0 {
			c.space.subexpiring.Add(c.subexpiring)
		}
	}
	if tx.counts = tx.counts[:0]; len(tx.slotChanges) > 0 {
		tx.publishSlotCounts()
	}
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

func (s *Store) loadKeyspaces(m *codec.Manifest) {
	var spaces []*keyspace
	for _, k := range m.Databases {
		space := &keyspace{id: k.ID}
		space.restore(k)
		spaces = append(spaces, space)
	}
	for db, counts := range m.Slots {
		for _, c := range counts {
			spaces[db].slots.add(c.Slot, c.Keys)
		}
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

// AverageTTLMs is the mean time that a database's keys with a deadline have left, or up to a second less.
// It is 0 if there are none, or if they were stored before their deadlines were summed.
func (s *Store) AverageTTLMs(db int) int64 {
	space := s.keyspaces()[db]
	space.deadlinesMu.Lock()
	sum, keys := space.deadlines.Load(), space.expiring.Load()
	space.deadlinesMu.Unlock()
	if sum <= 0 || keys <= 0 {
		return 0
	}
	return max(sum/keys*1000+sum%keys*1000/keys-s.Now(), 0)
}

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
	tx.dropParked(db)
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
