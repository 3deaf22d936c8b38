//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/cairndb/cairn/compat/resptest"
)

var transferSuite = suite{
	name:      "transfer",
	defaults:  options{servers: names{redis, cairn}, rounds: 1, budget: 256 * megabyte, data: 500 * megabyte, valueBytes: 100},
	workloads: namesOf(snapshotKinds, func(k snapshotKind) string { return k.name }),
	run:       runTransfer,
}

// transferSteps are what --steps chooses from. The load and the import always run.
var transferSteps = names{"export", "backup", "sync"}

// transfer moves one file's data in and out.
type transfer struct {
	*bench
	kind      snapshotKind
	contents  *generator
	dir, file string
	fileBytes int64
}

func runTransfer(b *bench) error {
	b.table("Moving data in and out", fmt.Sprintf(
		"%v before compression, with values of %d bytes; budget %v. Rates are of the RDB file, as Redis saves it if it takes part. "+
			"CPU is that of both sides, and RSS the peak of the one that receives.",
		size(b.elements*b.valueBytes+int(megabyte)/2), b.valueBytes, b.budget),
		"Dataset", "Step", "File, MB", "Seconds", "MB/s", "CPU, s", "Peak RSS, MB", "Sender's, MB")
	for _, kind := range snapshotKinds {
		if b.chosen(kind.name) {
			if err := (&transfer{bench: b, kind: kind}).run(); err != nil {
				return fmt.Errorf("%s: %w", kind.name, err)
			}
		}
	}
	return nil
}

func (t *transfer) run() (err error) {
	if t.dir, err = os.MkdirTemp(t.parentDir, "cairn-bench-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(t.dir)) }()
	t.file = filepath.Join(t.dir, "dump.rdb")
	if t.contents, err = t.generate(t.kind, t.file); err != nil {
		return err
	}
	if slices.Contains(t.servers, redis) {
		if err := t.withServer(redis, t.onRedis); err != nil {
			return err
		}
	}
	if !slices.Contains(t.servers, cairn) {
		return nil
	}
	if err := t.noteSize(t.file); err != nil {
		return err
	}
	return t.withServer(cairn, t.onCairn)
}

func (t *transfer) wants(step string) bool {
	return len(t.steps) == 0 || slices.Contains(t.steps, step)
}

func (t *transfer) noteSize(path string) error {
	info, err := os.Stat(path)
	if err == nil {
		t.fileBytes = info.Size()
	}
	return err
}

// onRedis has Redis save the file in its own encodings, and then times the load of that.
func (t *transfer) onRedis(s *server) error {
	own := filepath.Join(s.dir, "dump.rdb")
	if err := os.Rename(t.file, own); err != nil {
		return err
	}
	if _, err := s.ask("CONFIG SET appendonly no repl-diskless-sync-delay 0", "DEBUG RELOAD NOSAVE"); err != nil {
		return err
	}
	command := func(line string) func() (usage, error) {
		return func() (usage, error) {
			return s.during(func() error { _, err := s.ask(line); return err })
		}
	}
	save := func() (usage, error) {
		u, err := command("SAVE")()
		return u, errors.Join(err, t.noteSize(own))
	}
	if err := t.measure("Redis: save", nil, save); err != nil {
		return err
	}
	// A new process, since one that has held the data has its memory at hand.
	if err := errors.Join(os.Rename(own, t.file), s.process.Stop(), os.RemoveAll(filepath.Join(s.dir, "appendonlydir"))); err != nil {
		return err
	}
	if err := s.start(); err != nil {
		return err
	}
	if _, err := s.ask("CONFIG SET appendonly no repl-diskless-sync-delay 0"); err != nil {
		return err
	}
	if err := os.Link(t.file, own); err != nil {
		return err
	}
	if err := t.measure("Redis: load", nil, command("DEBUG RELOAD NOSAVE")); err != nil {
		return err
	}
	if err := t.verify(s); err != nil {
		return err
	}
	return t.fullSync(s)
}

func (t *transfer) onCairn(s *server) error {
	out := filepath.Join(t.dir, "out")
	// step runs a tool, with its sender if that is the server, and removes what it wrote.
	step := func(title string, sender *server, args ...string) error {
		if args[0] != "import" && !t.wants(args[0]) {
			return nil
		}
		return errors.Join(t.measure(title, sender, func() (usage, error) { return t.tool(args...) }), os.RemoveAll(out))
	}
	if err := s.process.Stop(); err != nil {
		return err
	}
	if err := step("Cairn: import", nil, "import", "--dir", s.dir, t.file); err != nil {
		return err
	}
	if err := step("Cairn: export, stopped", nil, "export", "--dir", s.dir, "--format", "rdb", out); err != nil {
		return err
	}
	if err := s.start(); err != nil {
		return err
	}
	if err := t.verify(s); err != nil {
		return err
	}
	if err := step("Cairn: export, online", s, "export", "--from", s.process.Addr, "--format", "rdb", out); err != nil {
		return err
	}
	if err := step("Cairn: backup, online", s, "backup", "--from", s.process.Addr, out); err != nil {
		return err
	}
	return t.fullSync(s)
}

// fullSync times a new replica, from REPLICAOF until its link is up.
func (t *transfer) fullSync(primary *server) error {
	if !t.wants("sync") {
		return nil
	}
	return t.withServer(primary.name, func(replica *server) error {
		if replica.name == redis {
			if _, err := replica.ask("CONFIG SET appendonly no"); err != nil {
				return err
			}
		}
		follow := func() error {
			info, err := replica.ask("REPLICAOF 127.0.0.1 " + strconv.Itoa(primary.process.Port))
			for err == nil && !strings.Contains(info.Text, "master_link_status:up") {
				time.Sleep(20 * time.Millisecond)
				info, err = replica.ask("INFO replication")
			}
			return err
		}
		if err := t.measure(titles[primary.name]+": full sync", primary, func() (usage, error) { return replica.during(follow) }); err != nil {
			return err
		}
		return t.verify(replica)
	})
}

// measure reports a step, which says what its own side has used. The sender, if any, is the other side.
func (t *transfer) measure(title string, sender *server, step func() (usage, error)) (err error) {
	var own, other usage
	var seconds float64
	timed := func() (err error) {
		start := time.Now()
		own, err = step()
		seconds = time.Since(start).Seconds()
		return err
	}
	syscall.Sync() // The step is not to pay for what those before it left unwritten.
	inMB := func(bytes float64) string { return figure(bytes / float64(megabyte)) }
	senderCell := ""
	if sender == nil {
		err = timed()
	} else {
		other, err = sender.during(timed)
		senderCell = inMB(other.peakRSSBytes)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", title, err)
	}
	t.row(t.kind.name, title, inMB(float64(t.fileBytes)), figure(seconds), inMB(float64(t.fileBytes)/seconds),
		figure((own.serverCPU + other.serverCPU).Seconds()), inMB(own.peakRSSBytes), senderCell)
	return nil
}

// tool runs one of Cairn's commands.
func (t *transfer) tool(args ...string) (usage, error) {
	cmd := exec.CommandContext(t.ctx, t.cairnProgram, args...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return usage{}, fmt.Errorf("%w\n%s", err, out)
	}
	state := cmd.ProcessState
	peak := size(state.SysUsage().(*syscall.Rusage).Maxrss) * kilobyte
	return usage{serverCPU: state.UserTime() + state.SystemTime(), peakRSSBytes: float64(peak)}, nil
}

// verify checks that a server has all of the data.
func (t *transfer) verify(s *server) error {
	wanted := map[string]int{"DBSIZE": t.contents.keys}
	if t.kind.measure != "" {
		wanted[t.kind.measure+" "+string(t.contents.lastKey)] = t.contents.length
	}
	for line, want := range wanted {
		reply, err := s.ask(line)
		if err != nil {
			return err
		}
		if reply.Text != strconv.Itoa(want) {
			return fmt.Errorf("%s gives %s, want %d", line, reply.Text, want)
		}
	}
	return nil
}

// during returns the server's CPU time and peak RSS while work runs.
func (s *server) during(work func() error) (usage, error) {
	before, err := s.usage()
	if err = errors.Join(err, s.resetPeakRSS()); err == nil {
		err = work()
	}
	if err != nil {
		return usage{}, err
	}
	after, err := s.usage()
	after.serverCPU -= before.serverCPU
	return after, err
}

// ask sends commands that may take any time, and returns the last reply.
func (s *server) ask(lines ...string) (reply resptest.Value, err error) {
	client, err := resptest.Dial(s.process.Addr)
	if err != nil {
		return reply, err
	}
	defer func() { _ = client.Close() }()
	for _, line := range lines {
		if reply, err = client.Do(strings.Fields(line)...); err == nil && reply.Kind == resptest.Error {
			err = replyError(reply.Text)
		}
		if err != nil {
			return reply, fmt.Errorf("%s: %w", line, err)
		}
	}
	return reply, nil
}
