package commands

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairndb/cairn/commands/latency"
	"github.com/cairndb/cairn/commands/migration"
	"github.com/cairndb/cairn/commands/script"
	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/kv"
)

const (
	// Version is Cairn's own version.
	Version = "0.1.0"
	// RedisVersion is the version of Redis whose behaviour Cairn has.
	RedisVersion = script.RedisVersion
)

const (
	errMaxClients = Error("ERR max number of clients reached")
	// Clients recognise this refusal by its first words.
	errProtectedMode = Error("DENIED Redis is running in protected mode because protected mode is enabled and no password is set for the default user. " +
		"Only clients on the loopback interface are served. To let others in, start Cairn with '--requirepass <password>', " +
		"or, on a network that you trust, with '--protected-mode no'. CONFIG SET changes either from the loopback interface.")
)

// Server is what the sessions on one store share. Its exported fields may be
// set before the first session starts.
type Server struct {
	Log *slog.Logger
	// Sweeper is the background expiry, if there is any, for DEBUG to pause.
	Sweeper interface{ SetActive(active bool) }
	// ClientCapacity is how many clients the system has room for, whatever maxclients says.
	ClientCapacity int64

	store    *kv.Store
	settings *settings.Registry
	names    Names
	stats    *serverStats
	started  time.Time
	runID    string
	lastID   atomic.Int64

	watches   watches
	blocking  blocking
	scripting scripting
	broker    broker
	tracking  trackingTable
	pauses    pauses
	monitors  monitors
	slowlog   slowlog
	crowd     crowd
	spikes    latency.Monitor
	sampler   sampler
	primary   primary
	replica   replicaSide
	cluster   *clusterSide // nil unless cluster mode is on
	load      atomic.Pointer[Load]
	saving    saving
	access    access

	migrations migration.Sender
	arrivals   arrivals

	sessionsMu sync.Mutex
	sessions   map[int64]*Session

	shutdownOnce sync.Once
	shutdown     chan struct{}
}

// NewServer serves store. A nil registry stands for the default settings.
func NewServer(store *kv.Store, registry *settings.Registry) *Server {
	if registry == nil {
		registry = settings.New()
	}
	var runID [20]byte
	_, _ = rand.Read(runID[:]) // It never fails.
	srv := &Server{
		Log: slog.New(slog.DiscardHandler), ClientCapacity: math.MaxInt64,
		store: store, settings: registry, stats: newServerStats(),
		started: time.Now(), runID: hex.EncodeToString(runID[:]),
		sessions: map[int64]*Session{}, shutdown: make(chan struct{}),
	}
	srv.blocking.ready = map[*keyQueue]struct{}{}
	srv.crowd.init()
	srv.scripting.init(srv)
	srv.saving.init(srv)
	srv.access.init(registry.Values().RequirePass)
	srv.watchSettings()
	srv.watchStoreDelays()
	srv.applyPrimarySettings(registry.Values())
	store.SetObserver(&observer{server: srv})
	return srv
}

// Shutdown asks whoever runs the server to stop it, as the SHUTDOWN command does.
func (srv *Server) Shutdown() { srv.shutdownOnce.Do(func() { close(srv.shutdown) }) }

// ShuttingDown returns a channel that is closed once Shutdown has been called.
func (srv *Server) ShuttingDown() <-chan struct{} { return srv.shutdown }

// UntilShutdown returns a context that ends once Shutdown has been called.
func (srv *Server) UntilShutdown() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		select {
		case <-srv.shutdown:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

// NewSession starts a session that no limit can refuse. With a nil link it
// runs in-process: replies never stream, and Take returns them whole, and
// commands never block.
func (srv *Server) NewSession(link Link) *Session {
	s := srv.newSession(link)
	srv.sessionsMu.Lock()
	defer srv.sessionsMu.Unlock()
	srv.remember(s)
	return s
}

// Connect starts a session for a new connection, unless maxclients or
// protected mode forbids it. The error is the reply to send before closing.
func (srv *Server) Connect(link Link) (*Session, error) {
	s, conf := srv.newSession(link), srv.settings.Values()
	srv.sessionsMu.Lock()
	defer srv.sessionsMu.Unlock()
	var refusal error
	guest := s.user.Rules()
	switch {
	case int64(len(srv.sessions)) >= srv.maxClients():
		refusal = errMaxClients
	case conf.ProtectedMode && guest.NoPass() && !s.isLocal():
		refusal = errProtectedMode
	default:
		// Both checks use one view of the rules, so a password set meanwhile lets no stranger in.
		s.authenticated = letsAnyoneIn(guest)
		srv.remember(s)
		return s, nil
	}
	srv.stats.refusedConnections.Add(1)
	return nil, refusal
}

func (srv *Server) maxClients() int64 {
	return min(srv.settings.Values().MaxClients, srv.ClientCapacity)
}

func (srv *Server) newSession(link Link) *Session {
	s := srv.newUnroutedSession(link)
	if srv.cluster != nil {
		s.routing.node, s.routing.created = srv.cluster.node, srv.cluster.node.Clock(s.created)
		s.routing.mode = kv.Unadmitted
	}
	return s
}

// newUnroutedSession starts a session that may use any slot, and needs no lease.
func (srv *Server) newUnroutedSession(link Link) *Session {
	s := &Session{server: srv, settings: srv.settings, link: link, id: srv.lastID.Add(1), created: time.Now()}
	s.stats = &srv.stats.shards[s.id%statShards]
	s.logOut()
	s.profile.protocol = s.out.Protocol()
	s.profile.queued = -1
	if srv.names.moved != nil {
		s.names = &srv.names
	}
	s.body = s.runHandler
	if link == nil {
		s.tx = srv.store.NewTx(nil)
		s.remoteAddr, s.localAddr = "in-process", "in-process"
	} else {
		s.tx = srv.store.NewTx(replySink{s})
		s.remoteAddr, s.localAddr = link.Addrs()
	}
	s.tx.SetObserver(&observer{srv, s})
	return s
}

// remember needs sessionsMu.
func (srv *Server) remember(s *Session) {
	srv.sessions[s.id] = s
	srv.stats.connections.Add(1)
}

func (srv *Server) forget(s *Session) {
	srv.sessionsMu.Lock()
	defer srv.sessionsMu.Unlock()
	delete(srv.sessions, s.id)
}

// findSession returns the open session with this id, or nil.
func (srv *Server) findSession(id int64) *Session {
	srv.sessionsMu.Lock()
	defer srv.sessionsMu.Unlock()
	return srv.sessions[id]
}

func (srv *Server) countSessions() int {
	srv.sessionsMu.Lock()
	defer srv.sessionsMu.Unlock()
	return len(srv.sessions)
}

// filterSessions returns the open sessions that pass a quick test, in no order.
func (srv *Server) filterSessions(test func(*Session) bool) (passed []*Session) {
	srv.sessionsMu.Lock()
	defer srv.sessionsMu.Unlock()
	for _, s := range srv.sessions {
		if test(s) {
			passed = append(passed, s)
		}
	}
	return passed
}

// listSessions returns the open sessions, oldest first.
func (srv *Server) listSessions() []*Session {
	srv.sessionsMu.Lock()
	defer srv.sessionsMu.Unlock()
	return slices.SortedFunc(maps.Values(srv.sessions), func(a, b *Session) int { return cmp.Compare(a.id, b.id) })
}
