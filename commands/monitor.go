package commands

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

var _ = register(Spec{Name: "monitor", Arity: 1, Flags: adminFlags | keyless,
	Summary:     "Watch every command that the server runs.",
	Differences: "A command is shown as it starts, so commands of different clients may take effect in another order.", Session: monitorCommand})

// monitors are the sessions that have called MONITOR.
type monitors struct {
	count    atomic.Int64
	mu       sync.Mutex
	sessions []*Session
}

func monitorCommand(s *Session, _ Args, out *Reply) error {
	if s.nested() {
		return Error("ERR MONITOR isn't allowed for DENY BLOCKING client")
	}
	if !s.monitoring { // Redis quirk: a second MONITOR gets no reply.
		s.setMonitoring(true)
		out.OK()
	}
	return nil
}

func (s *Session) setMonitoring(on bool) {
	if on == s.monitoring {
		return
	}
	s.monitoring = on
	s.editProfile(func(p *clientProfile) { p.monitoring = on })
	m := &s.server.monitors
	m.mu.Lock()
	defer m.mu.Unlock()
	if on {
		m.sessions = append(m.sessions, s)
	} else {
		m.sessions = slices.DeleteFunc(m.sessions, func(other *Session) bool { return other == s })
	}
	m.count.Store(int64(len(m.sessions)))
}

// showToMonitors reports a command, unless it is an operator's.
func (s *Session) showToMonitors(c *command, args Args) {
	if c.Flags&Admin != 0 || s.monitoring && c.fullName == "reset" {
		return
	}
	now, source := time.Now(), s.remoteAddr
	if s.running != nil && s.running.fullName != "exec" {
		source = "lua"
	} else if s.isOnUnixSocket() {
		source = "unix:" + strings.TrimSuffix(source, ":0")
	}
	line := fmt.Appendf(nil, "+%d.%06d [%d %s]", now.Unix(), now.Nanosecond()/1000, s.tx.DB(), source)
	for _, arg := range redacted(c, args) {
		line = appendQuoted(append(line, ' '), arg)
	}
	line = append(line, "\r\n"...)
	m := &s.server.monitors
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, monitor := range m.sessions {
		monitor.push(line)
	}
}

// appendQuoted appends text in quotes, on one line of printable ASCII.
func appendQuoted(dst, text []byte) []byte {
	const special, escapes = "\\\"\n\r\t\a\b", `\"nrtab`
	dst = append(dst, '"')
	for _, c := range text {
		switch i := strings.IndexByte(special, c); {
		case i >= 0:
			dst = append(dst, '\\', escapes[i])
		case c < ' ' || c > '~':
			dst = fmt.Appendf(dst, `\x%02x`, c)
		default:
			dst = append(dst, c)
		}
	}
	return append(dst, '"')
}
