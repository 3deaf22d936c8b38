package server

import (
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// longAgo is a deadline that interrupts a waiting read or write.
var longAgo = time.Unix(1, 0)

// socket is a TCP or Unix connection.
type socket interface {
	net.Conn
	syscall.Conn
}

// inputOwner lends a wire memory only for as long as there is something to read.
type inputOwner interface {
	inputSpace() []byte
	// rest comes before a wait for input, and takes the space back.
	rest()
}

// wire is a socket as one goroutine uses it: reads that others can interrupt, and
// writes that do not wait. It knows nothing of commands or of TLS.
//
// Setting a deadline fails only on a closed socket, where nothing waits, so those errors are dropped.
type wire struct {
	socket  socket
	raw     syscall.RawConn
	owner   inputOwner
	stopped atomic.Bool

	mu     sync.Mutex
	asleep bool   // it waits for input
	woken  bool   // Wake has been called since it last did
	reads  uint32 // that have ended
	// While a loop has it, socket is closed and bare is the connection. Only the goroutine that is using the wire changes these.
	loop          *loop
	bare          int
	visit         uint64 // the loop's last
	recalled      chan struct{}
	local, remote string

	// The callbacks for raw, with their arguments and results, are made once
	// so that reading and writing allocate nothing.
	tryRead, tryWrite func(fd uintptr) bool
	tryPeek           func(fd uintptr)
	hungUp            bool
	input             []byte
	inputEnded        bool
	output            []byte
}

func (w *wire) init(accepted net.Conn, owner inputOwner) (err error) {
	var ok bool
	if w.socket, ok = accepted.(socket); !ok {
		return fmt.Errorf("a %T is not a socket", accepted)
	}
	w.owner, w.remote, w.local = owner, w.socket.RemoteAddr().String(), w.socket.LocalAddr().String()
	// As in Redis, both ends of a Unix socket are its path and port 0.
	if addr, ok := w.socket.LocalAddr().(*net.UnixAddr); ok {
		w.remote, w.local = addr.Name+":0", addr.Name+":0"
	}
	w.tryRead, w.tryWrite, w.tryPeek = w.readSocket, w.writeSocket, w.peekSocket
	w.raw, err = w.socket.SyscallConn()
	return err
}

// read waits for input, which it leaves in the owner's space, or for Wake.
// It returns false when the input has ended.
func (w *wire) read() (input []byte, ok bool) {
	w.leave()
	w.inputEnded = false
	err := w.raw.Read(w.tryRead)
	input, w.input = w.input, nil
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.asleep && w.woken {
		// This may undo stop's deadline, but stopped is checked before every read.
		err = w.socket.SetReadDeadline(time.Time{})
	}
	w.asleep, w.woken = false, false
	w.reads++
	return input, err == nil && !w.inputEnded
}

// readSocket returns false to wait for input.
func (w *wire) readSocket(fd uintptr) bool {
	space := w.owner.inputSpace()
	if n, err := uninterrupted(receiveNow, fd, space); err != syscall.EAGAIN {
		w.input, w.inputEnded = space[:max(n, 0)], n <= 0
		return true
	}
	w.owner.rest()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.asleep = w.asleep || !w.woken
	return w.woken
}

// Wake implements commands.Link.
func (w *wire) Wake() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.asleep && !w.woken {
		_ = w.socket.SetReadDeadline(longAgo)
	}
	w.woken = true
	w.recall()
}

// nap reports whether the wire waits for input, and a number that differs for each such wait.
func (w *wire) nap() (id uint32, asleep bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.reads, w.asleep
}

// HungUp implements commands.Link. It asks the system, as the connection's goroutine may not have run since.
func (w *wire) HungUp() bool { return w.stopped.Load() || w.control(w.tryPeek) != nil || w.hungUp }

// control lends any goroutine the socket's descriptor, for a call that does not wait.
func (w *wire) control(use func(fd uintptr)) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.loop == nil {
		return w.raw.Control(use)
	}
	use(uintptr(w.bare))
	return nil
}

func (w *wire) peekSocket(fd uintptr) {
	var first [1]byte
	n, _, err := syscall.Recvfrom(int(fd), first[:], syscall.MSG_PEEK)
	w.hungUp = n <= 0 && err != syscall.EAGAIN && err != syscall.EINTR
	// Input that is unread hides a reset. A Unix socket has none, and shows an ordinary close in the same way.
	if n > 0 && w.socket.LocalAddr().Network() == "tcp" {
		state := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
		_, _ = unix.Poll(state, 0) // After a failure it shows nothing.
		w.hungUp = state[0].Revents&(unix.POLLHUP|unix.POLLERR) != 0
	}
}

// offer writes what the socket takes at once, and returns the rest. The socket's own error is left for the next wait to find.
func (w *wire) offer(data []byte) (rest []byte, err error) {
	w.output = data
	if w.loop == nil {
		err = w.raw.Write(w.tryWrite)
	} else {
		w.writeSocket(uintptr(w.bare))
	}
	rest, w.output = w.output, nil
	return rest, err
}

func (w *wire) writeSocket(fd uintptr) bool {
	n, _ := uninterrupted(sendNow, fd, w.output)
	w.output = w.output[max(n, 0):]
	return true
}

// pour writes from a spool until that is empty or the time is up. It holds no memory while it waits.
func (w *wire) pour(from *spool, patience time.Duration) (err error) {
	w.leave()
	if w.setWriteDeadline(time.Now().Add(patience)) {
		defer w.setWriteDeadline(time.Time{})
	}
	waitErr := w.raw.Write(func(fd uintptr) bool {
		err = from.emit(func(data []byte) (int, error) { return uninterrupted(sendNow, fd, data) })
		return err != syscall.EAGAIN
	})
	if waitErr != nil {
		return waitErr
	}
	return err
}

// setWriteDeadline leaves the deadline of a stop in place, and then returns false.
func (w *wire) setWriteDeadline(deadline time.Time) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return !w.stopped.Load() && w.socket.SetWriteDeadline(deadline) == nil
}

// siphon passes input to keep, on a goroutine of its own, until stop is called or keep returns false.
func (w *wire) siphon(keep func(input []byte) bool) (stop func()) {
	w.leave()
	done := make(chan struct{})
	go func() {
		defer close(done)
		for more := true; more; {
			err := w.raw.Read(func(fd uintptr) bool {
				buf := transferBuffers.Get().(*transferBuffer)
				defer transferBuffers.Put(buf)
				n, err := uninterrupted(receiveNow, fd, buf[:])
				more = err == syscall.EAGAIN || n > 0 && keep(buf[:n])
				return err != syscall.EAGAIN
			})
			more = more && err == nil
		}
	}()
	return func() {
		_ = w.socket.SetReadDeadline(longAgo)
		<-done
		_ = w.socket.SetReadDeadline(time.Time{}) // This may undo stop's deadline, but stopped is checked before every read.
	}
}

func uninterrupted(call func(int, []byte) (int, error), fd uintptr, buf []byte) (int, error) {
	for {
		if n, err := call(int(fd), buf); err != syscall.EINTR {
			return n, err
		}
	}
}

// stop makes serve return after the command in hand.
func (w *wire) stop() { w.stopBy(time.Now().Add(stopGrace)) }

// Close implements commands.Link.
func (w *wire) Close() {
	w.stopBy(longAgo)
	// The client learns at once, even if a command is still running. It fails only if the client has left.
	_ = w.control(func(fd uintptr) { _ = syscall.Shutdown(int(fd), syscall.SHUT_WR) })
}

func (w *wire) stopBy(writeDeadline time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopped.Store(true)
	w.recall()
	w.interrupt(writeDeadline)
}

// interrupt needs mu.
func (w *wire) interrupt(writeDeadline time.Time) {
	_ = w.socket.SetReadDeadline(longAgo)
	_ = w.socket.SetWriteDeadline(writeDeadline)
}

// Addrs implements commands.Link.
func (w *wire) Addrs() (remote, local string) { return w.remote, w.local }
