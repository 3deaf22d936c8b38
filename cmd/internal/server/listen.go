package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/user"
	"strconv"
	"strings"
	"syscall"

	"github.com/cairndb/cairn/commands/settings"
)

// listenConfig leaves keepalive to the setting tcp-keepalive.
var listenConfig = net.ListenConfig{KeepAlive: -1}

// ErrNowhere reports settings that leave nothing to listen on.
var ErrNowhere = errors.New("there is nothing to listen on")

// ListenAll opens what port, tls-port and unixsocket ask for. The umask is for a socket whose mode is not given.
func ListenAll(conf *settings.Values, umask fs.FileMode) (listeners []net.Listener, _ error) {
	for i, port := range []int64{conf.Port, conf.TLS.Port} {
		if port == 0 || len(conf.Bind) == 0 {
			continue
		}
		opened, err := Listen(conf.Bind, port)
		if err != nil {
			closeListeners(listeners)
			return nil, err
		}
		for _, listener := range opened {
			if secure := i == 1; secure {
				listener = tlsListener{listener}
			}
			listeners = append(listeners, listener)
		}
	}
	if path := conf.Path(conf.Clients.UnixSocket); path != "" {
		listener, err := listenOnPath(path, cmp.Or(conf.Clients.UnixSocketMode, fs.ModePerm&^umask), conf.Clients.UnixSocketGroup)
		if err != nil {
			closeListeners(listeners)
			return nil, fmt.Errorf("cannot listen on unixsocket %s: %w", path, err)
		}
		listeners = append(listeners, listener)
	}
	if listeners == nil {
		return nil, ErrNowhere
	}
	return listeners, nil
}

// listenOnPath replaces a socket that a crash has left, but no other file, and no socket that is in use.
func listenOnPath(path string, mode fs.FileMode, group string) (net.Listener, error) {
	if limit := len(syscall.RawSockaddrUnix{}.Path); len(path) >= limit {
		return nil, fmt.Errorf("a socket's path must be shorter than %d bytes", limit)
	}
	if old, err := os.Lstat(path); err == nil && old.Mode().Type() == fs.ModeSocket {
		if probe, err := net.Dial("unix", path); err == nil {
			_ = probe.Close() // Nothing was sent.
		} else if errors.Is(err, syscall.ECONNREFUSED) {
			_ = os.Remove(path) // If it stays, Listen says so.
		}
	}
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(setGroup(path, group), os.Chmod(path, mode)); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

func setGroup(path, name string) error {
	if name == "" {
		return nil
	}
	group, err := user.LookupGroup(name)
	if err != nil {
		return err
	}
	id, err := strconv.Atoi(group.Gid)
	if err != nil {
		return err
	}
	return os.Chown(path, -1, id)
}

// Listen opens port on each of the addresses, which are in the form of Redis's
// bind directive.
func Listen(addresses []string, port int64) ([]net.Listener, error) {
	var listeners []net.Listener
	for _, address := range addresses {
		host, optional := strings.CutPrefix(address, "-")
		// Naming the family keeps a wildcard from taking the other family's port too.
		network := "tcp4"
		if strings.Contains(host, ":") {
			network = "tcp6"
		}
		if host == "*" || host == "::*" {
			host = ""
		}
		listener, err := listenConfig.Listen(context.Background(), network, net.JoinHostPort(host, strconv.FormatInt(port, 10)))
		switch {
		case err == nil:
			listeners = append(listeners, listener)
		case !optional || !isAbsent(err):
			closeListeners(listeners)
			return nil, &ListenError{address, port, err}
		}
	}
	if listeners == nil {
		return nil, &ListenError{strings.Join(addresses, " "), port, syscall.EADDRNOTAVAIL}
	}
	return listeners, nil
}

// isAbsent reports whether err means that the machine has no such address.
func isAbsent(err error) bool {
	return errors.Is(err, syscall.EADDRNOTAVAIL) || errors.Is(err, syscall.EAFNOSUPPORT) || errors.Is(err, syscall.EPROTONOSUPPORT)
}

// ListenError is a failure to listen on an address.
type ListenError struct {
	Address string
	Port    int64
	Err     error
}

func (e *ListenError) Error() string {
	cause := e.Err
	if errno, ok := errors.AsType[syscall.Errno](cause); ok {
		cause = errno
	}
	return fmt.Sprintf("cannot listen on port %d of %s: %v", e.Port, e.Address, cause)
}

func (e *ListenError) Unwrap() error { return e.Err }

func closeListeners(listeners []net.Listener) {
	for _, listener := range listeners {
		_ = listener.Close() // It fails only if it is closed already.
	}
}
