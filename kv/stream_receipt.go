package kv

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/cairndb/cairn/codec"
)

// Message names what a producer sent. The stream keeps a receipt for it: a row under this name,
// another in its producer's queue, and a third under its time.
//
// A receipt that has lapsed counts as absent. New ones clear a few of those away.
type Message struct{ Producer, Name []byte }

func (s Stream) receiptKey(m Message) []byte {
	return s.hold(append(codec.AppendProducer(s.blank(), codec.StreamReceipts, m.Producer), m.Name...))
}

func (s Stream) queuePrefix(producer []byte) []byte {
	return s.hold(codec.AppendProducer(s.blank(), codec.StreamReceiptQueues, producer))
}

func (s Stream) queueKey(m Message, r codec.Receipt) []byte {
	return s.hold(binary.BigEndian.AppendUint64(s.queuePrefix(m.Producer), r.Serial))
}

func (s Stream) receiptTimeKey(r codec.Receipt) []byte {
	return s.hold(codec.AppendStreamID(s.tagKey(codec.StreamReceiptTimes), StreamID{Ms: r.TimeMs, Seq: r.Serial}))
}

func (s Stream) receipt(m Message) (codec.Receipt, bool) {
	if value, ok := s.row(s.receiptKey(m)); ok {
		return decoded(codec.DecodeReceipt(value)), true
	}
	return codec.Receipt{}, false
}

// oldestLiveMs is the earliest time of a receipt that has not lapsed.
func (s Stream) oldestLiveMs() uint64 {
	return uint64(max(s.r.tx.Now()-1000*s.Header().ReceiptSeconds+1, 0))
}

// Recall returns the entry that a message became, if the stream remembers it.
func (s Stream) Recall(m Message) (StreamID, bool) {
	if !s.Exists() {
		return StreamID{}, false
	}
	r, ok := s.receipt(m)
	return r.ID, ok && r.TimeMs >= s.oldestLiveMs()
}

// NewReceipt is a receipt that is ready to be kept.
type NewReceipt struct {
	message   Message
	receipt   codec.Receipt
	displaced []Message
}

// PrepareReceipt reads all that KeepReceipt needs. The receipt ages from the time in id, or from fromMs if that is later.
func (s Stream) PrepareReceipt(m Message, id StreamID, fromMs int64) NewReceipt {
	n := NewReceipt{message: m, receipt: codec.Receipt{ID: id, TimeMs: max(id.Ms, uint64(fromMs))}}
	if _, exists := s.receipt(m); exists {
		n.displaced = append(n.displaced, m)
	} else if from, to := s.rowsUnder(s.queuePrefix(m.Producer)); int64(to-from) >= s.Header().ReceiptLimit {
		_, name := s.rowOfRank(from)
		n.displaced = append(n.displaced, Message{m.Producer, bytes.Clone(name)})
	}
	const maxCleared = 2
	from, to := s.lapsedReceipts()
	for rank := from; rank < min(to, from+maxCleared); rank++ {
		_, key := s.rowOfRank(rank)
		n.displaced = append(n.displaced, splitMessage(key))
	}
	for _, old := range n.displaced {
		r, _ := s.receipt(old)
		s.loadPath(s.queueKey(old, r))
		s.loadPath(s.receiptTimeKey(r))
	}
	n.receipt.Serial = s.nextSerial()
	s.loadPath(s.queueKey(m, n.receipt))
	s.loadPath(s.receiptTimeKey(n.receipt))
	return n
}

func splitMessage(key []byte) Message {
	producer, name, err := codec.SplitProducer(bytes.Clone(key))
	must(err)
	return Message{producer, name}
}

// lapsedReceipts returns their ranks under StreamReceiptTimes. The live ones fill the rest of the tree.
func (s Stream) lapsedReceipts() (from, to int) {
	return s.rowsBefore(s.tagKey(codec.StreamReceiptTimes)), s.rowsBefore(s.receiptTimeKey(codec.Receipt{TimeMs: s.oldestLiveMs()}))
}

// KeepReceipt stores a receipt, in place of the producer's oldest if it has too many.
func (s Stream) KeepReceipt(n NewReceipt) {
	for _, old := range n.displaced {
		if r, ok := s.receipt(old); ok {
			keyLen := len(s.receiptKey(old))
			s.takeRow(s.receiptKey(old))
			s.removeRow(s.queueKey(old, r), len(old.Name))
			s.removeRow(s.receiptTimeKey(r), keyLen)
		}
	}
	m, r := n.message, n.receipt
	r.Serial = s.takeSerial()
	var buf [codec.MaxStreamValueSize]byte
	key := slices.Clone(s.receiptKey(m))
	s.insertRow(key, codec.AppendReceipt(buf[:0], r))
	s.insertRow(s.queueKey(m, r), m.Name)
	s.insertRow(s.receiptTimeKey(r), key)
	h := s.Header()
	h.ReceiptsAdded++
	s.SetHeader(&h)
}

// ClearReceipts forgets all receipts.
func (s Stream) ClearReceipts() {
	s.removeRows(s.rowsBefore(s.tagKey(codec.StreamReceipts)), s.r.length(orderTree))
}

// CountReceipts counts the receipts that have not lapsed, and their producers.
func (s Stream) CountReceipts() (receipts, producers int) {
	_, firstLive := s.lapsedReceipts()
	receipts = s.r.length(orderTree) - firstLive
	oldestLive := s.oldestLiveMs()
	from, to := s.rowsUnder(s.tagKey(codec.StreamReceiptQueues))
	for receipts > 0 && from < to {
		key, name := s.r.rowAt(orderTree, to-1)
		newest := Message{splitMessage(key).Producer, name}
		if r, _ := s.receipt(newest); r.TimeMs >= oldestLive {
			producers++
		}
		to = s.rowsBefore(s.queuePrefix(newest.Producer))
	}
	return receipts, producers
}
