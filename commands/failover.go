package commands

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cairndb/cairn/commands/replica"
	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/kv"
)

var _ = register(Spec{Name: "failover", Arity: -1, Flags: Admin | NoScript | Stale,
	Summary: "Hand the role of primary to a replica, and lose no write.", Session: failoverCommand})

// failoverPoll is how often a failover looks whether a replica has caught up.
const failoverPoll = 5 * time.Millisecond

var errFailoverAborted = errors.New("a client aborted it")

// failover is a FAILOVER under way. Writes wait until it ends.
type failover struct {
	target  settings.Address // none for whichever replica catches up first
	timeout time.Duration    // 0: none
	force   bool

	switched atomic.Bool // the server has become the target's replica
	end      context.CancelCauseFunc
	done     chan struct{}
}

func (r *replicaSide) failingOver() bool { return r.failover.Load() != nil }

func (r *replicaSide) failoverState() string {
	switch f := r.failover.Load(); {
	case f == nil:
		return "no-failover"
	case f.switched.Load():
		return "failover-in-progress"
	}
	return "waiting-for-sync"
}

// failoverAnswered passes on how a link's handshake ended. If the connection failed, the target
// may have been promoted all the same, so the failover goes on.
func (r *replicaSide) failoverAnswered(err error) {
	if f := r.failover.Load(); f != nil && (err == nil || replica.IsRefusal(err)) {
		f.end(err)
	}
}

// acceptFailover answers PSYNC with FAILOVER, by which this server's primary hands over to it.
func (srv *Server) acceptFailover(id string) error {
	switch {
	case srv.replica.link.Load() == nil:
		return Error("ERR PSYNC FAILOVER can't be sent to a master.")
	case srv.cluster != nil:
		return Error("ERR PSYNC FAILOVER not allowed in cluster mode.")
	case !strings.EqualFold(id, srv.store.Lineage().ID):
		return Error("ERR PSYNC FAILOVER replid must match my replid.")
	}
	srv.setPrimary(settings.Address{})
	return srv.takeRole()
}

func (f *failover) parse(args Args) (err error) {
	for i := 1; i < len(args) && err == nil; i++ {
		switch more := len(args) - i - 1; {
		case args.Is(i, "timeout") && more > 0 && f.timeout == 0:
			var ms int64
			if ms, err = args.Int(i + 1); err == nil && ms <= 0 {
				err = Error("ERR FAILOVER timeout must be greater than 0")
			}
			f.timeout, i = time.Duration(min(ms, longestWaitMs))*time.Millisecond, i+1
		case args.Is(i, "to") && more > 1 && f.target.Host == "" && len(args[i+1]) > 0:
			f.target.Host = string(args[i+1])
			f.target.Port, err = args.Int(i + 2)
			i += 2
		case args.Is(i, "force") && !f.force:
			f.force = true
		default:
			err = errSyntax
		}
	}
	return err
}

func (f *failover) aimsAt(r replicaInfo) bool {
	return f.target.Host == "" || strings.EqualFold(f.target.Host, r.ip) && f.target.Port == r.port
}

func (f *failover) check(srv *Server) error {
	replicas := srv.primary.list()
	switch at := slices.IndexFunc(replicas, f.aimsAt); {
	case srv.replica.failingOver():
		return Error("ERR FAILOVER already in progress.")
	case srv.settings.Values().Replica.Primary.Host != "":
		return Error("ERR FAILOVER is not valid when server is a replica.")
	case len(replicas) == 0:
		return Error("ERR FAILOVER requires connected replicas.")
	case f.force && (f.timeout == 0 || f.target.Host == ""):
		return Error("ERR FAILOVER with force option requires both a timeout and target HOST and IP.")
	case at < 0:
		return Error("ERR FAILOVER target HOST and PORT is not a replica.")
	case f.target.Host != "" && replicas[at].state != "online":
		return Error("ERR FAILOVER target replica is not online.")
	}
	return nil
}

func failoverCommand(s *Session, args Args, out *Reply) error {
	srv := s.server
	if srv.cluster != nil {
		return Error("ERR FAILOVER not allowed in cluster mode. Use CLUSTER FAILOVER command instead.")
	}
	if out.OK(); len(args) == 2 && args.Is(1, "abort") {
		f := srv.replica.failover.Load()
		if f == nil {
			return Error("ERR No failover in progress.")
		}
		if f.end(errFailoverAborted); !s.nested() {
			<-f.done
		}
		return nil
	}
	f := &failover{done: make(chan struct{})}
	if err := f.parse(args); err != nil {
		return err
	}
	// Running alone waits for the writes under way. Those that get their locks later see the pause.
	return s.tx.Run(kv.Alone, args, func() error {
		if err := f.check(srv); err != nil {
			return err
		}
		var ctx context.Context
		ctx, f.end = context.WithCancelCause(context.Background())
		srv.setFailover(f)
		go f.run(ctx, srv)
		return nil
	})
}

func (f *failover) run(ctx context.Context, srv *Server) {
	defer close(f.done)
	defer srv.setFailover(nil)
	defer f.end(nil)
	target, err := f.awaitTarget(ctx, srv)
	if err == nil {
		f.switched.Store(true)
		srv.setPrimary(target)
		_ = srv.takeRole() // Only a promotion can fail.
		select {
		case <-ctx.Done():
		case <-srv.shutdown:
			return
		}
		if err = context.Cause(ctx); err == context.Canceled {
			srv.Log.Info("FAILOVER is done", "primary", target)
			return
		}
		srv.setPrimary(settings.Address{})
		err = errors.Join(err, srv.takeRole())
	}
	srv.Log.Warn("FAILOVER was given up", "cause", err)
}

// awaitTarget returns a replica that has the whole stream.
func (f *failover) awaitTarget(ctx context.Context, srv *Server) (settings.Address, error) {
	poll := time.NewTicker(failoverPoll)
	defer poll.Stop()
	srv.requestAcks()
	for began := time.Now(); ; {
		select {
		case <-poll.C:
		case <-ctx.Done():
			return f.target, context.Cause(ctx)
		case <-srv.shutdown:
			return f.target, errors.New("the server is stopping")
		}
		for _, r := range srv.primary.list() {
			if f.aimsAt(r) && r.state == "online" && r.ackedOffset == srv.store.Offset() && settings.IsHost(r.ip) {
				return settings.Address{Host: r.ip, Port: r.port}, nil
			}
		}
		switch {
		case f.timeout == 0 || time.Since(began) < f.timeout:
		case f.force:
			return f.target, nil
		default:
			return f.target, errors.New("no replica caught up in time")
		}
	}
}
