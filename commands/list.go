package commands

import (
	"bytes"
	"encoding/binary"

	"github.com/cairndb/cairn/kv"
)

var (
	_ = register(pushSpec("lpush", kv.Head, true, "Add elements to the head of a list."))
	_ = register(pushSpec("rpush", kv.Tail, true, "Add elements to the tail of a list."))
	_ = register(pushSpec("lpushx", kv.Head, false, "Add elements to the head of a list that exists."))
	_ = register(pushSpec("rpushx", kv.Tail, false, "Add elements to the tail of a list that exists."))
	_ = register(popSpec("lpop", kv.Head, "Take elements from the head of a list."))
	_ = register(popSpec("rpop", kv.Tail, "Take elements from the tail of a list."))
	_ = register(Spec{Name: "lmpop", Arity: -4, Keys: keyCount(1), Flags: Write, ACL: aclList,
		Summary: "Take elements from the first of several lists that has any.", Run: lmpop})
	_ = register(Spec{Name: "lmove", Arity: 5, Keys: keyRange(1, 2, 1), Flags: Write | DenyOOM, ACL: aclList,
		Summary: "Move an element from an end of one list to an end of another.", Run: lmove})
	_ = register(Spec{Name: "rpoplpush", Arity: 3, Keys: keyRange(1, 2, 1), Flags: Write | DenyOOM, ACL: aclList,
		Summary: "Move the tail of one list to the head of another.", Run: rpoplpush})
	_ = register(Spec{Name: "llen", Arity: 2, Keys: keyAt(1), Flags: ReadOnly | Fast, ACL: aclList,
		Summary: "Count a list's elements.", Run: llen})
	_ = register(Spec{Name: "lindex", Arity: 3, Keys: keyAt(1), Flags: ReadOnly, ACL: aclList,
		Summary: "Get the element at an index.", Run: lindex})
	_ = register(Spec{Name: "lset", Arity: 4, Keys: keyAt(1), Flags: Write | DenyOOM, ACL: aclList,
		Summary: "Replace the element at an index.", Run: lset,
		Differences: "An index beyond 32 bits is out of range. Redis may drop its upper bits."})
	_ = register(Spec{Name: "lrange", Arity: 4, Keys: keyAt(1), Flags: ReadOnly, ACL: aclList,
		Summary: "Get the elements between two indexes.", Run: lrange})
	_ = register(Spec{Name: "ltrim", Arity: 4, Keys: keyAt(1), Flags: Write, ACL: aclList,
		Summary: "Keep only the elements between two indexes.", Run: ltrim})
	_ = register(Spec{Name: "linsert", Arity: 5, Keys: keyAt(1), Flags: Write | DenyOOM, ACL: aclList,
		Summary: "Insert an element before or after another.", Run: linsert})
	_ = register(Spec{Name: "lrem", Arity: 4, Keys: keyAt(1), Flags: Write, ACL: aclList,
		Summary: "Remove the elements that equal a value.", Run: lrem})
	_ = register(Spec{Name: "lpos", Arity: -3, Keys: keyAt(1), Flags: ReadOnly, ACL: aclList,
		Summary: "Find the indexes of the elements that equal a value.", Run: lpos})
)

func pushSpec(name string, end kv.End, creates bool, summary string) Spec {
	run := func(tx *kv.Tx, args Args, out *Reply) error {
		l, err := tx.List(args[1])
		if err != nil {
			return err
		}
		if creates || l.Exists() {
			l.Push(end, args[2:]...)
		}
		out.Int(int64(l.Len()))
		return nil
	}
	return Spec{Name: name, Arity: -3, Keys: keyAt(1), Flags: Write | DenyOOM | Fast, ACL: aclList, Summary: summary, Run: run}
}

func popSpec(name string, end kv.End, summary string) Spec {
	run := func(tx *kv.Tx, args Args, out *Reply) error {
		if len(args) > 3 {
			return errArity(name)
		}
		count, counted, err := parsePopCount(args)
		if err != nil {
			return err
		}
		switch l, err := tx.List(args[1]); {
		case err != nil:
			return err
		case l.Exists() && counted:
			popElements(l, end, count, out)
		case l.Exists():
			l.Pop(end, 1, out.Bulk)
		case counted:
			out.NullArray()
		default:
			out.Null()
		}
		return nil
	}
	return Spec{Name: name, Arity: -2, Keys: keyAt(1), Flags: Write | Fast, ACL: aclList, Summary: summary, Run: run}
}

// popElements answers with an array of up to count elements, which it removes.
func popElements(l kv.List, end kv.End, count int, out *Reply) {
	count = min(count, l.Len())
	out.Array(count)
	if count > 0 {
		l.Pop(end, count, out.Bulk)
	}
}

func lmpop(tx *kv.Tx, args Args, out *Reply) error {
	pop, err := parseMultiPop(args, "left", "right")
	if err != nil {
		return err
	}
	for _, name := range pop.names {
		l, err := tx.List(name)
		if err != nil {
			return err
		}
		if l.Exists() {
			pop.begin(tx, name, "LPOP", "RPOP", out)
			popElements(l, pop.end, pop.count, out)
			return nil
		}
	}
	out.NullArray()
	return nil
}

func lmove(tx *kv.Tx, args Args, out *Reply) error {
	from, err := args.end(3, "left", "right")
	if err != nil {
		return err
	}
	to, err := args.end(4, "left", "right")
	if err != nil {
		return err
	}
	return shiftElement(tx, args, from, to, out)
}

func rpoplpush(tx *kv.Tx, args Args, out *Reply) error {
	return shiftElement(tx, args, kv.Tail, kv.Head, out)
}

func shiftElement(tx *kv.Tx, args Args, from, to kv.End, out *Reply) error {
	src, err := tx.List(args[1])
	if err != nil {
		return err
	}
	if !src.Exists() { // Whatever the destination holds.
		out.Null()
		return nil
	}
	dst, err := tx.List(args[2])
	if err != nil {
		return err
	}
	out.Bulk(src.Shift(from, dst, to))
	return nil
}

func llen(tx *kv.Tx, args Args, out *Reply) error {
	l, err := tx.List(args[1])
	if err != nil {
		return err
	}
	out.Int(int64(l.Len()))
	return nil
}

// openListIndex finds the list of LINDEX or LSET, and the index, which is -1 if
// there is no such element. Redis parses the index only if the list exists.
func openListIndex(tx *kv.Tx, args Args) (l kv.List, index int, err error) {
	if l, err = tx.List(args[1]); err != nil || !l.Exists() {
		return l, -1, err
	}
	i, err := args.Int(2)
	if i < 0 {
		i += int64(l.Len())
	}
	if i < 0 || i >= int64(l.Len()) {
		i = -1
	}
	return l, int(i), err
}

func lindex(tx *kv.Tx, args Args, out *Reply) error {
	switch l, index, err := openListIndex(tx, args); {
	case err != nil:
		return err
	case index < 0:
		out.Null()
	default:
		out.Bulk(l.At(index))
	}
	return nil
}

func lset(tx *kv.Tx, args Args, out *Reply) error {
	l, index, err := openListIndex(tx, args)
	switch {
	case err != nil:
		return err
	case !l.Exists():
		return errNoSuchKey
	case index < 0:
		return Error("ERR index out of range")
	}
	l.Set(index, args[3])
	out.OK()
	return nil
}

// openListRange finds the list and the range of LRANGE or LTRIM.
func openListRange(tx *kv.Tx, args Args) (l kv.List, from, to int, err error) {
	start, stop, err := args.intPair(2)
	if err != nil {
		return l, 0, 0, err
	}
	if l, err = tx.List(args[1]); err != nil {
		return l, 0, 0, err
	}
	from, to = rankRange(start, stop, l.Len())
	return l, from, to, nil
}

func lrange(tx *kv.Tx, args Args, out *Reply) error {
	l, from, to, err := openListRange(tx, args)
	if err != nil {
		return err
	}
	out.Array(to - from)
	for value := range l.Range(from, to, false) {
		out.Bulk(value)
	}
	return nil
}

func ltrim(tx *kv.Tx, args Args, out *Reply) error {
	l, from, to, err := openListRange(tx, args)
	if err != nil {
		return err
	}
	if to-from < l.Len() {
		l.Keep(from, to)
	}
	out.OK()
	return nil
}

func linsert(tx *kv.Tx, args Args, out *Reply) error {
	side, err := args.end(2, "before", "after")
	if err != nil {
		return err
	}
	l, err := tx.List(args[1])
	if err != nil {
		return err
	}
	if !l.Exists() {
		out.Int(0)
		return nil
	}
	index := listSearch{value: args[3], rank: 1}.first(l)
	if index < 0 {
		out.Int(-1)
		return nil
	}
	if side == kv.Tail {
		index++
	}
	l.Insert(index, args[4])
	out.Int(int64(l.Len()))
	return nil
}

func lrem(tx *kv.Tx, args Args, out *Reply) error {
	count, err := args.signedCount(2)
	if err != nil {
		return err
	}
	l, err := tx.List(args[1])
	if err != nil {
		return err
	}
	out.Int(int64(l.Remove(args[3], count)))
	return nil
}

// listSearch looks for a value in a list.
type listSearch struct {
	value  []byte
	rank   int // the match to start with: 1 is the first, -1 the last
	maxLen int // how many elements to look at; 0 for all
}

// each visits the indexes of the matches until visit returns false.
func (s listSearch) each(l kv.List, visit func(index int) bool) {
	span := l.Len()
	if s.maxLen > 0 {
		span = min(span, s.maxLen)
	}
	from, index, step := 0, 0, 1
	if s.rank < 0 {
		from, index, step = l.Len()-span, l.Len()-1, -1
	}
	skip := s.rank*step - 1
	for value := range l.Range(from, from+span, s.rank < 0) {
		if bytes.Equal(value, s.value) {
			if skip--; skip < 0 && !visit(index) {
				return
			}
		}
		index += step
	}
}

// first returns the index of the first match, or -1.
func (s listSearch) first(l kv.List) int {
	found := -1
	s.each(l, func(index int) bool {
		found = index
		return false
	})
	return found
}

// parseLpos returns LPOS's search, and its COUNT or -1.
func parseLpos(args Args) (search listSearch, count int, err error) {
	search, count = listSearch{value: args[2], rank: 1}, -1
	for i := 3; i < len(args) && err == nil; i += 2 {
		switch {
		case i+1 == len(args):
			err = errSyntax
		case args.Is(i, "rank"):
			if search.rank, err = args.signedCount(i + 1); err == nil && search.rank == 0 {
				err = Error("ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... " +
					"or use negative to start from the end of the list")
			}
		case args.Is(i, "count"):
			count, err = args.intAtLeast(i+1, 0, Error("ERR COUNT can't be negative"))
		case args.Is(i, "maxlen"):
			search.maxLen, err = args.intAtLeast(i+1, 0, Error("ERR MAXLEN can't be negative"))
		default:
			err = errSyntax
		}
	}
	return search, count, err
}

func lpos(tx *kv.Tx, args Args, out *Reply) error {
	search, count, err := parseLpos(args)
	if err != nil {
		return err
	}
	l, err := tx.List(args[1])
	if err != nil {
		return err
	}
	if count < 0 {
		if index := search.first(l); index >= 0 {
			out.Int(int64(index))
		} else {
			out.Null()
		}
		return nil
	}
	found := kv.List{Key: tx.Scratch()} // Every element may match.
	var encoded [8]byte
	search.each(l, func(index int) bool {
		found.Push(kv.Tail, binary.LittleEndian.AppendUint64(encoded[:0], uint64(index)))
		return found.Len() != count
	})
	out.Array(found.Len())
	for index := range found.Range(0, found.Len(), false) {
		out.Int(int64(binary.LittleEndian.Uint64(index)))
	}
	return nil
}
