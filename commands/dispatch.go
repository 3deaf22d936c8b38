package commands

import (
	"errors"
	"time"

	"github.com/cairndb/cairn/kv"
)

// maxKeptKeys bounds the list of key positions that a session keeps for its next command.
const maxKeptKeys = 256

// Do runs one command and appends its reply to those that Take returns. The
// arguments, of which there is at least one, are not kept.
func (s *Session) Do(args Args) {
	s.beginReply()
	c, err := s.admit(args)
	s.lastCommand = c
	if err != nil {
		s.reject(c, args, err)
		return
	}

	stats := &s.stats.commands[c.id]
	if weight := stats.timingWeight(); weight == 0 {
		err = s.execute(c, args)
	} else {
		start := time.Now()
		err = s.execute(c, args)
		stats.nanos.Add(weight * int64(time.Since(start)))
	}
	stats.calls.Add(1)
	if err != nil {
		stats.failed.Add(1)
		s.fail(err)
	}
}

// admit finds the command and checks that it may run, in Redis's order. It
// returns the command with an error too, if there is such a command.
func (s *Session) admit(args Args) (*command, error) {
	c, err := resolveCommand(args)
	switch {
	case err != nil:
		return nil, err
	case !c.accepts(len(args)):
		return c, errArity(c.fullName)
	case c.Flags&debugOnly != 0 && !s.mayDebug():
		return c, errDebugClosed
	case c.Flags&NoAuth == 0 && s.needsAuth():
		return c, errNoAuth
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
	s.fail(err)
}

func (s *Session) execute(c *command, args Args) error {
	if c.Session != nil {
		return c.Session(s, args, &s.out)
	}
	s.keyPositions = c.Keys.appendPositions(s.keyPositions[:0], args)
	for _, i := range s.keyPositions {
		s.tx.Declare(args[i])
	}
	if len(s.keyPositions) > maxKeptKeys {
		s.keyPositions = nil
	}
	mode := c.mode
	if c.ModeFor != nil {
		mode = c.ModeFor(args)
	}
	if c.AloneIf != nil && c.AloneIf(args) {
		mode |= kv.Alone
	}
	s.running, s.args = c, args
	err := s.tx.Run(mode, args, s.body)
	s.args = nil
	return err
}

// runHandler is the body of every transaction.
func (s *Session) runHandler() error {
	if s.running.Run != nil {
		return s.running.Run(s.tx, s.args, &s.out)
	}
	return s.running.RunWith(s.settings.Values(), s.tx, s.args, &s.out)
}

// fail replaces the current command's reply with err. If part of the reply has
// left already, only closing the connection can tell the client.
func (s *Session) fail(err error) {
	s.out.Truncate(s.replyStart)
	if failure, ok := errors.AsType[*kv.StorageError](err); ok {
		s.server.Log.Error("a command could not read the store", "command", s.lastCommand.fullName, "error", failure)
		s.replySent = s.replySent || failure.Committed // An error reply would say that nothing changed.
	}
	switch {
	case s.replySent:
		s.closing = true
	case isClientError(err):
		s.writeError(err.Error())
	default:
		s.writeError("ERR " + err.Error())
	}
}

func (s *Session) writeError(message string) {
	s.server.stats.countError(message)
	s.out.Error(message)
}
