package lua

import (
	"strings"
	"testing"
)

func TestUnpackBoundsSparseKeys(t *testing.T) {
	const sparseMap = "\x81\xce\x00\x01\xff\xff\x07" // {[131071] = 7}
	s := New()
	fn, err := s.Compile("return cmsgpack.unpack(...)[131071]", "@test")
	if err != nil {
		t.Fatal(err)
	}
	if got, err := s.Call(fn, String(sparseMap)); err != nil || got != Number(7) {
		t.Errorf("one map: got %v, %v", got, err)
	}
	const want = "test:1: Integer keys in input are too sparse."
	if _, err := s.Call(fn, String(strings.Repeat(sparseMap, 65))); err == nil || err.Error() != want {
		t.Errorf("65 maps: got %v, want %s", err, want)
	}
}
