// Package bus carries published messages from one node of a cluster to the others, over their ordinary ports.
//
//	CLUSTERBUS HELLO sender proof                            the proof is an HMAC of both ids under the cluster's secret
//	CLUSTERBUS DELIVER stream first (kind channel text)...   messages are numbered within a stream
//
// A link is opened for the first message, and has one batch under way at a time. A batch that is not answered is sent
// again, and the receiver knows by the numbers what it has had. So a node that can be reached gets each message once,
// and a sender's messages in order. A publisher never waits: messages are dropped for a node that stays out of reach
// for the timeout, or that falls too far behind.
package bus

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cairndb/cairn/compat/remote"
)

// Peer is another node.
type Peer struct {
	ID, Addr string
	// SameShard says that it gets the messages of shard channels.
	SameShard bool
}

// Message is what was published.
type Message struct {
	Sharded       bool
	Channel, Text []byte
}

// Options are asked for anew for each connection and batch.
type Options struct {
	// Dial has all but the address. Its Timeout is also how long a batch is tried.
	Dial remote.Options
	// Self is this node's id.
	Self, Secret string
}

// Bus is one node's end of all links.
type Bus struct {
	options func() (Options, error)
	settle  func()
	log     *slog.Logger

	mu      sync.Mutex
	links   map[string]*link
	closed  bool
	running sync.WaitGroup

	inboxMu sync.Mutex
	inbox   map[string]position // by sender
}

// position is the number of the next message of a stream.
type position struct {
	stream string
	next   int64
}

// New returns a bus with no peers. It calls settle before a batch leaves.
func New(options func() (Options, error), settle func(), log *slog.Logger) *Bus {
	return &Bus{options: options, settle: settle, log: log, links: map[string]*link{}, inbox: map[string]position{}}
}

// SetPeers says who gets messages from now on. What is queued for others is dropped. It does not wait.
func (b *Bus) SetPeers(peers []Peer) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return
	}
	old := b.links
	b.links = make(map[string]*link, len(peers))
	for _, p := range peers {
		l := old[p.ID]
		if l != nil && l.addr == p.Addr {
			delete(old, p.ID)
		} else {
			l = &link{bus: b, id: p.ID, addr: p.Addr, stream: rand.Text(), wake: make(chan struct{}, 1)}
			l.ctx, l.stop = context.WithCancel(context.Background())
			b.running.Go(l.run)
		}
		l.sameShard, b.links[p.ID] = p.SameShard, l
	}
	for _, l := range old {
		l.stop()
	}
}

// Close ends all links.
func (b *Bus) Close() {
	b.SetPeers(nil)
	b.mu.Lock()
	b.closed = true
	for _, l := range b.links {
		l.stop()
	}
	b.mu.Unlock()
	b.running.Wait()
}

// Publish queues a copy of a message for the peers that it concerns. A peer's queue holds up to maxQueueBytes, and one message more.
func (b *Bus) Publish(m Message, maxQueueBytes int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var encoded []byte // shared by the queues
	for _, l := range b.links {
		if m.Sharded && !l.sameShard {
			continue
		}
		if encoded == nil {
			encoded = m.encode()
		}
		l.enqueue(encoded, maxQueueBytes)
	}
}

const (
	plainKind, shardKind = "p", "s"
	argsPerMessage       = 3
)

// encode returns a message's arguments, with no header.
func (m Message) encode() []byte {
	kind := plainKind
	if m.Sharded {
		kind = shardKind
	}
	const framingBytes = 48
	return remote.AppendCommand(make([]byte, 0, len(m.Channel)+len(m.Text)+framingBytes), []byte(kind), m.Channel, m.Text)[len("*3\r\n"):]
}

// Receive passes on those of a batch's messages that are new. It reports false for a batch that is malformed.
func (b *Bus) Receive(sender, stream string, first int64, args [][]byte, deliver func(Message)) bool {
	if first < 0 || len(args)%argsPerMessage != 0 {
		return false
	}
	b.inboxMu.Lock()
	defer b.inboxMu.Unlock()
	at := b.inbox[sender]
	if at.stream != stream {
		at = position{stream: stream}
	}
	for m := range slices.Chunk(args, argsPerMessage) {
		if first++; first > at.next {
			at.next = first
			deliver(Message{string(m[0]) == shardKind, m[1], m[2]})
		}
	}
	b.inbox[sender] = at
	return true
}

// Proof shows a node that the sender knows the secret. Whoever else gets it can pass it off to that node alone.
func Proof(secret, sender, receiver string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	_, _ = mac.Write([]byte(sender + " " + receiver)) // It never fails.
	return hex.EncodeToString(mac.Sum(nil))
}

// Proves checks a Proof. An empty secret admits nobody.
func Proves(proof []byte, secret, sender, receiver string) bool {
	return secret != "" && hmac.Equal(proof, []byte(Proof(secret, sender, receiver)))
}

// Dial returns a connection that a peer has accepted as this node's.
func Dial(ctx context.Context, o Options, id, addr string) (*remote.Conn, error) {
	o.Dial.Addr = addr
	conn, err := remote.Dial(ctx, o.Dial)
	if err != nil {
		return nil, err
	}
	if _, err := conn.Do("CLUSTERBUS", "HELLO", o.Self, Proof(o.Secret, o.Self, id)); err != nil {
		_ = conn.Close() // The greeting's error says more.
		return nil, err
	}
	return conn, nil
}

// LinkInfo describes a connection to a peer.
type LinkInfo struct {
	ID          string
	Created     time.Time
	QueuedBytes int64
}

// Links lists the open connections to peers, by id.
func (b *Bus) Links() (open []LinkInfo) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, l := range slices.SortedFunc(maps.Values(b.links), func(a, b *link) int { return strings.Compare(a.id, b.id) }) {
		if !l.connected.IsZero() {
			open = append(open, LinkInfo{l.id, l.connected, l.queuedBytes})
		}
	}
	return open
}
