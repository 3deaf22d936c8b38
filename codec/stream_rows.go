package codec

import "encoding/binary"

// The first byte of a key in a stream's tree 1.
const (
	StreamGroups byte = iota + 1
	streamGroupRows
	StreamReceipts
	StreamReceiptQueues
	StreamReceiptTimes
)

// The byte that follows AppendGroupPrefix.
const (
	GroupConsumers byte = iota + 1
	GroupConsumerNames
	GroupPending
	GroupPendingByOwner
	GroupPendingByTime
)

// AppendGroupPrefix appends the prefix of all that belongs to a group.
func AppendGroupPrefix(dst []byte, group uint64) []byte {
	return binary.AppendUvarint(append(dst, streamGroupRows), group)
}

// StreamGroup is a consumer group.
type StreamGroup struct {
	Number      uint64
	LastID      StreamID
	EntriesRead int64 // -1 if unknown
}

// MaxStreamValueSize is the most that the value of a group, consumer, pending entry or receipt takes.
const MaxStreamValueSize = 4 * binary.MaxVarintLen64

// AppendStreamGroup appends the value of a group's row. Its length never changes, so it is rewritten in place.
func AppendStreamGroup(dst []byte, g StreamGroup) []byte {
	dst = binary.BigEndian.AppendUint64(binary.AppendUvarint(dst, g.Number), uint64(g.EntriesRead))
	return AppendStreamID(dst, g.LastID)
}

// DecodeStreamGroup is the inverse of AppendStreamGroup.
func DecodeStreamGroup(value []byte) (StreamGroup, error) {
	d := decoder{rest: value}
	number, fixed := d.uvarint(), d.take(8+StreamIDSize)
	if err := d.finish(); err != nil {
		return StreamGroup{}, err
	}
	return StreamGroup{number, StreamIDAtEnd(fixed), int64(binary.BigEndian.Uint64(fixed))}, nil
}

// StreamConsumer is a member of a group.
type StreamConsumer struct {
	Number           uint64
	SeenMs, ActiveMs int64 // when it last asked for entries, and last got some (-1 for never)
}

// AppendStreamConsumer appends the value of a consumer's row.
func AppendStreamConsumer(dst []byte, c StreamConsumer) []byte {
	return appendUvarints(dst, c.Number, uint64(c.SeenMs), uint64(c.ActiveMs+1))
}

// DecodeStreamConsumer is the inverse of AppendStreamConsumer.
func DecodeStreamConsumer(value []byte) (StreamConsumer, error) {
	d := decoder{rest: value}
	c := StreamConsumer{d.uvarint(), d.int64(), d.int64() - 1}
	return c, d.finish()
}

// Pending is an entry that a group has delivered, and that is not yet acknowledged.
type Pending struct {
	ID         StreamID
	Owner      uint64 // a consumer's number, or 0 once it has been handed back
	TimeMs     int64  // of the last delivery
	Deliveries int64
	Serial     uint64 // orders those of one time
}

// AppendPending appends the value of a pending entry's row, whose key ends in the id.
func AppendPending(dst []byte, p Pending) []byte {
	return appendUvarints(dst, p.Owner, uint64(p.TimeMs), uint64(p.Deliveries), p.Serial)
}

// DecodePending is the inverse of AppendPending.
func DecodePending(id StreamID, value []byte) (Pending, error) {
	d := decoder{rest: value}
	p := Pending{id, d.uvarint(), d.int64(), d.int64(), d.uvarint()}
	return p, d.finish()
}

// AppendPendingTime appends what orders a pending entry by time. Those without an owner come first.
func AppendPendingTime(dst []byte, p Pending) []byte {
	return AppendStreamID(dst, StreamID{uint64(p.TimeMs) + min(p.Owner, 1), p.Serial})
}

// Receipt records which entry a producer's message became, so that a repeat of it adds no other.
type Receipt struct {
	ID     StreamID
	TimeMs uint64
	Serial uint64
}

// AppendProducer appends the prefix of a producer's rows among StreamReceipts or StreamReceiptQueues.
func AppendProducer(dst []byte, tag byte, producer []byte) []byte {
	return append(append(binary.AppendUvarint(append(dst, tag), uint64(len(producer))), producer...), 0)
}

// SplitProducer returns the producer in a key that starts with AppendProducer, and the rest of the key.
func SplitProducer(key []byte) (producer, rest []byte, err error) {
	d := decoder{rest: key}
	d.byte()
	producer = d.take(d.uvarint())
	if d.byte() != 0 || d.failed {
		return nil, nil, ErrMalformed
	}
	return producer, d.rest, nil
}

// AppendReceipt appends the value of a receipt's row.
func AppendReceipt(dst []byte, r Receipt) []byte {
	return appendUvarints(dst, r.ID.Ms, r.ID.Seq, r.TimeMs, r.Serial)
}

// DecodeReceipt is the inverse of AppendReceipt.
func DecodeReceipt(value []byte) (Receipt, error) {
	d := decoder{rest: value}
	r := Receipt{d.streamID(), d.uvarint(), d.uvarint()}
	return r, d.finish()
}
