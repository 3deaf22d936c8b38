package kv

import (
	"encoding/binary"
	"iter"

	"github.com/cairndb/cairn/codec"
)

// Part is a share of all possible members: those whose hashes lie in a range. Whoever writes several sets
// into one a part at a time writes each of its runs once, while that is in memory.
type Part struct{ from, to uint64 }

const memberHashes = 1 << (8 * codec.MemberHashSize)

// Parts cuts the members of some sets or sorted sets, which have so many bytes together, into parts
// that stay in memory.
func (tx *Tx) Parts(sets int, bytes int64) iter.Seq[Part] {
	l := &tx.store.layout
	// A part costs each set up to a run more than is its share.
	n := uint64(max(bytes/(2*l.runBytes*int64(sets+4)), 1))
	return func(yield func(Part) bool) {
		for i := uint64(0); i < n && yield(Part{memberHashes * i / n, memberHashes * (i + 1) / n}); {
			i++
		}
	}
}

// Within is All for the members of one part.
func (s Set) Within(part Part) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		s.r.walkPart(part, func(member, _ []byte) bool { return yield(member) })
	}
}

// Within is All for the members of one part.
func (z ZSet) Within(part Part) iter.Seq2[[]byte, float64] {
	return func(yield func([]byte, float64) bool) {
		z.r.walkPart(part, func(member, value []byte) bool { return yield(member, codec.Score(value)) })
	}
}

func (r *ref) walkPart(part Part, visit func(member, value []byte) bool) {
	switch {
	case part == Part{0, memberHashes}:
		r.walkMembers(visit)
	case r.large():
		r.walk(mainTree, r.countBelowHash(part.from), r.countBelowHash(part.to), false, func(key, value []byte) bool {
			return visit(key[codec.MemberHashSize:], value)
		})
	default:
		r.walkMembers(func(member, value []byte) bool {
			hash := uint64(binary.BigEndian.Uint32(r.memberKey(member)))
			return hash < part.from || hash >= part.to || visit(member, value)
		})
	}
}

// countBelowHash counts the members of a large key that have a lower hash.
func (r *ref) countBelowHash(hash uint64) int {
	if hash >= memberHashes {
		return r.length(mainTree)
	}
	var key [codec.MemberHashSize]byte
	binary.BigEndian.PutUint32(key[:], uint32(hash))
	count, _ := r.tree(mainTree).countBefore(key[:])
	return count
}
