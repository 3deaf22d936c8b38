package commands

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const clientFlags = NoScript | Loading | Stale

var _ = register(Spec{Name: "client", Arity: -2, Summary: "Inspect and manage connections.", Subcommands: []Spec{
	{Name: "id", Arity: 2, Flags: clientFlags, ACL: aclConnection,
		Summary: "Return the connection's id.", Session: clientID},
	{Name: "getname", Arity: 2, Flags: clientFlags, ACL: aclConnection,
		Summary: "Return the connection's name.", Session: clientGetName},
	{Name: "setname", Arity: 3, Flags: clientFlags, ACL: aclConnection, Usage: "<name>",
		Summary: "Name the connection.", Session: clientSetName},
	{Name: "setinfo", Arity: 4, Flags: clientFlags, ACL: aclConnection, Usage: "(LIB-NAME|LIB-VER) <value>",
		Summary: "Record the client library's name or version.", Session: clientSetInfo},
	{Name: "info", Arity: 2, Flags: clientFlags, ACL: aclConnection,
		Summary: "Describe the connection.", Differences: clientLineDifferences, Session: clientInfo},
	{Name: "list", Arity: -2, Flags: Admin | clientFlags, ACL: aclConnection, Usage: "[TYPE <type> | ID <id> ...]",
		Summary: "Describe every connection.", Differences: clientLineDifferences, Session: clientList},
	{Name: "kill", Arity: -3, Flags: Admin | clientFlags, ACL: aclConnection,
		Usage:   "<ip:port> | (ID|ADDR|LADDR|TYPE|USER|MAXAGE|SKIPME) <value> ...",
		Summary: "Close the connections that match.", Session: clientKill},
	clientUnblockSpec,
	{Name: "unpause", Arity: 2, Flags: Admin | clientFlags, ACL: aclConnection,
		Summary: "Make sure that no client is paused.", Differences: "There is no CLIENT PAUSE, so none ever is.", Session: clientUnpause},
}})

const clientLineDifferences = "The fields about file descriptors, buffers, threads and totals are left out."

const errClientName = Error("ERR Client names cannot contain spaces, newlines or special characters.")

// isClientLabel reports whether text can stand in a line of CLIENT LIST.
func isClientLabel(text []byte) bool {
	return !slices.ContainsFunc(text, func(c byte) bool { return c < '!' || c > '~' })
}

func (s *Session) setName(name string) { s.editProfile(func(p *clientProfile) { p.name = name }) }

func clientID(s *Session, _ Args, out *Reply) error {
	out.Int(s.id)
	return nil
}

func clientGetName(s *Session, _ Args, out *Reply) error {
	if name := s.readProfile().name; name != "" {
		out.BulkString(name)
	} else {
		out.Null()
	}
	return nil
}

func clientSetName(s *Session, args Args, out *Reply) error {
	if !isClientLabel(args[2]) {
		return errClientName
	}
	s.setName(string(args[2]))
	out.OK()
	return nil
}

func clientSetInfo(s *Session, args Args, out *Reply) error {
	switch {
	case !args.Is(2, "lib-name") && !args.Is(2, "lib-ver"):
		return Error(fmt.Sprintf("ERR Unrecognized option '%s'", wholeExcerpt(args[2])))
	case !isClientLabel(args[3]):
		return Error(fmt.Sprintf("ERR %s cannot contain spaces, newlines or special characters.", wholeExcerpt(args[2])))
	case args.Is(2, "lib-name"):
		s.editProfile(func(p *clientProfile) { p.libName = string(args[3]) })
	default:
		s.editProfile(func(p *clientProfile) { p.libVersion = string(args[3]) })
	}
	out.OK()
	return nil
}

func clientUnpause(_ *Session, _ Args, out *Reply) error {
	out.OK()
	return nil
}

func clientInfo(s *Session, _ Args, out *Reply) error {
	s.publishProfile()
	out.Verbatim(s.describe())
	return nil
}

func clientList(s *Session, args Args, out *Reply) error {
	sessions := s.server.listSessions()
	switch {
	case len(args) == 2:
	case len(args) == 4 && args.Is(2, "type"):
		normal, err := parseClientType(args, 3)
		if err != nil {
			return err
		}
		if !normal {
			sessions = nil
		}
	case len(args) > 3 && args.Is(2, "id"):
		byID := map[int64]*Session{}
		for _, other := range sessions {
			byID[other.id] = other
		}
		sessions = nil
		for i := 3; i < len(args); i++ {
			id, err := args.Int(i)
			if err != nil {
				return Error("ERR Invalid client ID")
			}
			if other := byID[id]; other != nil {
				sessions = append(sessions, other)
			}
		}
	default:
		return errSyntax
	}
	s.publishProfile()
	var lines strings.Builder
	for _, other := range sessions {
		lines.WriteString(other.describe())
	}
	out.Verbatim(lines.String())
	return nil
}

// parseClientType reports whether argument i names the type that every client has.
func parseClientType(args Args, i int) (normal bool, err error) {
	if args.Is(i, "master") || args.Is(i, "replica") || args.Is(i, "slave") || args.Is(i, "pubsub") {
		return false, nil
	}
	if !args.Is(i, "normal") {
		return false, Error(fmt.Sprintf("ERR Unknown client type '%s'", wholeExcerpt(args[i])))
	}
	return true, nil
}

// describe returns the session's line in CLIENT LIST. Any goroutine may call it.
func (s *Session) describe() string {
	p, age, last := s.readProfile(), time.Since(s.created), "NULL"
	if p.lastCommand != nil {
		last = p.lastCommand.fullName
	}
	return fmt.Sprintf("id=%d addr=%s laddr=%s name=%s age=%d idle=%d flags=N db=%d sub=0 psub=0 ssub=0 multi=-1 watch=0 "+
		"cmd=%s user=%s redir=-1 resp=%d lib-name=%s lib-ver=%s\n",
		s.id, s.remoteAddr, s.localAddr, p.name, age/time.Second, (age-p.activeAfter)/time.Second, p.db,
		last, defaultUser, p.protocol, p.libName, p.libVersion)
}

// clientFilter selects sessions for CLIENT KILL. A zero field selects all.
type clientFilter struct {
	id, minAgeSeconds     int64
	remoteAddr, localAddr []byte
	otherType             bool
	skip                  *Session
}

func (f clientFilter) matches(s *Session) bool {
	return s != f.skip && !f.otherType && (f.id == 0 || f.id == s.id) &&
		(f.remoteAddr == nil || string(f.remoteAddr) == s.remoteAddr) &&
		(f.localAddr == nil || string(f.localAddr) == s.localAddr) &&
		int64(time.Since(s.created)/time.Second) >= f.minAgeSeconds
}

func parseClientFilter(s *Session, args Args) (f clientFilter, err error) {
	if len(args) == 3 {
		return clientFilter{remoteAddr: append([]byte{}, args[2]...)}, nil
	}
	f.skip = s
	for i := 2; i < len(args); i += 2 {
		switch value := i + 1; {
		case value == len(args):
			return f, errSyntax
		case args.Is(i, "id"):
			if f.id, err = args.Int(value); err != nil || f.id < 1 {
				return f, Error("ERR client-id should be greater than 0")
			}
		case args.Is(i, "maxage"):
			if f.minAgeSeconds, err = args.Int(value); err != nil {
				return f, Error("ERR maxage is not an integer or out of range")
			}
			if f.minAgeSeconds < 1 {
				return f, Error("ERR maxage should be greater than 0")
			}
		case args.Is(i, "type"):
			normal, err := parseClientType(args, value)
			if err != nil {
				return f, err
			}
			f.otherType = !normal
		case args.Is(i, "addr"):
			f.remoteAddr = append([]byte{}, args[value]...)
		case args.Is(i, "laddr"):
			f.localAddr = append([]byte{}, args[value]...)
		case args.Is(i, "user"):
			if string(args[value]) != defaultUser {
				return f, Error(fmt.Sprintf("ERR No such user '%s'", wholeExcerpt(args[value])))
			}
		case args.Is(i, "skipme") && args.Is(value, "yes"):
			f.skip = s
		case args.Is(i, "skipme") && args.Is(value, "no"):
			f.skip = nil
		default:
			return f, errSyntax
		}
	}
	return f, nil
}

func clientKill(s *Session, args Args, out *Reply) error {
	filter, err := parseClientFilter(s, args)
	if err != nil {
		return err
	}
	var killed int64
	for _, other := range s.server.listSessions() {
		switch {
		case !filter.matches(other):
			continue
		case other == s:
			s.closing = true
		case other.link == nil:
			continue // An in-process session has no connection to close.
		default:
			other.link.Close()
			s.server.forget(other)
		}
		killed++
	}
	switch {
	case len(args) > 3:
		out.Int(killed)
	case killed == 0:
		return Error("ERR No such client")
	default:
		out.OK()
	}
	return nil
}
