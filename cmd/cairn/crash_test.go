package main

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

var crashes = flag.Int("crashes", 3, "how many times TestKillLosesNothing kills the server")

const (
	ringItems    = 300 // in each writer's ring, which is thus too long to be packed
	ballastKeys  = 400 // per writer
	ballastBytes = 4000
)

// writer is a client that sends one endless, numbered sequence of commands:
// INCR, APPEND, MSET, LMOVE, and round again. Its keys are its own, so after a
// crash they tell how many of its commands took effect. An INCR and an APPEND
// on keys that all writers share complete each round.
type writer struct {
	name        string
	sent, acked int // commands
}

const (
	stepIncr = iota
	stepAppend
	stepMSet
	stepLMove
	stepSharedIncr
	stepSharedAppend
	stepsPerRound
)

// roundsOf is how many of a writer's first n commands are of that step.
func roundsOf(step, n int) int { return (n + stepsPerRound - 1 - step) / stepsPerRound }

func (w *writer) key(suffix string) string { return w.name + ":" + suffix }

func (w *writer) record(round int) string { return fmt.Sprintf("%s=%d;", w.name, round) }

func (w *writer) ballastKey(round int) string {
	return w.key("ballast" + strconv.Itoa(round%ballastKeys))
}

// ballast is what MSET writes. It is large, so that checkpoints come often.
func (w *writer) ballast(round int) string { return filler(w.record(round), ballastBytes) }

func (w *writer) command(i int) []string {
	switch round := i / stepsPerRound; i % stepsPerRound {
	case stepIncr:
		return []string{"INCR", w.key("count")}
	case stepAppend:
		return []string{"APPEND", w.key("log"), w.record(round)}
	case stepMSet:
		rounds := strconv.Itoa(round + 1)
		return []string{"MSET", w.key("first"), rounds, w.ballastKey(round), w.ballast(round), w.key("last"), rounds}
	case stepLMove:
		// The items cross to the other list, then come back.
		from, to := w.key("left"), w.key("right")
		if round/ringItems%2 == 1 {
			from, to = to, from
		}
		return []string{"LMOVE", from, to, "LEFT", "RIGHT"}
	case stepSharedIncr:
		return []string{"INCR", "shared:count"}
	default:
		return []string{"APPEND", "shared:log", w.record(round)}
	}
}

func (w *writer) item(i int) string { return filler(w.record(i), 80) }

// write sends pipelines until the connection breaks.
func (w *writer) write(t *testing.T, client *resptest.Client, depth int, acked *atomic.Int64) {
	for {
		var pipeline [][]string
		for ; len(pipeline) < depth; w.sent++ {
			pipeline = append(pipeline, w.command(w.sent))
		}
		replies, err := client.Pipeline(pipeline)
		for i, reply := range replies {
			if reply.Kind == resptest.Error || reply.IsNull() {
				t.Errorf("%.30q: got %+v", pipeline[i], reply)
				return
			}
		}
		w.acked += len(replies)
		acked.Add(int64(len(replies)))
		if err != nil {
			return
		}
	}
}

// verify checks that the writer's keys are exactly what some prefix of its
// commands leaves, and that the prefix holds every acknowledged one. The writer
// then goes on from there.
func (w *writer) verify(t *testing.T, client *resptest.Client, sharedLog string) {
	t.Helper()
	get := func(suffix string) resptest.Value { return do(t, client, "GET", w.key(suffix)) }
	left := do(t, client, "LRANGE", w.key("left"), "0", "-1").Leaves()
	right := do(t, client, "LRANGE", w.key("right"), "0", "-1").Leaves()
	count, log, first, last := int(get("count").Int()), get("log").Text, int(get("first").Int()), int(get("last").Int())
	if first != last {
		t.Fatalf("%s: MSET is torn: its first key says %d and its last %d", w.name, first, last)
	}
	var shared strings.Builder
	for record := range strings.SplitAfterSeq(sharedLog, ";") {
		if strings.HasPrefix(record, w.name+"=") {
			shared.WriteString(record)
		}
	}
	appends, sharedAppends := strings.Count(log, ";"), strings.Count(shared.String(), ";")

	// The shared INCR leaves no trace of its sender, so two prefixes may fit.
	applied := -1
	for n := w.acked; n <= w.sent && applied < 0; n++ {
		wantLeft, wantRight := w.ring(roundsOf(stepLMove, n))
		if count == roundsOf(stepIncr, n) && appends == roundsOf(stepAppend, n) && first == roundsOf(stepMSet, n) &&
			sharedAppends == roundsOf(stepSharedAppend, n) && slices.Equal(left, wantLeft) && slices.Equal(right, wantRight) {
			applied = n
		}
	}
	if applied < 0 {
		t.Fatalf("%s sent %d commands and %d were acknowledged, in rounds of %d. No prefix between leaves "+
			"%d INCRs, %d APPENDs, %d MSETs, %d shared APPENDs and these lists of %d and %d",
			w.name, w.sent, w.acked, stepsPerRound, count, appends, first, sharedAppends, len(left), len(right))
	}
	if log != w.log(appends) || shared.String() != w.log(sharedAppends) {
		t.Fatalf("%s: the appended records are not each there once, in order", w.name)
	}
	for round := max(first-ballastKeys, 0); round < first; round++ {
		if got := do(t, client, "GET", w.ballastKey(round)).Text; got != w.ballast(round) {
			t.Fatalf("%s holds %.30q, want %.30q", w.ballastKey(round), got, w.ballast(round))
		}
	}
	w.sent, w.acked = applied, applied
}

func (w *writer) log(rounds int) string {
	var log strings.Builder
	for round := range rounds {
		log.WriteString(w.record(round))
	}
	return log.String()
}

// ring returns the two lists after that many moves.
func (w *writer) ring(moves int) (left, right []string) {
	items := make([]string, ringItems)
	for i := range items {
		items[i] = w.item(i)
	}
	moved := moves % ringItems
	if moves/ringItems%2 == 1 {
		return items[:moved], items[moved:]
	}
	return items[moved:], items[:moved]
}

// TestKillLosesNothing kills a server again and again while writers, tellers and
// checkpoints are at work.
func TestKillLosesNothing(t *testing.T) { onEachSubject(t, killRepeatedly) }

func killRepeatedly(t *testing.T, s subject) {
	dir := t.TempDir()
	server := s.start(t, dir)
	writers, tellers := make([]*writer, 8), make([]*teller, 4)
	for i := range writers {
		w := &writer{name: "writer" + strconv.Itoa(i)}
		items, _ := w.ring(0)
		do(t, server.Connect(t), append([]string{"RPUSH", w.key("left")}, items...)...)
		writers[i] = w
	}
	for i := range tellers {
		tellers[i] = &teller{name: "teller" + strconv.Itoa(i)}
		do(t, server.Connect(t), "XGROUP", "CREATE", tellers[i].key("stream"), "group", "0", "MKSTREAM")
	}
	restart := func() {
		server = s.start(t, dir)
		verifyWriters(t, server.Connect(t), writers)
		verifyTellers(t, server.Connect(t), tellers)
	}

	random := rand.New(rand.NewPCG(1, 1))
	for crash := range *crashes {
		// Every third crash comes early, while the last recovery's work may be unsaved.
		crashUnderLoad(t, server, writers, tellers, s.isCairn() && crash%3 != 1, 1+random.Int64N(20_000))
		restart()
	}
	if err := server.Stop(); err != nil {
		t.Fatalf("stopping: %v\n%s", err, server.Output())
	}
	restart()
}

// crashUnderLoad runs the clients, through a checkpoint if asked and then for
// that many commands, and kills the server under them.
func crashUnderLoad(t *testing.T, server *resptest.Process, writers []*writer, tellers []*teller, checkpoint bool, commands int64) {
	t.Helper()
	const maxCommands = 2_000_000 // Far more than it takes to cause a checkpoint.
	var acked atomic.Int64
	var running sync.WaitGroup
	defer running.Wait()
	defer server.Kill()

	observer, checkpoints := server.Connect(t), 0
	if checkpoint {
		checkpoints = infoField(t, observer, "checkpoints")
	}
	for i, w := range writers {
		client := server.Connect(t)
		running.Go(func() { w.write(t, client, 1+9*i, &acked) })
	}
	for i, c := range tellers {
		client, mover := server.Connect(t), server.Connect(t)
		running.Go(func() { c.write(t, client, 1+7*i, &acked) })
		running.Go(func() { c.move(t, mover) })
	}
	eventually(t, "a checkpoint", func() bool {
		if t.Failed() || acked.Load() > maxCommands {
			t.Fatalf("gave up after %d commands", acked.Load())
		}
		return !checkpoint || infoField(t, observer, "checkpoints") > checkpoints
	})
	commands += acked.Load()
	eventually(t, "more writes", func() bool { return t.Failed() || acked.Load() >= commands })
}

func verifyWriters(t *testing.T, client *resptest.Client, writers []*writer) {
	t.Helper()
	sharedLog := do(t, client, "GET", "shared:log").Text
	known, inDoubt, logBytes := 0, 0, 0
	for _, w := range writers {
		sent := w.sent
		w.verify(t, client, sharedLog)
		known += roundsOf(stepSharedIncr, w.acked)
		if w.acked < sent && w.acked%stepsPerRound == stepSharedIncr {
			inDoubt++
		}
		logBytes += len(w.log(roundsOf(stepSharedAppend, w.acked)))
	}
	if len(sharedLog) != logBytes {
		t.Fatalf("the shared log has %d bytes, but the writers' records have %d", len(sharedLog), logBytes)
	}
	count := int(do(t, client, "GET", "shared:count").Int())
	if count < known || count > known+inDoubt {
		t.Fatalf("the shared counter is %d, want %d to %d", count, known, known+inDoubt)
	}
	// The writers will send the INCRs in doubt again.
	do(t, client, "DECRBY", "shared:count", strconv.Itoa(count-known))
}
