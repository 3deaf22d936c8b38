package kv

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"github.com/cairndb/cairn/codec"
)

// patient is a sound store whose rows a test then changes behind its back.
type patient struct {
	*harness
	space uint32
}

func newPatient(t *testing.T) patient {
	h := newHarness(t, Options{})
	h.run(Write, func(tx *Tx) {
		deadline := h.nowMs.Load() + 1000
		keyNamed(tx, "plain").SetString([]byte("value"), NoDeadline)
		keyNamed(tx, "timed").SetString([]byte("value"), deadline)
		keyNamed(tx, "long").SetString(bytes.Repeat([]byte("x"), 40<<10), NoDeadline)
		for i := range 600 {
			member := fmt.Append(nil, "member-", i)
			Set{keyNamed(tx, "set")}.Add(member)
			Set{keyNamed(tx, "twin")}.Add(member)
			ZSet{keyNamed(tx, "zset")}.Put(member, float64(i))
		}
	}, "plain", "timed", "long", "set", "twin", "zset")
	h.chill()
	h.must(h.store.Check())
	return patient{h, h.store.keyspaces()[0].id}
}

// rows returns the stored keys that start with prefix.
func (p patient) rows(prefix []byte) (keys [][]byte) {
	disk{p.store.db}.scan(prefix, nil, nil, func(key, _ []byte) bool {
		keys = append(keys, slices.Concat(prefix, key))
		return true
	})
	return keys
}

func (p patient) get(key []byte) (value []byte) {
	disk{p.store.db}.get(key, nil, func(v []byte) { value = bytes.Clone(v) })
	return value
}

func (p patient) put(key, value []byte) {
	p.must(p.store.db.Set(key, codec.AppendRowValue(nil, nil, value), pebble.NoSync))
}

func (p patient) remove(key []byte) { p.must(p.store.db.Delete(key, pebble.NoSync)) }

func (p patient) key(name string) []byte { return append(codec.KeySection(nil, p.space), name...) }

func (p patient) object(name string) uint64 {
	return codec.DecodeHandle(p.get(p.key(name))[1:]).Object
}

func (p patient) elements(name string, tree uint8) [][]byte {
	return p.rows(codec.ElementSection(nil, p.space, p.object(name), tree))
}

// pack replaces the key "plain" by a packed value of the given keys and values.
func (p patient) pack(form codec.Form, count byte, pairs ...string) {
	payload := []byte{0, count}
	for pair := range slices.Chunk(pairs, 2) {
		payload = codec.AppendRecord(payload, []byte(pair[0]), []byte(pair[1]))
	}
	p.put(p.key("plain"), codec.AppendKeyValue(nil, form, 0, payload))
}

func TestCheckFindsEachKindOfDamage(t *testing.T) {
	score := func(f float64) string { return string(codec.AppendScore(nil, f)) }
	set, zset := codec.Form(KindSet), codec.Form(KindZSet)
	for _, c := range []struct {
		name, want string
		harm       func(p patient)
	}{
		{"a lost key", "has 5 keys, but counts 6", func(p patient) { p.remove(p.key("plain")) }},
		{"an extra key", "has 7 keys, but counts 6", func(p patient) { p.put(p.key("extra"), p.get(p.key("plain"))) }},
		{"a lost deadline", "0 keys with a deadline", func(p patient) { p.put(p.key("timed"), p.get(p.key("plain"))) }},
		{"a lost expiry row", "expiry index", func(p patient) { p.remove(p.rows(codec.ExpirySection(nil, p.space))[0]) }},
		{"a wrong expiry row", "expiry index", func(p patient) {
			p.remove(p.rows(codec.ExpirySection(nil, p.space))[0])
			p.put(codec.AppendTimed(codec.ExpirySection(nil, p.space), 5, []byte("timed")), nil)
		}},
		{"an orphan element", "accounted for", func(p patient) { p.put(append(codec.ElementSection(nil, p.space, 999, 0), 'x'), nil) }},
		{"a flushed keyspace's row", "accounted for", func(p patient) { p.put(append(codec.KeySection(nil, 999), 'x'), nil) }},
		{"a shared object", "one each", func(p patient) {
			set, twin := codec.ObjectPrefix(nil, p.space, p.object("set")), codec.ObjectPrefix(nil, p.space, p.object("twin"))
			if len(p.rows(set)) != len(p.rows(twin)) {
				t.Fatal("the twins differ")
			}
			p.put(p.key("twin"), p.get(p.key("set")))
		}},
		{"a free object id", "still free", func(p patient) {
			p.put(p.key("set"), codec.AppendKeyValue(nil, set|codec.Large, 0, codec.AppendHandle(nil, codec.Handle{Object: 999})))
		}},
		{"a lost member", `key "set"`, func(p patient) { p.remove(p.elements("set", mainTree)[300]) }},
		{"a misplaced member", "its hash puts it", func(p patient) {
			key := p.elements("set", mainTree)[300]
			p.remove(key)
			key[len(key)-1] = '!'
			p.put(key, nil)
		}},
		{"a changed score", "order by score", func(p patient) { p.put(p.elements("zset", mainTree)[7], []byte(score(0.5))) }},
		{"a lost index", "collection is empty", func(p patient) { p.remove(p.rows(codec.NodeSection(nil, p.space, p.object("set"), 0))[0]) }},
		{"a wrong span", `key "zset"`, func(p patient) {
			key := p.rows(codec.NodeSection(nil, p.space, p.object("zset"), orderTree))[0]
			root, nextID := decodeNode(p.get(key))
			root.links[0].Count++
			root.links[1].Count--
			p.put(key, (&tree{root: root, nextID: nextID}).encodeNode(root))
		}},
		{"a lost page", `key "long"`, func(p patient) { p.remove(p.rows(codec.NodeSection(nil, p.space, p.object("long"), 0))[1]) }},
		{"a shortened string", "past its end", func(p patient) {
			h := codec.DecodeHandle(p.get(p.key("long"))[1:])
			h.Length = 100
			p.put(p.key("long"), codec.AppendKeyValue(nil, codec.Form(KindString)|codec.Large, 0, codec.AppendHandle(nil, h)))
		}},
		{"a cut handle", "does not decode", func(p patient) { p.put(p.key("set"), []byte{byte(codec.FieldDeadlines) | byte(KindHash), 1}) }},
		{"an unknown type", "no type 15", func(p patient) { p.put(p.key("plain"), []byte{15}) }},
		{"a wrong packed count", "but counts 3", func(p patient) { p.pack(set, 3, "a", "", "b", "") }},
		{"a repeated member", "twice", func(p patient) { p.pack(set, 2, "a", "", "a", "") }},
		{"unsorted integers", "out of order", func(p patient) { p.pack(set|codec.Integers, 2, "10", "", "9", "") }},
		{"unsorted scores", "out of order", func(p patient) { p.pack(zset, 2, "a", score(2), "b", score(1)) }},
		{"a NaN", "not a number", func(p patient) { p.pack(zset, 1, "a", score(math.NaN())) }},
		{"an unindexed field deadline", "before its hash is due", func(p patient) { p.pack(codec.Form(KindHash), 1, "f", "\x05v") }},
	} {
		t.Run(c.name, func(t *testing.T) {
			p := newPatient(t)
			c.harm(p)
			if err := p.store.Check(); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}

func TestCheckNamesEveryDamagedKey(t *testing.T) {
	p := newPatient(t)
	p.remove(p.elements("set", mainTree)[0])
	p.remove(p.elements("zset", orderTree)[599])
	if err := fmt.Sprint(p.store.Check()); !strings.Contains(err, `"set"`) || !strings.Contains(err, `"zset"`) || strings.Contains(err, `"twin"`) {
		t.Error(err)
	}
}

func TestCheckCanBeCalledOff(t *testing.T) {
	p := newPatient(t)
	ctx, cancel := context.WithCancel(t.Context())
	if err := p.store.CheckRows(ctx, func(_, _ int64) { cancel() }); err != context.Canceled {
		t.Errorf("got %v", err)
	}
}
