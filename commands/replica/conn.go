// Package replica is a replica's end of Redis's replication protocol: the
// handshake, the payload of a full sync, and the stream of commands after it.
// It knows nothing of what the bytes mean to a store.
//
// A Redis primary keeps in memory whatever a replica has yet to read, and drops
// the link past a limit. So a Conn reads as fast as the primary sends, and sets
// aside on disk what its caller is not ready for.
package replica

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairndb/cairn/compat/remote"
)

const (
	idLength  = 40
	readBytes = 64 << 10
	// valkeyVersion lets Valkey send its newest RDB format, which alone holds field deadlines.
	valkeyVersion = "9.1.0"

	// NodeOption is the option of REPLCONF that only the cluster's node with the given id accepts.
	NodeOption = "cairn-node"
)

// Options say which primary to follow, and what to tell it.
type Options struct {
	remote.Options
	// IP and Port are where the replica serves clients. An empty IP leaves it to the primary to see.
	IP   string
	Port int64
	// Capability is announced besides those that every Redis knows.
	Capability string
	// Node is the primary's id in its cluster, if it has one. No other server at its address is followed.
	Node string
	// Dir takes what is set aside, and Room says how many more bytes its disk can spare.
	Dir  string
	Room func() int64
}

// Conn is one connection to a primary. One goroutine may call Sync, Payload and
// Stream in turn, and any the other methods.
type Conn struct {
	server   *remote.Conn
	in       *bufio.Reader // of the socket, and once spooling of the spool
	spool    *spool
	spooling bool
	pump     sync.WaitGroup
	unwatch  func() bool
	heardAt  atomic.Int64 // in Unix milliseconds
	sendMu   sync.Mutex

	dial func() (*Conn, error) // the same primary
	// side carries the payload, if the primary sends the stream here meanwhile.
	side *Conn
}

// Dial connects, logs in and introduces the replica. The connection lives no longer than ctx.
func Dial(ctx context.Context, opts Options) (*Conn, error) {
	c, err := dial(ctx, opts, "capa", "rdb-channel-repl", "capa", opts.Capability)
	if err == nil {
		c.dial = func() (*Conn, error) { return dial(ctx, opts) }
	}
	return c, err
}

func dial(ctx context.Context, opts Options, capabilities ...string) (*Conn, error) {
	server, err := remote.Dial(ctx, opts.Options)
	if err != nil {
		return nil, err
	}
	c := &Conn{server: server, in: server.Reader, spool: newSpool(opts.Dir, opts.Room)}
	c.unwatch = context.AfterFunc(ctx, func() { c.spool.discard(context.Cause(ctx)) })
	if err := c.introduce(opts, capabilities); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Conn) introduce(opts Options, capabilities []string) error {
	if _, err := c.server.Do("PING"); err != nil {
		if refusal, _ := errors.AsType[remote.ReplyError](err); refusal.Code() != "NOPERM" {
			return fmt.Errorf("PING failed: %w", explainEnd(err))
		}
	}
	if opts.Node != "" {
		if _, err := c.server.Do("REPLCONF", NodeOption, opts.Node); err != nil {
			return fmt.Errorf("the server there did not confirm that it is the node %s: %w", opts.Node, explainEnd(err))
		}
	}
	commands := [][]string{
		{"REPLCONF", "listening-port", strconv.FormatInt(opts.Port, 10)},
		append([]string{"REPLCONF", "capa", "eof", "capa", "psync2"}, capabilities...),
		{"REPLCONF", "version", valkeyVersion},
	}
	if opts.IP != "" {
		commands = append(commands, []string{"REPLCONF", "ip-address", opts.IP})
	}
	for _, args := range commands {
		// A primary refuses the options that it does not know, and serves the replica all the same.
		if _, err := c.server.Do(args...); err != nil && !IsRefusal(err) {
			return fmt.Errorf("REPLCONF failed: %w", err)
		}
	}
	c.heard()
	return nil
}

// IsRefusal reports whether err is an error reply, and not a failure of the connection.
func IsRefusal(err error) bool {
	_, refused := errors.AsType[remote.ReplyError](err)
	return refused
}

// Position is a point in a history: so many bytes into the stream of that id.
type Position struct {
	ID     string
	Offset int64
}

// Sync asks for the stream from a position on, or with no id for a full sync. With failover, it
// also asks the other server, which is this one's replica, to become the primary first.
//
// It returns where the stream will start. If full is set, a Payload leads up to there.
func (c *Conn) Sync(from Position, failover bool) (start Position, full bool, err error) {
	args := []string{"PSYNC", from.ID, strconv.FormatInt(from.Offset+1, 10)}
	if from.ID == "" {
		args = []string{"PSYNC", "?", "-1"}
	}
	if failover {
		args = append(args, "FAILOVER")
	}
	var line string
	if err = c.server.Send(args...); err == nil {
		line, err = c.readStatus()
	}
	if err != nil {
		return start, false, fmt.Errorf("PSYNC failed: %w", err)
	}
	if client, ok := strings.CutPrefix(line, "RDBCHANNELSYNC "); ok && c.dial != nil {
		return c.syncBeside(client)
	}
	return parseAnswer(line, from)
}

// syncBeside asks for the payload on a second connection, as Redis 8 offers. The stream then need
// not wait in the primary's memory for the payload to end.
func (c *Conn) syncBeside(client string) (start Position, full bool, err error) {
	c.startSpooling()
	if c.side, err = c.dial(); err != nil {
		return start, false, err
	}
	if _, err := c.side.server.Do("REPLCONF", "rdb-only", "1", "rdb-channel", "1", "main-ch-client-id", client); err != nil {
		return start, false, fmt.Errorf("REPLCONF failed on the second connection: %w", err)
	}
	return c.side.Sync(Position{}, false)
}

func parseAnswer(line string, from Position) (start Position, full bool, err error) {
	words := strings.Split(line, " ")
	switch {
	case words[0] == "CONTINUE" && from.ID != "" && len(words) == 1:
		return from, false, nil
	case words[0] == "CONTINUE" && from.ID != "" && len(words) == 2 && isID(words[1]):
		return Position{words[1], from.Offset}, false, nil
	case words[0] == "FULLRESYNC" && len(words) == 3 && isID(words[1]):
		if offset, err := strconv.ParseUint(words[2], 10, 62); err == nil {
			return Position{words[1], int64(offset)}, true, nil
		}
	}
	return start, false, fmt.Errorf("PSYNC got the answer %.100q", line)
}

func isID(text string) bool {
	return len(text) == idLength && strings.Trim(text, "0123456789abcdef") == ""
}

// await passes over the empty lines with which a primary shows that it is alive, and returns the
// first two bytes of what follows.
func (c *Conn) await() (string, error) {
	for {
		next, err := c.in.Peek(1)
		if c.heard(); err == nil && next[0] == '\n' {
			_, _ = c.in.Discard(1) // It is buffered.
			continue
		} else if err == nil {
			next, err = c.in.Peek(2)
		}
		return string(next), explainEnd(err)
	}
}

// readStatus returns the text of a status reply.
func (c *Conn) readStatus() (string, error) {
	if _, err := c.await(); err != nil {
		return "", err
	}
	reply, err := c.server.Receive()
	return reply.Text, explainEnd(err)
}

var errClosed = errors.New("the primary closed the connection")

// explainEnd keeps a connection's end from passing for the end of what was being read.
func explainEnd(err error) error {
	if err == io.EOF {
		return errClosed
	}
	return err
}

// startSpooling has a goroutine read the socket from now on.
func (c *Conn) startSpooling() {
	if c.spooling {
		return
	}
	c.spooling, c.in = true, bufio.NewReaderSize(c.spool, readBytes)
	c.pump.Go(func() {
		buf := make([]byte, readBytes)
		for {
			n, err := c.server.Reader.Read(buf)
			if n > 0 {
				c.heard()
				err = c.spool.write(buf[:n])
			}
			if err != nil {
				c.spool.end(explainEnd(err))
				return
			}
		}
	})
}

// Stream returns the commands that follow the answer to Sync, or its Payload.
func (c *Conn) Stream() *Stream {
	if c.startSpooling(); c.side != nil {
		c.side.Close()
	}
	return NewStream(c.in)
}

// Ack tells the primary how much of the stream has been applied, and how much of that is on disk.
// If it fails, so will the next read.
func (c *Conn) Ack(applied, synced int64) {
	c.sendMu.Lock()
	defer c.sendMu.Unlock()
	_ = c.server.Send("REPLCONF", "ACK", strconv.FormatInt(applied, 10), "FACK", strconv.FormatInt(synced, 10))
}

// KeepAlive tells the primary that its Payload is being loaded. It may be called once Sync has returned.
func (c *Conn) KeepAlive() {
	if c.side == nil {
		c.Ack(0, 0) // After a diskless payload, Redis holds the stream back until an ACK comes.
		return
	}
	c.sendMu.Lock()
	defer c.sendMu.Unlock()
	_, _ = c.server.Write([]byte("\n")) // If it fails, so will the next read.
}

func (c *Conn) heard() { c.heardAt.Store(time.Now().UnixMilli()) }

// Silence is the time since the primary last sent anything.
func (c *Conn) Silence() time.Duration { return time.Since(time.UnixMilli(c.heardAt.Load())) }

// Waiting is how many bytes have arrived and are set aside.
func (c *Conn) Waiting() int64 { return c.spool.len() }

// SetTimeout changes how long the primary may be silent.
func (c *Conn) SetTimeout(timeout time.Duration) { c.server.SetTimeout(timeout) }

// Addrs returns the primary's address and this end's.
func (c *Conn) Addrs() (remote, local string) {
	return c.server.Socket().RemoteAddr().String(), c.server.Socket().LocalAddr().String()
}

// Close ends the connection, and drops what is set aside.
func (c *Conn) Close() {
	c.unwatch()
	_ = c.server.Close() // Nothing more is wanted of it.
	c.spool.discard(io.ErrClosedPipe)
	c.pump.Wait()
	if c.side != nil {
		c.side.Close()
	}
}
