package commands

import (
	"fmt"
	"math"
	"net/netip"
	"strings"

	"github.com/cairndb/cairn/commands/cluster"
	"github.com/cairndb/cairn/compat/slot"
)

const (
	clusterChangeFlags = Admin | Stale | noAsyncLoading
	clusterReportFlags = Loading | Stale
)

const errNoCluster = Error("ERR This instance has cluster support disabled")

var (
	_ = register(inCluster(Spec{Name: "readonly", Arity: 1, Flags: Loading | Stale | Fast, ACL: aclConnection,
		Summary: "Allow reads from a cluster's replica.", Session: readOnlyCommand}))
	_ = register(inCluster(Spec{Name: "readwrite", Arity: 1, Flags: Loading | Stale | Fast, ACL: aclConnection,
		Summary: "Undo READONLY.", Session: readOnlyCommand}))
	_ = register(inCluster(Spec{Name: "asking", Arity: 1, Flags: Fast, ACL: aclConnection,
		Summary: "Follow a cluster's ASK redirection.", Session: askingCommand}))
	_ = register(clusterSpec())
)

// clusterSpec gives Alone to the subcommands that count keys, so that inside a MULTI they see its changes.
func clusterSpec() Spec {
	const (
		slots, ranges = "<slot> [<slot> ...]", "<first> <last> [<first> <last> ...]"
		noTasks       = "It starts no task: slots move by SETSLOT and MIGRATE, as `redis-cli --cluster` moves them."
	)
	subs := []Spec{
		clusterChange("addslots", -3, slots, "Take on slots.", withSlots(1, (*cluster.Coordinator).AddSlots)),
		clusterChange("addslotsrange", -4, ranges, "Take on ranges of slots.", withSlots(2, (*cluster.Coordinator).AddSlots)),
		{Name: "bumpepoch", Arity: 2, Flags: clusterChangeFlags, Summary: "Advance the node's epoch.", Session: clusterBumpEpoch},
		{Name: "count-failure-reports", Arity: 3, Flags: Admin | clusterReportFlags, Usage: "<node-id>", Summary: "Count the reports that a node is down.",
			Differences: "There is one, etcd's, while the node has no lease.", Session: clusterCountFailureReports},
		{Name: "countkeysinslot", Arity: 3, Flags: Stale | Alone, Usage: "<slot>", Summary: "Count a slot's keys.", Session: clusterCountKeysInSlot},
		clusterChange("delslots", -3, slots, "Give up slots.", withSlots(1, (*cluster.Coordinator).DelSlots)),
		clusterChange("delslotsrange", -4, ranges, "Give up ranges of slots.", withSlots(2, (*cluster.Coordinator).DelSlots)),
		clusterChange("failover", -2, "[FORCE|TAKEOVER]", "Take over from the primary.", clusterFailover),
		clusterChange("flushslots", 2, "", "Give up all slots.", func(node *cluster.Coordinator, _ Args) error { return node.FlushSlots() }),
		clusterChange("forget", 3, "<node-id>", "Drop a node.", func(node *cluster.Coordinator, args Args) error { return node.Forget(string(args[2])) }),
		{Name: "getkeysinslot", Arity: 4, Flags: Stale | Alone, Usage: "<slot> <count>", Summary: "List a slot's keys.",
			Differences: "A list of over 10,000 is streamed, and waits for long commands as KEYS does.", Session: clusterGetKeysInSlot},
		{Name: "info", Arity: 2, Flags: clusterReportFlags, Summary: "Report on the cluster.",
			Differences: "It adds the state of the link to etcd, and counts no gossip.", Session: clusterInfo},
		{Name: "keyslot", Arity: 3, Flags: clusterReportFlags, Usage: "<key>", Summary: "Return a key's slot.", Session: clusterKeySlot},
		{Name: "links", Arity: 2, Flags: clusterReportFlags, Summary: "List the connections to other nodes.", Session: clusterLinks},
		clusterChange("meet", -4, "<ip> <port> [<bus-port>]", "Add a node.", clusterMeet),
		{Name: "migration", Arity: -4, Flags: clusterChangeFlags, Summary: "Move slots between nodes in one step.", Differences: noTasks, Session: clusterMigration},
		{Name: "myid", Arity: 2, Flags: clusterReportFlags, Summary: "Return the node's id.", Session: clusterMyID},
		{Name: "myshardid", Arity: 2, Flags: clusterReportFlags, Summary: "Return the shard's id.", Session: clusterMyShardID},
		{Name: "nodes", Arity: 2, Flags: clusterReportFlags, Summary: "List the nodes.", Differences: "The times of the last ping and pong are 0.", Session: clusterNodes},
		{Name: "replicas", Arity: 3, Flags: Admin | clusterReportFlags, Usage: "<node-id>", Summary: "List a node's replicas.", Session: clusterReplicas},
		clusterChange("replicate", 3, "<node-id>", "Become a node's replica.", func(node *cluster.Coordinator, args Args) error { return node.Replicate(string(args[2])) }),
		{Name: "reset", Arity: -2, Flags: Admin | NoScript | Stale, Usage: "[HARD|SOFT]", Summary: "Leave the cluster.", Session: changing(clusterReset)},
		clusterChange("saveconfig", 2, "", "Save the node's view of the cluster.", func(node *cluster.Coordinator, _ Args) error { return node.SaveConfig() }),
		clusterChange("set-config-epoch", 3, "<epoch>", "Set a new node's epoch.", clusterSetConfigEpoch),
		clusterChange("setslot", -4, "<slot> (IMPORTING <node-id>|MIGRATING <node-id>|STABLE|NODE <node-id>)", "Change a slot's state.", clusterSetSlot),
		{Name: "shards", Arity: 2, Flags: clusterReportFlags, Summary: "List the shards.",
			Differences: "Another node's offset is the one that it last posted to etcd.", Session: clusterShards},
		{Name: "slaves", Arity: 3, Flags: Admin | clusterReportFlags, Usage: "<node-id>", Summary: "List a node's replicas, as REPLICAS does.", Session: clusterReplicas},
		{Name: "slot-stats", Arity: -4, Flags: clusterReportFlags | Alone, Usage: "(SLOTSRANGE <first> <last>|ORDERBY KEY-COUNT [LIMIT <count>] [ASC|DESC])",
			Summary: "Report on the use of slots.", Differences: "The only figure is `key-count`.", Session: clusterSlotStats},
		{Name: "slots", Arity: 2, Flags: clusterReportFlags, Summary: "List the slots' owners.", Session: clusterSlots},
		{Name: "syncslots", Arity: -3, Flags: clusterChangeFlags, Summary: "Carry a MIGRATION between nodes.", Differences: noTasks, Session: clusterMigration},
	}
	listed := subs[:len(subs):len(subs)]
	subs = append(listed, Spec{Name: "help", Arity: 2, Flags: clusterReportFlags, Summary: "List the subcommands.",
		Session: func(_ *Session, _ Args, out *Reply) error {
			writeHelp(out, "cluster", listed)
			return nil
		}})
	for i := range subs {
		subs[i] = inCluster(subs[i])
	}
	return Spec{Name: "cluster", Arity: -2, Flags: clusterOnly, Summary: "Inspect and manage a [cluster](cluster.md).", Subcommands: subs,
		Differences: "A subcommand that changes the cluster is refused in a script, and in a MULTI that holds other commands than CLUSTER."}
}

// inCluster makes a command answer with an error unless cluster mode is on.
func inCluster(spec Spec) Spec {
	handler := spec.Session
	spec.Flags |= keyless | clusterOnly
	spec.Session = func(s *Session, args Args, out *Reply) error {
		if s.routing.node == nil {
			return errNoCluster
		}
		return handler(s, args, out)
	}
	return spec
}

type clusterChanger func(node *cluster.Coordinator, args Args) error

func clusterChange(name string, arity int, usage, summary string, change clusterChanger) Spec {
	return Spec{Name: name, Arity: arity, Flags: clusterChangeFlags, Usage: usage, Summary: summary, Session: changing(change)}
}

// changing makes the handler of a change, which waits for etcd and for other clients' writes, and so must hold no lock.
func changing(change clusterChanger) func(*Session, Args, *Reply) error {
	return func(s *Session, args Args, out *Reply) error {
		if s.tx.InBatch() {
			return errChangeInBatch
		}
		out.OK()
		return change(s.routing.node, args)
	}
}

const errChangeInBatch = Error("ERR The cluster cannot be changed from a script, or from a MULTI that holds other commands than CLUSTER")

func readOnlyCommand(s *Session, _ Args, out *Reply) error {
	if !s.inScript() {
		s.routing.readOnly = s.running.Name == "readonly"
		s.editProfile(func(p *clientProfile) { p.readOnly = s.routing.readOnly })
	}
	out.OK()
	return nil
}

func askingCommand(s *Session, _ Args, out *Reply) error {
	s.routing.asking = s.routing.asking || !s.inScript()
	out.OK()
	return nil
}

// inScript reports whether a script has called the running command. A script cannot change how its client is routed.
func (s *Session) inScript() bool { return s.tx.InBatch() && s.server.scripting.host.session == s }

func parseSlot(args Args, i int) (slot.Slot, error) {
	n, err := args.Int(i)
	if err != nil || n < 0 || n >= slot.Count {
		return 0, Error("ERR Invalid or out of range slot")
	}
	return slot.Slot(n), nil
}

// withSlots passes on a list of slots if width is 1, and of ranges if it is 2.
func withSlots(width int, change func(*cluster.Coordinator, []slot.Range) error) clusterChanger {
	return func(node *cluster.Coordinator, args Args) (err error) {
		if len(args)%width != 0 {
			return errArity("cluster|" + strings.ToLower(string(args[1])))
		}
		ranges := make([]slot.Range, (len(args)-2)/width)
		for i := range ranges {
			r, at := &ranges[i], 2+i*width
			if r.First, err = parseSlot(args, at); err != nil {
				return err
			}
			if r.Last, err = parseSlot(args, at+width-1); err != nil {
				return err
			}
			if r.First > r.Last {
				return Error(fmt.Sprintf("ERR start slot number %d is greater than end slot number %d", r.First, r.Last))
			}
		}
		return change(node, ranges)
	}
}

func clusterMeet(node *cluster.Coordinator, args Args) error {
	if len(args) > 5 {
		return errSubcommandSyntax(args)
	}
	port, err := args.Int(3)
	if err != nil {
		return Error(fmt.Sprintf("ERR Invalid base port specified: %s", wholeExcerpt(args[3])))
	}
	var busPort int64
	if len(args) == 5 {
		if busPort, err = args.Int(4); err != nil {
			return Error(fmt.Sprintf("ERR Invalid bus port specified: %s", wholeExcerpt(args[4])))
		}
	}
	ip, err := netip.ParseAddr(string(args[2]))
	if err != nil || port <= 0 || busPort < 0 || max(port, busPort) > math.MaxUint16 {
		return Error(fmt.Sprintf("ERR Invalid node address specified: %s:%s", wholeExcerpt(args[2]), args[3]))
	}
	return node.Meet(netip.AddrPortFrom(ip, uint16(port)))
}

func clusterSetSlot(node *cluster.Coordinator, args Args) error {
	if !node.Map().Self.IsPrimary() {
		return cluster.ErrNotPrimary
	}
	switch n, err := parseSlot(args, 2); {
	case err != nil:
		return err
	case len(args) == 4 && args.Is(3, "stable"):
		return node.SetStable(n)
	case len(args) == 5 && args.Is(3, "migrating"):
		return node.SetMigrating(n, string(args[4]))
	case len(args) == 5 && args.Is(3, "importing"):
		return node.SetImporting(n, string(args[4]))
	case len(args) == 5 && args.Is(3, "node"):
		return node.SetOwner(n, string(args[4]))
	}
	return Error("ERR Invalid CLUSTER SETSLOT action or number of arguments. Try CLUSTER HELP")
}

func clusterFailover(node *cluster.Coordinator, args Args) error {
	switch {
	case len(args) > 3:
		return errSubcommandSyntax(args)
	case len(args) == 2:
		return node.Failover(cluster.FailoverDefault)
	case args.Is(2, "force"):
		return node.Failover(cluster.FailoverForce)
	case args.Is(2, "takeover"):
		return node.Failover(cluster.FailoverTakeover)
	}
	return errSyntax
}

func clusterReset(node *cluster.Coordinator, args Args) error {
	switch {
	case len(args) > 3:
		return errSubcommandSyntax(args)
	case len(args) == 3 && !args.Is(2, "hard") && !args.Is(2, "soft"):
		return errSyntax
	}
	return node.Reset(args.Is(2, "hard"))
}

func clusterSetConfigEpoch(node *cluster.Coordinator, args Args) error {
	switch epoch, err := args.Int(2); {
	case err != nil:
		return err
	case epoch < 0:
		return Error(fmt.Sprintf("ERR Invalid config epoch specified: %d", epoch))
	default:
		return node.SetConfigEpoch(uint64(epoch))
	}
}

func clusterBumpEpoch(s *Session, _ Args, out *Reply) error {
	if s.tx.InBatch() {
		return errChangeInBatch
	}
	epoch, bumped, err := s.routing.node.BumpEpoch()
	word := "STILL"
	if bumped {
		word = "BUMPED"
	}
	out.Status(fmt.Sprintf("%s %d", word, epoch))
	return err
}

// clusterMigration starts no task, and so has none to list or cancel.
func clusterMigration(s *Session, args Args, out *Reply) error {
	namesTasks := s.running.Name == "migration" && (len(args) == 4 && args.Is(3, "all") || len(args) == 5 && args.Is(3, "id"))
	switch {
	case namesTasks && args.Is(2, "status"):
		out.Array(0)
	case namesTasks && args.Is(2, "cancel"):
		out.Int(0)
	default:
		return Error("ERR Cairn moves slots by CLUSTER SETSLOT and MIGRATE; use redis-cli --cluster reshard")
	}
	return nil
}
