package kv

import (
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/cairndb/cairn/codec"
)

// view is the store at one moment: a snapshot of Pebble, under copies of what had changed in memory.
type view struct {
	snapshot *pebble.Snapshot
	lease    *lease
	// committed is a checkpoint that the snapshot includes. Nodes changed since then are in the copies.
	committed uint32
	// cleanBudget is how many more bytes of unchanged nodes the copies may keep from the collector.
	cleanBudget int64
	objects     []*object
	trimAt      int64
}

// viewCacheBytes is what a view may hold in memory beyond the changes that it needs.
const viewCacheBytes = 2 << 20

// newView starts a view from which these opened keys will be frozen.
func (tx *Tx) newView(refs ...*ref) *view {
	// Locked first, so that nothing which the snapshot lacks can be evicted before it is copied.
	for _, r := range refs {
		if r.large() {
			r.object()
		}
	}
	v := &view{committed: tx.store.committed.Load(), cleanBudget: viewCacheBytes, lease: tx.leaseView()}
	v.snapshot = tx.store.db.NewSnapshot()
	tx.views = append(tx.views, v)
	return v
}

func (tx *Tx) closeView(v *view) {
	_ = v.snapshot.Close() // It fails only if closed twice.
	tx.store.leases.end(v.lease)
}

// freeze returns a private copy of an opened key, which later changes do not reach.
func (v *view) freeze(r *ref) ref {
	c := *r
	c.e, c.obj, c.private = r.e.clone(0, nil, r.e.valueLen()), nil, true
	if !r.large() {
		return c
	}
	live := r.object()
	c.obj = newObject(live.store, live.name, live.kind)
	c.obj.view, c.obj.tx = v, r.tx
	for i, t := range live.trees {
		t.obj, t.root = c.obj, v.copyNode(c.obj, t.root)
		c.obj.trees[i] = t
	}
	v.objects = append(v.objects, c.obj)
	v.trimAt += c.obj.charged
	return c
}

func (v *view) copyNode(o *object, n *node) *node {
	if n == nil {
		return nil
	}
	if n.epoch <= v.committed {
		if v.cleanBudget < n.charged {
			return nil
		}
		v.cleanBudget -= n.charged
	}
	o.charged += n.charged
	if n.level == 0 {
		n.sharedUntil = sharedWithView
		c := *n
		c.data = slices.Clip(c.data) // The spare room stays the original's.
		return &c
	}
	c := *n
	c.rows, c.links = n.slice(0, n.len()), slices.Clone(n.links)
	for i := range c.links {
		c.links[i].node = v.copyNode(o, c.links[i].node)
	}
	return &c
}

// trim forgets what the view has read from its snapshot, once that has piled up.
func (v *view) trim() {
	held := int64(0)
	for _, o := range v.objects {
		held += o.charged
	}
	if held > v.trimAt+viewCacheBytes {
		v.shed()
	}
}

func (v *view) shed() {
	for _, o := range v.objects {
		o.sweep(&sweep{committed: v.committed, force: true})
	}
}

// Pause lets a long reply go out. No bytes that a key has handed out may be in use.
func (tx *Tx) Pause() { tx.pause(rowOverhead) }

// pause is a point between two steps of a read, at which no tree is in use. If the reply has grown
// long, it goes out, and a read-only command first moves to a view and releases its keys.
func (tx *Tx) pause(effort int) {
	for _, v := range tx.views {
		v.trim()
	}
	if tx.sink == nil || tx.sink.Backlog() < tx.store.layout.streamBytes {
		tx.spend(effort)
		return
	}
	if tx.locked {
		if tx.mode&Write != 0 || tx.pinned > 0 || tx.batching {
			tx.spend(effort)
			return
		}
		tx.detach()
	}
	tx.draining = draining
	err := tx.sink.Drain()
	tx.draining = notDraining
	if err != nil {
		panic(unwind{err})
	}
	tx.store.evictLate(tx.gate) // Not before: it may wait, and the reply is in memory until Drain.
}

// detach swaps each of the command's keys for a frozen copy, and releases the keys.
func (tx *Tx) detach() {
	tx.openAll()
	v := tx.newView(tx.refs...)
	copies := make([]ref, len(tx.refs))
	for i, r := range tx.refs {
		copies[i] = v.freeze(r)
	}
	tx.letGo()
	for i, r := range tx.refs {
		*r = copies[i]
	}
}

// frozen returns a copy of a key that outlasts the command's changes. Read it after finish.
func (r *ref) frozen() *ref {
	c := r.tx.newView(r).freeze(r)
	return &c
}

// finish commits the command and releases its keys, so that only frozen keys are left to read.
// A Batch keeps its locks.
func (tx *Tx) finish() {
	tx.commit()
	if !tx.batching {
		tx.letGo()
	}
}

// A Source is a value between two checkpoints. Views of the same one share most of what they cannot shed.
type Source struct {
	name      codec.ObjectName
	committed uint32
}

// Views describes what a command's views keep in memory.
type Views struct {
	Open   bool
	Bytes  int64
	Shed   bool // only changes that the snapshots lack are left
	Source Source
}

// Views may be called from Sink.Drain.
func (tx *Tx) Views() Views {
	views := Views{Open: len(tx.views) > 0, Shed: tx.draining == stripped}
	for _, v := range tx.views {
		for _, o := range v.objects {
			views.Bytes += o.charged
			views.Source = Source{o.name, v.committed}
		}
	}
	return views
}

// Shed has the views forget all that they can read again. It does nothing outside a pause's Sink.Drain.
func (tx *Tx) Shed() {
	if tx.draining == draining {
		tx.draining = stripped
		for _, v := range tx.views {
			v.shed()
		}
	}
}

type drainState uint8

const (
	notDraining drainState = iota
	draining
	stripped
)
