package main

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

// noise is the value of a key. It does not compress.
func noise(id int) string {
	value := make([]byte, 4000)
	_, _ = rand.NewChaCha8([32]byte{byte(id), byte(id >> 8), byte(id >> 16)}).Read(value)
	return string(value)
}

func noiseKey(id int) string { return fmt.Sprintf("key:%06d", id) }

func setNoise(id int) []string { return []string{"SET", noiseKey(id), noise(id)} }

func getNoise(id int) []string { return []string{"GET", noiseKey(id)} }

// forIDs sends a command for each id in [from, to), and returns the replies.
func forIDs(t *testing.T, client *resptest.Client, from, to int, command func(id int) []string) (replies []resptest.Value) {
	t.Helper()
	for ; from < to; from += 20 {
		var batch [][]string
		for id := from; id < min(from+20, to); id++ {
			batch = append(batch, command(id))
		}
		more, err := client.Pipeline(batch)
		if err != nil {
			t.Fatal(err)
		}
		replies = append(replies, more...)
	}
	return replies
}

func doForIDs(t *testing.T, client *resptest.Client, from, to int, command func(id int) []string) {
	t.Helper()
	for i, reply := range forIDs(t, client, from, to, command) {
		if isFailure(reply) {
			t.Fatalf("%.20q: %s", command(from+i), reply.Text)
		}
	}
}

func expectNoise(t *testing.T, client *resptest.Client, from, to int) {
	t.Helper()
	for i, reply := range forIDs(t, client, from, to, getNoise) {
		if reply.Text != noise(from+i) {
			t.Fatalf("key %d is %.60q", from+i, reply.Text)
		}
	}
}

// diskUse is what du says.
func diskUse(dir string) (bytes int64) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		var stat syscall.Stat_t
		if syscall.Stat(path, &stat) == nil { // Files come and go.
			bytes += stat.Blocks * 512
		}
		return nil
	})
	return bytes
}

func TestSpaceComesBackOnAnIdleServer(t *testing.T) {
	t.Parallel()
	const keys, kept = 1500, 100
	for name, c := range map[string]struct {
		write, remove func(id int) []string
		removals      int
	}{
		"many keys": {setNoise, func(id int) []string { return []string{"DEL", noiseKey(id)} }, keys},
		"expiry":    {setNoise, func(id int) []string { return []string{"PEXPIRE", noiseKey(id), "200"} }, keys},
		"database":  {setNoise, func(int) []string { return []string{"FLUSHDB"} }, 1},
		"one key": {
			func(id int) []string { return []string{"HSET", "big", strconv.Itoa(id), noise(id)} },
			func(int) []string { return []string{"DEL", "big"} }, 1,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			p := startCairn(t, dir)
			client, other := p.Connect(t), p.Connect(t)
			do(t, other, "SELECT", "1")
			doForIDs(t, other, 0, kept, setNoise)
			doForIDs(t, client, 0, keys, c.write)
			if err := p.Stop(); err != nil {
				t.Fatal(err)
			}
			client = startCairn(t, dir).Connect(t)
			doForIDs(t, client, 0, c.removals, c.remove)
			eventually(t, "the space", func() bool { return diskUse(dir) < keys*4000/3 })
			do(t, client, "SELECT", "1")
			expectNoise(t, client, 0, kept)
		})
	}
}

func TestEvictionsAreAnnouncedAndOutlastAKill(t *testing.T) {
	t.Parallel()
	const limit, keys = 4 << 20, 3000
	dir := t.TempDir()
	p := startCairn(t, dir, "--maxdisk", "4mb", "--maxmemory-policy", "allkeys-lru", "--notify-keyspace-events", "Ee")
	client, listener := p.Connect(t), p.Connect(t)
	do(t, listener, "SUBSCRIBE", "__keyevent@0__:evicted")
	doForIDs(t, client, 0, keys, setNoise)
	eventually(t, "eviction", func() bool { return do(t, client, "DBSIZE").Int() < limit/4000 && diskUse(dir) < limit*5/4 })
	do(t, client, "CONFIG", "SET", "maxdisk", "1gb")
	var left int64
	eventually(t, "the count", func() bool {
		left = do(t, client, "DBSIZE").Int()
		return int64(infoField(t, client, "evicted_keys")) == keys-left
	})
	message := do(t, listener, "PING").Leaves()
	p.Kill()

	client = startCairn(t, dir).Connect(t)
	if message[0] != "message" || do(t, client, "EXISTS", message[2]).Int() != 0 {
		t.Errorf("got %q, which should name a key that is gone", message)
	}
	if now := do(t, client, "DBSIZE").Int(); now > left || now < limit/2/4000 {
		t.Errorf("%d keys were left, and there are %d after a restart", left, now)
	}
}

func flipByte(t *testing.T, pattern string, at func(size int) int) {
	t.Helper()
	paths, _ := filepath.Glob(pattern)
	var path string
	var data []byte
	for _, p := range paths {
		if d, err := os.ReadFile(p); err == nil && len(d) > len(data) {
			path, data = p, d
		}
	}
	data[at(len(data))] ^= 0x55
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestACorruptBlockFailsOnlyWhatNeedsIt(t *testing.T) {
	t.Parallel()
	const keys = 1500
	for name, at := range map[string]func(int) int{"data": func(size int) int { return size / 2 }, "footer": func(size int) int { return size - 20 }} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			p := startCairn(t, dir)
			doForIDs(t, p.Connect(t), 0, keys, setNoise)
			if err := p.Stop(); err != nil {
				t.Fatal(err)
			}
			p = startCairn(t, dir) // So that the last checkpoint's own row is in another table.
			do(t, p.Connect(t), "SET", "a", "b")
			if err := p.Stop(); err != nil {
				t.Fatal(err)
			}
			flipByte(t, filepath.Join(dir, "cairn-tables", "*.sst"), at)

			p = startCairn(t, dir, "--maxdisk", "64mb")
			client, failed := p.Connect(t), 0
			for id, reply := range forIDs(t, client, 0, keys, getNoise) {
				if isFailure(reply) {
					failed++
				} else if reply.Text != noise(id) {
					t.Fatalf("key %d is %.40q", id, reply.Text)
				}
			}
			if failed == 0 || failed == keys || name == "data" && failed > 4 {
				t.Errorf("%d of %d reads failed", failed, keys)
			}
			doForIDs(t, client, keys, 3*keys, setNoise) // through several checkpoints
			if err := p.Stop(); err != nil || !strings.Contains(p.Output(), "a table is damaged") {
				t.Fatalf("%v\n%.2000s", err, p.Output())
			}
			expectNoise(t, startCairn(t, dir).Connect(t), keys, 3*keys)
		})
	}
}

func TestADamagedJournalStopsTheStartUntilItIsRepaired(t *testing.T) {
	t.Parallel()
	const keys = 20
	dir := t.TempDir()
	p := startCairn(t, dir, "--appendfsync", "no")
	client := p.Connect(t)
	for id := range keys {
		do(t, client, setNoise(id)...)
	}
	p.Kill()
	repair := func() string {
		var out strings.Builder
		if run(t.Context(), []string{"cairn", "repair", "--dir", dir}, &out, &out) != 0 {
			t.Fatal(&out)
		}
		return out.String()
	}
	if out := repair(); !strings.Contains(out, "nothing was changed") {
		t.Errorf("on a sound journal: %s", out)
	}

	flipByte(t, filepath.Join(dir, "cairn-journal", "*.journal"), func(size int) int { return size/2 + 100 })
	if p, err := resptest.Start(os.Args[0], "serve", "--dir", dir); err == nil {
		p.Kill()
		t.Fatal("it started")
	} else if !strings.Contains(err.Error(), "cairn repair") {
		t.Fatal(err)
	}
	out := repair()
	aside, _ := filepath.Glob(filepath.Join(dir, "cairn-journal-damaged-1", "*.journal"))
	if !strings.Contains(out, "bytes of later writes") || len(aside) == 0 {
		t.Errorf("%d segments were kept, and it said: %s", len(aside), out)
	}
	p = startCairn(t, dir)
	client = p.Connect(t)
	if expectNoise(t, client, 0, keys/2); do(t, client, "DBSIZE").Int() != keys/2 {
		t.Error("a write from after the damage was applied")
	}

	// A torn tail needs no repair.
	do(t, client, setNoise(keys/2)...)
	do(t, client, setNoise(keys/2+1)...)
	p.Kill()
	segments, _ := filepath.Glob(filepath.Join(dir, "cairn-journal", "*.journal"))
	if err := os.Truncate(segments[len(segments)-1], 6000); err != nil {
		t.Fatal(err)
	}
	expectNoise(t, startCairn(t, dir).Connect(t), 0, keys/2+1)
}
