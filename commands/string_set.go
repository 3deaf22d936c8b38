package commands

import (
	"math"
	"strconv"

	"github.com/cairndb/cairn/compat/num"
	"github.com/cairndb/cairn/kv"
)

var (
	_ = register(Spec{Name: "set", Arity: -3, Keys: keyAt(1), Flags: Write | DenyOOM, ACL: aclString,
		Summary: "Store a string, with an optional condition and deadline.", Run: setCommand,
		Differences: "With GET and a digest of the wrong length, the only reply is the error. Redis sends the old value as well."})
	_ = register(setexSpec("setex", expiryEX, "Store a string for a number of seconds."))
	_ = register(setexSpec("psetex", expiryPX, "Store a string for a number of milliseconds."))
	_ = register(Spec{Name: "setnx", Arity: 3, Keys: keyAt(1), Flags: Write | DenyOOM | Fast, ACL: aclString,
		Summary: "Store a string if its key does not exist.", Run: msetnx})
	_ = register(Spec{Name: "getset", Arity: 3, Keys: keyAt(1), Flags: Write | DenyOOM | Fast, ACL: aclString,
		Summary: "Store a string and get the one that it replaces.", Run: getset})
	_ = register(Spec{Name: "mset", Arity: -3, Keys: keyRange(1, -1, 2), Flags: Write | DenyOOM, ACL: aclString,
		Summary: "Store several strings at once.", Run: mset})
	_ = register(Spec{Name: "msetnx", Arity: -3, Keys: keyRange(1, -1, 2), Flags: Write | DenyOOM, ACL: aclString,
		Summary: "Store several strings if none of their keys exists.", Run: msetnx})
	_ = register(Spec{Name: "msetex", Arity: -4, Keys: keyFunc(msetexKeys), Flags: Write | DenyOOM, ACL: aclString,
		Summary: "Store several strings, with an optional condition and deadline.", Run: msetex})
)

// storeString replaces a key's value and journals a plain SET. The deadline may
// be kv.NoDeadline or kv.KeepDeadline. If it has passed, the key is deleted.
func storeString(tx *kv.Tx, name, value []byte, deadline int64) {
	switch {
	case deadline == kv.NoDeadline:
		tx.Journal([]byte("SET"), name, value)
	case deadline == kv.KeepDeadline:
		tx.Journal([]byte("SET"), name, value, []byte("KEEPTTL"))
	case tx.Lapsed(deadline):
		deleteKey(tx, name)
		return
	default:
		var digits [num.MaxIntLen]byte
		tx.Journal([]byte("SET"), name, value, []byte("PXAT"), strconv.AppendInt(digits[:0], deadline, 10))
	}
	tx.Key(name).SetString(value, deadline)
}

// setOptions is the options of SET. MSETEX has all but get and test.
type setOptions struct {
	nx, xx, get bool
	test        valueTest
	expiry      expiryOption
}

func (o *setOptions) parse(options Args, oneKey bool) error {
	for i, used := 0, 0; i < len(options); i += used {
		used = 1
		switch {
		case options.Is(i, "nx") && !o.xx:
			o.nx = true
		case options.Is(i, "xx") && !o.nx:
			o.xx = true
		case options.Is(i, "get") && oneKey:
			o.get = true
		case oneKey && !o.nx && !o.xx && o.test.take(options, i): // Redis quirk: NX or XX may follow a test.
			used = 2
		default:
			if used = o.expiry.take(options, i, expiryKeepTTL); used == 0 {
				return errSyntax
			}
		}
	}
	return nil
}

// allows reports whether the conditions let key be set.
func (o *setOptions) allows(key kv.Key) (bool, error) {
	switch {
	case !key.Exists():
		return !o.xx && !o.test.wantsMatch(), nil
	case o.nx || o.test.word == "":
		return !o.nx, nil
	}
	s, err := key.AsString()
	if err != nil {
		return false, err
	}
	return o.test.passes(s)
}

func setCommand(tx *kv.Tx, args Args, out *Reply) error {
	if len(args) == 3 {
		tx.Key(args[1]).SetString(args[2], kv.NoDeadline)
		out.OK()
		return nil
	}
	var options setOptions
	if err := options.parse(args[3:], true); err != nil {
		return err
	}
	return options.run(tx, "set", args[1], args[2], out)
}

func setexSpec(name string, form expiryForm, summary string) Spec {
	run := func(tx *kv.Tx, args Args, out *Reply) error {
		options := setOptions{expiry: expiryOption{form: form, time: args[2]}}
		return options.run(tx, name, args[1], args[3], out)
	}
	return Spec{Name: name, Arity: 4, Keys: keyAt(1), Flags: Write | DenyOOM, ACL: aclString, Summary: summary, Run: run}
}

func getset(tx *kv.Tx, args Args, out *Reply) error {
	options := setOptions{get: true}
	return options.run(tx, "getset", args[1], args[2], out)
}

func (o *setOptions) run(tx *kv.Tx, command string, name, value []byte, out *Reply) error {
	deadline, err := o.expiry.deadline(tx, command, kv.NoDeadline)
	if err != nil {
		return err
	}
	key := tx.Key(name)
	s, err := key.AsString()
	if err != nil && o.get {
		return err
	}
	allowed, err := o.allows(key)
	var old oldString
	switch {
	case err != nil:
		return err
	case o.get:
		old = replyOldString(out, s)
	case allowed:
		out.OK()
	default:
		out.Null()
	}
	if allowed {
		storeString(tx, name, value, deadline)
	}
	old.finish(out)
	return nil
}

func mset(tx *kv.Tx, args Args, out *Reply) error {
	if len(args)%2 == 0 {
		return errArity("mset")
	}
	setPairs(tx, args[1:])
	out.OK()
	return nil
}

func msetnx(tx *kv.Tx, args Args, out *Reply) error {
	if len(args)%2 == 0 {
		return errArity("msetnx")
	}
	free := countExisting(tx, args[1:], 2) == 0
	if free {
		setPairs(tx, args[1:])
	}
	replyFlag(out, free)
	return nil
}

func setPairs(tx *kv.Tx, pairs Args) {
	for i := 0; i < len(pairs); i += 2 {
		tx.Key(pairs[i]).SetString(pairs[i+1], kv.NoDeadline)
	}
}

// msetexPairs returns MSETEX's keys and values.
func msetexPairs(args Args) (Args, error) {
	n, ok := num.ParseInt(args[1])
	switch {
	case !ok || n < 1 || n > math.MaxInt32:
		return nil, Error("ERR invalid numkeys value")
	case 2*n > int64(len(args)-2):
		return nil, Error("ERR wrong number of key-value pairs")
	}
	return args[2 : 2+2*n], nil
}

func msetexKeys(args Args, positions []int) []int {
	pairs, _ := msetexPairs(args) // The handler reports the error.
	for i := 0; i < len(pairs); i += 2 {
		positions = append(positions, 2+i)
	}
	return positions
}

func msetex(tx *kv.Tx, args Args, out *Reply) error {
	pairs, err := msetexPairs(args)
	if err != nil {
		return err
	}
	options := setOptions{expiry: expiryOption{lastWins: tx.Replaying()}}
	if err := options.parse(args[2+len(pairs):], false); err != nil {
		return err
	}
	deadline, err := options.expiry.deadline(tx, "msetex", kv.NoDeadline)
	if err != nil {
		return err
	}
	existing := countExisting(tx, pairs, 2)
	allowed := (!options.nx || existing == 0) && (!options.xx || existing == len(pairs)/2)
	for i := 0; allowed && i < len(pairs); i += 2 {
		storeString(tx, pairs[i], pairs[i+1], deadline)
	}
	replyFlag(out, allowed)
	return nil
}
