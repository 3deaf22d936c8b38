package commands

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cairndb/cairn/commands/acl"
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
		Summary: "End a pause.", Session: clientUnpause},
	{Name: "pause", Arity: -3, Flags: Admin | clientFlags, ACL: aclConnection, Usage: "<milliseconds> [WRITE|ALL]",
		Summary: "Hold back all commands, or those that write, and expiry with them.", Session: clientPause},
	{Name: "reply", Arity: 3, Flags: clientFlags, ACL: aclConnection, Usage: "(ON|OFF|SKIP)",
		Summary: "Turn replies on or off, or drop the next one.", Session: clientReply},
	{Name: "no-evict", Arity: 3, Flags: Admin | clientFlags, ACL: aclConnection, Usage: "(ON|OFF)",
		Summary: "Mark the connection as one not to close to free memory.", Session: clientNoEvict},
	{Name: "no-touch", Arity: 3, Flags: clientFlags, ACL: aclConnection, Usage: "(ON|OFF)",
		Summary: "Keep the connection's commands from holding keys in memory for longer.", Session: clientNoTouch},
	{Name: "tracking", Arity: -3, Flags: clientFlags, ACL: aclConnection,
		Usage:       "(ON|OFF) [REDIRECT <id>] [BCAST] [PREFIX <prefix> ...] [OPTIN|OPTOUT] [NOLOOP]",
		Summary:     "Be told when keys that the client may have cached change.",
		Differences: "SWAPDB invalidates everything. BCAST sends each transaction's keys at once, without waiting for others'.", Session: clientTracking},
	{Name: "caching", Arity: 3, Flags: clientFlags, ACL: aclConnection, Usage: "(YES|NO)",
		Summary: "Say whether to track the next command's keys, under OPTIN or OPTOUT.", Session: clientCaching},
	{Name: "getredir", Arity: 2, Flags: clientFlags, ACL: aclConnection,
		Summary: "Return the id of the client that hears this one's invalidations.", Session: clientGetRedir},
	{Name: "trackinginfo", Arity: 2, Flags: clientFlags, ACL: aclConnection,
		Summary: "Describe the connection's tracking.", Session: clientTrackingInfo},
}})

const clientLineDifferences = "The fields about file descriptors, input buffers and threads are left out."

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

// parseSwitch parses ON or OFF.
func parseSwitch(args Args, i int) (on bool, err error) {
	if !args.Is(i, "on") && !args.Is(i, "off") {
		return false, errSyntax
	}
	return args.Is(i, "on"), nil
}

func clientNoEvict(s *Session, args Args, out *Reply) error {
	on, err := parseSwitch(args, 2)
	if err == nil {
		s.editProfile(func(p *clientProfile) { p.noEvict = on })
		out.OK()
	}
	return err
}

func clientNoTouch(s *Session, args Args, out *Reply) error {
	on, err := parseSwitch(args, 2)
	if err == nil {
		s.tx.SetTouch(!on)
		s.editProfile(func(p *clientProfile) { p.noTouch = on })
		out.OK()
	}
	return err
}

func clientReply(s *Session, args Args, out *Reply) error {
	on, err := parseSwitch(args, 2)
	switch {
	case err == nil:
		s.muted, s.repliesToSkip = !on, 0
	case !args.Is(2, "skip"):
		return err
	case !s.muted || s.repliesToSkip > 0: // Not under OFF.
		s.muted, s.repliesToSkip = true, 2
	}
	out.OK()
	return nil
}

func (s *Session) resetClientModes() {
	s.muted, s.repliesToSkip = false, 0
	s.tx.SetTouch(true)
	s.routing.asking, s.routing.readOnly = false, false
	s.editProfile(func(p *clientProfile) { p.noEvict, p.noTouch, p.readOnly = false, false, false })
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
		kind, err := parseClientType(args, 3)
		if err != nil {
			return err
		}
		sessions = slices.DeleteFunc(sessions, func(other *Session) bool { return other.clientType() != kind })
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

func parseClientType(args Args, i int) (string, error) {
	for _, kind := range []string{"normal", "pubsub", "master", "replica", "slave"} {
		if args.Is(i, kind) {
			return strings.Replace(kind, "slave", "replica", 1), nil
		}
	}
	return "", Error(fmt.Sprintf("ERR Unknown client type '%s'", wholeExcerpt(args[i])))
}

func (s *Session) clientType() string {
	if s.feeding.Load() {
		return "replica"
	}
	if s.applier != nil {
		return "master"
	}
	if s.subscribed.Load() {
		return "pubsub"
	}
	return "normal"
}

// describe returns the session's line in CLIENT LIST. Any goroutine may call it.
func (s *Session) describe() string {
	p, t, age, last := s.readProfile(), s.server.tracking.describe(s), time.Since(s.created), "NULL"
	if p.lastCommand != nil {
		last = p.lastCommand.fullName
	}
	user := "(superuser)"
	if p.user != nil {
		user = p.user.Name
	}
	flags := strings.Join(shownLabels([]labelled{
		{"O", p.monitoring}, {"S", s.feeding.Load()}, {"M", s.applier != nil}, {"P", s.subscribed.Load()}, {"x", p.queued >= 0}, {"b", s.isBlocked() || s.paused.Load()},
		{"t", t.on}, {"R", t.brokenRedirect}, {"B", t.broadcast}, {"d", s.watchBroken.Load()}, {"U", s.isOnUnixSocket()}, {"r", p.readOnly}, {"e", p.noEvict}, {"T", p.noTouch},
	}), "")
	return fmt.Sprintf("id=%d addr=%s laddr=%s name=%s age=%d idle=%d flags=%s db=%d sub=%d psub=%d ssub=%d multi=%d watch=%d "+
		"multi-mem=%d omem=%d cmd=%s user=%s redir=%d resp=%d lib-name=%s lib-ver=%s tot-net-in=%d tot-net-out=%d tot-cmds=%d\n",
		s.id, s.remoteAddr, s.localAddr, p.name, age/time.Second, (age-p.activeAfter)/time.Second, cmp.Or(flags, "N"), p.db,
		p.topics[plainChannel], p.topics[channelPattern], p.topics[shardChannel], p.queued, p.watched,
		p.queuedBytes, s.outbox.size()+s.unsent.Load(), last, user, t.shownRedirect(), p.protocol, p.libName, p.libVersion,
		p.inputBytes, p.outputBytes, p.commandsRun)
}

// clientFilter selects sessions for CLIENT KILL. A zero field selects all.
type clientFilter struct {
	id, minAgeSeconds     int64
	remoteAddr, localAddr []byte
	kind                  string
	skip                  *Session
	user                  *acl.User
}

func (f clientFilter) matches(s *Session) bool {
	return s != f.skip && (f.kind == "" || f.kind == s.clientType()) && (f.id == 0 || f.id == s.id) &&
		(f.user == nil || f.user == s.readProfile().user) &&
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
			if f.kind, err = parseClientType(args, value); err != nil {
				return f, err
			}
		case args.Is(i, "addr"):
			f.remoteAddr = append([]byte{}, args[value]...)
		case args.Is(i, "laddr"):
			f.localAddr = append([]byte{}, args[value]...)
		case args.Is(i, "user"):
			if f.user = s.server.access.users.Find(string(args[value])); f.user == nil {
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
		if filter.matches(other) && s.disconnect(other) {
			killed++
		}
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

// disconnect closes a session's connection, if it has one: at once, or after the reply if it is s itself.
func (s *Session) disconnect(other *Session) bool {
	switch {
	case other == s:
		s.closing = true
	case other.link == nil:
		return false
	default:
		other.gone.Store(true)
		other.link.Close()
		s.server.forget(other)
	}
	return true
}
