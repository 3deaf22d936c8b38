package server

import (
	"bytes"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const (
	// spoolMemoryBytes is how much write keeps in memory before it needs a file.
	spoolMemoryBytes = minHeldBytes
	// spoolFileBytes is how much must have been read from a spool's file before
	// the rest is worth moving to its start.
	spoolFileBytes = 16 << 20
	// spoolCheckBytes is how much a spool's file grows between two looks at the disk.
	spoolCheckBytes = 1 << 20
)

var (
	errSpoolFull = errors.New("waiting clients take more disk space than is still free")
	errNoFiles   = errors.New("waiting clients have too many files open; raise ulimit -n")
)

type transferBuffer [64 << 10]byte

var transferBuffers = sync.Pool{New: func() any { return new(transferBuffer) }}

// spoolPlace is where spools keep their files. The store needs the same disk, and the same limit on open files.
type spoolPlace struct {
	dir          string
	maxFiles     int64
	files, bytes atomic.Int64
}

// hasRoomFor keeps the files to half of the space that they could have.
func (p *spoolPlace) hasRoomFor(more int64) bool {
	var disk unix.Statfs_t
	return unix.Statfs(p.dir, &disk) != nil || uint64(p.bytes.Load()+2*more) <= uint64(disk.Bavail)*uint64(disk.Bsize)
}

// spool is a queue of bytes that need not be in memory. They can move to a
// file with no name, which vanishes with the spool or the process.
type spool struct {
	place      *spoolPlace
	file       *os.File
	start, end int64  // the unread part of the file
	tail       []byte // comes after that
	borrowed   bool   // tail is the caller's memory
}

func (s *spool) len() int64 { return int64(len(s.tail)) + s.end - s.start }

// inMemory returns the bytes that spill would free.
func (s *spool) inMemory() int64 { return int64(len(s.tail)) }

// append adds a copy of data, in memory.
func (s *spool) append(data []byte) {
	s.own()
	s.tail = append(s.tail, data...)
}

// borrow fills an empty spool with data that stays unchanged until own is called.
func (s *spool) borrow(data []byte) { s.tail, s.borrowed = data, true }

func (s *spool) own() {
	if s.borrowed {
		s.tail, s.borrowed = bytes.Clone(s.tail), false
	}
}

// write adds data, and keeps little in memory.
func (s *spool) write(data []byte) error {
	if s.file == nil && len(s.tail)+len(data) <= spoolMemoryBytes {
		s.append(data)
		return nil
	}
	if err := s.spill(); err != nil {
		return err
	}
	return s.store(data)
}

// spill moves everything to the file. After an error the spool holds what it did.
func (s *spool) spill() error {
	if s.file == nil {
		if err := s.create(); err != nil {
			return err
		}
	}
	err := s.store(s.tail)
	if err == nil {
		s.tail, s.borrowed = nil, false
	}
	return err
}

func (s *spool) create() (err error) {
	defer func() {
		if s.file == nil {
			s.place.files.Add(-1)
		}
	}()
	if s.place.files.Add(1) > s.place.maxFiles {
		return errNoFiles
	}
	if s.file, err = os.CreateTemp(s.place.dir, "pipeline-*.tmp"); err != nil {
		return err
	}
	return os.Remove(s.file.Name())
}

func (s *spool) store(data []byte) error {
	size := int64(len(data))
	if (s.end == 0 || (s.end+size)/spoolCheckBytes != s.end/spoolCheckBytes) && !s.place.hasRoomFor(size) {
		return errSpoolFull
	}
	if _, err := s.file.WriteAt(data, s.end); err != nil {
		return err
	}
	s.setEnd(s.end + size)
	return nil
}

func (s *spool) setEnd(end int64) {
	s.place.bytes.Add(end - s.end)
	s.end = end
}

// read takes the oldest bytes from a spool that is not empty.
func (s *spool) read(buf []byte) (int, error) {
	data, err := s.peek(buf)
	if err != nil {
		return 0, err
	}
	n := copy(buf, data)
	return n, s.skip(n)
}

// emit offers the oldest bytes to take, which returns how many it took, until that fails or none is left.
func (s *spool) emit(take func([]byte) (int, error)) error {
	buf := transferBuffers.Get().(*transferBuffer)
	defer transferBuffers.Put(buf)
	for s.len() > 0 {
		data, err := s.peek(buf[:])
		if err != nil {
			return err
		}
		n, err := take(data)
		if err := s.skip(max(n, 0)); err != nil {
			return err
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// peek returns the oldest bytes, which it reads into buf if they are in the file.
func (s *spool) peek(buf []byte) ([]byte, error) {
	if s.start == s.end {
		return s.tail, nil
	}
	n, err := s.file.ReadAt(buf[:min(int64(len(buf)), s.end-s.start)], s.start)
	return buf[:n], err
}

// skip drops n of the bytes that peek returned.
func (s *spool) skip(n int) error {
	if s.start == s.end {
		s.tail = s.tail[n:]
	} else {
		s.start += int64(n)
	}
	if s.len() == 0 {
		s.discard()
	} else if s.start > max(spoolFileBytes, s.len()) {
		return s.compact()
	}
	return nil
}

// compact keeps the file in proportion to what is unread, for a client that never quite catches up.
func (s *spool) compact() error {
	unread := s.end - s.start
	if _, err := io.Copy(io.NewOffsetWriter(s.file, 0), io.NewSectionReader(s.file, s.start, unread)); err != nil {
		return err
	}
	s.start = 0
	s.setEnd(unread)
	return s.file.Truncate(unread)
}

// discard empties the spool and frees what it holds.
func (s *spool) discard() {
	if s.file != nil {
		_ = s.file.Close() // Nothing in it is needed.
		s.place.files.Add(-1)
		s.setEnd(0)
	}
	*s = spool{place: s.place}
}
