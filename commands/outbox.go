package commands

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairndb/cairn/commands/settings"
)

// outbox holds the messages that other goroutines have for a client. They only
// append to it. The session's own goroutine moves it between two replies and
// sends it, so a message never lands inside a reply or overtakes one.
type outbox struct {
	filled atomic.Bool

	mu       sync.Mutex
	messages *[]byte   // from replyBuffers; nil while there are none
	unsent   int       // bytes that have moved on to the replies, but not yet to the client
	overSoft time.Time // since when it has been past the soft limit
	shut     bool
}

// push sends the client a copy of an encoded message. Any goroutine may call it,
// with any lock held. It never waits: a client too far behind is dropped.
func (s *Session) push(message []byte) {
	if s.stow(message) {
		s.link.Wake()
	}
}

// wakeListeners wakes those that the session has published to. Doing that once for a run of PUBLISHes
// lets each of them send all its messages in one write.
func (s *Session) wakeListeners() {
	for _, listener := range s.toWake {
		listener.link.Wake()
	}
	clear(s.toWake)
	s.toWake = s.toWake[:0]
}

// stow is push, but leaves it to the caller to wake the client, if it returns true.
func (s *Session) stow(message []byte) (wake bool) {
	o := &s.outbox
	o.mu.Lock()
	if o.shut {
		o.mu.Unlock()
		return false
	}
	if s.pushLimit().Exceeded(o.bytes()+int64(len(message)), &o.overSoft) {
		o.mu.Unlock()
		s.DropSlowClient()
		return false
	}
	first := o.messages == nil
	if first {
		o.messages = replyBuffers.Get().(*[]byte)
		*o.messages = (*o.messages)[:0]
		o.filled.Store(true)
	}
	*o.messages = append(*o.messages, message...)
	o.mu.Unlock()
	return first && s.link != nil
}

// pushLimit returns the limit of the client's class. Messages cannot be made to
// wait as replies can, so a class without a limit has that of subscribers.
func (s *Session) pushLimit() *settings.OutputLimit {
	limits := &s.settings.Values().OutputLimits
	if s.subscribed.Load() || limits.Normal == (settings.OutputLimit{}) {
		return &limits.PubSub
	}
	return &limits.Normal
}

// DropSlowClient closes a connection that is past client-output-buffer-limit. Any goroutine may call it.
func (s *Session) DropSlowClient() {
	if !s.outbox.close() {
		return
	}
	s.server.stats.outputLimitCloses.Add(1)
	s.server.Log.Warn("closed a connection that fell behind by more than client-output-buffer-limit", "client", s.remoteAddr)
	if s.link != nil {
		s.link.Close()
	}
}

// collectPushes puts the waiting messages ahead of the reply that is about to be written.
func (s *Session) collectPushes() {
	o := &s.outbox
	if !o.filled.Load() || s.nested() {
		return
	}
	if w := &s.waiter; w.parked {
		w.mu.Lock()
		defer w.mu.Unlock()
		if !w.waiting.Load() {
			return // The messages may be about what the blocked command has just read.
		}
	}
	o.mu.Lock()
	messages := o.messages
	o.messages, o.unsent = nil, int(o.bytes())
	o.filled.Store(false)
	o.mu.Unlock()
	if messages == nil {
		return
	}
	s.holdsPushes = true
	s.borrowBuffer()
	if s.out.Len() == 0 {
		*messages = s.out.Swap(*messages)
	} else {
		s.out.Raw(*messages)
	}
	s.replyStart = s.out.Len()
	recycleBuffer(messages)
}

// pushesSent notes that the client has taken the messages collected so far.
func (s *Session) pushesSent() {
	if s.holdsPushes {
		s.holdsPushes = false
		s.outbox.mu.Lock()
		s.outbox.unsent = 0
		s.outbox.mu.Unlock()
	}
}

// size returns how many bytes of messages the client has yet to take.
func (o *outbox) size() int64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.bytes()
}

// bytes needs mu.
func (o *outbox) bytes() int64 {
	if o.messages == nil {
		return int64(o.unsent)
	}
	return int64(o.unsent + len(*o.messages))
}

// close drops the messages and all later ones, and reports whether the outbox was open.
func (o *outbox) close() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	wasOpen := !o.shut
	o.shut, o.messages = true, nil
	return wasOpen
}
