package main

import (
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/zeebo/xxh3"

	"github.com/cairndb/cairn/compat/resptest"
)

// teller is a client like writer, whose rounds hold the operations that change
// several things at once: transfers between accounts that all tellers share, in
// MULTI and in Lua, a consumer group's work on a stream, and a push that wakes
// a second connection from BLMOVE.
type teller struct {
	name        string
	sent, acked int // operations
	moved       int // the replies that BLMOVE has had
}

const (
	opMulti = iota
	opScript
	opXAdd
	opXReadGroup
	opSettle // XACK, or XCLAIM in every third round
	opPush
	opsPerRound
)

const accounts = 10

// timesOf is how many of a teller's first n operations are op.
func timesOf(op, n int) int { return (n + opsPerRound - 1 - op) / opsPerRound }

func (c *teller) key(suffix string) string { return c.name + ":" + suffix }

func account(i int) string { return "account" + strconv.Itoa(i) }

// transfer is what operation i moves, if it is a transfer.
func (c *teller) transfer(i int) (from, to, amount int) {
	n := int(xxh3.HashStringSeed(c.name, uint64(i)) >> 40)
	return n % accounts, n / accounts % accounts, 1 + n/accounts/accounts
}

// transferScript does not declare the accounts.
const transferScript = `
redis.call('DECRBY', ARGV[1], ARGV[3])
local count = redis.call('INCR', KEYS[1])
redis.call('INCRBY', ARGV[2], ARGV[3])
return count`

func entryID(round int) string { return strconv.Itoa(round+1) + "-0" }

func (c *teller) job(round int) string { return filler(fmt.Sprintf("%s=%d;", c.name, round), 100) }

func isClaimed(round int) bool { return round%3 == 0 }

func (c *teller) operation(i int) [][]string {
	round, stream := i/opsPerRound, c.key("stream")
	from, to, n := c.transfer(i)
	amount := strconv.Itoa(n)
	switch i % opsPerRound {
	case opMulti:
		return [][]string{
			{"MULTI"}, {"DECRBY", account(from), amount},
			{"SELECT", "1"}, {"INCR", c.key("multis")}, {"SELECT", "0"},
			{"INCRBY", account(to), amount}, {"EXEC"},
		}
	case opScript:
		return [][]string{{"EVAL", transferScript, "1", c.key("scripts"), account(from), account(to), amount}}
	case opXAdd:
		return [][]string{{"XADD", stream, strconv.Itoa(round+1) + "-*", "job", c.job(round)}}
	case opXReadGroup:
		return [][]string{{"XREADGROUP", "GROUP", "group", "reader", "STREAMS", stream, ">"}}
	case opSettle:
		if isClaimed(round) {
			return [][]string{{"XCLAIM", stream, "group", "claimer", "0", entryID(round)}}
		}
		return [][]string{{"XACK", stream, "group", entryID(round)}}
	default:
		return [][]string{{"RPUSH", c.key("inbox"), c.job(round)}}
	}
}

// write sends pipelines until the connection breaks.
func (c *teller) write(t *testing.T, client *resptest.Client, depth int, acked *atomic.Int64) {
	for {
		var pipeline [][]string
		var ends []int // how many replies complete each operation
		for ; len(ends) < depth; c.sent++ {
			pipeline = append(pipeline, c.operation(c.sent)...)
			ends = append(ends, len(pipeline))
		}
		replies, err := client.Pipeline(pipeline)
		for i, reply := range replies {
			if isFailure(reply) || reply.IsNull() {
				t.Errorf("%.30q: got %v", pipeline[i], reply)
				return
			}
		}
		complete, _ := slices.BinarySearch(ends, len(replies)+1)
		c.acked += complete
		acked.Add(int64(complete))
		if err != nil {
			return
		}
	}
}

// move takes the jobs that write pushes, until the connection breaks.
func (c *teller) move(t *testing.T, client *resptest.Client) {
	for ; ; c.moved++ {
		reply, err := client.Do("BLMOVE", c.key("inbox"), c.key("done"), "LEFT", "RIGHT", "0")
		if err != nil {
			return
		}
		if reply.Text != c.job(c.moved) {
			t.Errorf("%s: BLMOVE got %.30q, want %.30q", c.name, reply.Text, c.job(c.moved))
			return
		}
	}
}

// tellerState is what a teller's own keys show.
type tellerState struct {
	multis, scripts, entries, pushed int
	lastDelivered                    string
	pending                          []string // each with its consumer and its count of deliveries
}

func (s tellerState) String() string {
	return fmt.Sprintf("%d MULTIs, %d scripts, %d entries delivered up to %s, %d pushes, and %d pending that end in %q",
		s.multis, s.scripts, s.entries, s.lastDelivered, s.pushed, len(s.pending), s.pending[max(0, len(s.pending)-3):])
}

// stateAfter is what a teller's first n operations leave.
func stateAfter(n int) tellerState {
	s := tellerState{
		multis: timesOf(opMulti, n), scripts: timesOf(opScript, n), entries: timesOf(opXAdd, n), pushed: timesOf(opPush, n),
		lastDelivered: entryID(timesOf(opXReadGroup, n) - 1),
	}
	for round := range timesOf(opXReadGroup, n) {
		if round >= timesOf(opSettle, n) {
			s.pending = append(s.pending, entryID(round)+" reader 1")
		} else if isClaimed(round) {
			s.pending = append(s.pending, entryID(round)+" claimer 2")
		}
	}
	return s
}

// observe reads the teller's keys, and checks the contents of its stream and lists.
func (c *teller) observe(t *testing.T, client *resptest.Client) (s tellerState) {
	t.Helper()
	do(t, client, "SELECT", "1")
	s.multis = int(do(t, client, "GET", c.key("multis")).Int())
	do(t, client, "SELECT", "0")
	s.scripts = int(do(t, client, "GET", c.key("scripts")).Int())

	entries := do(t, client, "XRANGE", c.key("stream"), "-", "+").Items
	for round, entry := range entries {
		if !slices.Equal(entry.Leaves(), []string{entryID(round), "job", c.job(round)}) {
			t.Fatalf("%s: entry %d is %.30q", c.name, round, entry.Leaves())
		}
	}
	group := do(t, client, "XINFO", "GROUPS", c.key("stream")).Leaves()
	s.entries, s.lastDelivered = len(entries), group[slices.Index(group, "last-delivered-id")+1]
	for _, p := range do(t, client, "XPENDING", c.key("stream"), "group", "-", "+", "1000000000").Items {
		s.pending = append(s.pending, p.Items[0].Text+" "+p.Items[1].Text+" "+p.Items[3].Text)
	}

	done := do(t, client, "LRANGE", c.key("done"), "0", "-1").Leaves()
	if len(done) != c.moved && len(done) != c.moved+1 {
		t.Fatalf("%s: %d moves were acknowledged, and %d took effect", c.name, c.moved, len(done))
	}
	jobs := slices.Concat(done, do(t, client, "LRANGE", c.key("inbox"), "0", "-1").Leaves())
	for round, job := range jobs {
		if job != c.job(round) {
			t.Fatalf("%s: with %d jobs moved, job %d is %.30q", c.name, len(done), round, job)
		}
	}
	c.moved, s.pushed = len(done), len(jobs)
	return s
}

// verify is like writer's.
func (c *teller) verify(t *testing.T, client *resptest.Client) {
	t.Helper()
	got := c.observe(t, client)
	for n := c.acked; n <= c.sent; n++ {
		if want := stateAfter(n); got.String() == want.String() && slices.Equal(got.pending, want.pending) {
			c.sent, c.acked = n, n
			return
		}
	}
	t.Fatalf("%s: no prefix leaves %v\nacknowledged: %v\nsent: %v", c.name, got, stateAfter(c.acked), stateAfter(c.sent))
}

// verifyTellers also checks that the accounts show each transfer that took
// effect, whole, and no part of any other.
func verifyTellers(t *testing.T, client *resptest.Client, tellers []*teller) {
	t.Helper()
	var balances [accounts]int
	for _, c := range tellers {
		c.verify(t, client)
		for i := range c.acked {
			if op := i % opsPerRound; op == opMulti || op == opScript {
				from, to, amount := c.transfer(i)
				balances[from] -= amount
				balances[to] += amount
			}
		}
	}
	for i, want := range balances {
		if got := do(t, client, "GET", account(i)).Int(); got != int64(want) {
			t.Fatalf("%s holds %d, want %d", account(i), got, want)
		}
	}
}
