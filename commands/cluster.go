package commands

const clusterDifferences = "As on a Redis without cluster mode, it answers with an error."

const clusterChangeFlags = Admin | Stale | noAsyncLoading

var (
	_ = register(withoutCluster("readonly", 1, Loading|Stale|Fast, aclConnection, "Allow reads from a cluster's replica."))
	_ = register(withoutCluster("readwrite", 1, Loading|Stale|Fast, aclConnection, "Undo READONLY."))
	_ = register(withoutCluster("asking", 1, Fast, aclConnection, "Follow a cluster's ASK redirection."))
	_ = register(Spec{Name: "cluster", Arity: -2, Summary: "Inspect and manage a cluster.", Subcommands: []Spec{
		withoutCluster("addslots", -3, clusterChangeFlags, 0, "Take on slots."),
		withoutCluster("addslotsrange", -4, clusterChangeFlags, 0, "Take on ranges of slots."),
		withoutCluster("bumpepoch", 2, clusterChangeFlags, 0, "Advance the node's epoch."),
		withoutCluster("count-failure-reports", 3, Admin|Loading|Stale, 0, "Count the reports that a node is down."),
		withoutCluster("countkeysinslot", 3, Stale, 0, "Count a slot's keys."),
		withoutCluster("delslots", -3, clusterChangeFlags, 0, "Give up slots."),
		withoutCluster("delslotsrange", -4, clusterChangeFlags, 0, "Give up ranges of slots."),
		withoutCluster("failover", -2, clusterChangeFlags, 0, "Take over from the primary."),
		withoutCluster("flushslots", 2, clusterChangeFlags, 0, "Give up all slots."),
		withoutCluster("forget", 3, clusterChangeFlags, 0, "Drop a node."),
		withoutCluster("getkeysinslot", 4, Stale, 0, "List a slot's keys."),
		withoutCluster("help", 2, Loading|Stale, 0, "List the subcommands."),
		withoutCluster("info", 2, Loading|Stale, 0, "Report on the cluster."),
		withoutCluster("keyslot", 3, Loading|Stale, 0, "Return a key's slot."),
		withoutCluster("links", 2, Loading|Stale, 0, "List the connections to other nodes."),
		withoutCluster("meet", -4, clusterChangeFlags, 0, "Add a node."),
		withoutCluster("migration", -4, clusterChangeFlags, 0, "Move slots between nodes."),
		withoutCluster("myid", 2, Loading|Stale, 0, "Return the node's id."),
		withoutCluster("myshardid", 2, Loading|Stale, 0, "Return the shard's id."),
		withoutCluster("nodes", 2, Loading|Stale, 0, "List the nodes."),
		withoutCluster("replicas", 3, Admin|Loading|Stale, 0, "List a node's replicas."),
		withoutCluster("replicate", 3, clusterChangeFlags, 0, "Become a node's replica."),
		withoutCluster("reset", -2, Admin|NoScript|Stale, 0, "Leave the cluster."),
		withoutCluster("saveconfig", 2, clusterChangeFlags, 0, "Save the node's view of the cluster."),
		withoutCluster("set-config-epoch", 3, clusterChangeFlags, 0, "Set a new node's epoch."),
		withoutCluster("setslot", -4, clusterChangeFlags, 0, "Change a slot's state."),
		withoutCluster("shards", 2, Loading|Stale, 0, "List the shards."),
		withoutCluster("slaves", 3, Admin|Loading|Stale, 0, "List a node's replicas, as REPLICAS does."),
		withoutCluster("slot-stats", -4, Loading|Stale, 0, "Report on the use of slots."),
		withoutCluster("slots", 2, Loading|Stale, 0, "List the slots' owners."),
		withoutCluster("syncslots", -3, clusterChangeFlags, 0, "Carry a migration between nodes."),
	}})
)

// withoutCluster describes a command that needs cluster mode.
func withoutCluster(name string, arity int, flags Flags, acl Category, summary string) Spec {
	return Spec{Name: name, Arity: arity, Flags: flags | keyless, ACL: acl, Summary: summary, Differences: clusterDifferences,
		Session: func(*Session, Args, *Reply) error { return Error("ERR This instance has cluster support disabled") }}
}
