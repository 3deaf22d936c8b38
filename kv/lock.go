package kv

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

// Locks are taken in this order: the gate, stripes by number, objects.
//
// A long command must not keep a checkpoint waiting at the gate. So it reserves its keys, or all
// keys if it runs Alone, and lets go of its locks now and then. Only commands heed reservations.

// gate is held shared by commands, and alone by a checkpoint's cut or a command that runs Alone.
// It is sharded so that commands on different cores write to different cache lines.
type gate []gateShard

type gateShard struct {
	sync.RWMutex
	_ [104]byte
}

// newGate has a shard per core, up to the point where taking them all would slow scripts down.
func newGate() gate { return make(gate, min(runtime.GOMAXPROCS(0), runtime.NumCPU(), 16)) }

func (g gate) lock() {
	for i := range g {
		g[i].Lock()
	}
}

func (g gate) unlock() {
	for i := range g {
		g[i].Unlock()
	}
}

// nudge wakes a worker, unless it is due to wake already.
func nudge(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// signal wakes everyone who waits for the next event.
type signal struct {
	mu sync.Mutex
	ch chan struct{}
}

// next returns a channel that the next fire closes.
func (s *signal) next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ch == nil {
		s.ch = make(chan struct{})
	}
	return s.ch
}

func (s *signal) fire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ch != nil {
		close(s.ch)
		s.ch = nil
	}
}

// reservations is the long commands that are running.
type reservations struct {
	count atomic.Int32
	all   bool // guarded by the gate
	// queued counts the commands that wait to run Alone. Newcomers then wait too, or those never would.
	queued   atomic.Int32
	released signal
}

func (s *Store) stripeOf(hash uint64) int { return int(hash) & (len(s.stripes) - 1) }

// lock takes the command's locks, once no long command has reserved its keys.
func (tx *Tx) lock() {
	tx.stripes = tx.stripes[:0]
	if tx.mode&Alone == 0 {
		for _, r := range tx.refs {
			tx.stripes = append(tx.stripes, tx.store.stripeOf(r.hash))
		}
		if len(tx.stripes) > 1 {
			slices.Sort(tx.stripes)
			tx.stripes = slices.Compact(tx.stripes)
		}
	}
	if tx.acquire(); tx.blocked() {
		tx.awaitLongCommands()
	}
}

func (tx *Tx) awaitLongCommands() {
	long := &tx.store.long
	if tx.mode&Alone != 0 {
		long.queued.Add(1)
		defer long.queued.Add(-1)
	}
	for released := long.released.next(); tx.blocked(); {
		tx.unlock()
		tx.await(released)
		tx.acquire()
		released = long.released.next()
	}
}

// await waits for an event. No lock may be held.
func (tx *Tx) await(event <-chan struct{}) {
	select {
	case <-event:
	case <-tx.giveUp:
		panic(unwind{ErrReplaced})
	}
}

func (tx *Tx) blocked() bool {
	long := &tx.store.long
	if long.count.Load() == 0 {
		return false
	}
	return long.all || tx.mode&Alone != 0 || long.queued.Load() > 0 ||
		slices.ContainsFunc(tx.refs, func(r *ref) bool { return slices.Contains(r.stripe.reserved, r.hash) })
}

func (tx *Tx) acquire() {
	s := tx.store
	if tx.mode&Alone != 0 {
		s.gate.lock()
	} else {
		s.gate[tx.gate].RLock()
	}
	if closed := s.closure.Load(); closed != nil {
		tx.leaveGate()
		panic(unwind{closed.refusal})
	}
	for _, i := range tx.stripes {
		s.stripes[i].mu.Lock()
	}
	tx.locked = true
}

func (tx *Tx) unlock() {
	s := tx.store
	for _, r := range tx.refs {
		r.release()
	}
	tx.publishCounts()
	for _, i := range tx.stripes {
		s.stripes[i].mu.Unlock()
	}
	s.meter.add(&tx.use)
	tx.leaveGate()
	tx.locked = false
}

func (tx *Tx) leaveGate() {
	if tx.mode&Alone != 0 {
		tx.store.gate.unlock()
	} else {
		tx.store.gate[tx.gate].RUnlock()
	}
}

func (tx *Tx) reserve() {
	tx.reserved = true
	tx.store.long.count.Add(1)
	if tx.mode&Alone != 0 {
		tx.store.long.all = true
		return
	}
	for _, r := range tx.refs {
		if r.stripe != nil {
			r.stripe.reserved = append(r.stripe.reserved, r.hash)
		}
	}
}

// unreserve needs the locks.
func (tx *Tx) unreserve() {
	long := &tx.store.long
	tx.reserved = false
	if tx.mode&Alone != 0 {
		long.all = false
	} else {
		for _, r := range tx.refs {
			if r.stripe != nil {
				r.stripe.reserved = slices.DeleteFunc(r.stripe.reserved, func(h uint64) bool { return h == r.hash })
			}
		}
	}
	long.count.Add(-1)
	long.released.fire()
}

// letGo drops the scratch keys and releases the keys for good.
func (tx *Tx) letGo() {
	if !tx.locked {
		return
	}
	tx.dropScratch()
	if tx.reserved {
		tx.unreserve()
	}
	tx.unlock()
}

func (tx *Tx) dropScratch() {
	for _, r := range tx.refs {
		if r.private && r.large() {
			r.clear()
		}
	}
}

// spend counts effort, and lets checkpoints and eviction pass if there has been much of it.
// That is possible only while the command has no change that the journal lacks, and outside a Batch.
func (tx *Tx) spend(effort int) {
	tx.effort += effort
	// Letting go costs a step for each key, which must stay a small part of the work.
	if tx.effort < max(tx.store.layout.burstEffort, 256*len(tx.refs)) || tx.changed || tx.batching || !tx.locked {
		return
	}
	if tx.mode&Write != 0 {
		tx.use.work += int64(tx.effort / effortPerWork)
	}
	tx.effort = 0
	if !tx.reserved {
		tx.reserve()
	}
	writing := tx.committed || tx.lapsed || slices.ContainsFunc(tx.refs, func(r *ref) bool { return r.private && r.large() })
	tx.unlock()
	err := attempt(func() { tx.admit(writing) })
	if tx.relock(); err != nil && !tx.committed {
		panic(unwind{err})
	}
}

// relock takes back the locks of reserved keys.
func (tx *Tx) relock() {
	tx.acquire()
	for _, r := range tx.refs {
		r.reattach()
	}
}

// spendRead counts a read of the disk. It never lets go of the locks.
func (tx *Tx) spendRead(bytes int) {
	tx.effort += readWork*effortPerWork + bytes
	tx.store.diskReads.Add(1)
}
