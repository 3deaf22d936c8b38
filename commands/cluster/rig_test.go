//go:build compat

package cluster

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cairndb/cairn/compat/resptest"
	"github.com/cairndb/cairn/compat/slot"
)

// rig is a real etcd, and nodes that reach it through a proxy each. It carries their replication,
// and fails the test if two of them ever take writes for one slot.
type rig struct {
	t       *testing.T
	etcd    *resptest.Etcd
	etcdDir string
	nodes   []*testNode
}

type testNode struct {
	*fakeHost
	conf    Config
	proxy   *resptest.Proxy
	running atomic.Pointer[Coordinator]
	lagging atomic.Bool
}

func (n *testNode) c() *Coordinator { return n.running.Load() }
func (n *testNode) id() string      { return n.c().Map().Self.ID }
func (n *testNode) offset() int64   { return n.Position().Lineage[0].Offset }

func (n *testNode) serves(s slot.Slot) bool {
	c := n.c()
	return c != nil && c.Map().Stable(s) && c.MayWrite() && c.Map().Stable(s)
}

func (n *testNode) write(s slot.Slot) (done bool) {
	n.locked(func() {
		if done = n.serves(s); done {
			n.keys[s]++
			n.at.Lineage[0].Offset++
		}
	})
	return done && n.c().MayAcknowledge()
}

// stop ends a node without a word to etcd.
func (n *testNode) stop() {
	if c := n.running.Swap(nil); c != nil {
		n.proxy.Aim("")
		c.cancel()
		c.running.Wait()
		c.distrust() // Close then has no lease to leave.
		c.Close()
	}
}

func (r *rig) start(n *testNode) {
	n.locked(func() {
		n.replica, n.source, n.at.Linked = false, "", time.Time{}
		n.branch()
	})
	c, err := Open(n.conf, n.fakeHost)
	must(r.t, err)
	n.running.Store(c)
	c.Start()
}

func (r *rig) restart(n *testNode) {
	n.proxy.Aim(r.etcd.Addr)
	r.start(n)
}

func (r *rig) startEtcd(dir string) {
	e, err := resptest.StartEtcd(dir)
	must(r.t, err)
	r.t.Cleanup(e.Kill)
	r.etcd, r.etcdDir = e, dir
}

// aim cuts the running nodes' connections, and sends new ones to addr.
func (r *rig) aim(addr string) {
	for _, n := range r.nodes {
		if n.c() != nil {
			n.proxy.Aim(addr)
		}
	}
}

func (r *rig) until(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("still waiting until %s", what)
		}
	}
}

// newRig starts nodes that have not met.
func newRig(t *testing.T, nodes int) *rig {
	t.Parallel()
	r := &rig{t: t}
	r.startEtcd(t.TempDir())
	for i := range nodes {
		n := &testNode{fakeHost: newFakeHost(), conf: testConfig(t, 7000+i), proxy: resptest.StartProxy(t, r.etcd.Addr)}
		n.conf.Etcd.Endpoints = []string{"127.0.0.1:" + n.proxy.Port}
		r.nodes = append(r.nodes, n)
		t.Cleanup(n.stop)
		r.start(n)
	}
	var running sync.WaitGroup
	running.Go(func() {
		for sleep(t.Context(), 2*time.Millisecond) {
			for _, a := range r.nodes {
				for _, b := range r.nodes {
					r.replicate(a, b)
					if a != b && a.serves(0) && b.serves(0) && a.serves(0) {
						t.Errorf("%d and %d both take writes", a.conf.Endpoint.Port, b.conf.Endpoint.Port)
					}
				}
			}
		}
	})
	t.Cleanup(running.Wait)
	return r
}

func (r *rig) replicate(from, to *testNode) {
	c := from.c()
	if from == to || c == nil || to.c() == nil {
		return
	}
	to.locked(func() {
		if to.source != c.Map().Self.ID || !c.MayFeed() {
			return
		}
		from.locked(func() {
			if from.replica {
				return
			}
			if to.at.Linked = time.Now(); !to.lagging.Load() {
				to.at.Lineage, to.keys = slices.Clone(from.at.Lineage), maps.Clone(from.keys)
			}
		})
	})
}

// form makes the first nodes primaries with 100 slots each, and the rest replicas of the first.
func (r *rig) form(primaries int) {
	first := r.nodes[0]
	for i, n := range r.nodes {
		r.until("a node has joined etcd", n.c().MayWrite)
		must(r.t, n.c().Meet(loopback(7000)))
		if i < primaries {
			must(r.t, n.c().AddSlots([]slot.Range{{First: slot.Slot(100 * i), Last: slot.Slot(100*i + 99)}}))
		} else {
			must(r.t, n.c().Replicate(first.id()))
		}
	}
	r.write(first, r.nodes[primaries:]...)
	for _, n := range r.nodes {
		r.until("all are steady", func() bool { return n.c().look().steady })
	}
}

// write writes to slot 0, and waits for replicas.
func (r *rig) write(primary *testNode, replicas ...*testNode) {
	r.t.Helper()
	r.until("the primary takes a write", func() bool { return primary.write(0) })
	for _, n := range replicas {
		r.until("a replica has caught up", func() bool { return n.Position().Lineage[0] == primary.Position().Lineage[0] })
	}
}

func (r *rig) wantKeys(n *testNode, want int64) {
	r.t.Helper()
	if got, _ := n.Keys(); got != want {
		r.t.Fatalf("%d has %d keys, want %d", n.conf.Endpoint.Port, got, want)
	}
}

func (r *rig) wantFailovers(n *testNode, want int64) {
	r.t.Helper()
	if got := n.c().look().own.Term; got != want {
		r.t.Fatalf("there were %d failovers, want %d", got, want)
	}
}
