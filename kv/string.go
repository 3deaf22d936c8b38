package kv

import (
	"bytes"
	"encoding/binary"
	"iter"

	"github.com/cairndb/cairn/codec"
)

// String is a key as a string. A long one is a tree of full-sized chunks, keyed by their number.
// Chunks that were never anything but zeros are left out.
type String struct{ Key }

var zeros [16 << 10]byte

// chunkKey is valid until the next call.
func (s String) chunkKey(chunk int) []byte {
	tx := s.r.tx
	tx.keyBuf = binary.BigEndian.AppendUint32(tx.keyBuf[:0], uint32(chunk))
	return tx.keyBuf
}

// SetString makes the key a string, whatever it was.
func (k Key) SetString(value []byte, deadline int64) {
	r := k.r
	if deadline == KeepDeadline {
		deadline = r.e.deadline
	}
	if len(value) <= r.tx.store.layout.inlineBytes {
		r.replace(codec.Form(KindString), deadline, value)
		return
	}
	scratch := r.tx.scratchIn(r.db)
	String{scratch}.WriteAt(value, 0)
	scratch.SetDeadline(deadline)
	scratch.MoveTo(k)
}

// Len is the string's length.
func (s String) Len() int {
	if s.r.large() {
		return s.r.handle().Length
	}
	return s.r.e.valueLen()
}

// Bytes returns the whole value. That is free for a Packed string, and a copy otherwise.
func (s String) Bytes() []byte {
	if !s.r.large() {
		return s.r.e.value()
	}
	whole := make([]byte, s.Len())
	s.ReadAt(whole, 0)
	return whole
}

// Chunks yields the bytes [from, to) in pieces, which must not be modified.
func (s String) Chunks(from, to int) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		switch {
		case from >= to:
		case s.r.large():
			s.largeChunks(from, to, yield)
		default:
			s.r.tx.pause(0)
			yield(s.r.e.value()[from:to])
		}
	}
}

func (s String) largeChunks(at, to int, yield func([]byte) bool) {
	r := s.r
	size := r.handle().ChunkSize
	first, _ := r.tree(mainTree).countBefore(s.chunkKey(at / size))
	end, _ := r.tree(mainTree).countBefore(s.chunkKey((to-1)/size + 1))
	for rank := first; at < to; rank++ {
		// A gap may be long, and pausing is not possible while a chunk is in hand.
		next := to
		if rank < end {
			r.walk(mainTree, rank, rank+1, false, func(key, _ []byte) bool {
				next = int(binary.BigEndian.Uint32(key)) * size
				return false
			})
		}
		for ; at < next; at = min(next, at+len(zeros)) {
			r.tx.pause(len(zeros) / 16)
			if !yield(zeros[:min(len(zeros), next-at)]) {
				return
			}
		}
		// Then come the chunks that follow one another.
		more := true
		rank--
		r.walk(mainTree, rank+1, end, false, func(key, chunk []byte) bool {
			start := int(binary.BigEndian.Uint32(key)) * size
			if start > at {
				return false
			}
			rank++
			piece := chunk[at-start : min(size, to-start)]
			at += len(piece)
			more = yield(piece)
			return more
		})
		if !more {
			return
		}
	}
}

// Frozen returns the value as it is now, to be read once, after all of the command's changes.
// Reading a long one commits the command, so Journal must have been called by then.
func (s String) Frozen() iter.Seq[[]byte] {
	r := s.r
	if s.Len() <= r.tx.store.layout.streamBytes || !r.large() {
		value := s.Bytes()
		if !r.large() {
			value = bytes.Clone(value)
		}
		return func(yield func([]byte) bool) { yield(value) }
	}
	before := String{Key{r.frozen()}}
	return func(yield func([]byte) bool) {
		r.tx.finish()
		before.largeChunks(0, before.Len(), yield)
	}
}

// eachChunk cuts buf, which lies at off in the string, along the chunks.
func (s String) eachChunk(buf []byte, off, size int, visit func(key, piece []byte, within int)) {
	for len(buf) > 0 {
		n := min(len(buf), size-off%size)
		visit(s.chunkKey(off/size), buf[:n], off%size)
		buf, off = buf[n:], off+n
	}
}

// ReadAt fills buf with the bytes at off, and with zeros past the end.
func (s String) ReadAt(buf []byte, off int) {
	r := s.r
	if !r.large() {
		value := r.e.value()
		clear(buf[copy(buf, value[min(off, len(value)):]):])
		return
	}
	if len(buf) > shortElement { // Short reads are what readies a series of writes.
		r.tx.spend(len(buf))
	}
	s.eachChunk(buf, off, r.handle().ChunkSize, func(key, piece []byte, within int) {
		var p path
		if chunk, ok := r.tree(mainTree).find(&p, key); ok {
			copy(piece, chunk[within:])
		} else {
			clear(piece)
		}
	})
}

// WriteAt writes data at off. It creates the string, and extends it with zeros, as needed.
// Before several short writes, read each range with ReadAt.
func (s String) WriteAt(data []byte, off int) {
	r := s.r
	l := &r.tx.store.layout
	length := s.Len()
	end := max(length, off+len(data))
	switch {
	case r.large():
	case end <= l.inlineBytes:
		e := r.edit(end)
		r.assign(codec.Form(KindString), e.deadline, end)
		clear(e.value()[length:])
		copy(e.value()[off:], data)
		return
	default:
		old := bytes.Clone(r.e.value())
		r.makeLarge(KindString, codec.Handle{Length: end, ChunkSize: l.chunkBytes})
		s.writeChunks(old, 0)
	}
	h := r.handle()
	if !r.private && off%h.ChunkSize+len(data) > h.ChunkSize {
		s.eachChunk(data, off, h.ChunkSize, func(key, _ []byte, _ int) {
			var p path
			r.tree(mainTree).seekKey(&p, key)
		})
	}
	s.writeChunks(data, off)
	if h.Length != end {
		h.Length = end
		codec.AppendHandle(r.splice(0, codec.MaxHandleSize, codec.MaxHandleSize)[:0], h)
	}
	r.touch() // Even if only zeros fell into a gap.
}

func (s String) writeChunks(data []byte, off int) {
	r := s.r
	size := r.handle().ChunkSize
	s.eachChunk(data, off, size, func(key, piece []byte, within int) {
		r.writing(len(piece))
		var p path
		t := r.tree(mainTree)
		switch _, ok := t.find(&p, key); {
		case ok:
			copy(t.mutable(&p)[within:], piece)
		case bytes.Equal(piece, zeros[:len(piece)]):
		case len(piece) == size:
			t.insert(&p, key, piece)
		default:
			t.insert(&p, key, zeros[:size])
			t.find(&p, key)
			copy(t.mutable(&p)[within:], piece)
		}
	})
}
