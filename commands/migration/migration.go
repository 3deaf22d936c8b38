// Package migration sends keys to another server for MIGRATE: with RESTORE, or a big one to Cairn in pieces.
//
// A key counts as stored only once the target has answered OK for it, and in a cluster only once the target's replicas
// have it too. After a timeout it may be on both servers, but never on neither.
// The keys stay reserved throughout, and no lock is held while the network is slow.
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
	"time"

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
	// InCluster sends RESTORE-ASKING, and waits for the target's replicas.
	InCluster bool
	// Check, if set, comes before each write to the network. Its error ends the job.
	Check func() error
	// Supersede, if set, removes the target's copies of keys that it has refused with BUSYKEY. They are then sent again.
	Supersede func(names [][]byte) error
	// Unsure, if set, is called if the target may have stored keys that are not reported as stored.
	Unsure func()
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
	// A target may be a moment behind this node's map, and find the slot unserved while redis-cli's fix hands it over.
	maxLag      = 2 * time.Second
	lagInterval = 10 * time.Millisecond
)

// Send runs a job inside the transaction that holds its keys. It returns those that the target has stored, and
// the first failure, which is a remote.ReplyError, an *IOError, or that of Check.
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
	defer func() {
		if !t.sound && job.Unsure != nil {
			job.Unsure()
		}
	}()
	for batch := range slices.Chunk(job.Keys, maxUnanswered) {
		if err = t.sendBatch(batch); err != nil {
			return t.stored, cmp.Or(t.refusal, err)
		}
	}
	t.sound = true
	return t.stored, t.refusal
}

// errCutShort marks a refusal after which the connection is of no use.
var errCutShort = errors.New("a key was cut short")

type transfer struct {
	Job
	tx   *kv.Tx
	link *link
	buf  []byte

	sound       bool // no request is cut short or unanswered
	stored      [][]byte
	unconfirmed [][]byte // stored, but perhaps not on the target's replicas
	busy        [][]byte // refused with BUSYKEY, and not yet superseded
	superseding bool
	early       [][]byte // refused with CLUSTERDOWN, and worth another try
	patient     bool
	refusal     error // the first
}

func (t *transfer) sendBatch(names [][]byte) error {
	t.busy, t.superseding = nil, t.Supersede != nil
	if err := t.send(names); err != nil || len(t.busy) == 0 {
		return err
	}
	var err error
	if t.tx.Wait(func() { err = t.Supersede(t.busy) }); err != nil {
		t.refusal = cmp.Or(t.refusal, err)
		return nil
	}
	t.superseding = false
	return t.send(t.busy)
}

func (t *transfer) send(names [][]byte) error {
	for began := time.Now(); ; names = t.early {
		t.early, t.patient = nil, t.InCluster && time.Since(began) < min(maxLag, t.Target.Timeout)
		if err := t.sendOnce(names); err != nil || len(t.early) == 0 {
			return err
		}
		t.tx.Wait(func() { time.Sleep(lagInterval) })
	}
}

func (t *transfer) sendOnce(names [][]byte) error {
	var whole [][]byte
	for _, name := range names {
		reply := errWantsWhole
		if isBig(t.tx.Key(name)) {
			reply = t.sendPieces(name)
		}
		if reply == errWantsWhole {
			whole = append(whole, name)
		} else if err := t.note(name, reply); err != nil {
			return err
		}
	}
	// Valkey has its own format for fields that expire, and refuses Redis's.
	again, err := t.exchange(whole, false)
	if err == nil && len(again) > 0 {
		_, err = t.exchange(again, true)
	}
	return err
}

// note takes the target's answer for a key, and returns it if it ends the job.
func (t *transfer) note(name []byte, reply error) error {
	switch refusal, refused := errors.AsType[remote.ReplyError](reply); {
	case reply == nil && t.InCluster:
		t.unconfirmed = append(t.unconfirmed, name)
	case reply == nil:
		t.stored = append(t.stored, name)
	case !refused || errors.Is(reply, errCutShort):
		return reply
	case refusal.Code() == "BUSYKEY" && t.superseding:
		t.busy = append(t.busy, name)
	case refusal.Code() == "CLUSTERDOWN" && t.patient:
		t.early = append(t.early, name)
	default:
		t.refusal = cmp.Or(t.refusal, reply)
	}
	return nil
}

// exchange sends keys whole and reads the replies. It returns the keys that are worth another try in Valkey's format.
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
	if t.InCluster {
		t.requestWait()
	}
	if err := t.flush(); err != nil {
		return nil, err
	}
	t.tx.Wait(func() {
		for i := 0; i < len(names) && err == nil; i++ {
			reply := t.link.awaitOK()
			if versions[i] == rdb.Redis74 && reply == error(remote.ReplyError("ERR DUMP payload version or checksum are wrong")) {
				again = append(again, names[i])
			} else {
				err = t.note(names[i], reply)
			}
		}
		if err == nil && t.InCluster {
			err = confirmation(t.link.awaitOK())
		}
	})
	if err == nil {
		t.stored, t.unconfirmed = append(t.stored, t.unconfirmed...), nil
	}
	return again, err
}

// requestWait asks the target to answer once its replicas have all that was sent, or just before the timeout.
func (t *transfer) requestWait() {
	t.buf = remote.AppendCommand(t.buf, "RESTORE-WAIT", strconv.FormatInt(t.Target.Timeout.Milliseconds()*9/10, 10))
}

// confirmation judges the answer to requestWait. A target that lacks the command gives no more than Redis does.
func confirmation(reply error) error {
	if lacks(reply) {
		return nil
	}
	return reply
}

func (t *transfer) ttl(key kv.Key) string {
	var ms int64
	if deadline := key.Deadline(); deadline != kv.NoDeadline {
		ms = max(deadline-t.tx.Store().Now(), 1)
	}
	return strconv.FormatInt(ms, 10)
}

func (t *transfer) restore(name []byte, key kv.Key, version rdb.Version) error {
	payload := dataset.NewPayload(key, version)
	command, ttl := "RESTORE", t.ttl(key)
	if t.InCluster {
		command = "RESTORE-ASKING"
	}
	count, end := 4, "\r\n"
	if t.Replace {
		count, end = 5, "\r\n$7\r\nREPLACE\r\n"
	}
	t.buf = fmt.Appendf(t.buf, "*%d\r\n$%d\r\n%s\r\n$%d\r\n%s\r\n$%d\r\n%s\r\n$%d\r\n", count, len(command), command, len(name), name, len(ttl), ttl, payload.Size)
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
	if len(t.buf) == 0 {
		return nil
	}
	t.tx.Wait(func() {
		if t.Check != nil {
			err = t.Check()
		}
		if err == nil {
			err = t.link.write(t.buf)
		}
	})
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
