package codec

import (
	"encoding/binary"
	"math"

	"github.com/zeebo/xxh3"
)

// MemberHashSize is the length of the hash that leads a member's key.
const MemberHashSize = 4

// AppendMemberKey appends the key of a hash's field or of a set's member, which sorts by a seeded hash.
func AppendMemberKey(dst []byte, seed uint64, member []byte) []byte {
	return append(binary.BigEndian.AppendUint32(dst, uint32(xxh3.HashSeed(member, seed)>>32)), member...)
}

// AppendFieldValue appends a hash field's deadline (0 for none) and value.
func AppendFieldValue(dst []byte, deadline int64, value []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(deadline)), value...)
}

// SplitFieldValue is the inverse of AppendFieldValue.
func SplitFieldValue(stored []byte) (deadline int64, value []byte) {
	ms, n := binary.Uvarint(stored)
	return int64(ms), stored[n:]
}

// ScoreSize is the length of a score in either encoding.
const ScoreSize = 8

// AppendScore appends a score's exact bits.
func AppendScore(dst []byte, score float64) []byte {
	return binary.BigEndian.AppendUint64(dst, math.Float64bits(score))
}

// Score is the inverse of AppendScore.
func Score(b []byte) float64 { return math.Float64frombits(binary.BigEndian.Uint64(b)) }

const signBit = 1 << 63

// OrderedScore maps scores to integers in the same order. -0 and 0 are equal, as in Redis.
func OrderedScore(score float64) uint64 {
	if score < 0 {
		return ^math.Float64bits(score)
	}
	return math.Float64bits(score) | signBit
}

// AppendOrderKey appends the key that places a member in a sorted set's order.
func AppendOrderKey(dst []byte, score float64, member []byte) []byte {
	return append(binary.BigEndian.AppendUint64(dst, OrderedScore(score)), member...)
}

var negativeZero = []byte{1}

// OrderValue is the value that goes with AppendOrderKey. It must not be modified.
func OrderValue(score float64) []byte {
	if math.Float64bits(score) == signBit {
		return negativeZero
	}
	return nil
}

// SplitOrderRow is the inverse of AppendOrderKey and OrderValue.
func SplitOrderRow(key, value []byte) (member []byte, score float64) {
	ordered := binary.BigEndian.Uint64(key)
	switch {
	case len(value) > 0:
		ordered = signBit
	case ordered&signBit != 0:
		ordered &^= signBit
	default:
		ordered = ^ordered
	}
	return key[ScoreSize:], math.Float64frombits(ordered)
}
