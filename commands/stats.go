package commands

import (
	"maps"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	// statShards spreads sessions over separate counters, so that cores seldom share one.
	statShards = 16

	// Reading the clock costs as much as a fast command. So a counter times its
	// first calls exactly, and from then on a sample that stands for the rest.
	exactlyTimedCalls = 1024
	timingSampleRate  = 64
)

// commandStats counts the calls of one command by the sessions of one shard.
type commandStats struct {
	calls, nanos, rejected, failed atomic.Int64
}

// timingWeight returns how many calls the next one's duration stands for.
func (c *commandStats) timingWeight() int64 {
	switch calls := c.calls.Load(); {
	case calls < exactlyTimedCalls:
		return 1
	case calls%timingSampleRate == 0:
		return timingSampleRate
	}
	return 0
}

// serverStats holds the counters that INFO shows and CONFIG RESETSTAT clears.
type serverStats struct {
	shards [statShards][]commandStats // by command id

	errorsMu sync.Mutex
	errors   map[string]int64 // by error code
}

func newServerStats() *serverStats {
	stats := &serverStats{errors: map[string]int64{}}
	for i := range stats.shards {
		stats.shards[i] = make([]commandStats, len(commandTable.all))
	}
	return stats
}

func (s *serverStats) countError(message string) {
	code, _, _ := strings.Cut(message, " ")
	s.errorsMu.Lock()
	defer s.errorsMu.Unlock()
	s.errors[code]++
}

func (s *serverStats) errorCounts() map[string]int64 {
	s.errorsMu.Lock()
	defer s.errorsMu.Unlock()
	return maps.Clone(s.errors)
}
