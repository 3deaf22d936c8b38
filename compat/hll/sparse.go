package hll

import "slices"

const (
	opLongZeros = 0x40
	opValue     = 0x80

	maxShortZeros  = 64
	maxValueRun    = 4
	maxSparseValue = 32

	// joinSteps is how far Redis looks for runs to join after a change. It
	// decides the bytes, so it is part of the format.
	joinSteps = 5
)

// run decodes the run at s[at]: its registers' value, their number, and the
// bytes it takes. A run cut short by the end reads a zero there, as in Redis.
func (s Sketch) run(at int) (value uint8, length, size int) {
	op := s[at]
	switch {
	case op >= opValue:
		return op>>2&31 + 1, int(op&3) + 1, 1
	case op < opLongZeros:
		return 0, int(op) + 1, 1
	case at+1 < len(s):
		return 0, int(op&63)<<8 + int(s[at+1]) + 1, 2
	}
	return 0, int(op&63)<<8 + 1, 2
}

// appendRun encodes one run, or nothing if it is empty.
func appendRun(dst []byte, value uint8, length int) []byte {
	switch {
	case length == 0:
		return dst
	case value > 0:
		return append(dst, opValue|(value-1)<<2|byte(length-1))
	case length <= maxShortZeros:
		return append(dst, byte(length-1))
	}
	return append(dst, opLongZeros|byte((length-1)>>8), byte(length-1))
}

// shortSpans holds the length of each one-byte run. Runs of zeros and of values
// alternate at random, so a table beats a branch.
var shortSpans = func() (spans [256]uint8) {
	for op := range spans {
		if _, length, size := (Sketch{byte(op)}).run(0); size == 1 {
			spans[op] = uint8(length)
		}
	}
	return spans
}()

// place is a run's offset and first register, and the offset of the run before
// it (its own, for the first run).
type place struct{ at, first, previous int }

var firstRun = place{at: HeaderBytes, previous: HeaderBytes}

// seek moves forward from p to the run that holds a register.
func (s Sketch) seek(p place, index int) (place, bool) {
	for p.at < len(s) {
		length, size := int(shortSpans[s[p.at]]), 1
		if length == 0 {
			_, length, size = s.run(p.at)
		}
		if index < p.first+length {
			return p, p.at+size <= len(s)
		}
		p = place{at: p.at + size, first: p.first + length, previous: p.at}
	}
	return p, false
}

func (s Sketch) raiseSparse(index int, rank uint8, sparseBytes int) (Sketch, bool, error) {
	p, ok := s.seek(firstRun, index)
	if !ok {
		return s, false, ErrCorrupt
	}
	return s.raiseRun(p, index, rank, sparseBytes)
}

// raiseRun splits the run at p around the register that it lifts.
func (s Sketch) raiseRun(p place, index int, rank uint8, sparseBytes int) (Sketch, bool, error) {
	value, length, size := s.run(p.at)
	if value >= rank {
		return s, false, nil
	}
	var buf [5]byte
	split := appendRun(buf[:0], value, index-p.first)
	split = appendRun(split, rank, 1)
	split = appendRun(split, value, p.first+length-1-index)
	if growth := len(split) - size; rank > maxSparseValue || growth > 0 && len(s)+growth > sparseBytes {
		return s.promote(index, rank)
	}
	s = slices.Replace(s, p.at, p.at+size, split...)
	return s.join(p.previous), true, nil
}

// join merges neighbouring runs of one value, from offset at onwards.
func (s Sketch) join(at int) Sketch {
	for step := 0; step < joinSteps && at+1 < len(s); step++ {
		value, length, size := s.run(at)
		if value > 0 {
			if next, more, _ := s.run(at + 1); next == value && length+more <= maxValueRun {
				s[at] += byte(more)
				s = slices.Delete(s, at+1, at+2)
				continue
			}
		}
		at += size
	}
	return s
}

// promote makes s dense, with one register lifted.
func (s Sketch) promote(index int, rank uint8) (Sketch, bool, error) {
	var u Union
	if err := u.Add(s); err != nil {
		return s, false, err
	}
	u.registers[index] = rank
	return u.pack(s), true, nil
}
