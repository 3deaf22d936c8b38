package commands_test

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/cairndb/cairn/commands/cairntest"
	"github.com/cairndb/cairn/commands/dataset"
	"github.com/cairndb/cairn/compat/rdb"
	"github.com/cairndb/cairn/compat/resptest"
	"github.com/cairndb/cairn/kv"
)

func piecesOf(t testing.TB, server *cairntest.Server, name string, limit int) (pieces []string) {
	tx := server.Store().NewTx(nil)
	tx.Declare([]byte(name))
	err := tx.Run(kv.Read, nil, func() error {
		return dataset.WritePieces(tx.Key([]byte(name)), limit, func(piece []byte) error {
			pieces = append(pieces, string(piece))
			return nil
		})
	})
	if err != nil {
		t.Fatal(err)
	}
	return pieces
}

func sendPieces(t *testing.T, to resptest.Doer, name string, pieces []string) {
	succeed(t, to, "RESTORE-PIECE", name, "BEGIN")
	for i, piece := range pieces {
		succeed(t, to, "RESTORE-PIECE", name, "ADD", strconv.Itoa(i), piece[:3], piece[3:])
	}
}

func mustCheck(t testing.TB, server *cairntest.Server, parked int) {
	t.Helper()
	if err := server.Check(); err != nil || len(server.Store().Parked()) != parked {
		t.Fatalf("parked: %v, check: %v", server.Store().Parked(), err)
	}
}

// The crash replays each value's later pieces on top of a checkpoint that has the earlier ones.
func TestPiecesMakeEveryValue(t *testing.T) {
	from, to := cairntest.New(t, cairntest.Options{}), cairntest.New(t, cairntest.Options{TinyLayout: !testing.Short()})
	names := populate(t, from, rdb.Redis88)
	pieces := map[string][]string{}
	for _, name := range names {
		pieces[name] = piecesOf(t, from, name, 300)
		sendPieces(t, to, name, pieces[name][:len(pieces[name])/2])
	}
	mustCheck(t, to, len(names))
	if shown := succeed(t, to, "DBSIZE").Int() + int64(len(succeed(t, to, "KEYS", "*").Items)); shown != 0 {
		t.Errorf("%d keys show before they are whole", shown)
	}
	for _, name := range names {
		for i := len(pieces[name]) / 2; i < len(pieces[name]); i++ {
			succeed(t, to, "RESTORE-PIECE", name, "ADD", strconv.Itoa(i), pieces[name][i])
		}
		succeed(t, to, "RESTORE-PIECE", name, "COMMIT", strconv.FormatInt(max(succeed(t, from, "PTTL", name).Int(), 0), 10))
	}
	resptest.SameContents(t, to, from)
	if err := to.Crash(); err != nil {
		t.Fatal(err)
	}
	mustCheck(t, to, 0)
	resptest.SameContents(t, to, from)
	sameReplies(t, to, from, streamProbes...)
}

func TestPiecesThatAreGivenUpLeaveNothing(t *testing.T) {
	from := cairntest.New(t, cairntest.Options{})
	populate(t, from, rdb.Redis72)
	set, stream := piecesOf(t, from, "11-long-set", 40000), piecesOf(t, from, "11-stream", 300)
	const notSending, bad = "ERR this connection is not sending", "ERR Bad data format"
	for _, c := range []struct {
		name   string
		pieces []string
		then   []string
		want   string
	}{
		{"abort", set, []string{"RESTORE-PIECE", "k", "ABORT"}, "OK"},
		{"flush", set, []string{"FLUSHALL"}, "OK"},
		{"lapsed", set, []string{"RESTORE-PIECE", "k", "COMMIT", "1", "ABSTTL"}, "OK"},
		{"no pieces", nil, []string{"RESTORE-PIECE", "k", "COMMIT", "0"}, bad},
		{"gap", set[:1], []string{"RESTORE-PIECE", "k", "ADD", "2", set[1]}, notSending},
		{"member twice", set[:1], []string{"RESTORE-PIECE", "k", "ADD", "1", set[0]}, bad},
		{"entry twice", stream[:1], []string{"RESTORE-PIECE", "k", "ADD", "1", stream[0]}, bad},
		{"other type", set[:1], []string{"RESTORE-PIECE", "k", "ADD", "1", stream[0]}, bad},
		{"cut", set[:1], []string{"RESTORE-PIECE", "k", "ADD", "1", set[1][1:]}, "ERR DUMP payload"},
	} {
		to := cairntest.New(t, cairntest.Options{})
		sendPieces(t, to, "k", c.pieces)
		mustCheck(t, to, 1)
		if reply, _ := to.Do(c.then...); !strings.HasPrefix(reply.Text, c.want) {
			t.Errorf("%s: got %s", c.name, reply)
		}
		if reply, _ := to.Do("RESTORE-PIECE", "k", "COMMIT", "0"); !strings.HasPrefix(reply.Text, notSending) {
			t.Errorf("%s: COMMIT gave %s", c.name, reply)
		}
		succeed(t, to, "RESTORE-PIECE", "k", "BEGIN")
		succeed(t, to, "RESTORE-PIECE", "k", "ABORT")
		if err := to.Crash(); err != nil {
			t.Fatal(err)
		}
		if mustCheck(t, to, 0); succeed(t, to, "DBSIZE").Int() != 0 {
			t.Errorf("%s: the key exists", c.name)
		}
	}
}

func TestMigrateSendsABigKeyInPiecesIfTheTargetTakesThem(t *testing.T) {
	for _, knowsPieces := range []bool{true, false} {
		from, to := cairntest.New(t, cairntest.Options{}), cairntest.New(t, cairntest.Options{})
		succeed(t, from, "RPUSH", "big", "a", strings.Repeat("x", 600<<10), "b")
		succeed(t, from, "PEXPIRE", "big", "5000")
		succeed(t, from, "SETBIT", "sparse", "9000000", "1")
		succeed(t, from, "SET", "small", "v")
		want := resptest.MustReadContents(t, from)
		var mu sync.Mutex
		var whole []string
		session := to.NewSession()
		target := newFakeTarget(t, func(args []string) string {
			mu.Lock()
			defer mu.Unlock()
			if args[0] == "RESTORE" {
				whole = append(whole, args[1])
			} else if args[0] == "RESTORE-PIECE" && !knowsPieces {
				return "-ERR unknown command 'RESTORE-PIECE'\r\n"
			}
			session.Do(toArgs(args))
			return string(session.Take())
		})
		keys := []string{"KEYS", "big", "small", "sparse"}
		succeed(t, from, migrateTo(target.port, append([]string{"COPY"}, keys...)...)...)
		mu.Lock()
		if slices.Equal(whole, []string{"small"}) != knowsPieces {
			t.Errorf("%v came whole", whole)
		}
		mu.Unlock()
		if reply, _ := from.Do(migrateTo(target.port, keys...)...); !strings.Contains(reply.Text, "BUSYKEY") {
			t.Errorf("without REPLACE: %s", reply)
		}
		succeed(t, from, migrateTo(target.port, append([]string{"REPLACE"}, keys...)...)...)
		if err := resptest.MustReadContents(t, to).Diff(want); err != nil || succeed(t, from, "DBSIZE").Int() != 0 {
			t.Errorf("keys are left, or: %v", err)
		}
		mustCheck(t, to, 0)
	}
}

// Two pieces that are each sound need not go together.
func FuzzPieces(f *testing.F) {
	server := cairntest.New(f, cairntest.Options{})
	populate(f, server, rdb.Redis88)
	for _, name := range []string{"11-list", "12-hash", "11-zset", "13-receipts", "14-released"} {
		pieces := piecesOf(f, server, name, 200)
		for i := range pieces {
			f.Add([]byte(pieces[max(i-1, 0)]), []byte(pieces[i]))
		}
	}
	succeed(f, server, "FLUSHALL")
	f.Fuzz(func(t *testing.T, first, second []byte) {
		succeed(t, server, "RESTORE-PIECE", "k", "BEGIN", "REPLACE")
		for i, piece := range [][]byte{first, second} {
			unchecked := append(bytes.Clone(piece[:max(len(piece)-8, 0)]), make([]byte, 8)...)
			if _, err := server.Do("RESTORE-PIECE", "k", "ADD", strconv.Itoa(i), string(unchecked)); err != nil {
				t.Fatal(err)
			}
		}
		mustCheck(t, server, 1)
	})
}
