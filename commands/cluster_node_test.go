package commands

import (
	"net"
	"strings"
	"testing"
	"time"

	"github.com/cairndb/cairn/commands/cluster"
	"github.com/cairndb/cairn/compat/resp"
)

// serveOne answers one connection's commands, which must come one at a time, by a session.
func serveOne(l net.Listener, s *Session) {
	conn, err := l.Accept()
	if err != nil {
		return
	}
	defer func() { _ = conn.Close() }()
	for buf := make([]byte, 4096); err == nil; {
		var n int
		if n, err = conn.Read(buf); err == nil {
			err = resp.EachCommand(buf[:n], func(args [][]byte) error {
				s.Do(args)
				_, err := conn.Write(s.Take())
				return err
			})
		}
	}
}

func TestAReplicaFollowsOnlyItsOwnPrimary(t *testing.T) {
	for clustered, want := range map[string]string{"yes": "ERR This node is ", "no": "cluster support disabled"} {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = l.Close() })
		go serveOne(l, newNodeSession(t, clustered))

		srv := newNodeSession(t, "yes").server
		srv.cluster.node.Close() // Or it would promote the server again.
		t.Cleanup(srv.StopReplication)
		srv.cluster.Follow(&cluster.Node{ID: "another", Endpoint: cluster.Endpoint{IP: "127.0.0.1", Port: l.Addr().(*net.TCPAddr).Port}})
		link := srv.replica.link.Load()
		for link.read().failure == nil {
			time.Sleep(time.Millisecond)
		}
		if got := link.read().failure.Error(); !strings.Contains(got, "the node another") || !strings.Contains(got, want) {
			t.Errorf("the link failed with %q, want %q", got, want)
		}
	}
}
