package commands

import (
	"github.com/cairndb/cairn/commands/script"
	"github.com/cairndb/cairn/kv"
)

// This file says when the server's state rules out writes, or all use of the data.

const errPrimaryDown = Error("MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.")

// admitWrite says whether clients may write. On a replica the store refuses too, under its locks.
func (srv *Server) admitWrite() error {
	switch {
	case srv.store.IsReplica():
		return kv.ErrReadOnly
	case srv.stoppedByFailedSave():
		return errSaveFailed
	case srv.primary.short.Load():
		return errNoReplicas
	}
	return nil
}

// stale reports whether a replica must not serve its data.
func (srv *Server) stale() bool {
	return srv.store.IsReplica() && !srv.settings.Values().Replica.ServeStale && !srv.replica.linkUp()
}

// admitByState judges a client's command, and an EXEC by the commands inside it.
func (s *Session) admitByState(c *command) error {
	writes, needsData := c.Flags&Write != 0, c.Flags&Stale == 0
	if s.multi.open && c.fullName == "exec" {
		for _, queued := range s.multi.commands {
			writes, needsData = writes || queued.Flags&Write != 0, needsData || queued.Flags&Stale == 0
		}
	}
	switch {
	case writes && s.routing.slot.some && s.server.store.IsReplica():
		return nil // It was routed here, so the role is changing, and its transaction will wait for that.
	case writes:
		return s.server.admitWrite()
	case needsData && s.server.stale():
		return errPrimaryDown
	}
	return nil
}

// admitScriptByState goes by what a script declares. One that declares nothing is judged at its first write.
func (s *Session) admitScriptByState(flags script.Flags) error {
	switch {
	case flags&(script.Declared|script.NoWrites) == script.Declared:
		return s.server.admitWrite()
	case flags&script.AllowStale == 0 && s.server.stale():
		return errPrimaryDown
	}
	return nil
}
