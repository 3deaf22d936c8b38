package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

// The folders in testdata/formats were written by earlier builds. They are never rewritten, and
// writeFixtureData never changes: a new format gets a new folder.
//
//	store-1    part 0, a checkpoint, part 1, and then kill -9
//	backups-1  part 0, the backup "base", part 1, and the backup "increment"

// fixture returns a copy of one of those folders.
func fixture(t *testing.T, name string) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(filepath.Join("testdata", "formats", name))); err != nil {
		t.Fatal(err)
	}
	return dir
}

// writeFixtureData writes every type, packed and large. Part 1 also changes what part 0 wrote.
func writeFixtureData(t *testing.T, client *resptest.Client, part int) {
	t.Helper()
	const deadline = "4102444800000" // The start of 2100.
	many := func(format string) (words string) {
		for i := range 300 {
			words += " " + strings.ReplaceAll(format, "#", fmt.Sprint(300*part+i))
		}
		return words
	}
	for _, line := range []string{
		"SET string@ value", "SET timed@ value PXAT " + deadline, "INCR counter", "SETRANGE long 4@000 far", "SETRANGE long 20000 near@",
		"SET " + strings.Repeat("k", 2100) + "@ long-name", "PFADD sketch a b @", "GEOADD places 13.@ 52.5 place@", "SETBIT bits 1@ 1",
		"HSET small-hash f@ v g@ w", "HPEXPIREAT small-hash " + deadline + " FIELDS 1 f@", "SADD small-set b@ a@", "SADD integers 3@ -7",
		"ZADD small-zset 1.5 a@ -inf b@", "RPUSH small-list a b @",
		"HSET hash" + many("f# #") + many("g# #"), "HPEXPIREAT hash " + deadline + " FIELDS 1 f7@", "HDEL hash g@",
		"SADD set" + many("m#"), "SREM set m@", "ZADD zset" + many("#.5 m#"), "ZPOPMIN zset", "RPUSH list" + many("#"), "LPOP list",
		"XADD stream 1@-1 f v", "XADD stream 1@-2 g w", "XGROUP CREATE stream group@ 0",
		"XCLAIM stream group@ consumer 0 1@-1 TIME 1700000000000 RETRYCOUNT 3 FORCE JUSTID",
		"SELECT 9", "SET doomed 1", "FLUSHDB", "MULTI", "SET ninth@ 1", "SELECT 3", "SET third@ 1", "EXEC", "SWAPDB 9 1@", "SELECT 0",
	} {
		do(t, client, strings.Fields(strings.ReplaceAll(line, "@", fmt.Sprint(part)))...)
	}
	do(t, client, "FUNCTION", "LOAD", fmt.Sprintf("#!lua name=lib%d\nredis.register_function('f%[1]d', function() return 1 end)", part))
}

func TestStoredFormatsKeepOpening(t *testing.T) {
	want, backups := startCairn(t, t.TempDir()).Connect(t), fixture(t, "backups-1")
	jobSucceeds(t, "backup", "verify", backups)
	writeFixtureData(t, want, 0)
	resptest.SameContents(t, restored(t, "--backup", "base", backups), want)
	writeFixtureData(t, want, 1)
	resptest.SameContents(t, restored(t, backups), want)
	resptest.SameContents(t, startCairn(t, fixture(t, "store-1")).Connect(t), want)
}
