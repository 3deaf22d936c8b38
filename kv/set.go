package kv

import (
	"bytes"
	"iter"

	"github.com/cairndb/cairn/codec"
	"github.com/cairndb/cairn/compat/num"
)

// Set is a key as a set.
//
// A packed set keeps Redis's order: numeric while it has only ever held integers, and from then on
// the order of insertion.
type Set struct{ Key }

// Len is the number of members.
func (s Set) Len() int { return s.r.length(mainTree) }

// Integers reports whether Redis would hold the set as an intset.
func (s Set) Integers() bool { return s.r.e.is(codec.Integers) }

// Has reports whether member is in the set. Adding or removing it afterwards reads no disk.
func (s Set) Has(member []byte) bool {
	_, ok := s.r.member(member)
	return ok
}

// Add adds members, and returns how many were new.
func (s Set) Add(members ...[]byte) (added int) {
	r := s.r
	if len(members) > 1 && r.large() && !r.private {
		for _, member := range members {
			s.Has(member)
		}
	}
	s.Expect(len(members))
	for _, member := range members {
		r.writing(len(member))
		if s.add(member) {
			added++
		}
	}
	return added
}

// Expect says that so many members, or more, are about to be added. As in Redis, a new set that is
// sure to be big starts in its general form.
func (s Set) Expect(members int) {
	if !s.Exists() && members > s.r.tx.store.layout.packWide {
		s.unpack()
	}
}

func (s Set) add(member []byte) bool {
	r := s.r
	if !r.large() {
		p := r.pack()
		place, ok := p.find(member)
		if ok {
			return false
		}
		_, integer := num.ParseInt(member)
		integers := integer && (s.Integers() || !s.Exists())
		limit := r.tx.store.layout.packNarrow
		if integers {
			limit = r.tx.store.layout.packWide
			place.at, _ = p.search(func(key, _ []byte) bool { return integerLess(key, member) })
		}
		if r.packFits(p.len()+1, limit, 0, len(member), 0) {
			r.packPut(codec.Form(KindSet), place.at, place.at, member, nil)
			r.setFlag(codec.Integers, integers)
			return true
		}
		s.unpack()
	}
	var p path
	t, key := r.tree(mainTree), r.memberKey(member)
	if _, ok := t.find(&p, key); ok {
		return false
	}
	t.insert(&p, key, nil)
	return true
}

func (s Set) unpack() {
	s.r.unpack(KindSet, func(member, _ []byte) { s.r.putMember(member, nil) })
}

// integerLess compares two integers in their shortest decimal form.
func integerLess(a, b []byte) bool {
	if negative := a[0] == '-'; negative != (b[0] == '-') {
		return negative
	} else if negative {
		a, b = b, a
	}
	return len(a) < len(b) || len(a) == len(b) && bytes.Compare(a, b) < 0
}

// Remove removes members, and returns how many were there.
func (s Set) Remove(members ...[]byte) int { return s.r.removeMembers(members, nil) }

// All yields the members.
func (s Set) All() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		s.r.walkMembers(func(member, _ []byte) bool { return yield(member) })
	}
}

// Drain deletes the set and visits what were its members. It must be the command's last use of the
// store, since a big one commits the command and then streams.
func (s Set) Drain(visit func(member []byte)) {
	large := s.r.large()
	s.r.take(mainTree, Head, s.Len(), func(int, int) { s.Delete() }, func(key, _ []byte) bool {
		if large {
			key = key[codec.MemberHashSize:]
		}
		visit(key)
		return true
	})
}

// At returns the member at a rank in All's order.
func (s Set) At(rank int) []byte {
	key, _ := s.r.rowAt(mainTree, rank)
	return s.r.memberName(key)
}

// Scan visits about count members from a cursor on, or all of a Packed set, and returns the next cursor.
func (s Set) Scan(cursor uint64, count int, visit func(member []byte)) uint64 {
	return s.r.scanMembers(cursor, count, func(member, _ []byte) { visit(member) })
}
