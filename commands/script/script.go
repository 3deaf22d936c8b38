// Package script is the Redis side of Lua: the cache of scripts, the function
// libraries, the redis table that they call, and the conversion of replies.
// It reaches commands through a Host, and takes no lock on the data.
//
// Everything that compiles or runs Lua must be called by one goroutine at a time.
// Lookups, counts and Cache.Prepare may come from any.
package script

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/cairndb/cairn/commands/lua"
	"github.com/cairndb/cairn/compat/resp"
)

// EngineName is what FUNCTION calls the one language there is.
const EngineName = "LUA"

// Host runs commands for a script. The arguments are valid only during a call.
type Host interface {
	// Call writes a command's reply to out, or returns its error, which it has counted.
	Call(args [][]byte, out *resp.Writer) (failure string)
	// Permits reports whether the client may run a command. It fails if args are not one.
	Permits(args [][]byte) (bool, error)
	// Failed reports an error in the script's own reply, and whether Call has counted it already.
	Failed(message string, counted bool)
}

// RedisVersion is the version of Redis whose behaviour Cairn has.
const RedisVersion = "8.8.0"

// Options are what scripts can learn of the server.
type Options struct {
	RedisVersion string // as "8.8.0"
	Log          func(level slog.Level, message string)
}

// Script is a compiled script or a registered function.
type Script struct {
	Name        string // the SHA-1 of a script
	Flags       Flags
	Description *string // of a function, if it has one
	Library     *Library

	runtime *runtime
	code    *lua.Function
}

// IsFunction tells a function from a script.
func (s *Script) IsFunction() bool { return s.Library != nil }

// Kill ends the Run in progress. Any goroutine may call it. Resume must follow that Run.
func (s *Script) Kill() { s.runtime.state.Interrupt() }

// Resume undoes Kill.
func (s *Script) Resume() { s.runtime.state.ClearInterrupt() }

// runtime is a Lua state with the redis table in it. Scripts share one, and functions another.
type runtime struct {
	Options
	state        *lua.State
	forFunctions bool

	host    Host     // while a script runs
	loading *Library // while a library's code runs
	command commandBuffer
	reply   resp.Writer // of the last command; its protocol is the one that the script chose

	// These are for scripts only.
	keys, args globalList
	ok         okTables
}

func newRuntime(options Options, forFunctions bool) *runtime {
	r := &runtime{Options: options, state: lua.New(), forFunctions: forFunctions}
	r.state.SetGlobal("redis", r.redisTable())
	if !forFunctions {
		r.keys.name, r.args.name = "KEYS", "ARGV"
		r.keys.renew(r.state)
		r.args.renew(r.state)
	}
	return r
}

// Run calls the script and writes its result or its error to out.
func (s *Script) Run(host Host, keys, args [][]byte, out *resp.Writer) {
	r := s.runtime
	r.host = host
	r.reply.SetProtocol(2)
	defer r.rest()

	var result lua.Value
	var err error
	if s.IsFunction() {
		result, err = r.state.Call(s.code, lua.Strings(keys), lua.Strings(args))
	} else {
		r.keys.fill(keys)
		r.args.fill(args)
		result, err = r.state.Call(s.code)
	}
	w := resultWriter{host: host, out: out, booleans: r.reply.Protocol() == 3}
	if err == nil {
		w.writeResult(result)
		return
	}
	failure, _ := errors.AsType[*lua.Error](err)
	message, counted := describe(failure, "ERR Script killed by user with SCRIPT KILL...")
	if failure.Source != "" {
		message = fmt.Sprintf("%s script: %s, on %s:%d.", message, s.Name, failure.Source, failure.Line)
	}
	w.writeError(message, counted)
}

// rest lets go of what only the last script needed.
func (r *runtime) rest() {
	const maxKeptBytes = 64 << 10
	r.host = nil
	if !r.forFunctions {
		r.keys.clear(r.state)
		r.args.clear(r.state)
		r.ok.reclaim()
	}
	if cap(r.reply.Bytes()) > maxKeptBytes {
		r.reply.Reset(nil)
	}
	if cap(r.command.text)+cap(r.command.args) > maxKeptBytes {
		r.command = commandBuffer{}
	}
}

// describe words an uncaught error as an error reply, and reports whether a Host has counted it.
func describe(failure *lua.Error, ifInterrupted string) (message string, counted bool) {
	if failure.Interrupted {
		return ifInterrupted, false
	}
	if t, ok := failure.Value.(*lua.Table); ok {
		if message, ok = lua.ToString(t.RawGetString("err")); !ok {
			message = "ERR unknown error"
		}
		return beforeNUL(message), isCounted(t)
	}
	message, ok := lua.ToString(failure.Value)
	if !ok {
		message = failure.Value.String()
	}
	return "ERR " + beforeNUL(message), false
}

// beforeNUL is a text as Redis's C code reads it.
func beforeNUL(text string) string {
	text, _, _ = strings.Cut(text, "\x00")
	return text
}
