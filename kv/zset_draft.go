package kv

import (
	"encoding/binary"

	"github.com/cairndb/cairn/codec"
)

// ZSetDraft builds a sorted set in a Scratch key. Members that come in the order of All have their
// scores in no order, and a big set would be written all over at each of them. So past some size a
// draft keeps only its members. Then it is Unordered, and nothing but All may read it until each
// member has been given to Order.
type ZSetDraft struct {
	Set       ZSet
	Unordered bool
}

// Big reports whether so many members are worth sorting before they are written.
func (d *ZSetDraft) Big(members int) bool {
	const runs = 4
	return int64(members) > runs*d.Set.r.tx.store.layout.runRows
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
		if z.Update(member, decide); d.Big(z.Len()) {
			r.tree(orderTree).removeRange(0, z.Len())
			d.Unordered = true
		}
		return
	}
	r.writing(len(member))
	if score, write := decide(z.Score(member)); write {
		var buf [codec.ScoreSize]byte
		r.putMember(member, codec.AppendScore(buf[:0], score))
	}
}

// Order gives a member, with the score that it has, its place in an Unordered draft. Lowest first is fastest.
func (d *ZSetDraft) Order(member []byte, score float64) {
	z := d.Set
	z.r.writing(len(member))
	z.r.tree(orderTree).push(z.orderKey(score, member), codec.OrderValue(score))
}
