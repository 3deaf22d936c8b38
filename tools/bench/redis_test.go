//go:build linux && compat

package main

import "testing"

// TestEveryWorkloadOnRedis shows that the replies the generator wants are Redis's.
func TestEveryWorkloadOnRedis(t *testing.T) { runTiny(t, generated, "--servers", redis) }
