package commands

import (
	"slices"

	"github.com/cairndb/cairn/compat/num"
)

// KeySpec says which arguments of a command are keys.
type KeySpec []keyRule

// keyRule is a range of positions, a count with the keys after it, or a search.
type keyRule struct {
	first, last, step int
	counted           bool // the argument at first says how many keys follow it
	find              func(args Args, positions []int) []int
}

// keyAt names the one key at position i.
func keyAt(i int) KeySpec { return keyRange(i, i, 1) }

// keyRange names every step'th argument from first to last. A negative last counts from the end.
func keyRange(first, last, step int) KeySpec {
	return KeySpec{{first: first, last: last, step: step}}
}

// keyCount names the keys that follow their count at position i.
func keyCount(i int) KeySpec { return KeySpec{{first: i, counted: true}} }

// keyFunc names the keys whose positions find appends. Only the arity has been checked by then.
func keyFunc(find func(args Args, positions []int) []int) KeySpec { return KeySpec{{find: find}} }

// reportedAt gives a keyFunc the position that COMMAND reports as its usual one.
func (k KeySpec) reportedAt(i int) KeySpec {
	k[0].first = i
	return k
}

// keys combines several specs.
func keys(specs ...KeySpec) KeySpec { return slices.Concat(specs...) }

// appendPositions appends where the keys are in args. A count that the handler
// is going to refuse names no key that is not there.
func (k KeySpec) appendPositions(positions []int, args Args) []int {
	for i := range k {
		rule := &k[i]
		first, last, step := rule.first, rule.last, rule.step
		switch {
		case rule.find != nil:
			positions = rule.find(args, positions)
			continue
		case first >= len(args):
			continue
		case rule.counted:
			n, ok := num.ParseInt(args[first])
			if !ok || n < 0 || n >= int64(len(args)-first) {
				continue
			}
			first, last, step = first+1, first+int(n), 1
		case last < 0:
			last += len(args)
		}
		for at := first; at <= last && at < len(args); at += step {
			positions = append(positions, at)
		}
	}
	return positions
}

// fixedRange returns the keys at fixed positions as the one range that COMMAND
// reports, and whether there are others that it cannot express.
func (k KeySpec) fixedRange() (first, last, step int, movable bool) {
	for _, rule := range k {
		switch {
		case rule.find != nil && rule.first != 0:
			first, last, step, movable = rule.first, rule.first, 1, true
		case rule.find != nil || rule.counted:
			movable = true
		case first == 0:
			first, last, step = rule.first, rule.last, rule.step
		case step == 1 && rule.step == 1 && rule.first == last+1:
			last = rule.last
		default:
			movable = true
		}
	}
	return first, last, step, movable
}
