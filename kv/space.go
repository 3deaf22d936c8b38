package kv

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// DiskPolicy says how much disk a store may use, and what it does at that limit.
type DiskPolicy struct {
	// MaxBytes bounds the store. With 0 it is unbounded, unless there is an Eviction:
	// then it gets half of the space that was open to it at the start.
	MaxBytes int64
	Eviction Eviction
	Samples  int64 // keys looked at for each that is evicted
	// As Redis's lfu-log-factor and lfu-decay-time.
	LFULogFactor, LFUDecayMinutes int64
}

// A shortage is the reasons for which writers are held or refused.
type shortage = uint32

const (
	atReserve shortage = 1 << iota // the file system is down to the reserve
	exhausted                      // there is no room even to journal a deletion
	atLimit                        // the data has reached the limit, and nothing can be evicted
	behind                         // eviction is well behind the writers
)

// diskSpace is what the store knows of its room on disk.
type diskSpace struct {
	shortage   atomic.Uint32
	_          [60]byte
	policy     atomic.Pointer[DiskPolicy] // nil until the store is served
	servedFrom atomic.Int64               // the journal's offset then
	capacity   int64
	limit      atomic.Int64 // in force, or 0
	free       atomic.Int64
	reserve    atomic.Int64
	// burst is the most that may be written between two checkpoints.
	burst     atomic.Int64
	slowdowns atomic.Int64
	// quietSince is when the journal last grew by more than a trickle, in Unix nanoseconds.
	quietSince atomic.Int64

	mu           sync.Mutex // orders the changes to the limit and to the file system's shortages
	defaultLimit int64
	startedFull  atomic.Bool // so the default is chosen again once there is room

	// For watchDisk alone.
	quietOffset int64
	hurried     time.Time

	ledger  ledger
	ballast ballast
	tender  tender
	victims victims
}

// dataShare is the part of a limit that live data may fill. The rest is for the journal, and for
// what awaits compaction.
func dataShare(limit int64) int64 { return limit / 5 * 4 }

// backlogWithin is how much of the journal may be kept for followers that are away.
func (d *diskSpace) backlogWithin(wanted int64) int64 {
	if limit := d.limit.Load(); limit > 0 {
		return min(wanted, limit/8)
	}
	return wanted
}

// SetDiskPolicy must follow Recover and SetObserver. Until it is first called, the store evicts
// nothing, keeps no ballast, and leaves dead rows to Pebble's own compactions.
func (s *Store) SetDiskPolicy(p DiskPolicy) {
	if s.space.policy.Swap(&p) == nil {
		s.space.servedFrom.Store(s.Offset())
	}
	s.tickRecency()
	s.space.victims.stuck.Store(false)
	s.chooseLimit()
}

func (s *Store) chooseLimit() {
	d := &s.space
	own := d.ledger.tables.Load() + s.journal.Size()
	d.mu.Lock()
	if usage, err := s.opts.FS.GetDiskUsage(s.opts.Dir); err == nil && (d.defaultLimit == 0 || d.startedFull.Load()) {
		// Space that others have taken since the last start is no reason to evict what is there.
		earlier := cmp.Or(s.notedLimit(), int64(usage.TotalBytes/2))
		d.defaultLimit = max((int64(usage.AvailBytes)+own)/2, min(own/2*3, earlier), MinDiskBytes)
		d.startedFull.Store(d.has(atReserve))
	}
	p := d.policy.Load()
	limit := p.MaxBytes
	if limit == 0 && p.Eviction != NoEviction {
		if limit = d.defaultLimit; limit != d.limit.Load() {
			s.opts.Logger.Info("maxdisk is not set, so keys are evicted at half of the space that was open to the store at the start",
				"maxdisk", limit, "policy", p.Eviction.String())
		}
	}
	changed := d.limit.Swap(limit) != limit
	d.mu.Unlock()

	s.checkRoom()
	s.applyLimit()
	if changed && limit > 0 && own > dataShare(limit) {
		s.requestCheckpoint() // Changes count once they are saved.
	}
}

// limitFile holds the default limit that was last in force. Without it a full cache could not tell its
// own data from another program's doing, and its limit would grow with each start.
const limitFile = "cairn-maxdisk"

// notedLimit returns 0 if it is not known.
func (s *Store) notedLimit() int64 {
	text, _ := readFile(s.opts.FS, s.folder.path(limitFile), 32)
	limit, _ := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 62)
	return int64(limit)
}

// noteLimit is for the tender alone.
func (s *Store) noteLimit() {
	d := &s.space
	limit := d.limit.Load()
	if limit == 0 || limit == d.tender.noted || d.policy.Load().MaxBytes != 0 || s.stage != nil || d.has(atReserve) {
		return
	}
	d.tender.noted = limit
	if err := replaceFile(s.opts.FS, s.folder.path(limitFile), fmt.Appendln(nil, limit)); err != nil {
		s.opts.Logger.Warn("cannot note the default maxdisk", "error", err)
	}
}

// startDiskWorkers follows the opening of the tables.
func (s *Store) startDiskWorkers() {
	d := &s.space
	d.ledger.reset(int64(s.db.Metrics().Table.Local.LiveSize), s.evictable(AllKeysRandom) == 0)
	d.tender.last.Store(nil)
	d.quietSince.Store(time.Now().UnixNano())
	s.checkRoom()
	s.workers.Go(s.runTender)
	s.workers.Go(s.runEviction)
}

// MinDiskBytes is the smallest limit that a store can be given.
const MinDiskBytes = 1 << 20

// capacity is the most that the store is expected to grow to.
func (s *Store) capacity() int64 {
	capacity := int64(math.MaxInt64)
	if usage, err := s.opts.FS.GetDiskUsage(s.opts.Dir); err == nil {
		capacity = int64(usage.TotalBytes)
	}
	if s.opts.MaxDiskBytes > 0 {
		capacity = min(capacity, s.opts.MaxDiskBytes)
	}
	return capacity
}

// Room is how many bytes may be written to the data folder's file system before it is down to the
// reserve. It asks the file system each time, and is never negative.
func (s *Store) Room() int64 {
	s.checkRoom()
	return max(s.space.free.Load()-s.space.reserve.Load(), 0)
}

// checkRoom asks the file system what is free, and draws the consequences. Any goroutine may call it,
// whatever locks it holds.
func (s *Store) checkRoom() {
	const leastBurst, lastBytes = 256 << 10, 32 << 10
	d := &s.space
	d.mu.Lock()
	defer d.mu.Unlock()
	free, reserve := int64(math.MaxInt64/4), int64(0)
	if usage, err := s.opts.FS.GetDiskUsage(s.opts.Dir); err == nil {
		// Enough for the journal, a checkpoint and a compaction, all of which shrink with the space.
		ample := 2*segmentBytes + min(s.meter.limit.Load(), 1<<30) + 12*s.targetTableBytes()
		free = int64(usage.AvailBytes)
		reserve = max(min((free+d.ledger.tables.Load())/6, ample), min(int64(usage.TotalBytes/8), 16<<20))
	}
	d.free.Store(free)
	d.reserve.Store(reserve)
	burst := max(free/12, leastBurst)
	if limit := d.limit.Load(); limit > 0 {
		burst = min(burst, max(limit/32, leastBurst/4))
	}
	d.burst.Store(burst)

	was := s.diskFull.Load()
	full := free < reserve || was && free < reserve+reserve/16
	s.diskFull.Store(full)
	d.mark(atReserve, full)
	d.mark(exhausted, free+d.ballast.runway.Load()+d.ballast.spendable.Load() < lastBytes)
	switch {
	case full && !was:
		s.opts.Logger.Error("the disk is nearly full: refusing writes that add data", "free_bytes", free, "reserve_bytes", reserve)
	case was && !full:
		s.opts.Logger.Info("the disk has room again: accepting writes")
	}
}

// mark sets or clears a shortage, and reports whether that was a change.
func (d *diskSpace) mark(which shortage, on bool) bool {
	switch {
	case d.has(which) == on:
		return false
	case on:
		d.shortage.Or(which)
	default:
		d.shortage.And(^which)
	}
	return true
}

func (d *diskSpace) has(which shortage) bool { return d.shortage.Load()&which != 0 }

// watchDisk runs ten times a second.
func (s *Store) watchDisk() {
	const trickle, hurry = 64 << 10, 250 * time.Millisecond
	d, now, offset := &s.space, time.Now(), s.journal.Appended()
	s.checkRoom()
	if d.startedFull.Load() && !d.has(atReserve) {
		s.chooseLimit()
	}
	s.journal.LimitSegments(d.burst.Load())
	if offset-d.quietOffset > trickle || offset < d.quietOffset {
		d.quietOffset = offset
		d.quietSince.Store(now.UnixNano())
	}
	// Deletions make room only once they are saved.
	if d.has(atReserve|atLimit) && offset != s.meter.cutOffset.Load() && now.Sub(d.hurried) > hurry && s.saver.failure.Load() == nil {
		d.hurried = now
		s.requestCheckpoint()
	}
}

// quiet reports whether next to nothing has been written for a while.
func (d *diskSpace) quiet() bool {
	return time.Now().UnixNano()-d.quietSince.Load() > int64(2*time.Second)
}

// lacksRoom reports whether a command of this mode must be refused.
func (tx *Tx) lacksRoom(mode Mode) bool {
	switch short := tx.store.space.shortage.Load(); {
	case tx.replay:
		return false
	case mode&Grow == 0:
		return short&exhausted != 0 && mode&(Write|Optional) == Write
	case short&(atReserve|atLimit|exhausted) != 0:
		return true
	}
	size := 0
	for _, arg := range tx.command {
		size += len(arg)
	}
	return !tx.store.Claim(int64(size))
}

// Claim reports whether the disk can take a write of this size at once, and if so counts it as written.
func (s *Store) Claim(bytes int64) bool {
	const small = 32 << 10 // The reserve takes care of these.
	d := &s.space
	// It goes to the journal, and then to a table.
	if bytes <= small || d.free.Add(-2*bytes) >= d.reserve.Load()/2 {
		return true
	}
	s.checkRoom()
	return d.free.Load()-2*bytes >= d.reserve.Load()/2
}

// awaitRoom refuses a writer for lack of disk, or holds it while eviction catches up. No lock may be held.
func (tx *Tx) awaitRoom() {
	if d := &tx.store.space; d.has(behind) && tx.mode&(Grow|Alone) != 0 && !tx.replay {
		d.slowdowns.Add(1)
		patience := time.After(time.Second)
		for progress := d.victims.progress.next(); d.has(behind) && patience != nil; progress = d.victims.progress.next() {
			select {
			case <-progress:
			case <-patience:
				patience = nil
			}
		}
	}
	if tx.lacksRoom(tx.mode) {
		panic(unwind{ErrDiskFull})
	}
}

// applyLimit compares the live data with the limit.
func (s *Store) applyLimit() {
	d := &s.space
	d.mu.Lock()
	defer d.mu.Unlock()
	excess, p := d.excess(), d.policy.Load()
	if s.IsReplica() {
		excess = 0 // It holds what its primary does.
	}
	evicts := p != nil && p.Eviction != NoEviction && !d.victims.stuck.Load()
	if d.mark(behind, evicts && excess > d.limit.Load()/16) {
		d.victims.progress.fire()
	}
	if evicts && excess > 0 {
		d.victims.wanted.fire()
	}
	switch full := excess > 0 && !evicts; {
	case !d.mark(atLimit, full):
	case full:
		s.opts.Logger.Error("the store has reached maxdisk: refusing writes that add data", "maxdisk", d.limit.Load())
	default:
		s.opts.Logger.Info("the store no longer refuses writes for maxdisk")
	}
}

// excess is the bytes by which live data is over its share of the limit. It is negative while there is room.
func (d *diskSpace) excess() int64 {
	limit := d.limit.Load()
	if limit == 0 {
		return math.MinInt64
	}
	return d.ledger.liveBytes() - dataShare(limit)
}

// outOfSpace reports whether an error is a full disk's, or a full quota's.
func outOfSpace(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// DiskStats is the part of Stats that concerns disk space and the tiers' success.
type DiskStats struct {
	HotHits, HotMisses     int64 // lookups of a key that memory answered, and that read the disk
	CacheHits, CacheMisses int64 // of Pebble's blocks
	CompactionDebtBytes    int64
	// DiskUsedBytes is what counts against the limit: live data, and a quarter more as room to work in.
	DiskUsedBytes    int64
	DiskDeadBytes    int64 // of Pebble's files, that await compaction
	DiskLimitBytes   int64 // 0 for none
	DiskFreeBytes    int64
	DiskReserveBytes int64
	DiskFull         bool // writes that add data are refused
	EvictedKeys      int64
	WriteSlowdowns   int64 // times that a writer was delayed
	DamagedTables    int64
}

func (s *Store) diskStats(m *pebble.Metrics) DiskStats {
	d, lookups, misses := &s.space, int64(0), s.keyReads.Load()
	for i := range s.stripes {
		lookups += s.stripes[i].lookups.Load()
	}
	live := d.ledger.liveBytes()
	return DiskStats{
		HotHits: max(lookups-misses, 0), HotMisses: misses,
		CacheHits: m.BlockCache.Hits, CacheMisses: m.BlockCache.Misses,
		CompactionDebtBytes: int64(m.Compact.EstimatedDebt),
		DiskUsedBytes:       live + live/4, DiskDeadBytes: d.ledger.deadBytes(),
		DiskLimitBytes: d.limit.Load(), DiskFreeBytes: max(d.free.Load(), 0), DiskReserveBytes: d.reserve.Load(),
		DiskFull: d.has(atReserve | atLimit), EvictedKeys: d.victims.count.Load(),
		WriteSlowdowns: d.slowdowns.Load(), DamagedTables: s.health.damagedTables(),
	}
}
