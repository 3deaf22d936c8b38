package simtest

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/cairndb/cairn/commands/cairntest"
	"github.com/cairndb/cairn/compat/resptest"
	"github.com/cairndb/cairn/kv"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first run's seed; each further run takes the next")
	runs      = flag.Uint64("runs", 12, "how many seeds to run")
)

const simulationSteps = 1500

// eachSeed runs a subtest for each seed, so that a failure's name gives it.
func eachSeed(t *testing.T, test func(*testing.T, *rand.Rand)) {
	count := *runs
	if testing.Short() {
		count = min(count, 3)
	}
	for seed := *firstSeed; seed < *firstSeed+count; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			defer func() {
				if t.Failed() {
					t.Logf("replay with -seed %d -runs 1", seed)
				}
			}()
			test(t, rand.New(rand.NewPCG(seed, 0)))
		})
	}
}

// errExited stands for the end of the process, which the store asked for.
var errExited = errors.New("the store stopped the process")

type simulation struct {
	workload
	t       *testing.T
	options cairntest.Options
	disk    *disk
	server  *cairntest.Server
	exits   chan error // the calls to Options.Fatal
	// history is every state since the last that is known to be synced. The last is the present.
	history []model
	events  map[string]int
	trace   []string
}

func TestSimulation(t *testing.T) {
	eachSeed(t, func(t *testing.T, rng *rand.Rand) {
		s := &simulation{t: t, history: []model{{}}, events: map[string]int{}}
		s.workload = workload{Rand: rng, universe: []int{6, 40, 200, 800}[rng.IntN(4)], nowMs: cairntest.StartMs}
		s.options.TinyLayout = s.universe < 800 && rng.IntN(2) == 0
		s.options.Sync = []kv.SyncPolicy{kv.SyncEverySecond, kv.SyncAlways, kv.SyncNever}[rng.IntN(3)]
		s.options.Slotted = rng.IntN(2) == 0
		s.boot(vfs.NewCrashableMem())
		for range simulationSteps {
			s.step()
		}
		s.note("last power cut")
		s.disk.cutAfter(0)
		s.settle(nil, s.present())
		defer s.server.Abandon()
		if err := s.server.Check(); err != nil {
			s.stop(err)
		}
		t.Log(s.events)
	})
}

func (s *simulation) note(event string) {
	s.events[event]++
	s.trace = append(s.trace, "# "+event)
}

func (s *simulation) stop(err error) {
	s.t.Helper()
	s.t.Fatalf("%v\nwith %+v, after:\n%s", err, s.options, strings.Join(s.trace[max(0, len(s.trace)-30):], "\n"))
}

func (s *simulation) present() model { return s.history[len(s.history)-1].at(s.nowMs) }

func (s *simulation) step() {
	server := s.server
	switch n := s.IntN(400); {
	case n < 8:
		s.maintain("checkpoint", true, server.Store().Checkpoint)
	case n < 20:
		s.maintain("evict", true, server.Evict)
	case n < 26:
		s.maintain("sync", true, func() error { server.Store().SyncJournal(); return nil })
	case n < 32:
		s.maintain("sweep", false, server.Sweep)
	case n < 44:
		s.jump(tickMs * time.Duration(1+s.IntN(80)) * time.Millisecond)
	case n < 45:
		s.restart("kill -9", false, server.Crash)
	case n < 48:
		// A restart empties Pebble's cache, so the commands that follow read tables.
		s.restart("restart", true, server.Restart)
		s.inject(tableRead, s.IntN(6), 1+s.IntN(6))
	case n < 49:
		s.inject(tableWrite, s.IntN(4), 1+s.IntN(2))
	case n < 50:
		s.inject(journalWrite, s.IntN(10), 1)
	case n < 52:
		s.disk.cutAfter(s.IntN(2) * s.IntN(30))
	case n < 54:
		s.disk.cutAfter(1 + s.IntN(20))
		s.maintain("checkpoint as the power fails", true, server.Store().Checkpoint)
	case n < 56:
		s.audit()
	case n < 110:
		s.command(func(m model) command { return s.batch(m, s.disk.readsMayFail()) })
	default:
		s.command(s.next)
	}
}

func (s *simulation) jump(d time.Duration) {
	s.note("clock jump")
	s.nowMs += d.Milliseconds()
	s.server.Advance(d)
}

// audit compares all the data, unless a failed write may yet end the process.
func (s *simulation) audit() {
	s.disk.fail("", 0, 0)
	if !s.disk.hasFailed(journalWrite, tableWrite) {
		s.note("audit")
		s.expectOneOf(s.history[len(s.history)-1:])
	}
}

func (s *simulation) inject(f fault, spared, failures int) {
	s.note("failing " + string(f))
	s.disk.fail(f, spared, failures)
}

// alive runs work, unless the process ends first.
func (s *simulation) alive(work func() error) error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	select {
	case err := <-done:
		return err
	case cause := <-s.exits:
		if !s.disk.hasFailed(tableRead, tableWrite, journalWrite) {
			s.stop(fmt.Errorf("the store stopped the process on a sound disk: %w", cause))
		}
		s.trace = append(s.trace, fmt.Sprint("# ", cause))
		return errExited
	}
}

func (s *simulation) command(draw func(model) command) {
	server, db := s.server, s.db
	before, after := s.present(), s.present()
	c := draw(after)
	lines := append(c.opening, c.args)
	for _, args := range lines {
		s.trace = append(s.trace, fmt.Sprintf("%.150s", strings.Replace(resptest.Join(args), resptest.Quote(runAll), "runAll", 1)))
	}
	var reply resptest.Value
	err := s.alive(func() (err error) {
		for _, args := range lines {
			if reply, err = server.Do(args...); err != nil {
				break
			}
		}
		return err
	})
	if err == nil && s.disk.hasFailed(tableRead) && c.undoFailedLegs(reply, before, after) > 0 {
		s.note("storage error in a transfer")
	}
	switch {
	case errors.Is(err, cairntest.ErrHungUp) && s.disk.hasFailed(tableRead):
		s.note("reply lost")
		err = nil
	case err != nil:
	case reply.Kind == resptest.Error && s.disk.hasFailed(tableRead) && isInjected(reply.Text):
		s.note("storage error reply")
		after, s.db = before, db
	case !slices.Equal(reply.Leaves(), c.want):
		s.stop(fmt.Errorf("got %.300q, want %.300q", reply.Leaves(), c.want))
	}
	if s.settle(err, after) && s.options.Sync == kv.SyncAlways {
		s.synced()
	}
	if err == nil && reply.Kind == resptest.Error && s.IntN(2) == 0 {
		s.audit()
	}
}

func isInjected(message string) bool { return strings.Contains(message, errorfs.ErrInjected.Error()) }

// maintain runs work that changes no data, and may fail if the disk has.
func (s *simulation) maintain(event string, syncs bool, work func() error) {
	s.note(event)
	err := s.alive(work)
	if err != nil && isInjected(err.Error()) {
		s.note("failed " + event)
		err, syncs = nil, false
		s.jump(2 * time.Minute) // By then a sweep takes up what a failed one passed over.
	}
	if s.settle(err, s.present()) && syncs {
		s.synced()
	}
}

// restart is maintain for work that opens the store, which needs a sound disk.
func (s *simulation) restart(event string, syncs bool, work func() error) {
	s.disk.fail("", 0, 0)
	s.note(event)
	err := s.alive(work)
	if err != nil && isInjected(err.Error()) {
		err = errExited
	}
	if s.settle(err, s.present()) && syncs {
		s.synced()
	}
}

func (s *simulation) synced() { s.history = s.history[len(s.history)-1:] }

// settle ends a step that was to lead to the given state. It reports whether the
// server came through; if not, it starts another and checks what survived.
func (s *simulation) settle(err error, next model) bool {
	if err != nil && !errors.Is(err, errExited) {
		s.stop(err)
	}
	s.history = append(s.history, next)
	possible, image := s.history, s.disk.afterCut()
	switch {
	case image != nil:
		s.note("power cut")
	case err != nil:
		s.note("exit")
		possible, image = s.history[len(s.history)-2:], s.disk.afterExit()
	default:
		return true
	}
	s.disk.fail("", 0, 0)
	if err == nil {
		server := s.server
		_ = s.alive(func() error { server.Abandon(); return nil }) // Exiting instead is as good.
	}
	s.boot(image)
	s.history = []model{s.expectOneOf(possible)}
	return false
}

// boot starts a server on the files. Sometimes the power fails again meanwhile.
func (s *simulation) boot(files *vfs.MemFS) {
	again := s.IntN(5) == 0
	exits := make(chan error, 1)
	s.disk, s.exits = &disk{files: files, rng: rand.New(rand.NewPCG(s.Uint64(), 0))}, exits
	if again {
		s.disk.cutAfter(1 + s.IntN(40))
	}
	options := s.options
	options.FS, options.NowMs = s.disk.fs(), s.nowMs
	options.Fatal = func(err error) {
		select {
		case exits <- err:
		default:
		}
		runtime.Goexit()
	}
	err := s.alive(func() (err error) {
		s.server, err = cairntest.Start(options)
		return err
	})
	if err != nil {
		s.stop(fmt.Errorf("recovery failed: %w", err))
	}
	if again {
		s.note("power cut in recovery")
		s.disk.cutAfter(0)
		s.server.Abandon()
		s.boot(s.disk.afterCut())
	}
}

// expectOneOf checks that the server's data is one of the states, and returns it.
func (s *simulation) expectOneOf(states []model) model {
	do := func(args ...string) []string {
		reply, err := s.server.Do(args...)
		if errors.Is(err, cairntest.ErrHungUp) || isInjected(reply.Text) {
			// It joined background work in opening a table, whose read had failed already.
			reply, err = s.server.Do(args...)
		}
		if err != nil || reply.Kind == resptest.Error {
			s.stop(fmt.Errorf("%.100q: %s, %v", args, reply, err))
		}
		return reply.Leaves()
	}
	got := dump(do)
	if err := s.server.Sweep(); err != nil {
		s.stop(err)
	}
	do("SELECT", itoa(s.db))
	counted := 0
	for db := range databases {
		keys, _ := s.server.Store().Size(db)
		counted += int(keys)
	}
	if counted != len(got) {
		s.stop(fmt.Errorf("the store counts %d keys and lists %d; against the last state:\n%s", counted, len(got), strings.Join(differences(got, s.present()), "\n")))
	}
	var closest []string
	for _, state := range slices.Backward(states) {
		found := differences(got, state.at(s.nowMs))
		if len(found) == 0 {
			return state
		}
		if closest == nil || len(found) < len(closest) {
			closest = found
		}
	}
	s.stop(fmt.Errorf("the data is none of the %d states that it may be; the closest differs in\n%s", len(states), strings.Join(closest, "\n")))
	return nil
}
