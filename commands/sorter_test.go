package commands

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/cairndb/cairn/kv"
)

// Small limits make the sorter spill, and merge in several passes.
func TestSorterMatchesStableSort(t *testing.T) {
	tx, random := newCoreServer(t).store.NewTx(nil), rand.New(rand.NewPCG(1, 1))
	for round := range 100 {
		order, records := sortOrder(round%3-1), make([]sortRecord, random.IntN(1000))
		for i := range records {
			key := bytes.Repeat([]byte{'k'}, random.IntN(4)*random.IntN(100))
			records[i] = sortRecord{float64(random.IntN(5)), strconv.AppendInt(key, int64(i), 10), len(key)}
		}
		to := random.IntN(len(records) + 1)
		from := random.IntN(to + 1)
		var got []string
		err := tx.Run(kv.Read, nil, func() error {
			s := newSorter(tx, order, to)
			defer s.release()
			s.limitBytes = 1 << (8 + random.IntN(11))
			for _, r := range records {
				s.add(r.score, r.keyLen, r.body[:r.keyLen], r.body[r.keyLen:])
			}
			s.each(from, to, false, func(r sortRecord) { got = append(got, string(r.body)) })
			return nil
		})
		slices.SortStableFunc(records, order.compare)
		same := slices.EqualFunc(got, records[from:to], func(body string, r sortRecord) bool { return body == string(r.body) })
		if err != nil || !same {
			t.Fatalf("round %d: ranks %d to %d of %d are wrong (error: %v)", round, from, to, len(records), err)
		}
	}
}
