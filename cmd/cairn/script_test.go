package main

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

// answer returns the texts of a command's reply, which may be an error.
func answer(t *testing.T, client *resptest.Client, args ...string) string {
	t.Helper()
	reply, err := client.Do(args...)
	if err != nil {
		t.Fatalf("%q: %v", args, err)
	}
	return strings.Join(reply.Leaves(), " ")
}

func expectPrefix(t *testing.T, client *resptest.Client, command, want string) {
	t.Helper()
	if got := answer(t, client, strings.Fields(command)...); !strings.HasPrefix(got, want) {
		t.Errorf("%s: got %q, want %q...", command, got, want)
	}
}

// startEndless sends a script that does not end, and returns its reply's channel once other is getting BUSY.
// The GET that first does has been waiting for the script, as a rule since before the threshold.
func startEndless(t *testing.T, p *resptest.Process, other *resptest.Client, args ...string) <-chan string {
	t.Helper()
	client, reply := p.Connect(t), make(chan string, 1)
	go func() {
		got, _ := client.Do(args...) // The server may stop instead of answering.
		reply <- got.Text
	}()
	eventually(t, "BUSY", func() bool { return strings.HasPrefix(answer(t, other, "GET", "k"), "BUSY ") })
	return reply
}

func TestLongScriptsCanBeKilled(t *testing.T) {
	p := startCairn(t, t.TempDir(), "--lua-time-limit", "30")
	client := p.Connect(t)
	do(t, client, "SET", "k", "1")
	const spin = "while true do pcall(function() while true do redis.call('get', 'k') end end) end"
	do(t, client, "FUNCTION", "LOAD", "#!lua name=l\nredis.register_function('spin', function() "+spin+" end)")

	for _, c := range []struct {
		call               []string
		right, wrong, info string
	}{
		{[]string{"EVAL", spin, "0"}, "SCRIPT KILL", "FUNCTION KILL", "BUSY"},
		{[]string{"FCALL", "spin", "0", "x"}, "FUNCTION KILL", "SCRIPT KILL", "running_script name spin command FCALL spin 0 x duration_ms"},
	} {
		reply := startEndless(t, p, client, c.call...)
		busy := "BUSY Redis is busy running a script. You can only call " + c.right + " or SHUTDOWN NOSAVE."
		for _, command := range []string{"PING", "INCR k", "SHUTDOWN", c.wrong} {
			expectPrefix(t, client, command, busy)
		}
		expectPrefix(t, client, "FUNCTION STATS", c.info)
		expectPrefix(t, client, c.right, "OK")
		if got := <-reply; !strings.HasPrefix(got, "ERR Script killed by user with SCRIPT KILL... script: ") {
			t.Errorf("%s got %q", c.call[0], got)
		}
		expectPrefix(t, client, c.right, "NOTBUSY")
		expectPrefix(t, client, "EVAL return(redis.call('get','k')) 0", "1")
	}
}

func TestStoppingDropsAnUnfinishedScript(t *testing.T) {
	dir := t.TempDir()
	for name, stop := range map[string]func(*resptest.Process, *resptest.Client) error{
		"SIGTERM": func(p *resptest.Process, _ *resptest.Client) error { return syscall.Kill(p.Pid(), syscall.SIGTERM) },
		"SHUTDOWN": func(_ *resptest.Process, client *resptest.Client) error {
			if reply, err := client.Do("SHUTDOWN", "NOSAVE"); err == nil {
				return errors.New(reply.Text)
			}
			return nil
		},
	} {
		p := startCairn(t, dir, "--busy-reply-threshold", "10")
		client := p.Connect(t)
		do(t, client, "SET", "k", name)
		startEndless(t, p, client, "EVAL", "redis.call('set', 'k', 'half') while true do end", "0")
		// Until the script has written, a kill would work.
		eventually(t, "the write", func() bool { return strings.HasPrefix(answer(t, client, "FUNCTION", "KILL"), "UNKILLABLE") })
		expectPrefix(t, client, "SCRIPT KILL", "UNKILLABLE")
		if err := errors.Join(stop(p, client), p.Wait()); err != nil {
			t.Fatalf("%s: %v\n%s", name, err, p.Output())
		}
		p = startCairn(t, dir)
		expectPrefix(t, p.Connect(t), "GET k", name)
		p.Kill()
	}
}
