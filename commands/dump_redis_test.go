//go:build compat

package commands_test

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/cairndb/cairn/commands/cairntest"
	"github.com/cairndb/cairn/commands/dataset"
	"github.com/cairndb/cairn/compat/rdb"
	"github.com/cairndb/cairn/compat/resptest"
)

// rdbPeer is a real server, and the version that it writes.
type rdbPeer struct {
	name    string
	version rdb.Version
}

func (p rdbPeer) start(t *testing.T, dir string) (client *resptest.Client, port string) {
	process, err := resptest.Start(p.name+"-server", "--save", "", "--dir", dir, "--sanitize-dump-payload", "yes")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(process.Kill)
	_, port, _ = net.SplitHostPort(process.Addr)
	return process.Connect(t), port
}

func withEachPeer(t *testing.T, test func(t *testing.T, p rdbPeer, cairn *cairntest.Server)) {
	for _, p := range []rdbPeer{{"redis", rdb.Redis88}, {"valkey", rdb.Valkey}} {
		t.Run(p.name, func(t *testing.T) { test(t, p, cairntest.New(t, cairntest.Options{NowMs: time.Now().UnixMilli()})) })
	}
}

const sampleLibrary = "#!lua name=sample\nredis.register_function('answer', function() return 42 end)"

// sameShapes compares what Redis shows of how it holds the values. It changes the streams.
func (p rdbPeer) sameShapes(t *testing.T, got, want resptest.Doer, keys []string) {
	t.Helper()
	if p.version == rdb.Valkey {
		sameReplies(t, got, want, slices.Concat(orderProbes[:3], streamProbes[:1])...)
		return
	}
	for _, key := range keys {
		if key != "11-sketch" { // Its encoding changes when Redis itself reloads it.
			sameReplies(t, got, want, "OBJECT ENCODING "+key)
		}
	}
	sameReplies(t, got, want, slices.Concat(orderProbes, streamProbes)...)
}

func TestPayloadsFromPeers(t *testing.T) {
	withEachPeer(t, func(t *testing.T, p rdbPeer, cairn *cairntest.Server) {
		peer, _ := p.start(t, t.TempDir())
		keys := populate(t, peer, p.version)
		carry(t, peer, cairn, keys)
		succeed(t, peer, "FUNCTION", "LOAD", sampleLibrary)
		succeed(t, cairn, "FUNCTION", "RESTORE", succeed(t, peer, "FUNCTION", "DUMP").Text)
		if err := cairn.Crash(); err != nil {
			t.Fatal(err)
		}
		resptest.SameContents(t, cairn, peer)
		p.sameShapes(t, cairn, peer, keys)
	})
}

func TestMigrateToPeers(t *testing.T) {
	withEachPeer(t, func(t *testing.T, p rdbPeer, cairn *cairntest.Server) {
		peer, port := p.start(t, t.TempDir())
		keys := populate(t, cairn, p.version)
		succeed(t, peer, "CONFIG", "SET", "requirepass", "secret")
		succeed(t, cairn, migrateTo(port, append([]string{"COPY", "AUTH2", "default", "secret", "KEYS"}, keys...)...)...)
		// MIGRATE sends the time that is left, and only the peer's clock moves.
		if deadline := succeed(t, peer, "PEXPIRETIME", "11-timed").Int(); deadline < 4e12 || deadline > 4e12+600e3 {
			t.Errorf("the deadline became %d", deadline)
		}
		carry(t, cairn, peer, []string{"11-timed"})
		succeed(t, cairn, "FUNCTION", "LOAD", sampleLibrary)
		succeed(t, peer, "FUNCTION", "RESTORE", succeed(t, cairn, "FUNCTION", "DUMP").Text)
		resptest.SameContents(t, peer, cairn)
		p.sameShapes(t, peer, cairn, keys)
	})
}

func TestPeersLoadEachVersion(t *testing.T) {
	for _, version := range []rdb.Version{rdb.Redis72, rdb.Redis74, rdb.Redis86, rdb.Redis88, rdb.Valkey} {
		t.Run(strconv.Itoa(int(version)), func(t *testing.T) {
			withEachPeer(t, func(t *testing.T, p rdbPeer, cairn *cairntest.Server) {
				if version != rdb.Redis72 && (version == rdb.Valkey) != (p.version == rdb.Valkey) {
					return
				}
				keys := populate(t, cairn, version)
				succeed(t, cairn, "FUNCTION", "LOAD", sampleLibrary)
				file, _, err := writeRDB(t, cairn, dataset.WriteOptions{Version: version, Compress: version != rdb.Redis74, NoChecksum: version == rdb.Redis86})
				path := filepath.Join(t.TempDir(), "dump.rdb")
				if err == nil {
					err = os.WriteFile(path, file, 0o600)
				}
				if err != nil {
					t.Fatal(err)
				}
				if report, err := exec.Command(p.name+"-check-rdb", path).CombinedOutput(); err != nil {
					t.Fatalf("%v: %s", err, report)
				}
				peer, _ := p.start(t, filepath.Dir(path))
				if resptest.SameContents(t, peer, cairn); version == p.version {
					p.sameShapes(t, peer, cairn, keys)
				}
			})
		})
	}
}
