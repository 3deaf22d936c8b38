//go:build linux

package main

import (
	_ "embed"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
)

//go:embed bullmq.js
var bullMQProgram string

const bullMQJobs = "jobs"

var bullMQSuite = suite{
	name:      "bullmq",
	defaults:  options{servers: names{cairn, redis}, rounds: 3, budget: 512 * megabyte, valueBytes: 100, elements: 20_000},
	workloads: names{bullMQJobs},
	run:       runBullMQ,
}

func runBullMQ(b *bench) error {
	b.table("BullMQ", fmt.Sprintf(
		"Thousands of jobs added and completed a second; server CPU per job and peak RSS in brackets. "+
			"%d jobs of %d bytes, concurrency %d, budget %v; median of %d rounds.",
		b.elements, b.valueBytes, b.connections, b.budget, b.rounds), b.hotColumns()...)
	samples := map[string][]hotSample{}
	for round := range b.rounds {
		for _, name := range b.servers.rotated(round) {
			err := b.withServer(name, func(s *server) error {
				sample, err := s.runJobs()
				samples[name] = append(samples[name], sample)
				return err
			})
			if err != nil {
				return err
			}
		}
	}
	b.hotRow(bullMQJobs, samples)
	return nil
}

func (s *server) runJobs() (hotSample, error) {
	before, err := s.usage()
	if err != nil {
		return hotSample{}, err
	}
	node := exec.CommandContext(s.ctx, "node", "--eval", bullMQProgram,
		strconv.Itoa(s.process.Port), strconv.Itoa(s.elements), strconv.Itoa(s.connections), strconv.Itoa(s.valueBytes))
	var complaints strings.Builder
	node.Stderr = &complaints
	out, err := node.Output()
	if err != nil {
		return hotSample{}, fmt.Errorf("running BullMQ: %w\n%s", err, &complaints)
	}
	seconds, err := strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
	if err != nil {
		return hotSample{}, fmt.Errorf("reading BullMQ's time: %w", err)
	}
	after, err := s.usage()
	return hotSample{
		perSecond:    float64(s.elements) / seconds,
		serverMicros: (after.serverCPU - before.serverCPU).Seconds() * 1e6 / float64(s.elements),
		peakRSSBytes: after.peakRSSBytes,
	}, err
}
