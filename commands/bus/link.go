package bus

import (
	"context"
	"fmt"
	"time"

	"github.com/cairndb/cairn/compat/remote"
)

const (
	// A batch ends with the message that takes it past maxBatchBytes.
	maxBatchBytes = 256 << 10
	// slotBytes is what a message takes in a queue beyond its own bytes.
	slotBytes = 48
	// A first failure is tried again at once, since the peer may just have closed an idle connection.
	retryInterval = 50 * time.Millisecond
)

// link sends one peer its messages.
type link struct {
	bus              *Bus
	id, addr, stream string
	ctx              context.Context
	stop             context.CancelFunc
	wake             chan struct{}

	// Guarded by the bus's mu.
	sameShard   bool
	queue       [][]byte
	queuedBytes int64 // with those of the batch under way
	dropped     int
	connected   time.Time

	// These are run's alone.
	conn   *remote.Conn
	next   int64
	warned time.Time
}

func (l *link) enqueue(message []byte, limit int64) {
	if l.queuedBytes >= limit {
		l.dropped++
		return
	}
	l.queue, l.queuedBytes = append(l.queue, message), l.queuedBytes+int64(len(message)+slotBytes)
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *link) run() {
	defer l.hangUp()
	for l.ctx.Err() == nil {
		batch, size := l.take()
		if len(batch) == 0 {
			select {
			case <-l.wake:
			case <-l.ctx.Done():
			}
			continue
		}
		l.bus.settle()
		err := l.insist(batch)
		l.next += int64(len(batch))
		l.finish(batch, size, err)
	}
}

func (l *link) take() (batch [][]byte, size int64) {
	l.bus.mu.Lock()
	defer l.bus.mu.Unlock()
	n := 0
	for ; n < len(l.queue) && size < maxBatchBytes; n++ {
		size += int64(len(l.queue[n]) + slotBytes)
	}
	batch, l.queue = l.queue[:n:n], l.queue[n:]
	return batch, size
}

// finish makes room. After a failure it drops the queue too, whose messages have waited about as long.
func (l *link) finish(batch [][]byte, size int64, err error) {
	clear(batch)
	l.bus.mu.Lock()
	if l.queuedBytes -= size; err != nil {
		l.dropped, l.queue, l.queuedBytes = l.dropped+len(batch)+len(l.queue), nil, 0
	}
	dropped, due := l.dropped, l.dropped > 0 && time.Since(l.warned) > 10*time.Second
	if due {
		l.dropped, l.warned = 0, time.Now()
	}
	l.bus.mu.Unlock()
	if due && l.ctx.Err() == nil {
		l.bus.log.Warn("dropped published messages for a node that is slow or out of reach", "node", l.addr, "messages", dropped, "error", err)
	}
}

// insist sends a batch until the peer has it, or the timeout has passed.
func (l *link) insist(batch [][]byte) error {
	began := time.Now()
	for pause := time.Duration(0); ; pause = retryInterval {
		o, err := l.bus.options()
		if err == nil {
			err = l.send(o, batch)
		}
		if err == nil {
			return nil
		}
		if l.hangUp(); pause > 0 && time.Since(began) >= o.Dial.Timeout {
			return err
		}
		select {
		case <-time.After(pause):
		case <-l.ctx.Done():
			return err
		}
	}
}

func (l *link) send(o Options, batch [][]byte) (err error) {
	if l.conn == nil {
		if l.conn, err = Dial(l.ctx, o, l.id, l.addr); err != nil {
			return err
		}
		l.setConnected(time.Now())
	}
	head := remote.AppendCommand(nil, "CLUSTERBUS", "DELIVER", l.stream, fmt.Sprint(l.next))[len("*4\r\n"):]
	request := append(fmt.Appendf(nil, "*%d\r\n", 4+argsPerMessage*len(batch)), head...)
	var long []byte // Only the last can be, and it is not copied.
	for _, message := range batch {
		if len(message) > maxBatchBytes {
			long = message
		} else {
			request = append(request, message...)
		}
	}
	if _, err = l.conn.Write(request); err == nil {
		_, err = l.conn.Write(long)
	}
	if err == nil {
		_, err = l.conn.Receive()
	}
	return err
}

func (l *link) setConnected(since time.Time) {
	l.bus.mu.Lock()
	defer l.bus.mu.Unlock()
	l.connected = since
}

func (l *link) hangUp() {
	if l.conn != nil {
		_ = l.conn.Close() // Whatever was not answered is sent again.
		l.conn = nil
		l.setConnected(time.Time{})
	}
}
