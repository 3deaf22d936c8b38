package commands

import (
	"crypto/subtle"
	"encoding/binary"
	"slices"
	"strings"
	"sync"

	"github.com/cairndb/cairn/kv"
)

var _ = register(Spec{Name: "bitop", Arity: -4, Keys: keyRange(2, -1, 1), Flags: Write | DenyOOM, ACL: aclBitmap,
	Summary: "Combine strings bit by bit, and store the result.", Run: bitop})

type bitOperator int

const (
	bitAnd   bitOperator = iota
	bitOr                // in any source
	bitXor               // in an odd number of sources
	bitNot               // not in the one source
	bitOne               // in exactly one source
	bitDiff              // in the first source and no other
	bitDiff1             // in another source, but not the first
	bitAndOr             // in the first source and another
)

var bitOperatorNames = []string{"and", "or", "xor", "not", "one", "diff", "diff1", "andor"}

// bitWindowBytes is how much of each string BITOP holds at a time.
const bitWindowBytes = 64 << 10

type bitWindows struct{ result, source, repeated [bitWindowBytes]byte }

var bitWindowPool = sync.Pool{New: func() any { return new(bitWindows) }}

func bitop(tx *kv.Tx, args Args, out *Reply) error {
	op := bitOperator(slices.IndexFunc(bitOperatorNames, func(name string) bool { return args.Is(1, name) }))
	switch {
	case op < 0:
		return errSyntax
	case op == bitNot && len(args) != 4:
		return Error("ERR BITOP NOT must be called with a single source key.")
	case op >= bitDiff && len(args) < 5:
		return Error("ERR BITOP " + strings.ToUpper(bitOperatorNames[op]) + " must be called with at least two source keys.")
	}
	sources, size := make([]kv.String, 0, 16), 0
	for _, name := range args[3:] {
		s, err := tx.String(name)
		if err != nil {
			return err
		}
		sources, size = append(sources, s), max(size, s.Len())
	}

	dst := tx.Key(args[2])
	w := bitWindowPool.Get().(*bitWindows)
	defer bitWindowPool.Put(w)
	switch {
	case size == 0:
		dst.Delete()
	case size <= bitWindowBytes:
		dst.SetString(w.combine(op, sources, 0, size), kv.NoDeadline)
	default:
		result, err := tx.Scratch().AsString()
		if err != nil {
			return err
		}
		for at := 0; at < size; at += bitWindowBytes {
			result.WriteAt(w.combine(op, sources, at, min(size-at, bitWindowBytes)), at)
		}
		result.MoveTo(dst)
	}
	out.Int(int64(size))
	return nil
}

// combine returns n bytes of the result, from offset at.
func (w *bitWindows) combine(op bitOperator, sources []kv.String, at, n int) []byte {
	padded := (n + 7) &^ 7
	result, source, repeated := w.result[:padded], w.source[:padded], w.repeated[:padded]
	first := sources[0]
	if op >= bitDiff {
		sources = sources[1:]
	}
	if op == bitOne {
		clear(repeated)
	}
	readWindow(result, sources[0], at)
	for _, s := range sources[1:] {
		readWindow(source, s, at)
		switch op {
		case bitAnd:
			mapWords(result, source, func(a, b uint64) uint64 { return a & b })
		case bitXor:
			subtle.XORBytes(result, result, source)
		case bitOne:
			// result is the bits seen at least once, and repeated at least twice.
			for i := 0; i < padded; i += 8 {
				seen, next := binary.LittleEndian.Uint64(result[i:]), binary.LittleEndian.Uint64(source[i:])
				binary.LittleEndian.PutUint64(repeated[i:], binary.LittleEndian.Uint64(repeated[i:])|seen&next)
			}
			fallthrough
		default:
			mapWords(result, source, func(a, b uint64) uint64 { return a | b })
		}
	}
	if op >= bitDiff {
		readWindow(source, first, at)
	}
	switch op {
	case bitNot:
		mapWords(result, result, func(a, _ uint64) uint64 { return ^a })
	case bitOne:
		subtle.XORBytes(result, result, repeated)
	case bitDiff:
		mapWords(result, source, func(others, first uint64) uint64 { return first &^ others })
	case bitDiff1:
		mapWords(result, source, func(others, first uint64) uint64 { return others &^ first })
	case bitAndOr:
		mapWords(result, source, func(others, first uint64) uint64 { return others & first })
	}
	return result[:n]
}

// readWindow fills window from offset at, with zeros past the string's end.
// Unlike ReadAt, it leaves none of the string in memory.
func readWindow(window []byte, s kv.String, at int) {
	if at < s.Len() {
		for chunk := range s.Chunks(at, min(at+len(window), s.Len())) {
			window = window[copy(window, chunk):]
		}
	}
	clear(window)
}

// mapWords replaces each 64-bit word of dst. It is small enough to be inlined, with f.
func mapWords(dst, src []byte, f func(dst, src uint64) uint64) {
	for i := 0; i < len(dst); i += 8 {
		binary.LittleEndian.PutUint64(dst[i:], f(binary.LittleEndian.Uint64(dst[i:]), binary.LittleEndian.Uint64(src[i:])))
	}
}
