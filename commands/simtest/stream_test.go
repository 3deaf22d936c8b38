package simtest

import (
	"cmp"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairndb/cairn/commands/cairntest"
	"github.com/cairndb/cairn/compat/resptest"
)

// TestStreamCommandsReadBeforeTheyChange fails the disk from each in turn of a cold command's reads.
// The command must be refused with nothing changed, until it has all that it needs. Each fits in one
// batch of a job, since later batches do read after a change.
func TestStreamCommandsReadBeforeTheyChange(t *testing.T) {
	d := &disk{files: vfs.NewMem()}
	server := cairntest.New(t, cairntest.Options{FS: d.fs(), TinyLayout: true})
	do := func(command string) resptest.Value {
		reply, err := server.Do(strings.Fields(command)...)
		if err != nil && err != cairntest.ErrHungUp {
			t.Fatalf("%s: %v", command, err)
		}
		return reply
	}
	// Long names spread the rows over many blocks.
	pad := strings.Repeat("n", 600)
	for i := range 120 {
		do("XADD s IDMP p " + itoa(i) + pad + " * f " + itoa(i) + pad)
		do("XGROUP CREATE s g" + itoa(i%3) + " 0")
		do("XREADGROUP GROUP g" + itoa(i%3) + " c" + itoa(i%20) + pad + " COUNT 2 STREAMS s >")
	}
	id := func(n int) string { return itoa(cairntest.StartMs) + "-" + itoa(n) }
	for _, command := range []string{
		"XADD s IDMP p new MAXLEN 120 DELREF * f v", "XADD s MAXLEN 110 * f v", "XDEL s " + id(30) + " " + id(90),
		"XREADGROUP GROUP g0 new COUNT 2 STREAMS s >", "XREADGROUP GROUP g0 new COUNT 1 STREAMS s 0",
		"XREADGROUP GROUP g1 new COUNT 1 CLAIM 0 STREAMS s >", "XACK s g0 " + id(20) + " " + id(70),
		"XNACK s g1 FAIL IDS 2 " + id(21) + " " + id(71), "XCLAIM s g2 new 0 " + id(22) + " " + id(100) + " FORCE TIME 5",
		"XAUTOCLAIM s g2 other 0 0 COUNT 15", "XACKDEL s g0 DELREF IDS 2 " + id(40) + " " + id(60),
		"XGROUP DELCONSUMER s g0 new", "XGROUP DESTROY s g1", "XCFGSET s IDMP-MAXSIZE 5",
	} {
		before := do("XINFO STREAM s FULL COUNT 0")
		for spared := 0; ; spared++ {
			if err := cmp.Or(server.Evict(), server.Restart()); err != nil {
				t.Fatal(err)
			}
			d.fail(tableRead, spared, 1000)
			reply := do(command)
			d.fail("", 0, 0)
			refused := reply.Kind == resptest.Error
			if unchanged := do("XINFO STREAM s FULL COUNT 0").Equal(before); unchanged != refused || refused && !isInjected(reply.Text) {
				t.Fatalf("%s, with %d reads, gave %.200s; the stream is unchanged: %v", command, spared, reply, unchanged)
			}
			if !refused {
				break
			}
		}
	}
	if err := server.Check(); err != nil {
		t.Error(err)
	}
}
