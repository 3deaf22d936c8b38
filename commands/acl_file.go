package commands

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/cairndb/cairn/commands/acl"
	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/compat/conf"
)

const errNoACLFile = Error("ERR This Redis instance is not configured to use an ACL file. You may want to specify users via the ACL SETUSER " +
	"command and then issue a CONFIG REWRITE (assuming you have a Redis configuration file set) in order to store users in the Redis configuration.")

// ReadUsers returns the users that the settings give, in "user" lines or in the ACL file.
func ReadUsers(values *settings.Values) (acl.Roster, error) {
	parser := acl.Parser{Catalog: aclCatalog, AllChannels: values.ACL.AllChannels}
	switch {
	case values.ACL.File == "":
		return parser.Define(values.ACL.Users)
	case len(values.ACL.Users) > 0:
		return nil, values.ACL.Users[0].Errorf("cannot be used together with aclfile; keep the users in one place")
	}
	data, err := os.ReadFile(values.Path(values.ACL.File))
	if err != nil {
		return nil, fmt.Errorf("cannot read aclfile: %w", err)
	}
	return parser.ParseFile(values.ACL.File, data)
}

// SetUsers replaces the server's users. Until it is called there is only the default user, with requirepass.
func (srv *Server) SetUsers(roster acl.Roster) {
	password := srv.settings.Values().RequirePass
	srv.access.users.Replace(roster, password)
	switch rules := roster[acl.DefaultName]; {
	case rules == nil && password == "" && (len(roster) > 0 || srv.settings.Values().ACL.File != ""):
		srv.Log.Warn("a client that does not log in may do anything; to stop that, add the line \"user default off\" or set requirepass")
	case rules != nil && password != "" && (rules.NoPass() || !rules.Accepts([]byte(password))):
		srv.Log.Warn("requirepass has no effect, because the rules of the user \"default\" replace it", "needs_password", !letsAnyoneIn(rules))
	}
}

func aclLoad(s *Session, _ Args, out *Reply) error {
	values := s.settings.Values()
	if values.ACL.File == "" {
		return errNoACLFile
	}
	s.server.access.mu.Lock()
	defer s.server.access.mu.Unlock()
	roster, err := ReadUsers(values)
	if err != nil {
		return Error("ERR " + strings.ReplaceAll(err.Error(), "\n", ". ") +
			". WARNING: ACL errors detected, no change to the previously active ACL rules was performed")
	}
	s.server.SetUsers(roster)
	s.dropTrespassers()
	out.OK()
	return nil
}

func aclSave(s *Session, _ Args, out *Reply) error {
	values, a := s.settings.Values(), &s.server.access
	path := values.Path(values.ACL.File)
	if path == "" {
		return errNoACLFile
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := conf.WriteFile(path, []byte(strings.Join(a.users.Roster().Lines(), "\n")+"\n")); err != nil {
		s.server.Log.Warn("cannot save the ACL file", "path", path, "error", err)
		return Error("ERR There was an error trying to save the ACLs. Please check the server logs for more information")
	}
	out.OK()
	return nil
}

// CONFIG REWRITE saves the users, unless they have a file of their own.
var _ = onRewrite(func(srv *Server, values *settings.Values) {
	if values.ACL.Users = nil; values.ACL.File != "" {
		return
	}
	roster := srv.access.users.Roster()
	// A line for the default user would override requirepass, even after an edit of that.
	if slices.Equal(roster[acl.DefaultName].Words(), aclCatalog.DefaultRules(values.RequirePass).Words()) &&
		!slices.Contains(values.ACL.Included, acl.DefaultName) {
		delete(roster, acl.DefaultName)
	}
	// Only a later line keeps an included file from bringing back a user who was deleted.
	for _, name := range values.ACL.Included {
		if roster[name] == nil {
			roster[name], _ = acl.Parser{Catalog: aclCatalog}.Apply(nil) // No rule can be wrong.
		}
	}
	for _, name := range roster.Names() {
		values.ACL.Users = append(values.ACL.Users, conf.Directive{Name: "user", Args: append([]string{name}, roster[name].Words()...)})
	}
})
