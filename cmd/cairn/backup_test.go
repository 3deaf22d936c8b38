package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cairndb/cairn/compat/resptest"
)

// runJob runs the cairn command in a child process.
func runJob(args ...string) (stdout, stderr string, err error) {
	var out, errOut bytes.Buffer
	cmd := exec.Command(os.Args[0], args...)
	cmd.Stdout, cmd.Stderr = &out, &errOut
	err = cmd.Run()
	return out.String(), errOut.String(), err
}

func jobSucceeds(t *testing.T, args ...string) string {
	t.Helper()
	stdout, stderr, err := runJob(args...)
	if err != nil {
		t.Fatalf("cairn %q: %v\n%s", args, err, stderr)
	}
	return stdout
}

func jobFails(t *testing.T, want string, args ...string) {
	t.Helper()
	if _, stderr, err := runJob(args...); err == nil || !strings.Contains(stderr, want) {
		t.Errorf("cairn %q: want a failure with %q, got %v\n%s", args, want, err, stderr)
	}
}

// restored serves what restore makes with these arguments, once check has passed it.
func restored(t *testing.T, args ...string) *resptest.Client {
	t.Helper()
	dir := t.TempDir()
	jobSucceeds(t, append([]string{"restore", "--dir", dir}, args...)...)
	jobSucceeds(t, "check", "--dir", dir)
	return startCairn(t, dir).Connect(t)
}

// filesUnder returns the contents of every file in a folder, by path.
func filesUnder(t *testing.T, dir string) (files map[string]string, size int) {
	t.Helper()
	files = map[string]string{}
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		files[path], size = string(data), size+len(data)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files, size
}

func fillWithNoise(t *testing.T, client *resptest.Client, keys int) {
	t.Helper()
	value, rng := make([]byte, 8<<10), rand.NewChaCha8([32]byte{})
	for i := range keys {
		_, _ = rng.Read(value)
		do(t, client, "SET", fmt.Sprint("noise:", i), string(value))
	}
}

func TestABackupHoldsOneMomentOfABusyServer(t *testing.T) {
	server, repo := startCairn(t, t.TempDir(), "--enable-debug-command", "local"), filepath.Join(t.TempDir(), "repo")
	client, writer := server.Connect(t), server.Connect(t)
	fillWithNoise(t, client, 400)
	var acknowledged atomic.Int64
	var stop atomic.Bool
	stopped := make(chan error)
	go func() {
		var err error
		for ; err == nil && !stop.Load(); time.Sleep(time.Millisecond) {
			if _, err = writer.Pipeline([][]string{{"MULTI"}, {"INCR", "a"}, {"INCR", "b"}, {"EXEC"}}); err == nil {
				acknowledged.Add(1)
			}
		}
		stopped <- err
	}()
	eventually(t, "a write", func() bool { return acknowledged.Load() > 0 })
	before := acknowledged.Load()
	jobSucceeds(t, "backup", repo, "--from", server.Addr, "--name", "busy")
	if stop.Store(true); <-stopped != nil {
		t.Fatal("the writer failed")
	}
	_, first := filesUnder(t, repo)

	do(t, client, "DEBUG", "CHECKPOINT")
	do(t, client, "SET", "noise:7", "changed")
	jobSucceeds(t, "backup", "--from", server.Addr, repo)
	if _, second := filesUnder(t, repo); second-first > first/50 {
		t.Errorf("a small change added %d bytes to %d", second-first, first)
	}
	resptest.SameContents(t, restored(t, repo), client)
	if pair := do(t, restored(t, "--backup", "busy", repo), "MGET", "a", "b").Items; pair[0].Int() < before || !pair[0].Equal(pair[1]) {
		t.Errorf("after %d acknowledged transactions the backup has %v", before, pair)
	}
}

func TestFollowingOutlastsTheServer(t *testing.T) {
	dir, repo, port := t.TempDir(), t.TempDir(), 0
	start := func(dir string) (*resptest.Process, *resptest.Client) {
		server, err := resptest.StartOn(port, os.Args[0], "serve", "--dir", dir, "--maxmemory", "64mb")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(server.Kill)
		port = server.Port
		return server, server.Connect(t)
	}
	// caughtUp returns a moment after the last write, once the repository holds it.
	caughtUp := func() string {
		moment := time.Now().Add(2 * time.Millisecond)
		eventually(t, "the repository to catch up", func() bool {
			var out bytes.Buffer
			var listing struct{ Ranges []struct{ To time.Time } }
			time.Sleep(20 * time.Millisecond)
			run(t.Context(), []string{"cairn", "backup", "list", "--json", repo}, &out, &out)
			return json.Unmarshal(out.Bytes(), &listing) == nil && len(listing.Ranges) > 0 && listing.Ranges[len(listing.Ranges)-1].To.After(moment)
		})
		return moment.Format(time.RFC3339Nano)
	}
	server, client := start(dir)
	var output bytes.Buffer
	follower := exec.Command(os.Args[0], "backup", "--from", server.Addr, "--follow", repo)
	follower.Stdout, follower.Stderr = &output, &output
	if err := follower.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = follower.Process.Kill() })
	caughtUp()
	do(t, client, "SET", "state", "early")
	early := caughtUp()

	server.Kill()
	server, client = start(dir)
	do(t, client, "SET", "state", "restarted")
	jobSucceeds(t, "backup", "--from", server.Addr, repo)
	jobSucceeds(t, "backup", "prune", "--keep", "1", repo)
	jobFails(t, "another backup --follow", "backup", "--from", server.Addr, "--follow", repo)
	do(t, client, "APPEND", "state", " and more")
	do(t, client, "FLUSHALL")
	caughtUp()

	server.Kill()
	_, client = start(t.TempDir())
	caughtUp()
	do(t, client, "SET", "state", "another history")
	if err := follower.Process.Signal(syscall.SIGTERM); err != nil || follower.Wait() != nil || strings.Count(output.String(), "new base") != 2 {
		t.Errorf("the follower ended with %v:\n%s", follower.ProcessState, &output)
	}
	jobSucceeds(t, "backup", "verify", repo)
	for want, args := range map[string][]string{"early": {"--at", early}, "restarted and more": {"--before-flush"}, "another history": nil} {
		if got := do(t, restored(t, append(args, repo)...), "GET", "state").Text; got != want {
			t.Errorf("%q: got %q, want %q", args, got, want)
		}
	}
}

func TestBackingUpAStoppedStore(t *testing.T) {
	dir, repo := t.TempDir(), t.TempDir()
	for i := range 2 {
		server := startCairn(t, dir, "--databases", strconv.Itoa(20+i))
		client := server.Connect(t)
		do(t, client, "SELECT", strconv.Itoa(19+i))
		do(t, client, "SET", "key", "value")
		jobFails(t, "--from", "backup", "--dir", dir, repo)
		server.Kill()
		if out := jobSucceeds(t, "backup", "--dir", dir, "--json", repo); !strings.Contains(out, fmt.Sprint(`"new_base":`, i == 0)) {
			t.Errorf("backup %d: %s", i, out)
		}
	}
	jobFails(t, "not empty", "restore", "--dir", dir, repo)
	if out := jobSucceeds(t, "restore", "--dir", t.TempDir(), repo); !strings.Contains(out, "2 keys") || !strings.Contains(out, "--databases 21") {
		t.Error(out)
	}
}

func TestABackupLogsIn(t *testing.T) {
	server, repo := startCairn(t, t.TempDir(), "--requirepass", "secret"), filepath.Join(t.TempDir(), "repo")
	client := server.Connect(t)
	do(t, client, "AUTH", "secret")
	do(t, client, "ACL", "SETUSER", "backup", "on", ">other", "+ship")
	do(t, client, "ACL", "SETUSER", "app", "on", ">other", "~*", "+@all", "-@admin")
	jobFails(t, "--password", "backup", "--from", server.Addr, repo)
	jobFails(t, "WRONGPASS", "backup", "--from", server.Addr, "--password", "wrong", repo)
	jobFails(t, "NOPERM", "backup", "--from", server.Addr, "--user", "app", "--password", "other", repo)
	if _, err := os.Stat(repo); err == nil {
		t.Error("a refused backup made a repository")
	}
	jobSucceeds(t, "backup", "--from", server.Addr, "--user", "backup", "--password", "other", repo)
}

// TestTheCronExample runs each line of the crontab in docs/backups.md as cron would, on this test's server and folder.
func TestTheCronExample(t *testing.T) {
	page, err := os.ReadFile("../../docs/backups.md")
	crontab := regexp.MustCompile("(?s)```crontab\n(.*?)\n```").FindSubmatch(page)
	bin, repo := t.TempDir(), filepath.Join(t.TempDir(), "backups", "cairn")
	if err != nil || crontab == nil || os.Symlink(os.Args[0], filepath.Join(bin, "cairn")) != nil {
		t.Fatalf("cannot set the example up: %v", err)
	}
	server := startCairn(t, t.TempDir(), "--requirepass", "secret")
	client := server.Connect(t)
	do(t, client, "AUTH", "secret")
	do(t, client, "SET", "key", "value")
	env, schedule := []string{"PATH=" + bin, asCairn + "=1"}, regexp.MustCompile(`^(?:[0-9*]+ +){5}`)
	for line := range strings.SplitSeq(string(crontab[1]), "\n") {
		if !schedule.MatchString(line) {
			env = append(env, line)
			continue
		}
		cmd := exec.Command("/bin/sh", "-c", schedule.ReplaceAllString(line, ""))
		cmd.Env = append(env[:len(env):len(env)], "SERVER="+server.Addr, "REPO="+repo)
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", line, err, output)
		}
	}
	resptest.SameContents(t, restored(t, repo), client)
}
