//go:build compat

package main

import (
	"bytes"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

// runTool runs one of Redis's own programs against server, and returns its
// output's lines. Even a warning fails the test.
func runTool(t *testing.T, server *resptest.Process, input io.Reader, program string, args ...string) []string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, append([]string{"-h", "127.0.0.1", "-p", strconv.Itoa(server.Port)}, args...)...)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = input, &stderr
	out, err := cmd.Output()
	if err != nil || stderr.Len() > 0 {
		t.Fatalf("%s %q: %v\n%.1000s%.1000s", program, args, err, stderr.String(), out)
	}
	return strings.Split(strings.TrimSuffix(string(out), "\n"), "\n")
}

// TestRedisCLI stores more than the budget, in all five types, with redis-cli --pipe.
func TestRedisCLI(t *testing.T) {
	entries := largeDataset()
	store := func(server *resptest.Process) {
		var input []byte
		commands := 0
		for _, e := range entries {
			for command := range e.writes() {
				input = resptest.AppendCommand(input, command...)
				commands++
			}
		}
		out := runTool(t, server, bytes.NewReader(input), "redis-cli", "--pipe")
		if want := fmt.Sprintf("errors: 0, replies: %d", commands); out[len(out)-1] != want {
			t.Fatalf("redis-cli --pipe printed %q, want %q", out, want)
		}
	}

	read := func(server *resptest.Process) {
		verifyKeys(t, runTool(t, server, nil, "redis-cli", "--scan"), entries)

		const separator = "----"
		var script strings.Builder
		for _, e := range entries {
			script.WriteString(strings.Join(e.read(), " ") + "\nECHO " + separator + "\n")
		}
		lines := runTool(t, server, strings.NewReader(script.String()), "redis-cli")
		for _, e := range entries {
			end := slices.Index(lines, separator)
			if end < 0 {
				t.Fatalf("redis-cli's output ends before %s", e.key)
			}
			e.verify(t, lines[:end])
			lines = lines[end+1:]
		}
	}
	acrossKill(t, store, read)
}

// TestRedisBenchmark stores more than the budget, in all five types, with
// redis-benchmark, which exits with an error at the first error reply.
func TestRedisBenchmark(t *testing.T) {
	// redis-benchmark sends whole pipelines, so the count is a multiple of their length.
	const depth, valueBytes = 16, 2000
	requests := *dataMB << 20 / valueBytes / 5 / depth * depth
	value := filler("value", valueBytes)
	benchmark := func(server *resptest.Process, requests int, args ...string) {
		// Its random numbers span 2^31, so a few repeat.
		flags := []string{"--csv", "-c", "20", "-P", strconv.Itoa(depth), "-r", "2000000000", "-n", strconv.Itoa(requests)}
		if out := runTool(t, server, nil, "redis-benchmark", append(flags, args...)...); len(out) < 2 {
			t.Fatalf("redis-benchmark %.30q printed no result: %q", args, out)
		}
	}

	var stored []int64
	sizes := func(client *resptest.Client) (n []int64) {
		for _, command := range []string{"DBSIZE", "HLEN hash", "LLEN list", "SCARD set", "ZCARD zset"} {
			n = append(n, do(t, client, strings.Fields(command)...).Int())
		}
		return n
	}
	store := func(server *resptest.Process) {
		benchmark(server, 20*depth, "--dbnum", "1", "-t", strings.Join([]string{
			"ping", "set", "get", "incr", "lpush", "rpush", "lpop", "rpop", "sadd", "hset", "spop", "zadd", "zpopmin", "lrange", "mset",
		}, ","))
		benchmark(server, requests, "SET", "string:__rand_int__", value)
		benchmark(server, requests, "HSET", "hash", "__rand_int__", value)
		benchmark(server, requests, "RPUSH", "list", value)
		benchmark(server, requests, "SADD", "set", "__rand_int__"+value)
		benchmark(server, requests, "ZADD", "zset", "__rand_int__", "__rand_int__"+value)
		stored = sizes(server.Connect(t))
		if slices.Min(stored) < int64(requests)*99/100 {
			t.Fatalf("%d writes of each type left sizes %v", requests, stored)
		}
	}

	read := func(server *resptest.Process) {
		benchmark(server, 20*depth, "LRANGE", "list", "100", "109")
		client := server.Connect(t)
		if got := sizes(client); !slices.Equal(got, stored) {
			t.Fatalf("sizes are %v, want %v", got, stored)
		}
		reads := [][]string{{"MGET"}, {"HVALS", "hash"}, {"LRANGE", "list", "0", "-1"}, {"SMEMBERS", "set"}, {"ZRANGE", "zset", "0", "-1"}}
		reads[0] = append(reads[0], do(t, client, "KEYS", "string:*").Leaves()...)
		for i, command := range reads {
			want := stored[i]
			if i == 0 {
				want -= 4 // DBSIZE counts the four collections too.
			}
			intact := slices.DeleteFunc(do(t, client, command...).Leaves(), func(s string) bool { return !strings.HasSuffix(s, value) })
			if int64(len(intact)) != want {
				t.Fatalf("%s returned %d intact values, want %d", command[0], len(intact), want)
			}
		}
	}
	acrossKill(t, store, read)
}
