//go:build compat

package main

import (
	"errors"
	"io"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

// ownEtcd returns an etcd that lives as long as the test.
func ownEtcd(t *testing.T) *resptest.Etcd {
	etcd, err := resptest.StartEtcd(t.TempDir())
	noError(t, err)
	t.Cleanup(etcd.Kill)
	return etcd
}

func TestRoutingOnThreeNodes(t *testing.T) {
	t.Parallel()
	onEachSubject(t, func(t *testing.T, s subject) {
		if s.isCairn() {
			converseWithNodes(t, s, "three.txt", 3, []string{"--cluster-etcd", ownEtcd(t).Addr}, "{demoted}", "MOVED 866 …")
		} else {
			converseWithNodes(t, s, "three.txt", 3, nil, "{demoted}", "UNBLOCKED …")
		}
	})
}

func TestNodeWithoutLeaseChangesNothing(t *testing.T) {
	t.Parallel()
	etcd := ownEtcd(t)
	node := startCairn(t, t.TempDir(), "--cluster-enabled", "yes", "--cluster-etcd", etcd.Addr, "--cluster-node-timeout", "3000", "--enable-debug-command", "local")
	play := func(text string) {
		t.Helper()
		resptest.Converse(t, text, func(byte) resptest.Party { return node.Connect(t) })
	}
	play(`
a CLUSTER ADDSLOTSRANGE 0 16383 <~ OK
a SET k 1 <~ OK
a PFADD sketch x <~ 1
a DEBUG SET-ACTIVE-EXPIRE 0 < OK
a SET brief 1 PX 1 <~ OK`)

	// This write is let in, but its reply waits behind a sleep that outlasts the lease.
	late := node.Connect(t)
	_, err := late.Conn.Write([]byte("SET late 1\r\nDEBUG SLEEP 4\r\n"))
	noError(t, err)
	etcd.Kill()
	if reply, err := late.Receive(); !errors.Is(err, io.EOF) && !strings.HasPrefix(reply.Text, "CLUSTERDOWN") {
		t.Errorf("a write was answered after the lease had ended: %v, error %v", reply, err)
	}

	client := node.Connect(t)
	offset := infoField(t, client, "master_repl_offset")
	play(`
a CLUSTER INFO < cluster_state:ok…cluster_accepts_writes:no…
a DEBUG SET-ACTIVE-EXPIRE 1 < OK
a GET k < 1
a GET brief < nil
a PFCOUNT sketch < 1
a PFCOUNT brief < 0
a SORT none < []
a EVAL "return redis.call('get', 'k')" 1 k < 1
a EVAL "return redis.call('del', 'k')" 1 k < CLUSTERDOWN …
a EVAL "#!lua\nreturn 1" 0 < CLUSTERDOWN …
a SET k 2 < CLUSTERDOWN This node has no lease from etcd, so it takes no writes
a BLPOP list 0 < CLUSTERDOWN …
a FLUSHALL < CLUSTERDOWN …
a FUNCTION FLUSH < CLUSTERDOWN …
a MULTI < OK
a DEL k < QUEUED
a EXEC < CLUSTERDOWN …
a MULTI < OK
a PFCOUNT sketch < QUEUED
a SET {sketch}2 1 < QUEUED
a EXEC < CLUSTERDOWN …
a DEL brief {brief}2 < CLUSTERDOWN …
a EVAL "return redis.call('get', 'brief')" 1 brief < nil
a MULTI < OK
a GET k < QUEUED
a EXEC < [1]
a DEBUG SLEEP 0.3 < OK`)
	if now := infoField(t, client, "master_repl_offset"); now != offset {
		t.Errorf("the journal grew from %d to %d", offset, now)
	}

	noError(t, etcd.Start())
	play(`
a INCR k <~ 2
a INFO stats <~ …expired_keys:1…`)
}

func TestPlannedFailoverFailsNoWrite(t *testing.T) {
	t.Parallel()
	args := []string{"--cluster-enabled", "yes", "--cluster-etcd", ownEtcd(t).Addr, "--cluster-node-timeout", "120000"}
	nodes := []*resptest.Process{startCairn(t, t.TempDir(), args...), startCairn(t, t.TempDir(), args...)}
	admins := []*resptest.Client{nodes[0].Connect(t), nodes[1].Connect(t)}
	do(t, admins[0], "CLUSTER", "ADDSLOTSRANGE", "0", "16383")
	do(t, admins[1], "CLUSTER", "MEET", "127.0.0.1", portOf(nodes[0]))
	do(t, admins[1], "CLUSTER", "REPLICATE", do(t, admins[0], "CLUSTER", "MYID").Text)
	caughtUp(t, admins[1], admins[0])

	var stop atomic.Bool
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stop.Store(true)
	for _, commands := range [][][]string{
		{{"INCR", "plain"}},
		{{"EVAL", "return redis.call('incr', KEYS[1])", "1", "scripted"}},
		{{"MULTI"}, {"INCR", "queued"}, {"EXEC"}},
	} {
		clients := []*resptest.Client{nodes[0].Connect(t), nodes[1].Connect(t)}
		writers.Go(func() {
			for at, count := 0, 0; !stop.Load(); {
				replies, err := clients[at].Pipeline(commands)
				if err != nil {
					t.Errorf("%v: %v", commands, err)
					return
				}
				switch last := replies[len(replies)-1].Leaves()[0]; {
				case last == strconv.Itoa(count+1):
					count++
				case strings.HasPrefix(last, "MOVED "), len(replies) > 1 && strings.HasPrefix(replies[1].Text, "MOVED "):
					at = 1 - at
				default:
					t.Errorf("%v after %d: got %v", commands, count, replies)
					return
				}
			}
		})
	}
	for round := range 4 {
		next, old := admins[(round+1)%2], admins[round%2]
		do(t, next, "CLUSTER", "FAILOVER")
		eventually(t, "the nodes to change places", func() bool {
			return infoText(t, next, "role") == "master" && infoText(t, old, "master_link_status") == "up"
		})
	}
	if full := infoField(t, admins[0], "sync_full") + infoField(t, admins[1], "sync_full"); full != 1 {
		t.Errorf("%d full syncs, want only the first", full)
	}
}
