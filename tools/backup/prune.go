package backup

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"time"
)

// Retention says what Prune keeps: all that either rule asks for, and the latest state.
type Retention struct {
	Last   int           // backups
	Since  Time          // every backup and moment from then on; 0 is no rule
	DryRun bool          // remove nothing
	Wait   time.Duration // for other processes to finish
}

// Pruned is what Prune did, or would do.
type Pruned struct {
	Removed    []Backup `json:"removed"`
	Kept       []Backup `json:"kept"`
	FreedBytes int64    `json:"freed_bytes"`
	DryRun     bool     `json:"dry_run"`
}

// Prune forgets backups, and removes the chains that no kept backup or moment needs,
// and whatever an interrupted run left behind.
func Prune(ctx context.Context, path string, keep Retention) (Pruned, error) {
	r, deadline := repository(path), time.Now().Add(keep.Wait)
	if _, err := r.load(); err != nil {
		return Pruned{}, err
	}
	// Readers are waited for first, so that --follow goes on meanwhile.
	admitReaders, err := r.lock(ctx, removeLock, deadline)
	if err != nil {
		return Pruned{}, err
	}
	defer admitReaders()
	admitWriters, err := r.lockWriters(ctx, deadline)
	if err != nil {
		return Pruned{}, err
	}
	defer admitWriters()
	c, err := r.load()
	if err != nil {
		return Pruned{}, err
	}

	result := Pruned{Removed: describe(c.retain(keep)), Kept: describe(c.Backups), DryRun: keep.DryRun}
	unused, err := r.unused(c)
	if err == nil && !keep.DryRun {
		err = r.saveShrunken(c)
	}
	for _, path := range unused {
		if result.FreedBytes += sizeOf(path); err == nil && !keep.DryRun {
			err = os.RemoveAll(path)
		}
	}
	return result, err
}

// saveShrunken works on a full disk too, where the spare makes way for the new catalog.
func (r repository) saveShrunken(c *catalog) error {
	err := r.save(c, catalogFile, spareFile)
	if (errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)) && os.Remove(r.path(spareFile)) == nil {
		return r.save(c, catalogFile, spareFile)
	}
	return err
}

// retain takes out of the catalog what need not be kept, and returns the backups among it.
func (c *catalog) retain(keep Retention) (removed []point) {
	recent := func(timeMs int64) bool { return keep.Since != 0 && Time(timeMs) >= keep.Since }
	var kept []point
	needed, last := map[int]bool{}, c.last()
	for i, p := range c.Backups {
		if len(c.Backups)-i <= max(keep.Last, 1) || recent(p.TimeMs) {
			kept, needed[p.Chain] = append(kept, p), true
		} else {
			removed = append(removed, p)
		}
	}
	c.Backups = kept
	c.Chains = slices.DeleteFunc(c.Chains, func(ch *chain) bool { return ch != last && !needed[ch.Number] && !recent(ch.UntilMs) })
	return removed
}

// ownName matches the names of chains and tables.
var ownName = regexp.MustCompile(`^([0-9]{6,}|[0-9a-f]{64}|incoming\.new)$`)

// unused lists what the repository made that the catalog does not name.
func (r repository) unused(c *catalog) (paths []string, err error) {
	used := map[string]bool{}
	for _, ch := range c.Chains {
		b, err := r.loadBase(ch)
		if err != nil {
			return nil, err // Any table might be one of its files.
		}
		used[r.chainPath(ch)] = true
		starts, err := r.segments(ch)
		if err != nil {
			return nil, err
		}
		for _, start := range starts {
			if start >= ch.End.Offset {
				paths = append(paths, r.segmentPath(ch, start))
			}
		}
		for _, t := range b.Tables {
			used[r.path(tablesDir, t.Sum)] = true
		}
	}
	for _, dir := range []string{chainsDir, tablesDir} {
		entries, err := os.ReadDir(r.path(dir))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, entry := range entries {
			if path := r.path(dir, entry.Name()); !used[path] && ownName.MatchString(entry.Name()) {
				paths = append(paths, path)
			}
		}
	}
	return paths, nil
}

// sizeOf totals the files at or under a path, as far as they can be read.
func sizeOf(path string) (size int64) {
	_ = filepath.WalkDir(path, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}
