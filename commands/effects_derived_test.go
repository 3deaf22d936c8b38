package commands_test

import (
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestFieldDeadlineJournalForms(t *testing.T) {
	const setup = "HSET h a 1 b 2; HPEXPIREAT h 5000 FIELDS 1 a"
	for _, c := range [][2]string{
		{"HEXPIRE h 2 FIELDS 3 a b none NX", "HPEXPIREAT h 3000 FIELDS 1 b"},
		{"HPEXPIRE h 0 FIELDS 2 a none", "HDEL h a"},
		{"HGETEX h PX 5 FIELDS 2 b none; HGETEX h PERSIST FIELDS 1 a", "HPEXPIREAT h 1005 FIELDS 1 b; HPERSIST h FIELDS 1 a"},
		{"HGETDEL h FIELDS 2 b none", "HDEL h b"},
		{"HSETEX h FNX EX 1 FIELDS 1 c 3", "HSET h c 3; HPEXPIREAT h 2000 FIELDS 1 c"},
		{"HSETEX h KEEPTTL FIELDS 2 a 3 b 4", "HSETEX h KEEPTTL FIELDS 2 a 3 b 4"},
		{"HSETEX h KEEPTTL FIELDS 1 b 4", "HSET h b 4"},
		{"HSETEX h PXAT 1 FIELDS 1 a 3", "HDEL h a"},
		{"HINCRBYFLOAT h a 0.5", "HSETEX h KEEPTTL FIELDS 1 a 1.5"},
		// None of these changes anything.
		{"HEXPIRE h 1 XX FIELDS 1 b; HPERSIST h FIELDS 1 b; HGETEX h FIELDS 1 a; HGETEX h PERSIST FIELDS 1 b; " +
			"HGETDEL h FIELDS 1 none; HSETEX h FXX FIELDS 1 c 3; HSETEX none PX 0 FIELDS 1 c 3", ""},
	} {
		want := strings.TrimSuffix(setup+"; "+c[1], "; ")
		if got := journalOf(t, setup+"; "+c[0]); got != want {
			t.Errorf("%s\njournals %s\nwant     %s", c[0], got, want)
		}
	}
}

func TestRepeatsAreNotJournaled(t *testing.T) {
	const script = "SETBIT b 9 1; BITFIELD b SET u4 0 3; PFADD p a; PFCOUNT p; GEOADD g 1 1 a"
	if got := journalOf(t, script+"; "+script); got != script {
		t.Errorf("the journal holds %s", got)
	}
}

// These are the commands built on top of strings, hashes and sorted sets.
func TestHotDerivedCommandsDoNotAllocate(t *testing.T) {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector makes sync.Pool drop some of what it is given")
	}
	scripts := []string{
		"SETBIT b 9 1; SETBIT b 9 0", "GETBIT b 9", "BITCOUNT b", "BITCOUNT b 3 70 BIT", "BITPOS b 1 1",
		"BITFIELD b INCRBY u8 3 1 GET i5 0", "BITOP XOR d p p",
		"PFADD p 1 new", "PFCOUNT p", "PFCOUNT p q", "PFMERGE q p",
		"GEOADD g 1 1 m1; GEOADD g 1.001 1 m1", "GEOPOS g m1", "GEODIST g m1 m2", "GEOHASH g m1",
		"GEOSEARCH g FROMMEMBER m1 BYRADIUS 1 km ASC WITHDIST WITHCOORD",
		"HEXPIRE h 5 FIELDS 1 f1; HPERSIST h FIELDS 1 f1", "HTTL h FIELDS 1 f1", "HGETEX h EX 5 FIELDS 1 f2",
		"HSETEX h EX 5 FIELDS 1 new v; HGETDEL h FIELDS 1 new",
		"SORT l DESC LIMIT 0 3", "SORT l BY h->* GET w_* LIMIT 0 3",
	}
	for _, size := range []int{5, 2000} { // The small layout and the large one.
		store := openAtOneSecond(t, vfs.NewMem())
		session := recoveredSession(t, store)
		for i := range size {
			fill := "SETBIT b #00 1; PFADD p #; GEOADD g 1.# 1 m#; HSETEX h EX 9 FIELDS 1 f# #; RPUSH l #"
			scriptRunner(t, session, strings.ReplaceAll(fill, "#", strconv.Itoa(i+1)))()
		}
		for _, script := range scripts {
			if allocs := testing.AllocsPerRun(50, scriptRunner(t, session, script)); allocs > 0 {
				t.Errorf("%s allocates %v times with %d elements", script, allocs, size)
			}
		}
		store.Abandon()
	}
}
