//go:build linux && compat

package main

import (
	"io"
	"strings"
	"testing"
)

func TestClusterSuite(t *testing.T) {
	var out strings.Builder
	args := strings.Fields("--workloads cluster-cost,failover --servers cairn --rounds 1 --duration 20ms --connections 4 --elements 1000 --maxmemory 64mb --cairn")
	err := run(t.Context(), append(args, buildCairn(t)), &out, io.Discard)
	if err != nil || !strings.Contains(out.String(), "\n| hashes | ") || !strings.Contains(out.String(), "\n| failover, seconds | ") {
		t.Errorf("error %v, and the report:\n%s", err, &out)
	}
}
