//go:build compat

package main

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

// redisNames are the names under which a server loads each kind of file.
var redisNames = map[string]string{".rdb": "dump.rdb", ".aof": "appendonly.aof", ".appendonlydir": "appendonlydir"}

// loadedBy returns what Redis or Valkey loads from a copy of a file.
func loadedBy(t *testing.T, program, path string) (resptest.Contents, *resptest.Process) {
	t.Helper()
	dir, name, appendOnly := t.TempDir(), redisNames[filepath.Ext(path)], "yes"
	if name == "dump.rdb" {
		appendOnly = "no"
	}
	if name != "appendonlydir" {
		putFile(t, dir, name, fileText(t, path))
	} else if err := os.CopyFS(filepath.Join(dir, name), os.DirFS(path)); err != nil {
		t.Fatal(err)
	}
	server, err := resptest.Start(program, "--dir", dir, "--save", "", "--appendonly", appendOnly, "--appendfsync", "no", "--repl-diskless-sync-delay", "0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Kill)
	return resptest.MustReadContents(t, server.Connect(t)), server
}

// TestCorpus imports each file in the folder that CAIRN_CORPUS names, or in one beside the
// repository, and takes the way back in both formats.
func TestCorpus(t *testing.T) {
	named := os.Getenv("CAIRN_CORPUS")
	corpus := cmp.Or(named, "../../../shared/corpus")
	entries, err := os.ReadDir(corpus)
	if named == "" && errors.Is(err, fs.ErrNotExist) {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		if name := entry.Name(); redisNames[filepath.Ext(name)] != "" {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				takeThroughCairn(t, filepath.Join(corpus, name))
			})
		}
	}
}

func takeThroughCairn(t *testing.T, path string) {
	judge, dir := "redis-server", t.TempDir()
	if strings.HasPrefix(filepath.Base(path), "valkey") {
		judge = "valkey-server"
	}
	want, _ := loadedBy(t, judge, path)
	args := []string{"import", "--dir", dir, path}
	unsupported := setAsideUnsupported(want)
	if len(unsupported) > 0 {
		if output, err := transfer("", args...); err == nil || !strings.Contains(output, "--skip-unsupported") {
			t.Fatalf("it holds %s, but: %v\n%s", unsupported, err, output)
		}
		args = append(args, "--skip-unsupported")
	}
	output := mustTransfer(t, args...)
	for _, key := range unsupported {
		if !strings.Contains(output, key) {
			t.Errorf("%s was skipped silently:\n%s", key, output)
		}
	}
	server := startCairn(t, dir)
	if err := resptest.MustReadContents(t, server.Connect(t)).Diff(want); err != nil {
		t.Fatalf("after the import:\n%v", err)
	}
	server.Kill()

	for _, format := range []string{"rdb", "aof"} {
		out := filepath.Join(t.TempDir(), "out."+format)
		summary, loader := mustTransfer(t, "export", "--dir", dir, out), "redis-server"
		if report, err := exec.Command("redis-check-"+format, out).CombinedOutput(); err != nil {
			t.Fatalf("checking the %s: %v\n%s", format, err, report)
		}
		// Where Valkey can load it, that shows that nothing newer was used than the data needs.
		if strings.Contains(summary, "Valkey") && strings.Contains(path, "full") {
			loader = "valkey-server"
		}
		got, _ := loadedBy(t, loader, out)
		if format == "aof" {
			got, want = got.Without(resptest.Unlogged...), want.Without(resptest.Unlogged...)
		}
		if err := got.Diff(want); err != nil {
			t.Errorf("back in %s from an %s:\n%v", loader, format, err)
		}
	}
}

// setAsideUnsupported removes the keys that Cairn cannot hold, and returns their quoted names.
func setAsideUnsupported(contents resptest.Contents) (keys []string) {
	for fact, kind := range maps.Clone(contents) {
		if key, isType := strings.CutSuffix(fact, " type"); isType && (kind == "array" || kind == "vectorset") {
			delete(contents, fact)
			delete(contents, key+" deadline")
			_, quoted, _ := strings.Cut(key, " ")
			keys = append(keys, quoted)
		}
	}
	return keys
}

// Redis's own rewrite loses pending ids whose entries are gone.
func TestExportFromRedisKeepsPendingIDsOfDeletedEntries(t *testing.T) {
	path := putFile(t, t.TempDir(), "in.aof", aofOf("XADD s 1 a 1", "XADD s 2 a 2", "XADD s 3 a 3", "XADD s 4 a 4",
		"XADD t 5 a 5", "XGROUP CREATE t g 0", "XREADGROUP GROUP g c STREAMS t >", "XTRIM t MAXLEN 0",
		"XGROUP CREATE s g 0", "XGROUP CREATE s h 0", "XREADGROUP GROUP g c STREAMS s >", "XREADGROUP GROUP h d COUNT 3 STREAMS s >",
		"XTRIM s MINID 2", "XDEL s 3"))
	want, redis := loadedBy(t, "redis-server", path)
	for diskless, name := range map[string]string{"yes": "out.aof", "no": "out.rdb"} {
		do(t, redis.Connect(t), "CONFIG", "SET", "repl-diskless-sync", diskless)
		out := filepath.Join(t.TempDir(), name)
		if summary := mustTransfer(t, "export", "--from", redis.Addr, out); !strings.Contains(summary, "Redis 7.2") {
			t.Error(summary)
		}
		for _, program := range []string{"redis-server", "valkey-server"} {
			got, _ := loadedBy(t, program, out)
			if err := got.Diff(want); err != nil {
				t.Errorf("%s in %s:\n%v", name, program, err)
			}
		}
	}
}
