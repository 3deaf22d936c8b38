//go:build compat

package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/cairndb/cairn/compat/resptest"
)

func TestClusterReshardSurvivesKillAndRestart(t *testing.T)  { killDuringReshards(t, longLease) }
func TestClusterReshardSurvivesKillAndFailover(t *testing.T) { killDuringReshards(t, shortLease) }

// killDuringReshards moves a slot four times, and kills each side: while small keys are on both, and while a big
// key is half sent. Pausing the target's replica holds MIGRATE at those points.
// Under a short lease, the killed node comes back only once it has been replaced.
func killDuringReshards(t *testing.T, lease string) {
	c := startLiveCluster(t, lease, "")
	ctx, client := t.Context(), c.client()
	for n := range 4 {
		killSource, big := n%2 == 0, n >= 2
		want := fillSlot(c, client, n, big)
		source, sourceReplica := c.shard(n)
		target, targetReplica := c.shard(firstOfB)
		c.await("the source's replica to have the keys", func() bool { return keysInSlot(sourceReplica, n) == len(want) })

		c.ask(targetReplica, "CLIENT", "PAUSE", longLease, "WRITE")
		ended := make(chan error, 1)
		go func() { ended <- c.reshard(source, target, 1) }()
		c.await("the reshard to begin", func() bool { return keysInSlot(target, n) > 0 || partialKeys(target) > 0 || len(ended) > 0 })
		victim, heir := target, targetReplica
		if killSource {
			victim, heir = source, sourceReplica
		}
		victim.Kill()
		c.ask(targetReplica, "CLIENT", "UNPAUSE")
		<-ended // It has failed, unless a failover has come first.
		if lease == shortLease {
			c.awaitPromotion(heir)
		}
		c.must(victim.Restart())
		c.shard(n)

		// The first keys may be on both sides now. The target's copies must neither come back nor get in the way.
		deleted, changed := tagFor(n)+"000", tagFor(n)+"001"
		c.await("a deletion", func() bool { return client.Del(ctx, deleted).Err() == nil })
		c.await("a change", func() bool { return client.LSet(ctx, changed, 0, "changed").Err() == nil })
		want[deleted], want[changed][0] = nil, "changed"
		verifySlot(c, client, want)
		c.fix()
		verifySlot(c, client, want)

		for owner, _ := c.shard(n); !slices.Contains([]*resptest.Node{target, targetReplica}, owner); owner, _ = c.shard(n) {
			to, _ := c.shard(firstOfB) // fix has chosen the source.
			c.reshardOrFix(owner, to, 1)
		}
		for _, node := range c.Nodes {
			keys := 0
			if node == target || node == targetReplica {
				keys = len(want) - 1
			}
			c.await(fmt.Sprintf("%s to have %d keys of slot %d, and no pieces", node.Addr, keys, n), func() bool {
				return keysInSlot(node, n) == keys && partialKeys(node) == 0
			})
		}
	}
	c.checkStores()
}

// fillSlot writes lists, and returns them. A big one is longer than MIGRATE sends without the replicas' word.
func fillSlot(c *liveCluster, client *redis.ClusterClient, n int, big bool) map[string][]string {
	lists := map[string][]string{}
	for i := range 300 {
		lists[fmt.Sprintf("%s%03d", tagFor(n), i)] = []string{strconv.Itoa(i)}
	}
	for i := 0; big && i < 300; i++ {
		name := tagFor(n) + "002"
		lists[name] = append(lists[name], strconv.Itoa(i)+strings.Repeat("x", 64<<10))
	}
	for name, elements := range lists {
		c.await("a list to be written", func() bool {
			err := client.Del(c.t.Context(), name).Err()
			for some := range slices.Chunk(elements, 16) {
				err = errors.Join(err, client.RPush(c.t.Context(), name, some).Err())
			}
			return err == nil && client.LLen(c.t.Context(), name).Val() == int64(len(elements))
		})
	}
	return lists
}

func verifySlot(c *liveCluster, client *redis.ClusterClient, want map[string][]string) {
	c.t.Helper()
	for name, elements := range want {
		var read *redis.StringSliceCmd
		c.await("a read", func() bool {
			read = client.LRange(c.t.Context(), name, 0, -1)
			return read.Err() == nil
		})
		if got := read.Val(); !slices.Equal(got, elements) {
			c.t.Fatalf("%s has %d elements, %.10q; want %d", name, len(got), got[:min(len(got), 3)], len(elements))
		}
	}
}

// keysInSlot and partialKeys are -1 for a node that does not answer.
func keysInSlot(node *resptest.Node, n int) int {
	if reply, err := node.Ask("CLUSTER", "COUNTKEYSINSLOT", strconv.Itoa(n)); err == nil {
		return int(reply.Int())
	}
	return -1
}

func partialKeys(node *resptest.Node) int {
	if n, err := strconv.Atoi(node.Field("migrate_partial_keys", "INFO", "stats")); err == nil {
		return n
	}
	return -1
}

func TestClusterManagedByRedisCLI(t *testing.T) {
	c := startLiveCluster(t, longLease, "secret")
	ctx, client, first := t.Context(), c.client(), c.Nodes[0]
	manage := func(want string, args ...string) {
		t.Helper()
		out, err := c.tryManage(args...)
		if c.must(err); !strings.Contains(out, want) {
			t.Fatalf("%s printed:\n%s", args[0], out)
		}
	}
	const slots, keys = 8, 200
	nameOf := func(i int) string { return tagFor(i%slots) + strconv.Itoa(i) }
	for i := range keys {
		c.must(client.Set(ctx, nameOf(i), i, patience).Err())
	}
	verify := func() {
		t.Helper()
		c.shard(0)
		manage("All 16384 slots covered", "check", first.Addr)
		manage(fmt.Sprintf("%d keys in", keys), "info", first.Addr)
		for i := range keys {
			if got := client.Get(ctx, nameOf(i)); got.Val() != strconv.Itoa(i) || client.TTL(ctx, nameOf(i)).Val() <= 0 {
				t.Fatalf("%v, or its deadline is gone", got)
			}
		}
	}
	verify()

	added, err := c.Add()
	c.must(err)
	manage("New node added correctly", "add-node", added.Addr, first.Addr)
	c.shard(0)
	follower, err := c.Add()
	c.must(err)
	manage("New node added correctly", "add-node", follower.Addr, first.Addr, "--cluster-slave", "--cluster-master-id", added.ID)
	c.shard(0)
	c.must(c.reshard(first, added, slots))
	if verify(); c.ask(added, "DBSIZE").Int() != keys || c.ask(follower, "DBSIZE").Int() != keys || c.ask(first, "DBSIZE").Int() != 0 {
		t.Error("the keys have not moved")
	}

	manage("Moving", "rebalance", first.Addr, "--cluster-weight", added.ID+"=0")
	verify()
	for _, n := range []*resptest.Node{follower, added} {
		manage("RESET SOFT", "del-node", first.Addr, n.ID)
		if known := n.Field("cluster_known_nodes", "CLUSTER", "INFO"); known != "1" {
			t.Errorf("a node that was removed knows %s", known)
		}
		n.Kill()
		c.Nodes = c.Nodes[:len(c.Nodes)-1]
	}
	verify()

	// One slot is left half moved, and another with no owner.
	from, _ := c.shard(0)
	to := c.Nodes[(slices.Index(c.Nodes, from)+1)%3]
	c.ask(to, "CLUSTER", "SETSLOT", "0", "IMPORTING", from.ID)
	c.ask(from, "CLUSTER", "SETSLOT", "0", "MIGRATING", to.ID)
	migrate := []string{"MIGRATE", "127.0.0.1", strconv.Itoa(to.Port), nameOf(0), "0", "60000", "AUTH", c.Password}
	c.ask(from, append(migrate, "COPY")...)
	if _, err := from.Ask(migrate...); err == nil || !strings.Contains(err.Error(), "BUSYKEY") {
		t.Errorf("MIGRATE onto a key that was put there on purpose: %v", err)
	}
	c.ask(from, append(migrate, "REPLACE")...)
	manage("Fixing open slot 0", "fix", first.Addr)
	verify()
	// With most keys on the target, fix gives it the slot first and moves the rest afterwards.
	c.ask(to, "CLUSTER", "SETSLOT", "0", "IMPORTING", from.ID)
	c.ask(from, "CLUSTER", "SETSLOT", "0", "MIGRATING", to.ID)
	migrate[3] = ""
	c.ask(from, slices.Concat(migrate, []string{"KEYS"}, c.ask(from, "CLUSTER", "GETKEYSINSLOT", "0", "20").Leaves())...)
	manage("Configuring "+to.Addr+" as the slot owner", "fix", first.Addr)
	verify()
	c.ask(c.Nodes[2], "CLUSTER", "DELSLOTS", "16383")
	c.await("all to see the gap", func() bool {
		return !slices.ContainsFunc(c.Nodes, func(n *resptest.Node) bool { return len(c.Shard(n, 16383)) > 0 })
	})
	manage("Covering slot 16383", "fix", first.Addr)
	verify()
}
