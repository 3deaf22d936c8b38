package server

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"syscall"
)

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
		listener, err := net.Listen(network, net.JoinHostPort(host, strconv.FormatInt(port, 10)))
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
