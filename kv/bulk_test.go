package kv

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairndb/cairn/codec"
)

// sample is a value in a form that both a Builder and the handles can be given.
type sample struct {
	NewKey
	elements []sampleElement
}

type sampleElement struct {
	name, value []byte
	number      int64 // a deadline, or what picks a score
}

func (e sampleElement) score() float64 {
	return []float64{math.Inf(-1), -2.5, math.Copysign(0, -1), 0, 7, float64(e.number)}[e.number%6]
}

type sampler struct {
	*rand.Rand
	nowMs int64
	long  bool // whether rows may have parts
}

// text is unique to id. Long ones share all that a row's key holds.
func (s sampler) text(id, oddsOfLong int) []byte {
	size := s.IntN(12)
	if s.IntN(oddsOfLong) == 0 {
		sizes := []int{shortElement - 2, 300, codec.MaxKey - 9, codec.MaxKey - 5, codec.MaxKey - 1, codec.MaxKey + 1, 9000, codec.PartSize + codec.MaxKey, 2*codec.PartSize + 9}
		if size = sizes[s.IntN(len(sizes))]; !s.long {
			size = min(size, 300)
		}
	}
	return strconv.AppendInt(bytes.Repeat([]byte{'x'}, size), int64(id), 10)
}

func (s sampler) sample(id int) sample {
	v := sample{NewKey: NewKey{DB: s.IntN(3), Name: s.text(id, 8), Kind: Kind(1 + s.IntN(int(KindStream)))}}
	if s.IntN(3) == 0 {
		v.Deadline = s.nowMs + 1 + s.Int64N(5)
	}
	count := []int{0, 1, 2, 5, 9, 30, 128, 129, 512, 513}[s.IntN(10)]
	oddsOfLong, integers, expiring := []int{1 << 30, 1 + count/3}[s.IntN(2)], s.IntN(3), s.IntN(2) == 0
	for _, id := range s.Perm(count) {
		e := sampleElement{name: s.text(id, oddsOfLong), value: s.text(id, oddsOfLong)}
		switch {
		case v.Kind == KindString && s.IntN(3) == 0:
			e.value = make([]byte, s.IntN(1+40_000/count))
		case v.Kind == KindSet && (integers == 0 || integers == 1 && len(v.elements) < count/2):
			e.name = strconv.AppendInt(nil, int64(-1-id)*int64(1-id%2*2)*1000, 10)
		case v.Kind != KindHash || expiring && s.IntN(2) == 0:
			e.number = s.nowMs + 1 + s.Int64N(12)
		}
		v.elements = append(v.elements, e)
	}
	return v
}

func (v sample) build(b *Builder) error {
	err := b.Begin(v.NewKey)
	if v.Kind == KindStream {
		err = errors.Join(err, v.buildStream(b.Stream()))
	}
	for _, e := range v.elements {
		switch v.Kind {
		case KindString:
			err = errors.Join(err, b.Append(e.value))
		case KindList:
			err = errors.Join(err, b.Push(e.value))
		case KindSet:
			err = errors.Join(err, b.AddMember(e.name))
		case KindZSet:
			err = errors.Join(err, b.AddScored(e.name, e.score()))
		case KindHash:
			err = errors.Join(err, b.AddField(e.name, e.value, e.number))
		default:
		}
	}
	_, endErr := b.End()
	return errors.Join(err, endErr)
}

func (v sample) write(k Key) {
	if v.Kind == KindString {
		k.SetString(nil, NoDeadline)
	}
	if v.Kind == KindStream {
		v.writeStream(Stream{k})
	}
	for _, e := range v.elements {
		switch v.Kind {
		case KindString:
			String{k}.WriteAt(e.value, String{k}.Len())
		case KindList:
			List{k}.Push(Tail, e.value)
		case KindSet:
			Set{k}.Add(e.name)
		case KindZSet:
			ZSet{k}.Put(e.name, e.score())
		case KindHash:
			Hash{k}.Put(e.name, e.value, e.number)
		default:
		}
	}
	if k.Exists() {
		k.SetDeadline(v.Deadline)
	}
}

// As a stream, each element is an entry. The first few also name groups, in which all entries are
// pending, their consumers, and the producers of receipts. What has no consumer is handed back.
const sampleGroups, sampleConsumers = 2, 3

func sampleID(i int) StreamID { return StreamID{Ms: uint64(1 + i/3), Seq: uint64(i)} }

func (v sample) header() StreamHeader {
	return StreamHeader{LastID: sampleID(len(v.elements)), ReceiptSeconds: math.MaxInt32, ReceiptLimit: 1000, ReceiptsAdded: int64(len(v.first(20)))}
}

func (v sample) first(n int) []sampleElement { return v.elements[:min(n, len(v.elements))] }

func (v sample) message(i int) Message { return Message{v.elements[i%2].name, v.elements[i].value} }

func (v sample) buildStream(s *StreamBuilder) (err error) {
	do := func(e error) { err = errors.Join(err, e) }
	s.Header = v.header()
	for i, e := range v.elements {
		do(s.Add(sampleID(i), int64(i/7), [][]byte{e.name, e.value}))
	}
	for _, group := range v.first(sampleGroups) {
		do(s.AddGroup(group.name, sampleID(3), group.number))
		for i, e := range v.elements {
			do(s.AddPending(sampleID(i), e.number, int64(i)))
		}
		for c, consumer := range v.first(sampleConsumers) {
			do(s.AddConsumer(consumer.name, consumer.number, -1))
			for i := c; i < len(v.elements); i += sampleConsumers + 1 {
				do(s.Own(sampleID(i)))
			}
		}
		for i := range slices.Backward(v.elements) {
			if i%(sampleConsumers+1) == sampleConsumers {
				do(s.Release(sampleID(i)))
			}
		}
	}
	for i, e := range v.first(20) {
		do(s.AddReceipt(v.message(i), sampleID(i), uint64(e.number)))
	}
	return err
}

func (v sample) writeStream(s Stream) {
	h := v.header()
	s.Create(&h)
	for i, e := range v.elements {
		s.Add(&StreamHeader{LastID: sampleID(i), Node: codec.StreamNode{Number: int64(i / 7)}}, [][]byte{e.name, e.value})
	}
	for _, group := range v.first(sampleGroups) {
		g, _ := s.Group(group.name)
		g.LastID, g.EntriesRead = sampleID(3), group.number
		g.Save()
		var owners [sampleConsumers + 1]uint64
		for i, consumer := range v.first(sampleConsumers) {
			c := g.Consumer(consumer.name)
			c.SeenMs = consumer.number
			g.SaveConsumer(&c)
			owners[i] = c.Number
		}
		for i, e := range v.elements {
			g.Put(Pending{ID: sampleID(i), Owner: owners[i%len(owners)], TimeMs: e.number, Deliveries: int64(i)})
		}
		for i := range slices.Backward(v.elements) {
			if owners[i%len(owners)] == 0 {
				g.Put(Pending{ID: sampleID(i), Deliveries: int64(i)})
			}
		}
	}
	s.SetHeader(&h)
	for i, e := range v.first(20) {
		s.KeepReceipt(s.PrepareReceipt(v.message(i), sampleID(i), e.number))
	}
	s.SetHeader(&h)
}

// storedForm lists all that is stored of a key, but for the ids and the cuts of its trees.
func storedForm(k Key) (lines []string) {
	note := func(values ...any) { lines = append(lines, fmt.Sprint(values...)) }
	r := k.r
	note(r.e.form(), r.e.deadline, r.e.fieldDue())
	if !r.large() {
		return append(lines, string(r.e.value()))
	}
	note(r.handle().Length, r.handle().ChunkSize)
	for index := range r.object().trees {
		if note(r.length(index)); k.Kind() != KindStream || index == mainTree {
			r.walk(index, 0, r.length(index), false, func(key, value []byte) bool {
				lines = append(lines, string(key), string(value))
				return true
			})
		}
	}
	if k.Kind() != KindStream {
		return lines
	}
	s := Stream{k}
	note(s.Header())
	for rank := range s.GroupCount() {
		g := s.GroupAt(rank)
		note(string(g.Name), g.LastID, g.EntriesRead)
		lists := []PendingList{g.AllPending(0), g.PendingByTime()}
		for c := range g.Consumers {
			note(string(c.Name), c.SeenMs, c.ActiveMs)
			lists = append(lists, g.AllPending(c.Number))
		}
		for _, list := range lists {
			for i := range list.Len() {
				p := list.At(i)
				note(p.ID, p.TimeMs, p.Deliveries, len(g.ConsumerName(p.Owner)))
			}
		}
	}
	for rank := s.rowsBefore(s.tagKey(codec.StreamReceiptQueues)); rank < r.length(orderTree); rank++ {
		key, value := r.rowAt(orderTree, rank)
		value = bytes.Clone(value)
		note(string(key[:len(key)-8]), string(value))
		if key[0] == codec.StreamReceiptTimes {
			receipt, _ := s.receipt(splitMessage(value))
			note(receipt.ID, receipt.TimeMs)
		}
	}
	return lines
}

// shrink removes from both ends and the middle, which makes runs and nodes merge.
func shrink(k Key) {
	switch k.Kind() {
	case KindList:
		n := List{k}.Len()
		List{k}.Insert(n/2, []byte("new"))
		List{k}.Keep(n/4, n*3/4+1)
	case KindZSet:
		ZSet{k}.Put([]byte("new"), -3)
		for range (ZSet{k}).Len() / 2 {
			member, _ := ZSet{k}.At(ZSet{k}.Len() - 1)
			ZSet{k}.Remove(bytes.Clone(member))
		}
	case KindSet:
		for range (Set{k}).Len() / 2 {
			Set{k}.Remove(bytes.Clone(Set{k}.At(0)))
		}
		Set{k}.Add([]byte("new"))
	case KindStream:
		for i := range (Stream{k}).Len() / 2 {
			Stream{k}.Remove(sampleID(i))
			Stream{k}.AckAll(sampleID(i))
		}
	case KindString:
		String{k}.WriteAt([]byte("new"), String{k}.Len()+5)
	default:
	}
}

func (h *harness) onSample(v sample, body func(k Key)) {
	h.t.Helper()
	h.tx.Select(v.DB)
	h.run(Write, func(tx *Tx) { body(tx.Key(v.Name)) }, string(v.Name))
}

func (h *harness) build(ctx context.Context, samples ...sample) error {
	b, err := h.store.NewBuilder(ctx, MinBuilderBytes)
	if err != nil {
		return err
	}
	defer func() { h.must(b.Close()) }()
	for _, v := range samples {
		if err := v.build(b); err != nil {
			return err
		}
	}
	return b.Finish([]byte("libraries"), func(_, _ int64) {})
}

func TestBuilderStoresWhatCommandsWould(t *testing.T) {
	seeds, keys := uint64(8), 40
	if testing.Short() {
		seeds, keys = 2, 12
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			opts := Options{TinyLayout: seed%2 == 0, Slotted: seed%3 == 1}
			built, written := newHarness(t, opts), newHarness(t, opts)
			written.store.memberSeed = built.store.memberSeed
			s := sampler{rand.New(rand.NewPCG(seed, 1)), built.nowMs.Load(), seed%4 < 2}
			var samples []sample
			for id := range keys {
				v := s.sample(id)
				written.onSample(v, v.write)
				samples = append(samples, v)
			}
			if seed%3 != 0 { // As in Redis's files.
				slices.SortStableFunc(samples, func(a, b sample) int { return a.DB - b.DB })
			}
			built.must(built.build(t.Context(), samples...))
			built.reopenFrom(built.fs.CrashClone(vfs.CrashCloneCfg{}))

			for _, change := range []func(Key){shrink, func(Key) {}} {
				built.must(built.store.Check())
				for _, v := range samples {
					var got, want []string
					built.onSample(v, func(k Key) { got = storedForm(k); change(k) })
					written.onSample(v, func(k Key) { want = storedForm(k); change(k) })
					if !slices.Equal(got, want) {
						t.Fatalf("the %v %.20q of %d elements is\n%.30q\nand not\n%.30q", v.Kind, v.Name, len(v.elements), got, want)
					}
				}
			}
			built.run(Write|Alone, func(tx *Tx) {
				if got := string(tx.Functions()); got != "libraries" {
					t.Errorf("the functions are %q", got)
				}
			})
		})
	}
}

func plainSample(name string, kind Kind, count int) sample {
	v := sample{NewKey: NewKey{Name: []byte(name), Kind: kind, Place: 77}}
	for i := range count {
		v.elements = append(v.elements, sampleElement{name: fmt.Append(nil, "m", i), value: fmt.Append(nil, "v", i)})
	}
	return v
}

func TestBuilderFillsTheBottomLevel(t *testing.T) {
	h := newHarness(t, Options{})
	h.must(h.build(t.Context(), plainSample("list", KindList, 20_000), plainSample("zset", KindZSet, 20_000),
		plainSample("a", KindSet, 9000), plainSample("b", KindSet, 4000), plainSample("c", KindSet, 4000), plainSample("d", KindSet, 200)))
	h.must(h.store.Check())
	levels := h.store.db.Metrics().Levels
	if bottom, all := levels[bottomLevel].TablesSize, levels[0].TablesSize+levels[bottomLevel].TablesSize; bottom < 1<<18 || all-bottom > 1<<14 {
		t.Errorf("the bottom level has %d bytes of %d", bottom, all)
	}
	if _, err := h.fs.Stat(h.store.path("cairn-sorting")); err == nil {
		t.Error("the temporary files are still there")
	}
	if err := h.build(t.Context()); err == nil {
		t.Error("a store with keys was filled")
	}
}

func TestBuilderNamesTheKeyOfADuplicate(t *testing.T) {
	repeat := func(v sample, name string) sample {
		v.elements[0].name, v.elements[len(v.elements)-1].name = []byte(name), []byte(name)
		return v
	}
	long := strings.Repeat("k", 2*codec.PartSize)
	for _, c := range []struct {
		samples []sample
		within  Kind
	}{
		{[]sample{plainSample("k", KindList, 1), plainSample("j", KindSet, 600), plainSample("k", KindHash, 600)}, KindNone},
		{[]sample{plainSample(long, KindString, 1), plainSample(long, KindString, 2)}, KindNone},
		{[]sample{repeat(plainSample("k", KindSet, 3), "a")}, KindSet},
		{[]sample{repeat(plainSample("k", KindHash, 512), "a")}, KindHash},
		{[]sample{plainSample("j", KindZSet, 600), repeat(plainSample("k", KindZSet, 600), "a"), plainSample("l", KindZSet, 600)}, KindZSet},
		{[]sample{repeat(plainSample("k", KindSet, 3), long)}, KindSet},
		{[]sample{repeat(plainSample("k", KindStream, 2), "a")}, KindStream},
	} {
		err := newHarness(t, Options{}).build(t.Context(), c.samples...)
		if d, ok := errors.AsType[*DuplicateError](err); !ok || d.Name[0] != 'k' || d.Within != c.within || d.Place != 77 {
			t.Errorf("within a %v: got %v", c.within, err)
		}
	}
}

func TestBuilderWantsOneOwnerForEachPendingEntry(t *testing.T) {
	for _, owned := range [][]int{{}, {1}, {1, 3}, {1, 1}, {1, 2, 2}, {0, 1, 2}} {
		h := newHarness(t, Options{})
		b, err := h.store.NewBuilder(t.Context(), 0)
		h.must(err)
		s := b.Stream()
		h.must(errors.Join(b.Begin(NewKey{Kind: KindStream}), s.AddGroup(nil, StreamID{}, 0),
			s.AddPending(sampleID(1), 1, 1), s.AddPending(sampleID(2), 1, 1), s.AddConsumer(nil, 1, 1)))
		for _, i := range owned {
			h.must(s.Own(sampleID(i)))
		}
		if _, err := b.End(); !errors.Is(err, errPendingMismatch) {
			t.Errorf("with %v owned: got %v", owned, err)
		}
		h.must(b.Close())
	}
}

func TestBuilderStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := newHarness(t, Options{}).build(ctx, plainSample("k", KindSet, 3)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestSortByKey(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for _, alphabet := range []int{1, 2, 10, 256} {
		keys, items := make([][]byte, 3000), make([]sortItem, 3000)
		for i := range keys {
			for items[i].index = i; r.IntN(12) > 0; {
				keys[i] = append(keys[i], byte(r.IntN(alphabet)))
			}
		}
		want := slices.Clone(items)
		slices.SortStableFunc(want, func(a, b sortItem) int { return bytes.Compare(keys[a.index], keys[b.index]) })
		sortByKey(items, 0, func(i int) []byte { return keys[i] })
		if !slices.EqualFunc(items, want, func(a, b sortItem) bool { return a.index == b.index }) {
			t.Errorf("keys of %d letters are out of order", alphabet)
		}
	}
}
