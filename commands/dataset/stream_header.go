package dataset

import (
	"errors"
	"math"

	"github.com/zeebo/xxh3"

	"github.com/cairndb/cairn/codec"
	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/compat/rdb"
	"github.com/cairndb/cairn/kv"
)

// How a stream keeps receipts unless it is told otherwise, as none from before RDB version 13 can be.
const (
	DefaultReceiptSeconds = 100
	DefaultReceiptLimit   = 100
)

// HashFieldName extends a codec.StreamNode's Names, which start at 0, by the next name.
func HashFieldName(names uint64, name []byte) uint64 { return xxh3.HashSeed(name, names) }

// streamHeader gathers a stream's header from what an rdb.StreamVisitor is given, and has three of its methods.
type streamHeader struct{ kv.StreamHeader }

// noteEntry makes LastID and Node those of an entry.
func (h *streamHeader) noteEntry(e *rdb.StreamEntry) {
	h.LastID = kv.StreamID(e.ID)
	if n := e.Node; n != nil {
		h.Node = codec.StreamNode{Number: h.Node.Number + 1, Entries: n.Entries, Bytes: n.Bytes, First: kv.StreamID(n.First)}
		for _, name := range n.Names {
			h.Node.Names = HashFieldName(h.Node.Names, name)
		}
	}
}

func (h *streamHeader) Counters(c rdb.StreamCounters) error {
	h.LastID, h.MaxDeleted, h.Added = kv.StreamID(c.LastID), kv.StreamID(c.MaxDeleted), c.Added
	return h.Idempotence(DefaultReceiptSeconds, DefaultReceiptLimit)
}

func (h *streamHeader) Idempotence(seconds, limit int64) error {
	if seconds < 1 || seconds > settings.MaxIDMPDuration || limit < 1 || limit > settings.MaxIDMPSize {
		return errors.New("damaged data: a stream's IDMP-DURATION or IDMP-MAXSIZE is out of range")
	}
	h.ReceiptSeconds, h.ReceiptLimit = seconds, limit
	return nil
}

func (h *streamHeader) ReceiptCounts(added, duplicates int64) error {
	h.ReceiptsAdded, h.Duplicates = added, duplicates
	return nil
}

// deliveryTime is a pending entry's time, within the range that the store can order.
func deliveryTime(p rdb.StreamPending) int64 { return min(max(p.TimeMs, 0), math.MaxInt64-1) }
