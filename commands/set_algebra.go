package commands

import (
	"github.com/cairndb/cairn/compat/num"
	"github.com/cairndb/cairn/kv"
)

var (
	_ = register(Spec{Name: "sunion", Arity: -2, Keys: keyRange(1, -1, 1), Flags: ReadOnly, ACL: aclSet,
		Summary: "Get the members of any of several sets.", Run: opUnion.replySet})
	_ = register(Spec{Name: "sinter", Arity: -2, Keys: keyRange(1, -1, 1), Flags: ReadOnly, ACL: aclSet,
		Summary: "Get the members that several sets share.", Run: opInter.replySet})
	_ = register(Spec{Name: "sdiff", Arity: -2, Keys: keyRange(1, -1, 1), Flags: ReadOnly, ACL: aclSet,
		Summary: "Get the members of one set that the others lack.", Run: opDiff.replySet})
	_ = register(Spec{Name: "sunionstore", Arity: -3, Keys: keyRange(1, -1, 1), Flags: Write | DenyOOM, ACL: aclSet,
		Summary: "Store the members of any of several sets.", Run: opUnion.storeSet})
	_ = register(Spec{Name: "sinterstore", Arity: -3, Keys: keyRange(1, -1, 1), Flags: Write | DenyOOM, ACL: aclSet,
		Summary: "Store the members that several sets share.", Run: opInter.storeSet})
	_ = register(Spec{Name: "sdiffstore", Arity: -3, Keys: keyRange(1, -1, 1), Flags: Write | DenyOOM, ACL: aclSet,
		Summary: "Store the members of one set that the others lack.", Run: opDiff.storeSet})
	_ = register(Spec{Name: "sintercard", Arity: -3, Keys: keyCount(1), Flags: ReadOnly, ACL: aclSet,
		Summary: "Count the members that several sets share.", Run: sintercard})
)

// filter visits each member of an intersection or a difference once.
func (op setOperation) filter(tx *kv.Tx, inputs []setInput, visit func(member []byte)) {
	if op == opDiff {
		subtract(tx, inputs, func(member []byte, _ float64) { visit(member) })
		return
	}
	intersect(inputs, func(member []byte, _ []float64) bool {
		visit(member)
		return true
	})
}

func (op setOperation) replySet(tx *kv.Tx, args Args, out *Reply) error {
	inputs, err := openSetInputs(tx, args[1:], false)
	if err != nil {
		return err
	}
	if op == opUnion {
		smembers(unite(tx, inputs), args, out)
		return nil
	}
	result := kv.List{Key: tx.Scratch()} // Cheaper than a set, and it keeps the input's order.
	op.filter(tx, inputs, func(member []byte) { result.Push(kv.Tail, member) })
	out.Set(result.Len())
	for member := range result.Range(0, result.Len(), false) {
		out.Bulk(member)
	}
	return nil
}

func (op setOperation) storeSet(tx *kv.Tx, args Args, out *Reply) error {
	inputs, err := openSetInputs(tx, args[2:], false)
	if err != nil {
		return err
	}
	var result kv.Set
	if op == opUnion {
		result = unite(tx, inputs)
	} else {
		result = kv.Set{Key: tx.Scratch()}
		keepOrder := op == opInter && smallAndMixed(inputs)
		op.filter(tx, inputs, func(member []byte) {
			if keepOrder && !result.Exists() {
				startUnsorted(result, member)
			}
			result.Add(member)
		})
	}
	out.Int(int64(result.Len()))
	result.MoveTo(tx.Key(args[1]))
	return nil
}

// smallAndMixed reports whether an intersection is small and not all integers.
// Redis then stores it in the order of the smallest input.
func smallAndMixed(inputs []setInput) (mixed bool) {
	sortBySize(inputs)
	if smallest := (kv.Set{Key: inputs[0].key}); !smallest.Packed() || smallest.Integers() {
		return false
	}
	intersect(inputs, func(member []byte, _ []float64) bool {
		_, integer := num.ParseInt(member)
		mixed = !integer
		return integer
	})
	return mixed
}

// startUnsorted gives an empty set its first member. The set will not sort its
// integers, because it has held something else.
func startUnsorted(s kv.Set, member []byte) {
	s.Add(nil, member)
	if len(member) > 0 {
		s.Remove(nil)
	}
}

func sintercard(tx *kv.Tx, args Args, out *Reply) error {
	n, err := args.intAtLeast(1, 1, errNumKeys)
	if err != nil {
		return err
	}
	if n > len(args)-2 {
		return Error("ERR Number of keys can't be greater than number of args")
	}
	limit, err := parseCardLimit(args[2+n:])
	if err != nil {
		return err
	}
	inputs, err := openSetInputs(tx, args[2:2+n], false)
	if err != nil {
		return err
	}
	out.Int(int64(countIntersection(inputs, limit)))
	return nil
}

// parseCardLimit parses the options of SINTERCARD and ZINTERCARD.
func parseCardLimit(options Args) (limit int, err error) {
	for i := 0; i < len(options) && err == nil; i += 2 {
		if i+1 == len(options) || !options.Is(i, "limit") {
			return 0, errSyntax
		}
		limit, err = options.intAtLeast(i+1, 0, errNegativeLimit)
	}
	return limit, err
}
