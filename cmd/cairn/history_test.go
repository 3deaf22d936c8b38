package main

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/anishathalye/porcupine"

	"github.com/cairndb/cairn/compat/resptest"
)

var (
	historySeed = flag.Uint64("history-seed", 1, "the seed of the first concurrent history; each further one takes the next")
	histories   = flag.Uint64("histories", 4, "how many concurrent histories to check")
)

const (
	historyClients  = 6
	historyGroups   = 2
	historySteps    = 300 // per client
	paddingElements = 600 // make a hash or sorted set too long to be packed
)

var worldModel = porcupine.Model{
	Init: func() any { return world{} },
	Step: func(state, input, output any) (bool, any) {
		w := state.(world)
		want := input.(action).apply(&w)
		return slices.Equal(output.([]string), want), w
	},
	DescribeOperation: func(input, output any) string { return fmt.Sprintf("%.40q: %q", input.(action).commands, output) },
}

// TestHistoriesAreLinearizable has clients contend for a few keys with single
// commands, transactions and scripts. Cairn has its smallest budget, and the
// keys keep being saved and evicted under them.
func TestHistoriesAreLinearizable(t *testing.T) {
	onEachSubject(t, func(t *testing.T, s subject) {
		var args []string
		if s.isCairn() {
			args = []string{"--maxmemory", "32mb", "--enable-debug-command", "local"}
		}
		server := s.start(t, t.TempDir(), args...)
		for seed := *historySeed; seed < *historySeed+*histories; seed++ {
			t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
				for _, history := range recordHistories(t, server, seed, s.isCairn()) {
					checkHistory(t, history)
				}
			})
		}
	})
}

// recordHistories returns a history for each group of keys.
func recordHistories(t *testing.T, server *resptest.Process, seed uint64, disturbed bool) (histories [historyGroups][]porcupine.Operation) {
	groupName := func(g int) string { return fmt.Sprintf("seed%d:group%d", seed, g) }
	for g := range historyGroups {
		fillGroup(t, server.Connect(t), groupName(g))
	}
	var clock atomic.Int64
	var mu sync.Mutex
	var running sync.WaitGroup
	for id := range historyClients {
		client, random := server.Connect(t), rand.New(rand.NewPCG(seed, uint64(id)))
		running.Go(func() {
			for step := 0; step < historySteps && !t.Failed(); step++ {
				g := random.IntN(historyGroups)
				for _, act := range (actor{random, 1 << id, groupName(g)}).next() {
					if commands := disturbance(random); disturbed && commands != nil {
						lastReply(t, client, commands)
					}
					op := porcupine.Operation{ClientId: id, Input: act, Call: clock.Add(1)}
					op.Output = lastReply(t, client, act.commands)
					op.Return = clock.Add(1)
					mu.Lock()
					histories[g] = append(histories[g], op)
					mu.Unlock()
				}
			}
		})
	}
	if running.Wait(); t.Failed() {
		t.FailNow()
	}
	return histories
}

func fillGroup(t *testing.T, client *resptest.Client, group string) {
	hset, zadd := []string{"HSET", group + ":hash", "live", "0"}, []string{"ZADD", group + ":zset", "0", "live"}
	for i := range paddingElements {
		name := "padding" + strconv.Itoa(i)
		hset, zadd = append(hset, name, filler(name, 100)), append(zadd, strconv.Itoa(i), name)
	}
	do(t, client, hset...)
	do(t, client, zadd...)
}

// disturbance now and then returns commands that move data between memory and
// disk, and leave the model's keys as they are.
func disturbance(random *rand.Rand) [][]string {
	switch n := random.IntN(200); {
	case n == 0:
		return [][]string{{"DEBUG", "CHECKPOINT"}}
	case n < 4:
		return [][]string{{"DEBUG", "EVICT"}}
	case n < 10:
		commands := make([][]string, 16)
		for i := range commands {
			key := "ballast" + strconv.Itoa(random.IntN(10_000))
			commands[i] = []string{"SET", key, filler(key, 10_000)}
		}
		return commands
	}
	return nil
}

// lastReply sends commands that must succeed, and returns the scalars of the last one's reply.
func lastReply(t *testing.T, client *resptest.Client, commands [][]string) []string {
	replies, err := client.Pipeline(commands)
	if err != nil || slices.ContainsFunc(replies, isFailure) {
		t.Errorf("%.40q: replies %v, error %v", commands, replies, err)
		return nil
	}
	return replies[len(replies)-1].Leaves()
}

func checkHistory(t *testing.T, history []porcupine.Operation) {
	result, info := porcupine.CheckOperationsVerbose(worldModel, history, patience)
	if result == porcupine.Ok {
		return
	}
	picture, err := os.CreateTemp("", "cairn-history-*.html")
	if err != nil {
		t.Fatalf("the history is %s, and cannot be drawn: %v", result, err)
	}
	defer func() { _ = picture.Close() }()
	t.Fatalf("the history is %s; see %s (error %v)", result, picture.Name(), porcupine.Visualize(worldModel, info, picture))
}

// TestModelRejectsAWrongReply shows that the check can fail: a serial history
// passes, and no longer does once any one reply comes from the initial state.
func TestModelRejectsAWrongReply(t *testing.T) {
	a := actor{rand.New(rand.NewPCG(1, 1)), 1, "group"}
	var w world
	var history []porcupine.Operation
	for range 100 {
		for _, act := range a.next() {
			now := int64(2 * len(history))
			history = append(history, porcupine.Operation{Input: act, Output: act.apply(&w), Call: now, Return: now + 1})
		}
	}
	if !porcupine.CheckOperations(worldModel, history) {
		t.Fatal("a serial history was rejected")
	}
	rejected := 0
	for i, op := range history {
		stale := op.Input.(action).apply(&world{})
		history[i].Output = stale
		if !porcupine.CheckOperations(worldModel, history) {
			rejected++
		} else if !slices.Equal(stale, op.Output.([]string)) {
			t.Errorf("accepted %s", worldModel.DescribeOperation(op.Input, stale))
		}
		history[i] = op
	}
	if rejected < len(history)/4 {
		t.Errorf("only %d of %d replies depend on the state", rejected, len(history))
	}
}
