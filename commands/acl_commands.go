package commands

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/cairndb/cairn/commands/acl"
)

const (
	aclOpenFlags  = NoScript | Loading | Stale | keyless
	aclAdminFlags = aclOpenFlags | Admin
)

var _ = register(Spec{Name: "acl", Arity: -2, Summary: "Manage users and their permissions.", Subcommands: []Spec{
	{Name: "setuser", Arity: -3, Flags: aclAdminFlags, Usage: "<user> [<rule> ...]",
		Summary: "Create or change a user.",
		Differences: "See [security](security.md). An error shows no password or hash. An empty name, and a first argument with a space in it, " +
			"are refused, as neither could be saved.", Session: aclSetUser},
	{Name: "getuser", Arity: 3, Flags: aclAdminFlags, Usage: "<user>", Summary: "Describe a user.", Session: aclGetUser},
	{Name: "deluser", Arity: -3, Flags: aclAdminFlags, Usage: "<user> [<user> ...]",
		Summary: "Delete users, and close their connections.", Session: aclDelUser},
	{Name: "list", Arity: 2, Flags: aclAdminFlags, Summary: "Describe every user, as lines of an ACL file.", Session: aclListUsers},
	{Name: "users", Arity: 2, Flags: aclAdminFlags, Summary: "List the users' names.", Session: aclUsers},
	{Name: "whoami", Arity: 2, Flags: aclOpenFlags, Summary: "Return the connection's user.", Session: aclWhoAmI},
	{Name: "cat", Arity: -2, Flags: aclOpenFlags, Usage: "[<category>]", Summary: "List the categories, or the commands in one.", Session: aclCat},
	{Name: "genpass", Arity: -2, Flags: aclOpenFlags, Usage: "[<bits>]", Summary: "Return a random password, of 256 bits by default.", Session: aclGenPass},
	{Name: "log", Arity: -2, Flags: aclAdminFlags, Usage: "[<count> | RESET]",
		Summary: "Return the latest refusals, or forget them.", Differences: "A key, channel or user name is cut at 4 KB.", Session: aclLog},
	{Name: "dryrun", Arity: -4, Flags: aclAdminFlags, Usage: "<user> <command> [<arg> ...]",
		Summary: "Say whether a user may run a command.", Session: aclDryRun},
	{Name: "load", Arity: 2, Flags: aclAdminFlags, Summary: "Replace the users with those of the ACL file.",
		Differences: "If the file has no `default` user, `requirepass` still applies.", Session: aclLoad},
	{Name: "save", Arity: 2, Flags: aclAdminFlags, Summary: "Write the users to the ACL file.",
		Differences: "The file becomes readable by its owner only.", Session: aclSave},
}})

func argTexts(args Args) []string {
	texts := make([]string, len(args))
	for i, arg := range args {
		texts[i] = string(arg)
	}
	return texts
}

func aclSetUser(s *Session, args Args, out *Reply) error {
	if err := s.server.access.users.Set(string(args[2]), s.settings.Values().ACL.AllChannels, argTexts(args[3:])...); err != nil {
		return Error("ERR " + err.Error())
	}
	s.dropTrespassers()
	out.OK()
	return nil
}

func aclDelUser(s *Session, args Args, out *Reply) error {
	deleted, err := s.server.access.users.Delete(argTexts(args[2:])...)
	if err != nil {
		return Error("ERR " + err.Error())
	}
	s.dropTrespassers()
	out.Int(int64(deleted))
	return nil
}

func aclGetUser(s *Session, args Args, out *Reply) error {
	user := s.server.access.users.Find(string(args[2]))
	if user == nil {
		out.Null()
		return nil
	}
	rules := user.Rules()
	flags, selectors := rules.Flags(), rules.Selectors()
	out.Map(6)
	out.BulkString("flags")
	out.Set(len(flags))
	for _, flag := range flags {
		out.BulkString(flag)
	}
	out.BulkString("passwords")
	writeTexts(out, rules.PasswordHashes())
	writeSelector(out, &selectors[0])
	out.BulkString("selectors")
	out.Array(len(selectors) - 1)
	for i := 1; i < len(selectors); i++ {
		out.Map(3)
		writeSelector(out, &selectors[i])
	}
	return nil
}

func writeSelector(out *Reply, s *acl.Selector) {
	writeTextField(out, "commands", strings.Join(s.CommandRules(), " "))
	writeTextField(out, "keys", strings.Join(s.KeyRules(), " "))
	writeTextField(out, "channels", strings.Join(s.ChannelRules(), " "))
}

func aclListUsers(s *Session, _ Args, out *Reply) error {
	writeTexts(out, s.server.access.users.Roster().Lines())
	return nil
}

func aclUsers(s *Session, _ Args, out *Reply) error {
	writeTexts(out, s.server.access.users.Roster().Names())
	return nil
}

func aclWhoAmI(s *Session, _ Args, out *Reply) error {
	if s.user == nil {
		out.Null()
	} else {
		out.BulkString(s.user.Name)
	}
	return nil
}

func aclCat(_ *Session, args Args, out *Reply) error {
	names, known := acl.Categories, true
	if len(args) > 3 {
		return errSubcommandSyntax(args)
	}
	if len(args) == 3 {
		names, known = aclCatalog.InCategory(string(args[2]))
	}
	if !known {
		return Error(fmt.Sprintf("ERR Unknown category '%s'", excerpt(args[2], maxExcerptBytes)))
	}
	writeTexts(out, names)
	return nil
}

func aclGenPass(_ *Session, args Args, out *Reply) (err error) {
	const maxBits = 4096
	bits := int64(256)
	if len(args) > 3 {
		return errSubcommandSyntax(args)
	}
	if len(args) == 3 {
		if bits, err = args.Int(2); err != nil {
			return err
		}
	}
	if bits < 1 || bits > maxBits {
		return Error(fmt.Sprintf("ERR ACL GENPASS argument must be the number of bits for the output password, a positive number up to %d", maxBits))
	}
	random := make([]byte, (bits+7)/8)
	_, _ = rand.Read(random) // It never fails.
	out.BulkString(hex.EncodeToString(random)[:(bits+3)/4])
	return nil
}

func aclLog(s *Session, args Args, out *Reply) (err error) {
	log, count := &s.server.access.log, int64(10)
	switch {
	case len(args) > 3:
		return errSubcommandSyntax(args)
	case args.Is(2, "reset"):
		log.Clear()
		out.OK()
		return nil
	case len(args) == 3:
		if count, err = args.Int(2); err != nil {
			return err
		}
	}
	entries := log.Latest(count)
	out.Array(len(entries))
	for _, e := range entries {
		out.Map(10)
		writeIntField(out, "count", e.Count)
		writeTextField(out, "reason", e.Reason.String())
		writeTextField(out, "context", e.Context)
		writeTextField(out, "object", e.Object)
		writeTextField(out, "username", e.User)
		out.BulkString("age-seconds")
		out.Double(float64(time.Since(e.Updated).Milliseconds()) / 1000)
		writeTextField(out, "client-info", strings.TrimSuffix(e.Client, "\n"))
		writeIntField(out, "entry-id", e.ID)
		writeIntField(out, "timestamp-created", e.Created.UnixMilli())
		writeIntField(out, "timestamp-last-updated", e.Updated.UnixMilli())
	}
	return nil
}

func aclDryRun(s *Session, args Args, out *Reply) error {
	user, call := s.server.access.users.Find(string(args[2])), args[3:]
	c, err := s.resolve(call)
	switch {
	case user == nil:
		return Error(fmt.Sprintf("ERR User '%s' not found", wholeExcerpt(args[2])))
	case err != nil:
		return Error(fmt.Sprintf("ERR Command '%s' not found", wholeExcerpt(call[0])))
	case !c.accepts(len(call)):
		return errArity(c.fullName)
	}
	switch v := s.judge(user.Rules(), c, call, false); v.Reason {
	case acl.Allowed:
		out.OK()
	case acl.DeniedCommand:
		out.BulkString(refusalText(v.Reason, user, c))
	default:
		out.BulkString(fmt.Sprintf("User %s has no permissions to access the '%s' %s", user.Name, call[v.At], v.Reason))
	}
	return nil
}
