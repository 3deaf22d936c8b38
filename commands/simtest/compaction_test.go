package simtest

import (
	"cmp"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairndb/cairn/commands/cairntest"
)

// TestFailedReadInCompactionLosesNothing fails each in turn of the reads that
// Pebble makes on its own while it reclaims a flushed database. Where it trims a
// table in place, Pebble takes a failed read for the table's end.
func TestFailedReadInCompactionLosesNothing(t *testing.T) {
	for spared := range 24 {
		d := &disk{files: vfs.NewMem()}
		server := cairntest.New(t, cairntest.Options{FS: d.fs()})
		do := func(args ...string) {
			if _, err := server.Do(args...); err != nil {
				t.Fatal(err)
			}
		}
		for round := range 8 {
			for db := range databases {
				do("SELECT", itoa(db))
				for i := range 50 {
					do("SET", itoa(i), strings.Repeat(itoa(round), 500))
				}
			}
			if err := server.Evict(); err != nil {
				t.Fatal(err)
			}
		}
		if err := server.Restart(); err != nil {
			t.Fatal(err)
		}
		do("FLUSHDB")
		d.fail(tableRead, spared, 1)
		if err := server.Store().Checkpoint(); err != nil && !isInjected(err.Error()) {
			t.Fatal(err)
		}
		time.Sleep(10 * time.Millisecond) // Lets the compaction run. Nothing else waits for it.
		d.fail("", 0, 0)
		if err := cmp.Or(server.Restart(), server.Check()); err != nil {
			t.Fatalf("after read %d failed: %v", spared, err)
		}
	}
}
