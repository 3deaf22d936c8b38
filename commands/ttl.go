package commands

import (
	"strings"

	"github.com/cairndb/cairn/kv"
)

var (
	_ = register(expireSpec("expire", expiryEX, "Delete a key after a number of seconds."))
	_ = register(expireSpec("pexpire", expiryPX, "Delete a key after a number of milliseconds."))
	_ = register(expireSpec("expireat", expiryEXAT, "Delete a key at a Unix time in seconds."))
	_ = register(expireSpec("pexpireat", expiryPXAT, "Delete a key at a Unix time in milliseconds."))
	_ = register(ttlSpec("ttl", expiryEX, "Get the seconds that a key has left."))
	_ = register(ttlSpec("pttl", expiryPX, "Get the milliseconds that a key has left."))
	_ = register(ttlSpec("expiretime", expiryEXAT, "Get a key's deadline as a Unix time in seconds."))
	_ = register(ttlSpec("pexpiretime", expiryPXAT, "Get a key's deadline as a Unix time in milliseconds."))
	_ = register(Spec{Name: "persist", Arity: 2, Keys: keyAt(1), Flags: Write | Fast, ACL: aclKeyspace,
		Summary: "Remove a key's deadline.", Run: persist})
)

// expireCondition is the NX, XX, GT and LT options of the EXPIRE family.
type expireCondition struct{ nx, xx, gt, lt bool }

// take reports whether argument i is one of the options, and notes it.
func (c *expireCondition) take(args Args, i int) bool {
	switch {
	case args.Is(i, "nx"):
		c.nx = true
	case args.Is(i, "xx"):
		c.xx = true
	case args.Is(i, "gt"):
		c.gt = true
	case args.Is(i, "lt"):
		c.lt = true
	default:
		return false
	}
	return true
}

// allows reports whether the deadline may go from old to ms. Having none counts as the latest.
func (c expireCondition) allows(old, ms int64) bool {
	if old == kv.NoDeadline {
		return !c.xx && !c.gt
	}
	return !c.nx && (!c.gt || ms > old) && (!c.lt || ms < old)
}

func parseExpireCondition(options Args) (c expireCondition, err error) {
	for i, option := range options {
		if !c.take(options, i) {
			return c, Error("ERR Unsupported option " + strings.TrimRight(string(excerpt(option, len(option))), "\r\n"))
		}
	}
	switch {
	case c.nx && (c.xx || c.gt || c.lt):
		return c, Error("ERR NX and XX, GT or LT options at the same time are not compatible")
	case c.gt && c.lt:
		return c, Error("ERR GT and LT options at the same time are not compatible")
	}
	return c, nil
}

func expireSpec(name string, form expiryForm, summary string) Spec {
	run := func(tx *kv.Tx, args Args, out *Reply) error {
		condition, err := parseExpireCondition(args[3:])
		if err != nil {
			return err
		}
		n, err := args.Int(2)
		if err != nil {
			return err
		}
		ms, ok := form.toDeadline(n, tx.Now())
		if !ok {
			return errExpireTime(name)
		}
		key := tx.Key(args[1])
		allowed := key.Exists() && condition.allows(key.Deadline(), ms)
		if allowed {
			expireKeyAt(tx, args[1], ms)
		}
		replyFlag(out, allowed)
		return nil
	}
	return Spec{Name: name, Arity: -3, Keys: keyAt(1), Flags: Write | Fast, ACL: aclKeyspace, Summary: summary, Run: run}
}

func ttlSpec(name string, form expiryForm, summary string) Spec {
	run := func(tx *kv.Tx, args Args, out *Reply) error {
		switch key := tx.Peek(args[1]); {
		case !key.Exists():
			out.Int(-2)
		case key.Deadline() == kv.NoDeadline:
			out.Int(-1)
		default:
			out.Int(form.fromDeadline(key.Deadline(), tx.Now()))
		}
		return nil
	}
	return Spec{Name: name, Arity: 2, Keys: keyAt(1), Flags: ReadOnly | Fast, ACL: aclKeyspace, Summary: summary, Run: run}
}

func persist(tx *kv.Tx, args Args, out *Reply) error {
	replyFlag(out, persistKey(tx, args[1]))
	return nil
}
