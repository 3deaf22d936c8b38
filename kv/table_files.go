package kv

import (
	"bufio"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairndb/cairn/kv/journal"
)

// tableBufferBytes is what a table is written in, and read in from end to end.
// Pebble would make a system call for each block.
const tableBufferBytes = 64 << 10

// tablesFS is the file system as Pebble gets it.
type tablesFS struct {
	vfs.FS
	store *Store
}

func isTable(name string) bool { return strings.HasSuffix(name, ".sst") }

// Create also makes a new MANIFEST's name durable at once. Pebble syncs the folder only after it
// has created the marker that points to it, and a power cut could keep just the marker.
func (fs tablesFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.Create(name, category)
	switch {
	case err != nil:
	case isTable(name):
		return &newTable{file, bufio.NewWriterSize(file, tableBufferBytes), func() { fs.store.readEarly(name) }}, nil
	case strings.HasPrefix(fs.PathBase(name), "MANIFEST-"):
		if err = journal.SyncDir(fs.FS, fs.PathDir(name)); err != nil {
			return nil, errors.Join(err, file.Close())
		}
	}
	return file, err
}

func (fs tablesFS) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	file, err := fs.FS.Open(name, opts...)
	switch {
	case err != nil || !isTable(name):
		return file, err
	case slices.Contains(opts, vfs.SequentialReadsOption):
		return &sequentialTable{File: file}, nil
	}
	return randomTable{file}, nil
}

// newTable is a table that is being written.
type newTable struct {
	vfs.File
	buffer  *bufio.Writer
	written func()
}

func (f *newTable) Write(p []byte) (int, error) { return f.buffer.Write(p) }

func (f *newTable) Sync() error { return errors.Join(f.buffer.Flush(), f.File.Sync()) }

func (f *newTable) SyncData() error { return errors.Join(f.buffer.Flush(), f.File.SyncData()) }

func (f *newTable) SyncTo(length int64) (fullSync bool, err error) {
	if err := f.buffer.Flush(); err != nil {
		return false, err
	}
	return f.File.SyncTo(length)
}

func (f *newTable) Close() error {
	err := errors.Join(f.buffer.Flush(), f.File.Close())
	if err == nil {
		f.written()
	}
	return err
}

// randomTable is a table that many goroutines read single blocks of.
type randomTable struct{ vfs.File }

// ReadAt lets other goroutines run while the device reads, so that it seldom has to sleep.
func (f randomTable) ReadAt(p []byte, off int64) (int, error) {
	switch readCached(f.File, p, off) {
	case rowFound:
		return len(p), nil
	case rowComing:
		runtime.Gosched()
	}
	return f.File.ReadAt(p, off)
}

// sequentialTable is a table that one iterator reads block after block.
type sequentialTable struct {
	vfs.File
	buffer     *[tableBufferBytes]byte
	start, end int64 // of the part of the file that is in it
}

var tableBuffers = sync.Pool{New: func() any { return new([tableBufferBytes]byte) }}

func (f *sequentialTable) ReadAt(p []byte, off int64) (int, error) {
	end := off + int64(len(p))
	// Only a read that goes on from the last one is worth reading past.
	if end > f.end && off >= f.start && off <= f.end && len(p) < tableBufferBytes {
		if f.buffer == nil {
			f.buffer = tableBuffers.Get().(*[tableBufferBytes]byte)
		}
		n, _ := f.File.ReadAt(f.buffer[:], off) // If that falls short, the read below says why.
		f.start, f.end = off, off+int64(n)
	}
	if off >= f.start && end <= f.end && len(p) > 0 {
		return copy(p, f.buffer[off-f.start:]), nil
	}
	f.start, f.end = end, end
	return f.File.ReadAt(p, off)
}

func (f *sequentialTable) Close() error {
	if f.buffer != nil {
		tableBuffers.Put(f.buffer)
		f.buffer, f.end = nil, f.start
	}
	return f.File.Close()
}
