//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"
)

var widthSuite = suite{
	name:      "width",
	defaults:  options{servers: names{cairn, redis, kvrocks}, rounds: 1, budget: 512 * megabyte, data: 400 * megabyte, valueBytes: 40, elements: 20_000},
	workloads: append(namesOf(families, family.workload), restartName, expiryName),
	run:       runWidth,
}

func (f family) workload() string { return "width-" + f.name }

// condition is a way of running every family. It has servers of its own.
type condition struct {
	name string
	// A family has --elements in all, unless that is divided by share and multiplied by growth.
	// A key has ten of them, or length, times growth.
	share, length, growth int
	valueScale            int // multiplies --value-bytes
	// mix times a family's cases together, over that many connections and with that depth. 0 is the flag's.
	mix                bool
	connections, depth int

	cold, resp3, multi, lua, tls, synced bool
}

const (
	largeName   = "large"
	tenfoldName = "tenfold"
)

var conditions = []condition{
	{name: "small"},
	{name: "large-values", share: 10, valueScale: 100},
	{name: largeName, share: 5, length: 1000},
	{name: tenfoldName, share: 5, length: 1000, growth: 10},
	{name: "cold", cold: true, valueScale: 5},
	{name: "cold-large", cold: true, valueScale: 5, length: 1000},
	{name: "resp3", resp3: true},
	{name: "multi", multi: true},
	{name: "lua", lua: true},
	{name: "tls", mix: true, tls: true},
	{name: "1-connection", mix: true, connections: 1, depth: 1},
	{name: "2000-connections", mix: true, connections: 2000, depth: 1},
	{name: "fsync-always", mix: true, depth: 1, synced: true},
}

var conditionNames = namesOf(conditions, func(c condition) string { return c.name })

// The shares of --duration for which a case and a mix are timed.
const caseShare, mixShare = 30, 4

// coldShare is the part of the budget that the cold conditions have.
const coldShare = 8

func runWidth(b *bench) error {
	chosen := slices.DeleteFunc(slices.Clone(families), func(f family) bool { return !b.chosen(f.workload()) })
	var results widthResults
	for i, c := range conditions {
		if len(chosen) == 0 || len(b.steps) > 0 && !slices.Contains(b.steps, c.name) {
			continue
		}
		for round := range b.rounds {
			for _, name := range b.servers.rotated(i + round) {
				if c.cold && name == redis || c.synced && name == kvrocks {
					continue
				}
				if err := b.runCondition(c, name, chosen, &results); err != nil {
					return fmt.Errorf("%s: %w", c.name, err)
				}
			}
		}
	}
	b.widthTables(results)
	return errors.Join(b.restartTable(), b.expiryTable())
}

func (b *bench) runCondition(c condition, server string, chosen []family, results *widthResults) error {
	scaled := *b
	scaled.valueBytes = min(b.valueBytes*max(c.valueScale, 1), maxValueBytes/3)
	scaled.varied, scaled.tls, scaled.synced, scaled.resp3 = true, c.tls, c.synced, c.resp3
	if c.cold {
		scaled.cold, scaled.dropCache, scaled.budget = true, true, max(b.budget/coldShare, 64*megabyte)
	}
	err := scaled.withServer(server, c.runner(chosen, results))
	if c.tls && server == kvrocks && errors.Is(err, errNotStarted) {
		b.log.Printf("kvrocks is taken to lack TLS: %v", err)
		return nil
	}
	return err
}

func (c condition) runner(chosen []family, results *widthResults) func(*server) error {
	return func(s *server) error {
		if c.multi || c.lua {
			chosen = slices.DeleteFunc(slices.Clone(chosen), func(f family) bool { return f.bare })
		}
		start := time.Now()
		datasets, err := s.fillFamilies(c, chosen)
		s.log.Printf("%s, %s: filled in %.1f s", c.name, s.name, time.Since(start).Seconds())
		if err != nil {
			return err
		}
		var trials []trial
		for i, f := range chosen {
			trials = append(trials, s.trials(c, f, datasets[i])...)
		}
		if c.cold { // One family alone would soon be in a cache.
			slices.SortStableFunc(trials, func(a, b trial) int { return cmp.Compare(a.progress, b.progress) })
		}
		t := &caseTimer{server: s, condition: c}
		defer t.close()
		for _, next := range trials {
			if err := t.time(next, results); err != nil {
				return fmt.Errorf("%s %s: %w", next.family, next.name, err)
			}
		}
		return nil
	}
}

func (s *server) newDataset(c condition, f family) *familyData {
	elements := s.elements / max(c.share, 1)
	if c.cold {
		elements = int(s.data) / len(families) / s.valueBytes
	}
	each := max(min(cmp.Or(c.length, 10), elements/2), 2)
	d := &familyData{prefix: f.name + ":", keys: elements / each, elements: each * max(c.growth, 1), uniform: c.cold}
	if f.flat {
		d.keys, d.elements = d.keys*d.elements, 1
	}
	d.keys = max(d.keys&^1, 2)
	d.skew = newZipf(d.keys)
	return d
}

func (s *server) fillFamilies(c condition, chosen []family) (datasets []*familyData, err error) {
	p, err := s.pool(4, 64)
	if err != nil {
		return nil, err
	}
	defer p.close()
	for _, f := range chosen {
		d := s.newDataset(c, f)
		if _, err := p.run(d.keys, d.filler(f)); err != nil {
			return nil, fmt.Errorf("filling %s: %w", f.name, err)
		}
		datasets = append(datasets, d)
	}
	if c.cold {
		if err := s.restart(); err != nil {
			return nil, err
		}
	}
	brief, hurried := *s.bench, *s
	brief.duration, hurried.bench = s.duration/50, &brief
	return datasets, errors.Join(s.prepare(), hurried.awaitRest())
}

func (s *server) prepare() error {
	c, err := s.dial()
	if err != nil {
		return err
	}
	defer c.close()
	for _, script := range widthScripts {
		c.words("SCRIPT LOAD").word(script).expect(anyText)
	}
	c.words("KEYS none").expect(arrayOf(0)) // Cairn's first walk of the keys has to order all that the fill has changed.
	if err := c.words("FUNCTION LOAD").word(widthLibrary).call(anyText); s.name != kvrocks {
		return err
	}
	return nil // Kvrocks answers with a status. If it failed, so will the cases that need it.
}

// caseTimer times cases on one server.
type caseTimer struct {
	*server
	condition condition
	clients   *pool // nil until needed
}

func (t *caseTimer) close() {
	if t.clients != nil {
		t.clients.close()
		t.clients = nil
	}
}

// trial is a case to be timed, or several as a mix.
type trial struct {
	widthCell
	data     *familyData
	cases    []widthCase
	limit    time.Duration
	progress float64 // through its family's trials
}

func (b *bench) trials(c condition, f family, d *familyData) (trials []trial) {
	cases := parseCases(f.cases)
	if !c.mix {
		cases = append(cases, parseCases(f.wearing)...)
	}
	cases = slices.DeleteFunc(cases, func(w widthCase) bool {
		return len(b.cases) > 0 && !slices.Contains(b.cases, w.name) || c.mix && slices.Contains(leftOutOfMixes, w.name)
	})
	if c.mix && len(cases) > 0 {
		return []trial{{widthCell{c.name, f.name, "mix"}, d, cases, b.duration / mixShare, 0}}
	}
	for i, w := range cases {
		if c.lua {
			w = w.inScript()
		}
		trials = append(trials, trial{widthCell{c.name, f.name, w.name}, d, []widthCase{w}, b.duration / caseShare, float64(i) / float64(len(cases))})
	}
	return trials
}

// time runs the cases in turn, ever more often, until that takes about as long as its limit. So a slow
// command is never sent by the hundred, and the earlier runs warm the server for the last.
func (t *caseTimer) time(tr trial, results *widthResults) (err error) {
	d, cell, cases := tr.data, tr.widthCell, tr.cases
	if t.clients == nil {
		if t.clients, err = t.pool(cmp.Or(t.condition.connections, t.connections), cmp.Or(t.condition.depth, t.pipeline)); err != nil {
			return err
		}
		const greetings = 20 // A server may take some round trips to settle how it serves a client.
		if _, err := t.clients.run(greetings*len(t.clients.conns), func(c *conn, _ int) { c.word("PING").expect(status) }); err != nil {
			return err
		}
	}
	d.random = random(crc32.ChecksumIEEE([]byte(cell.name))) // No case follows the keys of another.
	next := func(c *conn, i int) {
		if d.pick(); t.condition.multi {
			d.sendInMulti(c, cases[i%len(cases)].commands)
		} else {
			d.send(c, cases[i%len(cases)].commands)
		}
	}
	// A short run may have met a stall, or the work of a first call, so it takes several to count.
	const manyRuns, tries = 500, 3
	for runs, longEnough := len(cases), 0; ; {
		sample, err := t.measure(func() (outcome, error) { return t.clients.run(runs, next) })
		if err != nil && t.name == kvrocks { // If it has stopped answering, the next case cannot connect.
			t.log.Printf("%v: left out for kvrocks: %v", cell, err)
			t.close()
			return nil
		} else if err != nil {
			return err
		}
		enough := int(sample.perSecond * tr.limit.Seconds())
		if runs >= enough*2/3 {
			longEnough++
		}
		if longEnough == tries || runs >= max(enough*2/3, manyRuns) {
			results.add(cell, t.name, sample)
			return nil
		}
		runs = max(min(enough, 16*runs), len(cases))
	}
}
