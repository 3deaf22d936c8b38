//go:build linux

package main

import (
	"fmt"
	"slices"
	"time"
)

var bigSuite = suite{
	name:      "big",
	defaults:  options{servers: names{cairn, redis, kvrocks}, rounds: 3, budget: 256 * megabyte, valueBytes: 32, elements: 1_000_000},
	workloads: namesOf(firstCalls, func(f firstCall) string { return f.name }),
	run:       runBig,
}

// firstCall is a command that is timed once after each restart.
type firstCall struct {
	name string
	kind kind
	// send builds the command, aimed at the element with id at, and checks its reply.
	send func(c *conn, key string, n, at int) error
	// consumes says that the collection must be loaded again afterwards.
	consumes bool
}

var firstCalls = []firstCall{
	{name: "zrank", kind: zsetKind, send: func(c *conn, key string, _, at int) error {
		return c.word("ZRANK").word(key).value(at).call(integer(at))
	}},
	{name: "zrange", kind: zsetKind, send: func(c *conn, key string, _, at int) error {
		return c.word("ZRANGE").word(key).number(at).number(at + 9).call(valuesOf(at, at+10))
	}},
	{name: "zcount", kind: zsetKind, send: func(c *conn, key string, n, at int) error {
		return c.word("ZCOUNT").word(key).number(at - n/4).number(at + n/4).call(integer(n/4*2 + 1))
	}},
	{name: "lindex", kind: listKind, send: func(c *conn, key string, _, at int) error {
		return c.word("LINDEX").word(key).number(at).call(valueOf(at))
	}},
	{name: "srandmember", kind: setKind, send: func(c *conn, key string, _, _ int) error {
		// With a count, because Kvrocks answers with an array even without one.
		return c.word("SRANDMEMBER").word(key).number(1).call(anyValues(1))
	}},
	{name: "rename", kind: zsetKind, consumes: true, send: func(c *conn, key string, _, _ int) error {
		return c.word("RENAME").word(key).word("renamed").call(status)
	}},
	{name: "del", kind: zsetKind, consumes: true, send: func(c *conn, key string, _, _ int) error {
		return c.word("DEL").word(key).call(integer(1))
	}},
}

func runBig(b *bench) error {
	calls := slices.DeleteFunc(slices.Clone(firstCalls), func(f firstCall) bool { return !b.chosen(f.name) })
	samples := map[[2]string][]float64{} // by call and server
	for round := range b.rounds {
		for _, name := range b.servers.rotated(round) {
			err := b.withServer(name, func(s *server) error {
				loaded := map[kind]bool{}
				for _, call := range calls {
					took, err := s.timeFirstCall(call, round, !loaded[call.kind])
					if err != nil {
						return err
					}
					loaded[call.kind] = !call.consumes
					b.log.Printf("%s, %s: %v", call.name, name, took)
					cell := [2]string{call.name, name}
					samples[cell] = append(samples[cell], milliseconds(took))
				}
				return nil
			})
			if err != nil {
				return err
			}
		}
	}

	b.table("Big collections: the first call after a restart", fmt.Sprintf(
		"Milliseconds; median of %d rounds, slowest in brackets. %d elements of %d bytes, budget %v.",
		b.rounds, b.elements, b.valueBytes, b.budget), append([]string{"Command"}, b.servers.titles("")...)...)
	for _, call := range calls {
		row := []string{call.name}
		for _, name := range b.servers {
			ms := samples[[2]string{call.name, name}]
			row = append(row, fmt.Sprintf("%s (%s)", figure(median(ms)), figure(slices.Max(ms))))
		}
		b.row(row...)
	}
	return nil
}

func (s *server) timeFirstCall(call firstCall, round int, create bool) (time.Duration, error) {
	key, n := "big:"+call.kind.add, s.elements
	if create {
		if err := s.create(&collection{key, call.kind, span(0, n, scoreByID)}); err != nil {
			return 0, err
		}
	}
	if err := s.restart(); err != nil {
		return 0, err
	}
	c, err := s.dial()
	if err != nil {
		return 0, err
	}
	defer c.close()
	r := random(round)
	at := n*2/5 + r.below(n/5) // Near the middle, the farthest from both ends.
	start := time.Now()
	err = call.send(c, key, n, at)
	return time.Since(start), err
}
