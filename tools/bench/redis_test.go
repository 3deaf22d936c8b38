//go:build linux && compat

package main

import (
	"io"
	"strings"
	"testing"
)

// TestEveryWorkloadOnRedis shows that the replies the generator wants are Redis's.
func TestEveryWorkloadOnRedis(t *testing.T) { runTiny(t, generated, "--servers", redis) }

func TestWidthOnRedis(t *testing.T) { runTinyWidth(t, "large,resp3,multi,lua,tls", "--servers", redis) }

func TestReplicationSuite(t *testing.T) {
	var out strings.Builder
	args := strings.Fields("--suites replication --servers cairn --rounds 1 --duration 20ms --connections 4 --elements 1000 --maxmemory 64mb --cairn")
	if err := run(t.Context(), append(args, buildCairn(t)), &out, io.Discard); err != nil || strings.Count(out.String(), "\n| multi | Cairn | ") != 2 {
		t.Errorf("error %v, and the report:\n%s", err, &out)
	}
}

// TestTransfersOnRedis shows that Redis loads the files that the suite generates.
func TestTransfersOnRedis(t *testing.T) {
	runTiny(t, names{"transfer"}, "--servers", redis, "--steps", "export")
}
