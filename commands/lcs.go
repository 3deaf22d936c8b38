package commands

import (
	"math/bits"

	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/kv"
)

var _ = register(Spec{Name: "lcs", Arity: -3, Keys: keyRange(1, 2, 1), Flags: ReadOnly, ACL: aclString,
	Summary: "Find the longest common subsequence of two strings.", RunWith: lcs,
	Differences: "However high `proto-max-bulk-len` is, it refuses strings whose lengths multiply to over 2^30."})

// maxLCSCells bounds the table, which has a bit in each cell. Go cannot recover from an allocation that fails.
const maxLCSCells = 1 << 30

func lcs(conf *settings.Values, tx *kv.Tx, args Args, out *Reply) error {
	a, errA := tx.String(args[1])
	b, errB := tx.String(args[2])
	if errA != nil || errB != nil {
		return Error("ERR The specified keys must contain string values")
	}
	var wantLen, wantIndexes, withMatchLen bool
	var minMatchLen int64
	for i := 3; i < len(args); i++ {
		var err error
		switch {
		case args.Is(i, "len"):
			wantLen = true
		case args.Is(i, "idx"):
			wantIndexes = true
		case args.Is(i, "withmatchlen"):
			withMatchLen = true
		case args.Is(i, "minmatchlen") && i+1 < len(args):
			i++
			minMatchLen, err = args.Int(i)
		default:
			err = errSyntax
		}
		if err != nil {
			return err
		}
	}
	switch {
	case wantLen && wantIndexes:
		return Error("ERR If you want both the length and indexes, please just use IDX.")
	case int64(a.Len()+1) > conf.ProtoMaxBulkLen/4/int64(b.Len()+1): // Redis's table has four bytes in each cell.
		return Error("ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len")
	case a.Len()*b.Len() > maxLCSCells:
		return Error("ERR Insufficient memory, failed allocating transient memory for LCS")
	}

	var textA, textB []byte
	if a.Len() > 0 && b.Len() > 0 { // Otherwise the other may be of any size.
		textA, textB = a.Bytes(), b.Bytes()
	}
	if wantLen {
		out.Int(int64(commonLength(textA, textB, nil)))
		return nil
	}
	matches := appendCommonRuns(make([]lcsMatch, 0, 64), textA, textB)
	length, shown := 0, 0
	for _, m := range matches {
		length += m.length
		if int64(m.length) >= minMatchLen {
			shown++
		}
	}
	if wantIndexes {
		out.Map(2)
		out.BulkString("matches")
		out.Array(shown)
		for _, m := range matches {
			if int64(m.length) >= minMatchLen {
				m.write(out, withMatchLen)
			}
		}
		out.BulkString("len")
		out.Int(int64(length))
	} else {
		common := make([]byte, length)
		for _, m := range matches {
			length -= m.length
			copy(common[length:], textA[m.a:m.a+m.length])
		}
		out.Bulk(common)
	}
	return nil
}

// lcsMatch is a stretch of the subsequence that is contiguous in both strings.
type lcsMatch struct{ a, b, length int }

func (m lcsMatch) write(out *Reply, withLength bool) {
	out.Array(2 + countTrue(withLength))
	for _, start := range [...]int{m.a, m.b} {
		out.Array(2)
		out.Int(int64(start))
		out.Int(int64(start + m.length - 1))
	}
	if withLength {
		out.Int(int64(m.length))
	}
}

// appendCommonRuns appends the longest common subsequence that Redis picks, from
// its end to its start. Where skipping a byte of either string would do, it skips b's.
func appendCommonRuns(matches []lcsMatch, a, b []byte) []lcsMatch {
	table := make(lcsTable, len(a)*len(b)/64+2)
	commonLength(a, b, table)
	for i, j := len(a), len(b); i > 0 && j > 0; {
		switch {
		case a[i-1] == b[j-1]:
			i, j = i-1, j-1
			if last := len(matches) - 1; last >= 0 && matches[last].a == i+1 && matches[last].b == j+1 {
				matches[last] = lcsMatch{i, j, matches[last].length + 1}
			} else {
				matches = append(matches, lcsMatch{i, j, 1})
			}
		case !table.bit((i-1)*len(b) + j - 1):
			i--
		default:
			j--
		}
	}
	return matches
}

// lcsTable has a row of len(b) bits for each byte of a. The bit for a[i] and b[j]
// is clear if the subsequence of a[:i+1] and b[:j+1] is shorter without b[j].
type lcsTable []uint64

func (t lcsTable) bit(at int) bool { return t[at/64]>>(at%64)&1 != 0 }

// commonLength returns the length of the longest common subsequence, and fills
// table unless it is nil. It computes 64 cells with one addition: the bit-vector
// method of Crochemore, Iliopoulos, Pinzon and Reid.
func commonLength(a, b []byte, table lcsTable) (length int) {
	// Columns are taken 64 at a time, so the byte masks stay small however long b is.
	carries := append(make([]uint64, 0, 64), make([]uint64, len(a)/64+1)...)
	var masks [256]uint64
	for start := 0; start < len(b); start += 64 {
		columns := b[start:min(start+64, len(b))]
		for j, c := range columns {
			masks[c] |= 1 << j
		}
		row, used := ^uint64(0), ^uint64(0)>>(64-len(columns))
		for i, c := range a {
			in := carries[i>>6] >> (i & 63) & 1
			sum, carry := bits.Add64(row, row&masks[c], in)
			carries[i>>6] ^= (in ^ carry) << (i & 63)
			row = sum | row&^masks[c]
			if at := uint(i*len(b) + start); table != nil {
				table[at/64] |= row & used << (at % 64)
				table[at/64+1] |= row & used >> (64 - at%64)
			}
		}
		length += bits.OnesCount64(used &^ row)
		for _, c := range columns {
			masks[c] = 0
		}
	}
	return length
}
