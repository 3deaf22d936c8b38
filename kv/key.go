package kv

import (
	"github.com/cairndb/cairn/codec"
)

// Kind is a key's type. Its values are stored.
type Kind uint8

// The types.
const (
	KindNone Kind = iota
	KindString
	KindList
	KindSet
	KindZSet
	KindHash
	KindStream
)

// String is the name that TYPE gives.
func (k Kind) String() string {
	return [...]string{"none", "string", "list", "set", "zset", "hash", "stream"}[k]
}

// A deadline is a time in Unix milliseconds, or one of these.
const (
	NoDeadline   int64 = 0
	KeepDeadline int64 = -1
)

// Key is an opened key, which may not exist.
type Key struct{ r *ref }

// Exists reports whether the key has a value.
func (k Key) Exists() bool { return k.r.e.kind() != KindNone }

// Kind is the key's type.
func (k Key) Kind() Kind { return k.r.e.kind() }

// Packed reports whether the value lives in the key's own row.
func (k Key) Packed() bool { return !k.r.large() }

// Deadline is when the key expires, or NoDeadline.
func (k Key) Deadline() int64 { return k.r.e.deadline }

// SetDeadline sets or clears the deadline of a key that exists. For one that has Lapsed, Delete instead.
func (k Key) SetDeadline(ms int64) {
	e := k.r.edit(k.r.e.valueLen())
	k.r.assign(e.form(), ms, e.valueLen())
	k.r.noteDue()
}

// Delete removes the key, and reports whether it existed. It takes the same time for any size.
func (k Key) Delete() bool {
	if !k.Exists() {
		return false
	}
	k.r.clear()
	return true
}

// Size is about how many bytes the key takes, before compression.
func (k Key) Size() int64 {
	r := k.r
	size := int64(entryHeader + len(r.name) + r.e.valueLen())
	if r.large() {
		size += r.tree(mainTree).size + r.tree(orderTree).size
	}
	return size
}

// MoveTo gives the value and deadline to dst, and deletes k. If k is missing, it deletes dst.
// Within a database it takes the same time for any size.
func (k Key) MoveTo(dst Key) {
	from, to := k.r, dst.r
	switch {
	case from == to:
	case !k.Exists():
		dst.Delete()
	case from.large() && from.space != to.space:
		k.CopyTo(dst)
		from.clear()
	default:
		to.replace(from.e.form(), from.e.deadline, from.e.value())
		if from.large() {
			from.tx.store.setUnpublished(codec.ObjectName{Space: from.space.id, Object: from.handle().Object}, to.private)
			if to.obj, from.obj = from.obj, nil; to.obj != nil {
				to.obj.owner = to
			}
		}
		from.write(0, NoDeadline, nil)
	}
}

// CopyTo replaces dst with a copy of k's value and deadline. If k is missing, it deletes dst.
// k may come from a Snapshot of another store.
func (k Key) CopyTo(dst Key) {
	from := k.r
	switch {
	case from == dst.r:
		return
	case !k.Exists():
		dst.Delete()
		return
	case !from.large():
		dst.r.replace(from.e.form(), from.e.deadline, from.e.value())
		return
	}
	scratch := dst.r.tx.scratchIn(dst.r.db)
	to := scratch.r
	to.makeLarge(k.Kind(), from.handle())
	if k.Kind() == KindStream {
		counters := from.e.value()[codec.StreamSerialAt:]
		copy(to.splice(codec.StreamSerialAt, 0, len(counters)), counters)
	}
	// Each store hashes members with a seed of its own.
	rehash := from.tx.store.memberSeed != to.tx.store.memberSeed && (k.Kind() == KindHash || k.Kind() == KindSet || k.Kind() == KindZSet)
	for index := range from.object().trees {
		if !rehash || index != mainTree {
			from.copyTree(to, index)
			continue
		}
		from.walkMembers(func(member, value []byte) bool {
			to.writing(len(member) + len(value))
			to.putMember(member, value)
			return true
		})
	}
	scratch.SetDeadline(k.Deadline())
	Hash{scratch}.setDue(from.e.fieldDue())
	scratch.MoveTo(dst)
}

// copyTree copies one of a large key's trees, a run at a time, to a scratch key.
func (r *ref) copyTree(to *ref, index int) {
	spare := spareRows.Get().(*rows)
	defer spare.recycle()
	for rank := 0; rank < r.length(index); {
		var p path
		t := r.tree(index)
		t.seekRun(&p, rank)
		run := t.run(p.nodes[1], p.at[1], spare)
		to.tree(index).pushRun(&run)
		rank += run.len()
		effort := run.bytesOf(0, run.len()) + run.len()*rowOverhead
		if r.tx.pause(effort); r.tx != to.tx {
			to.writing(effort)
		}
	}
}

func (k Key) expect(kind Kind) error {
	if actual := k.r.e.kind(); actual != kind && actual != KindNone {
		return ErrWrongType
	}
	return nil
}

// AsString returns the key as a string, or ErrWrongType.
func (k Key) AsString() (String, error) { return String{k}, k.expect(KindString) }

// AsHash returns the key as a hash, or ErrWrongType.
func (k Key) AsHash() (Hash, error) { return Hash{k}, k.expect(KindHash) }

// AsList returns the key as a list, or ErrWrongType.
func (k Key) AsList() (List, error) { return List{k}, k.expect(KindList) }

// AsSet returns the key as a set, or ErrWrongType.
func (k Key) AsSet() (Set, error) { return Set{k}, k.expect(KindSet) }

// AsZSet returns the key as a sorted set, or ErrWrongType.
func (k Key) AsZSet() (ZSet, error) { return ZSet{k}, k.expect(KindZSet) }

// String opens a key as a string.
func (tx *Tx) String(name []byte) (String, error) { return tx.Key(name).AsString() }

// Hash opens a key as a hash.
func (tx *Tx) Hash(name []byte) (Hash, error) { return tx.Key(name).AsHash() }

// List opens a key as a list.
func (tx *Tx) List(name []byte) (List, error) { return tx.Key(name).AsList() }

// Set opens a key as a set.
func (tx *Tx) Set(name []byte) (Set, error) { return tx.Key(name).AsSet() }

// ZSet opens a key as a sorted set.
func (tx *Tx) ZSet(name []byte) (ZSet, error) { return tx.Key(name).AsZSet() }
