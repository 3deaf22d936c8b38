package codec

import (
	"encoding/binary"
	"math"
	"strconv"
)

// StreamID names an entry of a stream.
type StreamID struct{ Ms, Seq uint64 }

// StreamIDSize is the length of a stored StreamID.
const StreamIDSize = 16

// Less reports whether id comes before other.
func (id StreamID) Less(other StreamID) bool {
	return id.Ms < other.Ms || id.Ms == other.Ms && id.Seq < other.Seq
}

// Next returns the id after this one, and false if there is none.
func (id StreamID) Next() (StreamID, bool) {
	if id.Seq < math.MaxUint64 {
		return StreamID{id.Ms, id.Seq + 1}, true
	}
	return StreamID{id.Ms + 1, 0}, id.Ms < math.MaxUint64
}

// Previous returns the id before this one, and false if there is none.
func (id StreamID) Previous() (StreamID, bool) {
	if id.Seq > 0 {
		return StreamID{id.Ms, id.Seq - 1}, true
	}
	return StreamID{id.Ms - 1, math.MaxUint64}, id.Ms > 0
}

// AppendDecimal appends the id as clients see it.
func (id StreamID) AppendDecimal(dst []byte) []byte {
	return strconv.AppendUint(append(strconv.AppendUint(dst, id.Ms, 10), '-'), id.Seq, 10)
}

// AppendStreamID appends an id in bytes that sort as it does.
func AppendStreamID(dst []byte, id StreamID) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, id.Ms), id.Seq)
}

// StreamIDAtEnd decodes the id that b ends in.
func StreamIDAtEnd(b []byte) StreamID {
	b = b[len(b)-StreamIDSize:]
	return StreamID{binary.BigEndian.Uint64(b), binary.BigEndian.Uint64(b[8:])}
}

// A stream's payload is its object, its last serial number, and its header.
const (
	StreamSerialAt = 8
	StreamHeaderAt = 16
	// MaxStreamHeaderSize is the most that AppendStreamHeader appends.
	MaxStreamHeaderSize = 15 * binary.MaxVarintLen64
)

// StreamHeader is a stream's own counters.
type StreamHeader struct {
	LastID, MaxDeleted StreamID
	Added              int64 // entries, ever
	Node               StreamNode
	// Receipts are kept for ReceiptSeconds, and at most ReceiptLimit for each producer.
	ReceiptSeconds, ReceiptLimit int64
	ReceiptsAdded, Duplicates    int64
}

// StreamNode describes the node that Redis would have put the last entry in.
// Nodes are not how Cairn stores entries, but approximate trimming shows where they end.
type StreamNode struct {
	Number, Entries, Bytes int64
	First                  StreamID
	Names                  uint64 // a hash of the first entry's field names
}

func appendUvarints(dst []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		dst = binary.AppendUvarint(dst, n)
	}
	return dst
}

func (d *decoder) int64() int64 { return int64(d.uvarint()) }

func (d *decoder) streamID() StreamID { return StreamID{d.uvarint(), d.uvarint()} }

// AppendStreamHeader appends the end of a stream's payload.
func AppendStreamHeader(dst []byte, h *StreamHeader) []byte {
	n := &h.Node
	return appendUvarints(dst, h.LastID.Ms, h.LastID.Seq, h.MaxDeleted.Ms, h.MaxDeleted.Seq, uint64(h.Added),
		uint64(n.Number), uint64(n.Entries), uint64(n.Bytes), n.First.Ms, n.First.Seq, n.Names,
		uint64(h.ReceiptSeconds), uint64(h.ReceiptLimit), uint64(h.ReceiptsAdded), uint64(h.Duplicates))
}

// DecodeStreamHeader is the inverse of AppendStreamHeader.
func DecodeStreamHeader(data []byte) (StreamHeader, error) {
	d := decoder{rest: data}
	h := StreamHeader{
		d.streamID(), d.streamID(), d.int64(),
		StreamNode{d.int64(), d.int64(), d.int64(), d.streamID(), d.uvarint()},
		d.int64(), d.int64(), d.int64(), d.int64(),
	}
	return h, d.finish()
}

// AppendStreamEntry appends an entry's node, and its fields and values, which alternate.
func AppendStreamEntry(dst []byte, node int64, fields [][]byte) []byte {
	dst = appendUvarints(dst, uint64(node), uint64(len(fields)/2))
	for i := 0; i < len(fields); i += 2 {
		dst = AppendRecord(dst, fields[i], fields[i+1])
	}
	return dst
}

// SplitStreamEntry is the inverse of AppendStreamEntry. Each record is a field and its value.
func SplitStreamEntry(value []byte) (node int64, count int, records []byte) {
	d := decoder{rest: value}
	node, count = d.int64(), d.count()
	return node, count, d.rest
}

// StreamJobKind says what a StreamJob does to the ranks of its Trim.
type StreamJobKind uint8

// The kinds of job. Their values are stored.
const (
	NoStreamJob   StreamJobKind = iota
	DeliverJob                  // makes entries pending for a consumer
	RereadJob                   // counts another delivery of some of a consumer's pending entries
	DisownJob                   // removes the pending entries of a deleted consumer
	CutJob                      // removes entries
	CutPendingJob               // removes entries, from all pending lists too
	CutAckedJob                 // removes those entries that no group needs
)

// StreamJob is a change to any number of a stream's rows.
type StreamJob struct {
	Kind            StreamJobKind
	Group, Consumer uint64
	TimeMs          int64
}
