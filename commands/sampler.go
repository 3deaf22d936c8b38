package commands

import (
	"sync"
	"time"
)

// The rates that INFO calls instantaneous cover about the last second and a half, as in Redis.
const (
	sampleInterval = 250 * time.Millisecond
	keptSamples    = 7
)

// rates are so much in a second.
type rates struct{ commands, inputBytes, outputBytes, replInputBytes, replOutputBytes float64 }

type trafficSample struct {
	at                                time.Time
	commands, inputBytes, outputBytes int64
	replInputBytes, replOutputBytes   int64
}

// sampler holds the figures that need watching over time.
type sampler struct {
	mu        sync.Mutex
	samples   []trafficSample // oldest first
	peakBytes int64
	peakAt    time.Time
}

// Sample keeps INFO's rates and peak of memory up to date, and drops half-received keys, until the server shuts down.
func (srv *Server) Sample() {
	ticker := time.NewTicker(sampleInterval)
	defer ticker.Stop()
	for {
		srv.sampleTraffic(time.Now())
		srv.usedMemory(srv.store.Stats())
		srv.sweepArrivals()
		select {
		case <-ticker.C:
		case <-srv.shutdown:
			return
		}
	}
}

func (srv *Server) sampleTraffic(now time.Time) {
	p := &srv.sampler
	p.mu.Lock()
	defer p.mu.Unlock()
	traffic := srv.stats.traffic()
	sample := trafficSample{now, srv.stats.allCalls(), traffic.inputBytes, traffic.outputBytes, srv.replica.inputBytes.Load(), srv.primary.outputBytes.Load()}
	p.samples = append(p.samples[max(0, len(p.samples)+1-keptSamples):], sample)
}

func (p *sampler) rates() rates {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.samples) < 2 {
		return rates{}
	}
	first, last := p.samples[0], p.samples[len(p.samples)-1]
	rate := func(from, to int64) float64 { return float64(max(to-from, 0)) / last.at.Sub(first.at).Seconds() }
	return rates{
		rate(first.commands, last.commands), rate(first.inputBytes, last.inputBytes), rate(first.outputBytes, last.outputBytes),
		rate(first.replInputBytes, last.replInputBytes), rate(first.replOutputBytes, last.replOutputBytes),
	}
}

// peak takes the memory now in use into account.
func (p *sampler) peak(used int64) (bytes int64, at time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if used > p.peakBytes || p.peakAt.IsZero() {
		p.peakBytes, p.peakAt = used, time.Now()
	}
	return p.peakBytes, p.peakAt
}

// reset follows the clearing of the counters.
func (p *sampler) reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.samples = nil
}
