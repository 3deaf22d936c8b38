package server

import (
	"errors"
	"log/slog"
	"net"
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
type conn struct {
	socket  *net.TCPConn
	raw     syscall.RawConn
	log     *slog.Logger
	session *commands.Session
	parser  resp.Parser
	backlog spool
	stopped atomic.Bool

	// The callbacks for raw, with their arguments and results, are made once
	// so that reading and writing allocate nothing.
	tryRead, tryWrite func(fd uintptr) bool
	readBytes         int
	unsent            []byte
}

func newConn(socket *net.TCPConn, dir string, log *slog.Logger) (*conn, error) {
	raw, err := socket.SyscallConn()
	c := &conn{socket: socket, raw: raw, log: log, backlog: spool{dir: dir}}
	c.tryRead, c.tryWrite = c.readSocket, c.writeSocket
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
		c.session.Do(args)
		if c.session.Buffered() >= flushBytes {
			c.flush()
		}
	}
}

// flush ignores a failure: a client may leave without reading, and the commands
// that it sent still run. The next read of the socket ends the connection.
func (c *conn) flush() {
	if c.session.Buffered() > 0 {
		_ = c.Send(c.session.Take())
	}
}

// fill gives the parser more input, and reports whether there was any.
func (c *conn) fill() bool {
	if c.backlog.len() > 0 {
		var err error
		if c.readBytes, err = c.backlog.read(c.parser.Space()); err != nil {
			c.log.Error("cannot read back a client's pipeline", "client", c.socket.RemoteAddr(), "error", err)
			return false
		}
	} else if c.raw.Read(c.tryRead) != nil || c.readBytes <= 0 {
		return false
	}
	c.parser.Fill(c.readBytes)
	c.session.CountInput(c.readBytes)
	return true
}

// readSocket returns false to wait for input. A waiting connection holds no buffers.
func (c *conn) readSocket(fd uintptr) bool {
	var err error
	if c.readBytes, err = uninterrupted(syscall.Read, fd, c.parser.Space()); err != syscall.EAGAIN {
		return true
	}
	c.parser.Release()
	c.session.Rest()
	return false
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
