package kv

import (
	"encoding/binary"

	"github.com/cairndb/cairn/codec"
)

// ZSetDraft builds a sorted set in a Scratch key. Members that come in the order of All have their
// scores in no order, and a big set would be written all over at each of them. So once it is too big
// to be packed, a draft keeps only its members. Then it is Unordered, and nothing but All may read it
// until each member has been given to Order.
type ZSetDraft struct {
	Set       ZSet
	Unordered bool
}

// Expect tells an empty draft the least number of members that it will get. That may make it Unordered.
func (d *ZSetDraft) Expect(members int) {
	if r := d.Set.r; members > r.tx.store.layout.packNarrow {
		r.makeLarge(KindZSet, codec.Handle{})
		d.Unordered = true
	}
}

// Clear empties the draft.
func (d *ZSetDraft) Clear() {
	d.Set.Delete()
	d.Unordered = false
}

// Place is a number by which members are in the order of All.
func (d *ZSetDraft) Place(member []byte) uint32 {
	return binary.BigEndian.Uint32(d.Set.r.memberKey(member))
}

// Put is as for a ZSet.
func (d *ZSetDraft) Put(member []byte, score float64) {
	d.Update(member, func(float64, bool) (float64, bool) { return score, true })
}

// Update is as for a ZSet.
func (d *ZSetDraft) Update(member []byte, decide func(old float64, exists bool) (score float64, write bool)) {
	z, r := d.Set, d.Set.r
	if !d.Unordered {
		if z.Update(member, decide); z.Len() > r.tx.store.layout.packNarrow {
			r.tree(orderTree).removeRange(0, z.Len())
			d.Unordered = true
		}
		return
	}
	r.writing(len(member))
	var p path
	t, key := r.tree(mainTree), r.memberKey(member)
	stored, exists := t.find(&p, key)
	old := 0.0
	if exists {
		old = codec.Score(stored)
	}
	var buf [codec.ScoreSize]byte
	if score, write := decide(old, exists); write && exists {
		t.set(&p, codec.AppendScore(buf[:0], score))
	} else if write {
		t.insert(&p, key, codec.AppendScore(buf[:0], score))
	}
}

// Order gives a member its place in an Unordered draft, by the score that it has or is about to get.
// Lowest first is fastest.
func (d *ZSetDraft) Order(member []byte, score float64) {
	z := d.Set
	z.r.writing(len(member))
	z.r.tree(orderTree).push(z.orderKey(score, member), codec.OrderValue(score))
}
