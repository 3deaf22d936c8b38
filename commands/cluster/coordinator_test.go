//go:build compat

package cluster

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/cairndb/cairn/compat/openssl/certtest"
	"github.com/cairndb/cairn/compat/resptest"
	"github.com/cairndb/cairn/compat/slot"
)

func TestTheMostAdvancedReplicaTakesOver(t *testing.T) {
	r := newRig(t, 3)
	r.form(1)
	old, behind, ahead := r.nodes[0], r.nodes[1], r.nodes[2]
	behind.lagging.Store(true)
	r.write(old, ahead)
	old.proxy.Aim("") // It runs on, cut off from etcd.
	r.write(ahead)
	if old.c().MayAcknowledge() || old.c().Await() || old.c().Refusal() != errNoLease || !old.c().Map().Stable(0) {
		t.Errorf("the old primary should serve reads only:\n%s", old.c().InfoText())
	}
	if n := ahead.c().Map().Node(old.id()); !n.Failed || n.IsPrimary() {
		t.Errorf("the old primary is shown as %+v", n)
	}
	behind.lagging.Store(false)
	old.proxy.Aim(r.etcd.Addr)
	r.write(ahead, old, behind)
	r.wantKeys(old, 4)
	r.until("the old primary is back", func() bool { return !ahead.c().Map().Node(old.id()).Failed })
	if old.c().MayAcknowledge() {
		t.Error("a deposed primary may confirm writes")
	}
}

func TestAnOutageOfEtcdCausesNoFailover(t *testing.T) {
	r := newRig(t, 2)
	r.form(1)
	primary, replica := r.nodes[0], r.nodes[1]
	watcher := r.client(Etcd{})
	r.aim("")
	r.until("all leases have lapsed", func() bool {
		now, err := watcher.read(t.Context())
		return err == nil && len(now.sessions) == 0
	})
	if m := primary.c().Map(); primary.c().MayWrite() || m.Down || !m.Stable(0) {
		t.Fatalf("the primary should serve reads only:\n%s", primary.c().InfoText())
	}
	// The watches cannot go on from where they were, and the replica is back first.
	put, err := watcher.client.Put(t.Context(), "other", "")
	must(t, err)
	_, err = watcher.client.Compact(t.Context(), put.Header.Revision)
	must(t, err)
	replica.proxy.Aim(r.etcd.Addr)
	r.until("the replica has a lease", func() bool { return replica.c().look().leased })
	primary.proxy.Aim(r.etcd.Addr)
	r.write(primary, replica)

	r.etcd.Kill()
	r.until("writes stop", func() bool { return !primary.c().MayWrite() })
	must(t, r.etcd.Start())
	r.write(primary, replica)
	r.wantFailovers(primary, 0)
}

func TestRestarts(t *testing.T) {
	r := newRig(t, 2)
	first, second := r.nodes[0], r.nodes[1]
	r.form(1)
	for _, n := range r.nodes {
		n.conf.NodeTimeout = time.Minute
		n.c().Reconfigure(n.conf.Options)
		r.until("the lease is longer", func() bool { return n.c().look().lease.ttl == time.Minute && n.c().look().leased })
	}
	first.stop()
	r.start(first) // etcd is out of its reach.
	if c := first.c(); !c.Map().Stable(0) || c.MayWrite() || c.MayFeed() {
		t.Fatalf("it should serve reads only:\n%s", c.InfoText())
	}
	first.proxy.Aim(r.etcd.Addr)
	r.write(first, second)
	r.wantFailovers(first, 0)

	// A copy of its folder is not taken for it.
	twin := testConfig(t, 7005)
	twin.Etcd.Endpoints = []string{r.etcd.Addr}
	must(t, os.CopyFS(twin.Dir, os.DirFS(first.conf.Dir)))
	c := r.other(twin)
	r.until("the copy is refused", func() bool { cause := c.trouble.Load(); return cause != nil && strings.Contains(*cause, "copy") })
	if c.MayWrite() || c.MayFeed() || !strings.Contains(c.InfoText(), "cluster_etcd_error:a node with this id") {
		t.Errorf("a copy can pass for the primary:\n%s", c.InfoText())
	}
	c.Close()

	first.stop()
	first.locked(func() { first.at.Lineage[0].Offset, first.keys[0] = 1, 1 }) // A power cut takes the last write.
	r.restart(first)
	r.write(second, first)
	r.wantKeys(first, 3)

	// After a clean stop, it need not wait for its lease to move to another folder.
	second.running.Swap(nil).Close()
	moved := t.TempDir()
	must(t, os.CopyFS(moved, os.DirFS(second.conf.Dir)))
	second.conf.Dir = moved
	r.start(second)
	r.write(second, first)
	r.wantFailovers(second, 1)
}

func (r *rig) other(conf Config) *Coordinator {
	c, err := Open(conf, newFakeHost())
	must(r.t, err)
	r.t.Cleanup(c.Close)
	c.Start()
	return c
}

func (r *rig) client(conf Etcd) *etcdStore {
	conf.Endpoints = []string{r.etcd.Addr}
	e, err := dialEtcd(r.t.Context(), conf, "test")
	must(r.t, err)
	r.t.Cleanup(e.close)
	return e
}

func TestManualFailover(t *testing.T) {
	r := newRig(t, 2)
	r.form(1)
	first, second := r.nodes[0], r.nodes[1]
	second.lagging.Store(true)
	r.write(first)
	must(t, second.c().Failover(FailoverDefault))
	r.until("the primary has stopped", func() bool { h := second.c().look().own.Handover; return h != nil && h.Stopped })
	if first.write(0) || second.write(0) {
		t.Fatal("a write was taken while the replica was behind")
	}
	second.lagging.Store(false)
	if !first.c().Await() || !first.c().MayAcknowledge() {
		t.Error("the primary's clients would see errors")
	}
	r.write(second, first)
	r.wantKeys(second, 3)

	first.lagging.Store(true)
	r.write(second)
	must(t, first.c().Failover(FailoverTakeover))
	r.write(first, second)

	// A replica that has restarted does not know how far behind it is.
	first.stop()
	second.stop()
	r.restart(second)
	r.until("the primary has failed", func() bool { return second.c().Map().Self.Shard.Primary.Failed })
	wantError(t, second.c().Failover(FailoverDefault), "please use CLUSTER FAILOVER FORCE")
	must(t, second.c().Failover(FailoverForce))
	r.write(second)
	r.wantFailovers(second, 3)
}

func TestAnEmptyNodeWipesNoOther(t *testing.T) {
	r := newRig(t, 2)
	r.form(1)
	first, second := r.nodes[0], r.nodes[1]
	empty := func(n *testNode) {
		n.locked(func() { n.at.Lineage, n.keys = []Mark{{ID: newID()}}, map[slot.Slot]int64{} })
	}
	second.lagging.Store(true)
	empty(second)
	wantError(t, second.c().Failover(FailoverTakeover), "none of its running master's data")
	second.lagging.Store(false)
	r.write(first, second)

	second.running.Swap(nil).Close()
	first.stop()
	empty(first)
	r.restart(first)
	r.until("the primary says why it waits", func() bool { return first.c().Refusal() == errLostData })
	second.conf.NoFailover = true
	r.start(second)
	must(t, second.c().Failover(FailoverTakeover))
	r.write(second, first)
	r.wantKeys(first, 3)
}

func TestSlotsAndMembers(t *testing.T) {
	r := newRig(t, 4)
	r.form(3)
	source, target, third, replica := r.nodes[0], r.nodes[1], r.nodes[2], r.nodes[3]
	must(t, target.c().SetImporting(0, source.id()))
	must(t, source.c().SetMigrating(0, target.id()))
	wantError(t, target.c().SetOwner(0, target.id()), "its owner still holds keys")
	wantError(t, source.c().SetOwner(0, target.id()), "I still hold keys")

	// The marks outlast a failover.
	must(t, replica.c().Failover(FailoverTakeover))
	source, replica = replica, source
	r.until("the marks have moved", func() bool {
		to, from := source.c().Map().Migrating[0], target.c().Map().Importing[0]
		return source.c().MayWrite() && to != nil && from != nil && from.Primary.ID == source.id()
	})
	must(t, source.Flush())
	for _, n := range []*testNode{target, source, third} {
		must(t, n.c().SetOwner(0, target.id()))
	}
	if m := target.c().Map(); !m.Stable(0) || len(m.Importing)+len(source.c().Map().Migrating) > 0 || m.Self.Shard.Epoch != m.Epoch {
		t.Fatalf("the slot has not moved:\n%s", m.NodesText(false))
	}

	var moves sync.WaitGroup
	for i := range slot.Slot(8) {
		to := []*testNode{target, third}[i%2]
		moves.Go(func() {
			if err := to.c().SetOwner(1+i, to.id()); err != nil || !to.c().Map().Stable(1+i) {
				t.Errorf("slot %d has not moved: %v", 1+i, err)
			}
		})
	}
	moves.Wait()

	// This is how redis-cli takes a slot that still has keys elsewhere.
	r.write(target)
	must(t, errors.Join(third.c().DelSlots([]slot.Range{{}}), third.c().AddSlots([]slot.Range{{}})))
	r.write(third)
	r.wantKeys(target, 1)

	r.until("the source has a key", func() bool { return source.write(50) })
	r.until("so has its replica", func() bool { return replica.offset() == source.offset() })
	gone := replica.id()
	for _, n := range []*testNode{source, target, third} {
		must(t, n.c().Forget(gone))
	}
	must(t, replica.c().Reset(true))
	if r.wantKeys(replica, 0); replica.id() == gone || len(replica.c().Map().Nodes) != 1 || len(source.c().Map().Nodes) != 3 {
		t.Fatalf("it has not left:\n%s", replica.c().Map().NodesText(false))
	}

	lost := source.id()
	source.stop()
	r.until("the source has failed", func() bool { return target.c().Map().Node(lost).Failed })
	wantError(t, target.c().SetOwner(50, target.id()), "is down, and may hold keys")
	must(t, target.c().Forget(lost))
	must(t, target.c().AddSlots([]slot.Range{{First: 50, Last: 50}}))
	r.restart(source)
	r.until("it is alone", func() bool { return source.c().MayWrite() && len(source.c().Map().Nodes) == 1 })
	if r.wantKeys(source, 1); source.serves(50) {
		t.Error("a forgotten node serves its old slot")
	}
}

func TestEtcdGoesBackInTime(t *testing.T) {
	r := newRig(t, 2)
	r.form(1)
	first, second := r.nodes[0], r.nodes[1]
	backup := t.TempDir() + "/etcd"
	r.etcd.Kill()
	must(t, errors.Join(os.CopyFS(backup, os.DirFS(r.etcdDir)), r.etcd.Start()))
	r.write(first, second)
	first.stop()
	r.write(second)

	r.etcd.Kill()
	r.startEtcd(backup)
	r.aim(r.etcd.Addr)
	r.until("the map is put back", func() bool { return second.c().look().loads > 1 && second.c().look().sessions[second.id()].lease != 0 })
	r.write(second)
	r.restart(first)
	r.write(second, first)
	r.wantKeys(first, 5)
	r.wantFailovers(first, 1)
}

func TestEtcdLosesItsData(t *testing.T) {
	r := newRig(t, 2)
	r.form(1)
	first, second := r.nodes[0], r.nodes[1]
	first.stop()
	r.write(second)
	second.stop()

	// The first to come believes that it is still the primary.
	r.startEtcd(t.TempDir())
	r.restart(first)
	r.until("it has a lease", func() bool { return first.c().look().leased })
	if first.write(0) || first.c().MayFeed() {
		t.Fatal("a map that nobody has confirmed is in use")
	}
	wantError(t, first.c().Refusal(), "has yet to confirm it")
	r.restart(second)
	r.write(second, first)

	_, err := r.client(Etcd{}).client.Delete(t.Context(), "/", clientv3.WithPrefix())
	must(t, err)
	r.until("the map is put back", func() bool { return first.c().look().loads > 1 && second.c().look().loads > 1 })
	r.write(second, first)
	r.wantKeys(first, 4)
}

func TestTLSAndPassword(t *testing.T) {
	r := newRig(t, 0)
	protect := func() {
		admin, ctx := r.client(Etcd{}).client, t.Context()
		failure := func(_ any, err error) error { return err }
		must(t, errors.Join(failure(admin.UserAdd(ctx, "root", "sesame")), failure(admin.UserGrantRole(ctx, "root", "root")), failure(admin.AuthEnable(ctx))))
	}
	protect()
	proxy := resptest.StartProxy(t, r.etcd.Addr)

	ca := certtest.NewAuthority(t)
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{ca.Issue(t, "etcd").Certificate}, NextProtos: []string{"h2"}})
	must(t, err)
	defer func() { _ = listener.Close() }()
	go func() {
		for outer, err := listener.Accept(); err == nil; outer, err = listener.Accept() {
			if inner, err := net.Dial("tcp", "127.0.0.1:"+proxy.Port); err == nil {
				go func() { _, _ = io.Copy(inner, outer); _ = inner.Close() }()
				go func() { _, _ = io.Copy(outer, inner); _ = outer.Close() }()
			}
		}
	}()
	start := func(password string, trusted *certtest.Identity) *Coordinator {
		conf := testConfig(t, 7000)
		conf.Etcd = Etcd{Endpoints: []string{listener.Addr().String()}, User: "root", Password: password, TLS: trusted.Client(nil)}
		return r.other(conf)
	}
	untrusting, wrong, right := start("sesame", certtest.NewAuthority(t)), start("barley", ca), start("sesame", ca)
	r.until("the right password works", right.MayWrite)
	for c, cause := range map[*Coordinator]string{wrong: "invalid user ID or password (see cluster-etcd-user", untrusting: "unknown authority"} {
		r.until("the cause is known", func() bool { known := c.trouble.Load(); return known != nil && strings.Contains(*known, cause) })
		c.Close()
	}
	// A restart of etcd ends the login.
	r.etcd.Kill()
	must(t, r.etcd.Start())
	r.until("a change is made", func() bool { _, _, err := right.BumpEpoch(); return err == nil })

	// A new etcd leaves a request unanswered whose token is from further on in its log.
	future := "token.1000000"
	r.startEtcd(t.TempDir())
	protect()
	right.etcd.Load().token.Store(&future)
	proxy.Aim(r.etcd.Addr)
	r.until("it has logged in again", func() bool { return right.etcd.Load().token.Load() != &future && right.MayWrite() })
}
