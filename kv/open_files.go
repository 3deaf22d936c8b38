package kv

import (
	"math"

	"golang.org/x/sys/unix"
)

// shareFiles divides the process's limit on open files. The journal must never find it reached.
func shareFiles() (store, spare int64) {
	const most = 8192
	files := int64(math.MaxInt32)
	if limit := (unix.Rlimit{}); unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) == nil {
		files = int64(min(limit.Cur, math.MaxInt32))
	}
	store = min(files/2, most)
	return store, files - store
}

// SpareFiles is how many files the rest of the process may have open beside a store.
func SpareFiles() int64 {
	_, spare := shareFiles()
	return spare
}

// maxOpenTables is for Pebble, and again for the catalog. An eighth of the store's files are left for other uses.
func maxOpenTables() int {
	store, _ := shareFiles()
	return int(store * 7 / 16)
}
