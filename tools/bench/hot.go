//go:build linux

package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

var hotSuite = suite{
	name:      "hot",
	defaults:  options{servers: names{cairn, redis, kvrocks}, rounds: 3, budget: 512 * megabyte, valueBytes: 100, elements: 100_000},
	workloads: namesOf(workloads, func(w workload) string { return w.name }),
	run:       runHot,
}

var groupHeadings = [...]string{
	coreTypes:      "Hot data: core types",
	otherFamilies:  "Hot data: other families",
	applications:   "Hot data: transactions, scripts, streams, blocking and pub/sub",
	singleCommands: "Hot data: single commands",
	unpipelined:    "Hot data: no pipelining",
}

// hotSample is one run of one workload on one server.
type hotSample struct {
	perSecond                  float64
	serverMicros, clientMicros float64 // CPU time per command
	peakRSSBytes               float64
}

func runHot(b *bench) error {
	b.elements -= b.elements % minElements // The workloads divide it into whole collections.
	for g := range groupHeadings {
		chosen := slices.DeleteFunc(slices.Clone(workloads), func(w workload) bool {
			return w.group != group(g) || !b.chosen(w.name)
		})
		if len(chosen) == 0 {
			continue
		}
		if err := b.hotTable(group(g), chosen); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) hotTable(g group, chosen []workload) error {
	depth := b.pipeline
	if g == unpipelined {
		depth = 1
	}
	b.table(groupHeadings[g], fmt.Sprintf(
		"Thousands of commands a second; server CPU per command and peak RSS in brackets. "+
			"%d connections, pipeline %d, %d keys or elements, %d-byte values, budget %v; median of %d rounds of %v.",
		b.connections, depth, b.elements, b.valueBytes, b.budget, b.rounds, b.duration), b.hotColumns()...)

	ratios := map[string][]float64{}
	for _, w := range chosen {
		samples, err := b.hotRounds(w, depth)
		if err != nil {
			return err
		}
		for peer, ratio := range b.hotRow(w.name, samples) {
			ratios[peer] = append(ratios[peer], ratio)
		}
	}
	b.addBars(strings.Replace(groupHeadings[g], "transactions, scripts, streams, blocking and pub/sub", "scripts, queues and the like", 1), ratios)
	if g != singleCommands && g != unpipelined {
		b.meanRow(ratios)
	}
	return nil
}

func (b *bench) meanRow(ratios map[string][]float64) {
	peers := b.peers()
	if len(peers) == 0 {
		return
	}
	row := append([]string{"**Geometric mean**"}, make([]string, len(b.hotColumns())-1)...)
	for i, peer := range peers {
		if ratios[peer] != nil {
			row[1+len(b.servers)+i] = "**" + times(geometricMean(ratios[peer])) + "**"
		}
	}
	b.row(row...)
}

// peers is the servers that Cairn is compared with.
func (b *bench) peers() names {
	if !slices.Contains(b.servers, cairn) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(b.servers), func(s string) bool { return s == cairn })
}

func (b *bench) hotColumns() names {
	return slices.Concat(names{"Workload"}, b.servers.titles(""), b.peers().titles("Cairn ÷ "))
}

// hotRow prints a workload's row, and returns Cairn's ratio to each peer that has samples.
func (b *bench) hotRow(workload string, samples map[string][]hotSample) map[string]float64 {
	row, ratios := []string{workload}, map[string]float64{}
	for _, name := range b.servers {
		row = append(row, hotCell(samples[name]))
	}
	for _, peer := range b.peers() {
		if samples[peer] == nil {
			row = append(row, "")
			continue
		}
		ratios[peer] = medianRatio(samples[cairn], samples[peer])
		row = append(row, times(ratios[peer]))
	}
	b.row(row...)
	return ratios
}

func hotCell(samples []hotSample) string {
	if samples == nil {
		return "lacks the commands"
	}
	return fmt.Sprintf("%s (%s µs, %.0f MB)",
		figure(medianOf(samples, func(s hotSample) float64 { return s.perSecond / 1e3 })),
		figure(medianOf(samples, func(s hotSample) float64 { return s.serverMicros })),
		medianOf(samples, func(s hotSample) float64 { return s.peakRSSBytes / float64(megabyte) }))
}

// medianRatio compares the rates round by round, which cancels the machine's slow drifts.
func medianRatio(ours, theirs []hotSample) float64 {
	ratios := make([]float64, len(ours))
	for i := range ours {
		ratios[i] = ours[i].perSecond / theirs[i].perSecond
	}
	return median(ratios)
}

// hotRounds runs w on each server in turn. Kvrocks has no samples if it lacks a command.
func (b *bench) hotRounds(w workload, depth int) (map[string][]hotSample, error) {
	b.blocking = w.name == blockingQueueName
	samples := map[string][]hotSample{}
	for round := range b.rounds {
		for _, name := range b.servers.rotated(round) {
			if round > 0 && samples[name] == nil {
				continue
			}
			err := b.withServer(name, func(s *server) error {
				sample, err := s.runWorkload(w, depth)
				if err == nil {
					samples[name] = append(samples[name], sample)
					b.log.Printf("%s, %s: %.0f commands/s, CPU per command %.2f µs, and %.2f µs in the generator",
						w.name, name, sample.perSecond, sample.serverMicros, sample.clientMicros)
				}
				return err
			})
			reply, _ := errors.AsType[replyError](err)
			lacking := name == kvrocks && strings.HasPrefix(string(reply), "ERR unknown command")
			if err != nil && !lacking {
				return nil, fmt.Errorf("%s: %w", w.name, err)
			}
		}
	}
	return samples, nil
}

func (s *server) runWorkload(w workload, depth int) (sample hotSample, err error) {
	count, fill, next := w.plan(s.elements)
	if _, err := s.load(count, fill); err != nil {
		return sample, err
	}
	team := teams[w.name]
	p, err := s.pool(max(1, s.connections/(1+team.followers)), depth)
	if err != nil {
		return sample, err
	}
	defer p.close()
	if err := team.gather(s, p); err != nil {
		return sample, err
	}
	if _, err := p.runFor(s.duration/10, next); err != nil {
		return sample, err
	}
	return s.measure(func() (outcome, error) { return p.runFor(s.duration, next) })
}

func (s *server) measure(load func() (outcome, error)) (sample hotSample, err error) {
	before, err := s.usage()
	if err != nil {
		return sample, err
	}
	done, err := load()
	if err != nil {
		return sample, err
	}
	after, err := s.usage()
	perCommand := func(cpu time.Duration) float64 { return cpu.Seconds() * 1e6 / float64(done.commands) }
	return hotSample{
		perSecond:    done.perSecond(),
		serverMicros: perCommand(after.serverCPU - before.serverCPU),
		clientMicros: perCommand(after.clientCPU - before.clientCPU),
		peakRSSBytes: after.peakRSSBytes,
	}, err
}
