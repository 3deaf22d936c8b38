package simtest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

const databases = 2

// key is a name in a database. The name's first letter gives its type.
type key struct {
	db   int
	name string
}

// value is what the model holds for a key. Once stored it is never changed, so
// that copies of the model can share it.
type value struct {
	text           string
	items          []string
	members        map[string]int // a hash's values, a sorted set's scores, or a set
	fieldDeadlines map[string]int64
	deadline       int64
}

type model map[key]value

// get returns a copy of the key's value to change.
func (m model) get(k key) value {
	v := m[k]
	v.items = slices.Clone(v.items)
	v.members, v.fieldDeadlines = cloneOrMake(v.members), cloneOrMake(v.fieldDeadlines)
	return v
}

func cloneOrMake[V int | int64](m map[string]V) map[string]V {
	if m == nil {
		return map[string]V{}
	}
	return maps.Clone(m)
}

func (m model) has(k key) bool {
	_, ok := m[k]
	return ok
}

// put stores v, or deletes the key if v is empty. The workload makes no empty strings.
func (m model) put(k key, v value) {
	if m[k] = v; v.text == "" && len(v.items) == 0 && len(v.members) == 0 {
		delete(m, k)
	}
}

// at returns a copy of the model without what has lapsed by now.
func (m model) at(nowMs int64) model {
	live := maps.Clone(m)
	for k, v := range m {
		for field, deadline := range v.fieldDeadlines {
			if deadline < nowMs {
				changed := live.get(k)
				changed.remove(field)
				live.put(k, changed)
			}
		}
		if v.deadline != 0 && v.deadline < nowMs {
			delete(live, k)
		}
	}
	return live
}

func (v value) remove(members ...string) (removed int) {
	before := len(v.members)
	for _, member := range members {
		delete(v.members, member)
		delete(v.fieldDeadlines, member)
	}
	return before - len(v.members)
}

// ranked returns the members by score, then by name.
func (v value) ranked() []string {
	return slices.SortedFunc(maps.Keys(v.members), func(a, b string) int {
		return cmp.Or(v.members[a]-v.members[b], strings.Compare(a, b))
	})
}

func (v value) withScores(members []string) (flat []string) {
	for _, member := range members {
		flat = append(flat, member, strconv.Itoa(v.members[member]))
	}
	return flat
}

// differences describes the keys in which two models differ.
func differences(got, want model) (lines []string) {
	all := maps.Clone(got)
	maps.Copy(all, want)
	for k := range all {
		g, w := got[k], want[k]
		if g.text != w.text || g.deadline != w.deadline || !slices.Equal(g.items, w.items) ||
			!maps.Equal(g.members, w.members) || !maps.Equal(g.fieldDeadlines, w.fieldDeadlines) {
			lines = append(lines, fmt.Sprintf("key %v:\n  got  %.600s\n  want %.600s", k, fmt.Sprint(g), fmt.Sprint(w)))
		}
	}
	return lines
}

// dump reads all of a server's data into a model.
func dump(do func(args ...string) []string) model {
	m := model{}
	number := func(text string) int {
		n, _ := strconv.Atoi(text) // Anything else shows as a difference.
		return n
	}
	for db := range databases {
		do("SELECT", strconv.Itoa(db))
		for _, name := range do("KEYS", "*") {
			v := m.get(key{db, name})
			v.deadline = max(0, int64(number(do("PEXPIRETIME", name)[0])))
			switch name[0] {
			case 's':
				v.text = do("GET", name)[0]
			case 'l':
				v.items = do("LRANGE", name, "0", "-1")
			case 'e':
				for _, member := range do("SMEMBERS", name) {
					v.members[member] = 0
				}
			case 'z':
				for pair := range slices.Chunk(do("ZRANGE", name, "0", "-1", "WITHSCORES"), 2) {
					v.members[pair[0]] = number(pair[1])
				}
			case 'h':
				for pair := range slices.Chunk(do("HGETALL", name), 2) {
					v.members[pair[0]] = number(pair[1])
					if deadline := number(do("HPEXPIRETIME", name, "FIELDS", "1", pair[0])[0]); deadline > 0 {
						v.fieldDeadlines[pair[0]] = int64(deadline)
					}
				}
			}
			// As in Redis, KEYS lists a hash whose fields have all lapsed until it is reclaimed.
			if name[0] != 'h' || len(v.members) > 0 {
				m[key{db, name}] = v
			}
		}
	}
	return m
}
