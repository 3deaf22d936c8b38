package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/cairndb/cairn/commands"
	"github.com/cairndb/cairn/commands/loader"
	"github.com/cairndb/cairn/kv"
	"github.com/cairndb/cairn/tools/progress"
)

var (
	// ErrNotEmpty refuses to restore into a folder that holds anything.
	ErrNotEmpty = errors.New("the folder is not empty")
	// ErrNotHeld refuses a backup or moment that the repository does not have.
	ErrNotHeld = errors.New("cannot restore that")

	errReached = errors.New("the moment has been reached")
)

// Target is the moment to restore. The zero value is the latest.
type Target struct {
	Backup string
	At     *Time // if there is no Backup
	// BeforeFlush moves it back to just before the last FLUSHALL or FLUSHDB by then.
	BeforeFlush bool
}

// RestoreOptions say what to restore, and where.
type RestoreOptions struct {
	Repository string
	Target
	Store    kv.Options // with the new folder
	Progress io.Writer
}

// Restored describes a store that Restore made.
type Restored struct {
	Time       Time   `json:"time"`
	Before     *Flush `json:"before,omitzero"` // the flush that it stopped short of
	After      *Flush `json:"after,omitzero"`  // the last one that it replayed
	Keys       int64  `json:"keys"`
	Databases  int    `json:"databases"` // that a server needs for them
	Mode       string `json:"mode"`      // the source's: standalone or cluster
	TableBytes int64  `json:"table_bytes"`
	// JournalBytes is how much was replayed.
	JournalBytes int64 `json:"journal_bytes"`
}

// plan is a moment in a chain: up to an offset, or to the first transaction after a time.
type plan struct {
	chain  *chain
	end    int64
	lastMs int64
	Restored
}

// Restore makes a store, with a history of its own, in a folder that is missing or empty.
// If it fails, the folder is left without a store.
func Restore(ctx context.Context, opts RestoreOptions) (_ Restored, err error) {
	repo, dir := repository(opts.Repository), opts.Store.Dir
	c, unlock, err := repo.read(ctx)
	if err != nil {
		return Restored{}, err
	}
	defer unlock()
	p, err := c.plan(opts.Target)
	if err != nil {
		return Restored{}, err
	}
	b, err := repo.loadBase(p.chain)
	if err != nil {
		return Restored{}, err
	}
	if err := b.readable(); err != nil {
		return Restored{}, err
	}

	folder, err := lockEmpty(dir)
	if err != nil {
		return Restored{}, err
	}
	defer func() { err = errors.Join(err, folder.Close()) }()
	stage, err := folder.NewStage()
	if err != nil {
		return Restored{}, err
	}
	defer func() { err = errors.Join(err, stage.Discard()) }()
	if err := repo.stageTables(ctx, b, p.chain.TableBytes, stage, opts.Progress); err != nil {
		return Restored{}, err
	}
	opts.Store.Databases = p.chain.Databases
	store, err := stage.Open(opts.Store)
	if err != nil {
		return Restored{}, fmt.Errorf("opening the backup's tables: %w", err)
	}
	if err := repo.replay(ctx, p, b.Origin.Selected, store, opts.Progress); err != nil {
		store.Abandon()
		return Restored{}, err
	}
	if err := store.Seal(kv.Origin{}); err != nil {
		return Restored{}, err
	}
	return p.Restored, folder.Install(stage)
}

// lockEmpty looks after locking, which removes what an interrupted restore has left.
func lockEmpty(dir string) (*kv.Folder, error) {
	folder, lockErr := kv.LockFolder(dir)
	name, err := firstEntry(dir)
	if name != "" {
		err = fmt.Errorf("cannot restore into %s: %w: it holds %q", dir, ErrNotEmpty, name)
	}
	switch {
	case err == nil:
		return folder, lockErr
	case lockErr == nil:
		return nil, errors.Join(err, folder.Close())
	}
	return nil, err
}

func (r repository) stageTables(ctx context.Context, b *base, size int64, stage *kv.Stage, out io.Writer) error {
	bar := progress.Start(out, "tables", progress.Bytes, size)
	defer bar.Finish()
	for _, t := range b.Tables {
		file, err := stage.CreateTable(t.Name)
		if err != nil {
			return err
		}
		if err := errors.Join(r.readTable(ctx, t, io.MultiWriter(file, bar)), file.Close()); err != nil {
			return err
		}
	}
	return nil
}

// replay runs the journal on a base, which starts with a database selected, and fills in the plan's result.
func (r repository) replay(ctx context.Context, p *plan, selected int, store *kv.Store, out io.Writer) error {
	replayer, err := commands.NewReplayer(store, nil)
	if err != nil {
		return err
	}
	replayer.Select(selected)
	bar := progress.Start(out, "journal", progress.Bytes, p.end-p.chain.Start)
	defer bar.Finish()
	s, whole := splitter{at: p.chain.Start}, true
	apply := func(args commands.Args, offset int64) error {
		if offset >= p.end {
			return errReached
		}
		if err := replayer.Do(args); err != nil {
			return fmt.Errorf("at offset %d of the journal: %w", offset, err)
		}
		return nil
	}
	err = r.readJournal(ctx, p.chain, p.end, func(piece kv.Piece) error {
		if whole && piece.TimeMs > p.lastMs {
			return errReached
		}
		whole = piece.Whole
		store.SetReplayTime(piece.TimeMs)
		bar.Add(int64(len(piece.Data)))
		return s.split(piece, apply)
	})
	if err != nil && err != errReached {
		return err
	}

	p.TableBytes, p.JournalBytes = p.chain.TableBytes, s.at-p.chain.Start
	for _, f := range p.chain.Flushes {
		if f.Offset < s.at {
			p.After = new(f.describe())
		}
	}
	p.Keys, p.Databases = loader.CountKeys(store)
	p.Mode = kv.ModeName(store.Slotted())
	return nil
}

func (c *catalog) plan(t Target) (*plan, error) {
	last := c.last()
	if last == nil {
		return nil, fmt.Errorf("%w: the repository has no backup yet", ErrNotHeld)
	}
	p := &plan{chain: last, end: last.End.Offset, lastMs: math.MaxInt64}
	p.Time = Time(last.UntilMs)
	switch {
	case t.Backup != "":
		b, found := c.backup(t.Backup)
		if !found {
			return nil, fmt.Errorf("%w: the repository has no backup called %q", ErrNotHeld, t.Backup)
		}
		p.chain, p.end, p.Time = c.chain(b.Chain), b.Offset, Time(b.TimeMs)
		if t.BeforeFlush {
			return c.planBeforeFlush(b.TimeMs)
		}
	case t.At != nil && t.BeforeFlush:
		return c.planBeforeFlush(int64(*t.At))
	case t.At != nil:
		return c.planAt(int64(*t.At))
	case t.BeforeFlush:
		return c.planBeforeFlush(math.MaxInt64)
	}
	return p, nil
}

func (c *catalog) planAt(atMs int64) (*plan, error) {
	for _, ch := range slices.Backward(c.Chains) {
		if atMs < ch.SinceMs || atMs > ch.UntilMs {
			continue
		}
		// Whoever gives the very millisecond of a flush wants what it destroyed.
		if i := slices.IndexFunc(ch.Flushes, func(f flush) bool { return f.TimeMs == atMs }); i >= 0 {
			return planBefore(ch, ch.Flushes[i]), nil
		}
		return &plan{chain: ch, end: ch.End.Offset, lastMs: atMs, Restored: Restored{Time: Time(atMs)}}, nil
	}
	ranges := ""
	for _, r := range c.ranges() {
		ranges += "\n  " + r.String()
	}
	return nil, fmt.Errorf("%w: the repository does not hold %v. It holds:%s", ErrNotHeld, Time(atMs), ranges)
}

func (c *catalog) planBeforeFlush(byMs int64) (p *plan, err error) {
	for _, ch := range c.Chains {
		for _, f := range ch.Flushes {
			if f.TimeMs <= byMs && (p == nil || Time(f.TimeMs) >= p.Time) {
				p = planBefore(ch, f)
			}
		}
	}
	if p == nil {
		return nil, fmt.Errorf("%w: the repository's journal has no FLUSHALL or FLUSHDB up to then", ErrNotHeld)
	}
	return p, nil
}

func planBefore(c *chain, f flush) *plan {
	return &plan{chain: c, end: f.Offset, lastMs: math.MaxInt64, Restored: Restored{Time: Time(f.TimeMs), Before: new(f.describe())}}
}
