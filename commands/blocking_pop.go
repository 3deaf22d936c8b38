package commands

import (
	"time"

	"github.com/cairndb/cairn/kv"
)

var (
	_ = register(Spec{Name: "blpop", Arity: -3, Keys: keyRange(1, -2, 1), Flags: Write | Blocking, ACL: aclList,
		Summary: "Take the head of the first list that has one, or wait for it.", Run: blockingListPop("LPOP", kv.Head)})
	_ = register(Spec{Name: "brpop", Arity: -3, Keys: keyRange(1, -2, 1), Flags: Write | Blocking, ACL: aclList,
		Summary: "Take the tail of the first list that has one, or wait for it.", Run: blockingListPop("RPOP", kv.Tail)})
	_ = register(Spec{Name: "blmpop", Arity: -5, Keys: keyCount(2), Flags: Write | Blocking, ACL: aclList,
		Summary: "LMPOP, or wait until it can be done.", Run: blockingMultiPop(kv.KindList, "left", "right", lmpop)})
	_ = register(Spec{Name: "blmove", Arity: 6, Keys: keyRange(1, 2, 1), Flags: Write | DenyOOM | Blocking, ACL: aclList,
		Summary: "LMOVE, or wait until it can be done.", Run: blmove})
	_ = register(Spec{Name: "brpoplpush", Arity: 4, Keys: keyRange(1, 2, 1), Flags: Write | DenyOOM | Blocking, ACL: aclList,
		Summary: "RPOPLPUSH, or wait until it can be done.", Run: brpoplpush})
	_ = register(Spec{Name: "bzpopmin", Arity: -3, Keys: keyRange(1, -2, 1), Flags: Write | Blocking | Fast, ACL: aclSortedSet,
		Summary: "Take the lowest member of the first sorted set that has one, or wait for it.", Run: blockingZSetPop("ZPOPMIN", kv.Head)})
	_ = register(Spec{Name: "bzpopmax", Arity: -3, Keys: keyRange(1, -2, 1), Flags: Write | Blocking | Fast, ACL: aclSortedSet,
		Summary: "Take the highest member of the first sorted set that has one, or wait for it.", Run: blockingZSetPop("ZPOPMAX", kv.Tail)})
	_ = register(Spec{Name: "bzmpop", Arity: -5, Keys: keyCount(2), Flags: Write | Blocking, ACL: aclSortedSet,
		Summary: "ZMPOP, or wait until it can be done.", Run: blockingMultiPop(kv.KindZSet, "min", "max", zmpop)})
)

// firstOrWait returns the first of the keys that exists, which must be of the
// given kind. If none does, the error is a wait for them all.
func firstOrWait(tx *kv.Tx, names Args, kind kv.Kind, timeoutArg []byte) (name []byte, key kv.Key, err error) {
	timeout, err := parseTimeout(tx, timeoutArg, time.Second)
	if err != nil {
		return nil, key, err
	}
	for _, name := range names {
		if key = tx.Key(name); key.Kind() == kind {
			return name, key, nil
		} else if key.Exists() {
			return nil, key, kv.ErrWrongType
		}
	}
	return nil, key, &wait{keys: names, kind: kind, timeout: timeout}
}

// blockingPop makes the handler of a command that has keys and then a timeout.
// Its reply is an array of the key's name and what pop writes.
func blockingPop(journalAs string, kind kv.Kind, length int, pop func(kv.Key, *Reply)) func(*kv.Tx, Args, *Reply) error {
	command := []byte(journalAs)
	return func(tx *kv.Tx, args Args, out *Reply) error {
		last := len(args) - 1
		name, key, err := firstOrWait(tx, args[1:last], kind, args[last])
		if err != nil {
			out.NullArray()
			return err
		}
		tx.Journal(command, name)
		out.Array(length)
		out.Bulk(name)
		pop(key, out)
		return nil
	}
}

func blockingListPop(journalAs string, end kv.End) func(*kv.Tx, Args, *Reply) error {
	return blockingPop(journalAs, kv.KindList, 2, func(key kv.Key, out *Reply) { kv.List{Key: key}.Pop(end, 1, out.Bulk) })
}

func blockingZSetPop(journalAs string, end kv.End) func(*kv.Tx, Args, *Reply) error {
	return blockingPop(journalAs, kv.KindZSet, 3, func(key kv.Key, out *Reply) {
		kv.ZSet{Key: key}.Pop(end, 1, func(member []byte, score float64) {
			out.Bulk(member)
			out.Double(score)
		})
	})
}

// blockingMultiPop puts a timeout before the arguments of LMPOP or ZMPOP.
func blockingMultiPop(kind kv.Kind, head, tail string, run func(*kv.Tx, Args, *Reply) error) func(*kv.Tx, Args, *Reply) error {
	return func(tx *kv.Tx, args Args, out *Reply) error {
		pop, err := parseMultiPop(args[1:], head, tail)
		if err != nil {
			return err
		}
		if _, _, err := firstOrWait(tx, pop.names, kind, args[1]); err != nil {
			out.NullArray()
			return err
		}
		return run(tx, args[1:], out)
	}
}

func blmove(tx *kv.Tx, args Args, out *Reply) error {
	for i := 3; i <= 4; i++ {
		if _, err := args.end(i, "left", "right"); err != nil {
			return err
		}
	}
	return blockingMove(tx, args, out, "LMOVE", lmove)
}

func brpoplpush(tx *kv.Tx, args Args, out *Reply) error {
	return blockingMove(tx, args, out, "RPOPLPUSH", rpoplpush)
}

// blockingMove runs a move whose arguments are followed by a timeout.
func blockingMove(tx *kv.Tx, args Args, out *Reply, journalAs string, run func(*kv.Tx, Args, *Reply) error) error {
	last := len(args) - 1
	if _, _, err := firstOrWait(tx, args[1:2], kv.KindList, args[last]); err != nil {
		out.Null()
		return err
	}
	b := newArgsBuilder().word(journalAs).add(args[1:last]...)
	defer b.release()
	tx.Journal(b.args...)
	return run(tx, args[:last], out)
}
