package main

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

// converseWithNodes starts nodes A, B and so on, and plays a file of testdata/routing. The letters of the clients
// go round the nodes. {A} stands for a node's id, {Aport} for its port and {Abus} for that of its bus.
func converseWithNodes(t *testing.T, s subject, file string, count int, args []string, placeholders ...string) {
	var nodes []*resptest.Process
	for i := range count {
		name, bus := "{"+string(rune('A'+i)), vacantPort()
		node := s.start(t, t.TempDir(), append([]string{"--cluster-enabled", "yes", "--cluster-port", bus, "--repl-diskless-sync-delay", "0"}, args...)...)
		client := node.Connect(t)
		if count == 1 && !s.isCairn() {
			do(t, client, "CLUSTER", "ADDSLOTSRANGE", "0", "16383")
		}
		nodes = append(nodes, node)
		placeholders = append(placeholders, name+"}", do(t, client, "CLUSTER", "MYID").Text, name+"port}", strconv.Itoa(node.Port), name+"bus}", bus)
	}
	text := readText(t, "testdata/routing/"+file)
	if s.isCairn() {
		text = strings.ReplaceAll(text, "\n#cairn ", "\n")
	}
	resptest.Converse(t, text, func(letter byte) resptest.Party {
		return nodes[int(letter-'a')%count].Connect(t)
	}, placeholders...)
}

func TestRoutingOnOneNode(t *testing.T) {
	t.Parallel()
	onEachSubject(t, func(t *testing.T, s subject) { converseWithNodes(t, s, "one.txt", 1, nil) })
}

func TestClusterChangesHoldNoLock(t *testing.T) {
	node := startCairn(t, t.TempDir(), "--cluster-enabled", "yes")
	resptest.Converse(t, `
a EVAL "return redis.call('cluster', 'delslots', 1)" 0 < ERR The cluster cannot be changed from a script…
a MULTI < OK
a SET k 1 < QUEUED
a CLUSTER DELSLOTS 1 < QUEUED
a CLUSTER GETKEYSINSLOT 7629 1 < QUEUED
a EXEC < [OK ERR The cluster cannot be changed … [k]]
a CLUSTER INFO < cluster_state:ok…`, func(byte) resptest.Party { return node.Connect(t) })
}

func TestWatchBreaksWhenItsSlotLeaves(t *testing.T) {
	node := startCairn(t, t.TempDir(), "--cluster-enabled", "yes", "--cluster-require-full-coverage", "no")
	resptest.Converse(t, `
a WATCH bar < OK
b CLUSTER DELSLOTS 5061 < OK
a MULTI < OK
a SET foo 1 < QUEUED
a EXEC < nil`, func(byte) resptest.Party { return node.Connect(t) })
}

func TestEmptyNodeDoesNotStartStandalone(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	startCairn(t, dir, "--cluster-enabled", "yes").Kill()
	for _, want := range []string{"--cluster-enabled yes", "cairn convert --dir " + dir + " --to standalone"} {
		jobFails(t, want, "serve", "--dir", dir, "--bind", "127.0.0.1", "--port", vacantPort())
	}
	jobSucceeds(t, "convert", "--dir", dir, "--to", "standalone")
	says(t, startCairn(t, dir).Connect(t), "SELECT 1", "OK")
}

func TestLongListOfASlotsKeys(t *testing.T) {
	t.Parallel()
	client := startCairn(t, t.TempDir(), "--cluster-enabled", "yes", "--enable-debug-command", "local").Connect(t)
	var want []string
	fill := func(count int) {
		args := []string{"MSET"}
		for range count {
			want = append(want, "{bar}"+strconv.Itoa(len(want)))
			args = append(args, want[len(want)-1], "v")
		}
		do(t, client, args...)
	}
	fill(10_000)
	do(t, client, "SET", "foo", "elsewhere")
	do(t, client, "DEBUG", "EVICT")
	fill(10)
	do(t, client, "DEL", want[0])
	want = slices.Sorted(slices.Values(want[1:]))
	for _, limit := range []int{10_001, 1 << 40} {
		got := do(t, client, "CLUSTER", "GETKEYSINSLOT", "5061", strconv.Itoa(limit)).Leaves()
		if !slices.Equal(got, want[:min(limit, len(want))]) {
			t.Errorf("up to %d: got %d keys of %d, or the wrong ones", limit, len(got), len(want))
		}
	}
}
