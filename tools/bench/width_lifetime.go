//go:build linux

package main

import (
	"fmt"
	"slices"
	"strconv"
	"time"
)

const (
	restartName = "width-restart"
	expiryName  = "width-expiry"
)

// onEachServer prints a row for each server, of the cells that work returns.
func (b *bench) onEachServer(workload string, servers names, work func(*server) ([]string, error)) error {
	varied := *b
	varied.varied = true
	for _, name := range servers {
		err := varied.withServer(name, func(s *server) error {
			cells, err := work(s)
			if err == nil {
				b.row(append([]string{workload, titles[name]}, cells...)...)
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("%s: %w", workload, err)
		}
	}
	return nil
}

// setKeys writes the first n of --keys in a random order, with the options that follow SET's value.
func (s *server) setKeys(n int, options ...string) (outcome, error) {
	return s.load(n, func(c *conn, i int) {
		id := shuffle(i, s.keys, 1)
		c.word("SET").varied("", id)
		c.value(id)
		for _, option := range options {
			c.word(option)
		}
		c.expect(status)
	})
}

func (b *bench) restartTable() error {
	if !b.chosen(restartName) {
		return nil
	}
	b.table("Restart", fmt.Sprintf("Seconds; a start lasts until the first right read. %d keys with values of about %d bytes, budget %v; one run.",
		b.keys, b.valueBytes, b.budget), "Workload", "Server", "Clean stop", "Start", "Start after kill -9")
	return b.onEachServer("restart", b.servers, func(s *server) (cells []string, err error) {
		timed := func(work func() error) {
			if start := time.Now(); err == nil {
				err = work()
				cells = append(cells, figure(time.Since(start).Seconds()))
			}
		}
		_, err = s.setKeys(s.keys)
		timed(s.process.Stop)
		timed(s.startAndRead)
		if err == nil {
			_, err = s.setKeys(s.keys/2 + 1)
			s.process.Kill()
		}
		timed(s.startAndRead)
		return cells, err
	})
}

func (s *server) startAndRead() error {
	if err := s.start(); err != nil {
		return err
	}
	c, err := s.dial()
	if err != nil {
		return err
	}
	defer c.close()
	c.word("GET").varied("", s.keys/2)
	return c.call(valueOf(s.keys / 2))
}

// expiryTable leaves out Kvrocks, which removes lapsed keys only as it happens to compact them.
func (b *bench) expiryTable() error {
	if !b.chosen(expiryName) {
		return nil
	}
	b.table("Expiry", fmt.Sprintf("%d keys with one deadline, which nobody reads. Another client asks DBSIZE every millisecond until that is 0. Budget %v; one run.",
		b.keys, b.budget), "Workload", "Server", "Seconds", "CPU per key, µs", "Longest reply, ms", "Peak RSS, MB")
	servers := slices.DeleteFunc(slices.Clone(b.servers), func(name string) bool { return name == kvrocks })
	return b.onEachServer("expiry", servers, func(s *server) ([]string, error) {
		if err := s.loadUntilDeadline(); err != nil {
			return nil, err
		}
		c, err := s.dial()
		if err != nil {
			return nil, err
		}
		defer c.close()
		var longest time.Duration
		sample, err := s.measure(func() (outcome, error) {
			for start := time.Now(); ; time.Sleep(time.Millisecond) {
				asked := time.Now()
				left, err := c.word("DBSIZE").callInt()
				if longest = max(longest, time.Since(asked)); left == 0 || err != nil {
					return outcome{s.keys, time.Since(start)}, err
				}
			}
		})
		return []string{figure(float64(s.keys) / sample.perSecond), figure(sample.serverMicros),
			figure(milliseconds(longest)), figure(sample.peakRSSBytes / float64(megabyte))}, err
	})
}

// loadUntilDeadline gives all keys one deadline, and returns at that time. It guesses how long they
// take to write from a tenth of them, and starts over if that was too short.
func (s *server) loadUntilDeadline() error {
	tenth, err := s.setKeys(s.keys/10 + 1)
	for allowed := 25 * tenth.elapsed; err == nil; allowed *= 2 {
		deadline := time.Now().Add(allowed)
		if _, err = s.setKeys(s.keys, "PXAT", strconv.FormatInt(deadline.UnixMilli(), 10)); err == nil && time.Now().Before(deadline) {
			select {
			case <-time.After(time.Until(deadline)):
			case <-s.ctx.Done():
			}
			return s.ctx.Err()
		}
	}
	return err
}
