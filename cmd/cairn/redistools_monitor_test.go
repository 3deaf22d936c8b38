//go:build compat

package main

import (
	"bufio"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

func TestRedisCLIMonitors(t *testing.T) {
	server := startCairn(t, t.TempDir())
	client := server.Connect(t)
	for _, line := range []string{"SET s " + strings.Repeat("x", 20000), "SET t x", "RPUSH l a b c", "HSET h f v", "SADD e a b", "ZADD z 1 a", "XADD x * f v"} {
		do(t, client, strings.Fields(line)...)
	}
	for _, run := range []struct{ args, want string }{
		{"--bigkeys", `(?s)Sampled 7 keys.*Biggest +list found "l" has 3 items`},
		{"--bigkeys", `Biggest string found "s" has 20000 bytes`},
		{"--memkeys", `Biggest string found "s" has [23]\d{4} bytes`},
		{"--keystats", `Keys sampled: 7`},
		{"--latency --raw -i 0.1", `^[\d.]+ [\d.]+ [\d.]+ [1-9]\d*$`},
	} {
		if got := strings.Join(runTool(t, server, nil, "redis-cli", strings.Fields(run.args)...), "\n"); !regexp.MustCompile(run.want).MatchString(got) {
			t.Errorf("redis-cli %s printed:\n%s", run.args, got)
		}
	}

	// --stat never ends, so its third line is taken as it comes.
	stat := exec.CommandContext(t.Context(), "redis-cli", "-h", "127.0.0.1", "-p", strconv.Itoa(server.Port), "--stat", "-i", "0.001")
	out, err := stat.StdoutPipe()
	if err == nil {
		err = stat.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = stat.Wait() }) // The end of the test kills it.
	lines := bufio.NewScanner(out)
	for range 3 {
		lines.Scan()
	}
	if !regexp.MustCompile(`^7 +[\d.]+[KM] +2 +0 +\d+ \(\+0\) +\d+ *$`).MatchString(lines.Text()) {
		t.Errorf("redis-cli --stat printed %q", lines.Text())
	}
}
