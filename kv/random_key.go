package kv

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"sort"

	"github.com/cockroachdb/pebble/v2"

	"github.com/cairndb/cairn/codec"
)

// A random key is picked evenly among up to this many neighbours.
const randomWindow = 1024

// RandomKey returns a live key. The pick is even in a small database. In a large one it is even
// among the keys near a point that is weighted by space on disk. It needs no declared keys.
func (tx *Tx) RandomKey() (name []byte, ok bool) {
	// The first try lists only so many changed keys. Writers can move a key out of any one try's way.
	const tries = 64
	space := tx.store.keyspaces()[tx.db]
	for try, limit := 0, listPerCall; try < tries && !ok && space.keys.Load() > 0; try, limit = try+1, math.MaxInt {
		offset := tx.store.journal.Appended()
		if name, ok = tx.pickKey(space, limit); try > 0 && offset == tx.store.journal.Appended() {
			break // Nothing moved, so whatever is left has lapsed.
		}
	}
	return name, ok
}

func (tx *Tx) pickKey(space *keyspace, listLimit int) (name []byte, ok bool) {
	s, keys := tx.store, space.keys.Load()
	_, now := s.catchUp(0, listLimit)
	seen := 0
	pick := func(prefix, from, to []byte, window int) bool {
		seen = 0
		now.walkNames(disk{s.db}, rowRange(space.id, prefix, from), func(candidate, row []byte) bool {
			if seen > 0 && to != nil && bytes.Compare(candidate, to) > 0 {
				return false
			}
			tx.spend(rowOverhead)
			if tx.peekKind(space.id, candidate, row) != KindNone {
				if seen++; rand.IntN(seen) == 0 {
					name = append(name[:0], s.order.Name(candidate)...)
				}
			}
			return seen < window
		})
		return seen > 0
	}
	if keys > randomWindow {
		// A changed key stands for itself, since the disk may not know of it.
		at := rand.Int64N(keys)
		for _, tree := range now.trees {
			if tree == nil {
				continue
			}
			if item, ok := tree.GetAt(int(at)); ok && item.space == space.id && pick(nil, item.stored, nil, 1) {
				return name, true
			}
			at -= int64(tree.Len())
		}
		section := codec.KeySection(nil, space.id)
		// A block of an upper level may span more keys than the window, and the last of them would never be picked.
		if from, to, ok := s.randomBlock(section); ok && pick(nil, from, to, randomWindow) && seen < randomWindow {
			return name, true
		}
		if prefix := s.randomPrefix(section); pick(prefix, nil, nil, randomWindow) || pick(nil, prefix, nil, 1) {
			return name, true
		}
	}
	ok = pick(nil, nil, nil, randomWindow)
	return name, ok
}

// randomPrefix narrows a section's keys on disk down a byte at a time, until few blocks hold those left.
func (s *Store) randomPrefix(section []byte) []byte {
	const fewBytes = 32 << 10
	usage := func(start, end []byte) uint64 {
		size, err := s.db.EstimateDiskUsage(start, end)
		must(err)
		return size
	}
	for prefix := section; ; {
		span := codec.PrefixSpan(prefix)
		total := usage(span.Start, span.End)
		if total <= fewBytes {
			return prefix[len(section):]
		}
		first, last := s.bounds(span)
		n := commonPrefix(first, last)
		if n == len(last) {
			return prefix[len(section):]
		}
		low := 0
		if n < len(first) {
			low = int(first[n])
		}
		target := rand.Uint64N(total)
		next := low + sort.Search(int(last[n])-low, func(i int) bool {
			return usage(span.Start, append(slices.Clone(last[:n]), byte(low+i+1))) > target
		})
		prefix = append(last[:n], byte(next))
	}
}

// bounds returns the first and last row keys in a span, or nil if it is empty.
func (s *Store) bounds(span codec.Span) (first, last []byte) {
	iter, err := s.db.NewIter(&pebble.IterOptions{LowerBound: span.Start, UpperBound: span.End})
	must(err)
	defer closeIter(iter)
	if iter.First() {
		first = bytes.Clone(iter.Key())
	}
	if iter.Last() {
		last = bytes.Clone(iter.Key())
	}
	return first, last
}
