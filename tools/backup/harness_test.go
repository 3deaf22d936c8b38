package backup

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairndb/cairn/commands/cairntest"
	"github.com/cairndb/cairn/commands/ship"
	"github.com/cairndb/cairn/compat/resptest"
)

const (
	repo = "repo"
	// restoredDir is where cairntest looks for a store.
	restoredDir = "data"
)

// site is a server in memory, and a working directory for its repository.
type site struct {
	t *testing.T
	*cairntest.Server
	*rand.Rand
	opts Options
}

func newSite(t *testing.T, seed uint64) *site {
	t.Chdir(t.TempDir())
	s := &site{t: t, Rand: rand.New(rand.NewPCG(seed, 0)), opts: Options{Repository: repo, Progress: io.Discard}}
	s.Server = cairntest.New(t, cairntest.Options{TinyLayout: seed%2 == 1, Slotted: seed%3 == 1})
	return s
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) run(lines ...string) {
	s.t.Helper()
	for _, line := range lines {
		if reply, err := s.Do(strings.Fields(line)...); err != nil || reply.Kind == resptest.Error {
			s.t.Fatalf("%.50s: %v, %v", line, reply, err)
		}
	}
}

func (s *site) noise(n int) string {
	var text strings.Builder
	for text.Len() < n {
		fmt.Fprintf(&text, "%x", s.Uint64())
	}
	return text.String()
}

// write makes one random change, a millisecond after the last.
func (s *site) write() {
	s.Advance(time.Millisecond)
	n, m := s.IntN(4), s.IntN(50)
	switch s.IntN(8) {
	case 0:
		s.run(fmt.Sprintf("SELECT %d", s.IntN(3)), "INCR count")
	case 1:
		s.run("MULTI", fmt.Sprintf("INCRBY a %d", m), fmt.Sprintf("DECRBY b %d", m), "EXEC")
	case 2:
		s.run(fmt.Sprintf("SET timed%d %d PX %d", n, m, 1+m))
	case 3:
		s.run(fmt.Sprintf("APPEND long%d %s", n, s.noise(600)))
	case 4:
		s.run(fmt.Sprintf("ZINCRBY zset%d 1 m%d", n, m))
	case 5:
		s.run(fmt.Sprintf("HSET hash%d f%d v", n, m))
	case 6:
		s.run(fmt.Sprintf("XADD stream%d * f %d", n, m))
	default:
		s.run(fmt.Sprintf("RPUSH list%d %d", n, m))
	}
}

func (s *site) contents() resptest.Contents {
	s.t.Helper()
	return resptest.MustReadContents(s.t, s.Server)
}

// tryThrough takes a backup through a wrapper of the source.
func (s *site) tryThrough(wrap func(ship.Source) ship.Source) (Result, error) {
	source := ship.NewLocal(s.t.Context(), s.Store())
	defer func() { s.must(source.Close()) }()
	return Take(s.t.Context(), wrap(source), s.opts)
}

func (s *site) backUp() Result {
	s.t.Helper()
	result, err := s.tryThrough(func(source ship.Source) ship.Source { return source })
	s.must(err)
	return result
}

func (s *site) restore(target Target) (Restored, error) {
	s.must(os.RemoveAll(restoredDir))
	opts := RestoreOptions{Repository: repo, Target: target, Progress: io.Discard}
	opts.Store.Dir = restoredDir
	return Restore(s.t.Context(), opts)
}

// expect restores a moment, and compares it with what the server held then.
func (s *site) expect(target Target, want resptest.Contents) {
	s.t.Helper()
	restored, err := s.restore(target)
	s.must(err)
	server, err := cairntest.Start(cairntest.Options{FS: vfs.Default, NowMs: int64(restored.Time), Slotted: s.Store().Slotted()})
	s.must(err)
	defer server.Abandon()
	if err := resptest.MustReadContents(s.t, server).Diff(want); err != nil {
		s.t.Fatalf("restored %+v as of %v: %v", target, restored.Time, err)
	}
	s.must(server.Check())
}

func (s *site) verify() Verdict {
	s.t.Helper()
	verdict, err := Verify(s.t.Context(), repo, io.Discard)
	s.must(err)
	return verdict
}

func (s *site) list() Listing {
	s.t.Helper()
	listing, err := List(repo)
	s.must(err)
	return listing
}

func (s *site) now() *Time { return new(Time(s.Now().UnixMilli())) }
