package commands_test

import (
	"math/rand/v2"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/cairndb/cairn/commands/cairntest"
	"github.com/cairndb/cairn/compat/resptest"
)

// A big result is sorted before it is written, and must equal the set that ZADD makes.
func TestBigSortedSetResults(t *testing.T) {
	for tiny, members := range map[bool]int{false: 3000, true: 200} {
		server := cairntest.New(t, cairntest.Options{TinyLayout: tiny})
		do := func(args ...string) resptest.Value {
			t.Helper()
			reply, err := server.Do(args...)
			if err != nil || reply.Kind == resptest.Error {
				t.Fatal(args[0], reply, err)
			}
			return reply
		}
		r := rand.New(rand.NewPCG(1, 1))
		for i := range members {
			member, a, b := strings.Repeat("m", 600)+strconv.Itoa(i), 1+r.IntN(99), r.IntN(99)-200
			scores := map[string]int{"a": a, "union": a, "diff": a}
			if i%2 == 0 {
				scores = map[string]int{"a": a, "b": b, "union": a + b, "inter": a + b}
			}
			for key, score := range scores {
				do("ZADD", key, strconv.Itoa(score), member)
			}
		}
		// With long members, a union is made in several parts, and small inputs are spread over them.
		for _, member := range []string{"x", "y", "z"} {
			do("SADD", "few", member)
			do("ZADD", "union", "1", member)
		}
		for command, want := range map[string]string{
			"ZUNIONSTORE out 3 a few b": "union", "ZINTERSTORE out 2 a b": "inter", "ZDIFFSTORE out 2 a b": "diff", "ZRANGESTORE out a 0 -1 REV": "a",
		} {
			do(strings.Fields(command)...)
			if err := server.Check(); err != nil {
				t.Fatal(command, err)
			}
			if !reflect.DeepEqual(do("ZRANGE", "out", "0", "-1", "WITHSCORES"), do("ZRANGE", want, "0", "-1", "WITHSCORES")) {
				t.Errorf("%s of %d members differs from ZADD", command, members)
			}
			if plain := strings.Replace(command, "STORE out", "", 1) + " WITHSCORES"; want != "a" &&
				!reflect.DeepEqual(do(strings.Fields(plain)...), do("ZRANGE", want, "0", "-1", "WITHSCORES")) {
				t.Errorf("%s of %d members differs from ZADD", plain, members)
			}
		}
	}
}
