package kv

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSearchHoweverKeysAreSpread(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for name, prefix := range map[string]func() uint64{
		"even":   random.Uint64,
		"skewed": func() uint64 { return random.Uint64() >> random.IntN(64) },
		"ties":   func() uint64 { return random.Uint64N(4) << 62 },
		"same":   func() uint64 { return 7 },
	} {
		draw := func() []byte { return append(binary.BigEndian.AppendUint64(nil, prefix()), byte(random.IntN(256))) }
		for size := 1; size < 300; size += 7 {
			var keys [][]byte
			for range size {
				keys = append(keys, draw())
			}
			slices.SortFunc(keys, bytes.Compare)
			keys = slices.CompactFunc(keys, bytes.Equal)
			var r rows
			for _, key := range keys {
				r.add(key, nil, 0)
			}
			for _, key := range keys {
				for lo, sought := range [][]byte{key, draw()} {
					want, wantFound := slices.BinarySearchFunc(keys[lo:], sought, bytes.Compare)
					if got, found := r.search(lo, sought); got != lo+want || found != wantFound {
						t.Fatalf("%s, %d keys: %x is at %d (%v), want %d (%v)", name, len(keys), sought, got, found, lo+want, wantFound)
					}
				}
			}
		}
	}
}
