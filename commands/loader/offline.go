package loader

import (
	"io"
	"log/slog"
	"runtime/debug"

	"github.com/cairndb/cairn/commands"
	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/kv"
)

// What a tool takes, which comes to under 512 MB with two stores open and their block caches.
const (
	toolStoreBytes = 128 << 20
	toolSortBytes  = 160 << 20
	toolHeapBytes  = 320 << 20
)

// LimitMemory has Go's collector keep a tool's process within its bound.
func LimitMemory() {
	debug.SetGCPercent(200)
	debug.SetMemoryLimit(toolHeapBytes)
}

// ToolOptions returns the options of a tool, which takes any database. The store's failures are written to log.
func ToolOptions(log io.Writer) Options {
	logger := slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelError}))
	return Options{Store: kv.Options{MemoryBytes: toolStoreBytes, Logger: logger}, MaxDatabases: settings.MaxDatabases, SortBytes: toolSortBytes}
}

// OpenStore opens a folder's store for a tool, and replays its journal. It returns nil if there is none.
func OpenStore(folder *kv.Folder, log io.Writer) (*kv.Store, error) {
	if found, err := folder.HasStore(); !found {
		return nil, err
	}
	opts := ToolOptions(log).Store
	opts.Folder, opts.Offline = folder, true
	store, err := kv.Open(opts)
	if err != nil {
		return nil, err
	}
	// Unlike a server's recovery, this sets no disk policy, which would put ballast in the folder.
	replayer, err := commands.NewReplayer(store, nil)
	if err == nil {
		err = store.Recover(replayer.DoAll)
	}
	if err != nil {
		store.Abandon()
		return nil, err
	}
	return store, nil
}

// CountKeys returns how many keys a store holds, and how many databases it needs for them.
func CountKeys(store *kv.Store) (keys int64, databases int) {
	for db := range store.Databases() {
		if n, _ := store.Size(db); n > 0 {
			keys, databases = keys+n, db+1
		}
	}
	return keys, databases
}
