package commands

import (
	"bytes"
	"math"
	"slices"

	"github.com/cairndb/cairn/compat/num"
	"github.com/cairndb/cairn/kv"
)

var (
	_ = register(opUnion.zsetSpec("zunion", "Get the members of any of several sorted sets, with combined scores."))
	_ = register(opInter.zsetSpec("zinter", "Get the members that several sorted sets share, with combined scores."))
	_ = register(opDiff.zsetSpec("zdiff", "Get the members of one sorted set that the others lack."))
	_ = register(opUnion.zsetStoreSpec("zunionstore", "Store the members of any of several sorted sets, with combined scores."))
	_ = register(opInter.zsetStoreSpec("zinterstore", "Store the members that several sorted sets share, with combined scores."))
	_ = register(opDiff.zsetStoreSpec("zdiffstore", "Store the members of one sorted set that the others lack."))
	_ = register(Spec{Name: "zintercard", Arity: -3, Keys: keyCount(1), Flags: ReadOnly, ACL: aclSortedSet,
		Summary: "Count the members that several sorted sets share.", Run: zintercard})
)

// maxSpelledOutBytes is the largest result of AGGREGATE COUNT that is journaled
// member by member in any case, for the sake of replicas that lack the option.
const maxSpelledOutBytes = 1 << 20

// aggregate is how the scores of a member in several inputs become one.
type aggregate uint8

const (
	aggregateSum aggregate = iota
	aggregateMin
	aggregateMax
	aggregateCount // the sum of the weights
)

func (a aggregate) weigh(score, weight float64) float64 {
	if a == aggregateCount {
		return weight
	}
	return float64(score * weight) // The conversion forbids a fused multiply-add, which rounds differently.
}

// combine adds a weighted score, which may be NaN, to the total so far.
func (a aggregate) combine(total, score float64) float64 {
	switch {
	case a == aggregateSum || a == aggregateCount:
		return zeroIfNaN(total + score)
	case a == aggregateMin && score < total, a == aggregateMax && score > total:
		return score
	}
	return total
}

func zeroIfNaN(f float64) float64 {
	if math.IsNaN(f) {
		return 0
	}
	return f
}

// zsetCombination is one call of ZUNION, ZINTER, ZDIFF or their STORE forms.
type zsetCombination struct {
	op         setOperation
	stores     bool
	inputs     []setInput
	aggregate  aggregate
	saidCount  bool // AGGREGATE COUNT was given, even if it was then overridden
	withScores bool
}

// openZSetInputs finds the inputs that follow their count in args[0], and returns
// the arguments after them. Redis checks their types before those options.
func openZSetInputs(tx *kv.Tx, command string, args Args) (inputs []setInput, options Args, err error) {
	n, err := args.Int(0)
	switch {
	case err != nil:
		return nil, nil, err
	case n < 1:
		return nil, nil, Error("ERR at least 1 input key is needed for '" + command + "' command")
	case n >= int64(len(args)):
		return nil, nil, errSyntax
	}
	inputs, err = openSetInputs(tx, args[1:1+n], true)
	return inputs, args[1+n:], err
}

func (c *zsetCombination) parse(options Args) error {
	for len(options) > 0 {
		used := 1
		switch {
		case c.op != opDiff && options.Is(0, "weights") && len(options) > len(c.inputs):
			for i := range c.inputs {
				var ok bool
				if c.inputs[i].weight, ok = num.ParseFloat(options[1+i]); !ok {
					return Error("ERR weight value is not a float")
				}
			}
			used += len(c.inputs)
		case c.op != opDiff && options.Is(0, "aggregate"):
			i := slices.IndexFunc([]string{"sum", "min", "max", "count"}, func(word string) bool { return options.Is(1, word) })
			if i < 0 {
				return errSyntax
			}
			c.aggregate, used = aggregate(i), 2
			c.saidCount = c.saidCount || c.aggregate == aggregateCount
		case !c.stores && options.Is(0, "withscores"):
			c.withScores = true
		default:
			return errSyntax
		}
		options = options[used:]
	}
	return nil
}

// open parses args, which start with the count of inputs.
func (c *zsetCombination) open(tx *kv.Tx, command string, args Args) (err error) {
	if c.inputs, args, err = openZSetInputs(tx, command, args); err != nil {
		return err
	}
	return c.parse(args)
}

// build returns the result as a scratch key.
func (c *zsetCombination) build(tx *kv.Tx) kv.ZSet {
	draft := newZSetDraft(tx)
	if c.op != opUnion {
		c.filter(tx, draft.Put)
		return draft.finish()
	}
	sortBySize(c.inputs)
	draft.Expect(c.inputs[len(c.inputs)-1].size)
	for part := range partsOf(tx, c.inputs) {
		c.unite(part, draft)
	}
	return draft.finish()
}

// collect adds the result to a sorter, which is cheaper than a sorted set.
func (c *zsetCombination) collect(tx *kv.Tx, result *sorter) {
	if c.op != opUnion {
		c.filter(tx, result.addScored)
		return
	}
	sortBySize(c.inputs)
	totals := newZSetDraft(tx)
	for part := range partsOf(tx, c.inputs) {
		totals.Expect(c.inputs[len(c.inputs)-1].size)
		c.unite(part, totals)
		totals.addTo(result)
		totals.Clear()
	}
}

func (c *zsetCombination) unite(part kv.Part, result *zsetDraft) {
	for i := range c.inputs {
		in := &c.inputs[i]
		in.within(part, func(member []byte, score float64) bool {
			score = zeroIfNaN(c.aggregate.weigh(score, in.weight))
			result.Update(member, func(total float64, exists bool) (float64, bool) {
				if !exists {
					return score, true
				}
				combined := c.aggregate.combine(total, score)
				return combined, math.Float64bits(combined) != math.Float64bits(total)
			})
			return true
		})
	}
}

// filter visits each member of an intersection or a difference once.
func (c *zsetCombination) filter(tx *kv.Tx, visit func(member []byte, score float64)) {
	if c.op == opDiff {
		subtract(tx, c.inputs, visit)
		return
	}
	intersect(c.inputs, func(member []byte, scores []float64) bool {
		total := zeroIfNaN(c.aggregate.weigh(scores[0], c.inputs[0].weight))
		for i := 1; i < len(scores); i++ {
			total = c.aggregate.combine(total, c.aggregate.weigh(scores[i], c.inputs[i].weight))
		}
		visit(member, total)
		return true
	})
}

func (op setOperation) zsetSpec(name, summary string) Spec {
	run := func(tx *kv.Tx, args Args, out *Reply) error {
		c := zsetCombination{op: op}
		if err := c.open(tx, name, args[1:]); err != nil {
			return err
		}
		result := newSorter(tx, ascending, math.MaxInt)
		defer result.release()
		c.collect(tx, result)
		replyLength(out, result.count, c.withScores)
		result.each(0, result.count, false, func(r sortRecord) {
			replyScored(out, r.body, r.score, c.withScores)
			tx.Pause()
		})
		return nil
	}
	return Spec{Name: name, Arity: -3, Keys: keyCount(1), Flags: ReadOnly, ACL: aclSortedSet, Summary: summary, Run: run}
}

func (op setOperation) zsetStoreSpec(name, summary string) Spec {
	run := func(tx *kv.Tx, args Args, out *Reply) error {
		c := zsetCombination{op: op, stores: true}
		if err := c.open(tx, name, args[2:]); err != nil {
			return err
		}
		result := c.build(tx)
		if c.saidCount && (result.Size() <= maxSpelledOutBytes || feedsRedis(tx)) {
			journalZSet(tx, args[1], result)
		}
		storeZSet(result, tx.Key(args[1]), out)
		return nil
	}
	return Spec{Name: name, Arity: -4, Keys: keys(keyAt(1), keyCount(2)), Flags: Write | DenyOOM, ACL: aclSortedSet,
		Summary: summary, Run: run}
}

// journalZSet journals commands that make the named key equal to z.
func journalZSet(tx *kv.Tx, name []byte, z kv.ZSet) {
	tx.Journal([]byte("DEL"), name)
	for from := 0; from < z.Len(); from += maxJournalBatch {
		command := [][]byte{[]byte("ZADD"), name}
		for member, score := range z.Range(from, min(from+maxJournalBatch, z.Len()), false) {
			command = append(command, num.AppendFloat(nil, score), bytes.Clone(member))
		}
		tx.Journal(command...)
	}
}

func zintercard(tx *kv.Tx, args Args, out *Reply) error {
	inputs, options, err := openZSetInputs(tx, "zintercard", args[1:])
	if err != nil {
		return err
	}
	limit, err := parseCardLimit(options)
	if err != nil {
		return err
	}
	out.Int(int64(countIntersection(inputs, limit)))
	return nil
}
