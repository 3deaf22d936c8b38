package dataset

import (
	"errors"

	"github.com/cairndb/cairn/compat/rdb"
	"github.com/cairndb/cairn/kv"
)

var errRepeatedElement = errors.New("damaged data: a member or field is repeated")

// ReadValue reads the reader's current value into an empty scratch key, which stays missing if the value is an empty
// collection. After an error the key must not be used.
func ReadValue(r *rdb.Reader, scratch kv.Key) error {
	return r.ReadValue(&valueReader{value: r.Record().Value, streamReader: streamReader{s: kv.Stream{Key: scratch}}, key: scratch})
}

// valueReader is the rdb.Visitor that fills a key.
type valueReader struct {
	streamReader
	key   kv.Key
	value rdb.Value
}

func (v *valueReader) Piece(piece []byte, offset, _ int64) error {
	kv.String{Key: v.key}.WriteAt(piece, int(offset))
	return nil
}

func (v *valueReader) Element(element []byte) error {
	switch {
	case v.value.Type == rdb.List:
		kv.List{Key: v.key}.Push(kv.Tail, element)
		return nil
	case v.value.Verbatim:
		return mustBeNew(kv.Set{Key: v.key}.Append(element))
	}
	return mustBeNew(kv.Set{Key: v.key}.Add(element) == 1)
}

func (v *valueReader) Scored(member []byte, score float64) error {
	z := kv.ZSet{Key: v.key}
	before := z.Len()
	z.Put(member, score)
	return mustBeNew(z.Len() > before)
}

func (v *valueReader) Field(field, value []byte, expireMs int64) error {
	if v.value.Verbatim {
		return mustBeNew(kv.Hash{Key: v.key}.Append(field, value, expireMs))
	}
	return mustBeNew(kv.Hash{Key: v.key}.Put(field, value, expireMs))
}

func mustBeNew(added bool) error {
	if !added {
		return errRepeatedElement
	}
	return nil
}
