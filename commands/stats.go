package commands

import (
	"maps"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cairndb/cairn/kv"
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

// statShard holds the counters that change with every command or read.
type statShard struct {
	commands                []commandStats // by command id
	inputBytes, outputBytes atomic.Int64
	_                       [88]byte // keeps shards on separate cache lines
}

// serverStats holds the counters that INFO shows and CONFIG RESETSTAT clears.
type serverStats struct {
	shards [statShards]statShard

	connections, refusedConnections, oversizedRequests, failedAuths atomic.Int64
	outputLimitCloses                                               atomic.Int64
	keysExpiredEarlier, fieldsExpiredEarlier                        atomic.Int64

	errorsMu sync.Mutex
	errors   map[string]int64 // by error code
}

func newServerStats() *serverStats {
	stats := &serverStats{errors: map[string]int64{}}
	for i := range stats.shards {
		stats.shards[i].commands = make([]commandStats, len(commandTable.all))
	}
	return stats
}

// commandTotals is commandStats summed over the shards.
type commandTotals struct{ calls, nanos, rejected, failed int64 }

func (s *serverStats) totals(c *command) (sum commandTotals) {
	for i := range s.shards {
		stats := &s.shards[i].commands[c.id]
		sum.calls += stats.calls.Load()
		sum.nanos += stats.nanos.Load()
		sum.rejected += stats.rejected.Load()
		sum.failed += stats.failed.Load()
	}
	return sum
}

func (s *serverStats) traffic() (inputBytes, outputBytes int64) {
	for i := range s.shards {
		inputBytes += s.shards[i].inputBytes.Load()
		outputBytes += s.shards[i].outputBytes.Load()
	}
	return inputBytes, outputBytes
}

// reset clears the counters. The store's cannot be cleared, so their present
// values become the new zero.
func (s *serverStats) reset(store kv.Stats) {
	for i := range s.shards {
		shard := &s.shards[i]
		zeroCounters(&shard.inputBytes, &shard.outputBytes)
		for id := range shard.commands {
			c := &shard.commands[id]
			zeroCounters(&c.calls, &c.nanos, &c.rejected, &c.failed)
		}
	}
	zeroCounters(&s.connections, &s.refusedConnections, &s.oversizedRequests, &s.failedAuths, &s.outputLimitCloses)
	s.keysExpiredEarlier.Store(store.ExpiredKeys)
	s.fieldsExpiredEarlier.Store(store.ExpiredFields)
	s.errorsMu.Lock()
	defer s.errorsMu.Unlock()
	clear(s.errors)
}

func zeroCounters(counters ...*atomic.Int64) {
	for _, counter := range counters {
		counter.Store(0)
	}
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
