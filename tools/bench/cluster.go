//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cairndb/cairn/compat/resptest"
)

var clusterSuite = suite{
	name:      "cluster",
	defaults:  options{servers: names{cairn, redis}, rounds: 3, budget: 512 * megabyte, valueBytes: 100, elements: 100_000},
	workloads: names{"cluster-cost", "reshard", "failover"},
	run:       runCluster,
}

// clusterWorkloads are those of the hot suite whose commands each stay in one slot.
var clusterWorkloads = names{"get", "set", "hashes", "leaderboard", "unpipelined-get"}

const (
	nodeTimeout = 3 * time.Second
	// reshardSlots is how many slots one reshard moves.
	reshardSlots = 100
)

func runCluster(b *bench) error {
	b.elements -= b.elements % minElements
	b.servers = slices.DeleteFunc(slices.Clone(b.servers), func(name string) bool { return name == kvrocks })
	if b.chosen("cluster-cost") && slices.Contains(b.servers, cairn) {
		if err := b.clusterCost(); err != nil {
			return err
		}
	}
	if !b.chosen("reshard") && !b.chosen("failover") {
		return nil
	}
	results := map[string]*clusterSamples{}
	for _, name := range b.servers {
		results[name] = &clusterSamples{}
		err := b.withCluster(name, func(c *resptest.Cluster) error {
			if err := c.Create(b.ctx, 1); err != nil {
				return err
			}
			return results[name].measure(b, c)
		})
		if err != nil {
			return err
		}
	}
	b.table("Resharding and failover", fmt.Sprintf("Three primaries with a replica each, node timeout %v. redis-cli moves %d slots with %d keys of %d bytes; "+
		"a failover lasts from kill -9 until the replica takes a write. Median of %d rounds.", nodeTimeout, reshardSlots, b.elements, b.valueBytes, b.rounds),
		append(names{"Measure"}, b.servers.titles("")...)...)
	row := func(workload, title string, of func(*clusterSamples) float64) {
		if b.chosen(workload) {
			b.row(append(names{title}, namesOf(b.servers, func(name string) string { return figure(of(results[name])) })...)...)
		}
	}
	row("reshard", "reshard, 10 keys per MIGRATE (the default), thousands of keys a second", func(s *clusterSamples) float64 { return median(s.rates[0]) / 1e3 })
	row("reshard", "reshard, 1,000 keys per MIGRATE, thousands of keys a second", func(s *clusterSamples) float64 { return median(s.rates[1]) / 1e3 })
	row("reshard", "reshard, empty slots a second", func(s *clusterSamples) float64 { return median(s.emptyRates) })
	row("failover", "failover, seconds", func(s *clusterSamples) float64 { return median(s.failovers) })
	row("failover", "slowest failover, seconds", func(s *clusterSamples) float64 { return slices.Max(s.failovers) })
	return nil
}

// withCluster runs work on a cluster that has no nodes yet, and leaves nothing behind.
func (b *bench) withCluster(name string, work func(*resptest.Cluster) error) error {
	return b.withEtcd(name, func(dir string, args []string) (err error) {
		c := &resptest.Cluster{Dir: dir, Command: func(dir string) (string, []string) {
			program, own := (&server{bench: b, name: name, dir: dir}).command()
			if name == redis {
				own = append(own, "--cluster-port", strconv.Itoa(resptest.FreePort()), "--repl-diskless-sync-delay", "0")
			}
			return program, append(own, args...)
		}}
		defer c.Kill()
		if err := work(c); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	})
}

// withEtcd gives work a folder, and the settings of a node. Only Cairn's need an etcd.
func (b *bench) withEtcd(name string, work func(dir string, args []string) error) (err error) {
	dir, err := os.MkdirTemp(b.parentDir, "cairn-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	args := []string{"--cluster-enabled", "yes", "--cluster-node-timeout", strconv.FormatInt(nodeTimeout.Milliseconds(), 10)}
	if name == cairn {
		etcd, err := resptest.StartEtcd(filepath.Join(dir, "etcd"))
		if err != nil {
			return err
		}
		defer etcd.Kill()
		args = append(args, "--cluster-etcd", etcd.Addr)
	}
	return work(dir, args)
}

// insist repeats a try until it works.
func insist(ctx context.Context, pause time.Duration, try func() error) error {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(pause) {
		if err := try(); err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
	}
}

// clusterCost compares a standalone server with a node that holds a lease and every slot. Both stay up, and take
// short turns, which cancels the machine's drifts.
func (b *bench) clusterCost() error {
	turns := 7 * b.rounds
	b.table("What cluster mode costs", fmt.Sprintf("Cairn's CPU per command, standalone and as a node with a lease that owns every slot. "+
		"%d connections, pipeline %d, %d keys, %d-byte values; median of %d pairs of turns of %v.", b.connections, b.pipeline, b.elements, b.valueBytes, turns, b.duration/5),
		"Workload", "Standalone, µs", "Cluster mode, µs", "More")
	return b.withEtcd(cairn, func(_ string, args []string) error {
		for i, w := range workloads {
			if !slices.Contains(clusterWorkloads, w.name) {
				continue
			}
			clustered := *b
			clustered.cairnArgs += " " + strings.Join(args, " ") + " --cluster-name run-" + strconv.Itoa(i)
			err := b.withServer(cairn, func(alone *server) error {
				return clustered.withServer(cairn, func(node *server) error {
					if err := insist(b.ctx, 10*time.Millisecond, node.takeAllSlots); err != nil {
						return err
					}
					return b.costRow(w, turns, [2]*server{alone, node})
				})
			})
			if err != nil {
				return fmt.Errorf("%s: %w", w.name, err)
			}
		}
		return nil
	})
}

func (s *server) takeAllSlots() error {
	_, taking := s.ask("CLUSTER ADDSLOTSRANGE 0 16383") // It fails once it has worked.
	if _, err := s.ask("DEL probe"); err != nil {
		return errors.Join(taking, err)
	}
	return nil
}

func (b *bench) costRow(w workload, turns int, pair [2]*server) error {
	depth := b.pipeline
	if w.group == unpipelined {
		depth = 1
	}
	var turn [2]func() (outcome, error)
	for i, s := range pair {
		count, fill, next := w.plan(b.elements)
		if w.group != coreTypes { // Their own fill is an MSET, across slots.
			count, fill = b.elements, func(c *conn, k int) { c.word("SET").name("key:", k).value(k).expect(status) }
		}
		if _, err := s.load(count, fill); err != nil {
			return err
		}
		p, err := s.pool(b.connections, depth)
		if err != nil {
			return err
		}
		defer p.close()
		turn[i] = func() (outcome, error) { return p.runFor(b.duration/5, next) }
	}
	var micros [2][]float64
	var ratios []float64
	for round := range 1 + turns {
		for _, i := range [2]int{round % 2, 1 - round%2} {
			sample, err := pair[i].measure(turn[i])
			if err != nil {
				return err
			}
			micros[i] = append(micros[i], sample.serverMicros)
		}
		ratios = append(ratios, micros[1][round]/micros[0][round])
	}
	// The first turn warms up.
	b.row(w.name, figure(median(micros[0][1:])), figure(median(micros[1][1:])), fmt.Sprintf("%+.1f%%", 100*(median(ratios[1:])-1)))
	return nil
}

// clusterSamples is what was measured on one kind of cluster.
type clusterSamples struct {
	rates      [2][]float64 // keys a second, at each batch size
	emptyRates []float64    // slots a second
	failovers  []float64    // seconds
}

func (s *clusterSamples) measure(b *bench, c *resptest.Cluster) error {
	if b.chosen("reshard") {
		if err := s.reshards(b, c); err != nil {
			return err
		}
	}
	for round := 0; round < b.rounds && b.chosen("failover"); round++ {
		if err := s.failOver(b, c, round); err != nil {
			return err
		}
	}
	return nil
}

// reshards moves the lowest slots back and forth between the first two primaries: empty, and then with keys.
func (s *clusterSamples) reshards(b *bench, c *resptest.Cluster) error {
	from, to := c.Nodes[0], c.Nodes[1]
	move := func(batch, keys int) (seconds float64, err error) {
		if err := awaitSettled(b.ctx, c); err != nil {
			return 0, err
		}
		began := time.Now()
		_, err = c.Manage(b.ctx, "reshard", from.Addr, "--cluster-from", from.ID, "--cluster-to", to.ID,
			"--cluster-slots", strconv.Itoa(reshardSlots), "--cluster-pipeline", strconv.Itoa(batch))
		seconds = time.Since(began).Seconds()
		if size, _ := to.Ask("DBSIZE"); err == nil && size.Int() != int64(keys) {
			err = fmt.Errorf("a reshard moved %d keys of %d", size.Int(), keys)
		}
		from, to = to, from
		return seconds, err
	}
	for range b.rounds {
		seconds, err := move(10, 0)
		if s.emptyRates = append(s.emptyRates, reshardSlots/seconds); err != nil {
			return err
		}
	}
	_, err := (&server{bench: b, process: from.Process}).load(b.elements, func(c *conn, i int) {
		c.word("SET").name(resptest.TagFor(i%reshardSlots), i).value(i).expect(status)
	})
	for i := 0; i < 2*b.rounds && err == nil; i++ {
		var seconds float64
		seconds, err = move([2]int{10, 1000}[i/b.rounds], b.elements)
		s.rates[i/b.rounds] = append(s.rates[i/b.rounds], float64(b.elements)/seconds)
	}
	return err
}

func awaitSettled(ctx context.Context, c *resptest.Cluster) error {
	return insist(ctx, 50*time.Millisecond, func() error {
		if !c.Settled() {
			return errors.New("the cluster does not settle")
		}
		return nil
	})
}

func (s *clusterSamples) failOver(b *bench, c *resptest.Cluster, round int) error {
	n := [3]int{5000, 10000, 15000}[round%3]
	key := resptest.TagFor(n)
	var members []*resptest.Node
	// Redis lists a replica only once it has had a write.
	err := insist(b.ctx, 50*time.Millisecond, func() error {
		if members = c.Shard(c.Nodes[0], n); len(members) > 0 {
			_, _ = members[0].Ask("INCR", key)
		}
		if len(members) < 2 || !c.Settled() {
			return errors.New("a shard has no replica")
		}
		return nil
	})
	if err != nil {
		return err
	}
	began := time.Now()
	members[0].Kill()
	err = insist(b.ctx, 5*time.Millisecond, func() error {
		_, err := members[1].Ask("INCR", key)
		return err
	})
	s.failovers = append(s.failovers, time.Since(began).Seconds())
	return errors.Join(err, members[0].Restart())
}
