package kv

// NewReplicaTx returns the transaction for a primary's commands. Like a replay it expires nothing,
// but it has an observer, and Relay journals.
func (s *Store) NewReplicaTx() *Tx {
	tx := s.NewTx(nil)
	tx.replay = true
	return tx
}

// Relay calls run, which applies one command or one MULTI from a primary in a single Run or Batch, or
// changes nothing. The journal gets raw, the primary's own bytes for it, so that offsets stay equal.
// If run fails without having changed anything, the journal gets nothing.
func (tx *Tx) Relay(raw []byte, run func() error) error {
	tx.relayed = raw
	err := run()
	if err == nil && tx.relayed != nil {
		// No checkpoint can mistake these bytes for a change that it lacks, so they need no lock.
		if tx.appendRelayed() {
			tx.store.journal.Flush()
		}
	}
	tx.relayed = nil
	return err
}

// CutRelay follows a failed command in a relayed Batch, and reports whether those before it have changed
// anything. If so the journal gets done, which must stand for just those. No primary's stream leads to
// that state, so the store leaves its lineage, and it and its followers need a full sync.
func (tx *Tx) CutRelay(done []byte) bool {
	if !tx.relayDue {
		return false
	}
	tx.relayed = done
	if err := tx.store.disown(); err != nil {
		tx.store.fatal(err)
	}
	return true
}

// appendRelayed reports whether the journal needs a Flush.
func (tx *Tx) appendRelayed() bool {
	raw := tx.relayed
	tx.relayed = nil
	return tx.store.journal.AppendStream(raw, tx.db)
}
