//go:build compat

package glob

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

func TestMatchAgreesWithRedis(t *testing.T) {
	redis := resptest.StartRedis(t).Connect(t)
	rng := rand.New(rand.NewPCG(1, 2))
	random := func(longest int) string {
		const alphabet = "aabb**?[[]]^-\\\xff"
		text := make([]byte, rng.IntN(longest+1))
		for i := range text {
			text[i] = alphabet[rng.IntN(len(alphabet))]
		}
		return string(text)
	}
	var names []string
	for range 400 {
		names = append(names, random(4))
		if _, err := redis.Do("SET", names[len(names)-1], "v"); err != nil {
			t.Fatal(err)
		}
	}
	for range 5000 {
		pattern := random(7)
		reply, err := redis.Do("KEYS", pattern)
		if err != nil {
			t.Fatal(err)
		}
		matches := reply.Leaves()
		for _, name := range names {
			if want := slices.Contains(matches, name); Match([]byte(pattern), []byte(name)) != want {
				t.Fatalf("for pattern %q and key %q Redis says %v", pattern, name, want)
			}
		}
	}
}
