//go:build compat

package commands

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

// aclPair sends each command to Redis and to Cairn, and wants the same reply.
func aclPair(t *testing.T) func(args ...string) {
	redis := resptest.StartRedis(t).Connect(t)
	cairn := newCoreClient(t, newCoreServer(t), nil)
	return func(args ...string) {
		t.Helper()
		want, err := redis.Do(args...)
		if err != nil {
			t.Fatal(err)
		}
		if got := cairn.do(args...); !got.Equal(want) {
			t.Errorf("%q: got %q, Redis has %q", args, got.Leaves(), want.Leaves())
		}
	}
}

// callsOf returns well-formed calls of c, whose keys are a, b, c and so on.
func callsOf(c *command) (calls [][]string) {
	tails := map[string][]string{
		"set":               {"a v", "a v GET", "a v NX", "a v IFEQ x", "a v IFDNE x", "a v EX 1 GET", "a v EX GET", "a v IFEQ get"},
		"bitfield":          {"a", "a GET u8 0", "a SET u8 0 1", "a OVERFLOW SAT GET u8 0", "a GET u8 0 INCRBY u8 0 1"},
		"delex":             {"a", "a IFEQ x"},
		"sort":              {"a", "a STORE b"},
		"georadius":         {"a 1 2 3 km", "a 1 2 3 km STORE b", "a 1 2 3 km STOREDIST b"},
		"georadiusbymember": {"a m 3 km", "a m 3 km STORE b"},
		"xread":             {"STREAMS a b 0 0"},
		"xreadgroup":        {"GROUP g c STREAMS a b 0 0"},
		"migrate":           {"h 1 a 0 5", "h 1 '' 0 5 COPY KEYS a b"},
		"msetex":            {"2 a v b v"},
	}[c.fullName]
	if tails == nil {
		words := strings.Split(c.fullName, "|")
		name := len(words)
		for len(words) < max(c.Arity, -c.Arity) || c.Arity < 0 && len(words) < 8 {
			words = append(words, "x")
		}
		for _, rule := range c.Keys {
			if rule.counted {
				words[rule.first] = "2"
			}
		}
		for nth, at := range c.Keys.appendPositions(nil, toArgs(words...)) {
			words[at] = string(rune('a' + nth))
		}
		tails = []string{strings.Join(words[name:], " ")}
	}
	for _, tail := range tails {
		words, _ := resptest.Split(strings.ReplaceAll(c.fullName, "|", " ") + " " + tail)
		calls = append(calls, words)
	}
	return calls
}

// inRedis returns the commands that Redis has too.
func inRedis(t *testing.T) []*command {
	names := redisCommandNames(t)
	return slices.DeleteFunc(sortedCommands(), func(c *command) bool { return !slices.Contains(names, c.fullName) })
}

func TestKeyPermissionsAgreeWithRedis(t *testing.T) {
	same := aclPair(t)
	users := []string{"~none", "%R~*", "%W~*", "~a", "~a %R~*", "~a %W~*", "%R~a %W~[^a]", "%W~a %R~[^a]"}
	for i, keys := range users {
		same(strings.Fields("ACL SETUSER " + string(rune('a'+i)) + " +@all " + keys)...)
	}
	for _, c := range inRedis(t) {
		for _, call := range callsOf(c) {
			for i := range users {
				same(append([]string{"ACL", "DRYRUN", string(rune('a' + i))}, call...)...)
			}
			if len(c.Keys) > 0 {
				same(append([]string{"COMMAND", "GETKEYSANDFLAGS"}, call...)...)
			}
		}
	}
}

func TestCategoriesAgreeWithRedis(t *testing.T) {
	same := aclPair(t)
	same("ACL", "CAT")
	for _, category := range categoryNames {
		same("ACL", "SETUSER", "u", "reset", "~*", "&*", "+@"+category)
		for _, c := range inRedis(t) {
			same(append([]string{"ACL", "DRYRUN", "u"}, callsOf(c)[0]...)...)
		}
	}
}

func TestRulesMayNameAllOfRedis(t *testing.T) {
	same := aclPair(t)
	for _, name := range redisCommandNames(t) {
		same("ACL", "SETUSER", "u", "reset", "-"+name, "+"+name+"|x")
		same("ACL", "SETUSER", "u", "+"+name)
		same("ACL", "GETUSER", "u")
	}
}

func TestRandomRulesAgreeWithRedis(t *testing.T) {
	same := aclPair(t)
	rules := strings.Fields(`on off nopass resetpass >a >b reset clearselectors skip-sanitize-payload allkeys resetkeys ~a ~b* %R~a %W~a %rw~c %RR~a
		allchannels resetchannels &a &b* +@all -@all +@read -@READ +@slow -@dangerous +@connection -@fast +get -GET +set +config -config +config|get
		-config|get +command|count -command +select +select|0 -select +get|A +publish +psubscribe +mget +nosuch (+get ~a) (+set (%R~b* +@read) () ) bad`)
	calls := []string{"GET a", "GET b1", "SET a v", "SET c v GET", "MGET a b c", "CONFIG GET x", "CONFIG SET x y", "COMMAND", "COMMAND COUNT",
		"SELECT 0", "SELECT 1", "PUBLISH b1 m", "PSUBSCRIBE a b*", "AUTH x"}
	random := rand.New(rand.NewPCG(1, 2))
	for step := 0; step < 1000 && !t.Failed(); step++ {
		args := []string{"ACL", "SETUSER", "u"}
		for range random.IntN(4) {
			args = append(args, rules[random.IntN(len(rules))])
		}
		// Errors differ on purpose in hiding passwords.
		if line := strings.Join(args, " "); strings.Contains(line, "(") && strings.Contains(line, ">") {
			continue
		}
		same(args...)
		same("ACL", "LIST")
		same("ACL", "GETUSER", "u")
		for _, call := range calls {
			same(strings.Fields("ACL DRYRUN u " + call)...)
		}
	}
}
