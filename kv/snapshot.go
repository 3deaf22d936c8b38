package kv

import (
	"bytes"
	"context"
	"math"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/cairndb/cairn/codec"
)

// Snapshot is all of the data at one moment. It reads the tables, and holds no memory and no lock.
type Snapshot struct {
	job
	Origin
	TimeMs int64

	tables   *pebble.Snapshot
	manifest *codec.Manifest
	closed   sync.Once
}

// Snapshot returns the data as it is at some moment during the call. It must not be called inside
// Run, and Close must follow.
func (s *Store) Snapshot(ctx context.Context) (*Snapshot, error) {
	j, err := s.startJob(ctx)
	if err != nil {
		return nil, err
	}
	for {
		released := s.long.released.next()
		if err := s.Checkpoint(); err != nil {
			j.end()
			return nil, err
		}
		sn := &Snapshot{job: j, tables: s.db.NewSnapshot(), TimeMs: s.Now()}
		if sn.manifest, err = readManifest(sn.tables); err != nil {
			sn.Close()
			return nil, err
		}
		if len(sn.manifest.Trims) == 0 {
			sn.Origin = s.originOf(sn.manifest)
			return sn, nil
		}
		// A long removal is half done.
		_ = sn.tables.Close() // It fails only if closed twice.
		select {
		case <-released:
		case <-j.ctx.Done():
			j.end()
			return nil, context.Cause(j.ctx)
		}
	}
}

func (s *Store) originOf(m *codec.Manifest) Origin {
	return Origin{ID: s.Lineage().ID, Offset: m.Offset, Selected: m.Selected}
}

// Close lets the store reclaim what only the snapshot needs. It may be called again.
func (sn *Snapshot) Close() {
	sn.closed.Do(func() {
		_ = sn.tables.Close() // It fails only if closed twice.
		sn.end()
	})
}

// Databases is the number of databases.
func (sn *Snapshot) Databases() int { return len(sn.manifest.Databases) }

// Size is the number of keys in a database, and how many of them have a deadline.
func (sn *Snapshot) Size(db int) (keys, expiring int64) {
	space := sn.manifest.Databases[db]
	return space.Keys, space.Expiring
}

// Functions is what Tx.Functions returned.
func (sn *Snapshot) Functions() []byte { return sn.manifest.Functions }

// Each visits a database's keys that start with prefix, in their rows' order, until visit fails. Lapsed keys
// and fields are there too. A key may only be read, and only during its visit. Calls may overlap.
func (sn *Snapshot) Each(db int, prefix []byte, visit func(name []byte, k Key) error) (err error) {
	space := &keyspace{id: sn.manifest.Databases[db].ID}
	v := &view{snapshot: sn.tables, committed: math.MaxUint32}
	tx := &Tx{store: sn.store, replay: true, sink: cancelSink{sn.ctx}, views: []*view{v}}
	r, e := &ref{}, newEntry(0, nil, 0)
	failure := attempt(func() {
		disk{sn.tables}.scanNames(sn.store.namesWith(space.id, prefix, nil), func(key, row []byte) bool {
			name := sn.store.order.Name(key)
			if !bytes.HasPrefix(name, prefix) {
				return true
			}
			form, deadline, payload, malformed := codec.DecodeKeyValue(row)
			must(malformed)
			if e.room() < len(payload) {
				e = newEntry(0, nil, 2*len(payload))
			}
			e.deadline = deadline
			e.setShape(form, len(payload))
			copy(e.value(), payload)
			*r = ref{tx: tx, name: name, db: db, space: space, e: e, private: true}
			if r.large() {
				r.obj = newObject(sn.store, codec.ObjectName{Space: space.id, Object: r.handle().Object}, e.kind())
				r.obj.view, r.obj.tx, r.obj.owner = v, tx, r
				v.objects = append(v.objects[:0], r.obj)
			}
			if err = context.Cause(sn.ctx); err == nil {
				err = visit(name, Key{r})
			}
			return err == nil
		})
	})
	if failure != nil {
		return failure
	}
	return err
}

// cancelSink ends a long read once its context has ended.
type cancelSink struct{ ctx context.Context }

func (s cancelSink) Backlog() int {
	if s.ctx.Err() != nil {
		return math.MaxInt
	}
	return 0
}

func (s cancelSink) Drain() error { return context.Cause(s.ctx) }

func (cancelSink) Abort() {}
