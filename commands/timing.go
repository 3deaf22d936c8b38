package commands

import (
	"time"

	"github.com/cairndb/cairn/commands/latency"
)

// Every call is timed. Reading the clock costs a good part of a fast command, so in a
// pipeline one reading serves as the end of a command and the start of the next.

// clock returns the session's age. Unlike time.Now, it reads one clock.
func (s *Session) clock() time.Duration { return time.Since(s.created) }

// startTiming returns the clock for a call that is about to run.
func (s *Session) startTiming() time.Duration {
	began := s.lastEnd
	if s.breakTiming(); began == 0 {
		return s.clock()
	}
	return began
}

// stopTiming returns how long that call took.
func (s *Session) stopTiming(began time.Duration) time.Duration {
	now := s.clock()
	// A script runs between the commands that it calls, and nothing says when an in-process session waits.
	if s.depth == 0 && s.link != nil && !s.waiter.parked && len(s.ready)+len(s.toWake) == 0 {
		s.lastEnd = now
	}
	return now - began
}

// breakTiming notes that the next command does not start where the last one ended.
func (s *Session) breakTiming() { s.lastEnd = 0 }

// account records a call that has ended.
func (s *Session) account(c *command, args Args, took time.Duration, failed bool) {
	stats, conf := &s.stats.commands[c.id], s.settings.Values()
	stats.calls.Add(1)
	stats.nanos.Add(int64(took))
	if failed {
		stats.failed.Add(1)
	}
	if conf.LatencyTracking {
		histogram := stats.durations.Load()
		if histogram == nil {
			histogram = new(latency.Histogram)
			if !stats.durations.CompareAndSwap(nil, histogram) {
				histogram = stats.durations.Load()
			}
		}
		if histogram != nil { // Unless CONFIG RESETSTAT came in between.
			histogram.Record(took)
		}
	}
	if threshold := conf.SlowlogLogSlowerThan; threshold >= 0 && took.Microseconds() >= threshold && c.Flags&SkipSlowlog == 0 {
		s.logSlow(c, args, took)
	}
	if c.Flags&Fast != 0 {
		s.server.noteLatency(conf, "fast-command", took)
	} else if c.fullName != "ship" { // Its time is spent waiting, and holds up nobody.
		s.server.noteLatency(conf, "command", took)
	}
}
