package kv

import (
	"runtime"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sys/unix"
)

// ReadAt keeps many reads in flight without a thread for each. It first takes only what the page cache
// has, which also starts the device on the rest. The other goroutines run meanwhile, so that the second
// read seldom has to sleep.
func (f randomTable) ReadAt(p []byte, off int64) (int, error) {
	if fd := f.Fd(); fd != vfs.InvalidFd {
		if n, _ := unix.Preadv2(int(fd), [][]byte{p}, off, unix.RWF_NOWAIT); n == len(p) {
			return n, nil
		}
		runtime.Gosched()
	}
	return f.File.ReadAt(p, off)
}
