package commands

import (
	"slices"
	"time"

	"github.com/cairndb/cairn/kv"
)

var (
	_ = register(Spec{Name: "xread", Arity: -4, Keys: keyFunc(streamKeys), Flags: ReadOnly | Blocking, ACL: aclStream,
		Summary: "Get the entries after an id from several streams, or wait for some.", Run: xread})
	_ = register(Spec{Name: "xreadgroup", Arity: -7, Keys: keyFunc(streamKeys), Flags: Write | Blocking | wakesNobody, ACL: aclStream,
		Summary: "Take new entries as a group's consumer, or wait for some, or read its pending ones again.", Run: xreadgroup,
		Differences: "Reading pending entries again is journaled, so their delivery counts survive a crash."})
)

// streamKeys finds the keys of XREAD and XREADGROUP.
func streamKeys(args Args, positions []int) []int {
	for i := 1; i < len(args); i++ {
		switch {
		case args.Is(i, "group"):
			i += 2
		case args.Is(i, "block"), args.Is(i, "count"), args.Is(i, "claim"):
			i++
		case args.Is(i, "streams"):
			if rest := len(args) - i - 1; rest%2 == 0 {
				for k := range rest / 2 {
					positions = append(positions, i+1+k)
				}
			}
			return positions
		}
	}
	return positions
}

// readOptions is the arguments of XREAD or XREADGROUP.
type readOptions struct {
	keys, ids     Args
	count         int64
	blocks        bool
	timeout       time.Duration
	member        Args // the group and the consumer
	noAck, claims bool
	minIdleMs     int64
}

func errOnlyForGroups(option string) error {
	return Error("ERR The " + option + " option is only supported by XREADGROUP. You called XREAD instead.")
}

func (o *readOptions) parse(tx *kv.Tx, args Args, grouped bool) (err error) {
	for i := 1; o.keys == nil && err == nil; i++ {
		more, option := len(args)-i-1, ""
		switch {
		case args.Is(i, "streams") && more > 0 && more%2 == 0:
			o.keys, o.ids = args[i+1:i+1+more/2], args[i+1+more/2:]
		case args.Is(i, "streams") && more > 0 && grouped:
			err = Error("ERR Unbalanced 'xreadgroup' list of streams: for each stream key an ID or '>' must be specified.")
		case args.Is(i, "streams") && more > 0:
			err = Error("ERR Unbalanced 'xread' list of streams: for each stream key an ID, '+', or '$' must be specified.")
		case args.Is(i, "group") && more > 1:
			o.member, option, i = args[i+1:i+3], "GROUP", i+2
		case args.Is(i, "count") && more > 0:
			i++
			o.count, err = args.Int(i)
		case args.Is(i, "block") && more > 0:
			o.blocks, i = true, i+1
			o.timeout, err = parseTimeout(tx, args[i], time.Millisecond)
		case args.Is(i, "noack"):
			o.noAck, option = true, "NOACK"
		case args.Is(i, "claim") && more > 0:
			o.claims, option, i = true, "CLAIM", i+1
			if o.minIdleMs, err = args.intOr(i, Error("ERR min-idle-time is not an integer or out of range")); o.minIdleMs < 0 {
				err = Error("ERR min-idle-time must be a positive integer")
			}
		default:
			err = errSyntax
		}
		if option != "" && !grouped {
			err = errOnlyForGroups(option)
		}
	}
	if err == nil && grouped && o.member == nil {
		err = Error("ERR Missing GROUP option for XREADGROUP")
	}
	return err
}

// intOr parses argument i as an integer. Anything else is refusal.
func (a Args) intOr(i int, refusal error) (int64, error) {
	n, err := a.Int(i)
	if err != nil {
		return 0, refusal
	}
	return n, nil
}

// replyStreams starts the reply for n streams.
func replyStreams(out *Reply, n int) {
	switch {
	case n == 0:
		out.NullArray()
	case out.Protocol() == 3:
		out.Map(n)
	default:
		out.Array(n)
	}
}

// replyStreamName starts one stream's part of the reply. Its entries are to follow.
func replyStreamName(out *Reply, name []byte) {
	if out.Protocol() == 2 {
		out.Array(2)
	}
	out.Bulk(name)
}

// firstUnread returns the rank at which XREAD starts for an id argument.
func firstUnread(s kv.Stream, arg []byte) (int, error) {
	switch {
	case isSymbol(arg, '$'):
		return s.Len(), nil
	case isSymbol(arg, '+'):
		return max(s.Len()-1, 0), nil
	case isSymbol(arg, '>'):
		return 0, Error("ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> <consumer> option.")
	}
	id, err := parseStreamID(arg)
	return s.CountBefore(id, true), err
}

func xread(tx *kv.Tx, args Args, out *Reply) error {
	var o readOptions
	if err := o.parse(tx, args, false); err != nil {
		return err
	}
	type unread struct {
		name []byte
		s    kv.Stream
		from int
	}
	found := make([]unread, 0, 4)
	for i, name := range o.keys {
		s, err := tx.Stream(name)
		if err != nil {
			return err
		}
		if from, err := firstUnread(s, o.ids[i]); err != nil {
			return err
		} else if from < s.Len() {
			found = append(found, unread{name, s, from})
		}
	}
	replyStreams(out, len(found))
	for _, u := range found {
		replyStreamName(out, u.name)
		replyEntries(out, u.s, u.from, u.from+atMost(u.s.Len()-u.from, o.count), false)
	}
	if len(found) > 0 || !o.blocks {
		return nil
	}
	retry := slices.Clone(args)
	for i, name := range o.keys {
		if isSymbol(o.ids[i], '$') {
			retry[len(args)-len(o.ids)+i] = kv.Stream{Key: tx.Key(name)}.Header().LastID.AppendDecimal(nil)
		}
	}
	return &wait{keys: o.keys, kind: kv.KindStream, timeout: o.timeout, retry: retry}
}

// maxJournaledIDs bounds the ids that XREADGROUP lists in the journal for one stream. A longer read
// is journaled as itself, so that replay starts the idle times of its entries anew, unless Redis follows.
const maxJournaledIDs = 10000

// groupRead is what XREADGROUP does with one stream.
type groupRead struct {
	name   []byte
	s      kv.Stream
	g      kv.Group
	c      kv.Consumer
	after  kv.StreamID // of the history that is asked for; the greatest id stands for new entries
	claims bool

	claimed   []kv.Pending  // as they were
	from, to  int           // the ranks of the new entries
	reread    int           // how many entries of the history
	rereadIDs []kv.StreamID // those entries, if a later read may change the history before the reply
	job       kv.Job
	// claimableAt is when a pending entry will next have been idle for long enough, or 0.
	claimableAt int64
}

func (r *groupRead) isHistory() bool { return r.after != maxStreamID }

func (r *groupRead) len() int { return r.reread + len(r.claimed) + r.to - r.from }

func (r *groupRead) history() kv.PendingList {
	first, _ := r.after.Next()
	return r.g.PendingBetween(r.c.Number, first, maxStreamID)
}

func (r *groupRead) open(tx *kv.Tx, name, group, id []byte) (err error) {
	if r.s, err = tx.Stream(name); err != nil {
		return err
	}
	var exists bool
	r.name, r.after = name, maxStreamID
	switch r.g, exists = r.s.Group(group); {
	case !exists:
		return errNoGroup(name, group, " in XREADGROUP with GROUP option")
	case isSymbol(id, '$'), isSymbol(id, '+'):
		symbol := string(id[:1])
		return Error("ERR The " + symbol + " ID is meaningless in the context of XREADGROUP: you want to read the history of " +
			"this consumer by specifying a proper ID, or use the > ID to get new messages. The " + symbol +
			" ID would just return an empty result set.")
	case !isSymbol(id, '>'):
		r.after, err = parseStreamID(id)
	}
	return err
}

// plan works out and journals what is to change.
func (r *groupRead) plan(tx *kv.Tx, o *readOptions) {
	r.c = r.g.Consumer(o.member[1])
	r.c.SeenMs = tx.Now()
	journalConsumer(tx, r.name, &r.g, &r.c)
	log := claimLog{tx: tx, key: r.name, member: o.member}
	if r.isHistory() {
		r.planHistory(o, &log)
	} else {
		if r.claims {
			r.planClaims(o, &log)
		}
		r.planNew(o, &log)
	}
}

func (r *groupRead) journalWhole(log *claimLog, n int) *argsBuilder {
	return newArgsBuilder().word("XREADGROUP").word("GROUP").add(log.member...).word("COUNT").number(int64(n)).word("STREAMS").add(r.name)
}

func (r *groupRead) planHistory(o *readOptions, log *claimLog) {
	list := r.history()
	first, _ := r.after.Next()
	r.reread = atMost(list.Len(), o.count)
	r.job = r.g.RereadJob(r.c, first, r.reread)
	if r.reread > maxJournaledIDs && !feedsRedis(log.tx) {
		r.journalWhole(log, r.reread).streamID(r.after).journal(log.tx)
		return
	}
	for i := range r.reread {
		if p := list.At(i); r.s.Has(p.ID) {
			log.add(r.redelivered(p))
		}
	}
	log.flush()
}

func (r *groupRead) redelivered(p kv.Pending) kv.Pending {
	return kv.Pending{ID: p.ID, Owner: r.c.Number, TimeMs: r.c.SeenMs, Deliveries: kv.Redelivered(p.Deliveries)}
}

func (r *groupRead) planClaims(o *readOptions, log *claimLog) {
	list, now := r.g.PendingByTime(), r.c.SeenMs
	for i := 0; i < list.Len() && (o.count <= 0 || int64(len(r.claimed)) < o.count); i++ {
		p := list.At(i)
		if now-p.TimeMs < o.minIdleMs {
			r.claimableAt = max(p.TimeMs+o.minIdleMs, 0) // Or never, if that overflows.
			break
		}
		if r.s.Has(p.ID) {
			r.claimed, r.c.ActiveMs = append(r.claimed, p), now
			log.add(r.redelivered(p))
		}
	}
	log.flush()
}

func (r *groupRead) planNew(o *readOptions, log *claimLog) {
	r.from = r.s.CountBefore(r.g.LastID, true)
	n := atMost(r.s.Len()-r.from+len(r.claimed), o.count) - len(r.claimed)
	if r.to = r.from + n; n == 0 {
		return
	}
	shape := shapeOf(r.s)
	shape.advance(&r.g, r.s.At(r.from).ID, r.s.At(r.to-1).ID, n)
	if !o.noAck {
		r.c.ActiveMs = r.c.SeenMs
		r.job = r.g.DeliverJob(r.c, r.from, r.to)
		if n > maxJournaledIDs && !feedsRedis(log.tx) {
			r.journalWhole(log, n).word(">").journal(log.tx)
			return
		}
		for e := range r.s.Range(r.from, r.to, false) {
			log.add(r.redelivered(kv.Pending{ID: e.ID}))
		}
		log.flush()
	}
	positionCommand("SETID", r.name, &r.g).journal(log.tx)
}

// load reads all that apply and a short reply need. What plan read may have been evicted since.
func (r *groupRead) load() {
	r.s.Group(r.g.Name)
	r.g.Consumer(r.c.Name)
	for _, p := range r.claimed {
		r.s.Has(p.ID)
		r.g.LoadPut(r.redelivered(p))
	}
	if r.isHistory() {
		r.history()
	} else if !r.s.Long(r.len()) {
		r.s.LoadRange(r.from, r.to)
	}
	r.s.Prepare(r.job)
}

func (r *groupRead) apply() {
	r.g.SaveConsumer(&r.c)
	for _, p := range r.claimed {
		r.g.Put(r.redelivered(p))
	}
	if r.from < r.to {
		r.g.Save()
	}
	r.s.Start(r.job)
}

func (r *groupRead) reply(out *Reply) {
	replyStreamName(out, r.name)
	if !r.isHistory() && !r.claims {
		replyEntries(out, r.s, r.from, r.to, false)
		return
	}
	out.Array(r.len())
	for _, id := range r.rereadIDs {
		replyPendingEntry(out, r.s, id)
	}
	if r.isHistory() && r.rereadIDs == nil {
		list := r.history()
		for i := range r.reread {
			replyPendingEntry(out, r.s, list.At(i).ID)
		}
	}
	for _, p := range r.claimed {
		e, _ := r.s.Entry(p.ID)
		replyEntry(out, e, 2)
		out.Int(r.c.SeenMs - p.TimeMs)
		out.Int(p.Deliveries)
	}
	for e := range r.s.Range(r.from, r.to, false) {
		replyEntry(out, e, 2)
		out.Int(0)
		out.Int(0)
	}
}

// distinctReads counts the reads up to the first that names a stream again.
func distinctReads(reads []groupRead) int {
	if len(reads) == 1 {
		return 1
	}
	seen := map[kv.Stream]bool{}
	for i := range reads {
		if seen[reads[i].s] {
			return i
		}
		seen[reads[i].s] = true
	}
	return len(reads)
}

// readGroups does the reads. A stream that is named again must show the changes so far.
func readGroups(tx *kv.Tx, o *readOptions, reads []groupRead) {
	for done := 0; done < len(reads); {
		round := reads[done : done+distinctReads(reads[done:])]
		for i := range round {
			if r := &round[i]; done > 0 {
				r.s.FinishNow()
				r.g, _ = r.s.Group(r.g.Name)
			}
			round[i].plan(tx, o)
			if r := &round[i]; r.isHistory() && done+len(round) < len(reads) {
				for list := r.history(); len(r.rereadIDs) < r.reread; {
					r.rereadIDs = append(r.rereadIDs, list.At(len(r.rereadIDs)).ID)
				}
			}
		}
		for i := range round {
			round[i].load()
		}
		for i := range round {
			round[i].apply()
		}
		done += len(round)
	}
}

func xreadgroup(tx *kv.Tx, args Args, out *Reply) error {
	var o readOptions
	if err := o.parse(tx, args, true); err != nil {
		return err
	}
	reads := make([]groupRead, 0, 2)
	for i, name := range o.keys {
		reads = append(reads, groupRead{})
		if err := reads[i].open(tx, name, o.member[0], o.ids[i]); err != nil {
			return err
		}
		// Redis quirk: asking for one stream's history turns CLAIM off for the streams that follow.
		o.claims = o.claims && !reads[i].isHistory()
		reads[i].claims = o.claims
	}
	readGroups(tx, &o, reads)

	answered, long, claimableAt := 0, false, int64(0)
	for i := range reads {
		if r := &reads[i]; r.isHistory() || r.len() > 0 {
			reads[answered], answered, long = *r, answered+1, long || r.s.Long(r.len())
		} else if r.claimableAt != 0 && (claimableAt == 0 || r.claimableAt < claimableAt) {
			claimableAt = r.claimableAt
		}
	}
	tx.Conclude(long)
	replyStreams(out, answered)
	for i := range answered {
		reads[i].reply(out)
	}
	if answered > 0 || !o.blocks {
		return nil
	}
	return &wait{keys: o.keys, kind: kv.KindStream, timeout: o.timeout, onNoKey: true, retryAt: claimableAt}
}
