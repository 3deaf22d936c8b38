package kv

import (
	"errors"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/cairndb/cairn/codec"
)

// disk reads whole rows from Pebble or a snapshot of it. A failure unwinds the transaction.
// The bytes that it visits hold only during the visit.
type disk struct{ pebble.Reader }

var pointRead = pebble.IterOptions{UseL6Filters: true}

var rowKeys = sync.Pool{New: func() any { return new([]byte) }}

// get visits the value of one row, if it exists.
func (d disk) get(section, key []byte, visit func(value []byte)) bool {
	// Reader.Get would skip the bottom level's filters, where most rows are.
	iter, err := d.NewIter(&pointRead)
	must(err)
	defer closeIter(iter)
	buf := rowKeys.Get().(*[]byte)
	defer rowKeys.Put(buf)
	*buf = append(append((*buf)[:0], section...), codec.StoredKey(key)...)
	if !iter.SeekPrefixGE(*buf) {
		return false
	}
	_, value := d.row(section, iter)
	visit(value)
	return true
}

// scan visits the rows of a section whose stored keys start with prefix and are not below from,
// until visit returns false. It never steps past that row.
func (d disk) scan(section, prefix, from []byte, visit func(key, value []byte) bool) {
	d.skipScan(section, prefix, from, func([]byte) []byte { return nil }, visit)
}

// skipScan is scan, but after each row it asks skip for a later stored key to go on from, or nil for the next row.
func (d disk) skipScan(section, prefix, from []byte, skip func(stored []byte) []byte, visit func(key, value []byte) bool) {
	section = section[:len(section):len(section)]
	span := codec.PrefixSpan(append(section, prefix...))
	iter, err := d.NewIter(&pebble.IterOptions{LowerBound: span.Start, UpperBound: span.End})
	must(err)
	defer closeIter(iter)
	for ok := iter.SeekGE(append(section, from...)); ok && visit(d.row(section, iter)); {
		if later := skip(iter.Key()[len(section):]); later != nil {
			ok = iter.SeekGE(append(section, later...))
		} else {
			ok = iter.Next()
		}
	}
}

// closeIter also reports the error that ended the iteration.
func closeIter(iter *pebble.Iterator) { must(iter.Close()) }

func (d disk) row(section []byte, iter *pebble.Iterator) (key, value []byte) {
	raw, err := iter.ValueAndErr()
	must(err)
	return d.decode(section, iter.Key()[len(section):], raw)
}

func (d disk) decode(section, stored, raw []byte) (key, value []byte) {
	key, value, err := codec.DecodeRow(stored, raw, func(dst []byte, part int) ([]byte, error) {
		data, closer, err := d.Get(codec.PartKey(codec.PartPrefix(section, stored), part))
		if errors.Is(err, pebble.ErrNotFound) {
			err = damaged("a long row lacks a part")
		}
		if err != nil {
			return nil, err
		}
		dst = append(dst, data...)
		return dst, closer.Close()
	})
	must(err)
	return key, value
}

func commonPrefix(a, b []byte) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

// clip returns as much of key as a row is sure to be ordered by.
func clip(key []byte) []byte { return key[:min(len(key), codec.MaxKey)] }
