package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestRootLeavesAStoreToItsOwner(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("only root can give files away")
	}
	const user = 4242
	dir, repo, server := t.TempDir(), t.TempDir(), startCairn(t, t.TempDir())
	do(t, server.Connect(t), "SET", "key", "value")
	jobSucceeds(t, "backup", "--from", server.Addr, repo)
	if err := os.Chown(dir, user, user); err != nil {
		t.Fatal(err)
	}
	dump := filepath.Join(dir, "out.rdb")
	for _, args := range [][]string{{"restore", repo}, {"backup", repo}, {"export", dump}, {"import", "--merge", dump}, {"repair"}, {"check"}} {
		jobSucceeds(t, append(args, "--dir", dir)...)
		if err := filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
			if err == nil && (info.Sys().(*syscall.Stat_t).Uid == user) == (path == dump) {
				t.Errorf("after %s, %s has the wrong owner", args[0], path)
			}
			return err
		}); err != nil {
			t.Fatal(err)
		}
	}
}
