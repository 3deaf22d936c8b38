package kv

import (
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"slices"

	"github.com/cairndb/cairn/codec"
	"github.com/cairndb/cairn/kv/journal"
)

const segmentBytes = 32 << 20

// loadManifest takes up the state of the last checkpoint, or makes a new store's first one.
func (s *Store) loadManifest() error {
	m, err := s.readManifest()
	if err != nil {
		return err
	}
	created := m == nil
	if created {
		if segments, err := journal.Segments(s.opts.FS, s.path(journalDir)); err != nil {
			return err
		} else if len(segments) > 0 {
			return fmt.Errorf("%s has a journal, but the tables in %s are gone", s.opts.Dir, tablesDir)
		}
		m = &codec.Manifest{Seed: mathrand.Uint64(), NextSpace: 1}
		_, _ = rand.Read(m.History[:]) // It never fails.
	}

	s.history, s.memberSeed, s.nextSpace = m.History, m.Seed, m.NextSpace
	s.nextObject.Store(m.NextObject)
	s.functions.Store(&m.Functions)
	s.loadKeyspaces(m.Databases)
	for _, name := range m.Unpublished {
		s.deleteObject(name)
	}
	for i := range m.Trims {
		s.addTrim(&m.Trims[i])
	}
	size := int64(segmentBytes)
	if s.opts.TinyLayout {
		size = 1 << 10
	}
	s.journal = journal.New(journal.Options{
		FS: s.opts.FS, Dir: s.path(journalDir), Salt: codec.Checksum(0, m.History[:]),
		SegmentBytes: size, Clock: s.opts.Clock, Fatal: s.fatal,
	})
	s.journal.Replayed(m.Offset, m.Selected)
	s.meter.cutOffset.Store(m.Offset)
	if !created {
		s.saver.manifest = codec.AppendManifest(nil, m)
	}
	// The journal must never name a database that the stored table lacks.
	if len(m.Databases) < s.Databases() {
		return s.Checkpoint()
	}
	return nil
}

func (s *Store) readManifest() (m *codec.Manifest, err error) {
	err = attempt(func() {
		disk{s.db}.get(codec.ManifestSection(nil), nil, func(value []byte) {
			var err error
			m, err = codec.DecodeManifest(value)
			must(err)
		})
	})
	return m, err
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
		return apply(command)
	})
	if err = errors.Join(err, s.dropSurplusDatabases()); err != nil {
		return err
	}
	s.recovered = true
	return nil
}

// replayed notes that the command that Recover is applying has taken effect.
func (s *Store) replayed(db int) { s.journal.Replayed(s.replayEnd, db) }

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
