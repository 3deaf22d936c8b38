package kv

import (
	"sync"
	"unsafe"

	"github.com/cairndb/cairn/codec"
)

// The trees of an object.
const (
	mainTree  = 0 // members by hash, or pages
	orderTree = 1 // a sorted set by score, a hash's fields by deadline, or a stream's groups and receipts
)

// object is what is in memory of a large value. Its key's row holds only its id, so the two are
// cached, changed and evicted apart.
//
// The key's lock already keeps other commands away. The mutex is against checkpoints and eviction.
type object struct {
	mu      sync.Mutex
	store   *Store
	tx      *Tx   // that holds mu
	owner   *ref  // of that transaction
	view    *view // set if this is a private, frozen copy
	changes *objectChanges
	name    codec.ObjectName
	trees   [2]tree
	charged int64  // by its nodes
	born    uint32 // the epoch in which it was made, if since it was last loaded
	kind    Kind
	used    uint8
	hand    uint8 // the tree in which eviction goes on
	gone    bool  // evicted or deleted
}

// objectBytes is what an object costs without its nodes.
const objectBytes = int64(unsafe.Sizeof(object{})) + 32

// objectShard is part of the table of objects in memory.
type objectShard struct {
	mu      sync.Mutex
	objects map[uint64]*object
}

func (s *Store) objectShard(id uint64) *objectShard { return &s.objects[id%uint64(len(s.objects))] }

func newObject(s *Store, name codec.ObjectName, kind Kind) *object {
	o := &object{store: s, name: name, kind: kind}
	o.trees = [2]tree{{obj: o}, {obj: o, index: orderTree}}
	return o
}

// lockObject returns an object, locked for tx. It reads nothing.
func (tx *Tx) lockObject(name codec.ObjectName, kind Kind) *object {
	shard := tx.store.objectShard(name.Object)
	for {
		shard.mu.Lock()
		o := shard.objects[name.Object]
		if o == nil {
			o = newObject(tx.store, name, kind)
			shard.objects[name.Object] = o
			tx.use.hot += objectBytes
		}
		shard.mu.Unlock()
		o.mu.Lock()
		if !o.gone {
			o.tx, o.used = tx, min(o.used+1, maxUsed)
			return o
		}
		o.mu.Unlock()
	}
}

// unregister takes a locked object out of the table.
func (o *object) unregister() {
	shard := o.store.objectShard(o.name.Object)
	shard.mu.Lock()
	delete(shard.objects, o.name.Object)
	shard.mu.Unlock()
	o.gone = true
}

func (o *object) tree(index int) *tree {
	t := &o.trees[index]
	if t.root == nil {
		t.open()
	}
	return t
}

func (o *object) source() disk {
	if o.view != nil {
		return disk{o.view.snapshot}
	}
	return disk{o.store.db}
}

// get reads a row from one of the object's sections.
func (o *object) get(section func(dst []byte) []byte, key []byte, visit func(value []byte)) bool {
	if o.view == nil {
		return o.tx.get(section(o.tx.section[:0]), key, visit)
	}
	o.tx.spendRead(0)
	return o.source().get(section(o.tx.section[:0]), key, visit)
}

// roomy reports whether caching more than was asked for would push nothing out.
func (o *object) roomy() bool {
	m := &o.store.meter
	return o.view == nil && m.hot.Load()+o.tx.use.hot < m.limit.Load()/4*3
}

// drop deletes the object and unlocks it.
func (o *object) drop() {
	if o.changes != nil {
		c := o.openChanges()
		o.changedBy(-c.bytes)
		c.trees, c.dropped = [2]treeChanges{}, true
	}
	for i := range o.trees {
		o.trees[i].forgetAll(o.trees[i].root)
	}
	if o.born != o.store.epoch {
		o.store.deleteObject(o.name)
	}
	o.tx.use.hot -= objectBytes
	o.unregister()
	o.mu.Unlock()
}

// objectChanges is what one checkpoint saves of one object.
type objectChanges struct {
	obj     *object
	trees   [2]treeChanges
	bytes   int64
	growth  int64 // of its stored bytes, once sealed
	epoch   uint32
	sealed  bool
	dropped bool
}

type treeChanges struct {
	nodes        []*node // until sealed
	deletedRows  rows    // stored keys
	deletedNodes rows

	// Once sealed:
	runs   []rows // whose dirty slots are to be saved
	images []nodeImage
}

// nodeImage is an encoded index node, or a page.
type nodeImage struct {
	id      uint64
	encoded []byte
	page    rows
}

// openChanges returns the changes of the current epoch, and first seals those of the one before.
func (o *object) openChanges() *objectChanges {
	s := o.store
	if o.changes == nil || o.changes.epoch != s.epoch {
		if o.changes != nil {
			o.changes.seal()
		}
		o.changes = &objectChanges{obj: o, epoch: s.epoch}
		o.tx.use.hold(int64(unsafe.Sizeof(objectChanges{})) + objectBytes)
		s.pending.mu.Lock()
		s.pending.objects = append(s.pending.objects, o.changes)
		s.pending.mu.Unlock()
	}
	return o.changes
}

// changedBy counts bytes towards the next checkpoint.
func (o *object) changedBy(bytes int64) {
	bytes = max(bytes, -o.changes.bytes)
	o.changes.bytes += bytes
	o.tx.use.changed += bytes
}

func (o *object) logDelete(log *rows, stored []byte) {
	before := log.footprint()
	log.add(stored, nil, 0)
	o.tx.use.hold(log.footprint() - before)
}

// seal fixes the changes as they stand, before a later epoch alters the nodes. Leaves are shared
// with the checkpoint, not copied. The object must be locked.
func (c *objectChanges) seal() {
	if c.sealed {
		return
	}
	c.sealed = true
	for i := range c.trees {
		t, changes := &c.obj.trees[i], &c.trees[i]
		c.growth, t.booked = c.growth+t.storedBytes()-t.booked, t.storedBytes()
		for _, n := range changes.nodes {
			switch {
			case n.dropped:
				continue
			case n.level > 0:
				encoded := t.encodeNode(n)
				n.hasParts = codec.HasParts(0, len(encoded))
				changes.images = append(changes.images, nodeImage{id: n.id, encoded: encoded})
				continue
			case t.paged():
				n.hasParts = codec.HasParts(0, n.bytesOf(0, n.len()))
				changes.images = append(changes.images, nodeImage{id: n.id, page: n.rows})
			default:
				changes.runs = append(changes.runs, n.rows)
			}
			n.sharedUntil = max(n.sharedUntil, c.epoch)
		}
		changes.nodes = nil
	}
}
