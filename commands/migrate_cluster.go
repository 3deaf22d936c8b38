package commands

import (
	"context"
	"crypto/tls"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/cairndb/cairn/commands/bus"
	"github.com/cairndb/cairn/commands/cluster"
	"github.com/cairndb/cairn/commands/migration"
	"github.com/cairndb/cairn/compat/remote"
	"github.com/cairndb/cairn/compat/slot"
	"github.com/cairndb/cairn/kv"
)

// In a cluster a key must outlast a failover of either side. So the source deletes it once the target's replicas
// have it, and lets clients be redirected once its own replicas have the deletion.
//
// A MIGRATE that is cut short leaves keys on both sides. Clients use the source's, so the target's are stale: they would
// refuse the next MIGRATE, and show once the source's were deleted. The slot is then in doubt, and the source has the
// target discard its copy of a key before the key is written or sent again.

var _ = register(Spec{Name: "restore-wait", Arity: 2, Flags: NoScript | NoMulti | SkipSlowlog, ACL: aclConnection,
	Summary: "Wait until the shard's replicas have what MIGRATE has sent.", Differences: "It is Cairn's own.", Session: restoreWait})

const (
	errReplicasBehind = Error("NOREPLICAS The replicas have not confirmed the keys in time")
	errInDoubt        = Error("TRYAGAIN A migration of this slot was cut short, and its target does not answer")

	discardTimeout = 2 * time.Second
)

func restoreWait(s *Session, args Args, out *Reply) error {
	timeout, err := parseTimeout(s.server.store, args[1], time.Millisecond)
	if err == nil && !s.server.awaitShard(s.tx.LastOffset(), timeout) {
		return errReplicasBehind
	}
	out.OK()
	return err
}

// awaitShard reports whether the replicas that could take over have reached an offset in time.
func (srv *Server) awaitShard(offset int64, timeout time.Duration) bool {
	if srv.cluster == nil {
		return true
	}
	deadline := time.Now().Add(timeout)
	for asked := false; ; asked = true {
		reached, acked := srv.shardHas(offset)
		if reached || !time.Now().Before(deadline) {
			return reached
		}
		if !asked {
			srv.requestAcks()
		}
		select {
		case <-acked:
		case <-time.After(min(time.Until(deadline), 50*time.Millisecond)): // A replica may drop out.
		case <-srv.shutdown:
			return false
		}
	}
}

// shardHas asks of the replicas that have a lease, even while they are reconnecting, and of any others that are
// heard from. Those in a full sync are left out. The channel is closed by the next acknowledgement.
func (srv *Server) shardHas(offset int64) (bool, <-chan struct{}) {
	missing := 0
	for _, n := range srv.cluster.node.Map().Self.Shard.Replicas {
		if n.Connected && !n.Loading {
			missing++
		}
	}
	silence := time.Duration(srv.settings.Values().Cluster.NodeTimeoutMs) * time.Millisecond
	p := &srv.primary
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.acked == nil {
		p.acked = make(chan struct{})
	}
	for _, r := range p.replicas {
		switch {
		case !r.feed.Online() || r.acked >= offset:
			missing--
		case !r.oldSync && time.Since(r.ackedAt) < silence:
			return false, p.acked
		}
	}
	return missing <= 0, p.acked
}

// doubts knows the migrating slots whose target has no stale keys: those that this node opened as their primary, and
// in which no MIGRATE has been cut short since. It is not saved, so a start or a promotion puts all in doubt.
type doubts struct {
	mu   sync.Mutex
	last *cluster.Map
	sure map[slot.Slot]bool
	// refusing is when writes may next wait for a target that did not answer. One in a script holds up the whole node.
	refusing time.Time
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
}

// about takes a slot that is migrating. One that follow has yet to see was opened just now.
func (d *doubts) about(n slot.Slot) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return !d.sure[n] && d.last.Migrating[n] != nil
}

// guardJob adds what a cluster needs to a MIGRATE.
func (side *clusterSide) guardJob(s *Session, job *migration.Job) {
	n := slot.Of(job.Keys[0])
	job.InCluster, job.Check, job.Unsure = true, s.mayWriteNow, func() { side.doubts.raise(n) }
	if target := side.node.Map().Migrating[n]; target != nil && side.doubts.about(n) {
		job.Supersede = func(names [][]byte) error { return side.haveDiscarded(target.Primary, names, job.Target.Timeout) }
	}
}

// clearDoubt precedes a write to a migrating slot, with its keys held.
func (side *clusterSide) clearDoubt(s *Session, target *cluster.Node, n slot.Slot) error {
	d := &side.doubts
	if s.running.Name == "migrate" || s.waiter.served || !d.about(n) {
		return nil
	}
	var names Args
	_, err := s.countKeys(s.running, s.args, func(name []byte) (bool, error) {
		found, err := s.exists(name)
		if found {
			names = append(names, name)
		}
		return found, err
	})
	if err != nil || len(names) == 0 {
		return err
	}
	d.mu.Lock()
	refusing := time.Now().Before(d.refusing)
	d.mu.Unlock()
	if refusing || !target.Connected {
		return errInDoubt
	}
	began := time.Now()
	if s.tx.Wait(func() { err = side.haveDiscarded(target, names, discardTimeout) }); err != nil {
		d.mu.Lock()
		d.refusing = time.Now().Add(2 * time.Since(began))
		d.mu.Unlock()
		return err
	}
	return s.mayWriteNow()
}

// haveDiscarded has the target delete keys that this node has, and holds.
func (side *clusterSide) haveDiscarded(target *cluster.Node, names Args, timeout time.Duration) error {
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
	o.Dial.Timeout = timeout
	conn, err := bus.Dial(ctx, o, target.ID, side.busAddr(target))
	if err != nil {
		return err
	}
	// A request that came late would delete a key that has moved for good since. So the connection is reset before
	// the keys are let go, which drops what is unsent, and the target looks at it before it deletes.
	socket := conn.Socket()
	if secured, ok := socket.(*tls.Conn); ok {
		socket = secured.NetConn()
	}
	defer func() { _ = socket.Close() }() // Nothing is left to send.
	if tcp, ok := socket.(*net.TCPConn); ok {
		err = tcp.SetLinger(0)
	}
	if err == nil {
		head := Args{[]byte("CLUSTERBUS"), []byte("DISCARD"), strconv.AppendInt(nil, timeout.Milliseconds()*9/10, 10)}
		_, err = conn.Write(remote.AppendCommand(nil, slices.Concat(head, names)...))
	}
	if err == nil {
		_, err = conn.Receive()
	}
	return err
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
	defer s.routing.leaveRoute()
	err = tx.Run(kv.Write, slices.Concat(Args{[]byte("DEL")}, names), func() error {
		s.routing.markWrite(kv.Alone)
		m := side.node.Map()
		stranger := slices.ContainsFunc(names, func(name []byte) bool {
			owner := m.Owner(slot.Of(name))
			return owner == nil || owner == m.Self.Shard || owner.Primary.ID != s.peer
		})
		if stranger || srv.Loading() || !srv.mayTidy() || s.link.HungUp() {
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
