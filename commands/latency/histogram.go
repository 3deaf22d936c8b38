// Package latency keeps the figures behind LATENCY: a histogram of each
// command's durations, and the recent history of events that took too long.
// Both take a fixed amount of memory.
package latency

import (
	"iter"
	"math"
	"math/bits"
	"sync/atomic"
	"time"
)

// Durations are counted in units of 128 ns. Each doubling is cut into 8 buckets, up to about 17 seconds.
const (
	unitShift = 7
	stepBits  = 3
	steps     = 1 << stepBits
	buckets   = 25 * steps
)

func bucketOf(d time.Duration) int {
	units := uint64(max(d, 0)) >> unitShift
	shift := max(bits.Len64(units)-stepBits-1, 0)
	return min(shift*steps+int(units>>shift), buckets-1)
}

// lowerBound is the least duration in a bucket.
func lowerBound(bucket int) time.Duration {
	shift := max(bucket/steps-1, 0)
	return time.Duration(bucket-shift*steps) << (shift + unitShift)
}

// Histogram counts durations. It is safe for concurrent use.
type Histogram struct{ counts [buckets]atomic.Int64 }

// Record counts one duration.
func (h *Histogram) Record(d time.Duration) { h.counts[bucketOf(d)].Add(1) }

// Distribution is the sum of some histograms at one moment.
type Distribution struct {
	Count  int64
	counts [buckets]int64
}

// Add adds a histogram, which may be nil.
func (d *Distribution) Add(h *Histogram) {
	for i := 0; h != nil && i < buckets; i++ {
		n := h.counts[i].Load()
		d.counts[i] += n
		d.Count += n
	}
}

// Percentile returns the middle of the bucket that holds it, which is within 7% or 64 ns.
func (d *Distribution) Percentile(percent float64) time.Duration {
	rank := max(int64(math.Ceil(percent/100*float64(d.Count))), 1)
	for i, n := range d.counts {
		if rank -= n; rank <= 0 {
			return (lowerBound(i) + lowerBound(i+1)) / 2
		}
	}
	return 0
}

// Cumulative yields bounds that double from 1,024 ns, each with the count of durations below it.
// The last one takes in all that are longer too.
func (d *Distribution) Cumulative() iter.Seq2[time.Duration, int64] {
	return func(yield func(time.Duration, int64) bool) {
		var below int64
		for i, n := range d.counts {
			if below += n; (i+1)%steps == 0 && !yield(lowerBound(i+1), below) {
				return
			}
		}
	}
}
