package journal

import (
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
}

// borrowedArg is an argument whose bytes belong at buf[at].
type borrowedArg struct {
	at  int
	arg []byte
}

// Add encodes a command. It copies the arguments unless borrowable says that one may be kept,
// which it asks only of long ones.
func (r *Record) Add(args [][]byte, borrowable func(arg []byte) bool) {
	buf := redcon.AppendArray(r.buf, len(args))
	for _, arg := range args {
		if len(arg) < minBorrowed || !borrowable(arg) {
			buf = redcon.AppendBulk(buf, arg)
			continue
		}
		buf = append(strconv.AppendInt(append(buf, '$'), int64(len(arg)), 10), '\r', '\n')
		r.borrowed = append(r.borrowed, borrowedArg{at: len(buf), arg: arg})
		buf = append(buf, '\r', '\n')
	}
	r.buf = buf
}

// Empty reports whether the record holds no command.
func (r *Record) Empty() bool { return len(r.buf) == 0 }

// Reset empties the record.
func (r *Record) Reset() {
	r.buf, r.borrowed = r.buf[:0], nil
	if cap(r.buf) > maxIdleCapacity {
		r.buf = nil
	}
}
