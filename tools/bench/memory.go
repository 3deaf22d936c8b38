//go:build linux

package main

import (
	"fmt"
	"time"
)

var memorySuite = suite{
	name:      "memory",
	defaults:  options{servers: names{cairn, kvrocks}, rounds: 1, budget: 256 * megabyte, valueBytes: 512, cold: true},
	workloads: namesOf(datasets, func(d dataset) string { return d.name }),
	run:       runMemory,
}

// dataset is a way to store items with ids 0, 1, 2 and so on.
type dataset struct {
	name        string
	write, read func(c *conn, id int)
	// walk, if set, reads the items [from, to) in order.
	walk func(c *conn, from, to int)
}

var datasets = []dataset{
	{
		name:  "keys",
		write: func(c *conn, id int) { c.word("SET").name("key:", id).value(id).expect(status) },
		read:  func(c *conn, id int) { c.word("GET").name("key:", id).expect(valueOf(id)) },
	},
	{
		name:  "sorted-set",
		write: func(c *conn, id int) { c.words("ZADD zset").number(id).value(id).expect(integer(1)) },
		read:  func(c *conn, id int) { c.words("ZSCORE zset").value(id).expect(numeral(id)) },
		walk: func(c *conn, from, to int) {
			c.words("ZRANGEBYSCORE zset").number(from).number(to - 1).expect(valuesOf(from, to))
		},
	},
}

// crashes is how often a server is killed in a round. How much it must replay
// depends on the moment, so the slowest recovery is the one reported.
const crashes = 3

type memorySample struct {
	writes, reads outcome
	peakRSSBytes  float64
	recovery      time.Duration
}

func runMemory(b *bench) error {
	b.table("Data larger than memory", fmt.Sprintf(
		"Budget %v; %d items of %d bytes, written and read in random order. %d connections, pipeline %d; median of %d rounds.",
		b.budget, b.elements, b.valueBytes, b.connections, b.pipeline, b.rounds),
		"Stored as", "Server", "Writes, 1,000/s", "Reads, 1,000/s", "Peak RSS (÷ budget)", "Serving after kill -9, s")
	for _, d := range datasets {
		if !b.chosen(d.name) {
			continue
		}
		samples := map[string][]memorySample{}
		for round := range b.rounds {
			for _, name := range b.servers.rotated(round) {
				err := b.withServer(name, func(s *server) error {
					sample, err := s.runDataset(d)
					samples[name] = append(samples[name], sample)
					return err
				})
				if err != nil {
					return fmt.Errorf("%s: %w", d.name, err)
				}
			}
		}
		for _, name := range b.servers {
			b.row(d.name, titles[name],
				figure(medianOf(samples[name], func(s memorySample) float64 { return s.writes.perSecond() / 1e3 })),
				figure(medianOf(samples[name], func(s memorySample) float64 { return s.reads.perSecond() / 1e3 })),
				memoryCell(medianOf(samples[name], func(s memorySample) float64 { return s.peakRSSBytes }), b.budget),
				figure(medianOf(samples[name], func(s memorySample) float64 { return s.recovery.Seconds() })))
		}
	}
	return nil
}

// shuffled applies a command to the ids [from, from+n), in the order that seed picks.
func shuffled(command func(c *conn, id int), from, n int, seed uint64) step {
	return func(c *conn, i int) { command(c, from+shuffle(i, n, seed)) }
}

func (s *server) runDataset(d dataset) (sample memorySample, err error) {
	n := s.elements
	phase := func(what string, commands int, next step) (outcome, error) {
		done, err := s.load(commands, next)
		if err != nil {
			return done, fmt.Errorf("%s: %w", what, err)
		}
		used, err := s.usage()
		sample.peakRSSBytes = max(sample.peakRSSBytes, used.peakRSSBytes)
		s.log.Printf("%s, %s: %s at %.0f commands/s, peak RSS %s", d.name, s.name, what, done.perSecond(), memoryCell(used.peakRSSBytes, s.budget))
		return done, err
	}
	if sample.writes, err = phase("writing", n, shuffled(d.write, 0, n, 1)); err != nil {
		return sample, err
	}
	if sample.reads, err = phase("reading", n, shuffled(d.read, 0, n, 2)); err != nil {
		return sample, err
	}

	// Each crash has two ranges of new ids: one acknowledged, one in flight.
	extra := max(n/30, 4*s.connections*s.pipeline)
	for crash := range crashes {
		from := n + 2*crash*extra
		if _, err := phase("writing more", extra, shuffled(d.write, from, extra, 3)); err != nil {
			return sample, err
		}
		if err := s.killDuring(extra, shuffled(d.write, from+extra, extra, 4)); err != nil {
			return sample, err
		}
		start := time.Now()
		if err := s.start(); err != nil {
			return sample, err
		}
		if _, err := s.load(1, shuffled(d.read, from, extra, 5)); err != nil {
			return sample, fmt.Errorf("reading after kill -9: %w", err)
		}
		sample.recovery = max(sample.recovery, time.Since(start))
		if _, err := phase("reading after kill -9", extra, shuffled(d.read, from, extra, 5)); err != nil {
			return sample, err
		}
	}

	if d.walk != nil {
		const page = 100
		_, err = phase("reading in order", (n+page-1)/page, func(c *conn, i int) { d.walk(c, i*page, min((i+1)*page, n)) })
	}
	return sample, err
}

// killDuring sends kill -9 once every connection has a few of the commands in flight.
func (s *server) killDuring(commands int, next step) error {
	killed := false
	_, err := s.load(commands, func(c *conn, i int) {
		if i == 2*s.connections*s.pipeline {
			s.process.Kill()
			killed = true
		}
		next(c, i)
	})
	if killed {
		return nil // The connections broke, as they must.
	}
	return err
}
