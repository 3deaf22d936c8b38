package replica

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"sync"
)

const (
	// spoolMemoryBytes is how much a spool holds before it needs files.
	spoolMemoryBytes = 1 << 20
	// spoolFileBytes is the least size of a full file. Each is freed once it has been read.
	spoolFileBytes = 16 << 20
)

// spool is a pipe that takes bounded memory, and whose writer seldom waits. What does not fit goes
// to files with no name, which vanish with the spool or the process.
type spool struct {
	dir  string
	room func() int64

	mu        sync.Mutex
	changed   sync.Cond
	head      bytes.Buffer // comes before what is in the files
	files     []*spoolFile
	fileBytes int64 // that are unread
	err       error // for the reader, after the last byte
}

type spoolFile struct {
	*os.File
	start, end, limit int64
}

func newSpool(dir string, room func() int64) *spool {
	s := &spool{dir: dir, room: room}
	s.changed.L = &s.mu
	return s
}

func (s *spool) len() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return int64(s.head.Len()) + s.fileBytes
}

// write waits for the reader only if the disk is short of space.
func (s *spool) write(data []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.changed.Broadcast()
	for ; s.err == nil; s.changed.Wait() {
		if len(s.files) == 0 && s.head.Len()+len(data) <= spoolMemoryBytes {
			s.head.Write(data)
			return nil
		}
		file, err := s.fileWithRoom()
		if file != nil {
			if _, err = file.WriteAt(data, file.end); err == nil {
				file.end += int64(len(data))
				s.fileBytes += int64(len(data))
				return nil
			}
		}
		if err != nil {
			return fmt.Errorf("setting aside what the primary sends: %w", err)
		}
	}
	return s.err
}

// fileWithRoom returns nil rather than take more than half of the space that the spool could have.
// The store needs the same disk.
func (s *spool) fileWithRoom() (*spoolFile, error) {
	if n := len(s.files); n > 0 && s.files[n-1].end < s.files[n-1].limit {
		return s.files[n-1], nil
	}
	limit := max(spoolFileBytes, s.fileBytes/8) // Files grow with the spool, so that few are open.
	if s.fileBytes+2*limit > s.room() {
		return nil, nil
	}
	file, err := os.CreateTemp(s.dir, "stream-*.tmp")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	s.files = append(s.files, &spoolFile{File: file, limit: limit})
	return s.files[len(s.files)-1], nil
}

// Read implements io.Reader.
func (s *spool) Read(buf []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.head.Len() == 0 && s.fileBytes == 0 {
		if s.err != nil {
			return 0, s.err
		}
		s.changed.Wait()
	}
	defer s.changed.Broadcast()
	if s.head.Len() > 0 {
		return s.head.Read(buf)
	}
	file := s.files[0]
	n, err := file.ReadAt(buf[:min(int64(len(buf)), file.end-file.start)], file.start)
	s.fileBytes -= int64(n)
	if file.start += int64(n); file.start == file.end {
		_ = file.Close() // Nothing in it is needed.
		s.files = s.files[1:]
	}
	return n, err
}

// end makes err follow the bytes that were written.
func (s *spool) end(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = err
	}
	s.changed.Broadcast()
}

// discard makes reads and writes fail at once, and frees what the spool holds.
func (s *spool) discard(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, file := range s.files {
		_ = file.Close() // Nothing in it is needed.
	}
	s.head, s.files, s.fileBytes, s.err = bytes.Buffer{}, nil, 0, err
	s.changed.Broadcast()
}
