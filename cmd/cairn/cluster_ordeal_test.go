//go:build compat || apps

package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cairndb/cairn/compat/resptest"
)

// An ordeal moves the first movedSlots slots from shard A to shard B. Its writers use these tags, in turn.
const movedSlots = 16

var ordealTags = sync.OnceValue(func() []string {
	return []string{tagFor(0), tagFor(5), tagFor(movedSlots - 1), tagFor(firstOfB - 1), tagFor(firstOfB), tagFor(firstOfC)}
})

// ledger is the writes that WAIT has confirmed. Each is "SET {tag}value 1" or "RPUSH {tag}log value", for a value used once.
type ledger struct {
	mu     sync.Mutex
	writes [][]string
	byTag  map[string]int
}

func (l *ledger) confirm(write ...string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.writes = append(l.writes, write); l.byTag == nil {
		l.byTag = map[string]int{}
	}
	l.byTag[write[1][:strings.Index(write[1], "}")+1]]++
}

func (l *ledger) count(tag string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.byTag[tag]
}

// awaitProgress waits for more confirmed writes to every tag.
func (l *ledger) awaitProgress(c *liveCluster, after string) {
	c.t.Helper()
	for _, tag := range ordealTags() {
		before := l.count(tag)
		c.await(fmt.Sprintf("writes to %s after %s", tag, after), func() bool { return l.count(tag) >= before+4 })
	}
}

func (l *ledger) verify(c *liveCluster) {
	c.t.Helper()
	ctx, client, present := c.t.Context(), c.client(), map[string]bool{}
	for _, tag := range ordealTags() {
		values, err := client.LRange(ctx, tag+"log", 0, -1).Result()
		c.must(err)
		for _, value := range values {
			present[tag+"log"+value] = true
		}
	}
	var lost [][]string
	for _, write := range l.writes {
		found := present[write[1]+write[2]]
		if write[0] == "SET" {
			n, err := client.Exists(ctx, write[1]).Result()
			c.must(err)
			found = n == 1
		}
		if !found {
			lost = append(lost, write)
		}
	}
	if c.t.Logf("WAIT confirmed %d writes", len(l.writes)); len(lost) > 0 {
		c.t.Errorf("%d of them are lost: %q", len(lost), lost[:min(len(lost), 10)])
	}
}

// reign is a node's time as the primary of a slot. It takes a new replication id for each.
type reign struct{ tag, addr, replicationID string }

// span is a time in all of which a reign was certainly taking writes: from the first reply to the last request.
type span struct{ from, to time.Time }

// sentries are a writer for each node, which follows no redirection.
type sentries struct {
	mu     sync.Mutex
	reigns map[reign]span
}

func (s *sentries) guard(ctx context.Context, addr string) {
	for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		client, err := resptest.Dial(addr)
		if err != nil {
			continue
		}
		stop := context.AfterFunc(ctx, func() { _ = client.Close() })
		for s.probe(client, addr) {
			time.Sleep(10 * time.Millisecond)
		}
		if stop() {
			_ = client.Close()
		}
	}
}

func (s *sentries) probe(client *resptest.Client, addr string) bool {
	commands := [][]string{{"INFO", "replication"}}
	for _, tag := range ordealTags() {
		commands = append(commands, []string{"INCR", tag + "sentry"})
	}
	sent := time.Now()
	replies, err := client.Pipeline(append(commands, commands[0]))
	received := time.Now()
	if err != nil {
		return false
	}
	idIn := func(info resptest.Value) string {
		_, rest, _ := strings.Cut(info.Text, "master_replid:")
		id, _, _ := strings.Cut(rest, "\r")
		return id
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, tag := range ordealTags() {
		if id := idIn(replies[0]); replies[1+i].Kind == resptest.Int && id == idIn(replies[len(replies)-1]) {
			r := reign{tag, addr, id}
			known, ok := s.reigns[r]
			if known.to = sent; !ok {
				known.from = received
			}
			s.reigns[r] = known
		}
	}
	return true
}

// wroteSince reports whether a node has taken a write to the tag that was sent after a time.
func (s *sentries) wroteSince(n *resptest.Node, tag string, since time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for r, known := range s.reigns {
		if r.tag == tag && r.addr == n.Addr && known.to.After(since) {
			return true
		}
	}
	return false
}

// verify fails if each of two reigns over a slot took a write that was sent after the other had answered one.
func (s *sentries) verify(t *testing.T) {
	for a, first := range s.reigns {
		for b, second := range s.reigns {
			if a.tag == b.tag && a.addr < b.addr && first.from.Before(second.to) && second.from.Before(first.to) {
				t.Errorf("two primaries took writes to %s: %s during %v, and %s during %v", a.tag, a.addr, first, b.addr, second)
			}
		}
	}
}

// ordeal takes a cluster through a reshard, a kill -9, a pause and a restart of etcd, while write runs until its
// context ends. Every write that it confirms must be there at the end, and no slot may have had two writers.
func ordeal(t *testing.T, write func(ctx context.Context, c *liveCluster, l *ledger)) {
	c, l, s := startLiveCluster(t, shortLease, ""), &ledger{}, &sentries{reigns: map[reign]span{}}
	ctx, cancel := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	stop := func() {
		cancel()
		writers.Wait()
	}
	defer stop()
	for _, n := range c.Nodes {
		addr := n.Addr
		writers.Go(func() { s.guard(ctx, addr) })
	}
	writers.Go(func() { write(ctx, c, l) })
	l.awaitProgress(c, "the start")
	awaitWriter := func(n *resptest.Node, slot int) {
		t.Helper()
		since, tag := time.Now(), tagFor(slot)
		c.await(n.Addr+" to take writes", func() bool { return s.wroteSince(n, tag, since) })
	}

	for {
		from, _ := c.shard(firstOfB - 1)
		to, _ := c.shard(firstOfB)
		left := slices.DeleteFunc(c.ask(from, "CLUSTER", "SLOTS").Items, func(r resptest.Value) bool { return r.Items[1].Int() != firstOfB-1 })
		count := movedSlots - int(left[0].Items[0].Int())
		if count == 0 {
			break
		}
		c.reshardOrFix(from, to, count)
	}
	l.awaitProgress(c, "a reshard")

	primary, replica := c.shard(0)
	primary.Kill()
	awaitWriter(replica, 0)
	c.must(primary.Restart())
	l.awaitProgress(c, "a kill -9")

	primary, replica = c.shard(firstOfC)
	late := primary.Connect(t)
	do(t, late, "PING")
	c.signal(primary, syscall.SIGSTOP)
	awaitWriter(replica, firstOfC)
	_, err := late.Conn.Write(resptest.AppendCommand(nil, "INCR", tagFor(firstOfC)+"sentry"))
	c.must(err)
	c.signal(primary, syscall.SIGCONT)
	if reply, err := resptest.Read(late.Reader); err == nil && reply.Kind != resptest.Error {
		t.Errorf("the primary that was paused took a write after it had been replaced: %s", reply)
	}
	l.awaitProgress(c, "a pause")

	primary, _ = c.shard(firstOfB - 1)
	c.etcd.Kill()
	sentry := tagFor(firstOfB-1) + "sentry"
	c.await("writes to stop without etcd", func() bool {
		_, err := primary.Ask("INCR", sentry)
		return err != nil
	})
	if _, err := primary.Ask("GET", sentry); err != nil && !strings.Contains(err.Error(), "MOVED") {
		t.Errorf("a read without etcd: %v", err)
	}
	c.must(c.etcd.Start())
	l.awaitProgress(c, "a restart of etcd")

	stop()
	c.shard(0)
	l.verify(c)
	s.verify(t)
}
