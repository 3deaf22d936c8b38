package cluster

import (
	"cmp"
	"maps"
	"slices"
)

// maxRestoredShards keeps a transaction within etcd's default limit of 128 operations, with the shards that give way.
const maxRestoredShards = 16

func errAwaiting(prefix, node string) error {
	return errorf("%s etcd lost the cluster's map, and node %s has yet to confirm it: "+
		"check that both have the same cluster-etcd, and start that node or CLUSTER FORGET it", prefix, node)
}

// lacks reports whether a shard, as a node remembers it, is later than what st has.
func (st *state) lacks(sh *shard) bool {
	if have := st.shards[sh.ID]; have != nil {
		return cmp.Or(cmp.Compare(sh.Term, have.Term), cmp.Compare(sh.Version, have.Version)) > 0
	}
	// A shard ends when its last node moves on, to a later version of another.
	return slices.ContainsFunc(sh.Members, func(m member) bool { return st.isNews(m.ID, sh.Version) })
}

// isNews reports whether st knows nothing of a node that is as late as version.
func (st *state) isNews(node string, version int64) bool {
	now := st.shardOf(node)
	return now == nil || now.Version < version
}

// restore puts back some of the shards that self knows better than etcd does, and reports whether etcd had lost them.
// A new node gets into etcd the same way. Nodes that self has seen fail are not awaited.
func (d *draft) restore(known *state, failed map[string]bool) (lost bool) {
	d.Secret = cmp.Or(d.Secret, known.Secret)
	restored := 0
	for _, id := range slices.Sorted(maps.Keys(known.shards)) {
		sh := known.shards[id]
		if restored == maxRestoredShards || !d.lacks(sh) {
			continue
		}
		restored++
		version := sh.Version
		if have := d.shards[id]; have != nil {
			version = max(version, have.Version)
		}
		// It keeps its version, so that a node which knows a later one still prevails.
		displaced := d.shards[id]
		d.shards[id] = sh
		delete(d.touched, id)
		sh = d.amend(id)
		sh.Version, d.Version = version, max(d.Version, version)
		d.touched[id] = version == 0
		for i, m := range sh.Members {
			sh.Members[i].Awaited = m.ID != d.self && !failed[m.ID]
			lost = lost || m.ID != d.self
		}
		d.settle(sh)
		d.rehome(displaced)
	}
	return lost
}

// settle lets the later shard keep each node and slot that sh and another both claim.
func (d *draft) settle(sh *shard) {
	for _, id := range slices.Sorted(maps.Keys(d.shards)) {
		other := d.shards[id]
		if other == sh {
			continue
		}
		loser := sh.ID
		if other.Version < sh.Version {
			loser = other.ID
		}
		for _, m := range slices.Clone(other.Members) {
			if sh.member(m.ID) != nil {
				d.amend(loser).drop(m.ID)
			}
		}
		if both := common(&sh.Slots, &d.shards[id].Slots); other.Group == sh.Group && both.Len() > 0 {
			removeAll(&d.amend(loser).Slots, &both)
		}
		if len(d.shards[id].Members) == 0 {
			d.remove(id)
		}
	}
	if len(sh.Members) == 0 {
		d.remove(sh.ID)
	}
}

// rehome finds a place for the nodes of a replaced record that are now in no shard. They are awaited as
// replicas of nobody, at the lowest version, until someone says where they went.
func (d *draft) rehome(replaced *shard) {
	if replaced == nil {
		return
	}
	for _, m := range replaced.Members {
		if d.shardOf(m.ID) == nil {
			m.Awaited = true
			alone := d.addAlone(m)
			alone.Primary, alone.Version, d.touched[alone.ID] = "", 1, false
		}
	}
}
