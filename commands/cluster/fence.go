package cluster

import (
	"context"
	"maps"
	"math"
	"sync/atomic"
	"time"
)

const (
	// beatsPerLease is how often a lease is renewed within its length.
	beatsPerLease = 4
	// leaseMargin is the part of a lease that is left unused, for clocks that run at different rates.
	leaseMargin   = 10
	firstJoinWait = 4 * time.Second
	// maxAwait outlasts a handover.
	maxAwait = handoverTimeout + time.Second

	errNoLease     = Error("CLUSTERDOWN This node has no lease from etcd, so it takes no writes")
	errLostData    = Error("CLUSTERDOWN This master has lost its data, and waits for a replica to take over: start one, or CLUSTER FORGET them all")
	errChangesRole = Error("CLUSTERDOWN This shard is changing its master or its slots")
)

// fence says whether the node may write. Its deadlines count from origin on the monotonic clock, and 0 is none.
type fence struct {
	origin               time.Time
	writeUntil, ackUntil atomic.Int64
	feeds, inTouch       atomic.Bool
	refusal              atomic.Pointer[error]
}

// MayWrite reports whether a write may begin. It must be asked under the write's locks.
func (f *fence) MayWrite() bool { return f.before(&f.writeUntil) }

// Clock returns t as MayWriteAt counts time, which spares each write the arithmetic of a time.Time.
func (f *fence) Clock(t time.Time) time.Duration { return t.Sub(f.origin) }

// MayWriteAt is MayWrite for a caller that has just read the clock.
func (f *fence) MayWriteAt(now time.Duration) bool {
	until := f.writeUntil.Load()
	return until != 0 && int64(now) < until
}

// MayAcknowledge reports whether writes that were admitted may be confirmed: nobody can have replaced
// the node without waiting for them.
func (f *fence) MayAcknowledge() bool { return f.before(&f.ackUntil) }

func (f *fence) before(deadline *atomic.Int64) bool {
	until := deadline.Load()
	return until == math.MaxInt64 || int64(time.Since(f.origin)) < until
}

// MayFeed reports whether replicas may sync from the node. They may not while they could have writes that it lacks.
func (f *fence) MayFeed() bool { return f.feeds.Load() }

// Refusal is the reply to a write that may not begin.
func (f *fence) Refusal() error { return *f.refusal.Load() }

// verdict is what follows from the rest of a status.
type verdict struct {
	own     *shard
	primary bool
	awaited string
	// leased says that etcd has the node's session, and will have it for a while yet.
	leased bool
	// steady says that etcd has been in reach for long enough that any running node would have a session.
	steady bool
	failed map[string]bool
	// ready says that the node is the primary in every way but its lease.
	ready    bool
	writable bool
	// deposed says that it was replaced without being asked, since it was last writable.
	deposed   bool
	demotedAt time.Time
}

func (l lease) period() time.Duration { return l.ttl / beatsPerLease }

// hitch is the gap between renewals that counts as an outage. One that lets a running node's lease lapse is longer.
func (l lease) hitch() time.Duration { return l.ttl - l.period()*3/2 }

// end is when writes stop.
func (l lease) end() time.Time { return l.sent.Add(l.ttl - l.ttl/leaseMargin) }

// judge works out s.verdict, given the status before.
func (s *status) judge(old *status, now time.Time, alone bool) {
	moved := s.state != old.state || s.self != old.self
	if moved {
		s.own = s.shardOf(s.self)
		s.primary, s.awaited = s.own.Primary == s.self, s.state.awaited(s.own.Group)
	}
	registered := s.sessions[s.self].lease
	s.leased = alone || s.lease.id != 0 && (registered == s.lease.id || registered == s.replacing) && now.Before(s.lease.end())
	s.steady = !alone && s.leased && now.Sub(s.lastBeat) < s.lease.hitch() && now.Sub(s.steadySince) >= s.lease.ttl

	if moved || s.steady != old.steady {
		s.failed = s.failures()
	}

	switch {
	case !s.primary:
		if s.stream, s.proven, s.emptied = "", false, false; old.primary {
			s.deposed, s.demotedAt = old.own.Handover == nil || !old.own.Handover.Stopped, now
		}
	case !old.primary && old.loads > 0:
		s.proven = true // It has just been chosen.
	}
	s.ready = s.primary && (alone || s.proven && s.stream != "" && s.stream == s.own.streamID() && s.own.Election == nil && s.awaited == "")
	s.writable = s.ready && s.leased && s.own.Handover == nil
	s.deposed = s.deposed && !s.writable
}

// failures returns the nodes that have failed. A mark is set only in steady times, and stays until the node is back.
func (s *status) failures() map[string]bool {
	failed := map[string]bool{}
	for _, sh := range s.shards {
		for _, m := range sh.Members {
			if sh.Group == s.own.Group && m.ID != s.self && !s.live(m.ID) && (s.steady || s.failed[m.ID]) {
				failed[m.ID] = true
			}
		}
	}
	return failed
}

// update changes the status, brings the fence and the map in line, and returns the result.
func (c *Coordinator) update(change func()) status {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	s, old, now, closed := &c.status, c.shown, time.Now(), c.ctx.Err() != nil
	s.judge(&old, now, c.alone())
	c.shown = *s

	until, refusal := int64(math.MaxInt64), error(errChangesRole)
	switch {
	case !s.leased || closed:
		until, refusal = 0, errNoLease
	case s.awaited != "":
		until, refusal = 0, errAwaiting("CLUSTERDOWN", s.awaited)
	case !c.alone():
		if s.emptied {
			refusal = errLostData
		}
		until = int64(s.lease.end().Sub(c.origin))
		c.lapse.Reset(s.lease.end().Sub(now))
	}
	if s.writable && !closed {
		refusal = errNoLease // Nothing else can shut the fence before the next update.
	} else {
		c.writeUntil.Store(0)
	}
	c.refusal.Store(&refusal)
	if s.deposed {
		until = 0
	}
	c.ackUntil.Store(until)
	c.inTouch.Store(s.leased)
	c.feeds.Store(s.ready || !s.primary)

	redraw := s.state != old.state || s.self != old.self || s.RequireFullCoverage != old.RequireFullCoverage || !maps.Equal(s.failed, old.failed)
	if redraw {
		c.current.Store(newMap(s.state, s.self, s.failed, s.RequireFullCoverage))
	}
	if s.writable {
		c.writeUntil.Store(until)
	}
	if redraw && !closed {
		c.host.MapChanged(c.Map())
		c.logChanges(&old)
	}
	if old.writable && !s.leased && !closed {
		c.log.Warn("writes have stopped, because the lease from etcd could not be renewed")
	} else if s.writable && !old.writable && !c.alone() {
		c.log.Info("taking writes as a primary", "epoch", s.own.Epoch)
	}
	if s.state != old.state && (s.sessions[s.self].lease != s.lease.id || s.own.member(s.self).Awaited) {
		c.hurryBeat()
	}
	if redraw || s.leased != old.leased || s.steady != old.steady || s.ready != old.ready || s.writable != old.writable || s.proven != old.proven ||
		s.following != old.following {
		close(c.changed)
		c.changed = make(chan struct{})
	}
	return *s
}

func (c *Coordinator) logChanges(old *status) {
	for _, n := range c.Map().Nodes {
		if n.Failed == old.failed[n.ID] {
			continue
		}
		log := c.log.With("node", n.ID, "addr", n.Addr(false))
		if n.HumanName != "" {
			log = log.With("name", n.HumanName)
		}
		if n.Failed {
			log.Warn("a node has lost its lease")
		} else {
			log.Info("a node is back")
		}
	}
	if awaited := c.awaited; awaited != "" && old.awaited == "" {
		c.log.Warn("writes wait until every node has confirmed the restored map; if cluster-etcd is right, CLUSTER FORGET any that is gone for good", "next", awaited)
	}
}

// awaitJoining gives a node that has just started a moment to get its first lease.
func (c *Coordinator) awaitJoining() {
	ctx, cancel := context.WithDeadline(c.ctx, c.origin.Add(firstJoinWait))
	defer cancel()
	_ = c.wait(ctx, func() bool { return c.leased || !c.lastBeat.IsZero() }) // The caller finds out.
}

// Await is for a write that the fence or a closing slot has turned away. It waits while the node first joins
// etcd, or its shard changes its primary or gives up slots. It reports whether the write is worth routing again.
// No lock may be held.
func (c *Coordinator) Await() bool {
	c.awaitJoining()
	ctx, cancel := context.WithTimeout(c.ctx, maxAwait)
	defer cancel()
	asked, again := c.look().own.Release, false
	err := c.wait(ctx, func() bool {
		switch {
		case !c.primary:
			again = time.Since(c.demotedAt) < time.Second // It may have been routed just before.
		case !c.leased || c.awaited != "" || c.emptied && c.own.Handover == nil:
		case !c.writable, asked != nil && c.own.Release != nil && c.own.Release.ID == asked.ID:
			return false
		default:
			again = c.MayWrite()
		}
		return true
	})
	return err == nil && again
}
