//go:build linux

package main

import "math"

// workload is a steady mix of commands over data that fits in memory.
type workload struct {
	name  string
	group group
	// plan sizes the workload to n keys or elements. fill is run count times
	// before the clock starts.
	plan func(n int) (count int, fill, next step)
}

// group is a table of the hot suite.
type group uint8

const (
	coreTypes group = iota
	otherFamilies
	applications
	singleCommands
	unpipelined
)

var workloads = []workload{
	{"strings", coreTypes, stringMix(setString, getString)},
	{"counters", coreTypes, counters},
	{"hashes", coreTypes, hashes},
	{"sets", coreTypes, sets},
	{"list-queue", coreTypes, listQueue},
	{"leaderboard", coreTypes, leaderboard},
	{"delay-queue", coreTypes, delayQueue},

	{"bitmaps", otherFamilies, bitmaps},
	{"hyperloglog", otherFamilies, hyperLogLog},
	{"geo", otherFamilies, geo},
	{"field-expiry", otherFamilies, fieldExpiry},
	{"sort", otherFamilies, sorting},
	{"lcs", otherFamilies, lcs},
	{"float-counters", otherFamilies, floatCounters},
	{"redis8-strings", otherFamilies, redis8Strings},

	{"multi", applications, transfers},
	{"script", applications, rateLimiter},
	{"stream-group", applications, streamGroup},
	{blockingQueueName, applications, blockingQueue},
	{fanOutName, applications, fanOut},

	{"set", singleCommands, stringMix(setString)},
	{"get", singleCommands, stringMix(getString)},
	{"zrevrank", singleCommands, ranks},

	{"unpipelined-set", unpipelined, stringMix(setString)},
	{"unpipelined-get", unpipelined, stringMix(getString)},
}

// version picks a value for a slot. It differs from write to write, because
// servers may skip a write that changes nothing.
func (c *conn) version(slot, slots int) *conn { return c.value(slot + slots*c.below(100)) }

func setString(c *conn, k, n int) { c.word("SET").name("key:", k).version(k, n).expect(status) }
func getString(c *conn, k, n int) { c.word("GET").name("key:", k).expect(valueModulo(k, n)) }

// stringMix takes the commands in turn, each on a random key.
func stringMix(commands ...func(c *conn, k, n int)) func(int) (int, step, step) {
	return func(n int) (int, step, step) {
		const perFill = 20
		fill := func(c *conn, i int) {
			c.word("MSET")
			for k := i * perFill; k < (i+1)*perFill; k++ {
				c.name("key:", k).version(k, n)
			}
			c.expect(status)
		}
		return n/perFill + 1, fill, func(c *conn, _ int) { commands[c.turn%len(commands)](c, c.below(n), n) }
	}
}

// zeroCounters is the fill of n counters.
func zeroCounters(n int) (int, step) {
	const perFill = 20
	return n/perFill + 1, func(c *conn, i int) {
		c.word("MSET")
		for k := range perFill {
			c.name("counter:", i*perFill+k).word("0")
		}
		c.expect(status)
	}
}

func counters(n int) (int, step, step) {
	count, fill := zeroCounters(n)
	return count, fill, func(c *conn, _ int) { c.word("INCR").name("counter:", c.below(n)).expect(positive) }
}

func floatCounters(n int) (int, step, step) {
	count, fill := zeroCounters(n)
	return count, fill, func(c *conn, _ int) {
		c.word("INCRBYFLOAT").name("counter:", c.below(n)).word("0.1").expect(anyText)
	}
}

// fillCollections is the fill that gives collection i the elements
// [i*each, (i+1)*each).
func fillCollections(command, prefix string, each int, element func(c *conn, id int)) step {
	return func(c *conn, i int) {
		c.word(command).name(prefix, i)
		for id := i * each; id < (i+1)*each; id++ {
			element(c, id)
		}
		c.expect(integer(each))
	}
}

const hashFields = 10

func (c *conn) hashOf(id int) *conn        { return c.name("hash:", id/hashFields) }
func (c *conn) field(id int) *conn         { return c.name("f", id%hashFields) }
func (c *conn) fieldValue(id, n int) *conn { return c.field(id).version(id, n) }

func fillHashes(n int) step {
	return fillCollections("HSET", "hash:", hashFields, func(c *conn, id int) { c.fieldValue(id, n) })
}

func hashes(n int) (int, step, step) {
	return n / hashFields, fillHashes(n), func(c *conn, _ int) {
		if id := c.below(n); c.turn%2 == 0 {
			c.word("HSET").hashOf(id).fieldValue(id, n).expect(integer(0))
		} else {
			c.word("HGET").hashOf(id).field(id).expect(valueModulo(id, n))
		}
	}
}

func fieldExpiry(n int) (int, step, step) {
	return n / hashFields, fillHashes(n), func(c *conn, _ int) {
		switch id := c.below(n); c.turn % 4 {
		case 0:
			c.word("HEXPIRE").hashOf(id).words("3600 FIELDS 1").field(id).expect(arrayOf(1))
		case 1:
			c.word("HSETEX").hashOf(id).words("EX 3600 FIELDS 1").fieldValue(id, n).expect(integer(1))
		case 2:
			c.word("HGETEX").hashOf(id).words("EX 3600 FIELDS 1").field(id).expect(arrayOf(1))
		default:
			c.word("HGET").hashOf(id).field(id).expect(valueModulo(id, n))
		}
	}
}

// sets adds and removes the members with odd ids, and looks for those with even ones.
func sets(n int) (int, step, step) {
	const members = 1000
	fill := fillCollections("SADD", "set:", members, func(c *conn, id int) { c.name("member:", id) })
	return n / members, fill, func(c *conn, _ int) {
		switch id := c.below(n); c.turn % 4 {
		case 0:
			c.word("SADD").name("set:", id/members).name("member:", id|1).expect(zeroOne)
		case 2:
			c.word("SREM").name("set:", id/members).name("member:", id|1).expect(zeroOne)
		default:
			c.word("SISMEMBER").name("set:", id/members).name("member:", id&^1).expect(integer(1))
		}
	}
}

// queues is how many queues all connections share. A connection takes from the
// queue that it has just added to, so backlogs keep their length.
const queues = 10

func listQueue(n int) (int, step, step) {
	fill := fillCollections("LPUSH", "queue:", n/queues, func(c *conn, id int) { c.value(id) })
	return queues, fill, func(c *conn, i int) {
		if queue := c.turn / 2 % queues; c.turn%2 == 0 {
			c.word("LPUSH").name("queue:", queue).value(n + i).expect(positive)
		} else {
			c.word("RPOP").name("queue:", queue).expect(anyValue)
		}
	}
}

// delayQueue schedules a job at a random time ahead, looks at the next job that
// is due, and takes it. Time advances by one with each job.
func delayQueue(n int) (int, step, step) {
	fill := fillCollections("ZADD", "delayed:", n/queues, func(c *conn, id int) { c.number(c.below(n)).name("job:", id) })
	now := 0
	return queues, fill, func(c *conn, _ int) {
		switch queue := c.turn / 3 % queues; c.turn % 3 {
		case 0:
			now++
			c.word("ZADD").name("delayed:", queue).number(now+c.below(2*n)).name("job:", n+now).expect(integer(1))
		case 1:
			c.word("ZRANGEBYSCORE").name("delayed:", queue).word("-inf").number(now).words("LIMIT 0 1").expect(want{formArray, 0, 1})
		default:
			c.word("ZPOPMIN").name("delayed:", queue).expect(arrayOf(2))
		}
	}
}

func fillBoards(players int) step {
	return fillCollections("ZADD", "board:", players, func(c *conn, id int) { c.number(c.below(100_000)).name("player:", id) })
}

func leaderboard(n int) (int, step, step) {
	const boards = 10
	players := n / boards
	return boards, fillBoards(players), func(c *conn, _ int) {
		switch id := c.below(n); c.turn % 4 {
		case 1:
			c.word("ZSCORE").name("board:", id/players).name("player:", id).expect(anyText)
		case 3:
			c.word("ZREVRANGE").name("board:", id/players).words("0 9 WITHSCORES").expect(arrayOf(20))
		default:
			c.word("ZINCRBY").name("board:", id/players).number(1+c.below(1000)).name("player:", id).expect(anyText)
		}
	}
}

func ranks(n int) (int, step, step) {
	const players = 1000
	return n / players, fillBoards(players), func(c *conn, _ int) {
		id := c.below(n)
		c.word("ZREVRANK").name("board:", id/players).name("player:", id).expect(between(0, players-1))
	}
}

func bitmaps(n int) (int, step, step) {
	const bits = 1 << 16
	keys := n / 100
	fill := func(c *conn, i int) {
		c.word("SETBIT").name("bitmap:", i).number(bits - 1).word("1").expect(integer(0))
	}
	return keys, fill, func(c *conn, _ int) {
		switch key := c.below(keys); c.turn % 8 {
		case 0, 2, 4:
			c.word("SETBIT").name("bitmap:", key).number(c.below(bits - 1)).number(c.below(2)).expect(zeroOne)
		case 6:
			c.word("BITFIELD").name("bitmap:", key).words("INCRBY u8").number(8 * c.below(bits/8-1)).word("1").expect(arrayOf(1))
		case 7:
			c.word("BITCOUNT").name("bitmap:", key).expect(between(1, bits))
		default:
			c.word("GETBIT").name("bitmap:", key).number(c.below(bits)).expect(zeroOne)
		}
	}
}

// hyperLogLog starts every other counter dense. The rest start sparse.
func hyperLogLog(n int) (int, step, step) {
	keys := n / 1000
	fill := func(c *conn, i int) {
		c.word("PFADD").name("visitors:", i)
		for id := range 10 + i%2*4000 {
			c.name("user:", id)
		}
		c.expect(integer(1))
	}
	return keys, fill, func(c *conn, _ int) {
		if key := c.below(keys); c.turn%16 == 15 {
			c.word("PFCOUNT").name("visitors:", key).expect(positive)
		} else {
			c.word("PFADD").name("visitors:", key).name("user:", c.below(1e9)).expect(zeroOne)
		}
	}
}

// geo spreads places over a square sized so that a search finds about ten.
func geo(n int) (int, step, step) {
	const perFill = 100
	side := int(math.Sqrt(float64(n)) * 5000) // millionths of a degree
	place := func(c *conn) *conn { return c.millionths(c.below(side)).millionths(c.below(side)) }
	fill := func(c *conn, i int) {
		c.words("GEOADD places")
		for id := range perFill {
			place(c).name("place:", i*perFill+id)
		}
		c.expect(integer(perFill))
	}
	return n / perFill, fill, func(c *conn, _ int) {
		switch id := c.below(n); c.turn % 4 {
		case 0:
			place(c.words("GEOADD places")).name("place:", id).expect(integer(0))
		case 1:
			c.words("GEOPOS places").name("place:", id).expect(arrayOf(1))
		case 2:
			c.words("GEODIST places").name("place:", id).name("place:", c.below(n)).expect(anyText)
		default:
			place(c.words("GEOSEARCH places FROMLONLAT")).words("BYRADIUS 1 km ASC").expect(anyArray)
		}
	}
}

func sorting(n int) (int, step, step) {
	const elements = 100
	fill := fillCollections("RPUSH", "list:", elements, func(c *conn, _ int) { c.number(c.below(1e6)) })
	return n / elements, fill, func(c *conn, _ int) {
		c.word("SORT").name("list:", c.below(n/elements)).words("LIMIT 0 10").expect(arrayOf(10))
	}
}

func lcs(n int) (int, step, step) {
	n /= 100
	count, fill, _ := stringMix(getString)(n)
	return count, fill, func(c *conn, _ int) {
		c.word("LCS").name("key:", c.below(n)).name("key:", c.below(n)).word("LEN").expect(between(0, c.values.size))
	}
}

func redis8Strings(n int) (int, step, step) {
	count, fill, _ := stringMix(getString)(n)
	return count, fill, func(c *conn, _ int) {
		switch k := c.below(n); c.turn % 4 {
		case 0:
			c.words("MSETEX 1").name("key:", k).version(k, n).words("EX 3600").expect(integer(1))
		case 1:
			c.word("DIGEST").name("key:", k).expect(anyText)
		case 2:
			c.word("SET").name("key:", k).version(k, n).words("IFNE other").expect(status)
		default:
			c.word("INCREX").name("counter:", k).words("EX 3600").expect(arrayOf(2))
		}
	}
}
