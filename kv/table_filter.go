package kv

import (
	"encoding/binary"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/zeebo/xxh3"
)

// filterName is stored with each filter. A table whose filter has another name is read without it.
const filterName = "cairn.xxh3-bloom"

// filterPolicy is Pebble's Bloom filter, with so many bits for each key, over the keys' digests.
// A long key is then hashed quickly, and once for all tables.
type filterPolicy int

type digest [8]byte

func digestOf(key []byte) (d digest) {
	binary.LittleEndian.PutUint64(d[:], xxh3.Hash(key))
	return d
}

func (d *digest) mayBeIn(filter []byte) bool {
	return bloom.FilterPolicy(0).MayContain(pebble.TableFilter, filter, d[:])
}

// Name implements pebble.FilterPolicy.
func (filterPolicy) Name() string { return filterName }

// MayContain implements pebble.FilterPolicy.
func (filterPolicy) MayContain(_ pebble.FilterType, filter, key []byte) bool {
	d := digestOf(key)
	return d.mayBeIn(filter)
}

// NewWriter implements pebble.FilterPolicy.
func (p filterPolicy) NewWriter(kind pebble.FilterType) pebble.FilterWriter {
	return &filterWriter{FilterWriter: bloom.FilterPolicy(p).NewWriter(kind)}
}

type filterWriter struct {
	pebble.FilterWriter
	digest digest
}

func (w *filterWriter) AddKey(key []byte) {
	w.digest = digestOf(key)
	w.FilterWriter.AddKey(w.digest[:])
}
