package kv

import (
	"bytes"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cairndb/cairn/codec"
	hashslot "github.com/cairndb/cairn/compat/slot"
)

// ModeError refuses a store that is in the other mode than the one asked for.
type ModeError struct {
	Dir     string
	Slotted bool // the store's mode
}

func (e *ModeError) Error() string {
	has, wanted := ModeName(e.Slotted), ModeName(!e.Slotted)
	return fmt.Sprintf("its keys are stored for %s mode, not for %s mode; to convert them, run: cairn convert --dir %s --to %s",
		has, wanted, shellWord(e.Dir), wanted)
}

// ModeName is what operators call the mode of a store.
func ModeName(slotted bool) string {
	if slotted {
		return "cluster"
	}
	return "standalone"
}

// shellWord quotes text for a shell, if it needs that.
func shellWord(text string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-"
	if strings.Trim(text, plain) == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func orderOf(slotted bool) codec.KeyOrder {
	if slotted {
		return codec.BySlot
	}
	return codec.ByName
}

// Slotted reports whether the store orders and counts its keys by hash slot, for cluster mode.
func (s *Store) Slotted() bool { return s.opts.Slotted }

// Format is the store's format version. Its tables suit only stores with the same one.
func (s *Store) Format() int { return orderOf(s.Slotted()).Format() }

// Slotted is Store.Slotted without opening the store. It is false if there is none.
func (f *Folder) Slotted() (bool, error) {
	version, err := readFormat(f.fs, f.dir)
	return version == codec.BySlot.Format(), err
}

// loadOrder takes up the order of the stored rows. Tools and stages go along with it. A server in the other
// mode is refused, at once if the checkpoint has keys, and otherwise by switchOrder.
func (s *Store) loadOrder(m *codec.Manifest) error {
	if s.order != m.Order { // Adopt, during which others may be reading these, changes neither.
		s.order = m.Order
	}
	if slotted := m.Order == codec.BySlot; slotted != s.opts.Slotted {
		if s.opts.Offline || s.stage != nil {
			s.opts.Slotted = slotted
		} else if slices.ContainsFunc(m.Databases, func(k codec.Keyspace) bool { return k.Keys > 0 }) {
			return &ModeError{s.opts.Dir, slotted}
		}
	}
	return s.markFormat()
}

// markFormat makes the format file agree with the order.
func (s *Store) markFormat() error {
	if version, err := readFormat(s.opts.FS, s.dir); err != nil || version == s.order.Format() {
		return err
	}
	return writeFormat(s.opts.FS, s.dir, s.order.Format())
}

// switchOrder gives a recovered store the order that was asked for, if it is empty.
func (s *Store) switchOrder() error {
	wanted := orderOf(s.opts.Slotted)
	if s.order == wanted {
		return nil
	}
	if s.evictable(AllKeysRandom) > 0 {
		return &ModeError{s.opts.Dir, !s.opts.Slotted}
	}
	// Rows are deleted in the order that they were written in.
	if err := s.Checkpoint(); err != nil {
		return err
	}
	// A backup that went on from its old tables would be restored in the old mode.
	if err := s.disown(); err != nil {
		return err
	}
	s.saver.mu.Lock()
	s.gate.lock()
	s.order = wanted
	s.gate.unlock()
	s.saver.mu.Unlock()
	if err := s.markFormat(); err != nil {
		return err
	}
	return s.Checkpoint()
}

// slotCounts is the number of a keyspace's keys in each slot. It takes no memory until it is added to.
type slotCounts struct {
	keys atomic.Pointer[[hashslot.Count]atomic.Int64]
}

func (c *slotCounts) add(n hashslot.Slot, keys int64) {
	if c.keys.Load() == nil {
		c.keys.CompareAndSwap(nil, new([hashslot.Count]atomic.Int64))
	}
	c.keys.Load()[n].Add(keys)
}

func (c *slotCounts) in(n hashslot.Slot) int64 {
	if keys := c.keys.Load(); keys != nil {
		return keys[n].Load()
	}
	return 0
}

// describe lists the slots that have keys, in order.
func (c *slotCounts) describe() (list []codec.SlotCount) {
	keys := c.keys.Load()
	if keys == nil {
		return nil
	}
	used := 0
	for n := range keys {
		used += int(one(keys[n].Load() != 0))
	}
	list = slices.Grow(list, used)
	for n := range keys {
		if count := keys[n].Load(); count != 0 {
			list = append(list, codec.SlotCount{Slot: hashslot.Slot(n), Keys: count})
		}
	}
	return list
}

// slotChange is what a transaction adds to a slot's count, along with its countChange.
type slotChange struct {
	space *keyspace
	slot  hashslot.Slot
	keys  int64
}

func (tx *Tx) countInSlot(space *keyspace, name []byte, keys int64) {
	n := hashslot.Of(name)
	if last := len(tx.slotChanges) - 1; last >= 0 && tx.slotChanges[last].slot == n && tx.slotChanges[last].space == space {
		tx.slotChanges[last].keys += keys
	} else {
		tx.slotChanges = append(tx.slotChanges, slotChange{space, n, keys})
	}
}

func (tx *Tx) publishSlotCounts() {
	for _, c := range tx.slotChanges {
		c.space.slots.add(c.slot, c.keys)
	}
	if tx.slotChanges = tx.slotChanges[:0]; cap(tx.slotChanges) > maxIdleRefs {
		tx.slotChanges = nil
	}
}

// CountInSlot is the number of keys that a slot of a Slotted store's database 0 has. Like Size, it counts
// those that have lapsed and are not removed yet. It takes no lock.
func (s *Store) CountInSlot(n hashslot.Slot) int64 { return s.keyspaces()[0].slots.in(n) }

// CountInSlot is Store.CountInSlot for the selected database.
func (tx *Tx) CountInSlot(n hashslot.Slot) int64 { return tx.store.keyspaces()[tx.db].slots.in(n) }

// slotFronts remembers where the first key was found in the slots that were last listed. A slot is moved
// by listing and deleting a few keys at a time, and each listing would otherwise pass all that have gone.
type slotFronts struct {
	mu     sync.Mutex
	stored [64][]byte // by slot, modulo their number
}

func (f *slotFronts) get(n hashslot.Slot) []byte {
	f.mu.Lock()
	defer f.mu.Unlock()
	if stored := f.stored[int(n)%len(f.stored)]; stored != nil && codec.SlotOfRow(stored) == n {
		return stored
	}
	return nil
}

func (f *slotFronts) set(key []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stored[int(codec.SlotOfRow(key))%len(f.stored)] = bytes.Clone(codec.StoredKey(key))
}

// KeysInSlot visits up to limit of the keys that CountInSlot counts, in no particular order.
// A name holds only during its visit. It needs no declared keys, and must have none.
func (tx *Tx) KeysInSlot(n hashslot.Slot, limit int, visit func(name []byte)) {
	s, count := tx.store, tx.CountInSlot(n)
	if count == 0 || limit <= 0 {
		return
	}
	var front []byte
	if int64(limit) < count {
		front = s.slotFronts.get(n)
	}
	_, now := s.catchUp(0, math.MaxInt)
	space, found := s.keyspaces()[tx.db].id, 0
	walk := func(from, end []byte) {
		now.walkNames(disk{s.db}, rowRange(space, codec.AppendSlot(nil, n), from), func(key, row []byte) bool {
			if end != nil && bytes.Compare(codec.StoredKey(key), end) >= 0 {
				return false
			}
			tx.spend(rowOverhead)
			if form, _ := tx.peek(space, key, row); form != 0 {
				if found++; found == 1 {
					s.slotFronts.set(key)
				}
				visit(s.order.Name(key))
			}
			return found < limit
		})
	}
	if walk(front, nil); found < limit && front != nil {
		walk(nil, front)
	}
}

// ManyKeysInSlot is KeysInSlot in the manner of Keys, for more names than memory should hold. The limit is above 0.
func (tx *Tx) ManyKeysInSlot(n hashslot.Slot, limit int) (int, iter.Seq[[]byte]) {
	return tx.listAtOnce(rowRange(tx.store.keyspaces()[tx.db].id, codec.AppendSlot(nil, n), nil), limit,
		func(form codec.Form, _ int64) bool { return form != 0 }, func([]byte) bool { return true })
}

// PageOfSlot returns up to limit of a slot's keys from a position on, which is nil at first, and the next position,
// which is nil at the end. Like KeysInSlot, it must have no declared keys.
func (tx *Tx) PageOfSlot(n hashslot.Slot, from []byte, limit int) (names [][]byte, next []byte) {
	s := tx.store
	_, now := s.catchUp(0, math.MaxInt)
	space := s.keyspaces()[tx.db].id
	now.walkNames(disk{s.db}, rowRange(space, codec.AppendSlot(nil, n), from), func(key, row []byte) bool {
		if len(names) == limit {
			next = bytes.Clone(codec.StoredKey(key))
			return false
		}
		tx.spend(rowOverhead)
		if form, _ := tx.peek(space, key, row); form != 0 {
			names = append(names, bytes.Clone(s.order.Name(key)))
		}
		return true
	})
	return names, next
}
