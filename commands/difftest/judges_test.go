//go:build compat

package difftest

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/cairndb/cairn/compat/resptest"
)

// judge queues what Redis must be asked to judge Cairn's reply to a command.
// Errors never reach one: they are always compared exactly.
type judge func(d *duel, args []string, got reply)

// judges holds the commands whose replies Redis leaves open in some way.
var judges = map[string]judge{
	"KEYS": unordered, "FUNCTION": catalogued,

	"HGETALL": listing(2), "HKEYS": listing(1), "HVALS": listing(1), "SMEMBERS": listing(1),
	"SINTER": unordered, "SUNION": unordered, "SDIFF": unordered,
	"SINTERSTORE": setStore, "SUNIONSTORE": setStore, "SDIFFSTORE": setStore,
	"SORT": sorted, "SORT_RO": sorted,

	"SCAN": walk, "HSCAN": walk, "SSCAN": walk, "ZSCAN": walk,

	"SRANDMEMBER": picks("SMEMBERS"), "HRANDFIELD": picks("HGETALL"), "ZRANDMEMBER": picks("ZRANGE", "0", "-1", "WITHSCORES"),
	"SPOP": popped, "RANDOMKEY": randomKey,

	"TTL": clocked(1000, false), "PTTL": clocked(1, false), "EXPIRETIME": clocked(1000, true), "PEXPIRETIME": clocked(1, true),
	"HTTL": clocked(1000, false), "HPTTL": clocked(1, false), "HEXPIRETIME": clocked(1000, true), "HPEXPIRETIME": clocked(1, true),

	"GEOSEARCHSTORE": storedDistances, "GEORADIUS": storedDistances, "GEORADIUSBYMEMBER": storedDistances,

	"XPENDING": timeless, "XREADGROUP": timeless, "XINFO": timeless,

	"OBJECT": shaped, "MEMORY": shaped, "DUMP": dumped,
}

// ready prepares Cairn for a command, and reports whether to send it at all.
func (d *duel) ready(args []string) bool {
	const maxCells = 1 << 20
	switch {
	case d.failure != nil:
		return false
	case args[0] == "DBSIZE", d.fieldsLapsed && (args[0] == "KEYS" || args[0] == "SCAN" || args[0] == "RANDOMKEY"):
		d.fieldsLapsed = false
		d.fail(string(sweep), d.cairn.Sweep())
		d.tell([]string{"SCAN", "0", "COUNT", "1000000"}) // Redis reclaims the lapsed keys that a scan meets.
	case (args[0] == "ZADD" || args[0] == "ZINCRBY") && slices.ContainsFunc(args, isMinusZero):
		d.compareEncodings(args[1])
	case args[0] == "XADD" && slices.Contains(args, "*"):
		return d.readyToAdd(args[1])
	case args[0] == "LCS" && len(args) > 2:
		return d.ask("STRLEN", args[1]).Int()*d.ask("STRLEN", args[2]).Int() <= maxCells
	case args[0] == "SORT" && has(args, "STORE"):
		return !sortsWithTies(args)
	case args[0] == "ZRANGESTORE" && has(args, "BYLEX") && len(args) > 2:
		return d.evenlyScored(args[2])
	case (strings.Contains(args[0], "LEX") || has(args, "BYLEX")) && args[0][0] == 'Z' && len(args) > 1:
		return d.evenlyScored(args[1])
	}
	return true
}

func isMinusZero(arg string) bool {
	f, err := strconv.ParseFloat(arg, 64)
	return err == nil && f == 0 && math.Signbit(f)
}

// compareEncodings notes when Redis's history has left a sorted set in another
// encoding than its size calls for. One encoding keeps the sign of a zero score,
// and the other drops it.
func (d *duel) compareEncodings(key string) {
	encoding := d.ask(encodingOf(key)...)
	d.expect(nil, func(r []reply) error {
		d.zerosDiffer = d.zerosDiffer || encoding.Text != r[0].Text
		return nil
	}, encodingOf(key))
}

func unsignedZeros(r reply) reply {
	plain := reply{Kind: r.Kind, Text: r.Text}
	if r.Text == "-0" {
		plain.Text = "0"
	}
	for _, item := range r.Items {
		plain.Items = append(plain.Items, unsignedZeros(item))
	}
	return plain
}

// evenlyScored reports whether all of a key's scores are equal. If not, what a
// lexical range holds depends on the heights that Redis drew for its skiplist.
func (d *duel) evenlyScored(key string) bool {
	low, high := d.ask("ZRANGE", key, "0", "0", "WITHSCORES"), d.ask("ZRANGE", key, "-1", "-1", "WITHSCORES")
	return len(low.Items) == 0 || len(high.Items) == 0 || low.Leaves()[1] == high.Leaves()[1]
}

func exact(d *duel, args []string, got reply) {
	d.expect(args, func(r []reply) error {
		if d.zerosDiffer && args[0][0] == 'Z' {
			return differ(unsignedZeros(got), unsignedZeros(r[0]))
		}
		return differ(got, r[0])
	}, args)
}

func unordered(d *duel, args []string, got reply) {
	d.expect(args, func(r []reply) error { return differ(got.Sorted(1), r[0].Sorted(1)) }, args)
}

// catalogued leaves open the order of libraries, and of the functions in each.
func catalogued(d *duel, args []string, got reply) {
	d.expect(args, func(r []reply) error { return differ(sortedRecords(got), sortedRecords(r[0])) }, args)
}

// sortedRecords sorts every list of aggregates in r.
func sortedRecords(r reply) reply {
	r.Items = slices.Clone(r.Items)
	for i, item := range r.Items {
		r.Items[i] = sortedRecords(item)
	}
	if len(r.Items) > 0 && r.Items[0].IsAggregate() {
		return r.Sorted(1)
	}
	return r
}

// shape is r without its texts.
func shape(r reply) reply {
	s := reply{Kind: r.Kind}
	for _, item := range r.Items {
		s.Items = append(s.Items, shape(item))
	}
	return s
}

func sameShape(got, want reply) error {
	if shape(got).Equal(shape(want)) {
		return nil
	}
	return differ(got, want)
}

func shaped(d *duel, args []string, got reply) {
	d.expect(args, func(r []reply) error { return sameShape(got, r[0]) }, args)
}

func encodingOf(key string) []string { return []string{"OBJECT", "ENCODING", key} }

// ordered reports whether a key that Redis holds in this encoding lists its
// elements in an order that Cairn must match.
func (d *duel) ordered(encoding reply, isSet bool) bool {
	return !d.tiny && (encoding.Text == "intset" || encoding.Text == "listpackex" || encoding.Text == "listpack" && (!isSet || !d.setsShuffled))
}

// listing judges a whole hash or set, whose elements are group replies long.
func listing(group int) judge {
	return func(d *duel, args []string, got reply) {
		d.expect(args, func(r []reply) error {
			if d.ordered(r[0], args[0] == "SMEMBERS") {
				return differ(got, r[1])
			}
			return differ(got.Sorted(group), r[1].Sorted(group))
		}, encodingOf(args[1]), args)
	}
}

// setStore compares exactly, and notes when the stored set's order is open.
func setStore(d *duel, args []string, got reply) {
	var commands [][]string
	for _, key := range args[2:] {
		commands = append(commands, encodingOf(key))
	}
	d.expect(args, func(r []reply) error {
		sources, stored, encoding := r[:len(r)-2], r[len(r)-2], r[len(r)-1]
		if encoding.Text == "listpack" && slices.ContainsFunc(sources, func(e reply) bool { return e.Text == "hashtable" }) {
			d.setsShuffled = true
		}
		return differ(got, stored)
	}, append(commands, args, encodingOf(args[1]))...)
}

// sortsWithTies reports whether SORT compares looked-up texts, among which
// Redis breaks no ties.
func sortsWithTies(args []string) bool {
	return has(args, "ALPHA") && slices.ContainsFunc(byPatterns(args), isLookup) && !unsorted(args)
}

func unsorted(args []string) bool {
	return slices.ContainsFunc(byPatterns(args), func(p string) bool { return !isLookup(p) })
}

// isLookup reads the pattern as Redis does, up to its first zero byte.
func isLookup(pattern string) bool {
	pattern, _, _ = strings.Cut(pattern, "\x00")
	return strings.Contains(pattern, "*")
}

func byPatterns(args []string) (patterns []string) {
	for i := 2; i+1 < len(args); i++ {
		if strings.EqualFold(args[i], "BY") {
			patterns = append(patterns, args[i+1])
		}
	}
	return patterns
}

// tiesAtZero reports whether SORT with ALPHA finds members of a set equal, as it
// does those that are alike up to a zero byte.
func (d *duel) tiesAtZero(args []string) bool {
	if !has(args, "ALPHA") {
		return false
	}
	members, heads := d.ask("SMEMBERS", args[1]).Items, map[string]bool{}
	for _, member := range members {
		head, _, _ := strings.Cut(member.Text, "\x00")
		heads[head] = true
	}
	return len(heads) < len(members)
}

func sorted(d *duel, args []string, got reply) {
	followsSet := unsorted(args) || d.tiesAtZero(args)
	d.expect(args, func(r []reply) error {
		switch want := r[2]; {
		case !sortsWithTies(args) && (!followsSet || r[0].Text != "set" || d.ordered(r[1], true)), !want.IsAggregate():
			return differ(got, want)
		case !has(args, "LIMIT"):
			return differ(got.Sorted(1), want.Sorted(1))
		case got.Kind != want.Kind || len(got.Items) != len(want.Items):
			return differ(got, want)
		}
		return nil
	}, []string{"TYPE", args[1]}, encodingOf(args[1]), args)
}

// walk compares all that a scan returns. Redis is asked for it in one page.
func walk(d *duel, args []string, first reply) {
	at := resptest.CursorIndex(args)
	if n, err := strconv.ParseInt(args[at], 10, 64); err != nil || n != 0 {
		// Another server's cursor means nothing, but both must accept it.
		d.expect(args, func(r []reply) error {
			if r[0].Kind != first.Kind {
				return differ(first, r[0])
			}
			return nil
		}, args)
		return
	}
	all, err := resptest.Walk(d.cairn, args...)
	d.fail(args[0], err)
	group := 1
	if args[0] == "ZSCAN" || args[0] == "HSCAN" && !has(args, "NOVALUES") {
		group = 2
	}
	encoding := d.ask(encodingOf(args[1])...)
	d.expect(args, func(r []reply) error {
		if len(r[1].Items) != 2 || len(all.Items) != 2 || args[0] != "SCAN" && d.ordered(r[0], args[0] == "SSCAN") {
			return differ(first, r[1])
		}
		got, want := all.Items[1].Sorted(group), r[1].Items[1].Sorted(group)
		// ZSCAN spells scores one way in each of Redis's encodings.
		if args[0] == "ZSCAN" && (d.tiny || d.zerosDiffer || encoding.Text != r[0].Text) && scoresWithin(0, got, want) {
			return nil
		}
		return differ(got, want)
	}, encodingOf(args[1]), slices.Concat(args, []string{"COUNT", "1000000"}))
}

// scoresWithin reports whether two lists of members and scores have the same
// members, and scores that differ by at most the given fraction.
func scoresWithin(fraction float64, got, want reply) bool {
	scores := func(r reply) map[string]float64 {
		m := map[string]float64{}
		for pair := range slices.Chunk(r.Leaves(), 2) {
			m[pair[0]], _ = strconv.ParseFloat(pair[len(pair)-1], 64)
		}
		return m
	}
	return len(got.Items) == len(want.Items) &&
		maps.EqualFunc(scores(got), scores(want), func(a, b float64) bool { return a == b || math.Abs(a-b) <= fraction*math.Abs(b) })
}

// storedDistances allows for the rounding of Redis's C library in the scores that
// STOREDIST writes, then gives Redis Cairn's scores.
func storedDistances(d *duel, args []string, got reply) {
	exact(d, args, got)
	if !has(args, "STOREDIST") || got.Int() == 0 {
		return
	}
	key := args[1]
	for i := 2; i+1 < len(args) && args[0] != "GEOSEARCHSTORE"; i++ {
		if has(args[i:i+1], "STORE") || has(args[i:i+1], "STOREDIST") {
			i++
			key = args[i]
		}
	}
	list, align := []string{"ZRANGE", key, "0", "-1", "WITHSCORES"}, []string{"ZADD", key, "XX"}
	stored := d.ask(list...)
	for pair := range slices.Chunk(stored.Leaves(), 2) {
		align = append(align, pair[len(pair)-1], pair[0])
	}
	d.expect(list, func(r []reply) error {
		if scoresWithin(1e-13, stored, r[0]) {
			return nil
		}
		return differ(stored, r[0])
	}, list, align)
}

// picks judges random picks against the collection, which list shows whole.
func picks(list ...string) judge {
	return func(d *duel, args []string, got reply) {
		d.expect(args, func(r []reply) error {
			if err := sameShape(got, r[0]); err != nil || got.IsNull() {
				return err
			}
			values := map[string]string{}
			for element := range slices.Chunk(r[1].Leaves(), 1+min(1, strings.IndexByte("SHZ", args[0][0]))) {
				values[element[0]] = element[len(element)-1]
			}
			distinct := len(args) > 2 && !strings.HasPrefix(args[2], "-")
			for element := range slices.Chunk(got.Leaves(), max(1, len(args)-2)) {
				value, ok := values[element[0]]
				if !ok || len(element) == 2 && element[1] != value && (!d.zerosDiffer || element[1] != "-"+value && "-"+element[1] != value) {
					return fmt.Errorf("picked %q, which is a repeat or is not in Redis's collection", element)
				}
				if distinct {
					delete(values, element[0])
				}
			}
			return nil
		}, args, slices.Insert(slices.Clone(list), 1, args[1]))
	}
}

// popped has Redis pop from a copy, then remove from the set what Cairn chose.
func popped(d *duel, args []string, got reply) {
	members := got.Leaves()
	if got.IsNull() || len(members) == 0 {
		exact(d, args, got)
		return
	}
	const spare = "copy for SPOP"
	d.expect(args, func(r []reply) error {
		if r[3].Int() != int64(len(members)) {
			return fmt.Errorf("popped %q, of which Redis's set held %s", members, r[3])
		}
		return sameShape(got, r[1])
	}, []string{"COPY", args[1], spare}, append([]string{"SPOP", spare}, args[2:]...), []string{"DEL", spare}, append([]string{"SREM", args[1]}, members...))
}

func randomKey(d *duel, args []string, got reply) {
	d.expect(args, func(r []reply) error {
		if !got.IsNull() && r[1].Int() != 1 {
			return fmt.Errorf("picked %s, which Redis does not have", got)
		}
		return sameShape(got, r[0])
	}, args, []string{"EXISTS", got.Text})
}

// clocked judges times in the given unit. Negative codes and deadlines that were
// given as dates must be exact; the rest may differ as the clocks did, once
// when the deadline was set and once when it is read.
func clocked(unitMs int64, absolute bool) judge {
	return func(d *duel, args []string, got reply) {
		d.expect(args, func(r []reply) error {
			near := func(a, b string) bool {
				x, y := reply{Text: a}.Int(), reply{Text: b}.Int()
				fixed := min(x, y) < 0 || absolute && y >= firstFixedMs/unitMs
				return x == y || !fixed && max(x-y, y-x) <= 2*d.skewMs/unitMs+1
			}
			if slices.EqualFunc(got.Leaves(), r[0].Leaves(), near) {
				return sameShape(got, r[0])
			}
			return differ(got, r[0])
		}, args)
	}
}

// dumped has Redis restore Cairn's payload, if there is one, under another name and delete it again.
func dumped(d *duel, args []string, got reply) {
	if got.IsNull() {
		exact(d, args, got)
		return
	}
	const spare = "restored by the judge"
	d.expect(args, func(r []reply) error {
		if r[0].IsNull() || r[1].Text != "OK" || r[2].Text != r[3].Text {
			return fmt.Errorf("Redis restores it with %s as a %s, in place of a %s", r[1], r[2], r[3]) //nolint:staticcheck // It starts with a name.
		}
		return nil
	}, args, []string{"RESTORE", spare, "0", got.Text}, []string{"TYPE", spare}, []string{"TYPE", args[1]}, []string{"DEL", spare})
}
