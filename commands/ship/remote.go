package ship

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cairndb/cairn/compat/remote"
	"github.com/cairndb/cairn/kv"
)

// ErrUnsupported reports a server that lacks the SHIP command.
var ErrUnsupported = errors.New("it is not a Cairn server, or its SHIP command has been renamed")

// Remote is a Source behind a connection.
type Remote struct {
	conn *remote.Conn
	addr string
	in   decoder
}

// Dial connects to a server. The source's work ends with ctx.
func Dial(ctx context.Context, opts remote.Options) (*Remote, error) {
	conn, err := remote.Dial(ctx, opts)
	if err != nil {
		return nil, err
	}
	r := &Remote{conn: conn, addr: opts.Addr, in: decoder{r: conn.Reader}}
	// A request that does nothing shows at once whether the server will serve others.
	if err := r.Release(); err != nil {
		_ = conn.Close() // The refusal says more.
		return nil, err
	}
	return r, nil
}

// send returns once the server has agreed to answer.
func (r *Remote) send(request Request) error {
	text, err := json.Marshal(request)
	if err == nil {
		_, err = r.conn.Do("SHIP", Protocol, string(text))
	}
	if reply, ok := errors.AsType[remote.ReplyError](err); ok && strings.HasPrefix(string(reply), "ERR unknown command") {
		err = ErrUnsupported
	}
	if err != nil {
		return fmt.Errorf("cannot read from %s: %w", r.addr, err)
	}
	return nil
}

func call[T any](r *Remote, request Request, visit func(kind byte, payload []byte) error) (result T, err error) {
	if err := r.send(request); err != nil {
		return result, err
	}
	return readStream[T](&r.in, visit)
}

// Tables implements Source.
func (r *Remote) Tables() (Listing, error) {
	var files []File
	listing, err := call[Listing](r, Request{Method: "tables"}, func(kind byte, payload []byte) error {
		if kind != kindEntry {
			return ErrGarbled
		}
		file, err := decodeJSON[File](payload)
		files = append(files, file)
		return err
	})
	listing.Files = files
	return listing, err
}

// Sums implements Source.
func (r *Remote) Sums(files []File) ([]string, error) {
	sums, err := call[[]string](r, Request{Method: "sums", Files: files}, nil)
	if err == nil && len(sums) != len(files) {
		err = ErrGarbled
	}
	return sums, err
}

// Files implements Source.
func (r *Remote) Files(files []File, create CreateFunc) error {
	if err := r.send(Request{Method: "files", Files: files}); err != nil {
		return err
	}
	_, err := receiveFiles[struct{}](&r.in, create)
	return err
}

// Release implements Source.
func (r *Remote) Release() error {
	_, err := call[struct{}](r, Request{Method: "release"}, nil)
	return err
}

// Journal implements Source.
func (r *Remote) Journal(from Position, linger time.Duration, sink Sink) (Status, error) {
	return call[Status](r, Request{Method: "journal", Position: from, Duration: linger}, func(kind byte, payload []byte) error {
		switch {
		case kind == kindStatus:
			status, err := decodeJSON[Status](payload)
			if err != nil {
				return err
			}
			return sink.Begin(status)
		case kind == kindPiece && len(payload) > pieceHeader:
			return sink.Piece(kv.Piece{
				Offset: int64(binary.BigEndian.Uint64(payload)), TimeMs: int64(binary.BigEndian.Uint64(payload[8:])),
				Whole: payload[16] != 0, Data: payload[pieceHeader:],
			})
		}
		return ErrGarbled
	})
}

// Keep implements Source.
func (r *Remote) Keep(name string, offset int64, ttl time.Duration) error {
	_, err := call[struct{}](r, Request{Method: "keep", Name: name, Position: Position{Offset: offset}, Duration: ttl}, nil)
	return err
}

// Close implements Source.
func (r *Remote) Close() error { return r.conn.Close() }
