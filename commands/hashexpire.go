package commands

import (
	"math"
	"slices"
	"strings"

	"github.com/cairndb/cairn/compat/num"
	"github.com/cairndb/cairn/kv"
)

var (
	_ = register(Spec{Name: "hexpire", Arity: -6, Keys: keyAt(1), Flags: Write | Fast, ACL: aclHash,
		Summary: "Make hash fields expire after some seconds.", Run: expiryEX.hexpire})
	_ = register(Spec{Name: "hpexpire", Arity: -6, Keys: keyAt(1), Flags: Write | Fast, ACL: aclHash,
		Summary: "Make hash fields expire after some milliseconds.", Run: expiryPX.hexpire})
	_ = register(Spec{Name: "hexpireat", Arity: -6, Keys: keyAt(1), Flags: Write | Fast, ACL: aclHash,
		Summary: "Make hash fields expire at a Unix time in seconds.", Run: expiryEXAT.hexpire})
	_ = register(Spec{Name: "hpexpireat", Arity: -6, Keys: keyAt(1), Flags: Write | Fast, ACL: aclHash,
		Summary: "Make hash fields expire at a Unix time in milliseconds.", Run: expiryPXAT.hexpire})
	_ = register(Spec{Name: "httl", Arity: -5, Keys: keyAt(1), Flags: ReadOnly | Fast, ACL: aclHash,
		Summary: "Return the seconds until hash fields expire.", Run: expiryEX.httl})
	_ = register(Spec{Name: "hpttl", Arity: -5, Keys: keyAt(1), Flags: ReadOnly | Fast, ACL: aclHash,
		Summary: "Return the milliseconds until hash fields expire.", Run: expiryPX.httl})
	_ = register(Spec{Name: "hexpiretime", Arity: -5, Keys: keyAt(1), Flags: ReadOnly | Fast, ACL: aclHash,
		Summary: "Return when hash fields expire, in Unix seconds.", Run: expiryEXAT.httl})
	_ = register(Spec{Name: "hpexpiretime", Arity: -5, Keys: keyAt(1), Flags: ReadOnly | Fast, ACL: aclHash,
		Summary: "Return when hash fields expire, in Unix milliseconds.", Run: expiryPXAT.httl})
	_ = register(Spec{Name: "hpersist", Arity: -5, Keys: keyAt(1), Flags: Write | Fast, ACL: aclHash,
		Summary: "Remove the deadlines of hash fields.", Run: hpersist})
	_ = register(Spec{Name: "hgetdel", Arity: -5, Keys: keyAt(1), Flags: Write | Fast, ACL: aclHash,
		Summary: "Return hash fields' values and delete the fields.", Run: hgetdel})
	_ = register(Spec{Name: "hgetex", Arity: -5, Keys: keyAt(1), Flags: Write | Fast, ACL: aclHash,
		Summary: "Return hash fields' values, and set or remove their deadlines.", ModeFor: hgetexMode, Run: hgetex})
	_ = register(Spec{Name: "hsetex", Arity: -6, Keys: keyAt(1), Flags: Write | DenyOOM | Fast, ACL: aclHash,
		Summary: "Set hash fields and their deadlines.", Run: hsetex})
)

// maxFieldDeadlineMs is the latest deadline that Redis allows a field.
const maxFieldDeadlineMs = 1<<46 - 1

// What these commands reply for each field.
const (
	fieldMissing    = -2
	fieldPersistent = -1
	fieldSkipped    = 0
	fieldChanged    = 1
	fieldDeleted    = 2
)

const (
	errFieldsTwice   = Error("ERR FIELDS keyword specified multiple times")
	errFieldsMissing = Error("ERR missing FIELDS argument")
	errFieldsShort   = Error("ERR wrong number of arguments")
)

func errUnknownArgument(arg []byte) error {
	return Error("ERR unknown argument: " + string(wholeExcerpt(arg)))
}

// fieldDeadline returns argument i as a deadline, which is never kv.NoDeadline.
func (f expiryForm) fieldDeadline(tx *kv.Tx, args Args, i int) (int64, error) {
	n, err := args.Int(i)
	switch ms, ok := f.toDeadline(n, tx.Now()); {
	case err != nil:
		return 0, err
	case n < 0:
		return 0, Error("ERR invalid expire time, must be >= 0")
	case !ok || ms > maxFieldDeadlineMs && !tx.Replaying(): // Valkey has no such limit.
		return 0, errExpireTime(strings.ToLower(string(args[0])))
	default:
		return max(ms, 1), nil
	}
}

// openFields opens the hash of a command of the form "key FIELDS n field...".
func openFields(tx *kv.Tx, args Args) (kv.Hash, Args, error) {
	h, err := tx.Hash(args[1])
	switch n, ok := num.ParseInt(args[3]); {
	case err != nil:
	case !args.Is(2, "fields"):
		err = Error("ERR Mandatory argument FIELDS is missing or not at the right position")
	case !ok || n < 1:
		err = Error("ERR Number of fields must be a positive integer")
	case n != int64(len(args)-4):
		err = Error("ERR The `numfields` parameter must match the number of arguments")
	}
	return h, args[4:], err
}

// parseFieldList returns the arguments that the count at position i announces,
// width of them for each field.
func parseFieldList(args Args, i, width int, errCount Error) (Args, error) {
	if i >= len(args) {
		return nil, errArity(strings.ToLower(string(args[0])))
	}
	n, ok := num.ParseInt(args[i])
	switch {
	case !ok || n < 1 || n > math.MaxInt32:
		return nil, errCount
	case int(n)*width >= len(args)-i:
		return nil, errFieldsShort
	}
	return args[i+1 : i+1+int(n)*width], nil
}

// loadFields readies fields for a run of changes that give them deadline.
func loadFields(h kv.Hash, fields Args, deadline int64) {
	for _, field := range fields {
		h.Load(field, deadline)
	}
}

// setFieldDeadline changes a field that exists. A deadline that has passed deletes it.
func setFieldDeadline(tx *kv.Tx, h kv.Hash, field []byte, deadline int64) int64 {
	remarkOnField(tx, fieldDeadlineEvent(tx, deadline), field)
	if deadline != kv.NoDeadline && tx.Lapsed(deadline) {
		h.Delete(field)
		return fieldDeleted
	}
	h.SetFieldDeadline(field, deadline)
	return fieldChanged
}

// journalFieldDeadline records what setFieldDeadline did to fields, in the
// oldest commands that can say it.
func journalFieldDeadline(tx *kv.Tx, key []byte, fields Args, deadline int64) {
	if len(fields) == 0 {
		return
	}
	command := newArgsBuilder()
	defer command.release()
	switch {
	case deadline == kv.NoDeadline:
		command.word("HPERSIST").add(key).word("FIELDS").number(int64(len(fields)))
	case tx.Lapsed(deadline):
		command.word("HDEL").add(key)
	default:
		command.word("HPEXPIREAT").add(key).number(deadline).word("FIELDS").number(int64(len(fields)))
	}
	tx.Journal(command.add(fields...).args...)
}

// parseHExpire reads what follows the time.
func parseHExpire(tx *kv.Tx, args Args) (fields Args, condition expireCondition, err error) {
	for i := 3; i < len(args); i++ {
		switch {
		case condition.take(args, i):
			continue
		case !args.Is(i, "fields"):
			return nil, condition, errUnknownArgument(args[i])
		case fields != nil:
			return nil, condition, errFieldsTwice
		case i+2 >= len(args):
			return nil, condition, Error("ERR FIELDS requires at least numfields and one field argument")
		}
		if fields, err = parseFieldList(args, i+1, 1, "ERR Parameter `numFields` should be greater than 0"); err != nil {
			return nil, condition, err
		}
		i += 1 + len(fields)
	}
	switch {
	case fields == nil:
		err = errFieldsMissing
	case countTrue(condition.nx, condition.xx, condition.gt, condition.lt) > 1 && !tx.Replaying(): // Valkey takes XX with GT or LT.
		err = Error("ERR Multiple condition flags specified")
	}
	return fields, condition, err
}

func (f expiryForm) hexpire(tx *kv.Tx, args Args, out *Reply) error {
	h, err := tx.Hash(args[1])
	if err != nil {
		return err
	}
	deadline, err := f.fieldDeadline(tx, args, 2)
	if err != nil {
		return err
	}
	fields, condition, err := parseHExpire(tx, args)
	if err != nil {
		return err
	}
	loadFields(h, fields, deadline)
	changed := make(Args, 0, 8)
	out.Array(len(fields))
	for _, field := range fields {
		switch old, exists := h.FieldDeadline(field); {
		case !exists:
			out.Int(fieldMissing)
		case !condition.allows(old, deadline):
			out.Int(fieldSkipped)
		default:
			out.Int(setFieldDeadline(tx, h, field, deadline))
			changed = append(changed, field)
		}
	}
	journalFieldDeadline(tx, args[1], changed, deadline)
	return nil
}

func (f expiryForm) httl(tx *kv.Tx, args Args, out *Reply) error {
	h, fields, err := openFields(tx, args)
	if err != nil {
		return err
	}
	out.Array(len(fields))
	for _, field := range fields {
		switch deadline, exists := h.FieldDeadline(field); {
		case !exists:
			out.Int(fieldMissing)
		case deadline == kv.NoDeadline:
			out.Int(fieldPersistent)
		case f.inSeconds():
			out.Int(f.fromDeadline(deadline+499, tx.Now())) // Rounded up, unlike TTL.
		default:
			out.Int(f.fromDeadline(deadline, tx.Now()))
		}
	}
	return nil
}

func hpersist(tx *kv.Tx, args Args, out *Reply) error {
	h, fields, err := openFields(tx, args)
	if err != nil {
		return err
	}
	loadFields(h, fields, kv.NoDeadline)
	out.Array(len(fields))
	for _, field := range fields {
		switch deadline, exists := h.FieldDeadline(field); {
		case !exists:
			out.Int(fieldMissing)
		case deadline == kv.NoDeadline:
			out.Int(fieldPersistent)
		default:
			out.Int(setFieldDeadline(tx, h, field, kv.NoDeadline))
		}
	}
	return nil
}

func hgetdel(tx *kv.Tx, args Args, out *Reply) error {
	h, fields, err := openFields(tx, args)
	if err != nil {
		return err
	}
	loadFields(h, fields, kv.NoDeadline)
	command := newArgsBuilder().word("HDEL").add(args[1])
	defer command.release()
	out.Array(len(fields))
	for _, field := range fields {
		value, exists := h.Get(field)
		if replyOptional(out, value, exists); exists {
			h.Delete(field)
			command.add(field)
		}
	}
	if len(command.args) > 2 {
		tx.Journal(command.args...)
	}
	return nil
}

// fieldOptions are the arguments of HGETEX and HSETEX.
type fieldOptions struct {
	list     Args  // fields, each followed by its value in HSETEX
	deadline int64 // or kv.NoDeadline, or kv.KeepDeadline
	fnx, fxx bool
}

// parseFieldOptions serves HSETEX if set is true, and otherwise HGETEX. Each
// has a word for doing to deadlines what the other does by default.
func parseFieldOptions(tx *kv.Tx, args Args, set bool) (o fieldOptions, err error) {
	width, bare, bareDeadline := 1, expiryPersist, kv.NoDeadline
	o.deadline = kv.KeepDeadline
	if set {
		width, bare, bareDeadline, o.deadline = 2, expiryKeepTTL, kv.KeepDeadline, kv.NoDeadline
	}
	timed := false
	for i := 2; i < len(args) && err == nil; i++ {
		form := expiryForm(1 + slices.IndexFunc(expiryWords[1:], func(word string) bool { return args.Is(i, word) }))
		switch {
		case args.Is(i, "fields") && o.list != nil:
			err = errFieldsTwice
		case args.Is(i, "fields"):
			o.list, err = parseFieldList(args, i+1, width, "ERR invalid number of fields")
			i += 1 + len(o.list)
		case timed && (form.hasTime() || form == bare) && !tx.Replaying(): // Valkey takes the last of several.
			err = Error("ERR Only one of EX, PX, EXAT, PXAT or " + strings.ToUpper(expiryWords[bare]) + " arguments can be specified")
		case form == bare:
			timed, o.deadline = true, bareDeadline
		case form.hasTime() && i+1 == len(args):
			err = Error("ERR missing expire time")
		case form.hasTime():
			timed, i = true, i+1
			o.deadline, err = form.fieldDeadline(tx, args, i)
		case !set || !args.Is(i, "fnx") && !args.Is(i, "fxx"):
			err = errUnknownArgument(args[i])
		case o.fnx || o.fxx:
			err = Error("ERR Only one of FXX or FNX arguments can be specified")
		default:
			o.fnx, o.fxx = args.Is(i, "fnx"), args.Is(i, "fxx")
		}
	}
	if err == nil && o.list == nil {
		err = errFieldsMissing
	}
	return o, err
}

// hgetexMode makes an HGETEX that has only its fields a read, whose reply can stream.
func hgetexMode(args Args) kv.Mode {
	if n, ok := num.ParseInt(args[3]); ok && args.Is(2, "fields") && n == int64(len(args)-4) {
		return kv.Read
	}
	return kv.Write
}

func hgetex(tx *kv.Tx, args Args, out *Reply) error {
	h, err := tx.Hash(args[1])
	if err != nil {
		return err
	}
	o, err := parseFieldOptions(tx, args, false)
	if err != nil {
		return err
	}
	if o.deadline == kv.KeepDeadline {
		replyFields(tx, h, o.list, out)
		return nil
	}
	loadFields(h, o.list, o.deadline)
	changed := make(Args, 0, 8)
	out.Array(len(o.list))
	for _, field := range o.list {
		value, exists := h.Get(field)
		if replyOptional(out, value, exists); !exists {
			continue
		}
		if old, _ := h.FieldDeadline(field); old != kv.NoDeadline || o.deadline != kv.NoDeadline {
			setFieldDeadline(tx, h, field, o.deadline)
			changed = append(changed, field)
		}
	}
	journalFieldDeadline(tx, args[1], changed, o.deadline)
	return nil
}

func hsetex(tx *kv.Tx, args Args, out *Reply) error {
	o, err := parseFieldOptions(tx, args, true)
	if err != nil {
		return err
	}
	h, err := tx.Hash(args[1])
	if err != nil {
		return err
	}
	fields := make(Args, 0, 8)
	for i := 0; i < len(o.list); i += 2 {
		fields = append(fields, o.list[i])
	}
	if (o.fnx || o.fxx) && slices.ContainsFunc(fields, func(field []byte) bool {
		_, exists := h.FieldDeadline(field)
		return exists != o.fxx
	}) {
		out.Int(0)
		return nil
	}
	out.Int(1)
	remarkOn(tx, "hset", args[1])
	if o.deadline > 0 && tx.Lapsed(o.deadline) {
		h.Delete(fields...)
		journalFieldDeadline(tx, args[1], fields, o.deadline)
		return nil
	}
	loadFields(h, fields, o.deadline)
	for i, field := range fields {
		h.Put(field, o.list[2*i+1], o.deadline)
	}
	if o.deadline == kv.KeepDeadline {
		journalKeepingDeadlines(tx, h, args[1], o.list)
		return nil
	}
	command := newArgsBuilder().word("HSET").add(args[1]).add(o.list...)
	defer command.release()
	tx.Journal(command.args...)
	if o.deadline != kv.NoDeadline {
		journalFieldDeadline(tx, args[1], fields, o.deadline)
	}
	return nil
}

// journalKeepingDeadlines records new values for fields that keep their deadlines.
// HSET serves only if they have none: clearing a deadline and setting it again
// would move the field in a small hash's order.
func journalKeepingDeadlines(tx *kv.Tx, h kv.Hash, key []byte, pairs Args) {
	timed := false
	for i := 0; i < len(pairs) && !timed; i += 2 {
		deadline, _ := h.FieldDeadline(pairs[i])
		timed = deadline != kv.NoDeadline
	}
	command := newArgsBuilder()
	defer command.release()
	if timed {
		command.word("HSETEX").add(key).word("KEEPTTL").word("FIELDS").number(int64(len(pairs) / 2))
	} else {
		command.word("HSET").add(key)
	}
	tx.Journal(command.add(pairs...).args...)
}
