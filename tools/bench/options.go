//go:build linux

package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cairndb/cairn/compat/conf"
)

// options is the command line. Where a suite has its own default, zero stands for it.
type options struct {
	suites, workloads, servers, steps, cases names

	rounds, connections, pipeline     int
	duration                          time.Duration
	budget, data                      size
	elements, valueBytes, churn, keys int

	cairnProgram, cairnArgs, parentDir, chart string
	dropCache, verbose                        bool

	cold       bool // the suite's data does not fit in memory
	blocking   bool // the running workload has clients that block
	varied     bool // values have many sizes, and valueBytes is about their mean
	resp3, tls bool // what clients speak
	synced     bool // appendfsync is always
}

const usageText = `Usage: bench [flags]

Runs workloads on Cairn, Redis and Kvrocks in turn, and prints Markdown tables.
redis-server, kvrocks and node are found on PATH, and BullMQ on NODE_PATH.
docs/benchmarks.md gives the method.

Examples:
  bench --suites big,memory,scale
  bench --workloads leaderboard --servers cairn --rounds 1 --duration 30s --verbose
  bench --suites memory --maxmemory 64mb --data 200mb
  bench --suites soak --duration 30m
  bench --workloads mixed --data 5gb
  bench --workloads width-sets --steps small,cold --verbose
  bench --workloads width-expiry --keys 10000000

Suites and their workloads:
`

func parseOptions(args []string, help io.Writer) (options, error) {
	var o options
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.Var(&o.suites, "suites", "suites to run, `a,b` (default: those that --workloads names, or else hot,bullmq,cold)")
	flags.Var(&o.workloads, "workloads", "workloads to run, `a,b` (default: all of the suite)")
	flags.Var(&o.servers, "servers", "any of `cairn,redis,kvrocks` (default: all; bullmq and transfer: cairn,redis; cold and memory: cairn,kvrocks; scale: cairn)")
	flags.Var(&o.steps, "steps", "what the transfer suite measures after the import, any of `export,backup,sync`; or the width suite's conditions, any of "+conditionNames.String()+" (default: all)")
	flags.Var(&o.cases, "cases", "the width suite's cases, `a,b`, as --verbose names them (default: all)")
	flags.IntVar(&o.rounds, "rounds", 0, "runs on each server (default 3; cold, memory and width: 1; scale and transfer always have 1)")
	flags.DurationVar(&o.duration, "duration", time.Second, "length of one run of the hot suite, or of the soak; a cold run takes four times that, and a width case a 30th")
	flags.IntVar(&o.connections, "connections", 50, "client connections")
	flags.IntVar(&o.pipeline, "pipeline", 16, "commands in flight on each connection")
	flags.Var(&o.budget, "maxmemory", "memory budget, a `size` (default: hot, bullmq and width 512mb, scale 64mb, otherwise 256mb)")
	flags.Var(&o.data, "data", "`size` of the dataset (cold, memory, transfer, width when cold) or of each collection (scale) (default: ten times the budget; transfer: 500mb; width: 400mb)")
	flags.IntVar(&o.elements, "elements", 0, "keys, elements or jobs (default: hot 100000, bullmq and width 20000, big 1000000, otherwise as many as fill --data)")
	flags.IntVar(&o.valueBytes, "value-bytes", 0, "size of a value (default: hot, bullmq and transfer 100, big 32, width 40, otherwise 512)")
	flags.IntVar(&o.churn, "churn", 10_000_000, "add-and-trim pairs on a capped collection")
	flags.IntVar(&o.keys, "keys", 1_000_000, "keys in the width suite's restart and expiry")
	flags.StringVar(&o.cairnProgram, "cairn", "bin/cairn", "Cairn's `program`")
	flags.StringVar(&o.cairnArgs, "cairn-args", "", "further `arguments` for cairn serve, separated by spaces")
	flags.StringVar(&o.parentDir, "dir", "", "`folder` on the disk to measure (default: the temporary folder)")
	flags.StringVar(&o.chart, "chart", "", "`file` for an SVG chart of the hot and cold ratios")
	flags.BoolVar(&o.dropCache, "drop-cache", false, "keep dropping the servers' table files from the page cache")
	flags.BoolVar(&o.verbose, "verbose", false, "log each process and each run to stderr, and print every case of the width suite")

	err := flags.Parse(args)
	if errors.Is(err, flag.ErrHelp) {
		text := usageText
		for _, s := range suites {
			text += fmt.Sprintf("  %-8s %s\n", s.name, strings.Join(s.workloads, " "))
		}
		_, _ = fmt.Fprintln(help, text+"\nFlags:")
		flags.SetOutput(help)
		flags.PrintDefaults()
	}
	if err != nil {
		return o, err
	}
	if flags.NArg() > 0 {
		return o, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	return o, o.resolve()
}

// resolve picks the suites if none was named, and checks names and bounds.
func (o *options) resolve() error {
	var known, wanted names
	for _, s := range suites {
		if len(o.suites) == 0 || slices.Contains(o.suites, s.name) {
			known = append(known, s.workloads...)
			if slices.ContainsFunc(s.workloads, o.chosen) {
				wanted = append(wanted, s.name)
			}
		}
	}
	err := cmp.Or(
		o.suites.within("suite", namesOf(suites, func(s suite) string { return s.name })),
		o.workloads.within("workload", known),
		o.steps.within("step", slices.Concat(transferSteps, conditionNames)),
		o.cases.within("case", caseNames()),
		o.servers.within("server", slices.Sorted(maps.Keys(titles))))
	if len(o.suites)+len(o.workloads) == 0 {
		wanted = names{hotSuite.name, bullMQSuite.name, coldSuite.name}
	}
	o.suites = wanted

	switch {
	case err != nil:
		return err
	case o.connections < 1 || o.pipeline < 1 || o.churn < 1 || o.keys < 1 || o.duration <= 0 || o.rounds < 0 || o.elements < 0:
		return errors.New("counts and durations must be above zero")
	case o.valueBytes != 0 && (o.valueBytes < idDigits || o.valueBytes > maxValueBytes):
		return fmt.Errorf("--value-bytes is %d, but must be from %d to %d", o.valueBytes, idDigits, maxValueBytes)
	}
	return nil
}

// withDefaults fills in what the command line left to the suite.
func (o options) withDefaults(d options) options {
	if len(o.servers) == 0 {
		o.servers = d.servers
	}
	o.rounds = cmp.Or(o.rounds, d.rounds)
	o.budget = cmp.Or(o.budget, d.budget)
	o.valueBytes = cmp.Or(o.valueBytes, d.valueBytes)
	o.data = cmp.Or(o.data, d.data, 10*o.budget)
	o.elements = max(cmp.Or(o.elements, d.elements, int(o.data)/o.valueBytes), minElements)
	o.cold = d.cold
	return o
}

// minElements is the least that every workload can be built on.
const minElements = 1000

func (o *options) chosen(workload string) bool {
	return len(o.workloads) == 0 || slices.Contains(o.workloads, workload)
}

// names is a flag that holds a comma-separated list.
type names []string

func namesOf[T any](items []T, name func(T) string) (all names) {
	for _, item := range items {
		all = append(all, name(item))
	}
	return all
}

func (n names) String() string { return strings.Join(n, ",") }

func (n *names) Set(text string) error {
	for name := range strings.SplitSeq(text, ",") {
		if !slices.Contains(*n, name) {
			*n = append(*n, name)
		}
	}
	return nil
}

func (n names) within(what string, known names) error {
	for _, name := range n {
		if !slices.Contains(known, name) {
			return fmt.Errorf("unknown %s %q: choose from %v", what, name, known)
		}
	}
	return nil
}

// rotated lets each server take its turn at going first.
func (n names) rotated(round int) names { return slices.Concat(n[round%len(n):], n[:round%len(n)]) }

func (n names) titles(prefix string) names {
	return namesOf(n, func(name string) string { return prefix + titles[name] })
}

// size is a flag that holds a whole number of megabytes, as bytes.
type size int

const (
	kilobyte size = 1 << 10
	megabyte size = 1 << 20
)

func (s size) String() string { return strconv.Itoa(int(s/megabyte)) + "mb" }

func (s *size) Set(text string) error {
	bytes, ok := conf.ParseBytes(text)
	if !ok || size(bytes) < megabyte {
		return errors.New("want a size of at least 1mb, such as 64mb or 2gb")
	}
	*s = size(bytes) / megabyte * megabyte
	return nil
}
