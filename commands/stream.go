package commands

import (
	"bytes"
	"math"
	"slices"

	"github.com/cairndb/cairn/compat/num"
	"github.com/cairndb/cairn/kv"
)

var (
	_ = register(Spec{Name: "xlen", Arity: 2, Keys: keyAt(1), Flags: ReadOnly | Fast, ACL: aclStream,
		Summary: "Count a stream's entries.", Run: xlen})
	_ = register(xrangeSpec("xrange", false, "Get the entries between two ids."))
	_ = register(xrangeSpec("xrevrange", true, "Get the entries between two ids, newest first."))
	_ = register(Spec{Name: "xdel", Arity: -3, Keys: keyAt(1), Flags: Write | Fast, ACL: aclStream,
		Summary: "Remove entries from a stream.", Run: xdel})
	_ = register(Spec{Name: "xdelex", Arity: -5, Keys: keyAt(1), Flags: Write | Fast, ACL: aclStream,
		Summary: "Remove entries, with a choice about those that groups refer to.", Run: xdelex})
	_ = register(Spec{Name: "xackdel", Arity: -6, Keys: keyAt(1), Flags: Write | Fast, ACL: aclStream,
		Summary: "Acknowledge entries for a group, and remove them.", Run: xackdel})
	_ = register(Spec{Name: "xsetid", Arity: -3, Keys: keyAt(1), Flags: Write | DenyOOM | Fast, ACL: aclStream,
		Summary: "Set a stream's last id and its counters.", Run: xsetid})
)

const errStreamID = Error("ERR Invalid stream ID specified as stream command argument")

// fewIDs is how many ids a command handles without allocating.
const fewIDs = 128

var maxStreamID = kv.StreamID{Ms: math.MaxUint64, Seq: math.MaxUint64}

func isSymbol(arg []byte, symbol byte) bool {
	return len(arg) > 0 && arg[0] == symbol && (len(arg) == 1 || arg[1] == 0)
}

// parseIDPattern parses "ms", "ms-seq" or "ms-*", of which the last sets anySeq.
func parseIDPattern(arg []byte, missingSeq uint64) (id kv.StreamID, anySeq bool, err error) {
	const maxLength = 127
	ms, seq, hasSeq := bytes.Cut(wholeExcerpt(arg), []byte("-"))
	var ok bool
	id.Ms, ok = num.ParseCursor(ms)
	switch anySeq = isSymbol(seq, '*'); {
	case !hasSeq:
		id.Seq = missingSeq
	case ok && !anySeq:
		id.Seq, ok = num.ParseCursor(seq)
	}
	if !ok || len(arg) > maxLength {
		return id, false, errStreamID
	}
	return id, anySeq, nil
}

func parseFullID(arg []byte, missingSeq uint64) (kv.StreamID, error) {
	id, anySeq, err := parseIDPattern(arg, missingSeq)
	if anySeq {
		err = errStreamID
	}
	return id, err
}

func parseStreamID(arg []byte) (kv.StreamID, error) { return parseFullID(arg, 0) }

// parseIDOrEnd also takes "-" and "+" for the least and the greatest id.
func parseIDOrEnd(arg []byte, missingSeq uint64) (kv.StreamID, error) {
	switch {
	case isSymbol(arg, '-'):
		return kv.StreamID{}, nil
	case isSymbol(arg, '+'):
		return maxStreamID, nil
	}
	return parseFullID(arg, missingSeq)
}

// parseIDBound returns the outermost id at one end of a range. A leading "(" excludes the id that is given.
func parseIDBound(arg []byte, end kv.End) (kv.StreamID, error) {
	missingSeq, inward, refusal := uint64(0), kv.StreamID.Next, Error("ERR invalid start ID for the interval")
	if end == kv.Tail {
		missingSeq, inward, refusal = math.MaxUint64, kv.StreamID.Previous, "ERR invalid end ID for the interval"
	}
	if len(arg) < 2 || arg[0] != '(' {
		return parseIDOrEnd(arg, missingSeq)
	}
	id, err := parseFullID(arg[1:], missingSeq)
	id, ok := inward(id)
	if err == nil && !ok {
		err = refusal
	}
	return id, err
}

func parseIDRange(start, end []byte) (first, last kv.StreamID, err error) {
	if first, err = parseIDBound(start, kv.Head); err == nil {
		last, err = parseIDBound(end, kv.Tail)
	}
	return first, last, err
}

// appendIDs parses arguments up to the first that is no id.
func appendIDs(ids []kv.StreamID, args Args) ([]kv.StreamID, error) {
	for _, arg := range args {
		id, err := parseStreamID(arg)
		if err != nil {
			return ids, err
		}
		ids = append(ids, id)
	}
	return ids, nil
}

func (b *argsBuilder) streamID(id kv.StreamID) *argsBuilder {
	return b.addGrowth(id.AppendDecimal(b.text))
}

// journal records the arguments as a command, and releases the builder.
func (b *argsBuilder) journal(tx *kv.Tx) {
	tx.Journal(b.args...)
	b.release()
}

func replyID(out *Reply, id kv.StreamID) {
	var text [2*num.MaxIntLen + 1]byte
	out.Bulk(id.AppendDecimal(text[:0]))
}

// replyEntry answers with an entry's id and fields, in an array that has room for more items.
func replyEntry(out *Reply, e kv.StreamEntry, more int) {
	out.Array(2 + more)
	replyID(out, e.ID)
	out.Array(2 * e.Len)
	for field, value := range e.Fields() {
		out.Bulk(field)
		out.Bulk(value)
	}
}

func replyEntries(out *Reply, s kv.Stream, from, to int, reverse bool) {
	out.Array(to - from)
	for e := range s.Range(from, to, reverse) {
		replyEntry(out, e, 0)
	}
}

// existingStream opens a stream that must exist.
func existingStream(tx *kv.Tx, name []byte) (kv.Stream, error) {
	s, err := tx.Stream(name)
	if !s.Exists() {
		err = errNoSuchKey
	}
	return s, err
}

// atMost applies a COUNT for which 0 means no limit.
func atMost(n int, count int64) int {
	if count > 0 {
		return min(n, int(count))
	}
	return n
}

func xlen(tx *kv.Tx, args Args, out *Reply) error {
	s, err := tx.Stream(args[1])
	if err != nil {
		return err
	}
	out.Int(int64(s.Len()))
	return nil
}

func xrangeSpec(name string, reverse bool, summary string) Spec {
	run := func(tx *kv.Tx, args Args, out *Reply) error {
		start, end := args[2], args[3]
		if reverse {
			start, end = end, start
		}
		first, last, err := parseIDRange(start, end)
		count := int64(math.MaxInt64)
		for i := 4; i < len(args) && err == nil; i += 2 {
			if err = errSyntax; args.Is(i, "count") && i+1 < len(args) {
				count, err = args.Int(i + 1)
			}
		}
		if err != nil {
			return err
		}
		s, err := tx.Stream(args[1])
		if err != nil {
			return err
		}
		if s.Exists() && count <= 0 {
			out.NullArray()
			return nil
		}
		from, to := 0, s.Len()
		if first != (kv.StreamID{}) {
			from = s.CountBefore(first, false)
		}
		if last != maxStreamID {
			to = max(from, s.CountBefore(last, true))
		}
		n := atMost(to-from, count)
		if reverse {
			from = to - n
		}
		replyEntries(out, s, from, from+n, reverse)
		return nil
	}
	return Spec{Name: name, Arity: -4, Keys: keyAt(1), Flags: ReadOnly, ACL: aclStream, Summary: summary, Run: run}
}

func xdel(tx *kv.Tx, args Args, out *Reply) error {
	s, err := tx.Stream(args[1])
	if err != nil {
		return err
	}
	removed := int64(0)
	if s.Exists() {
		ids, err := appendIDs(make([]kv.StreamID, 0, fewIDs), args[2:])
		if err != nil {
			return err
		}
		for _, id := range slices.DeleteFunc(ids, func(id kv.StreamID) bool { return !s.Has(id) }) {
			if s.Remove(id) {
				removed++
			}
		}
	}
	out.Int(removed)
	return nil
}

var refsWords = [...]string{kv.KeepRefs: "keepref", kv.DeleteRefs: "delref", kv.AckedOnly: "acked"}

// refs parses argument i as KEEPREF, DELREF or ACKED.
func (a Args) refs(i int) (kv.Refs, bool) {
	for refs, word := range refsWords {
		if a.Is(i, word) {
			return kv.Refs(refs), true
		}
	}
	return kv.KeepRefs, false
}

// countedIDs returns the arguments that follow their count at i.
func (a Args) countedIDs(i int, errCount, errMismatch error) (Args, error) {
	n, err := a.intAtLeast(i, 1, errCount)
	if err != nil {
		return nil, err
	}
	if n >= len(a)-i {
		return nil, errMismatch
	}
	return a[i+1 : i+1+n], nil
}

// parseRemoval parses the options of XDELEX and XACKDEL.
func parseRemoval(options Args) (ids Args, refs kv.Refs, err error) {
	chosen := false
	for i := 0; i < len(options) && err == nil; i++ {
		switch choice, ok := options.refs(i); {
		case ok && !chosen:
			refs, chosen = choice, true
		case options.Is(i, "ids") && i+1 < len(options):
			ids, err = options.countedIDs(i+1, Error("ERR Number of IDs must be a positive integer"),
				Error("ERR The `numids` parameter must match the number of arguments"))
			i += 1 + len(ids)
		default:
			err = errSyntax
		}
	}
	return ids, refs, err
}

// What XDELEX and XACKDEL say of each id.
const (
	idUnknown     = -1
	idRemoved     = 1
	idStillNeeded = 2
)

func xdelex(tx *kv.Tx, args Args, out *Reply) error {
	s, err := tx.Stream(args[1])
	if err != nil {
		return err
	}
	return removeEntries(s, nil, s.Exists(), args[2:], out)
}

func xackdel(tx *kv.Tx, args Args, out *Reply) error {
	s, err := tx.Stream(args[1])
	if err != nil {
		return err
	}
	g, exists := s.Group(args[2])
	return removeEntries(s, &g, exists, args[3:], out)
}

// removeEntries serves XDELEX, and with a group XACKDEL.
func removeEntries(s kv.Stream, g *kv.Group, exists bool, options Args, out *Reply) error {
	texts, refs, err := parseRemoval(options)
	if err != nil {
		return err
	}
	out.Array(len(texts))
	if !exists {
		for range texts {
			out.Int(idUnknown)
		}
		return nil
	}
	ids, err := appendIDs(make([]kv.StreamID, 0, fewIDs), texts)
	if err != nil {
		return err
	}
	for _, id := range ids {
		s.Has(id)
		if refs != kv.KeepRefs {
			s.LoadAckAll(id)
		} else if g != nil {
			g.LoadAck(id)
		}
	}
	for _, id := range ids {
		out.Int(removeEntry(s, g, id, refs))
	}
	return nil
}

func removeEntry(s kv.Stream, g *kv.Group, id kv.StreamID, refs kv.Refs) int64 {
	switch {
	case g != nil && !g.Ack(id):
		return idUnknown
	case refs == kv.AckedOnly && s.Needed(id):
		return idStillNeeded
	case refs == kv.DeleteRefs:
		s.AckAll(id)
	}
	if s.Remove(id) || g != nil {
		return idRemoved
	}
	return idUnknown
}

func parseXsetid(args Args) (last, maxDeleted kv.StreamID, added int64, err error) {
	added = -1
	last, err = parseStreamID(args[2])
	for i := 3; i < len(args) && err == nil; i += 2 {
		switch {
		case i+1 == len(args):
			err = errSyntax
		case args.Is(i, "entriesadded"):
			if added, err = args.Int(i + 1); added < 0 {
				err = Error("ERR entries_added must be positive")
			}
		case args.Is(i, "maxdeletedid"):
			if maxDeleted, err = parseStreamID(args[i+1]); err == nil && last.Less(maxDeleted) {
				err = Error("ERR The ID specified in XSETID is smaller than the provided max_deleted_entry_id")
			}
		default:
			err = errSyntax
		}
	}
	return last, maxDeleted, added, err
}

func xsetid(tx *kv.Tx, args Args, out *Reply) error {
	last, maxDeleted, added, err := parseXsetid(args)
	if err != nil {
		return err
	}
	s, err := existingStream(tx, args[1])
	if err != nil {
		return err
	}
	h, length := s.Header(), s.Len()
	switch {
	case last.Less(h.MaxDeleted):
		return Error("ERR The ID specified in XSETID is smaller than current max_deleted_entry_id")
	case length > 0 && last.Less(s.At(length-1).ID):
		return Error("ERR The ID specified in XSETID is smaller than the target stream top item")
	case added >= int64(length):
		h.Added = added
	case added >= 0:
		return Error("ERR The entries_added specified in XSETID is smaller than the target stream length")
	}
	if h.LastID = last; maxDeleted != (kv.StreamID{}) {
		h.MaxDeleted = maxDeleted
	}
	s.SetHeader(&h)
	out.OK()
	return nil
}
