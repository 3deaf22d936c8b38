//go:build compat

package lua

import (
	"flag"
	"math/rand/v2"
	"regexp"
	"testing"
	"time"

	"github.com/cairndb/cairn/compat/resptest"
)

var programs = flag.Int("programs", 1000, "how many random programs to compare with real Redis")

// grammar makes programs that stress the compiler's use of registers. N is a number, E any value,
// V a variable and S a statement. The first three forms of each do not recurse far.
var grammar = map[string][]string{
	"N": {"2", "n", "t.n", "(N+N)", "(N%N)", "(-N)", "#keep", "(E and N or N)", "N*N", "(N ..'')", "id(N)", "#(N .. N)"},
	"V": {"a", "b", "c", "p", "u", "t.x", "t[1]", "t[n]", "id(t).y"},
	"E": {
		"V", "nil", "false", "true", "V", "N", "'s'", "(E)", "E and E", "E or E", "E and E or E", "(E or E) and E", "not E",
		"(E)==(E)", "(E)~=V", "(N+0<N+0)", "id(E,E)", "(id(E))", "id()", "...", "(...)", "(N .. N)", "o:m(E)",
		"#{E,1}>0", "({E,k=E}).k", "({k=E,E})[1]", "select('#',E,E)", "(function(...) return E end)(E)",
	},
	"S": {
		"V=E", "V,V=E,E", "log(E,E)", "V,V,V=E", "V=E,E", "local a=E", "local b,c=E", "local c,a=E,E,E", "local b", "n=N+0",
		"if E then S else S end", "if E then S elseif E then S end", "do S;S end", "for i=1,2 do S;log(i);S end",
		"for k,v in ipairs{1,2} do S;if E then break end;S end", "for k in next,{1} do S end", "while E do S;break end",
		"repeat local c=E;S until c or true", "while true do S;if E then S;break end;break end",
		"keep[#keep+1]=function() return a,b,c end", "pcall(function(...) S;error() end,E)", "if E then return E,E end",
		"log((function(a,...) S;return E end)(E,E))", "log((function(b,p) local c=1;p=p and id(c) or b;return b,c,p end)(E,E))",
	},
}

var symbol = regexp.MustCompile(`[NVES]`)

func expand(r *rand.Rand, text string, depth int) string {
	return symbol.ReplaceAllStringFunc(text, func(name string) string {
		forms := grammar[name]
		if depth <= 0 && name != "V" {
			forms = forms[:3]
		}
		return " " + expand(r, forms[r.IntN(len(forms))], depth-1)
	})
}

const programFrame = `local out,keep,u,o={},{},7,{m=function(self,x) return x end}
local function id(...) return ... end
local function log(...) for i=1,select('#',...) do out[#out+1]=tostring((select(i,...))) end end
local function main(p,...) local a,b,c,n,t=1,false,nil,1,{1,n=3} S;S;S;S;S;return a,b,c,p,u,n,t.x,t.y,t[1] end
log(pcall(main,4,5,6))
for _,f in ipairs(keep) do log(f()) end
return table.concat(out,' ')`

func TestRandomProgramsAgainstRedis(t *testing.T) {
	client := resptest.StartRedis(t).Connect(t)
	s := New()
	show := compile(t, s, showScript)
	for seed, failures := 0, 0; seed < *programs && failures < 5; seed++ {
		source := expand(rand.New(rand.NewPCG(uint64(seed), 0)), programFrame, 2+seed%3)
		want, err := client.Do("EVAL", showScript, "0", source)
		if err != nil {
			t.Fatal(err)
		}
		s.SetGlobal("ARGV", Strings([][]byte{[]byte(source)}))
		watchdog := time.AfterFunc(time.Second, s.Interrupt) // A wrong jump can loop for ever.
		if got, err := s.Call(show); err != nil || got != String(want.Text) {
			t.Errorf("%s\n got %v (%v)\nwant %s", source, got, err, want.Text)
			failures++
		}
		watchdog.Stop()
		s.ClearInterrupt()
	}
}
