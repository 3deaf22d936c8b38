//go:build compat

package main

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cairndb/cairn/compat/resptest"
)

func TestClusterPublishReachesEveryNodeOnce(t *testing.T) {
	c := startLiveCluster(t, longLease, "secret")
	connect := func(n *resptest.Node) *resptest.Client {
		client := n.Connect(t)
		c.must(client.Conn.SetDeadline(time.Now().Add(patience)))
		do(t, client, "AUTH", c.Password)
		return client
	}
	primary, replica := c.shard(firstOfA)
	sharded, listeners := tagFor(firstOfA), map[*resptest.Node]*resptest.Client{}
	for _, n := range c.Nodes {
		c.ask(n, "CONFIG", "SET", "notify-keyspace-events", "K$")
		if listeners[n] = connect(n); n == primary || n == replica {
			do(t, listeners[n], "SSUBSCRIBE", sharded)
		} else {
			do(t, listeners[n], "PSUBSCRIBE", "__keyspace*")
		}
		do(t, listeners[n], "SUBSCRIBE", "news")
	}

	// A node's messages keep their order, so one that came twice, or came where it should not, would be in the way.
	expect := func(n *resptest.Node, texts ...string) {
		t.Helper()
		for _, text := range texts {
			if got, err := resptest.Read(listeners[n].Reader); err != nil || got.Items[len(got.Items)-1].Text != text {
				t.Fatalf("%s got %.100s, %v; want %.20q", n.Addr, got, err, text)
			}
		}
	}
	long := strings.Repeat("x", 2<<20)
	for i, from := range append(slices.Clone(c.Nodes), primary) {
		publisher, texts := connect(from), []string{strconv.Itoa(i), "scripted", long}
		if from == primary {
			do(t, publisher, "SET", sharded, "a notification stays on its node")
		}
		if from == primary || from == replica {
			do(t, publisher, "SPUBLISH", sharded, "sharded")
			expect(primary, "sharded")
			expect(replica, "sharded")
		}
		if heard := do(t, publisher, "PUBLISH", "news", texts[0]).Int(); heard != 1 {
			t.Errorf("PUBLISH counts %d listeners on its node", heard)
		}
		do(t, publisher, "EVAL", "return redis.call('PUBLISH', 'news', 'scripted')", "0")
		do(t, publisher, "PUBLISH", "news", long)
		for _, n := range c.Nodes {
			expect(n, texts...)
			c.ask(n, "CLIENT", "KILL", "TYPE", "normal") // The links too, which come back.
		}
	}
	if links := c.ask(primary, "CLUSTER", "LINKS").Items; len(links) < len(c.Nodes)-1 {
		t.Errorf("the links are %s", links)
	}

	stranger := primary.Connect(t)
	for _, args := range [][]string{{"HELLO", replica.ID, "guess"}, {"DELIVER", "stream", "0", "p", "news", "text"}, {"DISCARD", "0", sharded}} {
		if reply, err := stranger.Do(append([]string{"CLUSTERBUS"}, args...)...); err != nil || !strings.HasPrefix(reply.Text, "NOAUTH") {
			t.Errorf("%s without the secret: %s, %v", args[0], reply, err)
		}
	}
}
