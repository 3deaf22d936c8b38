package difftest

import (
	"slices"
	"strings"
	"testing"

	"github.com/cairndb/cairn/commands/cairntest"
)

// TestEveryDataCommandIsGenerated takes the data commands from Cairn's table,
// and looks for each in the steps of some episodes.
func TestEveryDataCommandIsGenerated(t *testing.T) {
	generated := map[string]bool{}
	for seed := range uint64(40) {
		for _, s := range newEpisode(seed, families).steps {
			if s.action == send {
				generated[strings.ToLower(s.args[0])] = true
			}
		}
	}
	table, err := cairntest.New(t, cairntest.Options{}).Do("COMMAND")
	if err != nil || len(table.Items) == 0 {
		t.Fatalf("COMMAND: %s, %v", table, err)
	}
	for _, entry := range table.Items {
		name, details := entry.Items[0].Text, entry.Leaves()
		// MIGRATE is left out, because a mutated one would connect to whatever its arguments spell.
		// Redis has no RESTORE-PIECE.
		if !generated[name] && name != "migrate" && name != "restore-piece" && (slices.Contains(details, "@read") || slices.Contains(details, "@write")) {
			t.Errorf("%s has no generator: add it to families_test.go", name)
		}
		delete(generated, name)
	}
	for name := range generated {
		t.Errorf("%s is generated, but Cairn has no such command", name)
	}
}

func TestShrinkKeepsOnlyWhatMatters(t *testing.T) {
	e := newEpisode(1, families)
	e.steps = slices.Insert(e.steps, 700, step{send, []string{"SADD", "k", "a", "b", "culprit", "c", "d"}})
	e = shrink(e, func(e episode) bool {
		at := slices.IndexFunc(e.steps, func(s step) bool { return has(s.args, "culprit") })
		return at >= 0 && slices.ContainsFunc(e.steps[at:], func(s step) bool { return s.action == evict })
	})
	if want := "\nSADD k culprit c\n# evict"; len(e.steps) != 2 || !strings.HasSuffix(e.String(), want) {
		t.Errorf("got\n%s\nwant%s", e, want)
	}
}
