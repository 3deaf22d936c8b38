//go:build compat

package difftest

import (
	"flag"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

var (
	firstSeed   = flag.Uint64("seed", 1, "the first episode's seed; each further episode takes the next")
	total       = flag.Int("commands", 200_000, "about how many commands to send; 1 plays one episode")
	only        = flag.String("families", "", "the families to draw from, with commas between; all by default")
	maxFailures = flag.Int("failures", 1, "stop when this many different commands have failed")
)

func chosenFamilies(t *testing.T) []family {
	from := families
	if *only != "" {
		from = slices.DeleteFunc(slices.Clone(from), func(f family) bool { return !slices.Contains(strings.Split(*only, ","), f.name) })
	}
	if len(from) == 0 {
		t.Fatalf("no family is named %q", *only)
	}
	return from
}

func TestAgainstRedis(t *testing.T) {
	from := chosenFamilies(t)
	var (
		started, compared, failures atomic.Int64
		reported                    sync.Map
		workers                     sync.WaitGroup
	)
	for range runtime.GOMAXPROCS(0) {
		redis := resptest.StartRedis(t, "--locale-collate", "C")
		workers.Go(func() {
			for failures.Load() < int64(*maxFailures) && compared.Load() < int64(*total) {
				i := started.Add(1) - 1
				if i > 0 && *total <= episodeSteps {
					return
				}
				e := newEpisode(*firstSeed+uint64(i), from)
				n, f := play(e, redis)
				compared.Add(int64(n))
				if f == nil {
					continue
				}
				if _, known := reported.LoadOrStore(f.what, true); !known || f.what == "redis" {
					failures.Add(1)
					report(t, e, f, redis)
				}
			}
		})
	}
	workers.Wait()
	t.Logf("compared %d replies in %d episodes, from seed %d", compared.Load(), started.Load(), *firstSeed)
}

func report(t *testing.T, e episode, f *failure, redis *resptest.Process) {
	e.steps = e.steps[:min(f.at+1, len(e.steps))]
	e = shrink(e, func(e episode) bool {
		_, again := play(e, redis)
		if again == nil || again.what != f.what {
			return false
		}
		f = again
		return true
	})
	const maxShown = 60
	if hidden := len(e.steps) - maxShown; hidden > 0 {
		t.Logf("the first %d steps are not shown", hidden)
		e.steps = e.steps[hidden:]
	}
	t.Errorf("%s failed; replay with -seed %d -commands 1\n%s\n----\n%v", f.what, e.seed, e, f.err)
}
