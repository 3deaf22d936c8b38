package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairndb/cairn/commands/replica"
	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/compat/remote"
)

const (
	// The pause between two attempts doubles. It grows longer while full syncs fail, because each costs the primary a snapshot.
	minRetryPause     = 50 * time.Millisecond
	maxRetryPause     = time.Second
	maxFullRetryPause = 30 * time.Second

	ackPeriod = time.Second
	// watchPeriod is how often a link looks at the disk, and how soon it tells of a sync of the journal.
	watchPeriod = 50 * time.Millisecond
)

// The states of a link, as ROLE names them.
const (
	linkWaiting    = "connect"
	linkConnecting = "connecting"
	linkHandshake  = "handshake"
	linkSyncing    = "sync"
	linkConnected  = "connected"
)

var (
	errLinkStopped = errors.New("the link was stopped")
	errLinkKilled  = errors.New("a client closed the link")
	errLinkNoRoom  = errors.New("the replica's disk is nearly full")
)

// A haltError is a failure that every further attempt would meet again.
type haltError struct{ error }

// primaryLink follows one primary, over as many connections as that takes.
type primaryLink struct {
	server *Server
	addr   settings.Address
	afresh bool // the data cannot be built on
	idle   bool // it was stopped and not replaced; guarded by replicaSide.mu
	cancel context.CancelCauseFunc
	done   chan struct{}
	up     atomic.Bool

	mu     sync.Mutex
	status linkStatus
}

// linkStatus is what INFO and ROLE show of a link.
type linkStatus struct {
	state   string
	conn    *replica.Conn
	payload *replica.Payload
	failure error // of the last attempt, until one succeeds
	halted  bool
	// changed is when the link last came up or went down, if it ever has.
	changed              time.Time
	attempts, totalTries int64 // since the link was last up, and in all
	downBefore           time.Duration
}

// follow starts a link. It needs replicaSide.mu.
func (srv *Server) follow(addr settings.Address, afresh bool) {
	ctx, cancel := context.WithCancelCause(context.Background())
	l := &primaryLink{server: srv, addr: addr, afresh: afresh, cancel: cancel, done: make(chan struct{}), status: linkStatus{state: linkWaiting}}
	if old := srv.replica.link.Swap(l); old != nil {
		l.edit(func(s *linkStatus) { s.changed = old.read().changed }) // Sentinel promotes no replica that was never up.
	}
	srv.Log.Info("following a primary", "primary", addr)
	go l.run(ctx)
}

// stop returns once nothing more will be applied.
func (l *primaryLink) stop() {
	l.cancel(errLinkStopped)
	<-l.done
}

func (l *primaryLink) edit(change func(*linkStatus)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(&l.status)
	if up := l.status.state == linkConnected; l.up.Swap(up) != up {
		if s := &l.status; up && !s.changed.IsZero() {
			s.downBefore += time.Since(s.changed)
		}
		l.status.changed = time.Now()
	}
}

func (l *primaryLink) read() linkStatus {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.status
}

func (l *primaryLink) halted() bool { return l.read().halted }

func (l *primaryLink) run(ctx context.Context) {
	defer close(l.done)
	for l.server.Loading() && ctx.Err() == nil {
		time.Sleep(minRetryPause)
	}
	log, pause := l.server.Log.With("primary", l.addr), minRetryPause
	for {
		began := time.Now()
		err := l.attempt(ctx)
		_, halts := errors.AsType[haltError](err)
		last := l.read()
		l.edit(func(s *linkStatus) {
			s.state, s.conn, s.payload, s.failure, s.halted = linkWaiting, nil, nil, err, halts
		})
		switch {
		case ctx.Err() != nil:
			return
		case halts:
			log.Error("replication has stopped, and this replica is falling behind; remove the cause, then send REPLICAOF again",
				"cause", err, "offset", l.server.store.Offset())
			return
		case last.failure == nil || last.failure.Error() != err.Error():
			log.Warn("the link to the primary is down; trying again", "cause", err)
		}
		switch {
		case last.state == linkConnected && time.Since(began) > maxRetryPause:
			pause = minRetryPause
		case last.state == linkSyncing:
			pause = min(2*pause, maxFullRetryPause)
		default:
			pause = min(2*pause, maxRetryPause)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}

func (l *primaryLink) options() (opts replica.Options, err error) {
	conf, store := l.server.settings.Values(), l.server.store
	opts = replica.Options{
		Options: remote.Options{Addr: l.addr.String(), From: conf.SourceAddr, User: conf.Replica.User, Password: conf.Replica.Password, Timeout: replTimeout(conf)},
		IP:      conf.Replica.AnnounceIP, Port: conf.Port,
		Capability: tablesCapability + strconv.Itoa(store.Format()),
		Dir:        conf.Dir, Room: store.Room,
	}
	if side := l.server.cluster; side != nil {
		opts.Node = *side.source.Load()
	}
	if conf.Replica.TLS {
		opts.TLS, err = conf.ClientTLS()
		opts.Port = cmp.Or(conf.TLS.Port, conf.Port)
	}
	opts.Port = cmp.Or(conf.Replica.AnnouncePort, opts.Port)
	return opts, err
}

func replTimeout(conf *settings.Values) time.Duration {
	return time.Duration(conf.Replica.TimeoutSeconds) * time.Second
}

// attempt connects, and applies the stream until something fails.
func (l *primaryLink) attempt(ctx context.Context) error {
	srv := l.server
	ctx, drop := context.WithCancelCause(ctx)
	defer drop(nil)
	l.edit(func(s *linkStatus) { s.state, s.attempts, s.totalTries = linkConnecting, s.attempts+1, s.totalTries+1 })
	if srv.store.Room() == 0 {
		return errLinkNoRoom
	}
	opts, err := l.options()
	if err != nil {
		return err
	}
	conn, start, full, err := l.handshake(ctx, opts)
	if conn != nil {
		defer conn.Close()
	}
	if srv.replica.failoverAnswered(err); err != nil {
		return explainRefusal(err)
	}

	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer drop(nil)
	watcher.Go(func() { l.watch(ctx, conn, drop) })
	if full {
		l.edit(func(s *linkStatus) { s.state = linkSyncing })
		err = l.fullSync(ctx, conn, start)
	} else if err = srv.store.Rename(start.ID); err == nil {
		srv.Log.Info("continuing the primary's stream", "primary", l.addr, "id", start.ID, "offset", start.Offset)
	}
	if err != nil {
		return err
	}
	l.afresh = false
	a := srv.newApplier(ctx, conn, drop)
	defer a.close()
	l.edit(func(s *linkStatus) { s.state, s.payload, s.failure, s.attempts = linkConnected, nil, nil, 0 })
	return a.run()
}

func (l *primaryLink) handshake(ctx context.Context, opts replica.Options) (conn *replica.Conn, start replica.Position, full bool, err error) {
	if conn, err = replica.Dial(ctx, opts); err != nil {
		return nil, start, false, err
	}
	l.edit(func(s *linkStatus) { s.state, s.conn = linkHandshake, conn })
	if at := l.server.store.ResumePoint(); !l.afresh {
		start = replica.Position{ID: at.ID, Offset: at.Offset}
	}
	start, full, err = conn.Sync(start, l.server.replica.failingOver())
	return conn, start, full, err
}

func explainRefusal(err error) error {
	switch refusal, _ := errors.AsType[remote.ReplyError](err); refusal.Code() {
	case "NOAUTH", "WRONGPASS", "NOPERM":
		return fmt.Errorf("%w (see masterauth and masteruser)", err)
	}
	return err
}

// watch keeps the primary informed, and drops the link before the disk fills.
func (l *primaryLink) watch(ctx context.Context, conn *replica.Conn, drop context.CancelCauseFunc) {
	ticker := time.NewTicker(watchPeriod)
	defer ticker.Stop()
	store := l.server.store
	var told time.Time
	for synced := int64(-1); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		conn.SetTimeout(replTimeout(l.server.settings.Values()))
		switch status := l.read(); {
		case store.Room() == 0:
			drop(errLinkNoRoom)
		case status.payload != nil:
			conn.KeepAlive()
		case status.state == linkConnected && (synced != store.SyncedOffset() || time.Since(told) >= ackPeriod):
			synced, told = store.SyncedOffset(), time.Now()
			l.server.acknowledge(conn)
		}
	}
}

// acknowledge tells the primary of what would survive a kill, and a power cut.
func (srv *Server) acknowledge(conn *replica.Conn) {
	applied := srv.store.Offset()
	srv.store.Settle()
	conn.Ack(applied, min(srv.store.SyncedOffset(), applied))
}
