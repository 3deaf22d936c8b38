package migration_test

import (
	"bufio"
	"net"
	"testing"
	"time"

	"github.com/cairndb/cairn/commands/cairntest"
	"github.com/cairndb/cairn/commands/migration"
	"github.com/cairndb/cairn/compat/remote"
	"github.com/cairndb/cairn/kv"
)

// script serves one connection. It gives each command the next of its replies, and then OK.
func script(t *testing.T, replies map[string][]string) (addr string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer func() { _ = conn.Close() }()
		in := bufio.NewReader(conn)
		for command, err := remote.Read(in); err == nil; command, err = remote.Read(in) {
			name, reply := command.Items[0].Text, "+OK"
			if next := replies[name]; len(next) > 0 {
				reply, replies[name] = next[0], next[1:]
			}
			_, _ = conn.Write([]byte(reply + "\r\n")) // The next read fails too.
		}
	}()
	return listener.Addr().String()
}

func TestInAClusterAKeyIsStoredOnceTheTargetsShardHasIt(t *testing.T) {
	type outcome struct{ stored, superseded, unsure bool }
	server, name := cairntest.New(t, cairntest.Options{}), []byte("k")
	if _, err := server.Do("SET", "k", "v"); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		command string
		replies []string
		want    outcome
	}{
		{"RESTORE-ASKING", []string{"-CLUSTERDOWN Hash slot not served"}, outcome{stored: true}},
		{"RESTORE-ASKING", []string{"-BUSYKEY"}, outcome{stored: true, superseded: true}},
		{"RESTORE-ASKING", []string{"-BUSYKEY", "-BUSYKEY"}, outcome{superseded: true}},
		{"RESTORE-ASKING", []string{"-MOVED 1 elsewhere:1"}, outcome{}},
		{"RESTORE-WAIT", []string{"-ERR unknown command"}, outcome{stored: true}},
		{"RESTORE-WAIT", []string{"-NOREPLICAS"}, outcome{unsure: true}},
	} {
		var got outcome
		job := migration.Job{
			Target: remote.Options{Addr: script(t, map[string][]string{c.command: c.replies}), Timeout: time.Minute},
			Keys:   [][]byte{name}, InCluster: true, Unsure: func() { got.unsure = true },
			Supersede: func([][]byte) error { got.superseded = true; return nil },
		}
		tx := server.Store().NewTx(nil)
		tx.Declare(name)
		err := tx.Run(kv.Write, nil, func() error {
			stored, err := new(migration.Sender).Send(tx, job)
			got.stored = len(stored) == 1
			return err
		})
		if got != c.want || (err == nil) != got.stored {
			t.Errorf("%s answered %q: %+v, %v", c.command, c.replies, got, err)
		}
	}
}
