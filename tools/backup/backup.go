package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"time"

	"github.com/cairndb/cairn/commands/ship"
	"github.com/cairndb/cairn/tools/progress"
)

const (
	// keepFor is how long a server keeps its journal for the next backup. It covers a weekly one that fails once.
	keepFor = 15 * 24 * time.Hour
	// A chain's journal may grow to the size of the store, or to this, before a new base makes restores faster.
	defaultMinChainBytes = 16 << 20
	// A base may be this many times the size of the store, before a new one lets pruning free it.
	maxShrinkage = 8
)

// ErrBadName refuses the name of a new backup.
var ErrBadName = errors.New("cannot use that name")

var validName = regexp.MustCompile(`^[\pL\pN][\pL\pN._:+@-]{0,99}$`)

// Options say where and how to back up.
type Options struct {
	Repository string
	Name       string        // "" names the backup after its time
	Full       bool          // take a new base even if the journal would do
	Wait       time.Duration // for another writer to finish
	Progress   io.Writer     // also takes notices

	minChainBytes int64
}

// Result describes a backup that has been taken.
type Result struct {
	Backup
	Reason      string `json:"reason,omitzero"` // for a new base
	ReusedBytes int64  `json:"reused_bytes"`    // of that base, which the repository had
}

// Take adds a backup that holds every write which the source had acknowledged before the call.
// It creates the repository if the folder is missing or empty.
func Take(ctx context.Context, source ship.Source, opts Options) (Result, error) {
	w, err := newWriter(ctx, opts)
	if err != nil {
		return Result{}, err
	}
	defer w.appender.close()
	w.source = source
	return w.backUp(time.Now().Add(opts.Wait))
}

// writer adds to a repository.
type writer struct {
	Options
	ctx      context.Context
	repo     repository
	source   ship.Source
	appender appender
	catalog  *catalog // valid under the writers' lock
}

func newWriter(ctx context.Context, opts Options) (*writer, error) {
	if opts.Name != "" && !validName.MatchString(opts.Name) {
		return nil, fmt.Errorf("%w: %q is not up to 100 letters, digits and . _ : + @ -, starting with a letter or digit", ErrBadName, opts.Name)
	}
	opts.minChainBytes = cmp.Or(opts.minChainBytes, defaultMinChainBytes)
	repo := repository(opts.Repository)
	return &writer{Options: opts, ctx: ctx, repo: repo, appender: appender{repo: repo}}, repo.prepare()
}

// locked runs work on the latest catalog, with no other writer about.
func (w *writer) locked(deadline time.Time, work func() error) error {
	unlock, err := w.repo.lockWriters(w.ctx, deadline)
	if err != nil {
		return err
	}
	defer unlock()
	if w.catalog, err = w.repo.loadOrStart(); err != nil {
		return err
	}
	return work()
}

func (w *writer) backUp(deadline time.Time) (result Result, err error) {
	err = w.locked(deadline, func() error {
		if _, taken := w.catalog.backup(w.Name); taken {
			return fmt.Errorf("%w: there is a backup called %q already", ErrBadName, w.Name)
		}
		w.appender.addedBytes = 0
		if result.Reason, err = w.catchUp(); err != nil {
			return err
		}
		if result.Reason == "" && w.Full {
			result.Reason = "one was asked for"
		}
		return w.record(&result)
	})
	return result, err
}

// catchUp extends the last chain, and says why a new base is needed, if one is. The journal is
// wanted even then, since it leads up to a FLUSHALL that the new base would come after.
func (w *writer) catchUp() (reason string, err error) {
	last := w.catalog.last()
	if last == nil {
		return "the repository had none", nil
	}
	if err := w.repo.glance(last); err != nil {
		return err.Error(), nil
	}
	bar := progress.Start(w.Progress, "journal", progress.Bytes, 0)
	defer bar.Finish()
	return w.extendLast(0, bar)
}

func (w *writer) extendLast(linger time.Duration, bar *progress.Bar) (reason string, err error) {
	last := w.catalog.last()
	err = w.appender.extend(last, w.source, linger, bar, func() error { return w.repo.save(w.catalog, catalogFile) })
	switch {
	case errors.Is(err, ship.ErrCannotContinue):
		return "the source is another store, has another history, or no longer has the journal since the last backup", nil
	case err == nil && last.End.Offset-last.Start > max(last.StoreBytes, w.minChainBytes):
		return "the journal since the last one has outgrown the store", nil
	case err == nil && last.TableBytes > max(maxShrinkage*last.StoreBytes, w.minChainBytes):
		return "the store has become much smaller than the last one", nil
	}
	return "", err
}

// record names the end of the last chain as a backup, after starting a new chain if there is a reason to.
func (w *writer) record(result *Result) error {
	p := point{NewBase: result.Reason != ""}
	if p.NewBase {
		var err error
		if p.AddedBytes, result.ReusedBytes, err = w.startChain(); err != nil {
			return err
		}
	}
	last := w.catalog.last()
	if n := len(w.catalog.Chains); p.NewBase && n > 1 && w.catalog.Chains[n-2].UntilMs < last.SinceMs {
		w.notice(fmt.Sprintf("this backup does not go on from the last, and nothing between %v and %v can be restored: %s",
			Time(w.catalog.Chains[n-2].UntilMs), Time(last.SinceMs), result.Reason))
	}
	p.Chain, p.Offset, p.TimeMs = last.Number, last.End.Offset, last.UntilMs
	p.Name, p.AddedBytes = cmp.Or(w.Name, w.catalog.nameFor(p.TimeMs)), p.AddedBytes+w.appender.addedBytes
	w.catalog.Backups = append(w.catalog.Backups, p)
	if err := w.repo.save(w.catalog, catalogFile, spareFile); err != nil {
		return err
	}
	result.Backup, w.Name, w.Full = p.describe(), "", false
	return w.keep()
}

func (w *writer) notice(text string) {
	_, _ = fmt.Fprintln(w.Progress, Time(time.Now().UnixMilli()), text) // A backup does not fail for want of a display.
}

func (w *writer) keep() error {
	return w.source.Keep("backup-"+w.catalog.ID, w.catalog.last().End.Offset, keepFor)
}

func (c *catalog) nameFor(timeMs int64) string {
	stem := time.UnixMilli(timeMs).UTC().Format("20060102T150405Z")
	for n, name := 2, stem; ; n, name = n+1, fmt.Sprintf("%s-%d", stem, n) {
		if _, taken := c.backup(name); !taken {
			return name
		}
	}
}

// startChain adds a chain to the catalog in memory.
func (w *writer) startChain() (addedBytes, reusedBytes int64, err error) {
	listing, err := w.source.Tables()
	if err != nil {
		return 0, 0, err
	}
	origin := listing.Origin
	c := &chain{
		Number: 1, SinceMs: listing.TimeMs, UntilMs: listing.TimeMs,
		Start: origin.Offset, End: ship.Position{ID: origin.ID, Offset: origin.Offset}, Selected: origin.Selected,
	}
	for _, file := range listing.Files {
		c.TableBytes += file.Size
	}
	// The old chain goes on while the base is copied, so the two overlap, and a crash meanwhile loses little.
	overlap := func() error { return nil }
	if last := w.catalog.last(); last != nil {
		if c.Number = last.Number + 1; w.repo.glance(last) == nil {
			overlap = func() error {
				_, err := w.extendLast(0, nil)
				return err
			}
		}
	}

	bar := progress.Start(w.Progress, "tables", progress.Bytes, c.TableBytes)
	defer bar.Finish()
	f := fetcher{ctx: w.ctx, repo: w.repo, source: w.source, bar: bar}
	b := &base{Format: listing.Format, Origin: origin, TimeMs: listing.TimeMs}
	if b.Tables, err = f.fetch(listing.Files, overlap); err != nil {
		return 0, 0, err
	}
	listBytes, err := w.repo.saveBase(c, b)
	if err != nil {
		return 0, 0, err
	}
	if err := w.appender.extend(c, w.source, 0, bar, func() error { return nil }); err != nil {
		return 0, 0, fmt.Errorf("copying the writes that were made during the backup: %w", err)
	}
	w.catalog.Chains = append(w.catalog.Chains, c)
	return f.addedBytes + listBytes, f.reusedBytes, w.source.Release()
}
