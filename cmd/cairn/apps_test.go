//go:build apps

package main

import (
	"context"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

// withNewServers runs an application on an empty server of each kind, side by
// side with the other applications.
func withNewServers(t *testing.T, app func(*testing.T, *resptest.Process)) {
	t.Parallel()
	onEachSubject(t, func(t *testing.T, s subject) {
		t.Parallel()
		app(t, s.start(t, t.TempDir()))
	})
}

func TestAppBullMQ(t *testing.T)      { runProgram(t, "node", "bullmq.js") }
func TestAppRedisPy(t *testing.T)     { runProgram(t, "python3", "redis_py.py") }
func TestAppCelery(t *testing.T)      { runProgram(t, "python3", "celery_jobs.py") }
func TestAppSidekiq(t *testing.T)     { runProgram(t, "ruby", "sidekiq_jobs.rb") }
func TestAppPHPSessions(t *testing.T) { runProgram(t, "php", "sessions.php") }

// runProgram runs a program of testdata/apps, which finds the server's port in
// APP_PORT, makes its own assertions and prints "passed" after the last.
func runProgram(t *testing.T, interpreter, program string) {
	withNewServers(t, func(t *testing.T, server *resptest.Process) {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		cmd := exec.CommandContext(ctx, interpreter, program)
		cmd.Dir = "testdata/apps"
		cmd.Env = append(os.Environ(), "APP_PORT="+strconv.Itoa(server.Port), "PYTHONDONTWRITEBYTECODE=1")
		// A program that hangs is ended together with its workers.
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
		out, err := cmd.CombinedOutput()
		if err != nil || !strings.HasSuffix(string(out), "passed\n") {
			server.Kill()
			t.Fatalf("%s %s: %v\n%s\nThe server's output:\n%s", interpreter, program, err, out, server.Output())
		}
		t.Logf("%s%s", out, do(t, server.Connect(t), "INFO", "errorstats").Text)
	})
}
