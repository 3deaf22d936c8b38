package kv

// A closure is a time in which a Batch that is Alone has let go of the gate's locks, only so that
// those who wait there can learn of it. Whoever takes the gate and finds one touches nothing, and leaves.
type closure struct {
	refusal error
	over    chan struct{}
}

// TurnAway makes every other transaction fail with refusal before its body runs, those that are
// waiting for their locks too. Checkpoints and eviction go on waiting.
//
// tx must be in a Batch that is Alone, and must call Readmit before that ends. Any goroutine may call TurnAway.
func (tx *Tx) TurnAway(refusal error) {
	s := tx.store
	s.closure.Store(&closure{refusal, make(chan struct{})})
	s.gate.unlock()
	s.saver.progress.fire() // Writers may be waiting for a checkpoint.
}

// Readmit undoes TurnAway.
func (tx *Tx) Readmit() {
	s := tx.store
	s.gate.lock()
	close(s.closure.Swap(nil).over)
}

// AwaitReadmission waits while a Batch turns others away.
func (s *Store) AwaitReadmission() {
	if closed := s.closure.Load(); closed != nil {
		<-closed.over
	}
}

// passGate calls lock, and again after any closure, for work that cannot be turned away.
func (s *Store) passGate(lock, unlock func()) {
	for {
		lock()
		closed := s.closure.Load()
		if closed == nil {
			return
		}
		unlock()
		<-closed.over
	}
}
