package server

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"testing"
)

func newSpool(t *testing.T) spool { return spool{place: &spoolPlace{dir: t.TempDir(), maxFiles: 1}} }

func TestSpoolIsABoundedQueue(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	rng := rand.New(source)
	s := newSpool(t)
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
			if s.len() != int64(model.Len()) || len(s.tail) > spoolMemoryBytes || s.end > spoolFileBytes+4<<20 {
				t.Fatalf("holds %d bytes of %d: %d in memory, and a file of %d", s.len(), model.Len(), len(s.tail), s.end)
			}
		}
	}
	if names, err := os.ReadDir(s.place.dir); err != nil || len(names) > 0 || s.file == nil {
		t.Errorf("want a file with no name, got %v, error %v", names, err)
	}
}

func TestSpoolLeavesDiskSpace(t *testing.T) {
	s, data := newSpool(t), make([]byte, spoolCheckBytes)
	defer s.discard()
	if err := s.write(data); err != nil {
		t.Fatal(err)
	}
	s.place.bytes.Add(1 << 62) // As if the files had grown past any disk's free space.
	if err := s.write(data); !errors.Is(err, errSpoolFull) {
		t.Errorf("got %v, want %v", err, errSpoolFull)
	}
}

func TestSpoolsShareALimitOnFiles(t *testing.T) {
	first := newSpool(t)
	second := spool{place: first.place}
	second.append([]byte("kept"))
	if err := errors.Join(first.spill(), second.spill()); !errors.Is(err, errNoFiles) || string(second.tail) != "kept" {
		t.Errorf("got %v, and %q is left", err, second.tail)
	}
	first.discard()
	if err := second.spill(); err != nil || second.inMemory() != 0 || second.len() != 4 {
		t.Errorf("got %v, with %d bytes of %d in memory", err, second.inMemory(), second.len())
	}
	if second.discard(); first.place.files.Load() != 0 || first.place.bytes.Load() != 0 {
		t.Error("something is still booked")
	}
}
