//go:build linux

package main

import (
	"bytes"
	"compress/flate"
	"testing"
)

func TestValuesCompressTwoToOne(t *testing.T) {
	for _, size := range []int{100, 512} {
		var plain []byte
		for id := range 1000 {
			plain = appendValue(plain, shuffle(id, 1e6, 1), size)
		}
		var packed bytes.Buffer
		w, _ := flate.NewWriter(&packed, flate.DefaultCompression)
		if _, err := w.Write(plain); err != nil || w.Close() != nil {
			t.Fatal("cannot compress")
		}
		if ratio := float64(len(plain)) / float64(packed.Len()); ratio < 1.8 || ratio > 2.2 {
			t.Errorf("%d-byte values compress %.2f to one", size, ratio)
		}
	}
}

func TestAnyChangeToAValueIsSeen(t *testing.T) {
	const id = 1234567
	for size := idDigits + 1; size < 80; size++ {
		checker, value := valueChecker{size: size}, appendValue(nil, id, size)
		if got, ok := checker.identify(value); !ok || got != id {
			t.Fatalf("%q: got id %d, %v", value, got, ok)
		}
		for i := range value {
			value[i] ^= 1
			if got, ok := checker.identify(value); ok && got == id {
				t.Errorf("size %d: a change to byte %d went unseen", size, i)
			}
			value[i] ^= 1
		}
	}
}

func TestShuffleIsAPermutation(t *testing.T) {
	for _, n := range []int{1, 2, 3, 1000, 1024, 1025} {
		seen, neighbours := make([]bool, n), 0
		for i := range n {
			at := shuffle(i, n, 1)
			if seen[at] {
				t.Fatalf("n = %d: %d comes twice", n, at)
			}
			seen[at] = true
			if at > 0 && seen[at-1] {
				neighbours++
			}
		}
		// In a random order, about half of the numbers come after their predecessor.
		if n >= 1000 && (neighbours < n*4/10 || neighbours > n*6/10) {
			t.Errorf("n = %d: %d numbers come after their predecessor", n, neighbours)
		}
	}
}
