package commands_test

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cairndb/cairn/commands/cairntest"
	"github.com/cairndb/cairn/commands/casefile"
	"github.com/cairndb/cairn/compat/resptest"
)

// states are where the data is when a command arrives, and how it gets there.
var states = []struct {
	name    string
	disturb func(*cairntest.Server) error
	costly  bool // done only if the data has changed since it was last done
}{
	{"hot", func(*cairntest.Server) error { return nil }, false},
	{"evicted", (*cairntest.Server).Evict, false},
	{"restarted", (*cairntest.Server).Restart, true},
	{"crashed", (*cairntest.Server).Crash, true},
}

var layouts = map[string]casefile.Mode{"default": casefile.Cairn, "tiny": casefile.CairnTiny}

// TestFiles plays each file of testdata in each layout and state.
func TestFiles(t *testing.T) {
	paths, err := casefile.List("testdata")
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			file, err := casefile.Load(path)
			if err != nil {
				t.Fatal(err)
			}
			for _, state := range states {
				if state.costly && testing.Short() {
					continue
				}
				for layout, mode := range layouts {
					passed := t.Run(layout+"/"+state.name, func(t *testing.T) {
						server := cairntest.New(t, cairntest.Options{TinyLayout: mode == casefile.CairnTiny})
						if err := file.Play(&disturbed{Server: server, disturb: state.disturb, costly: state.costly}, mode); err != nil {
							t.Error(err)
						}
					})
					if !passed {
						return // The other combinations would mostly repeat it.
					}
				}
			}
		})
	}
}

// disturbed is a server that is put into one state before each command.
type disturbed struct {
	*cairntest.Server
	disturb func(*cairntest.Server) error
	costly  bool
	offset  int64
	// attached is set once the connection has state that a restart would lose.
	attached bool
}

func (d *disturbed) Reconnect(pause time.Duration) error {
	d.attached = false
	d.Advance(pause)
	d.Server.Reconnect()
	return nil
}

func (d *disturbed) Do(args ...string) (resptest.Value, error) {
	d.attached = d.attached || strings.EqualFold(args[0], "multi") || strings.EqualFold(args[0], "watch")
	return d.Server.Do(args...)
}

func (d *disturbed) Prepare() error {
	if d.costly && (d.attached || d.Store().Stats().JournalOffset == d.offset) {
		return nil
	}
	if err := d.disturb(d.Server); err != nil {
		return err
	}
	d.offset = d.Store().Stats().JournalOffset
	return nil
}
