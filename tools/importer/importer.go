// Package importer is the job behind cairn import: it loads Redis's files into
// the folder of a stopped store, wholly or not at all.
package importer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/cairndb/cairn/commands/dataset"
	"github.com/cairndb/cairn/commands/loader"
	"github.com/cairndb/cairn/kv"
	"github.com/cairndb/cairn/tools/progress"
)

// ErrNotEmpty refuses a store that holds keys, under Refuse.
var ErrNotEmpty = errors.New("it already holds keys")

// ErrNothingTaken refuses to replace a store by nothing, as a mistyped filter would.
var ErrNothingTaken = errors.New("the filter takes none of the source's keys, so the store would be left empty")

// Mode says what becomes of the keys that the store holds.
type Mode uint8

// The modes.
const (
	Refuse  Mode = iota // there must be none
	Merge               // they stay, but for those that are imported too
	Replace             // they go, and the function libraries too
)

// Options describe an import.
type Options struct {
	Dir             string
	Source          *loader.Source
	Mode            Mode
	Filter          dataset.Filter
	SkipUnsupported bool
	// Slotted makes a store for cluster mode. Without it a store keeps its mode, and a new one is standalone.
	Slotted bool
	Log     io.Writer // for progress and notices
}

// Summary describes a finished import.
type Summary struct {
	Keys, Libraries           int64 // that were imported
	Lapsed, Filtered, Skipped int64 // keys that were not
	Databases                 int   // one more than the highest that was imported into
	Slotted                   bool  // the store's mode
	Took                      time.Duration
}

// Run imports. After an error, the folder holds the data that it held before.
func Run(ctx context.Context, opts Options) (summary Summary, err error) {
	began := time.Now()
	folder, err := kv.LockFolder(opts.Dir)
	if err != nil {
		return summary, fmt.Errorf("cannot open %s: %w", opts.Dir, err)
	}
	summary, err = opts.run(ctx, folder)
	summary.Took = time.Since(began)
	return summary, errors.Join(err, folder.Close())
}

func (o *Options) run(ctx context.Context, folder *kv.Folder) (summary Summary, err error) {
	wasSlotted, err := folder.Slotted()
	if err != nil {
		return summary, err
	}
	o.Slotted = o.Slotted || wasSlotted
	merging := false
	if o.Mode != Replace {
		if merging, err = o.inspect(folder); err != nil {
			return summary, fmt.Errorf("cannot import into %s: %w", o.Dir, err)
		}
	}
	bar := progress.Start(o.Log, "importing", progress.Bytes, o.Source.Size)
	defer bar.Finish()
	load := loader.ToolOptions(o.Log)
	load.Filter, load.SkipUnsupported, load.Progress = o.Filter, o.SkipUnsupported, bar.Set
	load.Store.Slotted = o.Slotted
	load.Notice = func(message string) { bar.Printf("%s", message) }
	staged, err := loader.Load(ctx, folder, o.Source, load)
	if err != nil {
		return summary, err
	}
	defer staged.Discard()
	bar.Finish()

	summary = Summary{Lapsed: staged.Lapsed, Filtered: staged.Filtered, Skipped: staged.Skipped, Slotted: o.Slotted}
	summary.Keys, summary.Databases = loader.CountKeys(staged.Store)
	libraries, err := librariesOf(staged.Store)
	summary.Libraries = int64(len(libraries))
	if err == nil && o.Mode == Replace && summary.Keys == 0 && summary.Filtered > 0 && kv.HoldsStore(o.Dir) {
		err = ErrNothingTaken
	}
	if err == nil && merging {
		staged, err = o.merge(ctx, folder, staged)
	}
	if err == nil {
		defer staged.Discard()
		err = staged.Seal()
	}
	if err == nil {
		err = context.Cause(ctx)
	}
	if err == nil {
		err = folder.Install(staged.Stage)
	}
	if err != nil {
		return summary, fmt.Errorf("cannot import %s into %s: %w", o.Source.Name, o.Dir, err)
	}
	return summary, nil
}

// inspect reports whether the folder holds anything that must be kept.
func (o *Options) inspect(folder *kv.Folder) (bool, error) {
	store, err := loader.OpenStore(folder, o.Log)
	if err != nil || store == nil {
		return false, err
	}
	defer store.Abandon()
	keys, _ := loader.CountKeys(store)
	if keys > 0 && o.Mode == Refuse {
		return false, fmt.Errorf("%w (%d)", ErrNotEmpty, keys)
	}
	if keys > 0 && store.Slotted() != o.Slotted {
		return false, &kv.ModeError{Dir: o.Dir, Slotted: store.Slotted()}
	}
	libraries, err := librariesOf(store)
	return keys > 0 || len(libraries) > 0, err
}
