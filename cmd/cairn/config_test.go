package main

import (
	"bufio"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cairndb/cairn/compat/resptest"
)

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readText(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	noError(t, err)
	return string(text)
}

// shortTempDir returns a folder whose path leaves room for a socket's name.
func shortTempDir(t *testing.T) string {
	dir, err := os.MkdirTemp("/tmp", "cairn")
	noError(t, err)
	t.Cleanup(func() { noError(t, os.RemoveAll(dir)) })
	return dir
}

// expectTexts sends each line of commands and checks that its reply has the text after " -> ".
func expectTexts(t *testing.T, client *resptest.Client, lines ...string) {
	t.Helper()
	for _, line := range lines {
		command, want, _ := strings.Cut(line, " -> ")
		if reply, err := client.Do(strings.Fields(command)...); err != nil || !strings.Contains(reply.Text, want) {
			t.Errorf("%s: got %v, error %v", line, reply, err)
		}
	}
}

func TestDaemonUnderRedisName(t *testing.T) {
	dir := shortTempDir(t)
	in := func(name string) string { return filepath.Join(dir, name) }
	program, err := os.Executable()
	noError(t, err)
	noError(t, os.Symlink(program, in("redis-server")))
	start := func() (string, error) {
		command := exec.Command(in("redis-server"), "-", "--port", "0")
		command.Dir, command.Stdin = dir, strings.NewReader("\ufeffDAEMONIZE yes\r\npidfile pid\r\nlogfile log\r\nunixsocket sock\r\nunixsocketperm 660\r\nhz 5\r\nhz 6\r\nmaxmemory 1MB\r\n")
		output, err := command.CombinedOutput()
		return string(output), err
	}
	if output, err := start(); err != nil || output != "" {
		t.Fatalf("%v: %s", err, output)
	}
	pid, err := strconv.Atoi(strings.TrimSpace(readText(t, in("pid"))))
	noError(t, err)
	daemon, err := os.FindProcess(pid)
	noError(t, err)
	t.Cleanup(func() { _ = daemon.Kill() }) // It has ended, unless the test failed.

	socket, err := net.Dial("unix", in("sock"))
	noError(t, err)
	client := &resptest.Client{Conn: socket, Reader: bufio.NewReader(socket)}
	expectTexts(t, client, "SET k v -> OK", "INFO server -> process_id:"+strconv.Itoa(pid), "CLIENT INFO -> flags=U", "SAVE -> OK")
	if output, err := start(); err == nil || !strings.Contains(output, "address already in use") || readText(t, in("pid")) != fmt.Sprintln(pid) {
		t.Errorf("a second start: %v: %s", err, output)
	}
	if log := readText(t, in("log")); !strings.Contains(log, "directives=[hz]") || !strings.Contains(log, "asked=1048576") {
		t.Errorf("the log is:\n%s", log)
	}
	noError(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Type() != fs.ModeSymlink && info.Mode()&0o077 != 0 != (path == in("sock")) {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return nil
	}))

	noError(t, os.Rename(in("log"), in("log.1")))
	expectTexts(t, client, "CONFIG SET loglevel warning activedefrag no -> OK", "CONFIG SET loglevel notice -> OK")
	noError(t, daemon.Signal(syscall.SIGTERM))
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		if _, err := os.Stat(in("pid")); err != nil {
			break
		} else if time.Now().After(deadline) {
			t.Fatal("the pid file stays")
		}
	}
	if log := readText(t, in("log")); !strings.Contains(log, "msg=stopped") || strings.Contains(log, "activedefrag") {
		t.Errorf("after rotation the log is:\n%s", log)
	}
	if _, err := os.Stat(in("sock")); err == nil || readText(t, in("dump.rdb")) == "" {
		t.Error("the socket stays, or the data is not in the current folder")
	}
}

func TestSystemdIsTold(t *testing.T) {
	path := filepath.Join(shortTempDir(t), "notify")
	manager, err := net.ListenPacket("unixgram", path)
	noError(t, err)
	defer func() { noError(t, manager.Close()) }()
	noError(t, manager.SetDeadline(time.Now().Add(time.Minute)))
	t.Setenv("NOTIFY_SOCKET", path)
	noError(t, startCairn(t, t.TempDir(), "--supervised", "auto", "--daemonize", "yes").Stop())
	for _, want := range []string{"READY=1", "STOPPING=1"} {
		message := make([]byte, 256)
		if n, _, err := manager.ReadFrom(message); err != nil || !strings.HasPrefix(string(message[:n]), want) {
			t.Errorf("got %q, error %v; want %s", message[:n], err, want)
		}
	}
}

func TestRenamedCommandsAndRewrite(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "redis.conf")
	const renames = "rename-command SET swap\nrename-command append set\nrename-command swap APPEND\nrename-command FLUSHALL \"\"\n"
	noError(t, os.WriteFile(file, []byte(renames+"dir "+dir+"\nenable-protected-configs local\n"), 0o600))
	start := func() *resptest.Process {
		p, err := resptest.Start(os.Args[0], file)
		noError(t, err)
		t.Cleanup(p.Kill)
		return p
	}
	p := start()
	expectTexts(t, p.Connect(t),
		"APPEND k old -> OK", "APPEND k a -> OK", "SET k b -> 2", "EVAL return(redis.call('set','k','c')) 0 -> 3",
		"FLUSHALL -> unknown command", "swap k v -> unknown command", "EVAL return(redis.call('flushall')) 0 -> Unknown Redis command",
		"CONFIG SET dbfilename other.rdb maxmemory 48mb -> OK", "ACL SETUSER app on >secret +info -> OK", "CONFIG REWRITE -> OK")
	p.Kill()
	expectTexts(t, start().Connect(t), "GET k -> abc", "FLUSHALL -> unknown command", "AUTH app secret -> OK", "INFO memory -> maxmemory:50331648")
	if text := readText(t, file); !strings.HasPrefix(text, renames) || !strings.Contains(text, "\ndbfilename other.rdb\n") || strings.Contains(text, "secret") {
		t.Errorf("the file is:\n%s", text)
	}
}

func TestSignalsTakeTheirOptions(t *testing.T) {
	for signal, saves := range map[syscall.Signal]bool{syscall.SIGINT: true, syscall.SIGTERM: false} {
		dir := t.TempDir()
		server := startCairn(t, dir, "--save", map[bool]string{false: "3600 1"}[saves], "--shutdown-on-sigint", "SAVE", "now", "--shutdown-on-sigterm", "nosave")
		expectTexts(t, server.Connect(t), "SET k v -> OK", "CONFIG SET shutdown-on-sigint soon -> must be one of")
		noError(t, syscall.Kill(server.Pid(), signal))
		noError(t, server.Wait())
		if _, err := os.Stat(filepath.Join(dir, "dump.rdb")); (err == nil) != saves {
			t.Errorf("after %v: %v", signal, err)
		}
	}
}

func TestConnectionsComeFromTheSourceAddress(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it needs a second loopback address")
	}
	target := startCairn(t, t.TempDir()).Connect(t)
	_, port, err := net.SplitHostPort(target.Conn.RemoteAddr().String())
	noError(t, err)
	expectTexts(t, startCairn(t, t.TempDir(), "--bind-source-addr", "127.0.0.2").Connect(t),
		"CONFIG SET bind-source-addr here -> must be an IP address", "SET k v -> OK", "MIGRATE 127.0.0.1 "+port+" k 0 60000 -> OK", "REPLICAOF 127.0.0.1 "+port+" -> OK")
	expectTexts(t, target, "CLIENT LIST -> addr=127.0.0.2:")
	eventually(t, "the replica's link", func() bool {
		info := do(t, target, "INFO").Text
		return strings.Contains(info, "slave0:ip=127.0.0.2,") && !strings.Contains(info, "total_net_repl_output_bytes:0\r")
	})
}
