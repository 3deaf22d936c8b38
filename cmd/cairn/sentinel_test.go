//go:build compat

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cairndb/cairn/compat/resptest"
)

func confWith(t *testing.T, format string, args ...any) string {
	t.Helper()
	dir := t.TempDir()
	path := filepath.Join(dir, "redis.conf")
	if err := os.WriteFile(path, fmt.Appendf(fmt.Appendf(nil, "dir %q\n", dir), format, args...), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// startSentinels returns once each of three knows the two others, and two replicas.
func startSentinels(t *testing.T, primary *resptest.Process) (addrs []string) {
	var clients []*resptest.Client
	for range 3 {
		sentinel, err := resptest.Start("redis-server", confWith(t, "sentinel monitor main 127.0.0.1 %d 2\n"+
			"sentinel down-after-milliseconds main 2000\nsentinel failover-timeout main 5000\n", primary.Port), "--sentinel")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			if sentinel.Kill(); t.Failed() {
				t.Log(sentinel.Output())
			}
		})
		client := sentinel.Connect(t)
		do(t, client, "SENTINEL", "DEBUG", "info-period", "500", "publish-period", "250")
		addrs, clients = append(addrs, sentinel.Addr), append(clients, client)
	}
	for _, client := range clients {
		eventually(t, "Sentinel to find everyone", func() bool { return strings.HasSuffix(infoText(t, client, "master0"), "slaves=2,sentinels=3") })
	}
	return addrs
}

func TestSentinelFailsOver(t *testing.T) {
	const common = "maxmemory 64mb\n"
	oldConf := confWith(t, common)
	old := startFromFile(t, 0, oldConf)
	onOld := old.Connect(t)
	var replicas []*resptest.Process
	for range 2 {
		replicas = append(replicas, startFromFile(t, 0, confWith(t, common+"replicaof 127.0.0.1 %d\n", old.Port)))
		caughtUp(t, replicas[len(replicas)-1].Connect(t), onOld)
	}
	client := redis.NewFailoverClient(&redis.FailoverOptions{MasterName: "main", SentinelAddrs: startSentinels(t, old)})
	defer func() { _ = client.Close() }()

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var confirmed []string // by both replicas
	var writes atomic.Int64
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for i := 0; ctx.Err() == nil; i++ {
			pipe := client.Pipeline()
			pipe.SAdd(ctx, "writes", i)
			reached := pipe.Do(ctx, "WAIT", 2, 50)
			if _, err := pipe.Exec(ctx); err != nil {
				time.Sleep(10 * time.Millisecond)
			} else if writes.Add(1); reached.Val() == int64(2) {
				confirmed = append(confirmed, strconv.Itoa(i))
			}
		}
	}()
	eventually(t, "some writes", func() bool { return writes.Load() > 200 })

	// The old primary's last writes reach no replica: they cannot log in again.
	says(t, onOld, "MULTI", "OK")
	for _, command := range []string{"ACL SETUSER default -psync", "CLIENT KILL TYPE replica", "SET diverged yes"} {
		says(t, onOld, command, "QUEUED")
	}
	says(t, onOld, "EXEC", "OK 2 OK")
	old.Kill()
	before := writes.Load()
	eventually(t, "the client to carry on", func() bool { return writes.Load() > before+20 })

	old = startFromFile(t, old.Port, oldConf)
	// Sentinel closes the connections of each server that it reconfigures.
	ask := func(p *resptest.Process, args ...string) string {
		c, err := resptest.Dial(p.Addr)
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = c.Close() }()
		reply, _ := c.Do(args...)
		return strings.Join(reply.Leaves(), " ")
	}
	promoted := slices.IndexFunc(replicas, func(p *resptest.Process) bool { return strings.HasPrefix(ask(p, "ROLE"), "master") })
	if promoted < 0 {
		t.Fatal("no replica was promoted")
	}
	followers := []*resptest.Process{old, replicas[1-promoted]}
	for _, p := range followers {
		eventually(t, "the others to follow", func() bool { return strings.Contains(ask(p, "ROLE"), portOf(replicas[promoted])+" connected") })
	}
	stop()
	<-stopped

	onNew := replicas[promoted].Connect(t)
	if found := do(t, onNew, append([]string{"SMISMEMBER", "writes"}, confirmed...)...).Leaves(); slices.Contains(found, "0") {
		t.Errorf("write %s was confirmed, and is lost", confirmed[slices.Index(found, "0")])
	}
	says(t, onNew, "EXISTS diverged", "0")
	for _, p := range followers {
		follower := p.Connect(t)
		caughtUp(t, follower, onNew)
		resptest.SameContents(t, follower, onNew)
	}
	if text, err := os.ReadFile(oldConf); !strings.Contains(string(text), "replicaof 127.0.0.1 "+portOf(replicas[promoted])) {
		t.Errorf("the old primary's file is now:\n%s%v", text, err)
	}
}
