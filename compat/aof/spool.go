package aof

import (
	"bytes"
	"io"
	"os"
)

// spool holds bytes in memory up to a limit, and past that in a file with no name.
type spool struct {
	dir     string
	limit   int
	file    *os.File
	written int64  // to file
	rest    []byte // follows what was written
}

func (s *spool) Write(p []byte) (int, error) {
	if s.rest = append(s.rest, p...); len(s.rest) > s.limit {
		return len(p), s.flush()
	}
	return len(p), nil
}

func (s *spool) flush() (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp(s.dir, "aof-*.tmp"); err != nil {
			return err
		}
		if err := os.Remove(s.file.Name()); err != nil {
			return err
		}
	}
	n, err := s.file.WriteAt(s.rest, s.written)
	s.written, s.rest = s.written+int64(n), s.rest[:0]
	return err
}

// contents returns all that is held. It is valid until the next Write.
func (s *spool) contents() (*io.SectionReader, error) {
	if s.written == 0 {
		return io.NewSectionReader(bytes.NewReader(s.rest), 0, int64(len(s.rest))), nil
	}
	err := s.flush()
	return io.NewSectionReader(s.file, 0, s.written), err
}

func (s *spool) clear() error {
	if s.rest = s.rest[:0]; s.written == 0 {
		return nil
	}
	s.written = 0
	return s.file.Truncate(0)
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close() // Nothing in it is needed any more.
	}
}
