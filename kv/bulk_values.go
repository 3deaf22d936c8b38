package kv

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/cairndb/cairn/codec"
	"github.com/cairndb/cairn/compat/num"
)

// Append adds bytes to a string.
func (b *Builder) Append(piece []byte) error {
	if !b.large {
		if len(b.value)+len(piece) <= b.layout.inlineBytes {
			b.value = append(b.value, piece...)
			return nil
		}
		start := bytes.Clone(b.value)
		b.value = b.value[:0]
		if err := cmp.Or(b.makeLarge(), b.Append(start)); err != nil {
			return err
		}
	}
	for size := b.layout.chunkBytes; len(piece) > 0; {
		n := min(len(piece), size-len(b.value))
		chunk := piece[:n]
		if piece, b.length = piece[n:], b.length+n; n < size {
			if b.value = append(b.value, chunk...); len(b.value) < size {
				break
			}
			chunk, b.value = b.value, b.value[:0]
		}
		if err := b.putLastChunk(chunk); err != nil {
			return err
		}
	}
	return nil
}

func (b *Builder) putLastChunk(chunk []byte) error {
	if bytes.Equal(chunk, zeros[:len(chunk)]) {
		return nil
	}
	b.keyBuf = binary.BigEndian.AppendUint32(b.keyBuf[:0], uint32((b.length-1)/len(chunk)))
	return b.pages.push(b.keyBuf, chunk)
}

func (b *Builder) endString() error {
	b.value = append(b.value, zeros[:b.layout.chunkBytes-len(b.value)]...)
	return b.putLastChunk(b.value)
}

// Push adds an element to the tail of a list.
func (b *Builder) Push(element []byte) error { return b.add(b.layout.packNarrow, nil, nil, element) }

// AddMember adds a member to a set.
func (b *Builder) AddMember(member []byte) error {
	limit := b.layout.packNarrow
	if !b.large && b.pack.integers {
		if _, integer := num.ParseInt(member); integer {
			limit = b.layout.packWide
		} else {
			b.sortPack()
			b.pack.integers = false
		}
	}
	return b.add(limit, member, nil, nil)
}

// AddScored adds a member to a sorted set.
func (b *Builder) AddScored(member []byte, score float64) error {
	b.head = codec.AppendScore(b.head[:0], score)
	return b.add(b.layout.packNarrow, member, b.head, nil)
}

// AddField adds a field to a hash.
func (b *Builder) AddField(field, value []byte, deadline int64) error {
	b.head = codec.AppendFieldValue(b.head[:0], deadline, nil)
	err := b.add(b.layout.packWide, field, b.head, value)
	b.fieldDue = sooner(b.fieldDue, deadline)
	return err
}

// add adds an element, as the record that a pack would hold. Its value is head and then tail.
func (b *Builder) add(packLimit int, key, head, tail []byte) error {
	if b.large {
		return b.addLarge(key, head, tail)
	}
	p := &b.pack
	size := int(one(p.len() > 0))*packHeader + len(p.data) + int(one(b.fieldDue != 0))*fieldDueSize
	if b.layout.packs(size, p.len()+1, packLimit, len(key), len(head)+len(tail)) {
		if b.key.Kind != KindList && !p.claim(key) {
			return b.duplicate()
		}
		p.add(key, head, tail)
		return nil
	}
	err := b.makeLarge()
	for i := 0; i < p.len() && err == nil; i++ {
		old, value, _ := codec.Record(p.data, int(p.order[i]))
		if b.key.Kind == KindList {
			err = b.addLarge(nil, nil, value)
		} else {
			err = b.addLarge(old, value, nil)
		}
	}
	if err != nil {
		return err
	}
	return b.addLarge(key, head, tail)
}

// addLarge needs a list's element in tail, and a score or a deadline in head.
func (b *Builder) addLarge(member, head, tail []byte) error {
	if b.key.Kind == KindList {
		return b.pages.push(nil, tail)
	}
	b.keyBuf = codec.AppendMemberKey(b.keyBuf[:0], b.job.store.memberSeed, member)
	if err := b.objects.addRow(b.sections[mainTree], b.keyBuf, nil, head, tail); err != nil {
		return err
	}
	switch b.key.Kind {
	case KindZSet:
		score := codec.Score(head)
		b.keyBuf = codec.AppendOrderKey(b.keyBuf[:0], score, member)
		return b.addOrderRow(b.keyBuf, codec.OrderValue(score))
	case KindHash:
		if deadline, _ := codec.SplitFieldValue(head); deadline != NoDeadline {
			b.keyBuf = codec.AppendTimed(b.keyBuf[:0], deadline, member)
			return b.addOrderRow(b.keyBuf, nil)
		}
	default:
	}
	return nil
}

func (b *Builder) addOrderRow(key, value []byte) error {
	return b.objects.addRow(b.sections[orderTree], key, nil, nil, value)
}

// sortPack puts the pack in the order of its type.
func (b *Builder) sortPack() {
	switch p := &b.pack; {
	case p.integers:
		p.sort(func(x, _, y, _ []byte) int { return int(one(integerLess(y, x)) - one(integerLess(x, y))) })
	case b.key.Kind == KindZSet:
		p.sort(func(x, xScore, y, yScore []byte) int {
			if order := cmp.Compare(codec.Score(xScore), codec.Score(yScore)); order != 0 {
				return order
			}
			return bytes.Compare(x, y)
		})
	case b.fieldDue != 0 && !b.key.Verbatim:
		// A field goes before the others of its deadline, and those with none stay as they came.
		last := func(at int32) (uint64, int32) {
			_, stored, _ := codec.Record(p.data, int(at))
			deadline, _ := codec.SplitFieldValue(stored)
			if deadline != NoDeadline {
				at = -at
			}
			return uint64(deadline - 1), at
		}
		slices.SortFunc(p.order, func(x, y int32) int {
			xDeadline, xAt := last(x)
			yDeadline, yAt := last(y)
			return cmp.Or(cmp.Compare(xDeadline, yDeadline), cmp.Compare(xAt, yAt))
		})
	}
}

// packBuilder is the records of a collection that is still small.
type packBuilder struct {
	data     []byte
	order    []int32 // where the records start
	integers bool

	// seen is a hash table of the keys. Cells of another round are free, so it is never cleared.
	seen [2048]struct {
		round uint64
		at    int32
	}
	round uint64
}

func (p *packBuilder) begin(integers bool) {
	p.data, p.order, p.integers = p.data[:0], p.order[:0], integers
	p.round++
}

func (p *packBuilder) len() int { return len(p.order) }

// claim notes the key of the record that is about to be added, and reports whether it is new.
func (p *packBuilder) claim(key []byte) bool {
	for i := xxh3.Hash(key); ; i++ {
		cell := &p.seen[i%uint64(len(p.seen))]
		if cell.round != p.round {
			cell.round, cell.at = p.round, int32(len(p.data))
			return true
		}
		if other, _, _ := codec.Record(p.data, int(cell.at)); bytes.Equal(key, other) {
			return false
		}
	}
}

func (p *packBuilder) add(key, head, tail []byte) {
	p.order = append(p.order, int32(len(p.data)))
	p.data = append(append(append(codec.AppendRecordHeader(p.data, len(key), len(head)+len(tail)), key...), head...), tail...)
}

func (p *packBuilder) sort(compare func(xKey, xValue, yKey, yValue []byte) int) {
	slices.SortFunc(p.order, func(x, y int32) int {
		xKey, xValue, _ := codec.Record(p.data, int(x))
		yKey, yValue, _ := codec.Record(p.data, int(y))
		return compare(xKey, xValue, yKey, yValue)
	})
}

// appendTo appends the pack as a key's row holds it.
func (p *packBuilder) appendTo(dst []byte) []byte {
	dst = binary.BigEndian.AppendUint16(dst, uint16(p.len()))
	if slices.IsSorted(p.order) {
		return append(dst, p.data...)
	}
	for _, at := range p.order {
		_, _, end := codec.Record(p.data, int(at))
		dst = append(dst, p.data[at:end]...)
	}
	return dst
}
