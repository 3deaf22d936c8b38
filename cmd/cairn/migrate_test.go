package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

func TestServeImportsOnceAndSaveKeepsTheOriginal(t *testing.T) {
	dir, original := t.TempDir(), rdbOf(t, "SET from rdb")
	putFile(t, dir, "dump.rdb", original)
	// With no dir, the working folder is where Redis kept its files.
	t.Chdir(dir)
	server, err := resptest.Start(os.Args[0], "serve")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Kill)
	client := server.Connect(t)
	if got := do(t, client, "SET", "from", "client", "GET").Text; got != "rdb" || infoField(t, client, "rdb_last_load_keys_loaded") != 1 {
		t.Errorf("imported %q", got)
	}
	server.Kill()

	server = startCairn(t, dir)
	client = server.Connect(t)
	do(t, client, "SAVE")
	do(t, client, "SET", "more", "1")
	do(t, client, "BGSAVE")
	do(t, client, "SET", "late", "1")
	eventually(t, "the save", func() bool { return infoField(t, client, "rdb_bgsave_in_progress") == 0 })
	if changes, saves := infoField(t, client, "rdb_changes_since_last_save"), infoField(t, client, "rdb_saves"); changes != 1 || saves != 2 {
		t.Errorf("%d changes since the last of %d saves", changes, saves)
	}
	saved := func(lines ...string) {
		t.Helper()
		copied := t.TempDir()
		mustTransfer(t, "import", "--dir", copied, "dump.rdb")
		holds(t, copied, lines...)
	}
	saved("SET from client", "SET more 1")
	_, _ = client.Do("SHUTDOWN", "SAVE")
	if err := server.Wait(); err != nil {
		t.Fatal(err, server.Output())
	}
	saved("SET from client", "SET late 1", "SET more 1")
	if kept, _ := filepath.Glob("dump.rdb.*"); len(kept) != 1 || fileText(t, kept[0]) != original {
		t.Errorf("kept %q", kept)
	}
}

// To restore a backup, a Redis user copies it to dump.rdb and starts the server.
func TestServeWarnsOfAFileThatItDoesNotLoad(t *testing.T) {
	dir := t.TempDir()
	run := func(wantWarning bool, commands ...string) {
		t.Helper()
		server := startCairn(t, dir)
		client := server.Connect(t)
		for _, line := range commands {
			do(t, client, strings.Fields(line)...)
		}
		_, _ = client.Do("SHUTDOWN")
		if err := server.Wait(); err != nil || strings.Contains(server.Output(), "cairn import") != wantWarning {
			t.Fatalf("before %q: %v\n%s", commands, err, server.Output())
		}
	}
	putFile(t, dir, "dump.rdb", rdbOf(t, "SET k 0"))
	run(false)
	run(false, "SET k 1", "SAVE")
	older := fileText(t, dir, "dump.rdb")
	run(false, "SET k 2", "SAVE")
	putFile(t, dir, "dump.rdb", older)
	run(true)

	// Once that file has been imported, it is an original like any other.
	for _, name := range []string{"cairn-format", "cairn-tables", "cairn-journal"} {
		if err := os.RemoveAll(filepath.Join(dir, name)); err != nil {
			t.Fatal(err)
		}
	}
	run(false, "SET k 3", "SAVE")
	if fileText(t, dir, "dump.rdb.original.2") != older {
		t.Error("the imported file was not kept")
	}
}

func TestServeFollowsAppendonly(t *testing.T) {
	snapshot := rdbOf(t, "SET from rdb")
	for appendOnly, want := range map[string]string{"yes": "aof", "no": "rdb"} {
		dir, names := t.TempDir(), []string{"--dbfilename", "d.rdb", "--appenddirname", "logs", "--appendfilename", "log"}
		putFile(t, dir, "d.rdb", snapshot)
		putFile(t, dir, "logs/log.manifest", "file one seq 1 type i\n")
		putFile(t, dir, "logs/one", aofOf("SET from aof"))
		if _, err := resptest.Start(os.Args[0], append([]string{"serve", "--dir", dir}, names...)...); !strings.Contains(fmt.Sprint(err), "fix: pass --appendonly yes") {
			t.Fatalf("with both kinds: %v", err)
		}
		if got := do(t, startCairn(t, dir, append(names, "--appendonly", appendOnly)...).Connect(t), "GET", "from").Text; got != want {
			t.Errorf("appendonly %s loaded the %s", appendOnly, got)
		}
	}
}

func TestInterruptedImportStartsOver(t *testing.T) {
	dir := t.TempDir()
	// A pipe holds the import up for as long as the test likes.
	path := filepath.Join(dir, "appendonly.aof")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	pipe, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = pipe.Close() }()
	if _, err := pipe.WriteString(strings.Repeat(aofOf("INCR n"), 500)); err != nil {
		t.Fatal(err)
	}
	// A server that wants a password counts as started.
	server := startCairn(t, dir, "--requirepass", "secret")
	client := server.Connect(t)
	do(t, client, "AUTH", "secret")
	if reply, _ := client.Do("SET", "k", "1"); !strings.HasPrefix(reply.Text, "LOADING ") || infoField(t, client, "loading") != 1 {
		t.Errorf("during the import: %s", reply)
	}
	server.Kill()

	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	putFile(t, dir, "appendonly.aof", aofOf("INCR n")+"junk")
	if server, err := resptest.Start(os.Args[0], "serve", "--dir", dir); err == nil {
		server.Kill()
		t.Fatal("it served a damaged file")
	} else if !strings.Contains(err.Error(), "appendonly.aof: offset 21") {
		t.Fatal(err)
	}
	putFile(t, dir, "appendonly.aof", aofOf("INCR n"))
	if got := do(t, startCairn(t, dir).Connect(t), "GET", "n").Text; got != "1" {
		t.Errorf("n is %q", got)
	}
}

func TestSaveRulesAndFailures(t *testing.T) {
	dir := t.TempDir()
	client := startCairn(t, dir, "--save", "1", "2").Connect(t)
	for i := range 2 {
		do(t, client, "SET", "k", strconv.Itoa(i))
	}
	eventually(t, "the rule", func() bool {
		return infoField(t, client, "rdb_changes_since_last_save")+infoField(t, client, "rdb_bgsave_in_progress") == 0
	})
	path := filepath.Join(dir, "dump.rdb")
	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	putFile(t, path, "in-the-way", "")
	do(t, client, "CONFIG", "SET", "save", "3600 1")
	do(t, client, "BGSAVE")
	eventually(t, "the failure", func() bool { return strings.Contains(do(t, client, "INFO").Text, "rdb_last_bgsave_status:err") })
	do(t, client, "SET", "k", "served")
	do(t, client, "CONFIG", "SET", "stop-writes-on-bgsave-error", "yes")
	for line, want := range map[string]string{"SET k 1": "MISCONF ", "SAVE": "ERR cannot save", "SHUTDOWN": "ERR Errors trying to SHUTDOWN"} {
		if reply, _ := client.Do(strings.Fields(line)...); !strings.HasPrefix(reply.Text, want) {
			t.Errorf("%s: %s", line, reply)
		}
	}
	if err := os.RemoveAll(path); err != nil {
		t.Fatal(err)
	}
	do(t, client, "SAVE")
	do(t, client, "SET", "k", "again")

	checkpoints := infoField(t, client, "checkpoints")
	do(t, client, "BGREWRITEAOF")
	eventually(t, "the checkpoint", func() bool { return infoField(t, client, "checkpoints") > checkpoints })
}
