package server

import (
	"errors"

	"github.com/cairndb/cairn/commands"
	"github.com/cairndb/cairn/compat/resp"
)

// inputSpace implements inputOwner.
func (c *conn) inputSpace() []byte { return c.parser.Space() }

// rest implements inputOwner. A waiting connection holds no buffers.
func (c *conn) rest() {
	c.parser.Release()
	c.session.Rest()
}

// fill gives the parser more input, or none if it is woken first. It returns false when the input has ended.
func (c *conn) fill() bool {
	if c.staged.len() == 0 {
		// Others wait for the memory of a command that was staged, so the next may not inherit it.
		if need := c.parser.Need(); (need != c.claim.bytes || c.claim.pool == &c.ledger.loading) && !c.claimMemory(need) {
			return c.stage()
		}
	}
	var input []byte
	var ok bool
	if c.staged.len() > 0 {
		input, ok = c.readBack(&c.staged)
	} else {
		input, ok = c.receive()
	}
	c.parser.Fill(len(input))
	return ok
}

// claimMemory books the memory for a big command that is arriving, and reports whether there was room.
func (c *conn) claimMemory(bytes int64) bool {
	return c.ledger.arrive(&c.claim, bytes) && c.mayHold(bytes)
}

// mayHold evicts a client whose command alone is past a maxmemory-clients that the operator chose.
func (c *conn) mayHold(bytes int64) bool {
	if limit, chosen := c.settings.Values().ClientMemory(); chosen && bytes > limit && c.session.Evictable() {
		c.session.Evict(bytes)
		return false
	}
	return true
}

var errGuestMemory = errors.New("it has not authenticated, and memory for clients is short")

// stage takes in the rest of a big command on disk, and then waits for the memory to run it.
// So those who hold that memory wait for no client, and a slow sender holds up no one.
func (c *conn) stage() bool {
	limits := c.session.Limits()
	skimmer := resp.Skimmer{Limits: limits}
	err := errGuestMemory
	if !limits.Guest {
		err = c.staged.spill()
	}
	keep := func(input []byte) {
		if err == nil {
			skimmer.Skim(input)
			err = c.staged.write(input)
		}
	}
	c.parser.Unread(keep)
	c.ledger.release(&c.claim)
	for err == nil && !skimmer.Done() {
		if skimmer.Bytes() > limits.RequestBytes {
			c.session.Refuse(resp.ErrRequestTooBig)
		}
		if c.flush(); !c.open() || !c.mayHold(skimmer.Bytes()) {
			return false
		}
		input, ok := c.receive()
		if !ok {
			return false
		}
		keep(input)
	}
	if err != nil {
		c.drop("closed a connection whose command found no room", err)
		return false
	}
	c.rest()
	c.ledger.load(&c.claim, skimmer.Bytes())
	return c.mayHold(skimmer.Bytes())
}

// receive returns the client's next bytes in the parser's space, or none if it is woken first.
func (c *conn) receive() (input []byte, ok bool) {
	if c.secure != nil {
		input, ok = c.receiveSecurely()
	} else {
		input, ok = c.receiveRaw()
	}
	c.session.CountInput(len(input))
	return input, ok
}

// receiveRaw is receive below TLS.
func (c *conn) receiveRaw() (input []byte, ok bool) {
	if c.unsent.len() > 0 && c.backlog.len() == 0 {
		_ = c.drain(untilInput) // See flush.
		if c.stopped.Load() {
			return nil, false
		}
	}
	if c.backlog.len() > 0 {
		return c.readBack(&c.backlog)
	}
	if queued := c.session.QueuedBytes(); queued > minHeldBytes {
		c.ledger.hold(c, commands.Footprint{Bytes: queued})
		defer c.ledger.forget(c)
	}
	return c.read()
}

func (c *conn) readBack(from *spool) (input []byte, ok bool) {
	space := c.parser.Space()
	n, err := from.read(space)
	if err != nil {
		c.drop("cannot read back a client's commands", err)
	}
	return space[:n], err == nil
}
