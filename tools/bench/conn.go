//go:build linux

package main

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"strconv"
	"strings"

	"github.com/tidwall/redcon"
	"golang.org/x/sys/unix"
)

// socket is a blocking TCP socket. Go's own sockets would add a failed read and
// a goroutine switch to every round trip.
type socket int

func (s socket) Read(p []byte) (int, error) {
	for {
		n, err := unix.Read(int(s), p)
		if n == 0 {
			return 0, io.ErrUnexpectedEOF
		}
		if err != unix.EINTR {
			return max(n, 0), err
		}
	}
}

func (s socket) Write(p []byte) (sent int, err error) {
	for sent < len(p) {
		n, err := unix.Write(int(s), p[sent:])
		if err != nil && err != unix.EINTR {
			return sent, err
		}
		sent += max(n, 0)
	}
	return sent, nil
}

// carrier is as much of a net.Conn as TLS needs to read and write.
type carrier struct {
	socket
	unusedMethods
}

type unusedMethods struct{ net.Conn }

// secure starts TLS. The handshake comes with the first command.
func (c *conn) secure(config *tls.Config) {
	secured := tls.Client(carrier{socket: c.socket}, config)
	c.wire = secured
	c.in.Reset(secured)
}

// conn builds a pipeline of commands, each with the reply that it must get:
//
//	c.word("GET").name("key:", 7).expect(valueOf(7))
type conn struct {
	replyReader
	random
	socket socket
	wire   io.Writer // the socket, or TLS over it
	turn   int       // how many commands it has built
	id     int       // its place in its pool
	// followers are connections whose replies this one's commands bring about.
	followers []*conn

	args    []byte // the command being built, without its header
	argc    int
	scratch []byte
	out     []byte // the pipeline, kept until it is answered
	pending []pendingCommand
}

type pendingCommand struct {
	offset int // in out
	want   want
}

func dial(port, valueBytes int) (*conn, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	c := &conn{socket: socket(fd), wire: socket(fd)}
	c.replyReader = replyReader{bufio.NewReaderSize(c.socket, maxTokenBytes), valueChecker{size: valueBytes}}
	err = errors.Join(
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
		unix.Connect(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port}))
	if err != nil {
		c.close()
		return nil, fmt.Errorf("connecting to port %d: %w", port, err)
	}
	return c, nil
}

func (c *conn) close() {
	for _, f := range c.followers {
		f.close()
	}
	_ = unix.Close(int(c.socket))
}

func (c *conn) word(s string) *conn {
	c.args = redcon.AppendBulkString(c.args, s)
	c.argc++
	return c
}

// words adds each of the space-separated words of s.
func (c *conn) words(s string) *conn {
	for word := range strings.SplitSeq(s, " ") {
		c.word(word)
	}
	return c
}

// bulk adds b, which was built in c.scratch.
func (c *conn) bulk(b []byte) *conn {
	c.scratch = b[:0]
	c.args = redcon.AppendBulk(c.args, b)
	c.argc++
	return c
}

func (c *conn) number(n int) *conn { return c.bulk(strconv.AppendInt(c.scratch, int64(n), 10)) }

// millionths adds n/1e6, which must not be negative.
func (c *conn) millionths(n int) *conn {
	b := strconv.AppendInt(c.scratch, int64(n/1e6), 10)
	point := len(b)
	b = strconv.AppendInt(b, int64(1e6+n%1e6), 10)
	b[point] = '.'
	return c.bulk(b)
}

func (c *conn) name(prefix string, id int) *conn {
	return c.bulk(appendID(append(c.scratch, prefix...), id))
}

func (c *conn) value(id int) *conn { return c.bulk(appendValue(c.scratch, id, c.values.sizeOf(id))) }

// expect ends the command.
func (c *conn) expect(w want) {
	c.await(w)
	c.out = append(redcon.AppendArray(c.out, c.argc), c.args...)
	c.args, c.argc = c.args[:0], 0
	c.turn++
}

// await expects a reply to the next command, or a message that needs none.
func (c *conn) await(w want) { c.pending = append(c.pending, pendingCommand{len(c.out), w}) }

// send sends the pipeline, after those of the followers so that they have to wait for it.
func (c *conn) send() error {
	for _, f := range c.followers {
		if err := f.send(); err != nil {
			return err
		}
	}
	_, err := c.wire.Write(c.out)
	return err
}

// receive checks the replies to the pipeline, once that is sent, and then the followers'.
func (c *conn) receive() error {
	for _, p := range c.pending {
		if err := c.check(p.want); err != nil {
			return fmt.Errorf("%s: %w", describe(c.out[p.offset:]), err)
		}
	}
	c.out, c.pending = c.out[:0], c.pending[:0]
	for _, f := range c.followers {
		if err := f.receive(); err != nil {
			return err
		}
	}
	return nil
}

// call ends the command, sends it and checks its reply.
func (c *conn) call(w want) error {
	if err := c.request(w); err != nil {
		return err
	}
	return c.receive()
}

func (c *conn) request(w want) error {
	c.expect(w)
	return c.send()
}

// stream ends the command, sends it, and has visit read the array that answers
// it, given its length.
func (c *conn) stream(visit func(n int) error) error {
	if err := c.request(anyArray); err != nil {
		return err
	}
	t, err := c.token()
	if err == nil && !c.matches(t, anyArray) {
		err = fmt.Errorf("got %v, want an array", t)
	}
	if err == nil {
		err = visit(t.n)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", describe(c.out), err)
	}
	c.out, c.pending = c.out[:0], c.pending[:0]
	return nil
}

// describe quotes the start of the first command in pipeline.
func describe(pipeline []byte) string {
	r := replyReader{in: bufio.NewReaderSize(bytes.NewReader(pipeline), maxTokenBytes)}
	header, _ := r.token()
	var args []string
	for range min(header.n, 8) {
		arg, _ := r.token()
		args = append(args, strings.Trim(fmt.Sprintf("%.20q", arg.text), `"`))
	}
	return strings.Join(args, " ")
}

// callInt ends the command, sends it, and returns the integer that answers it.
func (c *conn) callInt() (int, error) {
	w := between(0, math.MaxInt)
	if err := c.request(w); err != nil {
		return 0, err
	}
	c.out, c.pending = c.out[:0], c.pending[:0]
	t, err := c.token()
	if err == nil && !c.matches(t, w) {
		err = mismatchError{t.String(), w}
	}
	return t.n, err
}
