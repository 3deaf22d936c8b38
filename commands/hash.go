package commands

import (
	"math/rand/v2"
	"strconv"

	"github.com/cairndb/cairn/compat/num"
	"github.com/cairndb/cairn/kv"
)

var (
	_ = register(Spec{Name: "hset", Arity: -4, Keys: keyAt(1), Flags: Write | DenyOOM | Fast, ACL: aclHash,
		Summary: "Set fields of a hash, and count the new ones.", Run: hset})
	_ = register(Spec{Name: "hmset", Arity: -4, Keys: keyAt(1), Flags: Write | DenyOOM | Fast, ACL: aclHash,
		Summary: "Set fields of a hash.", Run: hmset})
	_ = register(Spec{Name: "hsetnx", Arity: 4, Keys: keyAt(1), Flags: Write | DenyOOM | Fast, ACL: aclHash,
		Summary: "Set a field if it does not exist.", Run: onHash(hsetnx)})
	_ = register(Spec{Name: "hdel", Arity: -3, Keys: keyAt(1), Flags: Write | Fast, ACL: aclHash,
		Summary: "Delete fields of a hash.", Run: onHash(hdel)})
	_ = register(Spec{Name: "hget", Arity: 3, Keys: keyAt(1), Flags: ReadOnly | Fast, ACL: aclHash,
		Summary: "Get a field's value.", Run: onHash(hget)})
	_ = register(Spec{Name: "hmget", Arity: -3, Keys: keyAt(1), Flags: ReadOnly | Fast, ACL: aclHash,
		Summary: "Get the values of several fields.", Run: hmget})
	_ = register(Spec{Name: "hexists", Arity: 3, Keys: keyAt(1), Flags: ReadOnly | Fast, ACL: aclHash,
		Summary: "Tell whether a field exists.", Run: onHash(hexists)})
	_ = register(Spec{Name: "hstrlen", Arity: 3, Keys: keyAt(1), Flags: ReadOnly | Fast, ACL: aclHash,
		Summary: "Get the length of a field's value.", Run: onHash(hstrlen)})
	_ = register(Spec{Name: "hlen", Arity: 2, Keys: keyAt(1), Flags: ReadOnly | Fast, ACL: aclHash,
		Summary: "Count a hash's fields.", Run: onHash(hlen)})
	_ = register(Spec{Name: "hgetall", Arity: 2, Keys: keyAt(1), Flags: ReadOnly, ACL: aclHash,
		Summary: "Get all of a hash's fields and values.", Run: onHash(hgetall)})
	_ = register(Spec{Name: "hkeys", Arity: 2, Keys: keyAt(1), Flags: ReadOnly, ACL: aclHash,
		Summary: "Get all of a hash's fields.", Run: onHash(hkeys)})
	_ = register(Spec{Name: "hvals", Arity: 2, Keys: keyAt(1), Flags: ReadOnly, ACL: aclHash,
		Summary: "Get all of a hash's values.", Run: onHash(hvals)})
	_ = register(Spec{Name: "hincrby", Arity: 4, Keys: keyAt(1), Flags: Write | DenyOOM | Fast, ACL: aclHash,
		Summary: "Add to the integer in a field.", Run: hincrby})
	_ = register(Spec{Name: "hincrbyfloat", Arity: 4, Keys: keyAt(1), Flags: Write | DenyOOM | Fast, ACL: aclHash,
		Summary: "Add to the floating-point number in a field.", Differences: longDoubleDifferences, Run: hincrbyfloat})
	_ = register(Spec{Name: "hrandfield", Arity: -2, Keys: keyAt(1), Flags: ReadOnly, ACL: aclHash,
		Summary: "Get fields chosen at random.", Differences: pickDifferences, Run: hrandfield})
)

// onHash makes a handler of a function that can fail only if its key is not a hash.
func onHash(run func(h kv.Hash, args Args, out *Reply)) func(*kv.Tx, Args, *Reply) error {
	return func(tx *kv.Tx, args Args, out *Reply) error {
		h, err := tx.Hash(args[1])
		if err == nil {
			run(h, args, out)
		}
		return err
	}
}

func hset(tx *kv.Tx, args Args, out *Reply) error {
	added, err := setHashFields(tx, args, "hset")
	out.Int(int64(added))
	return err
}

func hmset(tx *kv.Tx, args Args, out *Reply) error {
	_, err := setHashFields(tx, args, "hmset")
	out.OK()
	return err
}

func setHashFields(tx *kv.Tx, args Args, command string) (added int, err error) {
	if len(args)%2 != 0 {
		return 0, errArity(command)
	}
	h, err := tx.Hash(args[1])
	if err != nil {
		return 0, err
	}
	return h.Set(args[2:]...), nil
}

func hsetnx(h kv.Hash, args Args, out *Reply) {
	_, exists := h.Get(args[2])
	if !exists {
		h.Set(args[2:]...)
	}
	replyFlag(out, !exists)
}

func hdel(h kv.Hash, args Args, out *Reply) { out.Int(int64(h.Delete(args[2:]...))) }

func hget(h kv.Hash, args Args, out *Reply) {
	value, exists := h.Get(args[2])
	replyOptional(out, value, exists)
}

func hmget(tx *kv.Tx, args Args, out *Reply) error {
	h, err := tx.Hash(args[1])
	if err == nil {
		replyFields(tx, h, args[2:], out)
	}
	return err
}

// replyFields gives the fields' values, in a reply that can stream.
func replyFields(tx *kv.Tx, h kv.Hash, fields Args, out *Reply) {
	out.Array(len(fields))
	for i, field := range fields {
		if i > 0 {
			tx.Pause()
		}
		value, exists := h.Get(field)
		replyOptional(out, value, exists)
	}
}

func hexists(h kv.Hash, args Args, out *Reply) {
	_, exists := h.Get(args[2])
	replyFlag(out, exists)
}

func hstrlen(h kv.Hash, args Args, out *Reply) {
	value, _ := h.Get(args[2])
	out.Int(int64(len(value)))
}

func hlen(h kv.Hash, _ Args, out *Reply) { out.Int(int64(h.Len())) }

func hgetall(h kv.Hash, _ Args, out *Reply) {
	out.Map(h.Len())
	for field, value := range h.All() {
		out.Bulk(field)
		out.Bulk(value)
	}
}

func hkeys(h kv.Hash, _ Args, out *Reply) {
	out.Array(h.Len())
	for field := range h.All() {
		out.Bulk(field)
	}
}

func hvals(h kv.Hash, _ Args, out *Reply) {
	out.Array(h.Len())
	for _, value := range h.All() {
		out.Bulk(value)
	}
}

func hincrby(tx *kv.Tx, args Args, out *Reply) error {
	delta, err := args.Int(3) // First: Redis reports a bad number ahead of WRONGTYPE.
	if err != nil {
		return err
	}
	h, err := tx.Hash(args[1])
	if err != nil {
		return err
	}
	text, exists := h.Get(args[2])
	old, ok := num.ParseInt(text)
	if exists && !ok {
		return Error("ERR hash value is not an integer")
	}
	sum, ok := num.AddInt(old, delta)
	if !ok {
		return errOverflow
	}
	var digits [num.MaxIntLen]byte
	h.Put(args[2], strconv.AppendInt(digits[:0], sum, 10), kv.KeepDeadline)
	out.Int(sum)
	return nil
}

func hincrbyfloat(tx *kv.Tx, args Args, out *Reply) error {
	name, field := args[1], args[2]
	delta, ok := num.ParseLongDouble(args[3])
	if !ok {
		return errNotFloat
	}
	if delta.IsInf() {
		return Error("ERR value is NaN or Infinity")
	}
	h, err := tx.Hash(name)
	if err != nil {
		return err
	}
	stored, exists := h.Get(field)
	old, ok := num.ParseLongDouble(stored)
	if exists && !ok {
		return Error("ERR hash value is not a float")
	}
	sum := old.Add(delta)
	if sum.IsInf() {
		return errNotFinite
	}
	text := num.AppendLongDouble(make([]byte, 0, usualNumberLen), sum)
	h.Put(field, text, kv.KeepDeadline)
	pair := newArgsBuilder().add(field).join(text)
	defer pair.release()
	journalKeepingDeadlines(tx, h, name, pair.args)
	out.Bulk(text)
	return nil
}

func hrandfield(tx *kv.Tx, args Args, out *Reply) error {
	if len(args) == 2 {
		return onHash(replyRandomField)(tx, args, out)
	}
	count, withValues, err := parsePicks(args, "withvalues")
	if err != nil {
		return err
	}
	h, err := tx.Hash(args[1])
	if err != nil {
		return err
	}
	reply := func(field, value []byte) {
		if withValues {
			out.Pair()
			out.Bulk(field)
			out.Bulk(value)
		} else {
			out.Bulk(field)
		}
	}
	picks := newPicker(count, h.Len())
	replyLength(out, picks.count, withValues)
	if picks.all {
		for field, value := range h.All() {
			reply(field, value)
		}
		return nil
	}
	return picks.each(tx, out, func(rank int) { reply(h.At(rank)) })
}

func replyRandomField(h kv.Hash, _ Args, out *Reply) {
	if h.Len() == 0 {
		out.Null()
		return
	}
	field, _ := h.At(rand.IntN(h.Len()))
	out.Bulk(field)
}
