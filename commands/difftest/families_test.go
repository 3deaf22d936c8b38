package difftest

import "strings"

// family is a group of commands that work on the same keys.
type family struct {
	name string
	// grow are the forms that add data. They are drawn more often than the rest.
	grow  []form
	forms []form
}

// form generates the arguments of commands that take the same ones.
type form struct {
	names []string
	args  part
}

func cmd(names string, args ...part) form { return form{strings.Fields(names), seq(args...)} }

var (
	compare     = either(seq(word("IFEQ IFNE"), member), seq(word("IFDEQ IFDNE"), digest))
	scanOptions = options(seq(word("MATCH"), pattern), seq(word("COUNT"), count))
	fields      = seq(word("FIELDS"), counted(rarely(10, many(member), few(member))))
	side        = word("LEFT RIGHT")
	limit       = seq(word("LIMIT"), count, either(count, integer))
	withScores  = word("WITHSCORES")
	sources     = counted(few(rarely(4, setKey, zsetKey)))
	weighing    = []part{seq(word("WEIGHTS"), each(float)), seq(word("AGGREGATE"), word("SUM MIN MAX COUNT"))}
	scoreRange  = seq(scoreBound, scoreBound)
	lexRange    = seq(lexBound, lexBound)
	zrange      = either(
		seq(ranks, options(word("REV"), rarely(8, limit, seq()))),
		seq(scoreRange, word("BYSCORE"), options(word("REV"), limit)),
		seq(lexRange, word("BYLEX"), options(word("REV"), limit)))

	bitUnit   = maybe(word("BYTE BIT"))
	fieldType = rarely(20, literal("u64", "i65", "i0", "x8", "u", ""), literal("u1", "i1", "u4", "i5", "u8", "i8", "I16", "u31", "i32", "u63", "i63", "i64"))
	fieldAt   = rarely(4, literal("#0", "#1", "#3", "#1023", "#-1", "#", "#9223372036854775807"), bit)
	fieldGet  = seq(word("GET"), fieldType, fieldAt)

	geoCount   = seq(word("COUNT"), count, maybe(word("ANY")))
	geoOptions = options(word("WITHCOORD"), word("WITHDIST"), word("WITHHASH"), word("ASC DESC"), geoCount)
	geoStore   = seq(options(word("ASC DESC"), geoCount), word("STORE STOREDIST"), zsetKey)
	geoArea    = seq(either(seq(word("FROMMEMBER"), member), seq(word("FROMLONLAT"), place)),
		either(seq(word("BYRADIUS"), distances(1)), seq(word("BYBOX"), distances(2))))

	sortable    = either(listKey, setKey, zsetKey)
	sortOptions = options(word("ALPHA"), word("ASC DESC"), limit, seq(word("BY"), lookup), few(word("GET"), lookup))
)

// nextCommand comes before each command in the arguments of a step that stands for a whole transaction.
const nextCommand = "(then)"

var (
	timeout = rarely(8, either(float, edgeInt), literal("0", "1", "0.01"))
	queued  = rarely(30, either(seq(word("SWAPDB"), database, database), word("FLUSHDB UNWATCH NOSUCH GET")), either(
		seq(word("RPUSH LPUSH"), listKey, few(element)),
		seq(word("LPOP LLEN"), listKey),
		seq(word("BLPOP"), few(listKey), timeout),
		seq(word("RENAME COPY"), anyKey, anyKey),
		seq(word("MOVE"), anyKey, database),
		seq(word("DEL EXISTS TYPE"), anyKey),
		seq(word("INCR GET"), strKey)))
)

var (
	libraryName  = literal("a", "b", "c")
	functionName = literal("f", "F", "g", "h")
)

// library is the source of a library with one function, which works on a list.
func library(g *gen) {
	body := pick(g, "redis.call('rpush', keys[1], unpack(args))", "{redis.call('llen', keys[1]), redis.pcall('lpop', keys[1])}",
		"redis.call('lindex', keys[1], args[1])", "{keys, args}")
	g.add("#!lua name=" + pick(g, "a", "b", "c") + "\nredis.register_function{function_name='" + pick(g, "f", "F", "g", "h") +
		"', flags={" + pick(g, "", "", "'no-writes'") + "}, callback=function(keys, args) return " + body + " end}")
}

// lookup is a pattern for SORT's BY and GET.
func lookup(g *gen) {
	g.add(pick(g, "#", "nosort", g.keyPrefix+"s*", g.keyPrefix+"s*", g.keyPrefix+"h*->"+g.memberName(), g.keyPrefix+"h*->", "*"))
}

// keyspace is mixed into every episode.
var keyspace = family{
	name: "keys",
	forms: []form{
		cmd("DEL UNLINK EXISTS TOUCH", few(anyKey)),
		cmd("TYPE TTL PTTL EXPIRETIME PEXPIRETIME PERSIST", anyKey),
		cmd("RENAME RENAMENX", anyKey, anyKey),
		cmd("COPY", anyKey, anyKey, options(seq(word("DB"), database), word("REPLACE"))),
		cmd("MOVE", anyKey, database),
		cmd("DUMP", anyKey),
		cmd("RESTORE RESTORE-ASKING", anyKey, either(literal("0"), lifetime), payload,
			options(word("REPLACE"), seq(word("IDLETIME FREQ"), between(-1, 300)))),
		cmd("RESTORE", anyKey, either(literal("0", "1"), atMillis), payload, word("ABSTTL"), maybe(word("REPLACE"))),
		cmd("EXPIRE PEXPIRE", anyKey, lifetime, condition),
		cmd("EXPIREAT", anyKey, atSeconds, condition),
		cmd("PEXPIREAT", anyKey, atMillis, condition),
		cmd("KEYS", keyPattern),
		cmd("SCAN", cursor, options(seq(word("MATCH"), keyPattern), seq(word("COUNT"), count), seq(word("TYPE"), word("STRING LIST SET ZSET HASH STREAM NONSENSE")))),
		cmd("RANDOMKEY DBSIZE"),
		cmd("OBJECT", word("ENCODING REFCOUNT FREQ"), anyKey),
		cmd("MEMORY", word("USAGE"), anyKey, maybe(word("SAMPLES"), count)),
	},
}

// databases hides or drops much of the data, so it is drawn rarely.
var databases = family{
	name: "databases",
	forms: []form{
		cmd("SELECT", database),
		cmd("SELECT", literal("0")),
		cmd("SWAPDB", database, database),
		cmd("FLUSHDB FLUSHALL", maybe(word("SYNC ASYNC"))),
	},
}

var families = []family{streamFamily, {
	name: "string",
	grow: []form{
		cmd("SET", strKey, value, options(either(word("NX XX"), compare), word("GET"), either(expiry, word("KEEPTTL")))),
		cmd("SET APPEND SETNX GETSET", strKey, value),
		cmd("SETRANGE", strKey, offset, value),
	},
	forms: []form{
		cmd("GET GETDEL STRLEN INCR DECR DIGEST", strKey),
		cmd("SETEX PSETEX", strKey, lifetime, value),
		cmd("GETEX", strKey, options(expiry, word("PERSIST"))),
		cmd("GETRANGE SUBSTR", strKey, span, span),
		cmd("INCRBY DECRBY", strKey, integer),
		cmd("INCRBYFLOAT", strKey, float),
		cmd("INCREX", strKey, options(seq(word("BYINT"), integer), word("SATURATE"), seq(word("LBOUND"), integer), seq(word("UBOUND"), integer),
			seq(either(expiry, word("PERSIST")), maybe(word("ENX"))))),
		cmd("INCREX", strKey, word("BYFLOAT"), float, options(word("SATURATE"), seq(word("LBOUND"), float), seq(word("UBOUND"), float), expiry, word("ENX"))),
		cmd("MGET", few(strKey)),
		cmd("MSET MSETNX", few(strKey, value)),
		cmd("MSETEX", counted(few(strKey, value)), options(word("NX XX"), either(expiry, word("KEEPTTL")))),
		cmd("DELEX", strKey, maybe(compare)),
		cmd("LCS", strKey, strKey, options(word("LEN"), word("IDX"), seq(word("MINMATCHLEN"), count), word("WITHMATCHLEN"))),
	},
}, {
	name: "bitmap",
	grow: []form{
		cmd("SETBIT", strKey, bit, rarely(20, edgeInt, literal("0", "1", "1"))),
		cmd("SET", strKey, text),
	},
	forms: []form{
		cmd("GETBIT", strKey, bit),
		cmd("BITCOUNT", strKey, maybe(span, span, bitUnit)),
		cmd("BITPOS", strKey, rarely(20, edgeInt, literal("0", "1")), maybe(span, maybe(span, bitUnit))),
		cmd("BITOP", word("AND OR XOR NOT DIFF DIFF1 ANDOR ONE"), strKey, few(strKey)),
		cmd("BITFIELD", strKey, few(either(fieldGet, seq(maybe(word("OVERFLOW"), word("WRAP SAT FAIL")), word("SET INCRBY"), fieldType, fieldAt, either(integer, edgeInt, offset))))),
		cmd("BITFIELD_RO", strKey, few(fieldGet)),
	},
}, {
	name: "hash",
	grow: []form{cmd("HSET HMSET", hashKey, many(member, element))},
	forms: []form{
		cmd("HSETNX", hashKey, member, value),
		cmd("HGET HEXISTS HSTRLEN", hashKey, member),
		cmd("HDEL HMGET", hashKey, many(member)),
		cmd("HLEN HKEYS HVALS HGETALL", hashKey),
		cmd("HINCRBY", hashKey, member, integer),
		cmd("HINCRBYFLOAT", hashKey, member, float),
		cmd("HRANDFIELD", hashKey, maybe(either(count, integer), maybe(word("WITHVALUES")))),
		cmd("HSCAN", hashKey, cursor, scanOptions, maybe(word("NOVALUES"))),
	},
}, {
	name: "field-expiry",
	grow: []form{
		cmd("HSET", hashKey, many(member, element)),
		cmd("HSETEX", hashKey, options(word("FNX FXX"), either(expiry, word("KEEPTTL"))), word("FIELDS"), counted(many(member, element))),
	},
	forms: []form{
		cmd("HEXPIRE HPEXPIRE", hashKey, lifetime, condition, fields),
		cmd("HEXPIREAT", hashKey, atSeconds, condition, fields),
		cmd("HPEXPIREAT", hashKey, atMillis, condition, fields),
		cmd("HTTL HPTTL HEXPIRETIME HPEXPIRETIME HPERSIST HGETDEL", hashKey, fields),
		cmd("HGETEX", hashKey, options(expiry, word("PERSIST")), fields),
		cmd("HINCRBY HINCRBYFLOAT", hashKey, member, integer),
		cmd("HLEN HGETALL", hashKey),
	},
}, {
	name: "list",
	grow: []form{cmd("LPUSH RPUSH", listKey, many(element))},
	forms: []form{
		cmd("LPUSHX RPUSHX", listKey, few(element)),
		cmd("LPOP RPOP", listKey, maybe(count)),
		cmd("LLEN", listKey),
		cmd("LINDEX", listKey, rank),
		cmd("LSET", listKey, rank, value),
		cmd("LINSERT", listKey, word("BEFORE AFTER"), member, value),
		cmd("LRANGE LTRIM", listKey, ranks),
		cmd("LREM", listKey, either(count, integer), element),
		cmd("LPOS", listKey, element, options(seq(word("RANK"), rank), seq(word("COUNT"), count), seq(word("MAXLEN"), count))),
		cmd("LMOVE", listKey, listKey, side, side),
		cmd("RPOPLPUSH", listKey, listKey),
		cmd("LMPOP", counted(few(listKey)), side, maybe(word("COUNT"), count)),
	},
}, {
	name: "set",
	grow: []form{cmd("SADD", setKey, many(member))},
	forms: []form{
		cmd("SREM SMISMEMBER", setKey, many(member)),
		cmd("SISMEMBER", setKey, member),
		cmd("SCARD SMEMBERS", setKey),
		cmd("SPOP SRANDMEMBER", setKey, maybe(either(count, integer))),
		cmd("SMOVE", setKey, setKey, member),
		cmd("SINTER SUNION SDIFF", few(setKey)),
		cmd("SINTERSTORE SUNIONSTORE SDIFFSTORE", setKey, few(setKey)),
		cmd("SINTERCARD", counted(few(setKey)), maybe(word("LIMIT"), count)),
		cmd("SSCAN", setKey, cursor, scanOptions),
	},
}, {
	name: "zset",
	grow: []form{
		cmd("ZADD", zsetKey, many(score, member)),
		cmd("ZADD", zsetKey, options(word("NX XX"), word("GT LT"), word("CH"), word("INCR")), few(score, member)),
	},
	forms: []form{
		cmd("ZINCRBY", zsetKey, score, member),
		cmd("ZREM ZMSCORE", zsetKey, many(member)),
		cmd("ZSCORE", zsetKey, member),
		cmd("ZCARD", zsetKey),
		cmd("ZRANK ZREVRANK", zsetKey, member, maybe(word("WITHSCORE"))),
		cmd("ZCOUNT ZREMRANGEBYSCORE", zsetKey, scoreRange),
		cmd("ZLEXCOUNT ZREMRANGEBYLEX", zsetKey, lexRange),
		cmd("ZREMRANGEBYRANK", zsetKey, ranks),
		cmd("ZRANGE", zsetKey, zrange, maybe(withScores)),
		cmd("ZRANGESTORE", zsetKey, zsetKey, zrange),
		cmd("ZREVRANGE", zsetKey, ranks, maybe(withScores)),
		cmd("ZRANGEBYSCORE ZREVRANGEBYSCORE", zsetKey, scoreRange, options(withScores, limit)),
		cmd("ZRANGEBYLEX ZREVRANGEBYLEX", zsetKey, lexRange, maybe(limit)),
		cmd("ZPOPMIN ZPOPMAX", zsetKey, maybe(count)),
		cmd("ZMPOP", counted(few(zsetKey)), word("MIN MAX"), maybe(word("COUNT"), count)),
		cmd("ZRANDMEMBER", zsetKey, maybe(either(count, integer), maybe(withScores))),
		cmd("ZSCAN", zsetKey, cursor, scanOptions),
	},
}, {
	name: "zset-algebra",
	grow: []form{cmd("ZADD", zsetKey, many(score, member)), cmd("SADD", setKey, many(member))},
	forms: []form{
		cmd("ZUNION ZINTER", sources, options(weighing...), maybe(withScores)),
		cmd("ZUNIONSTORE ZINTERSTORE", zsetKey, sources, options(weighing...)),
		cmd("ZDIFF", sources, maybe(withScores)),
		cmd("ZDIFFSTORE", zsetKey, sources),
		cmd("ZINTERCARD", sources, maybe(word("LIMIT"), count)),
	},
}, {
	name: "hyperloglog",
	grow: []form{cmd("PFADD", hllKey, many(either(member, fraction)))},
	forms: []form{
		cmd("PFADD GET STRLEN", hllKey),
		cmd("PFCOUNT PFMERGE", few(hllKey)),
	},
}, {
	name: "geo",
	grow: []form{cmd("GEOADD", geoKey, rarely(3, options(word("NX XX"), word("CH")), seq()), many(place, member))},
	forms: []form{
		cmd("GEOPOS GEOHASH", geoKey, few(member)),
		cmd("GEODIST", geoKey, member, member, maybe(distances(0))),
		cmd("GEOSEARCH", geoKey, geoArea, geoOptions),
		cmd("GEOSEARCHSTORE", zsetKey, geoKey, geoArea, options(word("ASC DESC"), geoCount, word("STOREDIST"))),
		cmd("GEORADIUS GEORADIUS_RO", geoKey, place, distances(1), rarely(4, geoStore, geoOptions)),
		cmd("GEORADIUSBYMEMBER GEORADIUSBYMEMBER_RO", geoKey, member, distances(1), rarely(4, geoStore, geoOptions)),
	},
}, {
	name: "transaction",
	grow: []form{cmd("RPUSH", listKey, few(element)), cmd("ZADD", zsetKey, few(between(1, 9), member))},
	forms: []form{
		cmd("WATCH", few(anyKey)),
		cmd("WATCH", anyKey),
		cmd("UNWATCH EXEC DISCARD"),
		cmd("MULTI", few(literal(nextCommand), queued)),
		cmd("BLPOP BRPOP", few(listKey), timeout),
		cmd("BLMOVE", listKey, listKey, side, side, timeout),
		cmd("BRPOPLPUSH", listKey, listKey, timeout),
		cmd("BLMPOP", timeout, counted(few(listKey)), side, maybe(word("COUNT"), count)),
		cmd("BZPOPMIN BZPOPMAX", few(zsetKey), timeout),
		cmd("BZMPOP", timeout, counted(few(zsetKey)), word("MIN MAX"), maybe(word("COUNT"), count)),
	},
}, {
	// An episode with this family also sends half of all its commands from a script.
	name: "script",
	grow: []form{
		cmd("FUNCTION", literal("LOAD"), maybe(word("REPLACE")), library),
		cmd("RPUSH", listKey, few(element)),
	},
	forms: []form{
		cmd("FCALL FCALL_RO", functionName, counted(few(listKey)), few(element)),
		cmd("FUNCTION", either(seq(word("DELETE"), libraryName), word("STATS KILL"), rarely(10, word("FLUSH"), word("STATS")))),
		cmd("FUNCTION", literal("LIST"), literal("LIBRARYNAME"), libraryName, maybe(word("WITHCODE"))),
	},
}, {
	name: "sort",
	grow: []form{
		cmd("RPUSH", listKey, many(either(member, between(0, 3)))),
		cmd("SADD", setKey, many(member)),
		cmd("ZADD", zsetKey, few(score, member)),
		cmd("SET", strKey, value),
		cmd("HSET", hashKey, few(member, element)),
	},
	forms: []form{
		cmd("SORT SORT_RO", sortable, sortOptions),
		cmd("SORT", sortable, sortOptions, word("STORE"), listKey),
	},
}}
