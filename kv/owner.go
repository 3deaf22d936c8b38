package kv

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// KeepOwner is for a tool that root runs on another user's data folder. The function that it returns
// gives that user the store's files that root has made, which the server could not open otherwise.
func KeepOwner(dir string) (handBack func() error) {
	info, err := os.Stat(filepath.Join(dir, formatFile))
	if err != nil {
		info, err = os.Stat(dir)
	}
	if err != nil || os.Geteuid() != 0 || ownerOf(info).Uid == 0 {
		return func() error { return nil }
	}
	return func() error { return giveStore(dir, ownerOf(info)) }
}

func ownerOf(info fs.FileInfo) *syscall.Stat_t { return info.Sys().(*syscall.Stat_t) }

func giveStore(dir string, owner *syscall.Stat_t) error {
	root, err := os.OpenRoot(dir) // No link leads out of it.
	if err != nil {
		return err
	}
	return errors.Join(fs.WalkDir(root.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
		switch top, _, _ := strings.Cut(path, "/"); {
		case path == ".":
			return err
		case top != formatFile && top != tablesDir && top != ballastDir && !strings.HasPrefix(top, journalDir):
			if entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		case err != nil:
			return err
		}
		info, err := root.Lstat(path)
		if err == nil && ownerOf(info).Uid == 0 {
			err = root.Lchown(path, int(owner.Uid), int(owner.Gid))
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil // A server is running there.
		}
		return err
	}), root.Close())
}
