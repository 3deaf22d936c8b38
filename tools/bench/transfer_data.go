//go:build linux

package main

import (
	"errors"
	"os"
	"time"

	"github.com/cairndb/cairn/compat/rdb"
)

// snapshotKind is a kind of RDB file to move in and out.
type snapshotKind struct {
	name string
	// write adds keys until the file has the size that is wanted.
	write func(g *generator)
	// measure, for a file of one key, is the command that gives its length.
	measure string
}

var snapshotKinds = []snapshotKind{
	{name: "small-strings", write: func(g *generator) { g.repeat(func() { g.text(1) }) }},
	{name: "small-hashes", write: func(g *generator) { g.repeat(func() { g.hash(10) }) }},
	{name: "mixed", write: (*generator).mixed},
	{name: "one-hash", measure: "HLEN", write: func(g *generator) { g.hash(g.fill(g.valueBytes + 18)) }},
	{name: "one-sorted-set", measure: "ZCARD", write: func(g *generator) { g.sortedSet(g.fill(g.valueBytes + 10)) }},
	{name: "one-list", measure: "LLEN", write: func(g *generator) { g.list(g.fill(g.valueBytes + 2)) }},
	{name: "one-stream", measure: "XLEN", write: func(g *generator) { g.stream(g.fill(g.valueBytes + 12)) }},
}

// generator writes an RDB file. Keys and members come in no order, as from Redis's tables.
type generator struct {
	*rdb.Writer
	bytes, valueBytes int

	keys, length int // how many there are, and for one key how long it is
	lastKey      []byte
	values       int
	name, buf    []byte
}

func (b *bench) generate(kind snapshotKind, path string) (*generator, error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	g := &generator{Writer: rdb.NewWriter(file, rdb.Redis72), bytes: b.elements * b.valueBytes, valueBytes: b.valueBytes}
	g.SelectDB(0, 0, 0)
	kind.write(g)
	return g, errors.Join(g.Close(), file.Close())
}

func (g *generator) repeat(write func()) {
	for g.Offset() < int64(g.bytes) && g.Err() == nil {
		write()
	}
}

// fill is how many elements of a size make up the whole file.
func (g *generator) fill(elementBytes int) int {
	g.length = g.bytes / elementBytes
	return g.length
}

// mixed gives about the same number of bytes to each of its kinds of key.
func (g *generator) mixed() {
	kinds := []func(){
		func() { g.text(1) }, func() { g.text(20) }, func() { g.text(1000) },
		func() { g.hash(10) }, func() { g.hash(2000) }, func() { g.set(50) }, func() { g.set(1000) },
		func() { g.sortedSet(50) }, func() { g.sortedSet(5000) }, func() { g.list(1000) }, func() { g.stream(1000) },
	}
	written := make([]int64, len(kinds))
	g.repeat(func() {
		least := 0
		for i := range written {
			if written[i] < written[least] {
				least = i
			}
		}
		before := g.Offset()
		kinds[least]()
		written[least] += g.Offset() - before
	})
}

func scattered(i int) int { return shuffle(i, 1<<32-1, golden) }

// key starts a key. One in ten expires, a long time from now.
func (g *generator) key() {
	expireMs := int64(0)
	if g.keys++; g.keys%10 == 0 {
		expireMs = time.Now().AddDate(1, 0, 0).UnixMilli()
	}
	g.lastKey = appendID(append(g.lastKey[:0], "key:"...), scattered(g.keys))
	g.Key(g.lastKey, expireMs)
}

func (g *generator) value(size int) []byte {
	g.values++
	g.buf = appendValue(g.buf[:0], scattered(g.values), size)
	return g.buf
}

// member is short enough for Redis to pack, if the collection is small.
func (g *generator) member(elements int) []byte {
	if elements <= 128 {
		return g.value(min(g.valueBytes, 32))
	}
	return g.value(g.valueBytes)
}

func (g *generator) text(values int) {
	g.key()
	g.String(g.value(values * g.valueBytes))
}

func (g *generator) hash(fields int) {
	g.key()
	g.BeginHash(fields, 0, false)
	for i := range fields {
		g.name = appendID(append(g.name[:0], "field"...), i)
		g.Field(g.name, g.member(fields), 0)
	}
	g.End()
}

func (g *generator) set(members int) {
	g.key()
	g.BeginSet(members, false)
	for range members {
		g.Element(g.member(members))
	}
	g.End()
}

func (g *generator) sortedSet(members int) {
	g.key()
	g.BeginZSet(members)
	for i := range members {
		g.Scored(g.member(members), float64(members-i))
	}
}

func (g *generator) list(elements int) {
	g.key()
	g.BeginList(elements)
	for range elements {
		g.Element(g.member(elements))
	}
}

func (g *generator) stream(entries int) {
	const nodeBytes = 4096
	perNode := min(max(nodeBytes/g.valueBytes, 1), 100)
	g.key()
	g.BeginStream((entries + perNode - 1) / perNode)
	fields := [][]byte{[]byte("payload"), nil}
	for i := range entries {
		fields[1] = g.member(entries)
		g.Entry(rdb.StreamID{Ms: uint64(i + 1)}, fields, i%perNode == 0)
	}
	n := int64(entries)
	g.Counters(rdb.StreamCounters{Length: n, Added: n, FirstID: rdb.StreamID{Ms: 1}, LastID: rdb.StreamID{Ms: uint64(n)}}, 0)
}
