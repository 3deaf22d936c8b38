package kv

import (
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"github.com/cairndb/cairn/codec"
)

// spaceChanges is a checkpoint's changes to one keyspace.
type spaceChanges struct {
	entries []*dirtyEntry
	objects []*objectChanges
}

// ingest writes a checkpoint as tables, in key order, and hands them to Pebble as one atomic, durable
// unit. It returns the first time that it adds to each keyspace's expiry index.
func (s *Store) ingest(c *checkpoint) (firstDue map[uint32]int64, err error) {
	spaces, spans := c.bySpace(s.order)
	w := newTableWriter(s, spans)
	if w.whole = c.whole; !c.whole {
		w.fences = s.fences()
	}
	w.section(codec.ManifestSection(nil), 1, func(int) []byte { return nil }, func(int) ([]byte, bool) { return c.manifest, true })
	firstDue = map[uint32]int64{}
	for _, id := range slices.Sorted(maps.Keys(spaces)) {
		changes := spaces[id]
		w.keys(id, changes.entries)
		firstDue[id] = w.expiry(id, changes.entries)
		slices.SortFunc(changes.objects, func(a, b *objectChanges) int { return compareObjects(a.obj.name, b.obj.name) })
		for _, o := range changes.objects {
			for i := range o.trees {
				w.elements(o.obj.trees[i].elementSection(nil), &o.trees[i])
				w.nodes(o.obj.trees[i].nodeSection(nil), &o.trees[i])
			}
		}
	}
	if err = w.finish(); err == nil {
		s.journal.Sync()
		s.scheduler.noteCheckpoint()
		ledger, growth := &s.space.ledger, s.growth(c, spaces)
		ledger.settling.Lock()
		if err = s.db.Ingest(context.Background(), w.paths); err == nil {
			ledger.book(c.epoch, growth, w)
		}
		ledger.settling.Unlock()
	}
	if err != nil {
		return nil, errors.Join(err, w.discard())
	}
	return firstDue, nil
}

// bySpace sorts out the changes that still matter, and lists all ranges to delete.
func (c *checkpoint) bySpace(order codec.KeyOrder) (map[uint32]*spaceChanges, []codec.Span) {
	spans := slices.Clone(c.spans)
	for _, name := range c.deadObjects {
		spans = append(spans, codec.PrefixSpan(codec.ObjectPrefix(nil, name.Space, name.Object)))
	}
	spaces := map[uint32]*spaceChanges{}
	var last *spaceChanges
	lastID := uint32(0)
	space := func(id uint32) *spaceChanges {
		if id != lastID {
			if spaces[id] == nil {
				spaces[id] = &spaceChanges{}
			}
			last, lastID = spaces[id], id
		}
		return last
	}
	for _, list := range c.entries {
		for i := range list {
			d := &list[i]
			if !d.stored && d.e.kind() == KindNone {
				continue // It came and went between two checkpoints.
			}
			changes := space(d.e.space)
			changes.entries = append(changes.entries, d)
			if d.stored && d.hadParts {
				spans = append(spans, partSpan(codec.KeySection(nil, d.e.space), order.RowKey(d.e.name())))
			}
			if d.oldDue != 0 && d.oldDue != d.e.due() && codec.HasParts(8+int(d.e.nameLen), 0) {
				spans = append(spans, partSpan(codec.ExpirySection(nil, d.e.space), codec.AppendTimed(nil, d.oldDue, d.e.name())))
			}
		}
	}
	for _, o := range c.objects {
		if !o.dropped {
			changes := space(o.obj.name.Space)
			changes.objects = append(changes.objects, o)
		}
	}
	for _, id := range c.deadSpaces {
		delete(spaces, id)
		spans = append(spans, codec.PrefixSpan(codec.SpacePrefix(nil, id)))
	}
	return spaces, spans
}

func (w *tableWriter) keys(space uint32, entries []*dirtyEntry) {
	var buf []byte
	w.section(codec.KeySection(nil, space), len(entries), rowKeysOf(w.store.order, entries),
		func(i int) ([]byte, bool) {
			e := entries[i].e
			buf = codec.AppendKeyValue(buf[:0], e.form(), e.deadline, e.value())
			return buf, e.kind() != KindNone
		})
}

// rowKeysOf returns the function that gives each entry's row key.
func rowKeysOf(order codec.KeyOrder, entries []*dirtyEntry) func(i int) []byte {
	if order == codec.ByName {
		return func(i int) []byte { return entries[i].e.name() }
	}
	ends := make([]int, len(entries)+1)
	for i, d := range entries {
		ends[i+1] = ends[i] + int(order) + int(d.e.nameLen)
	}
	keys := make([]byte, 0, ends[len(entries)])
	for _, d := range entries {
		keys = order.AppendRowKey(keys, d.e.name())
	}
	return func(i int) []byte { return keys[ends[i]:ends[i+1]] }
}

// expiry moves the entries' rows in the expiry index, and returns the first time that it adds.
func (w *tableWriter) expiry(space uint32, entries []*dirtyEntry) (first int64) {
	var keys []byte
	var ends []int
	var live []bool
	add := func(due int64, name []byte, set bool) {
		if due != 0 {
			keys = codec.AppendTimed(keys, due, name)
			ends, live = append(ends, len(keys)), append(live, set)
		}
	}
	ends = append(ends, 0)
	for _, d := range entries {
		if due := d.e.due(); due != d.oldDue {
			add(d.oldDue, d.e.name(), false)
			add(due, d.e.name(), true)
			first = sooner(first, due)
		}
	}
	w.section(codec.ExpirySection(nil, space), len(live),
		func(i int) []byte { return keys[ends[i]:ends[i+1]] },
		func(i int) ([]byte, bool) { return nil, live[i] })
	return first
}

func (w *tableWriter) elements(section []byte, c *treeChanges) {
	type place struct{ run, slot int32 }
	var dirty []place
	for i := range c.runs {
		for j, s := range c.runs[i].slots {
			if s.flags&slotDirty != 0 {
				dirty = append(dirty, place{int32(i), int32(j)})
			}
		}
	}
	w.deletions = &c.deletedRows
	w.section(section, len(dirty),
		func(i int) []byte { return c.runs[dirty[i].run].key(int(dirty[i].slot)) },
		func(i int) ([]byte, bool) {
			_, value := c.runs[dirty[i].run].row(int(dirty[i].slot))
			return value, true
		})
}

func (w *tableWriter) nodes(section []byte, c *treeChanges) {
	var keys, buf []byte
	for i := range c.images {
		keys = binary.BigEndian.AppendUint64(keys, c.images[i].id)
	}
	w.deletions = &c.deletedNodes
	w.section(section, len(c.images),
		func(i int) []byte { return keys[8*i : 8*i+8] },
		func(i int) ([]byte, bool) {
			if image := &c.images[i]; image.encoded == nil {
				buf = image.page.appendRecords(buf[:0])
				return buf, true
			}
			return c.images[i].encoded, true
		})
}
