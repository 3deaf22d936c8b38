package kv

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// OpenCopy fills the stage with links to the files of the folder's store, which must not be open, and
// opens that copy as Open would. Whatever is done to it leaves the folder's store as it was.
func (st *Stage) OpenCopy(opts Options) (*Store, error) {
	f := st.folder
	for _, dir := range []string{tablesDir, journalDir} {
		names, err := f.fs.List(f.path(dir))
		if err == nil {
			err = f.fs.MkdirAll(f.fs.PathJoin(st.dir, dir), 0o700)
		}
		for _, name := range names {
			if err == nil && name != "LOCK" {
				err = vfs.LinkOrCopy(f.fs, f.fs.PathJoin(f.dir, dir, name), f.fs.PathJoin(st.dir, dir, name))
			}
		}
		if err != nil {
			return nil, err
		}
	}
	opts.Folder = f
	return open(opts, st)
}

// CheckFiles verifies the checksums of every block of the tables and every frame of the journal, and
// names each file that fails. It may precede Recover. No command may be running.
func (s *Store) CheckFiles(ctx context.Context, progress func(done, total int64)) error {
	tables, err := s.liveTables()
	if err != nil {
		return err
	}
	done, total := int64(0), int64(s.db.Metrics().Total().TablesSize)
	advance := func(bytes int64) error {
		done += bytes
		progress(done, max(done, total))
		return context.Cause(ctx)
	}
	var problems []error
	for _, table := range tables {
		path := s.opts.FS.PathJoin(s.path(tablesDir), table.BackingSSTNum.String()+".sst")
		// One that a compaction has removed was read whole by that.
		if err := s.checkTable(ctx, path); err != nil && (!errors.Is(err, fs.ErrNotExist) || s.isLive(table)) {
			problems = append(problems, fmt.Errorf("%s is damaged: %w", path, err))
		}
		if err := advance(int64(table.Size)); err != nil {
			return err
		}
	}
	return errors.Join(append(problems, s.journal.Verify(s.saver.offset.Load(), advance))...)
}

func (s *Store) liveTables() ([]pebble.SSTableInfo, error) {
	levels, err := s.db.SSTables()
	return slices.Concat(levels...), err
}

func (s *Store) isLive(table pebble.SSTableInfo) bool {
	tables, err := s.liveTables()
	return err != nil || slices.ContainsFunc(tables, func(t pebble.SSTableInfo) bool { return t.BackingSSTNum == table.BackingSSTNum })
}

func (s *Store) checkTable(ctx context.Context, path string) error {
	file, err := s.opts.FS.Open(path)
	if err != nil {
		return err
	}
	readable, err := sstable.NewSimpleReadable(file)
	if err != nil {
		return errors.Join(err, file.Close())
	}
	reader, err := sstable.NewReader(ctx, readable, s.tables.MakeReaderOptions())
	if err != nil {
		return errors.Join(err, readable.Close())
	}
	return errors.Join(reader.ValidateBlockChecksums(), reader.Close())
}
