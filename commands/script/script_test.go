package script

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/cairndb/cairn/compat/resp"
)

// echoHost answers a command with its arguments.
type echoHost struct{}

func (echoHost) Call(args [][]byte, out *resp.Writer) string {
	out.Array(len(args))
	for _, arg := range args {
		out.Bulk(arg)
	}
	return ""
}
func (echoHost) Permits([][]byte) (bool, error) { return true, nil }
func (echoHost) Failed(string, bool)            {}

func run(t testing.TB, cache *Cache, source string, protocol int, args ...[]byte) string {
	t.Helper()
	s, err := cache.Add(cache.Prepare([]byte(source)), false)
	if err != nil {
		t.Fatal(err)
	}
	var out resp.Writer
	out.SetProtocol(protocol)
	s.Run(echoHost{}, nil, args, &out)
	return string(out.Bytes())
}

func TestResults(t *testing.T) {
	cache := NewCache(Options{})
	for source, want := range map[string]string{
		`return {big_number='1\r2'}`:                          "(1 2\r\n",
		`return {verbatim_string={format='a', string='b'}}`:   "=5\r\na  :b\r\n",
		`return {verbatim_string={format='abcd', string=''}}`: "=4\r\nabc:\r\n",
		`return {err='a\r\n+b'}`:                              "-a  +b\r\n",
		`local t = {} t[1] = t return t`:                      strings.Repeat("*1\r\n", 7995) + "-ERR reached lua stack limit\r\n",
		`local t = {} t[1] = t t[2] = t return t`:             "-ERR reached lua stack limit\r\n",
		`local t = {} t.map = {[t] = t} return t`:             "-ERR reached lua stack limit\r\n",
	} {
		if got := run(t, cache, source, 3); got != want {
			t.Errorf("%s\n got %.80q\nwant %.80q", source, got, want)
		}
	}
}

func TestLog(t *testing.T) {
	var logged string
	cache := NewCache(Options{Log: func(level slog.Level, message string) { logged = level.String() + ":" + message }})
	if run(t, cache, "redis.log(redis.LOG_WARNING, 'a', {}, 1.5)", 2); logged != "WARN:a 1.5" {
		t.Errorf("logged %q", logged)
	}
}

func TestLoadingAnEvaluatedScriptKeepsIt(t *testing.T) {
	cache, source := NewCache(Options{}), []byte("return 'kept'")
	for _, keep := range []bool{false, true} {
		if _, err := cache.Add(cache.Prepare(source), keep); err != nil {
			t.Fatal(err)
		}
	}
	for i := range maxEvaluated + 3 {
		run(t, cache, strings.Repeat(" ", i), 2)
	}
	if stats := cache.Stats(); cache.Find(DigestOf(source)) == nil || stats.Scripts != maxEvaluated+1 || stats.Evicted != 3 {
		t.Errorf("it is gone, or the stats are wrong: %+v", stats)
	}
}

func TestLibrariesThatAreRefused(t *testing.T) {
	libraries := NewLibraries(Options{})
	for code, want := range map[string]string{
		"while true do end": "ERR FUNCTION LOAD timeout",
		"redis.register_function('f', function() end) redis.register_function('F', function() end)": "ERR Function already exists in the library",
	} {
		timeout := time.Hour
		if strings.Contains(want, "timeout") {
			timeout = time.Millisecond
		}
		if _, err := libraries.Load([]byte("#!lua name=l\n"+code), false, timeout); err != Error("ERR Error registering functions: "+want) {
			t.Errorf("%s: %v", code, err)
		}
	}
	if _, err := libraries.Load([]byte("#!lua name=l\nredis.register_function('f', function() end)"), false, 0); err != nil {
		t.Errorf("a good library afterwards: %v", err)
	}
}

func FuzzShebang(f *testing.F) {
	for _, seed := range []string{"return 1", "#!lua flags=no-writes,allow-oom\nx", "#!LUA name='a'\n", "#!\n", "#! \"\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, source []byte) {
		if flags, code, err := parseScript(source); err == nil && (!bytes.HasSuffix(source, code) || flags&Declared != 0 != hasShebang(source)) {
			t.Errorf("script: flags %b, code %q", flags, code)
		}
		if name, code, err := parseLibrary(source); err == nil && (!isName(name) || code[0] != '\n' || !bytes.HasSuffix(source, code)) {
			t.Errorf("library: name %q, code %q", name, code)
		}
	})
}

// FuzzReplies checks that a reply comes out of Lua as it went in.
func FuzzReplies(f *testing.F) {
	f.Add([]byte("a\r\n$1"), int32(-7), 0.5)
	f.Fuzz(func(t *testing.T, text []byte, n int32, score float64) {
		var in, out resp.Writer
		in.SetProtocol(3)
		out.SetProtocol(3)
		in.Array(7)
		in.Bulk(text)
		in.Int(int64(n))
		in.Bool(n > 0)
		in.Double(score)
		in.Verbatim(string(text))
		in.Set(1)
		in.Bulk(text)
		in.Map(1)
		in.Bulk(text)
		in.Array(0)

		v, rest := toValue(in.Bytes())
		w := resultWriter{host: echoHost{}, out: &out, booleans: true}
		if w.writeResult(v); len(rest) > 0 || !bytes.Equal(in.Bytes(), out.Bytes()) {
			t.Errorf("%q became %q, leaving %q", in.Bytes(), out.Bytes(), rest)
		}
	})
}
