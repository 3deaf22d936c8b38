package dataset

import (
	"slices"

	"github.com/cairndb/cairn/compat/glob"
	"github.com/cairndb/cairn/compat/slot"
	"github.com/cairndb/cairn/kv"
)

// Filter picks keys. The zero Filter picks all.
type Filter struct {
	DBs      []int     // empty for all
	Patterns []string  // globs, of which a key must match one. Empty for all
	Slots    *slot.Set // nil for all
}

// ByName reports whether the filter may pick some of a database's keys and not others.
func (f Filter) ByName() bool { return len(f.Patterns) > 0 || f.Slots != nil }

// HasDB reports whether the filter picks any key of a database.
func (f Filter) HasDB(db int) bool { return len(f.DBs) == 0 || slices.Contains(f.DBs, db) }

// Has reports whether the filter picks a key.
func (f Filter) Has(db int, name []byte) bool {
	return f.HasDB(db) && (f.Slots == nil || f.Slots.Has(slot.Of(name))) && (len(f.Patterns) == 0 ||
		slices.ContainsFunc(f.Patterns, func(pattern string) bool { return glob.Match([]byte(pattern), name) }))
}

// Each visits the keys that the filter picks, lapsed ones too, by database and then in the store's order.
func (f Filter) Each(sn *kv.Snapshot, visit func(db int, name []byte, k kv.Key) error) error {
	prefix := f.prefix()
	for db := range sn.Databases() {
		if keys, _ := sn.Size(db); keys == 0 || !f.HasDB(db) {
			continue
		}
		err := sn.Each(db, prefix, func(name []byte, k kv.Key) error {
			if !f.Has(db, name) {
				return nil
			}
			return visit(db, name, k)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// prefix is what every key that the filter picks starts with.
func (f Filter) prefix() (common []byte) {
	for i, pattern := range f.Patterns {
		prefix := glob.Prefix([]byte(pattern))
		n := 0
		for n < len(prefix) && (i == 0 || n < len(common) && common[n] == prefix[n]) {
			n++
		}
		common = prefix[:n]
	}
	return common
}
