package lua

import (
	"errors"
	"strings"
	"testing"
	"time"
)

func compile(t testing.TB, s *State, source string) *Function {
	t.Helper()
	fn, err := s.Compile(source, "@user_script")
	if err != nil {
		t.Fatal(err)
	}
	return fn
}

func failure(t *testing.T, s *State, source string) *Error {
	t.Helper()
	v, err := s.Call(compile(t, s, source))
	e, ok := errors.AsType[*Error](err)
	if !ok {
		t.Fatalf("%s gave %v, %v; want an error", source, v, err)
	}
	return e
}

func expect(t *testing.T, s *State, source string, want Value) {
	t.Helper()
	if got, err := s.Call(compile(t, s, source)); err != nil || got != want {
		t.Errorf("%s gave %v, %v; want %v", source, got, err, want)
	}
}

func TestInterruptEndsAnyScript(t *testing.T) {
	s := New()
	s.SetGlobal("soon", goFunction(func(*Thread) int {
		time.AfterFunc(time.Millisecond, s.Interrupt)
		return 0
	}))
	for _, source := range []string{
		`while true do end`,
		`while true do pcall(function() while true do end end) end`,
		`while true do xpcall(error, function() while true do end end) end`,
		`while true do coroutine.resume(coroutine.create(function() while true do end end)) end`,
		`return pcall(string.find, ('a'):rep(100), ('a*'):rep(50)..'b')`,
		`return pcall(table.insert, {}, -2^31, 1)`,
		`return load(math.random)`,
		`local t = {} for i = 1, 100 do t[i] = t end return pcall(cmsgpack.pack, t)`,
		`local t = {} for i = 1, 100 do t = {t, t} end return pcall(cjson.encode, t)`,
	} {
		if e := failure(t, s, "soon() "+source); !e.Interrupted || e.Source != "@user_script" {
			t.Errorf("%s: %+v", source, e)
		}
		s.ClearInterrupt()
		expect(t, s, `return 1`, Number(1))
	}
}

func TestErrorsSayWhereTheyWereRaised(t *testing.T) {
	s := New()
	s.SetGlobal("fail", goFunction(func(l *Thread) int { return Raise(l, String("failed")) }))
	for source, want := range map[string]Error{
		"\nfail()":                            {Value: String("failed"), Line: 2},
		"\n\nreturn fail()":                   {Value: String("failed"), Line: 3},
		"local function f()\nfail() end\nf()": {Value: String("failed"), Line: 2},
		"pcall(fail)\nerror(true)":            {Value: True, Line: 2},
		"\nreturn {} .. 1":                    {Value: String("user_script:2: attempt to concatenate a table value"), Line: 2},
	} {
		want.Source = "@user_script"
		if got := failure(t, s, source); *got != want {
			t.Errorf("%q: got %#v, want %#v", source, *got, want)
		}
	}
}

func TestHostPanicsPassThroughScripts(t *testing.T) {
	cause := errors.New("disk failed")
	s := New()
	s.SetGlobal("crash", goFunction(func(*Thread) int { panic(cause) }))
	for _, source := range []string{`pcall(crash)`, `coroutine.resume(coroutine.create(function() pcall(crash) end))`} {
		func() {
			defer func() {
				if got := recover(); got != any(cause) {
					t.Errorf("%s: recovered %v", source, got)
				}
			}()
			_, _ = s.Call(compile(t, s, source))
		}()
		expect(t, s, `return coroutine.running() == nil`, True)
	}
}

func TestRestrict(t *testing.T) {
	s := New()
	s.Restrict(map[string]Value{"only": True})
	if e := failure(t, s, `return type`); !strings.Contains(e.Error(), "nonexistent global variable 'type'") {
		t.Error(e)
	}
	fn, err := s.Call(compile(t, s, `return only and function() return type(1) end`))
	if err != nil {
		t.Fatal(err)
	}
	s.Restrict(nil)
	if got, err := s.Call(fn.(*Function)); got != String("number") {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestSuspendedCoroutinesEndWithTheScript(t *testing.T) {
	s := New()
	co, err := s.Call(compile(t, s, `local co = coroutine.create(function() coroutine.yield() end) coroutine.resume(co) return co`))
	if err != nil {
		t.Fatal(err)
	}
	s.SetGlobal("co", co)
	expect(t, s, `return coroutine.status(co)`, String("dead"))
}

func TestLimits(t *testing.T) {
	s := New()
	for source, want := range map[string]string{
		`string.rep('ab', 2^30)`: "resulting string too large",
		`local j = cjson.new() j.encode_sparse_array(false, 0) j.encode({[2^40] = 1})`: "resulting string too large",
		`local j = cjson.new() j.decode_max_depth(2^30) j.decode(('['):rep(1e5))`:      "too many nested",
		`local j, t = cjson.new(), {} t[1] = t j.encode_max_depth(2^30) j.encode(t)`:   "excessive nesting",
		`string.find(('a'):rep(2e4), ('a?'):rep(2e4))`:                                 "pattern too complex",
		`return setmetatable({}, {__index = function(t, k) return t[k] + 1 end}).x`:    "stack overflow",
		`local function f() string.gsub('a', 'a', f) end f()`:                          "stack overflow",
		`local function f() coroutine.wrap(f)() end f()`:                               "C stack overflow",
		`local t = {} t.__call = setmetatable(t, t) t()`:                               "attempt to call",
		`local function f(...) return 1 + f(1, unpack({}, 1, 7000)) end f()`:           "stack overflow",
		`error(select(2, loadstring('return ' .. ('not '):rep(1e4) .. '1')))`:          "too many syntax levels",
		`error(select(2, loadstring('return ' .. ('a.'):rep(1e4) .. 'a')))`:            "too many syntax levels",
	} {
		if e := failure(t, s, source); !strings.Contains(e.Error(), want) {
			t.Errorf("%s: got %v, want %s", source, e, want)
		}
	}
}

func BenchmarkScripts(b *testing.B) {
	for name, source := range map[string]string{
		"short":   `if host.call('get', KEYS[1]) == KEYS[1] and tonumber('5') > 1 then return host.call('del', KEYS[1] .. ':lock') end`,
		"pcall":   `return pcall(host.call, 'get', KEYS[1])`,
		"error":   `return pcall(error, 'x')`,
		"loop":    `local t = {} for i = 1, 100 do t[#t + 1] = i % 7 end return t`,
		"json":    `return cjson.encode(cjson.decode('{"name":"job","attempts":3,"tags":["a","b"],"delay":1700000000123}'))`,
		"msgpack": `return cmsgpack.unpack('\147\163job\205\1\0\130\161a\1\161b\195')`,
	} {
		b.Run(name, func(b *testing.B) {
			s := New()
			s.SetGlobal("host", s.Library(map[string]GoFunc{"call": func(*Thread) int { return 1 }}, nil))
			fn, keys := compile(b, s, source), [][]byte{[]byte("key")}
			b.ReportAllocs()
			for b.Loop() {
				s.SetGlobal("KEYS", Strings(keys))
				if _, err := s.Call(fn); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
