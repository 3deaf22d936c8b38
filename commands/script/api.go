package script

import (
	"log/slog"
	"maps"
	"math"
	"strconv"
	"strings"

	"github.com/cairndb/cairn/commands/lua"
	"github.com/cairndb/cairn/compat/num"
)

// logLevels are Redis's, from LOG_DEBUG to LOG_WARNING.
var logLevels = []slog.Level{slog.LevelDebug, slog.LevelDebug, slog.LevelInfo, slog.LevelWarn}

const replAll = 3

// commonFields are in the redis table both while a library loads and while a script runs.
func (r *runtime) commonFields() map[string]lua.Value {
	version := 0
	for part := range strings.SplitSeq(r.RedisVersion, ".") {
		n, _ := strconv.Atoi(part) // The version is a constant of the server.
		version = version<<8 | n
	}
	return map[string]lua.Value{
		"LOG_DEBUG": lua.Number(0), "LOG_VERBOSE": lua.Number(1), "LOG_NOTICE": lua.Number(2), "LOG_WARNING": lua.Number(3),
		"REDIS_VERSION": lua.String(r.RedisVersion), "REDIS_VERSION_NUM": lua.Number(version),
	}
}

// loaderTable is the redis table that a library's code sees. As among the globals, a missing name is an error.
func (r *runtime) loaderTable() *lua.Table {
	fields := r.commonFields()
	fields["register_function"], fields["log"] = goFunction(r.registerFunction), goFunction(r.log)
	meta := tagged("__index", goFunction(func(l *lua.Thread) int {
		name, _ := lua.ToString(l.Get(2))
		if fields[name] == nil {
			return lua.Errorf(l, "Script attempted to access nonexistent global variable '%s'", name)
		}
		return give(l, fields[name])
	}))
	meta.RawSetString("__newindex", goFunction(func(l *lua.Thread) int { return lua.Errorf(l, "Attempt to modify a readonly table") }))
	t := lua.NewTable(0, 0)
	t.Metatable = meta
	return t
}

func goFunction(f lua.GoFunc) *lua.Function { return &lua.Function{IsG: true, GFunction: f} }

func (r *runtime) redisTable() *lua.Table {
	funcs := map[string]lua.GoFunc{
		"call": r.call, "pcall": r.pcall, "acl_check_cmd": r.aclCheckCmd, "log": r.log, "setresp": r.setResp,
		"set_repl": setRepl, "sha1hex": sha1hex, "error_reply": errorReply, "status_reply": statusReply,
	}
	if !r.forFunctions {
		// These answer as in Redis when no debugger is attached.
		maps.Copy(funcs, map[string]lua.GoFunc{
			"replicate_commands": func(l *lua.Thread) int { return give(l, lua.True) },
			"breakpoint":         func(l *lua.Thread) int { return give(l, lua.False) },
			"debug":              func(*lua.Thread) int { return 0 },
		})
	}
	fields := r.commonFields()
	maps.Copy(fields, map[string]lua.Value{
		"REPL_NONE": lua.Number(0), "REPL_AOF": lua.Number(1), "REPL_SLAVE": lua.Number(2), "REPL_REPLICA": lua.Number(2),
		"REPL_ALL": lua.Number(replAll),
	})
	return r.state.Library(funcs, fields)
}

// give returns v from a Go function.
func give(l *lua.Thread, v lua.Value) int {
	l.Push(v)
	return 1
}

// raise ends a Go function with an error reply.
func raise(l *lua.Thread, message string) int { return lua.Raise(l, errorTable(message)) }

func (r *runtime) call(l *lua.Thread) int {
	reply, ok := r.runCommand(l)
	if !ok {
		return lua.Raise(l, reply)
	}
	return give(l, reply)
}

func (r *runtime) pcall(l *lua.Thread) int {
	reply, _ := r.runCommand(l)
	return give(l, reply)
}

// errNotRunning is for a library's code that has got hold of the other redis table.
const errNotRunning = Error("ERR Commands cannot be called while a library is loading")

func (r *runtime) runCommand(l *lua.Thread) (reply lua.Value, ok bool) {
	args, err := r.readCommand(l)
	if err != nil {
		return errorTable(err.Error()), false
	}
	r.reply.Truncate(0)
	if failure := r.host.Call(args, &r.reply); failure != "" {
		return countedError(failure), false
	}
	if !r.forFunctions && string(r.reply.Bytes()) == "+OK\r\n" {
		return r.ok.take(), true
	}
	reply, _ = toValue(r.reply.Bytes())
	return reply, true
}

// commandBuffer is the memory in which a script's arguments become a command.
type commandBuffer struct {
	args [][]byte
	text []byte
}

// readCommand returns a Go function's arguments as a command, valid until the next.
func (r *runtime) readCommand(l *lua.Thread) ([][]byte, error) {
	switch {
	case r.host == nil:
		return nil, errNotRunning
	case l.GetTop() == 0:
		return nil, Error("ERR Please specify at least one argument for this redis lib call")
	}
	args, text := r.command.args[:0], r.command.text[:0]
	if text == nil {
		text = make([]byte, 0, 256) // An empty argument must not be nil.
	}
	for i, n := 1, l.GetTop(); i <= n; i++ {
		start := len(text)
		switch v := l.Get(i).(type) {
		case lua.String:
			text = append(text, v...)
		case lua.Number:
			text = appendArgument(text, float64(v))
		default:
			return nil, Error("ERR Lua redis lib command arguments must be strings or integers")
		}
		args = append(args, text[start:len(text):len(text)])
	}
	r.command = commandBuffer{args, text}
	return args, nil
}

// appendArgument spells a number in full, which Lua's own format does not.
func appendArgument(dst []byte, f float64) []byte {
	switch {
	case f == 0:
		return append(dst, '0')
	case math.IsNaN(f):
		return lua.AppendNumber(dst, f)
	}
	return num.AppendFloat(dst, f)
}

func (r *runtime) aclCheckCmd(l *lua.Thread) int {
	args, err := r.readCommand(l)
	permitted := false
	if err == nil {
		permitted, err = r.host.Permits(args)
	}
	if err != nil {
		return raise(l, err.Error())
	}
	return give(l, lua.Bool(permitted))
}

// toInt reads a number as C does, with 0 for anything else.
func toInt(v lua.Value) int {
	f, _ := lua.ToNumber(v)
	if !(math.Abs(f) < math.MaxInt32) {
		return math.MinInt32
	}
	return int(f)
}

func (r *runtime) log(l *lua.Thread) int {
	if l.GetTop() < 2 {
		return raise(l, "ERR redis.log() requires two arguments or more.")
	}
	if _, ok := lua.ToNumber(l.Get(1)); !ok {
		return raise(l, "ERR First argument must be a number (log level).")
	}
	level := toInt(l.Get(1))
	if level < 0 || level >= len(logLevels) {
		return raise(l, "ERR Invalid log level.")
	}
	var parts []string
	for i := 2; i <= l.GetTop(); i++ {
		if text, ok := lua.ToString(l.Get(i)); ok {
			parts = append(parts, text)
		}
	}
	r.Log(logLevels[level], strings.Join(parts, " "))
	return 0
}

func (r *runtime) setResp(l *lua.Thread) int {
	if l.GetTop() != 1 {
		return raise(l, "ERR redis.setresp() requires one argument.")
	}
	version := toInt(l.Get(1))
	if version != 2 && version != 3 {
		return raise(l, "ERR RESP version must be 2 or 3.")
	}
	r.reply.SetProtocol(version)
	return 0
}

// setRepl only checks its argument. The journal is what makes data durable, so no write may stay out of it.
func setRepl(l *lua.Thread) int {
	if l.GetTop() != 1 {
		return raise(l, "ERR redis.set_repl() requires one argument.")
	}
	if toInt(l.Get(1))&^replAll != 0 {
		return raise(l, "ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.")
	}
	return 0
}

func sha1hex(l *lua.Thread) int {
	if l.GetTop() != 1 {
		return raise(l, "ERR wrong number of arguments")
	}
	text, _ := lua.ToString(l.Get(1))
	return give(l, lua.String(DigestOf([]byte(text)).String()))
}

const badReplyArguments = "ERR wrong number or type of arguments"

func errorReply(l *lua.Thread) int {
	text, ok := l.Get(1).(lua.String)
	if !ok || l.GetTop() != 1 {
		return give(l, errorTable(badReplyArguments))
	}
	code, message, hasCode := strings.Cut(strings.TrimPrefix(beforeNUL(string(text)), "-"), " ")
	if !hasCode {
		code, message = "ERR", code
	}
	return give(l, errorTable(code+" "+strings.Trim(message, "\r\n")))
}

func statusReply(l *lua.Thread) int {
	text, ok := l.Get(1).(lua.String)
	if !ok || l.GetTop() != 1 {
		return give(l, errorTable(badReplyArguments))
	}
	return give(l, tagged("ok", text))
}
