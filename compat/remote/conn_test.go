package remote

import (
	"bufio"
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

// listen serves one connection. It answers AUTH and ECHO, and is silent on anything else.
func listen(t *testing.T, network, addr string) string {
	t.Helper()
	listener, err := net.Listen(network, addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer func() { _ = conn.Close() }()
		for in := bufio.NewReader(conn); err == nil; {
			var command Value
			command, err = Read(in)
			switch args := command.Leaves(); {
			case err != nil:
			case slices.Equal(args, []string{"AUTH", "ann", "right"}), slices.Equal(args, []string{"AUTH", "right"}):
				_, err = conn.Write([]byte("+OK\r\n"))
			case args[0] == "AUTH":
				_, err = conn.Write([]byte("-WRONGPASS invalid\r\n"))
			case args[0] == "ECHO":
				_, err = conn.Write(AppendCommand(nil, args[1]))
			}
		}
	}()
	return listener.Addr().String()
}

func dial(ctx context.Context, t *testing.T, opts Options) *Conn {
	t.Helper()
	conn, err := Dial(ctx, opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func TestLoginAndLongCommands(t *testing.T) {
	t.Chdir(t.TempDir()) // A socket's path must be short.
	long := strings.Repeat("x", 3*bufferBytes+1)
	for _, opts := range []Options{
		{Addr: listen(t, "tcp", "127.0.0.1:0"), User: "ann", Password: "right"},
		{Addr: listen(t, "unix", "./socket"), Password: "right"},
	} {
		if reply, err := dial(t.Context(), t, opts).Do("ECHO", long); err != nil || reply.Leaves()[0] != long {
			t.Errorf("%s: %v", opts.Addr, err)
		}
	}
	_, err := Dial(t.Context(), Options{Addr: listen(t, "tcp", "127.0.0.1:0"), Password: "secret"})
	if reply, _ := errors.AsType[ReplyError](err); reply.Code() != "WRONGPASS" || strings.Contains(err.Error(), "secret") {
		t.Errorf("a wrong password gave %v", err)
	}
}

func TestSilenceEndsByTimeoutOrContext(t *testing.T) {
	conn := dial(t.Context(), t, Options{Addr: listen(t, "tcp", "127.0.0.1:0")})
	conn.SetTimeout(10 * time.Millisecond)
	if _, err := conn.Do("WAIT"); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("with a timeout: %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	conn = dial(ctx, t, Options{Addr: listen(t, "tcp", "127.0.0.1:0")})
	time.AfterFunc(time.Millisecond, cancel)
	if _, err := conn.Do("WAIT"); err != context.Canceled {
		t.Errorf("with a context: %v", err)
	}
}

func FuzzRead(f *testing.F) {
	f.Add("*2\r\n$1\r\na\r\n%1\r\n+k\r\n:1\r\n")
	f.Add("$-1\r\n")
	f.Fuzz(func(t *testing.T, wire string) {
		if v, err := Read(bufio.NewReader(strings.NewReader(wire))); err == nil && len(strings.Join(v.Leaves(), "")) > len(wire) {
			t.Errorf("%q holds more than was sent", wire)
		}
	})
}
