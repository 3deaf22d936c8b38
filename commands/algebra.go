package commands

import (
	"bytes"
	"cmp"
	"iter"
	"slices"

	"github.com/cairndb/cairn/kv"
)

// setOperation is a way of combining sets or sorted sets. Nothing here holds
// more than one member in memory: results go to scratch keys, which spill to disk.
type setOperation uint8

const (
	opUnion setOperation = iota
	opInter
	opDiff
)

// setInput is a set, a sorted set or a missing key, as the input of a setOperation.
// A set's members all have the score 1.
type setInput struct {
	name   []byte
	key    kv.Key
	sorted bool
	size   int
	weight float64
}

// openSetInputs finds the named sets, and sorted sets too if allowSorted.
func openSetInputs(tx *kv.Tx, names Args, allowSorted bool) ([]setInput, error) {
	inputs := make([]setInput, len(names))
	for i, name := range names {
		in := setInput{name: name, key: tx.Key(name), weight: 1}
		switch kind := in.key.Kind(); {
		case kind == kv.KindZSet && allowSorted:
			in.sorted, in.size = true, kv.ZSet{Key: in.key}.Len()
		case kind == kv.KindSet || kind == kv.KindNone:
			in.size = kv.Set{Key: in.key}.Len()
		default:
			return nil, kv.ErrWrongType
		}
		inputs[i] = in
	}
	return inputs, nil
}

// all yields the members and their scores.
func (in *setInput) all(yield func(member []byte, score float64) bool) {
	if in.sorted {
		kv.ZSet{Key: in.key}.All()(yield)
		return
	}
	kv.Set{Key: in.key}.All()(func(member []byte) bool { return yield(member, 1) })
}

// within is all for one part of the members.
func (in *setInput) within(part kv.Part, yield func(member []byte, score float64) bool) {
	if in.sorted {
		kv.ZSet{Key: in.key}.Within(part)(yield)
		return
	}
	kv.Set{Key: in.key}.Within(part)(func(member []byte) bool { return yield(member, 1) })
}

// partsOf cuts a union into parts that fit in memory.
func partsOf(tx *kv.Tx, inputs []setInput) iter.Seq[kv.Part] {
	bytes := int64(0)
	for i := range inputs {
		if !inputs[i].key.Packed() {
			bytes += inputs[i].key.Size()
		}
	}
	return tx.Parts(len(inputs), bytes)
}

func (in *setInput) score(member []byte) (float64, bool) {
	if in.sorted {
		return kv.ZSet{Key: in.key}.Score(member)
	}
	return 1, kv.Set{Key: in.key}.Has(member)
}

// sortBySize puts the smallest input first. Redis adds up scores in this order,
// which shows in how the sums round.
func sortBySize(inputs []setInput) {
	slices.SortStableFunc(inputs, func(a, b setInput) int { return cmp.Compare(a.size, b.size) })
}

// intersect visits the members that all the inputs have, until visit returns
// false. It walks only the smallest input. The scores are in the order in which
// it leaves the inputs.
func intersect(inputs []setInput, visit func(member []byte, scores []float64) bool) {
	sortBySize(inputs)
	scores := make([]float64, len(inputs))
	inputs[0].all(func(member []byte, score float64) bool {
		for i := range inputs {
			found := true
			if scores[i] = score; i > 0 && !bytes.Equal(inputs[i].name, inputs[0].name) {
				scores[i], found = inputs[i].score(member)
			}
			if !found {
				return true
			}
		}
		return visit(member, scores)
	})
}

// countIntersection counts the members that all the inputs have, up to limit unless that is 0.
func countIntersection(inputs []setInput, limit int) (n int) {
	intersect(inputs, func([]byte, []float64) bool {
		n++
		return n != limit
	})
	return n
}

// subtract visits the members of the first input that no other has.
func subtract(tx *kv.Tx, inputs []setInput, visit func(member []byte, score float64)) {
	first := &inputs[0]
	if slices.ContainsFunc(inputs[1:], func(in setInput) bool { return bytes.Equal(in.name, first.name) }) {
		return
	}
	others := slices.DeleteFunc(inputs[1:], func(in setInput) bool { return in.size == 0 })
	sortBySize(others)
	// Inputs much smaller than the first are cheaper to merge than to ask about
	// each of its members. That keeps the cost linear with any number of them.
	const mergeRatio = 4
	small := 0
	for small < len(others) && others[small].size < first.size/mergeRatio {
		small++
	}
	if small > 1 {
		merged := unite(tx, others[:small])
		others = others[small-1:]
		others[0] = setInput{key: merged.Key, size: merged.Len()}
	}
	first.all(func(member []byte, score float64) bool {
		for i := len(others) - 1; i >= 0; i-- { // The largest is the likeliest to have it.
			if _, found := others[i].score(member); found {
				return true
			}
		}
		visit(member, score)
		return true
	})
}

// unite returns a scratch set of the members of all the inputs.
func unite(tx *kv.Tx, inputs []setInput) kv.Set {
	union := kv.Set{Key: tx.Scratch()}
	for i := range inputs {
		union.Expect(inputs[i].size)
	}
	for part := range partsOf(tx, inputs) {
		for i := range inputs {
			inputs[i].within(part, func(member []byte, _ float64) bool {
				union.Add(member)
				return true
			})
		}
	}
	return union
}
