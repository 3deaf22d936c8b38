package rdb

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
)

// recorder spells what it is given.
type recorder struct{ strings.Builder }

func (r *recorder) say(format string, args ...any) error {
	_, err := fmt.Fprintf(r, format+";", args...)
	return err
}

func (r *recorder) Piece(piece []byte, _, _ int64) error {
	_, err := r.Write(piece)
	return err
}
func (r *recorder) Element(e []byte) error            { return r.say("%s", e) }
func (r *recorder) Scored(m []byte, s float64) error  { return r.say("%s=%v", m, s) }
func (r *recorder) Field(f, v []byte, ms int64) error { return r.say("%s=%s@%d", f, v, ms) }
func (r *recorder) Entry(e *StreamEntry) error        { return r.say("%v%s%t", e.ID, e.Fields, e.Node != nil) }
func (r *recorder) Counters(c StreamCounters) error   { return r.say("%v", c) }
func (r *recorder) Group(g StreamGroup) error {
	return r.say("%s%v%d", g.Name, g.LastID, g.EntriesRead)
}
func (r *recorder) Pending(p StreamPending) error { return r.say("%v", p) }
func (r *recorder) Consumer(c StreamConsumer) error {
	return r.say("%s %d %d", c.Name, c.SeenMs, c.ActiveMs)
}
func (r *recorder) Owned(id StreamID) error                { return r.say("owned%v", id) }
func (r *recorder) Released(id StreamID) error             { return r.say("released%v", id) }
func (r *recorder) Idempotence(s, limit int64) error       { return r.say("keep %d %d", s, limit) }
func (r *recorder) ReceiptCounts(added, d int64) error     { return r.say("counts %d %d", added, d) }
func (r *recorder) Receipt(p, m []byte, id StreamID) error { return r.say("%s/%s%v", p, m, id) }

// readAll spells a file.
func readAll(in *bufio.Reader) (string, error) {
	var got recorder
	r, err := NewReader(in)
	for err == nil {
		var rec *Record
		if rec, err = r.Next(); err != nil {
			break
		}
		r.MaxElement = 8 << 20
		_ = got.say("%d %d %s %s %d %s", rec.Kind, rec.DB, rec.Name, rec.Data, rec.ExpireMs, rec.Value.TypeName())
		if rec.Value.Supported() && rec.Kind == KeyRecord {
			err = r.ReadValue(&got)
		}
	}
	if err == io.EOF {
		err = nil
	}
	return got.String(), err
}

func readBytes(file []byte) (string, error) { return readAll(bufio.NewReader(bytes.NewReader(file))) }

// sample writes a file with every type, and spells what it should read as.
type sample struct {
	*rand.Rand
	w       *Writer
	want    recorder
	longest int
}

func (s *sample) text() []byte {
	switch s.IntN(8) {
	case 0, 1:
		return strconv.AppendInt(nil, int64(s.Uint64())>>s.IntN(64), 10)
	case 2:
		// The last two make listpack items whose size has all of its bits set.
		size := min(s.longest, [...]int{0, 63, 64, 4095, 4096, PieceSize, 3*PieceSize + 1, 125, 16378}[s.IntN(9)])
		text := make([]byte, size)
		for i := range text {
			if text[i] = byte(s.IntN(256)); i > 9000 && i%1000 > 20 {
				text[i] = text[i-1-i/1000*37%8000]
			} else if i%100 > 50 {
				text[i] = 'x'
			}
		}
		return text
	}
	return fmt.Appendf(nil, "%03d", s.IntN(2000))
}

func (s *sample) key(t Type) (elements int) {
	name, ms := s.text(), s.Int64N(2)*s.Int64()
	s.w.Key(name, ms)
	_ = s.want.say("%d 3 %s  %d %s", KeyRecord, name, ms, t)
	return 1 + s.IntN(12)
}

func newSample(seed uint64, version Version, longest int) (file []byte, want string) {
	var out bytes.Buffer
	s := &sample{Rand: rand.New(rand.NewPCG(seed, 0)), w: NewWriter(&out, version), longest: longest}
	w := s.w
	w.Compress = seed%2 == 0
	w.Aux("repl-offset", "12")
	w.Function([]byte("code"))
	s.want.WriteString("2 0 repl-offset 12 0 none;3 0  code 0 none;")
	w.SelectDB(3, 10, 1)
	for _, verbatim := range []bool{false, true} {
		s.key(String)
		text := s.text()
		if s.want.Write(text); verbatim {
			w.String(text)
		} else {
			w.BeginString(len(text))
			w.Piece(text)
		}
		s.collection(List, w.BeginList)
		s.collection(Set, func(n int) { w.BeginSet(n, verbatim) })
		s.collection(ZSet, w.BeginZSet)
		s.collection(Hash, func(n int) { w.BeginHash(n, s.earliest(), verbatim) })
	}
	s.stream()
	_ = w.Close()
	return out.Bytes(), s.want.String()
}

func (s *sample) earliest() int64 {
	if s.w.version.Holds(Redis74) {
		return 5000
	}
	return 0
}

func (s *sample) collection(t Type, begin func(int)) {
	n := s.key(t)
	begin(n)
	for range n {
		switch a, b := s.text(), s.text(); t {
		case ZSet:
			score := [...]float64{math.Inf(1), math.Copysign(0, -1), s.NormFloat64()}[s.IntN(3)]
			s.w.Scored(a, score)
			_ = s.want.Scored(a, score)
		case Hash:
			ms := s.earliest() * s.Int64N(3)
			s.w.Field(a, b, ms)
			_ = s.want.Field(a, b, ms)
		default:
			s.w.Element(a)
			_ = s.want.Element(a)
		}
	}
	s.w.End()
}

func (s *sample) stream() {
	w, want, n := s.w, &s.want, s.key(Stream)
	w.BeginStream((n + 3) / 4)
	var last StreamID
	for i := range n {
		last = StreamID{uint64(i) << 60, math.MaxUint64 >> (5 * i)}
		e := StreamEntry{ID: last, Fields: [][]byte{[]byte("7"), s.text()}}
		if s.IntN(3) == 0 {
			e.Fields = append(e.Fields, s.text(), s.text())
		}
		if i%4 == 0 {
			e.Node = &StreamNode{}
		}
		w.Entry(e.ID, e.Fields, e.Node != nil)
		_ = want.Entry(&e)
	}
	c := StreamCounters{Length: int64(n), Added: 99, FirstID: StreamID{0, math.MaxUint64}, LastID: last, MaxDeleted: StreamID{0, 1}}
	w.Counters(c, 1)
	_ = want.Counters(c)

	pending := []StreamPending{{StreamID{0, 1}, 77, 2}}
	if w.version == Redis88 {
		pending = append(pending, StreamPending{ID: last, Deliveries: math.MaxInt64})
	}
	g, consumer := StreamGroup{s.text(), last, -1}, StreamConsumer{s.text(), 88, -1}
	w.Group(g, len(pending))
	_ = want.Group(g)
	for _, p := range pending {
		w.Pending(p)
		_ = want.Pending(p)
	}
	w.Consumers(1)
	w.Consumer(consumer, 1)
	w.ID(pending[0].ID)
	_, _ = want.Consumer(consumer), want.Owned(pending[0].ID)
	w.Released(len(pending) - 1)
	for _, p := range pending[1:] {
		w.ID(p.ID)
		_ = want.Released(p.ID)
	}
	if w.version.Holds(Redis86) {
		w.Idempotence(5, 6, 1)
		w.Producer([]byte("p"), 1)
		w.Receipt([]byte("m"), last)
		w.ReceiptCounts(7, 8)
		_, _, _ = want.Idempotence(5, 6), want.Receipt([]byte("p"), []byte("m"), last), want.ReceiptCounts(7, 8)
	}
}

var writable = []Version{Redis72, Redis74, Redis86, Redis88, Valkey}

func TestWhatIsWrittenIsReadAndNoMore(t *testing.T) {
	seeds := uint64(60)
	if testing.Short() {
		seeds = 5
	}
	for seed := range seeds {
		file, want := newSample(seed, writable[seed%5], math.MaxInt)
		in := bufio.NewReaderSize(iotest.HalfReader(bytes.NewReader(append(file, "*1\r\n"...))), 16<<(seed%3*7))
		got, err := readAll(in)
		if rest, _ := io.ReadAll(in); err != nil || got != want || string(rest) != "*1\r\n" {
			t.Fatalf("seed %d: error %v, same contents %t, %d bytes left", seed, err, got == want, len(rest))
		}
	}
}

func TestEveryCutAndEveryChangedByteIsNoticed(t *testing.T) {
	file, _ := newSample(2, Redis88, 70)
	for at := range file {
		_, err := readBytes(file[:at])
		if failure, ok := errors.AsType[*Error](err); !ok || failure.Err != io.ErrUnexpectedEOF || failure.Offset != int64(at) {
			t.Fatalf("cut at %d: %v", at, err)
		}
		changed := slices.Clone(file)
		changed[at] ^= 1 << (at % 8)
		if _, err := readBytes(changed); err == nil && at >= headerSize {
			t.Fatalf("the change at %d passed", at)
		}
	}
}

func TestChecksumIsRediss(t *testing.T) {
	if got := updateCRC(0, []byte("123456789")); got != 0xe9c6d914c4b8d9ca {
		t.Errorf("got %x", got)
	}
}

// asPayload gives a value a footer with no checksum.
func asPayload(value string) []byte {
	return []byte(value + "\x0e\x00\x00\x00\x00\x00\x00\x00\x00\x00")
}

func readPayload(payload []byte) (string, error) {
	var got recorder
	r, err := OpenPayload(payload)
	if err == nil {
		r.MaxElement = 8 << 20
		err = r.ReadValue(&got)
	}
	return got.String(), err
}

// packed makes a listpack of numbers and strings, as a string of the format.
func packed(items ...string) string {
	var b listpackBuilder
	b.reset()
	for _, item := range items {
		b.text([]byte(item))
	}
	var w Writer
	w.text(b.finish())
	return string(w.buf)
}

// oneNode is the start of a stream of type 15 whose one node starts at 5-0.
func oneNode(items string) string {
	return "\x0f\x01\x10\x00\x00\x00\x00\x00\x00\x00\x05\x00\x00\x00\x00\x00\x00\x00\x00" + packed(strings.Fields(items)...)
}

const (
	twoEntries = "2 1 1 f 0  2 0 0 a 4  3 0 1 gone 4  0 1 0 1 g b 6"
	rawID      = "\x00\x00\x00\x00\x00\x00\x00\x05\x00\x00\x00\x00\x00\x00\x00\x00"
	time9      = "\x09\x00\x00\x00\x00\x00\x00\x00"
	ziplistA7  = "\x10\x10\x00\x00\x00\x0d\x00\x00\x00\x02\x00\x00\x01a\x03\xf8\xff"
)

// oldValues are in the encodings that are only read.
var oldValues = map[string]string{
	"\x00\xc3\x06\x0c\x01ab\xe0\x01\x01":                       "abababababab",
	"\x03\x03\x01a\x031.5\x01b\xfe\x01c\xff":                   "a=1.5;b=+Inf;c=-Inf;",
	"\x09\x09\x01\x01f\x01\x02v..\xff":                         "f=v@0;",
	"\x0a" + ziplistA7:                                         "a;7;",
	"\x0b\x0c\x02\x00\x00\x00\x02\x00\x00\x00\xfe\xff\x03\x00": "-2;3;",
	"\x0c" + ziplistA7:                                         "a=7;",
	"\x0d" + ziplistA7:                                         "a=7@0;",
	"\x0e\x02" + ziplistA7 + ziplistA7:                         "a;7;a;7;",
	"\x10" + packed("f", "-5000"):                              "f=-5000@0;",
	"\x11" + packed("a", "0.5", "b", "inf"):                    "a=0.5;b=+Inf;",
	"\x12\x02\x01\x01a\x02" + packed("b"):                      "a;b;",
	"\x16\x01\x09\x01f\x01v":                                   "f=v@9;",
	"\x17" + packed("f", "v", "9"):                             "f=v@9;",
	"\xf3\x01\x01\x00\x00\x00\x02\x07\x00\x00\x01v":            "v",
	oneNode(twoEntries) + "\x02\x06\x00\x01\x01g\x05\x00\x01" + rawID + time9 + "\x01\x01\x01c" + time9 + "\x01" + rawID: "{5 0}[f a]true;{6 0}[g b]false;" +
		"{2 2 {5 0} {6 0} {0 0}};g{5 0}1;{{5 0} 9 1};c 9 9;owned{5 0};",
}

func TestOldEncodings(t *testing.T) {
	for value, want := range oldValues {
		if got, err := readPayload(asPayload(value)); err != nil || got != want {
			t.Errorf("%q: got %q, %v, want %q", value, got, err, want)
		}
	}
}

func TestBothFormsOfAFullBackLength(t *testing.T) {
	element := strings.Repeat("x", 16378)
	for _, back := range []string{"\x7f\xff", "\x00\xff\xff"} {
		pack := binary.LittleEndian.AppendUint32(nil, uint32(6+16383+len(back)+1))
		pack = append(pack, "\x01\x00\xf0\xfa\x3f\x00\x00"+element+back+"\xff"...)
		var w Writer
		w.text(pack)
		if got, err := readPayload(asPayload("\x14" + string(w.buf))); err != nil || got != element+";" {
			t.Errorf("%q: %v", back, err)
		}
	}
}

const huge = "\x81\x3f\xff\xff\xff\xff\xff\xff\xff"

// badValues have a word of the error that they get.
var badValues = map[string]string{
	"\x00" + huge:                                  "cut short",
	"\x01" + huge + "\x01a":                        "cut short",
	"\x01\x01" + huge:                              "over the limit",
	"\x01\x01\x80\x00\x70\x00\x00a":                "cut short",
	"\x00\x81\xff" + huge:                          "out of range",
	"\x00\xc4":                                     "unknown form",
	"\x00\xc3\x02" + huge + "\x00a":                "stated length",
	"\x00\xc3\x02\x03\x20\x00":                     "before its start",
	"\x00\xc3\x02\x02\x00a":                        "stated length",
	"\x03\x01\x01a\xfd":                            "not a number",
	"\x11" + packed("a", "nan"):                    "not a number",
	"\x10" + packed("f"):                           "within an element",
	"\x17" + packed("f", "v", "-1"):                "out of range",
	"\x17" + packed("f", "v", "x"):                 "in place of a number",
	"\x12\x01\x03":                                 "unknown kind",
	"\x06":                                         "release candidates",
	"\x1d":                                         "unknown type",
	"\x1c\x00\x00":                                 "array is not supported",
	"\xf3\x01\x00\x00\x00\x00\x00":                 "only its module",
	"\x14\x07\x08\x00\x00\x00\x00\x00\xff":         "stated length",
	"\x14\x07\x07\x00\x00\x00\x01\x00\xff":         "number of items",
	"\x14\x09\x09\x00\x00\x00\x01\x00\x01\x02\xff": "item does not have",
	"\x14\x0c\x0c\x00\x00\x00\x01\x00\xf0\xff\xff\xff\x7f\xff": "past the end",
	"\x0b\x0c\x02\x00\x00\x00\x02\x00\x00\x00\x03\x00\x03\x00": "out of order",
	"\x0b\x08\x02\x00\x00\x00\xff\xff\xff\xff":                 "stated length",

	"\x0a" + strings.Replace(ziplistA7, "\x03", "\x04", 1): "item does not have",
	"\x0a" + strings.Replace(ziplistA7, "\x0d", "\x0a", 1): "last item",

	oneNode("2 0 1 f 0  2 0 1 a 4  2 0 1 b 4"): "out of order",
	oneNode("1 0 1 f 0  2 0 0 a 5"):            "number of fields",
	oneNode("1 0 1 f 0  0 0 0 0 4"):            "number of fields",
	oneNode("1 0 1 f 0  3 0 0 a 4"):            "node does not have",
	oneNode("1 0 99999999999 f 0"):             "within an element",
	oneNode(twoEntries) + "\x03\x06\x00":       "stream does not have",
	oneNode(twoEntries) + "\x02\x05\x00":       "after its last id",
	oneNode(twoEntries) + "\x02\x06\x00\x01\x01g\x05\x00\x01" + rawID + time9 + "\x01\x00":     "not those of its consumers",
	oneNode(twoEntries) + "\x02\x06\x00\x01\x01g\x05\x00\x02" + rawID + time9 + "\x01" + rawID: "out of order",
}

func allocatedBy(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestBadValuesAreRefusedCheaply(t *testing.T) {
	for value, want := range badValues {
		var err error
		spent := allocatedBy(func() { _, err = readPayload(asPayload(value)) })
		if err == nil || !strings.Contains(err.Error(), want) || spent > 4*PieceSize {
			t.Errorf("%q: got %v after allocating %d bytes, want %q", value, err, spent, want)
		}
	}
}

func TestFileRecords(t *testing.T) {
	const end, module = "\xff\x00\x00\x00\x00\x00\x00\x00\x00", "\x81\x45\xe2\x52\x38\xdf\x91\x2c\x03"
	for file, want := range map[string]string{
		"REDIS0003\xfd\x02\x00\x00\x00\x00\x01k\x01v\xff":                        "1 0 k  2000 string;v",
		"REDIS0012\xf4\x01\x02\x03\xf8\x09\xf9\x09\x00\x01k\x01v" + end:          "1 0 k  0 string;v",
		"VALKEY080\xf3\x01j\x01\x00\x09\x00\x01k\x01v" + end:                     "1 0 k  0 string;v",
		"REDIS0009\xf7" + module + "\x02\x02\x05\x01a\x00" + end:                 "4 0   0 module type ReJSON-RL;",
		"REDIS0009\x07\x01k" + module + "\x03....\x04........\x01\x01\x00" + end: "1 0 k  0 module type ReJSON-RL;",
		"REDIS0014\x1c\x01k\x02\x01\x00\x00\x03\x01x\x04\x01" + time9 + end:      "1 0 k  0 array;",
		"REDIS0015":                "offset 0: unsupported RDB version 15 (REDIS0015): versions 1 to 14 and Valkey's 80 can be read",
		"VALKEY081":                "offset 0: unsupported RDB version 81 (VALKEY081): versions 1 to 14 and Valkey's 80 can be read",
		"*1\r\n$4\r\nPING":         "offset 0: " + ErrNotRDB.Error(),
		"VALKEY080\x18":            "offset 10: unknown type or opcode 24: the data is damaged, or from a newer server",
		"REDIS0011\x01\x02k\n\x01": `offset 14, in key "k\n": the data is cut short`,
		"REDIS0011\xffchecksum":    "offset 18: " + ErrChecksum.Error(),
	} {
		got, err := readBytes([]byte(file))
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q:\ngot  %s\nwant %s", file, got, want)
		}
	}
}

// bigFile has a compressed string and a list of about size bytes each, and many small keys.
func bigFile(size int) []byte {
	var out bytes.Buffer
	w := NewWriter(&out, Redis72)
	w.Compress = true
	w.Key([]byte("string"), 0)
	w.String(bytes.Repeat([]byte("0123456789"), size/10))
	w.Key([]byte("list"), 0)
	w.BeginList(size / 100)
	for i := range size / 100 {
		w.Element(fmt.Appendf(nil, "%100d", i))
	}
	for i := range size / 1000 {
		w.Key(fmt.Appendf(nil, "key:%d", i), 0)
		w.BeginSet(50, true)
		for j := range 50 {
			w.Element(strconv.AppendUint(nil, uint64(i*50+j)*0x9E3779B97F4A7C15, 10+j%2*6))
		}
		w.End()
	}
	_ = w.Close()
	return out.Bytes()
}

func skipAll(t testing.TB, file []byte) {
	r, err := NewReader(bufio.NewReaderSize(bytes.NewReader(file), PieceSize))
	for err == nil {
		_, err = r.Next()
	}
	if err != io.EOF {
		t.Fatal(err)
	}
}

func TestMemoryDoesNotGrowWithTheInput(t *testing.T) {
	file := bigFile(4 << 20)
	if spent := allocatedBy(func() { skipAll(t, file) }); spent > 8*PieceSize {
		t.Errorf("reading allocated %d bytes", spent)
	}
}

func BenchmarkRead(b *testing.B) {
	file := bigFile(16 << 20)
	b.SetBytes(int64(len(file)))
	for b.Loop() {
		skipAll(b, file)
	}
}

func FuzzFile(f *testing.F) {
	for seed, version := range writable {
		file, _ := newSample(uint64(seed), version, 40)
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		whole, err := readBytes(file)
		trickled, trickledErr := readAll(bufio.NewReaderSize(iotest.OneByteReader(bytes.NewReader(file)), 16))
		if whole != trickled || fmt.Sprint(err) != fmt.Sprint(trickledErr) {
			t.Errorf("the size of the buffer matters: %v, %v", err, trickledErr)
		}
	})
}

func FuzzPayload(f *testing.F) {
	for _, values := range []map[string]string{oldValues, badValues} {
		for value := range values {
			f.Add(value)
		}
	}
	f.Fuzz(func(t *testing.T, value string) {
		_, _ = ReadFunctions(asPayload(value), 1<<20) // It must only not panic.
		want, err := readPayload(asPayload(value))
		if older, ok := Relabel(asPayload(value)); ok && err == nil {
			if got, err := readPayload(older); err != nil || got != want {
				t.Errorf("relabeled, it reads as %q, %v", got, err)
			}
		}
	})
}

func FuzzCompression(f *testing.F) {
	f.Add("abcabcabd", uint16(9000))
	f.Fuzz(func(t *testing.T, text string, times uint16) {
		var out bytes.Buffer
		want := strings.Repeat(text, min(int(times), 4*PieceSize/max(len(text), 1))) + text
		w := NewPayloadWriter(&out, Redis72)
		w.Compress = true
		w.String([]byte(want))
		_ = w.Close()
		if got, err := readPayload(out.Bytes()); err != nil || got != want {
			t.Errorf("got %d bytes of %d, %v", len(got), len(want), err)
		}
	})
}
