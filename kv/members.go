package kv

import (
	"encoding/binary"

	"github.com/cairndb/cairn/codec"
)

// Hashes, sets and sorted sets all find a member the same way: in their pack, or in their main
// tree under a seeded hash of it.

// memberKey is valid until the next call.
func (r *ref) memberKey(member []byte) []byte {
	tx := r.tx
	tx.keyBuf = codec.AppendMemberKey(tx.keyBuf[:0], tx.store.memberSeed, member)
	return tx.keyBuf
}

// member returns what is stored with a member. Asking again, or changing it, then reads no disk.
func (r *ref) member(member []byte) (value []byte, ok bool) {
	if !r.large() {
		found, ok := r.pack().find(member)
		return found.value, ok
	}
	var p path
	return r.tree(mainTree).find(&p, r.memberKey(member))
}

// memberName is the member in a row of the main tree, or in a packed record.
func (r *ref) memberName(key []byte) []byte {
	if r.large() {
		return key[codec.MemberHashSize:]
	}
	return key
}

// putMember adds a member to a large key, or replaces what is stored with it.
func (r *ref) putMember(member, value []byte) (added bool) {
	var p path
	t, key := r.tree(mainTree), r.memberKey(member)
	if _, ok := t.find(&p, key); ok {
		t.set(&p, value)
		return false
	}
	t.insert(&p, key, value)
	return true
}

// removeMembers removes those of the members that are there. For a large key, orderRow gives a
// member's row in the order tree, as a key (nil if it has none) and the length of a value.
func (r *ref) removeMembers(members [][]byte, orderRow func(member, value []byte) ([]byte, int)) (removed int) {
	var p, order path
	locate := func(member []byte) (orderKey []byte, orderLen int, ok bool) {
		value, ok := r.tree(mainTree).find(&p, r.memberKey(member))
		if ok && orderRow != nil {
			if orderKey, orderLen = orderRow(member, value); orderKey != nil {
				r.tree(orderTree).seekKey(&order, orderKey)
			}
		}
		return orderKey, orderLen, ok
	}
	r.writing(0)
	if r.large() && len(members) > 1 {
		for _, member := range members {
			locate(member)
		}
	}
	for _, member := range members {
		if !r.large() {
			if found, ok := r.pack().find(member); ok {
				r.packCut(found.at, found.next, 1)
				removed++
			}
			continue
		}
		orderKey, orderLen, ok := locate(member)
		if !ok {
			continue
		}
		removed++
		if r.tree(mainTree).count == 1 {
			r.clear()
			continue
		}
		r.tree(mainTree).remove(&p)
		if orderKey != nil {
			r.tree(orderTree).removeKey(&order, orderKey, orderLen)
		}
	}
	return removed
}

// walkMembers visits every member with what is stored with it.
func (r *ref) walkMembers(visit func(member, value []byte) bool) {
	r.walk(mainTree, 0, r.length(mainTree), false, func(key, value []byte) bool {
		return visit(r.memberName(key), value)
	})
}

// scanMembers visits about count members and returns the next cursor, or all of a packed key's.
// A cursor is a hash: members never move relative to it, so a walk misses none.
func (r *ref) scanMembers(cursor uint64, count int, visit func(member, value []byte)) (next uint64) {
	if !r.large() {
		r.walkMembers(func(member, value []byte) bool {
			visit(member, value)
			return true
		})
		return 0
	}
	from := r.countBelowHash(cursor)
	budget := scanBudget{count: count}
	var last uint32
	r.walk(mainTree, from, r.length(mainTree), false, func(key, value []byte) bool {
		hash := binary.BigEndian.Uint32(key)
		if budget.spent() && hash != last {
			next = uint64(hash)
			return false
		}
		last = hash
		budget.take(len(key) + len(value))
		visit(key[codec.MemberHashSize:], value)
		return true
	})
	return next
}

// scanBudget bounds one call of a cursor walk, by the count that was asked for and by bytes.
type scanBudget struct{ count, seen, bytes int }

func (b *scanBudget) take(bytes int) {
	b.seen++
	b.bytes += bytes + rowOverhead
}

func (b *scanBudget) spent() bool {
	const maxBytes = 4 << 20
	return b.seen >= max(b.count, 1) || b.bytes > maxBytes
}
