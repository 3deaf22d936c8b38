package resp

import (
	"math"
	"slices"
	"testing"
)

func TestWriter(t *testing.T) {
	for _, c := range []struct {
		write        func(*Writer)
		resp2, resp3 string // the same if resp3 is empty
	}{
		{write: (*Writer).OK, resp2: "+OK\r\n"},
		{write: func(w *Writer) { w.Status("a\r\nb") }, resp2: "+a  b\r\n"},
		{write: func(w *Writer) { w.Error("ERR \xff\n+OK\r\n") }, resp2: "-ERR \xff +OK\r\n"},
		{write: func(w *Writer) { w.Int(math.MinInt64) }, resp2: ":-9223372036854775808\r\n"},
		{write: func(w *Writer) { w.Bulk(nil) }, resp2: "$0\r\n\r\n"},
		{write: func(w *Writer) { w.BulkChunks(3, slices.Values([][]byte{{'a'}, {'b', 'c'}})) }, resp2: "$3\r\nabc\r\n"},
		{(*Writer).Null, "$-1\r\n", "_\r\n"},
		{(*Writer).NullArray, "*-1\r\n", "_\r\n"},
		{func(w *Writer) { w.Bool(true); w.Bool(false) }, ":1\r\n:0\r\n", "#t\r\n#f\r\n"},
		{func(w *Writer) { w.Map(6) }, "*12\r\n", "%6\r\n"},
		{func(w *Writer) { w.Set(2) }, "*2\r\n", "~2\r\n"},
		{func(w *Writer) { w.Pairs(3); w.Pair() }, "*6\r\n", "*3\r\n*2\r\n"},
		{func(w *Writer) { w.Double(1.5); w.Double(math.Inf(-1)) }, "$3\r\n1.5\r\n$4\r\n-inf\r\n", ",1.5\r\n,-inf\r\n"},
		{func(w *Writer) { w.Verbatim("hi") }, "$2\r\nhi\r\n", "=6\r\ntxt:hi\r\n"},
	} {
		if c.resp3 == "" {
			c.resp3 = c.resp2
		}
		for protocol, want := range map[int]string{2: c.resp2, 3: c.resp3} {
			var w Writer
			w.SetProtocol(protocol)
			if c.write(&w); string(w.Bytes()) != want {
				t.Errorf("RESP%d: got %q, want %q", protocol, w.Bytes(), want)
			}
		}
	}
}
