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
	// maxFetchers bounds the reads in flight.
	maxFetchers = 96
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
		tx.ahead = aheads.Get().(*ahead)
		tx.ahead.store = tx.store
	}
	a := tx.ahead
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
	handed := len(a.rows) - int(one(!crowded()))
	a.running.Add(handed)
	for i := range a.rows[:handed] {
		s.fetchers.start(&a.rows[i], tx.locked)
	}
	if handed < len(a.rows) {
		a.rows[handed].read()
	}
	a.running.Wait()
}

// crowded reports whether there are so many sessions that they must leave all reads to the fetchers.
// A read takes some 40 KB, most of it as stack that the reader then keeps.
func crowded() bool { return runtime.NumGoroutine() > 4*maxFetchers }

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
	if a := tx.ahead; a != nil {
		tx.ahead = nil
		clear(a.rows)
		a.store, a.rows, a.next, a.keys, a.values = nil, a.rows[:0], 0, a.keys[:0], a.values[:0]
		aheads.Put(a)
	}
}

func (f *fetch) read() {
	a, kept := f.ahead, true
	// The command meets a failure again, and reports it.
	err := attempt(func() {
		f.found = a.store.lookUp(f.section, f.key, func(value []byte) {
			a.mu.Lock()
			defer a.mu.Unlock()
			if at := len(a.values); at+len(value) > aheadBytes {
				kept = false
			} else {
				a.values = append(a.values, value...)
				f.value = a.values[at:]
			}
		})
	})
	f.known = err == nil && kept
}

// get visits the value of one of the store's rows, if it exists. The row must not be known to memory.
func (tx *Tx) get(section, key []byte, visit func(value []byte)) (found bool) {
	tx.spendRead(0)
	f := tx.fetched(section, key)
	if f == nil && !tx.background && crowded() {
		pipeline := tx.ahead
		tx.ahead = nil
		defer func() {
			tx.DropAhead()
			tx.ahead = pipeline
		}()
		tx.want(section, key)
		// Under the key's lock the row stays true, whatever commits meanwhile.
		if tx.ReadAhead(); tx.ahead.rows[0].known {
			f = &tx.ahead.rows[0]
		}
	}
	if f == nil {
		found = tx.store.lookUp(section, key, visit)
	} else if found = f.found; found {
		visit(f.value)
	}
	if found {
		tx.cold = coldCommands
	}
	return found
}

func (tx *Tx) fetched(section, key []byte) *fetch {
	a := tx.ahead
	if a == nil || a.committed != tx.store.committed.Load() {
		return nil
	}
	// The commands ask in the order in which they were expected, but for rows that others have read since.
	const reach = 32
	near := a.rows[a.next:min(a.next+reach, len(a.rows))]
	i := slices.IndexFunc(near, func(f fetch) bool { return bytes.Equal(f.key, key) && bytes.Equal(f.section, section) })
	if i < 0 {
		return nil
	}
	if a.next += i + 1; !near[i].known {
		return nil
	}
	return &near[i]
}

// fetchers are goroutines that outlive a read, since growing a stack to Pebble's depth costs as much as one.
type fetchers struct {
	once sync.Once
	// With short queues, a session would wait its turn for each row. Those who hold locks go first.
	queue, urgent chan *fetch
}

func (p *fetchers) start(f *fetch, urgent bool) {
	p.once.Do(func() {
		p.queue, p.urgent = make(chan *fetch, 16*maxAhead), make(chan *fetch, 4*maxAhead)
		for range maxFetchers {
			go func() {
				for f := p.next(); f != nil; f = p.next() {
					f.read()
					f.ahead.running.Done()
				}
			}()
		}
	})
	if urgent {
		p.urgent <- f
	} else {
		p.queue <- f
	}
}

// next returns nil after stop.
func (p *fetchers) next() (f *fetch) {
	select {
	case f = <-p.urgent:
		return f
	default:
	}
	select {
	case f = <-p.urgent:
	case f = <-p.queue:
	}
	return f
}

func (p *fetchers) stop() {
	if p.once.Do(func() {}); p.queue != nil {
		close(p.queue)
	}
}
