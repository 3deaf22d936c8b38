package casefile

import (
	"bufio"
	"strings"
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

func TestMarks(t *testing.T) {
	const ab, ba = "*2\r\n$1\r\na\r\n$1\r\nb\r\n", "1) \"b\"\n2) \"a\""
	for _, c := range []struct {
		command, want, wire string
		mode                Mode
		accepted            bool
	}{
		{"SMEMBERS s", ba, ab, Cairn, false},
		{"SMEMBERS s", ba, ab, CairnTiny, true},
		{"SMEMBERS s", "1~ \"b\"\n2~ \"a\"", ab, CairnTiny, false},
		{"LRANGE l 0 1", ba, ab, CairnTiny, false},
		{"HGETALL h", ba, ab, CairnTiny, false},
		{"[unordered] KEYS *", ba, ab, Cairn, true},
		{"[unordered=2] KEYS *", ba, ab, Cairn, false},
		{"[approx=5] PTTL k", "(integer) 100", ":96\r\n", Cairn, true},
		{"[approx=5] PTTL k", "(integer) 100", ":94\r\n", Cairn, false},
		{"[approx=5] PTTL k", "(integer) -1", ":-2\r\n", Cairn, false},
		{"[random] SPOP s", `"x"`, "$1\r\ny\r\n", Cairn, true},
		{"[random] SPOP s", `"x"`, "$-1\r\n", Cairn, false},
		{"[cairn] GET k", "OK", ":1\r\n", Redis, true},
		{"[cairn] GET k", "OK", ":1\r\n", Cairn, false},
		{"[packed] GET k", "OK", ":1\r\n", CairnTiny, true},
		{"[packed] GET k", "OK", ":1\r\n", Cairn, false},
		{"[random] GET k", "(error) ERR no", "-ERR no such key\r\n", Cairn, false},
	} {
		file, err := parse("test", "run\n"+c.command+"\n----\n"+c.want)
		if err != nil {
			t.Fatal(err)
		}
		reply, err := resptest.Read(bufio.NewReader(strings.NewReader(c.wire)))
		if err != nil {
			t.Fatal(err)
		}
		if got := file.blocks[0].steps[0].accepts(reply, c.mode); got != c.accepted {
			t.Errorf("%+v: accepted is %v", c, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("# Why.\nrun resp=3 after=1s\n[times=2] SET k{i} {ab*3}\nKEYS *\n----\nOK\n1) \"k0\"\n2) \"k1\"\n\nrun\nPING\n")
	f.Fuzz(func(t *testing.T, text string) {
		file, err := parse("test", text)
		if err != nil {
			return
		}
		if again, err := parse("test", file.String()); err != nil || again.String() != file.String() {
			t.Errorf("the file changed when written and read back: %v", err)
		}
	})
}
