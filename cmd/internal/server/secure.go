package server

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cairndb/cairn/commands/settings"
)

// handshakeTimeout is how long a stranger may hold a connection on tls-port.
const handshakeTimeout = 10 * time.Second

// tlsListener marks a listener whose clients speak TLS.
type tlsListener struct{ net.Listener }

// secureLayer is TLS between a conn's wire and its parser. It is the net.Conn under crypto/tls, and after the
// handshake it never waits: the conn feeds it, and queues what it writes. So all waiting stays as it is without TLS.
type secureLayer struct {
	net.Conn
	tls   *tls.Conn
	owner *conn
	ready bool   // the handshake is over
	input []byte // that crypto/tls has yet to read
}

func (c *conn) useTLS(config *tls.Config) {
	c.secure = &secureLayer{Conn: c.socket, owner: c}
	c.secure.tls = tls.Server(c.secure, config)
}

func (l *secureLayer) Read(buf []byte) (int, error) {
	switch {
	case !l.ready:
		return l.Conn.Read(buf)
	case len(l.input) == 0:
		l.input = nil
		return 0, syscall.EAGAIN // crypto/tls keeps its place after a temporary error.
	}
	n := copy(buf, l.input)
	l.input = l.input[n:]
	return n, nil
}

func (l *secureLayer) Write(data []byte) (int, error) {
	if !l.ready || l.owner.streams.Load() {
		return l.Conn.Write(data)
	}
	return len(data), l.owner.put(data, false)
}

func (l *secureLayer) handshake() error {
	ctx, cancel := context.WithTimeout(context.Background(), handshakeTimeout)
	defer cancel()
	return l.tls.HandshakeContext(ctx)
}

// logIn shakes hands, and reports whether the client may send commands.
func (c *conn) logIn() bool {
	if err := c.secure.handshake(); err != nil {
		c.refusals.note(c, err)
		return false
	}
	c.secure.ready = true
	if chains := c.secure.tls.ConnectionState().VerifiedChains; len(chains) > 0 {
		switch cert, field := chains[0][0], c.settings.Values().TLS.UserFrom; {
		case field == settings.CommonName && cert.Subject.CommonName != "":
			c.session.AuthenticateAs(cert.Subject.CommonName)
		case field == settings.URI && len(cert.URIs) > 0:
			c.session.AuthenticateAs(cert.URIs[0].String())
		}
	}
	return true
}

// receiveSecurely is receive through TLS.
func (c *conn) receiveSecurely() (input []byte, ok bool) {
	for {
		space, filled := c.parser.Space(), 0
		var err error
		for n := 0; err == nil && filled < len(space); filled += n {
			n, err = c.secure.tls.Read(space[filled:])
		}
		if filled > 0 || !errors.Is(err, syscall.EAGAIN) {
			return space[:filled], filled > 0 // Any other error comes again.
		}
		if c.stopped.Load() {
			return nil, false
		}
		if input, ok = c.receiveRaw(); len(input) == 0 {
			return nil, ok
		}
		c.secure.input = append(c.secure.input, input...)
	}
}

// handshakeFailures logs at most one failure a second, since anyone can cause them.
type handshakeFailures struct{ lastUnix atomic.Int64 }

func (f *handshakeFailures) note(c *conn, err error) {
	level := slog.LevelWarn
	// A health check connects and leaves.
	if now := time.Now().Unix(); errors.Is(err, io.EOF) || c.stopped.Load() || f.lastUnix.Swap(now) == now {
		level = slog.LevelDebug
	}
	c.log.Log(context.Background(), level, "a TLS handshake failed", "client", c.socket.RemoteAddr(), "cause", err)
}

// renewCertificates reads them again as often as tls-auto-reload-interval says.
func (s *server) renewCertificates() {
	last := time.Now()
	s.every(time.Second, func() {
		if seconds := s.settings.Values().TLS.ReloadSeconds; seconds > 0 && time.Since(last) >= time.Duration(seconds)*time.Second {
			last = time.Now()
			if err := s.settings.ReloadTLS(); err != nil {
				s.log.Warn("cannot read the certificates again; the old ones stay in use", "error", err)
			}
		}
	})
}
