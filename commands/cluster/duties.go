package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// What a node does because the map says so.

const (
	dutyPeriod = 100 * time.Millisecond
	// handoverTimeout is how long writes may wait for a replica to catch up, as in Redis.
	handoverTimeout = 5 * time.Second
	// forcedCatchUp is how long a forced handover tries for the primary's last writes.
	forcedCatchUp = time.Second
	catchUpPeriod = 2 * time.Millisecond
)

// duties belongs to the one goroutine that changes the host's role.
type duties struct {
	replica bool
	// source and at are the primary that the host follows, if any.
	source string
	at     Endpoint

	// linked is the host's latest Position.Linked, and cutOff how long a living primary has been out of its reach since.
	linked, looked time.Time
	cutOff         time.Duration

	handover      string
	handoverSince time.Time
}

func (c *Coordinator) keepDuties() {
	for complaint := ""; c.ctx.Err() == nil; {
		c.mu.Lock()
		changed := c.changed
		c.mu.Unlock()
		s := c.update(func() {})
		ctx, cancel := context.WithTimeout(c.ctx, commandTimeout)
		err := c.step(ctx, s)
		cancel()
		if _, away := err.(etcdError); err == nil {
			complaint = ""
		} else if !away && err.Error() != complaint {
			complaint = err.Error()
			c.log.Error("cannot do what the cluster's map asks of this node; trying again", "cause", err)
		}
		pause := dutyPeriod
		if h := s.own.Handover; h != nil && h.To == s.self && h.Stopped && s.leased && err == nil {
			pause = catchUpPeriod
		}
		select {
		case <-changed:
		case <-time.After(pause):
		case <-c.ctx.Done():
		}
	}
}

// step does the next thing that s calls for.
func (c *Coordinator) step(ctx context.Context, s status) error {
	d := &c.duties
	switch {
	case !s.primary:
		c.follow(s)
	case s.awaited != "":
		return nil
	case d.replica:
		c.saveOrLog()
		if err := c.host.Promote(); err != nil {
			return err
		}
		*d = duties{}
	}
	at := c.host.Position()
	c.note(s, at)
	if !s.leased || s.awaited != "" {
		return nil
	}
	if h := s.own.Handover; h != nil && h.ID != d.handover {
		d.handover, d.handoverSince = h.ID, time.Now()
	}
	if s.primary {
		return c.lead(ctx, s, at)
	}
	return c.standBy(ctx, s, at)
}

// follow points the host at its primary, or at nobody while it is in doubt who that is.
func (c *Coordinator) follow(s status) {
	var primary *Node
	var source string
	var at Endpoint
	if s.own.Election == nil && s.awaited == "" && s.own.Primary != "" && !s.copied {
		source, at = s.own.Primary, s.own.member(s.own.Primary).Endpoint
	}
	d := &c.duties
	if d.replica && d.source == source && d.at == at {
		return
	}
	if source != "" {
		primary = newMap(s.state, s.self, s.failed, false).Node(source)
		c.saveOrLog()
	}
	c.host.Follow(primary)
	d.replica, d.source, d.at = true, source, at
	c.update(func() { c.following = source })
}

// note keeps track of the host's position.
func (c *Coordinator) note(s status, at Position) {
	d, now := &c.duties, time.Now()
	if at.Linked.After(d.linked) {
		d.linked, d.cutOff = at.Linked, 0
	} else if s.steady && d.source != "" && s.live(d.source) {
		d.cutOff += now.Sub(d.looked)
	}
	d.looked = now
	synced := s.primary || !d.linked.IsZero()
	c.update(func() {
		if c.offset = at.Lineage[0].Offset; c.synced != synced {
			c.synced = synced
			c.hurryBeat()
		}
		if s.primary {
			c.stream, c.following = at.Lineage[0].ID, ""
		}
	})
}

// amend commits a change that cannot be refused, unless the group has begun to await a node.
func (c *Coordinator) amend(ctx context.Context, change func(*draft)) error {
	return c.commit(ctx, func(d *draft) error {
		if d.awaited(d.own().Group) == "" {
			change(d)
		}
		return nil
	})
}

func (c *Coordinator) lead(ctx context.Context, s status, at Position) error {
	switch own := s.own; {
	case c.alone():
	case own.Handover != nil && own.Handover.Force: // It is also the way out of an election that nobody wins.
		return c.makeWay(ctx, s, own.Handover)
	case !s.proven:
		return c.prove(ctx, s, at)
	case own.Election != nil:
		return c.amend(ctx, func(d *draft) {
			if own := d.own(); own.Primary == d.self && own.Election != nil {
				d.edit(own.ID).Election = nil
			}
		})
	case own.streamID() != at.Lineage[0].ID:
		return c.amend(ctx, func(d *draft) { d.setStream(at.Lineage) })
	case own.Handover != nil:
		return c.makeWay(ctx, s, own.Handover)
	}
	if s.own.Release != nil {
		return c.release(ctx, s.own.Release)
	}
	return nil
}

// prove has a primary that has just started compare its data with its replicas'.
func (c *Coordinator) prove(ctx context.Context, s status, at Position) error {
	b := ballot{Reach: s.own.reach(at.Lineage)}
	if b.Reach == noReach && len(s.own.Stream) > 0 && s.own.serves() {
		keys, err := c.host.Keys()
		if err != nil {
			return err
		}
		b.Emptied = keys == 0
	}
	won := false
	err := c.commit(ctx, func(d *draft) error {
		if won = d.awaited(d.own().Group) == "" && d.resume(b); won {
			d.setStream(at.Lineage)
		}
		return nil
	})
	if err != nil {
		return err
	}
	// A replica that is running is about to vote.
	waits := !won && b.Emptied && !s.hasLiveReplica(s.own)
	if c.update(func() { c.proven, c.emptied = won, waits }); waits {
		return errors.New("this primary has come back without its data, so it waits for a replica to take over; start one, or CLUSTER FORGET them all")
	}
	return nil
}

func (c *Coordinator) makeWay(ctx context.Context, s status, h *handover) error {
	if !s.live(h.To) || time.Since(c.duties.handoverSince) > handoverTimeout {
		c.log.Warn("CLUSTER FAILOVER was given up, because the replica did not take over in time", "replica", h.To)
		return c.amend(ctx, func(d *draft) { d.cancelHandover(h.ID) })
	}
	if h.Stopped {
		return nil
	}
	if err := c.host.Drain(nil); err != nil {
		return fmt.Errorf("waiting for writes to end: %w", err)
	}
	offset := c.host.Position().Lineage[0].Offset
	return c.amend(ctx, func(d *draft) { d.stopAt(h.ID, offset) })
}

// release answers a request for slots, which the published map has closed.
func (c *Coordinator) release(ctx context.Context, r *release) error {
	if err := c.host.Drain(&r.Slots); err != nil {
		return fmt.Errorf("waiting for writes to end: %w", err)
	}
	var keys int64
	for n := range r.Slots.All() {
		if !r.IfEmpty || keys > 0 {
			break
		}
		var err error
		if keys, err = c.host.KeysInSlot(n); err != nil {
			return err
		}
	}
	return c.amend(ctx, func(d *draft) { d.answer(r.ID, keys == 0) })
}

func (c *Coordinator) standBy(ctx context.Context, s status, at Position) error {
	own, d := s.own, &c.duties
	b := ballot{Reach: own.reach(at.Lineage), Barred: s.NoFailover}
	b.Fresh = !d.linked.IsZero() && (s.ValidityFactor == 0 || d.cutOff.Seconds() <= float64(s.ValidityFactor)*s.NodeTimeout.Seconds())
	if h := own.Handover; h != nil && h.To == s.self {
		waited, gone := time.Since(d.handoverSince), !s.live(own.Primary)
		switch late := h.Stopped && waited > forcedCatchUp; {
		case h.Stopped && b.Reach >= h.Offset, h.Force && (gone || late && b.Reach != noReach):
			return c.amend(ctx, func(d *draft) { d.takeOver(h.ID) })
		case h.Force && late:
			c.log.Warn("CLUSTER FAILOVER was given up, because this replica has none of its primary's data, and would wipe it")
			fallthrough
		case !h.Force && (gone || waited > handoverTimeout):
			return c.amend(ctx, func(d *draft) { d.cancelHandover(h.ID) })
		}
	}
	switch {
	case own.Election != nil:
		if !s.steady {
			s.failed = nil
		}
		err := c.amend(ctx, func(d *draft) {
			if d.own().ID == own.ID && d.own().Primary == own.Primary {
				d.vote(b, s.failed)
			}
		})
		if primary, voted := own.Election.Ballots[own.Primary]; err == nil && voted && primary.Reach == noReach && b.Barred && b.Reach != noReach {
			return fmt.Errorf("the primary %s has lost its data, and this replica has cluster-replica-no-failover; CLUSTER FAILOVER FORCE promotes it anyway", own.Primary)
		}
		return err
	case !s.steady || !s.failed[own.Primary] || !own.serves() || b.Barred:
	case b.Reach == noReach:
		return fmt.Errorf("the primary %s is down, and this replica has none of its data; CLUSTER FAILOVER FORCE gives that data up for good", own.Primary)
	case !b.Fresh:
		return fmt.Errorf("the primary %s is down, and this replica may be far behind it; CLUSTER FAILOVER FORCE promotes it anyway", own.Primary)
	default:
		c.log.Warn("the primary has lost its lease; calling an election", "primary", own.Primary, "offset", b.Reach)
		return c.amend(ctx, (*draft).callElection)
	}
	return nil
}
