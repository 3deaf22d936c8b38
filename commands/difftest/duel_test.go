//go:build compat

package difftest

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/cairndb/cairn/commands/cairntest"
	"github.com/cairndb/cairn/compat/resptest"
)

type reply = resptest.Value

// batchCommands is how many commands go to Redis in one pipeline.
const batchCommands = 128

// databaseCount is the default of both servers.
const databaseCount = 16

// duel plays one episode. Cairn answers each command first. What Redis is asked
// may depend on that answer, and is queued with a check of Redis's replies.
type duel struct {
	episode
	cairn *cairntest.Server
	redis *resptest.Client

	at       int // the step being played
	db       string
	compared int
	queue    [][]string
	checks   []check
	failure  *failure

	batchStart time.Time
	skewMs     int64 // the most that the two clocks have differed for one command
	// setsShuffled is whether Redis has built a packed set by walking a hash table.
	setsShuffled bool
	// zerosDiffer is whether the servers may disagree on the sign of a zero score.
	zerosDiffer bool
	// fieldsLapsed is whether Cairn may still list a hash that has no live field.
	fieldsLapsed bool
}

// check judges Cairn's reply by Redis's replies to the next few queued commands.
type check struct {
	at      int
	args    []string
	replies int
	judge   func(redis []reply) error
}

type failure struct {
	at   int
	what string // the command or action at fault
	err  error
}

// play returns how many replies it compared, and the first failure. It connects
// anew, so that a stray reply in one episode cannot put the next out of step.
func play(e episode, server *resptest.Process) (int, *failure) {
	redis, err := resptest.Dial(server.Addr)
	if err != nil {
		return 0, &failure{what: "redis", err: err}
	}
	defer func() { _ = redis.Close() }()
	d := &duel{episode: e, redis: redis, db: "0"}
	if d.cairn, err = cairntest.Start(cairntest.Options{TinyLayout: e.tiny}); err != nil {
		return 0, &failure{what: "start", err: err}
	}
	defer d.cairn.Abandon()
	d.startBatch()
	protocol := "2"
	if e.resp3 {
		protocol = "3"
	}
	d.ask("HELLO", protocol)
	// Streams are short here. And nodes that end by size are left out: Redis may add to one again.
	smallNodes := []string{"CONFIG", "SET", "stream-node-max-entries", "4", "stream-node-max-bytes", "0"}
	d.ask(smallNodes...)
	d.tell(smallNodes)
	d.tell([]string{"HELLO", protocol}, []string{"FLUSHALL"}, []string{"FUNCTION", "FLUSH"})
	for ; d.at < len(e.steps) && d.failure == nil; d.at++ {
		d.step(e.steps[d.at])
		if len(d.queue) >= batchCommands {
			d.flush()
		}
	}
	d.flush()
	if d.failure == nil {
		d.fail("check", d.cairn.Check())
	}
	return d.compared, d.failure
}

func (d *duel) fail(what string, err error) {
	if err != nil && d.failure == nil {
		d.failure = &failure{d.at, what, err}
	}
}

func (d *duel) step(s step) {
	var err error
	switch s.action {
	case send:
		if commands := transactionOf(s.args); commands != nil {
			d.transact(commands)
		} else {
			d.send(s.args...)
		}
		if watchesDiffer(s.args) {
			d.send("UNWATCH")
		}
	case scripted:
		d.evaluate(s.args)
	case lapse:
		d.lapse(s.args)
	case checkpoint:
		err = d.cairn.Store().Checkpoint()
	case evict:
		err = d.cairn.Evict()
	case sweep:
		err = d.cairn.Sweep()
	case restart:
		d.send("UNWATCH")
		err = d.cairn.Restart()
	case crash:
		d.send("UNWATCH")
		err = d.cairn.Crash()
	case audit:
		d.audit()
	}
	d.fail(string(s.action), err)
}

// ask runs a command on Cairn alone.
func (d *duel) ask(args ...string) reply {
	if d.failure != nil {
		return reply{}
	}
	got, err := d.cairn.Do(args...)
	d.fail(args[0], err)
	return got
}

// tell queues commands for Redis alone.
func (d *duel) tell(commands ...[]string) {
	d.expect(nil, func([]reply) error { return nil }, commands...)
}

// expect queues commands for Redis, and a judge of Cairn's reply to args.
func (d *duel) expect(args []string, judge func(redis []reply) error, commands ...[]string) {
	if d.failure == nil {
		d.queue = append(d.queue, commands...)
		d.checks = append(d.checks, check{d.at, args, len(commands), judge})
	}
}

// send runs a command on both servers, and returns Cairn's reply.
func (d *duel) send(args ...string) reply {
	if !d.ready(args) {
		return reply{}
	}
	got := d.ask(args...)
	if args[0] == "SELECT" && got.Kind == resptest.Status {
		d.db = args[1]
	}
	if judge := judges[args[0]]; judge != nil && got.Kind != resptest.Error {
		judge(d, args, got)
	} else {
		exact(d, args, got)
	}
	return got
}

// lapse sets a deadline and lets it pass. Redis is then made to reclaim what
// lapsed, because some of its commands see it until then. Cairn is not.
func (d *duel) lapse(args []string) {
	d.send(args...)
	d.cairn.Advance(2 * time.Millisecond)
	reclaim := []string{"EXISTS", args[1]}
	if args[0] == "HPEXPIRE" {
		d.fieldsLapsed = true
		reclaim = append([]string{"HMGET", args[1]}, args[5:]...)
	}
	d.tell([]string{"DEBUG", "SLEEP", "0.002"}, reclaim)
}

// audit compares every key of every database.
func (d *duel) audit() {
	home := d.db
	for db := range databaseCount {
		d.send("SELECT", strconv.Itoa(db))
		for _, key := range d.send("KEYS", "*").Sorted(1).Leaves() {
			d.send("PEXPIRETIME", key)
			switch d.send("TYPE", key).Text {
			case "string":
				d.send("GET", key)
			case "list":
				d.send("LRANGE", key, "0", "-1")
			case "set":
				d.send("SMEMBERS", key)
			case "zset":
				d.send("ZRANGE", key, "0", "-1", "WITHSCORES")
			case "stream":
				d.send("XINFO", "STREAM", key, "FULL", "COUNT", "0")
			case "hash":
				d.send("HGETALL", key)
				names := d.ask("HKEYS", key).Leaves()
				d.send(append([]string{"HPEXPIRETIME", key, "FIELDS", strconv.Itoa(len(names))}, names...)...)
			}
		}
	}
	d.send("DBSIZE")
	d.send("SELECT", home)
}

// startBatch brings Cairn's clock up to Redis's.
func (d *duel) startBatch() {
	d.queue, d.checks, d.batchStart = nil, nil, time.Now()
	d.cairn.Advance(max(0, d.batchStart.Sub(d.cairn.Now())))
}

// flush sends the queue to Redis and runs the checks. A mismatch among them
// came before any failure that is noted already, so it takes its place.
func (d *duel) flush() {
	replies, err := d.redis.Pipeline(d.queue)
	if err != nil {
		d.failure = &failure{d.at, "redis", errors.Join(err, fmt.Errorf("at %q", d.queue[min(len(replies), len(d.queue)-1)]))}
		d.startBatch() // The replies are out of step, so nothing may be sent again.
		return
	}
	start := d.batchStart.UnixMilli()
	d.skewMs = max(d.skewMs, time.Now().UnixMilli()-start+d.cairn.Now().UnixMilli()-start+2)
	for _, c := range d.checks {
		if err := c.judge(replies[:c.replies]); err != nil {
			d.failure = &failure{c.at, c.args[0], fmt.Errorf("%s\n%w", abridge(resptest.Join(c.args)), err)}
			break
		}
		d.compared += min(1, len(c.args))
		replies = replies[c.replies:]
	}
	d.startBatch()
}

// differ describes two replies, and the first elements in which they differ.
func differ(got, want reply) error {
	if got.Equal(want) {
		return nil
	}
	for i := range min(len(got.Items), len(want.Items)) {
		if len(want.Items) > 8 && !got.Items[i].Equal(want.Items[i]) {
			return fmt.Errorf("Cairn gave %d elements and Redis %d; at index %d:\n%w", len(got.Items), len(want.Items), i, differ(got.Items[i], want.Items[i]))
		}
	}
	show := func(r reply) string { return fmt.Sprintf("(%c)\n%s", cmp.Or(r.Kind, '?'), abridge(r.String())) }
	return fmt.Errorf("from Cairn: %s\nfrom Redis: %s", show(got), show(want))
}
