package kv

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sys/unix"
)

// dropPageCache is for the tables in a folder.
func dropPageCache(t *testing.T, dir string) {
	paths, _ := filepath.Glob(filepath.Join(dir, tablesDir, "*.sst"))
	for _, path := range paths {
		if file, err := os.Open(path); err == nil { // A compaction may have removed it.
			if err := errors.Join(unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED), file.Close()); err != nil {
				t.Fatal(err)
			}
		}
	}
}

// heldOpen lists the files in a folder that this process has open.
func heldOpen(dir string) (paths []string) {
	links, _ := filepath.Glob("/proc/self/fd/*")
	for _, link := range links {
		if path, _ := os.Readlink(link); strings.HasPrefix(path, dir+"/") {
			paths = append(paths, path)
		}
	}
	return paths
}

func TestColdReadsOfRealFilesAreRight(t *testing.T) {
	const keys, readers = 600, 3
	dir, err := filepath.EvalSymlinks(t.TempDir())
	h := &harness{t: t}
	h.must(err)
	h.store, err = Open(Options{Dir: dir})
	h.must(err)
	defer func() {
		if h.must(h.store.Close()); len(heldOpen(dir)) > 0 {
			t.Errorf("still open: %v", heldOpen(dir))
		}
	}()
	h.must(h.store.Recover(func([]byte) error { return nil }))
	h.tx = h.store.NewTx(nil)

	// Key i is a string, and a field of one big hash, with the same value. An empty one stands for none.
	random, model, names := rand.New(rand.NewPCG(3, 4)), make([]string, keys), make([]string, keys)
	for i := range names {
		names[i] = fmt.Sprint("key", i)
	}
	write := func(i int) {
		value := make([]byte, random.IntN(4)*random.IntN(400))
		if random.IntN(150) == 0 {
			value = make([]byte, 16<<10)
		}
		for at := 0; at < len(value); at += 1 + i%2*50 { // Only some blocks compress.
			value[at] = byte(random.Uint32())
		}
		model[i] = string(value)
		h.run(Write, func(tx *Tx) {
			if key, hash := keyNamed(tx, names[i]), (Hash{keyNamed(tx, "hash")}); len(value) == 0 {
				key.Delete()
				hash.Delete([]byte(names[i]))
			} else {
				key.SetString(value, NoDeadline)
				hash.Put([]byte(names[i]), value, NoDeadline)
			}
		}, names[i], "hash")
	}
	// Each reader has its own way: one key at a time, ahead of a pipeline, or many in one command.
	read := func(tx *Tx, way int, some []int) error {
		check := func(tx *Tx, i int) {
			text := string(String{keyNamed(tx, names[i])}.Bytes())
			if field, _ := (Hash{keyNamed(tx, "hash")}).Get([]byte(names[i])); text != model[i] || string(field) != model[i] {
				t.Errorf("reader %d: %s has %d bytes and its field %d, want %d others", way, names[i], len(text), len(field), len(model[i]))
			}
		}
		defer tx.DropAhead()
		declared := []string{"hash"}
		for _, i := range some {
			if declared = append(declared, names[i]); way == 1 {
				tx.Expect([]byte(names[i]), nil)
				tx.Expect([]byte("hash"), []byte(names[i]))
			}
		}
		if tx.ReadAhead(); way == 2 {
			return runOn(tx, Read, func(tx *Tx) {
				for _, i := range some {
					check(tx, i)
				}
			}, declared...)
		}
		var err error
		for _, i := range some {
			err = errors.Join(err, runOn(tx, Read, func(tx *Tx) { check(tx, i) }, names[i], "hash"))
		}
		return err
	}

	for round := range 5 {
		for range keys / 2 {
			write(random.IntN(keys))
		}
		h.chill()
		eventually(t, "there is a catalog", func() bool { return h.peekKey("none") == rowAbsent })
		dropPageCache(t, dir)
		order := random.Perm(keys)
		var running sync.WaitGroup
		for way := range readers {
			running.Go(func() {
				tx := h.store.NewTx(nil)
				for at := way * 20; at < keys; at += readers * 20 {
					if err := read(tx, way, order[at:at+20]); err != nil {
						t.Error(err)
					}
				}
			})
		}
		if round%2 == 0 {
			err = h.store.compact(t.Context(), []byte{0}, []byte{0xFF})
		}
		running.Wait()
		h.must(err)
	}
	eventually(t, "the removed tables are closed", func() bool { return !strings.Contains(fmt.Sprint(heldOpen(dir)), ".sst (deleted)") })
}

func TestMoreTablesThanOpenFiles(t *testing.T) {
	const files, tables = 512, 400
	h := &harness{t: t}
	var limit unix.Rlimit
	h.must(unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	h.must(unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: files, Max: limit.Max}))
	defer func() { h.must(unix.Setrlimit(unix.RLIMIT_NOFILE, &limit)) }()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	h.must(err)
	h.store, err = Open(Options{Dir: dir, FS: unsyncedFS{vfs.Default}})
	h.must(err)
	defer func() { h.must(h.store.Close()) }()
	h.must(h.store.Recover(func([]byte) error { return nil }))
	h.tx = h.store.NewTx(nil)

	h.store.stopWorkers()
	h.store.tables.TargetFileSizes[0] = 1 // A checkpoint then ends a table after each row.
	h.store.startWorkers()
	for i := range tables {
		putString(t, h.tx, fmt.Sprint("key", i), "v")
	}
	h.chill()
	h.store.renewCatalog(h.store.committed.Load())
	for i := range tables {
		if got, err := readString(h.tx, fmt.Sprint("key", i)); got != "v" {
			t.Fatalf("key %d is %q, %v", i, got, err)
		}
	}
	if stored := h.store.db.Metrics().Total().TablesCount; stored < tables {
		t.Errorf("there are only %d tables", stored)
	}
	// Pebble closes its files in the background.
	eventually(t, "the store keeps to its share", func() bool { return int64(len(heldOpen(dir))) <= files-SpareFiles() })
}

// unsyncedFS spares a test the wait for the device.
type unsyncedFS struct{ vfs.FS }

func (fs unsyncedFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.Create(name, category)
	if err != nil {
		return nil, err
	}
	return unsyncedFile{file}, nil
}

type unsyncedFile struct{ vfs.File }

func (unsyncedFile) Sync() error     { return nil }
func (unsyncedFile) SyncData() error { return nil }
