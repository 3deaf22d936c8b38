package rdb

import (
	"encoding/binary"
	"io"
	"math"
	"sync"

	"github.com/cairndb/cairn/compat/num"
)

// Writer writes a file or a payload. Its methods follow the format, so every count comes before what it counts, and
// must be right. The version has to hold the data. After a failed write the rest is dropped, and Err tells.
type Writer struct {
	// Compress packs with LZF each string that is given whole and gets shorter by it.
	Compress bool
	// NoChecksum writes zero in place of the checksum, as Redis does with rdbchecksum off.
	NoChecksum bool

	out     io.Writer
	version Version
	payload bool
	buf     []byte
	flushed int64
	crc     uint64
	err     error

	key      []byte // waits for its value's encoding, which comes first
	encoding byte
	earliest int64 // of a hash's expiries
	pack     listpackBuilder
	node     nodeBuilder
	lzf      *lzfTable
	packed   []byte
}

// flushBytes is how much a Writer gathers before it writes.
const flushBytes = 256 << 10

var lzfTables = sync.Pool{New: func() any { return new(lzfTable) }}

// NewWriter starts a file of a Writable version.
func NewWriter(out io.Writer, version Version) *Writer {
	return &Writer{out: out, version: version, buf: []byte(version.header())}
}

// Version is the version that is being written.
func (w *Writer) Version() Version { return w.version }

// Offset is how many bytes have been given so far.
func (w *Writer) Offset() int64 { return w.flushed + int64(len(w.buf)) }

// Err returns the first error in writing.
func (w *Writer) Err() error { return w.err }

// Close writes the end and the checksum. It leaves the underlying writer open.
func (w *Writer) Close() error {
	if w.payload {
		w.buf = binary.LittleEndian.AppendUint16(w.buf, uint16(w.version))
	} else {
		w.buf = append(w.buf, opEnd)
	}
	w.sum()
	w.int64(int64(w.crc))
	w.send(w.buf)
	w.buf = nil
	if w.lzf != nil {
		lzfTables.Put(w.lzf)
		w.lzf = nil
	}
	return w.err
}

func (w *Writer) sum() {
	if !w.NoChecksum {
		w.crc = updateCRC(w.crc, w.buf)
	}
}

func (w *Writer) send(data []byte) {
	if w.flushed += int64(len(data)); w.err == nil {
		_, w.err = w.out.Write(data)
	}
}

// spill writes the buffer if it is full.
func (w *Writer) spill() {
	if len(w.buf) >= flushBytes {
		w.sum()
		w.send(w.buf)
		w.buf = w.buf[:0]
	}
}

func (w *Writer) raw(data []byte) {
	for len(data) > flushBytes {
		w.raw(data[:flushBytes])
		data = data[flushBytes:]
	}
	w.buf = append(w.buf, data...)
	w.spill()
}

func (w *Writer) length(n uint64) {
	switch {
	case n < 1<<6:
		w.buf = append(w.buf, byte(n))
	case n < 1<<14:
		w.buf = append(w.buf, 0x40|byte(n>>8), byte(n))
	case n <= math.MaxUint32:
		w.buf = binary.BigEndian.AppendUint32(append(w.buf, length32), uint32(n))
	default:
		w.buf = binary.BigEndian.AppendUint64(append(w.buf, length64), n)
	}
}

func (w *Writer) count(n int) { w.length(uint64(n)) }

func (w *Writer) int64(n int64) { w.buf = binary.LittleEndian.AppendUint64(w.buf, uint64(n)) }

func (w *Writer) text(data []byte) {
	const longestInt32, shortestPacked = len("-2147483648"), 32
	if len(data) <= longestInt32 && w.number(data) || w.Compress && len(data) >= shortestPacked && w.compressed(data) {
		w.spill()
		return
	}
	w.count(len(data))
	w.raw(data)
}

func (w *Writer) number(data []byte) bool {
	n, ok := num.ParseInt(data)
	switch {
	case !ok || n != int64(int32(n)):
		return false
	case n == int64(int8(n)):
		w.buf = append(w.buf, stringInt8, byte(n))
	case n == int64(int16(n)):
		w.buf = binary.LittleEndian.AppendUint16(append(w.buf, stringInt16), uint16(n))
	default:
		w.buf = binary.LittleEndian.AppendUint32(append(w.buf, stringInt32), uint32(n))
	}
	return true
}

func (w *Writer) compressed(data []byte) bool {
	const leastGain = 8
	if w.lzf == nil {
		w.lzf = lzfTables.Get().(*lzfTable)
	}
	if w.packed = w.lzf.pack(w.packed[:0], data); len(w.packed) > len(data)-leastGain {
		return false
	}
	w.buf = append(w.buf, stringLZF)
	w.count(len(w.packed))
	w.count(len(data))
	w.raw(w.packed)
	return true
}

// Aux writes a fact about the file.
func (w *Writer) Aux(name, value string) {
	w.buf = append(w.buf, opAux)
	w.text([]byte(name))
	w.text([]byte(value))
}

// Function writes a library's source.
func (w *Writer) Function(source []byte) {
	w.buf = append(w.buf, opFunction)
	w.text(source)
}

// SelectDB starts the keys of a database. Redis sizes its tables by the counts, which need not be exact.
func (w *Writer) SelectDB(db int, keys, expiring int64) {
	w.buf = append(w.buf, opSelectDB)
	w.count(db)
	w.buf = append(w.buf, opResizeDB)
	w.length(uint64(keys))
	w.length(uint64(expiring))
}

// Key names the value that follows, and gives its expiry or 0.
func (w *Writer) Key(name []byte, expireMs int64) {
	if w.key = append(w.key[:0], name...); expireMs != 0 {
		w.buf = append(w.buf, opExpireMs)
		w.int64(expireMs)
	}
}

func (w *Writer) begin(encoding byte) {
	if w.encoding, w.buf = encoding, append(w.buf, encoding); !w.payload {
		w.text(w.key)
	}
}

// String writes a string value.
func (w *Writer) String(value []byte) {
	w.begin(encString)
	w.text(value)
}

// BeginString starts a string value that is given by Piece.
func (w *Writer) BeginString(size int) {
	w.begin(encString)
	w.count(size)
}

// Piece writes the next bytes of a string.
func (w *Writer) Piece(piece []byte) { w.raw(piece) }

// Redis picks the encoding of a collection as it loads one, by its own limits, and keeps the order of a small one.
// There are two exceptions, which verbatim avoids by writing a listpack: it sorts the integers that a set starts
// with, and reverses the fields of a hash that expire together. A verbatim collection is held until End.

// BeginList starts a list that is given by Element.
func (w *Writer) BeginList(elements int) {
	w.begin(encList)
	w.count(elements)
}

// BeginSet starts a set that is given by Element, and then needs End.
func (w *Writer) BeginSet(members int, verbatim bool) {
	if verbatim {
		w.begin(encSetListpack)
		w.pack.reset()
		return
	}
	w.begin(encSet)
	w.count(members)
}

// Element writes an element of a list or a member of a set.
func (w *Writer) Element(element []byte) {
	if w.encoding == encSetListpack {
		w.pack.text(element)
	} else {
		w.text(element)
	}
}

// BeginZSet starts a sorted set that is given by Scored. Redis loads it fastest from the highest score down.
func (w *Writer) BeginZSet(members int) {
	w.begin(encZSet)
	w.count(members)
}

// Scored writes a member of a sorted set.
func (w *Writer) Scored(member []byte, score float64) {
	w.text(member)
	w.int64(int64(math.Float64bits(score)))
}

// BeginHash starts a hash that is given by Field, and then needs End. earliestMs is the first expiry of a field, or 0.
// The fields of a verbatim hash come in the order of their expiry, and those with none last.
func (w *Writer) BeginHash(fields int, earliestMs int64, verbatim bool) {
	switch w.earliest = earliestMs; {
	case earliestMs == 0:
		w.begin(encHash)
	case w.version == Valkey:
		w.begin(encHashExpiryDraft)
	case verbatim:
		w.begin(encHashExpiryListpack)
		w.int64(earliestMs)
		w.pack.reset()
		return
	default:
		w.begin(encHashExpiry)
		w.int64(earliestMs)
	}
	w.count(fields)
}

// Field writes a field of a hash, with its expiry or 0.
func (w *Writer) Field(field, value []byte, expireMs int64) {
	switch {
	case w.encoding == encHashExpiryListpack:
		w.pack.text(field)
		w.pack.text(value)
		w.pack.int(expireMs)
		return
	case w.encoding == encHashExpiry && expireMs == 0:
		w.length(0)
	case w.encoding == encHashExpiry:
		w.length(uint64(expireMs - w.earliest + 1))
	}
	w.text(field)
	w.text(value)
	if w.encoding == encHashExpiryDraft {
		if expireMs == 0 {
			expireMs = -1
		}
		w.int64(expireMs)
	}
}

// End completes a set or a hash.
func (w *Writer) End() {
	if w.encoding == encSetListpack || w.encoding == encHashExpiryListpack {
		w.text(w.pack.finish())
	}
}
