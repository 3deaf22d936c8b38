package journal

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/tidwall/redcon"
)

const (
	minBorrowed     = 256 << 10 // an argument this long is written from where it lies
	maxIdleCapacity = 4 << 10
)

// Record is the commands of one transaction, encoded before the journal's lock is taken.
type Record struct {
	buf      []byte
	borrowed []borrowedArg
	commands int
	// If Extend made it: the databases of its first and last commands.
	extended        bool
	firstDB, lastDB int
}

// borrowedArg is an argument whose bytes belong at buf[at].
type borrowedArg struct {
	at  int
	arg []byte
}

// Add encodes a command. It copies the arguments, except long ones that are among lasting.
func (r *Record) Add(args, lasting [][]byte) {
	buf := redcon.AppendArray(r.buf, len(args))
	for _, arg := range args {
		at := -1
		if len(arg) >= minBorrowed {
			at = slices.IndexFunc(lasting, func(l []byte) bool { return len(l) == len(arg) && &l[0] == &arg[0] })
		}
		if at < 0 {
			buf = redcon.AppendBulk(buf, arg)
			continue
		}
		buf = append(strconv.AppendInt(append(buf, '$'), int64(len(arg)), 10), '\r', '\n')
		r.borrowed = append(r.borrowed, borrowedArg{at: len(buf), arg: lasting[at]})
		buf = append(buf, '\r', '\n')
	}
	r.buf = buf
	r.commands++
}

// Extend moves to r the commands of another record, which act on database db and borrow nothing.
func (r *Record) Extend(db int, other *Record) {
	if !r.extended {
		r.extended, r.firstDB = true, db
	} else if db != r.lastDB {
		r.buf = AppendSelect(r.buf, db)
	}
	r.buf, r.lastDB = append(r.buf, other.buf...), db
	r.commands += other.commands
	other.Reset()
}

// DB is the database that an extended record starts in.
func (r *Record) DB() int { return r.firstDB }

// Several commands stand between these, so that a replica applies them as one.
const (
	multi = "*1\r\n$5\r\nMULTI\r\n"
	exec  = "*1\r\n$4\r\nEXEC\r\n"
)

// IsBracket reports whether a command is the MULTI or EXEC around a transaction.
func IsBracket(command []byte) bool {
	return len(command) <= len(multi) && (bytes.EqualFold(command, []byte(multi)) || bytes.EqualFold(command, []byte(exec)))
}

// Empty reports whether the record holds no command.
func (r *Record) Empty() bool { return len(r.buf) == 0 }

// Reset empties the record.
func (r *Record) Reset() {
	*r = Record{buf: r.buf[:0]}
	if cap(r.buf) > maxIdleCapacity {
		r.buf = nil
	}
}
