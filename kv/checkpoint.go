package kv

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/cairndb/cairn/codec"
)

// pending is what the next checkpoint saves, other than the stripes' dirty entries.
type pending struct {
	mu          sync.Mutex
	objects     []*objectChanges
	spans       []codec.Span // to delete, from under the checkpoint's own rows
	deadObjects []codec.ObjectName
	deadSpaces  []uint32
	unpublished map[codec.ObjectName]struct{}
	trims       []*codec.Trim
	parked      map[parkingPlace]*entry
}

// spanBytes is about what a pending range delete takes.
const spanBytes = 128

func (s *Store) deleteSpan(span codec.Span) {
	s.pending.mu.Lock()
	defer s.pending.mu.Unlock()
	s.pending.spans = append(s.pending.spans, span)
}

// deleteRange deletes a section's rows with keys in [start, end), and their further parts if asked to.
func (s *Store) deleteRange(section, start, end []byte, parts bool) {
	s.deleteSpan(codec.Span{Start: slices.Concat(section, start), End: slices.Concat(section, end)})
	if parts {
		s.deleteRange(codec.PartSection(section), start, end, false)
	}
}

// deleteParts deletes the further parts of a long row.
func (s *Store) deleteParts(section, key []byte) { s.deleteSpan(partSpan(section, key)) }

func partSpan(section, key []byte) codec.Span {
	return codec.PrefixSpan(codec.PartPrefix(section, codec.StoredKey(key)))
}

func (s *Store) deleteObject(name codec.ObjectName) {
	s.pending.mu.Lock()
	defer s.pending.mu.Unlock()
	s.pending.deadObjects = append(s.pending.deadObjects, name)
}

func (s *Store) deleteKeyspace(id uint32) {
	s.pending.mu.Lock()
	defer s.pending.mu.Unlock()
	s.pending.deadSpaces = append(s.pending.deadSpaces, id)
}

// setUnpublished says whether an object is one that no key names, which recovery must delete.
func (s *Store) setUnpublished(name codec.ObjectName, unpublished bool) {
	s.pending.mu.Lock()
	defer s.pending.mu.Unlock()
	if unpublished {
		s.pending.unpublished[name] = struct{}{}
	} else {
		delete(s.pending.unpublished, name)
	}
}

// checkpoint is the changes of one epoch: an exact cut of the journal.
type checkpoint struct {
	epoch       uint32
	offset      int64
	manifest    []byte
	entries     [][]dirtyEntry
	objects     []*objectChanges
	spans       []codec.Span
	deadObjects []codec.ObjectName
	deadSpaces  []uint32
	// whole has it written as one table. That starts at the first of all rows, so Pebble can place it
	// without reading any other, which may be damaged.
	whole bool
}

// saver takes the checkpoints, one at a time.
type saver struct {
	mu            sync.Mutex
	unsaved       *checkpoint  // cut, but not yet committed
	manifest      []byte       // of the last cut
	manifestBytes int          // its length, or that of the stored one
	keys          atomic.Int64 // at the last cut
	offset        atomic.Int64 // of the last that committed

	wake      chan struct{}
	requested atomic.Bool
	busy      atomic.Bool
	failure   atomic.Pointer[error] // of the last attempt
	progress  signal                // fires after each cut and each attempt
}

func (s *Store) requestCheckpoint() {
	if !s.saver.requested.Load() && !s.saver.requested.Swap(true) {
		nudge(s.saver.wake)
	}
}

func (s *Store) runSaver() {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	last := time.Now()
	freeThen := int64(-1) // after a checkpoint that did not fit
	for {
		select {
		case <-s.stop:
			return
		case <-s.saver.wake:
		case <-ticker.C:
			if s.saver.failure.Load() == nil && time.Since(last) < s.patience() {
				continue
			}
			s.saver.requested.Store(true)
		}
		// Trying again would only fill the disk to its last byte again.
		const retry, more = 15 * time.Second, 32 << 10
		if !s.saver.requested.Load() || freeThen >= 0 && s.space.free.Load() < freeThen+more && time.Since(last) < retry {
			continue
		}
		s.saver.busy.Store(true)
		s.awaitCompactions()
		err := s.Checkpoint()
		if err != nil && !s.stopped.Load() {
			s.opts.Logger.Error("a checkpoint failed and will be tried again; the journal holds its changes", "error", err)
		}
		if freeThen = -1; outOfSpace(err) {
			s.checkRoom()
			freeThen = s.space.free.Load()
			s.dropBallast()
		}
		last = time.Now()
	}
}

// patience is how long changes may wait when nothing calls for a checkpoint. It is short if one would
// give disk space back.
func (s *Store) patience() time.Duration {
	const worthwhile = 128 << 10
	unsaved := max(s.meter.changed.Load(), s.journal.Appended()-s.meter.cutOffset.Load())
	if s.space.quiet() && unsaved > worthwhile {
		return time.Second
	}
	s.pending.mu.Lock()
	defer s.pending.mu.Unlock()
	if saved := s.saver.keys.Load(); len(s.pending.deadSpaces)+len(s.pending.deadObjects)+len(s.pending.spans) > 0 ||
		s.evictable(AllKeysRandom) < saved-saved/8 {
		return 5 * time.Second
	}
	return time.Minute
}

// Checkpoint saves all changes so far to Pebble. It must not be called inside Run.
// If it fails, the changes stay in memory and in the journal, and the next call takes them up.
func (s *Store) Checkpoint() (err error) {
	sv := &s.saver
	sv.mu.Lock()
	defer sv.mu.Unlock()
	sv.busy.Store(true)
	defer func() {
		if sv.failure.Store(nil); err != nil {
			sv.failure.Store(&err)
		}
		sv.busy.Store(false)
		sv.progress.fire()
	}()
	if err := s.save(); err != nil {
		return err
	}
	sv.unsaved = s.cut()
	sv.progress.fire()
	return s.save()
}

// cut stops all commands for as long as it takes to start a new epoch. It returns nil if there is
// nothing to save.
func (s *Store) cut() *checkpoint {
	s.passGate(s.gate.lock, s.gate.unlock)
	defer s.noteDelay("checkpoint-cut", time.Now())
	defer s.gate.unlock()
	p := &s.pending
	p.mu.Lock()
	defer p.mu.Unlock()

	m := s.manifest()
	c := &checkpoint{
		epoch: s.epoch, offset: m.Offset, manifest: codec.AppendManifest(nil, m),
		objects: p.objects, spans: p.spans, deadObjects: p.deadObjects, deadSpaces: p.deadSpaces,
	}
	p.objects, p.spans, p.deadObjects, p.deadSpaces = nil, nil, nil, nil
	for i := range s.stripes {
		st := &s.stripes[i]
		if st.frozen, st.dirty = st.dirty, (dirtyList{}); len(st.frozen.items) > 0 {
			c.entries = append(c.entries, st.frozen.items)
		}
	}
	s.meter.startEpoch(m.Offset)
	s.saver.keys.Store(s.evictable(AllKeysRandom))
	s.saver.requested.Store(false)
	if len(c.entries)+len(c.objects)+len(c.deadObjects) == 0 && bytes.Equal(c.manifest, s.saver.manifest) {
		return nil
	}
	s.listing.startEpoch()
	if codec.HasParts(0, s.saver.manifestBytes) {
		c.spans = append(c.spans, partSpan(codec.ManifestSection(nil), nil))
	}
	s.saver.manifest, s.saver.manifestBytes = c.manifest, len(c.manifest)
	s.epoch++
	return c
}

// manifest needs the gate alone, and the lock on pending.
func (s *Store) manifest() *codec.Manifest {
	m := &codec.Manifest{History: s.history, Seed: s.memberSeed, NextSpace: s.nextSpace, NextObject: s.nextObject.Load()}
	m.Functions, m.Order = *s.functions.Load(), s.order
	m.Offset, m.Selected = s.journal.Position()
	for _, k := range s.keyspaces() {
		if m.Databases = append(m.Databases, k.describe()); s.order == codec.BySlot {
			m.Slots = append(m.Slots, k.slots.describe())
		}
	}
	m.Parked = s.describeParked()
	m.Unpublished = slices.SortedFunc(maps.Keys(s.pending.unpublished), compareObjects)
	for _, trim := range s.pending.trims {
		m.Trims = append(m.Trims, *trim)
	}
	return m
}

func compareObjects(a, b codec.ObjectName) int {
	return cmp.Or(cmp.Compare(a.Space, b.Space), cmp.Compare(a.Object, b.Object))
}

// save commits the checkpoint that has been cut, if any, and unpins what it holds.
func (s *Store) save() error {
	c := s.saver.unsaved
	if s.stopped.Load() {
		return errStopped
	}
	if c == nil {
		return nil
	}
	for _, changes := range c.objects {
		changes.obj.mu.Lock()
		changes.seal()
		changes.obj.mu.Unlock()
	}
	firstDue, err := s.ingest(c)
	if pebble.IsCorruptionError(err) && !c.whole {
		c.whole = true
		firstDue, err = s.ingest(c)
	}
	if err != nil {
		return fmt.Errorf("saving a checkpoint: %w", err)
	}
	s.saver.unsaved = nil
	s.dueCursor.rewind(firstDue)
	s.catalogCheckpoint(c.epoch)
	s.committed.Store(c.epoch)
	nudge(s.cataloguer.wake)

	for i := range s.stripes {
		s.withStripe(i, func(st *stripe) { st.frozen = dirtyList{} })
	}
	s.listing.dropFrozen()
	for _, changes := range c.objects {
		o := changes.obj
		o.mu.Lock()
		if o.changes == changes {
			o.changes = nil
		}
		o.mu.Unlock()
	}
	s.meter.hot.Add(-s.meter.retained.Swap(0))
	s.saver.offset.Store(c.offset)
	s.trimJournal()
	s.applyLimit()
	s.space.tender.wake.fire()
	return nil
}
