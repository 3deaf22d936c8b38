package kv

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

// ErrReplaced ends work on data that Adopt has replaced, or whose store is closing.
var ErrReplaced = errors.New("the dataset was replaced or closed")

// leases are the uses of the store's files that outlast a command's locks.
type leases struct {
	mu     sync.Mutex
	held   map[*lease]struct{}
	closed bool // to all but views, which commands take under the gate
	ended  signal
}

type lease struct{ revoke func() }

// addLease needs the lock on the leases. The holder must end it soon after revoke, which must not wait.
func (l *leases) addLease(revoke func()) *lease {
	if l.held == nil {
		l.held = map[*lease]struct{}{}
	}
	held := &lease{revoke}
	l.held[held] = struct{}{}
	return held
}

func (l *leases) end(held *lease) {
	l.mu.Lock()
	delete(l.held, held)
	l.mu.Unlock()
	l.ended.fire()
}

// leaseView drops the transaction's client if the files are needed back while it takes a long reply.
func (tx *Tx) leaseView() *lease {
	l := &tx.store.leases
	l.mu.Lock()
	defer l.mu.Unlock()
	if tx.sink == nil {
		return l.addLease(func() {})
	}
	return l.addLease(tx.sink.Abort)
}

// job is a lease whose holder learns through a context that it must end.
type job struct {
	store  *Store
	ctx    context.Context
	cancel context.CancelCauseFunc
	lease  *lease
}

func (s *Store) startJob(ctx context.Context) (job, error) {
	l := &s.leases
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return job{}, ErrReplaced
	}
	ctx, cancel := context.WithCancelCause(ctx)
	return job{s, ctx, cancel, l.addLease(func() { cancel(ErrReplaced) })}, nil
}

// Context ends when the store needs this closed, which must then follow promptly.
func (j job) Context() context.Context { return j.ctx }

func (j job) end() {
	j.cancel(nil)
	j.store.leases.end(j.lease)
}

// recall refuses new jobs, revokes the present leases, and waits for those to end.
func (l *leases) recall() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	var revoked []*lease
	for held := range l.held {
		held.revoke()
		revoked = append(revoked, held)
	}
	for _, held := range revoked {
		for _, ok := l.held[held]; ok; _, ok = l.held[held] {
			ended := l.ended.next()
			l.mu.Unlock()
			<-ended
			l.mu.Lock()
		}
	}
}

func (l *leases) reopen() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = false
}

// Adopt replaces all of the store's data by a sealed stage's, at one moment, and calls swapped before
// any command sees it. Snapshots, shipments, followers and streamed replies are ended first.
// It must not be called inside Run, or at the same time as Close or another Adopt.
func (tx *Tx) Adopt(st *Stage, swapped func() error) error {
	s := tx.store
	if !st.sealed {
		return errUnsealed
	}
	if st.slotted != s.Slotted() {
		return fmt.Errorf("the new dataset is stored for %s mode", ModeName(st.slotted))
	}
	s.leases.recall()
	defer s.leases.reopen()
	defer s.dueCursor.restart()
	return tx.Run(Alone, nil, func() error {
		// Commands stay out, and the workers can pass the gate to come to an end.
		tx.reserve()
		tx.unlock()
		s.stopWorkers()
		s.leases.recall()
		s.saver.mu.Lock()
		tx.acquire()
		s.filesMu.Lock()
		if err := s.swapFiles(st); err != nil {
			s.fatal(fmt.Errorf("swapping in the new dataset: %w", err))
		}
		s.filesMu.Unlock()
		s.saver.mu.Unlock()
		s.startWorkers()
		s.saver.progress.fire()
		return swapped()
	})
}

func (s *Store) swapFiles(st *Stage) error {
	// The old lineage must never be saved beside the new data.
	s.following.mu.Lock()
	defer s.following.mu.Unlock()
	s.journal.Sync() // If the install is cut short, the old data is whole.
	if err := s.closeTables(); err != nil {
		return err
	}
	if err := s.folder.Install(st); err != nil {
		return err
	}
	if err := s.dropProvisional(); err != nil {
		return err
	}
	s.dir = s.folder.dir
	s.forget()
	if err := s.openFiles(); err != nil {
		return err
	}
	offset, selected := s.journal.Position()
	if err := s.journal.Recover(offset, selected, func([]byte, int64) error { return errUnsealed }); err != nil {
		return err
	}
	s.noteBoot()
	return s.openLineage()
}

// forget empties the memory. Nothing else may be using the store.
func (s *Store) forget() {
	for i := range s.stripes {
		st := &s.stripes[i]
		st.cells, st.count, st.dirty, st.frozen = make([]cell, minCells), 0, dirtyList{}, dirtyList{}
		s.objects[i].objects = map[uint64]*object{}
	}
	p := &s.pending
	p.objects, p.spans, p.deadObjects, p.deadSpaces, p.trims = nil, nil, nil, nil, nil
	clear(p.unpublished)
	s.listing.current, s.listing.frozen = nil, nil
	s.evictor.objects, s.evictor.stuckHot = nil, 0
	s.saver.unsaved, s.saver.manifest = nil, nil
	s.saver.failure.Store(nil)
	s.committed.Store(s.epoch) // What was read ahead is out of date.
	s.epoch++
	s.meter.startEpoch(0)
	s.meter.retained.Store(0)
	s.meter.hot.Store(0)
}

func (s *Store) dropProvisional() error {
	if !s.opts.Provisional || s.stage == nil {
		return nil
	}
	st := s.stage
	s.stage = nil
	return st.Discard()
}
