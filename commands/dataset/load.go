package dataset

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"

	"github.com/cairndb/cairn/codec"
	"github.com/cairndb/cairn/commands/script"
	"github.com/cairndb/cairn/compat/rdb"
	"github.com/cairndb/cairn/kv"
)

// LoadOptions say what Load keeps.
type LoadOptions struct {
	// MemoryBytes is about how much may be live on the heap. It is 160 MB by default, and 12 MB is enough for any size.
	MemoryBytes int64
	Filter      Filter
	// MaxDatabases, if more than the store has, is how many it may be given for the keys that need them.
	MaxDatabases int
	// KeepLapsed keeps keys and fields whose time has passed, for the commands that follow the snapshot.
	KeepLapsed bool
	// AnyDatabase lets a slotted store take keys outside database 0, which those commands may remove.
	AnyDatabase bool
	// Skip is told of each value that Cairn cannot hold. Without it, the first one fails the load.
	Skip func(Unsupported)
	// Progress is called about once a megabyte.
	Progress func(LoadProgress)
}

// LoadProgress is how far a load has come. First the input is Read. Then ToWrite is set, and Written grows to it.
type LoadProgress struct {
	Read, Keys       int64
	Written, ToWrite int64
}

// Loaded describes a snapshot that has been loaded.
type Loaded struct {
	Version rdb.Version
	Aux     map[string]string // the short fields, such as repl-stream-db
	Bytes   int64

	Keys, Expiring, Functions int64
	// These were left out. A hash that lost all of its fields counts as Lapsed.
	Filtered, Lapsed, LapsedFields, Empty, Skipped int64
}

// Unsupported is a value that Cairn cannot hold. A module's own data has no Key.
type Unsupported struct {
	DB   int
	Key  []byte
	Type string
	// ExpireMs is the key's deadline in the file, if it has one.
	ExpireMs int64
}

func (u *Unsupported) Error() string {
	if u.Key == nil {
		return fmt.Sprintf("the file holds data of the %s, which Cairn cannot hold", u.Type)
	}
	return fmt.Sprintf("Cairn cannot hold a value of this type: %s (database %d)", u.Type, u.DB)
}

// DatabaseError refuses a key for a slotted store.
type DatabaseError struct{ DB int }

func (e *DatabaseError) Error() string {
	return fmt.Sprintf("the key is in database %d, but cluster mode has only database 0", e.DB)
}

// Load fills an empty staged store with what Redis would load from an RDB file, and reads nothing
// past the file's end. What is wrong with the file is an *rdb.Error. After any error the store must be discarded.
func Load(ctx context.Context, staged *kv.Store, in *bufio.Reader, opts LoadOptions) (_ Loaded, err error) {
	l := &loader{ctx: ctx, opts: opts, store: staged, databases: max(staged.Databases(), opts.MaxDatabases)}
	if !opts.KeepLapsed {
		l.nowMs = staged.Now()
	}
	if l.opts.Progress == nil {
		l.opts.Progress = func(LoadProgress) {}
	}
	if l.reader, err = rdb.NewReader(in); err != nil {
		return Loaded{}, err
	}
	if l.builder, err = staged.NewBuilder(ctx, cmp.Or(opts.MemoryBytes, 160<<20)); err != nil {
		return Loaded{}, err
	}
	defer func() { err = errors.Join(err, l.builder.Close()) }()

	l.loaded = Loaded{Version: l.reader.Version(), Aux: map[string]string{}}
	if err = l.readAll(); err == nil {
		l.loaded.Bytes = l.reader.Offset()
		err = l.builder.Finish(l.sources, l.report)
	}
	// A repeat may show only once the rows are sorted.
	if d, ok := errors.AsType[*kv.DuplicateError](err); ok {
		err = &rdb.Error{Offset: d.Place, Key: d.Name, Err: errors.New("damaged data: " + d.Cause())}
	}
	return l.loaded, err
}

type loader struct {
	ctx       context.Context
	opts      LoadOptions
	store     *kv.Store
	databases int   // at most
	nowMs     int64 // what is before it has lapsed
	reader    *rdb.Reader
	builder   *kv.Builder
	loaded    Loaded
	reportAt  int64

	kind kv.Kind // of the value that is being read
	streamHeader
	libraries *script.Libraries
	sources   []byte
}

func (l *loader) report(written, toWrite int64) {
	l.opts.Progress(LoadProgress{Read: l.reader.Offset(), Keys: l.loaded.Keys, Written: written, ToWrite: toWrite})
}

// tick follows each step of the reading, and passes on its error.
func (l *loader) tick(err error) error {
	if err != nil || l.reader.Offset() < l.reportAt {
		return err
	}
	l.reportAt = l.reader.Offset() + 1<<20
	l.report(0, 0)
	return context.Cause(l.ctx)
}

func (l *loader) readAll() error {
	for {
		record, err := l.reader.Next()
		if err == io.EOF {
			return nil
		}
		if err != nil {
			return err
		}
		if err = l.tick(l.take(record)); err == nil {
			continue
		}
		if _, placed := errors.AsType[*rdb.Error](err); placed {
			return err
		}
		placed := &rdb.Error{Offset: record.Offset, Err: err}
		if record.Kind == rdb.KeyRecord {
			placed.Key = append([]byte{}, record.Name...)
		}
		return placed
	}
}

func (l *loader) take(record *rdb.Record) error {
	switch record.Kind {
	case rdb.AuxRecord:
		const maxFields, maxBytes = 100, 1 << 10
		if len(l.loaded.Aux) < maxFields && len(record.Name)+len(record.Data) <= maxBytes {
			l.loaded.Aux[string(record.Name)] = string(record.Data)
		}
		return nil
	case rdb.FunctionRecord:
		return l.takeLibrary(record.Data)
	case rdb.ModuleAuxRecord:
		return l.unsupported(Unsupported{Type: record.Value.TypeName()})
	default:
		return l.takeKey(record)
	}
}

func (l *loader) unsupported(u Unsupported) error {
	if l.opts.Skip == nil {
		return &u
	}
	l.loaded.Skipped++
	l.opts.Skip(u)
	return nil
}

func (l *loader) takeKey(record *rdb.Record) error {
	switch {
	case !l.opts.Filter.Has(record.DB, record.Name):
		l.loaded.Filtered++
	case record.DB > 0 && l.store.Slotted() && !l.opts.AnyDatabase && !l.lapsed(record.ExpireMs):
		return &DatabaseError{record.DB}
	case record.DB >= l.databases:
		return fmt.Errorf("the key is in database %d, but databases is %d: set it to %d or more", record.DB, l.databases, record.DB+1)
	case l.lapsed(record.ExpireMs):
		l.loaded.Lapsed++
	case !record.Value.Supported():
		return l.unsupported(Unsupported{DB: record.DB, Key: append([]byte{}, record.Name...), Type: record.Value.TypeName(), ExpireMs: record.ExpireMs})
	default:
		l.store.NeedDatabases(record.DB + 1)
		return l.buildKey(record)
	}
	return nil
}

func (l *loader) lapsed(ms int64) bool { return ms != 0 && ms < l.nowMs }

// takeLibrary runs a library's code, so that a store never holds one that a server could not start with.
func (l *loader) takeLibrary(source []byte) error {
	const patience = 10 * time.Second
	if l.libraries == nil {
		l.libraries = script.NewLibraries(script.Options{RedisVersion: script.RedisVersion, Log: func(slog.Level, string) {}})
	}
	library, err := l.libraries.Load(source, false, patience)
	if err != nil {
		return fmt.Errorf("a library of functions does not load: %s", strings.TrimPrefix(err.Error(), "ERR "))
	}
	l.loaded.Functions++
	l.sources = codec.AppendRecord(l.sources, []byte(library.Name), library.Source)
	return nil
}
