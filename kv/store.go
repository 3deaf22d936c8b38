package kv

import (
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"
	"math/bits"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairndb/cairn/codec"
	"github.com/cairndb/cairn/kv/journal"
)

// SyncPolicy says when the journal is synced, and so what a power cut may take.
type SyncPolicy int32

// The values of Redis's appendfsync.
const (
	SyncEverySecond SyncPolicy = iota
	SyncAlways
	SyncNever
)

// Options configure a store. Only Dir or Folder is required.
type Options struct {
	Dir    string
	FS     vfs.FS  // the real one by default
	Folder *Folder // in place of Dir and FS; it stays locked after Close
	// Provisional opens an empty store that leaves the folder without one, until it adopts a stage.
	Provisional bool
	// Offline is for a tool that writes nothing to a stopped server's store. The stream keeps its id, and
	// the journal all that the server kept for followers.
	Offline bool
	// Slotted orders and counts the keys by hash slot, for cluster mode. If the store is in the other mode,
	// an empty one switches, and Open or Recover refuses any other with a *ModeError. Offline, and in a stage,
	// it is the mode of a new store only.
	Slotted     bool
	Databases   int   // by default as many as the store has, or 16 for a new one
	MemoryBytes int64 // the whole budget; 256 MB by default
	// MaxDiskBytes is the DiskPolicy's, if it is known already. The tables are sized to suit it.
	MaxDiskBytes int64
	// OwnsProcess makes the budget the process's: the store then also steers Go's collector, and
	// shrinks the hot tier to make up for the rest of the heap.
	OwnsProcess bool
	Sync        SyncPolicy
	Clock       func() int64 // Unix milliseconds
	Logger      *slog.Logger
	// Fatal is told of a failure that only a restart mends, and must not return.
	// By default it is logged, and the process exits.
	Fatal func(error)
	// TinyLayout packs nothing and makes all limits tiny, so that tests reach every case with little data.
	TinyLayout bool
}

func (o *Options) setDefaults() {
	o.MemoryBytes = cmp.Or(o.MemoryBytes, 256<<20)
	if o.Folder != nil {
		o.Dir, o.FS = o.Folder.dir, o.Folder.fs
	}
	if o.FS == nil {
		o.FS = vfs.Default
	}
	if o.Clock == nil {
		o.Clock = func() int64 { return time.Now().UnixMilli() }
	}
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	if o.Fatal == nil {
		o.Fatal = func(err error) {
			o.Logger.Error("stopping; a restart recovers every acknowledged write", "error", err)
			os.Exit(1)
		}
	}
}

// Store is a data folder in use.
type Store struct {
	opts    Options
	layout  layout
	order   codec.KeyOrder // of the key rows
	folder  *Folder
	stage   *Stage // that the store is in, if it is not the folder's own
	dir     string // of its files
	dirLock *pebble.Lock
	// filesMu is for those who use db with neither the gate nor a lease. Adopt takes it, after the gate.
	filesMu    sync.RWMutex
	db         *pebble.DB
	tables     *pebble.Options
	scheduler  *scheduler
	journal    *journal.Journal
	history    [20]byte
	memberSeed uint64
	nameSeed   maphash.Seed
	stripes    []stripe
	objects    []objectShard
	spaces     atomic.Pointer[[]*keyspace]
	functions  atomic.Pointer[[]byte]
	observer   Observer

	// epoch numbers the changes since the last cut. It and nextSpace are guarded by the gate.
	epoch      uint32
	nextSpace  uint32
	committed  atomic.Uint32 // the last epoch that is in Pebble
	policy     atomic.Int32
	diskFull   atomic.Bool
	expiryHeld atomic.Bool
	fence      atomic.Pointer[func() bool] // see SetFence
	replica    atomic.Bool                 // changed with the gate held alone
	stopped    atomic.Bool
	long       reservations

	slots   int64 // of the scheduler, without the spare ones
	gate    gate
	closure atomic.Pointer[closure] // nil unless a Batch is turning others away
	meter   meter
	_       [64]byte

	nextObject    atomic.Uint64
	sessions      atomic.Uint32
	diskReads     atomic.Int64
	compactions   atomic.Int64 // running
	keyReads      atomic.Int64
	expiredKeys   atomic.Int64
	expiredFields atomic.Int64
	delayWatcher  atomic.Pointer[func(event string, took time.Duration)]
	lapseRule     atomic.Pointer[func(command [][]byte) Lapse]

	space      diskSpace
	recency    recency
	health     health
	budget     budget
	pending    pending
	saver      saver
	evictor    evictor
	listing    listing
	slotFronts slotFronts
	cursors    cursorTable
	dueCursor  dueCursor
	following  following
	leases     leases
	fetchers   fetchers
	cataloguer cataloguer
	spareSlots spareSlots
	collecting sync.RWMutex // is held through a collection of the heap

	recovered atomic.Bool
	replayMs  atomic.Int64 // see SetReplayTime
	replayEnd int64        // of the command that Recover is applying

	stop    chan struct{}
	workers sync.WaitGroup
}

// Open opens or creates the store in a folder. Recover must follow.
func Open(opts Options) (*Store, error) { return open(opts, nil) }

func open(opts Options, stage *Stage) (_ *Store, err error) {
	opts.setDefaults()
	s := &Store{opts: opts, folder: opts.Folder, stage: stage, dir: opts.Dir, layout: defaultLayout, nameSeed: maphash.MakeSeed(), epoch: 1, gate: newGate(), slots: int64(runtime.GOMAXPROCS(0))}
	s.following.followers, s.following.backlogBytes = map[*Follower]struct{}{}, DefaultBacklogBytes
	if opts.TinyLayout {
		s.layout = tinyLayout
	}
	s.SetSync(opts.Sync)
	s.saver.wake, s.cataloguer.wake = make(chan struct{}, 1), make(chan struct{}, 1)
	s.cataloguer.tables, s.fetchers.waiting = map[uint64]*table{}, make(chan struct{}, maxFetchers)
	s.pending.unpublished = map[codec.ObjectName]struct{}{}

	// About a stripe per megabyte keeps each table small enough to sweep in one go.
	stripes := 1 << bits.Len64(uint64(min(max(opts.MemoryBytes>>20, 64), 4096)-1))
	s.stripes, s.objects = make([]stripe, stripes), make([]objectShard, stripes)
	s.listing.behind = make([]atomic.Bool, stripes)
	for i := range s.stripes {
		s.stripes[i].resize(minCells)
		s.objects[i].objects = map[uint64]*object{}
	}

	defer func() {
		if err != nil {
			err = errors.Join(err, s.closeFiles())
		}
	}()
	if s.folder == nil {
		if s.folder, err = lockFolder(opts.FS, opts.Dir); err != nil {
			return nil, err
		}
	}
	if opts.Provisional {
		if s.stage, err = s.folder.NewStage(); err != nil {
			return nil, err
		}
	}
	if s.stage != nil {
		s.dir = s.stage.dir
	}
	s.openBudget()
	s.tickRecency()
	s.recency.startedAt = s.recency.ticks.Load()
	s.space.capacity = s.capacity()
	s.journal = s.newJournal()
	if err := s.openFiles(); err != nil {
		return nil, err
	}
	// The journal must never name a database that the stored table lacks.
	if s.saver.manifest == nil {
		if err := s.Checkpoint(); err != nil {
			return nil, err
		}
	}
	s.startWorkers()
	return s, nil
}

func (s *Store) openFiles() error {
	if err := s.openDir(); err != nil {
		return err
	}
	if err := s.openTables(); err != nil {
		return fmt.Errorf("opening the tables: %w", err)
	}
	return s.loadManifest()
}

func (s *Store) startWorkers() {
	s.stop = make(chan struct{})
	s.startDiskWorkers()
	s.workers.Go(s.runSaver)
	s.workers.Go(s.keepCatalog)
	s.workers.Go(s.runDefrag)
	if s.opts.OwnsProcess {
		s.workers.Go(s.runCollector)
	}
	s.workers.Go(func() { s.every(time.Second, s.trimJournal) })
	s.workers.Go(func() { s.every(time.Second, s.syncIfDue) })
	s.workers.Go(func() { s.every(100*time.Millisecond, s.syncIfBig) })
	s.workers.Go(func() { s.every(100*time.Millisecond, s.watchResources) })
}

func (s *Store) every(period time.Duration, job func()) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			job()
		case <-s.stop:
			return
		}
	}
}

func (s *Store) syncIfDue() {
	if SyncPolicy(s.policy.Load()) == SyncNever {
		s.journal.Flush()
	} else {
		s.journal.Sync()
	}
}

// syncIfBig spreads the journal's way to the device, since reads wait behind a whole second of it.
func (s *Store) syncIfBig() {
	const big = 2 << 20
	if s.journal.Appended()-s.journal.Synced() > big {
		s.syncIfDue()
	}
}

// fatal ends the store's work for good. It does not return.
func (s *Store) fatal(err error) {
	s.stopped.Store(true)
	s.saver.progress.fire()
	s.opts.Fatal(err)
}

// Close takes a last checkpoint, which leaves nothing to replay. No transaction may be running.
func (s *Store) Close() error {
	s.leases.recall()
	s.stopWorkers()
	var err error
	if s.recovered.Load() && !s.stopped.Load() {
		s.journal.Sync()
		if err = s.Checkpoint(); outOfSpace(err) && s.stage == nil {
			s.opts.Logger.Warn("the disk has no room for a last checkpoint; the next start replays the journal")
			err = nil
		}
		if s.following.unsavedSince != 0 {
			s.saveMarks()
		}
	}
	return errors.Join(err, s.closeFiles())
}

// Abandon stops the store as a crash would, and saves nothing.
func (s *Store) Abandon() {
	s.stopped.Store(true)
	s.stopWorkers()
	_ = s.closeFiles() // Whatever state they are in, recovery must cope with it.
}

func (s *Store) stopWorkers() {
	close(s.stop)
	s.workers.Wait()
}

func (s *Store) closeFiles() (err error) {
	if s.journal != nil {
		err = s.journal.Close()
	}
	err = errors.Join(err, s.closeTables(), s.dropProvisional())
	s.budget.close()
	s.fetchers.stop()
	if s.folder != nil && s.opts.Folder == nil {
		err = errors.Join(err, s.folder.Close())
	}
	return err
}

func (s *Store) closeTables() (err error) {
	if s.db != nil {
		err = s.db.Close()
	}
	s.dropCatalog() // Until now, a compaction could add to it.
	if s.dirLock != nil {
		err = errors.Join(err, s.dirLock.Close())
	}
	s.db, s.dirLock = nil, nil
	return err
}

// Settle returns once the journal so far is with the operating system, and under SyncAlways on disk.
// It must precede any bytes that go to a client.
func (s *Store) Settle() {
	if SyncPolicy(s.policy.Load()) == SyncAlways {
		s.journal.Sync()
	} else {
		s.journal.Flush()
	}
}

// FlushJournal returns once the journal so far is with the operating system.
func (s *Store) FlushJournal() { s.journal.Flush() }

// SyncJournal returns once the journal so far is on disk.
func (s *Store) SyncJournal() { s.journal.Sync() }

// SetSync changes when the journal is synced.
func (s *Store) SetSync(p SyncPolicy) { s.policy.Store(int32(p)) }

// WatchDelays has watch told, on any goroutine, how long each piece of work took that commands may wait
// for: a "checkpoint-cut" or a "journal-sync". It must not use the store.
func (s *Store) WatchDelays(watch func(event string, took time.Duration)) {
	s.delayWatcher.Store(&watch)
}

func (s *Store) noteDelay(event string, began time.Time) {
	if watch := s.delayWatcher.Load(); watch != nil {
		(*watch)(event, time.Since(began))
	}
}

// Now is the store's clock, in Unix milliseconds.
func (s *Store) Now() int64 { return s.opts.Clock() }

// DiskReads is the figure of that name in Stats, for the price of an atomic load.
func (s *Store) DiskReads() int64 { return s.diskReads.Load() }

// Stats describes the tiers.
type Stats struct {
	MemoryBytes   int64 // the budget
	HotBytes      int64
	HotLimitBytes int64
	DirtyBytes    int64 // changed since the last checkpoint began
	CacheBytes    int64 // of Pebble's blocks
	DiskBytes     int64 // of Pebble's files
	JournalBytes  int64
	JournalOffset int64
	Checkpoints   int64
	DiskReads     int64 // of a row or a run that was not in the hot tier
	ExpiredKeys   int64
	ExpiredFields int64
	DiskStats
}

// Stats returns the present figures. The counters start at 0 with the process.
func (s *Store) Stats() Stats {
	s.filesMu.RLock()
	defer s.filesMu.RUnlock()
	m := s.db.Metrics()
	return Stats{
		MemoryBytes:   s.budget.total.Load(),
		HotBytes:      s.meter.hot.Load(),
		HotLimitBytes: s.meter.limit.Load(),
		DirtyBytes:    max(s.meter.changed.Load(), 0),
		CacheBytes:    m.BlockCache.Size,
		DiskBytes:     int64(m.DiskSpaceUsage()),
		JournalBytes:  s.journal.Size(),
		JournalOffset: s.journal.Appended(),
		Checkpoints:   int64(s.committed.Load()),
		DiskReads:     s.diskReads.Load(),
		ExpiredKeys:   s.expiredKeys.Load(),
		ExpiredFields: s.expiredFields.Load(),
		DiskStats:     s.diskStats(m),
	}
}
