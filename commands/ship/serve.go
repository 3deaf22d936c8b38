package ship

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/cairndb/cairn/kv"
)

// Protocol is the first argument of SHIP. It changes when requests or streams do.
const Protocol = "cairn-1"

const (
	// MaxFiles is the most files that one call may name.
	MaxFiles = 1024
	// maxLinger bounds how long a server goes without noticing that its client has left.
	maxLinger    = time.Second
	maxNameBytes = 128
	pieceHeader  = 17
)

// Request is the second argument of SHIP: a call of a Source's method, in JSON.
type Request struct {
	Method   string
	Files    []File        `json:",omitzero"`
	Position Position      `json:",omitzero"`
	Duration time.Duration `json:",omitzero"`
	Name     string        `json:",omitzero"`
}

// ParseRequest reads and checks a request.
func ParseRequest(text []byte) (r Request, err error) {
	if json.Unmarshal(text, &r) != nil || len(r.Files) > MaxFiles || len(r.Name) > maxNameBytes || r.Position.Offset < 0 {
		return r, errors.New("malformed request")
	}
	return r, nil
}

// Serve answers a request with a stream. A failure travels in the stream, so
// the error is w's.
func (l *Local) Serve(w io.Writer, r Request) error {
	e := &encoder{w: w}
	switch r.Method {
	case "tables":
		listing, err := l.Tables()
		for _, file := range listing.Files {
			if err := putJSON(e, kindEntry, file); err != nil {
				return err
			}
		}
		return finish(e, listing, err)
	case "sums":
		sums, err := l.Sums(r.Files)
		return finish(e, sums, err)
	case "files":
		if l.shipment == nil {
			return finish(e, struct{}{}, errNoCut)
		}
		return finish(e, struct{}{}, sendFiles(e, l.shipment, r.Files))
	case "release":
		return finish(e, struct{}{}, l.Release())
	case "journal":
		status, err := l.Journal(r.Position, min(r.Duration, maxLinger), wireSink{e, l.store})
		return finish(e, status, err)
	case "keep":
		return finish(e, struct{}{}, l.Keep(r.Name, r.Position.Offset, r.Duration))
	}
	return finish(e, struct{}{}, errors.New("unknown request"))
}

// wireSink is the Sink that writes a stream.
type wireSink struct {
	*encoder
	store *kv.Store
}

func (s wireSink) Begin(status Status) error { return putJSON(s.encoder, kindStatus, status) }

func (s wireSink) Piece(p kv.Piece) error {
	for len(p.Data) > 0 {
		n := min(len(p.Data), chunkBytes)
		var header [pieceHeader]byte
		binary.BigEndian.PutUint64(header[:], uint64(p.Offset))
		binary.BigEndian.PutUint64(header[8:], uint64(p.TimeMs))
		if p.Whole && n == len(p.Data) {
			header[16] = 1
		}
		if err := s.put(kindPiece, header[:], p.Data[:n]); err != nil {
			return err
		}
		p.Offset, p.Data = p.Offset+int64(n), p.Data[n:]
	}
	// The next piece may be long in coming.
	if p.Offset >= s.store.Offset() {
		return s.flush()
	}
	return nil
}
