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

func TestRepeatedPicksAreBoundedWhereRepliesCannotStream(t *testing.T) {
	const refusal = "ERR the reply would exceed 64 MB.*"
	c := newCoreClient(t, newCoreServer(t), nil)
	long := strings.Repeat("x", 1<<20)
	for name, member := range map[string]string{"short": "m", "long": long} {
		c.do("SADD", "s"+name, member)
		c.do("HSET", "h"+name, "m", member)
		c.do("ZADD", "z"+name, "1", member)
	}
	for command, want := range map[string]string{
		"SRANDMEMBER sshort -9223372036854775807":            refusal,
		"HRANDFIELD hshort -9223372036854775807":             refusal,
		"ZRANDMEMBER zshort -4611686018427387903 WITHSCORES": refusal,
		"SRANDMEMBER slong -65":                              refusal,
		"HRANDFIELD hlong -65 WITHVALUES":                    refusal,
		"ZRANDMEMBER zlong -65":                              refusal,
		"SRANDMEMBER sshort -3":                              "m m m",
		"SRANDMEMBER none -9223372036854775807":              "",
	} {
		c.expect("MULTI", "OK")
		c.expect(command, "QUEUED")
		c.expect("EXEC", want)
	}
	c.expect(`EVAL "return redis.call('SRANDMEMBER', 'sshort', '-9223372036854775807')" 0`, refusal)

	c.link.failure = errSyntax // Elsewhere the reply streams, until the client leaves.
	if c.Do(toArgs("SRANDMEMBER", "sshort", "-9223372036854775807")); c.link.longest == 0 || !c.Closing() {
		t.Error("outside a transaction, the picks did not stream")
	}
}

func TestRepeatedValuesStream(t *testing.T) {
	const repeats = 100
	c := newCoreClient(t, newCoreServer(t), nil)
	value := strings.Repeat("v", 100<<10)
	c.do("HSET", "h", "f", value)
	c.do("RPUSH", "long", value)
	c.do("RPUSH", "short", "h")
	for command, each := range map[string]string{
		"HMGET h": " f", "HGETEX h FIELDS 100": " f",
		"SORT long ALPHA": " GET #", "SORT long BY nosort": " GET #", "SORT short ALPHA": " GET *->f",
	} {
		c.link.longest = 0
		items := c.do(strings.Fields(command + strings.Repeat(each, repeats))...).Items
		if len(items) != repeats || c.link.longest == 0 || c.link.longest > 4<<20 {
			t.Errorf("%s: %d values came in pieces of %d bytes", command, len(items), c.link.longest)
		}
		for i, item := range items {
			if item.Text != value {
				t.Fatalf("%s: value %d is %.20q", command, i, item.Text)
			}
		}
	}
}
