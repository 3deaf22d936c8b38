//go:build compat || apps

package main

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cairndb/cairn/compat/resptest"
)

// On a loaded machine a short lease may lapse unbidden, so the tests that have one expect a failover at any time.
const (
	shortLease = "3000"
	longLease  = "120000"
)

// liveCluster is etcd and three shards of two real processes, which the end of the test kills.
type liveCluster struct {
	*resptest.Cluster
	t    *testing.T
	etcd *resptest.Etcd
}

func startLiveCluster(t *testing.T, nodeTimeoutMs, password string) *liveCluster {
	t.Parallel()
	dir := t.TempDir()
	etcd, err := resptest.StartEtcd(filepath.Join(dir, "etcd"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(etcd.Kill)
	c := &liveCluster{t: t, etcd: etcd, Cluster: &resptest.Cluster{Dir: dir, Password: password, Command: func(dir string) (string, []string) {
		return os.Args[0], []string{"serve", "--dir", dir, "--maxmemory", "64mb", "--requirepass", password, "--masterauth", password,
			"--cluster-enabled", "yes", "--cluster-etcd", etcd.Addr, "--cluster-node-timeout", nodeTimeoutMs}
	}}}
	t.Cleanup(func() {
		c.Kill()
		for _, n := range c.Nodes {
			if out := n.Output(); t.Failed() {
				t.Logf("%s on %s:\n%s", n.ID, n.Addr, out[max(len(out)-4000, 0):])
			}
		}
	})
	c.must(c.Create(t.Context(), 1))
	return c
}

func (c *liveCluster) must(err error) {
	if c.t.Helper(); err != nil {
		c.t.Fatal(err)
	}
}

func (c *liveCluster) ask(n *resptest.Node, args ...string) resptest.Value {
	c.t.Helper()
	reply, err := n.Ask(args...)
	c.must(err)
	return reply
}

// await is eventually for what is costly to ask.
func (c *liveCluster) await(what string, done func() bool) {
	c.t.Helper()
	eventually(c.t, what, func() bool {
		if done() {
			return true
		}
		time.Sleep(30 * time.Millisecond)
		return false
	})
}

// shard waits for the cluster to settle, and returns a slot's primary and replica.
func (c *liveCluster) shard(n int) (primary, replica *resptest.Node) {
	c.t.Helper()
	var members []*resptest.Node
	c.await("the cluster to settle", func() bool {
		members = c.Shard(c.Nodes[0], n)
		return len(members) == 2 && c.Settled()
	})
	return members[0], members[1]
}

func (c *liveCluster) awaitPromotion(n *resptest.Node) {
	c.t.Helper()
	c.await("a failover", func() bool { return n.Field("role", "INFO", "replication") == "master" })
}

func (c *liveCluster) signal(n *resptest.Node, signal syscall.Signal) {
	c.t.Helper()
	c.must(syscall.Kill(n.Pid(), signal))
}

func (c *liveCluster) tryManage(args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()
	return c.Manage(ctx, args...)
}

// reshard moves the lowest slots of one primary to another.
func (c *liveCluster) reshard(from, to *resptest.Node, slots int) error {
	_, err := c.tryManage("reshard", from.Addr, "--cluster-from", from.ID, "--cluster-to", to.ID, "--cluster-slots", strconv.Itoa(slots))
	return err
}

// reshardOrFix may move fewer slots, if a lease lapses meanwhile.
func (c *liveCluster) reshardOrFix(from, to *resptest.Node, slots int) {
	c.t.Helper()
	epochs := c.epochs()
	if err := c.reshard(from, to, slots); err != nil {
		if c.shard(0); c.epochs() == epochs {
			c.t.Fatal(err)
		}
		c.fix()
	}
}

// fix has redis-cli close what a reshard has left open. Only a failover meanwhile excuses a second try.
func (c *liveCluster) fix() {
	c.t.Helper()
	for {
		c.shard(0)
		epoch := c.epochs()
		_, err := c.tryManage("fix", c.Nodes[0].Addr)
		if c.shard(0); err == nil {
			_, err = c.tryManage("check", c.Nodes[0].Addr)
		}
		if err == nil || c.epochs() == epoch {
			c.must(err)
			return
		}
	}
}

// epochs changes with every failover, and with every lease that lapses.
func (c *liveCluster) epochs() (all string) {
	for _, n := range c.Nodes {
		all += n.Field("master_replid", "INFO", "replication") + n.Field("errorstat_CLUSTERDOWN", "INFO", "errorstats")
	}
	return all
}

func (c *liveCluster) clientOptions() *redis.ClusterOptions {
	o := &redis.ClusterOptions{Password: c.Password, ReadTimeout: patience, MaxRedirects: 50}
	for _, n := range c.Nodes {
		o.Addrs = append(o.Addrs, n.Addr)
	}
	return o
}

func (c *liveCluster) client() *redis.ClusterClient {
	client := redis.NewClusterClient(c.clientOptions())
	c.t.Cleanup(func() { _ = client.Close() })
	return client
}

// checkStores stops the nodes, and verifies their folders.
func (c *liveCluster) checkStores() {
	c.t.Helper()
	c.Kill()
	for _, n := range c.Nodes {
		var out strings.Builder
		if run(c.t.Context(), []string{"cairn", "check", "--dir", n.Dir}, &out, &out) != 0 {
			c.t.Errorf("%s: %s", n.Addr, &out)
		}
	}
}

var tagFor = resptest.TagFor

// The first slots of the three shards that redis-cli creates.
const firstOfA, firstOfB, firstOfC = 0, 5461, 10923
