package script

import "github.com/cairndb/cairn/commands/lua"

// Making a table costs more than a fast command does. A script, unlike a function,
// has nowhere to keep a value until its next run. So the tables that it was given
// can serve the next script, unless it has changed them.

// maxRecycled bounds the items of a recycled list, and the number of recycled replies.
const maxRecycled = 64

// globalList is KEYS or ARGV.
type globalList struct {
	name  string
	table *lua.Table // empty between runs
	items int
}

func (g *globalList) renew(state *lua.State) {
	g.table = lua.NewTable(0, 0)
	state.SetGlobal(g.name, g.table)
}

func (g *globalList) fill(items [][]byte) {
	for i, item := range items {
		g.table.RawSetInt(i+1, lua.String(item))
	}
	g.items = len(items)
}

func (g *globalList) clear(state *lua.State) {
	const last = 0 // as a position for Remove
	t := g.table
	for range min(g.items, maxRecycled) {
		t.Remove(last)
	}
	// A script may have left any number of nil slots, which only pushing an item through them shows.
	t.Insert(1, lua.True)
	if t.Remove(last) != lua.True || t.Metatable != lua.Nil || !isLastKey(t, lua.Nil) {
		g.renew(state)
	}
}

// isLastKey reports whether no entry of t follows key. For Nil, that is whether t is empty.
func isLastKey(t *lua.Table, key lua.Value) bool {
	next, _ := t.Next(key)
	return next == lua.Nil
}

var okKey, okText lua.Value = lua.String("ok"), lua.String("OK")

// okTables hands out the tables that stand for the reply OK.
type okTables struct {
	tables []*lua.Table
	used   int
}

func (o *okTables) take() *lua.Table {
	if o.used == maxRecycled {
		return tagged("ok", okText)
	}
	if o.used == len(o.tables) {
		o.tables = append(o.tables, tagged("ok", okText))
	}
	o.used++
	return o.tables[o.used-1]
}

func (o *okTables) reclaim() {
	for i, t := range o.tables[:o.used] {
		if k, v := t.Next(lua.Nil); k != okKey || v != okText || t.Metatable != lua.Nil || !isLastKey(t, okKey) {
			o.tables[i] = tagged("ok", okText)
		}
	}
	o.used = 0
}
