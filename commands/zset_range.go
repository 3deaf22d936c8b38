package commands

import (
	"bytes"

	"github.com/cairndb/cairn/compat/num"
	"github.com/cairndb/cairn/kv"
)

var (
	_ = register(zrangeSpec("zrange", zrangeQuery{flexible: true}, "Get the members in a range of ranks, scores or names."))
	_ = register(zrangeSpec("zrevrange", zrangeQuery{reverse: true}, "Get the members in a range of ranks, highest score first."))
	_ = register(zrangeSpec("zrangebyscore", zrangeQuery{by: byScore}, "Get the members in a range of scores."))
	_ = register(zrangeSpec("zrevrangebyscore", zrangeQuery{by: byScore, reverse: true}, "Get the members in a range of scores, highest first."))
	_ = register(zrangeSpec("zrangebylex", zrangeQuery{by: byLex}, "Get the members in a range of names."))
	_ = register(zrangeSpec("zrevrangebylex", zrangeQuery{by: byLex, reverse: true}, "Get the members in a range of names, last first."))
	_ = register(Spec{Name: "zrangestore", Arity: -5, Keys: keyRange(1, 2, 1), Flags: Write | DenyOOM, ACL: aclSortedSet,
		Summary: "Store the members in a range of ranks, scores or names.", Run: zrangestore})
	_ = register(Spec{Name: "zcount", Arity: 4, Keys: keyAt(1), Flags: ReadOnly | Fast, ACL: aclSortedSet,
		Summary: "Count the members in a range of scores.", Run: byScore.count})
	_ = register(Spec{Name: "zlexcount", Arity: 4, Keys: keyAt(1), Flags: ReadOnly | Fast, ACL: aclSortedSet,
		Summary: "Count the members in a range of names.", Run: byLex.count})
	_ = register(Spec{Name: "zremrangebyrank", Arity: 4, Keys: keyAt(1), Flags: Write, ACL: aclSortedSet,
		Summary: "Remove the members in a range of ranks.", Run: byRank.remove})
	_ = register(Spec{Name: "zremrangebyscore", Arity: 4, Keys: keyAt(1), Flags: Write, ACL: aclSortedSet,
		Summary: "Remove the members in a range of scores.", Run: byScore.remove})
	_ = register(Spec{Name: "zremrangebylex", Arity: 4, Keys: keyAt(1), Flags: Write, ACL: aclSortedSet,
		Summary: "Remove the members in a range of names.", Run: byLex.remove})
)

// rangeKind is what the bounds of a range in a sorted set are.
type rangeKind uint8

const (
	byRank rangeKind = iota
	byScore
	byLex
)

// zrangeQuery selects part of a sorted set. Every kind comes down to a range of ranks.
type zrangeQuery struct {
	flexible   bool // REV, BYSCORE and BYLEX may be given
	by         rangeKind
	reverse    bool
	withScores bool
	limited    bool
	offset     int64
	count      int64 // negative for all
}

func (q *zrangeQuery) parseOptions(options Args, stores bool) (err error) {
	for i := 0; i < len(options); i++ {
		switch {
		case !stores && options.Is(i, "withscores"):
			q.withScores = true
		case i+2 < len(options) && options.Is(i, "limit"):
			if q.offset, q.count, err = options.intPair(i + 1); err != nil {
				return err
			}
			q.limited = true
			i += 2
		case q.flexible && !q.reverse && options.Is(i, "rev"):
			q.reverse = true
		case q.flexible && q.by == byRank && options.Is(i, "byscore"):
			q.by = byScore
		case q.flexible && q.by == byRank && options.Is(i, "bylex"):
			q.by = byLex
		default:
			return errSyntax
		}
	}
	switch {
	case q.by == byRank && q.limited && q.count != -1: // Redis quirk: it ignores a LIMIT of -1 instead.
		return Error("ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX")
	case q.by == byLex && q.withScores:
		return Error("ERR syntax error, WITHSCORES not supported in combination with BYLEX")
	}
	return nil
}

// open finds the sorted set and the ranks that the query selects. The arguments
// are the key and the two bounds.
func (q *zrangeQuery) open(tx *kv.Tx, args Args) (z kv.ZSet, from, to int, err error) {
	low, high := args[1], args[2]
	if q.reverse && q.by != byRank {
		low, high = high, low
	}
	lower, okLower := q.by.parseBound(low)
	upper, okUpper := q.by.parseBound(high)
	if !okLower || !okUpper {
		return z, 0, 0, [...]Error{
			byRank:  errNotInteger,
			byScore: "ERR min or max is not a float",
			byLex:   "ERR min or max not valid string range item",
		}[q.by]
	}
	if z, err = tx.ZSet(args[0]); err != nil || !z.Exists() {
		return z, 0, 0, err
	}
	switch q.by {
	case byRank:
		if from, to = rankRange(lower.rank, upper.rank, z.Len()); q.reverse {
			from, to = z.Len()-to, z.Len()-from
		}
		return z, from, to, nil
	case byScore:
		from, to = z.CountBelow(lower.score, lower.exclusive), z.CountBelow(upper.score, !upper.exclusive)
	case byLex:
		from, to = q.lexRanks(z, lower, upper)
	}
	from, to = q.limit(from, max(from, to))
	return z, from, to, nil
}

// limit applies LIMIT to a range of ranks.
func (q *zrangeQuery) limit(from, to int) (int, int) {
	if !q.limited {
		return from, to
	}
	n := int64(to-from) - q.offset
	if q.offset < 0 || n <= 0 {
		return 0, 0
	}
	if q.count >= 0 {
		n = min(n, q.count)
	}
	if q.reverse {
		return to - int(q.offset+n), to - int(q.offset)
	}
	return from + int(q.offset), from + int(q.offset+n)
}

// zrangeBound is one end of a range, in the field for its kind.
type zrangeBound struct {
	rank      int64
	score     float64
	name      []byte
	beyond    int // -1 for the bound "-" before all names, +1 for "+" after them
	exclusive bool
}

func (k rangeKind) parseBound(text []byte) (b zrangeBound, ok bool) {
	if k == byRank {
		b.rank, ok = num.ParseInt(text)
		return b, ok
	}
	b.name, b.exclusive = bytes.CutPrefix(text, []byte("("))
	switch {
	case k == byScore:
		b.score, ok = num.ParseLooseFloat(b.name)
		return b, ok
	case b.exclusive:
		return b, true
	}
	switch string(excerpt(text, 2)) {
	case "-":
		return zrangeBound{beyond: -1}, true
	case "+":
		return zrangeBound{beyond: +1}, true
	}
	b.name, ok = bytes.CutPrefix(text, []byte("["))
	return b, ok
}

// admits reports whether name is within a lower bound, if side is +1, or an upper one, if -1.
func (b *zrangeBound) admits(name []byte, side int) bool {
	order := -b.beyond
	if order == 0 {
		order = bytes.Compare(name, b.name)
	}
	return order == side || order == 0 && !b.exclusive
}

// lexRanks finds a range of names in a sorted set whose members have one score.
func (q *zrangeQuery) lexRanks(z kv.ZSet, lower, upper zrangeBound) (from, to int) {
	_, score := z.At(0)
	if z.Len() <= maxListpackMembers {
		if _, last := z.At(z.Len() - 1); last != score {
			return q.walkLexRanks(z, lower, upper)
		}
	}
	rank := func(b zrangeBound, orEqual bool) int {
		if b.beyond != 0 {
			return max(b.beyond, 0) * z.Len()
		}
		return z.CountBefore(score, b.name, orEqual)
	}
	return rank(lower, lower.exclusive), rank(upper, !upper.exclusive)
}

// walkLexRanks is lexRanks for a small sorted set with differing scores. Redis
// calls the result unspecified. This is what it gives: the run of members from
// the first within the near bound, for as long as they are within the far one.
func (q *zrangeQuery) walkLexRanks(z kv.ZSet, lower, upper zrangeBound) (from, to int) {
	within := func(b *zrangeBound, side, rank int) bool {
		name, _ := z.At(rank)
		return b.admits(name, side)
	}
	if !within(&lower, +1, z.Len()-1) || !within(&upper, -1, 0) {
		return 0, 0
	}
	near, far, step, start := &lower, &upper, +1, 0
	if q.reverse {
		near, far, step, start = far, near, -1, z.Len()-1
	}
	for !within(near, step, start) { // The check above found one that is.
		start += step
	}
	end := start
	for passed := int64(0); 0 <= end && end < z.Len(); passed++ {
		if skipped := passed > 0 && passed < q.offset; !skipped && !within(far, -step, end) {
			break
		}
		end += step
	}
	if q.reverse {
		return end + 1, start + 1
	}
	return start, end
}

func zrangeSpec(name string, defaults zrangeQuery, summary string) Spec {
	run := func(tx *kv.Tx, args Args, out *Reply) error {
		query := defaults
		if err := query.parseOptions(args[4:], false); err != nil {
			return err
		}
		z, from, to, err := query.open(tx, args[1:])
		if err != nil {
			return err
		}
		replyRanks(out, z, from, to, query.reverse, query.withScores)
		return nil
	}
	return Spec{Name: name, Arity: -4, Keys: keyAt(1), Flags: ReadOnly, ACL: aclSortedSet, Summary: summary, Run: run}
}

func zrangestore(tx *kv.Tx, args Args, out *Reply) error {
	query := zrangeQuery{flexible: true}
	if err := query.parseOptions(args[5:], true); err != nil {
		return err
	}
	z, from, to, err := query.open(tx, args[2:])
	if err != nil {
		return err
	}
	result := newZSetDraft(tx).fill(to-from, func(yield func([]byte, float64) bool) {
		// Redis quirk: the result starts as a listpack, which has no -0, unless ranks show it to be too long.
		listpack, count := query.by != byRank || to-from <= maxListpackMembers, 0
		for member, score := range z.Range(from, to, query.reverse) {
			listpack = listpack && count < maxListpackMembers && len(member) <= maxListpackMemberBytes
			if count++; listpack && isMinusZero(score) {
				score = 0
			}
			if !yield(member, score) {
				return
			}
		}
	})
	storeZSet(result, tx.Key(args[1]), out)
	return nil
}

// count is ZCOUNT and ZLEXCOUNT.
func (k rangeKind) count(tx *kv.Tx, args Args, out *Reply) error {
	query := zrangeQuery{by: k}
	_, from, to, err := query.open(tx, args[1:])
	out.Int(int64(to - from))
	return err
}

// remove is ZREMRANGEBYRANK, ZREMRANGEBYSCORE and ZREMRANGEBYLEX.
func (k rangeKind) remove(tx *kv.Tx, args Args, out *Reply) error {
	query := zrangeQuery{by: k}
	z, from, to, err := query.open(tx, args[1:])
	if err != nil {
		return err
	}
	out.Int(int64(to - from))
	if from < to {
		z.RemoveRange(from, to)
	}
	return nil
}
