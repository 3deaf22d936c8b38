package commands

import (
	"strings"
	"testing"
)

func TestMGETOfShortStringsStreams(t *testing.T) {
	c := newCoreClient(t, newCoreServer(t), nil)
	values := map[string]string{"a": strings.Repeat("a", maxShortString), "b": "short", "empty": "", "none": ""}
	c.do("MSET", "a", values["a"], "b", values["b"], "empty", "")
	names := strings.Fields(strings.Repeat("a b empty none ", 300))
	items := c.do(append([]string{"MGET"}, names...)...).Items
	if len(items) != len(names) || c.link.longest == 0 || c.link.longest > 1<<20 {
		t.Fatalf("%d values came in pieces of %d bytes", len(items), c.link.longest)
	}
	for i, item := range items {
		if item.Text != values[names[i]] {
			t.Fatalf("value %d is %.20q", i, item.Text)
		}
	}
}
