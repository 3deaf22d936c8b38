package commands

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// bigReplyBytes is the size from which a batch of replies joins the crowd.
	bigReplyBytes = 32 << 10
	// seatBytes is what a streaming reply is taken to hold, with the rows that it has read.
	seatBytes = 2 << 20
	minSeats  = 8
	// pieceBytes has room for a piece of a streaming reply.
	pieceBytes = 288 << 10
	// crowdPatience is the longest that the first in a line waits.
	crowdPatience = 50 * time.Millisecond
)

// pieceBuffers go from seat to seat. In the common pool, every new command would take one into its wait for a lock.
var pieceBuffers = sync.Pool{New: func() any { return new(make([]byte, 0, pieceBytes)) }}

// crowd counts the sessions that are making or sending a big piece of reply. Thousands could be
// runnable at once, each with its buffer, so there are seats for only a few. One that finds no seat
// sends the little that it has, and lines up for one with empty hands. If as many again are standing,
// new commands line up as well. A session that waits for its client is not in the crowd.
type crowd struct {
	size  atomic.Int64
	stuck atomic.Bool // new commands pass until the next member leaves

	replies, commands line
}

type line struct {
	turnstile sync.Mutex
	moved     chan struct{}
}

func (c *crowd) init() {
	c.replies.moved, c.commands.moved = make(chan struct{}, 1), make(chan struct{}, 1)
}

func (l *line) move() {
	select {
	case l.moved <- struct{}{}:
	default:
	}
}

// await needs the turnstile. It returns false if it has run out of patience.
func (l *line) await(full func() bool) bool {
	var patience <-chan time.Time
	for full() {
		if patience == nil {
			patience = time.After(crowdPatience)
		}
		select {
		case <-l.moved:
		case <-patience:
			return false
		}
	}
	return true
}

// A posture is where a session is in the crowd.
type posture uint8

const (
	outside posture = iota
	seated
	standing
)

// crowdExceeds reports whether the crowd is larger than so many times its seats.
func (s *Session) crowdExceeds(times, size int64) bool {
	if size <= times*minSeats {
		return false
	}
	limit, _ := s.settings.Values().ClientMemory()
	return size > times*(limit/2/seatBytes)
}

func (s *Session) joinCrowd(replyBytes int) {
	if replyBytes < bigReplyBytes || s.posture != outside || s.link == nil {
		return
	}
	s.posture = seated
	if s.crowdExceeds(1, s.server.crowd.size.Add(1)) {
		s.posture = standing
	}
}

func (s *Session) leaveCrowd() {
	if s.posture == outside {
		return
	}
	c := &s.server.crowd
	s.posture = outside
	c.size.Add(-1)
	c.stuck.Store(false)
	c.replies.move()
	c.commands.move()
}

// takeSeat comes between two pieces of a reply. No lock is held.
func (s *Session) takeSeat() {
	c := &s.server.crowd
	full := func() bool { return s.crowdExceeds(1, c.size.Load()+1) }
	if full() || !c.replies.turnstile.TryLock() {
		s.Shed()
		c.replies.turnstile.Lock()
	}
	defer c.replies.turnstile.Unlock()
	c.replies.await(full)
	s.posture = seated
	c.size.Add(1)
	if cap(s.out.Bytes()) < pieceBytes {
		s.returnBuffer()
		s.outMemory = pieceBuffers.Get().(*[]byte)
		s.out.Reset(*s.outMemory)
		*s.outMemory = nil
	}
}

// AwaitTurn comes before a batch of commands, and waits while too many big replies are under way.
func (s *Session) AwaitTurn() {
	c := &s.server.crowd
	if c.size.Load() <= minSeats {
		return
	}
	if full := func() bool { return s.crowdExceeds(2, c.size.Load()) && !c.stuck.Load() }; full() {
		s.Shed()
		c.commands.turnstile.Lock()
		defer c.commands.turnstile.Unlock()
		if !c.commands.await(full) {
			c.stuck.Store(true)
		}
	}
}
