package main

import (
	"flag"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/zeebo/xxh3"

	"github.com/cairndb/cairn/compat/resptest"
)

var dataMB = flag.Int("data-mb", 80, "megabytes that the client tests store under their 64 MB budget")

// filler returns n bytes that start with label, and compress about two to one.
func filler(label string, n int) string {
	const letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
	random := rand.NewPCG(xxh3.HashString(label), 0)
	half := []byte(label)
	for len(half) < n/2 {
		half = append(half, letters[random.Uint64()>>58])
	}
	return strings.Repeat(string(half), 3)[:n]
}

const elementBytes = 1000

// entry is one key of the dataset.
type entry struct {
	key, kind string // the kind as TYPE names it
	length    int    // in elements; a string is its elements joined
}

// largeDataset gives each of the five types a fifth of -data-mb: half of that in one
// key, and half in small keys.
func largeDataset() []entry {
	half := *dataMB << 20 / elementBytes / 10
	if testing.Short() {
		half /= 8
	}
	var entries []entry
	for _, kind := range []string{"string", "hash", "list", "set", "zset"} {
		entries = append(entries, entry{kind + ":big", kind, half})
		for i := range half / 4 {
			entries = append(entries, entry{fmt.Sprintf("%s:%d", kind, i), kind, 1 + i%7})
		}
	}
	return entries
}

func (e entry) element(i int) string { return filler(fmt.Sprintf("%s/%d/", e.key, i), elementBytes) }

// writes yields a command for each element.
func (e entry) writes() iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		for i := range e.length {
			var command []string
			switch number := strconv.Itoa(i); e.kind {
			case "string":
				command = []string{"APPEND", e.key}
			case "hash":
				command = []string{"HSET", e.key, number}
			case "list":
				command = []string{"RPUSH", e.key}
			case "set":
				command = []string{"SADD", e.key}
			case "zset":
				command = []string{"ZADD", e.key, number}
			}
			if !yield(append(command, e.element(i))) {
				return
			}
		}
	}
}

// read is the command that returns the whole key.
func (e entry) read() []string {
	switch e.kind {
	case "string":
		return []string{"GET", e.key}
	case "hash":
		return []string{"HGETALL", e.key}
	case "list":
		return []string{"LRANGE", e.key, "0", "-1"}
	case "set":
		return []string{"SMEMBERS", e.key}
	}
	return []string{"ZRANGE", e.key, "0", "-1", "WITHSCORES"}
}

// contents is the strings in read's reply, with a hash or set in some order.
func (e entry) contents() []string {
	var all []string
	for i := range e.length {
		switch e.kind {
		case "hash":
			all = append(all, strconv.Itoa(i), e.element(i))
		case "zset":
			all = append(all, e.element(i), strconv.Itoa(i))
		default:
			all = append(all, e.element(i))
		}
	}
	if e.kind == "string" {
		return []string{strings.Join(all, "")}
	}
	return all
}

// verify compares the strings in read's reply with what was written.
func (e entry) verify(t *testing.T, got []string) {
	t.Helper()
	want := e.contents()
	if group := map[string]int{"set": 1, "hash": 2}[e.kind]; group > 0 {
		sorted := func(s []string) []string {
			return slices.Concat(slices.SortedFunc(slices.Chunk(s, group), slices.Compare)...)
		}
		got, want = sorted(got), sorted(want)
	}
	if len(got) != len(want) {
		t.Fatalf("%s: got %d strings, want %d", e.key, len(got), len(want))
	}
	for i := range want {
		if got[i] != want[i] {
			t.Fatalf("%s: string %d is %.40q (%d bytes), want %.40q (%d bytes)", e.key, i, got[i], len(got[i]), want[i], len(want[i]))
		}
	}
}

// verifyKeys compares the keys that a scan found with the dataset's.
func verifyKeys(t *testing.T, got []string, entries []entry) {
	t.Helper()
	var want []string
	for _, e := range entries {
		want = append(want, e.key)
	}
	slices.Sort(want)
	slices.Sort(got)
	if got = slices.Compact(got); !slices.Equal(got, want) {
		t.Fatalf("the scan found %d keys, which are not the %d that were written", len(got), len(want))
	}
}

// acrossKill stores data on a new server, and has it read back before and after
// kill -9.
func acrossKill(t *testing.T, store, read func(*resptest.Process)) {
	t.Helper()
	dir := t.TempDir()
	server := startCairn(t, dir)
	store(server)
	read(server)
	server.Kill()
	read(startCairn(t, dir))
}
