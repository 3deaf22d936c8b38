package commands

import (
	"slices"

	"github.com/cairndb/cairn/kv"
)

var (
	_ = register(Spec{Name: "watch", Arity: -2, Keys: keyRange(1, -1, 1), Flags: transactionFlags | unqueued, ACL: aclTransaction,
		Summary:     "Make the next EXEC fail if one of the keys changes first.",
		Differences: "An LTRIM that removes nothing is not a change. A BITFIELD that grows the string is one, even if its writes fail.", Session: watch})
	_ = register(Spec{Name: "unwatch", Arity: 1, Flags: transactionFlags | keyless, ACL: aclTransaction,
		Summary: "Stop watching all keys.", Session: unwatch})
)

// watches is the keys that sessions watch.
type watches struct{ keyIndex }

// watchedKey is a key that a session watches.
type watchedKey struct {
	place
	name     []byte
	db       int
	deadline int64 // when the watch began; to change it breaks the watch
}

func watch(s *Session, args Args, out *Reply) error {
	if s.multi.open {
		return Error("ERR WATCH inside MULTI is not allowed")
	}
	names, tx := args[1:], s.tx
	for _, name := range names {
		tx.Declare(name)
	}
	out.OK()
	return tx.Run(kv.Read, args, func() error {
		for _, name := range names {
			// A key that is overdue expires here, before the watch begins.
			s.watchKey(name, tx.Peek(name).Deadline())
		}
		return nil
	})
}

func (s *Session) watchKey(name []byte, deadline int64) {
	db := s.tx.DB()
	p, added := s.server.watches.join(name, claim{session: s, db: db})
	if !added {
		return
	}
	if len(s.watched) == 0 {
		s.server.watches.clients.Add(1)
	}
	s.watched = append(s.watched, watchedKey{p, []byte(p.queue.name), db, deadline})
}

func unwatch(s *Session, _ Args, out *Reply) error {
	s.unwatchAll()
	out.OK()
	return nil
}

func (s *Session) unwatchAll() {
	if len(s.watched) == 0 {
		return
	}
	for _, key := range s.watched {
		key.leave()
	}
	s.server.watches.clients.Add(-1)
	s.watched = emptied(s.watched)
	s.watchBroken.Store(false)
}

// expireWatched expires the watched keys that are due, which breaks the watch. They must be locked.
func (s *Session) expireWatched() error {
	tx := s.tx
	defer tx.Select(tx.DB())
	for _, key := range s.watched {
		if key.deadline == kv.NoDeadline || key.deadline > tx.Now() {
			continue
		}
		tx.Select(key.db)
		tx.Declare(key.name)
		if err := tx.Run(kv.Read, nil, func() error {
			if !tx.Peek(key.name).Exists() { // It may be only hidden, which no observer hears of.
				s.watchBroken.Store(true)
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

// touch breaks the watches on a key.
func (w *watches) touch(db int, name []byte) {
	if !w.inUse() {
		return
	}
	shard, q := w.lock(name)
	defer shard.mu.Unlock()
	if q == nil {
		return
	}
	for _, c := range q.claims {
		if c.db == db {
			c.session.watchBroken.Store(true)
		}
	}
}

// touchAll breaks every watch.
func (w *watches) touchAll() {
	w.each(func(q *keyQueue) {
		for _, c := range q.claims {
			c.session.watchBroken.Store(true)
		}
	})
}

// touchExisting breaks the watches, in two databases, on the names that exist in either.
func (w *watches) touchExisting(tx *kv.Tx, a, b int) {
	var names []string
	w.each(func(q *keyQueue) {
		if slices.ContainsFunc(q.claims, func(c claim) bool { return c.db == a || c.db == b }) {
			names = append(names, q.name)
		}
	})
	defer tx.Select(tx.DB())
	for _, text := range names {
		name, exists := []byte(text), false
		for _, db := range [...]int{a, b} {
			tx.Select(db)
			tx.Glance(name, func(key kv.Key) { exists = exists || key.Exists() })
		}
		if exists {
			w.touch(a, name)
			w.touch(b, name)
		}
	}
}
