package resptest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// Contents is all that a server holds, as facts such as `db0 "cart" type`.
// It leaves out what depends on a server's internals, so Cairn's, Redis's and
// Valkey's can be compared.
type Contents map[string]string

// maxDifferences is how many differences Diff spells out.
const maxDifferences = 10

// streamNoise are the fields of XINFO that tell of a server's layout, or of
// when a consumer last polled, which no log records.
var streamNoise = []string{"radix-tree-keys", "radix-tree-nodes", "seen-time", "active-time"}

// streamDefaults are fields of XINFO that only newer servers have, with the
// values that mean the same as their absence.
var streamDefaults = map[string]string{
	"idmp-duration": "100", "idmp-maxsize": "100", "pids-tracked": "0", "iids-tracked": "0",
	"iids-added": "0", "iids-duplicates": "0", "nacked-count": "0",
}

// Unlogged are the facts that no command can set, so that an AOF does not hold them. They are for Without.
var Unlogged = []string{" iids-added", " iids-duplicates"}

// ReadContents reads every database, key, deadline, stream group and function
// library of a server that nobody is writing to. It speaks RESP2, and leaves
// database 0 selected.
func ReadContents(server Doer) (Contents, error) {
	r := &contentsReader{server: server, facts: Contents{}}
	for line := range strings.Lines(r.do("INFO", "keyspace").Text) {
		if db, _, ok := strings.Cut(line, ":keys="); ok {
			r.do("SELECT", strings.TrimPrefix(db, "db"))
			for _, key := range r.do("KEYS", "*").Leaves() {
				r.key(db+" "+Quote(key), key)
			}
		}
	}
	r.do("SELECT", "0")
	for _, library := range r.do("FUNCTION", "LIST", "WITHCODE").Items {
		fields := fieldsOf(library)
		r.facts["library "+Quote(fields["library_name"].Text)] = fields["library_code"].Text
	}
	return r.facts, r.err
}

// Without returns the facts whose names end in none of the suffixes.
func (c Contents) Without(suffixes ...string) Contents {
	rest := maps.Clone(c)
	maps.DeleteFunc(rest, func(name, _ string) bool {
		return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
	})
	return rest
}

// Diff returns nil if c and want are equal, and else their first differences.
func (c Contents) Diff(want Contents) error {
	all := maps.Clone(c)
	maps.Copy(all, want)
	var differences []error
	for _, name := range slices.Sorted(maps.Keys(all)) {
		got, have := c[name]
		wanted, should := want[name]
		if got == wanted && have == should {
			continue
		}
		if len(differences) == maxDifferences {
			return errors.Join(append(differences, errors.New("and more"))...)
		}
		at := 0
		for at < min(len(got), len(wanted)) && got[at] == wanted[at] {
			at++
		}
		differences = append(differences, fmt.Errorf("%.200s: got %s, want %s", name, excerpt(got, at, have), excerpt(wanted, at, should)))
	}
	return errors.Join(differences...)
}

func excerpt(fact string, at int, present bool) string {
	if !present {
		return "nothing"
	}
	const margin = 60
	return fmt.Sprintf("%q", fact[max(0, at-margin):min(len(fact), at+margin)])
}

// MustReadContents is ReadContents for a test, which fails on an error.
func MustReadContents(t testing.TB, server Doer) Contents {
	t.Helper()
	contents, err := ReadContents(server)
	if err != nil {
		t.Fatal(err)
	}
	return contents
}

// SameContents fails the test unless two servers hold the same data.
func SameContents(t testing.TB, got, want Doer) {
	t.Helper()
	if err := MustReadContents(t, got).Diff(MustReadContents(t, want)); err != nil {
		t.Errorf("the contents differ:\n%v", err)
	}
}

// contentsReader keeps its first error, and asks nothing after it.
type contentsReader struct {
	server Doer
	facts  Contents
	err    error
}

func (r *contentsReader) try(args ...string) (reply Value) {
	if r.err == nil {
		reply, r.err = r.server.Do(args...)
	}
	return reply
}

func (r *contentsReader) do(args ...string) Value {
	reply := r.try(args...)
	if reply.Kind == Error {
		r.err = fmt.Errorf("%.200s: %s", Join(args), reply.Text)
	}
	return reply
}

func (r *contentsReader) key(name, key string) {
	kind := r.do("TYPE", key).Text
	r.facts[name+" type"] = kind
	r.facts[name+" deadline"] = r.do("PEXPIRETIME", key).Text
	switch kind {
	case "string":
		r.facts[name+" value"] = r.do("GET", key).Text
	case "list":
		r.facts[name+" value"] = Join(r.do("LRANGE", key, "0", "-1").Leaves())
	case "set":
		r.facts[name+" value"] = Join(r.do("SMEMBERS", key).Sorted(1).Leaves())
	case "zset":
		r.facts[name+" value"] = Join(plainScores(r.do("ZRANGE", key, "0", "-1", "WITHSCORES").Leaves()))
	case "hash":
		r.hash(name, key)
	case "stream":
		r.stream(name, r.do("XINFO", "STREAM", key, "FULL", "COUNT", "0"))
	}
}

// plainScores respells the scores among members, since servers print them differently.
func plainScores(pairs []string) []string {
	for i := 1; i < len(pairs); i += 2 {
		if score, err := strconv.ParseFloat(pairs[i], 64); err == nil {
			pairs[i] = strconv.FormatFloat(score+0, 'g', -1, 64)
		}
	}
	return pairs
}

func (r *contentsReader) hash(name, key string) {
	pairs := r.do("HGETALL", key).Sorted(2).Leaves()
	r.facts[name+" value"] = Join(pairs)
	ask := []string{"HPEXPIRETIME", key, "FIELDS", strconv.Itoa(len(pairs) / 2)}
	for i := 0; i < len(pairs); i += 2 {
		ask = append(ask, pairs[i])
	}
	// A server without the command has no field deadlines.
	for i, deadline := range r.try(ask...).Items {
		if deadline.Text != "-1" {
			r.facts[name+" field "+Quote(pairs[2*i])+" deadline"] = deadline.Text
		}
	}
}

// stream records the fields of a stream, of a group or of a consumer.
func (r *contentsReader) stream(name string, info Value) {
	for field, value := range fieldsOf(info) {
		absent, optional := streamDefaults[field]
		switch {
		case field == "groups" || field == "consumers":
			for _, part := range value.Items {
				r.stream(name+" "+strings.TrimSuffix(field, "s")+" "+Quote(fieldsOf(part)["name"].Text), part)
			}
		case slices.Contains(streamNoise, field), optional && value.Text == absent:
		case field == "recorded-first-entry-id" && fieldsOf(info)["length"].Text == "0": // It depends on how the stream was loaded.
		default:
			r.facts[name+" "+field] = Join(value.Leaves())
		}
	}
}

func fieldsOf(v Value) map[string]Value {
	fields := map[string]Value{}
	for i := 0; i+1 < len(v.Items); i += 2 {
		fields[v.Items[i].Text] = v.Items[i+1]
	}
	return fields
}
