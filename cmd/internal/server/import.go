package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/cairndb/cairn/commands"
	"github.com/cairndb/cairn/commands/loader"
	"github.com/cairndb/cairn/commands/saver"
	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/kv"
)

const (
	importLogInterval = 10 * time.Second
	// minSortBytes is the least in which an RDB can be loaded.
	minSortBytes = 12 << 20
)

// ImportError is a failure to import Redis's files, which leaves the folder with no store.
type ImportError struct {
	Dir string
	Err error
}

func (e *ImportError) Error() string { return "cannot import Redis's data: " + e.Err.Error() }

func (e *ImportError) Unwrap() error { return e.Err }

// firstImport is the import of Redis's files into a folder that has no store.
// Meanwhile the server runs on a provisional one, so a kill leaves none.
type firstImport struct {
	source *loader.Source // nil if there is nothing to import
	conf   *settings.Values
	log    *slog.Logger
}

func findImport(folder *kv.Folder, conf *settings.Values, log *slog.Logger) (*firstImport, error) {
	job := &firstImport{conf: conf, log: log}
	hasStore, err := folder.HasStore()
	if err != nil {
		return nil, &StoreError{"open", conf.Dir, err}
	}
	if !hasStore {
		if job.source, err = loader.Find(conf.Dir, conf); err != nil {
			return nil, &ImportError{conf.Dir, err}
		}
	}
	return job, nil
}

// begin has clients wait from now on. What it returns does the import, and reports
// whether the dataset is loaded. A server that stops meanwhile is no error. Replication starts with
// the dataset, so that the import never replaces what a primary has sent.
func (j *firstImport) begin(engine *commands.Server, store *kv.Store) (run func() (bool, error)) {
	if j.source == nil {
		j.warnIfPassedOver(store)
		engine.StartReplication()
		return func() (bool, error) { return true, nil }
	}
	load := engine.BeginLoading(j.source.Size)
	return func() (bool, error) {
		ctx, cancel := engine.UntilShutdown()
		defer cancel()
		if err := j.run(ctx, engine, store, load); err != nil && ctx.Err() == nil {
			return false, &ImportError{j.conf.Dir, err}
		} else if err != nil {
			j.log.Warn("stopped the import; the next start begins it again")
			return false, nil
		}
		return true, nil
	}
}

func (j *firstImport) run(ctx context.Context, engine *commands.Server, store *kv.Store, load *commands.Load) error {
	began := time.Now()
	j.log.Info("importing Redis's data", "source", j.source.Name, "bytes", j.source.Size)
	defer j.logProgress(load)()
	// The half that the store keeps is unused too, while it is empty.
	half, giveBack := store.Lend()
	defer giveBack()
	staged, err := loader.Load(ctx, store.Folder(), j.source, loader.Options{
		Store:     kv.Options{Databases: store.Databases(), Slotted: store.Slotted(), MemoryBytes: 2 * half, Logger: j.log},
		SortBytes: max(half*3/2, minSortBytes), RefuseCut: !j.conf.AOFLoadTruncated, Progress: load.Set,
		Notice: func(message string) { j.log.Warn(message) },
	})
	if err != nil {
		return err
	}
	defer staged.Discard()
	keys, _ := loader.CountKeys(staged.Store)
	if err = errors.Join(staged.Seal(), saver.Disown(j.conf.Dir)); err == nil {
		err = engine.Adopt(staged.Stage)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", j.source.Name, err)
	}
	engine.StartReplication()
	load.Count(keys, staged.Lapsed)
	load.End()
	j.log.Info("imported Redis's data; its files are untouched, and are not read again",
		"keys", keys, "expired", staged.Lapsed, "after", time.Since(began).Round(time.Millisecond))
	return nil
}

func (j *firstImport) logProgress(load *commands.Load) (stop func()) {
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		for ticks := time.Tick(importLogInterval); ; {
			select {
			case <-ticks:
				j.log.Info("importing", "done", fmt.Sprintf("%.0f%%", load.Percent()))
			case <-ctx.Done():
				return
			}
		}
	}()
	return stop
}

// warnIfPassedOver is for someone who expects Redis's files to be loaded: they have put them beside an empty
// store, copied a backup to dump.rdb, or gone back to Redis for a while.
func (j *firstImport) warnIfPassedOver(store *kv.Store) {
	const advice = "Redis's files are imported only where there is no store yet; to load them, stop the server and run cairn import --replace"
	keys, _ := loader.CountKeys(store)
	created, createdErr := store.Folder().StoreCreated()
	for _, dir := range candidateDirs(j.conf) {
		source, err := loader.Find(dir, j.conf)
		switch {
		case source == nil && err == nil, source != nil && saver.IsLatest(source.Name):
		case keys == 0:
			j.log.Warn("the store is empty, but "+advice, "files_in", dir)
		case source != nil && createdErr == nil && source.ChangedSince(created):
			j.log.Warn("a file is newer than the store, but "+advice, "file", source.Name)
		}
	}
}

func hasRedisFiles(dir string, conf *settings.Values) bool {
	source, err := loader.Find(dir, conf)
	return source != nil || err != nil
}

// candidateDirs adds Redis's default for dir, the working folder, to Cairn's.
func candidateDirs(conf *settings.Values) []string {
	if conf.Given("dir") {
		return []string{conf.Dir}
	}
	return []string{conf.Dir, "."}
}

// ChooseDir makes the working folder the data folder if dir is not set, and Redis or Cairn
// has left data there but not in the default one.
func ChooseDir(registry *settings.Registry) {
	conf := registry.Values()
	for _, dir := range candidateDirs(conf) {
		if kv.HoldsStore(dir) || hasRedisFiles(dir, conf) {
			registry.Update(func(v *settings.Values) { v.Dir = dir })
			return
		}
	}
}
