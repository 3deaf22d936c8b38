package resptest

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// startTimeout is how long a server may take to answer its first PING.
const startTimeout = time.Minute

// Process is a server running as a child process on the loopback interface.
type Process struct {
	Port int
	Addr string

	cmd    *exec.Cmd
	output bytes.Buffer
	exited chan struct{}
	err    error
}

// Start runs program with args followed by "--bind 127.0.0.1 --port N", for a
// free port N, and returns once it serves commands. Cairn, Redis, Valkey and
// Kvrocks all take those two flags.
func Start(program string, args ...string) (*Process, error) { return StartOn(0, program, args...) }

// StartOn is Start on a given port, for a server that comes back. 0 picks a free one.
func StartOn(port int, program string, args ...string) (*Process, error) {
	if port == 0 {
		port = FreePort()
	}
	p := &Process{Port: port, Addr: "127.0.0.1:" + strconv.Itoa(port), exited: make(chan struct{})}
	p.cmd = exec.Command(program, args...)
	p.cmd.Args = append(p.cmd.Args, "--bind", "127.0.0.1", "--port", strconv.Itoa(p.Port))
	p.cmd.Stdout, p.cmd.Stderr = &p.output, &p.output
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		p.err = p.cmd.Wait()
		close(p.exited)
	}()
	for deadline := time.Now().Add(startTimeout); !p.serving(deadline); {
		select {
		case <-p.exited:
			return nil, fmt.Errorf("%s ended while starting (%v):\n%s", program, p.cmd.ProcessState, p.Output())
		case <-time.After(5 * time.Millisecond):
		}
		if time.Now().After(deadline) {
			p.Kill()
			return nil, fmt.Errorf("%s did not serve within %v:\n%s", program, startTimeout, p.Output())
		}
	}
	return p, nil
}

func (p *Process) serving(deadline time.Time) bool {
	client, err := Dial(p.Addr)
	if err != nil {
		return false
	}
	defer func() { _ = client.Close() }()
	if client.Conn.SetDeadline(deadline) != nil {
		return false
	}
	reply, err := client.Do("PING")
	return err == nil && !strings.HasPrefix(reply.Text, "LOADING")
}

// Pid returns the process's id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Kill ends the process as kill -9 does, and waits for it. It may be called
// after the process has ended.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // Fails only if it has ended already.
	<-p.exited
}

// Stop sends SIGTERM and returns what Wait does.
func (p *Process) Stop() error {
	if err := p.cmd.Process.Signal(syscall.SIGTERM); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return p.Wait()
}

// Wait waits for the process to end, and returns nil if its status was 0.
func (p *Process) Wait() error {
	<-p.exited
	return p.err
}

// Output waits for the process to end, and returns all that it printed.
func (p *Process) Output() string {
	<-p.exited
	return p.output.String()
}

// StartRedis starts an empty Redis 8.8, found on PATH, that lives as long as
// the test. The test fails if there is none.
func StartRedis(t testing.TB, args ...string) *Process {
	t.Helper()
	version, err := exec.Command("redis-server", "--version").Output()
	if err != nil || !bytes.Contains(version, []byte(" v=8.8.")) {
		t.Fatalf("this test needs redis-server 8.8 on PATH: found %q, error %v", version, err)
	}
	p, err := Start("redis-server", append([]string{"--save", "", "--dir", t.TempDir(), "--enable-debug-command", "local"}, args...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Kill)
	return p
}

// Connect returns a connection that lives as long as the test.
func (p *Process) Connect(t testing.TB) *Client {
	t.Helper()
	client, err := Dial(p.Addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	return client
}
