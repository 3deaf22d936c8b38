//go:build linux

// Bench measures Cairn beside Redis and Kvrocks, and prints Markdown tables.
// It starts the servers itself, one at a time, on the loopback interface.
//
// Every command is sent with a description of the reply that it must get, and
// any other reply ends the run. The generator shares its cores with the server,
// so it runs on one thread and allocates nothing per command.
//
// It needs Linux, for epoll and /proc. docs/benchmarks.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"slices"
	"syscall"
)

// suite is a set of workloads that are measured in the same way.
type suite struct {
	name      string
	defaults  options
	workloads names
	run       func(*bench) error
}

var suites = []suite{hotSuite, bullMQSuite, coldSuite, bigSuite, memorySuite, scaleSuite, transferSuite, replicationSuite, clusterSuite, soakSuite, widthSuite}

// bench is one run of one suite.
type bench struct {
	options
	*report
	ctx context.Context
	log *log.Logger
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	o, err := parseOptions(args, stdout)
	if err != nil {
		return fmt.Errorf("%w\n  fix: see bench --help", err)
	}
	if !o.verbose {
		stderr = io.Discard
	}
	out := &report{w: stdout}
	for _, s := range suites {
		if !slices.Contains(o.suites, s.name) {
			continue
		}
		err := s.run(&bench{o.withDefaults(s.defaults), out, ctx, log.New(stderr, "", log.Ltime)})
		if err != nil {
			return errors.Join(context.Cause(ctx), err)
		}
	}
	if o.chart != "" && out.err == nil {
		return os.WriteFile(o.chart, []byte(chart(out.bars)), 0o644)
	}
	return out.err
}
