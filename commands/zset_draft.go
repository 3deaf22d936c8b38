package commands

import (
	"iter"
	"math"

	"github.com/cairndb/cairn/codec"
	"github.com/cairndb/cairn/kv"
)

// zsetDraft builds a sorted set as a result. A big one has both of its orders written from end to end.
type zsetDraft struct {
	kv.ZSetDraft
	tx *kv.Tx
}

func newZSetDraft(tx *kv.Tx) *zsetDraft {
	return &zsetDraft{kv.ZSetDraft{Set: kv.ZSet{Key: tx.Scratch()}}, tx}
}

// putAll adds count elements that come in some other order than that of ZSet.All.
func (d *zsetDraft) putAll(count int, elements iter.Seq2[[]byte, float64]) {
	if !d.Big(count) {
		for member, score := range elements {
			d.Put(member, score)
		}
		return
	}
	s := newSorter(d.tx, ascending, math.MaxInt)
	defer s.release()
	var buf [codec.ScoreSize]byte
	for member, score := range elements {
		s.add(float64(d.Place(member)), 0, codec.AppendScore(buf[:0], score), member)
	}
	s.each(0, s.count, false, func(r sortRecord) { d.Put(r.body[codec.ScoreSize:], codec.Score(r.body)) })
}

func (d *zsetDraft) finish() kv.ZSet {
	if !d.Unordered {
		return d.Set
	}
	s := newSorter(d.tx, ascending, math.MaxInt)
	defer s.release()
	for member, score := range d.Set.All() {
		s.add(score, len(member), member, nil)
	}
	s.each(0, s.count, false, func(r sortRecord) { d.Order(r.body, r.score) })
	return d.Set
}
