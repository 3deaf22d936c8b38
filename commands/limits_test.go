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

func TestStringsEndAtOneTerabyteWhateverTheLimit(t *testing.T) {
	acrossCrash(t, "--proto-max-bulk-len 9223372036854775807", "", func(c coreClient) {
		c.expect("SETRANGE k 1099511627775 a", "1099511627776")
		c.expect("APPEND k b", "ERR string exceeds maximum allowed size.*")
		c.expect("SETRANGE k 4611686018427387904 b", "ERR string exceeds maximum allowed size.*")
		c.expect("SETBIT k 8796093022207 0", "1")
		c.expect("SETBIT k 8796093022208 1", "ERR bit offset is not.*")
		c.expect("SETBIT k 9223372036854775807 1", "ERR bit offset is not.*")
		c.expect("BITFIELD k SET u8 9223372036854775800 1", "ERR bit offset is not.*")
	}, func(c coreClient) {
		c.expect("STRLEN k", "1099511627776")
		c.expect("GETRANGE k -1 -1", "`")
	})
}

func TestLCSRefusesATableThatCannotBeHeld(t *testing.T) {
	c := newCoreClient(t, newCoreServer(t, "--proto-max-bulk-len", "9223372036854775807"), nil)
	c.expect("SETRANGE k 100000000 a", "100000001")
	c.expect("LCS k k", "ERR Insufficient memory, failed allocating transient memory for LCS")
}
