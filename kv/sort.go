package kv

import (
	"bytes"
	"cmp"
	"math/bits"
	"slices"
)

// sortItem is a key's number, with eight of its bytes at hand.
type sortItem struct {
	word  uint64
	index int
}

// sortByKey sorts items whose keys agree up to depth, and equal keys by their index. It goes eight
// bytes at a time, so that it seldom has to fetch a key.
func sortByKey(items []sortItem, depth int, key func(i int) []byte) {
	const few = 4
	longest := 0
	if len(items) > few {
		for i := range items {
			k := key(items[i].index)
			longest, items[i].word = max(longest, len(k)), keyPrefix(k[min(depth, len(k)):])
		}
	}
	if longest <= depth {
		slices.SortFunc(items, func(a, b sortItem) int {
			return cmp.Or(bytes.Compare(key(a.index), key(b.index)), a.index-b.index)
		})
		return
	}
	sortByWord(items)
	for len(items) > 0 {
		n := 1
		for n < len(items) && items[n].word == items[0].word {
			n++
		}
		if n > 1 {
			sortByKey(items[:n], depth+8, key)
		}
		items = items[n:]
	}
}

// sortByWord is a radix sort in place. Each pass takes the eight bits from the highest in which the words differ.
func sortByWord(items []sortItem) {
	const few = 32
	if len(items) <= few {
		for i := 1; i < len(items); i++ {
			item, j := items[i], i
			for ; j > 0 && item.word < items[j-1].word; j-- {
				items[j] = items[j-1]
			}
			items[j] = item
		}
		return
	}
	differing, sorted := uint64(0), true
	for i := 1; i < len(items); i++ {
		differing |= items[i].word ^ items[0].word
		sorted = sorted && items[i-1].word <= items[i].word
	}
	if sorted {
		return
	}
	shift := max(bits.Len64(differing)-8, 0) & 63
	var next, end [256]int
	for i := range items {
		end[byte(items[i].word>>shift)]++
	}
	for digit := 1; digit < len(end); digit++ {
		next[digit] = end[digit-1]
		end[digit] += next[digit]
	}
	for digit := range next {
		// Each swap puts one item in its bucket. Going on, rather than following the item that
		// comes back, lets the processor overlap the swaps.
		for next[digit] < end[digit] {
			for i := next[digit]; i < end[digit]; i++ {
				home := &next[byte(items[i].word>>shift)]
				items[i], items[*home] = items[*home], items[i]
				*home++
			}
		}
	}
	start := 0
	for _, stop := range end {
		if stop-start > 1 {
			sortByWord(items[start:stop])
		}
		start = stop
	}
}
