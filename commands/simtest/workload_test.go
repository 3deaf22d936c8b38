package simtest

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// tickMs divides every reading of the clock. Deadlines fall between ticks.
const tickMs = 10

// workload draws commands, and applies them to a model.
type workload struct {
	*rand.Rand
	universe int // distinct members
	db       int
	nowMs    int64
}

// command is a command with the scalars of its reply. A null is "".
type command struct {
	args, want []string
	opening    [][]string // MULTI and the commands that it queues, if args is EXEC
	legs       []key      // what each command of a transfer changes
}

func call(want []string, args ...string) command { return command{args: args, want: want} }

var (
	itoa = strconv.Itoa
	ok   = []string{"OK"}
)

func integer(n int) []string { return []string{itoa(n)} }

func boolean(b bool) []string {
	if b {
		return integer(1)
	}
	return integer(0)
}

func (w *workload) key(letter byte) key { return key{w.db, string(letter) + itoa(w.IntN(3))} }
func (w *workload) lifetimeMs() int     { return tickMs*w.IntN(300) + tickMs/2 }

func (w *workload) member() string {
	i := w.IntN(w.universe)
	if i%50 == 3 {
		return strings.Repeat("long", 600) + itoa(i)
	}
	return "m" + itoa(i)
}

func (w *workload) members() []string {
	members := make([]string, 1+w.IntN([]int{3, 3, 3, w.universe}[w.IntN(4)]))
	for i := range members {
		members[i] = w.member()
	}
	return members
}

func (w *workload) text() string {
	return strings.Repeat(itoa(w.IntN(1000)), 1+w.IntN([]int{3, 3, 30, 30_000}[w.IntN(4)]))
}

// next changes m as the command that it returns will change the server.
func (w *workload) next(m model) command {
	const letters = "slhez"
	i := w.IntN(len(letters))
	k := w.key(letters[i])
	if w.IntN(6) == 0 {
		return w.onKey(m, k)
	}
	v := m.get(k)
	c := []func(model, key, *value) command{w.onString, w.onList, w.onHash, w.onSet, w.onSortedSet}[i](m, k, &v)
	m.put(k, v)
	return c
}

func (w *workload) onKey(m model, k key) command {
	v, exists := m[k]
	other, elsewhere := w.key(k.name[0]), key{1 - k.db, k.name}
	switch n := w.IntN(40); {
	case n == 0:
		maps.DeleteFunc(m, func(k key, _ value) bool { return k.db == w.db })
		return call(ok, "FLUSHDB")
	case n == 1:
		before := maps.Clone(m)
		clear(m)
		for k, v := range before {
			m[key{1 - k.db, k.name}] = v
		}
		return call(ok, "SWAPDB", "0", "1")
	case n < 5:
		w.db = w.IntN(databases)
		return call(ok, "SELECT", itoa(w.db))
	case n < 10 && exists:
		delete(m, k)
		m[other] = v
		return call(ok, "RENAME", k.name, other.name)
	case n < 15 && exists && other != k:
		m[other] = v
		return call(integer(1), "COPY", k.name, other.name, "REPLACE")
	case n < 19 && exists && !m.has(elsewhere):
		delete(m, k)
		m[elsewhere] = v
		return call(integer(1), "MOVE", k.name, itoa(elsewhere.db))
	case n < 24:
		delete(m, k)
		return call(boolean(exists), "DEL", k.name)
	case n < 29:
		had := v.deadline != 0
		v.deadline = 0
		m.put(k, v)
		return call(boolean(had), "PERSIST", k.name)
	}
	lifetime := w.lifetimeMs()
	v.deadline = w.nowMs + int64(lifetime)
	m.put(k, v)
	return call(boolean(exists), "PEXPIRE", k.name, itoa(lifetime))
}

func (w *workload) onString(m model, k key, v *value) command {
	text, old := w.text(), v.text
	switch w.IntN(6) {
	case 0:
		lifetime := w.lifetimeMs()
		*v = value{text: text, deadline: w.nowMs + int64(lifetime)}
		return call([]string{old}, "SET", k.name, text, "PX", itoa(lifetime), "GET")
	case 1:
		other := w.key('s')
		m[other], *v = value{text: "first"}, value{text: text}
		return call(ok, "MSET", other.name, "first", k.name, text)
	case 2:
		v.text += text
		return call(integer(len(v.text)), "APPEND", k.name, text)
	case 3:
		at := w.IntN(len(old) + 100)
		old += strings.Repeat("\x00", max(0, at+len(text)-len(old)))
		v.text = old[:at] + text + old[at+len(text):]
		return call(integer(len(v.text)), "SETRANGE", k.name, itoa(at), text)
	case 4:
		*v = value{}
		return call([]string{old}, "GETDEL", k.name)
	}
	return call([]string{old}, "GET", k.name)
}

func (w *workload) onList(m model, k key, v *value) command {
	n, item := len(v.items), w.member()
	if n == 0 || n < 2*w.universe && w.IntN(3) == 0 {
		items := w.members()
		v.items = append(v.items, items...)
		return call(integer(len(v.items)), append([]string{"RPUSH", k.name}, items...)...)
	}
	i, other := w.IntN(n), w.key('l')
	switch w.IntN(8) {
	case 0:
		popped := v.items[:min(n, 1+i%5)]
		v.items = v.items[len(popped):]
		return call(popped, "LPOP", k.name, itoa(len(popped)))
	case 1:
		pivot := v.items[i]
		v.items = slices.Insert(v.items, slices.Index(v.items, pivot), item)
		return call(integer(n+1), "LINSERT", k.name, "BEFORE", pivot, item)
	case 2:
		v.items[i] = item
		return call(ok, "LSET", k.name, itoa(i), item)
	case 3:
		v.items = slices.DeleteFunc(v.items, func(s string) bool { return s == item })
		return call(integer(n-len(v.items)), "LREM", k.name, "0", item)
	case 4:
		v.items = v.items[i/4 : n-i/3]
		return call(ok, "LTRIM", k.name, itoa(i/4), itoa(n-i/3-1))
	case 5, 6:
		item, v.items = v.items[n-1], v.items[:n-1]
		m.put(k, *v)
		target := m.get(other)
		if other == k {
			target = *v
		}
		target.items = slices.Concat([]string{item}, target.items)
		m.put(other, target)
		*v = m[k]
		return call([]string{item}, "LMOVE", k.name, other.name, "RIGHT", "LEFT")
	}
	return call(v.items[i:], "LRANGE", k.name, itoa(i), "-1")
}

func (w *workload) onHash(_ model, k key, v *value) command {
	fields, before := w.members(), len(v.members)
	switch field := fields[0]; w.IntN(6) {
	case 0:
		return call(integer(v.remove(fields...)), append([]string{"HDEL", k.name}, fields...)...)
	case 1:
		v.members[field] += 7
		return call(integer(v.members[field]), "HINCRBY", k.name, field, "7")
	case 2:
		lifetime := w.lifetimeMs()
		c := call(nil, append([]string{"HPEXPIRE", k.name, itoa(lifetime), "FIELDS", itoa(len(fields))}, fields...)...)
		for _, field := range fields {
			c.want = append(c.want, "-2")
			if _, exists := v.members[field]; exists {
				v.fieldDeadlines[field], c.want[len(c.want)-1] = w.nowMs+int64(lifetime), "1"
			}
		}
		return c
	case 3:
		return call(integer(before), "HLEN", k.name)
	}
	args := []string{"HSET", k.name}
	for _, field := range fields {
		v.remove(field)
		v.members[field] = w.IntN(1000)
		args = append(args, field, itoa(v.members[field]))
	}
	return call(integer(len(v.members)-before), args...)
}

func (w *workload) onSet(m model, k key, v *value) command {
	members, before := w.members(), len(v.members)
	a, b := w.key('e'), w.key('e')
	_, present := v.members[members[0]]
	switch n := w.IntN(7); {
	case n == 0:
		return call(integer(v.remove(members...)), append([]string{"SREM", k.name}, members...)...)
	case n == 1:
		*v = value{members: m.get(a).members}
		maps.Copy(v.members, m[b].members)
		return call(integer(len(v.members)), "SUNIONSTORE", k.name, a.name, b.name)
	case n == 2 && present && a != k:
		target := m.get(a)
		target.members[members[0]] = 0
		m.put(a, target)
		return call(integer(v.remove(members[0])), "SMOVE", k.name, a.name, members[0])
	case n < 4:
		return call(boolean(present), "SISMEMBER", k.name, members[0])
	}
	for _, member := range members {
		v.members[member] = 0
	}
	return call(integer(len(v.members)-before), append([]string{"SADD", k.name}, members...)...)
}

func (w *workload) onSortedSet(_ model, k key, v *value) command {
	members, ranked := w.members(), v.ranked()
	from := w.IntN(len(ranked) + 1)
	to := min(len(ranked), from+1+w.IntN(1+len(ranked)/2))
	switch n := w.IntN(9); {
	case n == 0:
		return call(integer(v.remove(members...)), append([]string{"ZREM", k.name}, members...)...)
	case n == 1:
		v.members[members[0]] += 5
		return call(integer(v.members[members[0]]), "ZINCRBY", k.name, "5", members[0])
	case n == 2:
		popped := ranked[:min(3, len(ranked))]
		want := v.withScores(popped)
		v.remove(popped...)
		return call(want, "ZPOPMIN", k.name, "3")
	case n == 3 && from < to:
		return call(integer(v.remove(ranked[from:to]...)), "ZREMRANGEBYRANK", k.name, itoa(from), itoa(to-1))
	case n == 4 && from < to:
		return call(integer(from), "ZRANK", k.name, ranked[from])
	case n == 5 && from < to:
		return call(v.withScores(ranked[from:to]), "ZRANGE", k.name, itoa(from), itoa(to-1), "WITHSCORES")
	}
	args := []string{"ZADD", k.name}
	for _, member := range members {
		v.members[member] = w.IntN(100) - 50
		args = append(args, itoa(v.members[member]), member)
	}
	return call(integer(len(v.members)-len(ranked)), args...)
}
