package commands

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/compat/num"
	"github.com/cairndb/cairn/kv"
)

var (
	_ = register(Spec{Name: "setbit", Arity: 4, Keys: keyAt(1), Flags: Write | DenyOOM, ACL: aclBitmap,
		Summary: "Set or clear one bit of a string, and return what it was.", RunWith: setbit})
	_ = register(Spec{Name: "getbit", Arity: 3, Keys: keyAt(1), Flags: ReadOnly | Fast, ACL: aclBitmap,
		Summary: "Read one bit of a string.", RunWith: getbit})
	_ = register(Spec{Name: "bitcount", Arity: -2, Keys: keyAt(1), Flags: ReadOnly, ACL: aclBitmap,
		Summary: "Count the set bits in a string or a range of it.", Run: bitcount})
	_ = register(Spec{Name: "bitpos", Arity: -3, Keys: keyAt(1), Flags: ReadOnly, ACL: aclBitmap,
		Summary: "Find the first set or clear bit in a string or a range of it.", Run: bitpos})
)

const (
	errBitOffset = Error("ERR bit offset is not an integer or out of range")
	errBitValue  = Error("ERR bit is not an integer or out of range")
	errBitSought = Error("ERR The bit argument must be 1 or 0.")
)

// parseBitOffset reads an offset given in units of scale bits. As in Redis, the
// product may wrap around.
func parseBitOffset(conf *settings.Values, text []byte, scale int) (int, error) {
	offset, ok := num.ParseInt(text)
	offset *= int64(scale)
	if !ok || offset < 0 || offset/8 >= longestString(conf) {
		return 0, errBitOffset
	}
	return int(offset), nil
}

func setbit(conf *settings.Values, tx *kv.Tx, args Args, out *Reply) error {
	offset, err := parseBitOffset(conf, args[2], 1)
	if err != nil {
		return err
	}
	bit, ok := num.ParseInt(args[3])
	if !ok || bit&^1 != 0 {
		return errBitValue
	}
	s, err := tx.String(args[1])
	if err != nil {
		return err
	}
	var b [1]byte
	s.ReadAt(b[:], offset/8)
	shift := 7 - offset%8
	old := int64(b[0] >> shift & 1)
	if old != bit || offset/8 >= s.Len() {
		b[0] ^= byte(old^bit) << shift
		s.WriteAt(b[:], offset/8)
	}
	out.Int(old)
	return nil
}

func getbit(conf *settings.Values, tx *kv.Tx, args Args, out *Reply) error {
	offset, err := parseBitOffset(conf, args[2], 1)
	if err != nil {
		return err
	}
	s, err := tx.String(args[1])
	if err != nil {
		return err
	}
	out.Int(int64(byteAt(s, offset/8) >> (7 - offset%8) & 1))
	return nil
}

func byteAt(s kv.String, i int) byte {
	var b [1]byte
	s.ReadAt(b[:], i)
	return b[0]
}

// bitRange is the range that BITCOUNT and BITPOS take. It includes its end.
type bitRange struct {
	start, end int64
	inBits     bool
}

// parseUnit reads BYTE or BIT, if argument i is there.
func (r *bitRange) parseUnit(args Args, i int) error {
	r.inBits = args.Is(i, "bit")
	if i < len(args) && !r.inBits && !args.Is(i, "byte") {
		return errSyntax
	}
	return nil
}

// within returns the half-open range of bits that r names in a string of size
// bytes. As in Redis, an end before the string's start means its first unit.
func (r bitRange) within(size int) (from, to int) {
	unit := int64(8)
	if r.inBits {
		unit = 1
	}
	n := int64(size) * 8 / unit
	if r.end < 0 {
		r.end = max(r.end+n, 0)
	}
	from, to = rankRange(r.start, r.end, int(n))
	return from * int(unit), to * int(unit)
}

func bitcount(tx *kv.Tx, args Args, out *Reply) (err error) {
	r := bitRange{end: -1}
	if len(args) == 3 || len(args) > 5 {
		return errSyntax
	}
	if len(args) > 3 {
		if r.start, r.end, err = args.intPair(2); err != nil {
			return err
		}
		if err = r.parseUnit(args, 4); err != nil {
			return err
		}
	}
	s, err := tx.String(args[1])
	if err != nil {
		return err
	}
	from, to := r.within(s.Len())
	if from == to || r.start < 0 && r.end < r.start {
		out.Int(0)
		return nil
	}
	count := 0
	for chunk := range s.Chunks(from/8, (to+7)/8) {
		count += countBits(chunk)
	}
	if from%8 != 0 {
		count -= bits.OnesCount8(byteAt(s, from/8) >> (8 - from%8))
	}
	if to%8 != 0 {
		count -= bits.OnesCount8(byteAt(s, to/8) << (to % 8))
	}
	out.Int(int64(count))
	return nil
}

func countBits(b []byte) (count int) {
	for ; len(b) >= 32; b = b[32:] {
		count += bits.OnesCount64(binary.LittleEndian.Uint64(b)) + bits.OnesCount64(binary.LittleEndian.Uint64(b[8:])) +
			bits.OnesCount64(binary.LittleEndian.Uint64(b[16:])) + bits.OnesCount64(binary.LittleEndian.Uint64(b[24:]))
	}
	for _, c := range b {
		count += bits.OnesCount8(c)
	}
	return count
}

func bitpos(tx *kv.Tx, args Args, out *Reply) error {
	bit, err := args.Int(2)
	switch {
	case err != nil:
		return err
	case bit&^1 != 0:
		return errBitSought
	case len(args) > 6:
		return errSyntax
	}
	r, endGiven := bitRange{end: -1}, len(args) > 4
	if len(args) > 3 {
		if r.start, err = args.Int(3); err != nil {
			return err
		}
	}
	if err = r.parseUnit(args, 5); err != nil { // Redis checks the unit before the end.
		return err
	}
	if endGiven {
		if r.end, err = args.Int(4); err != nil {
			return err
		}
	}
	s, err := tx.String(args[1])
	if err != nil {
		return err
	}
	from, to := r.within(s.Len())
	switch {
	case !s.Exists():
		out.Int(-bit)
	case from == to:
		out.Int(-1)
	default:
		// With no end given, the string counts as padded with clear bits.
		if at := findBit(s, from, to, bit == 1); at < to || bit == 0 && !endGiven {
			out.Int(int64(at))
		} else {
			out.Int(-1)
		}
	}
	return nil
}

// findBit returns the first set or clear bit in a range that is not empty, or
// a position at or past its end.
func findBit(s kv.String, from, to int, set bool) int {
	var skip uint64
	if !set {
		skip = math.MaxUint64
	}
	at := from / 8
	if first := (byteAt(s, at) ^ byte(skip)) << (from % 8); first != 0 {
		return from + bits.LeadingZeros8(first)
	}
	at++
	for chunk := range s.Chunks(at, (to+7)/8) {
		for len(chunk) >= 8 && binary.LittleEndian.Uint64(chunk) == skip {
			chunk, at = chunk[8:], at+8
		}
		for _, c := range chunk {
			if c != byte(skip) {
				return at*8 + bits.LeadingZeros8(c^byte(skip))
			}
			at++
		}
	}
	return to
}
