package kv

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"

	"github.com/cockroachdb/pebble/v2"
	"github.com/zeebo/xxh3"

	"github.com/cairndb/cairn/codec"
	hashslot "github.com/cairndb/cairn/compat/slot"
)

// maxProblems is how many damaged keys CheckRows names before it gives up.
const maxProblems = 20

// Check is CheckRows and then CheckFiles.
func (s *Store) Check() error {
	ctx, quiet := context.Background(), func(_, _ int64) {}
	if err := s.CheckRows(ctx, quiet); err != nil {
		return err
	}
	return s.CheckFiles(ctx, quiet)
}

// CheckRows takes a checkpoint and verifies the rows on disk, in bounded memory: the counts of keys and slots, the
// expiry index, every value with its index, and that each row has exactly one owner. It counts
// progress in keys. No command may be running.
func (s *Store) CheckRows(ctx context.Context, progress func(done, total int64)) error {
	if err := s.Checkpoint(); err != nil {
		return err
	}
	tx := s.NewReplayTx()
	defer tx.reset()
	c := checker{ctx: ctx, tx: tx, view: tx.newView(), progress: progress}
	c.disk = disk{c.view.snapshot}
	for _, space := range s.keyspaces() {
		c.totalKeys += space.keys.Load()
	}
	err := c.attempt(func() {
		c.disk.get(codec.ManifestSection(nil), nil, func(value []byte) { c.own(nil, value) })
		ids := map[uint32]bool{}
		for db, space := range s.keyspaces() {
			c.expect(!ids[space.id] && space.id > 0 && space.id < s.nextSpace, "database %d has a keyspace id that is free or shared", int64(db))
			ids[space.id] = true
			c.keyspace(db, space)
			c.parked(space)
		}
		// The rows of a damaged key were not all counted.
		if len(c.problems) == 0 {
			rows, objects := c.survey()
			c.expect(rows == c.owned, "there are %d rows, but %d are accounted for", rows, c.owned)
			c.expect(objects == c.objects, "the objects on disk are not those that the keys name, one each")
		}
	})
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return errors.Join(append(c.problems, err)...)
}

type checker struct {
	ctx  context.Context
	tx   *Tx
	view *view
	disk disk

	progress        func(done, total int64)
	keys, totalKeys int64
	problems        []error

	owned   int64 // rows, parts included
	objects tally // that own rows
	scratch []byte
	seen    map[string]struct{}
}

// tally stands for a collection of rows in any order. So an index is compared with what it indexes in
// one pass over each, with no lookups.
type tally struct {
	count int64
	sum   uint64
}

func (t *tally) add(key, value []byte) {
	t.count++
	t.sum += xxh3.HashSeed(key, xxh3.Hash(value))
}

// attempt also takes an index out of range for damage: the decoders trust rows that passed their checksums.
func (c *checker) attempt(work func()) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case runtime.Error:
			err = damaged("a row does not decode: " + r.Error())
		default:
			panic(r)
		}
	}()
	err = attempt(work)
	if failure, ok := err.(*StorageError); ok {
		return failure.Err
	}
	return err
}

func (c *checker) expect(ok bool, format string, numbers ...int64) {
	if ok {
		return
	}
	args := make([]any, len(numbers))
	for i, n := range numbers {
		args[i] = n
	}
	must(damaged(fmt.Sprintf(format, args...)))
}

func (c *checker) own(key, value []byte) {
	c.owned += int64(max(1, (max(len(key)-codec.MaxKey, 0)+len(value)+codec.PartSize-1)/codec.PartSize))
	c.poll(c.owned)
}

// poll unwinds, now and then, if the check has been called off.
func (c *checker) poll(step int64) {
	if step%1024 == 0 {
		must(c.ctx.Err())
	}
}

// survey counts all rows, and the objects that they belong to.
func (c *checker) survey() (rows int64, objects tally) {
	iter, err := c.disk.NewIter(&pebble.IterOptions{})
	must(err)
	defer closeIter(iter)
	object, section := codec.ObjectPrefix(nil, 0, 0), len(codec.ObjectsPrefix(nil, 0))-1
	for ok := iter.First(); ok; ok = iter.Next() {
		rows++
		c.poll(rows)
		if key := iter.Key(); len(key) > len(object) && key[section] == object[section] && !bytes.HasPrefix(key, object) {
			copy(object, key)
			objects.add(object, nil)
		}
	}
	return rows, objects
}

func (c *checker) keyspace(db int, space *keyspace) {
	var keys, expiring, subexpiring, deadlines int64
	var due, indexed tally
	var slots slotCounts
	order, before := c.tx.store.order, len(c.problems)
	c.disk.scan(codec.KeySection(nil, space.id), nil, nil, func(key, row []byte) bool {
		name := order.Name(key)
		c.own(key, row)
		keys, c.keys = keys+1, c.keys+1
		c.progress(c.keys, c.totalKeys)
		err := c.attempt(func() {
			if order == codec.BySlot {
				n := hashslot.Of(name)
				c.expect(codec.SlotOfRow(key) == n, "it is not stored under its slot, %d", int64(n))
				slots.add(n, 1)
			}
			e := decodeEntry(space.id, name, row)
			subexpiring += one(e.is(codec.FieldDeadlines))
			deadlines += deadlineSeconds(e.deadline)
			if expiring += one(e.deadline != 0); e.due() != 0 {
				c.scratch = codec.AppendTimed(c.scratch[:0], e.due(), name)
				due.add(c.scratch, nil)
			}
			c.value(e)
		})
		if err != nil {
			must(c.ctx.Err())
			c.problems = append(c.problems, fmt.Errorf("database %d, key %.100q: %w", db, name, err))
			c.expect(len(c.problems) < maxProblems, "there may be more")
		}
		return true
	})
	if len(c.problems) > before {
		return
	}
	c.disk.scan(codec.ExpirySection(nil, space.id), nil, nil, func(key, value []byte) bool {
		c.own(key, value)
		indexed.add(key, value)
		return true
	})
	n := int64(db)
	c.expect(keys == space.keys.Load(), "database %d has %d keys, but counts %d", n, keys, space.keys.Load())
	c.expect(expiring == space.expiring.Load(), "database %d has %d keys with a deadline, but counts %d", n, expiring, space.expiring.Load())
	for i := hashslot.Slot(0); order == codec.BySlot && i < hashslot.Count; i++ {
		if has, counts := slots.in(i), space.slots.in(i); has != counts {
			c.expect(false, "slot %d of database %d has %d keys, but counts %d", int64(i), n, has, counts)
		}
	}
	counted := space.subexpiring.Load()
	c.expect(subexpiring == counted || counted < math.MinInt32, "database %d has %d hashes with field deadlines, but counts %d", n, subexpiring, counted)
	summed := space.deadlines.Load()
	c.expect(deadlines == summed || summed < math.MinInt32, "the deadlines of database %d add up to %d seconds, but it counts %d", n, deadlines, summed)
	c.expect(due == indexed, "the expiry index of database %d, with %d rows, does not match its %d deadlines", n, indexed.count, due.count)
}
