package lua

import (
	"math"
)

var msgpackFuncs = map[string]GoFunc{
	"pack":         msgpackPack,
	"unpack":       func(l *Thread) int { return msgpackUnpack(l, 0, 0) },
	"unpack_one":   func(l *Thread) int { return msgpackUnpack(l, 1, optInt(l, 2, 0)) },
	"unpack_limit": func(l *Thread) int { return msgpackUnpack(l, CheckInt(l, 2), optInt(l, 3, 0)) },
}

var msgpackFields = map[string]Value{
	"_NAME":        String("cmsgpack"),
	"_VERSION":     String("lua-cmsgpack 0.4.0"),
	"_COPYRIGHT":   String("Copyright (C) 2012, Salvatore Sanfilippo"),
	"_DESCRIPTION": String("MessagePack C implementation for Lua"),
}

// MessagePack's type bytes. Those for wider values follow the first of their kind.
const (
	mpFixMap   = 0x80
	mpFixArray = 0x90
	mpFixStr   = 0xa0
	mpNil      = 0xc0
	mpFalse    = 0xc2
	mpTrue     = 0xc3
	mpFloat32  = 0xca
	mpFloat64  = 0xcb
	mpUint8    = 0xcc
	mpInt8     = 0xd0
	mpStr8     = 0xd9
	mpArray16  = 0xdc
	mpMap16    = 0xde
	mpFixInt   = 0xe0 // and above: -32 to -1

	maxPackDepth = 16 // deeper tables are packed as nil
)

func msgpackPack(l *Thread) int {
	if l.GetTop() == 0 {
		return argError(l, 0, "MessagePack pack needs input.")
	}
	b := stateOf(l).takeBuffer()
	for n := 1; n <= l.GetTop(); n++ {
		b = appendPacked(l, b, l.Get(n), 0)
	}
	return pushBuffer(l, b)
}

func appendPacked(l *Thread, b []byte, v Value, depth int) []byte {
	switch v := v.(type) {
	case String:
		checkSize(l, len(b)+len(v))
		if len(v) < 32 {
			b = append(b, mpFixStr|byte(len(v)))
		} else {
			b = appendNarrowest(b, mpStr8, 1, uint64(len(v)), uint64(len(v)))
		}
		return append(b, v...)
	case Number:
		return appendPackedNumber(b, float64(v))
	case Bool:
		if v {
			return append(b, mpTrue)
		}
		return append(b, mpFalse)
	case *Table:
		if depth < maxPackDepth {
			return appendPackedTable(l, b, contents(l, v), depth+1)
		}
	}
	return append(b, mpNil)
}

// appendNarrowest appends bits in the first of a run of types, each twice as wide as the last, that
// has room for magnitude.
func appendNarrowest(b []byte, kind byte, size int, bits, magnitude uint64) []byte {
	for ; magnitude>>(8*size) != 0; size *= 2 {
		kind++
	}
	return (&layout{bigEndian: true}).appendBits(append(b, kind), bits, size)
}

func appendPackedNumber(b []byte, f float64) []byte {
	switch i := ToInt64(f); {
	case float64(i) != f && float64(float32(f)) == f:
		return appendNarrowest(b, mpFloat32, 4, uint64(math.Float32bits(float32(f))), 0)
	case float64(i) != f:
		return appendNarrowest(b, mpFloat64, 8, math.Float64bits(f), 0)
	case -32 <= i && i < 128:
		return append(b, byte(i))
	case i > 0:
		return appendNarrowest(b, mpUint8, 1, uint64(i), uint64(i))
	default:
		return appendNarrowest(b, mpInt8, 1, uint64(i), uint64(^i)<<1)
	}
}

func appendPackedCount(b []byte, fixed, wide byte, count int) []byte {
	if count < 16 {
		return append(b, fixed|byte(count))
	}
	return appendNarrowest(b, wide, 2, uint64(count), uint64(count))
}

func appendPackedTable(l *Thread, b []byte, t *Table, depth int) []byte {
	stateOf(l).poll()
	checkSize(l, len(b))
	count, highest := listShape(t)
	if count == highest {
		b = appendPackedCount(b, mpFixArray, mpArray16, count)
		for i := range count {
			b = appendPacked(l, b, Index(t, i+1), depth)
		}
		return b
	}
	count = 0
	t.ForEach(func(_, _ Value) { count++ })
	b = appendPackedCount(b, mpFixMap, mpMap16, count)
	for key, v := t.Next(Nil); key != Nil; key, v = t.Next(key) {
		b = appendPacked(l, appendPacked(l, b, key, depth), v, depth)
	}
	return b
}

// listShape returns the number of t's keys and the highest, if all are positive integers, and
// otherwise 0 and -1.
func listShape(t *Table) (count, highest int) {
	for key, _ := t.Next(Nil); key != Nil; key, _ = t.Next(key) {
		n, ok := key.(Number)
		if !ok || n < 1 || n > 1<<53 || float64(n) != math.Floor(float64(n)) {
			return 0, -1
		}
		count, highest = count+1, max(highest, int(n))
	}
	return count, highest
}

// msgpackUnpack returns every value if limit and offset are zero. Otherwise it returns the offset
// of the rest, or -1, and then up to limit values.
func msgpackUnpack(l *Thread, limit, offset int) int {
	data, all := CheckString(l, 1), limit == 0 && offset == 0
	if offset < 0 || limit < 0 {
		return Errorf(l, "Invalid request to unpack with offset of %d and limit of %d.", offset, len(data))
	} else if offset > len(data) {
		return Errorf(l, "Start offset %d greater than input length %d.", offset, len(data))
	}
	l.SetTop(1)
	u := unpacker{l: l, rest: data[offset:]}
	for u.rest != "" && (all || l.GetTop() <= limit) {
		l.Push(u.value(l.GetTop()))
	}
	if all {
		return l.GetTop() - 1
	}
	next := -1
	if u.rest != "" {
		next = len(data) - len(u.rest)
	}
	l.Replace(1, integer(next))
	return l.GetTop()
}

type unpacker struct {
	l    *Thread
	rest string
	gaps int // slots that integer keys have made tables allocate, less those in use
}

func (u *unpacker) need(bytes int) {
	if bytes > len(u.rest) {
		Errorf(u.l, "Missing bytes in input.")
	}
}

func (u *unpacker) take(bytes int) (taken string) {
	u.need(bytes)
	taken, u.rest = u.rest[:bytes], u.rest[bytes:]
	return taken
}

func (u *unpacker) bits(size int) uint64 { return (&layout{bigEndian: true}).bits(u.take(size)) }

// value reads one value. Redis would have so many slots of its stack in use, which bounds the depth.
func (u *unpacker) value(slots int) Value {
	kind := u.take(1)[0]
	if slots >= maxResults {
		Errorf(u.l, "stack overflow (too many return values at once; use unpack_one or unpack_limit instead.)")
	}
	switch {
	case kind < mpFixMap || kind >= mpFixInt:
		return integer(int(int8(kind)))
	case kind < mpFixArray:
		return u.fields(int(kind-mpFixMap), slots)
	case kind < mpFixStr:
		return u.items(int(kind-mpFixArray), slots)
	case kind < mpNil:
		return String(u.take(int(kind - mpFixStr)))
	}
	switch kind {
	case mpNil:
		return Nil
	case mpFalse, mpTrue:
		return Bool(kind == mpTrue)
	case mpFloat32:
		return number(float64(math.Float32frombits(uint32(u.bits(4)))))
	case mpFloat64:
		return number(math.Float64frombits(u.bits(8)))
	case mpUint8, mpUint8 + 1, mpUint8 + 2, mpUint8 + 3:
		return integer(int(u.bits(1 << (kind - mpUint8)))) // Redis reads the widest as signed.
	case mpInt8, mpInt8 + 1, mpInt8 + 2, mpInt8 + 3:
		size := 1 << (kind - mpInt8)
		return integer(int(u.bits(size)) << (64 - 8*size) >> (64 - 8*size))
	case mpStr8, mpStr8 + 1, mpStr8 + 2:
		return String(u.take(int(u.bits(1 << (kind - mpStr8)))))
	case mpArray16, mpArray16 + 1:
		return u.items(int(u.bits(2<<(kind-mpArray16))), slots)
	case mpMap16, mpMap16 + 1:
		return u.fields(int(u.bits(2<<(kind-mpMap16))), slots)
	}
	Errorf(u.l, "Bad data format in input.")
	return nil
}

// maxPresize keeps a count that the data does not live up to from costing memory.
const maxPresize = 64

func (u *unpacker) items(count, slots int) Value {
	t := NewTable(min(count, maxPresize), 0)
	for i := range count {
		t.RawSetInt(i+1, u.value(slots+2))
	}
	return t
}

// maxGaps keeps a few bytes of input from taking gigabytes: a table has a 16-byte slot for every
// integer up to its highest key below denseLimit.
const maxGaps = 64 * denseLimit

func (u *unpacker) fields(count, slots int) Value {
	t := NewTable(0, min(count, maxPresize))
	highest := 0
	for range count {
		key := u.value(slots + 1)
		if n, ok := key.(Number); ok && 1 <= n && n < denseLimit && n == Number(int(n)) {
			u.gaps += max(int(n)-highest, 0) - 1
			if highest = max(highest, int(n)); u.gaps > maxGaps {
				Errorf(u.l, "Integer keys in input are too sparse.")
			}
		}
		u.l.RawSet(t, key, u.value(slots+2))
	}
	return t
}
