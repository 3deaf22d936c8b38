package commands

import "github.com/cairndb/cairn/commands/settings"

// news is what a transaction has to tell other clients. It waits here until the
// transaction is in the journal, so that nobody hears of a write that a crash could undo.
type news struct {
	messages []heldMessage
	text     []byte // each message's channel, then its text
	stale    staleKeys
}

type heldMessage struct {
	kind                topicKind
	channelLen, textLen int
	relayed             bool // to a cluster's other nodes
}

func (n *news) addMessage(kind topicKind, channel, text []byte) {
	n.messages = append(n.messages, heldMessage{kind: kind, channelLen: len(channel), textLen: len(text)})
	n.text = append(append(n.text, channel...), text...)
}

// announceChanges follows a command that has changed data. Its keys are locked.
func (s *Session) announceChanges() {
	s.stats.changes.Add(1)
	s.finishReport(true) // A command may be journaled before its handler returns.
	if t := &s.server.tracking; !t.idle() {
		for change := range s.tx.Changes() {
			if !change.Unseen() {
				t.changed(&s.news.stale, change.Name, false)
			}
		}
	}
}

// announceLapse follows a key's eviction, or the expiry of a key or of its fields. It was s that came
// upon it, or background work if s is nil.
func (srv *Server) announceLapse(s *Session, db int, name []byte, fields Args, gone, evicted bool) {
	wanted, tracked := srv.wantedEvents(), !srv.tracking.idle()
	if wanted == 0 && !tracked {
		return
	}
	n := notifier{wanted: wanted}
	if s != nil {
		n.news = &s.news
	} else {
		n.news = new(news)
		defer n.news.tell(srv, nil) // The sweeper's changes are in the journal already.
	}
	if evicted {
		n.emit(settings.EvictedEvents, "evicted", db, name, nil)
	} else {
		n.lapsed(db, name, fields, gone)
	}
	if tracked {
		srv.tracking.changed(&n.news.stale, name, true)
	}
}

func (o *observer) announceFlush() {
	if o.session != nil {
		o.server.tracking.flushed(&o.session.news.stale)
	}
}

// retune changes how messages must be encoded for the session. Those in the
// old form go ahead of the reply that is about to be written, and none follows it.
func (s *Session) retune(change func()) {
	srv := s.server
	srv.broker.mu.Lock()
	defer srv.broker.mu.Unlock()
	srv.tracking.mu.Lock()
	defer srv.tracking.mu.Unlock()
	change()
	s.collectPushes()
}

// tell sends the news. Its origin is nil for the sweeper.
func (n *news) tell(srv *Server, origin *Session) {
	if len(n.messages) > 0 {
		n.publish(srv)
	}
	if !n.stale.empty() {
		srv.tracking.invalidate(&n.stale, origin)
	}
}

func (n *news) publish(srv *Server) {
	b := &srv.broker
	b.mu.Lock()
	rest := n.text
	for _, m := range n.messages {
		channel, text := rest[:m.channelLen], rest[m.channelLen:][:m.textLen]
		if b.deliver(nil, m.kind, channel, text); m.relayed {
			srv.cluster.relay(m.kind, channel, text)
		}
		rest = rest[m.channelLen+m.textLen:]
	}
	b.mu.Unlock()
	n.messages, n.text = n.messages[:0], n.text[:0]
	const maxKeptNewsBytes = 4 << 10
	if cap(n.text)+cap(n.messages) > maxKeptNewsBytes {
		n.messages, n.text = nil, nil
	}
}
