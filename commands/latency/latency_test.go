package latency

import (
	"strings"
	"testing"
	"time"
)

func TestPercentilesAreClose(t *testing.T) {
	for d := time.Duration(1); d < 15*time.Second; d += d/7 + 1 {
		var h Histogram
		h.Record(0)
		h.Record(d)
		h.Record(time.Hour)
		var sum Distribution
		sum.Add(&h)
		if got := sum.Percentile(50); (got - d).Abs() > max(64, d*7/100) {
			t.Fatalf("the median of %v is %v", d, got)
		}
		last := int64(0)
		for bound, count := range sum.Cumulative() {
			if last = count; bound < 17*time.Second && (count == 2) != (d < bound) {
				t.Fatalf("with %v, %d are below %v", d, count, bound)
			}
		}
		if last != 3 {
			t.Fatalf("the last count is %d", last)
		}
	}
}

func TestMonitor(t *testing.T) {
	var m Monitor
	m.Add("old", Sample{0, 900})
	for second := range int64(200) {
		m.Add("old", Sample{second, 1})
	}
	for _, s := range []Sample{{10, 5}, {10, 100}, {10, 7}, {130, 300}} {
		m.Add("new", s)
	}
	events := m.Events()
	if old := events[1]; len(old.Samples) != keptSamples || old.Samples[0].UnixSeconds != 40 || old.MaxMillis != 900 {
		t.Errorf("got %+v", old)
	}
	want := "new - high 300 ms, low 100 ms (all time high 300 ms)\n" + strings.Repeat("-", 80) + "\n #\n |\n |\n_|\n  \n21\nm0\n s\n"
	if got := events[0].Graph(140); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	if m.Reset("old", "none") != 1 || m.Reset() != 1 || m.Events() != nil {
		t.Error("Reset miscounts")
	}
}
