package process

import (
	"log/slog"
	"log/syslog"
	"net"
	"strings"
	"testing"
	"time"
)

func TestSyslogGetsTheSeverity(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	t.Chdir(t.TempDir())
	logger, err := net.ListenPacket("unixgram", "log")
	check(err)
	defer func() { check(logger.Close()) }()
	check(logger.SetDeadline(time.Now().Add(time.Minute)))
	system, err := syslog.Dial("unixgram", "log", syslog.LOG_LOCAL0, "redis")
	check(err)
	log := slog.New(newSyslogHandler(system, nil)).With("part", "test")
	for level, want := range map[slog.Level]string{slog.LevelInfo: "<133>", slog.LevelWarn: "<132>", slog.LevelError: "<131>"} {
		log.Log(t.Context(), level, "hello")
		buf := make([]byte, 1024)
		n, _, err := logger.ReadFrom(buf)
		if check(err); !strings.HasPrefix(string(buf[:n]), want) || !strings.HasSuffix(string(buf[:n]), "msg=hello part=test\n") {
			t.Errorf("%v: got %q", level, buf[:n])
		}
	}
}
