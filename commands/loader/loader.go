// Package loader turns Redis's files into a staged store: an RDB, an AOF, or
// the parts that a manifest lists, any of them gzipped.
//
// The result is what Redis would load. Whatever is left out is either refused
// or reported, and nothing outside the stage is touched.
package loader

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/cairndb/cairn/commands/dataset"
	"github.com/cairndb/cairn/compat/aof"
	"github.com/cairndb/cairn/compat/rdb"
	"github.com/cairndb/cairn/kv"
)

// ErrCut refuses an AOF with an unfinished end, under Options.RefuseCut.
var ErrCut = errors.New("aof-load-truncated is no")

// errCommandsFollow says that what looked like an RDB is the start of an AOF.
var errCommandsFollow = errors.New("commands follow an RDB that is not marked as an AOF's preamble; such a file must be named by its path")

// Options say what to load, and with what.
type Options struct {
	Store     kv.Options // for the stage
	SortBytes int64      // memory for loading an RDB, besides the store's
	// MaxDatabases, if more than Store has, is how many it may be given as the source needs them.
	MaxDatabases int
	Filter       dataset.Filter
	// SkipUnsupported reports the values that Cairn cannot hold, which are otherwise refused with a *dataset.Unsupported.
	SkipUnsupported bool
	RefuseCut       bool
	Notice          func(message string)
	// Progress is told how many of the source's Size bytes of work are done.
	Progress func(done int64)
}

// Staged is a loaded dataset, open in a stage of its own.
type Staged struct {
	Stage *kv.Stage
	Store *kv.Store // nil once sealed
	// Lapsed and Skipped count keys that were left out, and Filtered those that the filter did not take.
	Lapsed, Skipped, Filtered int64
}

// Seal closes the store, and readies the stage for installing under a new history.
func (s *Staged) Seal() error {
	store := s.Store
	s.Store = nil
	return store.Seal(kv.Origin{})
}

// Discard removes what is left of the stage. If that fails, the next lock of the folder does it.
func (s *Staged) Discard() {
	if s.Store != nil {
		s.Store.Abandon()
		s.Store = nil
	}
	_ = s.Stage.Discard()
}

// Load loads a source into a new stage of the folder. An error names the file, the offset and the cause.
func Load(ctx context.Context, folder *kv.Folder, source *Source, opts Options) (*Staged, error) {
	stage, err := folder.NewStage()
	if err != nil {
		return nil, err
	}
	j := &job{Options: opts, Staged: &Staged{Stage: stage}, ctx: ctx, source: source, format: source.Format}
	if j.store, err = stage.Open(opts.Store); err == nil {
		j.Staged.Store = j.store
		err = j.run()
	}
	if err == nil {
		return j.Staged, nil
	}
	j.Discard()
	if errors.Is(err, errCommandsFollow) && source.Repeatable() {
		again := *source
		again.Format = AOF
		return Load(ctx, folder, &again, opts)
	}
	return nil, err
}

// job is one run of Load.
type job struct {
	Options
	*Staged
	ctx    context.Context
	source *Source
	store  *kv.Store
	format Format
	replay *replay // nil until the first command

	read    int64 // of the stored bytes
	sorting bool  // an RDB is being read, which is half of its work
}

func (j *job) run() error {
	for i, path := range j.source.paths {
		err := j.source.read(path, j.watch, func(in *bufio.Reader) error {
			return j.loadFile(path, in, i == 0, i == len(j.source.paths)-1)
		})
		if err != nil {
			return err
		}
	}
	if j.replay != nil {
		return j.replay.finish()
	}
	return nil
}

func (j *job) watch(n int) error {
	if j.read += int64(n); j.sorting {
		j.report(j.read / 2)
	} else if j.replay != nil {
		j.report(j.read)
	}
	return context.Cause(j.ctx)
}

func (j *job) report(done int64) {
	if j.Progress != nil {
		j.Progress(done)
	}
}

func (j *job) loadFile(path string, in *bufio.Reader, first, last bool) error {
	head, err := in.Peek(headBytes)
	if err != nil && err != io.EOF && !rdb.HasHeader(head) {
		return &aof.Error{Offset: int64(len(head)), Err: err}
	}
	isRDB := bytes.HasPrefix(head, []byte("REDIS")) || bytes.HasPrefix(head, []byte("VALKEY"))
	switch {
	case isRDB && !first:
		return errors.New("offset 0: this is an RDB, but only the manifest's base may be one")
	case j.format == Either && (isRDB && isPreamble(head) || startsCommands(head)):
		j.format = AOF
	case !isRDB && (j.format != AOF || len(head) > 0 && !startsCommands(head) && head[0] > 0 && head[0] != '#'):
		return errUnknownFormat(head)
	}
	if j.format != AOF {
		return j.loadWholeRDB(path, in)
	}
	if j.replay == nil {
		j.replay = newReplay(j)
	}
	var offset int64
	if isRDB {
		if offset, err = j.replay.loadBase(path, in); err != nil {
			return err
		}
	}
	cut, err := j.replay.play(path, in, offset)
	switch {
	case err != nil || cut == nil:
		return err
	case !last:
		return fmt.Errorf("%v, and more files follow", cut)
	case j.RefuseCut:
		return fmt.Errorf("%v, and %w", cut, ErrCut)
	case cut.Offset == 0 && j.source.Format == Either:
		return fmt.Errorf("%v, and there is nothing else", cut)
	}
	j.Notice(fmt.Sprintf("%s: %v, which is dropped as Redis drops it", path, cut))
	return nil
}

// startsCommands reports whether head starts with a command, perhaps after annotations.
func startsCommands(head []byte) bool {
	for line := range bytes.Lines(head) {
		if line[0] != '#' {
			return line[0] == '*'
		}
	}
	return bytes.HasPrefix(head, []byte("#TS:"))
}

// isPreamble reports whether the RDB that starts with head says that it is part of an AOF.
func isPreamble(head []byte) bool {
	r, err := rdb.NewReader(bufio.NewReader(bytes.NewReader(head)))
	for err == nil {
		var record *rdb.Record
		if record, err = r.Next(); err != nil || record.Kind != rdb.AuxRecord {
			break
		}
		if slices.Contains([]string{"aof-base", "aof-preamble"}, string(record.Name)) {
			return string(record.Data) == "1"
		}
	}
	return false
}

func (j *job) loadRDB(in *bufio.Reader, opts dataset.LoadOptions) (dataset.Loaded, error) {
	opts.MemoryBytes, opts.MaxDatabases = j.SortBytes, j.MaxDatabases
	opts.Progress = func(p dataset.LoadProgress) {
		if p.ToWrite > 0 {
			j.report(int64(float64(j.read) / 2 * (1 + float64(p.Written)/float64(p.ToWrite))))
		}
	}
	j.sorting = true
	loaded, err := dataset.Load(j.ctx, j.store, in, opts)
	j.sorting = false
	j.Lapsed, j.Filtered = loaded.Lapsed, loaded.Filtered
	return loaded, err
}

func (j *job) loadWholeRDB(path string, in *bufio.Reader) error {
	opts := dataset.LoadOptions{Filter: j.Filter}
	if j.SkipUnsupported {
		opts.Skip = j.skip
	}
	loaded, err := j.loadRDB(in, opts)
	if err != nil {
		return err
	}
	if loaded.Empty > 0 {
		j.Notice(fmt.Sprintf("%s: %d empty collections are dropped, as Redis drops them", path, loaded.Empty))
	}
	if rest, _ := in.Peek(headBytes); j.format == Either && startsCommands(rest) {
		return &aof.Error{Offset: loaded.Bytes, Err: errCommandsFollow}
	}
	// An archive's own checksum comes at its end.
	extra, err := io.Copy(io.Discard, in)
	if err != nil {
		return &aof.Error{Offset: loaded.Bytes + extra, Err: err}
	}
	if extra > 0 {
		j.Notice(fmt.Sprintf("%s: offset %d: %d bytes after the end of the RDB are ignored, as Redis ignores them", path, loaded.Bytes, extra))
	}
	return nil
}

func (j *job) skip(u dataset.Unsupported) {
	if u.Key == nil {
		j.Notice("skipped the data of the " + u.Type)
		return
	}
	j.Skipped++
	j.Notice(fmt.Sprintf("skipped the key %q in database %d: %s", u.Key, u.DB, u.Type))
}
