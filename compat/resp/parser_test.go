package resp

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

var (
	defaultLimits = Limits{BulkBytes: 512 << 20, RequestBytes: 1 << 30}
	guestLimits   = Limits{BulkBytes: 512 << 20, RequestBytes: 1 << 20, Guest: true}
)

// feed gives p the input in reads of at most step() bytes, and visits each command.
func feed(p *Parser, input []byte, limits Limits, step func() int, visit func([][]byte)) error {
	for len(input) > 0 {
		n := copy(p.Space(), input[:min(len(input), step())])
		if n == 0 {
			return errors.New("no space to read into")
		}
		p.Fill(n)
		input = input[n:]
		for {
			args, err := p.Next(limits)
			if err != nil {
				return err
			}
			if args == nil {
				break
			}
			visit(args)
		}
		p.Release()
	}
	return nil
}

func every(n int) func() int { return func() int { return n } }

// transcript describes the commands in input, and the error that ends them.
func transcript(input []byte, limits Limits, step int) string {
	var text []byte
	err := feed(new(Parser), input, limits, every(step), func(args [][]byte) { text = fmt.Appendf(text, "%q", args) })
	if err != nil {
		text = append(text, err.Error()...)
	}
	return string(text)
}

var requests = []struct {
	input, want string
	guest       bool
}{
	{input: "*2\r\n$4\r\nECHO\r\n$0\r\n\r\n", want: `["ECHO" ""]`},
	{input: "*1\r\n$11\r\na\r\nb\x00c*$ \"'\r\nPING\n", want: `["a\r\nb\x00c*$ \"'"]["PING"]`},
	{input: "*0\r\n*-1\r\n\r\n \t\n*1\r\n$1\r\nx\r\n", want: `["x"]`},
	{input: "*1\rx$4\rxPINGxx", want: `["PING"]`},
	{input: "set\tk \"a\\x41\\n\" 'b\\'c'\r\n", want: `["set" "k" "aA\n" "b'c"]`},
	{input: "$4\r\n", want: `["$4"]`},
	{input: "*2147483647\r\n$536870912\r\n"},
	{input: "ping\r\nset \"k\r\n", want: `["ping"]ERR Protocol error: unbalanced quotes in request`},
	{input: "*2147483648\r\n", want: "ERR Protocol error: invalid multibulk length"},
	{input: "*+1\r\n", want: "ERR Protocol error: invalid multibulk length"},
	{input: "*01\r\n", want: "ERR Protocol error: invalid multibulk length"},
	{input: "*\r\n", want: "ERR Protocol error: invalid multibulk length"},
	{input: "*1\r\n+a\r\n", want: "ERR Protocol error: expected '$', got '+'"},
	{input: "*1\r\n\r\n", want: "ERR Protocol error: expected '$', got '\r'"},
	{input: "*1\r\n$-1\r\n", want: "ERR Protocol error: invalid bulk length"},
	{input: "*1\r\n$536870913\r\n", want: "ERR Protocol error: invalid bulk length"},
	{input: "*1\r\n$9223372036854775807\r\n", want: "ERR Protocol error: invalid bulk length"},
	{input: strings.Repeat("a", maxLineBytes)},
	{input: strings.Repeat("a", maxLineBytes+1), want: "ERR Protocol error: too big inline request"},
	{input: "*" + strings.Repeat("1", maxLineBytes), want: "ERR Protocol error: too big mbulk count string"},
	{input: "*1\r\n$" + strings.Repeat("1", maxLineBytes), want: "ERR Protocol error: too big bulk count string"},
	{guest: true, input: "*10\r\n$16384\r\n"},
	{guest: true, input: "*11\r\n", want: "ERR Protocol error: unauthenticated multibulk length"},
	{guest: true, input: "*1\r\n$16385\r\n", want: "ERR Protocol error: unauthenticated bulk length"},
}

func TestRequests(t *testing.T) {
	for _, r := range requests {
		limits := defaultLimits
		if r.guest {
			limits = guestLimits
		}
		for _, step := range []int{1, 3, 1 << 20} {
			if got := transcript([]byte(r.input), limits, step); got != r.want {
				t.Errorf("%.40q in reads of %d:\n got %s\nwant %s", r.input, step, got, r.want)
			}
		}
	}
}

func TestRequestLimit(t *testing.T) {
	limits := Limits{BulkBytes: 1 << 30, RequestBytes: 1 << 20}
	for name, input := range map[string]string{
		"one long argument":    "*1\r\n$99999999\r\n" + strings.Repeat("x", 1<<20+1),
		"many empty arguments": "*99999999\r\n" + strings.Repeat("$0\r\n\r\n", 1<<16),
	} {
		if got := transcript([]byte(input), limits, 4096); got != ErrRequestTooBig.Error() {
			t.Errorf("%s: got %q", name, got)
		}
	}
	pipeline := bytes.Repeat(resptest.AppendCommand(nil, strings.Repeat("x", 600<<10)), 4)
	if err := feed(new(Parser), pipeline, limits, every(1<<20), func([][]byte) {}); err != nil {
		t.Errorf("the limit is for one command, not a pipeline: %v", err)
	}
}

func TestRandomPipelines(t *testing.T) {
	for seed := range uint64(40) {
		source := rand.NewChaCha8([32]byte{byte(seed)})
		rng := rand.New(source)
		var input []byte
		var want [][][]byte
		for len(input) < 1<<20 {
			count, size := 1+rng.IntN(4), 1<<rng.IntN(19)
			if rng.IntN(10) == 0 {
				count, size = 1+rng.IntN(3000), 1<<rng.IntN(8)
			}
			args := make([][]byte, count)
			for i := range args {
				args[i] = make([]byte, rng.IntN(size))
				_, _ = source.Read(args[i])
			}
			input, want = resptest.AppendCommand(input, args...), append(want, args)
		}
		err := feed(new(Parser), input, defaultLimits, func() int { return 1 + rng.IntN(1<<rng.IntN(18)) }, func(args [][]byte) {
			if !slices.EqualFunc(args, want[0], bytes.Equal) {
				t.Fatalf("seed %d: a command of %d arguments came out wrong", seed, len(want[0]))
			}
			want = want[1:]
		})
		if err != nil || len(want) > 0 {
			t.Fatalf("seed %d: %d commands are missing, error %v", seed, len(want), err)
		}
	}
}

func TestMemoryFollowsWhatArrived(t *testing.T) {
	const long = 32 << 20
	for _, c := range []struct {
		name  string
		input []byte
		most  uint64
	}{
		{"claimed lengths", []byte("*2000000000\r\n$536870912\r\n" + strings.Repeat("x", 100<<10)), 1 << 20},
		{"one long argument", resptest.AppendCommand(nil, make([]byte, long)), long * 7 / 5},
		{"many arguments", resptest.AppendCommand(nil, slices.Repeat([][]byte{make([]byte, 1000)}, long/1000)...), long * 7 / 5},
	} {
		var before, after runtime.MemStats
		var p Parser
		runtime.ReadMemStats(&before)
		err := feed(&p, c.input, defaultLimits, every(50_000), func([][]byte) {})
		runtime.ReadMemStats(&after)
		if got := after.TotalAlloc - before.TotalAlloc; err != nil || got > c.most {
			t.Errorf("%s: allocated %d bytes, want at most %d; error %v", c.name, got, c.most, err)
		}
		if p.missing == 0 && (p.buf != nil || cap(p.args) > maxKeptArgs) {
			t.Errorf("%s: the released parser still holds memory", c.name)
		}
	}
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	input := bytes.Repeat(resptest.AppendCommand(nil, "SET", "key", strings.Repeat("v", 100)), 1000)
	var p Parser
	allocs := testing.AllocsPerRun(10, func() {
		for rest := input; len(rest) > 0; {
			n := copy(p.Space(), rest)
			p.Fill(n)
			rest = rest[n:]
			for args, _ := p.Next(defaultLimits); args != nil; {
				args, _ = p.Next(defaultLimits)
			}
		}
	})
	if allocs > 0 {
		t.Errorf("%v allocations for each pipeline", allocs)
	}
}

func TestEachCommandLeavesItsInputAlone(t *testing.T) {
	const text = "SET k \"a b\\n\"\r\nSET 'c d' v\r\n"
	data, got := []byte(text), ""
	err := EachCommand(data, func(args [][]byte) error { got += fmt.Sprintf("%q", args); return nil })
	if err != nil || string(data) != text || got != `["SET" "k" "a b\n"]["SET" "c d" "v"]` {
		t.Errorf("got %s, left %q; error %v", got, data, err)
	}
}

func TestEachCommand(t *testing.T) {
	data := resptest.AppendCommand(resptest.AppendCommand(nil, "a"), "b", "c")
	var got string
	visit := func(args [][]byte) error { got += fmt.Sprintf("%s", args); return nil }
	if err := EachCommand(data, visit); err != nil || got != "[a][b c]" {
		t.Errorf("got %s, %v", got, err)
	}
	if err := EachCommand(data[:len(data)-1], visit); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a cut command gave %v", err)
	}
}

// FuzzParser checks that the result does not depend on how the input is cut into reads.
func FuzzParser(f *testing.F) {
	for _, r := range requests {
		f.Add([]byte(r.input[:min(len(r.input), 100)]), uint8(1))
	}
	f.Fuzz(func(t *testing.T, input []byte, step uint8) {
		whole, cut := transcript(input, defaultLimits, 1<<20), transcript(input, defaultLimits, int(step)+1)
		if whole != cut {
			t.Errorf("in one read: %s\nin pieces: %s", whole, cut)
		}
	})
}
