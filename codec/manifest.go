package codec

import (
	"encoding/binary"
	"math"

	"github.com/cairndb/cairn/compat/slot"
)

// Manifest is the state, other than rows, that a checkpoint commits.
type Manifest struct {
	History    [20]byte // names the journal's line of descent
	Seed       uint64   // of the hash that orders members
	Offset     int64    // of the journal's first byte that the rows do not include
	Selected   int      // the database that the journal has selected at Offset
	NextSpace  uint32
	NextObject uint64
	Databases  []Keyspace
	// Unpublished are objects that were being built, and that no key names.
	Unpublished []ObjectName
	// Trims are range removals that lie before Offset and were not finished.
	Trims []Trim
	// Functions are the function libraries, in the command engine's own encoding.
	Functions []byte
	Order     KeyOrder
	// Slots has, under BySlot, a list for each database of the slots that hold keys, in order.
	Slots [][]SlotCount
	// Parked are the values that are arriving in pieces.
	Parked []Parked
}

// SlotCount is the number of keys in a slot.
type SlotCount struct {
	Slot slot.Slot
	Keys int64
}

// Parked is a value that lies under a key's name, but is not yet that key's.
type Parked struct {
	Space   uint32
	Name    []byte
	Form    Form // 0 while it is empty
	Payload []byte
}

// Keyspace is the rows that a database number stands for.
type Keyspace struct {
	ID             uint32
	Keys, Expiring int64
	// Subexpiring is how many keys have the flag FieldDeadlines. It is negative if the manifest does not say.
	Subexpiring int64
	// DeadlineSeconds is the sum of the keys' deadlines. It is negative if the manifest does not say.
	DeadlineSeconds int64
}

// ObjectName locates an object's rows.
type ObjectName struct {
	Space  uint32
	Object uint64
}

// Trim is the ranks [From, To) that are still to be removed from a sorted set, or that a stream's job has yet to reach.
type Trim struct {
	DB       int
	Name     []byte
	From, To int
	Stream   StreamJob
}

// AppendManifest encodes m.
func AppendManifest(dst []byte, m *Manifest) []byte {
	put := func(values ...uint64) {
		for _, v := range values {
			dst = binary.AppendUvarint(dst, v)
		}
	}
	dst = append(dst, m.History[:]...)
	put(m.Seed, uint64(m.Offset), uint64(m.Selected), uint64(m.NextSpace), m.NextObject, uint64(len(m.Databases)))
	for _, k := range m.Databases {
		put(uint64(k.ID), uint64(k.Keys), uint64(k.Expiring))
	}
	put(uint64(len(m.Unpublished)))
	for _, o := range m.Unpublished {
		put(uint64(o.Space), o.Object)
	}
	put(uint64(len(m.Trims)))
	for _, t := range m.Trims {
		put(uint64(t.DB), uint64(t.From), uint64(t.To), uint64(len(t.Name)))
		dst = append(dst, t.Name...)
		put(uint64(t.Stream.Kind), t.Stream.Group, t.Stream.Consumer, uint64(t.Stream.TimeMs))
	}
	put(uint64(len(m.Functions)))
	dst = append(dst, m.Functions...)
	for _, k := range m.Databases {
		put(uint64(max(k.Subexpiring+1, 0)))
	}
	for _, k := range m.Databases {
		put(uint64(max(k.DeadlineSeconds+1, 0)))
	}
	if m.Order == ByName && len(m.Parked) == 0 {
		return dst
	}
	put(uint64(m.Order))
	for _, counts := range m.Slots {
		put(uint64(len(counts)))
		next := slot.Slot(0)
		for _, c := range counts {
			put(uint64(c.Slot-next), uint64(c.Keys))
			next = c.Slot + 1
		}
	}
	if len(m.Parked) > 0 {
		put(uint64(len(m.Parked)))
	}
	for _, p := range m.Parked {
		put(uint64(p.Space), uint64(p.Form), uint64(len(p.Name)))
		dst = append(dst, p.Name...)
		put(uint64(len(p.Payload)))
		dst = append(dst, p.Payload...)
	}
	return dst
}

// DecodeManifest is the inverse of AppendManifest. The result does not alias data.
func DecodeManifest(data []byte) (*Manifest, error) {
	d := decoder{rest: data}
	m := &Manifest{}
	copy(m.History[:], d.take(uint64(len(m.History))))
	m.Seed, m.Offset, m.Selected = d.uvarint(), int64(d.uvarint()), int(d.uvarint())
	m.NextSpace, m.NextObject = uint32(d.uvarint()), d.uvarint()
	for range d.count() {
		m.Databases = append(m.Databases, Keyspace{ID: uint32(d.uvarint()), Keys: int64(d.uvarint()), Expiring: int64(d.uvarint())})
	}
	for range d.count() {
		m.Unpublished = append(m.Unpublished, ObjectName{Space: uint32(d.uvarint()), Object: d.uvarint()})
	}
	for range d.count() {
		t := Trim{DB: int(d.uvarint()), From: int(d.uvarint()), To: int(d.uvarint())}
		t.Name = append([]byte{}, d.take(d.uvarint())...)
		t.Stream = StreamJob{StreamJobKind(d.uvarint()), d.uvarint(), d.uvarint(), d.int64()}
		m.Trims = append(m.Trims, t)
	}
	m.Functions = append(m.Functions, d.take(d.uvarint())...)
	// Older manifests end before one of these.
	optional := func(field func(*Keyspace) *int64) {
		ended := len(d.rest) == 0
		for i := range m.Databases {
			value := field(&m.Databases[i])
			if *value = -1; !ended {
				*value += int64(d.uvarint() & math.MaxInt64)
			}
		}
	}
	optional(func(k *Keyspace) *int64 { return &k.Subexpiring })
	optional(func(k *Keyspace) *int64 { return &k.DeadlineSeconds })
	if len(d.rest) > 0 {
		switch d.uvarint() {
		case uint64(ByName):
		case uint64(BySlot):
			m.Order, m.Slots = BySlot, make([][]SlotCount, len(m.Databases))
		default:
			return nil, ErrMalformed
		}
	}
	for db := range m.Slots {
		next := uint64(0)
		for range d.count() {
			gap := d.uvarint()
			if gap >= slot.Count-next {
				return nil, ErrMalformed
			}
			m.Slots[db] = append(m.Slots[db], SlotCount{slot.Slot(next + gap), d.int64()})
			next += gap + 1
		}
	}
	if len(d.rest) > 0 {
		for range d.count() {
			p := Parked{Space: uint32(d.uvarint()), Form: Form(d.uvarint())}
			p.Name = append([]byte{}, d.take(d.uvarint())...)
			p.Payload = append([]byte{}, d.take(d.uvarint())...)
			m.Parked = append(m.Parked, p)
		}
	}
	return m, d.finish()
}
