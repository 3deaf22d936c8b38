package kv

import (
	"bytes"
	"slices"

	"github.com/cairndb/cairn/codec"
)

// RemoveRange removes the elements of ranks [from, to). It must be the command's last use of the store.
//
// Each member has a row of its own to delete, and those deletions may not all fit in memory. So a long
// removal commits after its first batch, and goes on with its key reserved. A checkpoint that falls
// in between records what is left, and recovery finishes that before anything else.
func (z ZSet) RemoveRange(from, to int) {
	r := z.r
	switch {
	case from == to:
	case to-from == z.Len():
		r.clear()
	case !r.large():
		r.packCutRanks(from, to)
	default:
		if to -= z.removeBatch(from, to); from < to {
			trim := &codec.Trim{DB: r.db, Name: bytes.Clone(r.name), From: from, To: to}
			if !r.private {
				r.tx.store.addTrim(trim)
			}
			z.finishTrim(trim)
		}
	}
}

func (z ZSet) finishTrim(trim *codec.Trim) {
	tx := z.r.tx
	for trim.From < trim.To {
		tx.commit()
		tx.spend(tx.store.layout.burstEffort)
		trim.To -= z.removeBatch(trim.From, trim.To)
	}
	tx.store.removeTrim(trim)
}

// removeBatch removes the first of the ranks [from, to), and returns how many.
func (z ZSet) removeBatch(from, to int) int {
	r, tx := z.r, z.r.tx
	members, order := r.tree(mainTree), r.tree(orderTree)
	var p path

	// The members' keys are gathered as records. Their rows are not read, but the way to them is.
	keys, count := tx.valueBuf[:0], 0
	for from+count < to && len(keys)+count*rowOverhead < tx.store.layout.streamBytes {
		order.seekRank(&p, from+count)
		leaf := p.nodes[0]
		for i := p.at[0]; i < leaf.len() && from+count < to; i++ {
			key := r.memberKey(leaf.key(i)[codec.ScoreSize:])
			var warm path
			members.seekKey(&warm, key)
			keys, count = codec.AppendRecord(keys, key, nil), count+1
		}
	}
	tx.valueBuf = keys

	order.removeRange(from, from+count)
	for at := 0; at < len(keys); {
		var key []byte
		key, _, at = codec.Record(keys, at)
		members.seekKey(&p, key)
		members.removeKey(&p, key, codec.ScoreSize)
	}
	return count
}

func (s *Store) addTrim(trim *codec.Trim) {
	s.pending.mu.Lock()
	defer s.pending.mu.Unlock()
	s.pending.trims = append(s.pending.trims, trim)
}

func (s *Store) removeTrim(trim *codec.Trim) {
	s.pending.mu.Lock()
	defer s.pending.mu.Unlock()
	s.pending.trims = slices.DeleteFunc(s.pending.trims, func(t *codec.Trim) bool { return t == trim })
}

// resumeTrims finishes the removals that the last checkpoint caught midway.
func (s *Store) resumeTrims() error {
	tx := s.NewReplayTx()
	for _, trim := range slices.Clone(s.pending.trims) {
		tx.Select(trim.DB)
		tx.Declare(trim.Name)
		err := tx.Run(Write, nil, func() error {
			if trim.Stream.Kind != codec.NoStreamJob {
				return tx.resumeJob(trim)
			}
			z, err := tx.ZSet(trim.Name)
			if err != nil || z.Packed() || trim.To > z.Len() {
				return &StorageError{Err: damaged("an unfinished removal does not fit its sorted set")}
			}
			tx.committed = true
			z.finishTrim(trim)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
