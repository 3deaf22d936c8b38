package main

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

func mountTmpfs(t *testing.T, size string) string {
	t.Helper()
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size="+size); err != nil {
		t.Skipf("cannot mount a tmpfs: %v", err)
	}
	t.Cleanup(func() {
		if err := syscall.Unmount(dir, syscall.MNT_DETACH); err != nil {
			t.Error(err)
		}
	})
	return dir
}

// fillDisk appends to a file until not a byte more fits.
func fillDisk(t *testing.T, path string) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	for block := make([]byte, 1<<20); err == nil; {
		_, err = file.Write(block)
	}
	if err := file.Close(); err != nil {
		t.Fatal(err)
	}
}

// writeUntilRefused returns the first id whose write was not acknowledged.
func writeUntilRefused(t *testing.T, client *resptest.Client, id int) int {
	t.Helper()
	for ; ; id++ {
		reply, err := client.Do(setNoise(id)...)
		if strings.HasPrefix(reply.Text, "OOM ") {
			return id
		} else if err != nil || isFailure(reply) {
			t.Fatal(reply.Text, err)
		}
	}
}

func awaitWrites(t *testing.T, client *resptest.Client) {
	t.Helper()
	eventually(t, "writes to resume", func() bool {
		reply, err := client.Do("SET", "probe", "1")
		return err == nil && !isFailure(reply)
	})
}

func TestTheStoreFillsItsDisk(t *testing.T) {
	t.Parallel()
	client := startCairn(t, filepath.Join(mountTmpfs(t, "24m"), "data")).Connect(t)
	n := writeUntilRefused(t, client, 0)
	if n*4000 < 12<<20 {
		t.Errorf("only %d keys fit", n)
	}
	expectNoise(t, client, 0, n)
	doForIDs(t, client, 0, n/2, func(id int) []string { return []string{"DEL", noiseKey(2 * id)} })
	for id := n; id < n+n/4; {
		awaitWrites(t, client)
		id = writeUntilRefused(t, client, id)
	}
}

func TestAnotherProgramFillsTheDisk(t *testing.T) {
	t.Parallel()
	const keys, deleted = 1500, 100
	disk := mountTmpfs(t, "32m")
	dir, filler := filepath.Join(disk, "data"), filepath.Join(disk, "filler")
	p := startCairn(t, dir, "--maxmemory-policy", "allkeys-lru")
	client := p.Connect(t)
	doForIDs(t, client, 0, keys, setNoise)
	fillDisk(t, filler)
	n := writeUntilRefused(t, client, keys)
	doForIDs(t, client, 0, deleted, func(id int) []string { return []string{"DEL", noiseKey(id)} })

	for _, stop := range []func(*resptest.Process) error{func(p *resptest.Process) error { p.Kill(); return nil }, (*resptest.Process).Stop} {
		expectNoise(t, client, deleted, n)
		if err := stop(p); err != nil || !strings.Contains(p.Output(), "half of the space") {
			t.Fatalf("%v\n%s", err, p.Output())
		}
		fillDisk(t, filler)
		p = startCairn(t, dir, "--maxmemory-policy", "allkeys-lru")
		client = p.Connect(t)
	}
	if err := os.Remove(filler); err != nil {
		t.Fatal(err)
	}
	awaitWrites(t, client)
	if expectNoise(t, client, deleted, n); do(t, client, "EXISTS", noiseKey(0)).Int() != 0 {
		t.Error("a deleted key is back")
	}
}

func TestImportOntoAFullDisk(t *testing.T) {
	dir := filepath.Join(mountTmpfs(t, "4m"), "data")
	mustTransfer(t, "import", "--dir", dir, putFile(t, t.TempDir(), "own", aofOf("SET own 1")))
	// A short file can make much data.
	copies := []string{"SET k " + filler("k", 1<<20)}
	for _, name := range strings.Split("abcdefghijlmnopqrstuvwxy", "") {
		copies = append(copies, "COPY k "+name)
	}
	for _, file := range []string{aofOf(copies...), rdbOf(t, copies...)} {
		if output, err := transfer(file, "import", "--merge", "--dir", dir, "-"); err == nil || !strings.Contains(output, "fix: free some disk space") {
			t.Errorf("%v\n%s", err, output)
		}
		if left, _ := os.ReadDir(dir); len(left) != 3 {
			t.Errorf("the folder holds %v", left)
		}
	}
	holds(t, dir, "SET own 1")
}

func TestAFullRepositoryCanBePruned(t *testing.T) {
	t.Parallel()
	disk := mountTmpfs(t, "2m")
	repo, p := filepath.Join(disk, "repo"), startCairn(t, t.TempDir())
	client, backUp := p.Connect(t), []string{"backup", "--from", p.Addr, repo}
	jobSucceeds(t, backUp...)
	doForIDs(t, client, 0, 200, setNoise)
	do(t, client, "FLUSHALL")
	do(t, client, "SET", "kept", "1")
	jobSucceeds(t, append(backUp, "--full")...)

	before := diskUse(repo)
	doForIDs(t, client, 0, 1500, setNoise)
	if jobFails(t, "no space", backUp...); diskUse(repo) > before {
		t.Errorf("a failed backup left %d bytes", diskUse(repo)-before)
	}
	fillDisk(t, filepath.Join(disk, "filler"))
	if jobSucceeds(t, "backup", "prune", "--keep", "1", repo); diskUse(repo) > before/2 {
		t.Errorf("%d of %d bytes are left", diskUse(repo), before)
	}

	if err := syscall.Mount("", disk, "", syscall.MS_REMOUNT|syscall.MS_RDONLY, ""); err != nil {
		t.Fatal(err)
	}
	jobSucceeds(t, "backup", "verify", repo)
	if got := do(t, restored(t, repo), "GET", "kept").Text; got != "1" {
		t.Errorf("restored %q", got)
	}
}

func TestAHoleInTheJournalIsATornTailOnlyAfterABoot(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := startCairn(t, dir, "--appendfsync", "no")
	client := p.Connect(t)
	for id := range 10 {
		do(t, client, setNoise(id)...)
	}
	p.Kill()
	segment := filepath.Join(dir, "cairn-journal", strings.Repeat("0", 20)+".journal")
	data, err := os.ReadFile(segment)
	if err != nil {
		t.Fatal(err)
	}
	clear(data[len(data)/2+100:][:1024])
	if err := os.WriteFile(segment, data, 0o600); err != nil {
		t.Fatal(err)
	}
	if p, err := resptest.Start(os.Args[0], "serve", "--dir", dir); err == nil {
		p.Kill()
		t.Fatal("it started")
	} else if !strings.Contains(err.Error(), "cairn repair") {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, "cairn-journal", "boot"), []byte("another\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	expectNoise(t, startCairn(t, dir).Connect(t), 0, 5)
}
