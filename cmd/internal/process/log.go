// Package process fits the server into the system: its log, its pid file, a
// service manager, and running in the background.
package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"log/syslog"
	"os"
	"runtime/debug"
	"sync"

	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/kv"
)

// OpenLog returns the log that the settings ask for, which follows loglevel as that changes.
func OpenLog(registry *settings.Registry, stderr io.Writer) (*slog.Logger, error) {
	conf, out := registry.Values(), stderr
	if path := conf.Path(conf.Process.LogFile); path != "" {
		file, err := logFile(path).open()
		if err == nil {
			err = errors.Join(debug.SetCrashOutput(file, debug.CrashOptions{}), file.Close())
		}
		if err != nil {
			return nil, fmt.Errorf("cannot write to logfile: %w", err)
		}
		out = logFile(path)
	}
	options := &slog.HandlerOptions{Level: logLevel{registry}}
	var handler slog.Handler = slog.NewTextHandler(out, options)
	if conf.Process.LogFormat == "json" {
		handler = slog.NewJSONHandler(out, options)
	}
	if conf.Process.Syslog {
		if system, err := syslog.New(conf.Process.SyslogFacility, conf.Process.SyslogIdent); err != nil {
			slog.New(handler).Warn("cannot reach the system's logger", "error", err)
		} else {
			handler = slog.NewMultiHandler(handler, newSyslogHandler(system, options))
		}
	}
	return slog.New(handler), nil
}

type logLevel struct{ registry *settings.Registry }

func (l logLevel) Level() slog.Level { return l.registry.Values().Process.LogLevel }

// logFile is opened for each line, because logrotate's rule for Redis sends no signal.
type logFile string

func (path logFile) open() (*os.File, error) {
	return os.OpenFile(string(path), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
}

func (path logFile) Write(line []byte) (int, error) {
	file, err := path.open()
	if err != nil {
		return 0, err
	}
	n, err := file.Write(line)
	return n, errors.Join(err, file.Close())
}

// syslogHandler sends each line of a text handler with its record's severity.
type syslogHandler struct {
	slog.Handler
	sink *syslogSink
}

type syslogSink struct {
	mu     sync.Mutex
	level  slog.Level // of the record in hand
	system *syslog.Writer
}

func newSyslogHandler(system *syslog.Writer, options *slog.HandlerOptions) slog.Handler {
	sink := &syslogSink{system: system}
	return syslogHandler{slog.NewTextHandler(sink, options), sink}
}

func (h syslogHandler) Handle(ctx context.Context, record slog.Record) error {
	h.sink.mu.Lock()
	defer h.sink.mu.Unlock()
	h.sink.level = record.Level
	return h.Handler.Handle(ctx, record)
}

func (h syslogHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return syslogHandler{h.Handler.WithAttrs(attrs), h.sink}
}

func (h syslogHandler) WithGroup(name string) slog.Handler {
	return syslogHandler{h.Handler.WithGroup(name), h.sink}
}

func (s *syslogSink) Write(line []byte) (int, error) {
	send := s.system.Debug
	switch {
	case s.level >= slog.LevelError:
		send = s.system.Err
	case s.level >= slog.LevelWarn:
		send = s.system.Warning
	case s.level >= slog.LevelInfo:
		send = s.system.Notice
	}
	return len(line), send(string(line))
}

// ReportSettings logs the settings that are not taken at their word, now and after each CONFIG SET.
func ReportSettings(registry *settings.Registry, log *slog.Logger) {
	report := func(ignored []string, asked int64) {
		if len(ignored) > 0 {
			log.Info("these directives have no meaning in Cairn, and are ignored", "directives", ignored)
		}
		if asked > 0 && asked < kv.MinMemoryBytes {
			log.Warn("maxmemory is the whole process's budget, and cannot be so low", "asked", asked, "using", kv.MinMemoryBytes)
		}
	}
	report(registry.Values().Ignored, registry.Values().MaxMemoryAsked)
	registry.Watch(func(before, after *settings.Values) error {
		asked := after.MaxMemoryAsked
		if asked == before.MaxMemoryAsked {
			asked = 0
		}
		report(after.NewlyIgnored(before), asked)
		return nil
	})
}
