package main

import (
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

// subject is a kind of server that a test can run on.
type subject struct {
	name string
	// start serves dir until the test ends. The data survives kill -9.
	start func(t testing.TB, dir string, args ...string) *resptest.Process
}

func (s subject) isCairn() bool { return s.name == "cairn" }

// subjects gains real Redis under the build tag compat, which shows that what a
// test expects is right.
var subjects = []subject{{"cairn", startCairn}}

func onEachSubject(t *testing.T, test func(*testing.T, subject)) {
	for _, s := range subjects {
		t.Run(s.name, func(t *testing.T) { test(t, s) })
	}
}
