// Package resp reads requests and writes replies in Redis's wire protocol.
package resp

import (
	"iter"
	"strconv"
	"strings"

	"github.com/tidwall/redcon"

	"github.com/cairndb/cairn/compat/num"
)

// Writer collects replies in memory. Callers say what a reply means and the
// Writer picks its RESP2 or RESP3 form. The zero value speaks RESP2.
type Writer struct {
	buf   []byte
	resp3 bool
}

// SetProtocol selects RESP version 2 or 3 for the replies that follow.
func (w *Writer) SetProtocol(version int) { w.resp3 = version == 3 }

// Protocol returns the RESP version in use.
func (w *Writer) Protocol() int {
	if w.resp3 {
		return 3
	}
	return 2
}

// Bytes returns what has been written. It is valid until the next write.
func (w *Writer) Bytes() []byte { return w.buf }

// Len returns the number of bytes written.
func (w *Writer) Len() int { return len(w.buf) }

// Truncate discards all but the first n bytes.
func (w *Writer) Truncate(n int) { w.buf = w.buf[:n] }

// Reset discards everything and writes to buf's memory from now on.
func (w *Writer) Reset(buf []byte) { w.buf = buf[:0] }

// Swap replaces the contents with buf, and returns the old ones.
func (w *Writer) Swap(buf []byte) []byte {
	w.buf, buf = buf, w.buf
	return buf
}

// Raw writes replies that are encoded already.
func (w *Writer) Raw(encoded []byte) { w.buf = append(w.buf, encoded...) }

// OK writes the status OK.
func (w *Writer) OK() { w.buf = redcon.AppendOK(w.buf) }

// Status writes a one-line status. CR and LF become spaces.
func (w *Writer) Status(s string) { w.line('+', s) }

// Error writes an error, whose first word is its code. As in Redis, CR and LF
// are dropped from its ends and become spaces within it.
func (w *Writer) Error(s string) { w.line('-', strings.Trim(s, "\r\n")) }

// Int writes an integer.
func (w *Writer) Int(n int64) { w.buf = redcon.AppendInt(w.buf, n) }

// Bulk writes a binary-safe string.
func (w *Writer) Bulk(b []byte) { w.buf = redcon.AppendBulk(w.buf, b) }

// BulkString writes a binary-safe string.
func (w *Writer) BulkString(s string) { w.buf = redcon.AppendBulkString(w.buf, s) }

// BulkChunks writes one string of n bytes that arrives in pieces. The iterator
// may send and truncate the Writer's contents between pieces.
func (w *Writer) BulkChunks(n int, chunks iter.Seq[[]byte]) {
	w.header('$', n)
	for chunk := range chunks {
		w.buf = append(w.buf, chunk...)
	}
	w.buf = append(w.buf, '\r', '\n')
}

// Null writes a missing value.
func (w *Writer) Null() { w.either("$-1\r\n", "_\r\n") }

// NullArray writes a missing array.
func (w *Writer) NullArray() { w.either("*-1\r\n", "_\r\n") }

// Bool writes a boolean, which is 1 or 0 in RESP2.
func (w *Writer) Bool(b bool) {
	if b {
		w.either(":1\r\n", "#t\r\n")
	} else {
		w.either(":0\r\n", "#f\r\n")
	}
}

// Array starts an array of n replies.
func (w *Writer) Array(n int) { w.buf = redcon.AppendArray(w.buf, n) }

// Map starts a map of n keys, each followed by its value.
func (w *Writer) Map(n int) {
	if w.resp3 {
		w.header('%', n)
	} else {
		w.Array(2 * n)
	}
}

// Set starts a set of n replies.
func (w *Writer) Set(n int) {
	if w.resp3 {
		w.header('~', n)
	} else {
		w.Array(n)
	}
}

// Push starts a message of n parts that answers no command. It is an array in RESP2.
func (w *Writer) Push(n int) {
	if w.resp3 {
		w.header('>', n)
	} else {
		w.Array(n)
	}
}

// Pairs starts an array of n pairs, nested in RESP3 and flat in RESP2. Call
// Pair before the two replies of each.
func (w *Writer) Pairs(n int) {
	if w.resp3 {
		w.Array(n)
	} else {
		w.Array(2 * n)
	}
}

// Pair starts one element of Pairs.
func (w *Writer) Pair() { w.either("", "*2\r\n") }

// Double writes a floating-point number, which is a string in RESP2.
func (w *Writer) Double(f float64) {
	var text [40]byte
	w.DoubleText(num.AppendFloat(text[:0], f))
}

// DoubleText is Double for a number that is text already.
func (w *Writer) DoubleText(text []byte) {
	if w.resp3 {
		w.buf = append(append(append(w.buf, ','), text...), '\r', '\n')
	} else {
		w.Bulk(text)
	}
}

// Verbatim writes plain text that a client should show as it is.
func (w *Writer) Verbatim(s string) { w.VerbatimAs("txt", s) }

// VerbatimAs is Verbatim for text in a format, whose name is three bytes long.
func (w *Writer) VerbatimAs(format, s string) {
	if !w.resp3 {
		w.BulkString(s)
		return
	}
	w.header('=', len(format)+1+len(s))
	w.buf = append(append(append(append(w.buf, format...), ':'), s...), '\r', '\n')
}

// BigNumber writes an integer of any length, which is a string in RESP2.
func (w *Writer) BigNumber(digits string) {
	if w.resp3 {
		w.line('(', digits)
	} else {
		w.BulkString(digits)
	}
}

func (w *Writer) header(kind byte, n int) {
	w.buf = append(strconv.AppendInt(append(w.buf, kind), int64(n), 10), '\r', '\n')
}

func (w *Writer) either(resp2, resp3 string) {
	if w.resp3 {
		w.buf = append(w.buf, resp3...)
	} else {
		w.buf = append(w.buf, resp2...)
	}
}

func (w *Writer) line(kind byte, s string) {
	start := len(w.buf)
	w.buf = append(append(w.buf, kind), s...)
	for i, c := range w.buf[start:] {
		if c == '\r' || c == '\n' {
			w.buf[start+i] = ' '
		}
	}
	w.buf = append(w.buf, '\r', '\n')
}
