// Package check is the job behind cairn check: it verifies a stopped store, and changes nothing in it.
package check

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/cairndb/cairn/commands"
	"github.com/cairndb/cairn/kv"
	"github.com/cairndb/cairn/tools/progress"
)

// Report is what Run found.
type Report struct {
	OK       bool     `json:"ok"`
	Mode     string   `json:"mode,omitzero"` // standalone or cluster, if the store opens
	Keys     int64    `json:"keys"`
	Bytes    int64    `json:"bytes"` // whose checksums were compared
	Problems []string `json:"problems"`
}

// Run checks the store of a locked folder. It works on a copy made of hard links, since the
// journal has to be replayed first. The error is for a check that could not be made.
func Run(ctx context.Context, folder *kv.Folder, opts kv.Options, out io.Writer) (_ Report, err error) {
	stage, err := folder.NewStage()
	if err != nil {
		return Report{}, err
	}
	defer func() { err = errors.Join(err, stage.Discard()) }()
	report := Report{Problems: []string{}}
	found := report.check(ctx, stage, opts, out)
	switch {
	case ctx.Err() != nil:
		return report, context.Cause(ctx)
	case isSystemFault(found):
		return report, found
	case found != nil:
		text := strings.ReplaceAll(found.Error(), stage.Dir(), strings.TrimRight(folder.Dir(), "/"))
		report.Problems = slices.Collect(strings.SplitSeq(text, "\n"))
	}
	report.OK = found == nil
	return report, nil
}

// isSystemFault reports a failure that says nothing about the store.
func isSystemFault(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EMFILE) || errors.Is(err, kv.ErrDiskFull)
}

func (r *Report) check(ctx context.Context, stage *kv.Stage, opts kv.Options, out io.Writer) error {
	store, err := stage.OpenCopy(opts)
	if err != nil {
		return err
	}
	defer store.Abandon()
	r.Mode = kv.ModeName(store.Slotted())
	if r.Bytes, err = pass(ctx, progress.Start(out, "checksums", progress.Bytes, 0), store.CheckFiles); err != nil {
		return err
	}
	if err := commands.NewServer(store, nil).Recover(); err != nil {
		return err
	}
	r.Keys, err = pass(ctx, progress.Start(out, "invariants", progress.Keys, 0), store.CheckRows)
	return err
}

// pass runs one of the store's checks under a bar, and returns how far it counted.
func pass(ctx context.Context, bar *progress.Bar, check func(context.Context, func(done, total int64)) error) (int64, error) {
	defer bar.Finish()
	err := check(ctx, func(done, total int64) {
		bar.Set(done)
		bar.SetTotal(total)
	})
	return bar.Done(), err
}
