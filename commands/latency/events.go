package latency

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// keptSamples is how many seconds with a spike an event remembers.
const keptSamples = 160

// Sample is the longest spike of one second.
type Sample struct{ UnixSeconds, Millis int64 }

// Event is the history of one kind of spike.
type Event struct {
	Name      string
	Samples   []Sample // oldest first; never empty
	MaxMillis int64    // of all time
}

// Monitor holds the events. It is safe for concurrent use.
type Monitor struct {
	mu     sync.Mutex
	events map[string]Event
}

// Add records a spike.
func (m *Monitor) Add(name string, sample Sample) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.events == nil {
		m.events = map[string]Event{}
	}
	e := m.events[name]
	if last := len(e.Samples) - 1; last >= 0 && e.Samples[last].UnixSeconds == sample.UnixSeconds {
		e.Samples[last].Millis = max(e.Samples[last].Millis, sample.Millis)
	} else {
		e.Samples = append(e.Samples[max(0, len(e.Samples)+1-keptSamples):], sample)
	}
	m.events[name] = Event{name, e.Samples, max(e.MaxMillis, sample.Millis)}
}

// Events returns a copy of each event, in order of name.
func (m *Monitor) Events() (events []Event) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(m.events)) {
		e := m.events[name]
		e.Samples = slices.Clone(e.Samples)
		events = append(events, e)
	}
	return events
}

// Reset forgets the named events, or all if none is named, and returns how many there were.
func (m *Monitor) Reset(names ...string) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	before := len(m.events)
	maps.DeleteFunc(m.events, func(name string, _ Event) bool { return len(names) == 0 || slices.Contains(names, name) })
	return before - len(m.events)
}

// Summary describes the event in a sentence.
func (e Event) Summary(nowSeconds int64) string {
	var sum, deviation int64
	n := int64(len(e.Samples))
	for _, s := range e.Samples {
		sum += s.Millis
	}
	for _, s := range e.Samples {
		deviation += max(s.Millis-sum/n, sum/n-s.Millis)
	}
	period := float64(max(nowSeconds-e.Samples[0].UnixSeconds, 1)) / float64(n)
	return fmt.Sprintf("%s: %d latency spikes (average %dms, mean deviation %dms, period %.2f sec). Worst all time event %dms.",
		e.Name, n, sum/n, deviation/n, period, e.MaxMillis)
}

// Graph draws a column for each sample, with its age written downwards below it.
func (e Event) Graph(nowSeconds int64) string {
	const width, height = 80, 4
	low, high := e.Samples[0].Millis, e.Samples[0].Millis
	for _, s := range e.Samples {
		low, high = min(low, s.Millis), max(high, s.Millis)
	}
	var graph strings.Builder
	fmt.Fprintf(&graph, "%s - high %d ms, low %d ms (all time high %d ms)\n%s\n", e.Name, high, low, e.MaxMillis, strings.Repeat("-", width))
	for samples := range slices.Chunk(e.Samples, width) {
		var columns []string
		rows := 0
		for _, s := range samples {
			// A row has three levels.
			level := int((s.Millis - low) * (3*height - 1) / max(high-low, 1))
			bar := string("_o#"[level%3]) + strings.Repeat("|", level/3)
			column := fmt.Sprintf("%*s %s", height, bar, age(nowSeconds-s.UnixSeconds))
			columns, rows = append(columns, column), max(rows, len(column))
		}
		for row := range rows {
			for _, column := range columns {
				graph.WriteByte((column + strings.Repeat(" ", rows))[row])
			}
			graph.WriteByte('\n')
		}
	}
	return graph.String()
}

func age(seconds int64) string {
	switch {
	case seconds < 60:
		return fmt.Sprintf("%ds", seconds)
	case seconds < 3600:
		return fmt.Sprintf("%dm", seconds/60)
	case seconds < 24*3600:
		return fmt.Sprintf("%dh", seconds/3600)
	}
	return fmt.Sprintf("%dd", seconds/(24*3600))
}
