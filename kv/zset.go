package kv

import (
	"bytes"
	"iter"
	"math"

	"github.com/cairndb/cairn/codec"
)

// ZSet is a key as a sorted set. A packed one is in order. A large one has each member twice: with
// its score in the main tree, and under its score in the order tree.
type ZSet struct{ Key }

// Len is the number of members.
func (z ZSet) Len() int { return z.r.length(orderTree) }

// Score returns a member's score.
func (z ZSet) Score(member []byte) (float64, bool) {
	value, ok := z.r.member(member)
	if !ok {
		return 0, false
	}
	return codec.Score(value), true
}

// orderKey is valid until the next call.
func (z ZSet) orderKey(score float64, member []byte) []byte {
	tx := z.r.tx
	tx.other = codec.AppendOrderKey(tx.other[:0], score, member)
	return tx.other
}

// element decodes a row of the order tree, or a packed record.
func element(large bool, key, value []byte) (member []byte, score float64) {
	if large {
		return codec.SplitOrderRow(key, value)
	}
	return key, codec.Score(value)
}

// Rank returns a member's place in the order, and its score.
func (z ZSet) Rank(member []byte) (rank int, score float64, ok bool) {
	if score, ok = z.Score(member); ok {
		rank = z.CountBefore(score, member, false)
	}
	return rank, score, ok
}

// CountBefore counts the elements that sort before this one, which need not be in the set.
func (z ZSet) CountBefore(score float64, member []byte, orEqual bool) int {
	if !z.r.large() {
		_, rank := z.searchPack(score, member, orEqual)
		return rank
	}
	count, found := z.r.tree(orderTree).countBefore(z.orderKey(score, member))
	if found && orEqual {
		count++
	}
	return count
}

func (z ZSet) searchPack(score float64, member []byte, orEqual bool) (at, rank int) {
	return z.r.pack().search(func(key, value []byte) bool {
		if s := codec.Score(value); s != score {
			return s < score
		}
		order := bytes.Compare(key, member)
		return order < 0 || order == 0 && orEqual
	})
}

// CountBelow counts the elements with a lower score.
func (z ZSet) CountBelow(score float64, orEqual bool) int {
	switch {
	case orEqual && math.IsInf(score, 1):
		return z.Len()
	case orEqual:
		score = math.Nextafter(score, math.Inf(1))
	case math.IsInf(score, -1):
		return 0
	}
	return z.CountBefore(score, nil, false)
}

// At returns the element at a rank.
func (z ZSet) At(rank int) ([]byte, float64) {
	key, value := z.r.rowAt(orderTree, rank)
	return element(z.r.large(), key, value)
}

// Range yields the elements of ranks [from, to), or the same ones backwards.
func (z ZSet) Range(from, to int, reverse bool) iter.Seq2[[]byte, float64] {
	return func(yield func([]byte, float64) bool) {
		large := z.r.large()
		z.r.walk(orderTree, from, to, reverse, func(key, value []byte) bool { return yield(element(large, key, value)) })
	}
}

// All yields the elements in the order in which large sets, too, keep their members. Looking them up
// in another set or sorted set therefore reads that one from end to end, and not at random.
func (z ZSet) All() iter.Seq2[[]byte, float64] {
	return func(yield func([]byte, float64) bool) {
		z.r.walkMembers(func(member, value []byte) bool { return yield(member, codec.Score(value)) })
	}
}

// Scan visits about count members from a cursor on, or all of a Packed set, and returns the next cursor.
func (z ZSet) Scan(cursor uint64, count int, visit func(member []byte, score float64)) uint64 {
	return z.r.scanMembers(cursor, count, func(member, value []byte) { visit(member, codec.Score(value)) })
}

// Load reads all that it takes to give member this score. Before several Updates, Load each.
func (z ZSet) Load(member []byte, score float64) {
	if !z.r.large() {
		return
	}
	var p path
	t := z.r.tree(orderTree)
	if old, ok := z.Score(member); ok {
		t.seekKey(&p, z.orderKey(old, member))
	}
	t.seekKey(&p, z.orderKey(score, member))
}

// Put sets a member's score.
func (z ZSet) Put(member []byte, score float64) {
	z.Update(member, func(float64, bool) (float64, bool) { return score, true })
}

// Update looks a member up, and lets decide choose its score.
func (z ZSet) Update(member []byte, decide func(old float64, exists bool) (score float64, write bool)) {
	r := z.r
	r.writing(2 * len(member))
	if r.large() {
		z.updateLarge(member, decide)
		return
	}
	place, exists := r.pack().find(member)
	old := 0.0
	if exists {
		old = codec.Score(place.value)
	}
	score, write := decide(old, exists)
	if !write {
		return
	}
	if !exists && !r.packFits(r.pack().len()+1, r.tx.store.layout.packNarrow, 0, len(member), codec.ScoreSize) {
		r.unpack(KindZSet, func(member, value []byte) { z.Put(member, codec.Score(value)) })
		z.Put(member, score)
		return
	}
	if exists {
		r.packLift(place)
	}
	var value [codec.ScoreSize]byte
	at, _ := z.searchPack(score, member, false)
	r.packPut(codec.Form(KindZSet), at, at, member, codec.AppendScore(value[:0], score))
}

func (z ZSet) updateLarge(member []byte, decide func(old float64, exists bool) (float64, bool)) {
	r, tx := z.r, z.r.tx
	members, order := r.tree(mainTree), r.tree(orderTree)
	var p, from, to path
	key := r.memberKey(member)
	stored, exists := members.find(&p, key)
	old := 0.0
	if exists {
		old = codec.Score(stored)
	}
	score, write := decide(old, exists)
	if !write {
		return
	}
	var buf [codec.ScoreSize]byte
	value, newKey := codec.AppendScore(buf[:0], score), z.orderKey(score, member)
	order.seekKey(&to, newKey)
	if exists {
		tx.valueBuf = codec.AppendOrderKey(tx.valueBuf[:0], old, member)
		order.seekKey(&from, tx.valueBuf)
		members.set(&p, value)
		shape := order.shape
		order.removeKey(&from, tx.valueBuf, len(codec.OrderValue(old)))
		if order.shape != shape {
			order.seekKey(&to, newKey)
		}
	} else {
		members.insert(&p, key, value)
	}
	order.insertKey(&to, newKey, codec.OrderValue(score))
}

// Remove removes members, and returns how many were there.
func (z ZSet) Remove(members ...[]byte) int {
	return z.r.removeMembers(members, func(member, value []byte) ([]byte, int) {
		score := codec.Score(value)
		return z.orderKey(score, member), len(codec.OrderValue(score))
	})
}

// Pop removes n elements from an end and visits them, outermost first. It must be the command's
// last use of the store, since a big one commits the command and then streams.
func (z ZSet) Pop(end End, n int, visit func(member []byte, score float64)) {
	large := z.r.large() // The key may be gone by the time that its elements are visited.
	z.r.take(orderTree, end, n, z.RemoveRange, func(key, value []byte) bool {
		visit(element(large, key, value))
		return true
	})
}
