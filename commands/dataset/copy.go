package dataset

import "github.com/cairndb/cairn/kv"

// Copy replaces dst, which is open in tx, by the value and deadline of a key in a snapshot of another store.
func Copy(_ *kv.Tx, from, dst kv.Key) error {
	from.CopyTo(dst)
	return nil
}
