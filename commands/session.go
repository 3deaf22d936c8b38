package commands

import (
	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/compat/resp"
	"github.com/cairndb/cairn/kv"
)

// Link is a session's connection to its client.
type Link interface {
	// Send delivers replies, and waits while the client is slow.
	Send(replies []byte) error
	// Close drops the connection. Any goroutine may call it.
	Close()
	// Addrs returns the client's address and the server's.
	Addrs() (remote, local string)
}

// Session is one client's state. One goroutine at a time may use it.
type Session struct {
	server   *Server
	settings *settings.Registry
	link     Link
	id       int64
	tx       *kv.Tx
	stats    []commandStats

	authenticated bool
	closing       bool
	lastCommand   *command

	out        resp.Writer
	replyStart int  // where the current command's reply starts in out
	replySent  bool // part of that reply has gone to the client

	// The current command, kept here so that running one allocates nothing.
	running      *command
	args         Args
	keyPositions []int
	body         func() error
}

// NewSession starts a session. With a nil link it runs in-process: replies
// never stream, and Take returns them whole.
func (srv *Server) NewSession(link Link) *Session {
	s := &Session{server: srv, settings: srv.settings, link: link, id: srv.lastID.Add(1)}
	s.stats = srv.stats.shards[s.id%statShards]
	s.authenticated = srv.settings.Values().RequirePass == ""
	s.body = s.runHandler
	if link == nil {
		s.tx = srv.store.NewTx(nil)
	} else {
		s.tx = srv.store.NewTx(replySink{s})
	}
	return s
}

// Close ends the session.
func (s *Session) Close() { s.closing = true }

// Closing reports whether the connection must be closed once the replies so far are sent.
func (s *Session) Closing() bool { return s.closing }

// Take returns the replies so far and forgets them. By then the journal holds
// everything that they reveal. They are valid until the session is next used.
func (s *Session) Take() []byte {
	s.server.store.Settle()
	replies := s.out.Bytes()
	s.out.Truncate(0)
	s.replyStart = 0
	return replies
}

func (s *Session) needsAuth() bool {
	return !s.authenticated && s.settings.Values().RequirePass != ""
}

// replySink lets the store send a big reply in parts.
type replySink struct{ *Session }

func (s replySink) Backlog() int { return s.out.Len() - s.replyStart }

func (s replySink) Drain() error {
	s.replySent = true
	return s.link.Send(s.Take())
}
