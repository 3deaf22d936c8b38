package process

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"syscall"

	"github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/sys/unix"

	"github.com/cairndb/cairn/commands/settings"
)

const (
	// asDaemon in the environment marks the copy of the program that Detach starts.
	asDaemon = "CAIRN_DAEMON"
	// readyMark is the last byte that a daemon which has started writes to its standard error.
	readyMark = "\x00"
)

// MustDetach reports whether this process has to leave the serving to a daemon.
func MustDetach(conf *settings.Values) bool {
	return conf.Process.Daemonize && conf.Process.Manager() == settings.NoSupervisor && os.Getenv(asDaemon) == ""
}

// Detach runs the program again in a session of its own, since Go cannot fork, and waits
// until that is ready. If it ends instead, what it said goes to stderr.
func Detach(ctx context.Context, args []string, stdin io.Reader, stderr io.Writer) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	child := &exec.Cmd{Path: program, Args: args, Env: append(os.Environ(), asDaemon+"=1"), Stdin: stdin, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	pipe, err := child.StderrPipe()
	if err != nil {
		return err
	}
	if err := child.Start(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = child.Process.Signal(syscall.SIGTERM) })() // It fails only if that has ended.
	said, err := io.ReadAll(pipe)
	if bytes.HasSuffix(said, []byte(readyMark)) {
		return nil
	}
	_, _ = stderr.Write(said) // There is nowhere else to report to.
	_ = child.Wait()          // ProcessState tells the same.
	return errors.Join(fmt.Errorf("the server did not start (%v)", child.ProcessState), err)
}

// Service tells the system how the server is doing.
type Service struct {
	Conf *settings.Values
	Log  *slog.Logger

	pidFile string // once it is written
}

// Ready says that the server owns its folder and listens.
func (s *Service) Ready() {
	if path := s.Conf.Path(s.Conf.Process.PIDFile); path != "" {
		if err := os.WriteFile(path, fmt.Appendln(nil, os.Getpid()), 0o600); err != nil {
			s.Log.Warn("cannot write pidfile", "error", err)
		} else {
			s.pidFile = path
		}
	}
	var err error
	switch manager := s.Conf.Process.Manager(); {
	case manager == settings.Systemd:
		_, err = daemon.SdNotify(false, daemon.SdNotifyReady+"\nSTATUS=Ready to accept connections")
	case manager == settings.Upstart:
		err = syscall.Kill(os.Getpid(), syscall.SIGSTOP) // Upstart answers with SIGCONT.
	case os.Getenv(asDaemon) != "":
		err = releaseParent()
	case s.Conf.Process.Supervised == settings.Systemd, s.Conf.Process.Supervised == settings.Upstart:
		err = errors.New("the service manager that supervised names did not start this process")
	}
	if err != nil {
		s.Log.Warn("cannot report that the server is ready", "error", err)
	}
}

func releaseParent() error {
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = os.Stderr.WriteString(readyMark)
	return errors.Join(err, unix.Dup2(int(null.Fd()), unix.Stderr), null.Close())
}

// Stopping says that a clean stop has begun.
func (s *Service) Stopping() {
	if s.Conf.Process.Manager() == settings.Systemd {
		_, _ = daemon.SdNotify(false, daemon.SdNotifyStopping) // The exit tells it too.
	}
}

// Close removes the pid file, unless the next server has written its own by now.
func (s *Service) Close() {
	if text, err := os.ReadFile(s.pidFile); err == nil && string(text) == fmt.Sprintln(os.Getpid()) {
		if err := os.Remove(s.pidFile); err != nil {
			s.Log.Warn("cannot remove pidfile", "error", err)
		}
	}
}
