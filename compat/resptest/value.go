// Package resptest is the client's side of a test or benchmark: it starts a
// server process, sends it commands, and reads and prints RESP2 and RESP3
// replies. It shares no code with the server's own RESP reader and writer, so
// a fault in those cannot hide itself.
package resptest

import (
	"bufio"

	"github.com/cairndb/cairn/compat/remote"
)

// Kind is a reply's type.
type Kind = remote.Kind

// The kinds of reply.
const (
	Status    = remote.Status
	Error     = remote.Error
	Int       = remote.Int
	Bulk      = remote.Bulk
	Array     = remote.Array
	Null      = remote.Null
	Double    = remote.Double
	Bool      = remote.Bool
	BigNumber = remote.BigNumber
	Verbatim  = remote.Verbatim
	Map       = remote.Map
	Set       = remote.Set
	Push      = remote.Push
	NullBulk  = remote.NullBulk
	NullArray = remote.NullArray
)

// Value is one reply.
type Value = remote.Value

// Compare orders replies by kind, then text, then elements.
func Compare(v, w Value) int { return remote.Compare(v, w) }

// Read reads one reply.
func Read(r *bufio.Reader) (Value, error) { return remote.Read(r) }

// ReadHeader reads a reply's first line, as [remote.ReadHeader] does.
func ReadHeader(r *bufio.Reader) (kind Kind, text []byte, n int, err error) {
	return remote.ReadHeader(r)
}
