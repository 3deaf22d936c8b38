package kv

import (
	"bytes"
	"hash/maphash"
	"runtime"
	"slices"
	"sync"

	"github.com/cairndb/cairn/codec"
)

// Reading ahead fetches the rows that a session's next commands will miss, all at once and with no lock
// held. The commands then find them where they would have read the disk.
//
// A row that is not in memory has not changed since the last committed checkpoint. So a fetched row
// stays true for as long as no other checkpoint commits.

const (
	// maxAhead is the most rows that are fetched at once.
	maxAhead = 1024
	// aheadBytes bounds the values that are kept. The others have at least reached the caches.
	aheadBytes = 256 << 10
	// coldCommands is for how many commands a transaction counts as Cold after it has read a row.
	coldCommands = 64
)

// ahead is one transaction's fetched rows.
type ahead struct {
	store     *Store
	committed uint32
	rows      []fetch
	next      int // the row most likely to be asked for
	running   sync.WaitGroup

	mu     sync.Mutex
	keys   []byte
	values []byte
}

// fetch is one row. Its bytes are in the ahead's.
type fetch struct {
	ahead        *ahead
	section, key []byte
	value        []byte
	found, known bool
	coming       bool // the device has started on it
}

var aheads = sync.Pool{New: func() any { return new(ahead) }}

// Cold reports whether the transaction's commands have lately needed rows from the disk.
func (tx *Tx) Cold() bool { return tx.cold > 0 }

// Expect says that a command will soon open a key of the selected database, and, unless member is nil,
// look that up in it. It reports whether there is room for more. It must not be called inside Run.
func (tx *Tx) Expect(name, member []byte) (more bool) {
	s := tx.store
	s.gate[tx.gate].RLock()
	defer s.gate[tx.gate].RUnlock()
	space := s.keyspaces()[tx.db]
	if s.closure.Load() != nil || len(name)+len(member) > codec.MaxKey {
		return false
	}
	hash := maphash.Bytes(s.nameSeed, name)
	st := &s.stripes[s.stripeOf(hash)]
	st.mu.Lock()
	defer st.mu.Unlock()
	switch c := st.find(hash, space.id, name); {
	case c == nil && space.partial.Load():
		tx.want(tx.keyRow(space.id, name))
	case c != nil && member != nil && c.e.is(codec.Large) && c.e.kind() >= KindSet && c.e.kind() <= KindHash:
		id := codec.DecodeHandle(c.e.payload()).Object
		if tx.keyBuf = codec.AppendMemberKey(tx.keyBuf[:0], s.memberSeed, member); !s.knowsMember(id, tx.keyBuf) {
			tx.want(codec.ElementSection(tx.section[:0], space.id, id, mainTree), tx.keyBuf)
		}
	}
	return tx.ahead == nil || !tx.ahead.full()
}

// knowsMember reports whether memory can tell if a key is in an object's main tree.
func (s *Store) knowsMember(id uint64, key []byte) bool {
	shard := s.objectShard(id)
	shard.mu.Lock()
	o := shard.objects[id]
	shard.mu.Unlock()
	if o == nil {
		return false
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	n := o.trees[mainTree].root
	for n != nil && n.level > 0 {
		l := &n.links[n.linkFor(key)]
		if n.level == 1 && (l.Count == 0 || l.complete()) {
			return true
		}
		n = l.node
	}
	if n == nil {
		return false
	}
	_, known := n.search(0, key)
	return known
}

func (tx *Tx) want(section, key []byte) {
	if tx.ahead == nil {
		tx.ahead = tx.store.newAhead()
	}
	tx.ahead.want(section, key)
}

func (s *Store) newAhead() *ahead {
	a := aheads.Get().(*ahead)
	a.store = s
	return a
}

func (a *ahead) want(section, key []byte) {
	// The members of one command, and commands that follow each other, often share a key's row.
	const lately = 4
	if slices.ContainsFunc(a.rows[max(len(a.rows)-lately, 0):], func(f fetch) bool { return f.is(section, key) }) {
		return
	}
	at := len(a.keys)
	a.keys = append(append(a.keys, section...), key...)
	a.rows = append(a.rows, fetch{ahead: a, section: a.keys[at:][:len(section):len(section)], key: a.keys[at+len(section):]})
}

// ReadAhead fetches what Expect has found missing. It is kept until DropAhead.
func (tx *Tx) ReadAhead() {
	a, s := tx.ahead, tx.store
	if a == nil {
		return
	}
	s.filesMu.RLock()
	defer s.filesMu.RUnlock()
	a.committed = s.committed.Load()
	a.fetch(tx.locked)
}

// fetch starts all of the reads, and then waits for them.
func (a *ahead) fetch(urgent bool) {
	s, coming := a.store, 0
	for i := range a.rows {
		f := &a.rows[i]
		switch f.peek() {
		case rowComing:
			f.coming, coming = true, coming+1
		case rowUnknown:
			a.running.Add(1)
			s.fetchers.start(f, urgent)
		}
	}
	if coming > 0 {
		s.fetchers.awaitDevice(coming, func() {
			for i := range a.rows {
				if f := &a.rows[i]; f.coming {
					f.read()
				}
			}
		})
	}
	a.running.Wait()
}

// readDeclared precedes the read of a key's row. If the command has other keys that are not in memory,
// it fetches them all at once.
func (tx *Tx) readDeclared() {
	if tx.declaredAhead--; len(tx.refs) < 3 || tx.declaredAhead > 0 || tx.ahead != nil && tx.ahead.next < len(tx.ahead.rows) && !tx.ownsAhead {
		return
	}
	tx.DropAhead()
	tx.declaredAhead, tx.ownsAhead = 0, true
	for _, r := range tx.refs {
		space := tx.store.keyspaces()[max(r.db, 0)]
		if r.e == nil && r.stripe.find(r.hash, space.id, r.name) == nil && len(r.name) <= codec.MaxKey {
			tx.want(tx.keyRow(space.id, r.name))
			if tx.declaredAhead++; tx.ahead.full() {
				break
			}
		}
	}
	tx.declaredAhead = max(tx.declaredAhead, len(tx.refs)/maxAhead) // Each look goes through all of the keys.
	tx.ReadAhead()
}

func (a *ahead) full() bool { return len(a.rows) >= maxAhead || len(a.keys) >= aheadBytes }

// DropAhead forgets the rows that were expected or fetched.
func (tx *Tx) DropAhead() {
	if tx.ahead != nil {
		tx.ahead.recycle()
		tx.ahead = nil
	}
}

func (a *ahead) recycle() {
	clear(a.rows)
	a.store, a.rows, a.next, a.keys, a.values = nil, a.rows[:0], 0, a.keys[:0], a.values[:0]
	aheads.Put(a)
}

// peek and read pass over a failure. The command meets it again, and reports it.
func (f *fetch) peek() (v verdict) {
	err := attempt(func() { v = f.ahead.store.peek(f.section, f.key, false, f.keep) })
	f.known = err == nil && (v == rowAbsent || f.found)
	return v
}

func (f *fetch) read() {
	exists := false
	err := attempt(func() { exists = f.ahead.store.lookUp(f.section, f.key, f.keep) })
	f.known = err == nil && exists == f.found
}

func (f *fetch) keep(value []byte) {
	a := f.ahead
	a.mu.Lock()
	defer a.mu.Unlock()
	if at := len(a.values); at+len(value) <= aheadBytes {
		a.values = append(a.values, value...)
		f.value, f.found = a.values[at:], true
	}
}

// get visits the value of one of the store's rows, if it exists. The row must not be known to memory.
func (tx *Tx) get(section, key []byte, visit func(value []byte)) (found bool) {
	tx.spendRead(0)
	if f := tx.fetched(section, key); f != nil {
		found = f.show(visit)
	} else {
		found = tx.fetchOne(section, key, visit)
	}
	if found {
		tx.cold = coldCommands
	}
	return found
}

func (f *fetch) is(section, key []byte) bool {
	return bytes.Equal(f.key, key) && bytes.Equal(f.section, section)
}

func (f *fetch) show(visit func(value []byte)) bool {
	if f.found {
		visit(f.value)
	}
	return f.found
}

// fetchOne is for a row whose key is locked, so that it stays true whatever commits meanwhile.
func (tx *Tx) fetchOne(section, key []byte, visit func(value []byte)) (found bool) {
	s := tx.store
	switch v := s.peek(section, key, false, visit); {
	case v == rowComing:
		s.fetchers.awaitDevice(1, func() { found = s.lookUp(section, key, visit) })
		return found
	case v != rowUnknown:
		return v == rowFound
	case !tx.background && crowded():
		a := s.newAhead()
		defer a.recycle()
		a.want(section, key)
		if a.fetch(true); a.rows[0].known {
			return a.rows[0].show(visit)
		}
	}
	return s.lookUp(section, key, visit)
}

// crowded reports whether there are so many goroutines that sessions must leave Pebble to the fetchers.
// A read through it takes some 40 KB, most of it as stack that the reader then keeps.
func crowded() bool { return runtime.NumGoroutine() > 4*maxFetchers }

func (tx *Tx) fetched(section, key []byte) *fetch {
	a := tx.ahead
	if a == nil || a.committed != tx.store.committed.Load() {
		return nil
	}
	// The commands ask in the order in which they were expected, but for rows that others have read since.
	const reach = 32
	near := a.rows[a.next:min(a.next+reach, len(a.rows))]
	i := slices.IndexFunc(near, func(f fetch) bool { return f.is(section, key) })
	if i < 0 {
		return nil
	}
	if a.next += i + 1; !near[i].known {
		return nil
	}
	return &near[i]
}
