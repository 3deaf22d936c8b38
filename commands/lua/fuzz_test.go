package lua

import (
	"strconv"
	"testing"
	"time"
)

// fuzzScript runs source on pairs of strings. It may fail only by being too slow.
func fuzzScript(f *testing.F, source string, seeds ...string) {
	for i := 0; i < len(seeds); i += 2 {
		f.Add(seeds[i], seeds[i+1])
	}
	f.Fuzz(func(t *testing.T, a, b string) {
		s := New()
		fn := compile(t, s, "local a, b = ... "+source)
		defer time.AfterFunc(100*time.Millisecond, s.Interrupt).Stop()
		if _, err := s.Call(fn, String(a), String(b)); err != nil && !s.signal.raised.Load() {
			t.Fatal(err)
		}
	})
}

func FuzzJSON(f *testing.F) {
	fuzzScript(f, `
		assert(cjson.decode(cjson.encode(b)) == b)
		local ok, v = pcall(cjson.decode, a)
		if ok then ok, v = pcall(cjson.encode, v) end
		if ok then assert(cjson.encode(cjson.decode(v)) == v or v:find('e%+308')) end`,
		`{"a":[1,-2.5e3,null,true],"b":"\ud83d\ude00\n"}`, "\x00\"/", `[0x1p3,inf`, "")
}

func FuzzMessagePack(f *testing.F) {
	fuzzScript(f, `
		assert(cmsgpack.unpack(cmsgpack.pack(b)) == b)
		pcall(cmsgpack.unpack_limit, a, 2, #b)
		local ok, v = pcall(cmsgpack.unpack, a)
		if ok then assert(cmsgpack.unpack_one(cmsgpack.pack(v)) == -1) end`,
		"\x93\xa1a\xcd\x01\x00\x81\x01\xcb12345678", "x", "\xdd\xff\xff\xff\xff", "")
}

func FuzzStruct(f *testing.F) {
	fuzzScript(f, `
		pcall(struct.size, a)
		pcall(struct.pack, a, 1, b, -2, b)
		local results = {pcall(struct.unpack, a, b)}
		if results[1] then assert(results[#results] <= #b + 1) end`,
		">!4Bc0i3sd", "\x02abcdefgh\x00123456789012345")
}

func FuzzPattern(f *testing.F) {
	fuzzScript(f, `
		local ok, first, last = pcall(string.find, a, b)
		if ok and first then assert(first >= 1 and last >= first - 1 and last <= #a) end
		local ok, same = pcall(string.gsub, a, b, '%0')
		assert(not ok or same == a)
		pcall(string.gsub, a, b, b)
		pcall(function() for _ in a:gmatch(b) do end end)`,
		"f(a) x=1", "^(%a+)%b()%s-()%f[%w][^%d-]?", "abab", "(.*)%1$", "]", "[a-%%]")
}

func FuzzFormat(f *testing.F) {
	fuzzScript(f, `
		pcall(string.format, a, b, -1.5, 2^63)
		assert(loadstring('return ' .. string.format('%q', b))() == b)`,
		"%-5.2s %#010.3g %x", "12", "%c%", "\r\n\x00")
}

func FuzzCompile(f *testing.F) {
	fuzzScript(f, `
		local fn, problem = loadstring(a, b)
		assert(fn or type(problem) == 'string')`,
		"local a, b = 1, {2, x = ...} a, b[a] = #b .. 'x', -a % 2 for i = 1, a do break end", "@name")
}

func FuzzParseNumber(f *testing.F) {
	for _, seed := range []string{"12", " -1.5e3 ", "0x1.8p1", "infinity", "1e"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, ok := ParseNumber(text)
		if want, err := strconv.ParseFloat(text, 64); ok && err == nil && isFinite(want) && got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}
