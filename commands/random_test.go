package commands

import (
	"math"
	"testing"
)

func TestPickerDrawsDistinctRanks(t *testing.T) {
	for size := 1; size < 300; size++ {
		picks, seen := newPicker(size, size), make([]bool, size)
		for range picks.count {
			rank := picks.next()
			if seen[rank] {
				t.Fatalf("rank %d of %d came twice", rank, size)
			}
			seen[rank] = true
		}
	}
}

// Every ordered pair of distinct ranks must be as likely as any other.
func TestPickerIsUniform(t *testing.T) {
	const perPair = 200
	for _, size := range []int{2, 3, 5, 16, 17} {
		pairs, counts := size*(size-1), map[[2]int]float64{}
		for range pairs * perPair {
			picks := newPicker(2, size)
			counts[[2]int{picks.next(), picks.next()}]++
		}
		var chiSquare float64
		for _, n := range counts {
			chiSquare += (n - perPair) * (n - perPair) / perPair
		}
		// Chance alone passes this limit less than once in a billion runs.
		if limit := float64(pairs) + 10*math.Sqrt(float64(2*pairs)) + 30; len(counts) != pairs || chiSquare > limit {
			t.Errorf("size %d: %d of %d pairs came up, with chi-square %.0f", size, len(counts), pairs, chiSquare)
		}
	}
}
