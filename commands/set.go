package commands

import (
	"bytes"
	"math/rand/v2"
	"slices"

	"github.com/cairndb/cairn/kv"
)

var (
	_ = register(Spec{Name: "sadd", Arity: -3, Keys: keyAt(1), Flags: Write | DenyOOM | Fast, ACL: aclSet,
		Summary: "Add members to a set.", Run: onSet(sadd)})
	_ = register(Spec{Name: "srem", Arity: -3, Keys: keyAt(1), Flags: Write | Fast, ACL: aclSet,
		Summary: "Remove members from a set.", Run: onSet(srem)})
	_ = register(Spec{Name: "scard", Arity: 2, Keys: keyAt(1), Flags: ReadOnly | Fast, ACL: aclSet,
		Summary: "Count a set's members.", Run: onSet(scard)})
	_ = register(Spec{Name: "sismember", Arity: 3, Keys: keyAt(1), Flags: ReadOnly | Fast, ACL: aclSet,
		Summary: "Tell whether a set has a member.", Run: onSet(sismember)})
	_ = register(Spec{Name: "smismember", Arity: -3, Keys: keyAt(1), Flags: ReadOnly | Fast, ACL: aclSet,
		Summary: "Tell which of several members a set has.", Run: onSet(smismember)})
	_ = register(Spec{Name: "smembers", Arity: 2, Keys: keyAt(1), Flags: ReadOnly, ACL: aclSet,
		Summary: "Get all of a set's members.", Run: onSet(smembers)})
	_ = register(Spec{Name: "smove", Arity: 4, Keys: keyRange(1, 2, 1), Flags: Write | Fast, ACL: aclSet,
		Summary: "Move a member from one set to another.", Run: smove})
	_ = register(Spec{Name: "srandmember", Arity: -2, Keys: keyAt(1), Flags: ReadOnly, ACL: aclSet,
		Summary: "Get members chosen at random.", Differences: pickDifferences, Run: srandmember})
	_ = register(Spec{Name: "spop", Arity: -2, Keys: keyAt(1), Flags: Write | Fast, ACL: aclSet,
		Summary: "Take members chosen at random.", Run: spop})
)

// maxJournalBatch is how many elements go into one command that is made up for the journal.
const maxJournalBatch = 1024

// onSet makes a handler of a function that can fail only if its key is not a set.
func onSet(run func(s kv.Set, args Args, out *Reply)) func(*kv.Tx, Args, *Reply) error {
	return func(tx *kv.Tx, args Args, out *Reply) error {
		s, err := tx.Set(args[1])
		if err == nil {
			run(s, args, out)
		}
		return err
	}
}

func sadd(s kv.Set, args Args, out *Reply) { out.Int(int64(s.Add(args[2:]...))) }

func srem(s kv.Set, args Args, out *Reply) { out.Int(int64(s.Remove(args[2:]...))) }

func scard(s kv.Set, _ Args, out *Reply) { out.Int(int64(s.Len())) }

func sismember(s kv.Set, args Args, out *Reply) { replyFlag(out, s.Has(args[2])) }

func smismember(s kv.Set, args Args, out *Reply) {
	out.Array(len(args) - 2)
	for _, member := range args[2:] {
		replyFlag(out, s.Has(member))
	}
}

func smembers(s kv.Set, _ Args, out *Reply) {
	out.Set(s.Len())
	replyMembers(out, s)
}

func replyMembers(out *Reply, s kv.Set) {
	for member := range s.All() {
		out.Bulk(member)
	}
}

func smove(tx *kv.Tx, args Args, out *Reply) error {
	src, err := tx.Set(args[1])
	if err != nil {
		return err
	}
	if !src.Exists() { // Whatever the destination holds.
		out.Int(0)
		return nil
	}
	dst, err := tx.Set(args[2])
	if err != nil {
		return err
	}
	member := args[3]
	found := src.Has(member)
	if found && !bytes.Equal(args[1], args[2]) {
		dst.Add(member)
		src.Remove(member)
	}
	replyFlag(out, found)
	return nil
}

func srandmember(tx *kv.Tx, args Args, out *Reply) (err error) {
	if len(args) > 3 {
		return errSyntax
	}
	count, counted := 1, len(args) == 3
	if counted {
		if count, err = args.signedCount(2); err != nil {
			return err
		}
	}
	switch s, err := tx.Set(args[1]); {
	case err != nil:
		return err
	case counted:
		return replyRandomMembers(tx, out, s, count)
	case s.Exists():
		out.Bulk(s.At(rand.IntN(s.Len())))
	default:
		out.Null()
	}
	return nil
}

func replyRandomMembers(tx *kv.Tx, out *Reply, s kv.Set, count int) error {
	picks := newPicker(count, s.Len())
	out.Array(picks.count)
	if picks.all {
		replyMembers(out, s)
		return nil
	}
	return picks.each(tx, out, func(rank int) { out.Bulk(s.At(rank)) })
}

func spop(tx *kv.Tx, args Args, out *Reply) error {
	count, counted, err := parsePopCount(args)
	if err != nil {
		return err
	}
	switch s, err := tx.Set(args[1]); {
	case err != nil:
		return err
	case counted && count >= s.Len():
		out.Set(s.Len())
		if s.Exists() {
			tx.Journal([]byte("DEL"), args[1])
			s.Drain(out.Bulk)
		}
	case counted:
		popMembers(tx, args[1], s, count, out)
	case s.Exists():
		member := replyAndKeep(out, s.At(rand.IntN(s.Len())))
		s.Remove(member)
		tx.Journal([]byte("SREM"), args[1], member)
	default:
		out.Null()
	}
	return nil
}

// replyAndKeep writes a borrowed member to the reply, and returns the reply's
// copy, which outlasts a change to the set. It is valid until the next write.
func replyAndKeep(out *Reply, member []byte) []byte {
	out.Bulk(member)
	end := out.Len() - len("\r\n")
	return out.Bytes()[end-len(member) : end]
}

// popMembers removes count random members, fewer than the set has, and answers with them.
func popMembers(tx *kv.Tx, name []byte, s kv.Set, count int, out *Reply) {
	picks := newPicker(count, s.Len())
	members := make([][]byte, count)
	out.Set(count)
	for i := range members {
		members[i] = bytes.Clone(s.At(picks.next()))
		out.Bulk(members[i])
	}
	s.Remove(members...)
	for batch := range slices.Chunk(members, maxJournalBatch) {
		tx.Journal(append([][]byte{[]byte("SREM"), name}, batch...)...)
	}
}
