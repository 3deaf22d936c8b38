package dataset

import (
	"bytes"
	"io"

	"github.com/cairndb/cairn/compat/rdb"
	"github.com/cairndb/cairn/kv"
)

// OldestVersion returns the oldest of Redis's versions, from 11 up, that holds a key's value.
func OldestVersion(k kv.Key) rdb.Version { return needOf(k).version }

// WritePayload writes a key's value as DUMP gives it, in a version that holds it.
func WritePayload(out io.Writer, k kv.Key, version rdb.Version) error {
	v := valueWriter{w: rdb.NewPayloadWriter(out, version)}
	v.w.Compress = true
	if err := v.write(k); err != nil {
		return err
	}
	return v.w.Close()
}

// Payload is a key's value as DUMP gives it, with its size known ahead, as RESP needs. A big one is encoded twice, so
// the key must stay as it is.
type Payload struct {
	Size int

	key     kv.Key
	version rdb.Version
	kept    []byte
}

const maxKeptBytes = 1 << 20

// NewPayload measures a key's value, in a version that holds it.
func NewPayload(k kv.Key, version rdb.Version) *Payload {
	p := &Payload{key: k, version: version}
	_ = WritePayload(writerFunc(func(data []byte) error { // Only a writer can fail it.
		if p.Size += len(data); p.Size <= maxKeptBytes {
			p.kept = append(p.kept, data...)
		}
		return nil
	}), k, version)
	return p
}

// Send gives the payload in pieces, until give fails.
func (p *Payload) Send(give func(piece []byte) error) error {
	if p.Size <= maxKeptBytes {
		return give(p.kept)
	}
	return WritePayload(writerFunc(give), p.key, p.version)
}

type writerFunc func(data []byte) error

func (f writerFunc) Write(data []byte) (int, error) {
	if err := f(data); err != nil {
		return 0, err
	}
	return len(data), nil
}

// Portable returns a payload in the oldest version that holds it. k is the value that was read from it.
func Portable(payload []byte, k kv.Key) []byte {
	if older, ok := rdb.Relabel(payload); ok {
		return older
	}
	var out bytes.Buffer
	_ = WritePayload(&out, k, OldestVersion(k)) // Only a writer can fail it.
	return out.Bytes()
}

// FunctionsPayload returns libraries as FUNCTION DUMP gives them.
func FunctionsPayload(sources [][]byte) []byte {
	var out bytes.Buffer
	w := rdb.NewPayloadWriter(&out, rdb.Redis72)
	w.Compress = true
	for _, source := range sources {
		w.Function(source)
	}
	_ = w.Close() // Only a writer can fail it.
	return out.Bytes()
}
