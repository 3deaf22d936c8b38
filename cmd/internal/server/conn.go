package server

import (
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cairndb/cairn/commands"
	"github.com/cairndb/cairn/compat/resp"
)

const (
	// flushBytes is how many bytes of replies may collect before they are sent.
	flushBytes = 64 << 10
	// spoolReadBytes is the size of a read into the backlog.
	spoolReadBytes = 16 << 10
	// stopGrace is how long a stopping server waits for a client to take its last replies.
	stopGrace = time.Second
)

// longAgo is a deadline that interrupts a waiting read or write.
var longAgo = time.Unix(1, 0)

// conn carries one client's bytes. Its goroutine reads, runs every complete
// command, and writes the replies: two system calls for a whole pipeline.
//
// When the client stops taking replies, its commands wait, which bounds the
// replies in memory. But that client may itself be waiting to write the rest of
// a pipeline, so meanwhile its input is read into the backlog.
//
// The same goroutine sends pushed messages and the reply of a blocked command.
// Others interrupt its wait for input, with a deadline, to have it do so.
type conn struct {
	socket  *net.TCPConn
	raw     syscall.RawConn
	log     *slog.Logger
	session *commands.Session
	parser  resp.Parser
	backlog spool
	stopped atomic.Bool

	wakeMu sync.Mutex
	asleep bool // it waits for input
	woken  bool // Wake has been called since it last did

	// The callbacks for raw, with their arguments and results, are made once
	// so that reading and writing allocate nothing.
	tryRead, tryWrite func(fd uintptr) bool
	tryPeek           func(fd uintptr)
	hungUp            bool
	input             []byte // what the last read got
	inputEnded        bool
	unsent            []byte
}

func newConn(socket *net.TCPConn, dir string, log *slog.Logger) (*conn, error) {
	raw, err := socket.SyscallConn()
	c := &conn{socket: socket, raw: raw, log: log, backlog: spool{dir: dir}}
	c.tryRead, c.tryWrite, c.tryPeek = c.readSocket, c.writeSocket, c.peekSocket
	return c, err
}

// serve runs the client's commands until it leaves or is stopped.
func (c *conn) serve() {
	defer c.session.Close()
	defer c.backlog.discard()
	for !c.session.Closing() && !c.stopped.Load() && c.fill() {
		c.runCommands()
		c.flush()
	}
}

func (c *conn) runCommands() {
	for !c.session.Closing() && !c.stopped.Load() {
		args, err := c.parser.Next(c.session.Limits())
		if err != nil {
			c.session.Refuse(err)
		}
		if args == nil {
			return
		}
		if c.session.Do(args); c.session.Blocked() {
			c.awaitReply()
		}
		if c.session.Buffered() >= flushBytes {
			c.flush()
		}
	}
}

// awaitReply waits for a blocked command. It goes on reading, to notice if the client leaves.
func (c *conn) awaitReply() {
	for !c.session.Resume() {
		c.flush()
		if c.stopped.Load() || !c.read() {
			c.session.GiveUp()
		} else if err := c.setAside(c.input); err != nil {
			c.log.Warn("closed a connection that sent commands while it was blocked", "client", c.socket.RemoteAddr(), "cause", err)
			c.Close()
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

// fill gives the parser more input, or none if it is woken first. It returns false when the input has ended.
func (c *conn) fill() bool {
	if c.backlog.len() > 0 {
		space := c.parser.Space()
		n, err := c.backlog.read(space)
		if err != nil {
			c.log.Error("cannot read back a client's pipeline", "client", c.socket.RemoteAddr(), "error", err)
			return false
		}
		c.input = space[:n]
	} else if !c.read() {
		return false
	}
	c.parser.Fill(len(c.input))
	c.session.CountInput(len(c.input))
	c.input = nil
	return true
}

// read waits for input, which it leaves in the parser's spare room, or for Wake.
// It returns false when the input has ended.
func (c *conn) read() bool {
	c.input, c.inputEnded = nil, false
	err := c.raw.Read(c.tryRead)
	c.wakeMu.Lock()
	defer c.wakeMu.Unlock()
	if c.asleep && c.woken {
		// This may undo stop's deadline, but stopped is checked before every read.
		err = c.socket.SetReadDeadline(time.Time{})
	}
	c.asleep, c.woken = false, false
	return err == nil && !c.inputEnded
}

// readSocket returns false to wait for input. A waiting connection holds no buffers.
func (c *conn) readSocket(fd uintptr) bool {
	space := c.parser.Space()
	if n, err := uninterrupted(syscall.Read, fd, space); err != syscall.EAGAIN {
		c.input, c.inputEnded = space[:max(n, 0)], n <= 0
		return true
	}
	c.parser.Release()
	c.session.Rest()
	c.wakeMu.Lock()
	defer c.wakeMu.Unlock()
	c.asleep = c.asleep || !c.woken
	return c.woken
}

// Wake implements commands.Link.
func (c *conn) Wake() {
	c.wakeMu.Lock()
	defer c.wakeMu.Unlock()
	if c.asleep && !c.woken {
		_ = c.socket.SetReadDeadline(longAgo) // It fails only on a closed socket, where nothing waits.
	}
	c.woken = true
}

// HungUp implements commands.Link. It asks the system, as the connection's goroutine may not have run since.
func (c *conn) HungUp() bool { return c.stopped.Load() || c.raw.Control(c.tryPeek) != nil || c.hungUp }

func (c *conn) peekSocket(fd uintptr) {
	var first [1]byte
	n, _, err := syscall.Recvfrom(int(fd), first[:], syscall.MSG_PEEK)
	c.hungUp = n <= 0 && err != syscall.EAGAIN && err != syscall.EINTR
}

// writeSocket writes what the socket takes at once, and leaves the rest and any error to sendSlowly.
func (c *conn) writeSocket(fd uintptr) bool {
	n, _ := uninterrupted(syscall.Write, fd, c.unsent)
	c.unsent = c.unsent[max(n, 0):]
	return true
}

func uninterrupted(call func(int, []byte) (int, error), fd uintptr, buf []byte) (int, error) {
	for {
		if n, err := call(int(fd), buf); err != syscall.EINTR {
			return n, err
		}
	}
}

// Send implements commands.Link.
func (c *conn) Send(replies []byte) error {
	c.unsent = replies
	err := c.raw.Write(c.tryWrite)
	replies, c.unsent = c.unsent, nil
	if err != nil || len(replies) == 0 {
		return err
	}
	return c.sendSlowly(replies)
}

// sendSlowly waits for the client to take the replies, and reads its input meanwhile.
func (c *conn) sendSlowly(replies []byte) error {
	limits := c.session.Limits()
	spooled := make(chan struct{})
	go func() {
		defer close(spooled)
		if err := c.spoolInput(limits); err != nil {
			c.log.Warn("closed a connection that sent commands without reading replies", "client", c.socket.RemoteAddr(), "cause", err)
			c.Close()
		}
	}()
	_, err := c.socket.Write(replies)
	// Setting a deadline fails only on a closed socket, where nothing waits.
	_ = c.socket.SetReadDeadline(longAgo)
	<-spooled
	_ = c.socket.SetReadDeadline(time.Time{}) // This may undo stop's deadline, but serve checks stopped before it reads.
	return err
}

var errGuestBacklog = errors.New("it has not authenticated")

// spoolInput copies the socket to the backlog until reading ends for any
// reason. The error is the backlog's.
func (c *conn) spoolInput(limits resp.Limits) error {
	buf := make([]byte, spoolReadBytes)
	for {
		n, err := c.socket.Read(buf)
		if err != nil {
			return nil
		}
		if limits.Guest && c.backlog.len()+int64(n) > limits.RequestBytes {
			return errGuestBacklog
		}
		if err := c.backlog.write(buf[:n]); err != nil {
			return err
		}
	}
}

// stop makes serve return after the command in hand.
func (c *conn) stop() { c.stopBy(time.Now().Add(stopGrace)) }

// Close implements commands.Link.
func (c *conn) Close() {
	c.stopBy(longAgo)
	_ = c.socket.CloseWrite() // The client learns at once, even if a command is still running.
}

func (c *conn) stopBy(writeDeadline time.Time) {
	c.stopped.Store(true)
	_ = c.socket.SetReadDeadline(longAgo)
	_ = c.socket.SetWriteDeadline(writeDeadline)
}

// Addrs implements commands.Link.
func (c *conn) Addrs() (remote, local string) {
	return c.socket.RemoteAddr().String(), c.socket.LocalAddr().String()
}

// Socket implements commands.Link.
func (c *conn) Socket() net.Conn { return c.socket }
