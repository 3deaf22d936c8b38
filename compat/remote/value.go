package remote

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// Kind is a reply's type: its first byte on the wire, where that tells it apart.
type Kind byte

// The kinds of reply. RESP2's two nulls are kept apart from RESP3's.
const (
	Status    Kind = '+'
	Error     Kind = '-'
	Int       Kind = ':'
	Bulk      Kind = '$'
	Array     Kind = '*'
	Null      Kind = '_'
	Double    Kind = ','
	Bool      Kind = '#'
	BigNumber Kind = '('
	Verbatim  Kind = '='
	Map       Kind = '%'
	Set       Kind = '~'
	Push      Kind = '>'
	NullBulk  Kind = 'b'
	NullArray Kind = 'a'
)

// maxDepth bounds the nesting of a reply, and so the reader's stack.
const maxDepth = 256

// Value is one reply.
type Value struct {
	Kind  Kind
	Text  string  // a scalar's text as it was sent, numbers included
	Items []Value // an aggregate's elements; a map's keys and values alternate
}

// Int returns the number that v's text spells, or 0.
func (v Value) Int() int64 {
	n, _ := strconv.ParseInt(v.Text, 10, 64)
	return n
}

// IsNull reports whether v is a null of either protocol.
func (v Value) IsNull() bool { return v.Kind == Null || v.Kind == NullBulk || v.Kind == NullArray }

// IsAggregate reports whether v is an array, map, set or push.
func (v Value) IsAggregate() bool {
	return v.Kind == Array || v.Kind == Map || v.Kind == Set || v.Kind == Push
}

// Leaves returns the texts of the scalars in v, in order.
func (v Value) Leaves() []string { return v.appendLeaves(nil) }

func (v Value) appendLeaves(dst []string) []string {
	if !v.IsAggregate() {
		return append(dst, v.Text)
	}
	for _, item := range v.Items {
		dst = item.appendLeaves(dst)
	}
	return dst
}

// Equal reports whether v and w were the same bytes on the wire.
func (v Value) Equal(w Value) bool { return Compare(v, w) == 0 }

// Compare orders replies by kind, then text, then elements.
func Compare(v, w Value) int {
	if v.Kind != w.Kind {
		return int(v.Kind) - int(w.Kind)
	}
	if c := strings.Compare(v.Text, w.Text); c != 0 {
		return c
	}
	return slices.CompareFunc(v.Items, w.Items, Compare)
}

// Sorted returns v with its elements in order, moving them in groups of the
// given size: 2 keeps each field beside its value.
func (v Value) Sorted(group int) Value {
	groups := slices.Collect(slices.Chunk(v.Items, group))
	slices.SortFunc(groups, func(a, b []Value) int { return slices.CompareFunc(a, b, Compare) })
	v.Items = slices.Concat(groups...)
	return v
}

// Read reads one reply.
func Read(r *bufio.Reader) (Value, error) { return read(r, 0) }

func read(r *bufio.Reader, depth int) (Value, error) {
	if depth > maxDepth {
		return Value{}, fmt.Errorf("reply nested more than %d deep", maxDepth)
	}
	kind, line, n, err := ReadHeader(r)
	v := Value{Kind: kind}
	switch {
	case err != nil:
	case kind == Bulk || kind == Verbatim:
		v.Text, err = readPayload(r, n)
	case v.IsAggregate():
		v.Items = make([]Value, 0, min(n, 1024))
		for ; n > 0 && err == nil; n-- {
			var item Value
			item, err = read(r, depth+1)
			v.Items = append(v.Items, item)
		}
	default:
		v.Text = string(line)
	}
	return v, err
}

// ReadHeader reads a reply's first line. It returns a scalar's text, which is
// valid until the next read, or how many bytes or replies follow.
func ReadHeader(r *bufio.Reader) (kind Kind, text []byte, n int, err error) {
	line, err := r.ReadSlice('\n')
	if err == bufio.ErrBufferFull {
		line = bytes.Clone(line)
		var rest []byte
		rest, err = r.ReadBytes('\n')
		line = append(line, rest...)
	}
	if err != nil {
		return 0, nil, 0, err
	}
	if len(line) < 3 || line[len(line)-2] != '\r' {
		return 0, nil, 0, fmt.Errorf("malformed reply line %.80q", line)
	}
	kind, text = Kind(line[0]), line[1:len(line)-2]
	switch kind {
	case Status, Error, Int, Null, Double, Bool, BigNumber:
		return kind, text, 0, nil
	case Bulk, Verbatim, Array, Map, Set, Push:
	default:
		return 0, nil, 0, fmt.Errorf("unknown reply type in %.80q", line)
	}
	length, err := strconv.ParseInt(string(text), 10, 32)
	switch {
	case length == -1 && kind == Bulk:
		return NullBulk, nil, 0, nil
	case length == -1 && kind == Array:
		return NullArray, nil, 0, nil
	case err != nil || length < 0:
		return 0, nil, 0, fmt.Errorf("bad length in reply line %.80q", line)
	case kind == Map:
		length *= 2
	}
	return kind, nil, int(length), nil
}

func readPayload(r *bufio.Reader, n int) (string, error) {
	var text strings.Builder
	for text.Len() < n {
		piece, err := r.Peek(min(n-text.Len(), r.Size()))
		if err != nil {
			return "", io.ErrUnexpectedEOF
		}
		text.Write(piece)
		_, _ = r.Discard(len(piece)) // Cannot fail: the bytes are buffered.
	}
	if end, _ := r.Peek(2); string(end) != "\r\n" {
		return "", fmt.Errorf("string of %d bytes is followed by %q", n, end)
	}
	_, err := r.Discard(2)
	return text.String(), err
}
