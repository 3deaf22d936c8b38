package commands

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairndb/cairn/commands/bus"
	"github.com/cairndb/cairn/commands/cluster"
	"github.com/cairndb/cairn/compat/remote"
	"github.com/cairndb/cairn/compat/slot"
	"github.com/cairndb/cairn/kv"
)

// A MIGRATE that is cut short leaves keys on both sides. Clients use the source's, so the target's are stale: they would
// stop redis-cli's fix, and show once the source's were deleted. The slot is then in doubt, until the source has had
// the target discard its copy of every key that the source still has. Meanwhile it does that for each key before
// the key is written or sent again.

const (
	errInDoubt = Error("TRYAGAIN A migration of this slot was cut short, and its target does not answer")

	discardTimeout = 2 * time.Second
	discardKeys    = 256
	doubtInterval  = 250 * time.Millisecond
)

// doubts knows the migrating slots whose target has no stale keys: those that this node has opened or cleared as their
// primary, and in which no MIGRATE has been cut short since. It is not saved, so a start or a promotion puts all in doubt.
type doubts struct {
	mu     sync.Mutex
	last   *cluster.Map
	sure   map[slot.Slot]bool
	raised int // how often
	// refusing is when keys may next be held for a target that did not answer. A script that waits holds up the whole node.
	refusing time.Time

	// discardedAfter is the id of the newest session at the time that this node was last asked to discard keys.
	discardedAfter atomic.Int64
}

// follow takes each new map. A node that does not write yet may be learning of slots that it opened before it stopped.
func (d *doubts) follow(m *cluster.Map, writing bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	sure := map[slot.Slot]bool{}
	for n := range m.Migrating {
		if m.Self.IsPrimary() && d.last != nil && (d.sure[n] || writing && d.last.Migrating[n] == nil) {
			sure[n] = true
		}
	}
	d.last, d.sure = m, sure
}

func (d *doubts) raise(n slot.Slot) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.sure, n)
	d.raised++
}

// clearing returns a function that ends the doubt about a slot, unless any has been raised meanwhile.
func (d *doubts) clearing(n slot.Slot) (done func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	raised := d.raised
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.sure[n] = d.sure[n] || d.raised == raised
	}
}

// sparingly asks a target something, unless one has lately been slow to fail.
func (d *doubts) sparingly(ask func() error) error {
	d.mu.Lock()
	began, refusing := time.Now(), d.refusing
	d.mu.Unlock()
	if began.Before(refusing) {
		return errInDoubt
	}
	err := ask()
	if err != nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.refusing = time.Now().Add(2 * min(time.Since(began), discardTimeout))
	}
	return err
}

// about takes a slot that is migrating. One that follow has yet to see was opened just now.
func (d *doubts) about(n slot.Slot) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return !d.sure[n] && d.last.Migrating[n] != nil
}

// clearDoubt precedes a write to a migrating slot, with its keys held.
func (side *clusterSide) clearDoubt(s *Session, c *command, args Args, target *cluster.Node, n slot.Slot) error {
	d := &side.doubts
	if c.Name == "migrate" || s.waiter.served || !d.about(n) {
		return nil
	}
	var names Args
	_, err := s.countKeys(c, args, func(name []byte) (bool, error) {
		found, err := s.exists(name)
		if found {
			names = append(names, name)
		}
		return found, err
	})
	if err != nil || len(names) == 0 {
		return err
	}
	s.tx.Wait(func() {
		err = d.sparingly(func() error { return side.haveDiscarded(target, names, discardTimeout) })
	})
	return cmp.Or(err, s.mayWriteNow())
}

// tendDoubts clears the slots that are in doubt, as soon as their targets answer.
func (side *clusterSide) tendDoubts() {
	ticker := time.NewTicker(doubtInterval)
	defer ticker.Stop()
	for {
		select {
		case <-side.stop:
			return
		case <-ticker.C:
		}
		for n := range side.node.Map().Migrating {
			_ = side.doubts.sparingly(func() error { return side.clearSlot(n) }) // The next tick tries again.
		}
	}
}

// clearSlot ends any doubt about a slot. No lock may be held.
func (side *clusterSide) clearSlot(n slot.Slot) (err error) {
	if side.node.Map().Migrating[n] == nil || !side.doubts.about(n) {
		return nil
	}
	done, tx := side.doubts.clearing(n), side.server.store.NewBackgroundTx()
	var names Args
	for from, more := []byte(nil), true; more; more = from != nil {
		if err := tx.Run(kv.Read, nil, func() error { names, from = tx.PageOfSlot(n, from, discardKeys); return nil }); err != nil {
			return err
		}
		for _, name := range names {
			tx.Declare(name)
		}
		err = tx.Run(kv.Read, nil, func() (err error) {
			here := slices.DeleteFunc(slices.Clone(names), func(name []byte) bool { return !tx.Peek(name).Exists() })
			target := side.node.Map().Migrating[n]
			if target == nil || !side.node.MayWrite() {
				return errInDoubt
			}
			if len(here) > 0 {
				tx.Wait(func() { err = side.haveDiscarded(target.Primary, here, discardTimeout) })
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	done()
	return nil
}

// haveDiscarded has the target delete keys that this node has, and holds.
func (side *clusterSide) haveDiscarded(target *cluster.Node, names Args, timeout time.Duration) error {
	if !target.Connected {
		return errInDoubt
	}
	ctx, cancel := side.server.UntilShutdown()
	defer cancel()
	if err := side.askToDiscard(ctx, target, names, timeout); err != nil {
		side.server.Log.Debug("a migration's target has not discarded its stale keys", "target", side.busAddr(target), "error", err)
		return errInDoubt
	}
	return nil
}

func (side *clusterSide) askToDiscard(ctx context.Context, target *cluster.Node, names Args, timeout time.Duration) error {
	o, err := side.busOptions()
	if err != nil {
		return err
	}
	// A request that came late would delete a key that has moved for good since. So the connection is reset before
	// the keys are let go, and the target looks at it before it deletes.
	o.Dial.Timeout, o.Dial.Reset = timeout, true
	conn, err := bus.Dial(ctx, o, target.ID, side.busAddr(target))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }() // Nothing is left to send.
	head := Args{[]byte("CLUSTERBUS"), []byte("DISCARD"), strconv.AppendInt(nil, timeout.Milliseconds()*9/10, 10)}
	if _, err = conn.Write(remote.AppendCommand(nil, slices.Concat(head, names)...)); err == nil {
		_, err = conn.Receive()
	}
	return err
}

// overtaken reports whether a key comes from a MIGRATE that has given up, and whose source may have had the key
// discarded already. Nothing would remove that copy. The key must be locked.
func (d *doubts) overtaken(s *Session) bool {
	return s.id <= d.discardedAfter.Load() && s.link != nil && s.link.HungUp()
}

// discard serves CLUSTERBUS DISCARD timeout key..., for the primary that owns the keys' slot.
func (side *clusterSide) discard(s *Session, args Args) error {
	srv, tx, names := s.server, s.tx, args[3:]
	timeout, err := parseTimeout(srv.store, args[2], time.Millisecond)
	if err != nil {
		return err
	}
	for _, name := range names {
		tx.Declare(name)
	}
	side.doubts.discardedAfter.Store(srv.lastID.Load())
	defer s.routing.leaveRoute()
	err = tx.Run(kv.Write|kv.Unadmitted, slices.Concat(Args{[]byte("DEL")}, names), func() error {
		s.routing.markWrite(kv.Alone)
		m := side.node.Map()
		stranger := slices.ContainsFunc(names, func(name []byte) bool {
			owner := m.Owner(slot.Of(name))
			return owner == nil || owner == m.Self.Shard || owner.Primary.ID != s.peer
		})
		if stranger || srv.Loading() || !srv.mayTidy() || !tx.Admit() || s.link.HungUp() {
			return Error("TRYAGAIN This node cannot discard keys for that one now")
		}
		for _, name := range names {
			tx.Key(name).Delete()
		}
		return nil
	})
	if err == nil && !srv.awaitShard(srv.store.Offset(), timeout) {
		return errReplicasBehind
	}
	return err
}
