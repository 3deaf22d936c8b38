//go:build compat

package num

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

// TestRedisNumbers gives real Redis random number text as a score, as a range
// bound and as an increment.
func TestRedisNumbers(t *testing.T) {
	client := resptest.StartRedis(t).Connect(t)
	r := rand.New(rand.NewPCG(3, 4))
	var commands [][]string
	var wants []string
	expect := func(want string, command ...string) {
		commands, wants = append(commands, command), append(wants, want)
	}
	const anything = ""
	expect(anything, "ZADD", "zero", "0", "m")
	// A long member makes Redis keep doubles, and print them in ZSCAN with 17 digits.
	member := strings.Repeat("m", 65)
	for round := range 100 {
		for i := range 500 {
			a, b := randomNumber(r), randomNumber(r)
			if round == 0 && i < len(floatCases) {
				a = floatCases[i].text
			} else if round < 6 && i > 0 {
				a = floatText(math.Ldexp(1, (round-1)*499+i-1075), true) // The gap below these is narrower.
			}
			expect(anything, "DEL", "z")
			f, ok := ParseFloat([]byte(a))
			expect(floatText(f, ok), "ZINCRBY", "z", a, member)
			if ok {
				expect(string(AppendFloat17(nil, f)), "ZSCAN", "z", "0")
			}
			count := refused
			if bound, ok := ParseLooseFloat([]byte(a)); ok && bound <= 0 {
				count = "1"
			} else if ok {
				count = "0"
			}
			expect(count, "ZCOUNT", "zero", a, "inf")
			expect(anything, "SET", "s", a)
			expect(sumText(a, b), "INCRBYFLOAT", "s", b)
		}
		replies, err := client.Pipeline(commands)
		if err != nil {
			t.Fatal(err)
		}
		for i, reply := range replies {
			got := reply.Text
			switch reply.Kind {
			case resptest.Error:
				got = refused
			case resptest.Array:
				got = reply.Items[1].Items[1].Text
			}
			if wants[i] != anything && got != wants[i] {
				t.Errorf("%.99q, %.99q: Redis has %.99s, we have %.99s", commands[i-1], commands[i], got, wants[i])
			}
		}
		commands, wants = nil, nil
	}
}
