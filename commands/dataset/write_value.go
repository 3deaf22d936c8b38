package dataset

import (
	"github.com/cairndb/cairn/compat/rdb"
	"github.com/cairndb/cairn/kv"
)

// need is what a value asks of the format.
type need struct {
	version rdb.Version
	reason  string
	// statistics is set if an older version would lose only figures that XINFO shows.
	statistics bool
}

// needOf reads little beyond a key's row: a hash's first deadline, and two counts for each of a stream's groups.
func needOf(k kv.Key) need {
	switch k.Kind() {
	case kv.KindHash:
		if (kv.Hash{Key: k}).FirstFieldDeadline() != kv.NoDeadline {
			return need{version: rdb.Redis74, reason: "fields that expire"}
		}
	case kv.KindStream:
		s := kv.Stream{Key: k}
		for i := range s.GroupCount() {
			if g := s.GroupAt(i); g.UnownedCount() > 0 {
				return need{version: rdb.Redis88, reason: "entries that XNACK has handed back"}
			}
		}
		h := s.Header()
		if h.ReceiptSeconds != DefaultReceiptSeconds || h.ReceiptLimit != DefaultReceiptLimit {
			return need{version: rdb.Redis86, reason: "its own IDMP-DURATION or IDMP-MAXSIZE"}
		}
		for range s.Producers {
			return need{version: rdb.Redis86, reason: "the receipts of XADD with IDMP"}
		}
		if h.ReceiptsAdded != 0 || h.Duplicates != 0 {
			return need{version: rdb.Redis86, statistics: true}
		}
	}
	return need{version: rdb.Redis72}
}

// valueWriter writes keys' values. It is the rdb.Visitor for all but streams.
type valueWriter struct {
	rdb.Discard
	w *rdb.Writer
}

func (v *valueWriter) write(k kv.Key) error {
	w := v.w
	switch k.Kind() {
	case kv.KindString:
		s := kv.String{Key: k}
		// Only a string that is given whole can be compressed.
		const maxWholeBytes = 256 << 10
		if k.Packed() || w.Compress && s.Len() <= maxWholeBytes {
			w.String(s.Bytes())
			return w.Err()
		}
		w.BeginString(s.Len())
	case kv.KindList:
		w.BeginList(kv.List{Key: k}.Len())
	case kv.KindSet:
		s := kv.Set{Key: k}
		w.BeginSet(s.Len(), !s.Integers() && fitsListpack(k))
	case kv.KindZSet:
		w.BeginZSet(kv.ZSet{Key: k}.Len())
	case kv.KindHash:
		h := kv.Hash{Key: k}
		earliest := h.FirstFieldDeadline()
		w.BeginHash(h.Len(), earliest, earliest != kv.NoDeadline && fitsListpack(k))
	case kv.KindStream:
		v.writeStream(kv.Stream{Key: k})
		return w.Err()
	}
	if err := Visit(k, v); err != nil {
		return err
	}
	w.End()
	return w.Err()
}

// fitsListpack reports whether Redis would keep a set or hash in a listpack by default. A packed one has few enough elements.
func fitsListpack(k kv.Key) bool {
	const maxElementBytes = 64
	fits := k.Packed()
	if fits && k.Kind() == kv.KindSet {
		kv.Set{Key: k}.All()(func(member []byte) bool {
			fits = len(member) <= maxElementBytes
			return fits
		})
	} else if fits {
		kv.Hash{Key: k}.All()(func(field, value []byte) bool {
			fits = max(len(field), len(value)) <= maxElementBytes
			return fits
		})
	}
	return fits
}

func (v *valueWriter) Piece(piece []byte, _, _ int64) error {
	v.w.Piece(piece)
	return v.w.Err()
}

func (v *valueWriter) Element(element []byte) error {
	v.w.Element(element)
	return v.w.Err()
}

func (v *valueWriter) Scored(member []byte, score float64) error {
	v.w.Scored(member, score)
	return v.w.Err()
}

func (v *valueWriter) Field(field, value []byte, expireMs int64) error {
	v.w.Field(field, value, expireMs)
	return v.w.Err()
}
