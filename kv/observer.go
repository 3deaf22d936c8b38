package kv

import "iter"

// Observer is told of changes, with their keys still locked.
type Observer interface {
	// Changed follows a command that changed data. Tx.Changes lists its keys, which must not be opened.
	Changed(tx *Tx)
	// Expired follows the lapse of a key, or of the given fields of it. If the key went with them, gone is set.
	Expired(tx *Tx, db int, name []byte, fields [][]byte, gone bool)
	// Flushing comes just before a database is emptied. Any key may be opened.
	Flushing(tx *Tx, db int)
	// Swapping comes just before two databases are exchanged. Any key may be opened.
	Swapping(tx *Tx, a, b int)
	// Journaled says that all of the above is now in the journal. Only from then on may another client
	// hear of it, after Store.Settle.
	Journaled(tx *Tx)
}

// Change is what a command did to one key.
type Change struct {
	DB            int
	Name          []byte
	Before, After Kind
	Replaced      bool // it got a whole new value, as from SET, RENAME or a STORE
	Stream        StreamChange
}

// SetObserver sets the observer of the transactions that are made from now on.
func (s *Store) SetObserver(o Observer) { s.observer = o }

// SetObserver sets the observer of this transaction.
func (tx *Tx) SetObserver(o Observer) { tx.observer = o }

// Changes yields the keys that the command changed, in the order in which they were declared.
func (tx *Tx) Changes() iter.Seq[Change] {
	return func(yield func(Change) bool) {
		for _, r := range tx.refs {
			if r.changed && !yield(r.change()) {
				return
			}
		}
	}
}

func (r *ref) change() Change {
	return Change{DB: r.db, Name: r.name, Before: r.before, After: r.e.kind(), Replaced: r.replaced, Stream: r.stream}
}

// journaled tells the observer, unless a Batch has yet to reach the journal.
func (tx *Tx) journaled() {
	if tx.observer != nil && !tx.batching {
		tx.observer.Journaled(tx)
	}
}
