package kv

// IsReplica reports whether the store takes its changes from a primary. The answer cannot change
// while a transaction holds its locks.
func (s *Store) IsReplica() bool { return s.replica.Load() }

// ReadOnly reports whether the transaction is a client's on a replica, and so may change nothing.
func (tx *Tx) ReadOnly() bool { return tx.store.replica.Load() && !tx.replay }

// Frozen reports whether a command whose write is Optional must do without it.
func (tx *Tx) Frozen() bool { return tx.ReadOnly() || !tx.replay && tx.store.fenced() }

// refuses reports whether a command of this mode must fail with ErrReadOnly. It needs the locks.
func (tx *Tx) refuses(mode Mode) bool { return mode&(Write|Optional) == Write && tx.ReadOnly() }

// hidesLapsed reports whether what has lapsed must be left in place, and only be kept out of sight.
func (tx *Tx) hidesLapsed() bool {
	return tx.ReadOnly() || tx.mode&Write == 0 && tx.store.space.has(exhausted) ||
		(tx.mode&(Write|Optional) != Write || tx.background) && tx.store.holdsExpiry()
}

// hide makes an opened key look missing.
func (r *ref) hide() { r.e, r.private = missing, true }
