package importer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cairndb/cairn/commands"
	"github.com/cairndb/cairn/commands/dataset"
	"github.com/cairndb/cairn/commands/loader"
	"github.com/cairndb/cairn/kv"
	"github.com/cairndb/cairn/tools/progress"
)

// roomCheckKeys is how many keys are copied between two looks at the free space.
const roomCheckKeys = 1024

// merge returns a stage that holds the imported keys over the folder's own. It
// copies the smaller side into the larger, which for the folder's is a clone by hard links.
func (o *Options) merge(ctx context.Context, folder *kv.Folder, imported *loader.Staged) (*loader.Staged, error) {
	own, err := loader.OpenStore(folder, o.Log)
	if err != nil {
		return nil, err
	}
	if weight(own) <= weight(imported.Store) || own.Slotted() != o.Slotted {
		defer own.Abandon()
		return imported, o.copy(ctx, own, imported.Store, false)
	}
	stage, err := folder.NewStage()
	if err == nil {
		err = own.CloneTo(stage)
	}
	if own.Abandon(); stage == nil {
		return nil, err
	}
	clone := &loader.Staged{Stage: stage}
	if err == nil {
		clone.Store, err = stage.Open(loader.ToolOptions(o.Log).Store)
	}
	if err == nil {
		err = o.copy(ctx, imported.Store, clone.Store, true)
	}
	if err != nil {
		clone.Discard()
	}
	return clone, err
}

func weight(store *kv.Store) int64 {
	stats := store.Stats()
	return stats.DiskBytes + stats.DirtyBytes
}

func (o *Options) copy(ctx context.Context, from, to *kv.Store, overwrite bool) error {
	if err := copyLibraries(from, to, overwrite); err != nil {
		return err
	}
	snapshot, err := from.Snapshot(ctx)
	if err != nil {
		return err
	}
	defer snapshot.Close()
	total, databases := loader.CountKeys(from)
	to.NeedDatabases(databases)
	bar := progress.Start(o.Log, "merging", progress.Keys, total)
	defer bar.Finish()
	tx := to.NewReplayTx()
	return dataset.Filter{}.Each(snapshot, func(db int, name []byte, key kv.Key) error {
		if bar.Done()%roomCheckKeys == 0 && to.Room() == 0 {
			return kv.ErrNoRoom
		}
		bar.Add(1)
		tx.Select(db)
		tx.Declare(name)
		return errors.Join(context.Cause(ctx), tx.Run(kv.Write, nil, func() error {
			if target := tx.Key(name); overwrite || !target.Exists() {
				key.CopyTo(target)
			}
			return nil
		}))
	})
}

func librariesOf(store *kv.Store) ([]dataset.Library, error) {
	return dataset.Libraries(slices.Clone(store.NewReplayTx().Functions()))
}

// copyLibraries loads the union afresh, since a function may have moved from one library to another.
func copyLibraries(from, to *kv.Store, overwrite bool) error {
	winner, loser := to, from
	if overwrite {
		winner, loser = from, to
	}
	libraries, err := librariesOf(winner)
	others, othersErr := librariesOf(loser)
	replayer, replayerErr := commands.NewReplayer(to, nil)
	if err = errors.Join(err, othersErr, replayerErr); err != nil {
		return err
	}
	for _, other := range others {
		if !slices.ContainsFunc(libraries, func(library dataset.Library) bool { return library.Name == other.Name }) {
			libraries = append(libraries, other)
		}
	}
	if err := replayer.Do(commands.Args{[]byte("FUNCTION"), []byte("FLUSH")}); err != nil {
		return err
	}
	for _, library := range libraries {
		if err := replayer.Do(commands.Args{[]byte("FUNCTION"), []byte("LOAD"), library.Source}); err != nil {
			return fmt.Errorf("the store's function library %q clashes with an imported one: %w", library.Name, err)
		}
	}
	return nil
}
