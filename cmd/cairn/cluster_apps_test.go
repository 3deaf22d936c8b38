//go:build apps

package main

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestAppRedisPyClusterOrdeal(t *testing.T) {
	ordeal(t, func(ctx context.Context, c *liveCluster, l *ledger) {
		cmd := exec.CommandContext(ctx, "python3", "testdata/apps/redis_py_cluster.py")
		cmd.Env = append(os.Environ(), "APP_ADDR="+c.Nodes[0].Addr, "APP_TAGS="+strings.Join(ordealTags(), " "))
		var stderr strings.Builder
		cmd.Stderr = &stderr
		out, err := cmd.StdoutPipe()
		if err == nil {
			err = cmd.Start()
		}
		if err != nil {
			t.Error(err)
			return
		}
		for lines := bufio.NewScanner(out); lines.Scan(); {
			l.confirm(strings.Fields(lines.Text())...)
		}
		if err := cmd.Wait(); ctx.Err() == nil {
			t.Errorf("the writer ended: %v\n%s", err, &stderr)
		}
	})
}
