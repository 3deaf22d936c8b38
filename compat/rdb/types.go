package rdb

// Type is a value's type, however it is encoded.
type Type uint8

// The types. A Module or an Array can only be skipped.
const (
	String Type = iota + 1
	List
	Set
	ZSet
	Hash
	Stream
	Array
	Module
)

// String is the name that TYPE gives, or "module".
func (t Type) String() string {
	return [...]string{"none", "string", "list", "set", "zset", "hash", "stream", "array", "module"}[t]
}

// Value describes a value that is about to be read.
type Value struct {
	Type Type
	// Verbatim marks a set or hash that Redis keeps just as it comes. It sorts no such set by number,
	// and no such hash by expiry.
	Verbatim bool
	// Module is the name of a module's type, such as "ReJSON-RL".
	Module string

	encoding byte
}

// Supported reports whether the value can be read, and not just skipped.
func (v Value) Supported() bool { return v.Type < Array }

// TypeName names the type for a message.
func (v Value) TypeName() string {
	if v.Type == Module {
		return "module type " + v.Module
	}
	return v.Type.String()
}

// RecordKind says what a Record is.
type RecordKind uint8

// The kinds of record. Size hints and cluster slots are passed over.
const (
	KeyRecord       RecordKind = iota + 1
	AuxRecord                  // a fact about the file, such as repl-id
	FunctionRecord             // a library of functions
	ModuleAuxRecord            // a module's own data, which has been skipped. Value.Module names it
)

// Record is one item of a file. It and its bytes hold until the next call of Next.
type Record struct {
	Kind   RecordKind
	Offset int64  // where it starts
	Name   []byte // of a key or an aux field
	Data   []byte // an aux field's value, or a library's source

	DB       int
	ExpireMs int64 // in Unix time, or 0 for never. An expiry at or before the epoch is given as 1
	Value    Value
}

// Visitor receives a value's contents. Bytes are borrowed until the method returns. An error ends the
// reading, and is returned inside an [Error].
//
// A collection may be empty, and then no method is called. Redis drops such a key from a file, and refuses it in
// RESTORE. It also refuses a repeated member or field, which the visitor has to notice.
type Visitor interface {
	// Piece gives the part of a string that starts at offset. It is called at least once. The string's size is
	// what the input claims, so it must not size an allocation. A string of up to PieceSize comes whole.
	Piece(piece []byte, offset, size int64) error
	// Element gives the next element of a list or member of a set.
	Element(element []byte) error
	// Scored gives a member of a sorted set, in no particular order. The score is never NaN.
	Scored(member []byte, score float64) error
	// Field gives a field of a hash. Its expiry is in Unix time, or 0 for never.
	Field(field, value []byte, expireMs int64) error
	StreamVisitor
}

// PieceSize is the length of every piece of a string but the last.
const PieceSize = 64 << 10

// StreamVisitor receives a stream, in this order:
//
//	Entry* Counters (Group Pending* (Consumer Owned*)* Released*)* [Idempotence Receipt* ReceiptCounts]
//
// Entries ascend, as do the ids of each run of Pending or Owned, and a group's Owned and Released are as many as
// its Pending. The visitor has to notice a repeated name, and an id that is not pending or is given out twice.
type StreamVisitor interface {
	Entry(e *StreamEntry) error
	Counters(c StreamCounters) error
	Group(g StreamGroup) error
	Pending(p StreamPending) error
	Consumer(c StreamConsumer) error
	// Owned gives a pending entry to the last consumer.
	Owned(id StreamID) error
	// Released names a pending entry that XNACK has handed back. They come in the order of their next delivery.
	Released(id StreamID) error
	// Idempotence says for how long, and how many for each producer, receipts are kept.
	Idempotence(seconds, limit int64) error
	// Receipt says which entry a producer's message became. Each producer's come oldest first.
	Receipt(producer, message []byte, id StreamID) error
	ReceiptCounts(added, duplicates int64) error
}

// StreamID names an entry of a stream.
type StreamID struct{ Ms, Seq uint64 }

func (id StreamID) less(other StreamID) bool {
	return id.Ms < other.Ms || id.Ms == other.Ms && id.Seq < other.Seq
}

// StreamEntry is an entry of a stream.
type StreamEntry struct {
	ID     StreamID
	Fields [][]byte // names and values alternate
	// Node is set on the first entry that is given of each node.
	Node *StreamNode
}

// StreamNode describes one of the listpacks that Redis keeps entries in.
type StreamNode struct {
	First          StreamID // it may have been deleted
	Names          [][]byte // of the first entry's fields
	Entries, Bytes int64    // with the deleted ones
}

// StreamCounters are a stream's own figures. Those that an old file lacks are what Redis makes of it.
type StreamCounters struct {
	Length, Added               int64
	FirstID, LastID, MaxDeleted StreamID
}

// StreamGroup is a consumer group.
type StreamGroup struct {
	Name        []byte
	LastID      StreamID
	EntriesRead int64 // -1 if unknown
}

// StreamPending is an entry that a group has delivered, and that is not yet acknowledged.
type StreamPending struct {
	ID                 StreamID
	TimeMs, Deliveries int64
}

// StreamConsumer is a member of a group.
type StreamConsumer struct {
	Name             []byte
	SeenMs, ActiveMs int64 // when it last asked for entries, and last got some (-1 for never)
}
