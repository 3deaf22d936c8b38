package rdb

import (
	"errors"
	"fmt"
	"io"
)

// The causes that callers tell apart. Input that ends early has io.ErrUnexpectedEOF.
var (
	ErrNotRDB   = errors.New("not an RDB file: it does not start with REDIS or VALKEY and a version")
	ErrVersion  = errors.New("unsupported RDB version")
	ErrChecksum = errors.New("wrong checksum, so the data is damaged")
)

// Error is a failure to read.
type Error struct {
	Offset int64  // how much of the input had been read
	Key    []byte // the key that was being read, if any
	Err    error
}

func (e *Error) Error() string {
	cause := e.Err.Error()
	if e.Err == io.ErrUnexpectedEOF {
		cause = "the data is cut short"
	}
	if e.Key != nil {
		return fmt.Sprintf("offset %d, in key %s: %s", e.Offset, QuoteKey(e.Key), cause)
	}
	return fmt.Sprintf("offset %d: %s", e.Offset, cause)
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// QuoteKey shows a key's name, or the start of a long one, in a message.
func QuoteKey(name []byte) string {
	const most = 200
	if len(name) > most {
		return fmt.Sprintf("%q...", name[:most])
	}
	return fmt.Sprintf("%q", name)
}

// failure unwinds the reader to its exported method.
type failure struct{ err error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func failf(format string, args ...any) { panic(failure{fmt.Errorf(format, args...)}) }

// require fails unless ok. The problem is a phrase that follows "damaged data: ".
func require(ok bool, problem string) {
	if !ok {
		damaged(problem)
	}
}

//go:noinline
func damaged(problem string) { failf("damaged data: %s", problem) }
