package commands

import (
	"maps"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cairndb/cairn/commands/latency"
	"github.com/cairndb/cairn/kv"
)

// statShards spreads sessions over separate counters, so that cores seldom share one.
const statShards = 16

// commandStats counts the calls of one command by the sessions of one shard.
type commandStats struct {
	calls, nanos, rejected, failed atomic.Int64
	durations                      atomic.Pointer[latency.Histogram] // nil until a call is tracked
}

// statShard holds the counters that change with every command or read.
type statShard struct {
	commands                []commandStats // by command id
	inputBytes, outputBytes atomic.Int64
	reads, writes           atomic.Int64
	hits, misses, changes   atomic.Int64
	_                       [64]byte // keeps shards on separate cache lines
}

// serverStats holds the counters that INFO shows and CONFIG RESETSTAT clears.
type serverStats struct {
	shards [statShards]statShard

	connections, refusedConnections, oversizedRequests atomic.Int64
	outputLimitCloses, evictedClients                  atomic.Int64
	keysExpiredEarlier, fieldsExpiredEarlier           atomic.Int64
	keysEvictedEarlier                                 atomic.Int64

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

func (s *serverStats) allCalls() (calls int64) {
	for i := range s.shards {
		for id := range s.shards[i].commands {
			calls += s.shards[i].commands[id].calls.Load()
		}
	}
	return calls
}

func (s *serverStats) durations(c *command) *latency.Distribution {
	sum := new(latency.Distribution)
	for i := range s.shards {
		sum.Add(s.shards[i].commands[c.id].durations.Load())
	}
	return sum
}

// shardTotals is statShard's other counters summed over the shards.
type shardTotals struct{ inputBytes, outputBytes, reads, writes, hits, misses, changes int64 }

func (s *serverStats) traffic() (sum shardTotals) {
	for i := range s.shards {
		shard := &s.shards[i]
		sum.inputBytes += shard.inputBytes.Load()
		sum.outputBytes += shard.outputBytes.Load()
		sum.reads += shard.reads.Load()
		sum.writes += shard.writes.Load()
		sum.hits += shard.hits.Load()
		sum.misses += shard.misses.Load()
		sum.changes += shard.changes.Load()
	}
	return sum
}

// reset clears the counters. The store's cannot be cleared, so their present
// values become the new zero.
func (s *serverStats) reset(store kv.Stats) {
	for i := range s.shards {
		shard := &s.shards[i]
		zeroCounters(&shard.inputBytes, &shard.outputBytes, &shard.reads, &shard.writes, &shard.hits, &shard.misses)
		for id := range shard.commands {
			c := &shard.commands[id]
			zeroCounters(&c.calls, &c.nanos, &c.rejected, &c.failed)
			c.durations.Store(nil)
		}
	}
	zeroCounters(&s.connections, &s.refusedConnections, &s.oversizedRequests, &s.outputLimitCloses, &s.evictedClients)
	s.keysEvictedEarlier.Store(store.EvictedKeys)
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

// countError counts an error by its first word. Scripts make up their own, so one that
// is too long, or new when there are too many, counts as ERR.
func (s *serverStats) countError(message string) {
	const maxCodeBytes, maxCodes = 32, 128
	code, _, found := strings.Cut(message[:min(len(message), maxCodeBytes)], " ")
	s.errorsMu.Lock()
	defer s.errorsMu.Unlock()
	if !found || len(s.errors) >= maxCodes && s.errors[code] == 0 {
		code = "ERR"
	}
	s.errors[strings.Clone(code)]++
}

func (s *serverStats) errorCounts() map[string]int64 {
	s.errorsMu.Lock()
	defer s.errorsMu.Unlock()
	return maps.Clone(s.errors)
}
