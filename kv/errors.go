package kv

import (
	"errors"
	"fmt"

	"github.com/cairndb/cairn/codec"
)

var (
	// ErrWrongType is Redis's reply to a command on a key of another type.
	ErrWrongType = errors.New("WRONGTYPE Operation against a key holding the wrong kind of value")
	// ErrDiskFull refuses a command before it has changed anything.
	ErrDiskFull = errors.New("OOM command not allowed when the disk is full")
	// ErrReadOnly is Redis's reply to a write on a replica.
	ErrReadOnly = errors.New("READONLY You can't write against a read only replica.") //nolint:staticcheck // Redis's words.
	// ErrDirLocked means that the data folder is in use.
	ErrDirLocked = errors.New("another process holds its lock")

	errStopped = errors.New("the store has stopped after a failure")
)

// FormatError reports a store that a newer release wrote.
type FormatError struct{ Found, Supported int }

func (e *FormatError) Error() string {
	return fmt.Sprintf("the store has format version %d, and this release reads up to %d", e.Found, e.Supported)
}

// StorageError is an I/O failure or damage on disk.
type StorageError struct {
	Err error
	// Committed says that the command had taken effect, and only its reply could not be read.
	// Otherwise the command changed nothing.
	Committed bool
}

func (e *StorageError) Error() string { return "storage error: " + e.Err.Error() }

// Unwrap returns the cause.
func (e *StorageError) Unwrap() error { return e.Err }

// unwind is the panic that carries an error out of a transaction's body.
type unwind struct{ err error }

// must unwinds the transaction if reading the disk failed.
func must(err error) {
	if err != nil {
		panic(unwind{&StorageError{Err: err}})
	}
}

func damaged(what string) error { return fmt.Errorf("%w: %s", codec.ErrMalformed, what) }

// attempt runs work, and returns the error that unwound it, if any.
func attempt(work func()) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case unwind:
			err = r.err
		default:
			panic(r)
		}
	}()
	work()
	return nil
}
