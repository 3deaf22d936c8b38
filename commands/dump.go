package commands

import (
	"errors"
	"math"
	"time"

	"github.com/cairndb/cairn/commands/dataset"
	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/compat/rdb"
	"github.com/cairndb/cairn/kv"
)

var (
	_ = register(Spec{Name: "dump", Arity: 2, Keys: keyAt(1), Flags: ReadOnly, ACL: aclKeyspace,
		Summary: "Serialize a key's value for RESTORE.",
		Differences: "The payload has the oldest RDB version, from 11 up, that holds the value, so Redis 7.2 and Valkey accept most. " +
			"Its bytes are not those that Redis would give.",
		Run: dump})
	_ = register(Spec{Name: "restore", Arity: -4, Keys: keyAt(1), Flags: Write | DenyOOM, ACL: aclKeyspace | aclDangerous,
		Summary:     "Create a key from what DUMP gave.",
		Differences: "It takes Valkey's payloads too, and refuses arrays and modules' values. Every payload is checked in full.",
		RunWith:     restore})
	_ = register(Spec{Name: "restore-asking", Arity: -4, Keys: keyAt(1), Flags: Write | DenyOOM | asking, ACL: aclKeyspace | aclDangerous,
		Summary: "RESTORE, as a cluster's MIGRATE sends it.", RunWith: restore})
)

const (
	errBadFooter  = Error("ERR DUMP payload version or checksum are wrong")
	errBadPayload = Error("ERR Bad data format")
	errBusyKey    = Error("BUSYKEY Target key name already exists.")
)

func dump(tx *kv.Tx, args Args, out *Reply) error {
	key := tx.Key(args[1])
	if !key.Exists() {
		out.Null()
		return nil
	}
	payload := dataset.NewPayload(key, dataset.OldestVersion(key))
	out.BulkChunks(payload.Size, func(yield func([]byte) bool) {
		_ = payload.Send(func(piece []byte) error { // It fails only if this does.
			yield(piece)
			return nil
		})
	})
	return nil
}

type restoreOptions struct {
	replace, absolute bool
	// usage is IDLETIME or FREQ with its value, if either was given.
	usage                  Args
	idleSeconds, frequency int64 // -1 unless given
}

func parseRestoreOptions(args Args) (o restoreOptions, err error) {
	o.idleSeconds, o.frequency = -1, -1
	for i := 4; i < len(args) && err == nil; i++ {
		switch hasValue := i+1 < len(args); {
		case args.Is(i, "replace"):
			o.replace = true
		case args.Is(i, "absttl"):
			o.absolute = true
		case args.Is(i, "idletime") && hasValue && o.frequency < 0:
			o.usage, i = args[i:i+2], i+1
			if o.idleSeconds, err = args.Int(i); err == nil && o.idleSeconds < 0 {
				err = Error("ERR Invalid IDLETIME value, must be >= 0")
			}
		case args.Is(i, "freq") && hasValue && o.idleSeconds < 0:
			o.usage, i = args[i:i+2], i+1
			if o.frequency, err = args.Int(i); err == nil && (o.frequency < 0 || o.frequency > 255) {
				err = Error("ERR Invalid FREQ value, must be >= 0 and <= 255")
			}
		default:
			err = errSyntax
		}
	}
	return o, err
}

func restore(conf *settings.Values, tx *kv.Tx, args Args, out *Reply) error {
	o, err := parseRestoreOptions(args)
	if err != nil {
		return err
	}
	key := tx.Key(args[1])
	deadline, lapsed, err := o.admit(tx, key, args, 2)
	if err != nil {
		return err
	}
	value := tx.Scratch()
	if err := readPayload(conf, args[3], value); err != nil {
		return err
	}
	out.OK()

	if lapsed {
		newArgsBuilder().word("DEL").add(args[1]).journal(tx)
		key.Delete()
		return nil
	}
	if !tx.Replaying() {
		o.journal(tx, args[1], deadline, dataset.Portable(args[3], value))
	}
	o.publish(value, key, deadline)
	return nil
}

// admit checks that the key may be written, and returns the deadline that the argument at ttlAt gives it.
func (o *restoreOptions) admit(tx *kv.Tx, key kv.Key, args Args, ttlAt int) (deadline int64, lapsed bool, err error) {
	if key.Exists() && !o.replace {
		return 0, false, errBusyKey
	}
	if deadline, err = args.Int(ttlAt); err != nil {
		return 0, false, err
	} else if deadline < 0 {
		return 0, false, Error("ERR Invalid TTL value, must be >= 0")
	}
	if deadline != kv.NoDeadline && !o.absolute {
		deadline += tx.Now() // Redis quirk: a sum that overflows lies in the past.
	}
	return deadline, deadline < 0 || deadline != kv.NoDeadline && tx.Lapsed(deadline), nil
}

func (o *restoreOptions) publish(value, key kv.Key, deadline int64) {
	value.SetDeadline(deadline)
	value.MoveTo(key)
	if o.idleSeconds >= 0 {
		key.SetIdle(time.Duration(min(o.idleSeconds, math.MaxInt32)) * time.Second)
	} else if o.frequency >= 0 {
		key.SetFrequency(uint8(o.frequency))
	}
}

func (o *restoreOptions) journal(tx *kv.Tx, name []byte, deadline int64, payload []byte) {
	command := newArgsBuilder().word("RESTORE").add(name).number(deadline).add(payload)
	if o.replace {
		command.word("REPLACE")
	}
	if command.add(o.usage...); deadline != kv.NoDeadline {
		command.word("ABSTTL")
	}
	command.journal(tx)
}

// maxUnpackedBytes bounds what one compressed element of a payload may make the server hold.
func maxUnpackedBytes(conf *settings.Values) int64 { return max(conf.ProtoMaxBulkLen, 512<<20) }

func readPayload(conf *settings.Values, payload []byte, scratch kv.Key) error {
	r, err := rdb.OpenPayload(payload)
	if err != nil {
		return payloadError(err, errBadPayload)
	}
	if value := r.Record().Value; !value.Supported() {
		return errBadPayload + Error(": Cairn cannot hold a value of this type ("+value.TypeName()+")")
	}
	r.MaxElement = maxUnpackedBytes(conf)
	if dataset.ReadValue(r, scratch) != nil || !scratch.Exists() {
		return errBadPayload
	}
	return nil
}

// payloadError returns the reply for a bad footer, or else the other one.
func payloadError(err error, other Error) Error {
	if errors.Is(err, rdb.ErrVersion) || errors.Is(err, rdb.ErrChecksum) {
		return errBadFooter
	}
	return other
}
