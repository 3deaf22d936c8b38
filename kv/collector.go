package kv

import (
	"runtime"
	"runtime/metrics"
	"time"
)

// runCollector starts each collection early. Go's own start leaves a few megabytes to finish in, which the
// first step of a checkpoint can use up. Every command that allocates then waits for the collection to end.
func (s *Store) runCollector() {
	const period, leastHeadroom = 25 * time.Millisecond, 16 << 20
	samples := []metrics.Sample{{Name: "/gc/cycles/total:gc-cycles"}, {Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/goal:bytes"}}
	var cycles, allocatedThen int64
	s.every(period, func() {
		metrics.Read(samples)
		sample := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
		if sample(0) != cycles {
			cycles, allocatedThen = sample(0), sample(1)
		}
		// Nearer to the goal, Go's own collection is under way, and this one would follow it.
		if headroom, used := sample(3)-sample(2), sample(1)-allocatedThen; headroom >= leastHeadroom && used > headroom/10*7 && used < headroom/10*9 {
			s.collecting.Lock()
			defer s.collecting.Unlock()
			runtime.GC()
		}
	})
}
