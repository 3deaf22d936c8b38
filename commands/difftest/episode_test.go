package difftest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/cairndb/cairn/compat/resptest"
)

const episodeSteps = 2000

// action is what a step does.
type action string

const (
	send       action = ""
	scripted   action = "send from a script"
	lapse      action = "send, and wait for the deadline"
	checkpoint action = "checkpoint"
	evict      action = "evict"
	sweep      action = "sweep"
	restart    action = "restart"
	crash      action = "crash"
	audit      action = "compare all data"
)

type step struct {
	action action
	args   []string
}

// episode is a test case. Its steps do not depend on any reply, so any of them
// can be dropped.
type episode struct {
	seed        uint64
	resp3, tiny bool
	steps       []step
}

func newEpisode(seed uint64, from []family) episode {
	g := &gen{Rand: rand.New(rand.NewPCG(seed, 0))}
	e := episode{seed: seed, resp3: g.oneIn(2), tiny: g.oneIn(3)}
	g.keyPrefix = pick(g, "", "", "", "", "user:", "\x00\xff", strings.Repeat("k", 2100))
	g.keysEach = pick(g, 2, 3, 3, 6)
	g.universe = pick(g, 4, 8, 8, 20, 20, 50, 50, 160, 160, 300, 700, 2500)
	g.style = style(g.IntN(int(styles)))
	g.scores = pick(g, 1, 1, 4, 20, 1000)
	g.bigValues = g.oneIn(6)
	g.reach = pick(g, 0.001, 0.1, 3, 40, 180)
	g.lon, g.lat = pick(g, 0, 13.4, -122.3, 179.99), pick(g, 0, 38.1, -60, 84)
	if e.tiny {
		g.universe = min(g.universe, 160)
	}
	chosen := make([]family, 1+g.IntN(4))
	for i := range chosen {
		chosen[i] = pick(g, from...)
	}
	scripts := slices.ContainsFunc(chosen, func(f family) bool { return f.name == "script" })
	calm := pick(g, 15, 60, 60, 400)
	for len(e.steps) < episodeSteps {
		switch {
		case g.oneIn(calm):
			e.steps = append(e.steps, step{action: pick(g, checkpoint, checkpoint, evict, evict, evict, evict, sweep)})
		case g.oneIn(500):
			e.steps = append(e.steps, step{action: pick(g, restart, crash, crash, audit)})
		case g.oneIn(400):
			e.steps = append(e.steps, step{lapse, g.command(pick(g, lapses...))})
		case scripts && g.oneIn(2):
			e.steps = append(e.steps, step{scripted, g.anyCommand(pick(g, chosen...))})
		default:
			e.steps = append(e.steps, step{send, g.anyCommand(pick(g, chosen...))})
		}
	}
	e.steps = append(e.steps, step{action: pick(g, evict, restart, crash)}, step{action: audit})
	return e
}

// lapses set deadlines a millisecond away.
var lapses = []form{
	cmd("PEXPIRE", anyKey, literal("1")),
	cmd("HPEXPIRE", hashKey, literal("1"), literal("FIELDS"), counted(many(member))),
}

func (g *gen) command(f form) []string {
	g.args = []string{pick(g, f.names...)}
	f.args(g)
	return g.args
}

func (g *gen) anyCommand(f family) []string {
	forms := f.forms
	switch {
	case g.oneIn(150):
		forms = databases.forms
	case g.oneIn(7):
		forms = keyspace.forms
	case g.oneIn(4):
		forms = f.grow
	}
	// A form is drawn in proportion to the commands that it stands for, up to three.
	chosen := pick(g, forms...)
	for g.IntN(3) >= len(chosen.names) {
		chosen = pick(g, forms...)
	}
	for {
		g.command(chosen)
		if g.oneIn(12) {
			g.mutate()
		}
		if fair(g.args) {
			return g.args
		}
	}
}

// fair reports whether a command can be compared: it sets no deadline that
// might pass during the run, and asks for nothing huge.
func fair(args []string) bool {
	within := func(i int, low, high int64) bool {
		if i >= len(args) {
			return false
		}
		n, err := strconv.ParseInt(args[i], 10, 64)
		return err == nil && low <= n && n <= high
	}
	unfairLifetime := func(i int) bool { return within(i, 1, minRelative-1) || within(i, maxRelative+1, math.MaxInt64-1) }
	// Bounds on the fixed deadlines that would fall among the relative ones.
	const nearSeconds, nearMs = 1 << 30, 1 << 40
	const maxBytes, refusedBytes = 1 << 19, 512 << 20
	switch args[0] {
	case "EXPIRE", "PEXPIRE", "SETEX", "PSETEX", "HEXPIRE", "HPEXPIRE":
		return !unfairLifetime(2)
	case "RESTORE", "RESTORE-ASKING":
		return has(args, "ABSTTL") && !within(2, nearMs, firstFixedMs-1) || !has(args, "ABSTTL") && !unfairLifetime(2)
	case "EXPIREAT", "HEXPIREAT":
		return !within(2, nearSeconds, firstFixedMs/1000-1)
	case "PEXPIREAT", "HPEXPIREAT":
		return !within(2, nearMs, firstFixedMs-1)
	case "LSET": // Redis cuts the index to 32 bits.
		return !within(2, math.MaxInt32+1, math.MaxInt64) && !within(2, math.MinInt64, math.MinInt32-1)
	case "XADD", "XTRIM", "XCLAIM", "XAUTOCLAIM", "XPENDING", "XREADGROUP", "XIDMPRECORD":
		return fairOnStreams(args)
	case "FUNCTION": // Redis quotes LIST's unknown argument as it is, so a CRLF in it ends the error early.
		return !has(args, "LIST") || !slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, "\r\n") })
	case "SETRANGE":
		return !within(2, maxBytes, refusedBytes)
	case "SETBIT":
		return !within(2, 8*maxBytes, 8*refusedBytes-1)
	case "SRANDMEMBER", "HRANDFIELD", "ZRANDMEMBER":
		return !within(2, -math.MaxInt64, -10_000)
	}
	for i, arg := range args {
		switch {
		case (strings.EqualFold(arg, "EX") || strings.EqualFold(arg, "PX")) && unfairLifetime(i+1),
			strings.EqualFold(arg, "EXAT") && within(i+1, nearSeconds, firstFixedMs/1000-1),
			// Redis sends two replies to SET with GET and a digest of the wrong length.
			args[0] == "SET" && (strings.EqualFold(arg, "IFDEQ") || strings.EqualFold(arg, "IFDNE")) && has(args, "GET") && i+1 < len(args) && len(args[i+1]) != 16,
			args[0] == "BITFIELD" && (strings.EqualFold(arg, "SET") || strings.EqualFold(arg, "INCRBY")) && within(i+2, 8*maxBytes, 8*refusedBytes-1):
			return false
		}
	}
	return true
}

func has(args []string, keyword string) bool {
	return slices.ContainsFunc(args, func(arg string) bool { return strings.EqualFold(arg, keyword) })
}

// String prints the episode much as a block of commands/testdata.
func (e episode) String() string {
	lines := []string{fmt.Sprintf("# Seed %d, tiny layout %v.", e.seed, e.tiny), "run"}
	if e.resp3 {
		lines[1] += " resp=3"
	}
	for _, s := range e.steps {
		if s.action != send {
			lines = append(lines, "# "+string(s.action))
		}
		if s.args != nil {
			lines = append(lines, abridge(resptest.Join(s.args)))
		}
	}
	return strings.Join(lines, "\n")
}

// abridge writes long runs of one letter as test files do, and cuts what is
// still too long to read.
func abridge(text string) string {
	const minRun, maxLength = 40, 1200
	var out []byte
	for text != "" && len(out) < maxLength {
		run := len(text) - len(strings.TrimLeft(text, text[:1]))
		if run >= minRun {
			out = fmt.Appendf(out, "{%c*%d}", text[0], run)
		} else {
			run = 1
			out = append(out, text[0])
		}
		text = text[run:]
	}
	if text != "" {
		out = fmt.Appendf(out, "... and %d more bytes", len(text))
	}
	return string(out)
}

// maxTrials bounds the replays that shrinking one failure may take.
const maxTrials = 1500

// shrink drops steps, then arguments, for as long as the episode still fails.
func shrink(e episode, fails func(episode) bool) episode {
	trials := 0
	try := func(steps []step) bool {
		trials++
		return trials <= maxTrials && fails(episode{e.seed, e.resp3, e.tiny, steps})
	}
	for before := 0; before != len(e.steps); {
		before, e.steps = len(e.steps), minimize(e.steps, try)
	}
	for i, s := range e.steps {
		const kept = 2 // The command's name and first key.
		if s.action != send || len(s.args) <= kept {
			continue
		}
		minimize(slices.Collect(slices.Chunk(s.args[kept:], 2)), func(pairs [][]string) bool {
			steps := slices.Clone(e.steps)
			steps[i].args = slices.Concat(s.args[:kept], slices.Concat(pairs...))
			if !fair(steps[i].args) || !try(steps) {
				return false
			}
			e.steps = steps
			return true
		})
	}
	e.steps = minimize(e.steps, try)
	return e
}

// minimize drops ever shorter stretches of items while fails holds for the rest.
func minimize[T any](items []T, fails func([]T) bool) []T {
	for size := (len(items) + 1) / 2; size > 0; size = min(size-1, (size+1)/2) {
		for end := len(items); end > 0; end -= size {
			if rest := slices.Concat(items[:max(0, end-size)], items[end:]); fails(rest) {
				items = rest
			}
		}
	}
	return items
}
