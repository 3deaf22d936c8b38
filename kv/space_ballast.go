package kv

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Another program can take the last byte at any time, and the journal and Pebble's manifest cannot
// take no for an answer. So the journal has space allocated ahead of its end, and behind both stands
// ballast: files that are only there to be deleted. They go one at a time, in case that program takes what is freed.
const (
	ballastDir = "cairn-ballast"
	// The first half of the pieces is kept for starts on a full disk.
	ballastPieces = 8
	startPieces   = ballastPieces / 2

	// fullDiskPatience is how long such a write waits once the ballast is gone too.
	fullDiskPatience = 30 * time.Second
)

type ballast struct {
	mu        sync.Mutex
	spendable atomic.Int64 // of it, by a running store
	runway    atomic.Int64 // allocated past the journal's end
}

func (s *Store) ballastPath(piece int) string {
	return s.opts.FS.PathJoin(s.opts.Dir, ballastDir, fmt.Sprint(piece))
}

// dropBallast deletes a piece, and reports whether there was one.
func (s *Store) dropBallast() bool {
	b := &s.space.ballast
	b.mu.Lock()
	defer b.mu.Unlock()
	kept := startPieces
	if !s.recovered.Load() {
		kept = 0
	}
	for piece := ballastPieces - 1; piece >= kept; piece-- {
		if info, err := s.opts.FS.Stat(s.ballastPath(piece)); err == nil && s.opts.FS.Remove(s.ballastPath(piece)) == nil {
			b.spendable.Store(max(b.spendable.Load()-info.Size(), 0))
			return true
		}
	}
	b.spendable.Store(0)
	return false
}

// keepBallast makes the pieces that are missing, or far from the size that the store now calls for.
func (s *Store) keepBallast(tables int) {
	const least, most, manifestBytesPerTable = 32 << 10, 16 << 20, 256
	d := &s.space
	if s.stage != nil {
		return // A stage leaves nothing in the folder until it is installed.
	}
	if d.reserve.Load() == 0 {
		return // The file system does not say what is free.
	}
	spendable := int64(0)
	for piece := range ballastPieces {
		want, keep := least+int64(tables)*manifestBytesPerTable, int64(0)
		if piece >= startPieces {
			want, keep = max(min(d.ledger.tables.Load()/128, most), 2*least), d.reserve.Load()
		}
		have := int64(0)
		if info, err := s.opts.FS.Stat(s.ballastPath(piece)); err == nil {
			have = info.Size()
		}
		if have > 2*want || have < want/2 && d.free.Load() > keep+ballastPieces*want {
			if have = want; s.writeBallast(piece, want) != nil {
				have = 0 // The next round tries again.
			}
		}
		if piece >= startPieces {
			spendable += have
		}
	}
	d.ballast.spendable.Store(spendable)
}

func (s *Store) writeBallast(piece int, size int64) error {
	files, path := s.opts.FS, s.ballastPath(piece)
	if err := files.MkdirAll(files.PathDir(path), 0o700); err != nil {
		return err
	}
	file, err := files.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	// Random, so that it takes its space on a file system that compresses.
	_, err = io.CopyN(file, rand.NewChaCha8([32]byte{byte(piece)}), size)
	return errors.Join(err, file.Close())
}

// insist repeats a write that meets a full disk, making what room it can.
func (s *Store) insist(write func() error) error {
	err := write()
	for began, logged := time.Now(), false; outOfSpace(err); err = write() {
		if s.checkRoom(); s.dropBallast() {
			continue
		}
		if s.stopped.Load() || s.space.reserve.Load() == 0 || time.Since(began) > fullDiskPatience {
			break
		}
		if !logged {
			logged = true
			s.opts.Logger.Error("the disk is full: waiting for space", "dir", s.opts.Dir, "at_most", fullDiskPatience)
		}
		time.Sleep(50 * time.Millisecond)
	}
	return err
}

// insistentFS is for the journal and Pebble. All files but tables get through a full disk if they can.
type insistentFS struct {
	vfs.FS
	store *Store
}

func (f insistentFS) Create(name string, category vfs.DiskWriteCategory) (file vfs.File, err error) {
	if strings.HasSuffix(name, ".sst") {
		return f.FS.Create(name, category)
	}
	if err = f.store.insist(func() error {
		file, err = f.FS.Create(name, category)
		return err
	}); err != nil {
		return nil, err
	}
	return &insistentFile{File: file, store: f.store, journal: strings.HasSuffix(name, ".journal")}, nil
}

// insistentFile is only appended to.
type insistentFile struct {
	vfs.File
	store           *Store
	journal         bool
	size, allocated int64
	checkAt         int64
}

func (f *insistentFile) Write(p []byte) (n int, err error) {
	if f.size += int64(len(p)); f.journal && f.size >= f.checkAt {
		f.extend()
	}
	if n, err = f.File.Write(p); !outOfSpace(err) {
		return n, err
	}
	err = f.store.insist(func() error {
		more, err := f.File.Write(p[n:])
		n += more
		return err
	})
	return n, err
}

// extend keeps space allocated ahead of the journal, the more the faster it has grown.
// A fast writer thereby also notices at once that the disk is filling.
func (f *insistentFile) extend() {
	const least, most, often = 128 << 10, 2 << 20, 8 << 10
	d := &f.store.space
	ahead := max(min(f.size, d.burst.Load()/4, most), least)
	// Not every file system can allocate ahead. Then the ballast has to do.
	if err := f.Preallocate(f.size, ahead); err == nil {
		f.allocated, f.checkAt = max(f.allocated, f.size+ahead), f.size+ahead/2
	} else if outOfSpace(err) {
		f.checkAt = f.size + often
	} else {
		f.checkAt = f.size + ahead
	}
	d.ballast.runway.Store(max(f.allocated-f.checkAt, 0))
	f.store.checkRoom()
}
