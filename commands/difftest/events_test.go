//go:build compat

package difftest

import (
	"bufio"
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/cairndb/cairn/commands"
	"github.com/cairndb/cairn/commands/cairntest"
	"github.com/cairndb/cairn/compat/resptest"
)

// listening makes a client hear of every event and of every changed key.
var listening = [][]string{
	{"HELLO", "3"}, {"CONFIG", "SET", "notify-keyspace-events", "AKEmnocSTIV"}, {"CLIENT", "TRACKING", "ON", "BCAST"}, {"PSUBSCRIBE", "*"},
}

// heard is what one command made a listener hear.
type heard struct{ events, misses, invalidated []string }

// readHeard reads up to the reply to a PING.
func readHeard(t *testing.T, r *bufio.Reader) (h heard) {
	for {
		push, err := resptest.Read(r)
		if err != nil {
			t.Fatal(err)
		}
		switch words := push.Leaves(); {
		case push.Text == "PONG":
			slices.Sort(h.misses)
			slices.Sort(h.invalidated)
			return heard{h.events, slices.Compact(h.misses), slices.Compact(h.invalidated)}
		case words[0] == "invalidate":
			h.invalidated = append(h.invalidated, words[1:]...)
		case words[3] == "keymiss" || strings.HasSuffix(words[2], ":keymiss"):
			h.misses = append(h.misses, words[2]+" "+words[3])
		default:
			h.events = append(h.events, words[2]+" "+words[3])
		}
	}
}

func tellSession(s *commands.Session, words ...string) []byte {
	var args commands.Args
	for _, word := range words {
		args = append(args, []byte(word))
	}
	s.Do(args)
	return s.Take()
}

// leavesServersAlike reports whether both servers hold the same data after a command.
func leavesServersAlike(args []string) bool {
	switch args[0] {
	case "SPOP", "SWAPDB": // Only Cairn invalidates for the latter.
		return false
	case "XADD": // The clocks differ.
		return !slices.Contains(args, "*")
	case "XCLAIM", "XAUTOCLAIM", "XREAD", "XREADGROUP":
		return !has(args, "CLAIM") && (args[0][1] == 'R' || len(args) > 4 && args[4] == "0")
	case "SORT", "ZRANGESTORE", "ZREMRANGEBYLEX":
		return !has(args, "BYLEX") && !has(args, "BY") && args[0] != "ZREMRANGEBYLEX"
	case "MSETEX": // With a past deadline, Redis stores keys that have lapsed already.
		return !has(args, "EXAT") && !has(args, "PXAT")
	}
	return true
}

// TestEventsAgainstRedis compares what each command makes a listener hear.
func TestEventsAgainstRedis(t *testing.T) {
	const commandsEach = 600
	server := resptest.StartRedis(t)
	redis, redisListener := server.Connect(t), server.Connect(t)
	if _, err := redisListener.Pipeline(listening); err != nil {
		t.Fatal(err)
	}
	cairn := cairntest.New(t, cairntest.Options{})
	listener := cairn.NewSession()
	for _, args := range listening {
		tellSession(listener, args...)
	}
	both := func(args ...string) (got, want reply, gotHeard, wantHeard heard) {
		// Inside MULTI no command blocks.
		replies, err := redis.Pipeline([][]string{{"MULTI"}, args, {"EXEC"}})
		for _, words := range [][]string{{"MULTI"}, args, {"EXEC"}} {
			if err == nil {
				got, err = cairn.Do(words...)
			}
		}
		if err == nil {
			_, err = redisListener.Conn.Write([]byte("PING\r\n"))
		}
		if err != nil {
			t.Fatal(args, err)
		}
		if want = replies[2]; len(got.Items) == 1 && len(want.Items) == 1 {
			got, want = got.Items[0], want.Items[0]
		}
		return got, want, readHeard(t, bufio.NewReader(bytes.NewReader(tellSession(listener, "PING")))), readHeard(t, redisListener.Reader)
	}

	reported, events := map[string]bool{}, 0
	for i := range uint64(max(*total/commandsEach/8, 1)) {
		both("FLUSHALL")
		for _, s := range newEpisode(*firstSeed+i, families).steps[:commandsEach] {
			if s.action != send || !leavesServersAlike(s.args) {
				continue
			}
			got, want, ours, theirs := both(s.args...)
			events += len(ours.events)
			if got.Kind == resptest.Error || len(theirs.misses) > 0 && looksUpDifferently(s.args) {
				ours.misses, theirs.misses = nil, nil // Which keys were looked up by then is each server's own affair.
			}
			if (s.args[0] == "LTRIM" || s.args[0] == "HSETEX" && (has(s.args, "EXAT") || has(s.args, "PXAT") || has(s.args, "0"))) && ours.invalidated == nil {
				theirs.invalidated = nil // Redis invalidates even if the key is left as it was.
			}
			if s.args[0] == "BITFIELD" && has(s.args, "FAIL") && theirs.invalidated == nil {
				ours.invalidated = nil // Redis does not invalidate a string that it only padded.
			}
			same := slices.Equal(ours.events, theirs.events) && slices.Equal(ours.misses, theirs.misses) && slices.Equal(ours.invalidated, theirs.invalidated)
			if !same && !reported[s.args[0]] {
				reported[s.args[0]] = true
				t.Errorf("seed %d: %s\nfrom Cairn: %.60q %.60q\nfrom Redis: %.60q %.60q",
					*firstSeed+i, abridge(resptest.Join(s.args)), got.String(), ours, want.String(), theirs)
			}
		}
	}
	if t.Logf("compared %d events", events); events == 0 {
		t.Error("no command gave an event")
	}
}

// looksUpDifferently reports whether Redis counts misses of keys that the command does not name.
func looksUpDifferently(args []string) bool {
	return strings.HasPrefix(args[0], "SORT") && (has(args, "BY") || has(args, "GET"))
}
