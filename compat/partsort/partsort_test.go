package partsort

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestWindowMatchesFullSort(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		s, spread := make([]int, random.IntN(200)), 1+random.IntN(100)
		for i := range s {
			s[i] = random.IntN(spread)
		}
		want := slices.Sorted(slices.Values(s))
		to := random.IntN(len(s) + 1)
		from := random.IntN(to + 1)
		Window(s, from, to, cmp.Compare)
		if !slices.Equal(s[from:to], want[from:to]) || !slices.Equal(slices.Sorted(slices.Values(s)), want) {
			t.Fatalf("window %d to %d of %v", from, to, s)
		}
	}
}

// The comparison is McIlroy's "killer adversary": it decides each element's
// value as late as it can, so that every pivot turns out to be small.
func TestCraftedInputIsNotQuadratic(t *testing.T) {
	const n = 5000
	s, values := make([]int, n), make([]int, n)
	for i := range s {
		s[i], values[i] = i, n
	}
	comparisons, decided, candidate := 0, 0, 0
	Window(s, 0, n, func(a, b int) int {
		comparisons++
		if values[a] == n && values[b] == n {
			if a != candidate {
				candidate = b
			}
			values[candidate] = decided
			decided++
		}
		if values[a] == n {
			candidate = a
		} else if values[b] == n {
			candidate = b
		}
		return cmp.Compare(values[a], values[b])
	})
	if comparisons > 100*n {
		t.Errorf("%d comparisons for %d elements", comparisons, n)
	}
}
