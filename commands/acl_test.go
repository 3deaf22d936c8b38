package commands

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cairndb/cairn/commands/settings"
)

// loggedIn returns a client of a user that needs no password.
func loggedIn(t *testing.T, admin coreClient, user, rules string) coreClient {
	t.Helper()
	admin.expect("ACL SETUSER "+user+" on nopass "+rules, "OK")
	c := newCoreClient(t, admin.server, nil)
	c.expect("AUTH "+user+" any", "OK")
	return c
}

func TestLosingAUserOrAChannelClosesConnections(t *testing.T) {
	admin := newCoreClient(t, newCoreServer(t), nil)
	kept, dropped, byPattern := loggedIn(t, admin, "u", "+@all &a &b*"), loggedIn(t, admin, "u", ""), loggedIn(t, admin, "u", "")
	kept.expect("SUBSCRIBE b1", "subscribe b1 1")
	dropped.expect("SSUBSCRIBE a", "ssubscribe a 1")
	byPattern.expect("PSUBSCRIBE b*", "psubscribe b. 1")
	admin.expect("ACL SETUSER u resetchannels &b?", "OK")
	if kept.link.closed || !dropped.link.closed || !byPattern.link.closed {
		t.Errorf("closed: %v, %v, %v; want the last two", kept.link.closed, dropped.link.closed, byPattern.link.closed)
	}

	other, self := loggedIn(t, admin, "v", "+@all"), loggedIn(t, admin, "w", "+@all")
	admin.expect("CLIENT KILL USER v", "1")
	self.expect("ACL DELUSER u w nobody", "2")
	if !other.link.closed || !kept.link.closed || !self.Closing() || admin.link.closed {
		t.Errorf("closed: %v, %v, %v, %v; want all but the last", other.link.closed, kept.link.closed, self.Closing(), admin.link.closed)
	}
	// A new user of the same name gives the old connection nothing.
	admin.expect("ACL SETUSER u on nopass +@all ~*", "OK")
	kept.expect("GET k", "NOPERM .*")
}

func TestABlockedCommandIsCheckedAgain(t *testing.T) {
	admin := newCoreClient(t, newCoreServer(t), nil)
	c := loggedIn(t, admin, "u", "+@all ~q")
	c.Do(toArgs("BLPOP", "q", "0"))
	admin.expect("ACL SETUSER u resetkeys", "OK")
	admin.expect("RPUSH q job", "1")
	if !c.Resume() || !strings.HasPrefix(string(c.Take()), "-NOPERM") {
		t.Error("the blocked command was not refused")
	}
	admin.expect("LLEN q", "1")
	admin.expect("INFO commandstats", ".*cmdstat_blpop:calls=0,.*rejected_calls=1,failed_calls=0.*")
	admin.expect("INFO stats", ".*acl_access_denied_key:1\r.*")
}

func TestPermissionChecksAllocateNothing(t *testing.T) {
	admin := newCoreClient(t, newCoreServer(t), nil)
	c := loggedIn(t, admin, "u", "+@all -debug ~a* %R~b* (+set ~c*)")
	for _, args := range []Args{toArgs("SET", "c", "v"), toArgs("MGET", "a", "b")} {
		command, _ := resolveCommand(args)
		if n := testing.AllocsPerRun(10, func() { _ = c.permit(command, args) }); n != 0 || c.permit(command, args) != nil {
			t.Errorf("%s: %v allocations, and %v", args[0], n, c.permit(command, args))
		}
	}
}

func TestProtectedModeFollowsTheDefaultUser(t *testing.T) {
	srv := newCoreServer(t)
	admin := newCoreClient(t, srv, nil)
	for rule, want := range map[string]error{">pw": nil, "nopass": errProtectedMode} {
		admin.expect("ACL SETUSER default "+rule, "OK")
		if s, err := srv.Connect(&fakeLink{remote: distantClient}); err != want || err == nil && !s.needsAuth() {
			t.Errorf("%s: got %v", rule, err)
		}
	}
}

func TestACLFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "users.acl")
	write := func(text string) {
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	admin := newCoreClient(t, newCoreServer(t, "--aclfile", path, "--requirepass", "pw"), nil)
	admin.expect("AUTH pw", "OK")
	admin.expect("ACL LOAD", "ERR cannot read aclfile: .*")
	kept, gone := loggedIn(t, admin, "kept", "+@all"), loggedIn(t, admin, "gone", "+@all")

	write("user kept on nopass +ping\nuser new on >hunter2 hunter3\n")
	admin.expect("ACL LOAD", "ERR .*users.acl:2: rule 3 of the user: Syntax error. WARNING: .*")
	admin.expect("ACL USERS", "default gone kept")

	write("user kept on nopass +ping\n")
	admin.expect("ACL LOAD", "OK")
	kept.expect("TIME", "NOPERM .*")
	if !gone.link.closed || kept.link.closed {
		t.Errorf("closed: %v, %v; want the first", gone.link.closed, kept.link.closed)
	}
	newCoreClient(t, admin.server, nil).expect("PING", "NOAUTH .*")

	admin.expect("ACL SAVE", "OK")
	saved, err := os.ReadFile(path)
	if want := strings.Join(admin.do("ACL", "LIST").Leaves(), "\n") + "\n"; err != nil || string(saved) != want {
		t.Errorf("saved %q (%v), want %q", saved, err, want)
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the file is %v (%v)", info, err)
	}
}

func TestUserDirectives(t *testing.T) {
	for line, want := range map[string]string{
		"--user a on >pw (+get ~k) --user default off": "",
		"--user a on --user a off":                     "command line: Duplicate user 'a' found",
		"--user a +nosuch":                             "command line: Error in applying operation '+nosuch': Unknown command or category name in ACL",
		"--user a <hunter2":                            "command line: rule 1 of the user: The password you are trying to remove from the user does not exist",
		"--user a on --aclfile f":                      `command line: "user": cannot be used together with aclfile; keep the users in one place`,
	} {
		registry, err := settings.Load(strings.Fields(line)...)
		if err != nil {
			t.Fatal(err)
		}
		roster, err := ReadUsers(registry.Values())
		if want == "" && (err != nil || len(roster) != 2) || want != "" && (err == nil || err.Error() != want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestPasswordsAreShownNowhere(t *testing.T) {
	srv := newCoreServer(t, "--slowlog-log-slower-than", "0")
	c, monitor := newCoreClient(t, srv, nil), newCoreClient(t, srv, nil)
	monitor.expect("MONITOR", "OK")
	var shown []string
	for _, line := range []string{
		"AUTH hunter2", "AUTH u hunter2", "AUTH a b hunter2", "HELLO 2 SETNAME n AUTH u hunter2",
		"ACL SETUSER u >hunter2", "ACL SETUSER v <hunter2", "ACL SETUSER v #hunter2", "ACL SETUSER v (+get >hunter2)", "ACL SETUSER v (>hunter2",
		"ACL DRYRUN u AUTH hunter2", "ACL DRYRUN u ACL DRYRUN u HELLO 3 AUTH u hunter2", "COMMAND GETKEYS AUTH hunter2",
		"CONFIG SET maxclients 100 RequirePass hunter2", "ACL LOG", "SLOWLOG GET -1",
	} {
		shown = append(shown, c.do(strings.Fields(line)...).Leaves()...)
	}
	if all := strings.Join(shown, " ") + string(monitor.Take()); strings.Contains(all, "hunter2") || !strings.Contains(all, `"AUTH" "(redacted)"`) {
		t.Errorf("shown: %s", all)
	}

	migrate := &command{fullName: "migrate"}
	for line, want := range map[string]string{
		"MIGRATE h 1 auth 0 5 AUTH pw COPY":     "MIGRATE h 1 auth 0 5 AUTH (redacted) COPY",
		"MIGRATE h 1 k 0 5 AUTH2 u pw KEYS a b": "MIGRATE h 1 k 0 5 AUTH2 (redacted) (redacted) KEYS a b",
	} {
		if got := strings.Join(argTexts(redacted(migrate, toArgs(strings.Fields(line)...))), " "); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestRulesOnSyncCoverBackups(t *testing.T) {
	admin := newCoreClient(t, newCoreServer(t), nil)
	for rules, want := range map[string]string{
		"+@all -sync -psync": "User u has no .*", "+@all -@dangerous": "User u has no .*", "+@read": "User u has no .*",
		"+psync +replconf": "OK", "+ship": "OK", "+@all -psync +ship": "OK",
	} {
		admin.expect("ACL SETUSER u reset "+rules, "OK")
		admin.expect("ACL DRYRUN u SHIP x y", want)
	}
}
