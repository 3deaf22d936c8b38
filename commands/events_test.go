package commands

import (
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cairndb/cairn/compat/resptest"
	"github.com/cairndb/cairn/expire"
	"github.com/cairndb/cairn/kv"
)

// say sends a command and returns the next thing that the client receives.
func (p sessionParty) say(t *testing.T, line string) string {
	t.Helper()
	p.send(strings.Fields(line))
	return p.hear(t)
}

// hear returns the next thing that the client has received, or "" for nothing.
func (p sessionParty) hear(t *testing.T) string {
	t.Helper()
	if p.wire.Write(p.Take()); p.wire.Len()+p.reader.Buffered() == 0 {
		return ""
	}
	v, err := resptest.Read(p.reader)
	if err != nil {
		t.Error(err)
	}
	return resptest.OneLine(v)
}

func (p sessionParty) mustHear(t *testing.T, all ...string) {
	t.Helper()
	for _, want := range append(all, "") {
		if got := p.hear(t); got != want {
			t.Errorf("heard %q, want %q", got, want)
		}
	}
}

func TestEveryWriteHasAnEventRule(t *testing.T) {
	for _, c := range commandTable.all {
		if _, ok := entryFor(eventRules, c); !ok && c.Flags&Write != 0 && len(c.Keys) > 0 {
			t.Errorf("%s is not in eventRules", c.fullName)
		}
	}
}

func TestNewsWaitsForTheJournal(t *testing.T) {
	srv := newCoreServer(t, "--notify-keyspace-events", "E$")
	listener, writer := newSessionParty(srv), newSessionParty(srv)
	for _, line := range []string{"HELLO 3", "CLIENT TRACKING ON", "GET k", "PSUBSCRIBE *"} {
		listener.say(t, line)
	}
	writer.depth = 1
	err := writer.atomically(kv.Write|kv.Alone, nil, func() error {
		for _, args := range []Args{toArgs("SET", "k", "v"), toArgs("PUBLISH", "c", "done")} {
			if err := writer.call(findCommand(args[0]), args, new(Reply)); err != nil {
				return err
			}
		}
		listener.mustHear(t)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	listener.mustHear(t, ">[pmessage * __keyevent@0__:set k]", ">[pmessage * c done]", ">[invalidate [k]]")
}

// lapse waits until the deadlines that are at most ms away have passed.
func lapse(ms time.Duration) { time.Sleep((ms + 2) * time.Millisecond) }

func TestTheSweeperAnnouncesColdKeys(t *testing.T) {
	srv := newCoreServer(t, "--enable-debug-command", "yes")
	c := newSessionParty(srv)
	for _, line := range []string{"HELLO 3", "SET k v PX 1", "HSETEX h PX 1 FIELDS 1 f v", "DEBUG EVICT",
		"CONFIG SET notify-keyspace-events Ehx", "CLIENT TRACKING ON BCAST NOLOOP PREFIX k", "PSUBSCRIBE *"} {
		c.say(t, line)
	}
	lapse(1)
	if err := expire.Sweep(srv.store); err != nil {
		t.Fatal(err)
	}
	heard := c.hear(t) + c.hear(t) + c.hear(t)
	for _, want := range []string{":expired k]", ":hexpired h]", "[invalidate [k]]"} {
		if !strings.Contains(heard, want) {
			t.Errorf("%q is not in %q", want, heard)
		}
	}
	c.mustHear(t)
}

// A client that drops a value when it is invalidated must end up with none, or with the last.
func TestACacheNeverKeepsAStaleValue(t *testing.T) {
	srv := newCoreServer(t)
	reader, writer := newSessionParty(srv), newSessionParty(srv)
	reader.say(t, "HELLO 3")
	reader.say(t, "CLIENT TRACKING ON")
	cached := ""
	listen := func() {
		for heard := reader.hear(t); heard != ""; heard = reader.hear(t) {
			if cached = heard; heard == ">[invalidate [k]]" {
				cached = ""
			}
		}
	}
	for round := range 3000 {
		var last string
		var both sync.WaitGroup
		both.Go(func() { last = writer.say(t, "INCR k") })
		both.Go(func() { reader.send([]string{"GET", "k"}) })
		both.Wait()
		if listen(); cached != "" && cached != last {
			t.Fatalf("round %d: %s is cached, but the value is %s", round, cached, last)
		}
	}
}

func TestTheTrackingTableKeepsToItsShareOfMemory(t *testing.T) {
	srv := newCoreServer(t, "--maxmemory", "32mb", "--tracking-table-max-keys", "0")
	c := newSessionParty(srv)
	c.say(t, "HELLO 3")
	c.say(t, "CLIENT TRACKING ON")
	const names, nameBytes = 400, 10 << 10
	invalidated := int64(0)
	for i := range names {
		c.say(t, "GET "+strings.Repeat("k", nameBytes)+strconv.Itoa(i))
		for c.hear(t) != "" {
			invalidated++
		}
	}
	if keys, items, _ := srv.tracking.totals(); keys*nameBytes > 2<<20 || keys != items || keys+invalidated != names {
		t.Errorf("%d keys, %d items, %d invalidated", keys, items, invalidated)
	}
	c.Close()
	if keys, _, _ := srv.tracking.totals(); keys != 0 || !srv.tracking.idle() {
		t.Errorf("%d keys outlive the last client", keys)
	}
}

func TestSwapsAndLostRedirectsAreTold(t *testing.T) {
	srv := newCoreServer(t)
	c, target := newSessionParty(srv), newSessionParty(srv)
	c.say(t, "HELLO 3")
	c.say(t, "CLIENT TRACKING ON")
	target.say(t, "SWAPDB 0 1")
	c.mustHear(t, ">[invalidate nil]")
	id := target.say(t, "CLIENT ID")
	c.say(t, "CLIENT TRACKING ON REDIRECT "+id)
	target.Close()
	c.say(t, "FLUSHALL")
	c.mustHear(t, ">[tracking-redir-broken "+id+"]")
}

func TestPauseHoldsWritesAndExpiry(t *testing.T) {
	srv := newCoreServer(t)
	admin := newSessionParty(srv)
	admin.say(t, "SET lapsing v PX 1")
	admin.say(t, "CLIENT PAUSE 600000 WRITE")
	held := []string{"INCR n", "PUBLISH c m", "EVAL return(1) 0"}
	var writers sync.WaitGroup
	for _, line := range held {
		writers.Go(func() { newSessionParty(srv).say(t, line) })
	}
	for srv.pauses.waiting.Load() < int64(len(held)) {
		runtime.Gosched()
	}
	lapse(1)
	if err := expire.Sweep(srv.store); err != nil {
		t.Fatal(err)
	}
	if got := admin.say(t, "MGET n lapsing") + admin.say(t, "EVAL_RO return(1) 0") + admin.say(t, "DBSIZE"); got != "[nil nil]11" {
		t.Errorf("during the pause: %s", got)
	}
	admin.say(t, "CLIENT UNPAUSE")
	writers.Wait()
	if got := admin.say(t, "MGET n lapsing") + admin.say(t, "DBSIZE"); got != "[1 nil]1" {
		t.Errorf("after the pause: %s", got)
	}
	if got := admin.say(t, "CLIENT PAUSE 1") + admin.say(t, "PING"); got != "OKPONG" || srv.pauses.current.Load() != nil {
		t.Errorf("a pause did not end by itself: %s", got)
	}
}

func TestPublishAllocatesNothing(t *testing.T) {
	srv := newCoreServer(t)
	listener, publisher := newSessionParty(srv), srv.NewSession(nil)
	listener.say(t, "SUBSCRIBE c")
	args := toArgs("PUBLISH", "c", "message")
	if n := testing.AllocsPerRun(1000, func() { publisher.Do(args) }); n > 0 {
		t.Errorf("%v allocations a call", n)
	}
}

func TestWritesThatLeaveNothingGiveRedissEvents(t *testing.T) {
	srv := newCoreServer(t, "--notify-keyspace-events", "EAn")
	listener, writer := newSessionParty(srv), newCoreClient(t, srv, nil)
	listener.say(t, "HELLO 3")
	listener.say(t, "PSUBSCRIBE *")
	for _, step := range [][2]string{
		{"BITFIELD k OVERFLOW FAIL SET u2 0 9", "new"},
		{"BITFIELD k OVERFLOW FAIL INCRBY u2 80 9", ""},
		{"BITFIELD k OVERFLOW FAIL INCRBY u2 160 9 SET u2 0 0", "setbit"},
		{"BITFIELD k SET u2 0 0", ""},
		{"BITFIELD k SET u2 0 1 SET u2 2 1", "setbit"},
		{"DEL k", "del"},
		{"HSETEX k PXAT 1 FIELDS 1 f v", "new hset hdel del"},
	} {
		writer.expect(step[0], ".*")
		var want []string
		for event := range strings.FieldsSeq(step[1]) {
			want = append(want, ">[pmessage * __keyevent@0__:"+event+" k]")
		}
		listener.mustHear(t, want...)
	}
}
