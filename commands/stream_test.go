package commands_test

import (
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairndb/cairn/commands/cairntest"
)

func TestStreamJournalForms(t *testing.T) {
	const claim = " TIME 1000 RETRYCOUNT 1 FORCE JUSTID"
	const setup = "XADD s 1-0 a 1; XADD s 2-0 a 1; XADD s 3-0 a 1; XGROUP CREATE s g 1-0 ENTRIESREAD 1; " +
		"XGROUP CREATECONSUMER s g c; XCLAIM s g c 0 1-0" + claim
	for _, c := range [][2]string{
		{"XADD s NOMKSTREAM MAXLEN ~ 2 * a 1", "XADD s 1000-0 a 1"},
		{"XADD s MINID 3 3-* a 1", "XADD s MAXLEN 2 3-1 a 1"},
		{"XADD s IDMP p m * a 1; XADD s IDMP p m * a 1", "XADD s IDMP p m 1000-0 a 1; XADD s IDMP p m * a 1"},
		{"XTRIM s MAXLEN ~ 0", "XTRIM s MAXLEN 0"},
		{"XGROUP SETID s g $; XTRIM s MAXLEN 1 ACKED", "XGROUP SETID s g 3-0 ENTRIESREAD -1; XTRIM s MINID 3-1 ACKED"},
		{"XREADGROUP GROUP g c BLOCK 5 STREAMS s >", "XCLAIM s g c 0 2-0 3-0" + claim + "; XGROUP SETID s g 3-0 ENTRIESREAD 3"},
		{"XREADGROUP GROUP g d NOACK STREAMS s >", "XGROUP CREATECONSUMER s g d; XGROUP SETID s g 3-0 ENTRIESREAD 3"},
		{"XREADGROUP GROUP g c STREAMS s 0", "XCLAIM s g c 0 1-0 TIME 1000 RETRYCOUNT 2 FORCE JUSTID"},
		{"XDEL s 1; XAUTOCLAIM s g c 0 0", "XDEL s 1; XACK s g 1-0"},
		// None of these changes anything.
		{"XREADGROUP GROUP g c STREAMS s 1; XCLAIM s g c 5 1; XACK s g 2; XDEL s 9; XTRIM s MAXLEN 3; XCFGSET s IDMP-MAXSIZE 100", ""},
	} {
		want := strings.TrimSuffix(setup+"; "+c[1], "; ")
		if got := journalOf(t, setup+"; "+c[0]); got != want {
			t.Errorf("%s\njournals %s\nwant     %s", c[0], got, want)
		}
	}
}

// streamAsker returns a function that runs a command and checks the words of its reply, unless want is empty.
func streamAsker(t *testing.T, server *cairntest.Server) func(command, want string) {
	return func(command, want string) {
		t.Helper()
		reply, err := server.Do(strings.Fields(command)...)
		if got := strings.Join(reply.Leaves(), " "); err != nil || !strings.Contains(got, want) {
			t.Errorf("%s: got %.300s, %v; want %s", command, got, err, want)
		}
	}
}

func TestReceiptsLapseAsTheStreamWasToldAtItsCreation(t *testing.T) {
	server := cairntest.New(t, cairntest.Options{})
	ask := streamAsker(t, server)
	ask("CONFIG SET stream-idmp-duration 7", "OK")
	for _, producer := range []string{"p", "q", "r"} {
		ask("XADD s IDMP "+producer+" m * a 1", "-")
	}
	ask("CONFIG SET stream-idmp-duration 100", "OK")
	server.Advance(6999 * time.Millisecond)
	ask("XADD s IDMP p m * a 1", "-0")
	ask("XINFO STREAM s", "pids-tracked 3 iids-tracked 3 iids-added 3 iids-duplicates 1")
	server.Advance(time.Millisecond)
	ask("XADD s IDMP p m * a 1", "-0")
	if err := server.Crash(); err != nil {
		t.Fatal(err)
	}
	ask("XINFO STREAM s", "idmp-duration 7 idmp-maxsize 100 pids-tracked 1 iids-tracked 1 iids-added 4 iids-duplicates 1")
	if err := server.Check(); err != nil {
		t.Error(err)
	}
}

func TestALongGroupReadSurvivesACrash(t *testing.T) {
	server := cairntest.New(t, cairntest.Options{})
	ask := streamAsker(t, server)
	for range 10_500 {
		ask("XADD s 1-* a 1", "1-")
	}
	ask("XGROUP CREATE s g 0", "OK")
	ask("XREADGROUP GROUP g c COUNT 10400 STREAMS s >", "1-10399 a 1")
	ask("XREADGROUP GROUP g c STREAMS s 1-0", "1-10399 a 1")
	if err := server.Crash(); err != nil {
		t.Fatal(err)
	}
	ask("XINFO GROUPS s", "pending 10400 last-delivered-id 1-10399 entries-read 10400 lag 100")
	ask("XPENDING s g - + 2", "1-0 c 0 1 1-1 c 0 2")
	ask("XPENDING s g 1-10399 + 2", "1-10399 c 0 2")
}

func TestAConsumerGroupAllocatesOnlyPages(t *testing.T) {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector makes sync.Pool drop some of what it is given")
	}
	store := openAtOneSecond(t, vfs.NewMem())
	defer store.Abandon()
	session := recoveredSession(t, store)
	scriptRunner(t, session, "XGROUP CREATE s g 0 MKSTREAM; XADD s 1 a 1")()
	for _, script := range []string{
		"XADD s MAXLEN ~ 500 * a 1; XREADGROUP GROUP g c STREAMS s >",
		"XNACK s g FAIL IDS 1 1000-900 FORCE; XCLAIM s g c 0 1000-900; XACK s g 1000-900",
		"XRANGE s 1000-900 + COUNT 3; XREAD COUNT 3 STREAMS s 0; XLEN s",
	} {
		if allocs := testing.AllocsPerRun(1000, scriptRunner(t, session, script)); allocs > 0 {
			t.Errorf("%s allocates %v times", script, allocs)
		}
	}
}
