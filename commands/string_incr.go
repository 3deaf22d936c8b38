package commands

import (
	"math"
	"strconv"

	"github.com/cairndb/cairn/compat/num"
	"github.com/cairndb/cairn/kv"
)

var (
	_ = register(Spec{Name: "incr", Arity: 2, Keys: keyAt(1), Flags: Write | DenyOOM | Fast, ACL: aclString,
		Summary: "Add one to an integer.", Run: incr})
	_ = register(Spec{Name: "decr", Arity: 2, Keys: keyAt(1), Flags: Write | DenyOOM | Fast, ACL: aclString,
		Summary: "Subtract one from an integer.", Run: decr})
	_ = register(Spec{Name: "incrby", Arity: 3, Keys: keyAt(1), Flags: Write | DenyOOM | Fast, ACL: aclString,
		Summary: "Add to an integer.", Run: incrby})
	_ = register(Spec{Name: "decrby", Arity: 3, Keys: keyAt(1), Flags: Write | DenyOOM | Fast, ACL: aclString,
		Summary: "Subtract from an integer.", Run: decrby})
	_ = register(Spec{Name: "incrbyfloat", Arity: 3, Keys: keyAt(1), Flags: Write | DenyOOM | Fast, ACL: aclString,
		Summary: "Add to a floating-point number.", Differences: longDoubleDifferences, Run: incrbyfloat})
	_ = register(Spec{Name: "increx", Arity: -2, Keys: keyAt(1), Flags: Write | DenyOOM | Fast, ACL: aclString,
		Summary: "Add to a number within bounds, and change its deadline.", Differences: longDoubleDifferences, Run: increx})
)

const longDoubleDifferences = "On every platform, floating-point results are those of Redis on x86-64."

// usualNumberLen is room for the text of all but astronomical long doubles.
const usualNumberLen = 48

// stringInt reads a string as an integer. A missing one is 0.
func stringInt(s kv.String) (int64, error) {
	if !s.Exists() {
		return 0, nil
	}
	if s.Len() <= num.MaxIntLen {
		if n, ok := num.ParseInt(s.Bytes()); ok {
			return n, nil
		}
	}
	return 0, errNotInteger
}

// stringLongDouble reads a string as a long double. A missing one is 0.
func stringLongDouble(s kv.String) (zero num.LongDouble, err error) {
	if !s.Exists() {
		return zero, nil
	}
	if s.Len() <= num.MaxLongDoubleLen {
		if x, ok := num.ParseLongDouble(s.Bytes()); ok {
			return x, nil
		}
	}
	return zero, errNotFloat
}

func incr(tx *kv.Tx, args Args, out *Reply) error { return addToString(tx, args[1], 1, out) }

func decr(tx *kv.Tx, args Args, out *Reply) error { return addToString(tx, args[1], -1, out) }

func incrby(tx *kv.Tx, args Args, out *Reply) error {
	delta, err := args.Int(2)
	if err != nil {
		return err
	}
	return addToString(tx, args[1], delta, out)
}

func decrby(tx *kv.Tx, args Args, out *Reply) error {
	delta, err := args.Int(2)
	if err != nil {
		return err
	}
	if delta == math.MinInt64 {
		return Error("ERR decrement would overflow")
	}
	return addToString(tx, args[1], -delta, out)
}

func addToString(tx *kv.Tx, name []byte, delta int64, out *Reply) error {
	s, err := tx.String(name)
	if err != nil {
		return err
	}
	old, err := stringInt(s)
	if err != nil {
		return err
	}
	sum, ok := num.AddInt(old, delta)
	if !ok {
		return errOverflow
	}
	var digits [num.MaxIntLen]byte
	s.SetString(strconv.AppendInt(digits[:0], sum, 10), kv.KeepDeadline)
	out.Int(sum)
	return nil
}

func incrbyfloat(tx *kv.Tx, args Args, out *Reply) error {
	s, err := tx.String(args[1])
	if err != nil {
		return err
	}
	old, err := stringLongDouble(s)
	if err != nil {
		return err
	}
	delta, ok := num.ParseLongDouble(args[2])
	if !ok {
		return errNotFloat
	}
	sum := old.Add(delta)
	if sum.IsInf() {
		return errNotFinite
	}
	text := num.AppendLongDouble(make([]byte, 0, usualNumberLen), sum)
	storeString(tx, args[1], text, kv.KeepDeadline)
	out.Bulk(text)
	return nil
}

// increxOptions is the options of INCREX. Its bounds stay text until it is
// known whether they are integers.
type increxOptions struct {
	by, lower, upper       int // positions of the operands; 0 if absent
	byFloat, saturate, enx bool
	intDelta               int64
	floatDelta             num.LongDouble
	expiry                 expiryOption
}

const errBoundsCrossed = Error("ERR LBOUND can't be greater than UBOUND")

func (o *increxOptions) parse(args Args) error {
	o.intDelta = 1
	for i, used := 2, 0; i < len(args); i += used {
		used = 2
		switch operand := i+1 < len(args); {
		case operand && o.by == 0 && (args.Is(i, "byint") || args.Is(i, "byfloat")):
			o.by, o.byFloat = i+1, args.Is(i, "byfloat")
			if err := o.parseDelta(args[o.by]); err != nil {
				return err
			}
		case operand && o.lower == 0 && args.Is(i, "lbound"):
			o.lower = i + 1
		case operand && o.upper == 0 && args.Is(i, "ubound"):
			o.upper = i + 1
		case !o.saturate && args.Is(i, "saturate"):
			o.saturate, used = true, 1
		case !o.enx && args.Is(i, "enx"):
			o.enx, used = true, 1
		case o.expiry.form == expiryUnsaid:
			used = o.expiry.take(args, i, expiryPersist)
		default:
			used = 0
		}
		if used == 0 || o.enx && o.expiry.form == expiryPersist {
			return errSyntax
		}
	}
	return nil
}

func (o *increxOptions) parseDelta(text []byte) error {
	var ok bool
	if !o.byFloat {
		if o.intDelta, ok = num.ParseInt(text); !ok {
			return Error("ERR Increment is not an integer or out of range")
		}
		return nil
	}
	if o.floatDelta, ok = num.ParseLongDouble(text); !ok {
		return Error("ERR Increment is not a valid float")
	}
	if o.floatDelta.IsInf() {
		return Error("ERR BYFLOAT increment cannot be Infinity")
	}
	return nil
}

// increxBounds replaces the default bounds with those that were given.
func increxBounds[N int64 | num.LongDouble](o *increxOptions, args Args, bounds [2]N, parse func([]byte) (N, bool), complaint string) (lower, upper N, err error) {
	for i, at := range [...]int{o.lower, o.upper} {
		if at == 0 {
			continue
		}
		var ok bool
		if bounds[i], ok = parse(args[at]); !ok {
			return lower, upper, Error([...]string{"ERR LBOUND ", "ERR UBOUND "}[i] + complaint)
		}
	}
	return bounds[0], bounds[1], nil
}

// open finds the string, and the deadline that it is to have if it changes.
func (o *increxOptions) open(tx *kv.Tx, name []byte) (s kv.String, deadline int64, err error) {
	if o.enx && !o.expiry.form.hasTime() {
		return s, 0, Error("ERR ENX flag requires an expiration")
	}
	if deadline, err = o.expiry.deadline(tx, "increx", kv.KeepDeadline); err != nil {
		return s, 0, err
	}
	s, err = tx.String(name)
	if err == nil && o.enx && s.Deadline() != kv.NoDeadline {
		deadline = kv.KeepDeadline
	}
	return s, deadline, err
}

// increx answers with the new value and the increment that was applied. A
// result out of bounds changes nothing, unless SATURATE clamps it.
func increx(tx *kv.Tx, args Args, out *Reply) error {
	var options increxOptions
	if err := options.parse(args); err != nil {
		return err
	}
	if options.byFloat {
		return options.addFloat(tx, args, out)
	}
	return options.addInt(tx, args, out)
}

func (o *increxOptions) addInt(tx *kv.Tx, args Args, out *Reply) error {
	lower, upper, err := increxBounds(o, args, [2]int64{math.MinInt64, math.MaxInt64}, num.ParseInt, "is not an integer or out of range")
	if err != nil {
		return err
	}
	if lower > upper {
		return errBoundsCrossed
	}
	s, deadline, err := o.open(tx, args[1])
	if err != nil {
		return err
	}
	old, err := stringInt(s)
	if err != nil {
		return err
	}
	sum, fits := num.AddInt(old, o.intDelta)
	if !fits && o.intDelta > 0 {
		sum = math.MaxInt64
	} else if !fits {
		sum = math.MinInt64
	}
	value := old
	if o.saturate || fits && lower <= sum && sum <= upper {
		value = min(max(sum, lower), upper)
		if (value-old < 0) != (value < old) {
			return Error("ERR applied increment would overflow")
		}
		var digits [num.MaxIntLen]byte
		storeString(tx, args[1], strconv.AppendInt(digits[:0], value, 10), deadline)
	}
	out.Array(2)
	out.Int(value)
	out.Int(value - old)
	return nil
}

func (o *increxOptions) addFloat(tx *kv.Tx, args Args, out *Reply) error {
	largest := num.MaxLongDouble()
	lower, upper, err := increxBounds(o, args, [2]num.LongDouble{largest.Neg(), largest}, num.ParseLongDouble, "is not a valid float")
	if err != nil {
		return err
	}
	if lower.Compare(upper) > 0 {
		return errBoundsCrossed
	}
	s, deadline, err := o.open(tx, args[1])
	if err != nil {
		return err
	}
	old, err := stringLongDouble(s)
	if err != nil {
		return err
	}
	if old.IsInf() {
		return Error("ERR value cannot be Infinity")
	}
	sum := old.Add(o.floatDelta)
	value := sum
	if sum.Compare(lower) < 0 {
		value = lower
	} else if sum.Compare(upper) > 0 {
		value = upper
	}
	changes := o.saturate || value == sum && !sum.IsInf()
	if !changes {
		value = old
	}
	applied := value.Add(old.Neg())
	if applied.IsInf() {
		return Error("ERR applied increment would be Infinity")
	}
	text := num.AppendLongDouble(make([]byte, 0, usualNumberLen), value)
	if changes {
		storeString(tx, args[1], text, deadline)
	}
	out.Array(2)
	out.DoubleText(text)
	out.DoubleText(num.AppendLongDouble(text[:0], applied))
	return nil
}
