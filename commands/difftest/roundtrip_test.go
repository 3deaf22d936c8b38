//go:build compat

package difftest

import (
	"flag"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/cairndb/cairn/commands/loader"
	"github.com/cairndb/cairn/compat/resptest"
	"github.com/cairndb/cairn/tools/exporter"
	"github.com/cairndb/cairn/tools/importer"
)

var roundTrips = flag.Uint64("round-trips", 3, "how many random datasets to take from Redis to Cairn and back")

// TestRoundTrips takes what random commands leave in Redis through Cairn, in and out in both formats.
func TestRoundTrips(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*roundTrips; seed++ {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			dir := t.TempDir()
			server := resptest.StartRedis(t, "--dir", dir, "--appendonly", "yes", "--appendfsync", "no", "--databases", "16")
			redis := server.Connect(t)
			fill(t, server, seed)
			for _, source := range []struct{ name, reload string }{{"dump.rdb", "RELOAD"}, {"appendonlydir", "LOADAOF"}} {
				if reply, err := redis.Do("DEBUG", source.reload); err != nil || reply.Kind == resptest.Error {
					t.Fatal(reply, err)
				}
				roundTrip(t, filepath.Join(dir, source.name), resptest.MustReadContents(t, redis))
			}
		})
	}
}

// unwanted are the words of commands that empty a database, or whose effect Redis leaves open although it logs them as they are.
var unwanted = []string{"flushall", "flushdb", "by", "any", "bylex", "zremrangebylex"}

// fill plays the start of an episode of each family, and moves what it leaves to a database of its own.
func fill(t *testing.T, server *resptest.Process, seed uint64) {
	const stepsEach = 300
	for i, f := range families {
		var commands [][]string
		for _, s := range newEpisode(seed<<8+uint64(i), []family{f}).steps[:stepsEach] {
			if s.action == send && !slices.ContainsFunc(unwanted, func(word string) bool { return has(s.args, word) }) {
				inner := transactionOf(s.args)
				if inner == nil {
					inner = [][]string{s.args}
				}
				// Nothing blocks inside a transaction.
				commands = append(append(append(commands, []string{"MULTI"}), inner...), []string{"EXEC"})
			}
		}
		commands = append(commands, []string{"RESET"}, []string{"SWAPDB", "0", strconv.Itoa(15 - i%15)})
		client := server.Connect(t)
		_ = client.Conn.SetDeadline(time.Now().Add(30 * time.Second))
		if _, err := client.Pipeline(commands); err != nil {
			t.Fatal(err)
		}
	}
}

func roundTrip(t *testing.T, path string, want resptest.Contents) {
	data := t.TempDir()
	source, err := loader.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	if summary, err := importer.Run(t.Context(), importer.Options{Dir: data, Source: source, Log: t.Output()}); err != nil || summary.Keys == 0 {
		t.Fatalf("importing %s: %+v, %v", path, summary, err)
	}
	for _, format := range []struct{ file, checker, appendOnly string }{{"dump.rdb", "redis-check-rdb", "no"}, {"appendonly.aof", "redis-check-aof", "yes"}} {
		dir, isAOF := t.TempDir(), format.appendOnly == "yes"
		out := filepath.Join(dir, format.file)
		if _, err := exporter.Run(t.Context(), exporter.Options{Dir: data, Out: out, AOF: isAOF, Log: t.Output()}); err != nil {
			t.Fatal(err)
		}
		if report, err := exec.Command(format.checker, out).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", format.checker, err, report)
		}
		back := resptest.StartRedis(t, "--dir", dir, "--appendonly", format.appendOnly)
		got, want := resptest.MustReadContents(t, back.Connect(t)), want
		if isAOF || source.Format == loader.AOF {
			got, want = got.Without(resptest.Unlogged...), want.Without(resptest.Unlogged...)
		}
		if err := got.Diff(want); err != nil {
			t.Errorf("%s to %s:\n%v", filepath.Base(path), format.file, err)
		}
		back.Kill()
	}
}
