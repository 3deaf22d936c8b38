package aof

import (
	"io"
	"iter"
	"strconv"

	"github.com/tidwall/redcon"
)

const flushBytes = 256 << 10

// Writer writes commands, an argument at a time. After an error it writes nothing.
type Writer struct {
	out   io.Writer
	done  []byte // whole commands
	args  []byte // of the open command
	count int
	err   error
}

// NewWriter returns a Writer, which must be flushed.
func NewWriter(out io.Writer) *Writer { return &Writer{out: out} }

// Words adds arguments to the open command.
func (w *Writer) Words(words ...string) *Writer {
	for _, word := range words {
		w.args = redcon.AppendBulkString(w.args, word)
	}
	w.count += len(words)
	return w
}

// Bytes adds arguments to the open command.
func (w *Writer) Bytes(args ...[]byte) *Writer {
	for _, arg := range args {
		w.args = redcon.AppendBulk(w.args, arg)
	}
	w.count += len(args)
	return w
}

// Int adds a number to the open command.
func (w *Writer) Int(n int64) *Writer {
	var digits [20]byte
	return w.Bytes(strconv.AppendInt(digits[:0], n, 10))
}

// Open returns how many arguments and bytes the open command has.
func (w *Writer) Open() (args, bytes int) { return w.count, len(w.args) }

// End ends the open command, if there is one.
func (w *Writer) End() {
	if w.count > 0 {
		w.done = redcon.AppendArray(w.done, w.count)
		w.write(w.args)
		w.args, w.count = w.args[:0], 0
	}
}

// EndWith ends the open command with an argument of the given length, which is never whole in memory.
func (w *Writer) EndWith(length int, chunks iter.Seq[[]byte]) {
	w.args = append(strconv.AppendInt(append(w.args, '$'), int64(length), 10), "\r\n"...)
	w.count++
	w.End()
	for chunk := range chunks {
		if w.write(chunk); w.err != nil {
			return
		}
	}
	w.done = append(w.done, "\r\n"...)
}

func (w *Writer) write(p []byte) {
	if w.done = append(w.done, p...); len(w.done) >= flushBytes {
		_ = w.Flush() // The error is kept.
	}
}

// Err returns the first error.
func (w *Writer) Err() error { return w.err }

// Flush writes the commands that have ended, and returns the first error.
func (w *Writer) Flush() error {
	if w.err == nil && len(w.done) > 0 {
		_, w.err = w.out.Write(w.done)
	}
	w.done = w.done[:0]
	return w.err
}
