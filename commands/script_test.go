package commands

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/cairndb/cairn/kv"
)

func TestAScriptsErrorsAreCountedOnce(t *testing.T) {
	c := newCoreClient(t, newCoreServer(t), nil)
	c.expect(`EVAL "redis.call('lset', 'none', 0, 1)" 0`, "ERR no such key script.*")
	c.expect(`EVAL "redis.pcall('get') return 1" 0`, "1")
	c.expect(`EVAL "return {err='MINE own'}" 0`, "MINE own")
	c.expect("INFO errorstats", ".*errorstat_ERR:count=2\r\nerrorstat_MINE:count=1\r\n")
	c.expect("INFO commandstats", ".*cmdstat_eval:calls=3,[^\n]*rejected_calls=0,failed_calls=2\r\n"+
		"cmdstat_get:calls=0,[^\n]*rejected_calls=1,failed_calls=0\r\n.*cmdstat_lset:calls=1,[^\n]*failed_calls=1.*")
}

func TestACheckpointWaitsForABusyScript(t *testing.T) {
	srv := newCoreServer(t, "--busy-reply-threshold", "1")
	runner, other := newCoreClient(t, srv, nil), newCoreClient(t, srv, nil)
	ended, saved := make(chan struct{}), make(chan error, 1)
	// Each of the two scripts turns the other clients away in its turn.
	runner.expect("MULTI", "OK")
	runner.expect("SET k new", "QUEUED")
	runner.expect(`EVAL "while true do end" 0`, "QUEUED")
	runner.expect(`EVAL "while true do end" 0`, "QUEUED")
	go func() {
		defer close(ended)
		runner.expect("EXEC", "OK ERR Script killed.* ERR Script killed.*")
	}()
	for !strings.HasPrefix(other.do("GET", "k").Text, "BUSY") {
		runtime.Gosched()
	}
	go func() { saved <- srv.store.Checkpoint() }()
	for range 1000 {
		other.expect("GET k", "BUSY .*")
		runtime.Gosched()
	}
	if len(saved) > 0 {
		t.Error("a checkpoint was taken in the middle of a transaction")
	}
	for running := true; running; runtime.Gosched() {
		select {
		case <-ended:
			running = false
		default:
			other.expect("SCRIPT KILL", "OK|NOTBUSY .*")
		}
	}
	if err := <-saved; err != nil {
		t.Error(err)
	}
	other.expect("GET k", "new")
}

func TestScriptsPreloadOnlyWhileKeysAreCold(t *testing.T) {
	srv := newCoreServer(t, "--enable-debug-command", "yes")
	c := newCoreClient(t, srv, nil)
	readsOf := func(line string) int64 {
		before := srv.store.DiskReads()
		c.expect(line, "1")
		return srv.store.DiskReads() - before
	}
	c.expect("MSET a 1 b 1 c 1", "OK")
	c.expect("DEBUG EVICT", "OK")
	c.expect(`EVAL "return redis.call('get', 'a')" 0`, "1")
	if readsOf(`EVAL "return 1" 1 b`) != 1 {
		t.Error("a declared key was not loaded after a script had read the disk")
	}
	for range preloadingScripts {
		readsOf(`EVAL "return 1" 1 b`)
	}
	if readsOf(`EVAL "return 1" 1 c`) != 0 {
		t.Error("keys are still loaded beforehand, though they have long been hot")
	}
}

func BenchmarkShortScript(b *testing.B) {
	c := newCoreClient(b, newCoreServer(b), nil)
	digest := c.do("SCRIPT", "LOAD", "redis.call('set', KEYS[1], ARGV[1]) return redis.call('get', KEYS[1])").Text
	args := toArgs("EVALSHA", digest, "1", "key", "value")
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		if c.Do(args); i%64 == 0 {
			c.Take()
		}
	}
}

func TestAHandlersPanicIsNoScriptError(t *testing.T) {
	get := findCommand([]byte("get"))
	run := get.Run
	defer func() { get.Run = run }()
	get.Run = func(_ *kv.Tx, args Args, _ *Reply) error { return Error(args[len(args)]) }
	c := newCoreClient(t, newCoreServer(t), nil)
	for _, source := range []string{
		"redis.call('get', 'k')",
		"redis.pcall('get', 'k')",
		"pcall(redis.call, 'get', 'k')",
		"xpcall(function() redis.call('get', 'k') end, tostring)",
		"coroutine.resume(coroutine.create(function() pcall(redis.call, 'get', 'k') end))",
	} {
		func() {
			defer func() {
				err, _ := recover().(error)
				if !errors.As(err, new(runtime.Error)) || c.depth != 0 {
					t.Errorf("%s: recovered %v at depth %d", source, err, c.depth)
				}
			}()
			c.Do(toArgs("EVAL", source, "0"))
		}()
	}
}

func TestScriptsWithTooManyConstantsAreRefused(t *testing.T) {
	c := newCoreClient(t, newCoreServer(t), nil)
	list := func(n int, format string) string {
		var items strings.Builder
		for i := range n {
			fmt.Fprintf(&items, format+",", i)
		}
		return "return #{" + items.String() + "}"
	}
	if got := c.do("EVAL", list(3000, "'s%d'"), "0"); got.Int() != 3000 {
		t.Errorf("got %s", got)
	}
	const refusal = "ERR Error compiling script (new function): user_script:1: chunk has too many constants"
	for _, format := range []string{"%d", "'s%d'", "g%d", "k%d=true", "t:m%d()", "1+1--[[%d]]", "true--[[%d]]"} {
		if got := c.do("SCRIPT", "LOAD", list(34_000, format)); got.Text != refusal {
			t.Errorf("%s: got %s", format, got)
		}
	}
}

func TestFunctionListQuotesAnArgumentOnOneLine(t *testing.T) {
	newCoreClient(t, newCoreServer(t), nil).expect(`FUNCTION LIST "a\r\nb"`, "ERR Unknown argument a  b")
}
