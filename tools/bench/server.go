//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/cairndb/cairn/compat/openssl/certtest"
	"github.com/cairndb/cairn/compat/resptest"
)

const (
	cairn   = "cairn"
	redis   = "redis"
	kvrocks = "kvrocks"
)

var titles = map[string]string{cairn: "Cairn", redis: "Redis", kvrocks: "Kvrocks"}

// server is one of the servers under test, with its folder.
type server struct {
	*bench
	name    string
	dir     string
	process *resptest.Process
	secured *tlsPort // nil without TLS
}

// tlsPort is where a server speaks TLS, and as whom.
type tlsPort struct {
	*certtest.Identity
	port int
}

var errNotStarted = errors.New("the server did not start")

// command is how the server is started. Cairn and Redis sync their logs once a
// second. Kvrocks's caches get the share of the budget that leaves it a similar RSS.
func (s *server) command() (program string, args []string) {
	inMB := func(bytes size) string { return strconv.Itoa(int(bytes / megabyte)) }
	fsync := "everysec"
	if s.synced {
		fsync = "always"
	}
	switch s.name {
	case redis:
		return "redis-server", []string{"--dir", s.dir, "--save", "", "--appendonly", "yes", "--appendfsync", fsync, "--enable-debug-command", "local"}
	case kvrocks:
		workers := "2"
		if s.cold {
			workers = "8"
		} else if s.blocking {
			workers = "1" // With more, it loses wake-ups and the run stalls.
		}
		return "kvrocks", []string{
			"--dir", s.dir, "--log-dir", "stdout", "--workers", workers, "--rocksdb.compression", "lz4",
			"--rocksdb.block_cache_size", inMB(s.budget / 2),
			"--rocksdb.write_buffer_size", inMB(min(s.budget/8, 64*megabyte)),
		}
	}
	return s.cairnProgram, slices.Concat(
		[]string{"serve", "--dir", s.dir, "--maxmemory", s.budget.String(), "--appendfsync", fsync},
		strings.Fields(s.cairnArgs))
}

// withServer runs work on a new, empty server, and leaves nothing behind.
func (b *bench) withServer(name string, work func(*server) error) (err error) {
	s := &server{bench: b, name: name}
	if s.dir, err = os.MkdirTemp(b.parentDir, "cairn-bench-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(s.dir)) }()
	if err := s.start(); err != nil {
		return err
	}
	if b.dropCache {
		ctx, cancel := context.WithCancel(b.ctx)
		defer cancel()
		go keepTablesUncached(ctx, s.dir)
	}

	if err = work(s); err == nil {
		err = s.process.Stop()
	}
	if err != nil {
		s.process.Kill()
		return fmt.Errorf("%s: %w\nThe server's output:\n%s", name, err, s.process.Output())
	}
	return nil
}

func (s *server) start() error {
	program, args := s.command()
	if s.tls {
		id, err := (*certtest.Identity)(nil).IssueInto(s.dir, s.name)
		if err != nil {
			return err
		}
		s.secured = &tlsPort{id, resptest.FreePort()}
		args = append(args, "--tls-port", strconv.Itoa(s.secured.port), "--tls-cert-file", id.CertFile, "--tls-key-file", id.KeyFile, "--tls-auth-clients", "no")
	}
	process, err := resptest.Start(program, args...)
	if err != nil {
		return fmt.Errorf("%w: %w", errNotStarted, err)
	}
	s.process = process
	context.AfterFunc(s.ctx, process.Kill) // An interrupt breaks the connections, which ends the run.
	s.log.Printf("%s: process %d serves %s", s.name, process.Pid(), process.Addr)
	return nil
}

// restart stops the server cleanly and starts it on the same folder.
func (s *server) restart() error {
	if err := s.process.Stop(); err != nil {
		return fmt.Errorf("stopping: %w", err)
	}
	return s.start()
}

// dial returns a connection that the server has accepted.
func (s *server) dial() (*conn, error) {
	port := s.process.Port
	if s.tls {
		port = s.secured.port
	}
	c, err := dial(port, s.valueBytes)
	if err != nil {
		return nil, err
	}
	if c.values.varied = s.varied; s.tls {
		c.secure(s.secured.Client(nil))
	}
	if s.resp3 {
		err = c.words("HELLO 3").call(anyMap)
	}
	if err = errors.Join(err, c.word("PING").call(status)); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (s *server) pool(conns, depth int) (*pool, error) { return newPool(conns, depth, s.dial) }

// load sends that many commands over the usual number of connections.
func (s *server) load(commands int, next step) (outcome, error) {
	p, err := s.pool(min(s.connections, commands), s.pipeline)
	if err != nil {
		return outcome{}, err
	}
	defer p.close()
	return p.run(commands, next)
}
