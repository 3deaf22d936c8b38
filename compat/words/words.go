// Package words splits a line into arguments by the quoting rules that Redis
// shares between inline commands, redis.conf and redis-cli.
package words

import (
	"bytes"
	"encoding/hex"
	"errors"
)

// ErrUnbalanced reports a quote that is never closed, or is closed in the
// middle of a word.
var ErrUnbalanced = errors.New("unbalanced quotes")

// Split appends the words of line to dst. It unquotes in place: the words
// share line's memory, and line is overwritten.
//
// Double quotes allow \n, \r, \t, \b, \a and \xHH, and a backslash before any
// other byte stands for that byte. Single quotes allow only \'.
func Split(dst [][]byte, line []byte) ([][]byte, error) {
	for {
		for len(line) > 0 && isSpace(line[0]) {
			line = line[1:]
		}
		if len(line) == 0 {
			return dst, nil
		}
		n := bytes.IndexAny(line, " \t\r\n\"'")
		if n < 0 {
			n = len(line)
		}
		word, rest := line[:n], line[n:]
		if len(rest) > 0 && (rest[0] == '"' || rest[0] == '\'') {
			var closed bool
			word, rest, closed = unquote(word, rest[0], rest[1:])
			if !closed || len(rest) > 0 && !isSpace(rest[0]) {
				return dst, ErrUnbalanced
			}
		}
		dst = append(dst, word[:len(word):len(word)])
		line = rest
	}
}

// unquote appends the text up to the closing quote to word, and returns what
// follows that quote.
func unquote(word []byte, quote byte, text []byte) (_, rest []byte, closed bool) {
	for len(text) > 0 {
		c, width := text[0], 1
		switch {
		case c == quote:
			return word, text[1:], true
		case c != '\\' || len(text) == 1:
		case quote == '"':
			c, width = unescape(text)
		case text[1] == '\'':
			c, width = '\'', 2
		}
		word, text = append(word, c), text[width:]
	}
	return word, nil, false
}

// unescape decodes the backslash sequence that starts text.
func unescape(text []byte) (c byte, width int) {
	switch text[1] {
	case 'n':
		return '\n', 2
	case 'r':
		return '\r', 2
	case 't':
		return '\t', 2
	case 'b':
		return '\b', 2
	case 'a':
		return '\a', 2
	case 'x':
		var value [1]byte
		if len(text) >= 4 {
			if _, err := hex.Decode(value[:], text[2:4]); err == nil {
				return value[0], 4
			}
		}
	}
	return text[1], 2
}

func isSpace(c byte) bool { return c == ' ' || '\t' <= c && c <= '\r' }
