package commands

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync/atomic"

	"github.com/cairndb/cairn/commands/script"
	"github.com/cairndb/cairn/kv"
)

const (
	scriptFlags       = NoScript | Stale | SkipMonitor | NoMandatoryKeys
	scriptDifferences = "See [scripting](scripting.md)."
)

var (
	_ = register(Spec{Name: "eval", Arity: -3, Keys: keyCount(2), Flags: scriptFlags | mayWrite, ACL: aclScripting,
		Summary: "Run a Lua script.", Differences: scriptDifferences, Session: eval})
	_ = register(Spec{Name: "eval_ro", Arity: -3, Keys: keyCount(2), Flags: scriptFlags | ReadOnly, ACL: aclScripting,
		Summary: "Run a Lua script that may only read.", Session: eval})
	_ = register(Spec{Name: "evalsha", Arity: -3, Keys: keyCount(2), Flags: scriptFlags | mayWrite, ACL: aclScripting,
		Summary: "Run a cached script, named by its SHA-1.", Session: evalsha})
	_ = register(Spec{Name: "evalsha_ro", Arity: -3, Keys: keyCount(2), Flags: scriptFlags | ReadOnly, ACL: aclScripting,
		Summary: "Run a cached script that may only read.", Session: evalsha})
	_ = register(Spec{Name: "script", Arity: -2, Summary: "Manage Lua scripts.", Subcommands: []Spec{
		{Name: "load", Arity: 3, Flags: NoScript | Stale, ACL: aclScripting, Usage: "<script>",
			Summary: "Cache a script without running it, and return its SHA-1.", Session: scriptLoad},
		{Name: "exists", Arity: -3, Flags: NoScript | keyless, ACL: aclScripting, Usage: "<sha1> [<sha1> ...]",
			Summary: "Say which of the scripts are cached.", Session: scriptExists},
		{Name: "flush", Arity: -2, Flags: NoScript, ACL: aclScripting, Usage: "[ASYNC|SYNC]",
			Summary: "Empty the cache of scripts.", Session: scriptFlush},
		{Name: "kill", Arity: 2, Flags: NoScript | AllowBusy, ACL: aclScripting,
			Summary: "Stop a script that runs long, unless it has written.", Session: scriptKill},
		{Name: "debug", Arity: 3, Flags: NoScript | keyless, ACL: aclScripting, Usage: "NO",
			Summary:     "Leave the Lua debugger off.",
			Differences: "There is no debugger, so YES and SYNC are refused.", Session: scriptDebug},
	}})
)

const errNoScript = Error("NOSCRIPT No matching script. Please use EVAL.")

// scripting is the server's scripts and functions. Lua is loaded and run only
// inside a transaction that is Alone, which keeps it to one goroutine at a time.
type scripting struct {
	cache     *script.Cache
	libraries *script.Libraries
	sources   []byte // of the libraries, as the store keeps them: records of name and source
	watch     scriptWatch
	host      scriptHost
	preloads  atomic.Int32 // how many more scripts will preload their keys
}

func (sc *scripting) init(srv *Server) {
	options := script.Options{RedisVersion: RedisVersion, Log: func(level slog.Level, message string) {
		srv.Log.Log(context.Background(), level, "redis.log", "message", message)
	}}
	sc.cache, sc.libraries = script.NewCache(options), script.NewLibraries(options)
}

// fromScript turns package script's errors into this package's.
func fromScript(err error) error {
	if reply, ok := errors.AsType[script.Error](err); ok {
		return Error(reply)
	}
	return err
}

// splitKeys parts the keys of a call from its other arguments.
func splitKeys(args Args) (keys, rest Args, err error) {
	n, err := args.Int(2)
	switch {
	case err != nil:
		return nil, nil, err
	case n > int64(len(args)-3):
		return nil, nil, Error("ERR Number of keys can't be greater than number of args")
	case n < 0:
		return nil, nil, Error("ERR Number of keys can't be negative")
	}
	return args[3 : 3+n], args[3+n:], nil
}

func eval(s *Session, args Args, out *Reply) error {
	keys, rest, err := splitKeys(args)
	if err != nil {
		return err
	}
	cache := s.server.scripting.cache
	draft := cache.Prepare(args[1])
	return s.asScript(keys, func() (err error) {
		code := cache.Use(draft.Digest)
		if code == nil {
			if code, err = cache.Add(draft, false); err != nil {
				return fromScript(err)
			}
		}
		return s.runScript(code, keys, rest, out)
	})
}

func evalsha(s *Session, args Args, out *Reply) error {
	digest, wellFormed := script.ParseDigest(args[1])
	keys, rest, err := splitKeys(args)
	switch {
	case err != nil && len(args[1]) == 2*len(digest):
		return err
	case !wellFormed:
		return errNoScript
	}
	return s.asScript(keys, func() error {
		code := s.server.scripting.cache.Use(digest)
		if code == nil {
			return errNoScript
		}
		return s.runScript(code, keys, rest, out)
	})
}

// preloadingScripts is how many scripts preload their keys after one that read the disk.
const preloadingScripts = 256

// asScript runs body in the running EVAL's or FCALL's Batch. That is Alone, because a
// script may use keys that it did not declare.
func (s *Session) asScript(keys Args, body func() error) error {
	sc, store := &s.server.scripting, s.server.store
	reads := store.DiskReads()
	if sc.preloads.Load() > 0 && len(keys) > 0 && !s.tx.InBatch() {
		sc.preloads.Add(-1)
		s.preload(keys)
	}
	mode := kv.Alone
	if s.running.Flags&mayWrite != 0 {
		mode |= kv.Write
	}
	err := s.atomically(mode, keys, body)
	if store.DiskReads() != reads {
		sc.preloads.Store(preloadingScripts)
	}
	return err
}

// preload brings keys into memory while other clients can still run. It takes
// the locks a second time, which is worth it only while keys are often cold.
func (s *Session) preload(keys Args) {
	for _, name := range keys {
		s.tx.Declare(name)
	}
	// Any failure comes again, and is reported, when the script needs the key.
	_ = s.tx.Run(kv.Read, nil, func() error {
		for _, name := range keys {
			s.tx.Key(name)
		}
		return nil
	})
}

// mayReplicate reports whether Redis counts c among the writes where writes are ruled out.
func (c *command) mayReplicate() bool {
	return c.Flags&Write != 0 || c.fullName == "pfcount" || c.fullName == "publish" || c.fullName == "spublish"
}

// flagsOf returns the flags of the script that c, a command with mayWrite, calls.
func (sc *scripting) flagsOf(c *command, args Args) script.Flags {
	var code *script.Script
	switch c.Name {
	case "eval":
		return script.FlagsOf(args[1])
	case "evalsha":
		if digest, ok := script.ParseDigest(args[1]); ok {
			code = sc.cache.Find(digest)
		}
	case "fcall":
		code = sc.libraries.Find(args[1])
	}
	if code == nil {
		return 0
	}
	return code.Flags
}

// runScript runs code inside the running command's Batch.
func (s *Session) runScript(code *script.Script, keys, rest Args, out *Reply) error {
	if code.Flags&script.NoCluster != 0 && s.routing.node != nil {
		return Error("ERR Can not run script on cluster, 'no-cluster' flag is set.")
	}
	if err := s.admitScriptByState(code.Flags); err != nil {
		return err
	}
	readOnly := s.running.Flags&ReadOnly != 0
	if readOnly && code.Flags&(script.Declared|script.NoWrites) == script.Declared {
		return Error("ERR Can not execute a script with write flag using *_ro command.")
	}
	sc := &s.server.scripting
	sc.host = scriptHost{session: s, caller: s.running, readOnly: readOnly || code.Flags&script.NoWrites != 0}
	sc.host.slot, sc.host.oneSlot = s.routing.slot, code.Flags&(script.Declared|script.CrossSlot) == script.Declared
	db := s.tx.DB()
	sc.watch.begin(s, code, s.args)
	defer func() {
		sc.watch.end()
		sc.host = scriptHost{}
		s.tx.Select(db) // A SELECT inside the script is its own.
	}()
	code.Run(&sc.host, keys, rest, out)
	return nil
}

// scriptHost implements script.Host for the script that is running.
type scriptHost struct {
	session  *Session
	caller   *command
	readOnly bool
	wrote    bool
	failed   bool
	slot     slotChoice // that it uses, in cluster mode
	oneSlot  bool       // it may use no other
}

func (h *scriptHost) Call(args [][]byte, out *Reply) (failure string) {
	defer escapeScript()
	s := h.session
	c, err := h.admit(args)
	if err == nil {
		if err = s.call(c, args, out); err == nil {
			return ""
		}
		_ = s.logStorageError(c, err)
	} else if c != nil {
		s.stats.commands[c.id].rejected.Add(1)
	}
	failure = errorText(err)
	s.server.stats.countError(failure)
	return failure
}

// escapeScript, deferred, sends a handler's panic on past the interpreter, which
// would take a runtime.Error for its own and end only the script.
func escapeScript() {
	switch recovered := recover().(type) {
	case nil:
	case runtime.Error:
		panic(fmt.Errorf("a command that a script called: %w", recovered))
	default:
		panic(recovered)
	}
}

// admit finds the command and checks that a script may run it. It returns the
// command with an error too, if there is such a command.
func (h *scriptHost) admit(args Args) (*command, error) {
	c, err := h.session.resolve(args)
	switch {
	case err != nil:
		return nil, Error("ERR Unknown Redis command called from script")
	case !c.accepts(len(args)):
		return c, Error("ERR Wrong number of args calling Redis command from script")
	case c.Flags&NoScript != 0:
		return c, Error("ERR This Redis command is not allowed from script")
	}
	if err := h.session.permitScripted(c, args); err != nil {
		return c, err
	}
	firstWrite := c.Flags&Write != 0 && !h.wrote
	switch {
	case h.readOnly && c.mayReplicate():
		err = Error("ERR Write commands are not allowed from read-only scripts.")
	case firstWrite:
		err = h.session.server.admitWrite()
	case c.Flags&Stale == 0 && h.session.server.stale():
		err = Error("ERR Can not execute the command on a stale replica")
	}
	if err == nil && h.session.routing.node != nil {
		err = h.routeScripted(c, args)
	}
	if err != nil {
		return c, err
	}
	if firstWrite {
		if h.wrote = h.session.server.scripting.watch.startWriting(); !h.wrote {
			return c, Error("ERR Script killed by user with SCRIPT KILL...")
		}
	}
	if c.Name == "sort" || c.Name == "sort_ro" {
		return scriptedSort(*c), nil
	}
	return c, nil
}

func (h *scriptHost) Permits(args [][]byte) (bool, error) {
	c, err := h.session.resolve(args)
	switch {
	case err != nil:
		return false, Error("ERR Invalid command passed to redis.acl_check_cmd()")
	case !c.accepts(len(args)):
		return false, Error("ERR Wrong number of args for redis.acl_check_cmd()")
	}
	return h.session.wouldPermit(c, args), nil
}

func (h *scriptHost) Failed(message string, counted bool) {
	if !counted {
		h.session.server.stats.countError(message)
	}
	if !h.failed {
		h.failed = true
		h.session.stats.commands[h.caller.id].failed.Add(1)
	}
}

func scriptLoad(s *Session, args Args, out *Reply) error {
	draft := s.server.scripting.cache.Prepare(args[2])
	out.BulkString(draft.Digest.String())
	return s.tx.Run(kv.Alone, args, func() error {
		_, err := s.server.scripting.cache.Add(draft, true)
		return fromScript(err)
	})
}

func scriptExists(s *Session, args Args, out *Reply) error {
	out.Array(len(args) - 2)
	for _, arg := range args[2:] {
		if digest, ok := script.ParseDigest(arg); ok && s.server.scripting.cache.Find(digest) != nil {
			out.Int(1)
		} else {
			out.Int(0)
		}
	}
	return nil
}

// isFlushMode reports whether a FLUSH subcommand has no option, or one that it knows.
func isFlushMode(args Args) bool {
	return len(args) == 2 || len(args) == 3 && (args.Is(2, "sync") || args.Is(2, "async"))
}

func scriptFlush(s *Session, args Args, out *Reply) error {
	if !isFlushMode(args) {
		return Error("ERR SCRIPT FLUSH only support SYNC|ASYNC option")
	}
	out.OK()
	return s.tx.Run(kv.Alone, args, func() error {
		s.server.scripting.cache.Flush()
		return nil
	})
}

func scriptKill(s *Session, _ Args, out *Reply) error { return s.killScript(false, out) }

func (s *Session) killScript(function bool, out *Reply) error {
	s.awaitScript()
	out.OK()
	return s.server.scripting.watch.kill(function)
}

// awaitScript returns once the script that is running, if any, has ended or passed the threshold.
func (s *Session) awaitScript() {
	_ = s.tx.Run(kv.Read, nil, func() error { return nil }) // Its only error is BUSY.
}

func scriptDebug(_ *Session, args Args, out *Reply) error {
	switch {
	case args.Is(2, "yes"), args.Is(2, "sync"):
		return Error("ERR Cairn has no Lua debugger")
	case !args.Is(2, "no"):
		return Error("ERR Use SCRIPT DEBUG YES/SYNC/NO")
	}
	out.OK()
	return nil
}
