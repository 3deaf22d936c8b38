package commands

import (
	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/kv"
)

// This file is what a connection needs to know of its session to keep within maxmemory-clients.

// Footprint is the memory that a session holds while it waits for its client.
type Footprint struct {
	Bytes int64
	// SharedBytes are the same memory for all sessions with the same Source.
	SharedBytes int64
	Source      kv.Source
	HasSnapshot bool
}

// Stall says that Link.Send has to wait for the client, and returns what is held meanwhile.
func (s *Session) Stall() Footprint {
	s.leaveCrowd()
	var views kv.Views
	if !s.Blocked() { // Otherwise whoever serves it may be using its transaction.
		views = s.tx.Views()
	}
	footprint := Footprint{Bytes: int64(cap(s.out.Bytes())) + s.multi.bytes, HasSnapshot: views.Open}
	if views.Shed {
		footprint.SharedBytes, footprint.Source = views.Bytes, views.Source
	} else {
		footprint.Bytes += views.Bytes
	}
	return footprint
}

// Shed frees what a session can do without while it waits. The bytes that Link.Send was given must no longer be needed.
func (s *Session) Shed() {
	if !s.Blocked() {
		s.tx.Shed()
	}
	s.returnBuffer()
}

// QueuedBytes returns the size of the commands since MULTI.
func (s *Session) QueuedBytes() int64 { return s.multi.bytes }

// SetUnsent notes how many bytes of replies the connection has queued, for CLIENT LIST.
func (s *Session) SetUnsent(bytes int64) {
	if s.holdsPushes {
		bytes = 0 // The outbox counts them.
	}
	s.unsent.Store(bytes)
}

// ReplyLimit returns the client-output-buffer-limit on the session's replies. That of a listener is on its outbox.
func (s *Session) ReplyLimit() settings.OutputLimit {
	if s.subscribed.Load() || s.feeding.Load() || s.monitoring || s.tracking.on {
		return settings.OutputLimit{}
	}
	return s.settings.Values().OutputLimits.Normal
}

// Any goroutine may call the next five methods.

// WaitingBytes returns the memory of the messages that the session has yet to pick up.
func (s *Session) WaitingBytes() int64 {
	s.outbox.mu.Lock()
	defer s.outbox.mu.Unlock()
	if s.outbox.messages == nil {
		return 0
	}
	return int64(cap(*s.outbox.messages))
}

// IsTooFarBehind reports whether the messages that wait for the client are past its limit by now.
func (s *Session) IsTooFarBehind() bool {
	s.outbox.mu.Lock()
	defer s.outbox.mu.Unlock()
	return s.pushLimit().Exceeded(s.outbox.bytes(), &s.outbox.overSoft)
}

// IsListening reports whether the client has reason to be silent.
func (s *Session) IsListening() bool {
	return s.subscribed.Load() || s.feeding.Load() || s.isBlocked() || s.readProfile().monitoring
}

// Evictable reports whether the client may be closed to free memory.
func (s *Session) Evictable() bool { return !s.readProfile().noEvict }

// Evict closes the connection for holding so many bytes.
func (s *Session) Evict(bytes int64) {
	if s.outbox.close() {
		s.server.stats.evictedClients.Add(1)
		s.server.Log.Warn("closed a connection to keep within maxmemory-clients", "client", s.remoteAddr, "bytes", bytes)
	}
	s.link.Close()
}
