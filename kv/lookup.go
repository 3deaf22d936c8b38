package kv

// Observer returns the transaction's observer, or nil.
func (tx *Tx) Observer() Observer { return tx.observer }

// Found returns what a key of the selected database held when the running command
// opened it, and whether it has. It opens nothing.
func (tx *Tx) Found(name []byte) (kind Kind, opened bool) {
	if r := tx.findRef(tx.db, name); r != nil && r.e != nil {
		return r.before, true
	}
	return KindNone, false
}

// ChangeOf returns what the running command has done to a key, and whether that is anything.
// It opens nothing: a key that has not been opened counts as missing.
func (tx *Tx) ChangeOf(db int, name []byte) (change Change, changed bool) {
	if r := tx.findRef(db, name); r != nil && r.e != nil {
		return r.change(), r.changed
	}
	return Change{DB: db, Name: name}, false
}

// SetTouch says whether using a key that is in memory helps to keep it there, as it does at first.
func (tx *Tx) SetTouch(touch bool) { tx.noTouch = !touch }

// HoldExpiry keeps the data as it is, or ends that. Meanwhile no key is Due, and a
// transaction that does not write sees a lapsed key or field as missing without deleting it.
func (s *Store) HoldExpiry(hold bool) { s.expiryHeld.Store(hold) }

// SetFence holds expiry and eviction too whenever shut returns true. It is called with locks held.
func (s *Store) SetFence(shut func() bool) { s.fence.Store(&shut) }

func (s *Store) fenced() bool {
	shut := s.fence.Load()
	return shut != nil && (*shut)()
}

func (s *Store) holdsExpiry() bool { return s.expiryHeld.Load() || s.fenced() }
