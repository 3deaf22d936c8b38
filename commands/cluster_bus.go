package commands

import (
	"time"

	"github.com/cairndb/cairn/commands/bus"
	"github.com/cairndb/cairn/commands/cluster"
	"github.com/cairndb/cairn/compat/remote"
)

// It needs no AUTH and no ACL rule, since a node proves itself by the cluster's secret. That opens nothing else.
var _ = register(Spec{Name: "clusterbus", Arity: -4, Flags: NoScript | Loading | Stale | SkipMonitor | SkipSlowlog | NoAuth | NoMulti | AllowBusy,
	Summary: "Carry published messages between a cluster's nodes.", Differences: "It is Cairn's own. Only the nodes can use it.", Session: clusterBus})

const errNotANode = Error("NOAUTH CLUSTERBUS serves only the nodes of this server's cluster")

func (side *clusterSide) busOptions() (o bus.Options, err error) {
	conf, m := side.server.settings.Values(), side.node.Map()
	o = bus.Options{Self: m.Self.ID, Secret: m.Secret, Dial: remote.Options{
		From: conf.SourceAddr, Timeout: max(time.Duration(conf.Cluster.NodeTimeoutMs)*time.Millisecond, time.Second),
	}}
	if conf.TLSCluster {
		o.Dial.TLS, err = conf.ClientTLS()
	}
	return o, err
}

func (side *clusterSide) busAddr(n *cluster.Node) string {
	return n.Addr(side.server.settings.Values().TLSCluster)
}

// relayTo makes the map's other nodes the bus's peers.
func (side *clusterSide) relayTo(m *cluster.Map) {
	var peers []bus.Peer
	for _, n := range m.Nodes {
		if n != m.Self && !n.Failed && n.IP != "" {
			peers = append(peers, bus.Peer{ID: n.ID, Addr: side.busAddr(n), SameShard: n.Shard == m.Self.Shard})
		}
	}
	side.bus.SetPeers(peers)
}

// relay sends a client's message to the other nodes that it concerns.
func (side *clusterSide) relay(kind topicKind, channel, text []byte) {
	const leastQueueBytes = 16 << 20
	limit := max(side.server.settings.Values().MaxMemory/16, leastQueueBytes)
	side.bus.Publish(bus.Message{Sharded: kind == shardChannel, Channel: channel, Text: text}, limit)
}

func clusterBus(s *Session, args Args, out *Reply) error {
	side := s.server.cluster
	if side == nil {
		return errNotANode
	}
	if args.Is(1, "hello") && len(args) == 4 {
		if m := side.node.Map(); bus.Proves(args[3], m.Secret, string(args[2]), m.Self.ID) {
			s.peer = string(args[2])
			out.OK()
			return nil
		}
		return errNotANode
	}
	out.OK()
	switch {
	case s.peer == "":
		return errNotANode
	case args.Is(1, "discard"):
		return side.discard(s, args)
	case !args.Is(1, "deliver"):
		return errSyntax
	}
	first, err := args.Int(3)
	if err == nil && !side.bus.Receive(s.peer, string(args[2]), first, args[4:], func(m bus.Message) {
		kind := plainChannel
		if m.Sharded {
			kind = shardChannel
		}
		s.server.broker.publish(s, kind, m.Channel, m.Text)
	}) {
		return errSyntax
	}
	return err
}

// clusterLinks lists the links that this node has opened. One opens with the first message for its node.
func clusterLinks(s *Session, _ Args, out *Reply) error {
	links := s.server.cluster.bus.Links()
	out.Array(len(links))
	for _, l := range links {
		events := "r"
		if l.QueuedBytes > 0 {
			events = "rw"
		}
		out.Map(6)
		writeTextField(out, "direction", "to")
		writeTextField(out, "node", l.ID)
		out.BulkString("create-time")
		out.Int(l.Created.UnixMilli())
		writeTextField(out, "events", events)
		for _, name := range []string{"send-buffer-allocated", "send-buffer-used"} {
			out.BulkString(name)
			out.Int(l.QueuedBytes)
		}
	}
	return nil
}
