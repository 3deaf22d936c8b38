package hll

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

func TestKnownBytes(t *testing.T) {
	s := Empty(nil)
	for _, element := range []string{"a", "b", "c"} {
		s, _, _ = s.Add([]byte(element), DefaultSparseBytes)
	}
	const want = "HYLL\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x80`\xf3\x80P\xb1\x84K\xfb\x80BZ"
	if string(s) != want {
		t.Errorf("got %q, want %q", s, want)
	}
}

func TestFormsAgreeAndEstimateWell(t *testing.T) {
	sparse, dense := Empty(nil), Empty(nil)
	for n, check := 1, 1; n <= 100_000; n++ {
		element := strconv.AppendInt(nil, int64(n), 10)
		covered := dense.Covers(element)
		var changed bool
		if dense, changed, _ = dense.Add(element, 0); changed == covered {
			t.Fatalf("element %d: covered and changed are both %v", n, changed)
		}
		sparse, _, _ = sparse.Add(element, DefaultSparseBytes)
		if n < check {
			continue
		}
		check *= 3
		var u Union
		if err := u.Add(sparse); err != nil {
			t.Fatal(err)
		}
		a, _ := sparse.Estimate()
		b, _ := dense.Estimate()
		if a != b || a != u.Estimate() || math.Abs(float64(a)-float64(n)) > 0.03*float64(n) {
			t.Fatalf("%d elements: sparse %d, dense %d, union %d", n, a, b, u.Estimate())
		}
	}
	if !bytes.Equal(sparse, dense) {
		t.Error("the promoted sketch differs from the one that was dense throughout")
	}
}

// checkStore compares Store with lifting each register from the first run on.
func checkStore(t *testing.T, u *Union, s Sketch, sparseBytes int) {
	want := slices.Clone(s)
	want.Invalidate()
	for index, rank := range u.registers[:] {
		want, _, _ = want.raise(index, rank, sparseBytes)
	}
	if got := u.Store(slices.Clone(s), sparseBytes); !bytes.Equal(got, want) {
		t.Fatalf("Store into %q:\n got %q\nwant %q", s, got, want)
	}
}

func TestStoreAmongCrowdedRuns(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	crowded := func() Sketch {
		s, total := Empty(nil)[:HeaderBytes], 0
		for range 20 {
			length := 1 + random.IntN(3)
			s, total = appendRun(s, uint8(random.IntN(4)), length), total+length
		}
		return appendRun(s, 0, registerCount-total)
	}
	for range 200 {
		var u Union
		s := crowded()
		if u.Add(s) != nil || u.Add(crowded()) != nil {
			t.Fatal("a sound sketch was refused")
		}
		checkStore(t, &u, s, 35+random.IntN(40))
	}
}

func FuzzSketch(f *testing.F) {
	f.Add([]byte(Empty(nil)), []byte("a"))
	f.Add([]byte(Empty(nil)[:17]), []byte("a"))
	f.Add(append([]byte(Empty(nil)), "\x7f\xff\x83"...), []byte("b"))
	f.Add(append([]byte(Empty(nil)[:HeaderBytes]), "\x80\x80\x00\x7f\xfc"...), []byte("c"))
	f.Add(append([]byte("HYLL\x00"), bytes.Repeat([]byte{0xff}, DenseBytes-5)...), []byte("d"))
	f.Fuzz(func(t *testing.T, value, element []byte) {
		s, err := Open(slices.Clone(value))
		if err != nil {
			return
		}
		var u Union
		estimate, corrupt := s.Estimate()
		if err := u.Add(s); err != corrupt || err == nil && u.Estimate() != estimate {
			t.Fatalf("the sketch gives %d, %v; its union %d, %v", estimate, corrupt, u.Estimate(), err)
		}
		s, changed, err := s.Add(element, 40)
		if !changed && !bytes.Equal(s, value) || err != nil && corrupt == nil {
			t.Fatalf("Add gives %q, %v, %v", s, changed, err)
		}
		if corrupt != nil {
			return
		}
		index, rank := locate(element)
		u.registers[index] = max(u.registers[index], rank)
		var after Union
		if err := after.Add(s); err != nil || after.registers != u.registers {
			t.Fatalf("Add changed other registers: %q, %v", s, err)
		}
		checkStore(t, &u, value, 40)
	})
}
