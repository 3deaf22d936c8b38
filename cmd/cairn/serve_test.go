package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/cairndb/cairn/cmd/internal/server"
	"github.com/cairndb/cairn/compat/resptest"
	"github.com/cairndb/cairn/kv"
)

func TestCommandLine(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("redis.conf", []byte("port 1\nprot 2\nmaxmemory x\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		args   string
		status int
		want   string
	}{
		{"", 0, "cairn serve --dir"},
		{"--help", 0, "cairn serve --dir"},
		{"--version", 0, "(Redis 8.8.0)"},
		{"serve -v", 0, "(Redis 8.8.0)"},
		{"help serve", 0, "--maxmemory"},
		{"serve --port 1 --help", 0, "--maxmemory"},
		{"sevre", 1, "cairn: unknown command \"sevre\"\n  fix: start a server with"},
		{"--port 0", 1, "cairn: there is nothing to listen on\n  fix: give a port"},
		{"-p 1", 1, "fix: start a server with"},
		{"missing.conf --port 1", 1, "cairn: open missing.conf: no such file"},
		{"completion bash", 0, " --maxmemory "},
		{"completion csh", 1, "fix: pass bash, zsh or fish"},
		{"serve missing.conf", 1, "cairn: open missing.conf: no such file"},
		{"serve redis.conf", 1, "cairn: redis.conf:2: \"prot\": this version of Cairn has no such setting\ncairn: redis.conf:3: "},
		{"serve --port 70000", 1, `cairn: command line: "port": cannot be "70000": argument must be between 0 and 65535`},
	} {
		var stdout, stderr strings.Builder
		status := run(context.Background(), strings.Fields("cairn "+c.args), &stdout, &stderr)
		output := stdout.String()
		if c.status != 0 {
			output = stderr.String()
		}
		if status != c.status || !strings.Contains(output, c.want) {
			t.Errorf("cairn %s: status %d, output:\n%s%s", c.args, status, &stdout, &stderr)
		}
	}
}

func TestRefusalsToStartGiveCauseAndFix(t *testing.T) {
	dir := t.TempDir()
	first := startCairn(t, dir)

	_, err := resptest.Start(os.Args[0], "serve", "--dir", dir)
	want := "cairn: cannot open " + dir + ": another process holds its lock\n  fix: stop the server that is using it, or pass a different --dir"
	if !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("on a locked folder: %v", err)
	}

	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err = resptest.Start(os.Args[0], "serve", "--dir", file); !strings.Contains(fmt.Sprint(err), "fix: pass a --dir that is a folder") {
		t.Errorf("on a file: %v", err)
	}

	var stderr strings.Builder
	port := strconv.Itoa(first.Port)
	status := run(context.Background(), []string{"cairn", "serve", "--dir", t.TempDir(), "--bind", "127.0.0.1", "--port", port}, io.Discard, &stderr)
	want = "cairn: cannot listen on port " + port + " of 127.0.0.1: address already in use\n  fix: stop the program that is using the port, or pass a different --port\n"
	if status != 1 || stderr.String() != want {
		t.Errorf("on a taken port: status %d, %s", status, &stderr)
	}

	err = explainStoreError(&server.StoreError{Op: "open", Dir: dir, Err: &kv.FormatError{Found: 9, Supported: 1}})
	if known, ok := errors.AsType[*cliError](err); !ok || !strings.Contains(known.fix, "newer Cairn") || !strings.Contains(err.Error(), "9") {
		t.Errorf("on a newer format: %v", err)
	}
}

func TestCleanStops(t *testing.T) {
	signal := func(sig syscall.Signal) func(*resptest.Process, *resptest.Client) error {
		return func(p *resptest.Process, _ *resptest.Client) error { return syscall.Kill(p.Pid(), sig) }
	}
	dir := t.TempDir()
	stops := map[string]func(*resptest.Process, *resptest.Client) error{
		"SIGTERM": signal(syscall.SIGTERM),
		"SIGINT":  signal(syscall.SIGINT),
		"SHUTDOWN": func(_ *resptest.Process, client *resptest.Client) error {
			if replies, err := client.Pipeline([][]string{{"PING"}, {"SHUTDOWN", "NOSAVE"}, {"FLUSHALL"}}); len(replies) != 1 || !errors.Is(err, io.EOF) {
				return fmt.Errorf("got %v, then %v", replies, err)
			}
			return nil
		},
	}
	for name, stop := range stops {
		p := startCairn(t, dir)
		client := p.Connect(t)
		if _, err := client.Do("SET", name, "v"); err != nil {
			t.Fatal(err)
		}
		if err := errors.Join(stop(p, client), p.Wait()); err != nil || !strings.Contains(p.Output(), "msg=stopped") {
			t.Fatalf("%s: %v\n%s", name, err, p.Output())
		}
		if !strings.Contains(p.Output(), "maxmemory=64mb") {
			t.Errorf("the budget is not logged:\n%s", p.Output())
		}
	}
	if reply, err := startCairn(t, dir).Connect(t).Do("DBSIZE"); err != nil || reply.Int() != int64(len(stops)) {
		t.Errorf("DBSIZE is %v, error %v", reply, err)
	}
}
