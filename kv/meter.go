package kv

import (
	"math"
	"sync/atomic"
	"time"
)

// Work estimates what replay would cost, in units of about a hot command.
const (
	readWork      = 8   // of a read of the disk
	effortPerWork = 512 // see Tx.effort
)

// meter counts what the hot tier holds, and what the next checkpoint has to save.
type meter struct {
	limit        atomic.Int64 // for hot
	workLimit    atomic.Int64
	journalLimit atomic.Int64
	cutOffset    atomic.Int64 // of the journal at the last cut
	_            [32]byte

	hot      atomic.Int64 // all bytes in the tier
	changed  atomic.Int64 // bytes that the next checkpoint writes
	pinned   atomic.Int64 // further bytes that cannot be evicted before it
	held     atomic.Int64 // bytes that only it needs
	retained atomic.Int64 // bytes that only the checkpoint under way needs
	work     atomic.Int64 // since the last cut
}

// usage is a transaction's changes to the meter, which it gathers while it holds its locks.
type usage struct{ hot, changed, pinned, held, retained, work int64 }

// hold counts memory that is freed when the next checkpoint commits.
func (u *usage) hold(bytes int64) {
	u.changed += bytes
	u.held += bytes
}

// add books u and resets it. The gate must be held, so that no cut falls in between.
func (m *meter) add(u *usage) {
	// Work alone is left to add up, to spare the commonest writes a shared cache line.
	const workBatch = 64
	if u.hot|u.changed|u.pinned|u.held|u.retained == 0 && u.work < workBatch {
		return
	}
	book := func(counter *atomic.Int64, delta int64) {
		if delta != 0 {
			counter.Add(delta)
		}
	}
	book(&m.hot, u.hot+u.held+u.retained)
	book(&m.changed, u.changed)
	book(&m.pinned, u.pinned)
	book(&m.held, u.held)
	book(&m.retained, u.retained)
	book(&m.work, u.work)
	*u = usage{}
}

// startEpoch follows a cut.
func (m *meter) startEpoch(offset int64) {
	m.cutOffset.Store(offset)
	m.changed.Store(0)
	m.pinned.Store(0)
	m.work.Store(0)
	m.retained.Add(m.held.Swap(0))
}

// The backlog is how near the next checkpoint is, as a share of the limit that it is nearest to.
// At 1 it is due. If the one before is still under way, writers slow down and then stop.
const (
	slowBacklog = 0.75
	stopBacklog = 1.25
)

// backlog returns 0 for anything well short of slowBacklog.
func (s *Store) backlog() float64 {
	m := &s.meter
	backlog, limit := 0.0, m.limit.Load()
	consider := func(amount, limit int64) {
		if amount > limit/2 {
			backlog = max(backlog, float64(amount)/float64(limit))
		}
	}
	burst := min(s.space.burst.Load(), 1<<30)
	consider(m.changed.Load(), min(limit/3, 512<<20, 3*burst))
	consider(m.work.Load(), m.workLimit.Load())
	consider(s.journal.Appended()-m.cutOffset.Load(), min(m.journalLimit.Load(), burst))
	if m.hot.Load() > limit-limit/16 {
		consider(m.changed.Load()+m.pinned.Load(), limit/2)
	}
	return backlog
}

func (s *Store) checkpointNear() bool { return s.backlog() > 0 }

// admit makes room for a command, and holds a writer back while checkpoints lag. No lock may be held.
func (tx *Tx) admit(writer bool) {
	s := tx.store
	m := &s.meter
	for {
		starved := m.hot.Load() > m.limit.Load() && !s.makeRoom(tx.gate)
		if !writer {
			return
		}
		backlog := s.backlog()
		if backlog < slowBacklog && !starved {
			return
		}
		progress := s.saver.progress.next()
		saving := s.saver.busy.Load()
		// A checkpoint is no cure for a tier that is full of something else.
		starved = starved && (saving || m.changed.Load()+m.pinned.Load() > m.limit.Load()/16)
		if backlog = s.backlog(); backlog >= 1 || starved {
			s.requestCheckpoint()
		}
		if tx.outlastsFullDisk(starved) {
			return
		}
		if backlog < stopBacklog && !starved {
			if saving && !tx.background {
				tx.slow(backlog)
			}
			return
		}
		if s.closure.Load() != nil {
			return // It is about to be turned away.
		}
		s.failIfStuck()
		s.space.slowdowns.Add(1)
		tx.await(progress)
	}
}

// slow delays a writer by from 2 µs to 8 ms a command, as the backlog nears stopBacklog.
// So wide a range lets one client or thousands settle at the rate that checkpoints keep up with.
func (tx *Tx) slow(backlog float64) {
	const least, doublings, shortestSleep = 2 * time.Microsecond, 12, 500 * time.Microsecond
	depth := (backlog - slowBacklog) / (stopBacklog - slowBacklog)
	if tx.debt += time.Duration(float64(least) * math.Exp2(doublings*depth)); tx.debt >= shortestSleep {
		tx.store.space.slowdowns.Add(1)
		time.Sleep(tx.debt)
		tx.debt = 0
	}
}

// outlastsFullDisk reports whether a writer goes on though there is no room for a checkpoint: a deletion
// while memory lasts, and recovery, whose changes were all in memory before.
func (tx *Tx) outlastsFullDisk(starved bool) bool {
	failure := tx.store.saver.failure.Load()
	return failure != nil && outOfSpace(*failure) && (!tx.store.recovered.Load() || tx.mode&Grow == 0 && !starved)
}

// failIfStuck refuses a writer that would wait for a checkpoint that cannot be written.
func (s *Store) failIfStuck() {
	switch failure := s.saver.failure.Load(); {
	case s.stopped.Load():
		must(errStopped)
	case failure != nil && (s.diskFull.Load() || outOfSpace(*failure)):
		panic(unwind{ErrDiskFull})
	case failure != nil:
		must(*failure)
	}
}
