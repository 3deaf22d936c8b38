package commands

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairndb/cairn/commands/feed"
	"github.com/cairndb/cairn/commands/replica"
	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/compat/num"
	"github.com/cairndb/cairn/kv"
)

const syncFlags = Admin | NoScript | noAsyncLoading | NoMulti

var (
	_ = register(Spec{Name: "sync", Arity: 1, Flags: syncFlags,
		Summary: "Get all of the data as an RDB, and then every write.", Session: syncCommand})
	_ = register(Spec{Name: "psync", Arity: -3, Flags: syncFlags,
		Summary: "Get every write from an offset on, or else all of the data first.", Session: syncCommand})
	_ = register(Spec{Name: "replconf", Arity: -1, Flags: Admin | NoScript | Loading | Stale | AllowBusy | keyless,
		Summary: "Describe a replica to its primary.", Session: replconf})

	_ = onSettingsChange(func(srv *Server, _, after *settings.Values) error {
		srv.applyPrimarySettings(after)
		return nil
	})
)

// tablesCapability is followed by the format of a Cairn replica's tables.
const tablesCapability = "cairn-tables-"

const errNoReplicas = Error("NOREPLICAS Not enough good replicas to write.")

// primary is the server's side of its replicas' links. A replica may have replicas too.
type primary struct {
	count atomic.Int32 // of replicas
	short atomic.Bool  // of good replicas, so that writes are refused
	// foreign is set for good once a replica that is not Cairn has followed.
	foreign atomic.Bool
	// hurried is set if a stop must not wait for the replicas.
	hurried atomic.Bool

	fullSyncs, partialSyncs, refusedPartialSyncs atomic.Int64
	outputBytes                                  atomic.Int64 // to all replicas

	mu       sync.Mutex
	replicas []*replicaLink
	waits    map[*ackWait]struct{}
	acked    chan struct{} // closed by the next acknowledgement, if anyone waits for that
	tending  bool
	askedAt  int64 // the offset just after the last request for acknowledgements
}

// replicaLink is what a session has said of itself as a replica, and how far it has come.
type replicaLink struct {
	session *Session
	request feed.Request
	ip      string
	port    int64
	oldSync bool // it sent SYNC, so it never acknowledges

	feed *feed.Feed // nil until it syncs; none of the above changes from then on

	// Guarded by primary.mu.
	acked, ackedOnDisk int64
	ackedAt            time.Time
}

// replicaInfo describes a replica, for ROLE, INFO and FAILOVER.
type replicaInfo struct {
	session     *Session
	ip          string
	port        int64
	state       string // wait_bgsave, send_bulk or online
	ackedOffset int64
	lag         time.Duration
}

func (s *Session) asReplica() *replicaLink {
	if s.replicaLink == nil {
		ip, _, _ := net.SplitHostPort(s.remoteAddr)
		s.replicaLink = &replicaLink{session: s, ip: ip, ackedOnDisk: -1}
	}
	return s.replicaLink
}

func replconf(s *Session, args Args, out *Reply) (err error) {
	if len(args)%2 == 0 {
		return errSyntax
	}
	r := s.asReplica()
	for i := 1; i < len(args) && err == nil; i += 2 {
		value := string(args[i+1])
		switch {
		case args.Is(i, "ack"):
			r.acknowledge(args[i+1:])
			return nil
		case args.Is(i, "getack"), r.feed != nil:
			return nil
		case args.Is(i, "listening-port"):
			r.port, err = args.Int(i + 1)
		case args.Is(i, "ip-address"):
			if len(value) > 255 || !isClientLabel(args[i+1]) || strings.Contains(value, ",") {
				return Error("ERR REPLCONF ip-address provided by replica instance is not a host name of at most 255 bytes")
			}
			r.ip = value
		case args.Is(i, "capa"):
			r.request.TakesEOF = r.request.TakesEOF || args.Is(i+1, "eof")
			r.request.TakesNewID = r.request.TakesNewID || args.Is(i+1, "psync2")
			if format, ok := strings.CutPrefix(value, tablesCapability); ok {
				r.request.Cairn, r.request.TakesTables = true, r.request.TakesTables || format == strconv.Itoa(s.server.store.Format())
			}
		case args.Is(i, "version"): // Valkey says so, and Cairn for the sake of a Valkey primary.
			major, _, _ := strings.Cut(value, ".")
			r.request.Valkey, _ = strconv.Atoi(major)
		case args.Is(i, replica.NodeOption):
			err = s.server.confirmID(value)
		case args.Is(i, "rdb-only"):
			r.request.RDBOnly, err = parseBit(args, i+1)
		case args.Is(i, "rdb-no-compress"):
			r.request.Uncompressed, err = parseBit(args, i+1)
		case args.Is(i, "rdb-filter-only"):
			if value != "" && !args.Is(i+1, "functions") {
				return Error(fmt.Sprintf("ERR Unsupported rdb-filter-only option: %s", wholeExcerpt(args[i+1])))
			}
			r.request.NoKeys = true
		default:
			return Error(fmt.Sprintf("ERR Unrecognized REPLCONF option: %s", wholeExcerpt(args[i])))
		}
	}
	out.OK()
	return err
}

func parseBit(args Args, i int) (bool, error) {
	n, err := args.Int(i)
	if err == nil && n != 0 && n != 1 {
		err = Error("ERR value is out of range, value must between 0 and 1")
	}
	return n == 1, err
}

// acknowledge takes "offset [FACK offset]".
func (r *replicaLink) acknowledge(args Args) {
	offset, ok := num.ParseInt(args[0])
	if !ok || r.feed == nil {
		return
	}
	r.feed.Acknowledged()
	srv := r.session.server
	p := &srv.primary
	p.mu.Lock()
	defer p.mu.Unlock()
	r.acked, r.ackedAt = max(r.acked, offset), time.Now()
	if len(args) > 2 && args.Is(1, "fack") {
		if onDisk, ok := num.ParseInt(args[2]); ok {
			r.ackedOnDisk = max(r.ackedOnDisk, onDisk)
		}
	}
	p.recount(srv.settings.Values())
	p.endWaits()
}

func syncCommand(s *Session, args Args, _ *Reply) error {
	srv, r := s.server, s.asReplica()
	p := &srv.primary
	if r.feed != nil {
		return nil
	}
	if err := srv.admitReplica(args); err != nil {
		return err
	}
	if s.link == nil {
		return Error("ERR a replica needs a connection")
	}
	if r.request.NoKeys && !r.request.RDBOnly {
		return Error("ERR SYNC and PSYNC are invalid when filters are set without rdb-only")
	}
	request := r.request
	if r.oldSync = len(args) == 1; r.oldSync {
		request.OldSync = true
	} else {
		next, err := args.Int(2)
		if err != nil {
			return err
		}
		request.ID, request.Offset = string(args[1]), next-1
	}

	if !request.TakesTables && !request.RDBOnly {
		p.foreign.Store(true)
	}

	// From here on the connection carries the feed, and no reply or message.
	s.outbox.close()
	if s.Flush() != nil {
		s.closing = true
		return nil
	}
	s.muted, s.repliesToSkip = true, 0
	s.feeding.Store(true)
	log := srv.Log.With("replica", r.name())
	r.feed = feed.Start(srv.store, s.link, request, srv.settings, log, &p.outputBytes)
	switch {
	case r.feed.Partial():
		p.partialSyncs.Add(1)
	case !r.oldSync && request.ID != "?":
		p.refusedPartialSyncs.Add(1)
		fallthrough
	default:
		p.fullSyncs.Add(1)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	r.ackedAt = time.Now()
	p.replicas = append(p.replicas, r)
	p.count.Add(1)
	if !p.tending {
		p.tending = true
		go srv.tendReplicas()
	}
	return nil
}

// feedsRedis reports whether results must be journaled in their oldest form, whatever memory that takes.
// The replica that needs it holds them in memory too.
func feedsRedis(tx *kv.Tx) bool {
	o, ok := tx.Observer().(*observer)
	return ok && o.server.primary.foreign.Load()
}

func (r *replicaLink) name() string { return net.JoinHostPort(r.ip, strconv.FormatInt(r.port, 10)) }

// stopFeeding follows the end of a replica's connection.
func (s *Session) stopFeeding() {
	r, p := s.replicaLink, &s.server.primary
	if r == nil || r.feed == nil {
		return
	}
	p.mu.Lock()
	r.keepJournal()
	p.replicas = slices.DeleteFunc(p.replicas, func(other *replicaLink) bool { return other == r })
	p.count.Add(-1)
	p.recount(s.settings.Values())
	p.mu.Unlock()
	r.feed.Stop()
}

// keepJournal lets the replica come back to where it is. It needs primary.mu.
func (r *replicaLink) keepJournal() {
	if start, ok := r.feed.StreamStart(); ok && !r.oldSync && !r.request.RDBOnly {
		r.session.server.keepBacklog("replica "+r.name(), max(r.acked, start))
	}
}

// keepBacklog keeps the journal from offset on, for repl-backlog-ttl.
func (srv *Server) keepBacklog(name string, offset int64) {
	ttl := time.Duration(cmp.Or(srv.settings.Values().Primary.BacklogSeconds, math.MaxInt32)) * time.Second
	srv.store.KeepJournal(name, offset, ttl)
}

// tendReplicas pings the replicas and drops the silent ones, for as long as there are any.
func (srv *Server) tendReplicas() {
	p := &srv.primary
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for tick := int64(1); ; tick++ {
		<-ticker.C
		conf := srv.settings.Values()
		p.mu.Lock()
		if p.tending = len(p.replicas) > 0; !p.tending {
			p.mu.Unlock()
			return
		}
		for _, r := range p.replicas {
			r.keepJournal()
			// While it loads, a replica sends only newlines.
			heard := min(time.Since(r.session.created)-r.session.readProfile().activeAfter, time.Since(r.feed.OnlineSince()))
			if r.feed.Online() && !r.oldSync && heard > time.Duration(conf.Replica.TimeoutSeconds)*time.Second {
				srv.Log.Warn("dropped a replica that was silent for longer than repl-timeout", "replica", r.name())
				r.session.link.Close()
			}
		}
		p.recount(conf)
		// A pause is meant to let the replicas reach an offset that stands still.
		if tick%conf.Primary.PingSeconds == 0 && srv.pauses.current.Load() == nil && !srv.handingOver() {
			srv.store.Announce([]byte("PING"))
			srv.store.Settle()
		}
		p.mu.Unlock()
	}
}

func (srv *Server) applyPrimarySettings(conf *settings.Values) {
	srv.store.SetBacklog(conf.Primary.BacklogBytes)
	srv.primary.mu.Lock()
	defer srv.primary.mu.Unlock()
	srv.primary.recount(conf)
}

// recount needs mu.
func (p *primary) recount(conf *settings.Values) {
	c := &conf.Primary
	p.short.Store(c.MaxLagSeconds > 0 && p.good(conf) < c.MinReplicas)
}

// good needs mu.
func (p *primary) good(conf *settings.Values) (n int64) {
	for _, r := range p.replicas {
		if r.feed.Online() && int64(time.Since(r.ackedAt)/time.Second) <= conf.Primary.MaxLagSeconds {
			n++
		}
	}
	return n
}

// goodReplicas is the number that min-replicas-to-write is compared with.
func (p *primary) goodReplicas(conf *settings.Values) int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.good(conf)
}

func (p *primary) list() (all []replicaInfo) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range p.replicas {
		all = append(all, replicaInfo{r.session, r.ip, r.port, r.feed.State(), r.acked, time.Since(r.ackedAt)})
	}
	return all
}

// passOn sends replicas a command that changes no data, in order with the writes around it.
func (s *Session) passOn(args Args) {
	if s.server.primary.count.Load() > 0 {
		s.tx.Announce(args)
	}
}

// AwaitReplicas holds writes back, and waits up to shutdown-timeout for the replicas to have them all.
func (srv *Server) AwaitReplicas() {
	p, patience := &srv.primary, time.Duration(srv.settings.Values().Primary.ShutdownSeconds)*time.Second
	if p.count.Load() == 0 || p.hurried.Load() || srv.store.IsReplica() || srv.HeldByScript() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	// Running alone waits for the writes under way. Only a script that runs long turns it away.
	if srv.store.NewTx(nil).Run(kv.Alone, nil, func() error { srv.beginPause(2*patience, false); return nil }) != nil {
		return
	}
	end := srv.store.Offset()
	srv.requestAcks()
	behind := func(r replicaInfo) bool {
		return r.state == "online" && !r.session.replicaLink.oldSync && r.ackedOffset < end
	}
	for slices.ContainsFunc(p.list(), behind) {
		select {
		case <-time.After(5 * time.Millisecond):
		case <-ctx.Done():
			srv.Log.Warn("stopping although a replica is behind, since shutdown-timeout has passed")
			return
		}
	}
}
