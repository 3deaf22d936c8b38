package backup

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"slices"

	"github.com/cairndb/cairn/codec"
	"github.com/cairndb/cairn/commands/ship"
	"github.com/cairndb/cairn/kv"
	"github.com/cairndb/cairn/tools/progress"
)

const (
	copyBytes = 256 << 10
	// batchBytes is about how much of a base is asked for at once.
	batchBytes = 64 << 20
)

// base is the files of a store's tables at one cut.
type base struct {
	Format int // the store's
	Origin kv.Origin
	TimeMs int64
	Tables []table
}

type table struct {
	ship.File
	Sum string
}

func (r repository) loadBase(c *chain) (*base, error) {
	path, b := r.chainPath(c, baseFile), &base{}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, asDamage(path, err)
	}
	if sumOf(data) != c.BaseSum || json.Unmarshal(data, b) != nil || slices.ContainsFunc(b.Tables, func(t table) bool { return !isSum(t.Sum) }) {
		return nil, badChecksum(path)
	}
	return b, nil
}

func isSum(text string) bool {
	sum, err := hex.DecodeString(text)
	return err == nil && len(sum) == sha256.Size
}

// readable refuses tables that this release could not open.
func (b *base) readable() error {
	if b.Format > codec.FormatVersion {
		return fmt.Errorf("%w: %w", &kv.FormatError{Found: b.Format, Supported: codec.FormatVersion}, ErrNewer)
	}
	return nil
}

// saveBase makes the folder of a chain that is not yet in the catalog.
func (r repository) saveBase(c *chain, b *base) (size int64, err error) {
	data, err := json.Marshal(b)
	if err != nil {
		return 0, err
	}
	c.BaseSum = sumOf(data)
	if err := os.RemoveAll(r.chainPath(c)); err != nil {
		return 0, err
	}
	if err := os.MkdirAll(r.chainPath(c), 0o700); err != nil {
		return 0, err
	}
	return int64(len(data)), errors.Join(writeFile(r.chainPath(c, baseFile), data), syncDir(r.path(chainsDir)), syncDir(r.path(tablesDir)))
}

// glance finds the damage to a chain that shows without reading its bulk.
func (r repository) glance(c *chain) error {
	b, err := r.loadBase(c)
	if err != nil {
		return err
	}
	for _, t := range b.Tables {
		path := r.path(tablesDir, t.Sum)
		if info, err := os.Stat(path); err != nil {
			return asDamage(path, err)
		} else if info.Size() != t.Size {
			return &DamageError{path, fmt.Sprintf("is damaged: it has %d bytes, not %d", info.Size(), t.Size)}
		}
	}
	starts, err := r.segments(c)
	stored := int64(0)
	for _, start := range starts {
		if info, err := os.Stat(r.segmentPath(c, start)); err == nil {
			stored += info.Size()
		}
	}
	if err == nil && stored < c.JournalBytes {
		err = &DamageError{r.chainPath(c), "is damaged: some of its journal is missing"}
	}
	return err
}

// readTable copies a table file to w, and fails at the end if it is damaged.
func (r repository) readTable(ctx context.Context, t table, w io.Writer) error {
	path := r.path(tablesDir, t.Sum)
	file, err := os.Open(path)
	if err != nil {
		return asDamage(path, err)
	}
	defer func() { _ = file.Close() }() // It was only read.
	sum := sha256.New()
	if _, err := io.CopyBuffer(io.MultiWriter(sum, w), contextReader{ctx, file}, make([]byte, copyBytes)); err != nil {
		return err
	}
	if hex.EncodeToString(sum.Sum(nil)) != t.Sum {
		return badChecksum(path)
	}
	return nil
}

type contextReader struct {
	ctx context.Context
	io.Reader
}

func (r contextReader) Read(p []byte) (int, error) {
	if r.ctx.Err() != nil {
		return 0, context.Cause(r.ctx)
	}
	return r.Reader.Read(p)
}

// fetcher brings the files of a base into the repository.
type fetcher struct {
	ctx    context.Context
	repo   repository
	source ship.Source
	bar    *progress.Bar

	sizes                   map[int64]bool // of the files that the repository had
	sums                    map[string]string
	addedBytes, reusedBytes int64
}

// fetch gets the files in batches, and calls between after each.
func (f *fetcher) fetch(files []ship.File, between func() error) ([]table, error) {
	if err := os.MkdirAll(f.repo.path(tablesDir), 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(f.repo.path(tablesDir))
	if err != nil {
		return nil, err
	}
	f.sizes, f.sums = map[int64]bool{}, map[string]string{}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			f.sizes[info.Size()] = true
		}
	}
	for rest := files; len(rest) > 0; {
		n := 0
		for size := int64(0); n < min(len(rest), ship.MaxFiles) && size < batchBytes; n++ {
			size += rest[n].Size
		}
		if err := f.fetchBatch(rest[:n]); err != nil {
			return nil, err
		}
		if err := between(); err != nil {
			return nil, err
		}
		rest = rest[n:]
	}
	tables := make([]table, len(files))
	for i, file := range files {
		if tables[i] = (table{file, f.sums[file.Name]}); tables[i].Sum == "" {
			return nil, fmt.Errorf("the server did not send %q", file.Name)
		}
	}
	return tables, nil
}

// fetchBatch reuses a file only if both ends have just read all of it to the same sum. Names and
// sizes prove nothing: a replica, or a copy of the folder, has other files with the same ones.
func (f *fetcher) fetchBatch(files []ship.File) error {
	candidates := slices.DeleteFunc(slices.Clone(files), func(file ship.File) bool { return !f.sizes[file.Size] })
	sums, err := f.source.Sums(candidates)
	if err != nil {
		return err
	}
	for i, file := range candidates {
		if isSum(sums[i]) && f.repo.readTable(f.ctx, table{file, sums[i]}, io.Discard) == nil {
			f.sums[file.Name] = sums[i]
			f.reusedBytes += file.Size
			f.bar.Add(file.Size)
		}
	}
	wanted := slices.DeleteFunc(slices.Clone(files), func(file ship.File) bool { return f.sums[file.Name] != "" })
	return f.source.Files(wanted, func(name string) (io.WriteCloser, error) {
		i := slices.IndexFunc(wanted, func(file ship.File) bool { return file.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("the server sent %.100q, which was not asked for", name)
		}
		draft, err := createFile(f.repo.path(tablesDir, "incoming"+draftSuffix))
		return &incoming{fetcher: f, File: wanted[i], draft: draft, sum: sha256.New()}, err
	})
}

// incoming is a table file on its way in. It gets its name once it is whole.
type incoming struct {
	*fetcher
	ship.File
	draft   *os.File
	sum     hash.Hash
	written int64
}

func (in *incoming) Write(p []byte) (int, error) {
	n, err := in.draft.Write(p)
	in.sum.Write(p[:n])
	in.written += int64(n)
	in.bar.Add(int64(n))
	return n, err
}

func (in *incoming) Close() error {
	if in.written != in.Size {
		return errors.Join(in.draft.Close(), os.Remove(in.draft.Name()))
	}
	if err := errors.Join(in.draft.Sync(), in.draft.Close()); err != nil {
		return err
	}
	sum := hex.EncodeToString(in.sum.Sum(nil))
	in.sums[in.Name] = sum
	in.addedBytes += in.Size
	return os.Rename(in.draft.Name(), in.repo.path(tablesDir, sum))
}
