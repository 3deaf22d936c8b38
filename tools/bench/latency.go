//go:build linux

package main

import (
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// writeLatency finds the peak rate of overwrites, and then times them at half of it.
func (s *server) writeLatency() error {
	p, err := s.pool(s.connections, s.pipeline)
	if err != nil {
		return err
	}
	defer p.close()
	write := func(c *conn, _ int) { datasets[0].write(c, c.below(s.elements)) }
	peakFor, pacedFor := min(s.duration/2, time.Minute), min(s.duration, 2*time.Minute)
	peak, err := p.runFor(peakFor, write)
	if err == nil {
		err = s.awaitRest() // What the overload has left to do is not part of the steady load.
	}
	if err != nil {
		return err
	}
	waits, err := p.pace(peak.perSecond()/2, pacedFor, write)
	if err != nil {
		return err
	}
	slices.Sort(waits)
	at := func(q float64) string { return figure(milliseconds(quantile(waits, q))) }
	s.table("Latency at half of the peak write rate", fmt.Sprintf(
		"Random overwrites of %d keys of %d bytes, in pipelines of %d on %d connections. The peak is that of %v. Once the server is at rest, for %v pipelines fall due at a fixed rate, "+
			"whatever the server does, and each is timed from then until its last reply.",
		s.elements, s.valueBytes, s.pipeline, s.connections, peakFor, pacedFor),
		"Workload", "Peak, 1,000/s", "Median, ms", "p99, ms", "p99.9, ms", "Longest, ms")
	s.row("write-latency", figure(peak.perSecond()/1e3), at(0.5), at(0.99), at(0.999), at(1))
	return nil
}

func quantile(sorted []time.Duration, q float64) time.Duration {
	return sorted[int(q*float64(len(sorted)-1))]
}

// pace sends pipelines on a fixed schedule, and returns the time from when each was due until it was
// answered. So one that finds every connection busy is charged for the wait.
func (p *pool) pace(commandsPerSecond float64, limit time.Duration, next step) ([]time.Duration, error) {
	gap := time.Duration(float64(p.depth) / commandsPerSecond * float64(time.Second))
	total := int(limit/gap) + 1
	waits, dueAt := make([]time.Duration, 0, total), make([]time.Duration, len(p.conns))
	idle, events := slices.Clone(p.conns), make([]unix.EpollEvent, len(p.conns))
	for start, sent := time.Now(), 0; len(waits) < total; {
		for ; sent < total && len(idle) > 0 && time.Duration(sent)*gap <= time.Since(start); sent++ {
			c := idle[len(idle)-1]
			idle, dueAt[c.id] = idle[:len(idle)-1], time.Duration(sent)*gap
			for range p.depth {
				next(c, sent)
			}
			if err := c.send(); err != nil {
				return nil, err
			}
		}
		// The timeout of epoll_wait is in whole milliseconds, which would make the generator late.
		var timeout *unix.Timespec
		if sent < total && len(idle) > 0 {
			timeout = new(unix.NsecToTimespec(int64(max(time.Duration(sent)*gap-time.Since(start), 0))))
		}
		_, _ = unix.Ppoll([]unix.PollFd{{Fd: int32(p.epoll), Events: unix.POLLIN}}, timeout, nil) // At worst it returns early.
		ready, err := unix.EpollWait(p.epoll, events, 0)
		if err != nil && err != unix.EINTR {
			return nil, err
		}
		for _, event := range events[:max(ready, 0)] {
			c := p.conns[event.Fd]
			if len(c.pending) == 0 {
				return nil, errUnasked
			}
			if err := c.receive(); err != nil {
				return nil, err
			}
			idle, waits = append(idle, c), append(waits, time.Since(start)-dueAt[c.id])
		}
	}
	return waits, nil
}
