// Package feed sends a replica what it asked for with SYNC or PSYNC: the dataset if it needs that, and
// then the journal.
//
// Everything is read from disk as the replica takes it, so a slow replica costs no memory.
package feed

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/kv"
)

const (
	bufferBytes = 256 << 10
	// gatherTime is how long a busy stream collects between two writes to the socket. Waking for each
	// frame would cost the primary more than the writes themselves.
	gatherTime = time.Millisecond
	// A stream is busy once it has had this many writes, each within gatherTime of the last.
	busyWrites = 8
)

// Request is what a replica has asked for, and what it can take.
type Request struct {
	ID      string // of the stream that it has, up to Offset
	Offset  int64
	OldSync bool // it expects no +FULLRESYNC

	TakesEOF     bool // an RDB that ends in a mark, in place of one that starts with its length
	TakesNewID   bool // an id after +CONTINUE
	TakesTables  bool // this format's tables, in place of an RDB
	Cairn        bool // of any format
	Valkey       int  // its major version, if it is Valkey or passes for one
	RDBOnly      bool
	NoKeys       bool
	Uncompressed bool
}

// Link is the replica's connection.
type Link interface {
	Socket() net.Conn
	Close()
}

// Feed is one replica's.
type Feed struct {
	store    *kv.Store
	conn     net.Conn
	request  Request
	settings *settings.Registry
	log      *slog.Logger
	total    *atomic.Int64

	ctx     context.Context
	cancel  context.CancelCauseFunc
	done    chan struct{}
	acks    chan struct{}
	partial bool

	start    atomic.Int64 // of the stream, once that is known; -1 before
	onlineMs atomic.Int64
	urgent   atomic.Bool
}

var errStopped = errors.New("the connection was closed")

// Start feeds a replica in the background, until Stop or a failure. Then it closes the link.
// It adds the bytes that it sends to total.
func Start(store *kv.Store, link Link, request Request, registry *settings.Registry, log *slog.Logger, total *atomic.Int64) *Feed {
	f := &Feed{store: store, conn: link.Socket(), request: request, settings: registry, log: log, total: total, done: make(chan struct{}), acks: make(chan struct{}, 1)}
	f.ctx, f.cancel = context.WithCancelCause(context.Background())
	f.start.Store(-1)
	context.AfterFunc(f.ctx, link.Close)

	var follower *kv.Follower
	if !request.OldSync && !request.RDBOnly {
		follower, _ = store.Follow(request.ID, request.Offset) // Any refusal calls for a full sync.
	}
	f.partial = follower != nil
	go func() {
		defer close(f.done)
		err := f.run(follower)
		if f.cancel(err); err != nil {
			log.Info("a replica's link has ended", "cause", context.Cause(f.ctx))
		}
	}()
	return f
}

// Stop ends the feed, and waits for that.
func (f *Feed) Stop() {
	f.cancel(errStopped)
	<-f.done
}

// Partial reports whether the replica goes on from where it was.
func (f *Feed) Partial() bool { return f.partial }

// StreamStart is the offset at which the replica joins the stream, once that is known.
func (f *Feed) StreamStart() (int64, bool) {
	start := f.start.Load()
	return start, start >= 0
}

// Online reports whether the replica has been sent all that precedes the stream.
func (f *Feed) Online() bool { return f.onlineMs.Load() != 0 }

// OnlineSince is when it became Online.
func (f *Feed) OnlineSince() time.Time { return time.UnixMilli(f.onlineMs.Load()) }

// State is the name that INFO gives to the feed's stage.
func (f *Feed) State() string {
	switch {
	case f.Online():
		return "online"
	case f.start.Load() >= 0:
		return "send_bulk"
	}
	return "wait_bgsave"
}

// Acknowledged says that the replica has sent an ACK.
func (f *Feed) Acknowledged() {
	select {
	case f.acks <- struct{}{}:
	default:
	}
}

// Hurry says that a client waits for the replica, so that the stream is not left to gather.
func (f *Feed) Hurry() { f.urgent.Store(true) }

// endWith ends the feed when a hold on the store's files is revoked, until stop is called.
func (f *Feed) endWith(hold context.Context) (stop func() bool) {
	return context.AfterFunc(hold, func() { f.cancel(context.Cause(hold)) })
}

func (f *Feed) run(follower *kv.Follower) (err error) {
	out := bufio.NewWriterSize(socket{f}, bufferBytes)
	needsAck := false
	if follower == nil {
		began := time.Now()
		if follower, needsAck, err = f.sendDataset(out); follower == nil {
			return err
		}
		f.log.Info("sent a replica the dataset", "took", time.Since(began).Round(time.Millisecond))
	} else {
		f.start.Store(f.request.Offset)
		f.log.Info("a replica goes on from the journal", "behind_bytes", f.store.Offset()-f.request.Offset)
		id := ""
		if f.request.TakesNewID {
			id = " " + follower.ID
		}
		_, _ = fmt.Fprintf(out, "+CONTINUE%s\r\n", id) // Flush reports an error.
	}
	defer follower.Close()
	defer f.endWith(follower.Context())()
	f.onlineMs.Store(time.Now().UnixMilli())
	if needsAck {
		// Redis finds the mark only at the very end of what it has read.
		select {
		case <-f.acks:
		case <-f.ctx.Done():
			return context.Cause(f.ctx)
		}
	}
	return f.sendJournal(out, follower)
}

func (f *Feed) sendJournal(out *bufio.Writer, follower *kv.Follower) error {
	last, streak := time.Now(), 0
	for {
		if !follower.Ready() {
			if err := out.Flush(); err != nil {
				return err
			}
			now := time.Now()
			if streak++; now.Sub(last) > 3*gatherTime || f.urgent.Swap(false) {
				streak = 0
			}
			if last = now; streak > busyWrites {
				time.Sleep(gatherTime)
			}
		}
		piece, err := follower.Next(f.ctx)
		if err == nil {
			_, err = out.Write(piece.Data)
		}
		if err != nil {
			return err
		}
	}
}

// socket gives up on a replica that takes nothing for repl-timeout.
type socket struct{ *Feed }

func (s socket) Write(data []byte) (sent int, err error) {
	timeout := time.Duration(s.settings.Values().Replica.TimeoutSeconds) * time.Second
	for sent < len(data) && err == nil {
		// The deadline comes first, so that it cannot undo the one that closing the link sets.
		if err = errors.Join(s.conn.SetWriteDeadline(time.Now().Add(timeout)), context.Cause(s.ctx)); err == nil {
			var n int
			n, err = s.conn.Write(data[sent:min(len(data), sent+bufferBytes)])
			sent += n
			s.total.Add(int64(n))
		}
	}
	return sent, err
}
