package main

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/cairndb/cairn/commands/cluster"
	"github.com/cairndb/cairn/compat/resptest"
)

// startLoneNode serves dir as a cluster of one node.
func startLoneNode(t *testing.T, dir string) *resptest.Process {
	t.Helper()
	return startCairn(t, dir, "--cluster-enabled", "yes")
}

func TestANodeImportsRedissFiles(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	serve := []string{"serve", "--dir", dir, "--bind", "127.0.0.1", "--port", vacantPort()}
	putFile(t, dir, "dump.rdb", rdbOf(t, "SELECT 1", "SET stray v"))
	jobFails(t, "cairn import --cluster --db 0", append(serve, "--cluster-enabled", "yes")...)

	putFile(t, dir, "dump.rdb", rdbOf(t, slottedKeys...))
	node := startLoneNode(t, dir)
	client := node.Connect(t)
	says(t, client, "SET {foo}y 5", "OK")
	node.Kill()
	jobFails(t, "cairn convert --dir "+dir+" --to standalone", serve...)
	client = startLoneNode(t, dir).Connect(t)
	says(t, client, "CLUSTER COUNTKEYSINSLOT 12182", "3")
	says(t, client, "CLUSTER GETKEYSINSLOT 12182 10", "foo {foo}x {foo}y")
}

func TestAnEmptyStoreServesInEitherMode(t *testing.T) {
	t.Parallel()
	dir := storeOf(t, libraryOf("lib", "7"))
	node := startLoneNode(t, dir)
	says(t, node.Connect(t), "FUNCTION LIST", "lib")
	node.Kill()
	inMode(t, dir, "cluster")
	// A node's folder may have been started without its settings by mistake.
	jobFails(t, "--cluster-enabled yes", "serve", "--dir", dir, "--bind", "127.0.0.1", "--port", vacantPort())
	jobSucceeds(t, "convert", "--dir", dir, "--to", "standalone")
	says(t, startCairn(t, dir).Connect(t), "FUNCTION LIST", "lib")
}

func TestANodesDataIsCopiedWithoutItsIdentity(t *testing.T) {
	t.Parallel()
	dir, repo, restoredDir := t.TempDir(), t.TempDir(), t.TempDir()
	node := startLoneNode(t, dir)
	client, addr := node.Connect(t), "127.0.0.1:"+portOf(node)
	fillWithEveryKind(t, client)
	jobSucceeds(t, "backup", "--from", addr, repo)

	follower := startCairn(t, t.TempDir(), "--replicaof", "127.0.0.1", portOf(node)).Connect(t)
	do(t, client, "SET", "later", "v")
	caughtUp(t, follower, client)
	resptest.SameContents(t, follower, client)
	mentions(t, jobSucceeds(t, "export", "--from", addr, "--slots", "0", filepath.Join(t.TempDir(), "out.rdb")), "exported 1 key ")

	want := resptest.MustReadContents(t, client)
	time.Sleep(2 * time.Millisecond)
	moment := time.Now().Format(time.RFC3339Nano)
	time.Sleep(2 * time.Millisecond)
	do(t, client, "DEL", "later")
	jobSucceeds(t, "backup", "--from", addr, repo)
	mentions(t, jobSucceeds(t, "restore", "--dir", restoredDir, "--at", moment, repo), "--cluster-enabled yes")
	inMode(t, restoredDir, "cluster")
	if _, err := os.Stat(filepath.Join(restoredDir, cluster.FileName)); err == nil {
		t.Error("the restored folder has an identity")
	}
	twin := startLoneNode(t, restoredDir).Connect(t)
	if err := resptest.MustReadContents(t, twin).Diff(want); err != nil {
		t.Error(err)
	}
	if id := do(t, twin, "CLUSTER", "MYID").Text; id == do(t, client, "CLUSTER", "MYID").Text {
		t.Errorf("both nodes are %s", id)
	}
}
