package kv

import (
	"cmp"
	"maps"
	"slices"

	"github.com/cairndb/cairn/codec"
)

// A parked value is built by several commands, and is no key's until the last of them. It lies under a key's name,
// whose lock guards it, but nothing that reads or counts keys sees it. Checkpoints keep it in the manifest, so that
// a replay or a replica can go on from any point.
//
// All of the methods on Tx need Write, and the name declared.

type parkingPlace struct {
	space uint32
	name  string
}

// ParkedName locates a parked value.
type ParkedName struct {
	DB   int
	Name string
}

// Parked lists the values that are parked.
func (s *Store) Parked() (names []ParkedName) {
	s.pending.mu.Lock()
	defer s.pending.mu.Unlock()
	for place := range s.pending.parked {
		if db := s.databaseOf(place.space); db >= 0 {
			names = append(names, ParkedName{db, place.name})
		}
	}
	return names
}

func (tx *Tx) placeOf(db int, name []byte) parkingPlace {
	return parkingPlace{tx.store.keyspaces()[db].id, string(name)}
}

// swapParked puts e in a place, or with nil frees it. It returns what was there, or nil.
func (s *Store) swapParked(place parkingPlace, e *entry) *entry {
	p := &s.pending
	p.mu.Lock()
	defer p.mu.Unlock()
	old := p.parked[place]
	switch {
	case e == nil:
		delete(p.parked, place)
	case p.parked == nil:
		p.parked = map[parkingPlace]*entry{place: e}
	default:
		p.parked[place] = e
	}
	return old
}

// IsParked reports whether a value, which may be empty, is parked under a name.
func (tx *Tx) IsParked(name []byte) bool {
	p := &tx.store.pending
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.parked[tx.placeOf(tx.db, name)] != nil
}

// Park starts an empty value under a name, in place of any that is parked there.
func (tx *Tx) Park(name []byte) { tx.takeParked(tx.db, name, missing) }

// Unpark returns a parked value as a scratch key, and frees its place. That is a change.
func (tx *Tx) Unpark(name []byte) Key { return tx.takeParked(tx.db, name, nil) }

// takeParked counts as a change, so no checkpoint can come while the value is in neither a place nor a key.
func (tx *Tx) takeParked(db int, name []byte, left *entry) Key {
	k := tx.scratchIn(db)
	k.r.e = cmp.Or(tx.store.swapParked(tx.placeOf(db, name), left), missing)
	tx.changed = true
	return k
}

// GrowParked lets fill add to a value that IsParked. It never pauses, so fill must add little.
// If fill or a read fails, the value is emptied and nothing is journaled. It must then be given up.
func (tx *Tx) GrowParked(name []byte, fill func(Key) error) error {
	k, grown := tx.takeParked(tx.db, name, missing), false
	// A replay cannot give up what the commands after it need.
	defer func() { tx.changed = grown || tx.replay }()
	if err := fill(k); err != nil {
		return err
	}
	r := k.r
	if r.large() {
		tx.store.setUnpublished(codec.ObjectName{Space: r.space.id, Object: r.handle().Object}, false)
	}
	tx.store.swapParked(tx.placeOf(tx.db, name), r.e)
	r.e, grown = missing, true
	return nil
}

// dropParked comes before a database is flushed.
func (tx *Tx) dropParked(db int) {
	for _, parked := range tx.store.Parked() {
		if parked.DB == db {
			tx.takeParked(db, []byte(parked.Name), nil).Delete()
		}
	}
}

// describeParked needs the gate alone, and the lock on pending.
func (s *Store) describeParked() (all []codec.Parked) {
	for _, place := range slices.SortedFunc(maps.Keys(s.pending.parked), func(a, b parkingPlace) int {
		return cmp.Or(cmp.Compare(a.space, b.space), cmp.Compare(a.name, b.name))
	}) {
		e := s.pending.parked[place]
		all = append(all, codec.Parked{Space: place.space, Name: []byte(place.name), Form: e.form(), Payload: slices.Clone(e.value())})
	}
	return all
}

func (s *Store) loadParked(all []codec.Parked) {
	s.pending.mu.Lock()
	clear(s.pending.parked)
	s.pending.mu.Unlock()
	for _, p := range all {
		e := newEntry(p.Space, nil, len(p.Payload))
		e.setShape(p.Form, len(p.Payload))
		copy(e.value(), p.Payload)
		s.swapParked(parkingPlace{p.Space, string(p.Name)}, e)
	}
}

// parked checks the values that are parked in a keyspace.
func (c *checker) parked(space *keyspace) {
	p := &c.tx.store.pending
	p.mu.Lock()
	all := maps.Clone(p.parked)
	p.mu.Unlock()
	for place, e := range all {
		if place.space == space.id && e.kind() != KindNone {
			c.value(e)
		}
	}
}
