package kv

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sort"
	"sync/atomic"
	"time"
)

// Pebble compacts to keep its levels in shape, so a store that is not written to keeps its dead rows
// for good. The tender compacts once they are a fair share of the tables, which makes its work
// proportional to what it frees.
type tender struct {
	wake    signal
	last    atomic.Pointer[survey]
	resting atomic.Bool // after a pass that could not free what it should have
	noted   int64       // the limit in limitFile
}

// survey is the tables at one moment.
type survey struct {
	count              int
	bytes, bottomBytes int64
	rowBytes           int64 // before compression
	deletedBytes       int64 // Pebble's own guess of what tombstones cover
	ratio              float64
	complete           bool // Pebble has read the statistics of every table
	// regions cut the keys into ranges that are each small enough to compact in the space at hand.
	regions []region
}

type region struct {
	start []byte
	bytes int64 // at the bottom level
	gain  int64 // a guess at what compacting it frees; 0 if nothing lies above the bottom
}

func (v *survey) regionOf(key []byte) int {
	return sort.Search(len(v.regions), func(i int) bool { return bytes.Compare(v.regions[i].start, key) > 0 }) - 1
}

func (s *Store) surveyTables() (*survey, error) {
	levels, err := s.db.SSTables()
	if err != nil {
		return nil, err
	}
	v := &survey{complete: true, regions: []region{{}}}
	var dataBytes, dataRowBytes int64
	for _, level := range levels {
		for i := range level {
			size, stats := int64(level[i].Size), &level[i].TableStats
			rows := int64(stats.RawKeySize + stats.RawValueSize)
			v.count, v.bytes, v.rowBytes = v.count+1, v.bytes+size, v.rowBytes+rows
			v.deletedBytes += int64(stats.PointDeletionsBytesEstimate + stats.RangeDeletionsBytesEstimate)
			v.complete = v.complete && stats.NumEntries > 0
			if stats.NumDeletions < stats.NumEntries/4 {
				dataBytes, dataRowBytes = dataBytes+size, dataRowBytes+rows
			}
		}
	}
	if dataRowBytes > 0 {
		v.ratio = float64(dataBytes) / float64(dataRowBytes)
	}

	bottom := len(levels) - 1
	stride := max(v.bytes/24, 8*s.targetTableBytes())
	for _, t := range levels[bottom] {
		if v.regions[len(v.regions)-1].bytes >= stride {
			v.regions = append(v.regions, region{start: bytes.Clone(t.Smallest.UserKey)})
		}
		v.regions[len(v.regions)-1].bytes += int64(t.Size)
		v.bottomBytes += int64(t.Size)
	}
	for _, t := range slices.Concat(levels[:bottom]...) {
		under := v.regions[v.regionOf(t.Smallest.UserKey) : v.regionOf(t.Largest.UserKey)+1]
		gain := t.Size + t.TableStats.PointDeletionsBytesEstimate + t.TableStats.RangeDeletionsBytesEstimate
		for i := range under {
			under[i].gain += int64(gain)/int64(len(under)) + 1
		}
	}
	return v, nil
}

// takeStock surveys the tables, and brings the ledger up to date. See reconcile for compactedAt.
// Unless it is impatient, it leaves a ledger closed until the survey is complete.
func (s *Store) takeStock(compactedAt int64, impatient bool) (*survey, error) {
	d := &s.space
	d.ledger.settling.Lock()
	defer d.ledger.settling.Unlock()
	d.ledger.stale.Store(false)
	v, err := s.surveyTables()
	if err != nil {
		return nil, err
	}
	if opened, _, _ := d.ledger.state(); opened || v.complete || impatient {
		d.ledger.reconcile(v, compactedAt)
	}
	if !v.complete {
		d.ledger.stale.Store(true)
	}
	d.tender.last.Store(v)
	s.applyLimit()
	return v, nil
}

// fences are the keys at which a checkpoint ends a table. A few tombstones in one wide table would
// otherwise make for a compaction that needs room for a second copy of all that lies under them.
func (s *Store) fences() (keys [][]byte) {
	d := &s.space
	if v := d.tender.last.Load(); v != nil && (v.bytes > d.free.Load()/4 || d.limit.Load() > 0 && v.bytes > d.limit.Load()/4) {
		for _, r := range v.regions[1:] {
			keys = append(keys, r.start)
		}
	}
	return keys
}

// pressed reports whether dead rows stand in the way of writes, or will once slack more bytes are written.
func (d *diskSpace) pressed(slack int64) bool {
	const least = 64 << 10
	tables, limit := d.ledger.tables.Load(), d.limit.Load()
	if d.ledger.deadBytes() < max(tables/16, least) {
		return false
	}
	return limit > 0 && tables+slack > limit-limit/16 || d.free.Load()-slack < d.reserve.Load()+d.reserve.Load()/4
}

// tight reports whether there is no room for a second copy of the tables.
func (d *diskSpace) tight() bool {
	tables, limit := d.ledger.tables.Load(), d.limit.Load()
	return tables > d.free.Load() || limit > 0 && tables > limit/2
}

// crowded reports whether a checkpoint should wait for the tender.
func (d *diskSpace) crowded() bool {
	return d.policy.Load() != nil && !d.tender.resting.Load() && !d.has(atReserve|atLimit) && d.pressed(0)
}

func (s *Store) runTender() {
	const (
		period, statsPatience = 250 * time.Millisecond, 10 * time.Second
		timePerTable          = 100 * time.Microsecond // keeps the surveys of a big store rare
		busyPause, rest       = 30 * time.Second, 5 * time.Second
	)
	d, stop := &s.space, s.stop
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	s.workers.Go(func() {
		<-stop
		cancel()
	})
	began := time.Now()
	passed, restUntil, v := began, began, &survey{}
	for pause := time.Millisecond; ; pause = min(2*pause, period) {
		select {
		case <-ctx.Done():
			return
		case <-d.tender.wake.next():
		case <-time.After(pause):
		}
		if s.flattenStairs(ctx); d.policy.Load() == nil {
			continue
		}
		if d.ledger.stale.Load() {
			next, err := s.takeStock(-1, time.Since(began) > statsPatience)
			if err != nil {
				continue
			}
			v = next
		}
		s.keepBallast(v.count)
		s.noteLimit()
		if d.has(atReserve) && s.JournalStart() < s.saver.offset.Load()-d.burst.Load() {
			s.dropBacklog()
		}
		d.tender.resting.Store(time.Now().Before(restUntil))
		if opened, _, _ := d.ledger.state(); opened && !d.tender.resting.Load() && d.worthCompacting(v, time.Since(passed) > busyPause) {
			start := time.Now()
			if !s.reclaim(ctx) {
				restUntil = time.Now().Add(max(rest, 10*time.Since(start)))
			}
			passed = time.Now()
		}
		sleep(ctx, time.Duration(v.count)*timePerTable)
	}
}

// flattenStairs compacts a level 0 that holds checkpoints back, if Pebble sees no need to. Appends leave
// tables that each overlap only the one before. Each takes a sublevel, but Pebble goes by the deepest overlap.
func (s *Store) flattenStairs(ctx context.Context) {
	stuck := func() bool {
		m := s.db.Metrics()
		return m.Levels[0].Sublevels >= maxSublevels && m.Compact.NumInProgress == 0 && !s.health.ailing()
	}
	if !stuck() {
		return
	}
	levels, err := s.db.SSTables()
	if err != nil {
		return
	}
	for _, t := range slices.Backward(levels[0]) {
		// One key takes with it all of level 0 that overlaps, and little else. Pebble logs a failure.
		key := t.Smallest.UserKey
		if s.compact(ctx, key, slices.Concat(key, []byte{0})) != nil || !stuck() {
			return
		}
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// worthCompacting asks for more dead rows while the store is being written to, since Pebble then compacts too.
func (d *diskSpace) worthCompacting(v *survey, rested bool) bool {
	const least = 256 << 10
	dead := d.ledger.deadBytes()
	if d.quiet() && v.bytes > v.bottomBytes {
		dead = max(dead, v.deletedBytes)
	}
	return d.pressed(2*d.burst.Load()) || dead >= least && (d.quiet() && dead >= v.bytes/5 || rested && dead >= v.bytes/2)
}

// reclaim compacts the regions down to the bottom level, those with most to gain first, until little is
// dead. It reports whether nothing was in its way.
func (s *Store) reclaim(ctx context.Context) bool {
	d, before := &s.space, s.db.Metrics().Snapshots
	_, _, died := d.ledger.state()
	v, err := s.takeStock(-1, true) // It must show all that has died so far.
	if err != nil {
		return false
	}
	order := make([]int, len(v.regions))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(v.regions[b].gain, v.regions[a].gain) })

	unhindered := true
	for _, i := range order {
		if v.regions[i].gain == 0 {
			break
		}
		end := bytes.Repeat([]byte{0xFF}, 5) // past every section
		if i+1 < len(v.regions) {
			end = v.regions[i+1].start
		}
		began := time.Now()
		if err := s.compact(ctx, v.regions[i].start, end); ctx.Err() != nil {
			return false
		} else if err != nil {
			unhindered = false // Pebble has logged it, and other regions may fare better.
		}
		now, err := s.takeStock(-1, true)
		if err != nil {
			return false
		}
		if unhindered && max(d.ledger.deadBytes(), now.deletedBytes) < now.bytes/32 {
			return true
		}
		if !d.quiet() && !d.pressed(2*d.burst.Load()) {
			sleep(ctx, time.Since(began))
		}
	}
	// A snapshot keeps dead rows, which must not come to count as live.
	after := s.db.Metrics().Snapshots
	if !unhindered || after.PinnedKeys != before.PinnedKeys || before.Count > 0 && after.Count > 0 && after.EarliestSeqNum == before.EarliestSeqNum {
		return false
	}
	_, err = s.takeStock(died, true)
	return err == nil
}
