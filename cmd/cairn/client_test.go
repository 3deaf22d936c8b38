package main

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cairndb/cairn/compat/resptest"
)

// patience is how long a test waits before it calls the server stuck.
const patience = 2 * time.Minute

// do runs a command that must succeed.
func do(t *testing.T, client *resptest.Client, args ...string) resptest.Value {
	t.Helper()
	reply, err := client.Do(args...)
	if err != nil || reply.Kind == resptest.Error {
		t.Fatalf("%.30q: reply %q, error %v", args[:min(len(args), 8)], reply.Text, err)
	}
	return reply
}

// infoField returns a number from INFO.
func infoField(t *testing.T, client *resptest.Client, name string) int {
	t.Helper()
	_, rest, _ := strings.Cut(do(t, client, "INFO").Text, "\n"+name+":")
	text, _, _ := strings.Cut(rest, "\r")
	n, err := strconv.Atoi(text)
	if err != nil {
		t.Fatalf("INFO's %s: %v", name, err)
	}
	return n
}

// eventually waits until done returns true.
func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// isFailure reports whether the reply is an error, or holds one as EXEC's may.
func isFailure(reply resptest.Value) bool {
	return reply.Kind == resptest.Error || slices.ContainsFunc(reply.Items, isFailure)
}
