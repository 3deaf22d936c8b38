//go:build linux

package main

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"
)

// The rates, in commands a second, of the clients that are timed and of their neighbours.
const timedRate, neighbourRate = 5_000, 20_000

// besideNeighbours times reads of hot strings while other clients read hot ones, read cold ones, or scan.
func (s *server) besideNeighbours() (rows [][]string, err error) {
	n := s.elements
	hot := func(c *conn, _ int) { getString(c, shuffle(c.below(min(n, 1000)), n, 3), n) }
	var done atomic.Bool
	reading := func(next step) func() error {
		return func() error {
			_, err := s.paced(neighbourRate, next)
			return err
		}
	}
	neighbours := []struct {
		name string
		run  func() error
	}{
		{"read hot keys", reading(hot)},
		{"read cold keys", reading(func(c *conn, _ int) { getString(c, c.below(n), n) })},
		{"scan all keys", func() error { return s.scanUntil(&done) }},
	}
	if _, err := s.load(min(n, 1000)*20, hot); err != nil {
		return nil, err
	}
	var base time.Duration
	for i, neighbour := range neighbours {
		failure := make(chan error)
		done.Store(false)
		go func() { failure <- neighbour.run() }()
		waits, err := s.paced(timedRate, hot)
		done.Store(true)
		if err = errors.Join(err, <-failure); err != nil {
			return nil, err
		}
		slices.Sort(waits)
		if i == 0 {
			base = quantile(waits, 0.99)
		}
		rows = append(rows, []string{
			neighbour.name, figure(milliseconds(quantile(waits, 0.5))), figure(milliseconds(quantile(waits, 0.99))),
			times(float64(quantile(waits, 0.99)) / float64(base)),
		})
	}
	return rows, nil
}

// paced sends single commands at a fixed rate, on connections of their own.
func (s *server) paced(rate float64, next step) ([]time.Duration, error) {
	p, err := s.pool(max(s.connections/2, 1), 1)
	if err != nil {
		return nil, err
	}
	defer p.close()
	return p.pace(rate, s.duration, next)
}

func (s *server) scanUntil(done *atomic.Bool) error {
	c, err := s.dial()
	if err != nil {
		return err
	}
	defer c.close()
	for cursor := "0"; !done.Load() && err == nil; {
		err = c.word("SCAN").word(cursor).words("COUNT 100").stream(func(int) error {
			next, err := c.token()
			if cursor = string(next.text); err != nil {
				return err
			}
			return c.skip(1)
		})
	}
	return err
}
