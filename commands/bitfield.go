package commands

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/compat/num"
	"github.com/cairndb/cairn/kv"
)

var (
	_ = register(Spec{Name: "bitfield", Arity: -2, Keys: keyAt(1), Flags: Write | DenyOOM, ACL: aclBitmap,
		Summary: "Read, set and increment integers of any width inside a string.", RunWith: bitfield})
	_ = register(Spec{Name: "bitfield_ro", Arity: -2, Keys: keyAt(1), Flags: ReadOnly | Fast, ACL: aclBitmap,
		Summary: "Read integers of any width inside a string.", RunWith: bitfieldRO})
)

const (
	errBitfieldType     = Error("ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but i64 is.")
	errBitfieldOverflow = Error("ERR Invalid OVERFLOW type specified")
	errBitfieldReadOnly = Error("ERR BITFIELD_RO only supports the GET subcommand")
)

type bitfieldVerb uint8

const (
	bitfieldGet bitfieldVerb = iota
	bitfieldSet
	bitfieldIncrBy
)

type overflowRule uint8

const (
	overflowWrap overflowRule = iota
	overflowSaturate
	overflowFail
)

// bitfieldOp is one GET, SET or INCRBY.
type bitfieldOp struct {
	verb          bitfieldVerb
	overflow      overflowRule
	signed        bool
	offset, width int // in bits
	operand       int64
}

func bitfield(conf *settings.Values, tx *kv.Tx, args Args, out *Reply) error {
	return runBitfield(conf, tx, args, out, false)
}

func bitfieldRO(conf *settings.Values, tx *kv.Tx, args Args, out *Reply) error {
	return runBitfield(conf, tx, args, out, true)
}

func runBitfield(conf *settings.Values, tx *kv.Tx, args Args, out *Reply, readOnly bool) error {
	ops, err := appendBitfieldOps(make([]bitfieldOp, 0, 16), conf, args)
	if err != nil {
		return err
	}
	size := 0
	for _, op := range ops {
		if op.verb != bitfieldGet {
			size = max(size, op.offset/8+op.span())
		}
	}
	if readOnly && size > 0 {
		return errBitfieldReadOnly
	}
	s, err := tx.String(args[1])
	if err != nil {
		return err
	}
	if size > 0 {
		var b fieldBytes
		for _, op := range ops {
			s.ReadAt(b[:op.span()], op.offset/8)
		}
		if size > s.Len() {
			s.WriteAt(nil, size) // As in Redis, even for a write that then fails.
		}
	}
	out.Array(len(ops))
	wrote := false
	for _, op := range ops {
		wrote = op.run(s, out) || wrote
	}
	if wrote { // Padding alone is no event.
		remarkOn(tx, "setbit", args[1])
	}
	return nil
}

func appendBitfieldOps(ops []bitfieldOp, conf *settings.Values, args Args) ([]bitfieldOp, error) {
	var op bitfieldOp
	for rest := args[2:]; len(rest) > 0; {
		n := 4
		switch {
		case rest.Is(0, "get") && len(rest) >= 3:
			op.verb, n = bitfieldGet, 3
		case rest.Is(0, "set") && len(rest) >= 4:
			op.verb = bitfieldSet
		case rest.Is(0, "incrby") && len(rest) >= 4:
			op.verb = bitfieldIncrBy
		case rest.Is(0, "overflow") && len(rest) >= 2:
			switch {
			case rest.Is(1, "wrap"):
				op.overflow = overflowWrap
			case rest.Is(1, "sat"):
				op.overflow = overflowSaturate
			case rest.Is(1, "fail"):
				op.overflow = overflowFail
			default:
				return nil, errBitfieldOverflow
			}
			rest = rest[2:]
			continue
		default:
			return nil, errSyntax
		}
		if err := op.parse(conf, rest[:n]); err != nil {
			return nil, err
		}
		ops, rest = append(ops, op), rest[n:]
	}
	return ops, nil
}

// parse reads what follows the verb: the type, the offset and any operand.
func (op *bitfieldOp) parse(conf *settings.Values, words Args) (err error) {
	kind := words[1]
	if len(kind) == 0 || kind[0] != 'i' && kind[0] != 'u' {
		return errBitfieldType
	}
	width, ok := num.ParseInt(kind[1:])
	if op.signed = kind[0] == 'i'; !ok || width < 1 || width > 64 || width == 64 && !op.signed {
		return errBitfieldType
	}
	op.width = int(width)
	scale := 1
	offset, inFields := bytes.CutPrefix(words[2], []byte("#"))
	if inFields {
		scale = op.width
	}
	if op.offset, err = parseBitOffset(conf, offset, scale); err == nil && op.verb != bitfieldGet {
		op.operand, err = words.Int(3)
	}
	return err
}

// fieldBytes holds the bytes that a field touches.
type fieldBytes [9]byte

// span returns how many bytes the field touches.
func (op bitfieldOp) span() int { return (op.offset%8 + op.width + 7) / 8 }

// run reports whether op is a write that OVERFLOW FAIL did not refuse.
func (op bitfieldOp) run(s kv.String, out *Reply) bool {
	var b fieldBytes
	s.ReadAt(b[:op.span()], op.offset/8)
	shift, head := op.offset%8, binary.BigEndian.Uint64(b[:])
	old := op.wrap(int64((head<<shift | uint64(b[8]>>(8-shift))) >> (64 - op.width)))
	if op.verb == bitfieldGet {
		out.Int(old)
		return false
	}
	value, ok := op.apply(old)
	switch {
	case !ok:
		out.Null()
		return false
	case op.verb == bitfieldSet:
		out.Int(old)
	default:
		out.Int(value)
	}
	if flips := uint64(old^value) << (64 - op.width); flips != 0 {
		binary.BigEndian.PutUint64(b[:], head^flips>>shift)
		b[8] ^= byte(flips << (8 - shift))
		s.WriteAt(b[:op.span()], op.offset/8)
	}
	return true
}

// wrap returns the value that n's low bits have as a field.
func (op bitfieldOp) wrap(n int64) int64 {
	spare := 64 - op.width
	if op.signed {
		return n << spare >> spare
	}
	return int64(uint64(n) << spare >> spare)
}

// apply returns the field's new value, or false if OVERFLOW FAIL refuses it.
func (op bitfieldOp) apply(old int64) (int64, bool) {
	if op.verb == bitfieldSet {
		old = 0
	}
	sum, fits := num.AddInt(old, op.operand)
	switch {
	case op.overflow == overflowWrap || fits && sum == op.wrap(sum):
		return op.wrap(old + op.operand), true
	case op.overflow == overflowFail:
		return 0, false
	}
	lowest, highest := int64(0), op.wrap(-1)
	if op.signed {
		lowest = math.MinInt64 >> (64 - op.width)
		highest = ^lowest
	}
	// Redis takes SET's negative operand for a huge one if the field is
	// unsigned, or if its distance from the highest value overflows.
	if op.operand > 0 || op.verb == bitfieldSet && (!op.signed || highest-op.operand < 0) {
		return highest, true
	}
	return lowest, true
}
