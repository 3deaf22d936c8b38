package simtest

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cairndb/cairn/commands/cairntest"
	"github.com/cairndb/cairn/compat/resptest"
)

// scanned is something that a cursor can walk. In its commands, "?" is an element.
type scanned struct {
	scan, add, remove []string
	stride            int // replies per element
}

var scannedKinds = []scanned{
	{[]string{"SCAN"}, []string{"SET", "?", "v"}, []string{"DEL", "?"}, 1},
	{[]string{"HSCAN", "k"}, []string{"HSET", "k", "?", "v"}, []string{"HDEL", "k", "?"}, 2},
	{[]string{"SSCAN", "k"}, []string{"SADD", "k", "?"}, []string{"SREM", "k", "?"}, 1},
	{[]string{"ZSCAN", "k"}, []string{"ZINCRBY", "k", "1", "?"}, []string{"ZREM", "k", "?"}, 2},
}

// TestScanMissesNothing checks that a walk returns every element that was there
// throughout and none that never was, whatever happens between its pages.
func TestScanMissesNothing(t *testing.T) {
	eachSeed(t, func(t *testing.T, rng *rand.Rand) {
		for _, kind := range scannedKinds {
			w := &walker{scanned: kind, t: t, Rand: rng, present: map[string]bool{}, universe: []int{30, 300, 1500}[rng.IntN(3)]}
			w.server = cairntest.New(t, cairntest.Options{TinyLayout: rng.IntN(2) == 0, Slotted: rng.IntN(2) == 0})
			for range 3 {
				for range w.universe {
					w.change(true)
				}
				w.walk()
			}
		}
	})
}

type walker struct {
	scanned
	*rand.Rand
	t        *testing.T
	server   *cairntest.Server
	universe int

	present map[string]bool
	// Since the walk began:
	always, ever map[string]bool
}

func (w *walker) do(args ...string) resptest.Value {
	reply, err := w.server.Do(args...)
	if err != nil || reply.Kind == resptest.Error {
		w.t.Fatalf("%.100q: %s, %v", args, reply, err)
	}
	return reply
}

// change adds or removes an element. Some are long and alike in all but their ends.
func (w *walker) change(add bool) {
	i := w.IntN(w.universe)
	element := []string{"a:", "ab:", "b:"}[i%3] + itoa(i)
	if w.universe != 300 && i%10 == 0 {
		element = "a:" + strings.Repeat("long", 600) + itoa(i)
	}
	args := w.add
	if add {
		w.present[element] = true
		if w.ever != nil {
			w.ever[element] = true
		}
	} else {
		args = w.remove
		delete(w.present, element)
		delete(w.always, element)
	}
	args = slices.Clone(args)
	args[slices.Index(args, "?")] = element
	w.do(args...)
}

func (w *walker) walk() {
	w.always, w.ever = maps.Clone(w.present), maps.Clone(w.present)
	prefix := []string{"", "", "a", "a:"}[w.IntN(4)]
	growth := w.IntN(101) // The percentage of changes that add.
	seen := map[string]bool{}
	for cursor, pages := "0", 0; pages == 0 || cursor != "0"; pages++ {
		page := w.do(slices.Concat(w.scan, []string{cursor, "MATCH", prefix + "*", "COUNT", itoa(1 + w.IntN(w.universe/10))})...)
		cursor = page.Items[0].Text
		for element := range slices.Chunk(page.Items[1].Leaves(), w.stride) {
			if seen[element[0]] = true; !w.ever[element[0]] || !strings.HasPrefix(element[0], prefix) {
				w.t.Fatalf("%s MATCH %s* returned %.40q", w.scan[0], prefix, element[0])
			}
		}
		if pages > 100*w.universe {
			w.t.Fatalf("%s does not end", w.scan[0])
		}
		for range w.IntN(w.universe / 10) {
			w.change(w.IntN(100) < growth)
		}
		w.disturb(pages)
	}
	for element := range w.always {
		if strings.HasPrefix(element, prefix) && !seen[element] {
			w.t.Fatalf("%s MATCH %s* missed %.40q", w.scan[0], prefix, element)
		}
	}
}

func (w *walker) disturb(pages int) {
	var err error
	switch n := w.IntN(20); {
	case n < 2:
		err = w.server.Store().Checkpoint()
	case n < 5:
		err = w.server.Evict()
	case n < 7:
		w.server.Reconnect()
	case n < 9 && pages == 2: // Only early, since SCAN then starts over.
		err = w.server.Crash()
	}
	if err != nil {
		w.t.Fatal(err)
	}
}
