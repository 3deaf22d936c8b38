package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/cairndb/cairn/commands/replica"
	"github.com/cairndb/cairn/compat/remote"
	"github.com/cairndb/cairn/kv"
)

// applier runs a primary's stream in a session of its own, and is that session's Link.
type applier struct {
	session *Session
	conn    *replica.Conn
	ctx     context.Context
	drop    context.CancelCauseFunc
	ackDue  bool

	// The transaction in hand, kept here so that applying one allocates nothing.
	current  *replica.Transaction
	commands []*command // nil for one that changes nothing here
	body     func() error
}

func (srv *Server) newApplier(ctx context.Context, conn *replica.Conn, drop context.CancelCauseFunc) *applier {
	a := &applier{conn: conn, ctx: ctx, drop: drop}
	s := srv.newUnroutedSession(a)
	s.applier, s.settings, s.tx = a, srv.settings.Unlimited(), srv.store.NewReplicaTx()
	s.tx.SetObserver(&observer{srv, s})
	s.tx.Select(srv.store.ResumePoint().Selected)
	s.user, s.profile.user, s.authenticated = nil, nil, true
	a.session, a.body = s, a.runCurrent
	srv.sessionsMu.Lock()
	defer srv.sessionsMu.Unlock()
	srv.sessions[s.id] = s
	return a
}

func (a *applier) close() {
	a.session.server.store.Settle()
	a.session.Close()
}

// run applies the stream until something fails.
func (a *applier) run() error {
	s, stream := a.session, a.conn.Stream()
	for a.ackDue = true; ; {
		t, err := stream.Next()
		if t != nil {
			if err = a.apply(t); err == nil {
				continue
			}
		}
		switch {
		case err == errHungUp:
			return cmp.Or(context.Cause(a.ctx), errLinkStopped)
		case errors.Is(err, kv.ErrDiskFull):
			return errLinkNoRoom
		case err != nil:
			return haltError{err}
		}
		s.wakeListeners()
		s.publishProfile()
		if a.ackDue {
			s.server.acknowledge(a.conn)
		} else if a.conn.Waiting() == 0 {
			s.server.store.FlushJournal() // Chained replicas read the journal's files.
		}
		n, err := stream.Fill()
		if a.ackDue = false; err != nil {
			return err
		}
		s.breakTiming()
		s.inputBytes += int64(n)
		s.server.replica.inputBytes.Add(int64(n))
	}
}

// apply runs a transaction, unless it holds a command that is known beforehand not to work.
func (a *applier) apply(t *replica.Transaction) error {
	s := a.session
	a.current, a.commands = t, emptied(a.commands)
	for _, part := range t.Commands {
		c, err := a.resolve(part.Args)
		if err != nil {
			return cannotApply(part.Args, err)
		}
		a.commands = append(a.commands, c)
	}
	err := s.tx.Relay(t.Raw, a.body)
	for s.server.outlastScript(err) {
		err = s.tx.Relay(t.Raw, a.body)
	}
	if s.out.Truncate(0); cap(s.out.Bytes()) > maxPooledReplyBytes {
		s.out.Reset(nil)
	}
	if s.finished(s.lastCommand); len(s.ready) > 0 {
		s.serveReady()
	}
	return err
}

// resolve returns the command that args call, or nil if there is nothing to do.
func (a *applier) resolve(args Args) (*command, error) {
	c, err := resolveCommand(args)
	switch {
	case err == nil && !c.accepts(len(args)):
		return nil, errArity(c.fullName)
	case err == nil && (c.mayReplicate() && c.fullName != "migrate" || c.fullName == "select" || c.fullName == "ping"):
		return c, nil
	case isPassing(args):
		a.ackDue = a.ackDue || args.Is(0, "replconf")
		return nil, nil
	case err != nil:
		return nil, ErrUnknownCommand
	case c.Flags&mayWrite != 0:
		return nil, errors.New("a script might not do the same here; set lua-replicate-commands to yes on the primary")
	}
	return nil, errors.New("it has no place in a replication stream")
}

func cannotApply(args Args, cause error) error {
	return fmt.Errorf("cannot apply the primary's command %.64q: %w", args[:min(len(args), 2)], cause)
}

func (a *applier) runCurrent() error {
	s, t := a.session, a.current
	if len(t.Commands) == 1 {
		return a.call(0)
	}
	defer s.endMulti()
	for i, c := range a.commands {
		if c != nil {
			s.planQueued(c, t.Commands[i].Args)
		}
	}
	s.multi.mode |= kv.Write | kv.Grow
	s.invocation, s.depth = invocation{running: execCommand()}, 1
	defer func() { s.invocation, s.depth = invocation{}, 0 }()
	db := s.tx.DB()
	return s.atomically(s.multi.mode, s.multi.keys, func() error {
		for i, part := range t.Commands {
			if err := a.call(i); err != nil {
				if !s.tx.CutRelay(slices.Concat(t.Raw[:part.Start], remote.AppendCommand(nil, "EXEC"))) {
					s.tx.Select(db)
				}
				return err
			}
		}
		return nil
	})
}

func execCommand() *command { return findCommand([]byte("exec")) }

func (a *applier) call(i int) error {
	s, c, args := a.session, a.commands[i], a.current.Commands[i].Args
	if c == nil {
		return nil
	}
	s.lastCommand = c
	err := s.call(c, args, &s.out)
	s.out.Truncate(0)
	if err == nil || err == errHungUp || err == errBusyScript || err == errBusyFunction {
		return err
	}
	if failure, ok := errors.AsType[*kv.StorageError](err); ok && failure.Committed {
		return nil // Only the reply was lost.
	}
	return cannotApply(args, err)
}

// Send implements Link. A primary gets no replies.
func (a *applier) Send([]byte) error { return nil }

// Close implements Link.
func (a *applier) Close() { a.drop(errLinkKilled) }

// Wake implements Link.
func (a *applier) Wake() {}

// HungUp implements Link.
func (a *applier) HungUp() bool { return a.ctx.Err() != nil }

// Addrs implements Link.
func (a *applier) Addrs() (remote, local string) { return a.conn.Addrs() }

// Socket implements Link.
func (a *applier) Socket() net.Conn { return nil }
