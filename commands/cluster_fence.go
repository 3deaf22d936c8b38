package commands

import (
	"errors"
	"time"

	"github.com/cairndb/cairn/commands/cluster"
	"github.com/cairndb/cairn/compat/slot"
	"github.com/cairndb/cairn/kv"
)

// This file keeps a node from writing without its lease. A write passes the fence under its locks, and
// the lease is checked again between the journal and the reply, since the process may stall in between.

const (
	// A write's mark is its number in the session, and below that its slot or anySlot.
	markSlotBits = 16
	anySlot      = 1<<markSlotBits - 1

	drainPoll     = 200 * time.Microsecond
	drainPatience = 5 * time.Second
)

// markWrite shows Drain that a write is under way.
func (r *routing) markWrite(mode kv.Mode) {
	where := uint64(r.slot.n)
	if !r.slot.some || mode&kv.Alone != 0 {
		where = anySlot
	}
	r.writes++
	r.writing.Store(r.writes<<markSlotBits | where)
}

// Drain implements cluster.Host. It goes by marks and takes no lock, so a long command in another slot holds up nothing.
func (side *clusterSide) Drain(slots *slot.Set) error {
	deadline := time.Now().Add(drainPatience)
	for _, s := range side.server.filterSessions(func(s *Session) bool { return s.routing.writing.Load() != 0 }) {
		mark := s.routing.writing.Load()
		if where := mark & anySlot; mark == 0 || slots != nil && where != anySlot && !slots.Has(slot.Slot(where)) {
			continue
		}
		for s.routing.writing.Load() == mark {
			if time.Now().After(deadline) {
				return Error("TRYAGAIN A long write is still under way")
			}
			time.Sleep(drainPoll)
		}
	}
	side.server.store.Settle()
	return nil
}

// passFence reports whether the running command may write, by the clock that timed its start.
func (s *Session) passFence() bool {
	r := &s.routing
	if !r.node.MayWriteAt(r.created+s.began) || !s.tx.Admit() {
		return false
	}
	if !s.waiter.served { // Then this is another goroutine, and Resume notes it.
		r.unconfirmed = true
	}
	return true
}

// mayWriteNow is for a command that has taken long, and has yet to make its change.
func (s *Session) mayWriteNow() error {
	if node := s.routing.node; node != nil && !node.MayWrite() {
		return node.Refusal()
	}
	return nil
}

// holdWrite says what becomes of a transaction that could write, and may not now. A script that
// declares nothing runs once waiting is of no use, and fails if it does write.
func (s *Session) holdWrite(m *cluster.Map) error {
	r := &s.routing
	switch {
	case s.waiter.served:
		return r.node.Refusal()
	case m.Self.IsPrimary() && !r.waived:
		r.held = true
		return errYield
	case !s.declaresWrites(s.running, s.args):
		return nil
	case m.Self.IsPrimary():
		return r.node.Refusal()
	}
	return kv.ErrReadOnly
}

// rerouteRefused follows the store's refusal of a routed write, which means that the node's role is changing.
func (s *Session) rerouteRefused() error {
	r := &s.routing
	if !r.slot.some {
		return kv.ErrReadOnly
	}
	m := r.node.Map()
	if err := s.locate(m, s.running, s.args, r.slot, nil); err != nil {
		return err
	}
	if err := s.holdWrite(m); err != nil {
		return err
	}
	return kv.ErrReadOnly
}

// awaitFence waits while a role or a slot changes hands. No lock is held, and the reply has not begun.
func (s *Session) awaitFence() {
	r := &s.routing
	if r.held {
		s.closing = s.Flush() != nil || s.closing
		r.held, r.waived = false, !r.node.Await()
		s.beginReply()
	}
	s.began = s.clock()
}

// confirmWrites follows the journal's write. If the lease has gone since, nobody knows whether the writes
// will last, and no reply can say that.
func (s *Session) confirmWrites() {
	r := &s.routing
	if r.unconfirmed = false; r.node.MayAcknowledge() || s.link == nil {
		return
	}
	s.server.Log.Warn("closed a connection, because the node's lease ended between its write and the reply", "client", s.remoteAddr)
	s.out.Truncate(0)
	s.closing, s.muted = true, true
	s.link.Close()
}

// handingOver reports whether the node is passing its role to a replica, so that its stream must stand still.
func (srv *Server) handingOver() bool {
	side := srv.cluster
	return side != nil && !side.node.MayWrite() && side.node.MayAcknowledge()
}

func isClusterError(err error) bool {
	_, ok := errors.AsType[cluster.Error](err)
	return ok
}
