package commands

import (
	"strconv"
	"testing"

	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/kv"
)

// newNodeSession returns a session on a standalone server, or on a cluster of one node.
func newNodeSession(t testing.TB, clustered string) *Session {
	registry, err := settings.Load("--dir", t.TempDir(), "--cluster-enabled", clustered)
	if err != nil {
		t.Fatal(err)
	}
	conf := registry.Values()
	store, err := kv.Open(kv.Options{Dir: conf.Dir, MemoryBytes: 256 << 20, Slotted: conf.Cluster.Enabled})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(store.Abandon)
	srv := NewServer(store, registry)
	if err = srv.Recover(); err == nil {
		err = srv.OpenCluster(nil)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(srv.StopCluster)
	srv.StartCluster()
	return srv.NewSession(nil)
}

func TestRoutingAllocatesNothing(t *testing.T) {
	s := newNodeSession(t, "yes")
	commands := []Args{toArgs("SET", "k", "1"), toArgs("MGET", "k", "{k}2"), toArgs("MULTI"), toArgs("GET", "k"), toArgs("EXEC")}
	var replies []byte
	allocations := testing.AllocsPerRun(100, func() {
		for _, args := range commands {
			s.Do(args)
		}
		replies = s.Take()
	})
	if want := "+OK\r\n*2\r\n$1\r\n1\r\n$-1\r\n+OK\r\n+QUEUED\r\n*1\r\n$1\r\n1\r\n"; allocations > 0 || string(replies) != want {
		t.Errorf("%v allocations, and replies %q", allocations, replies)
	}
}

func BenchmarkRouting(b *testing.B) {
	for _, command := range []string{"GET", "INCR"} {
		for _, clustered := range []string{"no", "yes"} {
			b.Run(command+"/cluster="+clustered, func(b *testing.B) {
				s, calls := newNodeSession(b, clustered), make([]Args, 1024)
				for i := range calls {
					calls[i] = toArgs(command, "key:0000000"+strconv.Itoa(10000+i))
					s.Do(toArgs("SET", string(calls[i][1]), "1"))
				}
				for i := 0; b.Loop(); i++ {
					if s.Do(calls[i%len(calls)]); i%256 == 0 {
						s.Take()
					}
				}
			})
		}
	}
}
