package commands

import (
	"fmt"
	"sync"
	"time"

	"github.com/cairndb/cairn/commands/acl"
)

// access is the server's users, and the record of what they were refused.
type access struct {
	users *acl.Directory
	log   acl.Log

	mu          sync.Mutex // held while the ACL file is read or written
	requirePass string     // as last given to the default user; needs mu
}

// aclCatalog is the command table, as rules see it.
var aclCatalog *acl.Catalog

func init() {
	commands := make([]acl.Command, len(commandTable.all))
	for id, c := range commandTable.all {
		commands[id] = acl.Command{Name: c.fullName, Categories: bitNames(c.categories(), categoryNames)}
		c.keyAccess = [2]acl.Access{accessOf(c.keyFlags(0)), accessOf(c.keyFlags(1))}
	}
	aclCatalog = acl.NewCatalog(commands)
}

func (a *access) init(requirePass string) {
	a.users, a.requirePass = acl.NewDirectory(aclCatalog, requirePass), requirePass
}

// followRequirePass follows a CONFIG SET that has succeeded. It is no settings
// hook, since undoing one could not bring back passwords that ACL SETUSER gave.
func (srv *Server) followRequirePass() {
	a := &srv.access
	a.mu.Lock()
	defer a.mu.Unlock()
	if password := srv.settings.Values().RequirePass; password != a.requirePass {
		a.requirePass = password
		a.users.SetDefaultPassword(password)
	}
}

// letsAnyoneIn reports whether a default user with these rules needs no AUTH.
func letsAnyoneIn(rules *acl.Rules) bool { return rules.Enabled() && rules.NoPass() }

func (s *Session) needsAuth() bool {
	return !s.authenticated && !letsAnyoneIn(s.server.access.users.Default.Rules())
}

// logOut makes the session the default user's, as a new one is.
func (s *Session) logOut() {
	user := s.server.access.users.Default
	s.become(user)
	s.authenticated = letsAnyoneIn(user.Rules())
}

func (s *Session) become(user *acl.User) {
	s.user, s.authenticated = user, true
	s.editProfile(func(p *clientProfile) { p.user = user })
	if user.Rules().Removed() { // Whoever deleted it has not seen this session.
		s.closing = true
	}
}

// authenticate leaves the session as it was if it fails.
func (s *Session) authenticate(name, password []byte) error {
	user := s.server.access.users.Find(string(name))
	if user == nil || !user.Rules().Accepts(password) {
		s.logRefusal(acl.DeniedAuth, s.aclContext(), s.args[0], name)
		return Error("WRONGPASS invalid username-password pair or user is disabled.")
	}
	s.become(user)
	return nil
}

// AuthenticateAs logs the session in as the user that a verified client certificate
// names. If that user is missing or disabled, the session stays as it was.
func (s *Session) AuthenticateAs(name string) {
	if user := s.server.access.users.Find(name); user != nil && user.Rules().Enabled() {
		s.become(user)
	} else {
		s.logRefusal(acl.DeniedCertificate, "toplevel", []byte(name), []byte(name))
	}
}

func (s *Session) aclContext() string {
	if s.multi.open {
		return "multi"
	}
	return "toplevel"
}

func (s *Session) logRefusal(reason acl.Reason, context string, object, user []byte) {
	if !s.waiter.served {
		s.publishProfile()
	}
	bounded := func(text []byte) string { return string(text[:min(len(text), acl.MaxLoggedBytes)]) }
	refusal := acl.Refusal{Reason: reason, Context: context, Object: bounded(object), User: bounded(user)}
	s.server.access.log.Add(refusal, s.describe(), time.Now(), s.settings.Values().ACL.LogMaxLen)
}

// restrictions returns the rules of the session's user, or nil if they allow everything. Replay has no user.
func (s *Session) restrictions() *acl.Rules {
	if s.user != nil {
		if rules := s.user.Rules(); !rules.Unrestricted() {
			return rules
		}
	}
	return nil
}

// judge checks a call against rules, and has no other effect.
func (s *Session) judge(rules *acl.Rules, c *command, args Args, readsAnyKey bool) acl.Verdict {
	call := acl.Call{ID: c.id, Args: args, Public: c.Flags&NoAuth != 0, ReadsAnyKey: readsAnyKey}
	switch c.fullName {
	case "publish", "spublish":
		call.Channels = 1
	case "subscribe", "ssubscribe", "psubscribe":
		call.Channels, call.Patterns = len(args)-1, c.Name == "psubscribe"
	case "sunsubscribe": // Its keys are channels, and anyone may leave those.
	default:
		call.Keys, call.KeyAccess = c.Keys.appendPositions(s.judgedKeys[:0], args), c.keyAccess
		if flags := c.variableKeyFlags(args); flags != nil {
			call.KeyAccess[0] = accessOf(flags)
		}
		if len(call.Keys) <= maxKeptKeys {
			s.judgedKeys = call.Keys
		}
	}
	return rules.Check(&call)
}

// refusal says why the session's user may not make a call, and logs that.
func (s *Session) refusal(c *command, args Args, context string) acl.Reason {
	rules := s.restrictions()
	if rules == nil {
		return acl.Allowed
	}
	v := s.judge(rules, c, args, false)
	switch v.Reason {
	case acl.Allowed:
	case acl.DeniedCommand:
		s.logRefusal(v.Reason, context, []byte(c.fullName), []byte(s.user.Name))
	default:
		s.logRefusal(v.Reason, context, args[v.At], []byte(s.user.Name))
	}
	return v.Reason
}

func refusalText(reason acl.Reason, user *acl.User, c *command) string {
	if reason == acl.DeniedCommand {
		return fmt.Sprintf("User %s has no permissions to run the '%s' command", user.Name, c.fullName)
	}
	return "No permissions to access a " + reason.String()
}

// permit checks a client's command: when it arrives, and again after it has waited.
func (s *Session) permit(c *command, args Args) error {
	if reason := s.refusal(c, args, s.aclContext()); reason != acl.Allowed {
		return Error("NOPERM " + refusalText(reason, s.user, c))
	}
	return nil
}

// permitQueued checks a command again when EXEC reaches it.
func (s *Session) permitQueued(c *command, args Args) error {
	const changed = "NOPERM ACLs rules changed between the moment the transaction was accumulated and the EXEC call. " +
		"This command is no longer allowed for the following reason: no permission to "
	switch s.refusal(c, args, "multi") {
	case acl.Allowed:
		return nil
	case acl.DeniedCommand:
		return Error(changed + "execute the command or subcommand")
	case acl.DeniedKey:
		return Error(changed + "touch the specified keys")
	default:
		return Error(changed + "access one of the channels used as arguments")
	}
}

// permitScripted checks a command that a script or a function calls.
func (s *Session) permitScripted(c *command, args Args) error {
	if reason := s.refusal(c, args, "lua"); reason != acl.Allowed {
		return Error("ERR ACL failure in script: " + refusalText(reason, s.user, c))
	}
	return nil
}

// wouldPermit is permit without the entry in the log.
func (s *Session) wouldPermit(c *command, args Args) bool {
	rules := s.restrictions()
	return rules == nil || s.judge(rules, c, args, false).Reason == acl.Allowed
}

// guardSort keeps BY and GET, whose keys come from the data, to users who may read every key.
func guardSort(s *Session, args Args) error {
	if err := guardSortSlot(s, args); err != nil {
		return err
	}
	rules := s.restrictions()
	if rules == nil {
		return nil
	}
	// The handler reports a mistake that comes before the first such option.
	q, _, _ := parseSort(args, s.running.Flags&ReadOnly != 0, nil)
	if q.firstLookup == "" || s.judge(rules, s.running, args, true).Reason == acl.Allowed {
		return nil
	}
	return Error("ERR " + q.firstLookup + " option of SORT denied due to insufficient ACL permissions.")
}

// dropTrespassers follows a change to the users. It closes the connections whose user
// is gone, or may no longer use a channel that they listen to.
func (s *Session) dropTrespassers() {
	for _, other := range s.server.listSessions() {
		if user := other.readProfile().user; user != nil && user.Rules().Removed() {
			s.disconnect(other)
		}
	}
	for _, other := range s.server.broker.trespassers() {
		s.disconnect(other)
	}
}

// trespassers returns each listener whose user lacks one of its topics, once for each such topic.
func (b *broker) trespassers() (found []*Session) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, topics := range b.topics {
		for _, t := range topics {
			name := []byte(t.name)
			for _, s := range t.listeners {
				if user := s.readProfile().user; user != nil && !user.Rules().MayUseChannel(name, t.kind == channelPattern) {
					found = append(found, s)
				}
			}
		}
	}
	return found
}
