// Package cairntest runs Cairn inside a test: on a file system in memory, with
// a clock that moves only when told to, and with no sockets.
package cairntest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"net"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairndb/cairn/commands"
	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/compat/resptest"
	"github.com/cairndb/cairn/expire"
	"github.com/cairndb/cairn/kv"
)

// StartMs is where the clock starts by default: the first instant of 2026.
const StartMs = 1_767_225_600_000

// ErrHungUp is from Do: the server closed the connection before its reply ended.
// The client has connected again.
var ErrHungUp = errors.New("the server closed the connection")

// Options are the parts of kv.Options that tests vary.
type Options struct {
	TinyLayout bool
	Slotted    bool
	FS         vfs.FS // nil: a new one in memory
	Sync       kv.SyncPolicy
	Fatal      func(error) // nil: panic
	NowMs      int64       // 0: StartMs
}

// Server is a store with one client. The client keeps its database and protocol
// across restarts. One goroutine at a time may use it.
type Server struct {
	options  Options
	nowMs    atomic.Int64
	settings *settings.Registry
	store    *kv.Store // nil while stopped
	server   *commands.Server
	session  *commands.Session
	greeting [][]string // the commands that made the session what it is

	link    link
	request []byte
	args    commands.Args
	replies *bufio.Reader
}

// Start opens the store and recovers it.
func Start(o Options) (*Server, error) {
	if o.FS == nil {
		o.FS = vfs.NewMem()
	}
	if o.Fatal == nil {
		o.Fatal = func(err error) { panic(err) }
	}
	if o.NowMs == 0 {
		o.NowMs = StartMs
	}
	s := &Server{options: o, settings: settings.New(), replies: bufio.NewReader(nil)}
	s.nowMs.Store(o.NowMs)
	return s, s.open()
}

// New starts a server that lives as long as the test, and must then pass Check.
func New(t testing.TB, o Options) *Server {
	t.Helper()
	s, err := Start(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		defer s.Abandon()
		if t.Failed() {
			return
		}
		if err := s.Check(); err != nil {
			t.Errorf("the store is inconsistent: %v", err)
		}
	})
	return s
}

func (s *Server) open() (err error) {
	defer s.survive(&err)
	o := s.options
	s.store, err = kv.Open(kv.Options{
		Dir: "data", FS: o.FS, MemoryBytes: kv.MinMemoryBytes, Sync: o.Sync,
		Clock: s.nowMs.Load, Fatal: o.Fatal, TinyLayout: o.TinyLayout, Slotted: o.Slotted,
	})
	if err != nil {
		return err
	}
	s.server = commands.NewServer(s.store, s.settings)
	if err := s.server.Recover(); err != nil {
		s.Abandon()
		return err
	}
	s.connect()
	return nil
}

func (s *Server) connect() {
	s.session = s.server.NewSession(&s.link)
	for _, args := range s.greeting {
		s.run(args)
	}
}

// survive turns a panic into an error, so that a test can print its seed. The
// store may be left with locks held, and is dropped without being stopped.
func (s *Server) survive(err *error) {
	if cause := recover(); cause != nil {
		s.store, *err = nil, fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
	}
}

// Store returns the store, until the next restart.
func (s *Server) Store() *kv.Store { return s.store }

// Now reads the clock.
func (s *Server) Now() time.Time { return time.UnixMilli(s.nowMs.Load()) }

// Advance moves the clock.
func (s *Server) Advance(d time.Duration) { s.nowMs.Add(d.Milliseconds()) }

// Do runs a command, which must give exactly one well-formed reply.
func (s *Server) Do(args ...string) (reply resptest.Value, err error) {
	defer s.survive(&err)
	wire := bytes.NewReader(s.run(args))
	s.replies.Reset(wire)
	if reply, err = resptest.Read(s.replies); err != nil && s.session.Closing() {
		s.session.Close()
		s.connect()
		return resptest.Value{}, ErrHungUp
	} else if err != nil {
		return reply, fmt.Errorf("malformed reply: %w", err)
	}
	if extra := wire.Len() + s.replies.Buffered(); extra > 0 {
		return reply, fmt.Errorf("%d bytes follow the reply %s", extra, reply)
	}
	if reply.Kind != resptest.Error && shapesSession(args) {
		s.greeting = append(s.greeting, slices.Clone(args))
	}
	return reply, nil
}

// run overwrites the arguments afterwards, as a connection's next read does, so
// that anything that kept them shows.
func (s *Server) run(args []string) []byte {
	s.request, s.args = s.request[:0], s.args[:0]
	for _, arg := range args {
		s.request = append(s.request, arg...)
	}
	s.request = append(s.request, 0) // No argument is nil, even an empty one.
	rest := s.request
	for _, arg := range args {
		s.args, rest = append(s.args, rest[:len(arg):len(arg)]), rest[len(arg):]
	}
	s.link.received = s.link.received[:0]
	s.session.Do(s.args)
	clear(s.request)
	s.awaitReply()
	s.link.received = append(s.link.received, s.session.Take()...)
	return s.link.received
}

// awaitReply waits out a blocking command. With one client only its timeout can
// end that, so a long wait counts as a closed connection.
func (s *Server) awaitReply() {
	const patience = time.Second
	for began := time.Now(); s.session.Blocked() && !s.session.Resume(); time.Sleep(time.Millisecond) {
		if time.Since(began) > patience {
			s.session.GiveUp()
		}
	}
}

// link stands in for a socket, so that big replies stream as they do to a real client.
type link struct{ received []byte }

func (l *link) Send(replies []byte) error {
	l.received = append(l.received, replies...)
	return nil
}

func (l *link) Close() {}

// Socket implements commands.Link.
func (l *link) Socket() net.Conn { return nil }

func (l *link) Wake()                         {}
func (l *link) HungUp() bool                  { return false }
func (l *link) Addrs() (remote, local string) { return "in-process:1", "in-process:2" }

// sessionCommands are the commands, and CLIENT's subcommands, whose effect lasts as long as the connection.
var sessionCommands = []string{"select", "hello", "auth", "reset", "setname", "setinfo", "no-evict", "no-touch"}

func shapesSession(args []string) bool {
	name := args[0]
	if strings.EqualFold(name, "client") && len(args) > 1 {
		name = args[1]
	}
	return slices.ContainsFunc(sessionCommands, func(known string) bool { return strings.EqualFold(name, known) })
}

// Reconnect replaces the client with a new one.
func (s *Server) Reconnect() {
	s.session.Close()
	s.greeting = nil
	s.connect()
}

// Evict checkpoints, then drops everything from memory.
func (s *Server) Evict() error {
	if err := s.store.Checkpoint(); err != nil {
		return err
	}
	s.store.Evict()
	return nil
}

// Sweep reclaims every key and field whose deadline has passed.
func (s *Server) Sweep() (err error) {
	defer s.survive(&err)
	return expire.Sweep(s.store)
}

// Check verifies the store's invariants.
func (s *Server) Check() (err error) {
	defer s.survive(&err)
	return s.store.Check()
}

// Restart stops cleanly and starts again.
func (s *Server) Restart() error {
	store := s.store
	s.store = nil
	if err := store.Close(); err != nil {
		return err
	}
	return s.open()
}

// Crash stops as kill -9 would, and recovers from the journal.
func (s *Server) Crash() error {
	s.Abandon()
	return s.open()
}

// Abandon stops the server for good, saving nothing.
func (s *Server) Abandon() {
	if s.store != nil {
		s.store.Abandon()
		s.store = nil
	}
}

// NewSession returns a second client, until the next restart.
func (s *Server) NewSession() *commands.Session { return s.server.NewSession(nil) }
