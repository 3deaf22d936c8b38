package kv

import (
	"runtime"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sys/unix"
)

// Open returns tables as files whose reads overlap.
func (fs tablesFS) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	file, err := fs.FS.Open(name, opts...)
	if err != nil || !strings.HasSuffix(name, ".sst") || file.Fd() == vfs.InvalidFd {
		return file, err
	}
	return overlappingFile{file, int(file.Fd())}, nil
}

// overlappingFile keeps many reads in flight without a thread for each.
type overlappingFile struct {
	vfs.File
	fd int
}

// ReadAt first takes only what the page cache has, which also starts the device on the rest. The other
// goroutines run meanwhile, so that the second read seldom has to sleep.
func (f overlappingFile) ReadAt(p []byte, off int64) (int, error) {
	if n, _ := unix.Preadv2(f.fd, [][]byte{p}, off, unix.RWF_NOWAIT); n == len(p) {
		return n, nil
	}
	runtime.Gosched()
	return f.File.ReadAt(p, off)
}
