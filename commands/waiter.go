package commands

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairndb/cairn/compat/num"
	"github.com/cairndb/cairn/kv"
)

// wait is what a handler returns to block, after writing the reply that stands
// if it may not. The handler runs again when one of the keys is ready, and may
// return another wait to keep its place. A timeout is answered with a null array.
type wait struct {
	keys    Args
	kind    kv.Kind
	timeout time.Duration // 0: none
	onNoKey bool          // run again, too, when a key is deleted or changes type
	retry   Args          // what to run again, if not the command as it was sent
	retryAt int64         // when to run again even if no key changes, in Unix milliseconds; 0: never
	// answer, for a wait on no key, writes the reply however the wait has ended.
	answer func(out *Reply)
}

func (*wait) Error() string { return "the command would block" }

// longestWaitMs is a century, which a time.Duration can hold.
const longestWaitMs = 100 * 365 * 24 * 3600 * 1000

var (
	errTimedOut = errors.New("the wait has timed out")
	errHungUp   = errors.New("the client has left")
)

// waiter is a session's blocked command.
type waiter struct {
	// parked is set from the moment that the command blocks until Resume. Only the
	// session's own goroutine uses it, and meanwhile that only sends what is buffered.
	parked bool

	// turn is held by whoever uses the transaction of a parked session.
	turn    sync.Mutex
	served  bool // the command is being run again
	round   uint64
	command *command
	args    argsStore
	out     Reply
	spent   atomic.Int64 // nanoseconds for which it has run
	answer  func(out *Reply)

	mu       sync.Mutex
	waiting  atomic.Bool // changes under mu
	timed    atomic.Bool // the wait has a deadline
	places   []place
	refused  bool // the user has lost the permission meanwhile
	deadline time.Time
	timer    *time.Timer
	reminder *time.Timer // for wait.retryAt
	err      error       // how the wait ended; nil if out holds the reply
}

// block makes the running command wait, if it may. Its keys are locked.
func (s *Session) block(request *wait) {
	if s.nested() || s.link == nil || s.applier != nil {
		return
	}
	s.out.Truncate(s.replyStart)
	w, b := &s.waiter, &s.server.blocking
	w.turn.Lock() // Until park, when the transaction is over.
	w.parked, w.command, w.answer = true, s.running, request.answer
	w.round++
	w.out.SetProtocol(s.out.Protocol())
	if request.retry != nil {
		w.args.keep(request.retry)
	} else {
		w.args.keep(s.args)
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	c := claim{session: s, db: s.tx.DB(), round: w.round, kind: request.kind, onNoKey: request.onNoKey}
	for _, name := range request.keys {
		if p, added := b.join(name, c); added {
			w.places = append(w.places, p)
		}
	}
	w.timed.Store(request.timeout > 0)
	w.waiting.Store(true)
	b.clients.Add(1)
	s.remindAt(request.retryAt)
	if w.deadline = (time.Time{}); request.timeout > 0 {
		w.deadline = time.Now().Add(request.timeout)
		if w.timer == nil {
			w.timer = time.AfterFunc(request.timeout, s.timeOut)
		} else {
			w.timer.Reset(request.timeout)
		}
	}
}

// remindAt has the blocked command run again at a time. It needs waiter.mu.
func (s *Session) remindAt(ms int64) {
	w := &s.waiter
	if w.reminder != nil {
		w.reminder.Stop()
		w.reminder = nil
	}
	if ms == 0 {
		return
	}
	q := w.places[0].queue
	w.reminder = time.AfterFunc(time.Duration(min(max(ms-s.server.store.Now(), 1), longestWaitMs))*time.Millisecond, func() {
		q.shard.mu.Lock()
		defer q.shard.mu.Unlock()
		s.server.blocking.markReady(nil, q)
	})
}

// park hands the session's transaction over to those who may serve it.
func (s *Session) park() {
	s.publishProfile()
	s.tx.DropAhead()
	s.news.tell(s.server, s)
	ready := s.ready
	s.ready = nil
	s.waiter.turn.Unlock()
	if s.routing.node != nil {
		s.redirectIfBlocked() // The map may have changed before the wait could be seen.
	}
	s.server.blocking.serve(ready)
}

// retry runs a parked session's command again for one of its claims, from
// another goroutine. It appends the queues that this makes ready.
func (s *Session) retry(q *keyQueue, c claim, seen *sighting, ready []*keyQueue) []*keyQueue {
	w := &s.waiter
	w.turn.Lock()
	defer w.turn.Unlock()
	if w.round != c.round || !w.waiting.Load() {
		return ready
	}
	s.invocation, w.served = invocation{w.command, w.args.args, &w.out}, true
	locked := false
	attempt := func() error {
		at := slices.IndexFunc(s.keyPositions, func(i int) bool { return string(s.args[i]) == q.name })
		*seen = sighting{c.db, s.tx.Key(s.args[s.keyPositions[at]]).Kind()}
		w.mu.Lock()
		locked = true
		switch {
		case !w.waiting.Load() || !c.wants(seen.kind):
			return errYield
		case s.pauseFor(w.command, s.args) != nil:
			return errYield // The end of the pause makes the key ready again.
		case s.link.HungUp():
			return errHungUp
		}
		if err := s.permit(w.command, s.args); err != nil {
			w.refused = true
			return err
		}
		if s.routing.node != nil {
			if err := s.confirmRoute(w.command.modeFor(s.args)); err != nil {
				w.refused = true
				return err
			}
		}
		return s.handle()
	}
	began := s.clock()
	s.began = began
	err := s.transact(attempt)
	for s.server.outlastScript(err) {
		err = s.transact(attempt)
	}
	s.invocation, w.served = invocation{}, false
	w.spent.Add(int64(s.clock() - began))
	if !locked {
		w.mu.Lock()
	}
	if again, ok := err.(*wait); ok {
		w.out.Truncate(0)
		s.remindAt(again.retryAt)
	} else if err != errYield {
		s.endWait(err)
	}
	w.mu.Unlock()
	ready = append(ready, s.ready...)
	s.ready = emptied(s.ready)
	return ready
}

// endWait reports whether there was a wait to end. It needs waiter.mu.
func (s *Session) endWait(err error) bool {
	w := &s.waiter
	if !w.waiting.Load() {
		return false
	}
	for _, p := range w.places {
		p.leave()
	}
	s.remindAt(0)
	if !w.deadline.IsZero() {
		w.timer.Stop()
	}
	if w.refused {
		w.refused = false
		s.stats.commands[w.command.id].rejected.Add(1)
	} else if err != errHungUp {
		s.account(w.command, w.args.args, time.Duration(w.spent.Swap(0)), err != nil && err != errTimedOut)
	}
	w.places, w.err = emptied(w.places), err
	w.waiting.Store(false)
	s.server.blocking.clients.Add(-1)
	s.link.Wake()
	return true
}

// unblock ends the session's wait, and reports whether it had one. Any goroutine may call it.
func (s *Session) unblock(err error) bool {
	s.waiter.mu.Lock()
	defer s.waiter.mu.Unlock()
	return s.endWait(err)
}

func (s *Session) timeOut() {
	w := &s.waiter
	w.mu.Lock()
	defer w.mu.Unlock()
	// The timer may have fired for an earlier wait.
	if !w.deadline.IsZero() && !time.Now().Before(w.deadline) {
		s.endWait(errTimedOut)
	}
}

// isBlocked reports whether the session waits for a key. Any goroutine may call it.
func (s *Session) isBlocked() bool { return s.waiter.waiting.Load() }

// waitsWithTimeout is isBlocked for a wait that will end by itself.
func (s *Session) waitsWithTimeout() bool {
	return s.isBlocked() && s.waiter.timed.Load()
}

// Blocked reports whether the last command has yet to be answered. No other may
// be run until Resume succeeds, which is worth trying after each Link.Wake.
func (s *Session) Blocked() bool { return s.waiter.parked }

// GiveUp ends the wait of a client that has left, so that Resume succeeds.
func (s *Session) GiveUp() { s.unblock(errHungUp) }

// Resume appends the blocked command's reply, if its wait has ended.
func (s *Session) Resume() bool {
	w := &s.waiter
	if w.waiting.Load() {
		return false
	}
	w.turn.Lock()
	defer w.turn.Unlock()
	w.parked = false
	// Messages that are waiting may be about what the command has read, so they follow its reply.
	s.startReply()
	if w.answer != nil {
		if w.answer(&w.out); w.err == errTimedOut {
			w.err = nil
		}
	}
	switch w.err {
	case nil:
		s.out.Raw(w.out.Bytes())
		s.routing.unconfirmed = s.routing.unconfirmed || s.routing.node != nil && w.command.Flags&Write != 0
	case errTimedOut:
		s.out.NullArray()
	case errHungUp:
		s.closing = true
	case errRoleChanged:
		s.fail(w.err)
		s.closing = true
	default:
		s.fail(w.err)
	}
	if w.out.Truncate(0); cap(w.out.Bytes()) > maxArgsChunkBytes {
		w.out.Reset(nil)
	}
	w.args.reset()
	s.endReply(w.command)
	return true
}

var clientUnblockSpec = Spec{Name: "unblock", Arity: -3, Flags: Admin | NoScript | Loading | Stale, ACL: aclConnection,
	Usage: "<id> [TIMEOUT|ERROR]", Summary: "End a connection's wait in a blocking command.", Session: clientUnblock}

func clientUnblock(s *Session, args Args, out *Reply) error {
	reason := errTimedOut
	switch {
	case len(args) > 4:
		return Error("ERR unknown subcommand or wrong number of arguments for '" + string(args[1]) + "'. Try CLIENT HELP.")
	case args.Is(3, "error"):
		reason = Error("UNBLOCKED client unblocked via CLIENT UNBLOCK")
	case len(args) == 4 && !args.Is(3, "timeout"):
		return Error("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR")
	}
	id, err := args.Int(2)
	if err != nil {
		return err
	}
	other := s.server.findSession(id)
	replyFlag(out, other != nil && other.unblock(reason))
	return nil
}

// parseTimeout parses a blocking command's timeout: a fraction if the unit is
// time.Second, and otherwise a whole number of milliseconds.
func parseTimeout(clock interface{ Now() int64 }, arg []byte, unit time.Duration) (time.Duration, error) {
	const errRange = Error("ERR timeout is out of range")
	ms, whole := num.ParseInt(arg)
	switch {
	case unit != time.Second && !whole:
		return 0, Error("ERR timeout is not an integer or out of range")
	case unit != time.Second:
	case whole && 0 <= ms && ms <= math.MaxInt64/1000:
		ms *= 1000
	default:
		precise, ok := num.ParseLongDouble(arg)
		if !ok {
			return 0, Error("ERR timeout is not a float or out of range")
		}
		seconds, ok := num.ParseFloat(arg)
		if !ok { // It is too big or too small for a double.
			one, _ := num.ParseLongDouble([]byte("1"))
			if seconds = math.SmallestNonzeroFloat64; precise.Compare(one) > 0 || precise.Compare(one.Neg()) < 0 {
				seconds = math.MaxFloat64
			}
			if bytes.HasPrefix(arg, []byte("-")) {
				seconds = -seconds
			}
		}
		if seconds*1000 >= math.MaxInt64 {
			return 0, errRange
		}
		ms = int64(max(math.Ceil(seconds*1000), -1))
		if seconds == -0.001 {
			ms = 0 // Redis's long double falls just short of a millisecond.
		}
	}
	switch {
	case ms < 0:
		return 0, Error("ERR timeout is negative")
	case ms > 0 && ms > math.MaxInt64-clock.Now():
		return 0, errRange
	}
	return time.Duration(min(ms, longestWaitMs)) * time.Millisecond, nil
}
