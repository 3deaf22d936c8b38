package cluster

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairndb/cairn/compat/slot"
)

const (
	// startWait is how long Start waits for etcd.
	startWait = time.Second
	// savePause is how far the file may lag behind the map. A change of role is saved at once.
	savePause = 500 * time.Millisecond
)

// Coordinator is one node's part in a cluster.
type Coordinator struct {
	fence
	host    Host
	log     *slog.Logger
	conf    Config  // its Options are in status
	here    session // what is constant in the node's sessions
	current atomic.Pointer[Map]
	etcd    atomic.Pointer[etcdStore] // set before status.loads is
	trouble atomic.Pointer[string]    // why etcd is out of reach, if it is

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	beatNow chan struct{}
	duties  duties

	saveMu    sync.Mutex
	saved     *state
	savedNode string

	mu sync.Mutex
	status
	shown    status        // what the map and the fence were last made from
	changed  chan struct{} // closed and replaced when they change
	endWatch context.CancelFunc
	lapse    *time.Timer
}

// status is what a node knows and has done. Only update changes it.
type status struct {
	reading
	Options
	self  string
	loads int // how often etcd's state has been read whole; 0 while the state is the file's

	lease lease
	// replacing is the latest lease, which takes the place of that one once the session has it.
	replacing int64
	// lastBeat is when the lease was last renewed, and steadySince since when that has gone without a hitch.
	lastBeat, steadySince time.Time

	// following is the primary that the server has been told to follow, if any.
	following string
	// stream is the server's replication id, once it is a primary.
	stream string
	// proven says that no replica has writes which this primary has lost.
	proven bool
	// emptied says that it has lost them all, and that no replica is running.
	emptied bool
	// copied says that the node has turned out to be a copy of a running one.
	copied bool
	// synced and offset are for the session.
	synced bool
	offset int64

	verdict
}

// Open reads the node's id and last map, and gives the host its role by that map.
func Open(conf Config, host Host) (*Coordinator, error) {
	if strings.Contains(conf.Name, "/") {
		return nil, fmt.Errorf("the cluster's name %q must not contain a slash", conf.Name)
	}
	c := &Coordinator{host: host, log: cmp.Or(conf.Log, slog.Default()), conf: conf, beatNow: make(chan struct{}, 1), changed: make(chan struct{})}
	c.origin, c.Options = time.Now(), conf.Options
	var err error
	if c.here, err = describe(conf); err != nil {
		return nil, err
	}
	if c.self, c.state, err = readFile(conf.Dir, conf.Name); err != nil {
		return nil, err
	}
	d := newDraft(c.state, c.self)
	if c.alone() {
		if d.hasPeers(d.own()) {
			return nil, fmt.Errorf("this node belongs to a cluster with others, so it needs cluster-etcd; to make it a cluster of its own, delete %s",
				filepath.Join(conf.Dir, FileName))
		}
		own := d.edit(d.own().ID)
		own.Primary = c.self
		own.Slots.AddRange(slot.Range{Last: slot.Count - 1})
		if err = d.register(c.here, conf.Endpoint); err == nil {
			c.state, err = d.seal(time.Now())
		}
		c.loads = 1
	} else if d.own().Version == 0 {
		d.announce(conf.Endpoint, c.here.Addrs)
		c.state = &d.state
	}
	if err == nil {
		err = c.save()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot save the cluster's map: %w", err)
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.lapse = time.AfterFunc(time.Hour, func() { c.update(func() {}) })
	if s := c.update(func() {}); !s.primary {
		c.follow(s)
	}
	return c, nil
}

// describe returns what the node's sessions say of where it runs.
func describe(conf Config) (s session, err error) {
	if s.Machine, err = os.Hostname(); err != nil {
		return s, err
	}
	if s.Place, err = filepath.Abs(conf.Dir); err != nil {
		return s, err
	}
	if s.Folder, err = identify(conf.Dir, s.Machine); err != nil {
		return s, err
	}
	for _, bound := range conf.Listening {
		if ip := bound.Addr().Unmap(); !ip.IsUnspecified() {
			s.Addrs = append(s.Addrs, netip.AddrPortFrom(ip, bound.Port()))
			continue
		}
		all, err := net.InterfaceAddrs()
		if err != nil {
			return s, fmt.Errorf("cannot list this machine's addresses, so bind must name them: %w", err)
		}
		for _, addr := range all {
			prefix, err := netip.ParsePrefix(addr.String())
			if ip := prefix.Addr(); err == nil && !ip.IsLinkLocalUnicast() && (ip.Is4() || !bound.Addr().Unmap().Is4()) {
				s.Addrs = append(s.Addrs, netip.AddrPortFrom(ip, bound.Port()))
			}
		}
	}
	slices.SortFunc(s.Addrs, netip.AddrPort.Compare)
	s.Addrs = slices.Compact(s.Addrs)
	return s, nil
}

func (c *Coordinator) alone() bool { return len(c.conf.Etcd.Endpoints) == 0 }

// Start joins etcd, and waits a moment for that. If etcd is away, the node goes on trying.
func (c *Coordinator) Start() {
	c.running.Go(c.keepSaved)
	c.running.Go(c.keepDuties)
	if !c.alone() {
		c.running.Go(c.keepWatching)
		c.running.Go(c.keepLease)
	}
	ctx, cancel := context.WithTimeout(c.ctx, startWait)
	defer cancel()
	_ = c.wait(ctx, func() bool { return c.leased && (c.writable || !c.primary) }) // The log says why.
}

// Close stops writes, and calls the host no more. A primary leaves its lease to lapse, so that a quick restart causes no failover.
func (c *Coordinator) Close() {
	c.cancel()
	c.running.Wait()
	s := c.update(func() {})
	c.lapse.Stop()
	c.saveOrLog()
	if e := c.etcd.Swap(nil); e != nil {
		if s.leased {
			leave(e, s)
		}
		e.close()
	}
}

// leave ends a replica's session, and lets a primary's be taken up from any folder or machine. If it fails, the lease lapses.
func leave(e *etcdStore, s status) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	own := s.sessions[s.self]
	if !s.primary {
		e.revoke(ctx, own.lease)
		return
	}
	d := newDraft(s.state, s.self)
	own.Stopped = true
	d.sessions, d.registered = map[string]session{s.self: own}, true
	if _, err := d.seal(time.Now()); err == nil {
		_, _, _ = e.commit(ctx, s.reading, d)
	}
}

// Reconfigure changes the options.
func (c *Coordinator) Reconfigure(opts Options) {
	changed := false
	c.update(func() { changed, c.Options = c.Options != opts, opts })
	if !changed {
		return
	}
	if c.hurryBeat(); c.alone() {
		_ = c.commit(c.ctx, func(d *draft) error { return d.register(c.here, opts.Endpoint) }) // A wrong endpoint is not shown.
	}
}

// Map returns the latest map.
func (c *Coordinator) Map() *Map { return c.current.Load() }

// InfoText is [Map.InfoText], and then how the node stands with etcd.
func (c *Coordinator) InfoText() string {
	link := "down"
	if c.alone() {
		link = "none"
	} else if trouble := c.trouble.Load(); trouble != nil {
		link += "\r\ncluster_etcd_error:" + oneLine(*trouble)
	} else if c.inTouch.Load() {
		link = "up"
	}
	writes := "no"
	if c.MayWrite() {
		writes = "yes"
	}
	return c.Map().InfoText() + "cluster_etcd_link:" + link + "\r\ncluster_accepts_writes:" + writes + "\r\n"
}

// wait returns once ready, which runs under the lock, holds.
func (c *Coordinator) wait(ctx context.Context, ready func() bool) error {
	for {
		c.mu.Lock()
		done, changed := ready(), c.changed
		if c.mu.Unlock(); done {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (c *Coordinator) look() status {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.status
}

func (c *Coordinator) save() error {
	c.saveMu.Lock()
	defer c.saveMu.Unlock()
	s := c.look()
	if c.saved != nil && c.saved.head == s.head && c.savedNode == s.self {
		return nil
	}
	err := writeFile(c.conf.Dir, c.conf.Name, s.self, s.state)
	if err == nil {
		c.saved, c.savedNode = s.state, s.self
	}
	return err
}

// saveOrLog goes on after a failure: etcd has the map, and a full disk must not stop a failover.
func (c *Coordinator) saveOrLog() {
	if err := c.save(); err != nil {
		c.log.Warn("cannot save the cluster's map", "cause", err)
	}
}

func (c *Coordinator) keepSaved() {
	for seen := (head{}); c.wait(c.ctx, func() bool { return c.head != seen }) == nil && sleep(c.ctx, savePause); {
		seen = c.look().head
		c.saveOrLog()
	}
}
