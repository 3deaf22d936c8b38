package commands

import "github.com/cairndb/cairn/kv"

var _ = register(Spec{Name: "xinfo", Arity: -2, Summary: "Inspect a stream.", Subcommands: []Spec{
	{Name: "consumers", Arity: 4, Keys: keyAt(2), Flags: ReadOnly, ACL: aclStream, Usage: "<key> <group>",
		Summary: "List a group's consumers.", Run: xinfoConsumers},
	{Name: "groups", Arity: 3, Keys: keyAt(2), Flags: ReadOnly, ACL: aclStream, Usage: "<key>",
		Summary: "List a stream's groups.", Run: xinfoGroups},
	{Name: "stream", Arity: -3, Keys: keyAt(2), Flags: ReadOnly, ACL: aclStream, Usage: "<key> [FULL [COUNT <count>]]",
		Summary: "Describe a stream, or all that is in it.", Run: xinfoStream,
		Differences: "Cairn has no radix tree. `radix-tree-keys` counts the nodes from the first entry's to the last's, and `radix-tree-nodes` is one more."},
}})

func replyIntField[N int | int64](out *Reply, name string, n N) {
	out.BulkString(name)
	out.Int(int64(n))
}

func replyIDField(out *Reply, name string, id kv.StreamID) {
	out.BulkString(name)
	replyID(out, id)
}

func replyCountField(out *Reply, name string, n int64, known bool) {
	if out.BulkString(name); known {
		out.Int(n)
	} else {
		out.Null()
	}
}

// replyNamedMap starts a map of n fields, of which the first is a name.
func replyNamedMap(out *Reply, n int, name []byte) {
	out.Map(n)
	out.BulkString("name")
	out.Bulk(name)
}

func replyProgress(out *Reply, shape *streamShape, g *kv.Group) {
	replyIDField(out, "last-delivered-id", g.LastID)
	replyCountField(out, "entries-read", g.EntriesRead, g.EntriesRead != unknownCount)
	lag, known := shape.lag(g)
	replyCountField(out, "lag", lag, known)
}

func xinfoConsumers(tx *kv.Tx, args Args, out *Reply) error {
	g, err := subcommandGroup(tx, args, errNoSuchKey)
	if err != nil {
		return err
	}
	out.Array(g.ConsumerCount())
	for c := range g.Consumers {
		inactive := c.ActiveMs
		if inactive >= 0 {
			inactive = max(tx.Now()-c.ActiveMs, 0)
		}
		replyNamedMap(out, 4, c.Name)
		replyIntField(out, "pending", g.AllPending(c.Number).Len())
		replyIntField(out, "idle", max(tx.Now()-c.SeenMs, 0))
		replyIntField(out, "inactive", inactive)
	}
	return nil
}

func xinfoGroups(tx *kv.Tx, args Args, out *Reply) error {
	s, err := existingStream(tx, args[2])
	if err != nil {
		return err
	}
	shape, groups := shapeOf(s), s.GroupCount()
	out.Array(groups)
	for i := range groups {
		g := s.GroupAt(i)
		replyNamedMap(out, 6, g.Name)
		replyIntField(out, "consumers", g.ConsumerCount())
		replyIntField(out, "pending", g.AllPending(0).Len())
		replyProgress(out, &shape, &g)
	}
	return nil
}

// parseFull returns how much of each list XINFO STREAM FULL shows, or 0 for all.
func parseFull(args Args) (int64, error) {
	const usual = 10
	switch {
	case len(args) == 3, len(args) == 4 && args.Is(3, "full"):
		return usual, nil
	case len(args) != 6 || !args.Is(3, "full") || !args.Is(4, "count"):
		return 0, errSubcommandSyntax(args)
	}
	count, err := args.Int(5)
	if count < 0 {
		count = usual
	}
	return count, err
}

func xinfoStream(tx *kv.Tx, args Args, out *Reply) error {
	s, err := existingStream(tx, args[2])
	if err != nil {
		return err
	}
	count, err := parseFull(args)
	if err != nil {
		return err
	}
	shape, groups := shapeOf(s), s.GroupCount()
	if len(args) == 3 {
		replyCounters(out, s, &shape, 3)
		replyIntField(out, "groups", groups)
		for i, name := range [...]string{"first-entry", "last-entry"} {
			if out.BulkString(name); s.Len() > 0 {
				replyEntry(out, s.At(i*(s.Len()-1)), 0)
			} else {
				out.Null()
			}
		}
		return nil
	}
	replyCounters(out, s, &shape, 2)
	out.BulkString("entries")
	replyEntries(out, s, 0, atMost(s.Len(), count), false)
	out.BulkString("groups")
	out.Array(groups)
	for i := range groups {
		replyWholeGroup(out, &shape, s.GroupAt(i), count)
	}
	return nil
}

// replyCounters starts XINFO STREAM's map, with room for more fields.
func replyCounters(out *Reply, s kv.Stream, shape *streamShape, more int) {
	nodes := int64(0)
	if s.Len() > 0 {
		nodes = min(s.At(s.Len()-1).Node-s.At(0).Node+1, shape.length)
	}
	receipts, producers := s.CountReceipts()
	out.Map(13 + more)
	replyIntField(out, "length", shape.length)
	replyIntField(out, "radix-tree-keys", nodes)
	replyIntField(out, "radix-tree-nodes", nodes+1)
	replyIDField(out, "last-generated-id", shape.LastID)
	replyIDField(out, "max-deleted-entry-id", shape.MaxDeleted)
	replyIntField(out, "entries-added", shape.Added)
	replyIDField(out, "recorded-first-entry-id", shape.first)
	replyIntField(out, "idmp-duration", shape.ReceiptSeconds)
	replyIntField(out, "idmp-maxsize", shape.ReceiptLimit)
	replyIntField(out, "pids-tracked", producers)
	replyIntField(out, "iids-tracked", receipts)
	replyIntField(out, "iids-added", shape.ReceiptsAdded)
	replyIntField(out, "iids-duplicates", shape.Duplicates)
}

func replyWholeGroup(out *Reply, shape *streamShape, g kv.Group, count int64) {
	list := g.AllPending(0)
	replyNamedMap(out, 8, g.Name)
	replyProgress(out, shape, &g)
	replyIntField(out, "pel-count", list.Len())
	replyIntField(out, "nacked-count", g.UnownedCount())
	out.BulkString("pending")
	out.Array(atMost(list.Len(), count))
	for i := range atMost(list.Len(), count) {
		p := list.At(i)
		replyPending(out, &g, p, p.TimeMs)
	}
	out.BulkString("consumers")
	out.Array(g.ConsumerCount())
	for c := range g.Consumers {
		list := g.AllPending(c.Number)
		replyNamedMap(out, 5, c.Name)
		replyIntField(out, "seen-time", c.SeenMs)
		replyIntField(out, "active-time", c.ActiveMs)
		replyIntField(out, "pel-count", list.Len())
		out.BulkString("pending")
		out.Array(atMost(list.Len(), count))
		for i := range atMost(list.Len(), count) {
			p := list.At(i)
			out.Array(3)
			replyID(out, p.ID)
			out.Int(p.TimeMs)
			out.Int(p.Deliveries)
		}
	}
}
