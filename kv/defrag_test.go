package kv

import "testing"

func TestMovedEntriesKeepTheirValuesAndTakeWrites(t *testing.T) {
	h := newFilledHarness(t)
	move := func() {
		for i := range h.store.stripes {
			h.store.withStripe(i, h.store.moveEntries)
		}
	}
	move()
	putString(t, h.tx, "a", "two")
	h.must(h.store.Checkpoint())
	move()
	putString(t, h.tx, "a", "three")
	move()
	putString(t, h.tx, "a", "four")
	h.expect(map[string]string{"a": "four", "gone": oldData["gone"]})
	h.must(h.store.Check())
}
