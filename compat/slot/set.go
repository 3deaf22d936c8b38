package slot

import (
	"errors"
	"fmt"
	"iter"
	"math/bits"
	"strconv"
	"strings"
	"unicode"
)

// Range is the slots from First to Last, both included.
type Range struct{ First, Last Slot }

// String gives the range as CLUSTER NODES does: "0-5460", or "7000" for one slot.
func (r Range) String() string {
	if r.First == r.Last {
		return strconv.Itoa(int(r.First))
	}
	return fmt.Sprintf("%d-%d", r.First, r.Last)
}

// Set is a set of slots. The zero value is empty, and == compares sets.
type Set [Count / 64]uint64

// ParseSet reads slots and ranges that commas or spaces separate, such as "0-5460,7000".
func ParseSet(text string) (Set, error) {
	var s Set
	for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 64)
		last, lastErr := strconv.ParseUint(to, 10, 64)
		switch {
		case errors.Join(firstErr, lastErr) != nil:
			return Set{}, fmt.Errorf("%q is not a slot or a range of slots, such as 7000 or 0-5460", part)
		case max(first, last) >= Count:
			return Set{}, fmt.Errorf("%q goes past the last slot, which is %d", part, Count-1)
		case first > last:
			return Set{}, fmt.Errorf("the range %q ends before it starts", part)
		}
		s.AddRange(Range{Slot(first), Slot(last)})
	}
	return s, nil
}

// Has reports whether n is in the set.
func (s *Set) Has(n Slot) bool { return s[n/64]>>(n%64)&1 != 0 }

// Add puts n in the set.
func (s *Set) Add(n Slot) { s[n/64] |= 1 << (n % 64) }

// Remove takes n out of the set.
func (s *Set) Remove(n Slot) { s[n/64] &^= 1 << (n % 64) }

// AddRange puts all of r in the set.
func (s *Set) AddRange(r Range) {
	for n := r.First; n <= r.Last; n++ {
		s.Add(n)
	}
}

// Len returns the number of slots in the set.
func (s *Set) Len() (n int) {
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

// All yields the set's slots in order.
func (s *Set) All() iter.Seq[Slot] {
	return func(yield func(Slot) bool) {
		for i, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(Slot(i*64 + bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}

// Ranges returns the fewest ranges that make up the set, in order.
func (s *Set) Ranges() (ranges []Range) {
	for n := range s.All() {
		if last := len(ranges) - 1; last >= 0 && ranges[last].Last+1 == n {
			ranges[last].Last = n
		} else {
			ranges = append(ranges, Range{n, n})
		}
	}
	return ranges
}

// String gives the set as [ParseSet] reads it, such as "0-5460,7000".
func (s Set) String() string {
	var parts []string
	for _, r := range s.Ranges() {
		parts = append(parts, r.String())
	}
	return strings.Join(parts, ",")
}

// MarshalText gives the set's [Set.String].
func (s Set) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText replaces the set with what [ParseSet] makes of text.
func (s *Set) UnmarshalText(text []byte) (err error) {
	*s, err = ParseSet(string(text))
	return err
}
