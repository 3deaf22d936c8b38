package kv

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairndb/cairn/kv/journal"
)

const (
	stagePrefix = "cairn-stage-"
	// nextDir is a stage that is to replace the store. Whoever finds it finishes the job.
	nextDir = "cairn-next"
)

// Stage is a second store that is put together inside the data folder, and then takes the first
// one's place in one step. Until then a failure or a kill leaves the folder's store as it was.
type Stage struct {
	folder  *Folder
	dir     string
	sealed  bool
	slotted bool // once it is sealed
}

// NewStage makes an empty stage. Discard must follow, also after it is installed.
func (f *Folder) NewStage() (*Stage, error) {
	st := &Stage{folder: f, dir: f.path(stagePrefix + strconv.FormatInt(f.stages.Add(1), 10))}
	return st, f.fs.MkdirAll(st.dir, 0o700)
}

// Dir is the stage's directory, where temporary files may go too.
func (st *Stage) Dir() string { return st.dir }

// Discard removes what is in the stage, whose store must not be open.
func (st *Stage) Discard() error { return st.folder.fs.RemoveAll(st.dir) }

func (st *Stage) tables() string { return st.folder.fs.PathJoin(st.dir, tablesDir) }

var tableName = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z.-]{0,99}$`)

// CreateTable creates one of the files of a Shipment. Closing it syncs it.
func (st *Stage) CreateTable(name string) (io.WriteCloser, error) {
	if !tableName.MatchString(name) {
		return nil, fmt.Errorf("%.120q is not the name of a table file", name)
	}
	files := st.folder.fs
	if err := files.MkdirAll(st.tables(), 0o700); err != nil {
		return nil, err
	}
	file, err := files.Create(files.PathJoin(st.tables(), name), vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	return syncedFile{vfs.NewSyncingFile(file, vfs.SyncingFileOptions{BytesPerSync: 4 << 20})}, nil
}

type syncedFile struct{ vfs.File }

func (f syncedFile) Close() error { return errors.Join(f.Sync(), f.File.Close()) }

// Open opens the stage's store: the tables that were put there, or else an empty one. It needs no
// Recover. Its changes need no journal, so they are made by replay. Seal, Close or Abandon must follow.
func (st *Stage) Open(opts Options) (*Store, error) {
	opts.Folder = st.folder
	s, err := open(opts, st)
	if err != nil {
		return nil, err
	}
	if err = s.resumeTrims(); err == nil {
		err = s.restartJournal(s.journal.Position())
	}
	if err == nil {
		err = s.finishRecovery()
	}
	if err != nil {
		s.Abandon()
		return nil, err
	}
	return s, nil
}

// restartJournal drops a staged store's journal, and starts an empty one at offset.
func (s *Store) restartJournal(offset int64, selected int) error {
	s.saver.mu.Lock()
	defer s.saver.mu.Unlock()
	s.saver.offset.Store(offset)
	s.meter.cutOffset.Store(offset)
	_, _ = rand.Read(s.history[:]) // It never fails.
	return s.journal.Restart(s.salt(), offset, selected)
}

// Seal saves and closes a staged store, whose journal is to go on from origin.
// The zero Origin starts a history of its own.
func (s *Store) Seal(origin Origin) error {
	var err error
	if origin.Selected < 0 || origin.Selected >= s.Databases() {
		err = fmt.Errorf("the stream goes on in database %d, but databases is %d", origin.Selected, s.Databases())
	} else if err = s.restartJournal(origin.Offset, origin.Selected); err == nil {
		err = s.setLineage(origin.ID)
	}
	if err != nil {
		s.Abandon()
		return err
	}
	if err := s.Close(); err != nil {
		return err
	}
	err = errors.Join(journal.SyncDir(s.opts.FS, s.path(tablesDir)), journal.SyncDir(s.opts.FS, s.dir))
	s.stage.sealed, s.stage.slotted = err == nil, s.Slotted()
	return err
}

// Install makes a sealed stage the folder's store, which must not be open. The old store is left in
// the stage.
func (f *Folder) Install(st *Stage) error {
	if !st.sealed {
		return errUnsealed
	}
	st.sealed = false
	if err := rename(f.fs, st.dir, f.path(nextDir)); err != nil {
		return err
	}
	// The folder itself may be new. A parent that cannot be opened was not made here.
	_ = journal.SyncDir(f.fs, f.fs.PathDir(f.dir))
	return f.finishInstall(st.dir)
}

var errUnsealed = errors.New("the staged store is not complete")

// finishInstall swaps the parts of the store for those in nextDir, and renames that to leftovers.
// It can be repeated after a crash at any step.
func (f *Folder) finishInstall(leftovers string) error {
	next := f.path(nextDir)
	incoming, err := f.fs.List(next)
	if err != nil {
		return err
	}
	present, err := f.fs.List(f.dir)
	for _, name := range []string{tablesDir, journalDir, formatFile} {
		if err != nil || !slices.Contains(incoming, name) {
			continue
		}
		if slices.Contains(present, name) {
			err = rename(f.fs, f.path(name), f.fs.PathJoin(next, "old-"+name))
		}
		if err == nil {
			err = rename(f.fs, f.fs.PathJoin(next, name), f.path(name))
		}
	}
	if err != nil {
		return err
	}
	return rename(f.fs, next, leftovers)
}
