package commands

import (
	"bytes"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cairndb/cairn/compat/glob"
	"github.com/cairndb/cairn/compat/resp"
)

// topicKind is one of the three things that a client can subscribe to.
type topicKind uint8

const (
	plainChannel topicKind = iota
	channelPattern
	shardChannel
	topicKinds
)

var (
	topicPrefixes = [topicKinds]string{"", "p", "s"}
	messageWords  = [topicKinds]string{"message", "pmessage", "smessage"}
)

// maxKeptMessageBytes bounds the buffers that outlive a message.
const maxKeptMessageBytes = 64 << 10

// topic is a channel or pattern that has listeners.
type topic struct {
	kind      topicKind
	name      string
	pattern   []byte // name, for a pattern
	listeners []*Session
	places    map[*Session]int // in listeners
}

// broker passes messages to listeners. One lock gives all of them the same
// order. It is held only to copy a message into outboxes, which never wait.
type broker struct {
	topicCount atomic.Int64

	mu       sync.Mutex
	topics   [topicKinds]map[string]*topic
	patterns []*topic // oldest first
	encoded  resp.Writer
}

// idle reports whether nobody listens to anything.
func (b *broker) idle() bool { return b.topicCount.Load() == 0 }

// join adds a listener that the topic does not have yet.
func (b *broker) join(s *Session, kind topicKind, name []byte) *topic {
	b.mu.Lock()
	defer b.mu.Unlock()
	t := b.topics[kind][string(name)]
	if t == nil {
		t = &topic{kind: kind, name: string(name), places: map[*Session]int{}}
		if b.topics[kind] == nil {
			b.topics[kind] = map[string]*topic{}
		}
		b.topics[kind][t.name] = t
		b.topicCount.Add(1)
		if kind == channelPattern {
			t.pattern = bytes.Clone(name)
			b.patterns = append(b.patterns, t)
		}
	}
	t.places[s] = len(t.listeners)
	t.listeners = append(t.listeners, s)
	return t
}

// leave removes a listener, and reports whether t is a topic that had it.
func (b *broker) leave(s *Session, t *topic) bool {
	if t == nil {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	place, listening := t.places[s]
	if !listening {
		return false
	}
	last := len(t.listeners) - 1
	t.listeners[place], t.places[t.listeners[last]] = t.listeners[last], place
	t.listeners = slices.Delete(t.listeners, last, last+1)
	if delete(t.places, s); last > 0 {
		return true
	}
	delete(b.topics[t.kind], t.name)
	b.topicCount.Add(-1)
	if t.kind == channelPattern && len(b.patterns) > 2*len(b.topics[channelPattern]) {
		b.patterns = slices.DeleteFunc(b.patterns, func(t *topic) bool { return len(t.listeners) == 0 })
	}
	return true
}

// eachTopic visits the topics that hear a channel. It needs mu.
func (b *broker) eachTopic(kind topicKind, channel []byte, visit func(*topic)) {
	if t := b.topics[kind][string(channel)]; t != nil {
		visit(t)
	}
	if kind == shardChannel {
		return
	}
	for _, t := range b.patterns {
		if len(t.listeners) > 0 && glob.Match(t.pattern, channel) {
			visit(t)
		}
	}
}

// reach returns how many times a message to the channel would be delivered.
func (b *broker) reach(kind topicKind, channel []byte) (listeners int) {
	if b.idle() {
		return 0
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.eachTopic(kind, channel, func(t *topic) { listeners += len(t.listeners) })
	return listeners
}

// publish delivers a message, and returns how many times.
func (b *broker) publish(from *Session, kind topicKind, channel, text []byte) int {
	if b.idle() {
		return 0
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.deliver(from, kind, channel, text)
}

// deliver needs mu. It leaves waking the listeners to from, unless that is nil.
func (b *broker) deliver(from *Session, kind topicKind, channel, text []byte) (listeners int) {
	b.eachTopic(kind, channel, func(t *topic) {
		w := &b.encoded
		w.Truncate(0)
		if t.kind == channelPattern {
			w.Array(4)
			w.BulkString(messageWords[t.kind])
			w.Bulk(t.pattern)
		} else {
			w.Array(3)
			w.BulkString(messageWords[t.kind])
		}
		w.Bulk(channel)
		w.Bulk(text)
		message := w.Bytes()
		for _, s := range t.listeners {
			// The two protocols' messages differ only in their first byte.
			if message[0] = '*'; s.resp3.Load() {
				message[0] = '>'
			}
			if from == nil || from.link == nil {
				s.push(message)
			} else if s.stow(message) {
				from.toWake = append(from.toWake, s)
			}
		}
		listeners += len(t.listeners)
	})
	if b.encoded.Len() > maxKeptMessageBytes {
		b.encoded.Reset(nil)
	}
	return listeners
}

func (b *broker) names(kind topicKind) []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Keys(b.topics[kind]))
}

func (b *broker) countTopics(kind topicKind) int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return int64(len(b.topics[kind]))
}

func (b *broker) countListeners(kind topicKind, name []byte) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	if t := b.topics[kind][string(name)]; t != nil {
		return len(t.listeners)
	}
	return 0
}
