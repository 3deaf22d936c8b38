//go:build compat

package main

import (
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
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

func TestMigrateThatIsCutShortLeavesNoStaleCopy(t *testing.T) {
	t.Parallel()
	args := []string{"--cluster-enabled", "yes", "--cluster-etcd", ownEtcd(t).Addr, "--cluster-node-timeout", "120000"}
	nodes := []*resptest.Process{startCairn(t, t.TempDir(), args...), startCairn(t, t.TempDir(), args...)}
	source, target, late := nodes[0].Connect(t), nodes[1].Connect(t), nodes[1].Connect(t)
	do(t, late, "CLIENT", "SETNAME", "late")
	resptest.Converse(t, `
a CLUSTER ADDSLOTSRANGE 0 16383 <~ OK
a CLUSTER MEET 127.0.0.1 {Bport} <~ OK
a MSET bar 1 {bar}2 2 <~ OK
b CLUSTER SETSLOT 5061 IMPORTING {A} <~ OK
a CLUSTER SETSLOT 5061 MIGRATING {B} < OK
b ACL SETUSER mover on nopass ~* +@all < OK
b CLIENT PAUSE 120000 WRITE < OK
a MIGRATE 127.0.0.1 {Bport} bar 0 60000 AUTH2 mover x
b INFO clients <~ …blocked_clients:1…
b CLIENT KILL USER mover < 1
a < IOERR …
b INFO clients <~ …blocked_clients:0…
a DEL bar < TRYAGAIN A migration of this slot was cut short…
a EVAL "return redis.call('del', 'bar')" 0 < ERR Unable to execute command 'del' in script…
a GET bar < 1
b CLIENT UNPAUSE < OK
a DEL bar <~ 1`, func(letter byte) resptest.Party { return nodes[letter-'a'].Connect(t) },
		"{A}", do(t, source, "CLUSTER", "MYID").Text, "{B}", do(t, target, "CLUSTER", "MYID").Text, "{Bport}", portOf(nodes[1]))

	// This sender has given up by the time that its key is read, which is after the discard. Input is left behind it.
	request := resptest.AppendCommand(nil, "RESTORE-ASKING", "bar", "0", do(t, source, "DUMP", "{bar}2").Text)
	request = append(request, strings.Repeat("PING\r\n", 8<<10)...)
	noError(t, syscall.Kill(nodes[1].Pid(), syscall.SIGSTOP))
	_, waitErr := syscall.Wait4(nodes[1].Pid(), nil, syscall.WUNTRACED, nil)
	_, err := late.Conn.Write(request)
	noError(t, errors.Join(waitErr, err, late.Conn.(*net.TCPConn).SetLinger(0), late.Conn.Close(), syscall.Kill(nodes[1].Pid(), syscall.SIGCONT)))
	eventually(t, "the sender to be gone", func() bool { return !strings.Contains(do(t, target, "CLIENT", "LIST").Text, "name=late") })
	says(t, target, "DBSIZE", "0")
}
