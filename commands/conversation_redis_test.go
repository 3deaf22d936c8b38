//go:build compat

package commands

import (
	"strings"
	"testing"
	"time"

	"github.com/cairndb/cairn/compat/resptest"
)

type redisParty struct {
	*resptest.Client
	t *testing.T
}

func (p redisParty) send(words []string) {
	if _, err := p.Conn.Write(resptest.AppendCommand(nil, words...)); err != nil {
		p.t.Fatal(err)
	}
}

func (p redisParty) receive() (resptest.Value, error) {
	if err := p.Conn.SetReadDeadline(time.Now().Add(10 * time.Second)); err != nil {
		p.t.Fatal(err)
	}
	return resptest.Read(p.Reader)
}

func TestConversationsOnRedis(t *testing.T) {
	playConversations(t, func(t *testing.T) func() party {
		redis := resptest.StartRedis(t)
		return func() party { return redisParty{redis.Connect(t), t} }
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
				t.Errorf("%v: got %s, Redis has %s", call, oneLine(got), oneLine(want))
			}
		}
	}
}
