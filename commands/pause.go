package commands

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairndb/cairn/commands/script"
	"github.com/cairndb/cairn/kv"
)

// pausedPoll is how often a paused session sends its messages and looks whether its client has left.
const pausedPoll = 50 * time.Millisecond

// pause is one CLIENT PAUSE. A later one replaces it.
type pause struct {
	all   bool // not only writes
	until time.Time
	timer *time.Timer
	over  chan struct{}
}

type pauses struct {
	mu      sync.Mutex
	current atomic.Pointer[pause] // the client's, or else the failover's
	client  *pause                // CLIENT PAUSE's
	waiting atomic.Int64
}

// beginPause keeps the later end and the wider reach of this pause and any present one.
func (srv *Server) beginPause(length time.Duration, all bool) {
	p := &srv.pauses
	p.mu.Lock()
	defer p.mu.Unlock()
	next, old := &pause{all: all, until: time.Now().Add(length), over: make(chan struct{})}, p.client
	if old != nil {
		if next.all = all || old.all; old.until.After(next.until) {
			next.until = old.until
		}
	}
	next.timer = time.AfterFunc(time.Until(next.until), func() { srv.endPause(next) })
	srv.replacePause(next)
}

// endPause ends the given pause, or any for nil.
func (srv *Server) endPause(only *pause) {
	srv.pauses.mu.Lock()
	defer srv.pauses.mu.Unlock()
	if only == nil || only == srv.pauses.client {
		srv.replacePause(nil)
	}
}

// setFailover starts a failover's pause of writes, which CLIENT UNPAUSE does not end, or with nil ends it.
func (srv *Server) setFailover(f *failover) {
	srv.pauses.mu.Lock()
	defer srv.pauses.mu.Unlock()
	srv.replica.failover.Store(f)
	if srv.pauses.client == nil {
		srv.replacePause(nil)
	}
}

// replacePause replaces CLIENT PAUSE's. It needs pauses.mu.
func (srv *Server) replacePause(next *pause) {
	p := &srv.pauses
	if p.client != nil {
		p.client.timer.Stop()
	}
	if p.client = next; next == nil && srv.replica.failingOver() {
		next = &pause{over: make(chan struct{})}
	}
	srv.store.HoldExpiry(next != nil)
	if old := p.current.Swap(next); old != nil {
		if next == nil {
			srv.blocking.each(func(q *keyQueue) { srv.blocking.markReady(nil, q) })
		}
		close(old.over)
	}
}

// pauseFor returns the pause that holds back a client's command, if there is one. A replica's
// acknowledgements are never held.
func (s *Session) pauseFor(c *command, args Args) *pause {
	if p := s.server.pauses.current.Load(); p != nil && (p.all && !s.feeding.Load() || s.replicates(c, args)) {
		return p
	}
	return nil
}

// replicates reports whether Redis might pass the command on to a replica.
func (s *Session) replicates(c *command, args Args) bool {
	return c.fullName == "exec" && s.applier != nil || s.anyPart(c, args, func(c *command, args Args) bool {
		return c.mayReplicate() || c.Flags&mayWrite != 0 && s.server.scripting.flagsOf(c, args)&script.NoWrites == 0
	})
}

// sitOut waits while a pause holds the command back. No lock is held, and its reply has not begun.
func (s *Session) sitOut(c *command, args Args) error {
	if s.pauseFor(c, args) == nil {
		return nil
	}
	s.server.pauses.waiting.Add(1)
	s.paused.Store(true)
	defer s.server.pauses.waiting.Add(-1)
	defer s.paused.Store(false)
	poll := time.NewTicker(pausedPoll)
	defer poll.Stop()
	for p := s.pauseFor(c, args); p != nil && !s.closing; p = s.pauseFor(c, args) {
		s.closing = s.Flush() != nil
		select {
		case <-p.over:
		case <-poll.C:
			s.closing = s.closing || s.link != nil && s.link.HungUp()
		case <-s.server.shutdown:
			s.closing = true
		}
	}
	if s.beginReply(); s.closing {
		s.muted = true
		return errHungUp
	}
	if err := s.permit(c, args); err != nil {
		return err
	}
	return s.route(c, args)
}

func clientPause(s *Session, args Args, out *Reply) error {
	switch {
	case len(args) > 4:
		return errSubcommandSyntax(args)
	case len(args) == 4 && !args.Is(3, "write") && !args.Is(3, "all"):
		return Error("ERR CLIENT PAUSE mode must be WRITE or ALL")
	}
	// Running alone waits for the writes under way. Those that get their locks later see the pause.
	return s.tx.Run(kv.Alone, args, func() error {
		length, err := parseTimeout(s.tx, args[2], time.Millisecond)
		if err == nil && length > 0 {
			s.server.beginPause(length, !args.Is(3, "write"))
		}
		out.OK()
		return err
	})
}

func clientUnpause(s *Session, _ Args, out *Reply) error {
	s.server.endPause(nil)
	out.OK()
	return nil
}
