//go:build linux

package main

import (
	"errors"
	"math"
	"time"

	"golang.org/x/sys/unix"
)

var errUnasked = errors.New("the server closed an idle connection, or replied to no command")

// step builds exactly one command on c: the i-th of a run.
type step func(c *conn, i int)

// pool keeps a pipeline in flight on each of its connections, from one thread.
// A pipeline costs one write, one read and a share of one epoll_wait.
type pool struct {
	conns []*conn
	depth int
	epoll int
}

func newPool(conns, depth int, dial func() (*conn, error)) (*pool, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	p := &pool{depth: depth, epoll: epoll}
	for i := range conns {
		c, err := dial()
		if err == nil {
			c.id, c.random, c.turn = i, random(i), 0
			p.conns = append(p.conns, c)
			err = unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, int(c.socket), &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(i)})
		}
		if err != nil {
			p.close()
			return nil, err
		}
	}
	return p, nil
}

func (p *pool) close() {
	for _, c := range p.conns {
		c.close()
	}
	_ = unix.Close(p.epoll)
}

// outcome is what a run achieved.
type outcome struct {
	commands int
	elapsed  time.Duration
}

func (o outcome) perSecond() float64 { return float64(o.commands) / o.elapsed.Seconds() }

// run sends that many commands.
func (p *pool) run(commands int, next step) (outcome, error) {
	return p.drive(commands, math.MaxInt64, next)
}

// runFor sends commands until the time is up, and waits for those in flight.
func (p *pool) runFor(limit time.Duration, next step) (outcome, error) {
	return p.drive(math.MaxInt, limit, next)
}

func (p *pool) drive(commands int, limit time.Duration, next step) (outcome, error) {
	start, sent, busy := time.Now(), 0, 0
	refill := func(c *conn) error {
		if sent == commands || time.Since(start) >= limit {
			return nil
		}
		for ; len(c.pending) < p.depth && sent < commands; sent++ {
			next(c, sent)
		}
		busy++
		return c.send()
	}
	for _, c := range p.conns {
		if err := refill(c); err != nil {
			return outcome{}, err
		}
	}
	events := make([]unix.EpollEvent, len(p.conns))
	for busy > 0 {
		ready, err := unix.EpollWait(p.epoll, events, -1)
		if err != nil && err != unix.EINTR {
			return outcome{}, err
		}
		for _, event := range events[:max(ready, 0)] {
			c := p.conns[event.Fd]
			if len(c.pending) == 0 {
				return outcome{}, errUnasked
			}
			if err := c.receive(); err != nil {
				return outcome{}, err
			}
			busy--
			if err := refill(c); err != nil {
				return outcome{}, err
			}
		}
	}
	return outcome{sent, time.Since(start)}, nil
}
