package kv

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairndb/cairn/codec"
	"github.com/cairndb/cairn/kv/journal"
)

// What a store keeps in its folder, which may hold other files too.
const (
	formatFile = "cairn-format"
	tablesDir  = "cairn-tables"
	journalDir = "cairn-journal"
)

func (s *Store) path(name string) string { return s.opts.FS.PathJoin(s.opts.Dir, name) }

// openFolder checks the format, and creates and locks the folder. It leaves a newer store untouched.
func (s *Store) openFolder() error {
	files := s.opts.FS
	version, err := s.readFormat()
	if err != nil {
		return err
	}
	if version > codec.FormatVersion {
		return &FormatError{Found: version, Supported: codec.FormatVersion}
	}
	for _, dir := range []string{tablesDir, journalDir} {
		if err := files.MkdirAll(s.path(dir), 0o700); err != nil {
			return err
		}
	}
	if s.dirLock, err = pebble.LockDirectory(s.path(tablesDir), files); err != nil {
		if _, unopenable := errors.AsType[*fs.PathError](err); unopenable {
			return err
		}
		return ErrDirLocked
	}
	if version == 0 {
		return s.writeFormat()
	}
	return nil
}

// readFormat returns the store's format version, or 0 for a folder that has no store yet.
func (s *Store) readFormat() (int, error) {
	file, err := s.opts.FS.Open(s.path(formatFile))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	text, err := io.ReadAll(io.LimitReader(file, 64))
	if err = errors.Join(err, file.Close()); err != nil {
		return 0, err
	}
	version, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || version < 1 {
		return 0, fmt.Errorf("%s should hold a format version, not %q", s.path(formatFile), text)
	}
	return version, nil
}

func (s *Store) writeFormat() error {
	files, draft := s.opts.FS, s.path(formatFile+".new")
	file, err := files.Create(draft, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, codec.FormatVersion)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := files.Rename(draft, s.path(formatFile)); err != nil {
		return err
	}
	// The folder itself may be new. A parent that cannot be opened was not made here.
	_ = journal.SyncDir(files, files.PathDir(s.opts.Dir))
	return journal.SyncDir(files, s.opts.Dir)
}
