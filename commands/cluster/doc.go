// Package cluster keeps a cluster's map: which nodes there are, which shard owns each slot, and which
// node leads each shard. The map lives in etcd. The package knows nothing of sessions or of the store,
// and drives the server through a [Host].
//
// # In etcd
//
//	/cairn/NAME/head        the version of the whole, and the secret
//	/cairn/NAME/shards/ID   a shard: its nodes, primary, slots, and what is under way
//	/cairn/NAME/sessions/ID a node's sign of life, which goes with its lease
//
// A change is a pure function from one state to the next. It is committed on condition that the head
// is still the one that it started from, and it writes the head and the shards that it touched. Every
// node watches the prefix. Nothing is written while nothing changes.
//
// Each node is in exactly one shard, and each shard in one group. A group is what clients see as the
// cluster, and MEET merges two. A node that leaves keeps a shard and a group of its own, so a node
// that etcd does not know is either new or a sign that etcd has lost data.
//
// # One writer for each slot
//
//  1. A primary writes until shortly before its lease can lapse, counted from when it sent the last
//     renewal. A renewal counts once the node has seen all that etcd had committed by then.
//  2. A slot or the role of primary is taken from a node only if its session is gone, or if the node
//     has answered a request that it stop. A change fails if a session has begun since the state that it
//     started from, so none can count on an absence that is over.
//  3. Such a request is part of the state, and the node holds back for as long as it is there. So a
//     transaction whose outcome is unknown can never take effect after writes have resumed.
//
// # Elections
//
// A replica that has itself been in touch with etcd for a whole lease, and misses its primary's session, opens
// an election. Each member stops following and then posts how much of the primary's stream it holds.
// Once all that are alive have, the one with the most takes over. A primary that returns before then
// carries on. One that has restarted stands in an election too, because a power cut may have taken
// writes that a replica has, and it wins a tie. One that has come back empty waits for a replica.
//
// # When etcd loses data
//
// Each node keeps the last state in its data folder. Whoever knows a later version of a shard than etcd
// does puts it back, with its members marked as awaited. A group takes no writes and no changes until
// each of those has done the same, since any of them may know of a later failover.
package cluster
