package server

import (
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/cairndb/cairn/commands"
	"github.com/cairndb/cairn/commands/settings"
)

const (
	// A failed accept, as when the process is out of files, is retried after a pause that doubles.
	minAcceptPause = 5 * time.Millisecond
	maxAcceptPause = time.Second

	// maxRefusals bounds the handshakes that serve only to tell a client why it is turned away.
	maxRefusals = 64
	// minSpoolFiles is how many of the store's reserved files waiting clients may have.
	minSpoolFiles = 256

	idleCheckPeriod = 250 * time.Millisecond
)

// listen starts to accept clients, and returns the addresses.
func (s *server) listen(config Config) (addrs []string) {
	s.settings, s.ledger, s.refusing = config.Settings, newLedger(config.Settings), make(chan struct{}, maxRefusals)
	s.spools = &spoolPlace{dir: s.dir, maxFiles: max(s.engine.ClientCapacity-config.Settings.Values().MaxClients, minSpoolFiles)}
	if config.Service != nil {
		config.Service.Ready()
		s.running.Go(func() {
			<-s.engine.ShuttingDown()
			config.Service.Stopping()
		})
	}
	s.running.Go(func() { s.ledger.patrol(s.engine.ShuttingDown()) })
	s.running.Go(s.closeIdle)
	s.running.Go(s.renewCertificates)
	for _, listener := range config.Listeners {
		addrs = append(addrs, listener.Addr().String())
		s.running.Go(func() { s.accept(listener) })
	}
	return addrs
}

// every repeats a job until the server stops.
func (s *server) every(period time.Duration, job func()) {
	for tick := time.Tick(period); ; job() {
		select {
		case <-tick:
		case <-s.engine.ShuttingDown():
			return
		}
	}
}

func (s *server) accept(listener net.Listener) {
	_, secure := listener.(tlsListener)
	pause := minAcceptPause
	for {
		socket, err := listener.Accept()
		if err == nil {
			pause = minAcceptPause
			s.start(socket, secure)
			continue
		}
		if errors.Is(err, net.ErrClosed) {
			return
		}
		s.log.Warn("cannot accept a connection", "error", err, "retry_in", pause)
		select {
		case <-time.After(pause):
			pause = min(2*pause, maxAcceptPause)
		case <-s.engine.ShuttingDown():
			return
		}
	}
}

func (s *server) start(socket net.Conn, secure bool) {
	conf := s.settings.Values()
	if tcp, ok := socket.(*net.TCPConn); ok && conf.Clients.KeepAliveSeconds > 0 {
		const probes, mostSeconds = 3, 32767 // Linux takes no more.
		idle := time.Duration(min(conf.Clients.KeepAliveSeconds, mostSeconds)) * time.Second
		// It fails only if the client has left, which the first read finds too.
		_ = tcp.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: idle, Interval: idle / probes, Count: probes})
	}
	c, err := s.newConn(socket)
	if err != nil {
		_ = socket.Close()
		return
	}
	if secure {
		c.useTLS(conf.ServerTLS())
	}
	if c.session, err = s.engine.Connect(c); err != nil {
		s.refuse(c, err)
		return
	}
	remote, _ := c.Addrs()
	s.log.Log(context.Background(), settings.LevelVerbose, "accepted a connection", "client", remote)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.conns[c] = struct{}{}
	if s.stopping {
		c.stop()
	}
	s.running.Go(func() {
		c.serve()
		select {
		case <-s.engine.ShuttingDown():
		default:
			s.mu.Lock()
			delete(s.conns, c)
			s.mu.Unlock()
			c.hangUp()
		}
	})
}

// refuse tells a new client why it is not served. Its socket has room for that, and closes either way.
func (s *server) refuse(c *conn, cause error) {
	refusal, _ := errors.AsType[commands.Error](cause)
	say := func(to io.WriteCloser) {
		_, _ = to.Write([]byte("-" + refusal + "\r\n"))
		_ = to.Close()
	}
	if c.secure == nil {
		say(c.socket)
		return
	}
	select {
	case s.refusing <- struct{}{}:
		go func() {
			defer func() { <-s.refusing }()
			_ = c.secure.handshake() // If it fails, so does the write.
			say(c.secure.tls)
		}()
	default:
		_ = c.socket.Close()
	}
}

// closeIdle applies the setting timeout. It watches from outside, so that a command never has to read the clock.
func (s *server) closeIdle() {
	type nap struct {
		id    uint32
		since time.Time
	}
	var naps map[*conn]nap
	s.every(idleCheckPeriod, func() {
		timeout, earlier := time.Duration(s.settings.Values().Clients.IdleSeconds)*time.Second, naps
		if naps = nil; timeout == 0 {
			return
		}
		naps = make(map[*conn]nap, len(earlier))
		now := time.Now()
		for _, c := range s.listConns() {
			id, asleep := c.nap()
			switch seen, ok := earlier[c]; {
			case !asleep || c.session.IsListening():
			case !ok || seen.id != id:
				naps[c] = nap{id, now}
			case now.Sub(seen.since) <= timeout:
				naps[c] = seen
			default:
				remote, _ := c.Addrs()
				s.log.Log(context.Background(), settings.LevelVerbose, "closed an idle connection", "client", remote)
				c.Close()
			}
		}
	})
}

func (s *server) listConns() []*conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.conns))
}
