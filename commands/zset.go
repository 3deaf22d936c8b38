package commands

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/cairndb/cairn/compat/num"
	"github.com/cairndb/cairn/kv"
)

var (
	_ = register(Spec{Name: "zadd", Arity: -4, Keys: keyAt(1), Flags: Write | DenyOOM | Fast, ACL: aclSortedSet,
		Summary: "Add members to a sorted set, or change their scores.", Run: zadd,
		Differences: "As in Redis, a small sorted set stores -0 as 0. But one that was large and has shrunk counts as small again."})
	_ = register(Spec{Name: "zincrby", Arity: 4, Keys: keyAt(1), Flags: Write | DenyOOM | Fast, ACL: aclSortedSet,
		Summary: "Add to a member's score.", Run: zincrby})
	_ = register(Spec{Name: "zrem", Arity: -3, Keys: keyAt(1), Flags: Write | Fast, ACL: aclSortedSet,
		Summary: "Remove members from a sorted set.", Run: onZSet(zrem)})
	_ = register(Spec{Name: "zcard", Arity: 2, Keys: keyAt(1), Flags: ReadOnly | Fast, ACL: aclSortedSet,
		Summary: "Count a sorted set's members.", Run: onZSet(zcard)})
	_ = register(Spec{Name: "zscore", Arity: 3, Keys: keyAt(1), Flags: ReadOnly | Fast, ACL: aclSortedSet,
		Summary: "Get a member's score.", Run: onZSet(zscore)})
	_ = register(Spec{Name: "zmscore", Arity: -3, Keys: keyAt(1), Flags: ReadOnly | Fast, ACL: aclSortedSet,
		Summary: "Get the scores of several members.", Run: onZSet(zmscore)})
	_ = register(zrankSpec("zrank", false, "Get a member's rank, counting from the lowest score."))
	_ = register(zrankSpec("zrevrank", true, "Get a member's rank, counting from the highest score."))
	_ = register(zpopSpec("zpopmin", kv.Head, "Take the members with the lowest scores."))
	_ = register(zpopSpec("zpopmax", kv.Tail, "Take the members with the highest scores."))
	_ = register(Spec{Name: "zmpop", Arity: -4, Keys: keyCount(1), Flags: Write, ACL: aclSortedSet,
		Summary: "Take members from the first of several sorted sets that has any.", Run: zmpop})
	_ = register(Spec{Name: "zrandmember", Arity: -2, Keys: keyAt(1), Flags: ReadOnly, ACL: aclSortedSet,
		Summary: "Get members chosen at random.", Differences: pickDifferences, Run: zrandmember})
)

// Within these limits Redis keeps a sorted set as a listpack, which shows in a few replies.
const (
	maxListpackMembers     = 128
	maxListpackMemberBytes = 64
)

func fitsListpack(z kv.ZSet) bool {
	if z.Len() > maxListpackMembers {
		return false
	}
	for member := range z.Range(0, z.Len(), false) {
		if len(member) > maxListpackMemberBytes {
			return false
		}
	}
	return true
}

func isMinusZero(f float64) bool { return f == 0 && math.Signbit(f) }

// storeZSet publishes a scratch sorted set as dst, and answers with its size.
func storeZSet(result kv.ZSet, dst kv.Key, out *Reply) {
	if fitsListpack(result) { // Redis quirk: a listpack has no -0.
		for rank := result.CountBelow(0, false); rank < result.CountBelow(0, true); rank++ {
			if member, score := result.At(rank); isMinusZero(score) {
				result.Put(bytes.Clone(member), 0)
			}
		}
	}
	out.Int(int64(result.Len()))
	result.MoveTo(dst)
}

// onZSet makes a handler of a function that can fail only if its key is not a sorted set.
func onZSet(run func(z kv.ZSet, args Args, out *Reply)) func(*kv.Tx, Args, *Reply) error {
	return func(tx *kv.Tx, args Args, out *Reply) error {
		z, err := tx.ZSet(args[1])
		if err == nil {
			run(z, args, out)
		}
		return err
	}
}

// zaddCall is one call of ZADD or ZINCRBY: its options, and what it has done so far.
type zaddCall struct {
	nx, xx, gt, lt, ch, incr bool

	listpackRoom   int // how many more members leave it a listpack; negative once it is not
	added, changed int
	last           float64 // the last member's score
	skipped        bool    // an option ruled out the last member
}

// parse reads the options at the start of args, and returns the scores and members.
func (c *zaddCall) parse(args Args) (pairs Args, err error) {
	for pairs = args; len(pairs) > 0 && c.takeOption(pairs); {
		pairs = pairs[1:]
	}
	switch {
	case len(pairs) == 0 || len(pairs)%2 != 0:
		err = errSyntax
	case c.nx && c.xx:
		err = Error("ERR XX and NX options at the same time are not compatible")
	case c.gt && c.lt || c.nx && (c.gt || c.lt):
		err = Error("ERR GT, LT, and/or NX options at the same time are not compatible")
	case c.incr && len(pairs) > 2:
		err = Error("ERR INCR option supports a single increment-element pair")
	}
	return pairs, err
}

func (c *zaddCall) takeOption(args Args) bool {
	switch {
	case args.Is(0, "nx"):
		c.nx = true
	case args.Is(0, "xx"):
		c.xx = true
	case args.Is(0, "gt"):
		c.gt = true
	case args.Is(0, "lt"):
		c.lt = true
	case args.Is(0, "ch"):
		c.ch = true
	case args.Is(0, "incr"):
		c.incr = true
	default:
		return false
	}
	return true
}

// decide returns the score that member is to have, and whether to write it.
func (c *zaddCall) decide(member []byte, score, old float64, exists bool) (float64, bool) {
	if exists && c.incr {
		score += old
	}
	c.last, c.skipped = score, c.xx
	if exists {
		c.skipped = c.nx || c.gt && score <= old || c.lt && score >= old
	}
	switch {
	case c.skipped || math.IsNaN(score) || exists && score == old:
		return old, false
	case exists:
		c.changed++
	default:
		c.added++
		if c.listpackRoom--; len(member) > maxListpackMemberBytes {
			c.listpackRoom = -1
		}
	}
	if score == 0 && c.listpackRoom >= 0 { // Redis quirk: a listpack has no -0.
		score = 0
	}
	return score, true
}

func (c *zaddCall) run(tx *kv.Tx, args Args, out *Reply) error {
	pairs, err := c.parse(args[2:])
	if err != nil {
		return err
	}
	scores := make([]float64, 0, 16)
	for i := 0; i < len(pairs); i += 2 {
		score, ok := num.ParseFloat(pairs[i])
		if !ok {
			return errNotFloat
		}
		scores = append(scores, score)
	}
	z, err := tx.ZSet(args[1])
	if err != nil {
		return err
	}
	c.listpackRoom = -1 // It only matters to -0, so the rest need not pay for finding out.
	if slices.ContainsFunc(scores, isMinusZero) && len(scores) <= maxListpackMembers && fitsListpack(z) {
		c.listpackRoom = maxListpackMembers - z.Len()
	}
	if len(scores) > 1 {
		for i, score := range scores {
			z.Load(pairs[2*i+1], score)
		}
	}
	for i, score := range scores {
		member := pairs[2*i+1]
		z.Update(member, func(old float64, exists bool) (float64, bool) { return c.decide(member, score, old, exists) })
	}
	switch {
	case c.incr && c.skipped:
		out.Null()
	case c.incr && math.IsNaN(c.last):
		return Error("ERR resulting score is not a number (NaN)")
	case c.incr:
		out.Double(c.last)
	case c.ch:
		out.Int(int64(c.added + c.changed))
	default:
		out.Int(int64(c.added))
	}
	return nil
}

func zadd(tx *kv.Tx, args Args, out *Reply) error {
	var call zaddCall
	return call.run(tx, args, out)
}

func zincrby(tx *kv.Tx, args Args, out *Reply) error {
	call := zaddCall{incr: true}
	return call.run(tx, args, out)
}

func zrem(z kv.ZSet, args Args, out *Reply) { out.Int(int64(z.Remove(args[2:]...))) }

func zcard(z kv.ZSet, _ Args, out *Reply) { out.Int(int64(z.Len())) }

func zscore(z kv.ZSet, args Args, out *Reply) {
	for _, member := range args[2:] {
		if score, exists := z.Score(member); exists {
			out.Double(score)
		} else {
			out.Null()
		}
	}
}

func zmscore(z kv.ZSet, args Args, out *Reply) {
	out.Array(len(args) - 2)
	zscore(z, args, out)
}

func zrankSpec(name string, reverse bool, summary string) Spec {
	run := func(tx *kv.Tx, args Args, out *Reply) error {
		withScore := len(args) > 3
		if len(args) > 4 {
			return errArity(name)
		}
		if withScore && !args.Is(3, "withscore") {
			return errSyntax
		}
		z, err := tx.ZSet(args[1])
		if err != nil {
			return err
		}
		rank, score, exists := z.Rank(args[2])
		if reverse {
			rank = z.Len() - 1 - rank
		}
		switch {
		case exists && withScore:
			out.Array(2)
			out.Int(int64(rank))
			out.Double(score)
		case exists:
			out.Int(int64(rank))
		case withScore:
			out.NullArray()
		default:
			out.Null()
		}
		return nil
	}
	return Spec{Name: name, Arity: -3, Keys: keyAt(1), Flags: ReadOnly | Fast, ACL: aclSortedSet, Summary: summary, Run: run}
}

// replyScored writes one element of an array that replyLength started.
func replyScored(out *Reply, member []byte, score float64, withScore bool) {
	if withScore {
		out.Pair()
		out.Bulk(member)
		out.Double(score)
	} else {
		out.Bulk(member)
	}
}

// replyRanks answers with the members in a range of ranks.
func replyRanks(out *Reply, z kv.ZSet, from, to int, reverse, withScores bool) {
	replyLength(out, to-from, withScores)
	for member, score := range z.Range(from, to, reverse) {
		replyScored(out, member, score, withScores)
	}
}

func zpopSpec(name string, end kv.End, summary string) Spec {
	run := func(tx *kv.Tx, args Args, out *Reply) error {
		count, counted, err := parsePopCount(args)
		if err != nil {
			return err
		}
		z, err := tx.ZSet(args[1])
		if err != nil {
			return err
		}
		switch count = min(count, z.Len()); {
		case count == 0:
			out.Array(0)
		case counted:
			out.Pairs(count)
			z.Pop(end, count, func(member []byte, score float64) { replyScored(out, member, score, true) })
		default:
			popScoredArrays(z, end, 1, out)
		}
		return nil
	}
	return Spec{Name: name, Arity: -2, Keys: keyAt(1), Flags: Write | Fast, ACL: aclSortedSet, Summary: summary, Run: run}
}

// popScoredArrays removes count members, and writes each with its score as an array, in RESP2 too.
func popScoredArrays(z kv.ZSet, end kv.End, count int, out *Reply) {
	z.Pop(end, count, func(member []byte, score float64) {
		out.Array(2)
		out.Bulk(member)
		out.Double(score)
	})
}

func zmpop(tx *kv.Tx, args Args, out *Reply) error {
	pop, err := parseMultiPop(args, "min", "max")
	if err != nil {
		return err
	}
	for _, name := range pop.names {
		z, err := tx.ZSet(name)
		if err != nil {
			return err
		}
		if count := min(pop.count, z.Len()); count > 0 {
			pop.begin(tx, name, "ZPOPMIN", "ZPOPMAX", out)
			out.Array(count)
			popScoredArrays(z, pop.end, count, out)
			return nil
		}
	}
	out.NullArray()
	return nil
}

func zrandmember(tx *kv.Tx, args Args, out *Reply) error {
	if len(args) == 2 {
		return onZSet(replyRandomScored)(tx, args, out)
	}
	count, withScores, err := parsePicks(args, "withscores")
	if err != nil {
		return err
	}
	z, err := tx.ZSet(args[1])
	if err != nil {
		return err
	}
	picks := newPicker(count, z.Len())
	if picks.all {
		replyRanks(out, z, 0, z.Len(), true, withScores) // Redis gives the highest score first.
		return nil
	}
	replyLength(out, picks.count, withScores)
	return picks.each(tx, out, func(rank int) {
		member, score := z.At(rank)
		replyScored(out, member, score, withScores)
	})
}

func replyRandomScored(z kv.ZSet, _ Args, out *Reply) {
	if !z.Exists() {
		out.Null()
		return
	}
	member, _ := z.At(rand.IntN(z.Len()))
	out.Bulk(member)
}
