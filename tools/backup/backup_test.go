package backup

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairndb/cairn/commands/cairntest"
	"github.com/cairndb/cairn/commands/ship"
	"github.com/cairndb/cairn/compat/resptest"
	"github.com/cairndb/cairn/kv"
)

func TestAnyMomentCanBeRestored(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			s := newSite(t, seed)
			s.opts.minChainBytes = 1
			s.backUp()
			wants := map[Target]resptest.Contents{}
			for step := range 400 {
				switch s.write(); {
				case step%100 == 50:
					wants[Target{At: s.now()}] = s.contents()
				case step%130 == 60:
					s.must(s.Crash())
				case step%90 == 80:
					s.must(s.Evict())
				case step%140 == 70:
					s.opts.Full = step > 300
					wants[Target{Backup: s.backUp().Name}] = s.contents()
				}
			}
			wants[Target{}] = s.contents()
			s.opts.Full = false
			s.backUp()
			for target, want := range wants {
				s.expect(target, want)
			}
			// Which backup finds that the journal has outgrown the store depends on how far compactions have come.
			l, bases := s.list(), 0
			for _, backup := range l.Backups {
				if backup.NewBase {
					bases++
				}
			}
			if len(l.Ranges) != 1 || bases < 2 || !s.verify().OK {
				t.Errorf("%+v, %+v", l, s.verify())
			}
		})
	}
}

func TestFlushesCanBeUndone(t *testing.T) {
	s := newSite(t, 0)
	s.run("SET old 1")
	s.backUp()
	if _, err := s.restore(Target{BeforeFlush: true}); !errors.Is(err, ErrNotHeld) {
		t.Errorf("with no flush: %v", err)
	}
	s.Advance(time.Second)
	s.run("SET big " + s.noise(600<<10))
	first, firstAt := s.contents(), s.now()
	s.run("SELECT 2", "SET two 2", "DEL two", "MULTI", "SET half done", "SELECT 0", "FLUSHDB", "EXEC", "SET later 1")
	s.Advance(time.Second)
	second := s.contents()
	s.run("flushall")
	s.opts.Full = true
	s.backUp()

	s.expect(Target{BeforeFlush: true}, second)
	if restored, err := s.restore(Target{BeforeFlush: true}); err != nil || restored.After == nil || restored.After.Time != *firstAt {
		t.Errorf("the earlier flush was not named: %+v, %v", restored, err)
	}
	s.expect(Target{BeforeFlush: true, At: new(*firstAt + 500)}, first)
	s.expect(Target{At: firstAt}, first)
	s.expect(Target{}, s.contents())
	want := "[FLUSHDB of database 0 at 2026-01-01T00:00:01.000Z FLUSHALL at 2026-01-01T00:00:02.000Z]"
	if got := fmt.Sprint(s.list().Flushes); got != want {
		t.Errorf("got %s", got)
	}
}

func TestAnotherHistoryIsNeverMixedIn(t *testing.T) {
	s := newSite(t, 0)
	s.run("SET key first")
	first, want := s.backUp(), s.contents()

	// Its files have the same names and sizes, and its journal the same length.
	s.Server = cairntest.New(t, cairntest.Options{NowMs: cairntest.StartMs + 5000})
	s.run("SET key other")
	var notices strings.Builder
	if s.opts.Progress = &notices; !s.backUp().NewBase || !strings.Contains(notices.String(), "another store") {
		t.Errorf("no new base was taken, or it went untold: %s", &notices)
	}
	s.expect(Target{}, s.contents())
	s.expect(Target{Backup: first.Name}, want)
	_, err := s.restore(Target{At: new(first.Time + 1000)})
	if _, statErr := os.Stat(restoredDir); !errors.Is(err, ErrNotHeld) || !strings.Contains(err.Error(), "00:00:05.000Z to") || statErr == nil {
		t.Errorf("a moment between the two: %v", err)
	}
}

func TestIncrementsAreSmallAndBasesShareFiles(t *testing.T) {
	s := newSite(t, 0)
	s.run("SET big " + s.noise(1<<20))
	base := s.backUp()
	s.run("SET small 1")
	if next := s.backUp(); next.NewBase || next.AddedBytes > 200 {
		t.Errorf("%+v", next)
	}
	s.opts.Full = true
	if next := s.backUp(); next.ReusedBytes < base.AddedBytes*9/10 || next.AddedBytes > base.AddedBytes/10 {
		t.Errorf("after %+v: %+v", base, next)
	}
	s.expect(Target{}, s.contents())
}

func TestAGrownJournalGetsANewBase(t *testing.T) {
	s := newSite(t, 0)
	s.opts.minChainBytes = 100 << 10
	s.backUp()
	s.run(slices.Repeat([]string{"SET key " + s.noise(10<<10)}, 20)...)
	if next := s.backUp(); !strings.Contains(next.Reason, "outgrown") {
		t.Errorf("%+v", next)
	}
}

func TestAShrunkenStoreGetsANewBase(t *testing.T) {
	s := newSite(t, 0)
	s.opts.minChainBytes = 100 << 10
	s.run("SET big " + s.noise(1<<20))
	s.backUp()
	s.run("FLUSHALL")
	s.must(s.Evict())
	for deadline := time.Now().Add(time.Minute); s.Store().Stats().DiskBytes > 100<<10 && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
	if next := s.backUp(); !strings.Contains(next.Reason, "smaller") {
		t.Errorf("%+v", next)
	}
}

func TestDamageToTheServersJournalGetsANewBase(t *testing.T) {
	s, files := newSite(t, 0), vfs.NewMem()
	s.Server = cairntest.New(t, cairntest.Options{FS: files})
	s.backUp()
	s.run("SET key value")
	s.must(s.Evict())
	file, err := files.OpenReadWrite("data/cairn-journal/00000000000000000000.journal", vfs.WriteCategoryUnspecified)
	s.must(err)
	defer func() { s.must(file.Close()) }()
	flip := func() {
		var b [1]byte
		_, err := file.ReadAt(b[:], 45)
		b[0] ^= 1
		_, writeErr := file.WriteAt(b[:], 45)
		s.must(errors.Join(err, writeErr))
	}
	flip()
	defer flip()
	if err := s.Check(); !strings.Contains(fmt.Sprint(err), "journal is damaged") {
		t.Errorf("the check gave %v", err)
	}
	if !s.backUp().NewBase {
		t.Error("no new base was taken")
	}
	s.expect(Target{}, s.contents())
}

var errCut = errors.New("the connection was cut")

// cutSource fails after so many pieces and chunks.
type cutSource struct {
	ship.Source
	ship.Sink
	io.WriteCloser
	left int
}

func (c *cutSource) spend() error {
	if c.left--; c.left < 0 {
		return errCut
	}
	return nil
}

func (c *cutSource) Close() error { return c.WriteCloser.Close() }

func (c *cutSource) Journal(from ship.Position, linger time.Duration, sink ship.Sink) (ship.Status, error) {
	c.Sink = sink
	return c.Source.Journal(from, linger, c)
}

func (c *cutSource) Piece(p kv.Piece) error {
	if err := c.spend(); err != nil {
		return err
	}
	return c.Sink.Piece(p)
}

func (c *cutSource) Files(files []ship.File, create ship.CreateFunc) error {
	return c.Source.Files(files, func(name string) (_ io.WriteCloser, err error) {
		c.WriteCloser, err = create(name)
		return c, err
	})
}

func (c *cutSource) Write(p []byte) (int, error) {
	if err := c.spend(); err != nil {
		return 0, err
	}
	return c.WriteCloser.Write(p)
}

func TestAnInterruptedBackupHarmsNothing(t *testing.T) {
	s := newSite(t, 0)
	s.run("SET a 1")
	first, before := s.backUp(), s.contents()
	s.run("INCR a", "MULTI", "INCR a", "SET big "+s.noise(1200<<10), "INCR b", "EXEC", "INCR b")
	s.opts.Full = true
	for left := 0; ; left++ {
		_, err := s.tryThrough(func(source ship.Source) ship.Source { return &cutSource{Source: source, left: left} })
		if err == nil {
			break
		}
		if verdict := s.verify(); !errors.Is(err, errCut) || !verdict.OK || verdict.Backups != 1 {
			t.Fatalf("cut after %d: %v, %+v", left, err, verdict)
		}
		if left == 4 {
			s.expect(Target{Backup: first.Name}, before)
			// The journal has come as far as the transaction, and no part of that counts.
			if restored, err := s.restore(Target{}); err != nil || restored.Keys != 1 || restored.JournalBytes == 0 {
				t.Fatalf("%+v, %v", restored, err)
			}
		}
	}
	s.expect(Target{}, s.contents())
	s.expect(Target{Backup: first.Name}, before)
}

func TestDamageToAnyFileIsNamed(t *testing.T) {
	s := newSite(t, 0)
	for range 3 {
		s.write()
		s.backUp()
	}
	s.must(filepath.WalkDir(repo, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.Contains(path, locksDir) {
			return err
		}
		sound, err := os.ReadFile(path)
		s.must(err)
		harms := [][]byte{nil}
		if len(sound) > 0 {
			flipped := bytes.Clone(sound)
			flipped[len(sound)/2] ^= 1
			harms = append(harms, flipped, sound[:len(sound)-1])
		}
		for _, harmed := range harms {
			if s.must(os.Remove(path)); harmed != nil {
				s.must(os.WriteFile(path, harmed, 0o600))
			}
			if verdict := s.verify(); verdict.OK || !strings.Contains(verdict.Problems[0], path) {
				t.Errorf("%s, %d bytes: %+v", path, len(harmed), verdict)
			}
			_, err := s.restore(Target{})
			if _, statErr := os.Stat(restoredDir); entry.Name() != spareFile && (!strings.Contains(fmt.Sprint(err), path) || statErr == nil) {
				t.Errorf("%s, %d bytes: restoring gave %v", path, len(harmed), err)
			}
			s.must(os.WriteFile(path, sound, 0o600))
		}
		return nil
	}))

	s.must(os.RemoveAll(filepath.Join(repo, tablesDir)))
	if !s.backUp().NewBase {
		t.Error("an increment was added to a base that is gone")
	}
	s.expect(Target{}, s.contents())
}

func TestPruning(t *testing.T) {
	s := newSite(t, 0)
	var names []string
	wants := map[string]resptest.Contents{}
	for i := range 6 {
		s.Advance(time.Hour)
		s.run("SET key " + s.noise(2000))
		s.opts.Full = i%2 == 0
		names = append(names, s.backUp().Name)
		wants[names[i]] = s.contents()
	}
	prune := func(keep Retention, removed int, frees bool) {
		t.Helper()
		before := sizeOf(repo)
		pruned, err := Prune(t.Context(), repo, keep)
		if err != nil || len(pruned.Removed) != removed || pruned.FreedBytes > 0 != frees || keep.DryRun && sizeOf(repo) != before || !s.verify().OK {
			t.Fatalf("%+v: %+v, %v", keep, pruned, err)
		}
	}
	prune(Retention{Last: 1, DryRun: true}, 5, true)
	prune(Retention{Last: 5}, 1, false)
	s.expect(Target{Backup: names[1]}, wants[names[1]])
	since := *s.now() - Time(90*time.Minute/time.Millisecond)
	prune(Retention{Since: since}, 3, true)
	s.expect(Target{At: &since}, wants[names[3]])
	prune(Retention{Since: *s.now() + 1}, 1, true)
	s.expect(Target{}, wants[names[5]])
}

func TestWhatIsRefused(t *testing.T) {
	s := newSite(t, 0)
	same := func(source ship.Source) ship.Source { return source }
	refused := func(what string, err, want error) {
		t.Helper()
		if !errors.Is(err, want) {
			t.Errorf("%s: %v", what, err)
		}
	}
	_, err := s.restore(Target{})
	refused("a missing repository", err, ErrNotRepository)
	s.opts.Name = "../up"
	_, err = s.tryThrough(same)
	refused("a path for a name", err, ErrBadName)
	s.opts.Name = "nightly"
	s.backUp()
	_, err = s.tryThrough(same)
	refused("a name again", err, ErrBadName)
	_, err = s.restore(Target{Backup: "weekly"})
	refused("an unknown name", err, ErrNotHeld)
	_, err = Restore(t.Context(), RestoreOptions{Repository: repo, Store: kv.Options{Dir: "."}})
	refused("a folder with files", err, ErrNotEmpty)
	_, err = Take(t.Context(), nil, Options{Repository: "."})
	refused("another folder for a repository", err, ErrNotRepository)

	_, unlock, err := repository(repo).read(t.Context())
	s.must(err)
	_, err = Prune(t.Context(), repo, Retention{})
	refused("pruning under a reader", err, ErrBusy)
	unlock()
	unlock, err = repository(repo).lockWriters(t.Context(), time.Time{})
	s.must(err)
	_, err = s.tryThrough(same)
	refused("a second writer", err, ErrBusy)
	unlock()

	s.must(os.WriteFile(filepath.Join(repo, catalogFile), []byte("cairn-backup 2 "+sumOf(nil)+"\n"), 0o600))
	_, err = s.tryThrough(same)
	refused("a newer format", err, ErrNewer)
}

func FuzzCatalog(f *testing.F) {
	f.Add([]byte(`{"Chains":[{"Number":1,"UntilMs":9,"Flushes":[{}]}],"Backups":[{"Name":"a","Chain":1}]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		c, err := decodeCatalog("catalog", append([]byte("cairn-backup 1 "+sumOf(body)+"\n"), body...))
		if err != nil {
			return
		}
		for _, target := range []Target{{}, {Backup: "a"}, {At: new(Time(5))}, {BeforeFlush: true}} {
			if p, err := c.plan(target); err == nil && p.chain == nil {
				t.Errorf("%+v has no chain", target)
			}
		}
	})
}

func FuzzBlock(f *testing.F) {
	var seed block
	seed.add(kv.Piece{TimeMs: 5, Data: []byte("*1\r\n$8\r\nFLUSHALL\r\n"), Whole: true})
	f.Add(seed.pieces)
	f.Fuzz(func(t *testing.T, pieces []byte) {
		var got block
		_ = got.read(bytes.NewReader(pieces), 0, 0)
		packed, err := (&block{pieces: pieces}).take(1)
		if err = errors.Join(err, got.read(bytes.NewReader(packed), 1, 0)); err != nil || !bytes.Equal(got.pieces, pieces) {
			t.Fatal(err)
		}
		var finder flushFinder
		if end, _ := got.each(1<<40, finder.scan); end > int64(len(pieces)) {
			t.Errorf("%d bytes came out of %d", end, len(pieces))
		}
	})
}
