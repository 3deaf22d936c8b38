package commands

import (
	"errors"
	"math"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairndb/cairn/commands/acl"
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
	// Wake asks the session's goroutine to Flush, and to Resume if it is Blocked.
	// Any goroutine may call it, and it does not wait.
	Wake()
	// HungUp reports whether the client has left, without waiting. One other goroutine at a time may call it.
	HungUp() bool
	// Addrs returns the client's address and the server's.
	Addrs() (remote, local string)
	// Socket returns the connection itself, inside TLS if it has that, or nil if there is none. While the session's
	// replies are muted, one other goroutine may write a stream to it and set its write deadline. Close interrupts that.
	Socket() net.Conn
}

// Session is one client's state. One goroutine at a time may use it.
type Session struct {
	server   *Server
	settings *settings.Registry
	names    *Names // nil if every command has its real name
	tx       *kv.Tx
	stats    *statShard

	// These never change, so other sessions may read them.
	link                  Link
	id                    int64
	remoteAddr, localAddr string
	created               time.Time

	user          *acl.User // nil in replay, which may do anything
	judgedKeys    []int     // memory for judge
	authenticated bool
	closing       bool
	lastCommand   *command
	toWake        []*Session // see wakeListeners

	out         resp.Writer
	outMemory   *[]byte // out's place in replyBuffers; nil while the session rests
	replyStart  int     // where the current command's reply starts in out
	replySent   bool    // part of that reply has gone to the client
	muted       bool    // replies are dropped
	holdsPushes bool    // out has messages from the outbox

	posture posture
	unsent  atomic.Int64 // bytes of replies that the link has queued

	outbox     outbox
	resp3      atomic.Bool // the protocol, for those who push
	subscribed atomic.Bool

	subscriptions subscriptions
	tracking      trackingMode
	cachingSaid   bool // CLIENT CACHING applies to this command
	monitoring    bool
	repliesToSkip int // CLIENT REPLY SKIP's own, and the next
	paused, gone  atomic.Bool
	report        report
	news          news

	commandsRun, inputBytes, outputBytes int64
	lastEnd                              time.Duration // see startTiming
	began                                time.Duration // the clock when the latest call began

	peer        string       // the id of the cluster's node that it has proved to be
	replicaLink *replicaLink // nil unless it has spoken as a replica
	feeding     atomic.Bool  // it carries a replica's feed

	applier     *applier // set, for good, if the client is this replica's primary
	changesRole bool     // once its EXEC has ended

	routing     routing
	multi       multiState
	watched     []watchedKey
	watchBroken atomic.Bool
	waiter      waiter
	shipping    *shipping
	ready       []*keyQueue // that it must serve before it goes on

	// The current command, kept here so that running one allocates nothing.
	invocation
	depth         int // how many commands are running, one inside another
	keyPositions  []int
	commandsAhead int // that ReadAhead has seen, and that have yet to run
	body          func() error

	profileMu sync.Mutex
	profile   clientProfile
}

// invocation is a command that is running.
type invocation struct {
	running *command
	args    Args
	reply   *Reply
}

// clientProfile is what other sessions can see of a session. It is brought up
// to date once for each batch of replies, not for each command.
type clientProfile struct {
	user                                 *acl.User
	name, libName, libVersion            string
	db, protocol                         int
	queued, watched                      int // queued is -1 outside MULTI
	queuedBytes                          int64
	topics                               [topicKinds]int
	monitoring, noEvict, noTouch         bool
	readOnly                             bool
	commandsRun, inputBytes, outputBytes int64
	lastCommand                          *command
	activeAfter                          time.Duration // since the session was created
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
	if s.Blocked() {
		s.GiveUp()
		s.Resume()
	}
	s.closing = true
	s.gone.Store(true)
	s.leaveCrowd()
	s.wakeListeners()
	s.stopFeeding()
	s.release()
	s.outbox.close()
	s.server.forget(s)
}

// Closing reports whether the connection must be closed once the replies so
// far are sent. No further command may be run.
func (s *Session) Closing() bool { return s.closing }

// Buffered returns the size of the replies so far.
func (s *Session) Buffered() int { return s.out.Len() }

// Take returns the replies and pushed messages so far, and forgets them. By then
// the journal holds everything that they reveal. They are valid until the
// session is next used.
func (s *Session) Take() []byte {
	s.collectPushes()
	s.pushesSent()
	return s.take()
}

// Flush sends what Take would return. It must not be called inside a reply.
func (s *Session) Flush() error {
	s.wakeListeners()
	if s.routing.channelsMoved.Load() {
		s.dropMovedChannels()
	}
	if s.collectPushes(); s.out.Len() == 0 {
		s.routing.unconfirmed = false
		s.leaveCrowd()
		s.publishProfile()
		return nil
	}
	return s.flush()
}

// flush sends all that has been written.
func (s *Session) flush() error {
	if s.link == nil {
		return nil
	}
	defer s.pushesSent()
	s.joinCrowd(s.out.Len())
	defer s.leaveCrowd()
	return s.link.Send(s.take())
}

func (s *Session) take() []byte {
	s.server.store.Settle()
	if s.routing.unconfirmed {
		s.confirmWrites()
	}
	replies := s.out.Bytes()
	s.outputBytes += int64(len(replies))
	s.stats.outputBytes.Add(int64(len(replies)))
	s.stats.writes.Add(int64(min(len(replies), 1)))
	s.publishProfile()
	s.out.Truncate(0)
	s.replyStart = 0
	if cap(replies) > maxPooledReplyBytes && !s.replySent {
		s.out.Reset(nil)
	}
	return replies
}

// Rest gives up the buffers of a session that waits for its client.
func (s *Session) Rest() {
	if s.commandsAhead = 0; !s.Blocked() {
		s.tx.DropAhead()
	}
	s.returnBuffer()
}

func (s *Session) returnBuffer() {
	if s.outMemory == nil || s.out.Len() > 0 {
		return
	}
	*s.outMemory = s.out.Bytes()
	if size := cap(*s.outMemory); size >= pieceBytes && size <= maxPooledReplyBytes && s.server.crowd.size.Load() >= minSeats {
		pieceBuffers.Put(s.outMemory)
	} else {
		recycleBuffer(s.outMemory)
	}
	s.outMemory = nil
	s.out.Reset(nil)
}

func recycleBuffer(buffer *[]byte) {
	if cap(*buffer) <= maxPooledReplyBytes {
		replyBuffers.Put(buffer)
	}
}

// Limits returns what the client's next command may hold.
func (s *Session) Limits() resp.Limits {
	conf := s.settings.Values()
	if s.needsAuth() && s.peer == "" {
		return resp.Limits{BulkBytes: conf.ProtoMaxBulkLen, RequestBytes: maxGuestRequestBytes, Guest: true}
	}
	return resp.Limits{BulkBytes: conf.ProtoMaxBulkLen, RequestBytes: conf.ClientQueryBufferLimit - s.multi.bytes}
}

// CountInput adds n bytes from the client to the server's statistics.
func (s *Session) CountInput(n int) {
	s.breakTiming()
	if n > 0 {
		s.stats.reads.Add(1)
	}
	s.inputBytes += int64(n)
	s.stats.inputBytes.Add(int64(n))
}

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
	s.collectPushes()
	s.startReply()
}

func (s *Session) startReply() {
	s.borrowBuffer()
	s.replyStart, s.replySent = s.out.Len(), false
}

func (s *Session) endReply(c *command) {
	if s.muted || s.feeding.Load() {
		s.out.Truncate(s.replyStart)
	}
	s.finished(c)
}

func (s *Session) borrowBuffer() {
	if s.outMemory == nil {
		s.outMemory = replyBuffers.Get().(*[]byte)
		s.out.Reset(*s.outMemory)
		*s.outMemory = nil
	}
}

// echoBulk replies with one of the command's own arguments, and sends a long
// one in pieces so that it is not held twice.
func (s *Session) echoBulk(arg []byte) error {
	if s.link == nil || s.nested() || len(arg) <= streamBytes {
		s.reply.Bulk(arg)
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

// isLocal reports whether the client is in this process, on a Unix socket or on the loopback interface.
func (s *Session) isLocal() bool {
	addr, err := netip.ParseAddrPort(s.remoteAddr)
	return s.link == nil || s.isOnUnixSocket() || err == nil && addr.Addr().IsLoopback()
}

func (s *Session) isOnUnixSocket() bool { return strings.HasPrefix(s.localAddr, "/") }

// publishProfile comes before every wait: for the client, a key or the end of a pause.
func (s *Session) publishProfile() {
	s.breakTiming()
	s.editProfile(func(p *clientProfile) {
		p.db, p.protocol, p.lastCommand = s.tx.DB(), s.out.Protocol(), s.lastCommand
		p.queued, p.queuedBytes, p.watched = -1, s.multi.bytes, len(s.watched)
		if s.multi.open {
			p.queued = len(s.multi.commands)
		}
		if p.commandsRun != s.commandsRun || p.inputBytes != s.inputBytes {
			p.activeAfter = time.Since(s.created)
		}
		p.commandsRun, p.inputBytes, p.outputBytes = s.commandsRun, s.inputBytes, s.outputBytes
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

func (s replySink) Backlog() int {
	if s.waiter.served || s.nested() {
		return 0
	}
	backlog := s.out.Len() - s.replyStart
	if s.joinCrowd(s.out.Len()); s.posture == standing && backlog >= 2*bigReplyBytes {
		return math.MaxInt // It goes out now.
	}
	return backlog
}

func (s replySink) Abort() { s.link.Close() }

func (s replySink) Drain() error {
	if s.muted {
		s.out.Truncate(s.replyStart)
		s.leaveCrowd()
		// No write can fail here, so nothing else would end a very long reply.
		if s.link.HungUp() {
			return errHungUp
		}
		return nil
	}
	s.replySent = true
	err := s.flush()
	if err == nil && s.link != nil {
		s.takeSeat()
	}
	s.borrowBuffer()
	return err
}
