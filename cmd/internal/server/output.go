package server

import (
	"errors"
	"os"
	"sync/atomic"
	"time"
)

const (
	// stallTick is how often a connection that waits for its client to read looks at its limits.
	// It also tries to write, since the system reports room only once there is much of it.
	stallTick = 250 * time.Millisecond
	// stallBytes is about what such a wait costs besides the buffers.
	stallBytes = 8 << 10
)

// Send implements commands.Link.
func (c *conn) Send(replies []byte) (err error) {
	if c.secure != nil {
		_, err = c.secure.tls.Write(replies)
	} else {
		err = c.put(replies, true)
	}
	if err != nil || c.unsent.len() == 0 {
		return err
	}
	return c.drain(untilRoom)
}

// put writes what the socket takes at once, and queues the rest. Bytes that last until drain returns need no copy.
func (c *conn) put(data []byte, lasting bool) (err error) {
	if c.unsent.len() == 0 {
		if data, err = c.offer(data); err != nil || len(data) == 0 {
			return err
		}
		if lasting {
			c.unsent.borrow(data)
			return nil
		}
	}
	c.unsent.append(data)
	return nil
}

// A goal says when drain may return. It always does once nothing is unsent.
type goal uint8

const (
	untilEmpty goal = iota
	// With a client-output-buffer-limit, replies are made ahead of the client, so that one which
	// asks for too much reaches the limit as it would in Redis. Without one, these are untilEmpty.
	untilRoom  // for more replies
	untilInput // has come as well
)

var (
	errGuestUnread = errors.New("it has not authenticated")
	errStalled     = errors.New("it took nothing for longer than client-stall-timeout or timeout")
)

// drain waits for the client to take what is unsent, and reads its input meanwhile.
func (c *conn) drain(until goal) (err error) {
	if c.unsent.len() == 0 {
		return nil
	}
	if !c.trusted {
		c.drop("closed a connection that does not read its replies", errGuestUnread)
		c.unsent.discard()
		return errDropped
	}
	c.ledger.release(&c.claim) // Its arguments count as held from here.
	if until == untilRoom && c.hasRoom() {
		err = c.runAhead()
	} else {
		err = c.awaitClient(until)
	}
	if err != nil {
		c.unsent.discard()
	}
	c.unsent.own()
	c.session.SetUnsent(c.unsent.len())
	if c.unsent.len() == 0 {
		c.overSoft = time.Time{}
	}
	return err
}

// hasRoom reports whether more replies may be made while some are unsent.
func (c *conn) hasRoom() bool {
	limit := c.session.ReplyLimit()
	if limit.HardBytes > 0 {
		return c.unsent.len() < limit.HardBytes
	}
	return c.unsent.len() < limit.SoftBytes
}

// runAhead sends what it can without waiting, and keeps the rest out of memory.
func (c *conn) runAhead() error {
	err := c.unsent.emit(func(data []byte) (int, error) {
		rest, err := c.offer(data)
		if err == nil && len(rest) > 0 {
			err = os.ErrDeadlineExceeded
		}
		return len(data) - len(rest), err
	})
	switch {
	case err == nil:
		return nil
	case c.stopped.Load() || !errors.Is(err, os.ErrDeadlineExceeded):
		return err
	case c.unsent.inMemory() > flushBytes && c.unsent.spill() != nil:
		return c.awaitClient(untilEmpty)
	}
	return c.checkOutputLimit()
}

func (c *conn) checkOutputLimit() error {
	if limit := c.session.ReplyLimit(); limit.Exceeded(c.unsent.len(), &c.overSoft) || c.session.IsTooFarBehind() {
		c.session.DropSlowClient()
		return errDropped
	}
	return nil
}

func (c *conn) awaitClient(until goal) error {
	var arrived atomic.Int64
	defer c.ledger.forget(c)
	defer c.siphon(func(input []byte) bool {
		err := c.backlog.write(input)
		if err != nil {
			c.drop("closed a connection that sent commands without reading replies", err)
		}
		arrived.Add(int64(len(input)))
		return err == nil
	})()

	lastActive, lastProgress := time.Now(), -c.unsent.len()
	for {
		if err := c.checkOutputLimit(); err != nil {
			return err
		}
		hasSnapshot := c.account()
		err := c.pour(&c.unsent, stallTick)
		if c.stopped.Load() && err != nil || !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
		if c.hasRoom() && (until == untilRoom || until == untilInput && arrived.Load() > 0) {
			return nil
		}
		if progress := arrived.Load() - c.unsent.len(); progress != lastProgress {
			lastActive, lastProgress = time.Now(), progress
		} else if c.outOfPatience(time.Since(lastActive), hasSnapshot) {
			c.drop("closed a connection that does not read its replies", errStalled)
			return errDropped
		}
	}
}

// account tells the ledger what the waiting connection holds, after giving up what it can if memory is short.
func (c *conn) account() (hasSnapshot bool) {
	c.session.SetUnsent(c.unsent.len())
	footprint := c.session.Stall()
	if c.ledger.isShort(c, footprint.Bytes+c.unsent.inMemory()) {
		if c.unsent.inMemory() > minHeldBytes {
			_ = c.unsent.spill() // If it cannot, it stays in the count.
		}
		c.unsent.own()
		c.session.Shed()
		footprint = c.session.Stall()
	}
	footprint.Bytes += c.unsent.inMemory() + c.parser.Size() + stallBytes
	c.ledger.hold(c, footprint)
	return footprint.HasSnapshot
}

func (c *conn) outOfPatience(silence time.Duration, hasSnapshot bool) bool {
	clients := &c.settings.Values().Clients
	past := func(seconds int64) bool { return seconds > 0 && silence > time.Duration(seconds)*time.Second }
	return hasSnapshot && past(clients.StallSeconds) || past(clients.IdleSeconds) && !c.session.IsListening()
}
