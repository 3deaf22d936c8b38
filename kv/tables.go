package kv

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// Checkpoints wait while level 0 is this deep, since Pebble does not throttle ingests.
const maxSublevels = 24

// openTables opens Pebble. All writes reach it as ingested tables, so it has no WAL, and its
// memtable stays empty.
func (s *Store) openTables() (err error) {
	if err := s.removeDrafts(); err != nil {
		return err
	}
	log := &tableLog{store: s}
	o := &pebble.Options{
		FS:                         tablesFS{insistentFS{s.opts.FS, s}, s},
		Lock:                       s.dirLock,
		Cache:                      s.budget.cache,
		Logger:                     log,
		DisableWAL:                 true,
		FormatMajorVersion:         pebble.FormatValueSeparation,
		MemTableSize:               256 << 10,
		MaxOpenFiles:               maxOpenTables(),
		MaxManifestFileSize:        min(max(s.space.capacity/256, 64<<10), 16<<20),
		L0CompactionThreshold:      8, // Pebble halves it: four checkpoints are compacted together.
		L0StopWritesThreshold:      1000,
		LBaseMaxBytes:              min(max(2*s.opts.MemoryBytes, 32<<20), s.space.capacity/32),
		CompactionConcurrencyRange: func() (int, int) { return 1, 2 },
		EventListener:              s.tableEvents(log),
	}
	s.scheduler = newScheduler(s)
	o.Experimental.CompactionScheduler = s.scheduler
	o.Experimental.L0CompactionConcurrency = maxSublevels - 4
	o.Experimental.DisableIngestAsFlushable = func() bool { return true }
	// Excising gives space back sooner, but Pebble 2.1.7 ignores a read error there and drops live keys.
	o.Experimental.EnableDeleteOnlyCompactionExcises = func() bool { return false }
	o.Experimental.ReadSamplingMultiplier = -1 // Reads start no compactions.
	// A false match costs a read, and the upper levels have most of the tables but few of the rows.
	o.Levels[0].FilterPolicy, o.Levels[1].FilterPolicy, o.Levels[len(o.Levels)-1].FilterPolicy = filterPolicy(20), filterPolicy(16), filterPolicy(11)
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionFastest })
	for level := range o.TargetFileSizes {
		o.TargetFileSizes[level] = s.targetTableBytes()
	}
	o.EnsureDefaults()
	s.tables = o
	s.db, err = pebble.Open(s.path(tablesDir), o)
	return err
}

// targetTableBytes keeps a table's filter, which is one block, far smaller than a shard of the cache,
// and a compaction far smaller than the disk.
func (s *Store) targetTableBytes() int64 {
	return min(max(s.opts.MemoryBytes/32, 2<<20), 64<<20, max(s.space.capacity/256, 256<<10))
}

// awaitCompactions holds a checkpoint back until reads would not suffer from one more table, and
// dead rows have made room for it.
func (s *Store) awaitCompactions() {
	const poll, patience = 20 * time.Millisecond, time.Minute
	for waited := time.Duration(0); waited < patience && !s.health.ailing(); waited += poll {
		sublevels := s.db.Metrics().Levels[0].Sublevels
		if s.scheduler.sublevels.Store(sublevels); sublevels < maxSublevels && !s.space.crowded() {
			return
		}
		if waited == 0 {
			defer s.scheduler.hurry()()
		}
		select {
		case <-s.stop:
			return
		case <-time.After(poll):
		}
	}
}

// tableLog passes on Pebble's errors, at most one a second: it retries some without a pause.
type tableLog struct {
	store    *Store
	lastUnix atomic.Int64
}

func (l *tableLog) Infof(string, ...any) {}

func (l *tableLog) Errorf(format string, args ...any) {
	if now := time.Now().Unix(); l.lastUnix.Swap(now) != now {
		l.store.opts.Logger.Error("table storage failed", "error", fmt.Sprintf(format, args...))
	}
}

func (l *tableLog) Fatalf(format string, args ...any) { l.store.fatal(fmt.Errorf(format, args...)) }
