package commands

import "github.com/cairndb/cairn/kv"

// This file holds the points at which features join a command's path. A feature
// that nobody is using may cost each of them one atomic load.
//
// A blocked command is served by the goroutine that made its key ready, while
// its own session is parked. So handling, handled and the observer may run there.

// admitNow has the last word on a client's well-formed command, before it is run or queued.
func (s *Session) admitNow(c *command, args Args) error {
	if err := s.permit(c, args); err != nil {
		return err
	}
	if err := s.route(c, args); err != nil {
		return err
	}
	if err := s.admitListener(c); err != nil {
		return err
	}
	if err := s.server.admitWhileLoading(c); err != nil {
		return err
	}
	if err := s.server.scripting.watch.admit(c, args); err != nil {
		return err
	}
	if err := s.sitOut(c, args); err != nil {
		return err
	}
	return s.admitByState(c)
}

// handling comes before every handler that runs in a transaction. The keys are
// locked, and s.keyPositions says where they are in args.
func (s *Session) handling(c *command, args Args) {
	if s.tracking.on {
		s.trackReads(c, args)
	}
	s.startReport(c, args)
}

// handled follows that handler. The keys are still locked unless the reply has streamed.
func (s *Session) handled(c *command, args Args, err error) {
	_, waits := err.(*wait)
	s.finishReport(err == nil || waits)
}

// finished follows the reply to a client's command, which is nil if it is unknown. No lock is held.
func (s *Session) finished(c *command) {
	s.commandsRun++
	s.report.open = false
	s.news.tell(s.server, s)
	if r := &s.routing; r.node != nil {
		r.asking, r.waived = r.asking && (s.multi.open || c != nil && c.Name == "asking"), false
	}
	if s.cachingSaid {
		s.spendCaching(c)
	}
	if s.repliesToSkip > 0 {
		s.repliesToSkip--
		s.muted = s.repliesToSkip > 0
	}
}

// release lets go of all that the session holds in the server, for RESET and Close.
func (s *Session) release() {
	s.endMulti()
	s.unsubscribeAll()
	s.stopTracking()
	s.setMonitoring(false)
	s.stopShipping()
	s.resetClientModes()
}

// observer passes on what the store reports.
type observer struct {
	server  *Server
	session *Session // nil for the sweeper
}

// Changed implements kv.Observer.
func (o *observer) Changed(tx *kv.Tx) {
	if o.session != nil {
		o.session.announceChanges()
	}
	if o.server.watches.inUse() || o.server.blocking.inUse() {
		for change := range tx.Changes() {
			if !change.Unseen() {
				o.server.watches.touch(change.DB, change.Name)
			}
			o.server.blocking.changed(o.session, change)
		}
	}
}

// Expired implements kv.Observer.
func (o *observer) Expired(tx *kv.Tx, db int, name []byte, fields [][]byte, gone bool) {
	o.server.announceLapse(o.session, db, name, fields, gone, tx.Evicting())
	o.server.watches.touch(db, name)
	if fields == nil {
		o.server.blocking.signal(o.session, db, name, kv.KindNone)
	}
}

// Flushing implements kv.Observer.
func (o *observer) Flushing(tx *kv.Tx, db int) {
	if db == 0 && o.session != nil && o.session.running != nil && o.session.running.Name == "flushall" {
		o.server.saving.CancelBackground() // As in Redis.
	}
	o.announceFlush()
	o.server.watches.touchExisting(tx, db, db)
	o.server.blocking.signalAll(o.session, db, db)
}

// Swapping implements kv.Observer.
func (o *observer) Swapping(tx *kv.Tx, a, b int) {
	o.announceFlush()
	o.server.watches.touchExisting(tx, a, b)
	o.server.blocking.signalAll(o.session, a, b)
}

// Journaled implements kv.Observer.
func (o *observer) Journaled(tx *kv.Tx) {
	if o.session != nil {
		o.session.news.tell(o.server, o.session)
	}
}
