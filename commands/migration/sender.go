package migration

import (
	"sync"
	"time"
)

// As in Redis, a connection is kept for the next MIGRATE to the same target.
const (
	maxIdleLinks = 64
	maxIdleTime  = 10 * time.Second
)

// Sender sends keys, and keeps connections between jobs. The zero Sender is ready.
type Sender struct {
	mu   sync.Mutex
	idle map[destination]*idleLink
}

// destination includes the login, so that no client rides on another's.
type destination struct {
	addr, user, password string
	tls                  bool
}

type idleLink struct {
	*link
	expiry *time.Timer
}

// Idle is the number of connections that are being kept.
func (s *Sender) Idle() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.idle)
}

// take returns a kept connection, or nil.
func (s *Sender) take(to destination) *link {
	s.mu.Lock()
	defer s.mu.Unlock()
	kept := s.idle[to]
	if kept == nil {
		return nil
	}
	kept.expiry.Stop()
	delete(s.idle, to)
	return kept.link
}

// release keeps a connection that is sound, if there is room, and otherwise closes it.
func (s *Sender) release(l *link, sound bool) {
	if l != nil && (!sound || !s.keep(l)) {
		l.close()
	}
}

func (s *Sender) keep(l *link) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.idle[l.to] != nil || len(s.idle) == maxIdleLinks {
		return false
	}
	if s.idle == nil {
		s.idle = map[destination]*idleLink{}
	}
	kept := &idleLink{link: l}
	s.idle[l.to] = kept
	kept.expiry = time.AfterFunc(maxIdleTime, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.idle[l.to] == kept {
			delete(s.idle, l.to)
			l.close()
		}
	})
	return true
}
