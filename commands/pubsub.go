package commands

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cairndb/cairn/compat/glob"
	"github.com/cairndb/cairn/compat/resp"
)

const (
	pubsubFlags      = PubSub | Loading | Stale | keyless
	unsubscribeFlags = pubsubFlags | NoScript
	subscribeFlags   = unsubscribeFlags | DenyOOM
)

var (
	_ = register(Spec{Name: "subscribe", Arity: -2, Flags: subscribeFlags, ACL: aclPubSub,
		Summary: "Listen to channels.", Session: plainChannel.subscribe})
	_ = register(Spec{Name: "psubscribe", Arity: -2, Flags: subscribeFlags, ACL: aclPubSub,
		Summary: "Listen to the channels that match patterns.", Session: channelPattern.subscribe})
	_ = register(Spec{Name: "ssubscribe", Arity: -2, Keys: keyRange(1, -1, 1), Flags: subscribeFlags, ACL: aclPubSub,
		Summary: "Listen to shard channels.", Session: shardChannel.subscribe})
	_ = register(Spec{Name: "unsubscribe", Arity: -1, Flags: unsubscribeFlags, ACL: aclPubSub,
		Summary: "Stop listening to the given channels, or all.", Session: plainChannel.unsubscribe})
	_ = register(Spec{Name: "punsubscribe", Arity: -1, Flags: unsubscribeFlags, ACL: aclPubSub,
		Summary: "Stop listening to the given patterns, or all.", Session: channelPattern.unsubscribe})
	_ = register(Spec{Name: "sunsubscribe", Arity: -1, Keys: keyRange(1, -1, 1), Flags: unsubscribeFlags, ACL: aclPubSub,
		Summary: "Stop listening to the given shard channels, or all.", Session: shardChannel.unsubscribe})
	_ = register(Spec{Name: "publish", Arity: 3, Flags: pubsubFlags | Fast, ACL: aclPubSub,
		Summary: "Send a message to a channel's listeners.", Session: plainChannel.publish})
	_ = register(Spec{Name: "spublish", Arity: 3, Keys: keyAt(1), Flags: pubsubFlags | Fast, ACL: aclPubSub,
		Summary: "Send a message to a shard channel's listeners.", Session: shardChannel.publish})
	_ = register(Spec{Name: "pubsub", Arity: -2, Summary: "Inspect channels and their listeners.", Subcommands: []Spec{
		{Name: "channels", Arity: -2, Flags: pubsubFlags, ACL: aclPubSub, Usage: "[<pattern>]",
			Summary: "List the channels that have listeners.", Session: plainChannel.list},
		{Name: "numsub", Arity: -2, Flags: pubsubFlags, ACL: aclPubSub, Usage: "[<channel> ...]",
			Summary: "Count each channel's listeners, leaving out patterns.", Session: plainChannel.countListeners},
		{Name: "numpat", Arity: 2, Flags: pubsubFlags, ACL: aclPubSub,
			Summary: "Count the patterns that have listeners.", Session: pubsubNumPat},
		{Name: "shardchannels", Arity: -2, Flags: pubsubFlags, ACL: aclPubSub, Usage: "[<pattern>]",
			Summary: "List the shard channels that have listeners.", Session: shardChannel.list},
		{Name: "shardnumsub", Arity: -2, Flags: pubsubFlags, ACL: aclPubSub, Usage: "[<channel> ...]",
			Summary: "Count each shard channel's listeners.", Session: shardChannel.countListeners},
	}})
)

// subscriptions are a session's topics. Only its own goroutine uses them.
type subscriptions struct {
	topics [topicKinds]map[string]*topic
	total  int
}

// count is the number that a confirmation shows. Shard channels are counted apart.
func (subs *subscriptions) count(kind topicKind) int64 {
	shards := len(subs.topics[shardChannel])
	if kind == shardChannel {
		return int64(shards)
	}
	return int64(subs.total - shards)
}

// inSubscribeMode reports whether the client could not tell a reply from a message.
func (s *Session) inSubscribeMode() bool {
	return s.subscriptions.total > 0 && s.out.Protocol() == 2
}

// admitListener limits what subscribers and monitors may run.
func (s *Session) admitListener(c *command) error {
	if s.monitoring && c.Flags&(ReadOnly|Write|mayWrite) != 0 {
		return Error("ERR Replica can't interact with the keyspace")
	}
	if !s.inSubscribeMode() || c.Flags&unsubscribeFlags == unsubscribeFlags || c.fullName == "ping" || c.fullName == "quit" || c.fullName == "reset" {
		return nil
	}
	return Error(fmt.Sprintf("ERR Can't execute '%s': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context", c.fullName))
}

// pingSubscribed answers PING in the shape of a message.
func pingSubscribed(args Args, out *Reply) {
	out.Array(2)
	out.BulkString("pong")
	out.Bulk(slices.Concat(args[1:]...))
}

// confirm tells of a subscription's start or end, even under CLIENT REPLY OFF. A nil name is for "there was none".
func (s *Session) confirm(out *Reply, kind topicKind, verb string, name []byte) {
	if s.muted {
		out = new(resp.Writer)
		out.SetProtocol(s.out.Protocol())
		defer func() { s.push(out.Bytes()) }()
	}
	s.writeConfirmation(out, kind, verb, name)
}

func (s *Session) writeConfirmation(out *Reply, kind topicKind, verb string, name []byte) {
	out.Push(3)
	out.BulkString(topicPrefixes[kind] + verb)
	replyOptional(out, name, name != nil)
	out.Int(s.subscriptions.count(kind))
}

func (kind topicKind) subscribe(s *Session, args Args, out *Reply) error {
	if kind == shardChannel && s.nested() {
		return Error("ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client")
	}
	s.collectPushes()
	subs := &s.subscriptions
	if subs.topics[kind] == nil {
		subs.topics[kind] = map[string]*topic{}
	}
	for _, name := range args[1:] {
		if subs.topics[kind][string(name)] == nil {
			t := s.server.broker.join(s, kind, name)
			subs.topics[kind][t.name] = t
			subs.total++
		}
		s.confirm(out, kind, "subscribe", append([]byte{}, name...))
	}
	if node := s.routing.node; node != nil && kind == shardChannel && !hearsChannel(node.Map(), string(args[1])) {
		s.routing.channelsMoved.Store(true) // The slot has left just now.
	}
	if !s.wouldPermit(s.running, args) { // Whoever changed the rules just now may not have seen these topics.
		s.closing = true
	}
	s.showListening()
	return nil
}

func (kind topicKind) unsubscribe(s *Session, args Args, out *Reply) error {
	subs := &s.subscriptions
	var names []string
	for _, name := range args[1:] {
		names = append(names, string(name))
	}
	if names == nil {
		names = slices.Sorted(maps.Keys(subs.topics[kind]))
	}
	remaining := subs.total
	for _, name := range names {
		if s.server.broker.leave(s, subs.topics[kind][name]) {
			remaining--
		}
	}
	// No message may follow its channel's confirmation.
	s.retune(func() { s.subscribed.Store(remaining > 0) })
	for _, name := range names {
		if subs.topics[kind][name] != nil {
			delete(subs.topics[kind], name)
			subs.total--
		}
		s.confirm(out, kind, "unsubscribe", append([]byte{}, name...))
	}
	if names == nil {
		s.confirm(out, kind, "unsubscribe", nil)
	}
	s.showListening()
	return nil
}

// unsubscribeAll ends every subscription, with no confirmation.
func (s *Session) unsubscribeAll() {
	for _, topics := range s.subscriptions.topics {
		for _, t := range topics {
			s.server.broker.leave(s, t)
		}
	}
	s.subscriptions = subscriptions{}
	s.showListening()
}

// showListening lets other sessions see what this one listens to.
func (s *Session) showListening() {
	subs := &s.subscriptions
	s.subscribed.Store(subs.total > 0)
	s.editProfile(func(p *clientProfile) {
		for kind, topics := range subs.topics {
			p.topics[kind] = len(topics)
		}
	})
}

func (kind topicKind) publish(s *Session, args Args, out *Reply) error {
	b, side := &s.server.broker, s.server.cluster
	if side == nil {
		s.passOn(args) // A cluster's replicas get it as the other nodes do.
	}
	if !s.nested() {
		if side != nil {
			side.relay(kind, args[1], args[2])
		}
		out.Int(int64(b.publish(s, kind, args[1], args[2])))
		return nil
	}
	// The message may speak of the transaction's writes, so it waits for the journal.
	listeners := b.reach(kind, args[1])
	if listeners > 0 || side != nil {
		s.news.addMessage(kind, args[1], args[2])
		s.news.messages[len(s.news.messages)-1].relayed = side != nil
	}
	out.Int(int64(listeners))
	return nil
}

func errSubcommandSyntax(args Args) error {
	return Error(fmt.Sprintf("ERR unknown subcommand or wrong number of arguments for '%s'. Try %s HELP.",
		excerpt(args[1], maxExcerptBytes), strings.ToUpper(string(args[0]))))
}

func (kind topicKind) list(s *Session, args Args, out *Reply) error {
	if len(args) > 3 {
		return errSubcommandSyntax(args)
	}
	names := slices.DeleteFunc(s.server.broker.names(kind), func(name string) bool {
		return len(args) == 3 && !glob.Match(args[2], []byte(name))
	})
	out.Array(len(names))
	for _, name := range names {
		out.BulkString(name)
	}
	return nil
}

func (kind topicKind) countListeners(s *Session, args Args, out *Reply) error {
	out.Array(2 * len(args[2:]))
	for _, name := range args[2:] {
		out.Bulk(name)
		out.Int(int64(s.server.broker.countListeners(kind, name)))
	}
	return nil
}

func pubsubNumPat(s *Session, _ Args, out *Reply) error {
	out.Int(s.server.broker.countTopics(channelPattern))
	return nil
}
