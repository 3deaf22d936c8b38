package commands

import (
	"math"
	"strconv"

	"github.com/cairndb/cairn/compat/num"
	"github.com/cairndb/cairn/kv"
)

// Errors that commands of several types share.
const (
	errNoSuchKey     = Error("ERR no such key")
	errNotFloat      = Error("ERR value is not a valid float")
	errOverflow      = Error("ERR increment or decrement would overflow")
	errNotFinite     = Error("ERR increment would produce NaN or Infinity")
	errNegativeCount = Error("ERR value is out of range, must be positive")
	errNegativeLimit = Error("ERR LIMIT can't be negative")
	errNumKeys       = Error("ERR numkeys should be greater than 0")
	errLowestInt     = Error("ERR value is out of range, value must between -9223372036854775807 and 9223372036854775807")
)

// intAtLeast parses argument i as an integer no less than least. Anything else is refusal.
func (a Args) intAtLeast(i int, least int64, refusal error) (int, error) {
	n, ok := num.ParseInt(a[i])
	if !ok || n < least {
		return 0, refusal
	}
	return int(n), nil
}

// signedCount parses argument i as a count whose sign picks a direction or a mode.
func (a Args) signedCount(i int) (int, error) {
	n, err := a.Int(i)
	if n == math.MinInt64 {
		return 0, errLowestInt
	}
	return int(n), err
}

// intPair parses arguments i and i+1 as integers.
func (a Args) intPair(i int) (first, second int64, err error) {
	if first, err = a.Int(i); err == nil {
		second, err = a.Int(i + 1)
	}
	return first, second, err
}

// end parses argument i as one of the words for a collection's two ends.
func (a Args) end(i int, head, tail string) (kv.End, error) {
	switch {
	case a.Is(i, head):
		return kv.Head, nil
	case a.Is(i, tail):
		return kv.Tail, nil
	}
	return 0, errSyntax
}

// rankRange turns inclusive indexes, which count from the end if negative, into
// a half-open range within length elements.
func rankRange(start, stop int64, length int) (from, to int) {
	n := int64(length)
	if start < 0 {
		start = max(start+n, 0)
	}
	if stop < 0 {
		stop += n
	}
	if stop = min(stop, n-1); start > stop {
		return 0, 0
	}
	return int(start), int(stop + 1)
}

// parsePopCount parses the optional count that follows the key of a pop.
func parsePopCount(args Args) (count int, given bool, err error) {
	switch len(args) {
	case 2:
		return 1, false, nil
	case 3:
		count, err = args.intAtLeast(2, 0, errNegativeCount)
		return count, true, err
	}
	return 0, false, errSyntax
}

// multiPop is the arguments of LMPOP or ZMPOP.
type multiPop struct {
	names Args
	end   kv.End
	count int
}

func parseMultiPop(args Args, head, tail string) (pop multiPop, err error) {
	n, err := args.intAtLeast(1, 1, errNumKeys)
	if err != nil {
		return pop, err
	}
	if n >= len(args)-2 {
		return pop, errSyntax
	}
	pop.names, pop.count, args = args[2:2+n], 1, args[2+n:]
	if pop.end, err = args.end(0, head, tail); err != nil || len(args) == 1 {
		return pop, err
	}
	if len(args) < 3 || !args.Is(1, "count") {
		return pop, errSyntax
	}
	pop.count, err = args.intAtLeast(2, 1, Error("ERR count should be greater than 0"))
	if err == nil && len(args) > 3 {
		err = errSyntax
	}
	return pop, err
}

// begin journals the pop from the chosen key as the older command for its end,
// and starts the reply. The array of elements is to follow.
func (pop multiPop) begin(tx *kv.Tx, name []byte, headCommand, tailCommand string, out *Reply) {
	command := headCommand
	if pop.end == kv.Tail {
		command = tailCommand
	}
	var digits [num.MaxIntLen]byte
	tx.Journal([]byte(command), name, strconv.AppendInt(digits[:0], int64(pop.count), 10))
	out.Array(2)
	out.Bulk(name)
}

// replyFlag answers 1 or 0, in RESP3 too.
func replyFlag(out *Reply, flag bool) {
	if flag {
		out.Int(1)
	} else {
		out.Int(0)
	}
}

// replyOptional answers with value if there is one, else with null.
func replyOptional(out *Reply, value []byte, exists bool) {
	if exists {
		out.Bulk(value)
	} else {
		out.Null()
	}
}

// countExisting counts the keys that exist among every step'th name.
func countExisting(tx *kv.Tx, names Args, step int) (n int) {
	for i := 0; i < len(names); i += step {
		if tx.Key(names[i]).Exists() {
			n++
		}
	}
	return n
}
