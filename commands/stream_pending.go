package commands

import (
	"math"
	"strconv"

	"github.com/cairndb/cairn/kv"
)

var (
	_ = register(Spec{Name: "xack", Arity: -4, Keys: keyAt(1), Flags: Write | Fast | wakesNobody, ACL: aclStream,
		Summary: "Take entries off a group's pending list.", Run: xack})
	_ = register(Spec{Name: "xnack", Arity: -7, Keys: keyAt(1), Flags: Write | Fast, ACL: aclStream,
		Summary: "Hand pending entries back to their group, to be claimed at once.", Run: xnack})
	_ = register(Spec{Name: "xpending", Arity: -3, Keys: keyAt(1), Flags: ReadOnly, ACL: aclStream,
		Summary: "Sum up or list a group's pending entries.", Run: xpending})
	_ = register(Spec{Name: "xclaim", Arity: -6, Keys: keyAt(1), Flags: Write | Fast, ACL: aclStream,
		Summary: "Give pending entries to a consumer.", Run: xclaim})
	_ = register(Spec{Name: "xautoclaim", Arity: -6, Keys: keyAt(1), Flags: Write | Fast, ACL: aclStream,
		Summary: "Give a consumer the next pending entries that have been idle for long enough.", Run: xautoclaim,
		Differences: "A huge COUNT is accepted. Redis sets memory aside for it, and fails if there is not enough."})
)

func xack(tx *kv.Tx, args Args, out *Reply) error {
	s, err := tx.Stream(args[1])
	if err != nil {
		return err
	}
	acknowledged := int64(0)
	if g, exists := s.Group(args[2]); exists {
		ids, err := appendIDs(make([]kv.StreamID, 0, fewIDs), args[3:])
		if err != nil {
			return err
		}
		for _, id := range ids {
			g.LoadAck(id)
		}
		for _, id := range ids {
			if g.Ack(id) {
				acknowledged++
			}
		}
	}
	out.Int(acknowledged)
	return nil
}

// nackOptions is the arguments of XNACK.
type nackOptions struct {
	ids           Args
	silent, force bool
	deliveries    int64 // to be set, or -1
}

func (o *nackOptions) parse(args Args) (err error) {
	switch o.deliveries, o.silent = -1, args.Is(3, "silent"); {
	case args.Is(3, "fatal"):
		o.deliveries = math.MaxInt64
	case !o.silent && !args.Is(3, "fail"):
		return Error("ERR mode must be SILENT, FAIL, or FATAL")
	}
	for i := 4; i < len(args) && err == nil; i++ {
		switch {
		case args.Is(i, "force"):
			o.force = true
		case args.Is(i, "ids") && i+1 < len(args):
			o.ids, err = args.countedIDs(i+1, Error("ERR numids must be a positive integer"), Error("ERR number of IDs doesn't match numids"))
			i += 1 + len(o.ids)
		case args.Is(i, "retrycount") && i+1 < len(args):
			i++
			if o.deliveries, err = args.Int(i); o.deliveries < 0 {
				err = Error("ERR Invalid RETRYCOUNT value, must be >= 0")
			}
		default:
			err = Error("ERR Unrecognized XNACK option '" + string(wholeExcerpt(args[i])) + "'")
		}
	}
	if err == nil && o.ids == nil {
		err = Error("ERR syntax error, expected IDS keyword")
	}
	return err
}

func xnack(tx *kv.Tx, args Args, out *Reply) error {
	g, err := openGroup(tx, args[1], args[2])
	if err != nil {
		return err
	}
	var o nackOptions
	if err := o.parse(args); err != nil {
		return err
	}
	ids, err := appendIDs(make([]kv.StreamID, 0, fewIDs), o.ids)
	if err != nil {
		return err
	}
	for _, id := range ids {
		if g.LoadPut(kv.Pending{ID: id}); o.force {
			g.Stream().Has(id)
		}
	}
	returned := int64(0)
	for _, id := range ids {
		p, pending := g.Pending(id)
		switch {
		case !pending && (!o.force || !g.Stream().Has(id)):
			continue
		case o.deliveries >= 0:
			p.Deliveries = o.deliveries
		case o.silent:
			p.Deliveries = max(p.Deliveries-1, 0)
		}
		g.Put(kv.Pending{ID: id, Deliveries: p.Deliveries})
		returned++
	}
	out.Int(returned)
	return nil
}

// idleFor reports whether a pending entry has been idle for long enough. One without an owner always has.
func idleFor(tx *kv.Tx, p kv.Pending, ms int64) bool {
	return p.Owner == 0 || ms == 0 || tx.Now()-p.TimeMs >= ms
}

// pendingQuery is the arguments of XPENDING's long form.
type pendingQuery struct {
	minIdleMs, count int64
	first, last      kv.StreamID
	consumer         Args
}

func (q *pendingQuery) parse(args Args) (err error) {
	if len(args) < 3 || len(args) > 6 {
		return errSyntax
	}
	if args.Is(0, "idle") {
		if q.minIdleMs, err = args.Int(1); err != nil {
			return err
		}
		if args = args[2:]; len(args) < 3 {
			return errSyntax
		}
	}
	if q.count, err = args.Int(2); err == nil {
		q.consumer = args[3:]
		q.first, q.last, err = parseIDRange(args[0], args[1])
	}
	return err
}

func xpending(tx *kv.Tx, args Args, out *Reply) error {
	var q pendingQuery
	if len(args) > 3 {
		if err := q.parse(args[3:]); err != nil {
			return err
		}
	}
	g, err := openGroup(tx, args[1], args[2])
	switch {
	case err != nil:
		return err
	case len(args) == 3:
		replyPendingSummary(out, &g)
	default:
		q.reply(tx, &g, out)
	}
	return nil
}

func (q *pendingQuery) reply(tx *kv.Tx, g *kv.Group, out *Reply) {
	owner := uint64(0)
	if len(q.consumer) > 0 {
		owner = g.Consumer(q.consumer[0]).Number // A missing one has a number that owns nothing.
	}
	list := g.PendingBetween(owner, q.first, q.last)
	n := min(list.Len(), int(max(q.count, 0)))
	if q.minIdleMs != 0 {
		limit := n
		n = 0
		for i := 0; i < list.Len() && n < limit; i++ {
			if idleFor(tx, list.At(i), q.minIdleMs) {
				n++
			}
		}
	}
	out.Array(n)
	for i := 0; n > 0; i++ {
		p := list.At(i)
		if !idleFor(tx, p, q.minIdleMs) {
			continue
		}
		idle := max(tx.Now()-p.TimeMs, 0)
		if p.Owner == 0 {
			idle = -1
		}
		replyPending(out, g, p, idle)
		n--
	}
}

// replyPending describes a pending entry, with a time or a duration.
func replyPending(out *Reply, g *kv.Group, p kv.Pending, ms int64) {
	out.Array(4)
	replyID(out, p.ID)
	out.Bulk(g.ConsumerName(p.Owner))
	out.Int(ms)
	out.Int(p.Deliveries)
}

func replyPendingSummary(out *Reply, g *kv.Group) {
	list := g.AllPending(0)
	out.Array(4)
	out.Int(int64(list.Len()))
	if list.Len() == 0 {
		out.Null()
		out.Null()
		out.NullArray()
		return
	}
	replyID(out, list.At(0).ID)
	replyID(out, list.At(list.Len()-1).ID)
	owners := 0
	for c := range g.Consumers {
		owners += min(g.AllPending(c.Number).Len(), 1)
	}
	out.Array(owners)
	for c := range g.Consumers {
		if n := g.AllPending(c.Number).Len(); n > 0 {
			out.Array(2)
			out.Bulk(c.Name)
			out.BulkString(strconv.Itoa(n))
		}
	}
}

// replyPendingEntry answers with an entry, whose fields are null if it has left the stream.
func replyPendingEntry(out *Reply, s kv.Stream, id kv.StreamID) {
	if e, ok := s.Entry(id); ok {
		replyEntry(out, e, 0)
		return
	}
	out.Array(2)
	replyID(out, id)
	out.NullArray()
}

// claimLog journals pending entries as XCLAIMs, one for each stretch that has the same time and count.
type claimLog struct {
	tx      *kv.Tx
	key     []byte
	member  Args // the group and the consumer
	command *argsBuilder
	last    kv.Pending
}

func (l *claimLog) add(p kv.Pending) {
	if p.TimeMs != l.last.TimeMs || p.Deliveries != l.last.Deliveries {
		l.flush()
	}
	if l.last = p; l.command == nil {
		l.command = newArgsBuilder().word("XCLAIM").add(l.key).add(l.member...).word("0")
	}
	l.command.streamID(p.ID)
}

func (l *claimLog) flush() {
	if l.command != nil {
		l.command.word("TIME").number(l.last.TimeMs).word("RETRYCOUNT").number(l.last.Deliveries).word("FORCE").word("JUSTID").journal(l.tx)
		l.command = nil
	}
}

// claimOptions is the arguments of XCLAIM or XAUTOCLAIM.
type claimOptions struct {
	minIdleMs, timeMs int64
	deliveries        int64 // to be set, unless negative
	force, justID     bool
	lastID            kv.StreamID
}

func (o *claimOptions) parse(tx *kv.Tx, args Args) (err error) {
	for i := 0; i < len(args) && err == nil; i++ {
		switch more := i+1 < len(args); {
		case args.Is(i, "force"):
			o.force = true
		case args.Is(i, "justid"):
			o.justID = true
		case args.Is(i, "time") && more:
			i++
			o.timeMs, err = args.intOr(i, Error("ERR Invalid TIME option argument for XCLAIM"))
		case args.Is(i, "retrycount") && more:
			i++
			o.deliveries, err = args.intOr(i, Error("ERR Invalid RETRYCOUNT option argument for XCLAIM"))
		case args.Is(i, "idle") && more:
			i++
			o.timeMs, err = args.intOr(i, Error("ERR Invalid IDLE option argument for XCLAIM"))
			o.timeMs = tx.Now() - o.timeMs
		case args.Is(i, "lastid") && more:
			i++
			o.lastID, err = parseStreamID(args[i])
		default:
			err = Error("ERR Unrecognized XCLAIM option '" + string(wholeExcerpt(args[i])) + "'")
		}
	}
	if o.timeMs < 0 || o.timeMs > tx.Now() && !tx.Replaying() {
		o.timeMs = tx.Now()
	}
	return err
}

// claim gives ids to the consumer that args name. It returns those that it gave, in the memory of
// ids, and those that it took off the pending list because their entries are gone.
func (o *claimOptions) claim(tx *kv.Tx, args Args, g *kv.Group, ids []kv.StreamID) (claimed, gone []kv.StreamID) {
	key, s := args[1], g.Stream()
	s.Group(g.Name)
	c := g.Consumer(args[3])
	for _, id := range ids {
		s.Has(id)
		g.LoadPut(kv.Pending{ID: id, Owner: c.Number, TimeMs: o.timeMs})
	}
	if c.SeenMs = tx.Now(); tx.Replaying() {
		c.SeenMs = o.timeMs
	}
	journalConsumer(tx, key, g, &c)
	g.SaveConsumer(&c)
	log := claimLog{tx: tx, key: key, member: args[2:4]}
	claimed = ids[:0]
	for _, id := range ids {
		p, pending := g.Pending(id)
		switch {
		case !s.Has(id):
			if g.Ack(id) {
				gone = append(gone, id)
			}
		case pending && idleFor(tx, p, o.minIdleMs), !pending && o.force:
			p = kv.Pending{ID: id, Owner: c.Number, TimeMs: o.timeMs, Deliveries: o.deliveriesOf(p, pending)}
			g.Put(p)
			log.add(p)
			claimed = append(claimed, id)
		}
	}
	if log.flush(); len(claimed) > 0 {
		c.ActiveMs = c.SeenMs
		g.SaveConsumer(&c)
	}
	if len(gone) > 0 {
		ack := newArgsBuilder().word("XACK").add(key, g.Name)
		for _, id := range gone {
			ack.streamID(id)
		}
		ack.journal(tx)
	}
	return claimed, gone
}

// deliveriesOf is an entry's count once it is claimed.
func (o *claimOptions) deliveriesOf(p kv.Pending, pending bool) int64 {
	if !pending {
		p.Deliveries = 1
	}
	switch {
	case o.deliveries >= 0:
		return o.deliveries
	case o.justID:
		return p.Deliveries
	}
	return kv.Redelivered(p.Deliveries)
}

func replyClaimed(out *Reply, s kv.Stream, ids []kv.StreamID, justID bool) {
	out.Array(len(ids))
	for _, id := range ids {
		if justID {
			replyID(out, id)
		} else {
			replyPendingEntry(out, s, id)
		}
	}
}

func xclaim(tx *kv.Tx, args Args, out *Reply) error {
	g, err := openGroup(tx, args[1], args[2])
	if err != nil {
		return err
	}
	minIdle, err := args.intOr(4, Error("ERR Invalid min-idle-time argument for XCLAIM"))
	if err != nil {
		return err
	}
	o := claimOptions{minIdleMs: max(minIdle, 0), timeMs: -1, deliveries: -1}
	ids, _ := appendIDs(make([]kv.StreamID, 0, fewIDs), args[5:]) // The options start at what is no id.
	if err := o.parse(tx, args[5+len(ids):]); err != nil {
		return err
	}
	claimed, _ := o.claim(tx, args, &g, ids)
	if g.LastID.Less(o.lastID) {
		g.LastID = o.lastID
		positionCommand("SETID", args[1], &g).journal(tx)
		g.Save()
	}
	replyClaimed(out, g.Stream(), claimed, o.justID)
	return nil
}

func (o *claimOptions) parseAuto(args Args) (first kv.StreamID, count int, err error) {
	const errCount, maxCount = Error("ERR COUNT must be > 0"), math.MaxInt64 / 16
	count = 100
	minIdle, err := args.intOr(4, Error("ERR Invalid min-idle-time argument for XAUTOCLAIM"))
	if o.minIdleMs = max(minIdle, 0); err == nil {
		first, err = parseIDBound(args[5], kv.Head)
	}
	for i := 6; i < len(args) && err == nil; i++ {
		switch {
		case args.Is(i, "count") && i+1 < len(args):
			i++
			if count, err = args.intAtLeast(i, 1, errCount); count > maxCount {
				err = errCount
			}
		case args.Is(i, "justid"):
			o.justID = true
		default:
			err = errSyntax
		}
	}
	return first, count, err
}

func xautoclaim(tx *kv.Tx, args Args, out *Reply) error {
	o := claimOptions{timeMs: tx.Now(), deliveries: -1}
	first, count, err := o.parseAuto(args)
	if err != nil {
		return err
	}
	g, err := openGroup(tx, args[1], args[2])
	if err != nil {
		return err
	}
	const looksPerEntry = 10
	list, ids, next := g.PendingBetween(0, first, maxStreamID), make([]kv.StreamID, 0, fewIDs), kv.StreamID{}
	for i := range list.Len() {
		p := list.At(i)
		if len(ids) == count || i == looksPerEntry*count {
			next = p.ID
			break
		}
		if idleFor(tx, p, o.minIdleMs) || !g.Stream().Has(p.ID) {
			ids = append(ids, p.ID)
		}
	}
	claimed, gone := o.claim(tx, args, &g, ids)
	out.Array(3)
	replyID(out, next)
	replyClaimed(out, g.Stream(), claimed, o.justID)
	replyClaimed(out, g.Stream(), gone, true)
	return nil
}
