package kv

// IsReplica reports whether the store takes its changes from a primary. The answer cannot change
// while a transaction holds its locks.
func (s *Store) IsReplica() bool { return s.replica.Load() }

// ReadOnly reports whether the transaction is a client's on a replica, and so may change nothing.
func (tx *Tx) ReadOnly() bool { return tx.store.replica.Load() && !tx.replay }

// Frozen reports whether a command whose write is Optional must do without it.
func (tx *Tx) Frozen() bool { return tx.ReadOnly() || !tx.replay && tx.store.fenced() }

// Admit lets an Unadmitted transaction write. It reports false if a key has been hidden from it, since
// a write to that would be lost.
func (tx *Tx) Admit() bool {
	if tx.mode&hiding != 0 {
		return false
	}
	tx.mode &^= Unadmitted
	return true
}

// With returns the mode of a Batch that holds commands of both modes. It is Optional only if all its writes are.
func (m Mode) With(other Mode) Mode {
	if m.MustWrite() || other.MustWrite() {
		return (m | other) &^ Optional
	}
	return m | other
}

// MustWrite reports whether the mode has a Write that is not Optional.
func (m Mode) MustWrite() bool { return m&(Write|Optional) == Write }

// refuses reports whether a command of this mode must fail with ErrReadOnly. It needs the locks.
func (tx *Tx) refuses(mode Mode) bool { return mode.MustWrite() && tx.ReadOnly() }

// hidesLapsed reports whether what has lapsed must be left in place, and only be kept out of sight.
func (tx *Tx) hidesLapsed() bool {
	return tx.ReadOnly() || tx.mode&Write == 0 && tx.store.space.has(exhausted) ||
		(tx.mode&(Write|Optional|Unadmitted) != Write || tx.background) && tx.store.holdsExpiry()
}

// hide makes an opened key look missing.
func (r *ref) hide() { r.e, r.private = missing, true }
