package commands

import (
	"math"
	"math/bits"
	"math/rand/v2"

	"github.com/cairndb/cairn/kv"
)

// picker draws random ranks in a collection, each in constant time and memory.
type picker struct {
	count    int  // how many to draw
	all      bool // the count covers the collection, so walk it instead
	repeats  bool
	size     uint64
	position uint64
	seed     uint64
}

// newPicker draws up to count distinct ranks below size. If count is negative
// it draws exactly -count ranks, which may repeat.
func newPicker(count, size int) picker {
	p := picker{count: min(count, size), all: count >= size, size: uint64(size)}
	switch {
	case size == 0:
		return picker{all: true}
	case count < 0:
		p.count, p.repeats = -count, true
	default:
		p.position, p.seed = rand.Uint64N(p.size), rand.Uint64()
	}
	return p
}

// next returns a rank. Distinct ranks are consecutive positions in a random
// permutation, so there is no need to remember which have been drawn.
func (p *picker) next() int {
	if p.repeats {
		return int(rand.Uint64N(p.size))
	}
	p.position = (p.position + 1) % p.size
	rank := p.shuffle(p.position)
	for rank >= p.size { // Its cycle leads back into range, in under four steps on average.
		rank = p.shuffle(rank)
	}
	return int(rank)
}

// shuffle is a Feistel network: it permutes the numbers below the least power
// of four that is no less than size.
func (p *picker) shuffle(n uint64) uint64 {
	const rounds, golden = 12, 0x9e3779b97f4a7c15
	half := (bits.Len64(p.size-1) + 1) / 2
	mask := uint64(1)<<half - 1
	left, right := n>>half, n&mask
	for round := range uint64(rounds) {
		hi, lo := bits.Mul64(p.seed+round*golden, (p.seed>>7^right+1)*golden)
		left, right = right, (left+(hi^lo))&mask
	}
	return left<<half | right
}

// Inside MULTI or a script a reply cannot stream, and only its count bounds picks that may repeat.
const (
	maxHeldPicksBytes = 64 << 20
	errTooManyPicks   = Error("ERR the reply would exceed 64 MB, the limit for a negative count inside MULTI or a script")
	pickDifferences   = "Inside MULTI or a script, a negative count whose reply would exceed 64 MB is an error."
)

// each calls reply with each rank that is drawn.
func (p *picker) each(tx *kv.Tx, out *Reply, reply func(rank int)) error {
	const leastPickBytes = len("$0\r\n\r\n")
	bounded, start := p.repeats && tx.InBatch(), out.Len()
	for left := p.count; left > 0; left-- {
		reply(p.next())
		if room := maxHeldPicksBytes - (out.Len() - start); bounded && (room < 0 || left-1 > room/leastPickBytes) {
			return errTooManyPicks
		}
	}
	return nil
}

// parsePicks parses the count of HRANDFIELD or ZRANDMEMBER, and the word that
// asks for pairs.
func parsePicks(args Args, pairsWord string) (count int, pairs bool, err error) {
	count, err = args.signedCount(2)
	pairs = len(args) > 3
	switch {
	case err != nil:
	case len(args) > 4 || pairs && !args.Is(3, pairsWord):
		err = errSyntax
	case pairs && max(count, -count) > math.MaxInt64/2:
		err = Error("ERR value is out of range")
	}
	return count, pairs, err
}

// replyLength starts an array of n elements, or of n pairs.
func replyLength(out *Reply, n int, pairs bool) {
	if pairs {
		out.Pairs(n)
	} else {
		out.Array(n)
	}
}
