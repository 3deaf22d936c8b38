package commands

import (
	"math"
	"strconv"

	"github.com/cairndb/cairn/compat/num"
	"github.com/cairndb/cairn/kv"
)

// expiryForm is a way of saying what becomes of a deadline.
type expiryForm uint8

const (
	expiryUnsaid expiryForm = iota
	expiryEX                // in so many seconds
	expiryPX                // in so many milliseconds
	expiryEXAT              // at a Unix time in seconds
	expiryPXAT              // at a Unix time in milliseconds
	expiryKeepTTL
	expiryPersist
)

var expiryWords = [...]string{"", "ex", "px", "exat", "pxat", "keepttl", "persist"}

func (f expiryForm) hasTime() bool   { return expiryEX <= f && f <= expiryPXAT }
func (f expiryForm) inSeconds() bool { return f == expiryEX || f == expiryEXAT }
func (f expiryForm) relative() bool  { return f == expiryEX || f == expiryPX }

// toDeadline converts a time in this form to Unix milliseconds, if that fits.
func (f expiryForm) toDeadline(n, nowMs int64) (ms int64, ok bool) {
	if f.inSeconds() {
		if n > math.MaxInt64/1000 || n < math.MinInt64/1000 {
			return 0, false
		}
		n *= 1000
	}
	if f.relative() {
		return num.AddInt(n, nowMs)
	}
	return n, true
}

// fromDeadline converts a deadline to this form, to the nearest second if in seconds.
func (f expiryForm) fromDeadline(ms, nowMs int64) int64 {
	if f.relative() {
		ms = max(ms-nowMs, 0)
	}
	if f.inSeconds() {
		return int64((uint64(ms) + 500) / 1000)
	}
	return ms
}

func errExpireTime(command string) error {
	return Error("ERR invalid expire time in '" + command + "' command")
}

// expiryOption is the EX, PX, EXAT, PXAT, KEEPTTL or PERSIST among a command's options.
type expiryOption struct {
	form expiryForm
	time []byte // parsed last, because Redis reports syntax errors first
	// lastWins takes several kinds. Of a repeated time, MSETEX passes on all but the last unchanged.
	lastWins bool
}

// take reads an option from argument i on, and returns how many arguments it
// used: 0 if there is none, or it conflicts with an earlier one. Of KEEPTTL and
// PERSIST the command knows only bare.
func (e *expiryOption) take(args Args, i int, bare expiryForm) int {
	for _, form := range [...]expiryForm{expiryEX, expiryPX, expiryEXAT, expiryPXAT, bare} {
		switch {
		case !args.Is(i, expiryWords[form]) || e.form != expiryUnsaid && e.form != form && !e.lastWins:
		case form == bare:
			e.form = form
			return 1
		case i+1 < len(args):
			e.form, e.time = form, args[i+1]
			return 2
		}
	}
	return 0
}

// deadline returns the Unix milliseconds that the option asks for, or
// kv.KeepDeadline or kv.NoDeadline. With no option it returns unsaid.
func (e expiryOption) deadline(tx *kv.Tx, command string, unsaid int64) (int64, error) {
	switch e.form {
	case expiryUnsaid:
		return unsaid, nil
	case expiryKeepTTL:
		return kv.KeepDeadline, nil
	case expiryPersist:
		return kv.NoDeadline, nil
	}
	n, ok := num.ParseInt(e.time)
	if !ok {
		return 0, errNotInteger
	}
	ms, ok := e.form.toDeadline(n, tx.Now())
	if !ok || n <= 0 {
		return 0, errExpireTime(command)
	}
	return ms, nil
}

// deleteKey deletes a key, and journals DEL if there was one.
func deleteKey(tx *kv.Tx, name []byte) {
	if tx.Key(name).Delete() {
		tx.Journal([]byte("DEL"), name)
	}
}

// expireKeyAt gives an existing key a deadline, or deletes it if that has
// passed, and journals which it did.
func expireKeyAt(tx *kv.Tx, name []byte, ms int64) {
	if tx.Lapsed(ms) {
		deleteKey(tx, name)
		return
	}
	ms = max(ms, 1) // Replay keeps lapsed deadlines, and must not take 0 for none.
	var digits [num.MaxIntLen]byte
	tx.Key(name).SetDeadline(ms)
	tx.Journal([]byte("PEXPIREAT"), name, strconv.AppendInt(digits[:0], ms, 10))
}

// persistKey removes a key's deadline, and journals PERSIST if it had one.
func persistKey(tx *kv.Tx, name []byte) bool {
	key := tx.Key(name)
	if !key.Exists() || key.Deadline() == kv.NoDeadline {
		return false
	}
	key.SetDeadline(kv.NoDeadline)
	tx.Journal([]byte("PERSIST"), name)
	return true
}
