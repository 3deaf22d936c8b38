package casefile

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cairndb/cairn/compat/resptest"
)

// Target is a server, empty at first, that a file is played against.
type Target interface {
	resptest.Doer
	// Reconnect lets the pause go by, then starts a new connection.
	Reconnect(pause time.Duration) error
	// Prepare is called before each line of commands.
	Prepare() error
}

// Mode says what kind of server the target is.
type Mode int

// The modes.
const (
	Cairn     Mode = iota
	CairnTiny      // Cairn with kv.Options.TinyLayout
	Redis
	Rewrite // Redis, whose replies replace those in the File that differ
)

// maxFailures is how many wrong replies Play reports before it gives up.
const maxFailures = 10

// Play sends the file's commands to target, and returns an error that lists
// the replies that differ from the file's.
func (f *File) Play(target Target, mode Mode) error {
	var failures []error
	for _, b := range f.blocks {
		if b.extra > 0 && mode != Rewrite {
			return fmt.Errorf("%s: a block has %d more replies than commands:\n%s", f.Path, b.extra, strings.Join(b.source, "\n"))
		}
		if err := b.connect(target); err != nil {
			return fmt.Errorf("%s: %w", f.Path, err)
		}
		for _, s := range b.steps {
			got, err := s.send(target, mode)
			switch {
			case err != nil:
				return errors.Join(append(failures, fmt.Errorf("%s:%d: %s: %w", f.Path, s.line, s.text, err))...)
			case s.want != "" && s.accepts(got, mode):
			case mode == Rewrite:
				s.want = got.String()
			default:
				failures = append(failures, fmt.Errorf("%s:%d: %s\ngot:\n%s\nwant:\n%s", f.Path, s.line, s.text, got, s.want))
			}
			if len(failures) == maxFailures {
				return errors.Join(failures...)
			}
		}
	}
	return errors.Join(failures...)
}

func (b *block) connect(target Target) error {
	if err := target.Reconnect(b.after); err != nil || !b.resp3 {
		return err
	}
	reply, err := target.Do("HELLO", "3")
	if err == nil && reply.Kind != resptest.Map {
		return fmt.Errorf("HELLO 3 answered %s", reply)
	}
	return err
}

func (s *step) send(target Target, mode Mode) (reply resptest.Value, err error) {
	err = target.Prepare()
	for turn := 0; turn < s.times && err == nil && reply.Kind != resptest.Error; turn++ {
		if s.walks(mode) {
			reply, err = resptest.Walk(target, s.command(turn)...)
		} else {
			reply, err = target.Do(s.command(turn)...)
		}
	}
	return reply, err
}

// walks reports whether to follow the cursor. A small collection is scanned in
// one call, except in the tiny layout.
func (s *step) walks(mode Mode) bool {
	return s.walk || mode == CairnTiny && resptest.CursorIndex(s.args) == 2
}

var (
	indexes = regexp.MustCompile(`(?m)^(?: *\d+[)#~] )+`)
	scalars = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|(\((?:integer|double)\)) \S+`)
	numbers = regexp.MustCompile(`-?\d+(?:\.\d+)?(?:e[-+]?\d+)?`)
)

func (s *step) accepts(reply resptest.Value, mode Mode) bool {
	got, want := reply.String(), s.want
	switch {
	case got == want, s.cairn && mode >= Redis, s.packed && mode == CairnTiny:
		return true
	case reply.Kind == resptest.Error:
		return false
	case s.random:
		return scalars.ReplaceAllString(got, "$1?") == scalars.ReplaceAllString(want, "$1?")
	case s.approx > 0:
		return near(got, want, s.approx)
	}
	group := s.group(reply, mode)
	if group == 0 {
		return false
	}
	cursorLines := min(1, resptest.CursorIndex(s.args))
	return slices.Equal(indexes.FindAllString(got, -1), indexes.FindAllString(want, -1)) &&
		slices.Equal(sortedLines(got, cursorLines, group), sortedLines(want, cursorLines, group))
}

// group returns how many lines of the reply make one element if their order is
// open, and 0 if it is not.
func (s *step) group(reply resptest.Value, mode Mode) int {
	if s.unordered == 0 && !s.walk && mode != CairnTiny {
		return 0
	}
	switch strings.ToLower(s.args[0]) {
	case "hgetall", "hscan", "zscan":
		noValues := slices.ContainsFunc(s.args, func(arg string) bool { return strings.EqualFold(arg, "novalues") })
		if reply.Kind == resptest.Map || noValues {
			return 1
		}
		return 2
	case "hkeys", "hvals", "smembers", "sinter", "sunion", "sdiff", "sscan", "scan":
		return 1
	}
	return s.unordered
}

// sortedLines returns the text's lines without their indexes, sorted in groups
// after the first few.
func sortedLines(text string, fixed, group int) []string {
	lines := strings.Split(indexes.ReplaceAllString(text, ""), "\n")
	groups := slices.Collect(slices.Chunk(lines[fixed:], group))
	slices.SortFunc(groups, slices.Compare)
	return append(lines[:fixed:fixed], slices.Concat(groups...)...)
}

// near reports whether the texts differ only in numbers, each by at most
// tolerance. Signs must agree, since a negative TTL is a code.
func near(got, want string, tolerance float64) bool {
	return numbers.ReplaceAllString(got, "0") == numbers.ReplaceAllString(want, "0") &&
		slices.EqualFunc(numbers.FindAllString(got, -1), numbers.FindAllString(want, -1), func(a, b string) bool {
			x, _ := strconv.ParseFloat(a, 64)
			y, _ := strconv.ParseFloat(b, 64)
			return x == y || math.Abs(x-y) <= tolerance && (x >= 0 && y >= 0 || x < -2 && y < -2)
		})
}
