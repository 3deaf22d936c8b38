package codec

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
)

const (
	// MaxKey is the longest key within a section that is stored as it is.
	MaxKey = 2048
	// PartSize is the most that one row holds of a value.
	PartSize = 72 << 10

	maxStoredKey = MaxKey + sha256.Size

	sectionKeys    = 2
	sectionExpiry  = 4
	sectionObjects = 6

	tagPlain = 0
	tagLong  = 1
)

// Span is the row keys from Start up to, but not including, End.
type Span struct{ Start, End []byte }

// SpacePrefix appends the prefix of all rows of a keyspace.
func SpacePrefix(dst []byte, space uint32) []byte {
	return binary.BigEndian.AppendUint32(dst, space)
}

// ManifestSection appends the prefix of the section whose only row, with an empty key, is the manifest.
func ManifestSection(dst []byte) []byte { return KeySection(dst, 0) }

// KeySection appends the prefix of a keyspace's key rows.
func KeySection(dst []byte, space uint32) []byte {
	return append(SpacePrefix(dst, space), sectionKeys)
}

// ExpirySection appends the prefix of a keyspace's expiry index.
func ExpirySection(dst []byte, space uint32) []byte {
	return append(SpacePrefix(dst, space), sectionExpiry)
}

// ObjectsPrefix appends the prefix of the rows of all objects of a keyspace.
func ObjectsPrefix(dst []byte, space uint32) []byte {
	return append(SpacePrefix(dst, space), sectionObjects)
}

// ObjectPrefix appends the prefix of all rows of an object.
func ObjectPrefix(dst []byte, space uint32, object uint64) []byte {
	return binary.BigEndian.AppendUint64(ObjectsPrefix(dst, space), object)
}

// ElementSection appends the prefix of the elements of one of an object's trees.
func ElementSection(dst []byte, space uint32, object uint64, tree uint8) []byte {
	return append(ObjectPrefix(dst, space, object), 4*tree)
}

// NodeSection appends the prefix of the index nodes and pages of one of an object's trees.
func NodeSection(dst []byte, space uint32, object uint64, tree uint8) []byte {
	return append(ObjectPrefix(dst, space, object), 4*tree+2)
}

// PartSection returns the prefix under which a section's long rows continue.
func PartSection(section []byte) []byte {
	parts := bytes.Clone(section)
	parts[len(parts)-1]++
	return parts
}

// PrefixSpan returns the keys that start with prefix, which must not be all 0xFF.
func PrefixSpan(prefix []byte) Span {
	end := bytes.Clone(prefix)
	for end[len(end)-1] == 0xFF {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	return Span{Start: prefix, End: end}
}

// StoredKey returns key as a row holds it: itself, or shortened if it is over MaxKey.
// Shortened keys keep their order, except among those that share MaxKey bytes.
func StoredKey(key []byte) []byte {
	if len(key) <= MaxKey {
		return key
	}
	digest := sha256.Sum256(key)
	return append(key[:MaxKey:MaxKey], digest[:]...)
}

// HasParts reports whether a row of these lengths continues in further rows.
func HasParts(keyLen, valueLen int) bool {
	return max(keyLen-MaxKey, 0)+valueLen > PartSize
}

// PartPrefix returns the prefix of the further rows of the row with this stored key.
func PartPrefix(section, stored []byte) []byte {
	prefix := append(PartSection(section), stored...)
	prefix = append(prefix, make([]byte, maxStoredKey-len(stored))...)
	return binary.BigEndian.AppendUint16(prefix, uint16(len(stored)))
}

// PartKey appends a part's number to its PartPrefix.
func PartKey(prefix []byte, part int) []byte {
	return binary.BigEndian.AppendUint32(prefix, uint32(part))
}

// AppendRowValue appends the stored value of a row: all of it, or a header and part 0.
func AppendRowValue(dst, key, value []byte) []byte { return AppendJoinedRowValue(dst, key, nil, value) }

// AppendJoinedRowValue is AppendRowValue for a value in two pieces, which may be too long to join.
func AppendJoinedRowValue(dst, key, head, tail []byte) []byte {
	if len(key) <= MaxKey && len(head)+len(tail) <= PartSize {
		return append(append(append(dst, tagPlain), head...), tail...)
	}
	dst = binary.AppendUvarint(append(dst, tagLong), uint64(max(len(key)-MaxKey, 0)))
	dst = binary.AppendUvarint(dst, uint64(len(head)+len(tail)))
	return AppendJoinedPart(dst, key, head, tail, 0)
}

// AppendPart appends one part of a long row. It appends nothing past the last.
func AppendPart(dst, key, value []byte, part int) []byte {
	return AppendJoinedPart(dst, key, nil, value, part)
}

// AppendJoinedPart is AppendPart for a value in two pieces.
func AppendJoinedPart(dst, key, head, tail []byte, part int) []byte {
	from, to := part*PartSize, (part+1)*PartSize
	for _, piece := range [3][]byte{key[min(len(key), MaxKey):], head, tail} {
		dst = append(dst, piece[min(max(from, 0), len(piece)):min(max(to, 0), len(piece))]...)
		from, to = from-len(piece), to-len(piece)
	}
	return dst
}

// RowLengths returns the lengths of a well-formed row's full key and value.
func RowLengths(stored, raw []byte) (keyLen, valueLen int) {
	if raw[0] == tagPlain {
		return len(stored), len(raw) - 1
	}
	d := decoder{rest: raw[1:]}
	return min(len(stored), MaxKey) + int(d.uvarint()), int(d.uvarint())
}

// RowKind says what a row holds.
type RowKind uint8

// The kinds of row.
const (
	OtherRow   RowKind = iota // of the expiry index, or a further part of a long row
	KeyRow                    // a key, or the manifest
	ElementRow                // an element of a tree
	NodeRow                   // an index node or a page
	ObjectRow                 // an object's bare prefix, under which nothing is stored
)

// SplitRowKey says what a well-formed row key is for, and cuts it after its section's prefix.
func SplitRowKey(key []byte) (kind RowKind, section, stored []byte) {
	const spaceSize, objectEnd = 4, 13
	end := spaceSize + 1
	switch {
	case key[spaceSize] == sectionKeys:
		kind = KeyRow
	case key[spaceSize] != sectionObjects:
	case len(key) == objectEnd:
		kind, end = ObjectRow, objectEnd
	default:
		kind, end = [4]RowKind{ElementRow, OtherRow, NodeRow, OtherRow}[key[objectEnd]%4], objectEnd+1
	}
	return kind, key[:end:end], key[end:]
}

// NodesOf appends the prefix of the index nodes that go with a section of elements.
func NodesOf(dst, elements []byte) []byte {
	dst = append(dst, elements...)
	dst[len(dst)-1] += 2
	return dst
}

// DecodeRow returns a row's full key and value, which alias its arguments unless the row is long.
// It calls part for each further part that it needs, to have that appended to dst.
func DecodeRow(stored, raw []byte, part func(dst []byte, part int) ([]byte, error)) (key, value []byte, err error) {
	if len(raw) > 0 && raw[0] == tagPlain && len(stored) <= MaxKey {
		return stored, raw[1:], nil
	}
	const maxLength = 1 << 32
	d := decoder{rest: raw}
	tag, keyRest, valueLen := d.byte(), d.uvarint(), d.uvarint()
	if d.failed || tag != tagLong || keyRest > maxLength || valueLen > maxLength || (keyRest > 0) != (len(stored) > MaxKey) {
		return nil, nil, ErrMalformed
	}
	whole := append(bytes.Clone(stored[:min(len(stored), MaxKey)]), d.rest...)
	keyLen := min(len(stored), MaxKey) + int(keyRest)
	total := keyLen + int(valueLen)
	for i := 1; len(whole) < total; i++ {
		if cap(whole) < min(total, len(whole)+PartSize) {
			whole = append(make([]byte, 0, min(total, 16*max(len(whole), PartSize))), whole...)
		}
		before := len(whole)
		if whole, err = part(whole, i); err != nil {
			return nil, nil, err
		}
		if len(whole) == before {
			break
		}
	}
	if len(whole) != total {
		return nil, nil, ErrMalformed
	}
	return whole[:keyLen], whole[keyLen:], nil
}

// AppendTimed appends a key that sorts by time and then by name, as the expiry indexes use.
func AppendTimed(dst []byte, ms int64, name []byte) []byte {
	return append(binary.BigEndian.AppendUint64(dst, uint64(ms)), name...)
}

// SplitTimed is the inverse of AppendTimed.
func SplitTimed(key []byte) (ms int64, name []byte) {
	return int64(binary.BigEndian.Uint64(key)), key[8:]
}
