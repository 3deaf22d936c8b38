package commands

import (
	"cmp"
	"math"

	"github.com/cairndb/cairn/kv"
)

var (
	_ = register(Spec{Name: "select", Arity: 2, Flags: Loading | Stale | Fast | keyless, ACL: aclConnection,
		Summary: "Switch the connection to another database.", Session: selectCommand})
	_ = register(Spec{Name: "dbsize", Arity: 1, Flags: ReadOnly | Fast, ACL: aclKeyspace,
		Summary: "Count the keys in the current database.", Run: dbsize})
	_ = register(Spec{Name: "flushdb", Arity: -1, Flags: Write | Alone, ACL: aclKeyspace | aclDangerous,
		Summary: "Delete every key in the current database.", Differences: flushDifferences, Run: flushdb})
	_ = register(Spec{Name: "flushall", Arity: -1, Flags: Write | Alone, ACL: aclKeyspace | aclDangerous,
		Summary: "Delete every key in every database.", Differences: flushDifferences, Run: flushall})
	_ = register(Spec{Name: "swapdb", Arity: 3, Flags: Write | Fast | Alone, ACL: aclKeyspace | aclDangerous,
		Summary: "Exchange the contents of two databases.", Guard: refuseInCluster, Run: swapdb})
)

const flushDifferences = "SYNC and ASYNC act alike: the keys go at once, and their disk space in the background."

func selectCommand(s *Session, args Args, out *Reply) error {
	db, err := parseDatabase(s.tx, args, 1)
	if err == errDBRange {
		err = cmp.Or(refuseInCluster(s, args), err)
	}
	if err != nil {
		return err
	}
	s.tx.Select(db)
	out.OK()
	return nil
}

func fitsInt32(n int64) bool { return math.MinInt32 <= n && n <= math.MaxInt32 }

func hasDatabase(tx *kv.Tx, db int64) bool { return 0 <= db && db < int64(tx.Store().Databases()) }

func dbsize(tx *kv.Tx, _ Args, out *Reply) error {
	n, _ := tx.Store().Size(tx.DB())
	out.Int(n)
	return nil
}

func flushdb(tx *kv.Tx, args Args, out *Reply) error {
	return flushDatabases(tx, args, out, tx.DB(), tx.DB()+1)
}

func flushall(tx *kv.Tx, args Args, out *Reply) error {
	return flushDatabases(tx, args, out, 0, tx.Store().Databases())
}

func flushDatabases(tx *kv.Tx, args Args, out *Reply, from, to int) error {
	if len(args) > 2 || len(args) == 2 && !args.Is(1, "sync") && !args.Is(1, "async") {
		return errSyntax
	}
	for db := from; db < to; db++ {
		tx.Flush(db)
	}
	out.OK()
	return nil
}

func swapdb(tx *kv.Tx, args Args, out *Reply) error {
	first, err := args.Int(1)
	if err != nil || !fitsInt32(first) {
		return Error("ERR invalid first DB index")
	}
	second, err := args.Int(2)
	if err != nil || !fitsInt32(second) {
		return Error("ERR invalid second DB index")
	}
	if !hasDatabase(tx, first) || !hasDatabase(tx, second) {
		return errDBRange
	}
	if first != second {
		tx.Swap(int(first), int(second))
	}
	out.OK()
	return nil
}
