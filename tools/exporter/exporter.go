// Package exporter is the job behind cairn export: it writes one moment of a
// stopped store or a running server as an RDB or an AOF, in bounded memory.
package exporter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/cairndb/cairn/commands/dataset"
	"github.com/cairndb/cairn/commands/loader"
	"github.com/cairndb/cairn/compat/rdb"
	"github.com/cairndb/cairn/compat/remote"
	"github.com/cairndb/cairn/kv"
	"github.com/cairndb/cairn/tools/progress"
)

var (
	// ErrNoStore is a folder that is not a store's.
	ErrNoStore = errors.New("it holds no Cairn store")
	// ErrOutput is an Out that cannot be created.
	ErrOutput = errors.New("cannot create")
	// ErrTempDir is a TempDir that cannot be used.
	ErrTempDir = errors.New("cannot create a temporary store")
)

// Options describe an export.
type Options struct {
	Dir  string         // of a stopped store, or else
	From remote.Options // a running server
	Out  string         // a path, or "-" for Stdout

	AOF     bool
	Version rdb.Version // 0: the oldest that holds the data
	Filter  dataset.Filter
	// SkipUnsupported leaves out, with a notice, the values of a Redis that Cairn cannot read.
	SkipUnsupported bool
	// TempDir is where a server's dataset is put while it is converted. By default it is the folder of Out.
	TempDir string

	Stdout io.Writer
	Log    io.Writer // for progress and notices
}

// Summary describes a finished export.
type Summary struct {
	Keys, Libraries, Skipped, Bytes int64
	Version                         rdb.Version // 0 for an AOF
	Servers                         string      // those that load it
	Took                            time.Duration
}

// Run exports. After an error, a file at Out is as it was.
func Run(ctx context.Context, opts Options) (summary Summary, err error) {
	began := time.Now()
	out, err := createOutput(opts.Out, opts.Stdout)
	if err != nil {
		return summary, err
	}
	defer func() { _ = out.cleanUp() }() // Only a draft is left to remove.
	if opts.Dir != "" {
		summary, err = opts.fromFolder(ctx, out)
	} else {
		summary, err = opts.fromServer(ctx, out)
	}
	if err == nil {
		err = out.commit()
	}
	summary.Bytes, summary.Took = out.bytes, time.Since(began)
	return summary, err
}

func (o *Options) fromFolder(ctx context.Context, out io.Writer) (Summary, error) {
	folder, store, err := o.openStopped()
	if err != nil {
		return Summary{}, fmt.Errorf("cannot open %s: %w", o.Dir, err)
	}
	defer func() { _ = folder.Close() }()
	defer store.Abandon() // Nothing was written to it.
	return o.fromStore(ctx, out, store)
}

func (o *Options) openStopped() (*kv.Folder, *kv.Store, error) {
	if _, err := os.Stat(o.Dir); errors.Is(err, os.ErrNotExist) {
		return nil, nil, ErrNoStore
	}
	folder, err := kv.LockFolder(o.Dir)
	if err != nil {
		return nil, nil, err
	}
	store, err := loader.OpenStore(folder, o.Log)
	if err == nil && store == nil {
		err = ErrNoStore
	}
	if err != nil {
		return nil, nil, errors.Join(err, folder.Close())
	}
	return folder, store, nil
}

func (o *Options) fromStore(ctx context.Context, out io.Writer, store *kv.Store) (Summary, error) {
	snapshot, err := store.Snapshot(ctx)
	if err != nil {
		return Summary{}, err
	}
	defer snapshot.Close()
	var total int64
	for db := range snapshot.Databases() {
		if keys, _ := snapshot.Size(db); o.Filter.HasDB(db) && !o.Filter.ByName() {
			total += keys
		}
	}
	bar := progress.Start(o.Log, "exporting", progress.Keys, total)
	defer bar.Finish()
	if o.AOF {
		return writeAOF(ctx, out, snapshot, o.Filter, bar.Set)
	}
	written, err := dataset.Write(ctx, out, snapshot, dataset.WriteOptions{
		Filter: o.Filter, Version: o.Version, Compress: true, Progress: func(w dataset.Written) { bar.Set(w.Keys) },
	})
	return Summary{Keys: written.Keys, Libraries: int64(written.Functions), Version: written.Version, Servers: written.Version.Servers()}, err
}
