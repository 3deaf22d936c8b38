package commands

import (
	"time"

	"github.com/cairndb/cairn/commands/migration"
	"github.com/cairndb/cairn/compat/slot"
	"github.com/cairndb/cairn/kv"
)

// In a cluster a key must outlast a failover of either side. So the source deletes it once the target's replicas
// have it, and lets clients be redirected once its own replicas have the deletion.

var _ = register(Spec{Name: "restore-wait", Arity: 2, Flags: NoScript | NoMulti | SkipSlowlog, ACL: aclConnection,
	Summary: "Wait until the shard's replicas have what MIGRATE has sent.", Differences: "It is Cairn's own.", Session: restoreWait})

const errReplicasBehind = Error("NOREPLICAS The replicas have not confirmed the keys in time")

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
	// With no replica, a power cut could otherwise take a key that is far older than the last second.
	if len(srv.cluster.node.Map().Self.Shard.Replicas) == 0 && srv.settings.Values().AppendFsync != kv.SyncNever {
		srv.store.SyncJournal()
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

// guardJob adds what a cluster needs to a MIGRATE.
func (side *clusterSide) guardJob(s *Session, job *migration.Job) {
	n := slot.Of(job.Keys[0])
	job.Target.Reset = true // So that the target can tell a key that comes too late.
	job.InCluster, job.Check, job.Unsure = true, s.mayWriteNow, func() { side.doubts.raise(n) }
	if target := side.node.Map().Migrating[n]; target != nil && side.doubts.about(n) {
		job.Supersede = func(names [][]byte) error { return side.haveDiscarded(target.Primary, names, job.Target.Timeout) }
	}
}
