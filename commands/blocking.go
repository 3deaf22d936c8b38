package commands

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cairndb/cairn/kv"
)

// errYield ends a transaction that has done nothing, to be tried again once blocked clients are served.
var errYield = errors.New("blocked clients come first")

// blocking is the keys that sessions wait for.
//
// A command that changes such a key marks its queue as ready, while the key is
// locked. Afterwards it serves the queue, oldest claim first, each in a
// transaction of its own. A newcomer that gets the key in between finds the
// mark, lets go, and helps to serve. So nobody sees the state in between.
//
// Locks are taken in this order: keyQueue.serving, waiter.turn, the store's,
// waiter.mu, a shard's, readyMu.
type blocking struct {
	keyIndex
	readyCount atomic.Int64
	readyMu    sync.Mutex
	ready      map[*keyQueue]struct{}
}

func (b *blocking) anyReady() bool { return b.readyCount.Load() > 0 }

func (c *claim) wants(kind kv.Kind) bool { return c.kind == kind || c.onNoKey }

// changed signals a change that may let a blocked client go on.
func (b *blocking) changed(by *Session, c kv.Change) {
	// Whoever waits for a list or a sorted set needs it only to appear. And a
	// client that is served from a stream adds nothing for the others.
	grown := c.After != kv.KindList && c.After != kv.KindZSet && (by == nil || !by.waiter.served && by.running.Flags&wakesNobody == 0)
	if c.Before != c.After || c.Replaced || grown {
		b.signal(by, c.DB, c.Name, c.After)
	}
}

// signal marks a locked key as ready, if someone waits for it to be of this kind.
func (b *blocking) signal(by *Session, db int, name []byte, kind kv.Kind) {
	if !b.inUse() {
		return
	}
	shard, q := b.lock(name)
	defer shard.mu.Unlock()
	if q != nil && slices.ContainsFunc(q.claims, func(c claim) bool { return c.db == db && c.wants(kind) }) {
		b.markReady(by, q)
	}
}

// signalAll marks every key of two databases as ready.
func (b *blocking) signalAll(by *Session, first, second int) {
	b.each(func(q *keyQueue) {
		if slices.ContainsFunc(q.claims, func(c claim) bool { return c.db == first || c.db == second }) {
			b.markReady(by, q)
		}
	})
}

// markReady needs the shard's lock.
func (b *blocking) markReady(by *Session, q *keyQueue) {
	if q.signals++; q.signals == 1 {
		b.setReady(q, true)
	}
	if by == nil {
		go b.serve([]*keyQueue{q})
	} else if n := len(by.ready); n == 0 || by.ready[n-1] != q {
		by.ready = append(by.ready, q)
	}
}

func (b *blocking) setReady(q *keyQueue, ready bool) {
	b.readyMu.Lock()
	defer b.readyMu.Unlock()
	if ready {
		b.ready[q] = struct{}{}
	} else {
		delete(b.ready, q)
	}
	b.readyCount.Store(int64(len(b.ready)))
}

// noticeReady takes on the serving of a locked key, if it is ready.
func (s *Session) noticeReady(name []byte) {
	shard, q := s.server.blocking.lock(name)
	defer shard.mu.Unlock()
	if q != nil && q.signals > 0 {
		s.ready = append(s.ready, q)
	}
}

// mustYield reports whether a transaction that has just got its locks must let
// blocked clients go first. Its keys have been through noticeReady.
func (s *Session) mustYield(mode kv.Mode) bool {
	if b := &s.server.blocking; mode&kv.Alone != 0 {
		b.readyMu.Lock()
		for q := range b.ready {
			s.ready = append(s.ready, q)
		}
		b.readyMu.Unlock()
	}
	return len(s.ready) > 0
}

func (s *Session) serveReady() { s.ready = emptied(s.server.blocking.serve(s.ready)) }

// serve serves the queues, and then those that this makes ready. It returns them all.
func (b *blocking) serve(queues []*keyQueue) []*keyQueue {
	for i := 0; i < len(queues); i++ {
		q := queues[i]
		q.serving.Lock()
		for signals := b.settle(q, 0); signals > 0; signals = b.settle(q, signals) {
			queues = q.offer(queues)
		}
		q.serving.Unlock()
	}
	return queues
}

// settle takes away the signals that have been acted on, and returns how many are left.
func (b *blocking) settle(q *keyQueue, done int) int {
	q.shard.mu.Lock()
	defer q.shard.mu.Unlock()
	if q.signals -= done; q.signals == 0 && done > 0 {
		b.setReady(q, false)
	}
	return q.signals
}

// sighting is what a key was last seen to hold.
type sighting struct {
	db   int
	kind kv.Kind
}

// offer gives each claim its turn, and appends the queues that become ready.
func (q *keyQueue) offer(ready []*keyQueue) []*keyQueue {
	seen := sighting{db: -1}
	for c, ok := q.next(0, seen); ok; c, ok = q.next(c.ticket+1, seen) {
		ready = c.session.retry(q, c, &seen, ready)
	}
	return ready
}

// next returns the first claim from a ticket on that what was seen does not rule out.
func (q *keyQueue) next(ticket uint64, seen sighting) (claim, bool) {
	q.shard.mu.Lock()
	defer q.shard.mu.Unlock()
	for _, c := range q.claims[q.position(ticket):] {
		if c.db != seen.db || c.wants(seen.kind) {
			return c, true
		}
		if !q.varied {
			break
		}
	}
	return claim{}, false
}
