package cluster

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"
)

// How a node stays in step with etcd.

const (
	// watchPatience is how long the watch may lag behind a known change before the state is read afresh.
	watchPatience = 500 * time.Millisecond
	// failurePause follows a failure that another try is unlikely to cure at once.
	failurePause = 250 * time.Millisecond
	// A session that outlasts this many of its leases is being renewed. A new leader of etcd extends it by one.
	provingLeases = 3
)

var errClosed = errors.New("the server is stopping")

// report logs the start and the end of trouble with etcd, and a change in its cause.
func (c *Coordinator) report(err error) {
	if err == nil {
		if c.trouble.Swap(nil) != nil {
			c.log.Info("etcd is in reach again")
		}
		return
	}
	cause := withAdvice(err.Error())
	if old := c.trouble.Swap(&cause); c.ctx.Err() == nil && (old == nil || *old != cause) {
		c.log.Warn("cannot work with etcd; trying again", "endpoints", c.conf.Etcd.Endpoints, "cause", cause)
	}
}

func (c *Coordinator) keepWatching() {
	e, err := dialEtcd(c.ctx, c.conf.Etcd, c.conf.Name)
	for ; err != nil; e, err = dialEtcd(c.ctx, c.conf.Etcd, c.conf.Name) {
		pause := retryPause
		if isRefusal(err) || e.client == nil {
			pause = time.Second
		}
		if c.report(err); !sleep(c.ctx, pause) {
			return
		}
	}
	c.etcd.Store(e)
	for pause := time.Duration(0); sleep(c.ctx, pause); {
		r, err := c.load(e)
		if err != nil {
			c.report(err)
			pause = failurePause
			continue
		}
		ctx, cancel := context.WithCancel(c.ctx)
		c.update(func() { c.reading, c.loads, c.endWatch = r, c.loads+1, cancel })
		err = e.watch(ctx, r, func(r reading) (err error) {
			c.update(func() {
				if err = errLostTrack; r.shardOf(c.self) != nil {
					c.reading, err = r, nil
				}
			})
			return err
		})
		if cancel(); errors.Is(err, errLostTrack) {
			c.distrust()
		}
		c.log.Debug("reading the cluster's map afresh", "cause", err)
		pause = retryPause
	}
}

// load reads the whole state, once etcd has all that the node knows.
func (c *Coordinator) load(e *etcdStore) (reading, error) {
	ctx, cancel := context.WithTimeout(c.ctx, dialTimeout)
	defer cancel()
	for warned, round := false, 0; ; round++ {
		r, err := e.read(ctx)
		if err != nil {
			return r, err
		}
		s := c.look()
		d := newDraft(r.state, s.self)
		if d.restore(s.state, s.failed) && !warned {
			warned = true
			c.log.Warn("etcd lacks the cluster's map, or has an old one; putting back what this node knows", "endpoints", c.conf.Etcd.Endpoints)
		}
		if !d.changed() {
			if r.shardOf(s.self) != nil {
				return r, nil
			}
			d.addAlone(*s.own.member(s.self)).Primary = "" // A later version of its shard has replaced the one that listed it.
		}
		c.distrust()
		done := false
		if _, err = d.seal(time.Now()); err == nil {
			done, _, err = e.commit(ctx, r, d)
		}
		if err != nil {
			return r, err
		} else if !done {
			sleep(ctx, rand.N(retryPause<<min(round, 4))) // Many may be starting at once.
		}
	}
}

// distrust stops writes until the next renewal, and counts as an outage.
func (c *Coordinator) distrust() {
	c.update(func() { c.lease.sent, c.lastBeat = time.Time{}, time.Time{} })
	c.hurryBeat()
}

func (c *Coordinator) reload() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endWatch()
}

// catchUp waits for the watch to make ready hold, and replaces a watch that seems stuck.
func (c *Coordinator) catchUp(ctx context.Context, ready func() bool) error {
	for patience := watchPatience; ; patience *= 2 {
		patient, cancel := context.WithTimeout(ctx, patience)
		err := c.wait(patient, ready)
		if cancel(); err == nil {
			return nil
		} else if ctx.Err() != nil {
			return errors.New("its changes do not arrive")
		}
		c.reload()
	}
}

// sync returns once the node has seen every change that etcd had committed before the call.
func (c *Coordinator) sync(ctx context.Context, e *etcdStore) error {
	for {
		before := c.look()
		now, err := e.readPulse(ctx)
		if err != nil {
			return err
		}
		if now.version >= before.Version && now.revision >= before.revision {
			return c.catchUp(ctx, func() bool {
				return c.Version >= now.version && (len(c.sessions) == now.sessions || c.revision >= now.revision)
			})
		}
		c.distrust() // etcd has gone back in time.
		c.reload()
		if err := c.catchUp(ctx, func() bool { return c.loads > before.loads }); err != nil {
			return err
		}
	}
}

// commit makes a change to the latest state, and returns once the node sees it. change may run several times.
func (c *Coordinator) commit(ctx context.Context, change func(*draft) error) (err error) {
	if c.alone() {
		c.update(func() {
			d, next := newDraft(c.state, c.self), c.state
			if err = change(d); err == nil && d.changed() {
				next, err = d.seal(time.Now())
			}
			if err == nil {
				c.state = next
			}
		})
		return err
	}
	e := c.etcd.Load()
	if e == nil {
		return errClosed
	}
	for synced := false; ; synced = true {
		s := c.look()
		d := newDraft(s.state, s.self)
		switch err = change(d); {
		case err != nil && synced:
			return err
		case err != nil: // The refusal may rest on an old state.
		case !d.changed():
			return nil
		default:
			if _, err := d.seal(time.Now()); err != nil {
				return err
			}
			done, revision, err := e.commit(ctx, s.reading, d)
			if err == nil {
				err = c.catchUp(ctx, func() bool { return c.revision >= revision })
			}
			if err != nil {
				return etcdError{err}
			} else if done {
				return nil
			}
		}
		if err := c.sync(ctx, e); err != nil {
			return etcdError{err}
		}
	}
}

// etcdError is a failure after which a change may or may not take effect.
type etcdError struct{ error }

func (c *Coordinator) hurryBeat() {
	select {
	case c.beatNow <- struct{}{}:
	default:
	}
}

func (c *Coordinator) keepLease() {
	if c.wait(c.ctx, func() bool { return c.loads > 0 }) != nil {
		return
	}
	for held := (tenancy{}); c.ctx.Err() == nil; {
		select {
		case <-c.beatNow:
		default:
		}
		err := c.beat(&held)
		if c.report(err); held.belongsToAnother(err) {
			// Waiting on would put old data in the original's place when that next restarts.
			c.log.Error("this node is a copy of a running one, and stays out of the cluster until it is restarted", "cause", err)
			c.update(func() { c.copied = true })
			return
		} else if err != nil {
			sleep(c.ctx, failurePause)
			continue
		}
		select {
		case <-time.After(time.Until(held.sent.Add(held.period()))):
		case <-c.beatNow:
		case <-c.ctx.Done():
		}
	}
}

// tenancy is a lease, with the node and the timeout that it was taken for.
type tenancy struct {
	lease
	node    string
	timeout time.Duration
	// rival is the lease of a session that has been in the way from firstRefused to lastRefused, with no outage between.
	rival                     int64
	firstRefused, lastRefused time.Time
}

// belongsToAnother takes in a beat's outcome, and reports whether a running process has the node's id.
func (t *tenancy) belongsToAnother(err error) bool {
	taken, ok := errors.AsType[takenError](err)
	if !ok {
		return false
	}
	now := time.Now()
	if taken.lease != t.rival || now.Sub(t.lastRefused) >= t.hitch() {
		t.rival, t.firstRefused = taken.lease, now
	}
	t.lastRefused = now
	return now.Sub(t.firstRefused) > provingLeases*taken.TTL
}

// beat renews the lease or takes another, and brings the node's session up to date.
func (c *Coordinator) beat(held *tenancy) error {
	s, e := c.look(), c.etcd.Load()
	ctx, cancel := context.WithTimeout(c.ctx, dialTimeout)
	defer cancel()
	if held.id != 0 && held.node != s.self {
		e.revoke(ctx, held.id)
		held.id = 0
	}
	if held.id != 0 {
		renewed, err := e.renew(ctx, held.id)
		if err != nil {
			return err
		}
		if held.lease = renewed; renewed.id == 0 {
			c.update(func() { c.lease = lease{} })
		}
	}
	if held.id == 0 || held.timeout != s.NodeTimeout {
		granted, err := e.grant(ctx, s.NodeTimeout)
		if err != nil {
			return err
		}
		if granted.ttl > s.NodeTimeout && held.timeout != s.NodeTimeout {
			c.log.Warn("etcd grants no lease as short as cluster-node-timeout, so a failover takes longer", "lease", granted.ttl)
		}
		*held = tenancy{lease: granted, node: s.self, timeout: s.NodeTimeout}
		// The session is about to go over to a lease that may be shorter.
		c.update(func() {
			c.replacing = granted.id
			if granted.end().Before(c.lease.end()) {
				c.lease.sent, c.lease.ttl = granted.sent, granted.ttl
			}
		})
	}
	if err := c.sync(ctx, e); err != nil {
		return err
	}
	here := c.here
	here.lease, here.TTL, here.Synced, here.Offset = held.id, held.ttl, s.synced, s.offset
	err := c.commit(ctx, func(d *draft) error {
		if d.self != held.node {
			return errors.New("the node has a new id")
		}
		return d.register(here, s.Endpoint)
	})
	if err != nil {
		return err
	}
	c.update(func() {
		now := time.Now()
		if c.lease.id != held.id || now.Sub(c.lastBeat) >= held.hitch() {
			c.steadySince = now
		}
		c.lease, c.lastBeat = held.lease, now
	})
	return nil
}
