package replica

import (
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/cairndb/cairn/compat/remote"
)

// tablesHeader stands where an RDB's length would.
const tablesHeader = "$CAIRN\r\n"

// Payload is the data that a full sync starts with.
type Payload struct {
	// Tables says that it is a shipment of Cairn's files, and not an RDB. A shipment marks its own
	// end, and its reader must stop there.
	Tables bool
	// Size is in bytes, or 0 if the primary does not tell.
	Size int64

	conn    *Conn
	source  io.Reader
	read    atomic.Int64
	failure error
}

// Payload waits for the primary to start sending its data.
func (c *Conn) Payload() (*Payload, error) {
	if c.side != nil {
		return c.side.Payload()
	}
	p := &Payload{conn: c, source: c.in}
	start, err := c.await()
	switch {
	case err != nil:
	case start == tablesHeader[:2]: // Cairn holds nothing in memory for a slow replica, so it needs no spool.
		var header []byte
		if header, err = c.in.ReadSlice('\n'); err == nil && string(header) != tablesHeader {
			err = fmt.Errorf("it starts with %.60q", header)
		}
		p.Tables = true
	default:
		c.startSpooling()
		p.source, p.Size, err = remote.ReadPayload(c.in)
	}
	if err != nil {
		return nil, fmt.Errorf("the primary sent no data: %w", err)
	}
	return p, nil
}

// Read implements io.Reader.
func (p *Payload) Read(buf []byte) (int, error) {
	n, err := p.source.Read(buf)
	if p.read.Add(int64(n)); p.Tables {
		p.conn.heard()
		err = explainEnd(err)
	}
	if err != nil && err != io.EOF {
		p.failure = err
	}
	return n, err
}

// Finish passes over whatever an RDB's reader has left.
func (p *Payload) Finish() (err error) {
	if !p.Tables {
		_, err = io.Copy(io.Discard, p)
	}
	return err
}

// Failure returns the error of the connection, if a Read has met one. Any other failure to load
// the payload is not the network's, and would come again.
func (p *Payload) Failure() error { return p.failure }

// Progress is how many bytes have been read. Any goroutine may call it.
func (p *Payload) Progress() int64 { return p.read.Load() }

// Silence is the time since any of it last came.
func (p *Payload) Silence() time.Duration { return p.conn.Silence() }
