//go:build compat

package difftest

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cairndb/cairn/compat/resptest"
)

var (
	rounds       = flag.Int("rounds", len(families), "how many episodes each chain of replicas plays")
	chainNames   = flag.String("chains", "redis-cairn,redisdisk-cairn-cairn,cairn-redis,cairn-cairn-cairn,valkey-cairn,cairn-valkey", "the chains of replicas, each from its primary on")
	redisProgram = flag.String("redis", "redis-server", "the Redis to replicate with")
)

// patience is how long a replica may take to catch up.
const patience = time.Minute

// TestReplication sends the fuzzer's commands to the first server of a chain, in which each follows
// the one before. Meanwhile links are cut and servers killed. After each episode all must hold the same.
func TestReplication(t *testing.T) {
	cairn := filepath.Join(t.TempDir(), "cairn")
	if output, err := exec.Command("go", "build", "-o", cairn, "../../cmd/cairn").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	peer := []string{"--save", "", "--repl-diskless-sync-delay", "0", "--repl-backlog-size", "16mb", "--hz", "100"}
	programs := map[string][]string{
		"cairn":     {cairn, "serve", "--maxmemory", "32mb"},
		"redis":     slices.Concat([]string{*redisProgram}, peer, []string{"--repl-diskless-sync", "yes"}),
		"redisdisk": slices.Concat([]string{*redisProgram}, peer, []string{"--repl-diskless-sync", "no"}),
		"valkey":    slices.Concat([]string{"valkey-server"}, peer),
	}
	var chains sync.WaitGroup // They mostly wait, so all run at once.
	for name := range strings.SplitSeq(*chainNames, ",") {
		chains.Go(func() {
			t.Run(name, func(t *testing.T) {
				c := &chain{T: t, Rand: rand.New(rand.NewPCG(*firstSeed, 1))}
				for kind := range strings.SplitSeq(name, "-") {
					c.add(kind, programs[kind])
				}
				for round := range *rounds {
					c.play(*firstSeed+uint64(round), round)
				}
			})
		})
	}
	chains.Wait()
}

type chain struct {
	*testing.T
	*rand.Rand
	nodes []*node
	// lacking are the commands and options that a replica does not have.
	lacking []string
}

type node struct {
	kind    string
	command []string
	process *resptest.Process
	client  *resptest.Client
	proxy   *resptest.Proxy // through which its replica connects
}

func (c *chain) add(kind string, program []string) {
	n := &node{kind: kind, command: slices.Concat(program, []string{"--dir", c.TempDir()}), proxy: resptest.StartProxy(c, "")}
	if len(c.nodes) > 0 {
		n.command = append(n.command, "--replicaof", "127.0.0.1", c.nodes[len(c.nodes)-1].proxy.Port)
	}
	c.start(n)
	c.Cleanup(func() {
		if n.process.Kill(); c.Failed() {
			output := n.process.Output()
			c.Logf("the end of %s's log:\n%s", kind, output[max(0, len(output)-1500):])
		}
	})
	if len(c.nodes) > 0 && c.do(n, "COMMAND", "INFO", "xnack").Items[0].IsNull() {
		c.lacking = strings.Fields("XNACK XCFGSET XIDMPRECORD IDMP IDMPAUTO XACKDEL XDELEX DELREF ACKED DIFF DIFF1 ANDOR ONE 0x10 0x1p3")
		if c.do(n, "COMMAND", "INFO", "hexpire").Items[0].IsNull() {
			c.lacking = append(c.lacking, strings.Fields("HEXPIRE HPEXPIRE HEXPIREAT HPEXPIREAT HSETEX HGETEX")...)
		}
	}
	c.nodes = append(c.nodes, n)
}

func (c *chain) start(n *node) {
	process, err := resptest.Start(n.command[0], n.command[1:]...)
	if err != nil {
		c.Fatal(err)
	}
	n.process, n.client = process, process.Connect(c)
	n.proxy.Aim(process.Addr)
}

func (c *chain) do(n *node, args ...string) reply {
	got, err := n.client.Do(args...)
	if err != nil || got.Kind == resptest.Error {
		c.Fatalf("%s on %s: %v %v", args, n.kind, got, err)
	}
	return got
}

func (c *chain) play(seed uint64, round int) {
	from := chosenFamilies(c.T)
	e := newEpisode(seed, from[int(seed)%len(from):][:1])
	c.do(c.nodes[0], "FLUSHALL")
	fault := c.IntN(len(e.steps) / batchCommands)
	for i, steps := range slices.Collect(slices.Chunk(e.steps, batchCommands)) {
		if i == fault {
			c.disturb(round)
		}
		var commands [][]string
		for _, s := range steps {
			commands = append(commands, c.commandsOf(s)...)
		}
		if _, err := c.nodes[0].client.Pipeline(commands); err != nil {
			c.Fatalf("seed %d: %v", seed, err)
		}
	}
	for i, n := range c.nodes[1:] {
		if err := c.converge(n); err != nil {
			c.Fatalf("seed %d: replica %d differs from the primary:\n%v", seed, i+1, err)
		}
	}
}

func (c *chain) disturb(round int) {
	switch at := round / 4; round % 4 {
	case 0, 2:
		c.nodes[at%(len(c.nodes)-1)].proxy.CutAfter(1 + c.IntN(3000))
	case 1:
		n := c.nodes[(at+1)%len(c.nodes)]
		if n == c.nodes[0] && n.kind != "cairn" {
			c.do(n, "SAVE") // It would come back empty.
		}
		n.proxy.Aim("")
		n.process.Kill()
		c.start(n)
	case 3: // A write of its own leaves a replica in need of a full sync.
		at %= len(c.nodes) - 1
		n := c.nodes[at+1]
		c.do(n, "REPLICAOF", "NO", "ONE")
		c.do(n, "SET", "diverged", "yes")
		c.nodes[at].proxy.CutAfter(c.IntN(2) * (200 + c.IntN(300)))
		c.do(n, "REPLICAOF", "127.0.0.1", c.nodes[at].proxy.Port)
	}
}

// commandsOf returns what to send for a step.
func (c *chain) commandsOf(s step) [][]string {
	args := s.args
	if args == nil || !c.repeatable(args) {
		return nil
	}
	if commands := transactionOf(args); commands != nil {
		return slices.Concat([][]string{{"MULTI"}}, commands, [][]string{{"EXEC"}})
	}
	if s.action == scripted {
		return [][]string{slices.Concat([]string{"EVAL", "redis.call('incr', 'scripts') return redis.call(unpack(ARGV))", "0"}, args)}
	}
	return [][]string{args}
}

// repeatable reports whether every server of the chain can end up with the command's result.
func (c *chain) repeatable(args []string) bool {
	mixed := slices.ContainsFunc(c.nodes, func(n *node) bool { return n.kind != "cairn" })
	switch {
	case slices.ContainsFunc(c.lacking, func(word string) bool { return has(args, word) }):
		return false
	case !mixed:
		return true
	case strings.HasPrefix(args[0], "RESTORE"): // Older versions fail on their own stream, or crash.
		return *redisProgram == "redis-server"
	case args[0] == "SORT":
		return !sortsWithTies(args)
	case args[0] == "XREADGROUP" && c.nodes[0].kind != "cairn": // Redis does not pass on a second reading.
		at := slices.IndexFunc(args, func(arg string) bool { return strings.EqualFold(arg, "STREAMS") })
		return !slices.ContainsFunc(args[(at+1+len(args))/2:], func(id string) bool { return id != ">" })
	}
	// Redis leaves these results to its memory layout or its C library.
	return !strings.Contains(args[0], "LEX") && !has(args, "BYLEX") && !has(args, "STOREDIST") && !has(args, "ANY")
}

func (c *chain) info(n *node) map[string]string {
	fields := map[string]string{}
	for line := range strings.Lines(c.do(n, "INFO").Text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		fields[name] = value
	}
	return fields
}

// converge waits for a replica to reach the primary's offset, and compares them. It looks again
// for a moment, since the primary may yet have to remove what has lapsed.
func (c *chain) converge(n *node) (err error) {
	const looks = 10
	primary := c.nodes[0]
	for deadline, look := time.Now().Add(patience), 0; time.Now().Before(deadline) && look < looks; time.Sleep(time.Duration(5+20*look) * time.Millisecond) {
		want, got := c.info(primary), c.info(n)
		if got["master_link_stopped"] == "1" {
			return fmt.Errorf("its link has stopped: %s", got["master_link_error"])
		}
		if failed, _ := strconv.Atoi(got["unexpected_error_replies"]); failed > 0 {
			return fmt.Errorf("%d of the primary's commands failed on it", failed)
		}
		if got["master_link_status"] != "up" || got["master_replid"] != want["master_replid"] || got["master_repl_offset"] != want["master_repl_offset"] {
			err = fmt.Errorf("its link is %s at offset %s of %s", got["master_link_status"], got["master_repl_offset"], want["master_repl_offset"])
			continue
		}
		wanted, wantErr := resptest.ReadContents(primary.client)
		held, heldErr := resptest.ReadContents(n.client)
		if primary.kind != "cairn" {
			held, wanted = withoutIdleConsumers(held), withoutIdleConsumers(wanted)
		}
		if primary.kind == "valkey" || n.kind == "valkey" { // It works the lag out in another way.
			held, wanted = held.Without(" lag"), wanted.Without(" lag")
		}
		if err = cmp.Or(wantErr, heldErr, held.Diff(wanted)); err == nil {
			return nil
		}
		look++
	}
	return err
}

// withoutIdleConsumers leaves out the consumers that own nothing. Redis tells no replica of one that a
// fruitless XCLAIM has created.
func withoutIdleConsumers(all resptest.Contents) resptest.Contents {
	rest := maps.Clone(all)
	for name, count := range all {
		if owner, ok := strings.CutSuffix(name, " pel-count"); ok && count == "0" && strings.Contains(owner, " consumer ") {
			maps.DeleteFunc(rest, func(name, _ string) bool { return strings.HasPrefix(name, owner+" ") })
		}
	}
	return rest
}
