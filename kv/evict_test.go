package kv

import "testing"

func TestRowsThatViewsShareAreCopiedOnlyIfFewHaveChanged(t *testing.T) {
	const rows = 64
	for changed, wantRows := range map[int]int{2: 2, 40: rows} {
		leaf := &node{sharedUntil: sharedWithView}
		for i := range rows {
			flags := slotFlags(0)
			if i < changed {
				flags = slotDirty
			}
			leaf.add([]byte{byte(i)}, make([]byte, 100), flags)
		}
		if leaf.forgetUnchanged(0); leaf.len() != wantRows {
			t.Errorf("with %d rows changed, the leaf keeps %d, want %d", changed, leaf.len(), wantRows)
		}
	}
}
