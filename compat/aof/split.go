package aof

import (
	"bufio"
	"bytes"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/cairndb/cairn/compat/num"
)

// variadic lists the commands that do the same when their elements come in
// several calls: how many arguments come first, and how many make an element.
var variadic = map[string]struct{ head, element int64 }{
	"rpush": {2, 1}, "lpush": {2, 1}, "sadd": {2, 1}, "srem": {2, 1}, "zrem": {2, 1}, "hdel": {2, 1},
	"hset": {2, 2}, "hmset": {2, 2}, "zadd": {2, 2}, "mset": {1, 2}, "del": {1, 1}, "unlink": {1, 1},
}

// splitter rereads one long, well-formed command. It keeps its first error.
type splitter struct {
	reader
	command    *io.SectionReader
	left       int64 // arguments
	pieceBytes int
	run        func(args [][]byte) error
	err        error
}

// split runs a long command in pieces, or else whole.
func split(command *io.SectionReader, pieceBytes int, run func(args [][]byte) error) error {
	s := &splitter{reader: reader{in: bufio.NewReader(nil), limit: math.MaxInt}, command: command, pieceBytes: pieceBytes, run: run}
	s.seek(0)
	s.left, s.err = s.header('*', 1, math.MaxInt32)
	count := s.left
	if s.read(1); s.err != nil {
		return s.err
	}
	name := strings.ToLower(string(s.arguments()[0]))
	if form, ok := variadic[name]; ok && count > form.head && (count-form.head)%form.element == 0 {
		s.read(form.head - 1)
		s.elements(name, form.element)
	} else if name == "set" && count >= 3 || name == "append" && count == 3 {
		s.read(1)
		s.value()
	} else {
		s.whole()
	}
	return s.err
}

func (s *splitter) seek(offset int64) {
	s.offset = offset
	s.in.Reset(io.NewSectionReader(s.command, offset, s.command.Size()-offset))
}

func (s *splitter) read(n int64) {
	for ; n > 0 && s.err == nil; n, s.left = n-1, s.left-1 {
		s.err = s.argument()
	}
}

func (s *splitter) emit(args [][]byte) {
	if s.err == nil {
		s.err = s.run(args)
	}
}

// whole runs the arguments that have been read with all the others.
func (s *splitter) whole() {
	s.raw = slices.Grow(s.raw, int(s.command.Size()-s.offset))
	s.read(s.left)
	s.emit(s.arguments())
}

func (s *splitter) elements(name string, size int64) {
	headBytes, headSpans := len(s.raw), len(s.spans)
	if s.read(size); name == "zadd" && s.err == nil {
		if _, plain := num.ParseFloat(s.arguments()[2]); !plain {
			s.whole()
			return
		}
	}
	for s.err == nil {
		if s.left == 0 || len(s.raw) > s.pieceBytes {
			s.emit(s.arguments())
			s.raw, s.spans = s.raw[:headBytes], s.spans[:headSpans]
		}
		if s.left == 0 {
			return
		}
		s.read(size)
	}
}

// value runs a SET or APPEND with the start of its value, and appends the rest.
func (s *splitter) value() {
	headBytes, headSpans, headEnd, left := len(s.raw), len(s.spans), s.offset, s.left
	var length int64
	if s.err == nil {
		length, s.err = s.length()
	}
	start := s.offset
	s.seek(start + length + 2)
	if s.read(left - 1); s.err != nil {
		return
	}
	args := s.arguments()
	if !unconditional(args[2:]) {
		s.raw, s.spans, s.left = s.raw[:headBytes], s.spans[:headSpans], left
		s.seek(headEnd)
		s.whole()
		return
	}
	args = slices.Insert(args, 2, nil)
	piece := make([]byte, s.pieceBytes)
	for done := int64(0); s.err == nil; args = [][]byte{[]byte("APPEND"), args[1], nil} {
		args[2] = piece[:min(int64(len(piece)), length-done)]
		_, s.err = s.command.ReadAt(args[2], start+done)
		s.emit(args)
		if done += int64(len(args[2])); done == length {
			return
		}
	}
}

// unconditional reports whether a SET with these options is sure to take effect.
func unconditional(options [][]byte) bool {
	switch len(options) {
	case 0:
		return true
	case 1:
		return bytes.EqualFold(options[0], []byte("keepttl"))
	case 2:
		ms, ok := num.ParseInt(options[1])
		return ok && ms > 0 && bytes.EqualFold(options[0], []byte("pxat"))
	}
	return false
}
