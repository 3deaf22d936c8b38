package server

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

const (
	// spoolMemoryBytes is how much a spool holds before it needs a file.
	spoolMemoryBytes = 64 << 10
	// spoolFileBytes is how much must have been read from a spool's file before
	// the rest is worth moving to its start.
	spoolFileBytes = 16 << 20
	// spoolCheckBytes is how much a spool's file grows between two looks at the disk.
	spoolCheckBytes = 1 << 20
)

var errSpoolFull = errors.New("its waiting commands take more disk space than is still free")

// spool is a queue of bytes that takes bounded memory. What does not fit goes
// to a file with no name, which vanishes with the spool or the process.
type spool struct {
	dir        string
	head       []byte // comes before what is in the file
	file       *os.File
	start, end int64 // the unread part of the file
}

func (s *spool) len() int64 { return int64(len(s.head)) + s.end - s.start }

func (s *spool) write(data []byte) error {
	if s.file == nil {
		if len(s.head)+len(data) <= spoolMemoryBytes {
			s.head = append(s.head, data...)
			return nil
		}
		file, err := os.CreateTemp(s.dir, "pipeline-*.tmp")
		if err != nil {
			return err
		}
		s.file = file
		if err := os.Remove(file.Name()); err != nil {
			return err
		}
	}
	if end := s.end + int64(len(data)); end/spoolCheckBytes != s.end/spoolCheckBytes && !s.mayGrowTo(end) {
		return errSpoolFull
	}
	n, err := s.file.WriteAt(data, s.end)
	s.end += int64(n)
	return err
}

// mayGrowTo keeps the file to half of the space that it could have. The store needs the same disk.
func (s *spool) mayGrowTo(size int64) bool {
	var disk unix.Statfs_t
	return unix.Statfs(s.dir, &disk) != nil || uint64(size) <= uint64(disk.Bavail)*uint64(disk.Bsize)
}

// read takes the oldest bytes from a spool that is not empty.
func (s *spool) read(buf []byte) (n int, err error) {
	if len(s.head) > 0 {
		n = copy(buf, s.head)
		s.head = s.head[n:]
	} else {
		n, err = s.file.ReadAt(buf[:min(int64(len(buf)), s.len())], s.start)
		s.start += int64(n)
	}
	if s.len() == 0 {
		s.discard()
	} else if err == nil && s.start > max(spoolFileBytes, s.len()) {
		err = s.compact()
	}
	return n, err
}

// compact keeps the file in proportion to what is unread, for a client that never quite catches up.
func (s *spool) compact() error {
	unread := s.end - s.start
	if _, err := io.Copy(io.NewOffsetWriter(s.file, 0), io.NewSectionReader(s.file, s.start, unread)); err != nil {
		return err
	}
	s.start, s.end = 0, unread
	return s.file.Truncate(unread)
}

// discard empties the spool and frees what it holds.
func (s *spool) discard() {
	if s.file != nil {
		_ = s.file.Close() // Nothing in it is needed.
	}
	*s = spool{dir: s.dir}
}
