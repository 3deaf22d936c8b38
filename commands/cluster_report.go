package commands

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/cairndb/cairn/commands/cluster"
	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/compat/slot"
	"github.com/cairndb/cairn/kv"
)

// usesTLS reports whether the client came by tls-port, and so must be sent to other nodes' too.
func (s *Session) usesTLS() bool {
	port := s.settings.Values().TLS.Port
	return port != 0 && strings.HasSuffix(s.localAddr, ":"+strconv.FormatInt(port, 10))
}

// ipOf returns a node's address. One that is alone may not know its own, but the client has found it.
func (s *Session) ipOf(n *cluster.Node) string {
	if n.IP != "" || s.isOnUnixSocket() {
		return n.IP
	}
	ip, _, _ := net.SplitHostPort(s.localAddr)
	return ip
}

// endpointOf names a node as cluster-preferred-endpoint-type says.
func (s *Session) endpointOf(n *cluster.Node) string {
	switch s.settings.Values().Cluster.Endpoint {
	case settings.ByIP:
		return s.ipOf(n)
	case settings.ByHostname:
		return cmp.Or(n.Hostname, "?")
	default:
		return ""
	}
}

func clusterInfo(s *Session, _ Args, out *Reply) error {
	out.Verbatim(s.routing.node.InfoText() +
		"cluster_stats_messages_sent:0\r\ncluster_stats_messages_received:0\r\ntotal_cluster_links_buffer_limit_exceeded:0\r\n")
	return nil
}

func clusterKeySlot(_ *Session, args Args, out *Reply) error {
	out.Int(int64(slot.Of(args[2])))
	return nil
}

func clusterMyID(s *Session, _ Args, out *Reply) error {
	out.BulkString(s.routing.node.Map().Self.ID)
	return nil
}

func clusterMyShardID(s *Session, _ Args, out *Reply) error {
	out.BulkString(s.routing.node.Map().Self.Shard.ID)
	return nil
}

func clusterNodes(s *Session, _ Args, out *Reply) error {
	out.Verbatim(s.routing.node.Map().NodesText(s.usesTLS()))
	return nil
}

func findNode(m *cluster.Map, id []byte) (*cluster.Node, error) {
	if n := m.Node(string(id)); n != nil {
		return n, nil
	}
	return nil, Error(fmt.Sprintf("ERR Unknown node %s", wholeExcerpt(id)))
}

func clusterReplicas(s *Session, args Args, out *Reply) error {
	m := s.routing.node.Map()
	n, err := findNode(m, args[2])
	if err != nil {
		return err
	} else if !n.IsPrimary() {
		return Error("ERR The specified node is not a master")
	}
	out.Array(len(n.Shard.Replicas))
	for _, replica := range n.Shard.Replicas {
		out.BulkString(m.NodeLine(replica, s.usesTLS()))
	}
	return nil
}

func clusterCountFailureReports(s *Session, args Args, out *Reply) error {
	n, err := findNode(s.routing.node.Map(), args[2])
	if err == nil {
		replyFlag(out, !n.Connected)
	}
	return err
}

func clusterSlots(s *Session, _ Args, out *Reply) error {
	type run struct {
		slot.Range
		nodes []*cluster.Node
	}
	var runs []run
	for _, shard := range s.routing.node.Map().Shards {
		nodes := []*cluster.Node{shard.Primary}
		for _, n := range shard.Replicas {
			if !n.Failed && !n.Loading {
				nodes = append(nodes, n)
			}
		}
		for _, r := range shard.Slots {
			runs = append(runs, run{r, nodes})
		}
	}
	slices.SortFunc(runs, func(a, b run) int { return cmp.Compare(a.First, b.First) })
	out.Array(len(runs))
	for _, r := range runs {
		out.Array(2 + len(r.nodes))
		out.Int(int64(r.First))
		out.Int(int64(r.Last))
		for _, n := range r.nodes {
			s.writeSlotNode(out, n)
		}
	}
	return nil
}

func (s *Session) writeSlotNode(out *Reply, n *cluster.Node) {
	preferred := s.settings.Values().Cluster.Endpoint
	out.Array(4)
	replyOptional(out, []byte(s.endpointOf(n)), preferred != settings.ByUnknownEndpoint)
	out.Int(int64(n.ClientPort(s.usesTLS())))
	out.BulkString(n.ID)
	showIP, showHostname := preferred != settings.ByIP, preferred != settings.ByHostname && n.Hostname != ""
	out.Map(countTrue(showIP, showHostname))
	if showIP {
		writeTextField(out, "ip", s.ipOf(n))
	}
	if showHostname {
		writeTextField(out, "hostname", n.Hostname)
	}
}

func clusterShards(s *Session, _ Args, out *Reply) error {
	m := s.routing.node.Map()
	out.Array(len(m.Shards))
	for _, shard := range m.Shards {
		out.Map(2)
		out.BulkString("slots")
		out.Array(2 * len(shard.Slots))
		for _, r := range shard.Slots {
			out.Int(int64(r.First))
			out.Int(int64(r.Last))
		}
		out.BulkString("nodes")
		out.Array(countTrue(shard.Primary != nil) + len(shard.Replicas))
		if shard.Primary != nil {
			s.writeShardNode(out, m, shard.Primary)
		}
		for _, n := range shard.Replicas {
			s.writeShardNode(out, m, n)
		}
	}
	return nil
}

func (s *Session) writeShardNode(out *Reply, m *cluster.Map, n *cluster.Node) {
	role, health, offset := "replica", "online", n.Offset
	if n.IsPrimary() {
		role = "master"
	}
	if n == m.Self {
		offset = s.server.store.Offset()
	}
	if n.Failed {
		health = "fail"
	} else if n.Loading {
		health = "loading"
	}
	out.Map(6 + countTrue(n.Port != 0, n.TLSPort != 0, n.Hostname != ""))
	writeTextField(out, "id", n.ID)
	if n.Port != 0 {
		writeIntField(out, "port", int64(n.Port))
	}
	if n.TLSPort != 0 {
		writeIntField(out, "tls-port", int64(n.TLSPort))
	}
	writeTextField(out, "ip", s.ipOf(n))
	writeTextField(out, "endpoint", s.endpointOf(n))
	if n.Hostname != "" {
		writeTextField(out, "hostname", n.Hostname)
	}
	writeTextField(out, "role", role)
	writeIntField(out, "replication-offset", offset)
	writeTextField(out, "health", health)
}

func clusterCountKeysInSlot(s *Session, args Args, out *Reply) error {
	switch n, err := args.Int(2); {
	case err != nil:
		return err
	case n < 0 || n >= slot.Count:
		return Error("ERR Invalid slot")
	default:
		// redis-cli's fix counts first, and then may give the slot to either side. No key must be on both by then.
		if !s.nested() {
			_ = s.server.cluster.clearSlot(slot.Slot(n)) // The count is right without it.
		}
		out.Int(s.server.store.CountInSlot(slot.Slot(n)))
		return nil
	}
}

// maxBufferedNames is the most keys that GETKEYSINSLOT collects in memory. More are streamed, as by KEYS.
const maxBufferedNames = 10_000

func clusterGetKeysInSlot(s *Session, args Args, out *Reply) error {
	n, limit, err := args.intPair(2)
	if err != nil {
		return err
	} else if n < 0 || n >= slot.Count || limit < 0 {
		return Error("ERR Invalid slot or number of keys")
	}
	if min(limit, s.server.store.CountInSlot(slot.Slot(n))) > maxBufferedNames {
		return s.tx.Run(kv.Alone, args, func() error {
			count, names := s.tx.ManyKeysInSlot(slot.Slot(n), int(limit))
			writeNames(out, count, names)
			return nil
		})
	}
	var names Reply
	found := 0
	err = s.tx.Run(kv.Read, args, func() error {
		s.tx.KeysInSlot(slot.Slot(n), int(limit), func(name []byte) {
			names.Bulk(name)
			found++
		})
		return nil
	})
	out.Array(found)
	out.Raw(names.Bytes())
	return err
}

// slotQuery is what CLUSTER SLOT-STATS asks for.
type slotQuery struct {
	slot.Range
	order int // 1 for the fewest keys first, -1 for the most, 0 for the order of the slots
	limit int64
}

func parseSlotQuery(args Args) (q slotQuery, err error) {
	q = slotQuery{Range: slot.Range{Last: slot.Count - 1}, limit: slot.Count}
	switch {
	case len(args) == 5 && args.Is(2, "slotsrange"):
		var lastErr error
		q.First, err = parseSlot(args, 3)
		q.Last, lastErr = parseSlot(args, 4)
		if err = cmp.Or(err, lastErr); err == nil && q.First > q.Last {
			err = Error(fmt.Sprintf("ERR Start slot number %d is greater than end slot number %d", q.First, q.Last))
		}
		return q, err
	case !args.Is(2, "orderby"):
		return q, errSubcommandSyntax(args)
	case !args.Is(3, "key-count"):
		return q, Error("ERR Unrecognized sort metric for ORDERBY.")
	}
	q.order = -1
	for i, limits, orders := 4, 0, 0; i < len(args); i++ {
		switch {
		case args.Is(i, "limit") && i+1 < len(args):
			i, limits = i+1, limits+1
			if q.limit, err = args.Int(i); err != nil || q.limit < 1 || q.limit > slot.Count {
				return q, Error("ERR Limit has to lie in between 1 and 16384 (maximum number of slots).")
			}
		case args.Is(i, "asc"):
			q.order, orders = 1, orders+1
		case args.Is(i, "desc"):
			orders++
		default:
			return q, errSyntax
		}
		if limits > 1 || orders > 1 {
			return q, Error("ERR Multiple filters of the same type are disallowed.")
		}
	}
	return q, nil
}

func clusterSlotStats(s *Session, args Args, out *Reply) error {
	q, err := parseSlotQuery(args)
	if err != nil {
		return err
	}
	type row struct{ slot, keys int64 }
	var rows []row
	for m, n := s.routing.node.Map(), q.First; n <= q.Last; n++ {
		if m.Owner(n) == m.Self.Shard {
			rows = append(rows, row{int64(n), s.server.store.CountInSlot(n)})
		}
	}
	slices.SortStableFunc(rows, func(a, b row) int { return q.order * cmp.Compare(a.keys, b.keys) })
	rows = rows[:min(len(rows), int(q.limit))]
	out.Array(len(rows))
	for _, r := range rows {
		out.Array(2)
		out.Int(r.slot)
		out.Map(1)
		writeIntField(out, "key-count", r.keys)
	}
	return nil
}
