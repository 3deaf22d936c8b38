//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/cairndb/cairn/compat/resptest"
)

var soakSuite = suite{
	name:      "soak",
	defaults:  options{servers: names{cairn}, rounds: 1, budget: 256 * megabyte, valueBytes: 512, cold: true},
	workloads: names{"mixed-load", "write-latency"},
	run:       runSoak,
}

const (
	soakCrowd       = 40 // times --connections
	soakIntervals   = 15
	soakSlowReaders = 8
	soakBigValues   = 8
	soakQueues      = 100
)

func runSoak(b *bench) error {
	return b.withServer(cairn, func(s *server) error {
		if _, err := s.load(s.elements, shuffled(datasets[0].write, 0, s.elements, 1)); err != nil {
			return fmt.Errorf("loading: %w", err)
		}
		if b.chosen("mixed-load") {
			if err := s.soak(); err != nil {
				return fmt.Errorf("mixed-load: %w", err)
			}
		}
		if b.chosen("write-latency") {
			return s.writeLatency()
		}
		return nil
	})
}

// soakMembers is the size of the big hash and of the big sorted set.
func (s *server) soakMembers() int { return s.elements / 50 }

// mixed keeps the amount of data level: it overwrites, adds what expires, and trims what it appends to.
func (s *server) mixed(c *conn, _ int) {
	id := c.below(s.elements)
	if c.below(2) == 0 {
		id /= 100 // Half of the traffic goes to a hundredth of the keys.
	}
	switch pick, member := c.below(100), id%s.soakMembers(); {
	case pick < 45:
		datasets[0].read(c, id)
	case pick < 65:
		datasets[0].write(c, id)
	case pick < 80:
		ttl := max(s.duration.Milliseconds()/30, 1)
		c.word("SET").name("session:", c.below(1e9)).value(id).word("PX").number(1 + c.below(int(ttl))).expect(status)
	case pick < 85:
		c.words("HSET hash").name("", member).value(member).expect(integer(0))
	case pick < 90:
		c.words("ZADD ranking").number(c.below(1e6)).name("", member).expect(zeroOne)
	case pick < 94:
		c.word("XADD").name("stream:", id%soakQueues).words("MAXLEN ~ 500 * field").value(id).expect(anyText)
	case pick < 99:
		c.word("LPUSH").name("list:", id%soakQueues).value(id).expect(positive)
	default:
		c.word("LTRIM").name("list:", id%soakQueues).words("0 499").expect(status)
	}
}

func (s *server) soak() (err error) {
	if _, err := s.load(s.soakMembers(), func(c *conn, i int) { c.words("HSET hash").name("", i).value(i).expect(integer(1)) }); err != nil {
		return err
	}
	crowd, err := s.pool(soakCrowd*s.connections, 1)
	if err != nil {
		return err
	}
	defer crowd.close()
	bigBytes := int(s.budget / 64)
	s.table("Mixed load over time", fmt.Sprintf(
		"Budget %v; %d keys of %d bytes. %d connections, one that writes and reads values of %d KB, %d that read a hash of %d fields slowly, and a backup a third of the way in.",
		s.budget, s.elements, s.valueBytes, len(crowd.conns), bigBytes>>10, soakSlowReaders, s.soakMembers()),
		"Workload", "Until", "Commands, 1,000/s", "Peak RSS (÷ budget)", "Disk, MB", "Keys with a deadline")

	ctx, stop := context.WithCancelCause(s.ctx)
	var beside sync.WaitGroup
	start := func(work func() error) {
		beside.Go(func() {
			if err := work(); err != nil {
				stop(err) // It is ignored once the run is over.
			}
		})
	}
	defer beside.Wait()
	defer stop(nil)
	start(func() error {
		return s.repeat(ctx, func(c *resptest.Client, i int) error { return swapBigValue(ctx, c, i, bigBytes) })
	})
	for range soakSlowReaders {
		start(func() error {
			// The server may drop one to keep within maxmemory-clients. It then comes back.
			for {
				err := s.repeat(ctx, func(c *resptest.Client, _ int) error { return readSlowly(ctx, c) })
				if ctx.Err() != nil || !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) && !errors.Is(err, syscall.ECONNRESET) {
					return err
				}
				s.log.Printf("a slow reader was dropped")
			}
		})
	}

	backup := make(chan error, 1)
	for i := range soakIntervals {
		if i == soakIntervals/3 {
			beside.Go(func() { backup <- s.backUp(ctx) })
		}
		if err := s.resetPeakRSS(); err != nil {
			return err
		}
		done, err := crowd.runFor(s.duration/soakIntervals, s.mixed)
		used, usageErr := s.usage()
		if err = errors.Join(err, usageErr, context.Cause(ctx)); err != nil {
			return err
		}
		keyspace, err := s.ask("INFO keyspace")
		if err != nil {
			return err
		}
		_, expiring, _ := strings.Cut(keyspace.Text, "expires=")
		expiring, _, _ = strings.Cut(expiring, ",")
		s.row("mixed-load", (s.duration * time.Duration(i+1) / soakIntervals).Round(time.Second).String(), figure(done.perSecond()/1e3),
			memoryCell(used.peakRSSBytes, s.budget), strconv.Itoa(int(diskUsage(s.dir)/megabyte)), expiring)
	}
	return <-backup
}

// repeat runs a step on a connection of its own, until ctx ends.
func (s *server) repeat(ctx context.Context, step func(c *resptest.Client, i int) error) error {
	c, err := resptest.Dial(s.process.Addr)
	if err != nil {
		return err
	}
	defer func() { _ = c.Close() }()
	defer context.AfterFunc(ctx, func() { _ = c.Close() })()
	for i := 0; err == nil; i++ {
		err = step(c, i)
	}
	return err
}

func rest(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}

func swapBigValue(ctx context.Context, c *resptest.Client, i, bytes int) error {
	key, value := "big:"+strconv.Itoa(i%soakBigValues), string(appendValue(nil, i, bytes))
	replies, err := c.Pipeline([][]string{{"SET", key, value}, {"GET", key}})
	if err != nil {
		return err
	}
	if replies[1].Text != value {
		return fmt.Errorf("%s: SET got %.80q, and GET %.80q", key, replies[0].Text, replies[1].Text)
	}
	return rest(ctx, time.Second/2)
}

// readSlowly takes a long reply at under a megabyte a second.
func readSlowly(ctx context.Context, c *resptest.Client) error {
	if _, err := c.Conn.Write(resptest.AppendCommand(nil, "HGETALL", "hash")); err != nil {
		return err
	}
	r := replyReader{in: newSlowReader(ctx, c.Conn)}
	return r.check(anyArray)
}

type slowReader struct {
	ctx context.Context
	io.Reader
}

func newSlowReader(ctx context.Context, r io.Reader) *bufio.Reader {
	return bufio.NewReaderSize(slowReader{ctx, r}, maxTokenBytes)
}

func (r slowReader) Read(p []byte) (int, error) {
	if err := rest(r.ctx, 100*time.Millisecond); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}

func (s *server) backUp(ctx context.Context) (err error) {
	dir, err := os.MkdirTemp(s.parentDir, "cairn-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	began := time.Now()
	if out, err := exec.CommandContext(ctx, s.cairnProgram, "backup", "--from", s.process.Addr, filepath.Join(dir, "backup")).CombinedOutput(); err != nil {
		return fmt.Errorf("backup: %w\n%s", err, out)
	}
	s.log.Printf("the backup took %v", time.Since(began).Round(time.Millisecond))
	return nil
}
