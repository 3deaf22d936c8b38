package kv

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
)

// Shipment is the files of the tables at one cut of the journal. Put into a Stage, they are a store.
type Shipment struct {
	job
	Origin
	Format int // the store's
	Files  []ShippedFile

	links   *Stage
	journal *Follower
	closed  sync.Once
}

// ShippedFile is one of a Shipment's files. Those whose names end in .sst never change.
type ShippedFile struct {
	Name string
	Size int64
}

// TableReader reads a shipped file.
type TableReader interface {
	io.ReadCloser
	io.ReaderAt
}

// Ship takes a checkpoint and returns its files. They, and the journal that follows them, are kept
// until Close. It must not be called inside Run.
func (s *Store) Ship(ctx context.Context) (_ *Shipment, err error) {
	sh := &Shipment{Format: s.Format()}
	if sh.job, err = s.startJob(ctx); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			sh.Close()
		}
	}()
	if sh.journal, err = s.HoldJournal(); err != nil {
		return nil, err
	}
	if sh.links, err = s.folder.NewStage(); err != nil {
		return nil, err
	}
	if sh.Origin, err = s.link(sh.links); err != nil {
		return nil, err
	}
	sh.journal.at.Store(sh.Offset)
	files := s.opts.FS
	names, err := files.List(sh.links.tables())
	slices.Sort(names)
	for _, name := range names {
		info, err := files.Stat(files.PathJoin(sh.links.tables(), name))
		if err != nil {
			return nil, err
		}
		sh.Files = append(sh.Files, ShippedFile{name, info.Size()})
	}
	return sh, err
}

// CloneTo fills an empty stage with the data as it is, by hard links. It must not be called inside Run.
func (s *Store) CloneTo(st *Stage) error {
	_, err := s.link(st)
	return err
}

func (s *Store) link(st *Stage) (Origin, error) {
	if err := s.Checkpoint(); err != nil {
		return Origin{}, err
	}
	s.saver.mu.Lock()
	defer s.saver.mu.Unlock()
	m, err := readManifest(s.db)
	if err != nil {
		return Origin{}, err
	}
	return s.originOf(m), s.db.Checkpoint(st.tables())
}

// Open opens one of the Files.
func (sh *Shipment) Open(name string) (TableReader, error) {
	if _, found := slices.BinarySearchFunc(sh.Files, name, func(f ShippedFile, name string) int { return strings.Compare(f.Name, name) }); !found {
		return nil, errors.New("the shipment has no such file")
	}
	files := sh.store.opts.FS
	return files.Open(files.PathJoin(sh.links.tables(), name))
}

// Close lets the store reclaim the files. It may be called again.
func (sh *Shipment) Close() {
	sh.closed.Do(func() {
		if sh.links != nil {
			if err := sh.links.Discard(); err != nil {
				sh.store.opts.Logger.Warn("cannot remove the links to shipped tables; the next start will", "error", err)
			}
		}
		if sh.journal != nil {
			sh.journal.Close()
		}
		sh.end()
	})
}
