package kv

import (
	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sys/unix"
)

// readCached fills p from the page cache, or has the device start on what that lacks.
// So many reads can be in flight without a thread for each.
func readCached(file vfs.File, p []byte, off int64) verdict {
	fd := file.Fd()
	if fd == vfs.InvalidFd {
		return rowUnknown
	}
	switch n, err := unix.Preadv2(int(fd), [][]byte{p}, off, unix.RWF_NOWAIT); {
	case n == len(p):
		return rowFound
	case err == nil || err == unix.EAGAIN:
		return rowComing
	}
	return rowUnknown
}
