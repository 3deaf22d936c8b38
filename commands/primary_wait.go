package commands

import "time"

var (
	_ = register(Spec{Name: "wait", Arity: 3, Flags: Blocking | keyless, ACL: aclConnection,
		Summary: "Wait until replicas have the connection's writes.", Session: waitForReplicas})
	_ = register(Spec{Name: "waitaof", Arity: 4, Flags: Blocking | keyless, ACL: aclConnection,
		Summary:     "Wait until the connection's writes are synced to disk, here and on replicas.",
		Differences: "It syncs the journal at once, whatever `appendfsync` and `appendonly` say.", Session: waitForDisks})
)

// ackWait is a session that waits for replicas to reach an offset.
type ackWait struct {
	session *Session
	offset  int64
	wanted  int64
	onDisk  bool
}

func waitForReplicas(s *Session, args Args, out *Reply) error {
	if s.server.store.IsReplica() {
		return Error("ERR WAIT cannot be used with replica instances. Please also note that since Redis 4.0 " +
			"if a replica is configured to be writable (which is not the default) writes to replicas are just local and are not propagated.")
	}
	wanted, err := args.Int(1)
	if err != nil {
		return err
	}
	timeout, err := parseTimeout(s.server.store, args[2], time.Millisecond)
	if err == nil {
		s.awaitAcks(&ackWait{s, s.tx.LastOffset(), wanted, false}, timeout, out, (*Reply).Int)
	}
	return err
}

func waitForDisks(s *Session, args Args, out *Reply) error {
	store := s.server.store
	local, err := parseBit(args, 1)
	if err != nil {
		return err
	}
	wanted, err := args.Int(2)
	if err != nil || wanted < 0 {
		return Error("ERR value is out of range, must be positive")
	}
	timeout, err := parseTimeout(store, args[3], time.Millisecond)
	if err != nil {
		return err
	}
	if store.IsReplica() {
		return Error("ERR WAITAOF cannot be used with replica instances. Please also note that writes to replicas are just local and are not propagated.")
	}
	if local && !s.nested() {
		store.SyncJournal()
	}
	w := &ackWait{s, s.tx.LastOffset(), wanted, true}
	s.awaitAcks(w, timeout, out, func(out *Reply, replicas int64) {
		out.Array(2)
		replyFlag(out, store.SyncedOffset() >= w.offset)
		out.Int(replicas)
	})
	return nil
}

// awaitAcks blocks the session until enough replicas have acknowledged, and replies with their number.
func (s *Session) awaitAcks(w *ackWait, timeout time.Duration, out *Reply, reply func(out *Reply, replicas int64)) {
	p := &s.server.primary
	p.mu.Lock()
	if reached := p.reached(w); reached >= w.wanted || s.nested() || s.link == nil {
		p.mu.Unlock()
		reply(out, reached)
		return
	}
	if p.waits == nil {
		p.waits = map[*ackWait]struct{}{}
	}
	p.waits[w] = struct{}{}
	s.block(&wait{timeout: timeout, answer: func(out *Reply) {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.waits, w)
		reply(out, p.reached(w))
	}})
	p.mu.Unlock()
	s.server.requestAcks()
}

// reached counts the replicas that have what w waits for. It needs mu.
func (p *primary) reached(w *ackWait) (n int64) {
	for _, r := range p.replicas {
		if r.feed.Online() && (w.onDisk && r.ackedOnDisk >= w.offset || !w.onDisk && r.acked >= w.offset) {
			n++
		}
	}
	return n
}

// endWaits needs mu.
func (p *primary) endWaits() {
	if p.acked != nil {
		close(p.acked)
		p.acked = nil
	}
	for w := range p.waits {
		if p.reached(w) >= w.wanted {
			w.session.unblock(nil)
		}
	}
}

// requestAcks has the replicas say how far they are, unless that was the last thing they were sent.
func (srv *Server) requestAcks() {
	p := &srv.primary
	p.mu.Lock()
	if before := srv.store.Offset(); len(p.replicas) > 0 && before != p.askedAt {
		const requestBytes = 37
		srv.store.Announce([]byte("REPLCONF"), []byte("GETACK"), []byte("*"))
		p.askedAt = before + requestBytes // Short of the end, if a write has come in between.
		for _, r := range p.replicas {
			r.feed.Hurry()
		}
	}
	p.mu.Unlock()
	srv.store.Settle()
}
