package simtest

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairndb/cairn/commands/cairntest"
	"github.com/cairndb/cairn/compat/resptest"
	"github.com/cairndb/cairn/kv"
)

// runAll is a script that runs the commands in ARGV, each given as its length
// and its words. As in a transaction, an error does not stop the rest.
const runAll = `
local replies, at = {}, 1
while at <= #ARGV do
  local length = tonumber(ARGV[at])
  replies[#replies + 1] = redis.pcall(unpack(ARGV, at + 1, at + length))
  at = at + length + 1
end
return replies`

// batch is like next, for a MULTI or a script. Half are transfers, and the rest
// hold any commands, FLUSHDB, SWAPDB and SELECT included. While reads may fail,
// all are transfers, in which the model can follow the failure of one leg.
func (w *workload) batch(m model, readsMayFail bool) command {
	var parts []command
	var legs []key
	db := w.db
	if readsMayFail || w.IntN(2) == 0 {
		parts, legs = w.transfer(m)
	} else {
		for range 2 + w.IntN(5) {
			parts = append(parts, w.next(m))
		}
	}
	scripted := w.IntN(2) == 0
	if scripted {
		w.db = db // A script's SELECT ends with it.
	}
	c := asOne(parts, scripted)
	c.legs = legs
	return c
}

// asOne wraps commands in a script or a transaction.
func asOne(parts []command, scripted bool) (c command) {
	if scripted {
		c.args = []string{"EVAL", runAll, "0"}
	} else {
		c.opening, c.args = [][]string{{"MULTI"}}, []string{"EXEC"}
	}
	for _, part := range parts {
		c.want = append(c.want, part.want...)
		if scripted {
			c.args = slices.Concat(c.args, integer(len(part.args)), part.args)
		} else {
			c.opening = append(c.opening, part.args)
		}
	}
	return c
}

// transfer moves an amount from a field of a hash to a member of a sorted set.
func (w *workload) transfer(m model) (parts []command, legs []key) {
	from, to, name, amount := w.key('h'), w.key('z'), w.member(), 1+w.IntN(100)
	add := func(k key, amount int) []string {
		v := m.get(k)
		v.members[name] += amount
		m.put(k, v)
		return integer(v.members[name])
	}
	return []command{
		call(add(from, -amount), "HINCRBY", from.name, name, itoa(-amount)),
		call(add(to, amount), "ZINCRBY", to.name, itoa(amount), name),
	}, []key{from, to}
}

// undoFailedLegs takes out of the model the legs of a transfer that got a
// storage error, and expects that error in their place. It returns how many.
func (c *command) undoFailedLegs(reply resptest.Value, before, after model) (failed int) {
	for i, k := range c.legs {
		if i < len(reply.Items) && reply.Items[i].Kind == resptest.Error && isInjected(reply.Items[i].Text) {
			after.put(k, before[k])
			c.want[i] = reply.Items[i].Text
			failed++
		}
	}
	return failed
}

// flushingMeanwhile keeps writing out the journal during work, as the replies to other clients do.
func flushingMeanwhile(store *kv.Store, work func()) {
	var done atomic.Bool
	var flusher sync.WaitGroup
	flusher.Go(func() {
		for ; !done.Load(); runtime.Gosched() {
			store.Settle()
		}
	})
	defer flusher.Wait()
	defer done.Store(true)
	work()
}

// TestPowerCutTearsNoBatch covers what the simulation's one client cannot: the
// journal is written while a transfer is half done. Its steps lie in different
// blocks of the disk, and each power cut keeps a different choice of those.
func TestPowerCutTearsNoBatch(t *testing.T) {
	padding := call(nil, "SET", "spadding", strings.Repeat("x", 5000))
	parts := slices.Concat(
		[]command{call(nil, "DECRBY", "sfrom", "30"), padding},
		slices.Repeat([]command{call(nil, "LCS", "spadding", "spadding", "LEN")}, 40), // Gives the flushes time.
		[]command{call(nil, "SELECT", "1"), call(nil, "FLUSHDB"), padding, call(nil, "INCRBY", "sto", "30")},
	)
	for name, scripted := range map[string]bool{"multi": false, "script": true} {
		t.Run(name, func(t *testing.T) {
			on := func(server *cairntest.Server) func(...string) []string {
				return func(args ...string) []string {
					reply, err := server.Do(args...)
					if err != nil || reply.Kind == resptest.Error {
						t.Fatalf("%.30q: %s, %v", args, reply, err)
					}
					return reply.Leaves()
				}
			}
			files := vfs.NewCrashableMem()
			server := cairntest.New(t, cairntest.Options{FS: files, Sync: kv.SyncNever})
			do := on(server)
			do("MSET", "sfrom", "100", "sflushed", "1")
			do("MOVE", "sflushed", "1")
			server.Store().SyncJournal()
			before := dump(do)
			do("SELECT", "0")
			c := asOne(parts, scripted)
			flushingMeanwhile(server.Store(), func() {
				for _, args := range append(c.opening, c.args) {
					do(args...)
				}
			})
			after := dump(do)

			rng, lost, kept := rand.New(rand.NewPCG(1, 0)), 0, 0
			for percent := 0; percent <= 100; percent += 5 {
				survivor, err := cairntest.Start(cairntest.Options{FS: files.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: percent, RNG: rng})})
				if err != nil {
					t.Fatal(err)
				}
				got := dump(on(survivor))
				if err := survivor.Check(); err != nil {
					t.Fatal(err)
				}
				survivor.Abandon()
				switch missing := differences(got, after); {
				case len(missing) == 0:
					kept++
				case len(differences(got, before)) == 0:
					lost++
				default:
					t.Fatalf("only a part survived:\n%s", strings.Join(missing, "\n"))
				}
			}
			if lost == 0 || kept == 0 {
				t.Fatalf("%d power cuts took the batch and %d left it; want some of each", lost, kept)
			}
		})
	}
}
