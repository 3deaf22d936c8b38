package commands

import (
	"errors"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/compat/resp"
	"github.com/cairndb/cairn/kv"
)

// Link is a session's connection to its client.
type Link interface {
	// Send delivers replies, and waits while the client is slow.
	Send(replies []byte) error
	// Close drops the connection. Any goroutine may call it, and it does not wait.
	Close()
	// Addrs returns the client's address and the server's.
	Addrs() (remote, local string)
}

// Session is one client's state. One goroutine at a time may use it.
type Session struct {
	server   *Server
	settings *settings.Registry
	tx       *kv.Tx
	stats    *statShard

	// These never change, so other sessions may read them.
	link                  Link
	id                    int64
	remoteAddr, localAddr string
	created               time.Time

	authenticated bool
	closing       bool
	lastCommand   *command

	out        resp.Writer
	outMemory  *[]byte // out's place in replyBuffers; nil while the session rests
	replyStart int     // where the current command's reply starts in out
	replySent  bool    // part of that reply has gone to the client

	// The current command, kept here so that running one allocates nothing.
	running      *command
	args         Args
	keyPositions []int
	body         func() error

	profileMu sync.Mutex
	profile   clientProfile
}

// clientProfile is what other sessions can see of a session. It is brought up
// to date once for each batch of replies, not for each command.
type clientProfile struct {
	name, libName, libVersion string
	db, protocol              int
	lastCommand               *command
	activeAfter               time.Duration // since the session was created
}

const (
	// streamBytes is the size of the pieces in which a long argument is echoed.
	streamBytes = 64 << 10
	// maxPooledReplyBytes bounds a reply buffer that is worth keeping.
	maxPooledReplyBytes = 512 << 10
	// maxGuestRequestBytes bounds a command before AUTH, as in Redis.
	maxGuestRequestBytes = 1 << 20
)

var replyBuffers = sync.Pool{New: func() any { return new([]byte) }}

// Close ends the session.
func (s *Session) Close() {
	s.closing = true
	s.server.forget(s)
}

// Closing reports whether the connection must be closed once the replies so
// far are sent. No further command may be run.
func (s *Session) Closing() bool { return s.closing }

// Buffered returns the size of the replies that Take would return.
func (s *Session) Buffered() int { return s.out.Len() }

// Take returns the replies so far and forgets them. By then the journal holds
// everything that they reveal. They are valid until the session is next used.
func (s *Session) Take() []byte {
	s.server.store.Settle()
	s.publishProfile()
	replies := s.out.Bytes()
	s.stats.outputBytes.Add(int64(len(replies)))
	s.out.Truncate(0)
	s.replyStart = 0
	if cap(replies) > maxPooledReplyBytes && !s.replySent {
		s.out.Reset(nil)
	}
	return replies
}

// Rest gives up the reply buffer of a session that waits for its client.
func (s *Session) Rest() {
	if s.outMemory == nil || s.out.Len() > 0 {
		return
	}
	if *s.outMemory = s.out.Bytes(); cap(*s.outMemory) <= maxPooledReplyBytes {
		replyBuffers.Put(s.outMemory)
	}
	s.outMemory = nil
	s.out.Reset(nil)
}

// Limits returns what the client's next command may hold.
func (s *Session) Limits() resp.Limits {
	conf := s.settings.Values()
	if s.needsAuth() {
		return resp.Limits{BulkBytes: conf.ProtoMaxBulkLen, RequestBytes: maxGuestRequestBytes, Guest: true}
	}
	return resp.Limits{BulkBytes: conf.ProtoMaxBulkLen, RequestBytes: conf.ClientQueryBufferLimit}
}

// CountInput adds n bytes from the client to the server's statistics.
func (s *Session) CountInput(n int) { s.stats.inputBytes.Add(int64(n)) }

// Refuse answers an error from the request parser, and marks the session as closing.
func (s *Session) Refuse(err error) {
	s.closing = true
	if errors.Is(err, resp.ErrRequestTooBig) {
		s.server.stats.oversizedRequests.Add(1)
		s.server.Log.Warn("closed a connection", "client", s.remoteAddr, "cause", err)
		return
	}
	s.beginReply()
	s.writeError(err.Error())
}

func (s *Session) beginReply() {
	if s.outMemory == nil {
		s.outMemory = replyBuffers.Get().(*[]byte)
		s.out.Reset(*s.outMemory)
		*s.outMemory = nil
	}
	s.replyStart, s.replySent = s.out.Len(), false
}

// echoBulk replies with one of the command's own arguments, and sends a long
// one in pieces so that it is not held twice.
func (s *Session) echoBulk(arg []byte) error {
	if s.link == nil || len(arg) <= streamBytes {
		s.out.Bulk(arg)
		return nil
	}
	var err error
	s.out.BulkChunks(len(arg), func(yield func([]byte) bool) {
		for piece := range slices.Chunk(arg, streamBytes) {
			yield(piece)
			if err = (replySink{s}).Drain(); err != nil {
				return
			}
		}
	})
	return err
}

func (s *Session) needsAuth() bool {
	return !s.authenticated && s.settings.Values().RequirePass != ""
}

// isLocal reports whether the client is in this process or on the loopback interface.
func (s *Session) isLocal() bool {
	addr, err := netip.ParseAddrPort(s.remoteAddr)
	return s.link == nil || err == nil && addr.Addr().IsLoopback()
}

func (s *Session) publishProfile() {
	s.editProfile(func(p *clientProfile) {
		p.db, p.protocol, p.lastCommand = s.tx.DB(), s.out.Protocol(), s.lastCommand
		p.activeAfter = time.Since(s.created)
	})
}

func (s *Session) editProfile(edit func(*clientProfile)) {
	s.profileMu.Lock()
	edit(&s.profile)
	s.profileMu.Unlock()
}

func (s *Session) readProfile() clientProfile {
	s.profileMu.Lock()
	defer s.profileMu.Unlock()
	return s.profile
}

// replySink lets the store send a big reply in parts.
type replySink struct{ *Session }

func (s replySink) Backlog() int { return s.out.Len() - s.replyStart }

func (s replySink) Drain() error {
	s.replySent = true
	return s.link.Send(s.Take())
}
