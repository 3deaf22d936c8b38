package commands

import (
	"errors"

	"github.com/cairndb/cairn/kv"
)

// maxKeptKeys bounds the list of key positions that a session keeps for its next command.
const maxKeptKeys = 256

// Do runs one command and appends its reply to those that Take returns, unless
// it leaves the session Blocked. The arguments, of which there is at least one,
// are not kept.
func (s *Session) Do(args Args) {
	s.beginReply()
	c, err := s.admit(args)
	if len(s.toWake) > 0 && c != s.lastCommand {
		s.wakeListeners() // This command may take long.
	}
	s.lastCommand = c
	if err == nil {
		err = s.admitNow(c, args)
	}
	switch {
	case err != nil:
		s.breakTiming()
		s.reject(c, args, err)
	case s.multi.open && c.Flags&unqueued == 0:
		s.breakTiming()
		s.enqueue(c, args)
	default:
		if err = s.call(c, args, &s.out); s.waiter.parked {
			s.park()
			return
		} else if err != nil {
			s.fail(err)
		}
	}
	s.endReply(c)
	if len(s.ready) > 0 {
		s.serveReady()
	}
}

// admit finds the command and checks that it may run, in Redis's order. It
// returns the command with an error too, if there is such a command.
func (s *Session) admit(args Args) (*command, error) {
	c, err := s.resolve(args)
	switch {
	case err != nil:
		return nil, err
	case !c.accepts(len(args)):
		return c, errArity(c.fullName)
	case c.Flags&debugOnly != 0 && !s.mayDebug():
		return c, errDebugClosed
	case c.Flags&NoAuth == 0 && s.needsAuth():
		return c, errNoAuth
	case c.Flags&NoMulti != 0 && s.multi.open:
		return c, errNoMulti
	}
	return c, nil
}

// reject answers a command that was not admitted.
func (s *Session) reject(c *command, args Args, err error) {
	if c != nil {
		s.stats.commands[c.id].rejected.Add(1)
	} else if args.Is(0, "post") || args.Is(0, "host:") {
		// A web page can make a browser post lines that would run as inline commands.
		s.server.Log.Warn("closed a connection that sent an HTTP request", "client", s.remoteAddr)
		s.closing = true
		return
	}
	if c != nil && c.fullName == "exec" {
		if s.endMulti(); !isRedirect(err) {
			err = errExecRefused(err)
		}
	}
	s.multi.spoiled = s.multi.open
	s.fail(err)
}

// call runs an admitted command and counts it. EXEC and scripts use it too, for
// the commands inside them. After an error, out is as it was.
func (s *Session) call(c *command, args Args, out *Reply) (err error) {
	start := out.Len()
	if s.server.monitors.count.Load() > 0 {
		if c.fullName == "exec" { // It follows the commands inside it.
			defer s.showToMonitors(c, args)
		} else {
			s.showToMonitors(c, args)
		}
	}
	began := s.startTiming()
	s.began = began
	err = s.execute(c, args, out)
	took := s.stopTiming(began)
	if s.waiter.parked {
		s.waiter.spent.Store(int64(took))
		return nil // It is counted when the wait ends.
	}
	if s.account(c, args, took, err != nil); err != nil {
		out.Truncate(min(start, out.Len()))
	}
	return err
}

func (s *Session) execute(c *command, args Args, out *Reply) (err error) {
	outer := s.invocation
	s.invocation = invocation{c, args, out}
	s.depth++
	defer func() {
		s.depth--
		s.invocation = outer
	}()
	if c.Session != nil {
		err = c.Session(s, args, out)
	} else {
		for err = s.transact(s.body); err == errYield; err = s.transact(s.body) {
			if err = s.giveWay(); err != nil {
				break
			}
		}
	}
	return err
}

// nested reports whether the running command was called by EXEC or a script.
func (s *Session) nested() bool { return s.depth > 1 }

// transact runs body with the running command's keys locked.
func (s *Session) transact(body func() error) error {
	c, args := s.running, s.args
	s.keyPositions = c.Keys.appendPositions(s.keyPositions[:0], args)
	for _, i := range s.keyPositions {
		s.tx.Declare(args[i])
	}
	err := s.tx.Run(c.modeFor(args)|s.routing.mode, args, body)
	if s.routing.node != nil && !s.nested() {
		if s.routing.leaveRoute(); err == kv.ErrReadOnly {
			err = s.rerouteRefused()
		}
	}
	if len(s.keyPositions) > maxKeptKeys {
		s.keyPositions = nil
	}
	return err
}

func (c *command) modeFor(args Args) kv.Mode {
	mode := c.mode
	if c.ModeFor != nil {
		mode = c.ModeFor(args)
	}
	if c.AloneIf != nil && c.AloneIf(args) {
		mode |= kv.Alone
	}
	return mode
}

// runHandler is the body of every command's transaction.
func (s *Session) runHandler() error {
	if s.pauseFor(s.running, s.args) != nil && !s.nested() {
		return errYield
	}
	if s.server.blocking.anyReady() && !s.nested() {
		for _, i := range s.keyPositions {
			s.noticeReady(s.args[i])
		}
		if s.mustYield(s.running.modeFor(s.args)) {
			return errYield
		}
	}
	if s.routing.node != nil && !s.nested() {
		if err := s.confirmRoute(s.running.modeFor(s.args)); err != nil {
			return err
		}
	}
	err := s.handle()
	if w, ok := err.(*wait); ok {
		s.block(w)
		return nil
	}
	return err
}

func (s *Session) handle() (err error) {
	c, args := s.running, s.args
	if c.Guard != nil {
		if err = c.Guard(s, args); err != nil {
			return err
		}
	}
	s.handling(c, args)
	switch {
	case c.Run != nil:
		err = c.Run(s.tx, args, s.reply)
	case c.RunWith != nil:
		err = c.RunWith(s.settings.Values(), s.tx, args, s.reply)
	default:
		err = c.RunIn(s, args, s.reply)
	}
	s.handled(c, args, err)
	return err
}

// atomically lets a Session handler call several commands as one transaction,
// which holds the given keys. Inside another, it is part of that one.
func (s *Session) atomically(mode kv.Mode, keys Args, body func() error) error {
	if s.tx.InBatch() {
		return body()
	}
	for {
		for _, name := range keys {
			s.tx.Declare(name)
		}
		err := s.tx.Batch(mode|s.routing.mode, func() error {
			if s.pauseFor(s.running, s.args) != nil {
				return errYield
			}
			if s.server.blocking.anyReady() {
				for _, name := range keys {
					s.noticeReady(name)
				}
				if s.mustYield(mode) {
					return errYield
				}
			}
			if s.routing.node != nil {
				if err := s.confirmRoute(mode); err != nil {
					return err
				}
			}
			return body()
		})
		if s.routing.leaveRoute(); err != errYield {
			return err
		}
		if err := s.giveWay(); err != nil {
			return err
		}
	}
}

// giveWay lets pass whatever made a transaction yield.
func (s *Session) giveWay() error {
	s.serveReady()
	err := s.sitOut(s.running, s.args)
	if err == nil && s.routing.node != nil {
		s.awaitFence()
	}
	return err
}

// fail replaces the current command's reply with err. If part of the reply has
// left already, only closing the connection can tell the client.
func (s *Session) fail(err error) {
	s.out.Truncate(s.replyStart)
	// If the command has taken effect, an error reply would say that it had not.
	if failure := s.logStorageError(s.lastCommand, err); s.replySent || failure != nil && failure.Committed {
		s.closing = true
	} else {
		s.writeError(errorText(err))
	}
}

// logStorageError returns the storage error in err, if there is one, and logs it.
func (s *Session) logStorageError(c *command, err error) *kv.StorageError {
	failure, ok := errors.AsType[*kv.StorageError](err)
	if ok {
		s.server.Log.Error("a command could not read the store", "command", c.fullName, "error", failure)
	}
	return failure
}

func (s *Session) writeError(message string) {
	s.server.stats.countError(message)
	s.out.Error(message)
}
