package server

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"testing"
)

func TestSpoolIsABoundedQueue(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	rng := rand.New(source)
	s := spool{dir: t.TempDir()}
	defer s.discard()
	var model bytes.Buffer
	buf := make([]byte, 128<<10)
	// At first it often runs empty; later it never does.
	for _, floor := range []int{0, 1 << 20} {
		for range 3000 {
			piece := buf[:1+rng.IntN(len(buf))]
			if model.Len() <= floor || model.Len() < floor+1<<20 && rng.IntN(2) == 0 {
				_, _ = source.Read(piece)
				model.Write(piece)
				if err := s.write(piece); err != nil {
					t.Fatal(err)
				}
			} else if n, err := s.read(piece); err != nil || n == 0 || !bytes.Equal(piece[:n], model.Next(n)) {
				t.Fatalf("read %d wrong bytes, error %v", n, err)
			}
			if s.len() != int64(model.Len()) || len(s.head) > spoolMemoryBytes || s.end > spoolFileBytes+4<<20 {
				t.Fatalf("holds %d bytes of %d: %d in memory, and a file of %d", s.len(), model.Len(), len(s.head), s.end)
			}
		}
	}
	if names, err := os.ReadDir(s.dir); err != nil || len(names) > 0 || s.file == nil {
		t.Errorf("want a file with no name, got %v, error %v", names, err)
	}
}

func TestSpoolLeavesDiskSpace(t *testing.T) {
	s, data := spool{dir: t.TempDir()}, make([]byte, spoolCheckBytes)
	defer s.discard()
	if err := s.write(data); err != nil {
		t.Fatal(err)
	}
	s.end = 1 << 62 // As if it had grown past any disk's free space.
	if err := s.write(data); !errors.Is(err, errSpoolFull) {
		t.Errorf("got %v, want %v", err, errSpoolFull)
	}
}
