//go:build compat

package commands

import (
	"strings"
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

func TestConversationsOnRedis(t *testing.T) {
	playConversations(t, func(t *testing.T) func(byte) resptest.Party {
		redis := resptest.StartRedis(t)
		return func(byte) resptest.Party { return redis.Connect(t) }
	})
}

func TestKeyFlagsAgreeWithRedis(t *testing.T) {
	redis := resptest.StartRedis(t).Connect(t)
	cairn := newCoreClient(t, newCoreServer(t), nil)
	for _, c := range commandTable.all {
		for _, tail := range []string{"a", "a b", "a b c", "2 a b c", "a 1 b c d", "a 2 3 4 5 STORE b", "a b GET", "a SET u8 0 1", "GROUP g c STREAMS a 0"} {
			call := strings.Fields(strings.ReplaceAll(c.fullName, "|", " ") + " " + tail)
			args := append([]string{"COMMAND", "GETKEYSANDFLAGS"}, call...)
			want, err := redis.Do(args...)
			if err != nil {
				t.Fatal(err)
			}
			// Redis guesses at the keys of a malformed call in its own way.
			got := cairn.do(args...)
			if len(got.Items) > 0 && len(got.Items) == len(want.Items) && !got.Sorted(1).Equal(want.Sorted(1)) {
				t.Errorf("%v: got %s, Redis has %s", call, resptest.OneLine(got), resptest.OneLine(want))
			}
		}
	}
}
