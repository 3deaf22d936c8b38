package commands

import (
	"bytes"

	"github.com/cairndb/cairn/kv"
)

var (
	_ = register(Spec{Name: "del", Arity: -2, Keys: keyRange(1, -1, 1), Flags: Write, ACL: aclKeyspace,
		Summary: "Delete keys.", Run: del})
	_ = register(Spec{Name: "unlink", Arity: -2, Keys: keyRange(1, -1, 1), Flags: Write | Fast, ACL: aclKeyspace,
		Summary: "Delete keys, as DEL does.", Run: del})
	_ = register(Spec{Name: "exists", Arity: -2, Keys: keyRange(1, -1, 1), Flags: ReadOnly | Fast, ACL: aclKeyspace,
		Summary: "Count how many of the given keys exist.", Run: existsCommand})
	_ = register(Spec{Name: "touch", Arity: -2, Keys: keyRange(1, -1, 1), Flags: ReadOnly | Fast, ACL: aclKeyspace,
		Summary: "Mark keys as used, bring them into memory, and count those that exist.", Run: touch})
	_ = register(Spec{Name: "type", Arity: 2, Keys: keyAt(1), Flags: ReadOnly | Fast, ACL: aclKeyspace,
		Summary: "Name the type of a key's value.", Run: typeCommand})
	_ = register(Spec{Name: "rename", Arity: 3, Keys: keyRange(1, 2, 1), Flags: Write, ACL: aclKeyspace,
		Summary: "Give a key another name, replacing any key of that name.", Run: rename})
	_ = register(Spec{Name: "renamenx", Arity: 3, Keys: keyRange(1, 2, 1), Flags: Write | Fast, ACL: aclKeyspace,
		Summary: "Give a key another name, if that is free.", Run: renamenx})
	_ = register(Spec{Name: "copy", Arity: -3, Keys: keyRange(1, 2, 1), Flags: Write | DenyOOM, ACL: aclKeyspace,
		Summary: "Copy a key's value and deadline to another key.", Run: copyCommand})
	_ = register(Spec{Name: "move", Arity: 3, Keys: keyAt(1), Flags: Write | Fast, ACL: aclKeyspace,
		Summary: "Move a key to another database, if its name is free there.", Guard: refuseInCluster, Run: move})
	_ = register(Spec{Name: "randomkey", Arity: 1, Flags: ReadOnly, ACL: aclKeyspace,
		Summary: "Name a key chosen at random.", Run: randomkey})
)

const errSameObject = Error("ERR source and destination objects are the same")

func del(tx *kv.Tx, args Args, out *Reply) error {
	var deleted int64
	for _, name := range args[1:] {
		if tx.Key(name).Delete() {
			deleted++
		}
	}
	out.Int(deleted)
	return nil
}

func existsCommand(tx *kv.Tx, args Args, out *Reply) error {
	out.Int(countFound(args[1:], tx.Peek))
	return nil
}

func touch(tx *kv.Tx, args Args, out *Reply) error {
	out.Int(countFound(args[1:], tx.Touch))
	return nil
}

func countFound(names Args, open func([]byte) kv.Key) (n int64) {
	for _, name := range names {
		if open(name).Exists() {
			n++
		}
	}
	return n
}

func typeCommand(tx *kv.Tx, args Args, out *Reply) error {
	out.Status(tx.Peek(args[1]).Kind().String())
	return nil
}

func rename(tx *kv.Tx, args Args, out *Reply) error {
	src := tx.Key(args[1])
	if !src.Exists() {
		return errNoSuchKey
	}
	if !bytes.Equal(args[1], args[2]) {
		src.MoveTo(tx.Key(args[2]))
	}
	out.OK()
	return nil
}

func renamenx(tx *kv.Tx, args Args, out *Reply) error {
	src := tx.Key(args[1])
	if !src.Exists() {
		return errNoSuchKey
	}
	replyFlag(out, moveIfFree(src, tx.Key(args[2])))
	return nil
}

func move(tx *kv.Tx, args Args, out *Reply) error {
	db, err := parseDatabase(tx, args, 2)
	if err != nil {
		return err
	}
	if db == tx.DB() {
		return errSameObject
	}
	src := tx.Key(args[1])
	replyFlag(out, src.Exists() && moveIfFree(src, tx.KeyIn(db, args[1])))
	return nil
}

func moveIfFree(src, dst kv.Key) bool {
	if dst.Exists() {
		return false
	}
	src.MoveTo(dst)
	return true
}

func copyCommand(tx *kv.Tx, args Args, out *Reply) (err error) {
	db, replace := tx.DB(), false
	for i := 3; i < len(args); i++ {
		switch {
		case args.Is(i, "replace"):
			replace = true
		case args.Is(i, "db") && i+1 < len(args):
			i++
			if db, err = parseDatabase(tx, args, i); err != nil {
				return err
			}
		default:
			return errSyntax
		}
	}
	if db == tx.DB() && bytes.Equal(args[1], args[2]) {
		return errSameObject
	}
	src, dst := tx.Key(args[1]), tx.KeyIn(db, args[2])
	copied := src.Exists() && (replace || !dst.Exists())
	if copied {
		src.CopyTo(dst)
	}
	replyFlag(out, copied)
	return nil
}

// parseDatabase parses argument i as the number of one of the store's databases.
func parseDatabase(tx *kv.Tx, args Args, i int) (int, error) {
	db, err := args.Int(i)
	switch {
	case err != nil:
		return 0, err
	case !fitsInt32(db):
		return 0, Error("ERR value is out of range, value must between -2147483648 and 2147483647")
	case !hasDatabase(tx, db):
		return 0, errDBRange
	}
	return int(db), nil
}

func randomkey(tx *kv.Tx, _ Args, out *Reply) error {
	name, ok := tx.RandomKey()
	replyOptional(out, name, ok)
	return nil
}
