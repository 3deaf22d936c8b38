package main

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

// transfer runs a cairn command in a process of its own, and returns all that it printed.
func transfer(stdin string, args ...string) (string, error) {
	command := exec.Command(os.Args[0], args...)
	command.Stdin = strings.NewReader(stdin)
	output, err := command.CombinedOutput()
	return string(output), err
}

func mustTransfer(t *testing.T, args ...string) string {
	t.Helper()
	output, err := transfer("", args...)
	if err != nil {
		t.Fatalf("cairn %q: %v\n%s", args, err, output)
	}
	return output
}

// aofOf encodes commands, which are written as for redis-cli.
func aofOf(lines ...string) string {
	var file []byte
	for _, line := range lines {
		args, err := resptest.Split(line)
		if err != nil {
			panic(err)
		}
		file = resptest.AppendCommand(file, args...)
	}
	return string(file)
}

func gzipped(text string) string {
	var archive bytes.Buffer
	w := gzip.NewWriter(&archive)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return archive.String()
}

func putFile(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func fileText(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// storeOf returns a data folder that holds what the commands make.
func storeOf(t *testing.T, lines ...string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "data")
	if output, err := transfer(aofOf(lines...), "import", "--dir", dir, "-"); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return dir
}

func rdbOf(t *testing.T, lines ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "dump.rdb")
	mustTransfer(t, "export", path, "--dir", storeOf(t, lines...))
	return fileText(t, path)
}

// holds checks a stopped store against the commands that its export should consist of.
func holds(t *testing.T, dir string, lines ...string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "out.aof")
	mustTransfer(t, "export", "--dir", dir, path)
	if got, want := fileText(t, path), aofOf(slices.Insert(lines, 0, "SELECT 0")...); got != want {
		t.Errorf("the store holds\n%.2000q, want\n%.2000q", got, want)
	}
}

func libraryOf(name, result string) string {
	return fmt.Sprintf(`FUNCTION LOAD "#!lua name=%s\nredis.register_function('%[1]s', function() return %s end)"`, name, result)
}

func TestImportReplaysAsRedisDoes(t *testing.T) {
	dir := t.TempDir()
	base := rdbOf(t, "SET base 1", "SET gone 1")
	file := base + aofOf("DEL gone", "SET k 1 PXAT 5", "INCR k", "PERSIST k", "SET lapsed 1 PXAT 5", "HSET h f 1", "HPEXPIREAT h 5 FIELDS 1 f", "LPUSH k x", "SHUTDOWN",
		"ARSET array 0 x", "RENAME array other", "DEL other", "SELECT 20", "MULTI", "SET far 1", "EXEC", "MULTI", "SET lost 1")
	output := mustTransfer(t, "import", putFile(t, t.TempDir(), "file", gzipped(file)), "--dir", dir)
	for _, want := range []string{"imported 3 keys", "left out 2 keys: expired", "a MULTI with no EXEC", `["LPUSH" "k"] failed`, "--databases 21"} {
		if !strings.Contains(output, want) {
			t.Errorf("no %q in:\n%s", want, output)
		}
	}
	holds(t, dir, "SET base 1", "SET k 2", "SELECT 20", "SET far 1")
}

// Before version 5, Redis logs scripts and not their effects.
func TestImportRunsScripts(t *testing.T) {
	const incr, digest = "return redis.call('incr', KEYS[1])", "2bab3b661081db58bd2341920e0ba7cf5dc77b25"
	dir := t.TempDir()
	output, err := transfer(aofOf(`EVAL "redis.call('select', 2) redis.call('set', 'far', 1) redis.call('blpop', 'none', 0)" 0`,
		`SCRIPT LOAD "`+incr+`"`, "EVALSHA "+digest+" 1 n", "MULTI", `EVAL "`+incr+`" 1 n`, "EXEC",
		`EVAL "redis.call('incr', 'n') redis.call('lpush', 'n', 1)" 0`, `EVAL "redis.call('shutdown')" 0`), "import", "--dir", dir, "-")
	if err != nil || strings.Count(output, "failed, and is passed over") != 2 || !strings.Contains(output, "WRONGTYPE") {
		t.Fatalf("%v\n%s", err, output)
	}
	holds(t, dir, "SET n 3", "SELECT 2", "SET far 1")
}

func TestMergeLetsAFunctionChangeLibraries(t *testing.T) {
	library := func(name, function string) string {
		return strings.Replace(libraryOf(function, "1"), "name="+function, "name="+name, 1)
	}
	dir := storeOf(t, library("b", "f"), "SET z "+filler("z", 200<<10))
	if output, err := transfer(aofOf(library("a", "f")), "import", "--merge", "--dir", dir, "-"); err == nil || !strings.Contains(output, `"b" clashes`) {
		t.Errorf("%v\n%s", err, output)
	}
	if output, err := transfer(aofOf(library("a", "f"), library("b", "g"), "SET z 1"), "import", "--merge", "--dir", dir, "-"); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	holds(t, dir, library("a", "f"), library("b", "g"), "SET z 1")
}

func TestExportRefusesAnOutThatItCannotUse(t *testing.T) {
	dir := storeOf(t, "SET own 1")
	for out, want := range map[string]string{"cairn-format": "store's own files", "cairn-journal/x": "store's own files", "none/x.rdb": "fix: pass an OUT"} {
		if output, err := transfer("", "export", "--dir", dir, filepath.Join(dir, out)); err == nil || !strings.Contains(output, want) {
			t.Errorf("%s: %v\n%s", out, err, output)
		}
	}
	mustTransfer(t, "export", "--dir", dir, filepath.Join(dir, "cairn-export.rdb"))
	holds(t, dir, "SET own 1")
}

func TestFailedImportChangesNothing(t *testing.T) {
	dir, files := storeOf(t, "SET own 1"), t.TempDir()
	image := func() (image string) {
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
			if image += path; !entry.IsDir() {
				image += fileText(t, path)
			}
			return nil
		})
		return image
	}
	before, good, set := image(), rdbOf(t, "SET a hello"), aofOf("SET a 1")
	putFile(t, files, "part1", set[:len(set)-1])
	putFile(t, files, "part2", set)
	for _, c := range []struct{ file, want string }{
		{"", "source: offset 0: the file is empty"},
		{"hello", "source: offset 0: this is neither"},
		{good[:len(good)-12], "source: offset "},
		{strings.Replace(good, "hello", "jello", 1), "checksum"},
		{gzipped(set + set)[:30], "the gzip archive is cut off"},
		{set + "junk", "source: offset 27: found"},
		{set + aofOf("NOSUCH a"), `source: offset 27: unknown command ["NOSUCH" "a"]`},
		{set + aofOf("JSON.SET doc $ 1"), `"doc"`},
		{set + aofOf("RESTORE blob 0 junk"), `"blob"`},
		{"file part1 seq 1 type b\nfile part2 seq 1 type i\n", "part1: offset 0: the last 26 bytes are a command that is cut off, and more files follow"},
		{"file part3 seq 1 type b\n", "part3: no such file"},
	} {
		output, err := transfer("", "import", "--replace", "--dir", dir, putFile(t, files, "source", c.file))
		if err == nil || !strings.Contains(output, c.want) || image() != before {
			t.Fatalf("%.40q: error %v, unchanged %t, output:\n%s", c.file, err, image() == before, output)
		}
	}
	if output, err := transfer(good, "import", "--dir", dir, "-"); err == nil || !strings.Contains(output, "fix: pass --merge") {
		t.Errorf("into a store with keys: %v\n%s", err, output)
	}
	if output, err := transfer(good, "import", "--dir", dir, "--replace", "--match", "typo", "-"); err == nil || !strings.Contains(output, "takes none") {
		t.Errorf("replacing by nothing: %v\n%s", err, output)
	}
	holds(t, dir, "SET own 1")
	missing := filepath.Join(files, "new")
	if _, err := transfer("junk", "import", "--dir", missing, "-"); err == nil || !os.IsNotExist(os.Remove(missing)) {
		t.Errorf("a failed import (%v) left its folder", err)
	}
}

func TestImportMergesAndFilters(t *testing.T) {
	// Whichever side is smaller is copied.
	ballast := "SET z " + filler("z", 200<<10)
	for _, big := range []string{"store", "source"} {
		own := []string{libraryOf("kept", "1"), libraryOf("both", "1"), "SET a:n 100", "SET own 1", "SELECT 1"}
		source := []string{"FLUSHALL", libraryOf("both", "2"), "INCR a:n", "SET b 1", "RENAME b a:b", "SET own 2", "ARSET a:x 0 1", "ARSET y 0 1", "SELECT 2", "SET a:c 1", "SELECT 1"}
		if big == "store" {
			own = append(own, ballast)
		} else {
			source = append(source, ballast)
		}
		dir := storeOf(t, own...)
		output, err := transfer(aofOf(source...), "import", "-", "--dir", dir, "--merge", "--db", "0,1", "--match", "a:*", "--match", "z", "--skip-unsupported")
		if err != nil || !strings.Contains(output, `"a:x"`) || strings.Contains(output, `"y"`) {
			t.Fatalf("%v\n%s", err, output)
		}
		holds(t, dir, libraryOf("both", "2"), libraryOf("kept", "1"), "SET a:b 1", "SET a:n 1", "SET own 1", "SELECT 1", ballast)
	}
}

func TestExportFromAServerAndAfterAKill(t *testing.T) {
	dir, out := t.TempDir(), t.TempDir()
	server := startCairn(t, dir, "--requirepass", "secret", "--databases", "32")
	client := server.Connect(t)
	for _, line := range []string{"AUTH secret", "SET a 1", "SET b 2", "SELECT 31", "RPUSH a x y"} {
		do(t, client, strings.Fields(line)...)
	}
	if output, err := transfer("", "export", "--dir", dir, "-"); err == nil || !strings.Contains(output, "fix: export from the running server") {
		t.Errorf("from a locked folder: %v\n%s", err, output)
	}
	mustTransfer(t, "export", "--from", server.Addr, "--password", "secret", filepath.Join(out, "all.rdb"))
	mustTransfer(t, "export", "--from", server.Addr, "--password", "secret", "--match", "a", filepath.Join(out, "a.aof"))
	if got, want := fileText(t, out, "a.aof"), aofOf("SELECT 0", "SET a 1", "SELECT 31", "RPUSH a x y"); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if left, _ := os.ReadDir(out); len(left) != 2 {
		t.Errorf("left behind: %v", left)
	}
	server.Kill()
	copied := t.TempDir()
	mustTransfer(t, "import", "--dir", copied, filepath.Join(out, "all.rdb"))
	for _, store := range []string{dir, copied} {
		holds(t, store, "SET a 1", "SET b 2", "SELECT 31", "RPUSH a x y")
	}
}
