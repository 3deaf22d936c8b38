package kv

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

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

// Folder is a data folder that this process has locked. It may hold a store.
type Folder struct {
	fs      vfs.FS
	dir     string
	handle  vfs.File
	created bool
	stages  atomic.Int64
}

// LockFolder locks a data folder, and creates it if it is missing. It finishes or removes what a
// killed process was putting together there, and leaves a newer store untouched.
func LockFolder(dir string) (*Folder, error) { return lockFolder(vfs.Default, dir) }

func lockFolder(files vfs.FS, dir string) (_ *Folder, err error) {
	f := &Folder{fs: files, dir: dir}
	if _, err := files.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		f.created = true
	}
	if err := files.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	if f.handle, err = files.OpenDir(dir); err != nil {
		return nil, err
	}
	if err = f.flock(syscall.LOCK_EX | syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, errors.Join(ErrDirLocked, f.handle.Close())
	}
	if err == nil {
		_, err = readFormat(files, dir)
	}
	if err == nil {
		err = f.tidy()
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// flock locks the folder itself, so that locking leaves no file behind.
func (f *Folder) flock(how int) error {
	if f.handle.Fd() == vfs.InvalidFd {
		return nil // No other process can reach a file system in memory.
	}
	return syscall.Flock(int(f.handle.Fd()), how)
}

// Close unlocks the folder. If LockFolder created it and it is still empty, it is removed.
func (f *Folder) Close() error {
	if f.created {
		if names, err := f.fs.List(f.dir); err == nil && len(names) == 0 {
			_ = f.fs.Remove(f.dir) // An empty folder does no harm.
		}
	}
	return errors.Join(f.flock(syscall.LOCK_UN), f.handle.Close())
}

// Dir is the folder's path.
func (f *Folder) Dir() string { return f.dir }

// HasStore reports whether the folder holds a store, even an empty one.
func (f *Folder) HasStore() (bool, error) {
	version, err := readFormat(f.fs, f.dir)
	return version > 0, err
}

// HoldsStore is HasStore for a folder that is not locked. A store that cannot be read counts.
func HoldsStore(dir string) bool {
	version, err := readFormat(vfs.Default, dir)
	return version > 0 || err != nil
}

// IsStoreFile reports whether writing to a path could harm a store.
func IsStoreFile(path string) bool {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	return filepath.Base(path) == formatFile || slices.Contains([]string{tablesDir, journalDir}, filepath.Base(filepath.Dir(path)))
}

// StoreCreated returns when the folder's store was begun, imported or restored.
func (f *Folder) StoreCreated() (time.Time, error) {
	info, err := f.fs.Stat(f.path(formatFile))
	if err != nil {
		return time.Time{}, err
	}
	return info.ModTime(), nil
}

func (f *Folder) path(name string) string { return f.fs.PathJoin(f.dir, name) }

func (f *Folder) tidy() error {
	names, err := f.fs.List(f.dir)
	for _, name := range names {
		if strings.HasPrefix(name, stagePrefix) {
			err = errors.Join(err, f.fs.RemoveAll(f.path(name)))
		}
	}
	if err != nil || !slices.Contains(names, nextDir) {
		return err
	}
	if _, err := readFormat(f.fs, f.path(nextDir)); err != nil {
		return err
	}
	leftovers := f.path(stagePrefix + "0")
	if err := f.finishInstall(leftovers); err != nil {
		return err
	}
	return f.fs.RemoveAll(leftovers)
}

// Folder is the data folder that the store belongs to.
func (s *Store) Folder() *Folder { return s.folder }

func (s *Store) path(name string) string { return s.opts.FS.PathJoin(s.dir, name) }

// openDir creates what is missing of the store's directories, and locks its tables.
func (s *Store) openDir() error {
	files := s.opts.FS
	version, err := readFormat(files, s.dir)
	if err != nil {
		return err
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
	if version > 0 {
		return nil
	}
	// The folder itself may be new. A parent that cannot be opened was not made here.
	_ = journal.SyncDir(files, files.PathDir(s.dir))
	return writeFormat(files, s.dir, s.Format())
}

func writeFormat(files vfs.FS, dir string, version int) error {
	return replaceFile(files, files.PathJoin(dir, formatFile), fmt.Appendln(nil, version))
}

// readFormat returns the format version of the store in dir, or 0 if there is none yet.
func readFormat(files vfs.FS, dir string) (int, error) {
	path := files.PathJoin(dir, formatFile)
	text, err := readFile(files, path, 64)
	if text == nil || err != nil {
		return 0, err
	}
	version, err := strconv.Atoi(strings.TrimSpace(string(text)))
	switch {
	case err != nil || version < 1:
		return 0, fmt.Errorf("%s should hold a format version, not %q", path, text)
	case version > codec.FormatVersion:
		return 0, &FormatError{Found: version, Supported: codec.FormatVersion}
	}
	return version, nil
}

// readFile returns the start of a file, or nil if it is missing.
func readFile(files vfs.FS, path string, maxBytes int64) ([]byte, error) {
	file, err := files.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(file, maxBytes))
	return data, errors.Join(err, file.Close())
}

// replaceFile gives a file new contents, atomically and durably.
func replaceFile(files vfs.FS, path string, data []byte) error {
	file, err := files.Create(path+".new", vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return rename(files, path+".new", path)
}

// rename is durable when it returns.
func rename(files vfs.FS, from, to string) error {
	if err := files.Rename(from, to); err != nil {
		return err
	}
	if err := journal.SyncDir(files, files.PathDir(to)); err != nil || files.PathDir(from) == files.PathDir(to) {
		return err
	}
	return journal.SyncDir(files, files.PathDir(from))
}
