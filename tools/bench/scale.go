//go:build linux

package main

import (
	"fmt"
	"slices"
	"time"
)

var scaleSuite = suite{
	name:     "scale",
	defaults: options{servers: names{cairn}, budget: 64 * megabyte, valueBytes: 512, cold: true},
	workloads: slices.Concat(
		namesOf(operations, func(o operation) string { return o.name }),
		namesOf(cappedCollections, func(c capped) string { return c.name })),
	run: runScale,
}

func runScale(b *bench) error {
	ops := slices.DeleteFunc(slices.Clone(operations), func(o operation) bool { return !b.chosen(o.name) })
	if len(ops) > 0 {
		for _, name := range b.servers {
			if err := b.withServer(name, func(s *server) error { return s.runOperations(ops) }); err != nil {
				return err
			}
		}
	}

	caps := slices.DeleteFunc(slices.Clone(cappedCollections), func(c capped) bool { return !b.chosen(c.name) })
	if len(caps) > 0 {
		b.table("Capped collections", fmt.Sprintf(
			"Thousands of add-and-trim pairs a second, over %d pairs. Cap %d, %d-byte elements, budget %v.",
			b.churn, cappedElements, b.valueBytes, b.budget),
			"Collection", "Server", "First tenth", "Last tenth", "Last ÷ first", "Peak RSS (÷ budget)")
	}
	for _, c := range caps {
		for _, name := range b.servers {
			if err := b.withServer(name, func(s *server) error { return s.runCapped(c) }); err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
		}
	}
	return nil
}

func (s *server) runOperations(ops []operation) error {
	s.table("Whole-collection commands: "+titles[s.name], fmt.Sprintf(
		"Budget %v; each input has %d elements of %d bytes. One run each.", s.budget, s.elements, s.valueBytes),
		"Operation", "Milliseconds", "Peak RSS (÷ budget)")
	loaded := map[string]*collection{}
	for _, op := range ops {
		var in []*collection
		for _, key := range op.inputs {
			if loaded[key] == nil {
				k, elements := fixtures[key](s.elements)
				loaded[key] = &collection{key, k, elements}
				if err := s.measureRow("loading "+key, func() error { return s.create(loaded[key]) }); err != nil {
					return err
				}
			}
			in = append(in, loaded[key])
		}
		if err := s.runOperation(op, in); err != nil {
			return fmt.Errorf("%s: %w", op.name, err)
		}
	}
	return nil
}

func (s *server) runOperation(op operation, in []*collection) error {
	c, err := s.dial()
	if err != nil {
		return err
	}
	defer c.close()
	e := op.plan(c, in)
	if err := s.measureRow(op.name, e.reply); err != nil || e.changed == nil {
		return err
	}
	if err := c.verify(e.changed); err != nil {
		return err
	}
	return c.word("DEL").word(resultKey).call(zeroOne)
}

// measureRow reports how long work takes, and the server's peak RSS meanwhile.
func (s *server) measureRow(name string, work func() error) error {
	if err := s.resetPeakRSS(); err != nil {
		return err
	}
	start := time.Now()
	if err := work(); err != nil {
		return err
	}
	took := time.Since(start)
	used, err := s.usage()
	if err == nil {
		s.row(name, figure(milliseconds(took)), memoryCell(used.peakRSSBytes, s.budget))
	}
	return err
}

const cappedElements = 10_000

// capped is a collection that loses its oldest element for each that it gains.
type capped struct {
	name string
	kind kind
	add  func(c *conn, id int)
	trim func(c *conn)
}

var cappedCollections = []capped{
	{
		name: "capped-zset", kind: zsetKind,
		add:  func(c *conn, id int) { c.words("ZADD capped").number(id).value(id).expect(integer(1)) },
		trim: func(c *conn) { c.words("ZREMRANGEBYRANK capped 0").number(-cappedElements - 1).expect(integer(1)) },
	},
	{
		name: "capped-list", kind: listKind,
		add:  func(c *conn, id int) { c.words("RPUSH capped").value(id).expect(integer(cappedElements + 1)) },
		trim: func(c *conn) { c.words("LTRIM capped").number(-cappedElements).word("-1").expect(status) },
	},
}

func (s *server) runCapped(workload capped) error {
	if err := s.create(&collection{"capped", workload.kind, span(0, cappedElements, scoreByID)}); err != nil {
		return err
	}
	p, err := s.pool(1, 256) // One connection, so that the outcome is known exactly.
	if err != nil {
		return err
	}
	defer p.close()
	var rates [10]float64
	id := cappedElements
	for i := range rates {
		done, err := p.run(2*max(s.churn/len(rates), 1), func(c *conn, i int) {
			if i%2 == 0 {
				workload.add(c, id)
				id++
			} else {
				workload.trim(c)
			}
		})
		if err != nil {
			return err
		}
		rates[i] = done.perSecond() / 2
		s.log.Printf("%s, %s: %.0f pairs/s in tenth %d", workload.name, s.name, rates[i], i+1)
	}
	if err := p.conns[0].verify(&collection{"capped", workload.kind, span(id-cappedElements, id, scoreByID)}); err != nil {
		return err
	}
	used, err := s.usage()
	if err == nil {
		first, last := rates[0], rates[len(rates)-1]
		s.row(workload.name, titles[s.name], figure(first/1e3), figure(last/1e3), times(last/first), memoryCell(used.peakRSSBytes, s.budget))
	}
	return err
}
