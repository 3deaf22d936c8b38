package dataset

import (
	"context"
	"fmt"
	"io"
	"strconv"

	"github.com/cairndb/cairn/compat/rdb"
	"github.com/cairndb/cairn/kv"
)

// WriteOptions say what Write writes, and how.
type WriteOptions struct {
	Filter Filter
	// Version is 0 for the oldest that holds the keys that are written.
	Version rdb.Version
	// Compress and NoChecksum are as in rdb.Writer.
	Compress, NoChecksum bool
	// KeepLapsed writes the keys whose deadline has passed too. A replica needs them.
	KeepLapsed bool
	Aux        []Aux
	// Progress, if set, is called after each write.
	Progress func(Written)
}

// Aux is a fact about a file, such as repl-id.
type Aux struct{ Name, Value string }

// Written counts what Write has done.
type Written struct {
	Version     rdb.Version
	Keys, Total int64 // Total is how many keys there are to write, or for version 14 at most are
	Functions   int
	Bytes       int64
}

// VersionError refuses a version that cannot hold a key.
type VersionError struct {
	Chosen, Needed rdb.Version
	DB             int
	Key            string // quoted
	Reason         string
}

func (e *VersionError) Error() string {
	return fmt.Sprintf("RDB version %d cannot hold key %s of database %d, which has %s: that needs version %d (%s)",
		e.Chosen, e.Key, e.DB, e.Reason, e.Needed, e.Needed.Servers())
}

// Write writes a snapshot as an RDB file. It first passes over the keys to settle the version, so a *VersionError
// comes before any output.
func Write(ctx context.Context, out io.Writer, sn *kv.Snapshot, opts WriteOptions) (Written, error) {
	f := &fileWriter{WriteOptions: opts, ctx: ctx, sn: sn}
	libraries, err := Libraries(sn.Functions())
	if err == nil {
		err = f.survey()
	}
	if err != nil {
		return Written{}, err
	}
	w := rdb.NewWriter(writerFunc(func(data []byte) error { return f.send(out, data) }), f.written.Version)
	w.Compress, w.NoChecksum = opts.Compress, opts.NoChecksum
	w.Aux("redis-bits", "64")
	w.Aux("ctime", strconv.FormatInt(sn.TimeMs/1000, 10))
	for _, aux := range opts.Aux {
		w.Aux(aux.Name, aux.Value)
	}
	for _, library := range libraries {
		w.Function(library.Source)
	}
	f.written.Functions = len(libraries)

	values, selected := &valueWriter{w: w}, -1
	err = f.each(func(db int, name []byte, k kv.Key) error {
		if db != selected {
			selected = db
			w.SelectDB(db, f.sizes[db].keys, f.sizes[db].expiring)
		}
		f.written.Keys++
		w.Key(name, k.Deadline())
		return values.write(k)
	})
	if err == nil {
		err = w.Close()
	}
	return f.written, err
}

type fileWriter struct {
	WriteOptions
	ctx     context.Context
	sn      *kv.Snapshot
	sizes   []struct{ keys, expiring int64 } // by database
	written Written
}

// each visits the keys that are to be written.
func (f *fileWriter) each(visit func(db int, name []byte, k kv.Key) error) error {
	return f.Filter.Each(f.sn, func(db int, name []byte, k kv.Key) error {
		if f.ctx.Err() != nil {
			return context.Cause(f.ctx)
		}
		if deadline := k.Deadline(); !f.KeepLapsed && deadline != kv.NoDeadline && deadline < f.sn.TimeMs {
			return nil
		}
		return visit(db, name, k)
	})
}

// survey settles the version, and counts the keys.
func (f *fileWriter) survey() error {
	if f.Version != 0 && !f.Version.Writable() {
		return fmt.Errorf("RDB version %d cannot be written: choose %d to %d, or Valkey's %d", f.Version, rdb.Redis72, rdb.Redis88, rdb.Valkey)
	}
	f.sizes = make([]struct{ keys, expiring int64 }, f.sn.Databases())
	f.written.Version = max(f.Version, rdb.Redis72)
	if f.Version == rdb.Redis88 && !f.Filter.ByName() { // It holds everything.
		for db := range f.sizes {
			if size := &f.sizes[db]; f.Filter.HasDB(db) {
				size.keys, size.expiring = f.sn.Size(db)
				f.written.Total += size.keys
			}
		}
		return nil
	}
	return f.each(func(db int, name []byte, k kv.Key) error {
		f.written.Total++
		if f.sizes[db].keys++; k.Deadline() != kv.NoDeadline {
			f.sizes[db].expiring++
		}
		switch n := needOf(k); {
		case f.Version == 0:
			f.written.Version = max(f.written.Version, n.version)
		case !f.Version.Holds(n.version) && !n.statistics:
			return &VersionError{Chosen: f.Version, Needed: n.version, DB: db, Key: rdb.QuoteKey(name), Reason: n.reason}
		}
		return nil
	})
}

func (f *fileWriter) send(out io.Writer, data []byte) error {
	if f.ctx.Err() != nil {
		return context.Cause(f.ctx)
	}
	n, err := out.Write(data)
	if f.written.Bytes += int64(n); f.Progress != nil {
		f.Progress(f.written)
	}
	return err
}
