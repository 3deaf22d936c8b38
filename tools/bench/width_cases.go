//go:build linux

package main

// family is a dataset, and the commands that are timed on it. Each line of cases is one case, in the
// notation of width_template.go. A case leaves the data as it found it.
type family struct {
	name string
	// fill adds a key's elements: as many as its brackets take at a time, or else one. finish then completes the key.
	fill, finish string
	cases        string
	// wearing are cases that use the data up, or would upset the others. They run last, and not in a mix.
	wearing string
	flat    bool // each element is a key of its own
	bare    bool // its commands cannot be put in a MULTI or a script
}

// anyCollection is for commands that take a key of any type.
const anyCollection = `
	COPY $k $u -> 1; DEL $u -> 1
	DUMP $k -> text`

var families = []family{
	{name: "strings", flat: true, fill: "SET $k $v -> ok", cases: `
		GET $k -> value
		SET $k $v -> ok
		set-options: SET $k $v XX GET EX 9000 -> value
		SETEX $k 9000 $v -> ok
		SETNX $u $v -> 1; GETDEL $u -> value
		GETSET $k $v -> value
		GETEX $k PX 9000000 -> value
		STRLEN $k -> int
		MGET [ $k ] -> values
		MSET [ $k $v ] -> ok
		MSETNX [ $u $v ] -> 1; UNLINK [ $u ] -> 10
		MSETEX 10 [ $k $v ] EX 9000 -> 1
		DIGEST $k -> text
		SET $u $n -> ok; DELEX $u IFEQ $n -> 1
		LCS $k $j LEN -> int`},
	{name: "counters", flat: true, fill: "SET $k $d -> ok", cases: `
		INCR $k -> int
		DECRBY $k $i -> int
		INCRBYFLOAT $t $x -> text
		INCREX $k -> some`},
	{name: "keys", flat: true, fill: "SET $k $v EX 9000 -> ok", cases: `
		EXISTS $k -> 1
		exists-absent: EXISTS $u -> 0
		TYPE $k -> ok
		TOUCH [ $k ] -> int
		PTTL $k -> int
		EXPIRE $k 9000 -> 1
		PERSIST $k -> int; PEXPIREAT $k 9000000000000 -> 1
		SET $u $v -> ok; RENAME $u $t -> ok
		OBJECT ENCODING $k -> text
		MEMORY USAGE $k -> int
		SCAN 0 COUNT 20 -> some
		RANDOMKEY -> text
		KEYS $k -> some` + anyCollection},
	{name: "bitmaps", finish: "SET $k $w -> ok", cases: `
		GETBIT $k $b -> int
		SETBIT $k $b 1 -> int
		BITCOUNT $k -> int
		BITPOS $k 0 $i -> int
		BITFIELD $k INCRBY u11 $b 3 GET i5 $i -> some
		BITOP XOR $t $k $j -> int
		GETRANGE $k $i $e -> text
		SETRANGE $k $i $f -> int
		get-long: GET $k -> text` + anyCollection, wearing: `
		APPEND $k . -> int`},
	{name: "hashes", fill: "HSET $k [ $f $v ] -> int", cases: `
		HGET $k $f -> value
		HSET $k $f $v -> 0
		HMGET $k [ $f ] -> values
		HMSET $k [ $f $v ] -> ok
		HSETNX $k $g $v -> 1; HDEL $k $g -> 1
		HEXISTS $k $f -> 1
		HSTRLEN $k $f -> int
		HLEN $k -> int
		HINCRBY $k visits $i -> int
		HINCRBYFLOAT $k balance $x -> text
		HGETALL $k -> some
		HKEYS $k -> some
		HVALS $k -> some
		HRANDFIELD $k 3 WITHVALUES -> some
		HSCAN $k 0 -> some` + anyCollection},
	{name: "field-expiry", fill: "HSET $k [ $f $v ] -> int", cases: `
		HEXPIRE $k 9000 FIELDS 1 $f -> some
		HTTL $k FIELDS 1 $f -> some
		HGETEX $k EX 8000 FIELDS 1 $f -> values
		HSETEX $k EX 7000 FIELDS 1 $g $v -> 1; HGETDEL $k FIELDS 1 $g -> values
		HPERSIST $k FIELDS 1 $f -> some`},
	{name: "lists", fill: "RPUSH $k [ $m ] -> int", cases: `
		LINDEX $k $i -> value
		LLEN $k -> int
		LRANGE $k $i $e -> values
		lrange-all: LRANGE $k 0 -1 -> values
		LPOS $k $m -> int
		LINSERT $k BEFORE $m $n -> int; LREM $k 1 $n -> 1
		LPUSH $k $n -> int; LPOP $k -> value
		RPUSH $k [ $n ] -> int; LMPOP 1 $k RIGHT COUNT 10 -> some
		RPUSHX $k $n -> int; BRPOP $k 1 -> some
		SORT $k ALPHA LIMIT 0 10 -> values` + anyCollection, wearing: `
		LMOVE $k $k LEFT RIGHT -> value
		LSET $k $i $n -> ok
		LPUSH $k $n -> int; RPOP $k -> value
		LPUSH $k $n -> int; LTRIM $k 0 $c -> ok`},
	{name: "sets", fill: "SADD $k [ $m ] -> int", cases: `
		SISMEMBER $k $m -> 1
		SMISMEMBER $k [ $m ] -> some
		SADD $k $n -> 1; SREM $k $n -> 1
		SADD $u $n -> 1; SMOVE $u $k $n -> 1; SREM $k $n -> 1
		SCARD $k -> int
		SMEMBERS $k -> values
		SRANDMEMBER $k 3 -> values
		SSCAN $k 0 -> some
		SINTER $k $j -> array
		SUNION $k $j -> values
		SDIFF $k $j -> array
		SINTERCARD 2 $k $j -> int
		SINTERSTORE $t $k $j -> int
		SUNIONSTORE $t $k $j -> int
		SDIFFSTORE $t $k $j -> int` + anyCollection, wearing: `
		SADD $k $n -> 1; SPOP $k -> value`},
	{name: "integer-sets", fill: "SADD $k [ $d ] -> int", cases: `
		SISMEMBER $k $d -> 1
		SADD $k $z -> 1; SREM $k $z -> 1
		SINTER $k $j -> array
		SUNIONSTORE $t $k $j -> int
		SORT $k DESC -> some
		sort-by: SORT $k BY weight:* LIMIT 0 10 STORE $t -> int`},
	{name: "sorted-sets", fill: "ZADD $k [ $s $m ] -> int", cases: `
		ZSCORE $k $m -> text
		ZMSCORE $k [ $m ] -> some
		ZRANK $k $m -> int
		ZCARD $k -> int
		ZCOUNT $k $i +inf -> int
		ZRANGE $k $i $e WITHSCORES -> some
		zrange-all: ZRANGE $k 0 -1 -> values
		ZREVRANGEBYSCORE $k $e -inf LIMIT 0 10 -> values
		ZRANDMEMBER $k 3 -> values
		ZSCAN $k 0 -> some
		ZADD $k $s $n -> 1; ZREM $k $n -> 1
		ZADD $k -1 $n -> 1; ZPOPMIN $k -> some
		ZADD $k 1e12 $n -> 1; BZPOPMAX $k 1 -> some
		ZADD $k [ -1 $n ] -> 10; ZMPOP 1 $k MIN COUNT 10 -> some
		ZRANGESTORE $t $k 0 -1 -> int
		ZUNION 2 $k $j WITHSCORES -> some
		ZINTER 2 $k $j -> array
		ZDIFF 2 $k $j -> array
		ZINTERCARD 2 $k $j -> int
		ZUNIONSTORE $t 2 $k $j WEIGHTS 2 0.5 -> int
		ZINTERSTORE $t 2 $k $j AGGREGATE MAX -> int
		ZDIFFSTORE $t 2 $k $j -> int` + anyCollection, wearing: `
		ZADD $k [ -1 $n ] -> 10; ZREMRANGEBYSCORE $k -inf (0 -> int
		ZINCRBY $k $x $m -> text
		ZADD $k $z $n -> 1; ZREMRANGEBYRANK $k 0 0 -> 1`},
	{name: "lexical", fill: "ZADD $k [ 0 $m ] -> int", cases: `
		ZRANGEBYLEX $k $l + LIMIT 0 10 -> values
		ZLEXCOUNT $k - $l -> int`, wearing: `
		ZADD $k 0 ~ -> int; ZREMRANGEBYLEX $k [~ + -> int`},
	{name: "hyperloglog", fill: "PFADD $k [ $f ] -> int", cases: `
		PFADD $k $f -> 0
		PFCOUNT $k -> int
		pfcount-two: PFCOUNT $k $j -> int
		PFMERGE $t $k $j -> ok`, wearing: `
		PFADD $k $g -> int; PFCOUNT $k -> int`},
	{name: "geo", fill: "GEOADD $k [ $x $y $f ] -> int", cases: `
		GEOPOS $k $f -> some
		GEOHASH $k $f -> some
		GEODIST $k [2 $f ] km -> text
		GEOADD $k $x $y $g -> 1; ZREM $k $g -> 1
		GEOSEARCH $k FROMLONLAT $x $y BYRADIUS 3 km ASC WITHDIST -> some
		geosearch-box: GEOSEARCH $k FROMMEMBER $f BYBOX 20 10 km COUNT 10 WITHCOORD -> some
		GEOSEARCHSTORE $t $k FROMMEMBER $f BYRADIUS 5 km -> int`},
	{
		name: "streams", fill: "XADD $k $o kind $f body $v -> text",
		finish: `XGROUP CREATE $k live $ -> ok; XGROUP CREATE $k late 0 -> ok; XREADGROUP GROUP late first STREAMS $k > -> some`, cases: `
		XLEN $k -> int
		XRANGE $k $o + COUNT 10 -> some
		xrange-all: XRANGE $k - + -> some
		XREVRANGE $k + - COUNT 1 -> some
		XREAD COUNT 10 STREAMS $k $i -> some
		XINFO STREAM $k -> some
		XPENDING $k late $o + 10 -> array
		XCLAIM $k late second 0 $o -> array
		XAUTOCLAIM $k late first 0 $o COUNT 5 -> some
		xreadgroup-again: XREADGROUP GROUP late first COUNT 5 STREAMS $k $i -> some
		XACK $k late $o -> int; XCLAIM $k late first 0 $o FORCE JUSTID -> array` + anyCollection, wearing: `
		XADD $k * body $v -> text; XREADGROUP GROUP live first COUNT 1 NOACK STREAMS $k > -> some
		XADD $k * body $v -> text; XDEL $k $o -> int
		XADD $k * body $v -> text; XTRIM $k MAXLEN $c -> int
		XADD $k MAXLEN ~ $c * body $v -> text`},
	{name: "scripts", bare: true, fill: "HSET $k [ $f $v ] -> int", cases: `
		EVAL return(1) 0 -> 1
		FCALL field 1 $k $f -> value
		lua-limiter: EVALSHA @limiter 1 $t -> int
		lua-loop: EVALSHA @loop 0 -> int
		lua-tables: EVALSHA @tables 1 $k -> int
		lua-strings: EVALSHA @strings 0 $f $x -> text
		lua-json: EVALSHA @json 0 $f $d -> text
		lua-msgpack: EVALSHA @msgpack 0 $v $d -> value
		lua-restore: EVALSHA @restore 2 $k $k -> ok`},
	{name: "sessions", bare: true, flat: true, fill: "SET $k $v -> ok", cases: `
		PING -> ok
		ECHO $v -> value
		SELECT 0 -> ok
		TIME -> some
		DBSIZE -> int
		INFO -> text
		CLIENT SETNAME $f -> ok
		CONFIG GET maxclients -> some
		PUBLISH $k $v -> 0
		SUBSCRIBE $u -> some; UNSUBSCRIBE $u -> some
		WATCH $u -> ok; MULTI -> ok; SET $k $v -> ok; EXEC -> some`},
}

// leftOutOfMixes are the cases that Kvrocks refuses, and those that would be all that a mix measures.
var leftOutOfMixes = names{"keys", "info", "lcs", "msetex", "digest", "set+delex", "increx", "touch", "object", "bitop", "dump", "sort-by"}

// widthScripts are loaded before any case runs. @name stands for a script's digest.
var widthScripts = map[string]string{
	"call":    `return redis.call(unpack(ARGV))`,
	"limiter": `local n = redis.call('INCRBY', KEYS[1], 1) if n == 1 then redis.call('PEXPIRE', KEYS[1], 60000) end return n`,
	"loop":    `local sum = 0 for i = 1, 200 do sum = sum + i * i % 7 end return sum`,
	"tables": `local flat, map, n = redis.call('HGETALL', KEYS[1]), {}, 0
		for i = 1, #flat, 2 do map[flat[i]] = flat[i + 1] end
		for _, value in pairs(map) do n = n + #value end return n`,
	"strings": `local parts = {}
		for digits in string.gmatch(ARGV[1] .. ':' .. ARGV[2], '%d+') do table.insert(parts, string.format('%x', tonumber(digits))) end
		return table.concat(parts, '-'):upper()`,
	"json":    `return cjson.decode(cjson.encode({name = ARGV[1], id = tonumber(ARGV[2]), tags = {'a', 'b'}})).name`,
	"msgpack": `return cmsgpack.unpack(cmsgpack.pack({body = ARGV[1], id = tonumber(ARGV[2])})).body`,
	"restore": `return redis.call('RESTORE', KEYS[2], 0, redis.call('DUMP', KEYS[1]), 'REPLACE')`,
}

const widthLibrary = `#!lua name=width
redis.register_function('field', function(keys, args) return redis.call('HGET', keys[1], args[1]) end)`
