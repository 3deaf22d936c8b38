package main

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

// A replica is switched between two primaries, so that its data is replaced again and again under all
// that can be using it: reads, streamed replies, scripts, waits, saves and a replica of its own.
func TestFullSyncsUnderClients(t *testing.T) {
	const keys = 200
	middle := startCairn(t, t.TempDir(), "--enable-debug-command", "local")
	last := startCairn(t, t.TempDir(), "--replicaof", "127.0.0.1", portOf(middle))
	ctx, stop := context.WithCancel(context.Background())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stop()
	// Each reply must come from one dataset, whose values all start with the same letter.
	repeat := func(server *resptest.Process, checked bool, args ...string) {
		clients.Go(func() {
			for client := server.Connect(t); ctx.Err() == nil; {
				reply, err := client.Do(args...)
				if err != nil { // A swap drops those whose replies are streaming.
					client = server.Connect(t)
					continue
				}
				leaves := reply.Leaves()
				for _, value := range leaves {
					if checked && (value == "" || value[0] != leaves[0][0] || value[0] != 'a' && value[0] != 'b') {
						t.Errorf("%s got %.20q and %.20q", args[0], leaves[0], value)
						return
					}
				}
			}
		})
	}

	var primaries []*resptest.Process
	var names []string
	for i := range keys {
		names = append(names, fmt.Sprint("k", i))
	}
	for _, letter := range []string{"a", "b"} {
		p := startCairn(t, t.TempDir())
		texts, fields := []string{"MSET"}, []string{"HSET", "h"}
		for _, name := range names {
			texts, fields = append(texts, name, letter), append(fields, name, strings.Repeat(letter, 1000))
		}
		do(t, p.Connect(t), texts...)
		do(t, p.Connect(t), fields...)
		repeat(p, false, "XADD", "log", "MAXLEN", "10", "*", "f", letter)
		primaries = append(primaries, p)
	}

	admin := middle.Connect(t)
	follow := func(p *resptest.Process) {
		says(t, admin, "REPLICAOF 127.0.0.1 "+portOf(p), "OK")
		eventually(t, "a full sync", func() bool { return infoText(t, admin, "master_link_status") == "up" })
	}
	follow(primaries[0])
	repeat(middle, true, append([]string{"MGET"}, names...)...)
	repeat(middle, true, "HVALS", "h")
	repeat(middle, true, "EVAL", "return {redis.call('get','k1'), redis.call('hget','h','k2')}", "0")
	for _, command := range []string{"XREAD BLOCK 5 STREAMS log $", "SCAN 0", "INFO everything", "DEBUG EVICT", "BGSAVE"} {
		repeat(middle, false, strings.Fields(command)...)
	}
	for round := 1; round <= 5; round++ {
		follow(primaries[round%2])
	}
	stop()
	clients.Wait()
	caughtUp(t, last.Connect(t), primaries[1].Connect(t))
	says(t, last.Connect(t), "GET k1", "b")
	for _, p := range append(primaries, middle, last) {
		if p.Kill(); strings.Contains(p.Output(), "DATA RACE") {
			t.Error(p.Output())
		}
	}
}
