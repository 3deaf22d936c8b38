package commands

import (
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairndb/cairn/kv"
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

// A field lives through the millisecond of its deadline, though a new deadline at that time would delete it.
func TestAFieldChangedInItsLastMillisecondSurvivesReplay(t *testing.T) {
	fs, now := vfs.NewMem(), new(atomic.Int64)
	open := func() coreClient {
		store, err := kv.Open(kv.Options{Dir: "data", FS: fs, Clock: now.Load})
		if err != nil {
			t.Fatal(err)
		}
		srv := NewServer(store, nil)
		if err := srv.Recover(); err != nil {
			t.Fatal(err)
		}
		return newCoreClient(t, srv, nil)
	}
	now.Store(1000)
	c := open()
	c.expect("HSETEX h PXAT 2000 FIELDS 2 a 1 b 1", "1")
	now.Store(2000)
	c.expect("HINCRBYFLOAT h a 0.5", "1.5")
	c.expect("HSETEX h KEEPTTL FIELDS 1 b 2", "1")
	c.expect("HPERSIST h FIELDS 2 a b", "1 1")
	c.server.store.Abandon()

	c = open()
	defer c.server.store.Abandon()
	c.expect("HMGET h a b", "1.5 2")
}
