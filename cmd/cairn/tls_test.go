package main

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairndb/cairn/compat/openssl/certtest"
	"github.com/cairndb/cairn/compat/resptest"
)

// startSecurely also serves TLS, on the port that it returns.
func startSecurely(t *testing.T, s subject, ca *certtest.Identity, args ...string) (*resptest.Client, string) {
	port := vacantPort()
	return s.start(t, t.TempDir(), slices.Concat(ca.ServerArgs(t), args, []string{"--tls-port", port})...).Connect(t), port
}

func TestToolsAndServersConnectWithTLS(t *testing.T) {
	onEachSubject(t, func(t *testing.T, s subject) {
		ca := certtest.NewAuthority(t)
		primary, port := startSecurely(t, s, ca, "--repl-diskless-sync-delay", "0")
		expectTexts(t, primary, "SET early 1 -> OK", "SETRANGE long 3000000 x -> 3000001")

		own, file := ca.Issue(t, "tool"), filepath.Join(t.TempDir(), "dump.rdb")
		export := func(flags ...string) (int, string) {
			var output strings.Builder
			return run(context.Background(), append([]string{"cairn", "export", file, "--from", "127.0.0.1:" + port}, flags...), &output, &output), output.String()
		}
		if status, output := export("--tls"); status == 0 || !strings.Contains(output, "--cacert") {
			t.Errorf("with no authority: %s", output)
		}
		if status, output := export("--tls", "--cacert", ca.CertFile); status == 0 {
			t.Errorf("with no certificate: %s", output)
		}
		if status, output := export("--tls", "--cacert", ca.CertFile, "--cert", own.CertFile, "--key", own.KeyFile); status != 0 || !strings.Contains(readText(t, file), "early") {
			t.Errorf("with both: %s", output)
		}

		source := startCairn(t, t.TempDir(), append(ca.ServerArgs(t), "--tls-cluster", "yes", "--tls-replication", "yes")...).Connect(t)
		expectTexts(t, source, "SET moved 2 -> OK", "MIGRATE 127.0.0.1 "+port+" moved 0 60000 -> OK", "REPLICAOF 127.0.0.1 "+port+" -> OK")
		await := func(key, want string) {
			for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
				if reply, err := source.Do("GET", key); reply.Text == want {
					return
				} else if err != nil || time.Now().After(deadline) {
					t.Fatalf("the replica has %v for %s, error %v", reply, key, err)
				}
			}
		}
		await("moved", "2")
		expectTexts(t, primary, "SET late 3 -> OK")
		await("late", "3")
	})
}
