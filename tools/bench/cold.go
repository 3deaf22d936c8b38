//go:build linux

package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

var coldSuite = suite{
	name:      "cold",
	defaults:  options{servers: names{cairn, kvrocks}, rounds: 1, budget: 256 * megabyte, valueBytes: 512, cold: true},
	workloads: namesOf(coldDatasets, func(d coldDataset) string { return d.name }),
	run:       runCold,
}

// coldDataset stores items of --value-bytes each, with ids 0, 1, 2 and so on, out of n.
type coldDataset struct {
	name               string
	fields             int // that share an item's bytes
	fill, read, update func(c *conn, id, n int)
}

var coldFields = []string{"name", "mail", "city", "note"}

var coldDatasets = []coldDataset{
	{"cold-strings", 1, setString, getString, setString},
	{
		"cold-hashes", len(coldFields),
		func(c *conn, id, n int) {
			c.word("HSET").name("hash:", id)
			for i, field := range coldFields {
				c.word(field).value(id + i*n)
			}
			c.expect(integer(len(coldFields)))
		},
		func(c *conn, id, n int) {
			c.word("HGET").name("hash:", id).word(coldFields[c.turn%len(coldFields)]).expect(valueModulo(id, n))
		},
		func(c *conn, id, n int) {
			c.word("HSET").name("hash:", id).word(coldFields[c.below(len(coldFields))]).version(id, n).expect(integer(0))
		},
	},
	{
		"cold-sorted-set", 1,
		func(c *conn, id, n int) { c.words("ZADD zset").number(c.below(n)).value(id).expect(integer(1)) },
		func(c *conn, id, _ int) { c.words("ZSCORE zset").value(id).expect(anyText) },
		func(c *conn, id, n int) { c.words("ZADD zset").number(c.below(n)).value(id).expect(integer(0)) },
	},
}

// coldPhase is a load on a filled server.
type coldPhase struct {
	name          string
	single, plain bool // one connection; no pipelining
	skewed, mixed bool
}

var coldPhases = []coldPhase{
	{name: "uniform reads"},
	{name: "uniform reads, no pipelining", plain: true},
	{name: "uniform reads, one connection", single: true},
	{name: "Zipfian reads", skewed: true},
	{name: "Zipfian 50/50", skewed: true, mixed: true},
}

const fillPhase = "fill"

// coldSample is one round of one dataset on one server.
type coldSample struct {
	phases     map[string]hotSample
	diskBytes  float64
	neighbours [][]string
}

func runCold(b *bench) error {
	b.dropCache = true
	b.duration *= 4 // A cache takes longer to settle than a hot workload.
	b.table("Cold data", fmt.Sprintf(
		"Thousands of commands a second; server CPU per command and peak RSS in brackets. %d items of %d bytes, budget %v, "+
			"no page cache for the tables. %d connections, pipeline %d; median of %d rounds of %v.",
		b.elements, b.valueBytes, b.budget, b.connections, b.pipeline, b.rounds, b.duration), b.hotColumns()...)
	ratios := map[string][]float64{}
	var atRest, neighbours [][]string
	for _, d := range coldDatasets {
		if !b.chosen(d.name) {
			continue
		}
		samples := map[string][]coldSample{}
		for round := range b.rounds {
			for _, name := range b.servers.rotated(round) {
				scaled := *b
				scaled.valueBytes = max(b.valueBytes/d.fields, idDigits)
				err := scaled.withServer(name, func(s *server) error {
					sample, err := s.runColdDataset(d)
					samples[name] = append(samples[name], sample)
					return err
				})
				if err != nil {
					return fmt.Errorf("%s: %w", d.name, err)
				}
			}
		}
		for _, phase := range slices.Concat(names{fillPhase}, namesOf(coldPhases, func(p coldPhase) string { return p.name })) {
			ofPhase := map[string][]hotSample{}
			for name, rounds := range samples {
				for _, sample := range rounds {
					ofPhase[name] = append(ofPhase[name], sample.phases[phase])
				}
			}
			for peer, ratio := range b.hotRow(d.name[len("cold-"):]+": "+phase, ofPhase) {
				ratios[peer] = append(ratios[peer], ratio)
			}
		}
		if rounds := samples[cairn]; len(rounds) > 0 {
			neighbours = append(neighbours, rounds[len(rounds)-1].neighbours...)
		}
		atRest = append(atRest, b.diskRow(d.name[len("cold-"):], samples))
	}
	b.meanRow(ratios)
	b.addBars("Cold data", ratios)
	b.table("Cold data: disk", "Megabytes in the data folder, once the fill's compactions have ended.", b.hotColumns()...)
	for _, row := range atRest {
		b.row(row...)
	}
	if len(neighbours) > 0 {
		b.table("Hot keys beside cold ones", fmt.Sprintf(
			"Milliseconds for Cairn's GET of 1000 hot keys, sent %d times a second for %v. Other clients send %d GETs a second, or one sends SCAN as fast as it can.",
			timedRate, b.duration, neighbourRate), "The others", "Median", "p99", "p99 ÷ the first row's")
		for _, row := range neighbours {
			b.row(row...)
		}
	}
	return nil
}

func (b *bench) diskRow(dataset string, samples map[string][]coldSample) []string {
	bytes := func(server string) float64 {
		return medianOf(samples[server], func(s coldSample) float64 { return s.diskBytes })
	}
	row := []string{dataset}
	for _, name := range b.servers {
		row = append(row, figure(bytes(name)/float64(megabyte)))
	}
	for _, peer := range b.peers() {
		row = append(row, times(bytes(cairn)/bytes(peer)))
	}
	return row
}

func (s *server) runColdDataset(d coldDataset) (sample coldSample, err error) {
	n := s.elements
	sample.phases = map[string]hotSample{}
	record := func(phase string, load func() (outcome, error)) error {
		measured, err := s.measure(load)
		sample.phases[phase] = measured
		s.log.Printf("%s, %s: %s at %.0f commands/s, %.1f µs of CPU each, peak RSS %s",
			d.name, s.name, phase, measured.perSecond, measured.serverMicros, memoryCell(measured.peakRSSBytes, s.budget))
		return err
	}
	err = record(fillPhase, func() (outcome, error) {
		return s.load(n, func(c *conn, i int) { d.fill(c, shuffle(i, n, 1), n) })
	})
	if err == nil {
		err = s.awaitRest()
	}
	if err != nil {
		return sample, err
	}
	sample.diskBytes = float64(diskUsage(s.dir))

	if s.name == cairn && d.name == coldDatasets[0].name {
		if sample.neighbours, err = s.besideNeighbours(); err != nil {
			return sample, err
		}
	}

	pick := newZipf(n)
	for i, phase := range coldPhases {
		conns, depth := s.connections, s.pipeline
		if phase.single {
			conns = 1
		} else if phase.plain {
			depth = 1
		}
		p, err := s.pool(conns, depth)
		if err != nil {
			return sample, err
		}
		r := random(i + 1) // No phase repeats the keys of another.
		r = random(r.next())
		next := func(c *conn, _ int) {
			id := r.below(n)
			if phase.skewed {
				id = shuffle(pick.rank(&r), n, 2)
			}
			if phase.mixed && r.below(2) == 0 {
				d.update(c, id, n)
			} else {
				d.read(c, id, n)
			}
		}
		warming := s.duration / 10
		if phase.skewed {
			warming = s.duration
		}
		_, err = p.runFor(warming, next)
		err = errors.Join(err, record(phase.name, func() (outcome, error) { return p.runFor(s.duration, next) }))
		if p.close(); err != nil {
			return sample, fmt.Errorf("%s: %w", phase.name, err)
		}
	}
	return sample, nil
}

// awaitRest waits until the server has used next to no CPU for a second, or less in a short run.
func (s *server) awaitRest() error {
	period := min(10*s.duration, time.Second)
	idle, start := period/20, time.Now()
	for before := -period; s.ctx.Err() == nil; time.Sleep(period) {
		now, err := cpuTime(s.process.Pid())
		if err != nil || now-before <= idle {
			s.log.Printf("%s: at rest after %.0f s", s.name, time.Since(start).Seconds())
			return err
		}
		before = now
	}
	return s.ctx.Err()
}

// zipf draws ranks from 0 up with YCSB's skew, by inverting the continuous distribution.
type zipf struct {
	n    int
	span float64
}

const zipfSkew = 0.99

func newZipf(n int) zipf { return zipf{n, math.Pow(float64(n+1), 1-zipfSkew) - 1} }

func (z zipf) rank(r *random) int {
	u := float64(r.next()>>11) / (1 << 53)
	return min(int(math.Pow(1+u*z.span, 1/(1-zipfSkew)))-1, z.n-1)
}
