// Package migration sends keys to another server with RESTORE, for MIGRATE.
//
// A key counts as stored only once the target has answered OK for it. After a timeout it may be on both servers, but
// never on neither. The keys stay reserved throughout, and no lock is held while the network is slow.
package migration

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/cairndb/cairn/commands/dataset"
	"github.com/cairndb/cairn/compat/rdb"
	"github.com/cairndb/cairn/compat/remote"
	"github.com/cairndb/cairn/kv"
)

// Job is some keys to send.
type Job struct {
	Target  remote.Options
	DB      int64
	Keys    [][]byte // which exist
	Replace bool
	// Cancel ends the job when it is closed.
	Cancel <-chan struct{}
}

// Step is what a job was doing when the network failed.
type Step uint8

// The steps.
const (
	Connecting Step = iota
	Writing
	Reading
)

// IOError is a failure of the network, or a target that does not answer as a Redis server would.
type IOError struct {
	Step Step
	Err  error
}

func (e *IOError) Error() string { return e.Err.Error() }

const (
	// Replies are read after so many keys, which leaves the target no reason to stop reading.
	maxUnanswered = 256
	flushBytes    = 64 << 10
)

// Send runs a job inside the transaction that holds its keys. It returns those that the target has stored, and
// the first failure, which is a remote.ReplyError or an *IOError.
func (s *Sender) Send(tx *kv.Tx, job Job) (stored [][]byte, err error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		select {
		case <-job.Cancel:
			cancel()
		case <-ctx.Done():
		}
	}()

	t := &transfer{Job: job, tx: tx}
	defer func() { s.release(t.link, t.sound) }()
	tx.Wait(func() { t.link, err = s.connect(ctx, job) })
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, t.link.close)()
	for batch := range slices.Chunk(job.Keys, maxUnanswered) {
		// Valkey has its own format for fields that expire, and refuses Redis's.
		var again [][]byte
		if again, err = t.exchange(batch, false); err == nil && len(again) > 0 {
			_, err = t.exchange(again, true)
		}
		if err != nil {
			return t.stored, cmp.Or(t.refusal, err)
		}
	}
	t.sound = true
	return t.stored, t.refusal
}

type transfer struct {
	Job
	tx   *kv.Tx
	link *link
	buf  []byte

	sound   bool // no request is cut short or unanswered
	stored  [][]byte
	refusal error // the first
}

// exchange sends keys and reads the replies. It returns the keys that are worth another try in Valkey's format.
func (t *transfer) exchange(names [][]byte, valkey bool) (again [][]byte, err error) {
	versions := make([]rdb.Version, len(names))
	for i, name := range names {
		key := t.tx.Key(name)
		if versions[i] = rdb.Valkey; !valkey {
			versions[i] = dataset.OldestVersion(key)
		}
		if err := t.restore(name, key, versions[i]); err != nil {
			return nil, err
		}
	}
	if err := t.flush(); err != nil {
		return nil, err
	}
	t.tx.Wait(func() {
		for i := 0; i < len(names) && err == nil; i++ {
			reply := t.link.awaitOK()
			switch refusal, refused := errors.AsType[remote.ReplyError](reply); {
			case reply == nil:
				t.stored = append(t.stored, names[i])
			case !refused:
				err = reply
			case versions[i] == rdb.Redis74 && refusal == "ERR DUMP payload version or checksum are wrong":
				again = append(again, names[i])
			default:
				t.refusal = cmp.Or(t.refusal, reply)
			}
		}
	})
	return again, err
}

func (t *transfer) restore(name []byte, key kv.Key, version rdb.Version) error {
	payload := dataset.NewPayload(key, version)
	var ttlMs int64
	if deadline := key.Deadline(); deadline != kv.NoDeadline {
		ttlMs = max(deadline-t.tx.Store().Now(), 1)
	}
	count, end := 4, "\r\n"
	if t.Replace {
		count, end = 5, "\r\n$7\r\nREPLACE\r\n"
	}
	ttl := strconv.FormatInt(ttlMs, 10)
	t.buf = fmt.Appendf(t.buf, "*%d\r\n$7\r\nRESTORE\r\n$%d\r\n%s\r\n$%d\r\n%s\r\n$%d\r\n", count, len(name), name, len(ttl), ttl, payload.Size)
	err := payload.Send(func(piece []byte) error {
		if t.buf = append(t.buf, piece...); len(t.buf) < flushBytes {
			return nil
		}
		return t.flush()
	})
	t.buf = append(t.buf, end...)
	return err
}

func (t *transfer) flush() (err error) {
	t.tx.Wait(func() { err = t.link.write(t.buf) })
	t.buf = t.buf[:0]
	return err
}

// link is a connection to a target.
type link struct {
	conn *remote.Conn
	to   destination
}

func (l *link) close() { _ = l.conn.Close() } // Nothing is left to send.

func (l *link) write(data []byte) error {
	if _, err := l.conn.Write(data); err != nil {
		return &IOError{Writing, err}
	}
	return nil
}

// awaitOK reads a reply, which can be no longer than the connection's buffer.
func (l *link) awaitOK() error {
	line, err := l.conn.Reader.ReadSlice('\n')
	line = bytes.TrimRight(line, "\r\n")
	switch {
	case err != nil:
		return &IOError{Reading, err}
	case string(line) == "+OK":
		return nil
	case bytes.HasPrefix(line, []byte("-")):
		return remote.ReplyError(line[1:])
	}
	return &IOError{Reading, fmt.Errorf("unexpected reply %.60q", line)}
}

// greet logs in and selects the database. No key is sent until both have worked.
func (l *link) greet(job Job) error {
	l.conn.SetTimeout(job.Target.Timeout)
	var request []byte
	replies := 2
	switch target := job.Target; {
	case target.User != "":
		request = remote.AppendCommand(nil, "AUTH", target.User, target.Password)
	case target.Password != "":
		request = remote.AppendCommand(nil, "AUTH", target.Password)
	default:
		replies = 1
	}
	err := l.write(remote.AppendCommand(request, "SELECT", strconv.FormatInt(job.DB, 10)))
	for ; replies > 0 && err == nil; replies-- {
		err = l.awaitOK()
	}
	return err
}

// connect returns a link that has been greeted. An idle one that the target has closed is replaced.
func (s *Sender) connect(ctx context.Context, job Job) (*link, error) {
	to := destination{job.Target.Addr, job.Target.User, job.Target.Password, job.Target.TLS != nil}
	if l := s.take(to); l != nil {
		err := l.open(ctx, job)
		if failure, ok := errors.AsType[*IOError](err); !ok || errors.Is(failure.Err, os.ErrDeadlineExceeded) {
			return l, err
		}
	}
	conn, err := dial(ctx, job.Target)
	if err != nil {
		return nil, &IOError{Connecting, err}
	}
	l := &link{conn, to}
	return l, l.open(ctx, job)
}

// open greets the target, and closes the link if that fails.
func (l *link) open(ctx context.Context, job Job) error {
	defer context.AfterFunc(ctx, l.close)()
	err := l.greet(job)
	if err != nil {
		l.close()
	}
	return err
}

// dial makes a connection that outlasts ctx, and leaves logging in to greet.
func dial(ctx context.Context, target remote.Options) (*remote.Conn, error) {
	life, cancel := context.WithCancel(context.Background())
	defer context.AfterFunc(ctx, cancel)()
	target.User, target.Password = "", ""
	return remote.Dial(life, target)
}
