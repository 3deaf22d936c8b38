//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

var replicationSuite = suite{
	name:      "replication",
	defaults:  options{servers: names{cairn, redis}, rounds: 3, budget: 512 * megabyte, valueBytes: 100, elements: 100_000},
	workloads: names{"replica-lag", "replica-cost"},
	run:       runReplication,
}

// replicatedWorkloads are those of the hot suite that the replicas are measured under.
var replicatedWorkloads = names{"set", "counters", "list-queue", "multi"}

// replicaSample is one run of a primary, with a replica or none.
type replicaSample struct {
	hotSample
	replicaMicros float64       // CPU time per command
	catchUp       time.Duration // from the last write until the replica has it
}

func runReplication(b *bench) error {
	b.elements -= b.elements % minElements
	b.servers = slices.DeleteFunc(slices.Clone(b.servers), func(name string) bool { return name == kvrocks })
	conditions := fmt.Sprintf("%d connections, pipeline %d, %d keys, %d-byte values, budget %v; median of %d rounds of %v.",
		b.connections, b.pipeline, b.elements, b.valueBytes, b.budget, b.rounds, b.duration)
	if b.chosen("replica-lag") {
		b.table("A replica of Redis", "The primary takes writes at its full rate. A replica that needs less CPU per command than its primary keeps up. "+conditions,
			"Workload", "Replica", "Thousands a second", "Primary, µs", "Replica, µs", "Behind at the end, ms")
		if err := b.eachReplicated(b.replicaLag); err != nil {
			return err
		}
	}
	if !b.chosen("replica-cost") {
		return nil
	}
	b.table("What a replica costs its primary", "The primary's CPU per command. "+conditions, "Workload", "Server", "Alone, µs", "With a replica, µs", "More")
	return b.eachReplicated(b.replicaCost)
}

func (b *bench) eachReplicated(row func(w workload, server string) error) error {
	for _, w := range workloads {
		for _, name := range b.servers {
			if !slices.Contains(replicatedWorkloads, w.name) {
				continue
			}
			if err := row(w, name); err != nil {
				return fmt.Errorf("%s: %w", w.name, err)
			}
		}
	}
	return nil
}

func (b *bench) replicaLag(w workload, replica string) (err error) {
	samples := make([]replicaSample, b.rounds)
	for i := range samples {
		if samples[i], err = b.runFollowed(w, redis, replica); err != nil {
			return err
		}
	}
	cell := func(of func(replicaSample) float64) string { return figure(medianOf(samples, of)) }
	b.row(w.name, titles[replica], cell(func(s replicaSample) float64 { return s.perSecond / 1e3 }),
		cell(func(s replicaSample) float64 { return s.serverMicros }),
		cell(func(s replicaSample) float64 { return s.replicaMicros }),
		cell(func(s replicaSample) float64 { return milliseconds(s.catchUp) }))
	return nil
}

func (b *bench) replicaCost(w workload, name string) error {
	var alone, followed, ratios []float64
	for range b.rounds {
		without, err := b.runFollowed(w, name, "")
		if err != nil {
			return err
		}
		with, err := b.runFollowed(w, name, name)
		if err != nil {
			return err
		}
		alone, followed, ratios = append(alone, without.serverMicros), append(followed, with.serverMicros), append(ratios, with.serverMicros/without.serverMicros)
	}
	b.row(w.name, titles[name], figure(median(alone)), figure(median(followed)), fmt.Sprintf("%+.0f%%", 100*(median(ratios)-1)))
	return nil
}

// runFollowed runs a workload on a primary, which has a replica unless that name is empty.
func (b *bench) runFollowed(w workload, primaryName, replicaName string) (sample replicaSample, err error) {
	err = b.withServer(primaryName, func(primary *server) (err error) {
		if primaryName == redis { // Its full rate is the one with no log.
			if _, err := primary.ask("CONFIG SET appendonly no repl-diskless-sync-delay 0"); err != nil {
				return err
			}
		}
		if replicaName == "" {
			sample.hotSample, err = primary.runWorkload(w, b.pipeline)
			return err
		}
		return b.withServer(replicaName, func(replica *server) error {
			if _, err := replica.ask("REPLICAOF 127.0.0.1 " + strconv.Itoa(primary.process.Port)); err != nil {
				return err
			}
			if err := replica.catchUp(primary); err != nil {
				return err
			}
			before, primaryErr := primary.usage()
			used, err := replica.during(func() (err error) {
				if sample.hotSample, err = primary.runWorkload(w, b.pipeline); err == nil {
					ended := time.Now()
					err = replica.catchUp(primary)
					sample.catchUp = time.Since(ended)
				}
				return err
			})
			after, laterErr := primary.usage()
			// Both times include the filling and the warming up, so their ratio is that of the measured part.
			sample.replicaMicros = sample.serverMicros * used.serverCPU.Seconds() / (after.serverCPU - before.serverCPU).Seconds()
			if syncs, _ := primary.infoField("sync_full"); err == nil && syncs != "1" {
				err = errors.New("the replica fell so far behind that it needed another full sync")
			}
			return cmp.Or(err, primaryErr, laterErr)
		})
	})
	return sample, err
}

func (s *server) infoField(name string) (string, error) {
	info, err := s.ask("INFO replication stats")
	_, rest, _ := strings.Cut(info.Text, "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value, err
}

// catchUp waits until a replica has applied all that its primary has.
func (s *server) catchUp(primary *server) error {
	for ; ; time.Sleep(time.Millisecond) {
		want, primaryErr := primary.infoField("master_repl_offset")
		got, err := s.infoField("slave_repl_offset")
		status, _ := s.infoField("master_link_status")
		if err = cmp.Or(primaryErr, err); err != nil || got == want && status == "up" {
			return err
		}
	}
}
