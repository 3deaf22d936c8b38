package server

import (
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairndb/cairn/commands"
	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/compat/resp"
)

const (
	// flushBytes is how many bytes of replies may collect before they are sent.
	flushBytes = 64 << 10
	// stopGrace is how long a stopping server waits for a client to take its last replies.
	stopGrace = time.Second
)

// conn carries one client's bytes. Its goroutine reads, runs every complete
// command, and writes the replies: two system calls for a whole pipeline.
//
//	wire ─▶ (backlog) ─▶ (TLS) ─▶ (staged) ─▶ parser ─▶ session ─▶ (TLS) ─▶ (unsent) ─▶ wire
//
// When the client stops taking replies, its commands wait, which bounds the
// replies in memory. But that client may itself be waiting to write the rest of
// a pipeline, so meanwhile its input is read into the backlog.
//
// The same goroutine sends pushed messages and the reply of a blocked command.
// Others interrupt its wait for input to have it do so.
type conn struct {
	wire
	secure   *secureLayer // nil for a plain connection
	log      *slog.Logger
	settings *settings.Registry
	ledger   *ledger
	refusals *handshakeFailures
	session  *commands.Session
	parser   resp.Parser

	backlog spool // input that came while commands could not run
	staged  spool // a big command that arrived while memory was short
	unsent  spool // output that the socket has not taken

	claim    claim       // on the ledger, for the command in the parser
	overSoft time.Time   // since when unsent has been past the soft limit
	trusted  bool        // it has been logged in
	streams  atomic.Bool // another goroutine may write to Socket

	loops               *loops
	turn                sync.Mutex  // is held by the goroutine that is using the connection
	heard               atomic.Bool // from, while it was lodged
	lightTurns, returns int
}

func (s *server) newConn(socket net.Conn) (*conn, error) {
	c := &conn{log: s.log, settings: s.settings, ledger: s.ledger, loops: s.loops, refusals: &s.refusals}
	c.backlog.place, c.staged.place, c.unsent.place = s.spools, s.spools, s.spools
	return c, c.init(socket, c)
}

// serve runs the client's commands until it leaves or is stopped.
func (c *conn) serve() {
	c.turn.Lock()
	defer c.session.Close()
	defer c.discardBuffers()
	if c.secure != nil && !c.logIn() {
		return
	}
	for c.open() && c.fill() {
		light := c.wasLight(c.runCommands())
		c.flush()
		c.noteTurn(light)
	}
	_ = c.drain(untilEmpty) // The connection ends either way.
}

func (c *conn) open() bool { return !c.session.Closing() && !c.stopped.Load() }

func (c *conn) discardBuffers() {
	c.backlog.discard()
	c.staged.discard()
	c.unsent.discard()
	c.ledger.release(&c.claim)
}

// runCommands runs those that have arrived, and returns how many. One that blocks counts as many.
func (c *conn) runCommands() (count int) {
	c.session.AwaitTurn()
	for ; c.open(); count++ {
		limits := c.session.Limits()
		c.trusted = c.trusted || !limits.Guest
		args, err := c.parser.Next(limits)
		if err != nil {
			c.session.Refuse(err)
		}
		if args == nil {
			break
		}
		c.session.ReadAhead(args, c.parser.Unparsed())
		if c.session.Do(args); c.session.Blocked() {
			c.awaitReply()
			count += lightCommands
		}
		if c.session.Buffered() >= flushBytes {
			c.flush()
			c.session.AwaitTurn()
		}
	}
	return count
}

// awaitReply waits for a blocked command. It goes on reading, to notice if the client leaves.
func (c *conn) awaitReply() {
	c.ledger.release(&c.claim)
	for !c.session.Resume() {
		c.flush()
		if c.drain(untilEmpty) != nil || c.stopped.Load() {
			c.session.GiveUp()
		} else if input, ok := c.read(); !ok {
			c.session.GiveUp()
		} else if err := c.setAside(input); err != nil {
			c.drop("closed a connection that sent commands while it was blocked", err)
		}
	}
}

// setAside keeps input that comes behind a blocked command.
func (c *conn) setAside(input []byte) error {
	if len(input) == 0 {
		return nil
	}
	if c.backlog.len()+int64(len(input)) > c.session.Limits().RequestBytes {
		return resp.ErrRequestTooBig
	}
	return c.backlog.write(input)
}

// flush ignores a failure: a client may leave without reading, and the commands
// that it sent still run. The next read of the socket ends the connection.
func (c *conn) flush() { _ = c.session.Flush() }

var errDropped = errors.New("the connection was closed")

// drop closes the connection and logs why.
func (c *conn) drop(message string, cause error) {
	remote, _ := c.Addrs()
	c.log.Warn(message, "client", remote, "cause", cause)
	c.Close()
}

// Socket implements commands.Link.
func (c *conn) Socket() net.Conn {
	c.streams.Store(true)
	c.leave()
	if c.secure != nil {
		return c.secure.tls
	}
	return c.socket
}

// hangUp frees the socket, once serve has returned.
func (c *conn) hangUp() {
	if c.secure != nil && !c.streams.Load() { // A stream's writer may be holding the TLS layer.
		_ = c.secure.tls.CloseWrite() // It is a courtesy, and does not wait.
	}
	_ = c.socket.Close() // Nothing more is owed to the client.
}
