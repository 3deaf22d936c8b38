package commands

import (
	"iter"

	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/kv"
)

var (
	_ = register(Spec{Name: "get", Arity: 2, Keys: keyAt(1), Flags: ReadOnly | Fast, ACL: aclString,
		Summary: "Get a string.", Run: get})
	_ = register(Spec{Name: "mget", Arity: -2, Keys: keyRange(1, -1, 1), Flags: ReadOnly | Fast, ACL: aclString,
		Summary: "Get several strings.", Run: mget})
	_ = register(Spec{Name: "getdel", Arity: 2, Keys: keyAt(1), Flags: Write | Fast, ACL: aclString,
		Summary: "Get a string and delete it.", Run: getdel})
	_ = register(Spec{Name: "getex", Arity: -2, Keys: keyAt(1), Flags: Write | Fast, ACL: aclString,
		Summary: "Get a string and change its deadline.", Run: getex})
	_ = register(Spec{Name: "strlen", Arity: 2, Keys: keyAt(1), Flags: ReadOnly | Fast, ACL: aclString,
		Summary: "Get a string's length in bytes.", Run: strlen})
	_ = register(Spec{Name: "getrange", Arity: 4, Keys: keyAt(1), Flags: ReadOnly, ACL: aclString,
		Summary: "Get part of a string.", Run: getrange})
	_ = register(Spec{Name: "substr", Arity: 4, Keys: keyAt(1), Flags: ReadOnly, ACL: aclString,
		Summary: "Get part of a string, as GETRANGE does.", Run: getrange})
	_ = register(Spec{Name: "setrange", Arity: 4, Keys: keyAt(1), Flags: Write | DenyOOM, ACL: aclString,
		Summary: "Overwrite part of a string, padding it with zero bytes if needed.", RunWith: setrange})
	_ = register(Spec{Name: "append", Arity: 3, Keys: keyAt(1), Flags: Write | DenyOOM | Fast, ACL: aclString,
		Summary: "Add bytes to the end of a string.", RunWith: appendCommand})
)

// maxShortString is the longest string that kv hands out whole without copying.
const maxShortString = 16 << 10

// replyString answers with a string of any length, or null if there is none.
func replyString(out *Reply, s kv.String) {
	switch n := s.Len(); {
	case n > maxShortString:
		out.BulkChunks(n, s.Chunks(0, n))
	case s.Exists():
		out.Bulk(s.Bytes())
	default:
		out.Null()
	}
}

// oldString is a reply with the value that a string had before the command changed it.
type oldString struct {
	length int
	chunks iter.Seq[[]byte] // nil if the reply has been written
}

// replyOldString starts such a reply. Call finish after the changes and their journaling.
func replyOldString(out *Reply, s kv.String) oldString {
	if s.Len() > maxShortString {
		return oldString{s.Len(), s.Frozen()}
	}
	replyString(out, s)
	return oldString{}
}

func (o oldString) finish(out *Reply) {
	if o.chunks != nil {
		out.BulkChunks(o.length, o.chunks)
	}
}

func get(tx *kv.Tx, args Args, out *Reply) error {
	s, err := tx.String(args[1])
	if err != nil {
		return err
	}
	replyString(out, s)
	return nil
}

func mget(tx *kv.Tx, args Args, out *Reply) error {
	out.Array(len(args) - 1)
	for _, name := range args[1:] {
		switch s, err := tx.String(name); {
		case err != nil || !s.Exists():
			out.Null()
		case out.Len() > streamBytes: // Only an iterator lets the reply stream.
			out.BulkChunks(s.Len(), s.Chunks(0, s.Len()))
		default:
			replyString(out, s)
		}
	}
	return nil
}

func getdel(tx *kv.Tx, args Args, out *Reply) error {
	s, err := tx.String(args[1])
	if err != nil {
		return err
	}
	old := replyOldString(out, s)
	deleteKey(tx, args[1])
	old.finish(out)
	return nil
}

func getex(tx *kv.Tx, args Args, out *Reply) error {
	var expiry expiryOption
	for i, used := 2, 0; i < len(args); i += used {
		if used = expiry.take(args, i, expiryPersist); used == 0 {
			return errSyntax
		}
	}
	s, err := tx.String(args[1])
	if err != nil {
		return err
	}
	if !s.Exists() { // Before the time is checked, as in Redis.
		out.Null()
		return nil
	}
	deadline, err := expiry.deadline(tx, "getex", kv.KeepDeadline)
	if err != nil {
		return err
	}
	old := replyOldString(out, s)
	switch deadline {
	case kv.KeepDeadline:
	case kv.NoDeadline:
		persistKey(tx, args[1])
	default:
		expireKeyAt(tx, args[1], deadline)
	}
	old.finish(out)
	return nil
}

func strlen(tx *kv.Tx, args Args, out *Reply) error {
	s, err := tx.String(args[1])
	if err != nil {
		return err
	}
	out.Int(int64(s.Len()))
	return nil
}

func getrange(tx *kv.Tx, args Args, out *Reply) error {
	start, stop, err := args.intPair(2)
	if err != nil {
		return err
	}
	s, err := tx.String(args[1])
	if err != nil {
		return err
	}
	if stop < 0 && (start >= 0 || start <= stop) { // Redis quirk: an end before the start of the string means its first byte.
		stop = max(stop+int64(s.Len()), 0)
	}
	switch from, to := rankRange(start, stop, s.Len()); {
	case from == to:
		out.Bulk(nil)
	case s.Len() <= maxShortString:
		out.Bulk(s.Bytes()[from:to])
	default:
		out.BulkChunks(to-from, s.Chunks(from, to))
	}
	return nil
}

func setrange(conf *settings.Values, tx *kv.Tx, args Args, out *Reply) error {
	offset, err := args.Int(2)
	if err != nil {
		return err
	}
	if offset < 0 {
		return Error("ERR offset is out of range")
	}
	s, err := tx.String(args[1])
	if err != nil {
		return err
	}
	if data := args[3]; len(data) > 0 {
		if err := checkStringEnd(conf, offset, len(data)); err != nil {
			return err
		}
		s.WriteAt(data, int(offset))
	}
	out.Int(int64(s.Len()))
	return nil
}

func appendCommand(conf *settings.Values, tx *kv.Tx, args Args, out *Reply) error {
	s, err := tx.String(args[1])
	if err != nil {
		return err
	}
	if err := checkStringEnd(conf, int64(s.Len()), len(args[2])); err != nil {
		return err
	}
	s.WriteAt(args[2], s.Len())
	out.Int(int64(s.Len()))
	return nil
}

// longestString is how long a string may grow. Its chunks are numbered in 32 bits,
// and zeros take no room, so nothing else would stop it from outgrowing those.
func longestString(conf *settings.Values) int64 { return min(conf.ProtoMaxBulkLen, 1<<40) }

// checkStringEnd refuses a write of n bytes at offset that would make a string too long.
func checkStringEnd(conf *settings.Values, offset int64, n int) error {
	if end := offset + int64(n); end < 0 || end > longestString(conf) {
		return Error("ERR string exceeds maximum allowed size (proto-max-bulk-len)")
	}
	return nil
}
