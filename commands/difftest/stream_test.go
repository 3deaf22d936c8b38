package difftest

import (
	"slices"
	"strconv"
	"strings"
)

// futureMs starts the ids of streams. It is ahead of both clocks, so "*" only counts on from it.
const futureMs = "900000000000"

var (
	streamKey = keyOf('x')
	group     = rarely(15, member, literal("g0", "g0", "g1"))
	consumer  = rarely(15, member, literal("c0", "c1", "c2"))
	oddID     = literal("0", "0-0", "0-1", "-", "+", "$", ">", "1-", "-1", "1-*", "(0", "x", futureMs+"0", futureMs+"1", futureMs+"0-+1",
		"18446744073709551615-18446744073709551615", "18446744073709551616")
	entryID = rarely(15, oddID, func(g *gen) {
		g.add(futureMs + pick(g, "0", "0", "0", "0", "1") + "-" + strconv.Itoa(g.IntN(pick(g, 5, 12, 40, g.universe))))
	})
	idBound = rarely(5, func(g *gen) {
		entryID(g)
		g.args[len(g.args)-1] = "(" + g.args[len(g.args)-1]
	}, entryID)
	idRange    = either(seq(literal("-"), literal("+")), seq(idBound, literal("+")), seq(idBound, idBound))
	countedIDs = seq(word("IDS"), counted(many(entryID)))
	refs       = word("KEEPREF DELREF ACKED ACKED")
	maxLen     = seq(word("MAXLEN"), maybe(literal("~", "~", "=")), rarely(3, count, between(5, 60)))
	trimming   = seq(either(maxLen, seq(word("MINID"), maybe(literal("=")), entryID)), rarely(8, seq(word("LIMIT"), count), seq()), maybe(refs))
	entry      = few(rarely(4, member, literal("f")), element)
	minIdle    = literal("0", "0", "1000000")
	position0  = rarely(3, entryID, literal("0", "0", "$"))
	readSoFar  = rarely(4, seq(word("ENTRIESREAD"), count), seq())
	readCount  = rarely(5, seq(), seq(word("COUNT"), count))
)

func streamsAfter(id part) part {
	return seq(word("STREAMS"), rarely(5, few(streamKey), repeat(func(*gen) int { return 1 }, streamKey)), each(id))
}

var streamFamily = family{
	name: "stream",
	grow: []form{
		cmd("XADD XADD XADD", streamKey, literal("*"), entry),
		cmd("XADD XADD XADD", streamKey, literal("*"), literal("f"), text),
		cmd("XGROUP", word("CREATE"), streamKey, group, position0, maybe(word("MKSTREAM")), readSoFar),
		cmd("XREADGROUP", word("GROUP"), group, consumer, readCount, streamsAfter(literal(">"))),
	},
	forms: []form{
		cmd("XADD XADD XADD", streamKey, literal("*"), entry),
		cmd("XADD", streamKey, options(word("NOMKSTREAM"), trimming), rarely(6, either(entryID, literal(futureMs+"0-*")), literal("*")), entry),
		cmd("XADD", streamKey, either(seq(word("IDMP"), consumer, member), seq(word("IDMPAUTO"), consumer)), literal("*"), few(group, consumer)),
		cmd("XTRIM", streamKey, trimming),
		cmd("XLEN", streamKey),
		cmd("XRANGE XREVRANGE", streamKey, idRange, maybe(word("COUNT"), count)),
		cmd("XDEL", streamKey, few(entryID)),
		cmd("XDELEX", streamKey, maybe(refs), word("IDS"), counted(few(entryID))),
		cmd("XACKDEL", streamKey, group, maybe(refs), countedIDs),
		cmd("XSETID", streamKey, entryID, options(seq(word("ENTRIESADDED"), between(-1, 200)), seq(word("MAXDELETEDID"), entryID))),
		cmd("XCFGSET", streamKey, options(seq(word("IDMP-DURATION"), literal("0", "100", "86400")), seq(word("IDMP-MAXSIZE"), count))),
		cmd("XIDMPRECORD", streamKey, consumer, member, entryID),
		cmd("XREAD", readCount, streamsAfter(rarely(4, literal("$", "+", "0"), entryID))),
		cmd("XREADGROUP XREADGROUP XREADGROUP", word("GROUP"), group, consumer, readCount, options(word("NOACK"), seq(word("CLAIM"), minIdle)),
			streamsAfter(rarely(3, either(entryID, literal("0")), literal(">")))),
		cmd("XGROUP", word("SETID"), streamKey, group, position0, readSoFar),
		cmd("XGROUP", rarely(4, seq(word("DESTROY"), streamKey, group), seq(word("CREATECONSUMER DELCONSUMER"), streamKey, group, consumer))),
		cmd("XACK", streamKey, group, many(entryID)),
		cmd("XNACK", streamKey, group, word("SILENT FAIL FATAL"), countedIDs, options(word("FORCE"), seq(word("RETRYCOUNT"), count))),
		cmd("XPENDING XPENDING", streamKey, group, maybe(maybe(word("IDLE"), minIdle), idRange, count, maybe(consumer))),
		cmd("XCLAIM", streamKey, group, consumer, minIdle, many(entryID), options(word("FORCE"), word("JUSTID"), seq(word("RETRYCOUNT"), count),
			seq(word("LASTID"), entryID), either(seq(word("TIME"), literal("-1", "0", "5", "7")), seq(word("IDLE"), literal("0", "5000000"))))),
		cmd("XAUTOCLAIM", streamKey, group, consumer, minIdle, either(literal("0"), idBound), options(seq(word("COUNT"), count), word("JUSTID"))),
		cmd("XINFO XINFO", either(seq(word("GROUPS"), streamKey), seq(word("CONSUMERS"), streamKey, group),
			seq(word("STREAM"), streamKey, maybe(word("FULL"), maybe(word("COUNT"), count))))),
	},
}

// fairOnStreams reports whether a stream command's reply depends neither on the instant at which it
// runs, nor on Redis's memory.
func fairOnStreams(args []string) bool {
	steady := func(i int) bool {
		if i >= len(args) {
			return true
		}
		n, err := strconv.ParseInt(args[i], 10, 64)
		return err != nil || slices.Contains([]int64{0, 1000000, 5000000}, n)
	}
	if (args[0] == "XCLAIM" || args[0] == "XAUTOCLAIM") && !steady(4) ||
		args[0] == "XIDMPRECORD" && !strings.HasPrefix(args[len(args)-1], futureMs) ||
		has(args, "MINID") && has(args, "~") {
		return false
	}
	for i, arg := range args {
		switch strings.ToUpper(arg) {
		case "IDLE", "CLAIM":
			if !steady(i + 1) {
				return false
			}
		case "COUNT":
			if args[0] == "XAUTOCLAIM" && i+1 < len(args) && len(args[i+1]) > 6 {
				return false
			}
		}
	}
	return true
}
