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

// fill gives an empty draft count elements that come in order of score, or backwards, and finishes it.
func (d *zsetDraft) fill(count int, elements iter.Seq2[[]byte, float64]) kv.ZSet {
	if d.Expect(count); !d.Unordered {
		for member, score := range elements {
			d.Set.Put(member, score)
		}
		return d.Set
	}
	s := newSorter(d.tx, ascending, math.MaxInt)
	defer s.release()
	var buf [codec.ScoreSize]byte
	for member, score := range elements {
		d.Order(member, score)
		s.add(float64(d.Place(member)), 0, codec.AppendScore(buf[:0], score), member)
	}
	s.each(0, s.count, false, func(r sortRecord) { d.Put(r.body[codec.ScoreSize:], codec.Score(r.body)) })
	return d.Set
}

func (d *zsetDraft) finish() kv.ZSet {
	if !d.Unordered {
		return d.Set
	}
	s := newSorter(d.tx, ascending, math.MaxInt)
	defer s.release()
	d.addTo(s)
	s.each(0, s.count, false, func(r sortRecord) { d.Order(r.body, r.score) })
	return d.Set
}

func (d *zsetDraft) addTo(s *sorter) {
	for member, score := range d.Set.All() {
		s.addScored(member, score)
	}
}

// addScored adds a record that sorts as in a sorted set.
func (s *sorter) addScored(member []byte, score float64) { s.add(score, len(member), member, nil) }
