package cluster

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/cairndb/cairn/compat/slot"
)

// busPortOffset is how far above its port Redis has its cluster bus.
const busPortOffset = 10000

// Map is the cluster as one node sees it at one moment. Nothing in it ever changes.
type Map struct {
	Self *Node
	// Nodes and Shards are in the order of their ids.
	Nodes  []*Node
	Shards []*Shard
	// Epoch is the cluster's current epoch.
	Epoch uint64
	// Down says that slots lack a working primary, and that the options do not allow it. etcd's absence is not that.
	Down bool
	// Secret is known to the nodes alone. It is empty until etcd has first been reached.
	Secret string

	// Migrating and Importing hold the other shard for each slot that is leaving or joining Self's.
	Migrating, Importing map[slot.Slot]*Shard

	owners  [slot.Count]uint16 // 1 + the index in Shards, or 0
	stable  slot.Set
	closing slot.Set
}

// Node is a server in a [Map].
type Node struct {
	ID string
	Endpoint
	Shard *Shard
	// Connected says that the node has a lease, as far as is known.
	Connected bool
	// Failed says that it has none, and that an outage of etcd is not the reason.
	Failed bool
	// Loading says that it is a replica which has not had its primary's data since it started.
	Loading bool
	// Offset is its replication offset when it last took a lease, or ceased to be Loading.
	Offset int64
}

// IsPrimary reports whether the node leads its shard.
func (n *Node) IsPrimary() bool { return n.Shard.Primary == n }

// Shard is a primary and its replicas.
type Shard struct {
	ID    string
	Epoch uint64
	// Primary is nil only if it has been forgotten or reset. Such a shard has no slots, and none moves to or from it.
	Primary  *Node
	Replicas []*Node
	Slots    []slot.Range
}

// Owner returns the shard that owns a slot, or nil.
func (m *Map) Owner(n slot.Slot) *Shard {
	if at := m.owners[n]; at != 0 {
		return m.Shards[at-1]
	}
	return nil
}

// Stable reports whether Self is the slot's primary, the cluster is up, and the slot is neither migrating nor closing.
func (m *Map) Stable(n slot.Slot) bool { return m.stable.Has(n) }

// Closing reports whether Self's shard has been asked to give up the slot, and must admit no write to it.
// That lasts for a round trip to etcd, which [Coordinator.Await] waits for.
func (m *Map) Closing(n slot.Slot) bool { return m.closing.Has(n) }

// Node returns the node with an id, or nil.
func (m *Map) Node(id string) *Node {
	if at, found := slices.BinarySearchFunc(m.Nodes, id, func(n *Node, id string) int { return cmp.Compare(n.ID, id) }); found {
		return m.Nodes[at]
	}
	return nil
}

// newMap shows the group of the node self, which st must hold.
func newMap(st *state, self string, failed map[string]bool, fullCoverage bool) *Map {
	own := st.shardOf(self)
	m := &Map{Secret: st.Secret, Epoch: st.epoch(own.Group)}
	byID, served := map[string]*Shard{}, 0
	for _, rec := range st.group(own.Group) {
		sh := &Shard{ID: rec.ID, Epoch: rec.Epoch, Slots: rec.Slots.Ranges()}
		m.Shards, byID[rec.ID] = append(m.Shards, sh), sh
		for _, member := range rec.Members {
			session, live := st.sessions[member.ID]
			n := &Node{ID: member.ID, Endpoint: member.Endpoint, Shard: sh, Failed: failed[member.ID],
				Connected: live || st.sessions == nil || member.ID == self, Offset: session.Offset}
			if m.Nodes = append(m.Nodes, n); member.ID == rec.Primary {
				sh.Primary = n
			} else {
				sh.Replicas, n.Loading = append(sh.Replicas, n), live && !session.Synced
			}
		}
		for n := range rec.Slots.All() {
			m.owners[n] = uint16(len(m.Shards))
		}
		if !failed[rec.Primary] {
			served += rec.Slots.Len()
		}
	}
	slices.SortFunc(m.Nodes, func(a, b *Node) int { return cmp.Compare(a.ID, b.ID) })
	m.Self, m.Down = m.Node(self), served == 0 || fullCoverage && served < slot.Count
	resolve := func(moves map[slot.Slot]string, owned bool) map[slot.Slot]*Shard {
		resolved := map[slot.Slot]*Shard{}
		for n, id := range moves {
			if other := byID[id]; other != nil && other.Primary != nil && own.Slots.Has(n) == owned {
				resolved[n] = other
			}
		}
		return resolved
	}
	m.Migrating, m.Importing = resolve(own.Migrating, true), resolve(own.Importing, false)
	if own.Release != nil {
		for n := range own.Release.Slots.All() {
			// A slot that is migrating there takes no new keys, and is given up only if it has no old ones.
			if to := m.Migrating[n]; to == nil || to.ID != own.Release.To {
				m.closing.Add(n)
			}
		}
	}
	if own.Primary == self && !m.Down {
		m.stable = own.Slots
		for n := range m.Migrating {
			m.stable.Remove(n)
		}
		for n := range m.closing.All() {
			m.stable.Remove(n)
		}
	}
	return m
}

// Addr is the node's IP and its port for a client that does or does not use TLS.
func (n *Node) Addr(tls bool) string { return net.JoinHostPort(n.IP, strconv.Itoa(n.ClientPort(tls))) }

// NodesText is the reply to CLUSTER NODES, for a client that does or does not use TLS.
func (m *Map) NodesText(tls bool) string {
	var text strings.Builder
	for _, n := range m.Nodes {
		text.WriteString(m.NodeLine(n, tls))
		text.WriteByte('\n')
	}
	return text.String()
}

// NodeLine is a node's line in CLUSTER NODES and CLUSTER REPLICAS, without its end.
func (m *Map) NodeLine(n *Node, tls bool) string {
	line := fmt.Appendf(nil, "%s %s:%d@%d", n.ID, n.IP, n.ClientPort(tls), cmp.Or(n.BusPort, n.ClientPort(false)+busPortOffset))
	if n.Hostname != "" {
		line = fmt.Appendf(line, ",%s", n.Hostname)
	}
	flags, primary, link := "master", "-", "connected"
	if !n.IsPrimary() {
		if flags = "slave"; n.Shard.Primary != nil {
			primary = n.Shard.Primary.ID
		}
	}
	switch {
	case n == m.Self:
		flags = "myself," + flags
	case n.Failed:
		flags, link = flags+",fail", "disconnected"
	case !n.Connected:
		flags, link = flags+",fail?", "disconnected"
	}
	line = fmt.Appendf(line, " %s %s 0 0 %d %s", flags, primary, n.Shard.Epoch, link)
	if !n.IsPrimary() {
		return string(line)
	}
	for _, r := range n.Shard.Slots {
		line = fmt.Appendf(line, " %s", r)
	}
	if n == m.Self && len(m.Migrating)+len(m.Importing) > 0 {
		for s := range slot.Slot(slot.Count) {
			if to := m.Migrating[s]; to != nil {
				line = fmt.Appendf(line, " [%d->-%s]", s, to.Primary.ID)
			} else if from := m.Importing[s]; from != nil {
				line = fmt.Appendf(line, " [%d-<-%s]", s, from.Primary.ID)
			}
		}
	}
	return string(line)
}

// InfoText is the lines of CLUSTER INFO from cluster_state to cluster_my_epoch.
func (m *Map) InfoText() string {
	var ok, suspect, failed, size int
	for _, sh := range m.Shards {
		if len(sh.Slots) == 0 {
			continue
		}
		count := &ok
		if size++; sh.Primary.Failed {
			count = &failed
		} else if !sh.Primary.Connected {
			count = &suspect
		}
		for _, r := range sh.Slots {
			*count += int(r.Last-r.First) + 1
		}
	}
	verdict := "ok"
	if m.Down {
		verdict = "fail"
	}
	return fmt.Sprintf("cluster_state:%s\r\ncluster_slots_assigned:%d\r\ncluster_slots_ok:%d\r\ncluster_slots_pfail:%d\r\n"+
		"cluster_slots_fail:%d\r\ncluster_known_nodes:%d\r\ncluster_size:%d\r\ncluster_current_epoch:%d\r\ncluster_my_epoch:%d\r\n",
		verdict, ok+suspect+failed, ok, suspect, failed, len(m.Nodes), size, m.Epoch, m.Self.Shard.Epoch)
}
