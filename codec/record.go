package codec

import (
	"encoding/binary"
	"math/bits"
)

// RecordSize is the encoded size of a record with these lengths.
func RecordSize(keyLen, valueLen int) int {
	return uvarintSize(keyLen) + uvarintSize(valueLen) + keyLen + valueLen
}

func uvarintSize(n int) int { return (bits.Len(uint(n)|1) + 6) / 7 }

// AppendRecord appends a key and value pair.
func AppendRecord(dst, key, value []byte) []byte {
	return append(append(AppendRecordHeader(dst, len(key), len(value)), key...), value...)
}

// AppendRecordHeader appends what comes before a record's key and value.
func AppendRecordHeader(dst []byte, keyLen, valueLen int) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(dst, uint64(keyLen)), uint64(valueLen))
}

// Record decodes the record at data[at:], and returns where the next one starts.
// The data must be well formed: see CountRecords.
func Record(data []byte, at int) (key, value []byte, next int) {
	keyLen, valueLen := int(data[at]), int(data[at+1])
	if keyLen|valueLen < 0x80 {
		at += 2
	} else {
		k, n := binary.Uvarint(data[at:])
		v, m := binary.Uvarint(data[at+n:])
		keyLen, valueLen, at = int(k), int(v), at+n+m
	}
	mid := at + keyLen
	next = mid + valueLen
	return data[at:mid:mid], data[mid:next:next], next
}

// CountRecords checks that data is a sequence of records, and counts them.
func CountRecords(data []byte) (int, error) {
	d := decoder{rest: data}
	count := 0
	for ; len(d.rest) > 0 && !d.failed; count++ {
		keyLen, valueLen := d.uvarint(), d.uvarint()
		d.take(keyLen)
		d.take(valueLen)
	}
	return count, d.finish()
}

// Link is an index node's summary of one child.
type Link struct {
	Count int64  // elements below
	Size  int64  // their bytes, as records
	ID    uint64 // of the child's row; 0 for a run of element rows
}

// AppendNodeHeader starts an index node.
func AppendNodeHeader(dst []byte, level uint8, nextID uint64) []byte {
	return binary.AppendUvarint(append(dst, level), nextID)
}

// AppendLink adds a child to an index node.
func AppendLink(dst, separator []byte, link Link) []byte {
	var buf [3 * binary.MaxVarintLen64]byte
	value := binary.AppendUvarint(buf[:0], uint64(link.Count))
	value = binary.AppendUvarint(value, uint64(link.Size))
	return AppendRecord(dst, separator, binary.AppendUvarint(value, link.ID))
}

// DecodeNode reads an index node's header, and returns its well-formed records and their number.
func DecodeNode(data []byte) (level uint8, nextID uint64, records []byte, count int, err error) {
	d := decoder{rest: data}
	level, nextID = d.byte(), d.uvarint()
	count, err = CountRecords(d.rest)
	if d.failed || err != nil || level == 0 || count == 0 {
		return 0, 0, nil, 0, ErrMalformed
	}
	return level, nextID, d.rest, count, nil
}

// DecodeLink reads the value of one of an index node's records.
func DecodeLink(value []byte) (Link, error) {
	d := decoder{rest: value}
	link := Link{Count: int64(d.uvarint()), Size: int64(d.uvarint()), ID: d.uvarint()}
	return link, d.finish()
}
