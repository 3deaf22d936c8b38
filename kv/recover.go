package kv

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/cairndb/cairn/codec"
	"github.com/cairndb/cairn/kv/journal"
)

const segmentBytes = 32 << 20

// loadManifest takes up the state of the last checkpoint, or of a new store.
func (s *Store) loadManifest() error {
	m, err := readManifest(s.db)
	if err != nil {
		return err
	}
	if m == nil {
		if segments, err := journal.Segments(s.opts.FS, s.path(journalDir)); err != nil {
			return err
		} else if len(segments) > 0 {
			return fmt.Errorf("%s has a journal, but the tables in %s are gone", s.opts.Dir, tablesDir)
		}
		m = &codec.Manifest{Seed: mathrand.Uint64(), NextSpace: 1, Order: orderOf(s.opts.Slotted)}
		_, _ = rand.Read(m.History[:]) // It never fails.
	}
	if err := s.loadOrder(m); err != nil {
		return err
	}

	s.history, s.memberSeed, s.nextSpace = m.History, m.Seed, m.NextSpace
	s.nextObject.Store(m.NextObject)
	s.functions.Store(&m.Functions)
	s.opts.Databases = cmp.Or(s.opts.Databases, len(m.Databases), 16)
	s.loadKeyspaces(m)
	s.loadParked(m.Parked)
	for _, name := range m.Unpublished {
		s.deleteObject(name)
	}
	for i := range m.Trims {
		s.addTrim(&m.Trims[i])
	}
	s.saver.offset.Store(m.Offset)
	s.meter.cutOffset.Store(m.Offset)
	encoded := codec.AppendManifest(nil, m)
	if s.saver.manifestBytes = len(encoded); len(m.Databases) == s.Databases() {
		s.saver.manifest = encoded
	}
	s.journal.SetPowered(s.sameBoot())
	return s.journal.Reset(s.path(journalDir), s.salt(), m.Offset, m.Selected)
}

func (s *Store) salt() uint32 { return codec.Checksum(0, s.history[:]) }

func (s *Store) newJournal() *journal.Journal {
	size := int64(segmentBytes)
	if s.opts.TinyLayout {
		size = 1 << 10
	}
	return journal.New(journal.Options{
		FS: insistentFS{s.opts.FS, s}, SegmentBytes: size, Clock: s.opts.Clock, Fatal: s.fatal,
		Synced: func(began time.Time) { s.noteDelay("journal-sync", began) },
	})
}

func readManifest(tables pebble.Reader) (m *codec.Manifest, err error) {
	// Unlike an iterator, Get opens no table older than the row's, which might be damaged.
	section := codec.ManifestSection(nil)
	raw, closer, err := tables.Get(section)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, &StorageError{Err: err}
	}
	err = attempt(func() {
		_, value := disk{tables}.decode(section, nil, raw)
		m, err = codec.DecodeManifest(value)
		must(err)
	})
	return m, errors.Join(err, closer.Close())
}

// Recover brings the store up to the end of its journal. It hands apply each command past the last
// checkpoint, as RESP and starting with a SELECT but with no MULTI or EXEC,
// to be run on a NewReplayTx. An error stops it.
func (s *Store) Recover(apply func(command []byte) error) error {
	if err := s.resumeTrims(); err != nil {
		return err
	}
	offset, selected := s.journal.Position()
	pendingSelect := journal.AppendSelect(nil, selected)
	err := s.journal.Recover(offset, selected, func(command []byte, end int64) error {
		// A frame is whole or absent, and a checkpoint in the middle of one leaves the rest to replay.
		if journal.IsBracket(command) {
			return nil
		}
		if pendingSelect != nil {
			if err := apply(pendingSelect); err != nil {
				return err
			}
			pendingSelect = nil
		}
		s.replayEnd = end
		s.SetReplayTime(s.journal.ReplayTime())
		return apply(command)
	})
	if err != nil {
		return err
	}
	return s.finishRecovery()
}

// SetReplayTime says when the commands that are replayed from now on first ran. 0 is the present.
func (s *Store) SetReplayTime(ms int64) { s.replayMs.Store(ms) }

func (s *Store) finishRecovery() error {
	s.SetReplayTime(0)
	s.noteBoot()
	s.following.mu.Lock()
	err := s.openLineage()
	if s.following.mu.Unlock(); err != nil {
		return err
	}
	if err := s.switchOrder(); err != nil {
		return err
	}
	if err := s.dropSurplusDatabases(); err != nil {
		return err
	}
	s.recovered.Store(true)
	return nil
}

// replayed notes that the command that Recover is applying has taken effect.
func (s *Store) replayed(db int) {
	if !s.recovered.Load() {
		s.journal.Replayed(s.replayEnd, db)
	}
}

// dropSurplusDatabases follows a start with fewer databases than before. It refuses to hide keys.
func (s *Store) dropSurplusDatabases() error {
	spaces, want := s.keyspaces(), s.opts.Databases
	if len(spaces) == want {
		return nil
	}
	for db, space := range slices.Backward(spaces) {
		if db >= want && space.keys.Load() > 0 {
			return fmt.Errorf("database %d holds keys, but databases is %d: set it to %d or more", db, want, db+1)
		}
	}
	// Were the stream left in a database that is going, the next recovery could not select it.
	s.journal.Append(0, &journal.Record{})
	if err := s.Checkpoint(); err != nil {
		return err
	}
	s.gate.lock()
	spaces = spaces[:want]
	s.spaces.Store(&spaces)
	s.gate.unlock()
	return s.Checkpoint()
}
