package commands

import (
	"fmt"
	"math"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cairndb/cairn/commands/settings"
)

const replicaOfDifferences = "Inside MULTI the role changes right after EXEC. Naming the same primary again restarts a link that has " +
	"[stopped](replication.md#when-the-link-stops), with a full sync."

var (
	_ = register(Spec{Name: "replicaof", Arity: 3, Flags: Admin | NoScript | Stale | noAsyncLoading,
		Summary: "Follow a primary, or with NO ONE become one.", Differences: replicaOfDifferences, Session: replicaOf})
	_ = register(Spec{Name: "slaveof", Arity: 3, Flags: Admin | NoScript | Stale | noAsyncLoading,
		Summary: "The old name of REPLICAOF.", Session: replicaOf})
)

const errRoleChanged = Error("UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)")

// replicaSide is the server as a follower of another. The setting replicaof, or the cluster, says what its role is to be.
type replicaSide struct {
	mu       sync.Mutex // held while the role changes, which waits for transactions
	stopped  bool
	link     atomic.Pointer[primaryLink] // nil on a primary
	failover atomic.Pointer[failover]
	// inputBytes counts what primaries have sent.
	inputBytes atomic.Int64
}

// linkUp reports whether a primary's stream is being applied.
func (r *replicaSide) linkUp() bool {
	link := r.link.Load()
	return link != nil && link.up.Load()
}

func (srv *Server) roleName() string {
	if srv.replica.link.Load() != nil {
		return "replica"
	}
	return "master"
}

// StartReplication follows the primary that replicaof names, if any. It must come before anything
// can write, the sweeper included.
func (srv *Server) StartReplication() {
	if srv.cluster == nil {
		_ = srv.takeRole() // Only a promotion can fail.
	}
}

// StopReplication ends the link to a primary for good. It must precede the store's Close.
func (srv *Server) StopReplication() {
	r := &srv.replica
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopped = true
	if link := r.link.Load(); link != nil {
		link.stop()
	}
}

func (srv *Server) setPrimary(addr settings.Address) {
	srv.settings.Update(func(v *settings.Values) { v.Replica.Primary = addr })
}

// takeRole makes the server what replicaof says. It must not be called inside a transaction.
func (srv *Server) takeRole() error {
	r := &srv.replica
	r.mu.Lock()
	defer r.mu.Unlock()
	err := srv.assumeRole(srv.settings.Values().Replica.Primary)
	if err != nil {
		srv.setPrimary(r.link.Load().addr)
	}
	return err
}

// assumeRole makes the server a replica of addr, or with none a primary. It needs replicaSide.mu.
func (srv *Server) assumeRole(addr settings.Address) error {
	r := &srv.replica
	switch old := r.link.Load(); {
	case r.stopped, old == nil && addr.Host == "", old != nil && old.addr == addr && !old.halted() && !old.idle:
	case old == nil:
		srv.store.BecomeReplica()
		srv.follow(addr, false)
		srv.dropBlocked()
	case addr.Host != "":
		old.stop()
		srv.follow(addr, old.addr == addr && old.halted())
	default:
		old.stop()
		srv.keepBacklog("siblings", 0) // The old primary and its other replicas may come to follow.
		if err := srv.store.Promote(); err != nil {
			if !old.idle {
				srv.follow(old.addr, false)
			}
			return fmt.Errorf("cannot become a primary: %w", err)
		}
		r.link.Store(nil)
		srv.Log.Info("became a primary", "id", srv.store.Lineage().ID, "offset", srv.store.Offset())
	}
	return nil
}

// followNobody makes the server a replica whose stream stands still. It needs replicaSide.mu.
func (srv *Server) followNobody() {
	r := &srv.replica
	if link := r.link.Load(); link != nil {
		link.stop()
		link.idle = true
	} else if !r.stopped {
		srv.store.BecomeReplica()
		link = &primaryLink{server: srv, idle: true, cancel: func(error) {}, done: make(chan struct{}), status: linkStatus{state: linkWaiting}}
		close(link.done)
		r.link.Store(link)
		srv.dropBlocked()
	}
}

func (srv *Server) dropBlocked() {
	for _, s := range srv.listSessions() {
		s.unblock(errRoleChanged)
	}
}

func replicaOf(s *Session, args Args, out *Reply) error {
	srv, addr := s.server, settings.Address{}
	if srv.cluster != nil {
		return Error("ERR REPLICAOF not allowed in cluster mode.")
	}
	if srv.replica.failingOver() {
		return Error("ERR REPLICAOF not allowed while failing over.")
	}
	if !args.Is(1, "no") || !args.Is(2, "one") {
		port, err := args.Int(2)
		switch addr = (settings.Address{Host: string(args[1]), Port: port}); {
		case err != nil || port < 0 || port > math.MaxUint16:
			return Error("ERR Invalid master port")
		case !settings.IsHost(addr.Host):
			return Error("ERR Invalid master host: it must be a name or an IP address")
		}
		link := srv.replica.link.Load()
		if now := s.settings.Values().Replica.Primary; now.Port == port && strings.EqualFold(now.Host, addr.Host) && link != nil && !link.halted() {
			out.Status("OK Already connected to specified master")
			return nil
		}
	}
	srv.Log.Info("a client sent REPLICAOF", "client", s.remoteAddr, "primary", strings.Join([]string{string(args[1]), string(args[2])}, " "))
	srv.setPrimary(addr)
	if out.OK(); s.nested() {
		s.changesRole = true
		return nil
	}
	return srv.takeRole()
}

// changeRoleAfterExec completes a REPLICAOF that had to wait for its transaction to end.
func (s *Session) changeRoleAfterExec() error {
	if !s.changesRole {
		return nil
	}
	s.changesRole = false
	return s.server.takeRole()
}

// admitReplica has the first word on a SYNC or PSYNC.
func (srv *Server) admitReplica(args Args) error {
	if len(args) > 3 && args.Is(3, "failover") {
		if err := srv.acceptFailover(string(args[1])); err != nil {
			return err
		}
	}
	switch {
	case srv.replica.failingOver():
		return Error("NOMASTERLINK Can't SYNC while failing over")
	case srv.cluster != nil && !srv.store.IsReplica() && !srv.cluster.node.MayFeed():
		return Error("NOMASTERLINK Can't SYNC until the cluster has confirmed that this node is the primary")
	case srv.store.IsReplica() && !srv.replica.linkUp():
		return Error("NOMASTERLINK Can't SYNC while not connected with my master")
	}
	return nil
}
