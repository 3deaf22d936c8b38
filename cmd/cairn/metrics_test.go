package main

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// freeAddr returns an address on the loopback interface that nothing listens on.
func freeAddr() string { return "127.0.0.1:" + vacantPort() }

// httpGet returns a status of 0 if there is no answer.
func httpGet(addr, path string) (status int, body string) {
	response, err := http.Get("http://" + addr + path)
	if err != nil {
		return 0, err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(text)
}

func expectLines(t *testing.T, text string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if !strings.Contains(text, "\n"+line) {
			t.Errorf("no line starts with %s", line)
		}
	}
	if t.Failed() {
		t.Log(text)
	}
}

func TestMetricsAndProfiles(t *testing.T) {
	metrics, profiles := freeAddr(), freeAddr()
	client := startCairn(t, t.TempDir(), "--metrics-addr", metrics, "--pprof-addr", profiles, "--requirepass", "hunter2").Connect(t)
	do(t, client, "AUTH", "hunter2")
	do(t, client, "SET", "k", "v", "EX", "1000")
	for _, code := range []string{`\255`, `\254`, `a"b`} {
		if _, err := client.Do("EVAL", "return redis.error_reply('"+code+" text')", "0"); err != nil {
			t.Fatal(err)
		}
	}
	eventually(t, "the health check", func() bool {
		status, _ := httpGet(metrics, "/healthz")
		return status == http.StatusOK
	})
	_, text := httpGet(metrics, "/metrics")
	expectLines(t, text, "cairn_up 1\n", `cairn_db_keys_expiring{db="0"} 1`, `cairn_commands_total{cmd="set"} 1`, `cairn_commands_failed_total{cmd="eval"} 3`,
		`cairn_command_duration_seconds_count{cmd="set"} 1`, "cairn_errors_total{code=\"\uFFFD\"} 2", `cairn_errors_total{code="a\"b"} 1`,
		"cairn_memory_max_bytes 6.7108864e+07", "cairn_dirty_bytes ", "go_goroutines ")

	for _, request := range []struct {
		addr, path string
		want       int
	}{
		{profiles, "/debug/pprof/heap", http.StatusOK}, {profiles, "/debug/pprof/cmdline", http.StatusNotFound},
		{profiles, "/debug/pprof/mutex", http.StatusOK}, {profiles, "/debug/pprof/block", http.StatusOK},
		{profiles, "/debug/vars", http.StatusNotFound}, {metrics, "/debug/pprof/heap", http.StatusNotFound},
	} {
		if status, body := httpGet(request.addr, request.path); status != request.want || strings.Contains(body, "hunter2") {
			t.Errorf("%s: got %d %.100q, want %d", request.path, status, body, request.want)
		}
	}
}

func TestHealthCheckFailsDuringAnImport(t *testing.T) {
	dir, addr := t.TempDir(), freeAddr()
	path := filepath.Join(dir, "appendonly.aof")
	noError(t, syscall.Mkfifo(path, 0o600))
	pipe, err := os.OpenFile(path, os.O_RDWR, 0)
	noError(t, err)
	defer func() { noError(t, pipe.Close()) }()
	_, err = pipe.WriteString(strings.Repeat(aofOf("INCR n"), 500))
	noError(t, err)
	startCairn(t, dir, "--metrics-addr", addr, "--requirepass", "secret") // A server that wants a password counts as started.
	eventually(t, "a failing health check", func() bool {
		status, body := httpGet(addr, "/healthz")
		return status == http.StatusServiceUnavailable && body == "loading\n"
	})
	_, text := httpGet(addr, "/metrics")
	expectLines(t, text, "cairn_up 0\n")
}
