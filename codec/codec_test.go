package codec

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"math"
	"reflect"
	"slices"
	"testing"
)

// The stored bytes are a promise to users: changing one of these needs a new format version.
func TestStoredBytes(t *testing.T) {
	frame := make([]byte, FrameHeaderSize)
	PutFrame(frame, 7, Frame{BodyCRC: 1, Length: 2, Offset: 4, Synced: 3, TimeMs: 5})
	for want, got := range map[string][]byte{
		"0000000102":                   KeySection(nil, 1),
		"0000000104":                   ExpirySection(nil, 1),
		"0000000106000000000000000204": ElementSection(nil, 1, 2, 1),
		"0000000106000000000000000202": NodeSection(nil, 1, 2, 0),
		"0076":                         AppendRowValue(nil, []byte("k"), []byte("v")),
		"81000000000000000976":         AppendKeyValue(nil, 1, 9, []byte("v")),
		"01036b010203":                 AppendLink(nil, []byte("k"), Link{1, 2, 3}),
		"bff00000000000006d":           AppendOrderKey(nil, 1, []byte("m")),
		"96d22d716d":                   AppendMemberKey(nil, 1, []byte("m")),
		"3130a74b000000010000000000000002000000000000000400000000000000030000000000000005": frame,
	} {
		if hex.EncodeToString(got) != want {
			t.Errorf("got %x, want %s", got, want)
		}
	}
}

func TestScoresSortByValue(t *testing.T) {
	scores := []float64{math.Inf(-1), -1e300, -1, -5e-324, math.Copysign(0, -1), 0, 5e-324, 1, 1e300, math.Inf(1)}
	for _, a := range scores {
		key := AppendOrderKey(nil, a, nil)
		if _, back := SplitOrderRow(key, OrderValue(a)); math.Float64bits(back) != math.Float64bits(a) {
			t.Errorf("%v came back as %v", a, back)
		}
		for _, b := range scores {
			if got := bytes.Compare(key, AppendOrderKey(nil, b, nil)); got != cmp.Compare(a, b) {
				t.Errorf("%v and %v compare as %d", a, b, got)
			}
		}
	}
}

func TestLongRowsRoundTrip(t *testing.T) {
	text := func(n int) []byte {
		b := make([]byte, n)
		for i := range b {
			b[i] = byte(i % 251)
		}
		return b
	}
	for _, keyLen := range []int{0, MaxKey, MaxKey + 1, MaxKey + PartSize, 3 * PartSize} {
		for _, valueLen := range []int{0, PartSize - 1, PartSize, PartSize + 1, 20 * PartSize} {
			key, value, parts := text(keyLen), text(valueLen), false
			gotKey, gotValue, err := DecodeRow(StoredKey(key), AppendRowValue(nil, key, value), func(dst []byte, part int) ([]byte, error) {
				parts = true
				return AppendPart(dst, key, value, part), nil
			})
			if err != nil || !bytes.Equal(gotKey, key) || !bytes.Equal(gotValue, value) || parts != HasParts(keyLen, valueLen) {
				t.Errorf("a key of %d and a value of %d came back as %d and %d (parts: %v): %v", keyLen, valueLen, len(gotKey), len(gotValue), parts, err)
			}
		}
	}
}

var sampleManifest = &Manifest{
	History: [20]byte{1}, Seed: 2, Offset: 3, Selected: 4, NextSpace: 5, NextObject: 6,
	Databases: []Keyspace{{7, 8, 9, 1, 2}}, Unpublished: []ObjectName{{10, 11}}, Trims: []Trim{{12, []byte("z"), 13, 14, StreamJob{RereadJob, 15, 16, 17}}},
	Functions: []byte("f"),
}

func TestManifestKeepsParkedValues(t *testing.T) {
	m := *sampleManifest
	m.Parked = []Parked{{7, []byte("k"), 1, []byte("v")}, {7, []byte{}, 0, []byte{}}}
	if got, err := DecodeManifest(AppendManifest(nil, &m)); err != nil || !reflect.DeepEqual(got, &m) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestManifestRoundTrip(t *testing.T) {
	data := AppendManifest(nil, sampleManifest)
	if got, err := DecodeManifest(data); err != nil || !reflect.DeepEqual(got, sampleManifest) {
		t.Errorf("got %+v, %v", got, err)
	}
	for _, older := range []Keyspace{{7, 8, 9, 1, -1}, {7, 8, 9, -1, -1}} {
		data = data[:len(data)-1]
		if got, err := DecodeManifest(data); err != nil || got.Databases[0] != older {
			t.Errorf("got %+v, %v", got, err)
		}
	}
	for n := range data {
		if _, err := DecodeManifest(data[:n]); err == nil {
			t.Errorf("the first %d bytes pass as a manifest", n)
		}
	}
}

var slottedManifest = &Manifest{
	Databases: []Keyspace{{ID: 1, Keys: 303}, {ID: 2}}, Order: BySlot, Slots: [][]SlotCount{{{0, 1}, {1, 300}, {16383, 2}}, nil},
}

func TestSlottedManifestRoundTrip(t *testing.T) {
	data := AppendManifest(nil, slottedManifest)
	if got, err := DecodeManifest(data); err != nil || !reflect.DeepEqual(got, slottedManifest) {
		t.Errorf("got %+v, %v", got, err)
	}
	data[len(data)-4]++ // The last slot's gap.
	if _, err := DecodeManifest(data); err == nil {
		t.Error("slot 16384 passes")
	}
}

func roundTrip[T comparable](t *testing.T, data []byte, decode func([]byte) (T, error), encode func([]byte, T) []byte) {
	if value, err := decode(data); err == nil {
		if again, err := decode(encode(nil, value)); err != nil || again != value {
			t.Errorf("%+v came back as %+v, %v", value, again, err)
		}
	}
}

// FuzzDecoders checks that no bytes panic a decoder, and that what one accepts encodes to an equal value.
func FuzzDecoders(f *testing.F) {
	f.Add(AppendManifest(nil, sampleManifest))
	f.Add(AppendManifest(nil, slottedManifest))
	f.Add(AppendLink(AppendNodeHeader(nil, 1, 2), []byte("k"), Link{1, 2, 3}))
	f.Add(AppendKeyValue(nil, 1, 9, []byte("v")))
	f.Add(AppendStreamHeader(nil, &StreamHeader{LastID: StreamID{1, 2}, Added: 3, Duplicates: 4}))
	f.Add(AppendStreamGroup(nil, StreamGroup{1, StreamID{2, 3}, -1}))
	f.Add(AppendPending(nil, Pending{Owner: 1, TimeMs: 2, Deliveries: 3, Serial: 4}))
	f.Add([]byte{tagLong, 0, 0xFF, 0xFF, 0xFF, 0xFF, 0x0F})
	f.Fuzz(func(t *testing.T, data []byte) {
		if m, err := DecodeManifest(data); err == nil {
			if again, err := DecodeManifest(AppendManifest(nil, m)); err != nil || !reflect.DeepEqual(m, again) {
				t.Errorf("%+v came back as %+v, %v", m, again, err)
			}
		}
		if _, _, records, count, err := DecodeNode(data); err == nil {
			at := 0
			for range count {
				var value []byte
				_, value, at = Record(records, at)
				_, _ = DecodeLink(value)
			}
			if at != len(records) {
				t.Errorf("%d records end at %d of %d", count, at, len(records))
			}
		}
		if form, deadline, payload, err := DecodeKeyValue(data); err == nil && deadline != 0 && !slices.Equal(AppendKeyValue(nil, form, deadline, payload), data) {
			t.Errorf("the key's value %x changed", data)
		}
		if _, value, err := DecodeRow(nil, data, func(dst []byte, _ int) ([]byte, error) { return dst, nil }); err == nil && len(value) > len(data) {
			t.Errorf("%d bytes gave a value of %d", len(data), len(value))
		}
		roundTrip(t, data, DecodeStreamHeader, func(dst []byte, h StreamHeader) []byte { return AppendStreamHeader(dst, &h) })
		roundTrip(t, data, DecodeStreamGroup, AppendStreamGroup)
		roundTrip(t, data, DecodeStreamConsumer, AppendStreamConsumer)
		roundTrip(t, data, DecodeReceipt, AppendReceipt)
		roundTrip(t, data, func(data []byte) (Pending, error) { return DecodePending(StreamID{}, data) }, AppendPending)
		if producer, rest, err := SplitProducer(data); err == nil && len(producer)+len(rest) >= len(data) {
			t.Errorf("%x gave the producer %x and %x", data, producer, rest)
		}
		if frame, ok := DecodeFrame(data, 0); ok && frame.Length <= 0 {
			t.Errorf("accepted %+v", frame)
		}
	})
}
