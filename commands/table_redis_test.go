//go:build compat

package commands

import (
	"slices"
	"strings"
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

func TestRedisCommandListIsCurrent(t *testing.T) {
	reply, err := resptest.StartRedis(t).Connect(t).Do("COMMAND", "LIST")
	if err != nil {
		t.Fatal(err)
	}
	names := strings.Fields(strings.ToLower(strings.Join(reply.Leaves(), " ")))
	if slices.Sort(names); !slices.Equal(names, redisCommandNames(t)) {
		t.Errorf("%s should be:\n%s", redisCommandsFile, strings.Join(names, "\n"))
	}
}

func TestTableAgreesWithRedis(t *testing.T) {
	redis := resptest.StartRedis(t).Connect(t)
	cairn := newCoreClient(t, newCoreServer(t), nil)
	fields := []string{"name", "arity", "flags", "first key", "last key", "key step", "ACL categories"}
	for _, c := range commandTable.all {
		reply, err := redis.Do("COMMAND", "INFO", c.fullName)
		if err != nil {
			t.Fatal(err)
		}
		want, got := reply.Items[0], cairn.do("COMMAND", "INFO", c.fullName).Items[0]
		if strings.HasPrefix(c.Differences, "It is Cairn's own.") {
			continue
		}
		if want.IsNull() {
			t.Errorf("Redis has no %s", c.fullName)
			continue
		}
		for i, field := range fields {
			if !got.Items[i].Equal(want.Items[i]) {
				t.Errorf("%s, %s: got %v, Redis has %v", c.fullName, field, got.Items[i].Leaves(), want.Items[i].Leaves())
			}
		}
	}
}

// The keys of these commands are at no fixed positions, so COMMAND INFO does not cover them.
func TestMovableKeysAgreeWithRedis(t *testing.T) {
	redis := resptest.StartRedis(t).Connect(t)
	cairn := newCoreClient(t, newCoreServer(t), nil)
	for _, c := range commandTable.all {
		if c.Flags&movableKeys == 0 {
			continue
		}
		tails := []string{"2 a b c d e", "out 2 a b c d", "9 a b c", "x y a b"}
		for _, tail := range append(tails, map[string][]string{
			"georadius":         {"k 1 2 3 km STORE a", "k 1 2 3 km COUNT 1 STOREDIST a"},
			"georadiusbymember": {"k m 3 km STORE a", "k store 3 km STOREDIST a"},
			"xread":             {"COUNT 1 STREAMS a b 0 0"},
			"xreadgroup":        {"GROUP streams streams NOACK STREAMS a b 0 0"},
			"sort":              {"k BY store LIMIT 0 1 GET store STORE a STORE b"},
		}[c.Name]...) {
			args := strings.Fields("COMMAND GETKEYS " + c.Name + " " + tail)
			want, err := redis.Do(args...)
			if err != nil {
				t.Fatal(err)
			}
			if got := cairn.do(args...); !got.Sorted(1).Equal(want.Sorted(1)) {
				t.Errorf("%v: got %v, Redis has %v", args[2:], got.Leaves(), want.Leaves())
			}
		}
	}
}
