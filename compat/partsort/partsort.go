// Package partsort sorts just a window of a slice, leaving equal elements in
// the order that Redis does.
//
// SORT with LIMIT and geo searches with COUNT show that order. It follows from
// the algorithm, which is the quicksort of Bentley and McIlroy's "Engineering a
// Sort Function", so the pivots and swaps here cannot be changed freely.
package partsort

import (
	"math/bits"
	"slices"
)

// Window rearranges s so that s[from:to] holds what it would after a full sort.
func Window[E any](s []E, from, to int, cmp func(a, b E) int) {
	window(s, from, to, cmp, 4*bits.Len(uint(len(s))))
}

// window gives up on quicksort after depth levels, which only input crafted to
// take quadratic time reaches.
func window[E any](s []E, from, to int, cmp func(a, b E) int, depth int) {
	switch {
	case to <= 0 || from >= len(s):
	case len(s) < 7 || depth == 0:
		slices.SortStableFunc(s, cmp)
	default:
		less, greater := partition(s, cmp)
		rest := len(s) - greater
		window(s[:less], from, to, cmp, depth-1)
		window(s[rest:], from-rest, to-rest, cmp, depth-1)
	}
}

// partition splits s three ways around a pivot, and returns the sizes of the
// outer parts. Elements equal to the pivot wait at both ends until the last step.
func partition[E any](s []E, cmp func(a, b E) int) (less, greater int) {
	swap := func(i, j int) { s[i], s[j] = s[j], s[i] }
	swap(0, pivot(s, cmp))
	a, b, c, d := 1, 1, len(s)-1, len(s)-1
	for {
		for ; b <= c; b++ {
			if order := cmp(s[b], s[0]); order > 0 {
				break
			} else if order == 0 {
				swap(a, b)
				a++
			}
		}
		for ; b <= c; c-- {
			if order := cmp(s[c], s[0]); order < 0 {
				break
			} else if order == 0 {
				swap(c, d)
				d--
			}
		}
		if b > c {
			break
		}
		swap(b, c)
		b, c = b+1, c-1
	}
	less, greater = b-a, d-c
	for i, n := 0, min(a, less); i < n; i++ {
		swap(i, b-n+i)
	}
	for i, n := 0, min(greater, len(s)-1-d); i < n; i++ {
		swap(b+i, len(s)-n+i)
	}
	return less, greater
}

// pivot picks the middle element, or the median of three or of nine as s grows.
func pivot[E any](s []E, cmp func(a, b E) int) int {
	median := func(a, b, c int) int {
		ab, bc, ac := cmp(s[a], s[b]), cmp(s[b], s[c]), cmp(s[a], s[c])
		switch {
		case ab < 0 && bc < 0, ab >= 0 && bc > 0:
			return b
		case (ab < 0) == (ac < 0):
			return c
		}
		return a
	}
	mid, last, step := len(s)/2, len(s)-1, len(s)/8
	switch {
	case len(s) > 40:
		return median(median(0, step, 2*step), median(mid-step, mid, mid+step), median(last-2*step, last-step, last))
	case len(s) > 7:
		return median(0, mid, last)
	}
	return mid
}
