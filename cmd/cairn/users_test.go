package main

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cairndb/cairn/compat/openssl/certtest"
	"github.com/cairndb/cairn/compat/resptest"
)

// TestUsersOutlastARestart keeps them in each of the two places.
func TestUsersOutlastARestart(t *testing.T) {
	for save, config := range map[string]string{"ACL SAVE": "aclfile users.acl\n", "CONFIG REWRITE": "user old on >hunter2 ~* +@all\n"} {
		t.Run(save, func(t *testing.T) {
			dir := t.TempDir()
			file := filepath.Join(dir, "redis.conf")
			for path, text := range map[string]string{file: "dir " + dir + "\n" + config, filepath.Join(dir, "users.acl"): "user old on >hunter2 ~* +@all\r\n"} {
				if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			start := func() *resptest.Process {
				server, err := resptest.Start(os.Args[0], "serve", file, "--maxmemory", "64mb")
				if err != nil {
					t.Fatal(err)
				}
				t.Cleanup(server.Kill)
				return server
			}

			server := start()
			admin, old := server.Connect(t), server.Connect(t)
			do(t, old, "AUTH", "old", "hunter2")
			do(t, admin, "ACL", "SETUSER", "app", "on", ">hunter2", `~it's"`, "+get", `(+set "~f(x)" %R~#*)`)
			do(t, admin, "ACL", "DELUSER", "old")
			if reply, err := old.Do("PING"); err == nil {
				t.Errorf("a deleted user's connection answered %q", reply.Text)
			}
			users := do(t, admin, "ACL", "LIST").Leaves()
			do(t, admin, strings.Fields(save)...)
			server.Kill()
			if strings.Contains(server.Output(), "hunter2") {
				t.Errorf("the log shows a password:\n%s", server.Output())
			}

			client := start().Connect(t)
			if got := do(t, client, "ACL", "LIST").Leaves(); !slices.Equal(got, users) {
				t.Errorf("got %q, want %q", got, users)
			}
			do(t, client, "AUTH", "app", "hunter2")
			do(t, client, "SET", "f(x)", "v")
		})
	}
}

func TestToolsAreHeldToTheCertificatesUser(t *testing.T) {
	ca, addr := certtest.NewAuthority(t), freeAddr()
	_, port, _ := strings.Cut(addr, ":")
	server := startCairn(t, t.TempDir(), append(ca.ServerArgs(t), "--tls-port", port, "--tls-auth-clients-user", "CN")...)
	expectTexts(t, server.Connect(t), "SET k v -> OK", "ACL SETUSER backup on +ship -> OK", "ACL SETUSER export on +sync -> OK",
		"ACL SETUSER app on ~* +@all -@dangerous -> OK", "ACL SETUSER default off -> OK")
	for _, c := range []struct{ tool, user, refusal string }{
		{"backup", "backup", ""}, {"export", "export", ""}, {"export", "backup", "NOPERM"}, {"backup", "app", "NOPERM"}, {"backup", "nobody", "NOAUTH"},
	} {
		own := ca.Issue(t, c.user)
		var said bytes.Buffer
		args := []string{"cairn", c.tool, "--from", addr, "--cacert", ca.CertFile, "--cert", own.CertFile, "--key", own.KeyFile, filepath.Join(t.TempDir(), "out.rdb")}
		if status := run(t.Context(), args, io.Discard, &said); (status == 0) != (c.refusal == "") || !strings.Contains(said.String(), c.refusal) {
			t.Errorf("%s as %s: status %d: %s", c.tool, c.user, status, &said)
		}
	}
}

func TestRewriteOverridesIncludedUsers(t *testing.T) {
	dir := t.TempDir()
	included := putFile(t, dir, "users.conf", "user default on nopass ~* &* +@all\nuser old on >hunter2 ~* +@all\n")
	file := putFile(t, dir, "redis.conf", "dir "+dir+"\ninclude "+included+"\nmaxmemory 64mb\n")
	locked := []string{"GET k -> NOAUTH", "AUTH old hunter2 -> WRONGPASS", "AUTH new -> OK", "CONFIG REWRITE -> OK"}
	for _, steps := range [][]string{{"CONFIG SET requirepass new -> OK", "ACL DELUSER old -> 1", "CONFIG REWRITE -> OK"}, locked, locked} {
		server, err := resptest.Start(os.Args[0], file)
		noError(t, err)
		t.Cleanup(server.Kill)
		expectTexts(t, server.Connect(t), steps...)
		server.Kill()
	}
}
