// Package remote is a small client for a server that speaks Redis's protocol.
// It serves the command-line tools, MIGRATE and a replica's link, which all mix
// commands with raw streams.
package remote

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// bufferBytes is the size of a connection's read buffer, and the most that one
// timeout covers of a long write.
const bufferBytes = 64 << 10

// Options say which server to reach, and how.
type Options struct {
	// Addr is HOST:PORT, or the path of a Unix socket, which has a slash in it.
	Addr string
	// From, if set, is the local address of a TCP connection.
	From netip.Addr
	// User and Password are sent with AUTH, unless both are empty.
	User, Password string
	// TLS, if set, encrypts the connection. Its ServerName defaults to Addr's host.
	TLS *tls.Config
	// Timeout bounds the dial, and then each wait in which no byte moves. 0 is no bound.
	Timeout time.Duration
	// Reset makes the end of the connection drop what is unsent, so that the other side learns of it at once.
	Reset bool
}

// ReplyError is an error reply, without its leading dash.
type ReplyError string

func (e ReplyError) Error() string { return string(e) }

// Code returns the reply's first word, such as NOAUTH or LOADING.
func (e ReplyError) Code() string {
	code, _, _ := strings.Cut(string(e), " ")
	return code
}

// Conn is one connection. One goroutine may read while another writes, and any
// may call Close or SetTimeout.
type Conn struct {
	// Reader has what the server sends, for raw streams.
	Reader *bufio.Reader

	ctx     context.Context
	socket  net.Conn
	closer  net.Conn // socket, or the one under its TLS
	timeout atomic.Int64
	unwatch func() bool
}

// Dial connects and logs in. The connection lives no longer than ctx: when that
// ends, reads and writes fail with its cause. A refused login is a [ReplyError].
func Dial(ctx context.Context, opts Options) (*Conn, error) {
	network := "tcp"
	if strings.Contains(opts.Addr, "/") {
		network = "unix"
	}
	dialer := &net.Dialer{Timeout: opts.Timeout}
	if network == "tcp" && opts.From.IsValid() {
		dialer.LocalAddr = net.TCPAddrFromAddrPort(netip.AddrPortFrom(opts.From, 0))
	}
	dial := dialer.DialContext
	if opts.TLS != nil {
		dial = (&tls.Dialer{NetDialer: dialer, Config: opts.TLS}).DialContext
	}
	socket, err := dial(ctx, network, opts.Addr)
	if err != nil {
		return nil, fmt.Errorf("cannot connect to %s: %w", opts.Addr, err)
	}
	c := &Conn{ctx: ctx, socket: socket, closer: socket}
	if opts.Reset {
		if secured, ok := socket.(*tls.Conn); ok {
			c.closer = secured.NetConn()
		}
		if tcp, ok := c.closer.(*net.TCPConn); ok {
			_ = tcp.SetLinger(0) // It fails only on a connection that has ended.
		}
	}
	c.Reader = bufio.NewReaderSize(socketReader{c}, bufferBytes)
	c.unwatch = context.AfterFunc(ctx, func() { _ = c.closer.Close() })
	c.SetTimeout(opts.Timeout)
	switch {
	case opts.User != "":
		_, err = c.Do("AUTH", opts.User, opts.Password)
	case opts.Password != "":
		_, err = c.Do("AUTH", opts.Password)
	}
	if err != nil {
		_ = c.Close() // The login's error says more.
		return nil, fmt.Errorf("cannot log in to %s: %w", opts.Addr, err)
	}
	return c, nil
}

// Close ends the connection, and with it any read or write that is waiting.
func (c *Conn) Close() error {
	c.unwatch()
	return c.closer.Close()
}

// Socket returns the connection itself, for its addresses.
func (c *Conn) Socket() net.Conn { return c.socket }

// SetTimeout replaces [Options.Timeout], from the next read or write on.
func (c *Conn) SetTimeout(timeout time.Duration) { c.timeout.Store(int64(timeout)) }

// Do sends a command and returns what [Conn.Receive] does.
func (c *Conn) Do(args ...string) (Value, error) {
	if err := c.Send(args...); err != nil {
		return Value{}, err
	}
	return c.Receive()
}

// Send sends a command, and does not wait for a reply.
func (c *Conn) Send(args ...string) error {
	_, err := c.Write(AppendCommand(nil, args...))
	return err
}

// Receive reads one reply. An error reply is also returned as a [ReplyError],
// which is the only error that leaves the connection usable.
func (c *Conn) Receive() (Value, error) {
	reply, err := Read(c.Reader)
	if err == nil && reply.Kind == Error {
		err = ReplyError(reply.Text)
	}
	return reply, err
}

// Write sends raw bytes, with no buffering.
func (c *Conn) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		if err = c.socket.SetWriteDeadline(c.deadline()); err == nil {
			var n int
			n, err = c.socket.Write(p[written:min(len(p), written+bufferBytes)])
			written += n
		}
	}
	return written, c.explain(err)
}

type socketReader struct{ *Conn }

func (r socketReader) Read(p []byte) (int, error) {
	if err := r.socket.SetReadDeadline(r.deadline()); err != nil {
		return 0, r.explain(err)
	}
	n, err := r.socket.Read(p)
	return n, r.explain(err)
}

func (c *Conn) deadline() time.Time {
	if timeout := c.timeout.Load(); timeout > 0 {
		return time.Now().Add(time.Duration(timeout))
	}
	return time.Time{}
}

// explain replaces the error of a socket that was closed because the context ended.
func (c *Conn) explain(err error) error {
	if err != nil && c.ctx.Err() != nil {
		return context.Cause(c.ctx)
	}
	return err
}

// AppendCommand appends a command in RESP to dst.
func AppendCommand[T string | []byte](dst []byte, args ...T) []byte {
	dst = append(strconv.AppendInt(append(dst, '*'), int64(len(args)), 10), "\r\n"...)
	for _, arg := range args {
		dst = append(strconv.AppendInt(append(dst, '$'), int64(len(arg)), 10), "\r\n"...)
		dst = append(append(dst, arg...), "\r\n"...)
	}
	return dst
}
