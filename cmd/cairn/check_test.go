package main

import (
	"maps"
	"os"
	"path/filepath"
	"testing"
)

func TestCheckFindsDamagedFiles(t *testing.T) {
	dir := fixture(t, "store-1")
	sound, _ := filesUnder(t, dir)
	jobSucceeds(t, "check", "--dir", dir)
	if after, _ := filesUnder(t, dir); !maps.Equal(after, sound) {
		t.Error("the check changed the folder")
	}
	write := func(path, data string) {
		t.Helper()
		if err := os.WriteFile(path, []byte(data), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	harmed := 0
	for path, data := range sound {
		kind := filepath.Ext(path)
		if kind != ".sst" && kind != ".journal" || data == "" {
			continue
		}
		harmed++
		for _, at := range []int{len(data) / 10, len(data) - 60} {
			write(path, data[:at]+string([]byte{data[at] ^ 1})+data[at+1:])
			jobFails(t, "is damaged", "check", "--dir", dir)
		}
		if write(path, data[:len(data)-3]); kind == ".sst" {
			jobFails(t, filepath.Base(path), "check", "--dir", dir)
		} else {
			jobSucceeds(t, "check", "--dir", dir) // A kill leaves that.
		}
		write(path, data)
	}
	if harmed < 2 {
		t.Errorf("only %d files were harmed", harmed)
	}
}

func TestCheckNeedsAStoppedStore(t *testing.T) {
	dir := t.TempDir()
	jobFails(t, "holds no Cairn store", "check", "--dir", dir)
	jobFails(t, "holds no Cairn store", "check", "--dir", filepath.Join(dir, "a", "b"))
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
		t.Errorf("the folder now has %v, %v", entries, err)
	}
	startCairn(t, dir)
	jobFails(t, "stop the server", "check", "--dir", dir)
}
