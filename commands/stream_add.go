package commands

import (
	"math"
	"sort"

	"github.com/cairndb/cairn/commands/dataset"
	"github.com/cairndb/cairn/commands/settings"
	"github.com/cairndb/cairn/kv"
)

var (
	_ = register(Spec{Name: "xadd", Arity: -5, Keys: keyAt(1), Flags: Write | DenyOOM | Fast, ACL: aclStream,
		Summary: "Append an entry to a stream, and perhaps trim it.", RunWith: xadd})
	_ = register(Spec{Name: "xtrim", Arity: -4, Keys: keyAt(1), Flags: Write, ACL: aclStream,
		Summary: "Remove a stream's oldest entries.", RunWith: xtrim,
		Differences: "MINID goes by the last entry that a node still has. Redis goes by the last that it ever had, so with `~` it may keep one more node. " +
			"Once XDEL has emptied the last node, the next entry starts a new one, even if it would fit in the one before."})
)

// maxEntryBytes is the most that Redis puts in a node, and so in an entry.
const maxEntryBytes = 1 << 30

// streamTrim is the trimming options of XADD and XTRIM.
type streamTrim struct {
	given, byID, approximate bool
	maxLen                   int
	minID                    kv.StreamID
	limit                    int // on the entries removed; 0 for none
	refs                     kv.Refs
}

// addOptions is the arguments of XADD or XTRIM.
type addOptions struct {
	trim                  streamTrim
	limitGiven, refsGiven bool

	mustExist     bool
	idempotence   Args // IDMP or IDMPAUTO with its arguments
	id            kv.StreamID
	anyID, anySeq bool
	fields        Args
}

func (o *addOptions) parse(conf *settings.Values, tx *kv.Tx, args Args, adding bool) error {
	t := &o.trim
	for rest := args[2:]; len(rest) > 0 && o.fields == nil; {
		n, err := o.parseOption(rest, adding)
		if err != nil {
			return err
		}
		rest = rest[n:]
	}
	switch {
	case t.limit != 0 && !t.given:
		return Error("ERR syntax error, LIMIT cannot be used without specifying a trimming strategy")
	case !adding && !t.given:
		return Error("ERR syntax error, XTRIM must be called with a trimming strategy")
	case tx.Replaying(): // Redis passes on an exact threshold, and leaves LIMIT beside it.
		t.limit = 0
	case o.limitGiven && !t.approximate:
		return Error("ERR syntax error, LIMIT cannot be used without the special ~ option")
	case t.approximate && !o.limitGiven:
		const nodes, usualEntries, mostEntries = 100, 100, 10000
		if t.limit = nodes * int(min(conf.StreamNodeMaxEntries, mostEntries)); t.limit == 0 {
			t.limit = nodes * usualEntries
		}
	}
	return nil
}

// parseOption parses the option that args start with, and returns its length.
func (o *addOptions) parseOption(args Args, adding bool) (n int, err error) {
	if adding && isSymbol(args[0], '*') {
		o.anyID, o.fields = true, args[1:]
		return 1, nil
	}
	refs, isRefs := args.refs(0)
	switch {
	case len(args) > 1 && (args.Is(0, "maxlen") || args.Is(0, "minid")):
		return o.trim.parseThreshold(args)
	case len(args) > 1 && args.Is(0, "limit"):
		limit, err := args.Int(1)
		if o.trim.limit, o.limitGiven = int(limit), true; limit < 0 {
			err = Error("ERR The LIMIT argument must be >= 0.")
		}
		return 2, err
	case isRefs && !o.refsGiven:
		o.trim.refs, o.refsGiven = refs, true
	case !adding:
		err = errSyntax
	case args.Is(0, "nomkstream"):
		o.mustExist = true
	case len(args) > 1 && args.Is(0, "idmpauto"):
		return 2, o.setIdempotence(args[:2], "IDMPAUTO")
	case len(args) > 2 && args.Is(0, "idmp"):
		return 3, o.setIdempotence(args[:3], "IDMP")
	default:
		o.fields = args[1:]
		o.id, o.anySeq, err = parseIDPattern(args[0], 0)
	}
	return 1, err
}

func (o *addOptions) setIdempotence(option Args, word string) error {
	switch {
	case o.idempotence != nil:
		return Error("ERR syntax error, IDMP/IDMPAUTO specified multiple times")
	case len(option[1]) == 0:
		return Error("ERR syntax error, " + word + " requires a non-empty producer ID")
	case len(option[len(option)-1]) == 0:
		return Error("ERR syntax error, IDMP requires a non-empty idempotent ID")
	}
	o.idempotence = option
	return nil
}

func (t *streamTrim) parseThreshold(args Args) (n int, err error) {
	if t.given {
		return 0, Error("ERR syntax error, MAXLEN and MINID options at the same time are not compatible")
	}
	at := 1
	if len(args) > 2 && (isSymbol(args[1], '~') || isSymbol(args[1], '=')) {
		t.approximate, at = args[1][0] == '~', 2
	}
	if t.given, t.byID = true, args.Is(0, "minid"); t.byID {
		t.minID, err = parseStreamID(args[at])
		return at + 1, err
	}
	maxLen, err := args.Int(at)
	if t.maxLen = int(maxLen); maxLen < 0 {
		err = Error("ERR The MAXLEN argument must be >= 0.")
	}
	return at + 1, err
}

// trimTarget is a stream as a trim will find it, which for XADD is with one more entry.
type trimTarget struct {
	s      kv.Stream
	length int
	last   kv.StreamEntry // the one to be added
}

func (v *trimTarget) at(rank int) kv.StreamEntry {
	if rank == v.s.Len() {
		return v.last
	}
	return v.s.At(rank)
}

// nodeStart rounds a rank down to the start of its node. The stream's end is one too.
func (v *trimTarget) nodeStart(rank int) int {
	if rank >= v.length {
		return v.length
	}
	node := v.at(rank).Node
	if v.at(0).Node == node {
		return 0
	}
	return sort.Search(rank, func(i int) bool { return v.at(i).Node == node })
}

// trimPlan is what a trim will do.
type trimPlan struct {
	job     kv.Job
	removed int
	refs    kv.Refs
	left    int         // the length afterwards
	last    kv.StreamID // of the entries removed, if some before it may stay
}

// excess counts the entries that are beyond the threshold.
func (t *streamTrim) excess(v *trimTarget) int {
	switch {
	case !t.given:
		return 0
	case !t.byID:
		return max(v.length-t.maxLen, 0)
	case v.length > v.s.Len() && v.last.ID.Less(t.minID):
		return v.length
	}
	return v.s.CountBefore(t.minID, false)
}

// plan reads all that the trim needs. As in Redis, a LIMIT stops it between nodes, and "~" spares
// a part of a node only with KEEPREF.
func (t *streamTrim) plan(v *trimTarget) trimPlan {
	n := t.excess(v)
	p := trimPlan{refs: t.refs}
	switch {
	case n == 0:
		return p
	case t.refs == kv.AckedOnly && v.s.GroupCount() > 0:
		n = t.planAcked(v, n, &p)
	case t.approximate && t.refs == kv.KeepRefs:
		n = v.nodeStart(atMost(n, int64(t.limit)))
		p.removed = n
	default:
		if t.limit > 0 {
			n = min(n, v.nodeStart(t.limit))
		}
		if p.removed = n; t.refs == kv.AckedOnly {
			p.refs = kv.KeepRefs
		}
	}
	p.job, p.left = v.s.TrimJob(n, p.refs), v.length-p.removed
	return p
}

// planAcked passes over the entries that groups need, and returns the rank after the last that can go.
// Like Redis, it ends with the first node that could not have gone whole.
func (t *streamTrim) planAcked(v *trimTarget, excess int, p *trimPlan) (n int) {
	for from, whole := 0, true; whole && from < v.length; {
		first, to := v.at(from), from+1
		if v.s.Unread(first.ID) {
			break
		}
		for node := first.Node; to < v.length && v.at(to).Node == node; {
			to++
		}
		if t.limit > 0 && p.removed+to-from > t.limit {
			break
		}
		// MAXLEN counts the entries that go, and MINID those that are passed.
		progress := func() int {
			if t.byID {
				return from
			}
			return p.removed
		}
		for whole = progress()+to-from <= excess; from < to && progress() < excess; from++ {
			if id := v.at(from).ID; !v.s.Needed(id) {
				p.removed, p.last, n = p.removed+1, id, from+1
			}
		}
	}
	return n
}

// appendExact appends options that trim just as the plan does, wherever the nodes end.
func (p *trimPlan) appendExact(b *argsBuilder) *argsBuilder {
	next, hasNext := p.last.Next()
	switch {
	case p.removed == 0:
		return b
	case p.refs == kv.AckedOnly && hasNext:
		return b.word("MINID").streamID(next).word("ACKED")
	case p.refs == kv.AckedOnly:
		return b.word("MAXLEN").number(0).word("ACKED")
	case p.refs == kv.DeleteRefs:
		return b.word("MAXLEN").number(int64(p.left)).word("DELREF")
	}
	return b.word("MAXLEN").number(int64(p.left))
}

func xtrim(conf *settings.Values, tx *kv.Tx, args Args, out *Reply) error {
	var o addOptions
	if err := o.parse(conf, tx, args, false); err != nil {
		return err
	}
	s, err := tx.Stream(args[1])
	if err != nil {
		return err
	}
	plan := o.trim.plan(&trimTarget{s: s, length: s.Len()})
	out.Int(int64(plan.removed))
	if plan.removed > 0 {
		plan.appendExact(newArgsBuilder().word("XTRIM").add(args[1])).journal(tx)
		s.Prepare(plan.job)
		s.Start(plan.job)
		tx.Conclude(false)
	}
	return nil
}

// check refuses what is wrong with an XADD whatever its stream holds.
func (o *addOptions) check(tx *kv.Tx) error {
	switch {
	case o.idempotence != nil && o.fields != nil && !o.anyID && !tx.Replaying():
		return Error("ERR syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs")
	case len(o.fields) == 0 || len(o.fields)%2 != 0:
		return errArity("xadd")
	case !o.anyID && !o.anySeq && o.id == kv.StreamID{}:
		return Error("ERR The ID specified in XADD must be greater than 0-0")
	}
	return nil
}

// chooseID returns the id of the entry that follows last.
func (o *addOptions) chooseID(tx *kv.Tx, last kv.StreamID) (kv.StreamID, error) {
	id := o.id
	next, hasNext := last.Next()
	switch {
	case !hasNext:
		return id, Error("ERR The stream has exhausted the last possible ID, unable to add more items")
	case o.anyID && uint64(tx.Now()) > last.Ms:
		id.Ms = uint64(tx.Now())
	case o.anyID, o.anySeq && id.Ms == next.Ms && id.Ms == last.Ms:
		id = next
	}
	if !last.Less(id) {
		return id, Error("ERR The ID specified in XADD is equal or smaller than the target stream top item")
	}
	return id, nil
}

func xadd(conf *settings.Values, tx *kv.Tx, args Args, out *Reply) error {
	var o addOptions
	err := o.parse(conf, tx, args, true)
	if err == nil {
		err = o.check(tx)
	}
	if err != nil {
		return err
	}
	s, err := tx.Stream(args[1])
	if err != nil {
		return err
	}
	if o.mustExist && !s.Exists() {
		out.Null()
		return nil
	}
	h := s.Header()
	var message kv.Message
	if o.idempotence != nil {
		message = o.message()
		id, repeat := s.Recall(message)
		if tx.Replaying() { // Receipts may have lapsed since, but only a repeat is journaled without an id.
			repeat = o.anyID && s.Exists()
		}
		if repeat {
			h.Duplicates++
			s.SetHeader(&h)
			replyID(out, id)
			return nil
		}
	}
	if h.LastID, err = o.chooseID(tx, h.LastID); err != nil {
		return err
	}
	if err := placeEntry(conf, s, &h, o.fields); err != nil {
		return err
	}
	o.add(conf, tx, args[1], s, &h, message)
	replyID(out, h.LastID)
	return nil
}

// add stores the entry that h describes, and trims the stream.
func (o *addOptions) add(conf *settings.Values, tx *kv.Tx, name []byte, s kv.Stream, h *kv.StreamHeader, message kv.Message) {
	plan := o.trim.plan(&trimTarget{s, s.Len() + 1, kv.StreamEntry{ID: h.LastID, Node: h.Node.Number}})
	if !s.Exists() {
		createStream(conf, tx, name, s, h)
	}
	var receipt kv.NewReceipt
	if o.idempotence != nil {
		receipt = s.PrepareReceipt(message, h.LastID, 0)
	}
	if s.Prepare(plan.job); plan.refs != kv.KeepRefs && plan.removed > 0 {
		s.LoadAckAll(h.LastID)
	}
	plan.appendExact(newArgsBuilder().word("XADD").add(name).add(o.idempotence...)).streamID(h.LastID).add(o.fields...).journal(tx)
	h.Added++
	if s.Add(h, o.fields); o.idempotence != nil {
		s.KeepReceipt(receipt)
	}
	s.Start(plan.job)
	tx.Conclude(false)
}

// placeEntry counts the entry h.LastID into the node that Redis would put it in. The sizes are
// those of a listpack, in which an entry leaves out its field names if they are the first entry's.
func placeEntry(conf *settings.Values, s kv.Stream, h *kv.StreamHeader, fields Args) error {
	var names uint64
	var total, nameBytes, valueBytes int
	for i := 0; i < len(fields); i += 2 {
		names = dataset.HashFieldName(names, fields[i])
		total += len(fields[i]) + len(fields[i+1])
		nameBytes += listpackEntryBytes(fields[i])
		valueBytes += listpackEntryBytes(fields[i+1])
	}
	if total > maxEntryBytes {
		return Error("ERR Elements are too large to be stored")
	}
	node, count := &h.Node, int64(len(fields)/2)
	nameBytes += listpackIntBytes(count)
	if length := s.Len(); length == 0 || s.At(length-1).Node != node.Number ||
		node.Bytes+int64(total) >= int64(atMost(maxEntryBytes, conf.StreamNodeMaxBytes)) ||
		node.Entries >= int64(atMost(math.MaxInt64, conf.StreamNodeMaxEntries)) {
		const headerBytes = 13
		node.Number++
		node.Entries, node.Bytes, node.First, node.Names = 0, int64(headerBytes+nameBytes), h.LastID, names
	}
	items := count + 3
	if names != node.Names {
		items, valueBytes = items+count+1, valueBytes+nameBytes
	}
	const flagBytes = 2
	idBytes := listpackIntBytes(int64(h.LastID.Ms-node.First.Ms)) + listpackIntBytes(int64(h.LastID.Seq-node.First.Seq))
	node.Entries++
	node.Bytes += int64(flagBytes + idBytes + valueBytes + listpackIntBytes(items))
	return nil
}
