package server

import (
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A client that sends one quick command per round trip costs more in system calls and wake-ups than in
// work. So its goroutine lodges it with an event loop, and takes it back when it does anything else.

const (
	// A turn is light if it has at most so many commands, and bytes of replies.
	lightCommands   = 4
	lightReplyBytes = 16 << 10
	// A connection is lodged after so many light turns in a row, and twice as many after each return.
	minLightTurns, maxLightTurns = 16, 4096
	// lodgerIdle is how long a lodged connection may be silent.
	lodgerIdle = 500 * time.Millisecond
)

// wasLight reports whether the turn that has run so many commands left nothing but its replies to send.
func (c *conn) wasLight(commands int) bool {
	return commands > 0 && commands <= lightCommands && c.session.Buffered() <= lightReplyBytes && !c.session.Cold() &&
		c.secure == nil && !c.streams.Load() && c.parser.Idle() && c.claim.pool == nil &&
		c.backlog.len()+c.staged.len()+c.unsent.len() == 0 && c.session.QueuedBytes() <= minHeldBytes
}

// noteTurn follows a turn on the connection's own goroutine, once its replies have gone.
func (c *conn) noteTurn(light bool) {
	if c.lightTurns++; !light {
		c.lightTurns = 0
	}
	if c.lightTurns >= minLightTurns<<c.returns && c.open() && c.unsent.len() == 0 {
		c.lodge()
		if c.lightTurns = 0; minLightTurns<<c.returns < maxLightTurns {
			c.returns++
		}
		c.flush()
	}
}

// lodge leaves the connection to a loop, until that or a Wake wants it taken back, or it falls silent.
func (c *conn) lodge() {
	l := c.loops.pick()
	if l == nil {
		return
	}
	c.rest()
	lodged := c.enter(l, c)
	c.turn.Unlock()
	ticker := time.NewTicker(lodgerIdle)
	defer ticker.Stop()
	for lodged {
		select {
		case <-c.recalled:
			lodged = false
		case <-ticker.C:
			lodged = c.heard.Swap(false)
		}
	}
	c.turn.Lock()
	c.leave()
}

// runInput is a loop's first step with a connection. It reports whether that may stay.
func (c *conn) runInput() bool {
	space := c.parser.Space()
	n, err := uninterrupted(receiveNow, uintptr(c.bare), space)
	if n <= 0 {
		return err == syscall.EAGAIN // Its own goroutine finds the end of the input again.
	}
	c.heard.Store(true)
	c.session.CountInput(n)
	c.parser.Fill(n)
	return c.wasLight(c.runCommands()) && c.open() && c.loop != nil
}

// sendReplies is the second.
func (c *conn) sendReplies() bool {
	c.flush()
	c.rest()
	return c.unsent.len() == 0 && c.loop != nil
}

// enter takes the socket from Go's poller, which would otherwise still wake for it, and gives it to a loop.
func (w *wire) enter(l *loop, c *conn) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.woken || w.stopped.Load() {
		return false
	}
	var err error
	if w.raw.Control(func(fd uintptr) { w.bare, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) }) != nil || err != nil {
		return false
	}
	_ = w.socket.Close() // The duplicate keeps the connection open.
	w.loop, w.visit, w.recalled = l, 0, make(chan struct{}, 1)
	return l.add(c, w.bare) == nil
}

// leave gives the socket back to Go's poller, if a loop has it. It precedes every wait.
func (w *wire) leave() {
	if w.loop == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.loop.remove(w.bare)
	w.loop.relieve(w.visit)
	w.recall()
	w.loop, w.socket = nil, fileSocket{os.NewFile(uintptr(w.bare), "client"), w.socket.LocalAddr(), w.socket.RemoteAddr()}
	w.raw, _ = w.socket.SyscallConn() // It fails only for a nil file.
	if w.stopped.Load() {
		w.interrupt(time.Now().Add(stopGrace))
	}
}

// evict ends a loop's interest in the connection. Any goroutine may call it.
func (w *wire) evict() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.loop != nil {
		w.loop.remove(w.bare)
		w.recall()
	}
}

// recall has the connection's goroutine take it back from its loop, if it is in one. It needs mu.
func (w *wire) recall() {
	if w.loop != nil {
		select {
		case w.recalled <- struct{}{}:
		default:
		}
	}
}

// fileSocket is a connection that has come back from a loop.
type fileSocket struct {
	*os.File
	local, remote net.Addr
}

func (s fileSocket) LocalAddr() net.Addr { return s.local }

func (s fileSocket) RemoteAddr() net.Addr { return s.remote }
