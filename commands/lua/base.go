package lua

import (
	"math"
	"strconv"
	"strings"

	glua "github.com/yuin/gopher-lua"
)

func (s *State) openBase() {
	next := goFunction(baseNext)
	for name, f := range map[string]GoFunc{
		"assert": baseAssert, "collectgarbage": collectGarbage, "error": baseError,
		"gcinfo":       func(l *Thread) int { return push(l, integer(0)) },
		"getmetatable": getMetatable, "ipairs": iterator(goFunction(nextItem), integer(0)),
		"load": load, "loadstring": loadString, "pairs": iterator(next, Nil), "pcall": pcall,
		"rawequal": rawEqual, "rawget": rawGet, "rawset": rawSet, "select": baseSelect,
		"setmetatable": setMetatable, "tonumber": toNumber, "tostring": toString,
		"type": baseType, "unpack": unpack, "xpcall": xpcall,
	} {
		s.SetGlobal(name, goFunction(f))
	}
	s.SetGlobal("next", next)
	s.SetGlobal("_G", s.root.Env)
	s.SetGlobal("_VERSION", String("Lua 5.1"))
}

func baseAssert(l *Thread) int {
	if glua.LVIsFalse(checkAny(l, 1)) {
		return Errorf(l, "%s", optString(l, 2, "assertion failed!"))
	}
	return l.GetTop()
}

// collectGarbage leaves the work to Go's collector, which serves the whole process.
func collectGarbage(l *Thread) int {
	switch option := optString(l, 1, "collect"); option {
	case "step":
		return push(l, True)
	case "setpause", "setstepmul":
		return push(l, integer(200))
	case "collect", "count", "stop", "restart":
		return push(l, integer(0))
	default:
		return argError(l, 1, "invalid option '"+option+"'")
	}
}

func baseError(l *Thread) int {
	v, level := l.Get(1), optInt(l, 2, 1)
	if text, ok := ToString(v); ok && level > 0 {
		v = String(frameAt(l, level).prefix() + text)
	}
	return Raise(l, v)
}

// try calls fn with l's values from first on. It pushes true and the results, or nothing.
func try(l *Thread, fn Value, first int) (pushed int, err *Error) {
	if fn.Type() != glua.LTFunction && metafield(fn, "__call") == Nil {
		return 0, &Error{Value: frame{}.operandError("call", 0, fn.Type().String())}
	}
	s := stateOf(l)
	th := s.thread()
	th.Push(fn)
	l.XMoveTo(th, l.GetTop()-first+1)
	if err := s.protected(th, glua.MultRet); err != nil {
		err.rethrowIfFatal()
		return 0, err
	}
	n := th.GetTop()
	l.Push(True)
	th.XMoveTo(l, n)
	return n + 1, nil
}

// pcall, as in Redis, reduces an error reply to its text.
func pcall(l *Thread) int {
	n, err := try(l, checkAny(l, 1), 2)
	if err == nil {
		return n
	}
	if t, ok := err.Value.(*Table); ok {
		if text := l.GetField(t, "err"); glua.LVCanConvToString(text) {
			return push(l, False, text)
		} else if text == Nil {
			return push(l, False, t, Nil) // Redis leaves the missing field among the results.
		}
	}
	return push(l, False, err.Value)
}

func xpcall(l *Thread) int {
	handler := checkAny(l, 2)
	l.SetTop(2)
	n, err := try(l, l.Get(1), 3)
	if err == nil {
		return n
	}
	l.Push(err.Value)
	if _, err = try(l, handler, 3); err != nil {
		return push(l, False, String("error in error handling"))
	}
	return push(l, False, l.Get(4))
}

func getMetatable(l *Thread) int {
	s := stateOf(l)
	switch v := checkAny(l, 1).(type) {
	case String:
		return push(l, s.stringMeta)
	case *Table:
		v = contents(l, v)
		if meta, ok := v.Metatable.(*Table); ok {
			if shown := meta.RawGetString("__metatable"); shown != Nil {
				return push(l, shown)
			}
			if view := s.views[meta]; view != nil {
				return push(l, view)
			}
		}
		return push(l, v.Metatable)
	}
	return push(l, Nil)
}

func setMetatable(l *Thread) int {
	t, meta := CheckTable(l, 1), l.Get(2)
	if m, ok := meta.(*Table); ok {
		meta = contents(l, m)
	} else if meta != Nil || l.GetTop() < 2 {
		return argError(l, 2, "nil or table expected")
	}
	if metafield(t, "__metatable") != Nil {
		return Errorf(l, "cannot change a protected metatable")
	}
	checkWritable(l, t)
	t.Metatable = meta
	return push(l, t)
}

func iterator(step, start Value) GoFunc {
	return func(l *Thread) int { return push(l, step, CheckTable(l, 1), start) }
}

func baseNext(l *Thread) int {
	key, v := contents(l, CheckTable(l, 1)).Next(l.Get(2))
	if key == Nil {
		return push(l, Nil)
	}
	return push(l, key, v)
}

func nextItem(l *Thread) int {
	i := CheckInt(l, 2) + 1
	if v := Index(CheckTable(l, 1), i); v != Nil {
		return push(l, integer(i), v)
	}
	return 0
}

func loadString(l *Thread) int {
	source := CheckString(l, 1)
	return pushCompiled(l, source, optString(l, 2, source))
}

func load(l *Thread) int {
	reader, name := checkFunction(l, 1), optString(l, 2, "=(load)")
	var source []byte
	for {
		stateOf(l).poll()
		l.SetTop(0)
		if _, err := try(l, reader, 1); err != nil {
			return push(l, Nil, err.Value)
		}
		piece, ok := l.Get(2), false
		if piece == Nil || piece == String("") {
			return pushCompiled(l, string(source), name)
		}
		if source, ok = appendText(l, source, piece); !ok {
			return push(l, Nil, String(frameAt(l, 1).prefix()+"reader function must return a string"))
		}
	}
}

func pushCompiled(l *Thread, source, name string) int {
	fn, err := stateOf(l).Compile(source, name)
	if err != nil {
		return push(l, Nil, String(err.Error()))
	}
	return push(l, fn)
}

func rawEqual(l *Thread) int { return push(l, Bool(checkAny(l, 1) == checkAny(l, 2))) }

func rawGet(l *Thread) int { return push(l, contents(l, CheckTable(l, 1)).RawGet(checkAny(l, 2))) }

func rawSet(l *Thread) int {
	t, key, v := CheckTable(l, 1), checkAny(l, 2), checkAny(l, 3)
	checkWritable(l, t)
	l.RawSet(t, key, v)
	return push(l, t)
}

func baseSelect(l *Thread) int {
	top := l.GetTop()
	if text, ok := l.Get(1).(String); ok && strings.HasPrefix(string(text), "#") {
		return push(l, integer(top-1))
	}
	i := CheckInt(l, 1)
	if i < 0 {
		i += top
	}
	if i < 1 {
		return argError(l, 1, "index out of range")
	}
	return top - min(i, top)
}

func toNumber(l *Thread) int {
	base := optInt(l, 2, 10)
	if base == 10 {
		if f, ok := ToNumber(checkAny(l, 1)); ok {
			return push(l, number(f))
		}
		return push(l, Nil)
	}
	text := strings.Trim(cString(CheckString(l, 1)), spaces)
	if base < 2 || base > 36 {
		return argError(l, 2, "base out of range")
	}
	// The rest is C's strtoul.
	text, negative := strings.CutPrefix(text, "-")
	if !negative {
		text = strings.TrimPrefix(text, "+")
	}
	if base == 16 && hasPrefixFold(text, "0x") {
		text = text[2:]
	}
	n, err := strconv.ParseUint(text, base, 64)
	if err != nil && n != math.MaxUint64 {
		return push(l, Nil)
	}
	if negative && err == nil {
		n = -n
	}
	return push(l, number(float64(n)))
}

func toString(l *Thread) int {
	v := checkAny(l, 1)
	if handler := metafield(v, "__tostring"); handler != Nil {
		return push(l, call(l, handler, v))
	}
	switch x := v.(type) {
	case String:
		return push(l, v)
	case Number:
		return push(l, String(FormatNumber(float64(x))))
	}
	if v == jsonNull {
		return push(l, String("userdata: (nil)"))
	}
	return push(l, String(v.String()))
}

var typeNames = func() (names [glua.LTChannel + 1]Value) {
	for t := range names {
		names[t] = String(glua.LValueType(t).String())
	}
	return names
}()

func baseType(l *Thread) int { return push(l, typeNames[checkAny(l, 1).Type()]) }

func unpack(l *Thread) int {
	t := CheckTable(l, 1)
	first, last := optInt(l, 2, 1), optInt(l, 3, Len(t))
	if first > last {
		return 0
	}
	if !hasRoom(l, last-first+1) {
		return Errorf(l, "too many results to unpack")
	}
	for i := first; i <= last; i++ {
		l.Push(Index(t, i))
	}
	return last - first + 1
}
