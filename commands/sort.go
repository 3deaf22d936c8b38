package commands

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"

	"github.com/cairndb/cairn/compat/num"
	"github.com/cairndb/cairn/kv"
)

var (
	_ = register(Spec{Name: "sort", Arity: -2, Keys: keys(keyAt(1), keyFunc(sortStoreKey)), Flags: Write | DenyOOM, ACL: sortACL,
		Summary:     "Sort a list, set or sorted set, and return or store the result.",
		Differences: sortDifferences, ModeFor: sortMode, AloneIf: sortReadsOtherKeys, Guard: guardSort, Run: sortCommand})
	_ = register(Spec{Name: "sort_ro", Arity: -2, Keys: keys(keyAt(1), keyFunc(sortPatternKeys)), Flags: ReadOnly, ACL: sortACL,
		Summary:     "Return a list, set or sorted set in sorted order.",
		Differences: sortDifferences, AloneIf: sortReadsOtherKeys, Guard: guardSort, Run: sortRO})
)

const (
	sortACL         = aclSet | aclSortedSet | aclList | aclDangerous
	sortDifferences = "ALPHA compares bytes, as Redis does in the C locale. " +
		"With BY, ALPHA and LIMIT on more than 2 MB of elements, those of equal weight may come in another order."
	errSortScore = Error("ERR One or more scores can't be converted into double")
)

// scanSort finds, ahead of parsing, the position of STORE's key (0 if there is
// none) and whether a pattern names other keys.
func scanSort(args Args) (store int, otherKeys bool) {
	for i := 2; i+1 < len(args); i++ {
		switch {
		case args.Is(i, "limit"):
			i += 2
		case args.Is(i, "store"):
			i++
			store = i
		case args.Is(i, "by"), args.Is(i, "get"):
			i++
			otherKeys = otherKeys || parseSortPattern(args[i]).namesKey
		}
	}
	return store, otherKeys
}

func sortStoreKey(args Args, positions []int) []int {
	store, _ := scanSort(args)
	return appendStoreKey(positions, store)
}

// sortPatternKeys marks SORT_RO as having keys at no fixed position. None is an argument.
func sortPatternKeys(_ Args, positions []int) []int { return positions }

func sortMode(args Args) kv.Mode {
	store, _ := scanSort(args)
	return storeMode(store)
}

func sortReadsOtherKeys(args Args) bool {
	_, otherKeys := scanSort(args)
	return otherKeys
}

// appendStoreKey appends the position of an optional STORE key, unless it is 0.
func appendStoreKey(positions []int, store int) []int {
	if store == 0 {
		return positions
	}
	return append(positions, store)
}

// storeMode makes a command without its optional STORE a read, whose reply can stream.
func storeMode(store int) kv.Mode {
	if store == 0 {
		return kv.Read
	}
	return kv.Write | kv.Grow
}

// sortPattern is the argument of BY or GET: "#", or prefix*suffix[->field].
// Anything else finds nothing.
type sortPattern struct {
	self, namesKey        bool
	prefix, suffix, field []byte
}

func parseSortPattern(text []byte) sortPattern {
	visible := wholeExcerpt(text) // Redis looks no further than a NUL.
	star := bytes.IndexByte(visible, '*')
	if star < 0 {
		return sortPattern{self: string(visible) == "#", prefix: text}
	}
	p := sortPattern{namesKey: true, prefix: text[:star], suffix: text[star+1:]}
	if suffix, field, _ := bytes.Cut(visible[star+1:], []byte("->")); len(field) > 0 {
		p.suffix, p.field = suffix, p.suffix[len(suffix)+2:]
	}
	return p
}

// lookup visits what the pattern gives for element.
func (p *sortPattern) lookup(tx *kv.Tx, element []byte, visit func(value []byte, found bool)) {
	if !p.namesKey {
		visit(element, p.self)
		return
	}
	name := newArgsBuilder().join(p.prefix, element, p.suffix)
	defer name.release()
	tx.Glance(name.args[0], func(key kv.Key) {
		switch kind := key.Kind(); {
		case kind == kv.KindString && p.field == nil:
			s, _ := key.AsString()
			visit(s.Bytes(), true)
		case kind == kv.KindHash && p.field != nil:
			h, _ := key.AsHash()
			visit(h.Get(p.field))
		default:
			visit(nil, false)
		}
	})
}

type sortQuery struct {
	order         sortOrder
	alpha         bool
	unsorted      bool // a BY pattern names no key
	by            sortPattern
	offset, count int64
	store         int    // the position of the key, or 0
	firstLookup   string // BY or GET, whichever first may read another key
}

func sortCommand(tx *kv.Tx, args Args, out *Reply) error { return runSort(tx, args, out, false, false) }
func sortRO(tx *kv.Tx, args Args, out *Reply) error      { return runSort(tx, args, out, true, false) }

// scriptedSort returns SORT or SORT_RO as a script gets it.
func scriptedSort(c command) *command {
	c.Run = func(tx *kv.Tx, args Args, out *Reply) error {
		return runSort(tx, args, out, c.Flags&ReadOnly != 0, true)
	}
	return &c
}

// parseSort appends the GET patterns to gets.
func parseSort(args Args, readOnly bool, gets []sortPattern) (q sortQuery, _ []sortPattern, err error) {
	q = sortQuery{order: ascending, count: -1}
	for i := 2; i < len(args); i++ {
		switch left := len(args) - i - 1; {
		case args.Is(i, "asc"):
			q.order = ascending
		case args.Is(i, "desc"):
			q.order = descending
		case args.Is(i, "alpha"):
			q.alpha = true
		case args.Is(i, "limit") && left >= 2:
			if q.offset, q.count, err = args.intPair(i + 1); err != nil {
				return q, nil, err
			}
			i += 2
		case args.Is(i, "store") && left >= 1 && !readOnly:
			i++
			q.store = i
		case args.Is(i, "by") && left >= 1:
			i++
			q.by = parseSortPattern(args[i])
			q.unsorted = q.unsorted || !q.by.namesKey
			if q.by.namesKey {
				q.firstLookup = cmp.Or(q.firstLookup, "BY")
			}
		case args.Is(i, "get") && left >= 1:
			i++
			gets = append(gets, parseSortPattern(args[i]))
			q.firstLookup = cmp.Or(q.firstLookup, "GET")
		default:
			return q, nil, errSyntax
		}
	}
	return q, gets, nil
}

func runSort(tx *kv.Tx, args Args, out *Reply, readOnly, scripted bool) error {
	q, gets, err := parseSort(args, readOnly, make([]sortPattern, 0, 4))
	if err != nil {
		return err
	}
	source := sortSource{tx.Key(args[1])}
	size, err := source.size()
	if err != nil {
		return err
	}
	if q.unsorted && (q.store != 0 || scripted) && source.Kind() == kv.KindSet {
		// A set has no order of its own, but replicas must store the same list, and a script must repeat.
		q.unsorted, q.alpha, q.by = false, true, sortPattern{}
	}
	from, to := int(min(max(q.offset, 0), int64(size))), size
	if q.count >= 0 && q.count < int64(to-from) {
		to = from + int(q.count)
	}
	if len(gets) == 0 {
		gets = append(gets, sortPattern{self: true})
	}

	result := newSortResult(tx, args, q.store, to-from, len(gets), out)
	defer result.release()
	emit := func(element []byte) {
		for i := range gets {
			gets[i].lookup(tx, element, result.add)
		}
	}
	if q.unsorted {
		source.each(from, to, q.order == descending, func(element []byte) bool {
			emit(element)
			return true
		})
	} else if err := q.sort(tx, source, size, from, to, emit); err != nil {
		return err
	}
	result.finish()
	return nil
}

// sort visits the elements that have ranks from up to to.
func (q *sortQuery) sort(tx *kv.Tx, source sortSource, size, from, to int, visit func(element []byte)) (err error) {
	s := newSorter(tx, q.order, to)
	defer s.release()
	source.each(0, size, false, func(element []byte) bool {
		if q.by.namesKey {
			q.by.lookup(tx, element, func(weight []byte, found bool) { err = q.weigh(tx, s, element, weight, found) })
		} else {
			err = q.weigh(tx, s, element, element, true)
		}
		return err == nil
	})
	if err != nil {
		return err
	}
	// Redis sorts partially only with BY. Without ALPHA no two elements tie, so it cannot show.
	s.each(from, to, q.by.namesKey || !q.alpha, func(r sortRecord) {
		if q.alpha && q.by.namesKey {
			visit(r.body[r.keyLen:])
		} else {
			visit(r.body)
		}
	})
	return nil
}

// weigh adds an element to s. Its record's body is the element, preceded by the
// weight if that is another key's text.
func (q *sortQuery) weigh(tx *kv.Tx, s *sorter, element, weight []byte, found bool) error {
	if !q.alpha {
		n, ok := num.ParseInt(weight) // The usual case, and the quicker.
		score := float64(n)
		if !found {
			score, ok = 0, true
		} else if !ok && tx.Replaying() {
			score, ok = num.ParseLooseFloat(weight) // Older versions of Redis take empty text, and spaces before a number.
		} else if !ok {
			score, ok = num.ParseFloat(weight)
		}
		if !ok {
			return errSortScore
		}
		s.add(score, len(element), element, nil)
		return nil
	}
	if q.store == 0 {
		weight = wholeExcerpt(weight) // Redis's comparison stops at a NUL.
	}
	// The weight's first bytes make a score that settles most comparisons.
	var start [8]byte
	copy(start[2:], weight)
	switch score := float64(binary.BigEndian.Uint64(start[:])); {
	case !found:
		s.add(-1, 0, element, nil)
	case q.by.namesKey:
		s.add(score, len(weight), weight, element)
	default:
		s.add(score, len(weight), element, nil)
	}
	return nil
}

// sortSource is a key that SORT can read.
type sortSource struct{ kv.Key }

func (s sortSource) size() (int, error) {
	switch s.Kind() {
	case kv.KindNone:
		return 0, nil
	case kv.KindList:
		return kv.List{Key: s.Key}.Len(), nil
	case kv.KindSet:
		return kv.Set{Key: s.Key}.Len(), nil
	case kv.KindZSet:
		return kv.ZSet{Key: s.Key}.Len(), nil
	}
	return 0, kv.ErrWrongType
}

// each visits the elements of those ranks in the key's own order, or counted
// from its end. A set has no end to count from.
func (s sortSource) each(from, to int, reverse bool, visit func(element []byte) bool) {
	if from == to {
		return
	}
	if size, _ := s.size(); reverse && s.Kind() != kv.KindSet {
		from, to = size-to, size-from
	}
	switch s.Kind() {
	case kv.KindList:
		kv.List{Key: s.Key}.Range(from, to, reverse)(visit)
	case kv.KindZSet:
		kv.ZSet{Key: s.Key}.Range(from, to, reverse)(func(member []byte, _ float64) bool { return visit(member) })
	default:
		rank := 0
		for member := range (kv.Set{Key: s.Key}).All() {
			if rank++; rank > from && !visit(member) || rank == to {
				return
			}
		}
	}
}

// sortResult takes SORT's output to a stored list or to the reply.
type sortResult struct {
	out  *Reply
	size int

	stored bool
	list   kv.List // a scratch key
	dst    kv.Key

	// A reply cannot stream while other keys are still to be read, or while an
	// element is in hand for its next GET, so it waits here.
	waiting *sorter
}

// missingValue is the score that marks a null among the waiting records.
const missingValue = 1

func newSortResult(tx *kv.Tx, args Args, store, elements, gets int, out *Reply) sortResult {
	r := sortResult{out: out, size: elements * gets, stored: store != 0}
	switch {
	case r.stored:
		r.dst, r.list = tx.Key(args[store]), kv.List{Key: tx.Scratch()}
	case gets > 1 || sortReadsOtherKeys(args):
		r.waiting = newSorter(tx, asAdded, math.MaxInt)
	default:
		out.Array(r.size)
	}
	return r
}

func (r *sortResult) add(value []byte, found bool) {
	if !found {
		value = nil
	}
	switch {
	case r.stored:
		r.list.Push(kv.Tail, value)
	case r.waiting == nil:
		replyOptional(r.out, value, found)
	case found:
		r.waiting.add(0, 0, value, nil)
	default:
		r.waiting.add(missingValue, 0, nil, nil)
	}
}

func (r *sortResult) finish() {
	switch {
	case r.stored:
		r.list.MoveTo(r.dst)
		r.out.Int(int64(r.size))
	case r.waiting != nil:
		r.out.Array(r.size)
		r.waiting.each(0, r.size, false, func(v sortRecord) { replyOptional(r.out, v.body, v.score != missingValue) })
	}
}

func (r *sortResult) release() {
	if r.waiting != nil {
		r.waiting.release()
	}
}
