package commands

import (
	"cmp"
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cairndb/cairn/kv"
)

const keyIndexShards = 64

var keyIndexSeed = maphash.MakeSeed()

// keyIndex finds the sessions that watch a key, or that wait for it. It goes by
// name and is apart from the store, so eviction does not touch it. A session
// joins while it has the key locked, and so misses no change.
type keyIndex struct {
	clients atomic.Int64
	shards  [keyIndexShards]keyIndexShard
}

type keyIndexShard struct {
	mu      sync.Mutex
	queues  map[string]*keyQueue
	tickets uint64
	_       [40]byte // keeps shards on separate cache lines
}

// keyQueue is the claims on one name, in all databases.
type keyQueue struct {
	name    string
	shard   *keyIndexShard
	serving sync.Mutex // held while its blocked clients are served

	// The shard's lock guards the rest.
	claims  []claim // oldest first
	varied  bool    // they may differ in what they wait for
	signals int     // changes that blocked clients have yet to be offered
}

// claim is one session's interest in one key.
type claim struct {
	session *Session
	db      int
	ticket  uint64

	// For a blocked client:
	round   uint64 // which of the session's waits, from 1
	kind    kv.Kind
	onNoKey bool
}

// place is where a session's claim stands.
type place struct {
	queue  *keyQueue
	ticket uint64
}

func (x *keyIndex) inUse() bool { return x.clients.Load() > 0 }

// lock locks a name's shard, and returns it with the name's queue, if it has one.
func (x *keyIndex) lock(name []byte) (*keyIndexShard, *keyQueue) {
	shard := &x.shards[maphash.Bytes(keyIndexSeed, name)%keyIndexShards]
	shard.mu.Lock()
	return shard, shard.queues[string(name)]
}

// join adds a claim, unless the session has one on that key.
func (x *keyIndex) join(name []byte, c claim) (p place, added bool) {
	shard, q := x.lock(name)
	defer shard.mu.Unlock()
	if q == nil {
		if shard.queues == nil {
			shard.queues = map[string]*keyQueue{}
		}
		q = &keyQueue{name: string(name), shard: shard}
		shard.queues[q.name] = q
	}
	if n := len(q.claims); n > 0 {
		last, earlier := &q.claims[n-1], q.claims
		if c.round > 0 {
			earlier = earlier[n-1:] // A wait makes all its claims at once.
		}
		if slices.ContainsFunc(earlier, func(old claim) bool { return old.session == c.session && old.db == c.db }) {
			return place{}, false
		}
		q.varied = q.varied || last.db != c.db || last.kind != c.kind || last.onNoKey != c.onNoKey
	}
	shard.tickets++
	c.ticket = shard.tickets
	q.claims = append(q.claims, c)
	return place{q, c.ticket}, true
}

func (p place) leave() {
	q := p.queue
	q.shard.mu.Lock()
	defer q.shard.mu.Unlock()
	if i := q.position(p.ticket); i == 0 {
		q.claims[0], q.claims = claim{}, q.claims[1:]
	} else {
		q.claims = slices.Delete(q.claims, i, i+1)
	}
	if len(q.claims) == 0 {
		delete(q.shard.queues, q.name)
	}
}

// position returns the index of the first claim with this ticket or a later one. It needs the shard's lock.
func (q *keyQueue) position(ticket uint64) int {
	i, _ := slices.BinarySearchFunc(q.claims, ticket, func(c claim, ticket uint64) int { return cmp.Compare(c.ticket, ticket) })
	return i
}

// each visits every queue with its shard locked.
func (x *keyIndex) each(visit func(*keyQueue)) {
	if !x.inUse() {
		return
	}
	for i := range x.shards {
		shard := &x.shards[i]
		shard.mu.Lock()
		for _, q := range shard.queues {
			visit(q)
		}
		shard.mu.Unlock()
	}
}

// countKeys returns how many keys have a claim, and how many have one that deletion wakes.
func (x *keyIndex) countKeys() (all, onNoKey int64) {
	wakes := map[int]bool{} // by database
	x.each(func(q *keyQueue) {
		clear(wakes)
		for _, c := range q.claims {
			if c.onNoKey && !wakes[c.db] {
				onNoKey++
			}
			wakes[c.db] = wakes[c.db] || c.onNoKey
		}
		all += int64(len(wakes))
	})
	return all, onNoKey
}
