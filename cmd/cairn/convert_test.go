package main

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

// The slots of these keys are 5061, 12182, 12182 and 866.
var slottedKeys = []string{"SET bar 1", "SET foo 2", "SET {foo}x 3", "SET hello 4"}

func mentions(t *testing.T, output string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(output, want) {
			t.Errorf("no %q in:\n%s", want, output)
		}
	}
}

func inMode(t *testing.T, dir, mode string) {
	t.Helper()
	mentions(t, jobSucceeds(t, "check", "--dir", dir, "--json"), `"ok":true`, `"mode":"`+mode+`"`)
}

// fillWithEveryKind writes small and large values, and what only a stream's or a hash's own commands show.
func fillWithEveryKind(t *testing.T, client *resptest.Client) {
	t.Helper()
	for _, line := range []string{
		`SET "" empty`, "SET timed v EX 100000", "SETRANGE sparse 100000 x", "SET " + strings.Repeat("long", 20000) + " v", "SADD ints 3 1 2",
		"HSETEX h EX 100000 FIELDS 1 f v", "XADD s 1-1 f v", "XADD s 2-1 f v", "XADD s IDMP p m * f v", "XGROUP CREATE s g 0",
		"XREADGROUP GROUP g c STREAMS s >", "XDEL s 1-1", "XNACK s g FAIL IDS 1 2-1", "XGROUP CREATE none g $ MKSTREAM", libraryOf("lib", "7"),
	} {
		args, err := resptest.Split(line)
		if err != nil {
			t.Fatal(err)
		}
		do(t, client, args...)
	}
	for _, args := range [][]string{{"RPUSH", "list"}, {"SADD", "set"}, {"ZADD", "zset"}, {"HSET", "hash"}} {
		for i := range 1200 {
			args = append(args, strconv.Itoa(i)+".5")
		}
		do(t, client, args...)
	}
}

func TestConvertThereAndBack(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	server := startCairn(t, dir)
	client := server.Connect(t)
	fillWithEveryKind(t, client)
	want := resptest.MustReadContents(t, client)
	do(t, client, "SELECT", "3")
	do(t, client, "SET", "stray", "v")
	jobFails(t, "stop the server first", "convert", "--dir", dir, "--to", "cluster")
	server.Kill()
	jobFails(t, `key "stray" (1 of 1): the key is in database 3`, "convert", "--dir", dir, "--to", "cluster")
	jobFails(t, "--to is cluster or standalone", "convert", "--dir", dir, "--to", "slots")
	jobFails(t, "holds no Cairn store", "convert", "--dir", t.TempDir(), "--to", "cluster")

	server = startCairn(t, dir)
	client = server.Connect(t)
	do(t, client, "SELECT", "3")
	do(t, client, "FLUSHDB")
	server.Kill() // Only the journal has that.
	putFile(t, dir, "cairn-cluster", "identity")
	mentions(t, jobSucceeds(t, "convert", "--dir", dir, "--to", "cluster"), "converted 12 keys")
	inMode(t, dir, "cluster")
	before, _ := filesUnder(t, filepath.Join(dir, "cairn-journal"))
	jobFails(t, "cairn convert --dir "+dir+" --to standalone", "serve", "--dir", dir, "--bind", "127.0.0.1", "--port", vacantPort())
	if after, _ := filesUnder(t, filepath.Join(dir, "cairn-journal")); !maps.Equal(before, after) {
		t.Error("the refusal changed the journal's folder")
	}
	mentions(t, jobSucceeds(t, "convert", "--dir", dir, "--to", "cluster"), "already")
	mentions(t, jobSucceeds(t, "convert", "--dir", dir, "--to", "standalone", "--json"), `{"mode":"standalone","converted":true,"keys":12}`)

	client = startCairn(t, dir).Connect(t)
	if err := resptest.MustReadContents(t, client).Diff(want); err != nil {
		t.Error(err)
	}
	says(t, client, "FCALL lib 0", "7")
	mentions(t, fileText(t, dir, "cairn-cluster"), "identity")
}

func TestImportTakesANodesSlots(t *testing.T) {
	t.Parallel()
	lines := append([]string{"SELECT 2", "SET bar stray", "SELECT 0"}, slottedKeys...)
	for name, text := range map[string]string{"dump.rdb": rdbOf(t, lines...), "appendonly.aof": aofOf(lines...)} {
		dir, source := filepath.Join(t.TempDir(), "data"), putFile(t, t.TempDir(), name, text)
		jobFails(t, `key "bar": the key is in database 2, but cluster mode has only database 0`, "import", "--dir", dir, "--slots", "0-5460", source)
		if _, err := os.Stat(dir); err == nil {
			t.Error("a refused import left its folder")
		}
		mentions(t, jobSucceeds(t, "import", "--dir", dir, "--slots", "5461-10922", "--slots", "866, 12182", source),
			"imported 3 keys", "left out 2 keys: outside --slots", "--cluster-enabled yes")
		holds(t, dir, "SET hello 4", "SET foo 2", "SET {foo}x 3")
		jobSucceeds(t, "import", "--dir", dir, "--merge", "--db", "0", source)
		holds(t, dir, "SET hello 4", "SET bar 1", "SET foo 2", "SET {foo}x 3")
		jobSucceeds(t, "import", "--dir", dir, "--replace", "--db", "0", "--match", "{foo}*", source)
		holds(t, dir, "SET {foo}x 3")
		inMode(t, dir, "cluster")
	}

	dir, source := storeOf(t, slottedKeys...), filepath.Join(t.TempDir(), "some.rdb")
	mentions(t, jobSucceeds(t, "export", "--dir", dir, "--slots", "12182", "--rdb-version", "14", source), "exported 2 keys")
	jobFails(t, "cairn convert --dir "+dir+" --to cluster", "import", "--dir", dir, "--merge", "--cluster", source)
	jobFails(t, "past the last slot", "import", "--dir", dir, "--slots", "0-16384", source)
	jobFails(t, "--slots is empty", "import", "--dir", dir, "--slots", "", source)
	jobFails(t, "takes none", "import", "--dir", dir, "--replace", "--slots", "0", source)
	inMode(t, dir, "standalone")

	dir = storeOf(t, libraryOf("lib", "7"))
	jobSucceeds(t, "import", "--dir", dir, "--merge", "--cluster", source)
	inMode(t, dir, "cluster")
	mentions(t, jobSucceeds(t, "export", "--dir", dir, source), "2 keys and 1 function library")
}

func TestImportOfANodeThatGaveSlotsAway(t *testing.T) {
	t.Parallel()
	holds(t, storeOf(t, slices.Concat(slottedKeys, []string{"TRIMSLOTS RANGES 2 0 866 12182 12182", "SET foo back"})...), "SET bar 1", "SET foo back")
	for _, bad := range []string{"TRIMSLOTS", "TRIMSLOTS RANGES 2 0 1", "TRIMSLOTS RANGES 1 0 16384"} {
		jobFails(t, "does not name ranges", "import", "--dir", t.TempDir(), putFile(t, t.TempDir(), "file", aofOf(bad)))
	}
}
