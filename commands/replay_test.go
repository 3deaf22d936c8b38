package commands

import (
	"strconv"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// acrossCrash runs before on a server with these settings, and after on one that has replayed it with others.
func acrossCrash(t *testing.T, first, second string, before, after func(coreClient)) {
	t.Helper()
	fs := vfs.NewMem()
	run := func(settings string, body func(coreClient)) {
		srv := openCoreServer(t, fs, strings.Fields(settings)...)
		defer srv.store.Abandon()
		if err := srv.Recover(); err != nil {
			t.Fatalf("%q, then %q: %v", first, second, err)
		}
		body(newCoreClient(t, srv, nil))
	}
	run(first, before)
	run(second, after)
}

func TestSketchesReplayWhateverTheSparseLimit(t *testing.T) {
	many := []string{"PFADD", "many"}
	for i := range 2500 { // Past the default limit.
		many = append(many, strconv.Itoa(i))
	}
	names := []string{"few", "many", "fewMerged", "manyMerged", "patched"}
	for _, limits := range [][2]string{{"0", "3000"}, {"3000", "0"}, {"16000", "3000"}, {"3000", "16000"}, {"0", "0"}} {
		want := map[string]string{}
		acrossCrash(t, "--hll-sparse-max-bytes "+limits[0], "--hll-sparse-max-bytes "+limits[1], func(c coreClient) {
			c.expect("PFADD few a b", "1")
			c.expect("EXPIRE few 1000", "1")
			c.expect("PFADD few c", "1")
			c.do(many...)
			c.expect("PFMERGE fewMerged few", "OK")
			c.expect("PFMERGE manyMerged many", "OK")
			// This leaves a dense sketch sound and a sparse one corrupt, so PFCOUNT depends on the form.
			c.expect("PFADD patched a", "1")
			c.do("SETRANGE", "patched", "100", "x")
			c.do("PFCOUNT", "patched")
			for _, name := range names {
				want[name] = c.do("GET", name).Text
			}
		}, func(c coreClient) {
			for _, name := range names {
				if got := c.do("GET", name).Text; got != want[name] {
					t.Errorf("limits %v: %s had %d bytes, and differs after replay with %d", limits, name, len(want[name]), len(got))
				}
			}
			c.expect("TTL few", "1000|9..")
		})
	}
}
