package main

import (
	"strconv"
	"testing"
	"time"

	"github.com/cairndb/cairn/compat/resptest"
)

// TestKeysExpireAcrossRestart never touches the keys that lapse, so only the
// background sweep can bring DBSIZE down.
func TestKeysExpireAcrossRestart(t *testing.T) {
	stops := map[string]func(*resptest.Process) error{
		"SIGTERM": (*resptest.Process).Stop,
		"SIGKILL": func(p *resptest.Process) error { p.Kill(); return nil },
	}
	for signal, stop := range stops {
		t.Run(signal, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			server := startCairn(t, dir)
			client := server.Connect(t)
			distant := strconv.FormatInt(time.Now().Add(time.Hour).UnixMilli(), 10)
			do(t, client, "SET", "lasting", "v", "PXAT", distant)
			do(t, client, "SET", "persistent", "v")

			// The deadlines fall before, during and after the restart.
			for i := range 500 {
				key := strconv.Itoa(i)
				write := [][]string{{"SET", key, "v"}, {"HSET", key, "f", "v"}, {"RPUSH", key, "v"}, {"SADD", key, "v"}, {"ZADD", key, "1", "v"}}[i%5]
				do(t, client, write...)
				do(t, client, "PEXPIRE", key, strconv.Itoa(1+3*i))
			}
			if err := stop(server); err != nil {
				t.Fatal(err)
			}

			client = startCairn(t, dir).Connect(t)
			eventually(t, "DBSIZE to fall to 2", func() bool { return do(t, client, "DBSIZE").Int() == 2 })
			if got := do(t, client, "PEXPIRETIME", "lasting").Text; got != distant {
				t.Errorf("the distant deadline is %s, want %s", got, distant)
			}
			if got := do(t, client, "TTL", "persistent").Int(); got != -1 {
				t.Errorf("TTL of the persistent key is %d, want -1", got)
			}
		})
	}
}
