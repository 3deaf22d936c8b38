package journal

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairndb/cairn/codec"
)

const dir = "journal"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newFS(t testing.TB) *vfs.MemFS {
	fs := vfs.NewCrashableMem()
	must(t, fs.MkdirAll(dir, 0o700))
	must(t, SyncDir(fs, ""))
	return fs
}

// reopen recovers a journal from an offset, and returns the last line of each command but SELECT.
func reopen(fs vfs.FS, offset int64) (j *Journal, got []string, err error) {
	j = New(Options{FS: fs, Dir: dir, SegmentBytes: 8 << 10, Clock: func() int64 { return 1 }, Fatal: func(err error) { panic(err) }})
	err = j.Recover(offset, 0, func(command []byte, _ int64) error {
		if lines := strings.Split(string(command), "\r\n"); !bytes.HasPrefix(command, selectPrefix) {
			got = append(got, lines[len(lines)-2])
		}
		return nil
	})
	return j, got, err
}

func add(j *Journal, db int, text string) {
	var r Record
	args := [][]byte{[]byte("ECHO"), []byte(text)}
	r.Add(args, args)
	j.Append(db, &r)
}

func TestPowerCutsKeepAPrefixWithAllThatWasSynced(t *testing.T) {
	for seed := range uint64(30) {
		rng := rand.New(rand.NewPCG(seed, 0))
		fs := newFS(t)
		var want []string
		synced := 0
		for range 6 {
			j, got, err := reopen(fs, 0)
			must(t, err)
			if len(got) < synced || !slices.Equal(got, want[:len(got)]) {
				t.Fatalf("seed %d: recovered %d commands, of %d with %d synced", seed, len(got), len(want), synced)
			}
			want, synced = got, len(got)
			for range rng.IntN(100) {
				want = append(want, fmt.Sprint(rng.Int(), strings.Repeat("x", rng.IntN(900))))
				add(j, rng.IntN(2), want[len(want)-1])
				if n := rng.IntN(40); n == 0 {
					j.Sync()
					synced = len(want)
				} else if n < 20 {
					j.Flush()
				}
			}
			fs = fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: rng.IntN(101), RNG: rng})
		}
	}
}

func TestRecoveryStartsInsideAFrameAndAfterTrim(t *testing.T) {
	fs := newFS(t)
	j, _, err := reopen(fs, 0)
	must(t, err)
	for range 10 {
		add(j, 0, strings.Repeat("x", 9<<10))
		j.Flush()
	}
	add(j, 0, "before")
	offset := j.Appended()
	long := strings.Repeat("y", minBorrowed)
	add(j, 3, long)
	add(j, 3, "after")
	j.Sync()
	must(t, j.Trim(offset))
	if starts, _ := Segments(fs, dir); len(starts) != 1 {
		t.Errorf("%d segments are left", len(starts))
	}

	again, got, err := reopen(fs, offset)
	must(t, err)
	if end, db := again.Position(); !slices.Equal(got, []string{long, "after"}) || end != j.Appended() || db != 3 {
		t.Errorf("recovered %.40q up to %d, in database %d", got, end, db)
	}
}

func TestDamageToSyncedBytesStopsRecovery(t *testing.T) {
	cases := map[string]func(t *testing.T, fs vfs.FS, paths []string){
		"header":          func(t *testing.T, fs vfs.FS, paths []string) { overwrite(t, fs, paths[len(paths)-1], 9) },
		"body":            func(t *testing.T, fs vfs.FS, paths []string) { overwrite(t, fs, paths[0], codec.FrameHeaderSize+30) },
		"missing first":   func(t *testing.T, fs vfs.FS, paths []string) { must(t, fs.Remove(paths[0])) },
		"missing between": func(t *testing.T, fs vfs.FS, paths []string) { must(t, fs.Remove(paths[1])) },
	}
	for name, damage := range cases {
		t.Run(name, func(t *testing.T) {
			fs := newFS(t)
			j, _, err := reopen(fs, 0)
			must(t, err)
			for range 22 {
				add(j, 0, strings.Repeat("x", 1<<10))
				j.Sync()
			}
			var paths []string
			for _, start := range j.starts {
				paths = append(paths, j.segmentPath(start))
			}
			damage(t, fs, paths)
			if _, _, err := reopen(fs, 0); !errors.As(err, new(*DamageError)) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func overwrite(t *testing.T, fs vfs.FS, path string, at int64) {
	file, err := fs.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	must(t, err)
	_, err = file.WriteAt([]byte("?"), at)
	must(t, errors.Join(err, file.Close()))
}

// FuzzRecover feeds the bytes in both as a segment and as the body of a sound frame.
func FuzzRecover(f *testing.F) {
	f.Add([]byte("*2\r\n$6\r\nSELECT\r\n$1\r\n3\r\n*1\r\n$4\r\nPING\r\n"))
	f.Add([]byte("*1\r\n$99999999999999999999\r\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		framed := append(make([]byte, codec.FrameHeaderSize), data...)
		codec.PutFrame(framed, 0, codec.Frame{BodyCRC: codec.Checksum(0, data), Length: int64(len(data))})
		for _, segment := range [][]byte{bytes.Clone(data), framed} {
			fs := newFS(t)
			j := New(Options{FS: fs, Dir: dir})
			file, err := fs.Create(j.segmentPath(0), vfs.WriteCategoryUnspecified)
			must(t, err)
			_, err = io.Copy(file, bytes.NewReader(segment))
			must(t, errors.Join(err, file.Close()))
			var replayed []byte
			err = j.Recover(0, 0, func(command []byte, _ int64) error {
				replayed = append(replayed, command...)
				return nil
			})
			if err == nil && j.Appended() != int64(len(replayed)) {
				t.Errorf("replayed %d bytes, but the stream ends at %d", len(replayed), j.Appended())
			}
		}
	})
}
