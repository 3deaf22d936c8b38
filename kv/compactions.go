package kv

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// health is what has gone wrong with the tables.
type health struct {
	mu      sync.Mutex
	damaged map[string]time.Time // by path, when it was last logged
	// failedAt is when a compaction last failed, and no other starts before pausedUntil.
	failedAt, pausedUntil time.Time
	unreported            int // failed compactions that Pebble has yet to call a background error
}

func (h *health) damagedTables() int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return int64(len(h.damaged))
}

// ailing reports whether compactions may be stuck, so that waiting for them is pointless.
func (h *health) ailing() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.damaged) > 0 || time.Since(h.failedAt) < time.Minute
}

func (h *health) paused() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return time.Now().Before(h.pausedUntil)
}

// tableEvents hears of Pebble's troubles, most of which it would retry without a pause.
func (s *Store) tableEvents(log *tableLog) *pebble.EventListener {
	h := &s.health
	return &pebble.EventListener{
		// A bad block fails the commands that need it, and not the server.
		DataCorruption: func(info pebble.DataCorruptionInfo) {
			h.mu.Lock()
			defer h.mu.Unlock()
			if h.damaged == nil {
				h.damaged = map[string]time.Time{}
			}
			if time.Since(h.damaged[info.Path]) > time.Minute {
				h.damaged[info.Path] = time.Now()
				s.opts.Logger.Error("a table is damaged: commands that need the corrupt block fail", "path", info.Path, "error", info.Details.Error())
			}
		},
		TableDeleted: func(info pebble.TableDeleteInfo) {
			if t := s.cataloguer.early.take(info.Path); t != nil {
				t.close()
			}
			h.mu.Lock()
			defer h.mu.Unlock()
			delete(h.damaged, info.Path)
			nudge(s.cataloguer.wake)
		},
		CompactionEnd: func(info pebble.CompactionInfo) {
			s.space.ledger.stale.Store(true)
			if info.Err == nil || errors.Is(info.Err, pebble.ErrCancelledCompaction) {
				return
			}
			if outOfSpace(info.Err) {
				s.dropBallast()
			}
			h.mu.Lock()
			defer h.mu.Unlock()
			h.failedAt, h.pausedUntil = time.Now(), time.Now().Add(max(time.Second/2, 4*info.Duration))
			h.unreported++
		},
		BackgroundError: func(err error) {
			log.Errorf("%v", err)
			h.mu.Lock()
			compaction := h.unreported > 0
			h.unreported = max(h.unreported-1, 0)
			h.mu.Unlock()
			// Otherwise it is the loop that reads the tables' statistics, which holds no lock.
			if !compaction {
				time.Sleep(100 * time.Millisecond)
			}
		},
	}
}

// While checkpoints come in quick succession, compactions wait until this many can be merged at once.
// Each row is then rewritten fewer times.
const (
	gatheredCheckpoints = 12
	quickSuccession     = 2 * time.Second
)

// scheduler starts Pebble's compactions: none for a while after one has failed or while checkpoints are
// being gathered, and one at a time while disk space is tight.
type scheduler struct {
	store      *Store
	db         pebble.DBForCompaction
	wake, stop chan struct{}
	granter    sync.WaitGroup
	hurried    atomic.Int32
	sublevels  atomic.Int32 // of level 0, before the last checkpoint

	mu      sync.Mutex
	running int
	closed  bool
	// gathered counts the checkpoints since there was last nothing to compact.
	gathered       int
	lastCheckpoint time.Time
}

func (c *scheduler) noteCheckpoint() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.gathered++
	c.lastCheckpoint = time.Now()
}

// pressing reports whether commands would soon have to wait for compactions.
func (c *scheduler) pressing() bool {
	return c.hurried.Load() > 0 || c.sublevels.Load() >= maxSublevels*2/3
}

// hurry suspends the gathering until done is called, for someone who waits for a compaction.
func (c *scheduler) hurry() (done func()) {
	c.hurried.Add(1)
	nudge(c.wake)
	return func() { c.hurried.Add(-1) }
}

func newScheduler(s *Store) *scheduler {
	return &scheduler{store: s, wake: make(chan struct{}, 1), stop: make(chan struct{})}
}

// Register implements pebble.CompactionScheduler.
func (c *scheduler) Register(_ int, db pebble.DBForCompaction) {
	c.db = db
	c.granter.Go(func() {
		ticker := time.NewTicker(250 * time.Millisecond)
		defer ticker.Stop()
		for {
			select {
			case <-c.stop:
				return
			case <-c.wake:
			case <-ticker.C:
			}
			for c.take() {
				if !db.Schedule(c.grant()) {
					c.giveBack()
					break
				}
			}
		}
	})
}

// Unregister implements pebble.CompactionScheduler.
func (c *scheduler) Unregister() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	close(c.stop)
	c.granter.Wait()
}

func (c *scheduler) take() bool {
	allowed := c.db.GetAllowedWithoutPermission()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.store.space.tight() {
		allowed = 1
	} else if c.hurried.Load() == 0 && c.gathered < gatheredCheckpoints && time.Since(c.lastCheckpoint) < quickSuccession {
		allowed = 0
	}
	if c.closed || c.running >= allowed || c.store.health.paused() {
		return false
	}
	c.running++
	return true
}

// giveBack returns a place that Pebble had no use for.
func (c *scheduler) giveBack() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running--; c.running == 0 {
		c.gathered = 0
	}
}

func (c *scheduler) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running--
}

// TrySchedule implements pebble.CompactionScheduler.
func (c *scheduler) TrySchedule() (bool, pebble.CompactionGrantHandle) {
	if c.take() {
		return true, c.grant()
	}
	c.UpdateGetAllowedWithoutPermission() // The granter may hold a slot that it has no use for.
	return false, nil
}

// UpdateGetAllowedWithoutPermission implements pebble.CompactionScheduler.
func (c *scheduler) UpdateGetAllowedWithoutPermission() { nudge(c.wake) }

// grant is one compaction's leave to run.
type grant struct {
	pacer
	scheduler *scheduler
	started   bool
}

func (c *scheduler) grant() *grant {
	return &grant{pacer: pacer{store: c.store, pressing: c.pressing}, scheduler: c}
}

// Started implements pebble.CompactionGrantHandle.
func (g *grant) Started() {
	g.started = true
	g.store.compactions.Add(1)
}

// CumulativeStats implements pebble.CompactionGrantHandle.
func (*grant) CumulativeStats(pebble.CompactionGrantHandleStats) {}

// MeasureCPU implements pebble.CompactionGrantHandle. A compaction calls it every few rows.
func (g *grant) MeasureCPU(kind pebble.CompactionGoroutineKind) {
	if kind == pebble.CompactionGoroutinePrimary {
		g.pace()
	}
}

// Done implements pebble.CompactionGrantHandle.
func (g *grant) Done() {
	g.store.compactions.Add(-one(g.started))
	g.scheduler.release()
	g.scheduler.UpdateGetAllowedWithoutPermission()
}

// compact has a range of keys compacted, and waits for that.
func (s *Store) compact(ctx context.Context, start, end []byte) error {
	defer s.scheduler.hurry()()
	return s.db.Compact(ctx, start, end, false)
}
