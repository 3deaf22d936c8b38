package hll

import (
	"encoding/binary"
	"slices"
)

// Union is the union of any number of sketches. Its zero value is empty.
type Union struct {
	registers [registerCount]uint8
	dense     bool // one of the sketches was
}

// Add merges s into u. After an error u is of no further use.
func (u *Union) Add(s Sketch) error {
	if s.Dense() {
		u.addDense(s)
		return nil
	}
	index := 0
	for at := HeaderBytes; at < len(s); {
		value, length, size := s.run(at)
		if index+length > registerCount {
			return ErrCorrupt
		}
		if value > 0 {
			for i := index; i < index+length; i++ {
				u.registers[i] = max(u.registers[i], value)
			}
		}
		index += length
		at += size
	}
	if index != registerCount {
		return ErrCorrupt
	}
	return nil
}

// addDense takes the maximum of eight registers at a time, one in each byte.
func (u *Union) addDense(s Sketch) {
	const tops = 0x8080808080808080
	u.dense = true
	for i := 0; i < registerCount; i += 8 {
		mine := u.registers[i : i+8]
		a, b := binary.LittleEndian.Uint64(mine), s.eight(i)
		keep := ((a | tops) - b) & tops >> 7 * 0xff // the bytes where a >= b
		binary.LittleEndian.PutUint64(mine, a&keep|b&^keep)
	}
}

// eight returns a dense sketch's registers from index, a multiple of eight, one
// in each byte. It loads the two bytes before them too, to stay within s.
func (s Sketch) eight(index int) uint64 {
	w := binary.LittleEndian.Uint64(s[HeaderBytes-2+index/8*6:]) >> 16
	w = w&0xffffff | w>>24<<32
	w = w&0x00000fff00000fff | w&0x00fff00000fff000<<4
	return w&0x003f003f003f003f | w&0x0fc00fc00fc00fc0<<2
}

// Store lifts s, which must have been added to u, to the whole union, in place
// as append would. The result is dense if any of u's sketches was, or if it
// outgrows sparseBytes on the way.
func (u *Union) Store(s Sketch, sparseBytes int) Sketch {
	s.Invalidate()
	if u.dense {
		return u.pack(s)
	}
	// Registers are lifted one by one, as the bytes depend on that order. A
	// change rewrites nothing before the preceding run, so the next search
	// resumes there.
	resume := firstRun
	for index, rank := range u.registers[:] {
		if rank == 0 {
			continue
		}
		p, _ := s.seek(resume, index)
		if p.previous < resume.at {
			resume = firstRun
		}
		for resume.at < p.previous {
			_, length, size := s.run(resume.at)
			resume = place{at: resume.at + size, first: resume.first + length, previous: resume.at}
		}
		s, _, _ = s.raiseRun(p, index, rank, sparseBytes) // Add has checked the runs.
		if s.Dense() {
			return u.pack(s)
		}
	}
	return s
}

// pack gives s the dense form and u's registers. It keeps the rest of the header.
func (u *Union) pack(s Sketch) Sketch {
	s = slices.Grow(s[:HeaderBytes], DenseBytes-HeaderBytes)[:DenseBytes]
	s[formAt] = formDense
	for from, to := u.registers[:], s[HeaderBytes:]; len(from) >= 8 && len(to) >= 6; from, to = from[8:], to[6:] {
		w := binary.LittleEndian.Uint64(from) // The steps of eight, backwards.
		w = w&0x003f003f003f003f | w>>2&0x0fc00fc00fc00fc0
		w = w&0x00000fff00000fff | w>>4&0x00fff00000fff000
		w = w&0xffffff | w>>32<<24
		binary.LittleEndian.PutUint32(to, uint32(w))
		binary.LittleEndian.PutUint16(to[4:], uint16(w>>32))
	}
	return s
}
