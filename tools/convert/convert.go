// Package convert is the job behind cairn convert: it rewrites a stopped store for cluster mode, or for
// standalone mode, wholly or not at all.
package convert

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/cairndb/cairn/commands/dataset"
	"github.com/cairndb/cairn/commands/loader"
	"github.com/cairndb/cairn/compat/rdb"
	"github.com/cairndb/cairn/kv"
	"github.com/cairndb/cairn/tools/progress"
)

// Result describes the store after Run.
type Result struct {
	Mode      string `json:"mode"`
	Converted bool   `json:"converted"` // it was in the other mode
	Keys      int64  `json:"keys"`
}

// Run gives the store of a locked folder the mode that slotted says. After an error it is as it was.
func Run(ctx context.Context, folder *kv.Folder, slotted bool, log io.Writer) (Result, error) {
	result := Result{Mode: kv.ModeName(slotted)}
	old, err := loader.OpenStore(folder, log)
	if err != nil {
		return result, err
	}
	closeOld := sync.OnceFunc(old.Abandon) // Nothing is written to it.
	defer closeOld()
	if result.Keys, _ = loader.CountKeys(old); old.Slotted() == slotted {
		return result, nil
	}

	stage, err := folder.NewStage()
	if err != nil {
		return result, err
	}
	staged := &loader.Staged{Stage: stage}
	defer staged.Discard()
	opts := loader.ToolOptions(log)
	opts.Store.Slotted = slotted
	if staged.Store, err = stage.Open(opts.Store); err != nil {
		return result, err
	}
	if result.Keys, err = copyAll(ctx, old, staged.Store, opts.SortBytes, log); err != nil {
		return result, err
	}
	closeOld()
	if err := cmp.Or(staged.Seal(), context.Cause(ctx)); err != nil {
		return result, err
	}
	result.Converted = true
	return result, folder.Install(stage)
}

// copyAll fills an empty store through a pipe, as an RDB of the version that holds everything.
func copyAll(ctx context.Context, from, to *kv.Store, memoryBytes int64, log io.Writer) (keys int64, _ error) {
	snapshot, err := from.Snapshot(ctx)
	if err != nil {
		return 0, err
	}
	defer snapshot.Close()
	if err := refuseOtherDatabases(snapshot); err != nil {
		return 0, err
	}
	keys, _ = snapshot.Size(0)
	bar := progress.Start(log, "converting", progress.Keys, keys)
	defer bar.Finish()

	r, w := io.Pipe()
	var writing sync.WaitGroup
	var writeErr error
	writing.Go(func() {
		_, writeErr = dataset.Write(ctx, w, snapshot, dataset.WriteOptions{Filter: dataset.Filter{DBs: []int{0}}, Version: rdb.Redis88, KeepLapsed: true})
		w.CloseWithError(writeErr)
	})
	loaded, err := dataset.Load(ctx, to, bufio.NewReaderSize(r, 1<<20), dataset.LoadOptions{
		MemoryBytes: memoryBytes, KeepLapsed: true,
		Progress: func(p dataset.LoadProgress) { // Sorting the rows is the second half of the work.
			bar.Set(int64(float64(p.Keys) / 2 * (1 + float64(p.Written)/float64(max(p.ToWrite, 1)))))
		},
	})
	_ = r.Close() // It never fails.
	if writing.Wait(); writeErr != nil && !errors.Is(writeErr, io.ErrClosedPipe) {
		return 0, writeErr
	}
	if placed, ok := errors.AsType[*rdb.Error](err); ok {
		err = placed.Err // An offset in the pipe means nothing to anyone.
	}
	if err == nil && loaded.Keys != keys {
		err = fmt.Errorf(`the store counts %d keys, but has %d; "cairn check" says more`, keys, loaded.Keys)
	}
	return keys, err
}

// refuseOtherDatabases names a live key of each database but 0.
func refuseOtherDatabases(snapshot *kv.Snapshot) (refusal error) {
	const maxNamed = 16
	named := 0
	for db := 1; db < snapshot.Databases() && named < maxNamed; db++ {
		keys, _ := snapshot.Size(db)
		if keys == 0 {
			continue
		}
		err := snapshot.Each(db, nil, func(name []byte, k kv.Key) error {
			if deadline := k.Deadline(); deadline != kv.NoDeadline && deadline < snapshot.TimeMs {
				return nil
			}
			return fmt.Errorf("key %s (1 of %d): %w", rdb.QuoteKey(name), keys, &dataset.DatabaseError{DB: db})
		})
		if _, live := errors.AsType[*dataset.DatabaseError](err); live {
			refusal, named = errors.Join(refusal, err), named+1
		} else if err != nil {
			return err
		}
	}
	return refusal
}
