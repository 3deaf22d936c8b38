//go:build linux

package main

import (
	"crypto/sha1"
	"fmt"
)

const (
	blockingQueueName = "blocking-queue"
	fanOutName        = "fan-out"
)

// team says which followers each connection of a workload has.
type team struct {
	followers int
	join      func(follower *conn, leader int) error // may be nil
}

var teams = map[string]team{
	blockingQueueName: {followers: 4},
	fanOutName: {9, func(c *conn, leader int) error {
		return c.word("SUBSCRIBE").name("channel:", leader).call(arrayOf(3))
	}},
}

// gather connects the followers. They are closed with the pool.
func (t team) gather(s *server, p *pool) error {
	for _, c := range p.conns {
		for range t.followers {
			follower, err := s.dial()
			if err != nil {
				return err
			}
			c.followers = append(c.followers, follower)
			if t.join == nil {
				continue
			}
			if err := t.join(follower, c.id); err != nil {
				return err
			}
		}
	}
	return nil
}

func transfers(n int) (int, step, step) {
	count, fill := zeroCounters(n)
	return count, fill, func(c *conn, _ int) {
		switch c.turn % 4 {
		case 0:
			c.word("MULTI").expect(status)
		case 1:
			c.word("DECRBY").name("counter:", c.below(n)).word("5").expect(status)
		case 2:
			c.word("INCRBY").name("counter:", c.below(n)).word("5").expect(status)
		default:
			c.word("EXEC").expect(arrayOf(2))
		}
	}
}

func rateLimiter(n int) (int, step, step) {
	const script = `
local used = redis.call('INCR', KEYS[1])
if used == 1 then redis.call('PEXPIRE', KEYS[1], ARGV[1]) end
return used`
	digest := fmt.Sprintf("%x", sha1.Sum([]byte(script)))
	count, zero := zeroCounters(n)
	fill := func(c *conn, i int) {
		if i < count {
			zero(c, i)
		} else {
			c.words("SCRIPT LOAD").word(script).expect(anyText)
		}
	}
	return count + 1, fill, func(c *conn, _ int) {
		c.word("EVALSHA").word(digest).word("1").name("counter:", c.below(n)).word("3600000").expect(positive)
	}
}

// streamGroup gives each connection a stream, so that it knows the ids to acknowledge.
func streamGroup(n int) (int, step, step) {
	return 0, nil, func(c *conn, _ int) {
		switch id := (c.turn + 2) / 3; {
		case c.turn == 0:
			c.words("XGROUP CREATE").name("stream:", c.id).words("group 0 MKSTREAM").expect(status)
		case c.turn%3 == 1:
			c.word("XADD").name("stream:", c.id).word("MAXLEN").number(n / 50).number(id).word("job").value(id).expect(anyText)
		case c.turn%3 == 2:
			c.words("XREADGROUP GROUP group worker COUNT 1 STREAMS").name("stream:", c.id).word(">").expect(arrayOf(1))
		default:
			c.word("XACK").name("stream:", c.id).word("group").number(id).expect(integer(1))
		}
	}
}

// blockingQueue gives each worker a list of its own, which the producer feeds in turn.
func blockingQueue(int) (int, step, step) {
	return 0, nil, func(c *conn, i int) {
		worker := c.turn % len(c.followers)
		queue := c.id*len(c.followers) + worker
		c.followers[worker].word("BRPOP").name("queue:", queue).word("60").expect(delivery(2, -1))
		c.word("LPUSH").name("queue:", queue).value(i).expect(positive)
	}
}

func fanOut(int) (int, step, step) {
	return 0, nil, func(c *conn, i int) {
		for _, subscriber := range c.followers {
			subscriber.await(delivery(3, i))
		}
		c.word("PUBLISH").name("channel:", c.id).value(i).expect(integer(len(c.followers)))
	}
}
