package conf

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Lines returns the lines of a text file, whichever system saved it. The name is for error messages.
func Lines(name string, data []byte) ([]string, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	lines := strings.Split(lineEnds.Replace(string(data)), "\n")
	for i, line := range lines {
		if strings.Contains(line, "\x00") {
			return nil, fmt.Errorf("%s:%d: the line holds a NUL byte; save the file as UTF-8 text", name, i+1)
		}
	}
	return lines, nil
}

// WriteFile replaces a file, or the one that a link points to, in one durable step. Only its owner can read the new one.
func WriteFile(path string, data []byte) error { return writeFile(path, data, nil) }

// ReplaceFile is WriteFile, but keeps the old file's mode, and its owner and group as far as this user may.
func ReplaceFile(path string, data []byte) error {
	old, _ := os.Stat(path) // Without one there is nothing to keep.
	return writeFile(path, data, old)
}

func writeFile(path string, data []byte, like fs.FileInfo) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }() // It was only read.
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir.Name()), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }() // It has work only after a failure, which is returned.
	if like != nil {
		mode, owner := like.Mode().Perm(), like.Sys().(*syscall.Stat_t)
		// Redis's systemd unit kills a process that calls chown, so that is left for when it is needed.
		differs := int(owner.Uid) != os.Geteuid() && os.Geteuid() == 0 || int(owner.Gid) != os.Getegid()
		if differs && file.Chown(int(owner.Uid), int(owner.Gid)) != nil && file.Chown(-1, int(owner.Gid)) != nil {
			mode &^= 0o070 // They were meant for another group.
		}
		if err := file.Chmod(mode); err != nil {
			return err
		}
	}
	if _, err := file.Write(data); err != nil {
		return err
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return err
	}
	return dir.Sync()
}
