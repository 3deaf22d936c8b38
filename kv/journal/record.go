package journal

import (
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
