package commands

import (
	"cmp"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairndb/cairn/commands/bus"
	"github.com/cairndb/cairn/commands/cluster"
	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/compat/resp"
	"github.com/cairndb/cairn/compat/slot"
)

// clusterSide is the server as a node of a cluster. It implements cluster.Host.
type clusterSide struct {
	server *Server
	node   *cluster.Coordinator
	bus    *bus.Bus
	doubts doubts
	// source is the id of the node to follow. Another server may have taken its address.
	source atomic.Pointer[string]

	changed chan struct{} // holds a token while clients have yet to be told of a new map
	stop    chan struct{}
	tending sync.WaitGroup
}

var _ = onSettingsChange(func(srv *Server, before, after *settings.Values) error {
	if options := clusterOptions(after); srv.cluster != nil && options != clusterOptions(before) {
		srv.cluster.node.Reconfigure(options)
	}
	return nil
})

func clusterOptions(conf *settings.Values) cluster.Options {
	c := &conf.Cluster
	return cluster.Options{
		Endpoint: cluster.Endpoint{
			IP: c.IP, Hostname: c.Hostname, Port: int(cmp.Or(c.Port, conf.Port)), TLSPort: int(cmp.Or(c.TLSPort, conf.TLS.Port)),
			BusPort: int(cmp.Or(c.AnnouncedBusPort, c.BusPort)), HumanName: c.HumanName,
		},
		NodeTimeout:         time.Duration(c.NodeTimeoutMs) * time.Millisecond,
		RequireFullCoverage: c.FullCoverage, NoFailover: c.NoFailover, ValidityFactor: c.ValidityFactor,
	}
}

// OpenCluster takes up the role that the node last had, if cluster mode is on. It must follow Recover,
// and come before any session and the sweeper. StopCluster must follow if it succeeds.
func (srv *Server) OpenCluster(listeners []net.Listener) (err error) {
	conf := srv.settings.Values()
	if !conf.Cluster.Enabled {
		return nil
	}
	etcd := &conf.Cluster.Etcd
	config := cluster.Config{
		Dir: conf.Dir, Name: conf.Cluster.Name, Log: srv.Log, Options: clusterOptions(conf),
		Etcd: cluster.Etcd{Endpoints: etcd.Endpoints, User: etcd.User, Password: etcd.Password, TLS: etcd.TLS},
	}
	for _, l := range listeners {
		if addr, err := netip.ParseAddrPort(l.Addr().String()); err == nil {
			config.Listening = append(config.Listening, addr)
		}
	}
	side := &clusterSide{server: srv, changed: make(chan struct{}, 1), stop: make(chan struct{})}
	side.bus = bus.New(side.busOptions, srv.store.Settle, srv.Log)
	srv.cluster = side
	if side.node, err = cluster.Open(config, side); err != nil {
		side.bus.Close()
		srv.StopReplication()
		return err
	}
	srv.store.SetFence(func() bool { return !side.node.MayWrite() })
	side.tending.Go(side.tend)
	side.tending.Go(side.tendDoubts)
	return nil
}

// StartCluster joins etcd, once the dataset is loaded and clients can connect.
func (srv *Server) StartCluster() {
	if srv.cluster != nil {
		srv.cluster.node.Start()
	}
}

// StopCluster leaves etcd. It must precede StopReplication.
func (srv *Server) StopCluster() {
	if side := srv.cluster; side != nil {
		side.node.Close()
		side.bus.Close()
		close(side.stop)
		side.tending.Wait()
	}
}

func (srv *Server) modeName() string {
	if srv.cluster != nil {
		return "cluster"
	}
	return "standalone"
}

// Follow implements cluster.Host.
func (side *clusterSide) Follow(primary *cluster.Node) {
	srv := side.server
	side.redirectBlocked() // Before the change of role would drop them.
	srv.replica.mu.Lock()
	defer srv.replica.mu.Unlock()
	if primary == nil {
		srv.followNobody()
		return
	}
	side.source.Store(&primary.ID)
	// Only a promotion can fail.
	_ = srv.assumeRole(settings.Address{Host: primary.IP, Port: int64(primary.ClientPort(srv.settings.Values().Replica.TLS))})
}

// confirmID answers a replica that names the node which it means to follow.
func (srv *Server) confirmID(id string) error {
	if srv.cluster == nil {
		return Error("ERR This instance has cluster support disabled")
	} else if own := srv.cluster.node.Map().Self.ID; own != id {
		return Error("ERR This node is " + own)
	}
	return nil
}

// Promote implements cluster.Host.
func (side *clusterSide) Promote() error {
	srv := side.server
	srv.replica.mu.Lock()
	defer srv.replica.mu.Unlock()
	return srv.assumeRole(settings.Address{})
}

// Position implements cluster.Host.
func (side *clusterSide) Position() (p cluster.Position) {
	store := side.server.store
	// A full sync may replace the stream between two readings.
	for p.Lineage == nil || p.Lineage[0].ID != store.Lineage().ID {
		lineage := store.Lineage()
		p.Lineage = []cluster.Mark{{ID: lineage.ID, Offset: store.Offset()}}
		for _, ancestor := range lineage.Ancestors {
			p.Lineage = append(p.Lineage, cluster.Mark{ID: ancestor.ID, Offset: ancestor.Offset})
		}
	}
	if link := side.server.replica.link.Load(); link != nil {
		status := link.read()
		if p.Linked = status.changed; status.state == linkConnected {
			p.Linked = time.Now()
		}
	}
	return p
}

// Keys implements cluster.Host.
func (side *clusterSide) Keys() (int64, error) {
	if side.server.Loading() {
		return 0, errLoading
	}
	keys, _ := side.server.store.Size(0)
	return keys, nil
}

// KeysInSlot implements cluster.Host.
func (side *clusterSide) KeysInSlot(n slot.Slot) (int64, error) {
	if side.server.Loading() {
		return 0, errLoading
	}
	return side.server.store.CountInSlot(n), nil
}

// Flush implements cluster.Host.
func (side *clusterSide) Flush() error {
	s, args := side.server.newUnroutedSession(nil), Args{[]byte("FLUSHALL")}
	s.user = nil
	defer s.Close()
	c := findCommand(args[0])
	err := s.call(c, args, &s.out)
	s.finished(c)
	s.serveReady()
	side.server.store.Settle()
	return err
}

// MapChanged implements cluster.Host.
func (side *clusterSide) MapChanged(m *cluster.Map) {
	side.doubts.follow(m, side.node != nil && side.node.MayWrite())
	side.relayTo(m)
	select {
	case side.changed <- struct{}{}:
	default:
	}
}

// tend tells the clients that are waiting for something of each new map.
func (side *clusterSide) tend() {
	for {
		select {
		case <-side.stop:
			return
		case <-side.changed:
			side.redirectBlocked()
			side.server.broker.noteMovedChannels(side.node.Map())
		}
	}
}

func (side *clusterSide) redirectBlocked() {
	if srv := side.server; srv.blocking.clients.Load() > 0 {
		for _, s := range srv.filterSessions((*Session).isBlocked) {
			s.redirectIfBlocked()
		}
	}
}

// redirectIfBlocked ends a wait for keys that this node no longer serves. Any goroutine may call it.
func (s *Session) redirectIfBlocked() {
	w, r := &s.waiter, &s.routing
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.waiting.Load() || r.node == nil || !r.slot.some {
		return
	}
	if m := r.node.Map(); !m.Stable(r.slot.n) {
		if err := s.locate(m, w.command, w.args.args, r.slot, nil); err != nil {
			w.refused = true
			s.endWait(err)
		}
	}
}

// hearsChannel reports whether a shard channel's messages reach this node.
func hearsChannel(m *cluster.Map, name string) bool {
	n := slot.Of([]byte(name))
	return m.Owner(n) == m.Self.Shard || m.Importing[n] != nil
}

// noteMovedChannels has the listeners of shard channels that have left call dropMovedChannels.
func (b *broker) noteMovedChannels(m *cluster.Map) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for name, t := range b.topics[shardChannel] {
		if hearsChannel(m, name) {
			continue
		}
		for _, s := range t.listeners {
			if !s.routing.channelsMoved.Swap(true) && s.link != nil {
				s.link.Wake()
			}
		}
	}
}

// dropMovedChannels unsubscribes from the shard channels that have left, and tells the client.
func (s *Session) dropMovedChannels() {
	s.routing.channelsMoved.Store(false)
	m, subs := s.routing.node.Map(), &s.subscriptions
	var notice resp.Writer
	notice.SetProtocol(s.out.Protocol())
	for _, name := range slices.Sorted(maps.Keys(subs.topics[shardChannel])) {
		if hearsChannel(m, name) {
			continue
		}
		s.server.broker.leave(s, subs.topics[shardChannel][name])
		delete(subs.topics[shardChannel], name)
		subs.total--
		s.writeConfirmation(&notice, shardChannel, "unsubscribe", []byte(name))
	}
	if notice.Len() > 0 {
		s.stow(notice.Bytes())
		s.showListening()
	}
}
