//go:build compat

package main

import (
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

func init() {
	subjects = append(subjects, subject{"redis", func(t testing.TB, dir string, args ...string) *resptest.Process {
		// Under everysec, Redis may reply before it has written its log.
		return resptest.StartRedis(t, append([]string{"--dir", dir, "--appendonly", "yes", "--appendfsync", "always"}, args...)...)
	}})
}
