package kv

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cairndb/cairn/codec"
)

var modelSeeds = flag.Int("model.seeds", 3, "seeds for each of the model tests")

// model is one key, and a plain Go value that it must agree with.
type model interface {
	change(tx *Tx, rng *rand.Rand, grow bool)
	verify(tx *Tx, rng *rand.Rand) error
}

// TestAgainstModels drives each large layout through growth and shrinkage, with checkpoints that are
// cut and committed at different moments, evictions and restarts in between.
func TestAgainstModels(t *testing.T) {
	models := map[string]func() model{
		"list":   func() model { return &listModel{} },
		"zset":   func() model { return &zsetModel{scores: map[string]float64{}} },
		"hash":   func() model { return &hashModel{fields: map[string]hashField{}} },
		"string": func() model { return &stringModel{} },
	}
	for name, newModel := range models {
		// Seed 11 removes a long page right after a cut.
		seeds := append(upTo(*modelSeeds), 11)
		if testing.Short() {
			seeds = seeds[:1]
		}
		for _, seed := range seeds {
			t.Run(fmt.Sprint(name, "/", seed), func(t *testing.T) {
				rng := rand.New(rand.NewPCG(uint64(seed), 1))
				h, m := newHarness(t, Options{TinyLayout: seed%3 != 2, Slotted: seed%3 == 1}), newModel()
				if seed%2 == 1 {
					h.opts.MemoryBytes = 1 << 20 // From the first restart on, the tier is mostly full.
				}
				for step := range 2000 {
					h.nowMs.Add(1)
					h.run(Write, func(tx *Tx) { m.change(tx, rng, step%700 < 450) }, "k")
					disturb(h, rng)
					if rng.IntN(40) == 0 {
						h.run(Read, func(tx *Tx) {
							if err := m.verify(tx, rng); err != nil {
								t.Fatalf("step %d: %v", step, err)
							}
						}, "k")
					}
				}
				h.must(h.store.Check())
				h.run(Write, func(tx *Tx) { keyNamed(tx, "k").Delete() }, "k")
				h.chill()
				h.must(h.store.Check())
				if hot := h.store.meter.hot.Load(); hot != 0 {
					t.Errorf("the empty hot tier is charged %d bytes", hot)
				}
			})
		}
	}
}

func upTo(n int) (numbers []int) {
	for i := range n {
		numbers = append(numbers, i)
	}
	return numbers
}

func disturb(h *harness, rng *rand.Rand) {
	s := h.store
	switch n := rng.IntN(400); {
	case n < 6:
		s.saver.mu.Lock()
		if s.saver.unsaved == nil {
			s.saver.unsaved = s.cut()
		}
		s.saver.mu.Unlock()
	case n < 12:
		s.saver.mu.Lock()
		h.must(s.save())
		s.saver.mu.Unlock()
	case n < 30:
		s.Evict()
	case n < 34:
		h.chill()
	case n < 35:
		h.restart()
	case n < 36:
		h.must(s.Check())
	}
}

// randomText is mostly short, and sometimes too long for a stored key or for one row.
func randomText(rng *rand.Rand, variety int) string {
	n := rng.IntN(variety)
	switch text := fmt.Sprint(n); {
	case n%499 == 1:
		return strings.Repeat("p", codec.PartSize+codec.MaxKey) + text
	case n%37 == 1:
		return strings.Repeat("l", codec.MaxKey-12+n%16) + text
	case n == 0:
		return ""
	default:
		return text
	}
}

// randomRange is mostly short.
func randomRange(rng *rand.Rand, length int) (from, to int) {
	from = rng.IntN(length + 1)
	if rng.IntN(4) == 0 {
		from = 0
	}
	if rng.IntN(8) == 0 {
		return from, from + rng.IntN(length-from+1)
	}
	return from, min(length, from+rng.IntN(10))
}

func differ[T comparable](got, want []T) error {
	if slices.Equal(got, want) {
		return nil
	}
	return fmt.Errorf("got %d items %.300s, want %d items %.300s", len(got), fmt.Sprint(got), len(want), fmt.Sprint(want))
}

type listModel struct{ items []string }

func (m *listModel) change(tx *Tx, rng *rand.Rand, grow bool) {
	l, value := List{keyNamed(tx, "k")}, randomText(rng, 1000)
	switch n := rng.IntN(10); {
	case len(m.items) == 0 || grow && n < 9:
		at := []int{0, len(m.items), rng.IntN(len(m.items) + 1)}[n%3]
		for range 1 + rng.IntN(12) {
			l.Insert(at, []byte(value))
			m.items = slices.Insert(m.items, at, value)
			at, value = at+n%2, randomText(rng, 1000)
		}
	case n < 2:
		at := rng.IntN(len(m.items))
		l.Set(at, []byte(value))
		m.items[at] = value
	case n < 4:
		value = m.items[rng.IntN(len(m.items))]
		l.Remove([]byte(value), 0)
		m.items = slices.DeleteFunc(m.items, func(item string) bool { return item == value })
	case n < 6:
		from := rng.IntN(len(m.items)/16 + 1)
		to := len(m.items) - rng.IntN(len(m.items)/16+1)
		l.Keep(from, to)
		m.items = m.items[from:to]
	default:
		from, to := randomRange(rng, len(m.items))
		l.cut(from, to)
		m.items = slices.Delete(m.items, from, to)
	}
}

func (m *listModel) verify(tx *Tx, rng *rand.Rand) error {
	l, reverse := List{keyNamed(tx, "k")}, rng.IntN(2) == 0
	var got []string
	for item := range l.Range(0, l.Len(), reverse) {
		got = append(got, string(item))
	}
	if reverse {
		slices.Reverse(got)
	}
	return differ(got, m.items)
}

type zsetModel struct{ scores map[string]float64 }

func (m *zsetModel) ordered() []string {
	return slices.SortedFunc(maps.Keys(m.scores), func(a, b string) int {
		return cmp.Or(cmp.Compare(m.scores[a], m.scores[b]), strings.Compare(a, b))
	})
}

func (m *zsetModel) change(tx *Tx, rng *rand.Rand, grow bool) {
	z := ZSet{keyNamed(tx, "k")}
	n := rng.IntN(20)
	if n == 0 || !grow && n < 6 {
		from, to := randomRange(rng, len(m.scores))
		z.RemoveRange(from, to)
		for _, member := range m.ordered()[from:to] {
			delete(m.scores, member)
		}
		return
	}
	for range 1 + rng.IntN(12) {
		member := randomText(rng, 3000)
		if n < 3 || !grow && n < 18 {
			z.Remove([]byte(member))
			delete(m.scores, member)
		} else {
			m.scores[member] = float64(rng.IntN(40) - 20)
			z.Put([]byte(member), m.scores[member])
		}
	}
}

func (m *zsetModel) verify(tx *Tx, rng *rand.Rand) error {
	z, want := ZSet{keyNamed(tx, "k")}, m.ordered()
	for range 20 {
		member := randomText(rng, 3000)
		rank, score, ok := z.Rank([]byte(member))
		if at := slices.Index(want, member); ok != (at >= 0) || ok && (rank != at || score != m.scores[member]) {
			return fmt.Errorf("%.20q has rank %d and score %v (%v), want %d and %v", member, rank, score, ok, at, m.scores[member])
		}
	}
	if rng.IntN(2) == 0 {
		return nil // Leave most runs cold.
	}
	var got []string
	for member := range z.Range(0, z.Len(), false) {
		got = append(got, string(member))
	}
	return differ(got, want)
}

type hashField struct {
	value    string
	deadline int64
}

type hashModel struct{ fields map[string]hashField }

func (m *hashModel) expire(now int64) {
	maps.DeleteFunc(m.fields, func(_ string, f hashField) bool { return f.deadline != 0 && f.deadline < now })
}

func (m *hashModel) change(tx *Tx, rng *rand.Rand, grow bool) {
	h := Hash{keyNamed(tx, "k")}
	m.expire(tx.Now())
	for range 1 + rng.IntN(8) {
		field := randomText(rng, 1500)
		if rng.IntN(10) < 1 || !grow {
			h.Delete([]byte(field))
			delete(m.fields, field)
			continue
		}
		f := hashField{value: randomText(rng, 1000)}
		if rng.IntN(3) == 0 {
			f.deadline = tx.Now() + 1 + rng.Int64N(200)
		}
		h.Put([]byte(field), []byte(f.value), f.deadline)
		m.fields[field] = f
	}
}

func (m *hashModel) verify(tx *Tx, _ *rand.Rand) error {
	h := Hash{keyNamed(tx, "k")}
	m.expire(tx.Now())
	var got, want []string
	for cursor := uint64(0); ; {
		cursor = h.Scan(cursor, 50, func(field, value []byte) { got = append(got, string(field)+"="+string(value)) })
		if cursor == 0 {
			break
		}
	}
	for field, f := range m.fields {
		want = append(want, field+"="+f.value)
	}
	slices.Sort(got)
	slices.Sort(want)
	return differ(got, want)
}

type stringModel struct{ value []byte }

func (m *stringModel) change(tx *Tx, rng *rand.Rand, _ bool) {
	s := String{keyNamed(tx, "k")}
	data := bytes.Repeat([]byte{byte(rng.IntN(3))}, rng.IntN(200))
	if rng.IntN(200) == 0 {
		m.value = bytes.Repeat(data, 300)
		s.SetString(m.value, NoDeadline)
		return
	}
	off := rng.IntN(len(m.value) + 300)
	s.WriteAt(data, off)
	m.value = append(m.value, make([]byte, max(0, off+len(data)-len(m.value)))...)
	copy(m.value[off:], data)
}

func (m *stringModel) verify(tx *Tx, rng *rand.Rand) error {
	s := String{keyNamed(tx, "k")}
	from, to := randomRange(rng, len(m.value))
	var got []byte
	for piece := range s.Chunks(from, to) {
		got = append(got, piece...)
	}
	return cmp.Or(differ(got, m.value[from:to]), differ(s.Bytes(), m.value))
}
