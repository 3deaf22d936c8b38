package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"math/bits"
	"net/netip"
	"slices"
	"strings"

	"github.com/cairndb/cairn/compat/slot"
)

// The changes to who is in a group and in a shard.

const (
	errNotEmpty   = Error("ERR To set a master the node must be empty and without assigned slots.")
	errResetKeys  = Error("ERR CLUSTER RESET can't be called with master nodes containing keys")
	errNeedsEtcd  = Error("ERR This node is a cluster of its own: start it with cluster-etcd to let it meet others")
	maxQuotedText = 128
)

func errorf(format string, args ...any) error { return Error(fmt.Sprintf(format, args...)) }

var oneLine = strings.NewReplacer("\r", " ", "\n", " ").Replace

// quotable makes a client's text fit for an error reply.
func quotable(text string) string { return oneLine(text[:min(len(text), maxQuotedText)]) }

func unknownNode(id string) error { return errorf("ERR Unknown node %s", quotable(id)) }

// peer returns the shard of a node in self's group, or nil.
func (d *draft) peer(node string) *shard {
	if sh := d.shardOf(node); sh != nil && sh.Group == d.own().Group {
		return sh
	}
	return nil
}

// takenError says that another process has the node's session, and may be running.
type takenError struct{ session }

func (e takenError) Error() string {
	return fmt.Sprintf("a node with this id has a lease, on %q in %q; if this folder is a copy of a running node's, stop this node and delete the file %s",
		e.Machine, e.Place, FileName)
}

// register records self's session and endpoint, where they are not yet as given.
func (d *draft) register(s session, endpoint Endpoint) error {
	old, live := d.sessions[d.self]
	if live && !old.Stopped && old.lease != s.lease && old.Folder != s.Folder {
		return takenError{old}
	}
	if !live || old.lease != s.lease || old.Synced != s.Synced || !slices.Equal(old.Addrs, s.Addrs) {
		sessions := make(map[string]session, len(d.sessions)+1)
		maps.Copy(sessions, d.sessions)
		sessions[d.self], d.sessions, d.registered = s, sessions, true
	}
	own := d.own()
	if own.member(d.self).Awaited {
		d.amend(own.ID).member(d.self).Awaited = false
	}
	if d.awaited(own.Group) == "" {
		d.announce(endpoint, s.Addrs)
	}
	return nil
}

// announce records self's endpoint. It picks an IP among addrs if that has none.
func (d *draft) announce(endpoint Endpoint, addrs []netip.AddrPort) {
	own := d.own()
	recorded := own.member(d.self).Endpoint
	if endpoint.IP == "" && len(addrs) > 0 {
		switch {
		case slices.ContainsFunc(addrs, func(a netip.AddrPort) bool { return a.Addr().String() == recorded.IP }):
			endpoint.IP = recorded.IP
		case !slices.ContainsFunc(addrs, func(a netip.AddrPort) bool { return a.Addr() != addrs[0].Addr() }):
			endpoint.IP = addrs[0].Addr().String()
		default:
			for _, sh := range d.group(own.Group) {
				for _, m := range sh.Members {
					if ip, err := netip.ParseAddr(m.IP); err == nil && m.ID != d.self {
						endpoint.IP = nearest(addrs, ip)
					}
				}
			}
		}
	}
	if endpoint != recorded {
		d.edit(own.ID).member(d.self).Endpoint = endpoint
	}
}

// nearest returns the IP that starts most like peer's, which is the likeliest to be on its network.
func nearest(addrs []netip.AddrPort, peer netip.Addr) (ip string) {
	longest := -1
	for _, addr := range addrs {
		a, b, alike := addr.Addr().As16(), peer.As16(), 0
		for i := 0; i < len(a) && alike == 8*i; i++ {
			alike += bits.LeadingZeros8(a[i] ^ b[i])
		}
		if addr.Addr().IsLoopback() == peer.IsLoopback() {
			alike += 8 * len(a)
		}
		if alike > longest {
			longest, ip = alike, addr.Addr().String()
		}
	}
	return ip
}

// isAt reports whether the endpoint names addr.
func (e Endpoint) isAt(addr netip.AddrPort) bool {
	port := int(addr.Port())
	return e.IP == addr.Addr().String() && port != 0 && (e.Port == port || e.TLSPort == port)
}

// nodeAt returns the running node that addr leads to from self's machine, or "".
func (d *draft) nodeAt(addr netip.AddrPort) (string, error) {
	type match struct {
		session
		node  string
		merit int
	}
	var matches []match
	for node, s := range d.sessions {
		sh := d.shardOf(node)
		if sh == nil || s.Stopped {
			continue
		}
		m := match{session: s, node: node}
		if s.Machine == d.sessions[d.self].Machine {
			m.merit++
		}
		if sh.member(node).isAt(addr) {
			m.merit += 2
		} else if !slices.Contains(s.Addrs, addr) || addr.Addr().IsLoopback() && m.merit == 0 {
			continue
		}
		matches = append(matches, m)
	}
	// A session outlasts its process, so of two on one machine the later has the port.
	slices.SortFunc(matches, func(a, b match) int {
		return cmp.Or(cmp.Compare(b.merit, a.merit), cmp.Compare(b.revision, a.revision))
	})
	switch {
	case len(matches) == 0:
		return "", nil
	case len(matches) > 1 && matches[0].merit == matches[1].merit && matches[0].Machine != matches[1].Machine:
		return "", errorf("ERR Several nodes have the address %s: give each a cluster-announce-ip of its own", addr)
	}
	return matches[0].node, nil
}

// meet merges self's group with that of the node at addr.
func (d *draft) meet(node string, addr netip.AddrPort) error {
	own, other := d.own(), d.shardOf(node)
	if own.Group == other.Group {
		return nil
	}
	if awaited := d.awaited(other.Group); awaited != "" {
		return errAwaiting("ERR", awaited)
	}
	stays, moves := d.group(other.Group), d.group(own.Group)
	if len(moves) > len(stays) {
		stays, moves = moves, stays
	}
	var owned slot.Set
	epochs, highest := map[uint64]bool{}, max(d.epoch(own.Group), d.epoch(other.Group))
	for _, sh := range stays {
		addAll(&owned, &sh.Slots)
		epochs[sh.Epoch] = true
	}
	for _, sh := range moves {
		if both := common(&owned, &sh.Slots); both.Len() > 0 {
			return errorf("ERR Both this cluster and that of %s own the slots %s: use CLUSTER DELSLOTS on one side first", addr, quotable(both.String()))
		}
		sh = d.edit(sh.ID)
		if sh.Group = stays[0].Group; epochs[sh.Epoch] {
			highest++
			sh.Epoch = highest
		}
	}
	if other.member(node).IP == "" {
		d.edit(other.ID).member(node).IP = addr.Addr().String()
	}
	if own.member(d.self).IP == "" {
		d.edit(own.ID).member(d.self).IP = nearest(d.sessions[d.self].Addrs, addr.Addr())
	}
	return nil
}

// drop takes a node out of the shard. If it is the primary, its slots are left without an owner.
func (sh *shard) drop(node string) {
	sh.Members = slices.DeleteFunc(sh.Members, func(m member) bool { return m.ID == node })
	if sh.Handover != nil && sh.Handover.To == node {
		sh.Handover = nil
	}
	if sh.Primary == node {
		sh.Primary, sh.Slots, sh.Migrating, sh.Importing = "", slot.Set{}, nil, nil
		sh.Release, sh.Handover, sh.Election = nil, nil, nil
	}
}

// detach takes a node out of its shard, and leaves it in none.
func (d *draft) detach(node string) member {
	sh := d.edit(d.shardOf(node).ID)
	m, epoch := *sh.member(node), d.epoch(sh.Group)
	if sh.drop(node); len(sh.Members) == 0 {
		d.remove(sh.ID)
	}
	rest := d.group(sh.Group)
	if len(rest) > 0 && d.epoch(sh.Group) < epoch {
		d.edit(rest[0].ID).PastEpoch = epoch
	}
	for _, other := range rest {
		for _, moves := range []map[slot.Slot]string{other.Migrating, other.Importing} {
			for n, id := range moves {
				if id == sh.ID && sh.Primary == "" {
					d.edit(other.ID).stabilize(n)
				}
			}
		}
	}
	return m
}

// expel puts a node in a group of its own.
func (d *draft) expel(node string) *shard {
	old := d.shardOf(node)
	epoch, group := old.Epoch, old.Group
	m := d.detach(node)
	m.Left, m.Awaited = group, false
	alone := d.addAlone(m)
	alone.Epoch = epoch
	return alone
}

func (d *draft) forget(node string) error {
	own, sh := d.own(), d.shardOf(node)
	switch {
	case sh != nil && sh.Group != own.Group && sh.member(node).Left == own.Group:
		return nil // Tools tell every node, and the first has done it for all.
	case sh == nil || sh.Group != own.Group:
		return unknownNode(node)
	case node == d.self:
		return Error("ERR I tried hard but I can't forget myself...")
	case node == own.Primary:
		return Error("ERR Can't forget my master!")
	}
	if awaited := d.awaited(own.Group); awaited != "" && !sh.member(node).Awaited {
		return errAwaiting("ERR", awaited)
	}
	switch {
	case node != sh.Primary:
		d.expel(node).Primary = "" // As a replica, it can be reset although it has keys.
	case sh.serves() && d.live(node):
		return Error("ERR Can't forget a running master that serves slots: move them to other nodes first")
	case sh.serves() && d.hasLiveReplica(sh):
		return Error("ERR Can't forget a master whose slots a replica can take over: send CLUSTER FAILOVER FORCE to the replica first")
	default:
		d.expel(node)
	}
	return nil
}

// reset needs self to have given up its slots. With an id, that node takes self's place.
func (d *draft) reset(id string) error {
	if own := d.own(); own.Primary == d.self && own.hasSlots() {
		return Error("ERR The node was given slots while it was being reset")
	}
	if alone := d.expel(d.self); id != "" {
		d.addAlone(member{ID: id, Endpoint: alone.Members[0].Endpoint})
	}
	return nil
}

func (d *draft) replicate(node string, empty bool) error {
	own, target := d.own(), d.peer(node)
	switch {
	case target == nil:
		return unknownNode(node)
	case node == d.self:
		return Error("ERR Can't replicate myself")
	case target.Primary != node:
		return Error("ERR I can only replicate a master, not a replica.")
	case own.Primary == d.self && (own.serves() || !empty):
		return errNotEmpty
	case own == target:
		return nil
	}
	movers := []member{*own.member(d.self)}
	if own.Primary == d.self {
		movers = own.Members // Replicas have no replicas.
	}
	for _, m := range movers {
		m = d.detach(m.ID)
		sh := d.edit(target.ID)
		sh.Members = append(sh.Members, m)
	}
	return nil
}

// bumpEpoch gives a shard the highest epoch of its group, unless it has that.
func (d *draft) bumpEpoch(id string) bool {
	sh := d.shards[id]
	if sh.Epoch != 0 && sh.Epoch == d.epoch(sh.Group) {
		return false
	}
	d.edit(id).Epoch = d.epoch(sh.Group) + 1
	return true
}

func (d *draft) setEpoch(epoch uint64) error {
	switch own := d.own(); {
	case d.hasPeers(own):
		return Error("ERR The user can assign a config epoch only when the node does not know any other node.")
	case own.Epoch != 0:
		return Error("ERR Node config epoch is already non-zero")
	default:
		d.edit(own.ID).Epoch = epoch
		return nil
	}
}
